"""k-means on rows that come in chunks: k-means|| for a start, then Lloyd's steps with nothing kept for any row."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.input.features import to_dense
from fastml._base.stats.gaussians import chunk_spread
from fastml._base.stats.moments import Moments, group_totals, weighted_sum
from fastml._solvers.kmeans.lloyd import Assign, Clustering, Lloyd, distances_beyond_rounding, farthest_rows
from fastml._solvers.kmeans.seeding import plus_plus
from fastml._solvers.underflow import LEAST_WIDTHS, require_measurable
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix

ROUNDS = 3  # of k-means||, after the first draw by weight alone
OVERSAMPLING = 2  # times the clusters, and as many again as SPARE: the rows drawn in each round
SPARE = 16
RESTARTS = 5  # of k-means on the drawn rows


class KeyedRows(NamedTuple):
    """A chunk's candidates, of which those with the least keys are kept."""

    keys: Array
    rows: Array


def nearest(centers: Array, X: Matrix) -> Array:
    return kernels.assignment.nearest(X, centers)


def _distances(chunk: Chunk, centers: Array) -> Array:
    return kernels.centers.own_distances(chunk.X, centers, nearest(centers, chunk.X))


def _totals(chunk: Chunk, centers: Array, origin: Array) -> Array:
    X = chunk.X
    labels = nearest(centers, chunk.X)
    if isinstance(X, np.ndarray):
        return group_totals(X, chunk.weights, origin, labels, len(centers))
    totals = group_totals(X, chunk.weights, 0 * origin, labels, len(centers))
    totals[:, :-2] -= np.outer(totals[:, -2], origin)
    return totals


def _cost(chunk: Chunk, centers: Array, assigned_to: Array) -> tuple[float, Array]:
    labels = nearest(assigned_to, chunk.X)
    distances = kernels.centers.own_distances(chunk.X, centers, labels)
    return weighted_sum(distances, chunk.weights), np.bincount(labels, chunk.weights, len(centers))


def _farthest(chunk: Chunk, centers: Array, assigned_to: Array, origin: Array, count: int) -> KeyedRows:
    distances = distances_beyond_rounding(chunk.X, chunk.weights, centers, nearest(assigned_to, chunk.X), origin)
    rows = np.argsort(-distances, kind="stable")[: 8 * count]
    return KeyedRows(-distances[rows], to_dense(chunk.X[rows]))


def _draw(chunk: Chunk, centers: Array | None, seed: int, count: int) -> KeyedRows:
    """Weighted sampling (Efraimidis and Spirakis, 2006): the rows of least key, an exponential draw over the rate.

    A row's rate is its weight times its squared distance from the centres.
    """
    rates = (1 if chunk.weights is None else chunk.weights) * (1 if centers is None else _distances(chunk, centers))
    with np.errstate(divide="ignore", over="ignore"):
        keys = np.random.default_rng([seed, chunk.number]).standard_exponential(chunk.X.shape[0]) / rates
    rows = keys.argpartition(min(count, len(keys)) - 1)[:count]
    rows = rows[np.isfinite(keys[rows])]
    return KeyedRows(keys[rows], to_dense(chunk.X[rows]))


def _bounding_box(chunk: Chunk) -> Array:
    """Two rows: the columns' minima, and their maxima."""
    return np.vstack([to_dense(chunk.X.min(axis=0)), to_dense(chunk.X.max(axis=0))])


def _merged_boxes(a: Array, b: Array) -> Array:
    return np.vstack([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


def _least(count: int, a: KeyedRows, b: KeyedRows) -> KeyedRows:
    keys, rows = np.concatenate([a.keys, b.keys]), np.vstack([a.rows, b.rows])
    kept = keys.argsort(kind="stable")[:count]
    return KeyedRows(keys[kept], rows[kept])


def drawn_rows(rows: Rows, count: int, random: np.random.RandomState, centers: Array | None = None) -> Array:
    """Up to ``count``, without replacement: by weight, times the squared distance from any centres."""
    return rows.sweep(_draw, centers, random.randint(2**31), count, merge=partial(_least, count)).rows


def parallel_seeds(rows: Rows, count: int, random: np.random.RandomState) -> Array:
    """k-means|| (Bahmani and others, 2012): draw far rows in rounds, weigh each by the rows nearest it, and cluster."""
    drawn = drawn_rows(rows, OVERSAMPLING * count + SPARE, random)
    for _ in range(ROUNDS):
        drawn = np.vstack([drawn, drawn_rows(rows, OVERSAMPLING * count + SPARE, random, drawn)])
    weights = rows.sweep(_cost, drawn, drawn)[1].astype(float)
    lloyd = Lloyd(drawn, weights, 0, spherical=False)
    starts = (drawn[plus_plus(drawn, weights, count, random, Formula.SQUARED_DISTANCE)] for _ in range(RESTARTS))
    return min((lloyd.run(start, 100, 0) for start in starts), key=lambda found: found.cost).centers


class ChunkedLloyd(Lloyd):
    def __init__(self, rows: Rows, tol: float, *, spherical: bool) -> None:
        self.rows = rows
        self.tol = tol
        self.spherical = spherical
        weight, mean, variance = rows.sweep(chunk_spread, merge=Moments.merged).spread()
        self._measure(weight, mean, variance, mean.astype(rows.dtype))
        if variance.max() <= LEAST_WIDTHS[rows.dtype] ** 2:  # ordinary data is spared the pass
            box = rows.sweep(_bounding_box, merge=_merged_boxes)
            require_measurable(box, box)

    def _assigner(self, count: int) -> Assign:
        def assign(centers: Array, afresh: bool) -> tuple[Array, bool]:
            self.assigned_to = centers
            return self.rows.sweep(_totals, centers, self.origin), True

        return assign

    def _cost(self, centers: Array) -> float:
        return self.rows.sweep(_cost, centers, self.assigned_to)[0]

    def _farthest(self, centers: Array, count: int) -> Array:
        arguments = centers, self.assigned_to, self.origin, count
        keys, rows = self.rows.sweep(_farthest, *arguments, merge=partial(_least, 8 * count))
        return farthest_rows(rows, -keys, count)

    def _clustering(self, centers: Array, history: list[float], assign: Assign) -> Clustering:
        """The labels are left to whoever wants them."""
        cost, masses = self.rows.sweep(_cost, centers, centers)
        return Clustering(centers, np.empty(0, np.int32), cost, history, masses)
