"""Weighted first and second moments."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin, weights_or_ones


def _same_scatter(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    norms = np.sqrt(expected.result.diagonal())
    share = 8 * epsilon(given.X) if getattr(given, "rough", False) else 0
    if np.isfinite(norms).all():
        yield Claim("scatter", compiled.result, expected.result, (1e-13 + share) * np.outer(norms, norms))
    else:  # this is how the caller learns of NaN in X
        yield Claim("finite diagonal", np.isfinite(compiled.result.diagonal()), np.isfinite(norms))


@twin(_same_scatter)
def scatter(
    X: Matrix, Y: Array, weights: Array | None, origin: Array, target_origin: Array, rough: bool = False
) -> Array:
    """Z' diag(weights) Z for Z = [X - origin, Y - target_origin, 1]. ``rough`` allows products in X's dtype."""
    with np.errstate(invalid="ignore", over="ignore"):
        Z = np.column_stack([dense(X) - origin, Y - target_origin, np.ones(len(Y))])
        return np.asarray(Z.T * weights_or_ones(weights, X) @ Z)


@twin(_same_scatter)
def scatter_within(X: Matrix, rows: Array | None, weights: Array | None, codes: Array, centers: Array) -> Array:
    """The sum of weights[i] g g' for g = X[i] - centers[codes[i]], over these rows (or all)."""
    chosen = slice(None) if rows is None else rows
    gaps = (dense(X) - centers[codes])[chosen]
    return np.asarray(gaps.T * weights_or_ones(weights, X)[chosen] @ gaps)


@twin(_same_scatter)
def row_gram(transposed: Matrix, origin: Array) -> Array:
    """Z Z' for Z = X - origin, given the transpose of X."""
    Z = dense(transposed).T - origin
    return np.asarray(Z @ Z.T)
