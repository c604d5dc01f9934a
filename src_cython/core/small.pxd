"""Normal equations with a few unknowns, which are formed and solved thousands of times without a library call."""

from libc.math cimport sqrt

from fastml._compiled.simd cimport dot
from fastml._compiled.tile cimport by_columns, multiply


cdef inline void add_products(const double* Z, Py_ssize_t count, Py_ssize_t width, Py_ssize_t stride,
                              double* sums) noexcept nogil:
    """Add the lower triangle of Z'Z, in bands of one tile's rows. Both matrices have this stride."""
    cdef Py_ssize_t band, top = 0
    while top < width:
        band = min(<Py_ssize_t>6, width - top)
        multiply(band, top + band, count, by_columns(Z + top, stride), Z, stride, sums + top * stride, stride,
                 True, NULL)
        top += band


cdef inline double solve_bordered(double* sums, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    """Least squares by Cholesky, given the lower triangle of [A, y]'[A, y] with any penalty on its diagonal.

    The coefficients replace the last row, and the least cost is returned. A column that others determine gets zero.
    """
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double* last = sums + size * stride
    cdef double pivot
    for j in range(size):
        row = sums + j * stride
        pivot = row[j] - dot(row, row, j)
        row[j] = 1 / sqrt(pivot) if pivot > 1e-14 * row[j] else 0
        for i in range(j + 1, size + 1):
            sums[i * stride + j] = (sums[i * stride + j] - dot(sums + i * stride, row, j)) * row[j]
    pivot = last[size] - dot(last, last, size)
    for j in range(size - 1, -1, -1):
        last[j] *= sums[j * stride + j]
        for i in range(j):
            last[i] -= last[j] * sums[j * stride + i]
    return pivot
