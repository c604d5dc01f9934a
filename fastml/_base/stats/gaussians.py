"""Several Gaussians at once: their estimation, densities and samples, all in float64.

Scatters, covariances and whiteners have shape (k, d, d), or (k, 1, d) where only the diagonals matter.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastml._backend import kernels
from fastml._backend.threads import blas_for
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.input.features import is_dense, require_finite, row_blocks, to_dense
from fastml._base.memory import require_memory
from fastml._base.stats.moments import (
    Moments,
    column_spread,
    diagonals,
    grouped,
    require_representable,
    require_resolved,
)
from fastml._types.enums import Answer
from fastml._typing import Array, Matrix

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)
LAST_ROWS = 1024  # in which a row of each group is first looked for


def members(codes: Array, count: int) -> list[Array]:
    """The rows of each group, in order."""
    order, starts = grouped(codes, count)
    return [order[start:stop] for start, stop in pairwise(starts.tolist())]


def scatter_within(X: Matrix, rows: Array | None, weights: Array | None, codes: Array, means: Array) -> Array:
    """The weighted scatter of these rows (or all), each about its own group's mean."""
    codes = codes.astype(np.int32, copy=False)
    if is_dense(X) and (rows is None or len(rows)):
        return kernels.moments.scatter_within(X, rows, weights, codes, means)
    rows = np.arange(len(codes)) if rows is None else rows
    total = np.zeros((X.shape[1], X.shape[1]))
    for block in row_blocks(len(rows), X.shape[1], max(2**20, total.size)):
        some = rows[block]
        total += scatter_within(to_dense(X[some]), None, None if weights is None else weights[some], codes[some], means)
    return total


def _last_rows(codes: Array, weights: Array | None, wanted: Array) -> Array:
    """The last row of positive weight in each ``wanted`` group, usually near the end; any such for the others."""
    last = np.full(len(wanted), -1, np.intp)
    start = len(codes)
    while start and (last[wanted] < 0).any():
        start = max(0, start - LAST_ROWS - 8 * (len(codes) - start))
        present = start + (np.arange(len(codes) - start) if weights is None else np.flatnonzero(weights[start:]))
        last[codes[present]] = present
    return np.asarray(np.where(last < 0, last.max(initial=0), last))


def group_moments(
    X: Matrix, weights: Array | None, codes: Array, count: int, *, full: bool, mass: Array | None = None
) -> Moments:
    """Row i is in group codes[i]; ``mass`` is the groups' weights, if they are known. It refuses NaN and infinity."""
    if full:
        size = 32.0 * count * X.shape[1] ** 2
        require_memory(
            size, f"A covariance of {X.shape[1]:,} columns for each group", "Use diagonal ones, or PCA first."
        )
    codes = codes.astype(np.int32, copy=False)
    mass = np.bincount(codes, weights, count).astype(float) if mass is None else mass
    # A group's own row, so that a column that is constant in it gives exactly zero.
    origins = to_dense(X[_last_rows(codes, weights, mass > 0)])
    first, second = kernels.columns.column_sums(X, weights, codes, origins)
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
    """Each column's mean and scatter, with all rows in one group."""
    weight, mean, variances = column_spread(chunk.X, chunk.weights)
    return Moments(np.array([weight]), mean[None], weight * variances[None, None])


class ClassMoments(NamedTuple):
    moments: Moments
    sizes: Array  # each group's rows of positive weight

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        return ClassMoments(self.moments.merged(other.moments), self.sizes + other.sizes)


def coded_moments(chunk: Chunk, count: int, full: bool) -> ClassMoments:
    codes = np.zeros(chunk.X.shape[0], np.int32) if chunk.y is None else chunk.y
    sizes = np.bincount(codes, None if chunk.weights is None else chunk.weights > 0, count)
    mass = sizes.astype(float) if chunk.weights is None else None
    return ClassMoments(group_moments(chunk.X, chunk.weights, codes, count, full=full, mass=mass), sizes)


def class_moments(rows: Rows, count: int, *, full: bool) -> ClassMoments:
    """The moments of the groups whose codes are y, or of all rows if there is no y."""
    return rows.sweep(coded_moments, count, full, merge=ClassMoments.merged)


def effective_rows(mass: Array, sizes: Array) -> Array:
    """Each group's sample size. Weights stand for repeated rows, unless they average less than 1."""
    return np.asarray(mass * max(1, sizes.sum() / mass.sum()))


def are_positive_definite(covariances: Array) -> bool:
    if covariances.shape[1] == 1:
        return bool((covariances > 0).all())
    return not any(lapack.dpotrf(covariance)[1] for covariance in covariances)


def whiteners_of(covariances: Array, cure: str) -> Array:
    """Upper triangles P with P P' the inverse covariances. One that is singular is an error that ends with ``cure``."""
    return whiten(covariances, cure)[0]


def whiten(covariances: Array, cure: str) -> tuple[Array, Array]:
    """``whiteners_of``, and each Gaussian's log-density at its mean."""
    whiteners, peaks, failure = kernels.covariances.whiten(np.ascontiguousarray(covariances, float))
    if failure >= 0:
        raise ValueError(f"Covariance {failure} is not positive definite. {cure}")
    return whiteners, peaks


def log_of(probabilities: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


class Gaussians(NamedTuple):
    """Several Gaussians, in the form that the density kernels take."""

    means: Array
    whiteners: Array  # Cholesky factors of the precisions
    offsets: Array  # each one's log-density at its mean, plus the log of its weight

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

    def classify(self, X: Matrix, answer: Answer) -> Array:
        """Each one's posterior probability in X's dtype, or the likeliest one. It refuses NaN and infinity."""
        found, finite = kernels.densities.classify(X, *self, answer, X.dtype == np.float32)
        if not finite:
            require_finite(X)
        return found

    def squared_distances(self, X: Matrix) -> Array:
        """The squared Mahalanobis distance from each row to each mean."""
        return -2 * self._replace(offsets=np.zeros(len(self.means))).log_densities(X)


def draw(means: Array, covariances: Array, codes: Array, random: np.random.RandomState) -> Array:
    """A row from Gaussian codes[i] for each i."""
    X = random.standard_normal((len(codes), means.shape[1]))
    for rows, mean, covariance in zip(members(codes, len(means)), means, covariances, strict=True):
        is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1  # as a mixture's are, which then need no copy
        place = slice(rows[0], rows[-1] + 1) if is_run else rows
        if len(covariance) == 1:
            X[place] *= np.sqrt(covariance)
        else:
            with blas_for(len(rows) * covariance.size):
                X[place] = X[place] @ np.linalg.cholesky(covariance).T
        X[place] += mean
    return X
