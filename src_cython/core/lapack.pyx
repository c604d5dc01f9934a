"""The factorisations, through SciPy's LAPACK, without the GIL. Triangular factors are upper and in Fortran order."""

import numpy as np

from cython cimport floating
from libc.math cimport fabs
from scipy.linalg.cython_lapack cimport dpocon, dpotrf, dpotrs, dpstrf, dtpqrt, dtrtrs, spotrf

from fastml._compiled.blas_integer cimport blas_int

cdef blas_int QR_PANEL = 32  # columns reflected at a time


def cholesky(const double[:, ::1] A):
    """R with R'R = A, and an estimate of 1 / cond(A) in the 1-norm, which is 0 if A is not positive definite."""
    cdef blas_int info, n = len(A)
    if A.shape[1] != n:
        raise ValueError("A must be square")
    cdef double[::1, :] R = np.zeros((n, n), order="F")
    cdef double[::1] work = np.empty(3 * n)
    cdef blas_int[::1] integer_work = np.empty(n, f"i{sizeof(blas_int)}")
    cdef double column, norm = 0, reciprocal = 0
    cdef Py_ssize_t i, j
    with nogil:
        for j in range(n):
            column = 0
            for i in range(n):
                column += fabs(A[j, i])
            for i in range(j + 1):
                R[i, j] = A[j, i]
            norm = max(norm, column)
        dpotrf("U", &n, &R[0, 0], &n, &info)
        if info == 0:
            dpocon("U", &n, &R[0, 0], &n, &norm, &reciprocal, &work[0], &integer_work[0], &info)
    return R.base, reciprocal


def cholesky_in_place(floating[::1, :] A):
    """Whether A is positive definite. If so, its upper triangle becomes R with R'R = A; the rest is left alone."""
    cdef blas_int info, n = len(A)
    if A.shape[1] != n or n == 0:
        raise ValueError("A must be square, and not empty")
    with nogil:
        if floating is float:
            spotrf("U", &n, &A[0, 0], &n, &info)
        else:
            dpotrf("U", &n, &A[0, 0], &n, &info)
    return info == 0


def cholesky_solve(const double[::1, :] R, B):
    """W with R'R W = B, for B of shape (n, t)."""
    cdef double[::1, :] W = np.array(B, float, order="F")
    cdef blas_int info, n = len(R), targets = W.shape[1]
    if not R.shape[1] == len(W) == n:
        raise ValueError("R must be square, with as many rows as B")
    with nogil:
        dpotrs("U", &n, &targets, <double*>&R[0, 0], &n, &W[0, 0], &n, &info)
    return W.base


def pivoted_cholesky(const double[:, ::1] A, double tolerance):
    """R of shape (rank, n), and an order of A's rows and columns in which R'R = A.

    Each pivot is the largest that is left, and they end when that is at most `tolerance`.
    """
    cdef blas_int info, rank, n = len(A)
    if A.shape[1] != n or n == 0:
        raise ValueError("A must be square, and not empty")
    cdef double[::1, :] R = np.array(np.asarray(A).T, order="F")
    cdef double[::1] work = np.empty(2 * n)
    cdef blas_int[::1] pivots = np.arange(1, n + 1, dtype=f"i{sizeof(blas_int)}")
    with nogil:
        dpstrf("U", &n, &R[0, 0], &n, &pivots[0], &rank, &tolerance, &work[0], &info)
    return np.triu(R.base[:rank]), pivots.base.astype(np.intp) - 1


def triangular_solve(R, B, bint transposed=False):
    """W with R W = B, or with R'W = B, for B of shape (n, t). R's diagonal must have no zero."""
    cdef const double[::1, :] triangle = np.asfortranarray(R, float)
    cdef double[::1, :] W = np.array(B, float, order="F")
    cdef blas_int info = 0, n = len(triangle), targets = W.shape[1]
    cdef char form = b"T" if transposed else b"N"
    if not triangle.shape[1] == len(W) == n:
        raise ValueError("R must be square, with as many rows as B")
    if n and targets:
        with nogil:
            dtrtrs("U", &form, "N", &n, &targets, <double*>&triangle[0, 0], &n, &W[0, 0], &n, &info)
    if info:
        raise np.linalg.LinAlgError("R is singular")
    return W.base


def absorb_rows(double[::1, :] R, rows):
    """Replace R by the triangular factor of the QR factorisation of R stacked on `rows`: a step of TSQR."""
    cdef double[::1, :] block = np.array(rows, float, order="F")
    cdef blas_int info, none = 0, m = len(block), n = len(R), panel = min(QR_PANEL, n)
    if not R.shape[1] == block.shape[1] == n:
        raise ValueError("R must be square, and as wide as the rows")
    cdef double[:, ::1] work = np.empty((2, panel * n))
    with nogil:
        dtpqrt(&m, &n, &none, &panel, &R[0, 0], &n, &block[0, 0], &m, &work[0, 0], &panel, &work[1, 0], &info)
