"""The starts and the EM step of a Gaussian mixture."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base import covariance_types
from fastml._base.features import row_blocks, to_dense
from fastml._base.gaussians import Gaussians, Moments, diagonals, group_moments, per_mass, whiteners_of
from fastml._solvers.partitions import Partition, kmeans_partitions, nearest_labels
from fastml._solvers.seeding import plus_plus
from fastml._typing import Array, Matrix
from fastml.reference.pairwise import Formula

FLOOR = 1e-6  # of each column's variance in the tightest group of the first start
MOST_COPIED = 20_000  # rows that are standardised for a start
SHIFT_ROUNDING = 1e-14  # of a mean's squared move: what rounding takes from a variance summed about the old mean
CURE = "A component has collapsed onto too few distinct rows. Raise reg_covar, or lower n_components."


class Mixture(NamedTuple):
    weights: Array
    means: Array
    covariances: Array

    def gaussians(self) -> Gaussians:
        return Gaussians.of(self.means, whiteners_of(self.covariances, CURE), self.weights)


class MixtureFit:
    def __init__(self, X: Matrix, weights: Array | None, count: int, kind: str, floor: float | None) -> None:
        self.X, self.weights, self.count, self.kind = X, weights, count, kind
        self.weight = X.shape[0] if weights is None else weights.sum()
        self.floors = None if floor is None else np.full(X.shape[1], float(floor))

    def partitions(self, method: str, random: np.random.RandomState) -> Iterator[Partition]:
        X, weights, n = self.X, self.weights, self.X.shape[0]
        if method == "kmeans":
            yield from kmeans_partitions(X, weights, self.count, random, max(MOST_COPIED, 100 * self.count))
        elif method == "random":
            yield Partition(X, weights, random.permutation(n) % self.count)
        elif method == "k-means++":
            yield self.around(to_dense(X[plus_plus(X, weights, self.count, random, Formula.SQUARED_DISTANCE)]))
        else:
            shares = None if weights is None else weights / self.weight
            yield self.around(to_dense(X[random.choice(n, self.count, replace=False, p=shares)]))

    def around(self, centers: Array) -> Partition:
        return Partition(self.X, self.weights, nearest_labels(self.X, centers))

    def starts(self, partitions: Iterable[Partition], covariances: Array | None) -> list[Mixture]:
        """Each group's share, mean and covariance, unless those are given. The first call sets the floors."""
        full = covariance_types.is_full(self.kind) and covariances is None
        found = [group_moments(*partition, self.count, full=full) for partition in partitions]
        if self.floors is None:
            self.floors = FLOOR * np.min([moments.finest_units() for moments in found], axis=0)
            flat = np.flatnonzero((diagonals(found[0].scatter) == 0).any(axis=0))
            self.floors[flat] = np.maximum(self.floors[flat], FLOOR * self._steps(flat) ** 2)
        if covariances is None:
            return [self._maximise(moments) for moments in found]
        return [Mixture(mass / mass.sum(), means, covariances) for mass, means, _ in found]

    def _steps(self, columns: Array) -> Array:
        """The least gap between each column's values. A rare indicator's variance says little about its size."""
        steps, rows = np.zeros(len(columns)), slice(None) if self.weights is None else self.weights > 0
        for block in row_blocks(len(columns), self.X.shape[0]):
            gaps = np.diff(np.sort(np.ascontiguousarray(to_dense(self.X[:, columns[block]])[rows].T)))
            steps[block] = np.nan_to_num(gaps.min(axis=1, where=gaps > 0, initial=np.inf), posinf=0)
        return steps

    def _maximise(self, moments: Moments) -> Mixture:
        assert self.floors is not None
        covariances = covariance_types.estimate(self.kind, moments.scatter, moments.mass)
        covariances += covariance_types.as_diagonal(self.kind, self.floors)
        return Mixture(moments.mass / moments.mass.sum(), moments.means, covariances)

    def step(self, mixture: Mixture) -> tuple[float, Mixture]:
        """The mean log-likelihood, and the next mixture."""
        mass, first, second, likelihood = kernels.mixtures.mixture_moments(self.X, self.weights, *mixture.gaussians())
        moments = Moments.about(mixture.means, mass, first, second)
        diagonals(moments.scatter)[:] += SHIFT_ROUNDING * first * per_mass(first, mass)
        better = self._maximise(moments)
        if self.kind != "tied":
            better.covariances[mass == 0] = mixture.covariances[mass == 0]
        return likelihood / self.weight, better
