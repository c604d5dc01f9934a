"""What a search keeps of the rows that it meets: each query's nearest few, or all within a radius.

Searches compare reduced distances, which lack the final root. Of rows at one distance the first is the nearer, so an
answer does not depend on the order in which the rows are met.
"""

import numpy as np

cimport cython
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, pow, sqrt
from libc.stdlib cimport free, realloc
from libc.string cimport memset
from libcpp.algorithm cimport sort

from fastml._compiled.norms cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, OTHER_POWER
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport CACHE_LINE, round_up

cdef enum:
    FIRST_CAPACITY = 32
    CROWDED = 16  # a bucket with more rows is not left to the insertion sort

cdef double SURELY_INSIDE = 0.99  # of a generous limit: a row that is nearer needs no root to show that it is wanted


cdef bint grow(Neighbours* near) noexcept nogil:
    cdef Py_ssize_t capacity = max(2 * near.capacity, <Py_ssize_t>FIRST_CAPACITY)
    cdef Found* found = <Found*>realloc(<void*>near.found, capacity * sizeof(Found))
    if found == NULL:
        near.out_of_memory = True
        near.limit.first = -1
        return False
    near.found = found
    near.capacity = capacity
    return True


cdef void bucket_sort(const Found* found, Py_ssize_t size, Found* out, Py_ssize_t* ends) noexcept nogil:
    """Twice as many buckets as rows leave little to compare, and comparisons are what a processor cannot predict."""
    cdef Py_ssize_t i, at, first = 0, buckets = 2 * size
    cdef double farthest = 1e-290  # keeps the scale finite
    cdef Found moved
    for i in range(size):
        farthest = max(farthest, found[i].first)
    cdef double scale = (buckets - 1) / farthest
    memset(ends, 0, (buckets + 1) * sizeof(Py_ssize_t))
    for i in range(size):
        ends[<Py_ssize_t>(found[i].first * scale) + 1] += 1
    for i in range(buckets):
        ends[i + 1] += ends[i]
    for i in range(size):
        at = <Py_ssize_t>(found[i].first * scale)
        out[ends[at]] = found[i]
        ends[at] += 1
    for i in range(buckets):
        if ends[i] - first > CROWDED:
            sort(out + first, out + ends[i])
        first = ends[i]
    for i in range(1, size):
        moved = out[i]
        at = i
        while at and precedes(moved, out[at - 1]):
            out[at] = out[at - 1]
            at -= 1
        out[at] = moved


@cython.no_gc_clear
cdef class Results:
    """Of all the queries of a call: `count` rows for each or, if that is None, those within `radius`.

    A search reserves a slot for each query that is in progress at once. It starts a query, offers it rows, and
    finishes it.
    """

    def __cinit__(self, Py_ssize_t queries, double power, count, double radius=0):
        if not (power >= 1 and radius >= 0 and (count is None or count > 0)):
            raise ValueError("the power must be at least 1, the count positive, and the radius not negative")
        self.arena = Arena()
        self.norm = {1: MANHATTAN, 2: EUCLIDEAN, INFINITY: CHEBYSHEV}.get(power, OTHER_POWER)
        self.power = power
        self.radius = radius
        self.queries = queries
        self.count = count or 0
        if count is None:
            self.lists = <Neighbours*>self.arena.zeros(queries, sizeof(Neighbours))
        else:
            self.distances = np.empty((queries, count))
            self.rows = np.empty((queries, count), np.intp)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.queries if self.lists != NULL else 0):
            free(self.lists[i].found)

    cdef int reserve(self, Py_ssize_t slots) except -1:
        self.stride = round_up(sizeof(Neighbours) + self.count * sizeof(Found), 2 * CACHE_LINE)
        self.slots = <char*>self.arena.take(slots, self.stride)
        return 0

    cdef double root(self, double reduced) noexcept nogil:
        if self.norm == OTHER_POWER:
            return pow(reduced, 1 / self.power)
        return sqrt(reduced) if self.norm == EUCLIDEAN else reduced

    cdef Neighbours* start(self, Py_ssize_t query, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i
        cdef double reduced
        cdef Neighbours* near
        if self.count == 0:  # the limit is generous, and the roots decide in the end
            near = self.lists + query
            reduced = self.radius if self.norm == CHEBYSHEV else pow(self.radius * (1 + 4 * DBL_EPSILON), self.power)
            near.limit.first = min(reduced * (1 + 4 * DBL_EPSILON) + DBL_MIN, DBL_MAX)
            return near
        near = <Neighbours*>(self.slots + slot * self.stride)
        near.found = <Found*>(near + 1)
        near.count = self.count
        near.limit.first, near.limit.second = INFINITY, -1
        for i in range(self.count):
            near.found[i] = near.limit
        return near

    cdef void finish(self, Py_ssize_t query, Neighbours* near) noexcept nogil:
        cdef Py_ssize_t i, at, kept = 0
        if self.count > SORTED_COUNT:
            sort(near.found, near.found + self.count)
        for i in range(self.count):
            at = i if self.count > SORTED_COUNT else self.count - 1 - i
            self.distances[query, i] = self.root(near.found[at].first)
            self.rows[query, i] = near.found[at].second
        cdef double inside = near.limit.first * SURELY_INSIDE - DBL_MIN
        if self.count == 0:
            for i in range(near.size):
                near.found[kept] = near.found[i]
                kept += near.found[i].first < inside or self.root(near.found[i].first) <= self.radius
            near.size = kept

    cdef tuple nearest(self):
        return self.distances.base, self.rows.base

    cdef Py_ssize_t[::1] starts(self):
        cdef Py_ssize_t i
        cdef Py_ssize_t[::1] starts = np.zeros(self.queries + 1, np.intp)
        for i in range(self.queries):
            if self.lists[i].out_of_memory:
                raise MemoryError("The rows within the radius do not fit in memory. Ask for fewer queries at a time.")
            starts[i + 1] = starts[i] + self.lists[i].size
        return starts

    cdef tuple members(self):
        """The rows in the order in which they were offered, and where each query's start."""
        cdef Py_ssize_t i, j
        cdef Py_ssize_t[::1] starts = self.starts()
        cdef Py_ssize_t[::1] rows = np.empty(starts[self.queries], np.intp)
        cdef int threads = team_size(2.0 * len(rows), self.queries)
        for i in prange(self.queries, nogil=True, num_threads=threads, schedule="guided"):
            for j in range(self.lists[i].size):
                rows[starts[i] + j] = self.lists[i].found[j].second
        return rows.base, starts.base

    cdef tuple within(self):
        cdef Py_ssize_t i, j, longest = 0
        cdef Py_ssize_t[::1] starts = self.starts()
        for i in range(self.queries):
            longest = max(longest, self.lists[i].size)
        cdef double[::1] distances = np.empty(starts[self.queries])
        cdef Py_ssize_t[::1] rows = np.empty(starts[self.queries], np.intp)
        cdef int threads = team_size(30.0 * len(rows), self.queries)
        cdef Py_ssize_t room = 2 * longest + CACHE_LINE
        cdef Found* scratch = <Found*>self.arena.take(threads * room, sizeof(Found))
        cdef Found* ordered
        for i in prange(self.queries, nogil=True, num_threads=threads, schedule="guided"):
            ordered = scratch + threadid() * room
            bucket_sort(self.lists[i].found, self.lists[i].size, ordered, <Py_ssize_t*>(ordered + longest))
            for j in range(self.lists[i].size):
                distances[starts[i] + j] = self.root(ordered[j].first)
                rows[starts[i] + j] = ordered[j].second
        return distances.base, rows.base, starts.base
