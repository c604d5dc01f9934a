"""The matrix product that every dense kernel is built on, for operands that already sit in one core's cache."""

from cython cimport floating

from fastml._compiled.simd cimport (
    CACHE_LINE,
    MOST_LANES,
    TILE_VECTORS,
    Vec,
    ceil_div,
    lanes,
    load,
    prefetch,
    splat,
    store,
    transpose,
)

cdef enum:
    MOST_ACCUMULATORS = 24
    STRIP_DEPTH = 512 // TILE_VECTORS  # so that the strip of B that all rows reuse stays in the L1 cache


cdef inline void outer_product(int rows, int vectors, const floating* A, Py_ssize_t row_step, const floating* B,
                               Vec[floating]* sums) noexcept nogil:
    cdef Vec[floating] right[4]
    cdef Vec[floating] left
    cdef Py_ssize_t i, j
    for j in range(vectors):
        right[j] = load(B + j * lanes(B))
    for i in range(rows):
        left = splat(<floating>A[i * row_step])
        for j in range(vectors):
            sums[i * vectors + j] = sums[i * vectors + j] + left * right[j]


cdef inline void tile(int rows, int vectors, Py_ssize_t depth, const floating* A, Py_ssize_t row_step,
                      Py_ssize_t column_step, const floating* B, Py_ssize_t b_stride, floating* C, Py_ssize_t c_stride,
                      bint add, const char* wanted, Py_ssize_t wanted_step) noexcept nogil:
    """`rows` x `vectors` accumulators, which stay in registers because both counts are constants."""
    cdef Vec[floating] sums[MOST_ACCUMULATORS]
    cdef Py_ssize_t i, j, step = lanes(B)
    cdef const floating* end = B + depth * b_stride
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = splat(<floating>0)
    if depth % 2:
        outer_product(rows, vectors, A, row_step, B, &sums[0])
        A += column_step
        B += b_stride
    while B != end:
        outer_product(rows, vectors, A, row_step, B, &sums[0])
        prefetch(wanted)
        outer_product(rows, vectors, A + column_step, row_step, B + b_stride, &sums[0])
        wanted += wanted_step
        A += 2 * column_step
        B += 2 * b_stride
    if add:
        for i in range(rows):
            for j in range(vectors):
                sums[i * vectors + j] = sums[i * vectors + j] + load(C + i * c_stride + j * step)
    for i in range(rows):
        for j in range(vectors):
            store(C + i * c_stride + j * step, sums[i * vectors + j])


cdef inline void strip(int vectors, Py_ssize_t m, Py_ssize_t depth, const floating* A, Py_ssize_t row_step,
                       Py_ssize_t column_step, const floating* B, Py_ssize_t b_stride, floating* C, Py_ssize_t c_stride,
                       bint add, Ahead* ahead) noexcept nogil:
    """All rows of A against `vectors` columns of vectors; narrow strips take taller tiles."""
    cdef Py_ssize_t rows, wanted_step
    cdef const char* wanted
    while m > 0:
        wanted, wanted_step = <const char*>B, 0
        if ahead != NULL and ahead.start >= ahead.stop and ahead.then != NULL:
            ahead[0] = ahead.then[0]
        if ahead != NULL and ahead.start < ahead.stop:
            wanted, wanted_step = ahead.start, CACHE_LINE
            ahead.start += depth // 2 * CACHE_LINE
        if m >= 8 and vectors < TILE_VECTORS:
            rows = 8
            tile(8, vectors, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, wanted, wanted_step)
        elif m >= 6 and m != 8:  # two tiles of four beat one of six and one of two
            rows = 6
            tile(6, vectors, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, wanted, wanted_step)
        elif m >= 4:
            rows = 4
            tile(4, vectors, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, wanted, wanted_step)
        elif m >= 2:
            rows = 2
            tile(2, vectors, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, wanted, wanted_step)
        else:
            rows = 1
            tile(1, vectors, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, wanted, wanted_step)
        A += rows * row_step
        C += rows * c_stride
        m -= rows


cdef inline void strips(Py_ssize_t m, Py_ssize_t vectors, Py_ssize_t depth, const floating* A, Py_ssize_t row_step,
                        Py_ssize_t column_step, const floating* B, Py_ssize_t b_stride, floating* C,
                        Py_ssize_t c_stride, bint add, Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t width
    while vectors > 0:
        width = min(<Py_ssize_t>TILE_VECTORS, vectors)
        if TILE_VECTORS == 4 and vectors == 5:  # a strip one vector wide is bound by its loads
            width = 3
        if width == 1:
            strip(1, m, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, ahead)
        elif width == 2 or TILE_VECTORS == 2:
            strip(2, m, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, ahead)
        elif width == 3:
            strip(3, m, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, ahead)
        else:
            strip(4, m, depth, A, row_step, column_step, B, b_stride, C, c_stride, add, ahead)
        B += width * lanes(B)
        C += width * lanes(B)
        vectors -= width


cdef void multiply(Py_ssize_t m, Py_ssize_t n, Py_ssize_t depth, Left A, const floating* B, Py_ssize_t b_stride,
                   floating* C, Py_ssize_t c_stride, bint add, Ahead* ahead) noexcept nogil:
    """C = A B, or C += A B: (m, depth) times (depth, n). Rows of B and C must be padded to whole vectors.

    An entry's terms are summed in an order that depends on `depth` alone, so its bits do not depend on how a larger
    product was cut into calls.
    """
    cdef Py_ssize_t vectors = ceil_div(n, lanes(B)), length = depth
    cdef const floating* a = <const floating*>A.values
    if depth > STRIP_DEPTH:
        length = ceil_div(depth, ceil_div(depth, STRIP_DEPTH))
    while depth > 0:
        length = min(length, depth)
        if A.transposed:
            strips(m, vectors, length, a, 1, A.stride, B, b_stride, C, c_stride, add, ahead)
            a += length * A.stride
        else:
            strips(m, vectors, length, a, A.stride, 1, B, b_stride, C, c_stride, add, ahead)
            a += length
        B += length * b_stride
        depth -= length
        add = True


cdef void copy_transposed(const floating* source, Py_ssize_t source_stride, Py_ssize_t m, Py_ssize_t n,
                          floating* target, Py_ssize_t target_stride) noexcept nogil:
    """target[j, i] = source[i, j] for an (m, n) source. Both have padded rows; the target's padding is zeroed."""
    cdef Vec[floating] square[MOST_LANES]
    cdef Py_ssize_t i, j, lane, top, left, step = lanes(source)
    for i in range(ceil_div(m, step)):
        top = i * step
        for j in range(ceil_div(n, step)):
            left = j * step
            for lane in range(step):
                square[lane] = (load(source + (top + lane) * source_stride + left) if top + lane < m
                                else splat(<floating>0))
            transpose(&square[0])
            for lane in range(step):
                if left + lane < n:
                    store(target + (left + lane) * target_stride + top, square[lane])
