from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint32_t

from fastml._compiled.simd cimport Vec


cdef extern from "bits.h" nogil:
    Vec[int64_t] mask_if_less(Vec[int64_t], Vec[int64_t], Vec[int64_t], Vec[int64_t])
    int lowest_bit64(int64_t)
    int64_t bits_of "same_bits<int64_t, double>"(double)
    double double_of "same_bits<double, int64_t>"(int64_t)


cdef struct Node:
    # A row goes to `left + (its key in the slot > key)`. A leaf is its own left child, and no key exceeds its own.
    int64_t key  # for a set: its first word << 32 | its number of words
    uint32_t slot  # 2 * feature, plus 1 if missing values go right
    int32_t left  # among all the trees' nodes; for a set, the complement of that


cdef struct Test:
    # A split in a crown. A row that goes right cannot reach the exits that are not in `mask`.
    int64_t key, mask
    Py_ssize_t slot


cdef struct Exit:
    double value  # the node's first
    Py_ssize_t node


cdef struct Tree:
    # The crown is the top of the tree. Its exits are the nodes just below it, from left to right.
    Py_ssize_t root, first_test, n_tests, first_exit
    bint whole  # all the exits are leaves
    bint has_sets


cdef struct Header:
    Py_ssize_t n_trees, n_nodes, n_tests, n_features


cdef struct Layout:
    # The parts of one array of words, which follow each other in this order.
    Header* header
    Node* nodes
    Tree* trees
    Test* tests
    Exit* exits
    uint32_t* words


cdef inline Layout parts_of(const int64_t* start) noexcept nogil:
    cdef Header* header = <Header*>start
    cdef Node* nodes = <Node*>(header + 1)
    cdef Tree* trees = <Tree*>(nodes + header.n_nodes)
    cdef Test* tests = <Test*>(trees + header.n_trees)
    cdef Exit* exits = <Exit*>(tests + header.n_tests)
    return Layout(header, nodes, trees, tests, exits, <uint32_t*>(exits + header.n_tests + header.n_trees))


cdef inline int64_t key_of(int64_t bits) noexcept nogil:
    """For the bits of a double, an integer in the same order. Both zeros give 0, and NaN gives the least integer."""
    cdef int64_t size = bits & INT64_MAX
    if size > (<int64_t>0x7ff) << 52:
        return INT64_MIN
    return -size if bits < 0 else size


cdef inline int64_t missing_last(int64_t key) noexcept nogil:
    return INT64_MAX if key == INT64_MIN else key
