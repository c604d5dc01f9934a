"""Which parameters have an estimate when the information about them is singular.

A linear function of the parameters is estimable if it is constant along the information's null space. Its estimate and
its variance are then the same whichever independent parameters are kept (Searle, Linear Models, chapter 5).
"""

from typing import NamedTuple, Self

import numpy as np

from fastml._backend import kernels
from fastml._base.factorisations import qr
from fastml._typing import Array

LEAST_RECIPROCAL_CONDITION = 1e-13  # of a matrix with unit diagonal; below it, rounding may be all that is left
LEAST_PIVOT = 1e-11  # of such a matrix: a column with less left, beside those before it, depends on them
ROUNDING = 1e-6  # a smaller share of a null vector, or of the terms of a sum over one, stands for zero


class Dependence(NamedTuple):
    """The parameters, parted into independent ones and the rest."""

    basis: Array  # the places of the independent ones
    R: Array  # upper triangular; R'R is the information about them
    others: Array
    null: Array  # (parameters, others): each column is a null vector, which is 1 at one of the others and 0 at the rest

    @classmethod
    def none(cls, R: Array) -> Self:
        return cls(np.arange(len(R)), R, np.arange(0), np.empty((len(R), 0)))

    @classmethod
    def of_information(cls, H: Array) -> Self:
        if (R := cholesky_factor(H)) is not None:
            return cls.none(R)
        lengths = _or_ones(np.sqrt(H.diagonal().clip(0)))
        return cls._of_trapezoid(*kernels.lapack.pivoted_cholesky(H / lengths / lengths[:, None], LEAST_PIVOT), lengths)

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

    def is_estimable(self, functions: Array) -> Array:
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


def _or_ones(lengths: Array) -> Array:
    return np.where(lengths > 0, lengths, 1)
