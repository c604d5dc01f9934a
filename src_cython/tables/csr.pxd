from cython cimport floating
from libc.stdint cimport int32_t, int64_t

ctypedef fused index:  # of a SciPy sparse matrix
    int32_t
    int64_t


cdef inline double sparse_dot(const floating* values, const int32_t* columns, Py_ssize_t at, Py_ssize_t stop,
                              const double* x, double start) noexcept nogil:
    """`start` plus these entries' products with x. Two sums, so that a long row does not wait for each addition."""
    cdef double even = start, odd = 0
    while at + 4 <= stop:
        even += values[at] * x[columns[at]] + values[at + 2] * x[columns[at + 2]]
        odd += values[at + 1] * x[columns[at + 1]] + values[at + 3] * x[columns[at + 3]]
        at += 4
    while at < stop:
        even += values[at] * x[columns[at]]
        at += 1
    return even + odd
