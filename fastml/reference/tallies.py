"""Sparse counts against a table of classes: each class's sum of rows, and each row's score for every class."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference import answers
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
    (found, finite), (right, is_finite) = compiled.result, expected.result
    yield Claim("finite", finite, is_finite)
    if is_finite:
        terms = abs(given.X.copy()) @ abs(given.table) + abs(given.levels)  # SciPy would sort X in place
        yield answers.same_answers(found, right, given.kind, given.X @ given.table + given.levels, 1e-13 * terms)


@twin(_same_scores)
def class_scores(X: Matrix, table: Array, levels: Array, single: bool, kind: int) -> tuple[Array, bool]:
    """This kind of answer to the scores X table + levels, in float32 if ``single``; and whether they are finite."""
    with np.errstate(invalid="ignore"):
        scores = X @ table + levels
        return answers.of_scores(scores, kind, single), bool(np.isfinite(scores).all())
