"""The clusters' running sums and means, and each row's distance from its centre."""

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


def _same_means(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    centers, saving = expected.result
    sizes = abs(centers) + abs(given.origin)
    yield Claim("centres", compiled.result[0], centers, 4 * epsilon(centers) * sizes)
    terms = sizes * (abs(given.totals[:, :-2]) + abs(given.totals[:, -2:-1]) * sizes)
    yield Claim("saving", compiled.result[1], saving, 1e-13 * terms.sum())


@twin(_same_means)
def move_to_means(totals: Array, origin: Array, centers: Array, spherical: bool) -> tuple[Array, float]:
    """Each cluster's mean, or its direction, or else its centre; and how much less they cost than the origin would."""
    sums = totals[:, :-2]
    masses = totals[:, -2:-1]
    occupied = totals[:, -1:] > 0
    means = sums / np.where(occupied, masses, 1) + origin
    if spherical:
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        occupied &= lengths > 0
        means /= np.where(occupied, lengths, 1)
    means = np.where(occupied, means, centers)
    offsets = means - origin
    return means.astype(centers.dtype), float((offsets * (2 * sums - masses * offsets)).sum())


def _same_moves(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("squared moves", compiled.result, expected.result, 1e-13 * expected.result)


@twin(_same_moves)
def squared_moves(before: Array, after: Array) -> Array:
    """|after[i] - before[i]|^2 for each centre i."""
    return np.asarray(np.square(after - before, dtype=float).sum(axis=1))


def _same_distances(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rounding = 16 * epsilon(given.X) * (4 + np.sqrt(given.X.shape[1]))
    yield Claim("distances", compiled.result, expected.result, rounding * expected.result)


@twin(_same_distances)
def own_distances(X: Matrix, centers: Array, labels: Array) -> Array:
    """|X[i] - centers[labels[i]]|^2 for each row i."""
    return np.asarray(((dense(X) - centers[labels]) ** 2).sum(axis=1))
