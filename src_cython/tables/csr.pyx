"""The entries of a compressed sparse matrix: checking their indices, putting each row's in order, and scaling them."""

import numpy as np

from cython cimport floating
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libcpp.algorithm cimport sort

from fastml._compiled.runtime cimport Arena

cdef enum:
    GROUP = 16  # entries that are ranked side by side
    MOST_RANKED = 256  # in a row. Ranking is quadratic but has no branches, so up to here it beats sorting.


cdef bint pointers_rise(const index* starts, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef index falls = 0
    for i in range(n):
        falls |= starts[i + 1] < starts[i]
    return falls == 0


cdef bint spans(const index[::1] starts, Py_ssize_t stored) noexcept nogil:
    """Whether the pointers cut exactly the stored entries into rows."""
    cdef Py_ssize_t n = starts.shape[0] - 1
    return n >= 0 and starts[0] == 0 and starts[n] == stored and pointers_rise(&starts[0], n)


def examine(const index[::1] columns, const index[::1] starts, Py_ssize_t d):
    """Whether all pointers and columns are in range; and whether, besides, the columns rise within each row."""
    cdef Py_ssize_t i, entry, stored = len(columns)
    if not spans(starts, stored):
        return False, False
    if stored == 0:
        return True, True
    cdef const index* column = &columns[0]
    cdef index low = column[0], high = column[0], falls = 0
    with nogil:
        for entry in range(1, stored):  # the compiler vectorises this loop
            low = min(low, column[entry])
            high = max(high, column[entry])
            falls += column[entry] <= column[entry - 1]
        for i in range(1, starts.shape[0] - 1):  # a new row may start anywhere
            entry = starts[i]
            if 0 < entry < starts[i + 1]:
                falls -= column[entry] <= column[entry - 1]
    cdef bint valid = low >= 0 and high < d
    return valid, valid and falls == 0


cdef void rank_by_counting(const index* columns, Py_ssize_t count, int32_t* ranks) noexcept nogil:
    """An entry's rank is the number of lower columns, so repeated columns share one."""
    cdef int32_t keys[MOST_RANKED + GROUP]
    cdef int32_t lower[GROUP]
    cdef Py_ssize_t i, j, first = 0
    for i in range(count):
        keys[i] = <int32_t>columns[i]
    for j in range(GROUP):
        keys[count + j] = INT32_MAX
    while first < count:
        for j in range(GROUP):
            lower[j] = 0
        for i in range(count):
            for j in range(GROUP):
                lower[j] += keys[i] < keys[first + j]
        for j in range(GROUP):
            ranks[first + j] = lower[j]
        first += GROUP


cdef void rank_by_sorting(const index* columns, Py_ssize_t count, int32_t* ranks, int64_t* keys) noexcept nogil:
    """The same ranks. A key has the column in its upper half, and the entry's place in its lower."""
    cdef Py_ssize_t i, rank = 0
    for i in range(count):
        keys[i] = <int64_t>columns[i] << 32 | i
    sort(keys, keys + count)
    for i in range(count):
        if keys[i] >> 32 != keys[rank] >> 32:
            rank = i
        ranks[keys[i] & INT32_MAX] = <int32_t>rank


def sorted_rows(const floating[::1] values, const index[::1] columns, const index[::1] starts):
    """Copies of the values and columns, each row's by rising column; or None if a row repeats a column.

    The columns must fit in 32 bits.
    """
    cdef Py_ssize_t i, entry, first, count, rank_sum, longest = 0, n = len(starts) - 1
    if len(values) != len(columns) or not spans(starts, len(columns)):
        raise ValueError("the values, columns and pointers must match")
    for i in range(n):
        longest = max(longest, <Py_ssize_t>(starts[i + 1] - starts[i]))
    if longest > INT32_MAX:
        return None
    cdef Arena arena = Arena()
    cdef int32_t* ranks = <int32_t*>arena.take(longest + GROUP, sizeof(int32_t))
    cdef int64_t* keys = <int64_t*>arena.take(longest + 1, sizeof(int64_t))
    result = np.empty_like(values), np.empty_like(columns)
    cdef floating[::1] new_values = result[0]
    cdef index[::1] new_columns = result[1]
    cdef bint repeats = False
    with nogil:
        for i in range(n):
            first = starts[i]
            count = starts[i + 1] - first
            if count == 0:
                continue
            if count <= MOST_RANKED:
                rank_by_counting(&columns[first], count, ranks)
            else:
                rank_by_sorting(&columns[first], count, ranks, keys)
            rank_sum = 0
            for entry in range(count):
                new_values[first + ranks[entry]] = values[first + entry]
                new_columns[first + ranks[entry]] = columns[first + entry]
                rank_sum += ranks[entry]
            repeats |= rank_sum != count * (count - 1) // 2
    return None if repeats else result


def scaled_entries(const floating[::1] values, const index[::1] columns, const double[::1] factors):
    """Each value times its column's factor, rounded once. The columns must be in range."""
    if len(values) != len(columns):
        raise ValueError("the values and columns must match")
    result = np.empty_like(values)
    cdef floating[::1] scaled = result
    cdef Py_ssize_t entry
    with nogil:
        for entry in range(values.shape[0]):
            scaled[entry] = <floating>(values[entry] * factors[columns[entry]])
    return result
