"""Passes for imputers, scalers and encoders: a summary of each column, and a column map written out once.

`numbers` is a C-ordered float array, or a list with the chunks of each column. NaN is a gap. Where the rows do not
fill vectors as they lie, a block of them is staged a column at a time. All arithmetic is in float64.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport int32_t, int64_t

from fastml._compiled.frames cimport Column, cast_stretch, view_column
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    greatest,
    if_less,
    lanes,
    least,
    less_bits,
    load,
    load_double,
    maximum,
    minimum,
    padded,
    prefetch,
    splat,
    store,
    total,
)
from fastml._compiled.sweep cimport count_parts, part_start

cdef enum:
    BLOCK = 256  # rows of a column that are staged together
    BAND_ROWS = 16  # of an array, summed in registers: enough to repay loading the sums, and few to prefetch
    SHORTEST_BLOCK = 32  # fewer would not repay the call for each column
    BLOCK_VALUES = 1 << 13  # in a block of whole rows, which should stay in the cache
    PART_VALUES = 1 << 16  # enough work to amortise an interrupt check and the scheduling of a part
    FAR = 256  # a squared distance from origin to mean, in variances, beyond which cancellation costs over 8 bits
    MOST_PASSES = 3  # each moves the origin to the mean, to within the rounding of the last
    WEIGHT = 0  # the rows of a summary
    FIRST = 1
    SECOND = 2
    LOW = 3
    HIGH = 4
    STATISTICS = 5


cdef struct Numbers:
    Py_ssize_t n, d
    const float* narrow  # one of these three is not NULL
    const double* wide
    Column* columns


cdef struct Map:
    Numbers numbers
    const double* affine  # (4, d): centres, scales, shifts and fills
    const int32_t* places
    const int32_t** codes
    const int32_t* slots
    const double* values
    const int32_t* starts
    const int32_t* order
    Py_ssize_t terms, width
    Py_ssize_t block, part, parts  # rows in a block, rows in a part, and the number of parts


cdef int view_numbers(Numbers* view, numbers, Py_ssize_t n, Arena arena) except -1:
    cdef const float[:, ::1] narrow
    cdef const double[:, ::1] wide
    cdef Py_ssize_t j
    view[0] = Numbers(n, 0, NULL, NULL, NULL)
    if isinstance(numbers, list):
        view.d = len(numbers)
        view.columns = <Column*>arena.take(view.d + 1, sizeof(Column))
        for j in range(view.d):
            if sum([len(chunk.values) for chunk in numbers[j]]) != n:
                raise ValueError("every column must have n rows")
            view_column(view.columns + j, numbers[j], arena.blocks)
        return 0
    if len(numbers) != n:
        raise ValueError("the array must have n rows")
    view.d = numbers.shape[1]
    if view.d and numbers.itemsize == sizeof(float):
        narrow = numbers
        view.narrow = &narrow[0, 0]
    elif view.d:
        wide = numbers
        view.wide = &wide[0, 0]
    return 0


cdef inline void gather(const Numbers* numbers, Py_ssize_t start, Py_ssize_t stride, Py_ssize_t count,
                        double* out) noexcept nogil:
    cdef Py_ssize_t i
    if numbers.narrow != NULL:
        for i in range(count):
            out[i] = numbers.narrow[start + i * stride]
    else:
        for i in range(count):
            out[i] = numbers.wide[start + i * stride]


cdef inline void pad_with_gaps(double* values, Py_ssize_t count) noexcept nogil:
    store(values + count, splat(<double>NAN))


cdef void stage_column(const Numbers* numbers, Py_ssize_t j, Py_ssize_t top, Py_ssize_t count,
                       double* out) noexcept nogil:
    if numbers.columns != NULL:
        cast_stretch(numbers.columns + j, top, count, out)
    else:
        gather(numbers, top * numbers.d + j, numbers.d, count, out)
    pad_with_gaps(out, count)


cdef inline Vec[double] unless_gap(Vec[double] x, Vec[double] observed, Vec[double] otherwise) noexcept nogil:
    return if_less(splat(-1.0), absolute(x), observed, otherwise)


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


cdef inline Vec[double] coefficient(bint each, const double* row, Py_ssize_t at) noexcept nogil:
    return load(row + at) if each else splat(row[0])


cdef inline bint map_stretch(bint each, const double* affine, Py_ssize_t stride, const floating* source,
                             double* values, Py_ssize_t count) noexcept nogil:
    """Map whole vectors, by one set of coefficients or a set for `each` value; and say whether any was infinite."""
    cdef Vec[double] x, y
    cdef unsigned infinite = 0
    cdef Py_ssize_t i, at, step = lanes(values)
    for i in range(ceil_div(count, step)):
        at = i * step
        x = load_double(source + at)
        y = (x - coefficient(each, affine, at)) * coefficient(each, affine + stride, at)
        y = y + coefficient(each, affine + 2 * stride, at)
        store(values + at, unless_gap(x, y, coefficient(each, affine + 3 * stride, at)))
        infinite |= less_bits(splat(<double>DBL_MAX), absolute(x))
    return infinite != 0


cdef bint stage_term(const Map* plan, Py_ssize_t term, Py_ssize_t top, Py_ssize_t count, double* values,
                     int32_t* slots) noexcept nogil:
    """What one term gives to each row of a block, and in which column; and whether it read infinity."""
    cdef Py_ssize_t i, entry, start, d = plan.numbers.d
    cdef const int32_t* codes
    cdef int32_t place
    if term < d:
        place = plan.places[term]
        for i in range(count):
            slots[i] = place
        stage_column(&plan.numbers, term, top, count, values)
        return map_stretch(False, plan.affine + term, d, <const double*>values, values, count)
    codes = plan.codes[term - d] + top
    start = plan.starts[term - d]
    for i in range(count):
        entry = start + codes[i]
        values[i] = plan.values[entry]
        slots[i] = plan.slots[entry]
    return False


cdef int view_map(Map* view, Py_ssize_t n, numbers, codes, layout, Arena arena) except -1:
    cdef const double[:, ::1] affine = layout.affine
    cdef const int32_t[::1] places = layout.places, order, starts, slots, column
    cdef const double[::1] values
    cdef Py_ssize_t j, lookups = len(codes)
    view_numbers(&view.numbers, numbers, n, arena)
    view.terms = view.numbers.d + lookups
    view.width = layout.width
    order = layout.order
    if (n < 1 or view.terms < 1 or affine.shape[0] != 4 or affine.shape[1] != view.numbers.d
            or places.shape[0] != view.numbers.d or order.shape[0] != view.terms or len(layout.starts) != lookups):
        raise ValueError("there must be rows and terms, and the layout must match the columns")
    view.order = &order[0]
    if view.numbers.d:
        view.affine = &affine[0, 0]
        view.places = &places[0]
    if lookups:
        starts = layout.starts
        slots = layout.slots
        values = layout.values
        view.starts = &starts[0]
        view.slots = &slots[0]
        view.values = &values[0]
        view.codes = <const int32_t**>arena.take(lookups, sizeof(void*))
    for j in range(lookups):
        column = codes[j]
        if column.shape[0] != n:
            raise ValueError("every column must have n rows")
        view.codes[j] = &column[0]
    view.block = min(n, <Py_ssize_t>BLOCK, max(<Py_ssize_t>SHORTEST_BLOCK, BLOCK_VALUES // view.terms))
    view.part = view.block * ceil_div(PART_VALUES, view.block * view.terms)
    view.parts = ceil_div(n, view.part)
    return 0


cdef bint scatter_part(const Map* plan, Py_ssize_t top, Py_ssize_t stop, floating* out) noexcept nogil:
    cdef double values[BLOCK + MOST_LANES]
    cdef int32_t slots[BLOCK]
    cdef Py_ssize_t i, term, count, width = plan.width
    cdef floating* column
    cdef bint infinite = False
    while top < stop:
        count = min(plan.block, stop - top)
        for term in range(plan.terms):
            infinite |= stage_term(plan, term, top, count, values, slots)
            if term < plan.numbers.d:
                column = out + top * width + slots[0]
                for i in range(count):
                    column[i * width] = <floating>values[i]
                continue
            for i in range(count):
                if values[i] != 0:
                    out[(top + i) * width + slots[i]] = <floating>values[i]
        top += count
    return infinite


cdef bint stream_part(const Map* plan, const double* repeated, Py_ssize_t stride, Py_ssize_t top, Py_ssize_t stop,
                      floating* out) noexcept nogil:
    """An array whose columns stay in place is one run of values, along which the coefficients repeat."""
    cdef double values[BLOCK + MOST_LANES]
    cdef Py_ssize_t i, count, d = plan.numbers.d, at = top * d, end = stop * d
    cdef bint infinite = False
    while at < end:
        count = min(<Py_ssize_t>BLOCK, end - at)
        if floating is double and count == BLOCK and plan.numbers.wide != NULL:  # needs no staging
            infinite |= map_stretch(True, repeated + at % d, stride, plan.numbers.wide + at, <double*>out + at, count)
            at += count
            continue
        gather(&plan.numbers, at, 1, count, values)
        pad_with_gaps(values, count)
        infinite |= map_stretch(True, repeated + at % d, stride, <const double*>values, values, count)
        for i in range(count):
            out[at + i] = <floating>values[i]
        at += count
    return infinite


cdef bint keeps_places(const Map* plan) noexcept nogil:
    cdef Py_ssize_t j
    if plan.numbers.columns != NULL or not plan.width == plan.terms == plan.numbers.d:
        return False
    for j in range(plan.width):
        if plan.places[j] != j:
            return False
    return True


def write_dense(Py_ssize_t n, numbers, codes, layout, floating[:, ::1] out):
    """Write the mapped rows into `out`, which must hold zeros if there are look-ups. True if a number was infinite."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Map plan
    view_map(&plan, n, numbers, codes, layout, arena)
    if out.shape[0] != n or out.shape[1] != plan.width or plan.width < 1:
        raise ValueError("the output must match the rows and the layout")
    cdef Py_ssize_t row, j, part, stop, d = plan.numbers.d, stride = d + BLOCK + MOST_LANES, infinite = 0
    cdef double* repeated = NULL
    if keeps_places(&plan):
        repeated = <double*>arena.take(4 * stride, sizeof(double))
        for row in range(4):
            for j in range(stride):
                repeated[row * stride + j] = plan.affine[row * d + j] if j < d else repeated[row * stride + j - d]
    cdef int threads = team_size(n * (2.0 * plan.terms + plan.width), plan.parts)
    for part in prange(plan.parts, nogil=True, num_threads=threads, schedule="static"):
        stop = min(n, (part + 1) * plan.part)
        if interrupt.stopped():
            continue
        if repeated != NULL:
            infinite += stream_part(&plan, repeated, stride, part * plan.part, stop, &out[0, 0])
        else:
            infinite += scatter_part(&plan, part * plan.part, stop, &out[0, 0])
    interrupt.check()
    return infinite > 0


cdef struct Compressed:
    void* data
    bint single  # `data` is float32
    int32_t* indices
    int64_t* indptr


cdef bint count_part(const Map* plan, Py_ssize_t top, Py_ssize_t stop, int64_t* counts) noexcept nogil:
    cdef double values[BLOCK + MOST_LANES]
    cdef int32_t slots[BLOCK]
    cdef Py_ssize_t i, term, count
    cdef bint infinite = False
    while top < stop:
        count = min(<Py_ssize_t>BLOCK, stop - top)
        for term in range(plan.terms):
            infinite |= stage_term(plan, term, top, count, values, slots)
            for i in range(count):
                counts[top + i] += values[i] != 0
        top += count
    return infinite


cdef void compress_part(const Map* plan, const Compressed* out, Py_ssize_t top, Py_ssize_t stop, double* values,
                        int32_t* slots, Py_ssize_t stride, floating* data) noexcept nogil:
    """A zero is written too, and then overwritten, which spares a branch that could not be predicted."""
    cdef Py_ssize_t i, term, count, terms = plan.terms, at = out.indptr[top], end = out.indptr[stop]
    cdef int32_t* indices = out.indices
    cdef double value
    while top < stop:
        count = min(plan.block, stop - top)
        for term in range(terms):
            stage_term(plan, plan.order[term], top, count, values + term * stride, slots + term * stride)
        for i in range(count):
            for term in range(terms):
                if at == end:
                    return
                value = values[term * stride + i]
                data[at] = <floating>value
                indices[at] = slots[term * stride + i]
                at += value != 0
        top += count


def write_sparse(Py_ssize_t n, numbers, codes, layout, bint single):
    """The mapped rows as CSR's data, indices and row starts, without zeros; and whether a number was infinite."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Map plan
    view_map(&plan, n, numbers, codes, layout, arena)
    cdef Py_ssize_t i, part, stop, own, infinite = 0
    cdef int threads = team_size(4.0 * n * plan.terms, plan.parts)
    indptr = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] starts = indptr
    for part in prange(plan.parts, nogil=True, num_threads=threads, schedule="static"):
        if not interrupt.stopped():
            infinite += count_part(&plan, part * plan.part, min(n, (part + 1) * plan.part), &starts[1])
    interrupt.check()
    for i in range(n):
        starts[i + 1] += starts[i]

    data = np.empty(starts[n], np.float32 if single else np.float64)
    indices = np.empty(starts[n], np.int32)
    if starts[n] == 0:
        return data, indices, indptr, infinite > 0
    cdef int32_t[::1] columns = indices
    cdef float[::1] narrow
    cdef double[::1] wide
    cdef Compressed out = Compressed(NULL, single, &columns[0], &starts[0])
    if single:
        narrow = data
        out.data = &narrow[0]
    else:
        wide = data
        out.data = &wide[0]
    cdef double* values = NULL
    cdef Py_ssize_t stride = padded(values, plan.block) + lanes(values), size = plan.terms * stride
    values = <double*>arena.take(threads * size, sizeof(double))
    cdef int32_t* slots = <int32_t*>arena.take(threads * size, sizeof(int32_t))
    for part in prange(plan.parts, nogil=True, num_threads=threads, schedule="static"):
        stop = min(n, (part + 1) * plan.part)
        own = threadid() * size
        if interrupt.stopped():
            continue
        if out.single:
            compress_part(&plan, &out, part * plan.part, stop, values + own, slots + own, stride, <float*>out.data)
        else:
            compress_part(&plan, &out, part * plan.part, stop, values + own, slots + own, stride, <double*>out.data)
    interrupt.check()
    return data, indices, indptr, infinite > 0
