"""The mutual information between each discrete column and the classes."""

import numpy as np

from cython.operator cimport dereference
from cython.parallel cimport prange
from libc.math cimport log
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.unordered_map cimport unordered_map
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastml._compiled.rows cimport Rows, or_null, view_any_rows
from fastml._compiled.runtime cimport InterruptCheck, team_size

ctypedef pair[double, int32_t] Level

cdef enum:
    SMALL = 128  # whole numbers below this find their counts without hashing


cdef struct Target:
    const int32_t* codes
    const double* weights
    const double* totals
    Py_ssize_t k, most_levels


cdef inline double entropy_term(double count) noexcept nogil:
    return count * log(count) if count > 0 else 0


cdef int measure(const Rows* columns, Py_ssize_t column, const Target* target, double* information,
                 Py_ssize_t* levels) except -1 nogil:
    """The first k counts are for the value 0, and are what the others leave of the totals."""
    cdef int32_t places[SMALL]
    cdef unordered_map[double, int32_t] others
    cdef vector[double] counts
    cdef bint dense = columns.columns == NULL
    cdef Py_ssize_t entry, row, c, level, k = target.k, used = 1
    cdef Py_ssize_t start = column * columns.d if dense else columns.starts[column]
    cdef int32_t* place
    cdef double value, mass, weight = 0, found = 0
    memset(places, 255, sizeof(places))
    places[0] = 0
    counts.resize(k)
    for entry in range(start, start + columns.d if dense else columns.starts[column + 1]):
        row = entry - start if dense else columns.columns[entry]
        value = (<const float*>columns.values)[entry] if columns.single else (<const double*>columns.values)[entry]
        if 0 <= value < SMALL and value == <int>value:
            place = &places[<int>value]
        else:
            place = &dereference(others.insert(Level(value, -1)).first).second
        if place[0] < 0:
            place[0] = used
            used += 1
            if used > target.most_levels:
                break
            counts.resize(used * k)
        counts[place[0] * k + target.codes[row]] += 1 if target.weights == NULL else target.weights[row]
    levels[0] = used
    if used > target.most_levels:
        return 0

    # I(column; class) = H(column) + H(class) - H(column, class), each from sums of count * log(count).
    for c in range(k):
        counts[c] = target.totals[c]
        weight += target.totals[c]
        found -= entropy_term(target.totals[c])
    for level in range(used - 1, -1, -1):
        mass = 0
        for c in range(k):
            mass += counts[level * k + c]
            found += entropy_term(counts[level * k + c])
            counts[c] -= counts[level * k + c]
        found -= entropy_term(mass)
    information[0] = max(0.0, found / weight + log(weight))
    return 0


def mutual_information(columns, const int32_t[::1] codes, const double[::1] weights, const double[::1] totals,
                       Py_ssize_t most_levels):
    """For each row of `columns`, dense or CSR: its information about the codes in nats, and its values, counting 0.

    `totals` holds the classes' weights. A column with over `most_levels` values gets no information and one more.
    """
    cdef list keep = []
    cdef Rows rows
    view_any_rows(&rows, columns, keep)
    if len(codes) != rows.d or (weights is not None and len(weights) != rows.d):
        raise ValueError("the codes and weights must match the columns")
    cdef Target target = Target(&codes[0], or_null(weights), &totals[0], len(totals), most_levels)
    cdef double[::1] information = np.zeros(rows.n)
    cdef Py_ssize_t[::1] levels = np.zeros(rows.n, np.intp)
    cdef Py_ssize_t column
    cdef int threads = team_size(rows.n * (200 + 4 * rows.row_length), rows.n)
    cdef InterruptCheck interrupt = InterruptCheck()
    for column in prange(rows.n, nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            measure(&rows, column, &target, &information[column], &levels[column])
    interrupt.check()
    return information.base, levels.base
