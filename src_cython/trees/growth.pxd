from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t

from fastml._compiled.runtime cimport Arena, InterruptCheck


cdef enum class Missing:
    RIGHT
    LEFT
    UNSEEN  # the node has none, so they follow the greater number of rows


cdef struct Split:
    double gain
    double threshold
    double middle  # between the children's values, if the feature is monotonic
    int32_t feature  # or -1 if there is no split
    int32_t code  # the last that goes left
    Missing missing


cdef struct Node:
    Split split  # the best, whether or not it has been made
    double lower, upper  # the bounds of its value
    int32_t start, count  # its stretch of the rows
    int32_t depth
    int32_t left  # or -1 in a leaf
    uint64_t seed  # of its random numbers, which so depend only on the way to it


cdef class Grower:
    cdef Arena arena
    cdef InterruptCheck interrupt
    cdef Py_ssize_t max_depth, max_leaves, min_split, min_leaf, max_features, capacity, n_nodes, n_waiting
    cdef bint best_first, threaded, constrained
    cdef const int8_t* monotonic
    cdef uint64_t seed
    cdef Node* nodes
    cdef int32_t* waiting
    cdef int32_t* rows[2]
    cdef uint8_t* sides

    cdef int prepare(self, Py_ssize_t n, Py_ssize_t d, object rules, InterruptCheck interrupt) except -1
    cdef void grow(self, Py_ssize_t count) noexcept nogil
    cdef void examine(self, Py_ssize_t parent) noexcept nogil
    cdef void choose_sides(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t count) noexcept nogil
    cdef void settle(self, Py_ssize_t index) noexcept nogil
    cdef bint may_split(self, const Node* node) noexcept nogil
    cdef void push(self, int32_t index) noexcept nogil
    cdef int32_t pop(self) noexcept nogil
    cdef Py_ssize_t partition(self, Py_ssize_t index) noexcept nogil
    cdef void add_children(self, Py_ssize_t index, Py_ssize_t lefts) noexcept nogil
    cdef tuple export(self)


cdef inline uint64_t scramble(uint64_t state) noexcept nogil:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL
    state = (state ^ state >> 27) * 0x94D049BB133111EBULL
    return state ^ state >> 31


cdef inline double uniform(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    return (scramble(state[0]) >> 11) * 2.0 ** -53


cdef inline int32_t draw_next(int32_t* items, Py_ssize_t drawn, Py_ssize_t size, uint64_t* state) noexcept nogil:
    """One step of the Fisher-Yates shuffle. Returns the place whose item has moved to `drawn`."""
    cdef int32_t place = drawn + <Py_ssize_t>(uniform(state) * (size - drawn))
    items[drawn], items[place] = items[place], items[drawn]
    return place


cdef inline Py_ssize_t first_from(const int32_t* rising, Py_ssize_t start, Py_ssize_t stop,
                                  int32_t wanted) noexcept nogil:
    """The first place in this range whose row is not below `wanted`, or else `stop`."""
    cdef Py_ssize_t middle
    while start < stop:
        middle = (start + stop) // 2
        if rising[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start
