"""Lloyd's algorithm: assign each row to its nearest centre, move each centre to its rows' mean, and repeat."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step, iterate
from fastml._base.input.features import to_dense
from fastml._base.stats.moments import column_spread, median_of, require_representable, sample_rows, weighted_sum
from fastml._solvers.kmeans.labellers import CompactCopy, Labeller, bound_groups, prefers_copy
from fastml._solvers.underflow import require_wide_enough
from fastml._typing import Array, Matrix

# Distant clusters make the variance huge, so a move must also be this small beside the mean squared cluster radius.
SETTLED_SHARE = 100  # times tol
CANCELLED = 1e-7  # a cost below this share of the sum of squares cannot be had from the totals
MEAN_ROUNDING = 1e-12  # a relative move this small only passes equal rows between equal centres


class Clustering(NamedTuple):
    centers: Array
    labels: Array
    cost: float
    history: list[float]
    masses: Array  # the clusters' weights


def farthest_rows(X: Matrix, distances: Array, count: int) -> Array:
    """Up to ``count`` different rows, the farthest first, none at distance zero: centres for empty clusters."""
    few = min(len(distances), 8 * count)
    rows = np.argpartition(-distances, few - 1)[:few]
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    candidates = to_dense(X[rows[distances[rows] > 0]])
    return np.asarray(candidates[np.sort(np.unique(candidates, axis=0, return_index=True)[1])[:count]])


def distances_beyond_rounding(X: Matrix, weights: Array | None, centers: Array, labels: Array, origin: Array) -> Array:
    """Each row's squared distance from its centre; zero if rounding explains it, or if the row has no weight."""
    distances = kernels.centers.own_distances(X, centers, labels)
    sizes = np.einsum("ij,ij->i", centers, centers, dtype=float) + np.einsum("j,j", origin, origin)
    rounding = 4 * np.finfo(centers.dtype).eps + np.bincount(labels, minlength=len(centers)) * np.finfo(float).eps
    return np.asarray(distances * (distances > (rounding**2 * sizes)[labels]) * (1 if weights is None else weights > 0))


# Takes the centres, and whether to sum afresh. Returns the clusters' totals, and whether any row changed cluster.
Assign = Callable[[Array, bool], tuple[Array, bool]]


class Lloyd:
    def __init__(self, X: Matrix, weights: Array | None, tol: float, *, spherical: bool) -> None:
        self.X = X
        self.weights = weights
        self.tol = tol
        self.spherical = spherical
        origin = median_of(X, sample_rows(X.shape[0], weights)) * isinstance(X, np.ndarray)
        self._measure(*column_spread(X, weights), origin)

    def _measure(self, weight: float, mean: Array, variance: Array, origin: Array) -> None:
        self.weight = weight
        self.origin = origin
        self.variance = variance.sum() / len(variance)
        squares = variance + (mean - origin) ** 2
        self.squares = weight * squares.sum()  # of all rows about the origin
        require_representable(squares, origin.dtype)
        require_wide_enough(np.sqrt(squares.max()), origin.dtype)

    @cached_property
    def _copy(self) -> CompactCopy:
        """Made once for all starts."""
        return CompactCopy(self.origin, *kernels.compact_rows.compact(self.X, self.origin))

    def _assigner(self, count: int) -> Assign:
        X = self.X
        copy = self._copy if prefers_copy(X, count) else None
        labeller = Labeller(X, copy, 1 if self.spherical else bound_groups(X, count))
        self.labels = labeller.labels
        counted = np.empty_like(self.labels)
        totals = np.empty((count, X.shape[1] + 2))
        moved = X.shape[0]

        def assign(centers: Array, afresh: bool) -> tuple[Array, bool]:
            nonlocal moved
            labeller.update(centers, moved)
            if afresh:
                counted[:] = -1
                totals[:] = 0
            moved = kernels.centers.transfer(X, self.weights, self.origin, counted, self.labels, totals)
            return totals, moved > 0

        return assign

    def _cost(self, centers: Array) -> float:
        """With the rows as they were last assigned."""
        return weighted_sum(kernels.centers.own_distances(self.X, centers, self.labels), self.weights)

    def _farthest(self, centers: Array, count: int) -> Array:
        distances = distances_beyond_rounding(self.X, self.weights, centers, self.labels, self.origin)
        return farthest_rows(self.X, distances, count)

    def _clustering(self, centers: Array, history: list[float], assign: Assign) -> Clustering:
        totals, _ = assign(centers, False)
        masses = totals[:, -2] * (totals[:, -1] > 0)  # rows that left a cluster may have left their rounding
        return Clustering(centers, self.labels, self._cost(centers), history, masses)

    def run(self, centers: Array, max_iter: int, verbose: int) -> Clustering:
        assign = self._assigner(len(centers))

        def steps() -> Iterator[Step]:
            nonlocal centers
            afresh = True
            while True:
                totals, moved = assign(centers, afresh)
                before = centers
                centers, saving = kernels.centers.move_to_means(totals, self.origin, centers, self.spherical)
                cost = max(float(self.squares - saving), 0)
                if cost < CANCELLED * self.squares:
                    cost = self._cost(centers)

                # Move the centres of empty clusters to the rows that are farthest from theirs.
                afresh = False
                if np.count_nonzero(totals[:, -1]) < len(centers):
                    empty = np.flatnonzero(totals[:, -1] == 0)
                    relocated = self._farthest(centers, len(empty))
                    centers[empty[: len(relocated)]] = relocated
                    afresh = len(relocated) > 0  # a far row would leave its rounding behind in the sums

                # Stop when no row changed cluster, or the centres moved by no more than tol or rounding.
                enough = self.tol * min(self.variance, SETTLED_SHARE * cost / self.weight)
                enough += MEAN_ROUNDING**2 * self.squares / self.weight
                settled = not moved or kernels.centers.squared_moves(before, centers).sum() <= enough
                yield Step(cost, settled and not afresh)

        cure = "Raise max_iter or tol." if self.tol else None  # tol=0 asks for a number of steps
        history = iterate(steps(), max_iter=max_iter, label="KMeans", verbose=verbose, cure=cure)
        return self._clustering(centers, history, assign)
