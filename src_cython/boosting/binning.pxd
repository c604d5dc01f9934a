from libc.stdint cimport uint8_t, uint16_t, uint32_t

ctypedef fused code_t:
    uint8_t
    uint16_t
    uint32_t


cdef inline double midpoint(double low, double high) noexcept nogil:
    """A threshold that parts two neighbouring values."""
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef inline void count_below(const double* edges, Py_ssize_t size, const double* values, Py_ssize_t* found,
                             int count) noexcept nogil:
    """How many of the sorted edges are less than each value. The searches take turns, to hide each other's waits."""
    cdef Py_ssize_t half
    cdef int i
    for i in range(count):
        found[i] = 0
    while size > 0:
        half = (size + 1) // 2
        for i in range(count):
            found[i] += half & -<Py_ssize_t>(edges[found[i] + half - 1] < values[i])
        size -= half
