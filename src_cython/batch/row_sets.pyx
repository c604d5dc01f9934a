"""The sets of rows that make a batch's problems: groups, and resamples."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastml._compiled.runtime cimport team_size
from fastml._compiled.simd cimport prefetch

cdef enum:
    LOOKAHEAD = 16  # rows

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # SplitMix64's increment
cdef double UNIT = 2.0 ** -53  # turns 53 random bits into a fraction


def rank_integers(const int64_t[::1] ids):
    """The distinct ids in order and each row's place among them, by a table with an entry for each possible id.

    None if there would be more entries than rows.
    """
    cdef Py_ssize_t i, n = len(ids)
    cdef int64_t low = ids[0], high = low
    cdef int32_t count = 0
    with nogil:
        for i in range(n):
            low = min(low, ids[i])
            high = max(high, ids[i])
    if <uint64_t>high - <uint64_t>low >= <uint64_t>n:
        return None
    cdef int32_t[::1] places = np.zeros(high - low + 1, np.int32), codes = np.empty(n, np.int32)
    cdef int64_t[::1] values = np.empty(high - low + 1, np.int64)
    with nogil:
        for i in range(n):
            places[ids[i] - low] = 1
        for i in range(high - low + 1):
            if places[i]:
                values[count] = low + i
                places[i] = count
                count += 1
    cdef int threads = team_size(n, n)
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        codes[i] = places[ids[i] - low]
    return values.base[:count].copy(), codes.base


def rows_by_code(const int32_t[::1] codes, Py_ssize_t count):
    """A stable counting sort: the rows with code c are rows[starts[c] : starts[c + 1]]. Returns starts and rows."""
    cdef Py_ssize_t i, n = len(codes)
    cdef Py_ssize_t[::1] starts = np.zeros(count + 2, np.intp), rows = np.empty(n, np.intp)
    for i in range(n):
        if not 0 <= codes[i] < count:
            raise ValueError("a code is out of range")
        starts[codes[i] + 2] += 1
    with nogil:
        for i in range(count):
            starts[i + 2] += starts[i + 1]
        for i in range(n):
            if i + LOOKAHEAD < n:
                prefetch(&rows[starts[codes[i + LOOKAHEAD] + 1]])
            rows[starts[codes[i] + 1]] = i
            starts[codes[i] + 1] += 1
    return starts.base[:count + 1], rows.base


cdef void draw_one(uint64_t state, Py_ssize_t n, int32_t* counts) noexcept nogil:
    """By SplitMix64 (Steele, Lea and Flood 2014)."""
    cdef Py_ssize_t _
    cdef uint64_t bits
    for _ in range(n):
        state += GOLDEN
        bits = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
        bits ^= bits >> 31
        counts[<Py_ssize_t>(<double><Py_ssize_t>(bits >> 11) * UNIT * n)] += 1


def draw_counts(uint64_t seed, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n):
    """How often each of n rows is among n draws, for `count` resamples from number `first` on.

    The resamples are consecutive stretches of one random stream, any of which can be made alone.
    """
    cdef Py_ssize_t b
    cdef int32_t[:, ::1] counts = np.zeros((count, n), np.int32)
    cdef int threads = team_size(6.0 * count * n, count)
    for b in prange(count, nogil=True, num_threads=threads, schedule="static"):
        draw_one(seed + <uint64_t>((first + b) * n) * GOLDEN, n, &counts[b, 0])
    return counts.base
