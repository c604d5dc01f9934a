"""A sparse matrix's leading right singular vectors, by randomised subspace iteration.

This is the method of Halko, Martinsson and Tropp (2011), with the dynamic shifts of Feng and others (2024). The basis
lies on the matrix's shorter side, and is made orthonormal through its Gram matrix.
"""

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base.factorisations import eigh, qr, svd
from fastml._solvers.spectral.eigen import times
from fastml._typing import Array, Matrix

RESOLVED = 1e-10  # as a share of a Gram matrix's largest eigenvalue; a smaller one has few correct digits


def _gram_eigenpairs(tall: Array) -> tuple[Array, Array]:
    values, vectors = eigh(tall.T @ tall)
    return values[::-1], vectors[:, ::-1]


def _orthonormal(tall: Array) -> tuple[Array, float]:
    """A basis for the columns, and their least singular value; or 0, if that is lost in rounding."""
    squares, vectors = _gram_eigenpairs(tall)
    if not squares[-1] > RESOLVED * squares[0]:
        return np.ascontiguousarray(qr(tall, mode="economic", check_finite=False)[0]), 0
    return times(tall, vectors / np.sqrt(squares)), float(np.sqrt(squares[-1]))


def leading_vectors(X: Matrix, count: int, extra: int, steps: int, random: np.random.Generator) -> Array:
    """``count`` orthonormal columns, from a basis of ``extra`` more that is multiplied by X'X ``steps`` times."""
    gather = kernels.graphs.gather_rows
    X = X / (abs(X.data).max(initial=0) or 1)  # so that fourth powers stay in range
    wide = X.shape[0] < X.shape[1]
    forwards, backwards = (X.T.tocsr(), X) if wide else (X, X.T.tocsr())
    basis = random.uniform(-1, 1, (forwards.shape[1], count + extra))
    shift = 0.0
    with serial_blas():  # its idle threads would spin while ours multiply
        for step in range(steps):
            images = gather(backwards, gather(forwards, basis))
            if shift:
                basis *= shift
                images -= basis
            basis, least = _orthonormal(images)
            # Up to half the basis's last eigenvalue, a shift keeps the order and damps all that lie beyond.
            if step and least > shift:
                shift = (shift + least) / 2
        basis = _orthonormal(basis)[0]  # a second pass restores the digits that squaring lost

        # Rayleigh-Ritz: the singular vectors of the matrix projected on the basis.
        images = gather(forwards, basis)
        squares, rotation = _gram_eigenpairs(images)
        if squares[count - 1] > np.sqrt(RESOLVED) * squares[0]:
            rotation = rotation[:, :count]
            return times(images, rotation / np.sqrt(squares[:count])) if wide else times(basis, rotation)
        left, _, right = svd(images, full_matrices=False)
        return np.ascontiguousarray(left[:, :count]) if wide else times(basis, right[:count].T)
