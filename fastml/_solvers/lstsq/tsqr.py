"""All that least squares and PCA need of some rows, in a form that merges without losing digits.

That is their weight, their mean, and a square root R of their scatter. It serves chunks and ``partial_fit`` alike.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.factorisations import interruptible
from fastml._base.input.features import require_finite, to_dense
from fastml._base.memory import require_memory
from fastml._base.stats.moments import require_representable, require_resolved
from fastml._solvers.lstsq.normal_equations import CHOLESKY_LIMIT, Center, Design, triangle_of
from fastml._typing import Array

WELL_CONDITIONED = 1e-6  # the reciprocal condition down to which Cholesky keeps ten digits with no second pass


class Root(NamedTuple):
    tally: Array  # the sums of the weights and of their squares, and the rows that have any
    mean: Array  # of [X, Y]; zero without an intercept
    mean_error: Array  # what rounding took from it
    R: Array  # R'R is the scatter of [X, Y] about the mean

    @classmethod
    def of(cls, design: Design, each: bool = False) -> "Root":
        """With ``each``, even one column whose squares underflow is refused."""
        (n, d), tally = design.X.shape, tally_of(design.weights, len(design.Y))
        if n <= d + design.Y.shape[1]:
            require_finite(design.X)
            origin = np.concatenate(design.origins, dtype=float)
            Z = np.hstack([to_dense(design.X), design.Y]) - origin
            squares = np.einsum("ij,ij->j", Z, Z)
            require_representable(squares, np.float64)
            require_resolved(design.X, design.weights, squares[:d], each=each)
            shift = np.average(Z, axis=0, weights=design.weights) * design.intercept
            return cls(tally, origin, shift, design.root_weights(slice(None)) * (Z - shift))
        _, mean, error, scatter = design.moments
        if each:
            design.require_each_column()
        scale = np.sqrt(scatter.diagonal().clip(0))
        live, R = np.flatnonzero(scale), np.zeros((np.count_nonzero(scale), len(scale)))
        if len(live):
            R[:, live], reciprocal = interruptible(kernels.lapack.cholesky)(
                scatter[np.ix_(live, live)] / scale[live] / scale[live, None]
            )
            if reciprocal < WELL_CONDITIONED:
                return cls(tally, mean, error, triangle_of(design, np.arange(d), np.ones(d)))
        return cls(tally, mean, error, R * scale)

    @classmethod
    def from_scatter(cls, tally: Array, mean: Array, error: Array, scatter: Array) -> "Root":
        """For columns that are known to be either well conditioned or dependent."""
        scale = np.sqrt(scatter.diagonal().clip(0))
        unit = np.where(scale > 0, scale, 1)
        R, order = kernels.lapack.pivoted_cholesky(scatter / unit / unit[:, None], CHOLESKY_LIMIT / 100)
        return cls(tally, mean, error, R[:, order.argsort()] * scale)

    def merged(self, other: "Root") -> "Root":
        if self.mean.shape != other.mean.shape:
            raise ValueError("y must have as many targets as it had before.")
        tally, gap = self.tally + other.tally, (other.mean - self.mean) + (other.mean_error - self.mean_error)
        share = other.tally[0] / tally[0]
        R = np.vstack([self.R, other.R, np.sqrt(self.tally[0] * share) * gap])
        R = np.asarray(interruptible(np.linalg.qr)(R, mode="r")) if len(R) > len(gap) else R
        shift = self.mean_error + share * gap
        mean = self.mean + shift
        return Root(tally, mean, self.mean - mean + shift, R)

    def design(self, d: int, intercept: bool, dtype: np.dtype[np.floating]) -> "Condensed":
        width, weight = len(self.mean), self.tally[0]
        Z = np.pad(self.R, ((0, width + 1 - len(self.R)), (0, 0))) * np.sqrt((width + 1) / weight)
        center = Center(int(self.tally[2]), weight, self.mean + self.mean_error, intercept, np.dtype(dtype))
        return Condensed(Z[:, :d].copy(), Z[:, d:].copy(), np.full(len(Z), weight / len(Z)), False, False, center)


@dataclass
class Condensed(Design):
    """A few centred rows with the same weight and scatter as many, so that any solver gives the same slopes."""

    stands_for: Center | None = None

    @property
    def center(self) -> Center:
        assert self.stands_for is not None
        return self.stands_for

    def with_intercepts(self, coefficients: Array) -> Array:
        slopes, mean = coefficients[:, :-1], self.center.mean
        return np.column_stack([slopes, mean[slopes.shape[1] :] - slopes @ mean[: slopes.shape[1]]])


def tally_of(weights: Array | None, n: int) -> Array:
    return np.array([n] * 3 if weights is None else [weights.sum(), (weights**2).sum(), (weights > 0).sum()], float)


def design_of(chunk: Chunk, intercept: bool) -> Design:
    """Without a y, the target is zero."""
    n = chunk.X.shape[0]
    return Design(chunk.X, np.zeros((n, 1)) if chunk.y is None else chunk.y.reshape(n, -1), chunk.weights, intercept)


def _root(chunk: Chunk, intercept: bool, each: bool) -> Root:
    return Root.of(design_of(chunk, intercept), each)


def root_of_rows(rows: Rows, intercept: bool, *, each: bool = False) -> Root:
    require_memory(64.0 * rows.d**2, f"A summary of {rows.d:,} columns", "Fit fewer columns, or all rows at once.")
    return rows.sweep(_root, intercept, each, merge=Root.merged)
