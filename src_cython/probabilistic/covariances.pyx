"""Between two passes of EM: the covariances that a pass's sums give, and their factors for the next pass.

Matrices have shape (k, d, d), or (k, 1, d) where only the diagonals matter.
"""

import numpy as np

from libc.math cimport M_PI, log, sqrt
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

from fastml._compiled.blas_integer cimport blas_int


def recenter(const double[::1] mass, const double[:, ::1] first, const double[:, :, ::1] second, double rounding):
    """From sums about origins: each mean less its origin, and the scatter about it. An empty group's mean stays.

    A diagonal is kept from falling below zero, and then gains `rounding` of what was taken from it.
    """
    cdef Py_ssize_t c, i, j, k = len(mass), d = first.shape[1], height = second.shape[1]
    if len(first) != k or len(second) != k or second.shape[2] != d or height not in (1, d):
        raise ValueError("the sums must match each other")
    cdef double[:, ::1] shifts = np.empty((k, d))
    cdef double[:, :, ::1] scatter = np.empty((k, height, d))
    cdef double taken
    for c in range(k):
        for j in range(d):
            shifts[c, j] = first[c, j] / mass[c] if mass[c] > 0 else 0
        for i in range(height if height > 1 else 0):
            for j in range(d):
                scatter[c, i, j] = second[c, i, j] - mass[c] * (shifts[c, i] * shifts[c, j])
        for j in range(d):
            i = j if height > 1 else 0
            taken = mass[c] * (shifts[c, j] * shifts[c, j])
            scatter[c, i, j] = (0 if second[c, i, j] < taken else second[c, i, j] - taken) + rounding * taken
    return shifts.base, scatter.base


cdef bint invert_factor(const double* covariance, blas_int d, double* whitener) noexcept nogil:
    """The upper triangle that LAPACK sees as a lower one, since it reads by columns."""
    cdef Py_ssize_t i, j
    cdef blas_int info
    for i in range(d):
        for j in range(d):
            whitener[i * d + j] = covariance[i * d + j] if j >= i else 0
    dpotrf("L", &d, whitener, &d, &info)
    if info == 0:
        dtrtri("L", "N", &d, whitener, &d, &info)
    return info == 0


def whiten(const double[:, :, ::1] covariances):
    """Upper triangles P with P P' the inverse covariances, and each Gaussian's log-density at its mean.

    Last comes the first covariance that is not positive definite, or -1. If there is one, the rest means nothing.
    """
    cdef Py_ssize_t c, j, k = len(covariances), height = covariances.shape[1], d = covariances.shape[2]
    if d == 0 or height not in (1, d):
        raise ValueError("the covariances must be square, or diagonals")
    cdef double[:, :, ::1] whiteners = np.empty((k, height, d))
    cdef double[::1] peaks = np.empty(k)
    cdef bint definite = True
    with nogil:
        for c in range(k):
            for j in range(d):
                definite &= covariances[c, j if height > 1 else 0, j] > 0
            if height > 1:
                definite = definite and invert_factor(&covariances[c, 0, 0], d, &whiteners[c, 0, 0])
            if not definite:
                break
            peaks[c] = -d * log(2 * M_PI) / 2
            for j in range(d):
                if height == 1:
                    whiteners[c, 0, j] = 1 / sqrt(covariances[c, 0, j])
                peaks[c] += log(whiteners[c, j if height > 1 else 0, j])
    return whiteners.base, peaks.base, -1 if definite else c
