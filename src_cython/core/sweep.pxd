"""How a pass over rows is cut into parts.

The cut depends on the data's shape alone and the parts are merged in order, so a sum has the same bits on any
number of threads.
"""

cdef enum:
    MOST_PARTS = 256  # four for each of 64 threads
    SUMMARY_SHARE = 8  # all the parts' summaries together take at most an eighth of the data's size


cdef inline Py_ssize_t count_parts(Py_ssize_t rows, Py_ssize_t fewest_rows, double row_bytes,
                                   double summary_bytes) noexcept nogil:
    """A power of two, so that the usual thread counts divide it."""
    cdef double limit = min(<double>rows / fewest_rows, rows * row_bytes / (SUMMARY_SHARE * summary_bytes))
    cdef Py_ssize_t parts = 1
    while 2 * parts <= min(limit, <double>MOST_PARTS):
        parts *= 2
    return parts


cdef inline Py_ssize_t part_start(Py_ssize_t rows, Py_ssize_t parts, Py_ssize_t part) noexcept nogil:
    return rows * part // parts


cdef inline void merge_parts(const double* summaries, Py_ssize_t parts, Py_ssize_t stride, Py_ssize_t size,
                             double* into) noexcept nogil:
    """Add the parts' summaries, `stride` apart, to `into`."""
    cdef Py_ssize_t part, j
    for part in range(parts):
        for j in range(size):
            into[j] += summaries[part * stride + j]
