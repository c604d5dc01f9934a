"""Each column's weight, mean, variance and extremes, without its gaps. All arithmetic is in float64."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, isfinite

from fastml._compiled.csr cimport index
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    ceil_div,
    greatest,
    if_less,
    lanes,
    least,
    load,
    load_double,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    total,
)
from fastml._compiled.staging cimport BLOCK, Numbers, stage_column, unless_gap, view_numbers
from fastml._compiled.sweep cimport count_parts, part_start

cdef enum:
    BAND_ROWS = 16  # of an array, summed in registers: enough to repay loading the sums, and few to prefetch
    FAR = 256  # a squared distance from origin to mean, in variances, beyond which cancellation costs over 8 bits
    MOST_PASSES = 3  # each moves the origin to the mean, to within the rounding of the last
    WEIGHT = 0  # the rows of a summary
    FIRST = 1
    SECOND = 2
    LOW = 3
    HIGH = 4
    STATISTICS = 5


cdef inline void add_vector(Vec[double]* sums, Vec[double] x, Vec[double] weight, Vec[double] origin) noexcept nogil:
    cdef Vec[double] zero = splat(0.0)
    x = if_less(zero, weight, x, splat(<double>NAN))
    weight = unless_gap(x, weight, zero)
    cdef Vec[double] gap = unless_gap(x, x - origin, zero)
    sums[WEIGHT] = sums[WEIGHT] + weight
    sums[FIRST] = sums[FIRST] + weight * gap
    sums[SECOND] = sums[SECOND] + weight * gap * gap
    sums[LOW] = minimum(sums[LOW], unless_gap(x, x, splat(<double>INFINITY)))
    sums[HIGH] = maximum(sums[HIGH], unless_gap(x, x, splat(<double>-INFINITY)))


cdef void add_stretch(const double* values, const double* weights, Py_ssize_t count, double origin, double* sums,
                      Py_ssize_t d) noexcept nogil:
    """One column, whose rows lie across the lanes."""
    cdef Vec[double] running[STATISTICS]
    cdef Py_ssize_t i, step = lanes(values)
    for i in range(STATISTICS):
        running[i] = splat(0.0 if i < LOW else sums[i * d])
    for i in range(ceil_div(count, step)):
        add_vector(running, load(values + i * step), load(weights + i * step), splat(origin))
    for i in range(LOW):
        sums[i * d] += total(running[i])
    sums[LOW * d] = least(running[LOW])
    sums[HIGH * d] = greatest(running[HIGH])


cdef void add_bands(const floating* X, const double* weights, Py_ssize_t count, const double* origin, double* sums,
                    Py_ssize_t d) noexcept nogil:
    """As many of an array's columns as fill whole vectors, side by side in the lanes."""
    cdef Vec[double] running[STATISTICS]
    cdef Py_ssize_t i, j, band, top = 0, step = lanes(sums)
    while top < count:
        for band in range(d // step):
            j = band * step
            for i in range(STATISTICS):
                running[i] = load(sums + i * d + j)
            for i in range(top, min(count, top + BAND_ROWS)):
                prefetch(X + (i + BAND_ROWS) * d + j)
                add_vector(running, load_double(X + i * d + j), splat(weights[i]), load(origin + j))
            for i in range(STATISTICS):
                store(sums + i * d + j, running[i])
        top += BAND_ROWS


cdef void sum_part(const Numbers* numbers, const double* weights, const double* origin, Py_ssize_t top,
                   Py_ssize_t stop, double* sums) noexcept nogil:
    cdef double values[BLOCK + MOST_LANES]
    cdef double shares[BLOCK]
    cdef Py_ssize_t i, j, count, d = numbers.d
    cdef Py_ssize_t banded = 0 if numbers.columns != NULL else d - d % lanes(sums)
    for j in range(d):
        sums[WEIGHT * d + j] = sums[FIRST * d + j] = sums[SECOND * d + j] = 0
        sums[LOW * d + j] = INFINITY
        sums[HIGH * d + j] = -INFINITY
    for i in range(BLOCK):
        shares[i] = 1
    while top < stop:
        count = min(<Py_ssize_t>BLOCK, stop - top)
        if weights != NULL:
            for i in range(count):
                shares[i] = weights[top + i]
        if numbers.narrow != NULL:
            add_bands(numbers.narrow + top * d, shares, count, origin, sums, d)
        elif numbers.wide != NULL:
            add_bands(numbers.wide + top * d, shares, count, origin, sums, d)
        for j in range(banded, d):
            stage_column(numbers, j, top, count, values)
            add_stretch(values, shares, count, origin[j], sums + j, d)
        top += count


cdef bint finish_column(const double* sums, Py_ssize_t parts, Py_ssize_t d, double* origin, double* out) noexcept nogil:
    """Merge the parts, move the origin to the mean, and say whether it was near enough already."""
    cdef double weight = 0, first = 0, second = 0, low = INFINITY, high = -INFINITY
    cdef Py_ssize_t _
    for _ in range(parts):
        weight += sums[WEIGHT * d]
        first += sums[FIRST * d]
        second += sums[SECOND * d]
        low = min(low, sums[LOW * d])
        high = max(high, sums[HIGH * d])
        sums += STATISTICS * d
    cdef double shift = first / weight, variance = second / weight - shift * shift
    origin[0] += shift
    if weight == 0:
        origin[0] = variance = low = high = NAN
    elif low == high:
        origin[0] = low
        variance = 0
    out[WEIGHT * d] = weight
    out[FIRST * d] = origin[0]
    out[SECOND * d] = 0 if variance < 0 else variance
    out[LOW * d] = low
    out[HIGH * d] = high
    return not low < high or shift * shift <= <double>FAR * variance


def describe(Py_ssize_t n, numbers, const double[::1] weights):
    """Each column's weight, mean, variance, minimum and maximum, as (5, d), without gaps and rows of zero weight.

    Sums are about the first row. If that proves to be far from the mean, they are taken again about the mean.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Numbers view
    view_numbers(&view, numbers, n, arena)
    if n < 1 or view.d < 1 or (weights is not None and weights.shape[0] != n):
        raise ValueError("there must be rows and columns, and a weight for each row")
    cdef const double* weight = NULL
    if weights is not None:
        weight = &weights[0]
    cdef Py_ssize_t _, j, part, d = view.d, size = STATISTICS * d
    cdef Py_ssize_t parts = count_parts(n, 2 * BLOCK, d, size)
    cdef int threads = team_size(2.0 * n * d, parts)
    cdef double* sums = <double*>arena.take(parts * size, sizeof(double))
    cdef double* origin = <double*>arena.take(d + MOST_LANES, sizeof(double))
    out = np.empty((STATISTICS, d))
    cdef double[:, ::1] summary = out
    cdef bint near
    for j in range(d):
        stage_column(&view, j, 0, 1, origin + j)
        if not isfinite(origin[j] * origin[j]):
            origin[j] = 0
    for _ in range(MOST_PASSES):
        for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
            if not interrupt.stopped():
                sum_part(&view, weight, origin, part_start(n, parts, part), part_start(n, parts, part + 1),
                         sums + part * size)
        interrupt.check()
        near = True
        for j in range(d):
            near &= finish_column(sums + j, parts, d, origin + j, &summary[0, j])
        if near:
            break
    return out


cdef struct Tally:
    # Of one column's stored entries. It fills a cache line.
    double weight, first, second, low, high, gap_weight
    Py_ssize_t count, last_row


cdef inline void add_entry(Tally* tally, double x, double weight, double origin) noexcept nogil:
    tally.count += 1
    if x != x:
        tally.gap_weight += weight
        return
    tally.weight += weight
    tally.first += weight * (x - origin)
    tally.second += weight * (x - origin) * (x - origin)
    tally.low = min(tally.low, x)
    tally.high = max(tally.high, x)


cdef bint sum_sparse_part(const floating* values, const index* columns, const index* starts, const double* weights,
                          const double* origin, Py_ssize_t top, Py_ssize_t stop, Tally* tallies, double* sums,
                          Py_ssize_t d) noexcept nogil:
    """As `sum_part`, and whether a row repeats a column. A column's zeros are added last, as one heavy entry."""
    cdef Py_ssize_t i, j, entry, counted = 0
    cdef double weight, whole = 0, lightest = INFINITY
    cdef bint repeats = False
    cdef Tally* tally
    for j in range(d):
        tallies[j] = Tally(0, 0, 0, INFINITY, -INFINITY, 0, 0, -1)
    for i in range(top, stop):
        weight = 1 if weights == NULL else weights[i]
        if weight == 0:
            continue
        whole += weight
        lightest = min(lightest, weight)
        counted += 1
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            repeats |= tallies[j].last_row == i
            tallies[j].last_row = i
            add_entry(tallies + j, values[entry], weight, origin[j])
    for j in range(d):
        tally = tallies + j
        if tally.count < counted:
            weight = whole - tally.gap_weight - tally.weight  # in which very light rows are lost
            add_entry(tally, 0, max(lightest * (counted - tally.count), weight), origin[j])
            tally.weight = whole - tally.gap_weight  # so that columns without gaps agree to the last bit
        sums[WEIGHT * d + j] = tally.weight
        sums[FIRST * d + j] = tally.first
        sums[SECOND * d + j] = tally.second
        sums[LOW * d + j] = tally.low
        sums[HIGH * d + j] = tally.high
    return repeats


def describe_sparse(const floating[::1] values, const index[::1] columns, const index[::1] starts, Py_ssize_t d,
                    const double[::1] weights):
    """`describe` for CSR whose indices are in range, in any order; or None if a row with weight repeats a column.

    Sums are about zero at first.
    """
    cdef Py_ssize_t _, j, part, repeats = 0, n = len(starts) - 1, size = STATISTICS * d
    if n < 1 or d < 1 or not len(values) == len(columns) == starts[n] or (weights is not None and len(weights) != n):
        raise ValueError("there must be rows and columns, a column for each value, and a weight for each row")
    cdef const double* weight = NULL
    cdef const floating* value = NULL
    cdef const index* column = NULL
    if weights is not None:
        weight = &weights[0]
    if len(values):
        value = &values[0]
        column = &columns[0]
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Py_ssize_t parts = count_parts(n, 2 * BLOCK, 1 + len(values) // n, 3 * size)
    cdef int threads = team_size(10.0 * len(values), parts)
    cdef double* sums = <double*>arena.take(parts * size, sizeof(double))
    cdef double* origin = <double*>arena.zeros(d, sizeof(double))
    cdef Tally* tallies = <Tally*>arena.take(threads * d, sizeof(Tally))
    out = np.empty((STATISTICS, d))
    cdef double[:, ::1] summary = out
    cdef bint near
    for _ in range(MOST_PASSES):
        for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
            if not interrupt.stopped():
                repeats += sum_sparse_part(value, column, &starts[0], weight, origin, part_start(n, parts, part),
                                           part_start(n, parts, part + 1), tallies + threadid() * d,
                                           sums + part * size, d)
        interrupt.check()
        if repeats:
            return None
        near = True
        for j in range(d):
            near &= finish_column(sums + j, parts, d, origin + j, &summary[0, j])
        if near:
            break
    return out
