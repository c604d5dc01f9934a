"""The starts and the EM step of a Gaussian mixture."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.caching import cached_property
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.input.features import row_blocks, to_dense
from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import Gaussians, class_moments, log_of, whiten
from fastml._base.stats.moments import Moments, diagonals
from fastml._typing import Array

FLOOR = 1e-6  # of each column's variance in the tightest group of the first start
SHIFT_ROUNDING = 1e-14  # of a mean's squared move: what rounding takes from a variance summed about the old mean
COLLAPSE = 1e4  # a variance that falls by this factor, after EM had all but settled, is closing in on tied values
CURE = "A component has collapsed onto too few distinct rows. Raise reg_covar, or lower n_components."


class Mixture(NamedTuple):
    weights: Array
    means: Array
    covariances: Array

    def gaussians(self) -> Gaussians:
        whiteners, peaks = whiten(self.covariances, CURE)
        return Gaussians(np.ascontiguousarray(self.means), whiteners, peaks + log_of(self.weights))

    def valid_gaussians(self) -> Gaussians | None:
        """None if a weight is negative or a covariance is not positive definite."""
        whiteners, peaks, failure = kernels.covariances.whiten(self.covariances)
        if failure >= 0 or not self.weights.min() >= 0:
            return None
        return Gaussians(self.means, whiteners, peaks + log_of(self.weights))


def has_collapsed(before: Mixture, after: Mixture) -> bool:
    whiteners, _, failure = kernels.covariances.whiten(after.covariances)
    if failure >= 0:
        return True
    stretched = before.covariances * whiteners if whiteners.shape[1] == 1 else before.covariances @ whiteners
    return bool((whiteners * stretched).sum(axis=1).max() > COLLAPSE)


class MixtureFit:
    def __init__(self, rows: Rows, n: int, count: int, kind: str, floor: float | None) -> None:
        self.rows = rows
        self.n = n
        self.count = count
        self.kind = kind
        self.floors = None if floor is None else np.full(rows.d, float(floor))

    def starts(self, groupings: Iterable[Rows], covariances: Array | None) -> list[Mixture]:
        """Each group's share, mean and covariance, unless those are given. The first call sets the floors."""
        full = covariance_types.is_full(self.kind) and covariances is None
        found = [class_moments(grouping, self.count, full=full)[0] for grouping in groupings]
        if self.floors is None:
            self.floors = FLOOR * np.min([moments.finest_units() for moments in found], axis=0)
            if len(flat := np.flatnonzero((diagonals(found[0].scatter) == 0).any(axis=0))):
                steps = self.rows.sweep(_steps, flat, merge=_merge_steps)[0]
                self.floors[flat] = np.maximum(self.floors[flat], FLOOR * np.nan_to_num(steps, posinf=0) ** 2)
            self.floors = covariance_types.without_constants(self.kind, self.floors, found[0].total_variances() > 0)
        if covariances is None:
            return [self._maximise(moments) for moments in found]
        return [Mixture(mass / mass.sum(), means, covariances) for mass, means, _ in found]

    @cached_property
    def _floor_term(self) -> Array:
        assert self.floors is not None
        return covariance_types.as_diagonal(self.kind, self.floors)

    def _maximise(self, moments: Moments) -> Mixture:
        covariances = covariance_types.estimate(self.kind, moments.scatter, moments.mass)
        covariances += self._floor_term
        return Mixture(moments.mass / moments.mass.sum(), moments.means, covariances)

    def step(self, mixture: Mixture, gaussians: Gaussians | None = None) -> tuple[float, Mixture]:
        """The mean log-likelihood, and the next mixture. ``gaussians`` are the mixture's own, if they are known."""
        mass, first, second, likelihood = self.rows.sweep(_expect, gaussians or mixture.gaussians())
        better = self._maximise(Moments.about(mixture.means, mass, first, second, SHIFT_ROUNDING))
        if self.kind != "tied" and np.count_nonzero(mass) < len(mass):
            better.covariances[mass == 0] = mixture.covariances[mass == 0]
        return likelihood / mass.sum(), better


def _expect(chunk: Chunk, gaussians: Gaussians) -> tuple[Array, Array, Array, float]:
    return kernels.mixtures.mixture_moments(chunk.X, chunk.weights, *gaussians)


def _least_gaps(values: Array) -> Array:
    """Between the different values in each row; then each row's least and greatest."""
    values = np.sort(values)
    gaps = np.diff(values)
    return np.array([gaps.min(axis=1, where=gaps > 0, initial=np.inf), values[:, 0], values[:, -1]])


def _steps(chunk: Chunk, columns: Array) -> Array:
    """``_least_gaps`` in these columns. A rare indicator's variance says little about its size."""
    rows = slice(None) if chunk.weights is None else chunk.weights > 0
    blocks = row_blocks(len(columns), chunk.X.shape[0])
    return np.hstack([_least_gaps(to_dense(chunk.X[:, columns[block]])[rows].T.copy()) for block in blocks])


def _merge_steps(a: Array, b: Array) -> Array:
    merged = _least_gaps(np.vstack([a[1:], b[1:]]).T)
    merged[0] = np.min([merged[0], a[0], b[0]], axis=0)
    return merged
