"""Sparse counts against a table of classes: each class's sum of rows, and each row's score for every class."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, twin, weights_or_ones


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    terms = weights_or_ones(given.weights, given.X) @ abs(given.X) + abs(given.sums)
    yield Claim("sums", compiled.sums, expected.sums, 1e-12 * terms)
    yield Claim("whether a value is negative", compiled.result, expected.result)


@twin(_same_sums, writes="sums")
def add_by_class(X: Matrix, weights: Array | None, order: Array, class_starts: Array, sums: Array) -> bool:
    """Add each weighted row of a CSR matrix to its class's row of ``sums``. It says whether any value was negative."""
    weights = weights_or_ones(weights, X)
    for total, rows in zip(sums, np.split(order, class_starts[1:-1]), strict=True):
        total += weights[rows] @ X[rows]
    return bool((X.data < 0).any())


def _same_scores(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    terms = abs(given.X) @ abs(given.table) + np.nan_to_num(abs(given.levels), posinf=0)
    yield Claim("scores", compiled.result, expected.result, 1e-12 * terms)


@twin(_same_scores)
def class_scores(X: Matrix, table: Array, levels: Array) -> Array:
    """X table + levels, for a CSR matrix X."""
    return np.asarray(X @ table + levels)
