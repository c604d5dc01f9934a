"""The two steps of k-medians: Manhattan distances to the centres, and each cluster's median in every column."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport nth_element
from libcpp.utility cimport pair

from fastml._compiled.rows cimport RowSubset, Rows, pack_lanes
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, absolute, ceil_div, lanes, load, splat, store

ctypedef pair[double, double] Weighted  # a value and its weight

cdef enum:
    VECTORS = 4  # of rows, measured against one centre at a time
    WIDEST = 64  # rows in those vectors, at most


cdef void measure_panel(const Rows* X, RowSubset rows, const floating* zeros, const floating* centers, Py_ssize_t k,
                        floating* packed, int32_t* labels, double* nearest, floating* table) noexcept nogil:
    cdef Py_ssize_t i, j, v, center, count = rows.count, d = X.d, step = lanes(packed), wide = VECTORS * step
    cdef Vec[floating] coordinate
    cdef Vec[floating] sums[VECTORS]
    cdef floating found[WIDEST]
    for i in range(count):
        labels[i], nearest[i] = 0, INFINITY
    pack_lanes(X, rows, zeros, packed, wide, &found[0])
    for center in range(k):
        for v in range(VECTORS):
            sums[v] = splat(<floating>0)
        for j in range(d):
            coordinate = splat(<floating>centers[center * d + j])
            for v in range(VECTORS):
                sums[v] = sums[v] + absolute(load(packed + j * wide + v * step) - coordinate)
        for v in range(VECTORS):
            store(found + v * step, sums[v])
        for i in range(count):
            labels[i] = center if found[i] < nearest[i] else labels[i]
            nearest[i] = min(nearest[i], <double>found[i])
        if table != NULL:
            for i in range(count):
                table[i * k + center] = found[i]


def nearest_manhattan(const floating[:, ::1] X, const floating[:, ::1] centers, floating[:, ::1] table=None):
    """Each row's nearest centre by the sum of absolute differences, and that distance. `table` gets all (n, k)."""
    cdef Py_ssize_t panel, top, n = len(X), d = X.shape[1], k = len(centers), wide = VECTORS * lanes(&X[0, 0])
    if centers.shape[1] != d or (table is not None and (len(table) != n or table.shape[1] != k)):
        raise ValueError("the centres and the table must match X")
    cdef int32_t[::1] labels = np.empty(n, np.int32)
    cdef double[::1] nearest = np.empty(n)
    cdef int threads = team_size(8.0 * n * d * k / wide, ceil_div(n, wide))
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef floating* packed = <floating*>arena.zeros(threads * wide * d, sizeof(floating))
    cdef const floating* zeros = <floating*>arena.zeros(d, sizeof(floating))
    cdef Rows rows = Rows(&X[0, 0], NULL, NULL, n, d, d, sizeof(floating) == 4, NULL)
    for panel in prange(ceil_div(n, wide), nogil=True, num_threads=threads, schedule="static"):
        top = panel * wide
        if panel % 16 or not interrupt.stopped():
            measure_panel(&rows, RowSubset(NULL, top, min(wide, n - top)), zeros, &centers[0, 0], k,
                          packed + threadid() * wide * d, &labels[top], &nearest[top],
                          <floating*>NULL if table is None else &table[top, 0])
    interrupt.check()
    return labels.base, nearest.base


cdef double weighted_median(Weighted* items, Py_ssize_t count) noexcept nogil:
    """By bisection with partial sorts. When the weight divides evenly, the midpoint, as if rows were repeated."""
    cdef Py_ssize_t i, middle, low = 0, high = count
    cdef double half = 0, below = 0, left, following = INFINITY
    for i in range(count):
        half += items[i].second / 2
    while high - low > 1:
        middle = (low + high) // 2
        nth_element(items + low, items + middle, items + high)
        left = 0
        for i in range(low, middle):
            left += items[i].second
        if below + left >= half:
            high, following = middle, items[middle].first
        else:
            low, below = middle, below + left
    if below + items[low].second == half and high < count:
        return (items[low].first + following) / 2
    return items[low].first


def cluster_medians(const floating[:, ::1] X, const double[::1] weights, const int32_t[::1] labels,
                    floating[:, ::1] centers):
    """Set each centre that has rows of positive weight to their weighted median in every column."""
    cdef Py_ssize_t task, i, cluster, count, n = len(X), d = X.shape[1], k = len(centers)
    if not len(weights) == len(labels) == n or centers.shape[1] != d:
        raise ValueError("the weights, labels and centres must match X")
    present = np.flatnonzero(weights)
    members = np.asarray(labels)[present]
    sizes = np.bincount(members, minlength=k)
    cdef const Py_ssize_t[::1] order = present[np.argsort(members.astype(np.min_scalar_type(k)), kind="stable")]
    cdef const Py_ssize_t[::1] starts = np.append(0, sizes.cumsum())
    cdef Py_ssize_t largest = sizes.max()
    cdef int threads = team_size(30.0 * n * d, k * d)
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Weighted* scratch = <Weighted*>arena.take(threads * largest, sizeof(Weighted))
    cdef Weighted* items
    for task in prange(k * d, nogil=True, num_threads=threads, schedule="dynamic"):
        cluster = task // d
        items = scratch + threadid() * largest
        count = starts[cluster + 1] - starts[cluster]
        if count and not interrupt.stopped():
            for i in range(count):
                items[i].first = X[order[starts[cluster] + i], task % d]
                items[i].second = weights[order[starts[cluster] + i]]
            centers[cluster, task % d] = weighted_median(items, count)
    interrupt.check()
