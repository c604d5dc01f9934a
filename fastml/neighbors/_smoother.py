"""The neighbourhoods of local regression, and its fits at given points."""

from dataclasses import dataclass, replace

import numpy as np

from fastml._backend import kernels
from fastml._base.caching import cached_property
from fastml._base.input.features import row_blocks
from fastml._base.stats.moments import column_spread
from fastml._solvers.search import Search
from fastml._typing import Array
from fastml.metrics.pairwise import euclidean_distances

GAUSSIAN_REACH = 10  # in bandwidths: a Gaussian weight there is below 1e-21
FARTHEST = 1e100  # a query is brought this near, so that its square is finite


@dataclass
class Smoother:
    X: Array  # in the order of the first column
    y: Array
    weights: Array
    robustness: Array  # Cleveland's weights, which do not change the neighbourhoods
    tau: float  # 0 for the tricube
    span: float
    degree: int

    @cached_property
    def _needed(self) -> float:
        """The weight that a neighbourhood holds. Whole weights stand for rows, of which it has at least two."""
        total = self.weights.sum()
        whole = not (self.weights % 1).any()
        return float(
            min(total, max(2, np.floor(self.span * total + 1e-10))) if whole else self.span * total * (1 - 1e-12)
        )

    def _radii(self, queries: Array) -> Array:
        """The least distance within which each query has the weight needed."""
        if self.X.shape[1] > 1:
            return np.concatenate(
                [self._multivariate_radii(queries[rows]) for rows in row_blocks(len(queries), len(self.X))]
            )
        x = self.X[:, 0]
        ends = self.weights.cumsum()
        q = queries[:, 0]
        lasts = ends.searchsorted(ends - self.weights + self._needed)
        high = x[lasts[lasts < len(x)]]  # each window runs from a row to the first that completes its weight
        low = x[: len(high)]
        after = (low / 2 + high / 2).searchsorted(q)
        windows = (after - 1).clip(0), after.clip(None, len(high) - 1)
        return np.asarray(np.minimum(*(np.maximum(q - low[at], high[at] - q) for at in windows)))

    def _multivariate_radii(self, queries: Array) -> Array:
        squares = euclidean_distances(queries, self.X, squared=True)
        if (self.weights == 1).all():
            squares.partition(int(self._needed) - 1, axis=1)
            return np.asarray(np.sqrt(squares[:, int(self._needed) - 1]))
        order = squares.argsort(axis=1)
        each = np.arange(len(queries))
        last = (self.weights[order].cumsum(axis=1) < self._needed).sum(axis=1)
        return np.asarray(np.sqrt(squares[each, order[each, last]]))

    def at(self, queries: Array) -> Array:
        queries = queries.clip(-FARTHEST, FARTHEST)
        inliers = self.robustness > 0
        X = self.X[inliers]
        if X.shape[1] == 1:
            anchors = (X[:-1, 0] / 2 + X[1:, 0] / 2).searchsorted(queries[:, 0])
            nearest = abs(queries - X[anchors])[:, 0]
        else:
            nearest, anchors = (
                found.ravel() for found in Search(X, tree=None if len(queries) > 500 else False).nearest(queries, 1)
            )
        radii = np.inf if self.tau else self._radii(queries)
        if self.tau:
            reaches = np.hypot(nearest * (1 + 1e-12), GAUSSIAN_REACH * self.tau)
        else:  # if no row is inside the radius, those on it count equally
            reaches = np.maximum(radii, nearest * (1 + 1e-9) + 1e-150)
        weights = (self.weights * self.robustness)[inliers]
        scales = np.sqrt(column_spread(X, weights).variance)
        data = np.ascontiguousarray(X.T), self.y[inliers], weights / weights.max(), scales
        fits = kernels.local.local_fits(*data, queries, anchors, reaches, self.tau, self.degree)
        # Where every near row was rejected, they are a region and not outliers, so fit them without robustness.
        if not inliers.all() and (alone := nearest > (3 * self.tau or radii)).any():
            fits[alone] = replace(self, robustness=np.ones(len(inliers))).at(queries[alone])
        return fits

    def reweighted(self) -> "Smoother":
        """Cleveland's robustness pass: a row's weight is the bisquare of its residual over six times their median."""
        residuals = abs(self.y - self.at(self.X))
        negligible = 1e-9 * np.ptp(self.y)
        if not (misses := residuals > negligible).any():
            return self
        median = _median(residuals, self.weights)
        if median <= negligible:  # most rows are fitted exactly, which says nothing about the others' noise
            median = _median(residuals[misses], self.weights[misses])
        return replace(self, robustness=(1 - (residuals / (6 * median)).clip(0, 1) ** 2) ** 2)


def _median(values: Array, weights: Array) -> float:
    order = values.argsort()
    ends = weights[order].cumsum()
    return float(values[order[[ends.searchsorted(ends[-1] / 2), ends.searchsorted(ends[-1] / 2, "right")]]].mean())
