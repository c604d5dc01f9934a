"""Least squares with more columns than rows, through the n x n Gram matrix of the rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._backend.threads import blas_for, side_by_side
from fastml._base.caching import cached_property
from fastml._base.factorisations import eigh, interruptible, qr, svd, svdvals
from fastml._base.input.casting import Frame
from fastml._base.input.features import BLOCK_VALUES, row_blocks, to_dense
from fastml._base.stats.moments import column_spread
from fastml._solvers.lstsq.normal_equations import COARSEST, Design, dependence_limit, rounding_of
from fastml._typing import Array

DUAL_LIMIT = 1e-7  # the reciprocal condition down to which the dual's Cholesky keeps nine digits
FEWEST_BLOCK_COLUMNS = 256  # narrower blocks would read X in runs that are too short to prefetch
BLOCKS_PER_THREAD = 4  # fewer do not repay starting one


class WideDesign:
    """Z = sqrt(w) (X - mean) and its targets, over the rows of positive weight."""

    @classmethod
    def of(cls, design: Design) -> "WideDesign":
        """The design's own, which is made once, from a dense X."""
        if design.wide is None:
            design.wide = cls(replace(design, X=to_dense(design.X)))
        wide: WideDesign = design.wide
        return wide

    def __init__(self, design: Design) -> None:
        X, Y, weights = design.X, design.Y, design.weights
        self.mean = column_spread(X, weights).mean * design.intercept
        self.target_mean = column_spread(Y, weights).mean * design.intercept
        self.present = np.ones(len(Y), bool) if weights is None else weights > 0
        if weights is not None and not self.present.all():
            X, Y, weights = X[self.present], Y[self.present], weights[self.present]
        self.X = X
        self.intercept = design.intercept
        self.weighted = weights is not None
        self.root_weights = np.ones(len(Y)) if weights is None else np.sqrt(weights)
        self.targets = self.root_weights[:, None] * (Y - self.target_mean)

    def columns(self, which: slice | Array) -> Array:
        block: Array = to_dense(self.X[:, which]) - self.mean[which]
        return np.multiply(block, self.root_weights[:, None], out=block) if self.weighted else block

    def combined_rows(self, left: Array) -> Array:
        """left' Z."""
        if not isinstance(self.X, np.ndarray):
            left = left * self.root_weights[:, None]
            return np.asarray((self.X.T @ left).T - np.outer(left.sum(axis=0), self.mean))
        n, d = self.X.shape
        blocks = row_blocks(d, n, max(BLOCK_VALUES, FEWEST_BLOCK_COLUMNS * n))
        threads = max(1, len(blocks) // BLOCKS_PER_THREAD)
        with blas_for(left.size * d):
            return np.hstack(side_by_side(lambda which: left.T @ self.columns(which), blocks, threads))

    @cached_property
    def gram(self) -> Array:
        """Z Z'."""
        if not isinstance(self.X, np.ndarray):
            # Centring by algebra would cancel in a column whose mean dwarfs its spread, but only a full one can be so.
            full = np.bincount(self.X.indices, minlength=len(self.mean)) > len(self.root_weights) / 2
            X = self.X[:, ~full].astype(float)
            mean = self.mean[~full]
            Z = self.columns(full)
            shift = X @ mean - mean @ mean / 2
            return np.asarray(
                (to_dense(X @ X.T) - shift - shift[:, None]) * np.outer(self.root_weights, self.root_weights) + Z @ Z.T
            )
        gram = kernels.moments.row_gram(Frame(self.X.T), self.mean)
        return np.asarray(gram * np.outer(self.root_weights, self.root_weights) if self.weighted else gram, order="C")

    def ones_direction(self, length: float) -> Array:
        """Centring makes the rows of Z sum to zero. This column, beside Z, fills the direction that they lack."""
        return np.asarray(self.root_weights * (self.intercept * length / np.linalg.norm(self.root_weights)))

    @cached_property
    def filler(self) -> Array:
        """A ``ones_direction`` that is the largest direction of all, and so is easy to drop."""
        return self.ones_direction(np.sqrt(2 * self.gram.trace()) or 1)

    @cached_property
    def eigenpairs(self) -> tuple[Array, Array]:
        """The eigenvalues of Z Z', largest first, and its eigenvectors; without the direction that centring removed."""
        squares, U = eigh(self.gram + np.outer(self.filler, self.filler))
        return squares[::-1][self.intercept :].clip(0), U[:, ::-1][:, self.intercept :]

    def inverse(self, alpha: float) -> Array:
        """(Z'Z + alpha I)^-1, by Woodbury's identity. Its rounding error is relative to 1 / alpha."""
        squares, U = self.eigenpairs
        roots = (U / np.sqrt(alpha * (squares + alpha))).T @ self.columns(slice(None))
        inverse = roots.T @ roots
        np.negative(inverse, out=inverse)
        inverse.flat[:: len(inverse) + 1] += 1 / alpha
        return np.asarray(inverse)

    def solve_dual(self, alpha: float, targets: Array) -> Array | None:
        """W = Z' (Z Z' + alpha I)^-1 Y, or None if that system is too ill-conditioned."""
        filler = self.ones_direction(np.sqrt(self.gram.trace() / len(self.gram)))
        system = self.gram + np.outer(filler, filler)
        system[np.diag_indices_from(system)] += alpha
        R, reciprocal = interruptible(kernels.lapack.cholesky)(system)
        if not reciprocal > max(DUAL_LIMIT, dependence_limit(self.X) ** 2):
            return None
        return self.combined_rows(kernels.lapack.cholesky_solve(R, self.targets[:, targets])).T

    @cached_property
    def reduced(self) -> tuple[Design, Array]:
        """The same problem in an orthonormal basis of Z's rows, which is tall, and that basis (d, rank).

        Householder QR with pivoting, on columns sorted by size, respects each column's own unit. It copies X.
        """
        Z = self.columns(slice(None))
        ones = self.ones_direction(1)
        Z -= np.outer(ones, ones @ Z)  # what the mean's rounding left would count as one more direction
        sizes = np.linalg.norm(Z, axis=0)
        singular_values = svdvals(Z / np.where(sizes > 0, sizes, 1))
        rounding = min(
            float(np.linalg.norm(rounding_of(self.X, self.mean, float(self.root_weights @ self.root_weights), sizes))),
            COARSEST,
        )
        rank = max(1, np.count_nonzero(singular_values > max(dependence_limit(self.X) * singular_values[0], rounding)))
        largest_first = np.argsort(-sizes)
        Q, R, pivots = qr(Z.T[largest_first], mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
        design = Design(np.ascontiguousarray(R[:rank].T), self.targets[pivots], None, False)
        return design, Q[np.argsort(largest_first), :rank]


class FactoredDesign:
    """A wide problem with a penalty factor for each column, as one with the same penalty on all.

    A penalised column is divided by the root of its factor. The others and the intercept are partialled out: they fit
    whatever lies in their span, so only the rest of the rows' space counts (Frisch, Waugh and Lovell).
    """

    def __init__(self, design: Design, factors: Array) -> None:
        self.spared = np.flatnonzero(factors == 0)
        self.scale = np.divide(1, np.sqrt(factors), out=np.zeros(len(factors)), where=factors > 0)
        self.whole = WideDesign(design)
        X = design.X * self.scale if isinstance(design.X, np.ndarray) else design.X @ sparse.diags_array(self.scale)
        self.scaled = WideDesign(replace(design, X=X))

    @cached_property
    def complement(self) -> Array:
        """An orthonormal basis (rows, directions) of what the unpenalised columns and the intercept cannot fit."""
        whole = self.whole
        Z = whole.columns(self.spared)
        sizes = np.linalg.norm(Z, axis=0)
        weight = float(whole.root_weights @ whole.root_weights)
        rounding = min(float(np.linalg.norm(rounding_of(whole.X, whole.mean[self.spared], weight, sizes))), COARSEST)
        U, singular_values, _ = svd(np.column_stack([Z / np.where(sizes > 0, sizes, 1), whole.ones_direction(1)]))
        rank = np.count_nonzero(singular_values > max(dependence_limit(whole.X) * singular_values[0], rounding))
        return np.asarray(U[:, rank:])

    def partialled(self) -> Design:
        """The problem whose coefficients, times ``scale``, are those of the penalised columns."""
        rest = self.complement.T
        return Design(rest @ self.scaled.columns(slice(None)), rest @ self.scaled.targets, None, False)
