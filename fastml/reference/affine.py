"""The scores of a fitted linear model."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin


def _same_scores(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    (found, finite), (right, is_finite) = compiled.result, expected.result
    yield Claim("finite", finite, is_finite)
    if is_finite:
        terms = abs(given.X) @ abs(given.W.T) + abs(given.intercepts)
        summing = epsilon(given.W) * (4 + np.sqrt(given.X.shape[1])) * terms
        yield Claim("scores", found, right, summing + epsilon(right) * abs(right))


@twin(_same_scores)
def scores(X: Matrix, W: Array, intercepts: Array, single: bool) -> tuple[Array, bool]:
    """X W' + intercepts for W of shape (k, d), rounded to float32 if ``single``; and whether X W' is finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        products = (dense(X) if isinstance(X, np.ndarray) else X) @ W.T
        return np.asarray(products + intercepts, np.float32 if single else float), bool(np.isfinite(products).all())
