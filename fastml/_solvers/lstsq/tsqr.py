"""Tall-skinny QR (TSQR; Demmel, Grigori, Hoemmen and Langou, 2012), for chunks and ``partial_fit`` alike.

All that least squares and PCA need of some rows is their weight, their mean, and the R factor of the centred rows. Two
R factors merge by the QR factorisation of one stacked on the other, which does not square the condition number.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.factorisations import interruptible
from fastml._base.input.features import require_finite, to_dense
from fastml._base.memory import require_memory
from fastml._base.stats.moments import pairwise_update, require_representable, require_resolved
from fastml._solvers.lstsq.normal_equations import CHOLESKY_LIMIT, Center, Design, householder_r
from fastml._typing import Array

WELL_CONDITIONED = 1e-6  # the reciprocal condition down to which Cholesky keeps ten digits with no second pass


class Tally(NamedTuple):
    """How many rows there are. A model stores it as an array."""

    weight: float
    squared_weight: float  # the sum of the weights' squares
    rows: float  # of positive weight

    @classmethod
    def of(cls, weights: Array | None, n: int) -> "Tally":
        sums = [n, n, n] if weights is None else [weights.sum(), (weights**2).sum(), (weights > 0).sum()]
        return cls(*np.array(sums, float))

    def merged(self, other: "Tally") -> "Tally":
        return Tally(*np.add(self, other))


class RFactor(NamedTuple):
    """A summary of the rows [X, Y]. Any R with the right R'R will do, so it need not be triangular."""

    tally: Tally
    mean: Array  # zero without an intercept
    mean_error: Array  # what rounding took from it
    R: Array  # R'R is the scatter about the mean

    @classmethod
    def of(cls, design: Design, each: bool = False) -> "RFactor":
        """With ``each``, even one column whose squares underflow is refused."""
        n, d = design.X.shape
        tally = Tally.of(design.weights, n)
        if n <= d + design.Y.shape[1]:
            return cls._of_few_rows(design, tally, each)
        moments = design.moments
        if each:
            design.require_each_column()
        return cls(tally, moments.mean, moments.mean_error, _r_of_tall(design))

    @classmethod
    def _of_few_rows(cls, design: Design, tally: Tally, each: bool) -> "RFactor":
        """With no more rows than columns, the centred rows are as small as any factor of them."""
        require_finite(design.X)
        origin = np.concatenate(design.origins, dtype=float)
        Z = np.hstack([to_dense(design.X), design.Y]) - origin
        squares = np.einsum("ij,ij->j", Z, Z)
        require_representable(squares, np.float64)
        require_resolved(design.X, design.weights, squares[: design.X.shape[1]], each=each)
        shift = np.average(Z, axis=0, weights=design.weights) * design.intercept
        return cls(tally, origin, shift, design.root_weights(slice(None)) * (Z - shift))

    @classmethod
    def from_scatter(cls, tally: Tally, mean: Array, mean_error: Array, scatter: Array) -> "RFactor":
        """By pivoted Cholesky, for columns that are known to be either well conditioned or dependent."""
        scale = np.sqrt(scatter.diagonal().clip(0))
        unit = np.where(scale > 0, scale, 1)
        R, order = kernels.lapack.pivoted_cholesky(scatter / unit / unit[:, None], CHOLESKY_LIMIT / 100)
        return cls(tally, mean, mean_error, R[:, order.argsort()] * scale)

    def merged(self, other: "RFactor") -> "RFactor":
        """One step of TSQR. An extra row carries the scatter between the two means."""
        if self.mean.shape != other.mean.shape:
            raise ValueError("y must have as many targets as it had before.")
        gap = (other.mean - self.mean) + (other.mean_error - self.mean_error)
        update = pairwise_update(self.tally.weight, other.tally.weight, gap)
        R = np.vstack([self.R, other.R, np.sqrt(update.gap_weight) * gap])
        if len(R) > R.shape[1]:
            R = np.asarray(interruptible(np.linalg.qr)(R, mode="r"))
        # Compensated summation, so that many merges do not add up the mean's rounding.
        shift = self.mean_error + update.shift
        mean = self.mean + shift
        mean_error = self.mean - mean + shift
        return RFactor(self.tally.merged(other.tally), mean, mean_error, R)

    def design(self, d: int, intercept: bool, dtype: np.dtype[np.floating]) -> "Condensed":
        """R's rows as a problem for any solver, with the first d columns as X."""
        n = len(self.mean) + 1  # more rows than columns, so that solvers take the route for tall data
        weight = self.tally.weight
        Z = np.pad(self.R, ((0, n - len(self.R)), (0, 0))) * np.sqrt(n / weight)
        center = Center(int(self.tally.rows), weight, self.mean + self.mean_error, intercept, np.dtype(dtype))
        return Condensed(Z[:, :d].copy(), Z[:, d:].copy(), np.full(n, weight / n), intercept=False, stands_for=center)


def _r_of_tall(design: Design) -> Array:
    """By Cholesky of the scatter; or, if that is ill-conditioned, by a second pass with Householder QR."""
    d = design.X.shape[1]
    scatter = design.moments.scatter
    scale = np.sqrt(scatter.diagonal().clip(0))
    varying = np.flatnonzero(scale)
    R = np.zeros((len(varying), len(scale)))
    if len(varying):
        correlations = scatter[np.ix_(varying, varying)] / scale[varying] / scale[varying, None]
        R[:, varying], reciprocal_condition = interruptible(kernels.lapack.cholesky)(correlations)
        if reciprocal_condition < WELL_CONDITIONED:
            return householder_r(design, np.arange(d), np.ones(d))
    return np.asarray(R * scale)


@dataclass
class Condensed(Design):
    """A few centred rows with the same weight and scatter as many, so that any solver gives the same slopes."""

    stands_for: Center | None = None

    @property
    def center(self) -> Center:
        assert self.stands_for is not None
        return self.stands_for

    def with_intercepts(self, coefficients: Array) -> Array:
        slopes = coefficients[:, :-1]
        mean = self.center.mean
        return np.column_stack([slopes, mean[slopes.shape[1] :] - slopes @ mean[: slopes.shape[1]]])


def design_of(chunk: Chunk, intercept: bool) -> Design:
    """Without a y, the target is zero."""
    n = chunk.X.shape[0]
    return Design(chunk.X, np.zeros((n, 1)) if chunk.y is None else chunk.y.reshape(n, -1), chunk.weights, intercept)


def _chunk_r_factor(chunk: Chunk, intercept: bool, each: bool) -> RFactor:
    return RFactor.of(design_of(chunk, intercept), each)


def r_factor_of(rows: Rows, intercept: bool, *, each: bool = False) -> RFactor:
    require_memory(64.0 * rows.d**2, f"A summary of {rows.d:,} columns", "Fit fewer columns, or all rows at once.")
    return rows.sweep(_chunk_r_factor, intercept, each, merge=RFactor.merged)
