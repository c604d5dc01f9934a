from cython cimport floating
from libc.stdint cimport int32_t, uint64_t


cdef enum:
    SLACK = 80  # places after an array's end that a sort, or any loop over whole vectors, may write


cdef void sort_values(floating* values, Py_ssize_t count) noexcept nogil
cdef void sort_codes(const int32_t* codes, Py_ssize_t count, int32_t low, int32_t high, int32_t* order,
                     int32_t* ordered, uint64_t* spare) noexcept nogil


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - leading_zeros(value | 1)


cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t)
