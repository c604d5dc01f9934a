"""The nearest rows that a query has met, as a max-heap whose root is the farthest of them."""

from libcpp.utility cimport pair

ctypedef pair[double, Py_ssize_t] Found  # a distance without its final root, and a row


cdef inline bint precedes(Found a, Found b) noexcept nogil:
    """By distance, and then by row number, so that every way of searching keeps the same rows."""
    return (a.first < b.first) | ((a.first == b.first) & (a.second < b.second))


cdef inline double replace_farthest(Found* heap, Py_ssize_t k, double distance, Py_ssize_t row) noexcept nogil:
    """Put this row in place of the root, and return the distance that is then farthest."""
    cdef Py_ssize_t at = 0, child = 1
    cdef Found new
    new.first, new.second = distance, row
    while child < k:
        child += precedes(heap[child], heap[min(child + 1, k - 1)])
        if not precedes(new, heap[child]):
            break
        heap[at] = heap[child]
        at = child
        child = 2 * at + 1
    heap[at] = new
    return heap[0].first
