"""The pass of imputers, scalers and encoders: a column map written out once.

`numbers` is as in staging.pxd. All arithmetic is in float64.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t, int64_t

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    lanes,
    less_bits,
    load,
    load_double,
    padded,
    splat,
    store,
)
from fastml._compiled.staging cimport BLOCK, Numbers, gather, pad_with_gaps, stage_column, unless_gap, view_numbers

cdef enum:
    SHORTEST_BLOCK = 32  # fewer would not repay the call for each column
    BLOCK_VALUES = 1 << 13  # in a block of whole rows, which should stay in the cache
    PART_VALUES = 1 << 16  # enough work to amortise an interrupt check and the scheduling of a part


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
