from fastml._compiled.heaps cimport Found, precedes, replace_farthest
from fastml._compiled.norms cimport Norm
from fastml._compiled.runtime cimport Arena

cdef enum:
    SORTED_COUNT = 32  # so few neighbours are quicker to keep in order than in a heap


cdef struct Neighbours:
    # What one query has found so far: its `count` nearest, farthest first, or with a count of 0 all within a radius.
    Found* found
    Py_ssize_t count, size, capacity
    Found limit  # only a row that precedes this is wanted
    bint out_of_memory


cdef inline void offer(Neighbours* near, double distance, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Found* found = near.found
    cdef Found new
    new.first, new.second = distance, row
    if not precedes(new, near.limit):
        return
    if near.count == 0:
        if near.size < near.capacity or grow(near):
            near.found[near.size] = new
            near.size += 1
        return
    if near.count > SORTED_COUNT:
        replace_farthest(found, near.count, distance, row)
    else:
        while at + 1 < near.count and precedes(new, found[at + 1]):
            found[at] = found[at + 1]
            at += 1
        found[at] = new
    near.limit = found[0]


cdef bint grow(Neighbours* near) noexcept nogil


cdef class Results:
    cdef Arena arena
    cdef Norm norm
    cdef double power, radius
    cdef Py_ssize_t queries, count, stride
    cdef Neighbours* lists
    cdef char* slots
    cdef double[:, ::1] distances
    cdef Py_ssize_t[:, ::1] rows
    cdef int reserve(self, Py_ssize_t slots) except -1
    cdef double root(self, double reduced) noexcept nogil
    cdef Neighbours* start(self, Py_ssize_t query, Py_ssize_t slot) noexcept nogil
    cdef void finish(self, Py_ssize_t query, Neighbours* near) noexcept nogil
    cdef tuple nearest(self)
    cdef Py_ssize_t[::1] starts(self)
    cdef tuple within(self)
    cdef tuple members(self)
