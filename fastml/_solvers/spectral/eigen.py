"""The largest eigenpairs of a symmetric matrix: directly, or by block Lanczos when few of many are wanted."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base.driver import Step, iterate
from fastml._base.factorisations import eigh
from fastml._typing import Array

OVERSAMPLING = 8  # vectors in a block beyond those wanted, which widen the gap that convergence depends on
MOST_BLOCKS, KEPT_BLOCKS = 10, 3  # in the basis before and after a restart
MOST_PRODUCTS = 1000
WELL_CONDITIONED = 1e-3  # the least singular value of unit vectors that one pass leaves orthogonal to 13 digits
MOST_BISECTED = 2000  # a larger matrix outgrows the caches, and Ctrl-C would wait for it
RELATIVE_RESIDUAL = 1e-8  # an eigenvalue's error is about the square of this


def prefers_lanczos(size: int, count: int) -> bool:
    return size > 500 + 25 * count


def times(A: Array, W: Array) -> Array:
    """A W in the dtype of A, for a W of few columns."""
    origin, shift = np.zeros(len(W), A.dtype), np.zeros(W.shape[1], A.dtype)
    return kernels.projections.project(A, origin, np.ascontiguousarray(W, A.dtype), shift)


def _orthonormal_to(basis: Array, fresh: Array) -> Array:
    """An orthonormal basis for the parts of these vectors, of about unit length, that lie outside ``basis``."""
    fresh = fresh - basis @ (basis.T @ fresh)
    squares, rotation = eigh(fresh.T @ fresh)
    if squares[0] > WELL_CONDITIONED**2 * max(1, squares[-1]):
        fresh = fresh @ (rotation / np.sqrt(squares))
        return np.asarray(fresh @ (1.5 * np.eye(len(squares)) - fresh.T @ fresh / 2))  # a Newton-Schulz step polishes
    fresh = np.linalg.qr(fresh)[0]  # a second Gram-Schmidt pass restores the orthogonality that the first loses
    return np.linalg.qr(fresh - basis @ (basis.T @ fresh))[0]


def top_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The values in falling order, and the vectors as columns."""
    size = len(matrix)
    if prefers_lanczos(size, count):
        rows = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix)
        with serial_blas():  # its idle threads would spin while ours multiply
            return lanczos(partial(times, rows), size, count, float(np.finfo(matrix.dtype).eps))
    if count <= size // 5 and size <= MOST_BISECTED:
        found = kernels.spectrum.largest_eigenpairs(np.ascontiguousarray(matrix, float), count)
        if found is not None:
            return found[0][::-1].astype(matrix.dtype), found[1][::-1].astype(matrix.dtype).T
    values, vectors = eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def lanczos(multiply: Callable[[Array], Array], size: int, count: int, epsilon: float) -> tuple[Array, Array]:
    """``top_eigenpairs`` of a matrix that is known by its products, whose relative rounding is ``epsilon``.

    The basis grows by the residuals of the leading Ritz pairs, and shrinks to the best of them when it is full.
    """
    block = count + OVERSAMPLING
    values, vectors = np.empty(0), np.empty((size, 0))

    def steps() -> Iterator[Step]:
        nonlocal values, vectors
        basis = vectors
        images = vectors
        projected = np.empty((0, 0))
        fresh = np.random.default_rng(0).standard_normal((size, block))  # the answer does not depend on it
        while True:
            fresh = _orthonormal_to(basis, fresh)
            basis, images = np.hstack([basis, fresh]), np.hstack([images, multiply(fresh)])
            # Rayleigh-Ritz: the eigenpairs of the matrix projected on the basis.
            earlier, projected = projected, np.zeros((basis.shape[1], basis.shape[1]))
            projected[: len(earlier), : len(earlier)] = earlier
            projected[-fresh.shape[1] :] = images[:, -fresh.shape[1] :].T @ basis
            ritz, rotation = eigh(projected)  # NumPy's, since SciPy's BLAS threads would compete with it
            largest = abs(ritz).max()
            ritz = ritz[::-1]
            rotation = rotation[:, ::-1].copy()
            values, vectors = ritz[:block], basis @ rotation[:, :block]
            residuals = images @ rotation[:, :block] - vectors * values
            lengths = np.linalg.norm(residuals, axis=0)
            unconverged = lengths > RELATIVE_RESIDUAL * abs(values) + 16 * epsilon * largest
            yield Step(lengths[:count].max(), not unconverged[:count].any())
            fresh = residuals[:, unconverged] / lengths[unconverged]
            if len(ritz) + block > min(size, MOST_BLOCKS * block):  # a thick restart
                kept = rotation[:, : KEPT_BLOCKS * block]
                basis = basis @ kept
                images = images @ kept
                projected = np.diag(ritz[: kept.shape[1]])

    cure = "The components are too alike in size to tell apart; ask for another number of them."
    iterate(steps(), max_iter=MOST_PRODUCTS, label="The eigensolver", verbose=0, cure=cure)
    return values[:count], vectors[:, :count]
