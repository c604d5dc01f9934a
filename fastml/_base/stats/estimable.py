"""Which parameters have an estimate when the information about them is singular.

A linear function of the parameters is estimable if it is constant along the information's null space. Its estimate and
its variance are then the same whichever independent parameters are kept (Searle, Linear Models, chapter 5).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.factorisations import interruptible, qr
from fastml._base.stats.levels import Elimination, diagonal_block
from fastml._typing import Array, Matrix

LEAST_RECIPROCAL_CONDITION = 1e-13  # of a matrix with unit diagonal; below it, rounding may be all that is left
LEAST_PIVOT = 1e-11  # of such a matrix: a column with less left, beside those before it, depends on them
ROUNDING = 1e-6  # a smaller share of a null vector, or of the terms of a sum over one, stands for zero


class Covariance(NamedTuple):
    """The inverse of the information, as diag(own) + shared shared'. It is 0 for parameters outside the basis."""

    own: Array | None  # None unless a factor's levels were eliminated
    shared: Array

    def variances(self, functions: Matrix) -> Array:
        """Of each row's product with the parameters."""
        variances = ((functions @ self.shared) ** 2).sum(axis=1)
        return np.asarray(variances if self.own is None else variances + functions**2 @ self.own)

    def sandwich(self, functions: Matrix, meat: Array) -> Array:
        """Likewise, where the gradient's covariance is ``meat`` rather than the information."""
        shared = functions @ self.shared
        meat_shared = meat @ self.shared
        variances = (shared @ (self.shared.T @ meat_shared) * shared).sum(axis=1)
        if self.own is not None:
            own = sparse.csr_array(functions) @ sparse.diags_array(self.own)
            variances += 2 * (own @ meat_shared * shared).sum(axis=1) + (own * (own @ meat)).sum(axis=1)
        return np.asarray(variances.clip(0))


class Dependence(NamedTuple):
    """The parameters, parted into independent ones and the rest."""

    basis: Array  # the places of the independent ones, with any eliminated levels first
    R: Array  # upper triangular; R'R is the information about those after the levels, net of the levels
    others: Array
    null: Array  # (parameters, others): each column is a null vector, which is 1 at one of the others and 0 at the rest
    elimination: Elimination | None = None

    @classmethod
    def none(cls, R: Array) -> Self:
        return cls(np.arange(len(R)), R, np.arange(0), np.empty((len(R), 0)))

    @classmethod
    def of_information(cls, H: Array, among: Array | None = None) -> Self:
        """If only those ``among`` some places may be in the basis, the null vectors say nothing of H."""
        diagonal = H.diagonal().clip(0)
        if among is not None:
            diagonal[np.delete(np.arange(len(H)), among)] = 0
        if levels := diagonal_block(H):
            return cls._of_elimination(Elimination.of(H, levels, diagonal), np.sqrt(diagonal))
        used = np.flatnonzero(diagonal)
        if len(used) == len(H) and (R := cholesky_factor(H)) is not None:
            return cls.none(R)
        if 0 < len(used) < len(H) and (R := cholesky_factor(submatrix(H, used))) is not None:
            empty = np.flatnonzero(diagonal == 0)
            return cls(used, R, empty, _unit_vectors(len(H), empty))
        return cls._by_pivoting(H, np.sqrt(diagonal))

    @classmethod
    def _by_pivoting(cls, H: Array, lengths: Array) -> Self:
        scales = (lengths > 0) / _or_ones(lengths)
        scaled = H * scales * scales[:, None]
        scaled *= scaled.diagonal().max() > LEAST_PIVOT  # LAPACK takes any positive first pivot
        return cls._of_trapezoid(*kernels.lapack.pivoted_cholesky(scaled, LEAST_PIVOT), _or_ones(lengths))

    @classmethod
    def _of_elimination(cls, elimination: Elimination, lengths: Array) -> Self:
        rest = elimination.rest
        inner = cls._by_pivoting(elimination.complement, lengths[rest])
        levels = np.arange(len(lengths))[elimination.levels]
        empty = levels[lengths[levels] == 0]
        null = elimination.extended(inner.null)
        sizes = abs(null) * _or_ones(lengths)[:, None]
        null[sizes < ROUNDING * sizes.max(axis=0)] = 0
        return cls(
            np.append(levels[lengths[levels] > 0], rest[inner.basis]),
            inner.R,
            np.append(rest[inner.others], empty),
            np.hstack([null, _unit_vectors(len(lengths), empty)]),
            elimination,
        )

    @classmethod
    def of_root(cls, root: Array) -> Self:
        """From independent rows whose Gram matrix is the information."""
        if len(root) == root.shape[1]:
            return cls.none(qr(root, mode="r")[0])
        lengths = _or_ones(np.linalg.norm(root, axis=0))
        R, order = qr(root / lengths, mode="r", pivoting=True)
        return cls._of_trapezoid(R, order, lengths)

    @classmethod
    def _of_trapezoid(cls, R: Array, order: Array, lengths: Array) -> Self:
        """R is for the parameters in this order, each scaled by its length."""
        rank = len(R)
        basis, others = order[:rank], order[rank:]
        null = np.zeros((len(order), len(others)))
        null[others, np.arange(len(others))] = 1
        if rank and len(others):
            null[basis] = -kernels.lapack.triangular_solve(R[:, :rank], R[:, rank:])
        null[abs(null) < ROUNDING * abs(null).max(axis=0)] = 0
        return cls(basis, R[:, :rank] * lengths[basis], others, null / lengths[:, None] * lengths[others])

    @property
    def factorised(self) -> Array:
        """The places that R is for."""
        return self.basis[len(self.basis) - len(self.R) :]

    def covariance(self) -> Covariance:
        shared = np.zeros((len(self.null), len(self.R)))
        if len(self.R):
            shared[self.factorised] = interruptible(kernels.lapack.triangular_solve)(self.R, np.eye(len(self.R)))
        if self.elimination is None:
            return Covariance(None, shared)
        own = np.zeros(len(shared))
        own[self.elimination.levels] = self.elimination.reciprocals
        return Covariance(own, self.elimination.extended(shared[self.elimination.rest]))

    def solve(self, gradient: Array) -> Array:
        """The inverse of the information about the basis times the gradient, and 0 for the other parameters."""
        if self.elimination is not None:
            own, shared = self.covariance()
            return np.asarray(own * gradient + shared @ (gradient @ shared))
        solution = np.zeros(len(gradient))
        solution[self.basis] = kernels.lapack.cholesky_solve(np.asfortranarray(self.R), gradient[self.basis, None])[
            :, 0
        ]
        return solution

    def is_estimable(self, functions: Matrix) -> Array:
        """For each row of ``functions``, whether its product with the parameters is."""
        return np.asarray((abs(functions @ self.null) <= ROUNDING * (abs(functions) @ abs(self.null))).all(axis=1))


def cholesky_factor(H: Array) -> Array | None:
    """R with R'R = H, or None if H is singular to rounding, whatever its columns' units."""
    if not (H.diagonal() > 0).all():
        return None
    lengths = np.sqrt(H.diagonal())
    R, reciprocal_condition = kernels.lapack.cholesky(H / lengths / lengths[:, None])
    return R * lengths if reciprocal_condition >= LEAST_RECIPROCAL_CONDITION else None


def submatrix(H: Array, places: Array) -> Array:
    return H.take(places, axis=0).take(places, axis=1)


def _unit_vectors(size: int, places: Array) -> Array:
    return np.asarray(np.arange(size)[:, None] == places, float)


def _or_ones(lengths: Array) -> Array:
    return np.where(lengths > 0, lengths, 1)
