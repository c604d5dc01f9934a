"""Each query's nearest rows, from a table of their distances."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX

from fastml._compiled.found cimport Neighbours, Results, offer
from fastml._compiled.runtime cimport team_size
from fastml._compiled.simd cimport lanes, less_bits, load_double, lowest_bit, splat


cdef void offer_row(const floating* distances, Py_ssize_t n, Neighbours* near) noexcept nogil:
    cdef Py_ssize_t v, j, step = lanes(<const double*>NULL)
    cdef unsigned hits
    for j in range(near.count):  # even infinite ones, so that every place is filled
        offer(near, distances[j] if distances[j] < DBL_MAX else DBL_MAX, j)
    for v in range((n - near.count) // step):
        j = near.count + v * step
        hits = less_bits(load_double(distances + j), splat(<double>near.limit.first))
        while hits:
            offer(near, distances[j + lowest_bit(hits)], j + lowest_bit(hits))
            hits &= hits - 1
    for j in range(n - (n - near.count) % step, n):
        offer(near, distances[j], j)


def least_columns(const floating[:, ::1] distances, Py_ssize_t count):
    """The columns of each row's `count` least entries, least first. Of equal entries, the first is the lesser."""
    cdef Py_ssize_t i, m = distances.shape[0], n = distances.shape[1]
    if count > n:
        raise ValueError("the count must not exceed the columns")
    cdef Results results = Results(m, 1, count)
    cdef int threads = team_size(m * (n / 2.0 + 100 * count), m)
    cdef Neighbours* near
    results.reserve(threads)
    for i in prange(m, nogil=True, num_threads=threads):
        near = results.start(i, threadid())
        offer_row(&distances[i, 0], n, near)
        results.finish(i, near)
    return results.nearest()[1]
