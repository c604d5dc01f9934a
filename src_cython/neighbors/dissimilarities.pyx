"""Each query's nearest rows by the Hamming, Bray-Curtis or correlation distance; and chi-squared distances.

A vector holds one column of several queries in float64, so X is read where it lies and equal rows get equal distances.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport frexp, ldexp, sqrt

from fastml._compiled.found cimport Neighbours, Results, offer
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    dot,
    greatest,
    if_less,
    lanes,
    less_bits,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    total,
)

cdef enum:
    ROWS = 4  # measured together, which hides the latency of each one's sum
    POLLED_GROUPS = 256  # of rows, between looks at Ctrl-C
    MOST_EXPONENT = 1000  # of a power of two that is a normal number, as is its reciprocal

cdef enum Metric:
    HAMMING
    BRAY_CURTIS
    CORRELATION
    CHI_SQUARED


cdef inline void measure(Metric metric, const double* packed, const floating* X, Py_ssize_t top, Py_ssize_t last,
                         Py_ssize_t d, Vec[double]* distances) noexcept nogil:
    """From the packed queries to the rows from `top` on. The last row stands in for any beyond it."""
    cdef Vec[double] q, x, zero = splat(0.0), one = splat(1.0)
    cdef Vec[double] sums[ROWS]
    cdef Vec[double] sizes[ROWS]
    cdef Py_ssize_t i, j
    for i in range(ROWS):
        sums[i] = zero
        sizes[i] = zero
    for j in range(d):
        q = load(packed + j * lanes(packed))
        for i in range(ROWS):
            x = splat(<double>X[min(top + i, last) * d + j])
            if metric == HAMMING:
                sums[i] = if_less(zero, absolute(x - q), sums[i] + one, sums[i])
            elif metric == BRAY_CURTIS:
                sums[i] = sums[i] + absolute(x - q)
                sizes[i] = sizes[i] + absolute(x + q)
            elif metric == CHI_SQUARED:
                sums[i] = if_less(zero, x + q, sums[i] + (x - q) * ((x - q) / (x + q)), sums[i])
            else:
                sums[i] = sums[i] + x * q
    for i in range(ROWS):
        if metric == HAMMING:
            distances[i] = sums[i] / splat(<double>d)
        elif metric == BRAY_CURTIS:
            x = sums[i] / sizes[i]
            distances[i] = if_less(zero, x, minimum(x, splat(<double>DBL_MAX)), zero)
        elif metric == CHI_SQUARED:
            distances[i] = sums[i]
        else:
            distances[i] = minimum(maximum(one - sums[i], zero), splat(2.0))


cdef void scan(Metric metric, const double[:, ::1] queries, Py_ssize_t first, const floating* X, Py_ssize_t n,
               double* packed, Py_ssize_t thread, Results results, InterruptCheck interrupt) noexcept nogil:
    """For a vector of queries, from `first` on."""
    cdef Py_ssize_t i, j, lane, group, top, d = queries.shape[1], step = lanes(packed)
    cdef Py_ssize_t count = min(step, queries.shape[0] - first)
    cdef Neighbours* near[MOST_LANES]
    cdef double limits[MOST_LANES]
    cdef double each[MOST_LANES]
    cdef Vec[double] distances[ROWS]
    cdef unsigned hits
    store(&limits[0], splat(0.0))
    for lane in range(count):
        near[lane] = results.start(first + lane, thread * step + lane)
        limits[lane] = near[lane].limit.first
        for j in range(d):
            packed[j * step + lane] = queries[first + lane, j]
    for group in range(ceil_div(n, ROWS)):
        if group % POLLED_GROUPS == 0 and interrupt.stopped():
            break
        top = group * ROWS
        if metric == HAMMING:  # as constants, so that each has a loop without branches
            measure(HAMMING, packed, X, top, n - 1, d, distances)
        elif metric == BRAY_CURTIS:
            measure(BRAY_CURTIS, packed, X, top, n - 1, d, distances)
        else:
            measure(CORRELATION, packed, X, top, n - 1, d, distances)
        for i in range(min(<Py_ssize_t>ROWS, n - top)):
            hits = less_bits(distances[i], load(&limits[0]))
            store(&each[0], distances[i])
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                offer(near[lane], each[lane], top + i)
                limits[lane] = near[lane].limit.first
    for lane in range(count):
        results.finish(first + lane, near[lane])


def nearest(const double[:, ::1] queries, const floating[:, ::1] X, str metric, Py_ssize_t count):
    """The distances to, and the numbers of, each query's `count` nearest rows. Of rows that tie, the first is nearer.

    "hamming" is the share of columns that differ. "braycurtis" is sum |x - q| / sum |x + q|, with 0 for 0 / 0 and the
    largest float for infinity. "correlation" is 1 - x.q, for rows that have been centred and scaled to length 1.
    """
    cdef Metric chosen = {"hamming": HAMMING, "braycurtis": BRAY_CURTIS, "correlation": CORRELATION}[metric]
    cdef Py_ssize_t i, n = X.shape[0], d = X.shape[1], step = lanes(<const double*>NULL)
    if queries.shape[1] != d or d < 1 or count > n:
        raise ValueError("the queries and X must have the same columns, and the count must not exceed the rows")
    cdef Results results = Results(queries.shape[0], 1, count)
    cdef Py_ssize_t groups = ceil_div(queries.shape[0], step)
    cdef int threads = team_size(groups * n * (10 + 2.0 * d), groups)
    cdef Arena arena = Arena()
    cdef double* packed = <double*>arena.zeros(threads * d * step, sizeof(double))
    cdef InterruptCheck interrupt = InterruptCheck()
    results.reserve(threads * step)
    for i in prange(groups, nogil=True, num_threads=threads, schedule="dynamic"):
        scan(chosen, queries, i * step, &X[0, 0], n, packed + threadid() * d * step, threadid(), results, interrupt)
    interrupt.check()
    return results.nearest()


cdef void standardise_row(const floating* row, Py_ssize_t d, double* out) noexcept nogil:
    cdef Py_ssize_t j, v, step = lanes(out)
    cdef Vec[double] largest = splat(0.0), sums = splat(0.0)
    cdef int exponent
    for j in range(d):
        out[j] = row[j]
    for v in range(ceil_div(d, step)):
        largest = maximum(largest, absolute(load_first(out + v * step, min(step, d - v * step))))
    frexp(greatest(largest), &exponent)
    # An exact scaling keeps the squares in range, and a shift by one of the values makes a constant row exactly zero.
    cdef double scale = ldexp(1, -min(max(exponent, -<int>MOST_EXPONENT), <int>MOST_EXPONENT)), first = out[0] * scale
    for j in range(d):
        out[j] = out[j] * scale - first
    for v in range(ceil_div(d, step)):
        sums = sums + load_first(out + v * step, min(step, d - v * step))
    cdef double mean = total(sums) / d
    for j in range(d):
        out[j] -= mean
    cdef double length = sqrt(dot(out, out, d))
    scale = 1 / length if length > 0 else 0
    for j in range(d):
        out[j] *= scale


def standardised(const floating[:, ::1] X):
    """Each row centred and of length 1, in float64. A constant row becomes exactly zero."""
    cdef Py_ssize_t i, n = X.shape[0], d = X.shape[1]
    if d < 1:
        raise ValueError("X must have a column")
    cdef double[:, ::1] out = np.empty((n, d))
    cdef int threads = team_size(n * (100 + 2.0 * d), n)
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        standardise_row(&X[i, 0], d, &out[i, 0])
    return out.base


cdef void fill_table(const double[:, ::1] queries, Py_ssize_t first, const floating* X, Py_ssize_t n, double* packed,
                     double* table) noexcept nogil:
    """The chi-squared distances of a vector of queries, from `first` on."""
    cdef Py_ssize_t i, j, lane, group, d = queries.shape[1], step = lanes(packed)
    cdef Py_ssize_t count = min(step, queries.shape[0] - first)
    cdef double each[MOST_LANES]
    cdef Vec[double] distances[ROWS]
    for lane in range(count):
        for j in range(d):
            packed[j * step + lane] = queries[first + lane, j]
    for group in range(ceil_div(n, ROWS)):
        measure(CHI_SQUARED, packed, X, group * ROWS, n - 1, d, distances)
        for i in range(min(<Py_ssize_t>ROWS, n - group * ROWS)):
            store(&each[0], distances[i])
            for lane in range(count):
                table[(first + lane) * n + group * ROWS + i] = each[lane]


def chi_squared(const double[:, ::1] queries, const floating[:, ::1] X):
    """For each query and row, the sum of (x - q)^2 / (x + q) over the columns in which x + q is positive."""
    cdef Py_ssize_t i, n = X.shape[0], d = X.shape[1], step = lanes(<const double*>NULL)
    if queries.shape[1] != d or d < 1 or n < 1:
        raise ValueError("the queries and X must have the same columns")
    cdef double[:, ::1] table = np.empty((queries.shape[0], n))
    cdef Py_ssize_t groups = ceil_div(queries.shape[0], step)
    cdef int threads = team_size(groups * n * (10 + 16.0 * d), groups)
    cdef Arena arena = Arena()
    cdef double* packed = <double*>arena.zeros(threads * d * step, sizeof(double))
    cdef InterruptCheck interrupt = InterruptCheck()
    for i in prange(groups, nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            fill_table(queries, i * step, &X[0, 0], n, packed + threadid() * d * step, &table[0, 0])
    interrupt.check()
    return table.base
