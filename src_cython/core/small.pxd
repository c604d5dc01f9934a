"""Normal equations with a few unknowns, which are formed and solved thousands of times without a library call."""

from libc.math cimport sqrt

from fastml._compiled.simd cimport dot
from fastml._compiled.tile cimport by_columns, multiply


cdef struct Pivots:
    # Of a Cholesky factorisation, each as a share of its diagonal entry. A column of zeros does not count.
    double least
    double product  # the determinant of the independent columns, at unit diagonal


cdef inline void add_cross_products(const double* A, const double* B, Py_ssize_t count, Py_ssize_t width,
                                    Py_ssize_t stride, double* sums) noexcept nogil:
    """Add the lower triangle of A'B, in bands of one tile's rows. All three matrices have this stride."""
    cdef Py_ssize_t band, top = 0
    while top < width:
        band = min(<Py_ssize_t>8, width - top)
        multiply(band, top + band, count, by_columns(A + top, stride), B, stride, sums + top * stride, stride,
                 True, NULL)
        top += band


cdef inline void add_products(const double* Z, Py_ssize_t count, Py_ssize_t width, Py_ssize_t stride,
                              double* sums) noexcept nogil:
    """Add the lower triangle of Z'Z."""
    add_cross_products(Z, Z, count, width, stride, sums)


cdef inline Pivots factorise(double* sums, Py_ssize_t size, Py_ssize_t stride, double negligible) noexcept nogil:
    """Cholesky's factor replaces a lower triangle, with reciprocals on its diagonal.

    A column whose pivot is a negligible share counts as dependent: it gets 0 there, and so in every solution.
    """
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double pivot
    cdef Pivots pivots = Pivots(1, 1)
    for j in range(size):
        row = sums + j * stride
        pivot = row[j] - dot(row, row, j)
        if row[j] != 0:
            pivots.least = min(pivots.least, pivot / row[j])
        if pivot > negligible * row[j]:
            pivots.product *= pivot / row[j]
            row[j] = 1 / sqrt(pivot)
        else:
            row[j] = 0
        for i in range(j + 1, size):
            sums[i * stride + j] = (sums[i * stride + j] - dot(sums + i * stride, row, j)) * row[j]
    return pivots


cdef inline void back_substitute(const double* factor, Py_ssize_t size, Py_ssize_t stride, double* b) noexcept nogil:
    """x with L' x = b replaces b."""
    cdef Py_ssize_t i, j
    for j in range(size - 1, -1, -1):
        b[j] *= factor[j * stride + j]
        for i in range(j):
            b[i] -= b[j] * factor[j * stride + i]


cdef inline double solve_factorised(const double* factor, Py_ssize_t size, Py_ssize_t stride, double* b) noexcept nogil:
    """x with L L' x = b replaces b, and b . x is returned."""
    cdef Py_ssize_t j
    for j in range(size):
        b[j] = (b[j] - dot(<const double*>b, factor + j * stride, j)) * factor[j * stride + j]
    cdef double explained = dot(b, b, size)
    back_substitute(factor, size, stride, b)
    return explained


cdef inline double solve_bordered(double* sums, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    """Least squares by Cholesky, given the lower triangle of [A, y]'[A, y] with any penalty on its diagonal.

    The coefficients replace the last row, and the least cost is returned. A column that others determine gets zero.
    """
    cdef double* last = sums + size * stride
    factorise(sums, size, stride, 1e-14)
    return last[size] - solve_factorised(sums, size, stride, last)
