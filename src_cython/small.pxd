"""Normal equations with a few unknowns, which are formed and solved thousands of times without a library call."""

from libc.math cimport sqrt

from fastml._compiled.simd cimport dot
from fastml._compiled.tile cimport by_columns, multiply


cdef inline void add_products(const double* Z, Py_ssize_t count, Py_ssize_t width, Py_ssize_t pitch,
                              double* sums) noexcept nogil:
    """Add the lower triangle of Z'Z, in bands of one tile's rows. Both matrices have this pitch."""
    cdef Py_ssize_t band, top = 0
    while top < width:
        band = min(<Py_ssize_t>6, width - top)
        multiply(band, top + band, count, by_columns(Z + top, pitch), Z, pitch, sums + top * pitch, pitch, True, NULL)
        top += band


cdef inline double solve_bordered(double* sums, Py_ssize_t size, Py_ssize_t pitch) noexcept nogil:
    """Least squares by Cholesky, given the lower triangle of [A, y]'[A, y] with any penalty on its diagonal.

    The coefficients replace the last row, and the least cost is returned. A column that others determine gets zero.
    """
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double* last = sums + size * pitch
    cdef double pivot
    for j in range(size):
        row = sums + j * pitch
        pivot = row[j] - dot(row, row, j)
        row[j] = 1 / sqrt(pivot) if pivot > 1e-14 * row[j] else 0
        for i in range(j + 1, size + 1):
            sums[i * pitch + j] = (sums[i * pitch + j] - dot(sums + i * pitch, row, j)) * row[j]
    pivot = last[size] - dot(last, last, size)
    for j in range(size - 1, -1, -1):
        last[j] *= sums[j * pitch + j]
        for i in range(j):
            last[i] -= last[j] * sums[j * pitch + i]
    return pivot
