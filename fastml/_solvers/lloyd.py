"""Lloyd's algorithm: assign each row to its nearest centre, move each centre to its rows' mean, and repeat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step, iterate
from fastml._base.features import to_dense, unit_rows
from fastml._base.statistics import column_spread, median_of, require_representable, sample_rows, weighted_sum
from fastml._typing import Array, Matrix

# Distant clusters make the variance huge, so a move must also be this small beside the mean squared cluster radius.
SETTLED_SHARE = 100  # times tol
CANCELLED = 1e-7  # a cost below this share of the sum of squares cannot be had from the totals
MEAN_ROUNDING = 1e-12  # a relative move this small only passes equal rows between equal centres
GROUPS_FROM = 48  # columns from which a bound for each group of centres repays its upkeep


class Clustering(NamedTuple):
    centers: Array
    labels: Array
    cost: float
    history: list[float]
    masses: Array  # the clusters' weights, up to the last that has rows


def farthest_rows(X: Matrix, distances: Array, count: int) -> Array:
    """Up to ``count`` different rows, the farthest first, none at distance zero: new homes for empty clusters."""
    few = min(len(distances), 8 * count)
    rows = np.argpartition(-distances, few - 1)[:few]
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    candidates = to_dense(X[rows[distances[rows] > 0]])
    return np.asarray(candidates[np.sort(np.unique(candidates, axis=0, return_index=True)[1])[:count]])


class Lloyd:
    def __init__(self, X: Matrix, weights: Array | None, tol: float, *, spherical: bool) -> None:
        self.X, self.weights, self.tol, self.spherical = X, weights, tol, spherical
        self.weight, mean, variance = column_spread(X, weights)
        self.origin = median_of(X, sample_rows(X.shape[0], weights)) * isinstance(X, np.ndarray)
        self.variance, squares = variance.mean(), variance + (mean - self.origin) ** 2
        self.squares = self.weight * squares.sum()  # of all rows about the origin
        require_representable(squares, X.dtype)

    def _groups(self, count: int) -> int:
        """Lower bounds for each row. They never take more room than X."""
        d: int = self.X.shape[1]
        if d < GROUPS_FROM or self.spherical or not isinstance(self.X, np.ndarray):
            return 1
        return -(-count // -(-count // (d // 2)))

    def _means(self, centers: Array, totals: Array) -> tuple[Array, float]:
        """The new centres, and the cost with them. An empty cluster's centre stays."""
        sums, masses, occupied = totals[:, :-2], totals[:, -2], totals[:, -1] > 0
        means = sums / np.where(occupied, masses, 1)[:, None] + self.origin
        if self.spherical:
            occupied &= means.any(axis=1)
            means = unit_rows(means)
        means[~occupied] = centers[~occupied]
        offsets = means - self.origin
        cost = self.squares + np.einsum("ij,ij", offsets, masses[:, None] * offsets - 2 * sums)
        return means.astype(centers.dtype), max(float(cost), 0)

    def _rehome(self, centers: Array, labels: Array, empty: Array) -> bool:
        """Move empty clusters to the rows that are served worst, if any is served worse than rounding explains."""
        distances = kernels.centers.own_distances(self.X, centers, labels)
        sizes = np.einsum("ij,ij->i", centers, centers, dtype=float) + np.einsum("j,j", self.origin, self.origin)
        rounding = 4 * np.finfo(centers.dtype).eps + np.bincount(labels, minlength=len(centers)) * np.finfo(float).eps
        distances *= distances > (rounding**2 * sizes)[labels]
        rows = farthest_rows(self.X, distances if self.weights is None else distances * (self.weights > 0), len(empty))
        centers[empty[: len(rows)]] = rows
        return len(rows) > 0

    def run(self, centers: Array, max_iter: int, verbose: int) -> Clustering:
        X, n, k = self.X, self.X.shape[0], len(centers)
        labels, counted = np.empty(n, np.int32), np.full(n, -1, np.int32)
        upper, lower = np.empty(n, X.dtype), np.empty((n, self._groups(k)), X.dtype)
        totals = np.zeros((k, X.shape[1] + 2))
        assigned_to: Array | None = None

        def assign() -> None:
            nonlocal assigned_to
            drift = None if assigned_to is None else np.sqrt(_squared_moves(assigned_to, centers)).astype(X.dtype)
            kernels.assignment.reassign(X, centers, drift, labels, upper, lower)
            assigned_to = centers

        def steps() -> Iterator[Step]:
            nonlocal centers
            while True:
                assign()
                moved = kernels.centers.transfer(X, self.weights, self.origin, counted, labels, totals)
                before, (centers, cost) = centers, self._means(centers, totals)
                if cost < CANCELLED * self.squares:
                    cost = weighted_sum(kernels.centers.own_distances(X, centers, labels), self.weights)
                empty = np.flatnonzero(totals[:, -1] == 0)
                if len(empty) and self._rehome(centers, labels, empty):
                    counted[:], totals[:] = -1, 0  # a far row would leave its rounding behind in the sums
                    yield Step(cost, False)
                    continue
                enough = self.tol * min(self.variance, SETTLED_SHARE * cost / self.weight)
                enough += MEAN_ROUNDING**2 * self.squares / self.weight
                yield Step(cost, not moved or _squared_moves(before, centers).sum() <= enough)

        cure = "Raise max_iter or tol." if self.tol else None  # tol=0 asks for a number of steps
        history = iterate(steps(), max_iter=max_iter, label="KMeans", verbose=verbose, cure=cure)
        assign()
        cost = weighted_sum(kernels.centers.own_distances(X, centers, labels), self.weights)
        return Clustering(centers, labels, cost, history, np.bincount(labels, self.weights))


def _squared_moves(before: Array, after: Array) -> Array:
    moves = after - before
    return np.asarray(np.einsum("ij,ij->i", moves, moves, dtype=float))
