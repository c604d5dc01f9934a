"""Gaussian emissions: their likelihoods, M-step and starts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.caching import cached_property
from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import Gaussians, group_moments, whiten
from fastml._base.stats.moments import Moments, column_spread, diagonals, outer_squares, per_mass
from fastml._solvers.kmeans.partitions import kmeans_partitions, nearest_labels
from fastml._typing import Array
from fastml.hmm._gaps import Gaps
from fastml.hmm._ordering import Ordering
from fastml.hmm._training import WINDOW, Emissions, Parameters, window_labels

PRIOR_SHARE = 1e-2  # of each column's variance in the tightest starting state
START_FLOOR = 1e-3  # likewise
CURE = "A state has collapsed onto too few distinct rows. Raise covars_prior, or lower n_components."


class Settings(NamedTuple):
    states: int
    kind: str
    min_covar: float | None
    means_prior: Any
    means_weight: float
    covars_prior: Any
    covars_weight: float


def gaussians_of(means: Array, covariances: Array) -> Gaussians:
    return Gaussians(np.ascontiguousarray(means, float), *whiten(covariances, CURE))


class GaussianEmissions(Emissions):
    def __init__(self, X: Array, settings: Settings) -> None:
        self.X = X
        self.n = len(X)
        self.settings = settings
        self.full = covariance_types.is_full(settings.kind)
        self.complete = kernels.columns.all_finite(X.ravel())
        self.units: Array | None = None

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.X)

    def log_likelihoods(self, model: Parameters, out: Array) -> Array:
        gaussians = gaussians_of(model["m"], model["c"])
        return gaussians.log_densities(self.X, out) if self.complete else self.gaps.log_densities(gaussians, out)

    def _sums(self, means: Array, covariances: Array, posteriors: Array) -> tuple[Array, Array, Array]:
        if self.complete:
            return kernels.mixtures.soft_moments(self.X, posteriors, means, self.full)
        return self.gaps.soft_moments(gaussians_of(means, covariances), posteriors)

    def maximise(self, model: Parameters, posteriors: Array, letters: str) -> Parameters:
        _, kind, _, means_prior, means_weight, prior, covars_weight = self.settings
        mass, first, second = self._sums(model["m"], model["c"], posteriors)
        moments = Moments.about(model["m"], mass, first, second)
        means = model["m"]
        if "m" in letters:
            means = means + per_mass(first + means_weight * (means_prior - means), mass + means_weight)
        scatter = moments.scatter + mass[:, None, None] * outer_squares(moments.means - means, second)
        scatter += means_weight * outer_squares(means - means_prior, second)
        mass = mass.clip(1e-5)
        extra = max(covars_weight - (means.shape[1] if self.full else 1), 0)
        if prior is not None:
            prior = prior if self.full else np.broadcast_to(prior, means.shape)[:, None]
            return {"m": means, "c": covariance_types.estimate(kind, scatter, mass, prior, extra)}
        if self.units is None:
            labels = nearest_labels(self._filled[0], model["m"])
            self.units = group_moments(*self._filled, labels, len(means), full=False).finest_units()
        return {"m": means, "c": self._covariances(scatter, mass, PRIOR_SHARE * self.units, extra)}

    @cached_property
    def _varying(self) -> Array:
        if self.complete:
            return column_spread(self.X, None).variance > 0
        return np.asarray(np.nanmax(self.X, axis=0) > np.nanmin(self.X, axis=0))

    def _diagonal(self, variances: Array) -> Array:
        kind = self.settings.kind
        return covariance_types.as_diagonal(kind, covariance_types.without_constants(kind, variances, self._varying))

    def _covariances(self, scatter: Array, mass: Array, prior: Array, extra_mass: float) -> Array:
        """Given a prior scatter for each column.

        In a constant column the prior is all the variance. Divided by each state's mass, it would favour the common
        states at every step, so there all states get the same.
        """
        kind = self.settings.kind
        if kind == "spherical":
            return covariance_types.estimate(kind, scatter, mass, self._diagonal(prior), extra_mass)
        covariances = covariance_types.estimate(kind, scatter, mass, self._diagonal(prior * self._varying), extra_mass)
        diagonals(covariances)[:] += prior * ~self._varying / self.n
        return covariances

    @cached_property
    def _filled(self) -> tuple[Array, Array | None]:
        """For a start: X with means in its gaps, and weights that prefer complete rows."""
        if self.complete:
            return self.X, None
        missing = np.isnan(self.X)
        whole = ~missing.any(axis=1)
        usable = whole if whole.sum() >= 20 * self.settings.states else ~missing.all(axis=1)
        return np.where(missing, np.nanmean(self.X, axis=0, dtype=float), self.X), usable.astype(float)

    def _labelings(self, random: np.random.RandomState) -> Iterator[Array]:
        X, weights = self._filled
        count = self.settings.states
        if self.n < count:
            raise ValueError(f"n_samples={self.n} should be >= n_components={count}.")
        for full in (self.full, False):  # twice, since k-means can miss; the costlier groupings once
            yield from (found.labels for found in kmeans_partitions(X, weights, count, random, self.n, full=full))
        if count > 1 and self.n >= 4 * WINDOW * count:  # states that overlap, or differ only in their spread
            windows = group_moments(X, None, np.arange(self.n) // WINDOW, -(-self.n // WINDOW), full=False)
            units = windows.units()
            levels = (windows.means - windows.means[0]) / np.sqrt(units)
            spreads = np.log(windows.covariances()[:, 0] / units + PRIOR_SHARE) / np.sqrt(2)  # equally noisy
            yield window_labels(np.hstack([levels, spreads]), self.n, count, random)

    def guesses(
        self, given: Parameters, ordering: Ordering, random: np.random.RandomState
    ) -> Iterator[tuple[Array, Parameters]]:
        floor = self.settings.min_covar
        if "m" in given:
            labelings = [nearest_labels(self._filled[0], given["m"])]
        else:
            labelings = list(ordering.arranged(self._labelings(random)))
        found = [group_moments(*self._filled, labels, self.settings.states, full=self.full) for labels in labelings]
        if self.units is None:
            self.units = np.min([moments.finest_units() for moments in found], axis=0)
        floors = START_FLOOR * self.units if floor is None else np.full(len(self.units), floor)
        for labels, moments in zip(labelings, found, strict=True):
            # One typical row's worth of scatter, so that a state with few rows can get more.
            covariances = self._covariances(moments.scatter, moments.mass, moments.units(), 1)
            yield labels, {"m": moments.means, "c": covariances + self._diagonal(floors)}
