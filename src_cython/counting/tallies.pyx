"""Each class's sum of sparse rows. The rows are taken class by class, so that the sums in use stay in the cache."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t

from fastml._compiled.rows cimport Rows, or_null, view_any_rows
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport prefetch
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start

cdef enum:
    LOOKAHEAD = 4  # rows between the one being read and the one being fetched


cdef struct Tally:
    Rows X
    const double* weights  # or NULL
    const Py_ssize_t* order
    const Py_ssize_t* class_starts
    double* sums


cdef inline const Py_ssize_t* bounds_at(const Tally* tally, Py_ssize_t place) noexcept nogil:
    """Where the row at this place in the order starts and ends; past the end, those of the last."""
    return tally.X.starts + tally.order[min(place, tally.X.n - 1)]


cdef Py_ssize_t class_at(const Tally* tally, Py_ssize_t place, Py_ssize_t label) noexcept nogil:
    """The class of this place in the order, which is `label` or a later one."""
    while tally.class_starts[label + 1] <= place:
        label += 1
    return label


cdef bint add_rows(const Tally* tally, Py_ssize_t start, Py_ssize_t stop, double* spare,
                   const floating* values) noexcept nogil:
    """A class that an earlier part began goes to `spare`. It says whether any value was negative."""
    cdef Py_ssize_t place, entry, row, ahead, label = 0
    cdef const int32_t* columns = tally.X.columns
    cdef double weight
    cdef double* sums
    cdef floating value, least = 0
    for place in range(start, stop):
        prefetch(bounds_at(tally, place + 2 * LOOKAHEAD))
        label = class_at(tally, place, label)
        sums = spare if tally.class_starts[label] < start else tally.sums + label * tally.X.d
        row = tally.order[place]
        weight = 1 if tally.weights == NULL else tally.weights[row]
        ahead = bounds_at(tally, place + LOOKAHEAD)[0] - tally.X.starts[row]
        for entry in range(tally.X.starts[row], tally.X.starts[row + 1]):
            prefetch(values + entry + ahead)  # a little with each entry, since a burst of requests would stall
            prefetch(columns + entry + ahead)
            value = values[entry]
            sums[columns[entry]] += weight * value
            if value < 0:
                least = value
    return least < 0


def add_by_class(X, const double[::1] weights, const Py_ssize_t[::1] order, const Py_ssize_t[::1] class_starts,
                 double[:, ::1] sums):
    """Add each weighted row of a CSR matrix to its class's row of `sums`. It says whether any value was negative.

    Class c has the rows order[class_starts[c] : class_starts[c + 1]].
    """
    cdef Arena arena = Arena()
    cdef Tally tally
    view_any_rows(&tally.X, X, arena.blocks)
    cdef Py_ssize_t part, negatives = 0, n = tally.X.n, d = tally.X.d, k = sums.shape[0]
    if (isinstance(X, np.ndarray) or len(class_starts) != k + 1 or not len(order) == class_starts[k] == n
            or sums.shape[1] != d or (weights is not None and len(weights) != n)):
        raise ValueError("X must be sparse, and match the weights, classes and sums")
    if n == 0:
        return False
    tally = Tally(tally.X, or_null(weights), &order[0], &class_starts[0], &sums[0, 0])
    cdef Py_ssize_t parts = count_parts(n, 256, tally.X.row_length * sizeof(int32_t), d * sizeof(double))
    cdef double* spares = <double*>arena.zeros(parts * d, sizeof(double))
    cdef int threads = team_size(n * (30 + tally.X.row_length), parts)
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            if tally.X.single:
                negatives += add_rows(&tally, part_start(n, parts, part), part_start(n, parts, part + 1),
                                      spares + part * d, <const float*>tally.X.values)
            else:
                negatives += add_rows(&tally, part_start(n, parts, part), part_start(n, parts, part + 1),
                                      spares + part * d, <const double*>tally.X.values)
        for part in range(1, parts):
            merge_parts(spares + part * d, 1, d, d, tally.sums + class_at(&tally, part_start(n, parts, part), 0) * d)
    return negatives > 0
