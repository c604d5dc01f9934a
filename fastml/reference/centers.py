"""The clusters' running sums, and each row's distance from its centre."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin, weights_or_ones


def _terms(X: Matrix, weights: Array | None, origin: Array) -> Array:
    w = weights_or_ones(weights, X)
    return np.column_stack([w[:, None] * (dense(X) - origin), w, w > 0])


def _same_totals(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    size = abs(_terms(given.X, given.weights, given.origin)).sum(axis=0) + abs(given.totals)
    yield Claim("totals", compiled.totals, expected.totals, 1e-13 * size)
    yield Claim("previous", compiled.previous, expected.previous)
    yield Claim("rows moved", compiled.result, expected.result)


@twin(_same_totals, writes="previous totals")
def transfer(X: Matrix, weights: Array | None, origin: Array, previous: Array, labels: Array, totals: Array) -> int:
    """Move each row's [w (x - origin), w, w > 0] from totals[previous[i]], unless negative, to totals[labels[i]]."""
    terms, moved = _terms(X, weights, origin), previous != labels
    np.add.at(totals, labels[moved], terms[moved])
    np.subtract.at(totals, previous[moved & (previous >= 0)], terms[moved & (previous >= 0)])
    previous[:] = labels
    return int(moved.sum())


def _same_distances(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rounding = 16 * epsilon(given.X) * (4 + np.sqrt(given.X.shape[1]))
    yield Claim("distances", compiled.result, expected.result, rounding * expected.result)


@twin(_same_distances)
def own_distances(X: Matrix, centers: Array, labels: Array) -> Array:
    """|X[i] - centers[labels[i]]|^2 for each row i."""
    return np.asarray(((dense(X) - centers[labels]) ** 2).sum(axis=1))
