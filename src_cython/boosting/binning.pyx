"""Columns as small integers: their ranks for exact trees, their bins for boosting.

Both take two steps. `find_edges` sorts each column, and `encode` counts the edges below each value.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memset

from fastml._compiled.frames cimport Column, Frame, cast_stretch, view_frame
from fastml._compiled.rows cimport or_null
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport CACHE_LINE, ceil_div, prefetch, round_up
from fastml._compiled.sorting cimport SLACK, sort_values


cdef enum:
    SEARCHES = 64  # that take turns
    AHEAD = 32  # sampled rows by which the prefetches lead
    STRETCH = 512  # values of a column that are cast at once
    NEIGHBOURS = 8  # columns that go to one thread, since they may share cache lines


cdef struct Sample:
    const Py_ssize_t* rows  # or NULL for all
    const double* weights  # one for each of those rows, or NULL
    Py_ssize_t count


cdef void read_sample(const Column* column, Sample sample, floating* out) noexcept nogil:
    cdef Py_ssize_t i
    if sample.rows == NULL:
        cast_stretch(column, 0, sample.count, out)
    else:
        for i in range(sample.count):
            if column.count == 1:
                prefetch(column.chunks.values + sample.rows[min(i + AHEAD, sample.count - 1)] * column.chunks.stride)
            cast_stretch(column, sample.rows[i], 1, out + i)


cdef Py_ssize_t find_levels(const Column* column, Sample sample, floating* values, double* levels,
                            double* masses) noexcept nogil:
    """The sorted distinct values, and how many rows lie at or below each. Those may overwrite float64 `values`."""
    cdef Py_ssize_t i, count = 0, size = 0
    cdef floating value
    read_sample(column, sample, values)
    for i in range(sample.count):  # NaN becomes infinity, so that it is sorted beyond `count`
        value = values[i]
        values[i] = value if value == value else INFINITY
        count += value == value
    sort_values(values, sample.count)
    for i in range(count):
        if i + 1 == count or values[i] != values[i + 1]:
            levels[size] = values[i]
            masses[size] = i + 1
            size += 1
    return size


cdef void weigh_levels(const Column* column, Sample sample, double* values, const double* levels, Py_ssize_t size,
                       double* masses) noexcept nogil:
    """The weight at or below each level."""
    cdef Py_ssize_t i, block
    cdef Py_ssize_t[SEARCHES] found
    read_sample(column, sample, values)
    memset(masses, 0, size * sizeof(double))
    for block in range(ceil_div(sample.count, SEARCHES)):
        count_below(levels, size, values + block * SEARCHES, found, SEARCHES)
        for i in range(block * SEARCHES, min(sample.count, (block + 1) * SEARCHES)):
            if values[i] == values[i]:
                masses[found[i % SEARCHES]] += sample.weights[i]
    for i in range(1, size):
        masses[i] += masses[i - 1]


cdef Py_ssize_t choose_edges(const double* levels, const double* masses, Py_ssize_t size, Py_ssize_t max_bins,
                             double* edges) noexcept nogil:
    """Midpoints if each level can have a bin, and otherwise the distinct quantiles (the averaged inverted CDF)."""
    cdef Py_ssize_t i, at = 0, count = 0
    cdef double wanted, edge
    if size <= max_bins:
        for i in range(size - 1):
            edges[i] = midpoint(levels[i], levels[i + 1])
        return max(0, size - 1)
    for i in range(1, max_bins):
        wanted = i * masses[size - 1]
        while masses[at] * max_bins < wanted:
            at += 1
        if at == size - 1:
            break
        edge = midpoint(levels[at], levels[at + 1]) if masses[at] * max_bins == wanted else levels[at]
        if count == 0 or edge > edges[count - 1]:
            edges[count] = edge
            count += 1
    return count


def find_edges(X, const Py_ssize_t[::1] rows, const double[::1] weights, Py_ssize_t max_bins):
    """For each column of a Frame, the edges between at most `max_bins` bins; if that is 0, its distinct values.

    Only `rows` count, with a weight for each; either may be None. NaN is left out.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef const Frame* frame = view_frame(X, arena.blocks)
    cdef Sample sample = Sample(NULL, NULL, X.shape[0])
    if rows is not None:
        sample = Sample(&rows[0], NULL, rows.shape[0])
    if weights is not None:
        sample.weights = &weights[0]
    cdef bint single = X.dtype == np.float32
    cdef Py_ssize_t j, size, d = frame.d, room = round_up(sample.count + SLACK, 8)
    # A thread has the levels, the masses, the values and the edges. If they can, the masses overwrite the values.
    cdef Py_ssize_t arrays = 3 if single or weights is not None else 2, stride = arrays * room + round_up(max_bins, 8)
    cdef Py_ssize_t most_threads = max(2, X.shape[0] * d // (2 * stride))  # together, half of a float64 X
    cdef int threads = team_size(30.0 * sample.count * d, min(d, most_threads))
    cdef double* scratch = <double*>arena.zeros(threads * stride, sizeof(double))
    cdef double* levels
    cdef double* masses
    cdef double* values
    cdef list found = [None] * d
    for j in prange(d, nogil=True, num_threads=threads, schedule="dynamic",
                    chunksize=max(1, min(<Py_ssize_t>NEIGHBOURS, d // (4 * threads)))):
        if interrupt.stopped():
            continue
        levels = scratch + <Py_ssize_t>threadid() * stride
        masses = levels + room
        values = levels + (arrays - 1) * room
        if single:
            size = find_levels(frame.columns + j, sample, <float*>values, levels, masses)
        else:
            size = find_levels(frame.columns + j, sample, values, levels, masses)
        if sample.weights != NULL and size > max_bins > 0:
            weigh_levels(frame.columns + j, sample, values, levels, size, masses)
        if max_bins:
            size = choose_edges(levels, masses, size, max_bins, levels + arrays * room)
            levels = levels + arrays * room
        with gil:
            found[j] = np.frombuffer((<char*>levels)[:size * sizeof(double)])
    interrupt.check()
    return found


cdef void encode_stretch(const Column* column, Py_ssize_t first, Py_ssize_t count, const double* edges,
                         Py_ssize_t size, Py_ssize_t missing, code_t* out) noexcept nogil:
    cdef double[STRETCH] values
    cdef Py_ssize_t[STRETCH] found
    cdef Py_ssize_t i
    cast_stretch(column, first, count, &values[0])
    count_below(edges, size, values, found, count)
    for i in range(count):
        out[i] = <code_t>(found[i] if values[i] == values[i] else missing)


def encode(X, const double[::1] edges, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] missing, code_t[:, ::1] out):
    """out[j, i] = how many of edges[starts[j] : starts[j + 1]] are less than X[i, j], or missing[j] if that is NaN."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef const Frame* frame = view_frame(X, arena.blocks)
    cdef Py_ssize_t task, i, j, first, d = frame.d, n = X.shape[0]
    if (out.shape[0], out.shape[1], starts.shape[0], missing.shape[0]) != (d, n, d + 1, d):
        raise ValueError("the shapes do not match")
    # A block of rows stays in the cache for all its columns, unless it is the edges that need to.
    cdef Py_ssize_t stretches = 1 + min(edges.shape[0] // (d * 128), <Py_ssize_t>2048), block = stretches * STRETCH
    cdef Py_ssize_t tasks = ceil_div(n, block) * d
    cdef int threads = team_size(15.0 * n * d, tasks)
    cdef const double* all_edges = or_null(edges)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic", chunksize=max(1, 64 // stretches)):
        if interrupt.stopped():
            continue
        j = task % d
        for i in range(min(stretches, ceil_div(n - task // d * block, STRETCH))):
            first = task // d * block + i * STRETCH
            encode_stretch(frame.columns + j, first, min(<Py_ssize_t>STRETCH, n - first), all_edges + starts[j],
                           starts[j + 1] - starts[j], missing[j], &out[j, first])
    interrupt.check()


def by_rows(const uint8_t[:, ::1] codes):
    """The transpose, with each row padded by zeros to a multiple of 8 bytes."""
    cdef Py_ssize_t block, i, j, d = codes.shape[0], n = codes.shape[1], width = round_up(d, 8)
    memory = np.zeros(n * width + CACHE_LINE, np.uint8)
    result = memory[-memory.ctypes.data % CACHE_LINE:][:n * width].reshape(n, width)  # fewer rows then span two lines
    cdef uint8_t[:, ::1] out = result
    for block in prange(ceil_div(n, STRETCH), nogil=True, num_threads=team_size(2.0 * n * d, ceil_div(n, STRETCH))):
        for j in range(d):
            for i in range(block * STRETCH, min(n, (block + 1) * STRETCH)):
                out[i, j] = codes[j, i]
    return result
