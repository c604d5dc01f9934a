"""Several Gaussians at once: their moments, densities and samples, all in float64.

Scatters, covariances and whiteners have shape (k, d, d), or (k, 1, d) where only the diagonals matter.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastml._backend import kernels
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.input.features import require_finite, row_blocks, to_dense
from fastml._base.memory import require_memory
from fastml._base.stats.moments import Spread, column_spread, grouped, require_representable, require_resolved
from fastml._typing import Array, Matrix

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)
FINEST = 1e-6  # a floor finer than this share of the usual one would be lost in a wide group's rounding


def diagonals(matrices: Array) -> Array:
    """A (k, d) view that can be written to."""
    return matrices[:, 0] if matrices.shape[1] == 1 else np.einsum("kjj->kj", matrices)


def outer_squares(vectors: Array, like: Array) -> Array:
    """v v' for each row v, or only its diagonal if ``like`` holds diagonals."""
    return np.asarray(vectors[:, None] * (vectors[:, None] if like.shape[1] == 1 else vectors[:, :, None]))


def per_mass(sums: Array, mass: Array) -> Array:
    """Each group's sums over its mass; zero for an empty group."""
    return np.asarray((sums.T / np.where(mass > 0, mass, np.inf)).T, order="C")


class Moments(NamedTuple):
    mass: Array  # (k,)
    means: Array  # (k, d)
    scatter: Array  # about the means

    @classmethod
    def about(cls, origins: Array, mass: Array, first: Array, second: Array) -> "Moments":
        """From sums about origins that lie near the means."""
        shifts = per_mass(first, mass)
        scatter = second - mass[:, None, None] * outer_squares(shifts, second)
        np.maximum(diagonals(scatter), 0, out=diagonals(scatter))
        return cls(mass, origins + shifts, scatter)

    def merged(self, other: "Moments") -> "Moments":
        mass, gaps = self.mass + other.mass, other.means - self.means
        share = per_mass(other.mass, mass)
        between = (self.mass * share)[:, None, None] * outer_squares(gaps, self.scatter)
        means = np.where(self.mass[:, None] > 0, self.means + share[:, None] * gaps, other.means)
        return Moments(mass, means, self.scatter + other.scatter + between)

    def spread(self) -> Spread:
        """Of the first group."""
        return Spread(float(self.mass[0]), self.means[0], diagonals(self.covariances())[0])

    def covariances(self) -> Array:
        return per_mass(self.scatter, self.mass)

    def pooled_variances(self) -> Array:
        return np.asarray(diagonals(self.scatter).sum(axis=0) / self.mass.sum())

    def total_variances(self) -> Array:
        """Of all groups together; exactly zero for a constant column."""
        shares, gaps = self.mass / self.mass.sum(), self.means - self.means[self.mass.argmax()]
        return np.asarray(self.pooled_variances() + shares @ (gaps - shares @ gaps) ** 2)

    def units(self) -> Array:
        """A variance to measure each column by: that within the groups, or else that of all rows, or else 1."""
        pooled, total = self.pooled_variances(), self.total_variances()
        return np.where(pooled > 0, pooled, np.where(total > 0, total, 1))

    def finest_units(self) -> Array:
        """``units``, lowered towards the tightest group's variance, so that a floor set by them spoils no group."""
        variances, units = diagonals(self.covariances()), self.units()
        return np.asarray(np.where(variances > 0, variances, units).min(axis=0).clip(FINEST * units, units))


def members(codes: Array, count: int) -> list[Array]:
    """The rows of each group, in order."""
    order, starts = grouped(codes, count)
    return np.split(order, starts[1:-1])


def scatter_within(X: Matrix, rows: Array | None, weights: Array | None, codes: Array, means: Array) -> Array:
    """The weighted scatter of these rows (or all), each about its own group's mean."""
    codes = codes.astype(np.int32, copy=False)
    if isinstance(X, np.ndarray) and (rows is None or len(rows)):
        return kernels.moments.scatter_within(X, rows, weights, codes, means)
    rows, total = np.arange(len(codes)) if rows is None else rows, np.zeros((X.shape[1], X.shape[1]))
    for block in row_blocks(len(rows), X.shape[1], max(2**20, total.size)):
        some = rows[block]
        total += scatter_within(to_dense(X[some]), None, None if weights is None else weights[some], codes[some], means)
    return total


def group_moments(X: Matrix, weights: Array | None, codes: Array, count: int, *, full: bool) -> Moments:
    """Row i is in group codes[i]. It refuses NaN and infinity."""
    if full:
        size = 32.0 * count * X.shape[1] ** 2
        require_memory(
            size, f"A covariance of {X.shape[1]:,} columns for each group", "Use diagonal ones, or PCA first."
        )
    codes, leaders = codes.astype(np.int32, copy=False), np.zeros(count, np.intp)
    present = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
    leaders[:], leaders[codes[present]] = present[0], present
    origins = to_dense(X[leaders])  # a group's own row, so that a column that is constant in it gives exactly zero
    first, second = kernels.columns.column_sums(X, weights, codes, origins)
    mass = np.bincount(codes, weights, count).astype(float)
    if not np.isfinite(second.sum()):
        require_finite(X)
    require_representable(second / mass.sum(), np.float64)
    moments = Moments.about(origins, mass, first, second[:, None])
    require_resolved(X, weights, moments.total_variances(), each=True)
    if not full:
        return moments
    scatter = [scatter_within(X, rows, weights, codes, moments.means) for rows in members(codes, count)]
    return moments._replace(scatter=np.array(scatter))


def chunk_spread(chunk: Chunk) -> Moments:
    """Of each column, with all rows in one group."""
    weight, mean, variances = column_spread(chunk.X, chunk.weights)
    return Moments(np.array([weight]), mean[None], weight * variances[None, None])


def coded_moments(chunk: Chunk, count: int, full: bool) -> tuple[Moments, Array]:
    codes = np.zeros(chunk.X.shape[0], np.int32) if chunk.y is None else chunk.y
    sizes = np.bincount(codes, None if chunk.weights is None else chunk.weights > 0, count)
    return group_moments(chunk.X, chunk.weights, codes, count, full=full), sizes


def merge_coded(a: tuple[Moments, Array], b: tuple[Moments, Array]) -> tuple[Moments, Array]:
    return a[0].merged(b[0]), a[1] + b[1]


def class_moments(rows: Rows, count: int, *, full: bool) -> tuple[Moments, Array]:
    """Of the groups whose codes are y, or of all rows; and how many rows of positive weight each has."""
    return rows.sweep(coded_moments, count, full, merge=merge_coded)


def effective_rows(mass: Array, sizes: Array) -> Array:
    """Of each group. Whole weights stand for repeated rows, but weights that average less than 1 are only shares."""
    return np.asarray(mass * max(1, sizes.sum() / mass.sum()))


def are_positive_definite(covariances: Array) -> bool:
    if covariances.shape[1] == 1:
        return bool((covariances > 0).all())
    return not any(lapack.dpotrf(covariance)[1] for covariance in covariances)


def whiteners_of(covariances: Array, cure: str) -> Array:
    """Upper triangles P with P P' the inverse covariances. One that is singular is an error that ends with ``cure``."""
    sound = (diagonals(covariances) > 0).all(axis=1)
    if covariances.shape[1] > 1:
        factors, failures = zip(*map(lapack.dpotrf, covariances), strict=True)
        sound &= np.equal(failures, 0)
    if not sound.all():
        raise ValueError(f"Covariance {sound.argmin()} is not positive definite. {cure}")
    if covariances.shape[1] == 1:
        return np.asarray(1 / np.sqrt(covariances))
    return np.array([lapack.dtrtri(factor, overwrite_c=True)[0] for factor in factors], order="C")


def log_of(probabilities: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


class Gaussians(NamedTuple):
    """The kernels' arguments."""

    means: Array
    whiteners: Array
    offsets: Array

    @classmethod
    def of(cls, means: Array, whiteners: Array, weights: Array | float = 1.0) -> "Gaussians":
        """A zero on a whitener's diagonal leaves that column out of the density."""
        scales = diagonals(whiteners)
        terms = np.where(scales > 0, log_of(scales) - LOG_ROOT_TWO_PI, 0)
        arrays = means, whiteners, terms.sum(axis=1) + log_of(weights)
        return cls(*(np.ascontiguousarray(array, float) for array in arrays))

    def log_densities(self, X: Matrix, out: Array | None = None) -> Array:
        """Of each row under each Gaussian, plus the log of its weight."""
        out = np.empty((X.shape[0], len(self.means))) if out is None else out
        kernels.densities.log_densities(X, *self, out)
        return out

    def squared_distances(self, X: Matrix) -> Array:
        """Mahalanobis's, from each row to each mean."""
        return -2 * self._replace(offsets=np.zeros(len(self.means))).log_densities(X)


def draw(means: Array, covariances: Array, codes: Array, random: np.random.RandomState) -> Array:
    """A row from Gaussian codes[i] for each i."""
    X = random.standard_normal((len(codes), means.shape[1]))
    for rows, mean, covariance in zip(members(codes, len(means)), means, covariances, strict=True):
        noise = X[rows] * np.sqrt(covariance) if len(covariance) == 1 else X[rows] @ np.linalg.cholesky(covariance).T
        X[rows] = mean + noise
    return X
