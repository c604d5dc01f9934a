"""The matrix product that every dense kernel is built on, for operands that already sit in one core's cache."""

from cython cimport floating

from fastml._compiled.simd cimport (
    CACHE_LINE,
    MOST_LANES,
    TILE_VECTORS,
    VECTOR_BYTES,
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
    STRIP_BYTES = 32768  # the part of B that is reused by every row of A, sized for the first-level cache


cdef inline void tile(int rows, int vectors, Py_ssize_t depth, const floating* A, Py_ssize_t row_step,
                      Py_ssize_t column_step, const floating* B, Py_ssize_t b_pitch, floating* C, Py_ssize_t c_pitch,
                      bint add, const char* wanted, Py_ssize_t wanted_step) noexcept nogil:
    """`rows` x `vectors` accumulators, which stay in registers because both counts are constants."""
    cdef Vec[floating] sums[MOST_ACCUMULATORS]
    cdef Vec[floating] right[4]
    cdef Vec[floating] left
    cdef Py_ssize_t i, j, _, step = lanes(B)
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = splat(<floating>0)
    for _ in range(depth):
        for j in range(vectors):
            right[j] = load(B + j * step)
        for i in range(rows):
            left = splat(<floating>A[i * row_step])
            for j in range(vectors):
                sums[i * vectors + j] = sums[i * vectors + j] + left * right[j]
        prefetch(wanted)
        wanted += wanted_step
        A += column_step
        B += b_pitch
    if add:
        for i in range(rows):
            for j in range(vectors):
                sums[i * vectors + j] = sums[i * vectors + j] + load(C + i * c_pitch + j * step)
    for i in range(rows):
        for j in range(vectors):
            store(C + i * c_pitch + j * step, sums[i * vectors + j])


cdef inline void strip(int vectors, Py_ssize_t m, Py_ssize_t depth, const floating* A, Py_ssize_t row_step,
                       Py_ssize_t column_step, const floating* B, Py_ssize_t b_pitch, floating* C, Py_ssize_t c_pitch,
                       bint add, Ahead* ahead) noexcept nogil:
    """All rows of A against `vectors` columns of vectors; narrow strips take taller tiles."""
    cdef int tall = 6 if vectors == TILE_VECTORS else 8
    cdef Py_ssize_t rows, wanted_step
    cdef const char* wanted
    while m > 0:
        wanted, wanted_step = <const char*>B, 0
        if ahead != NULL and ahead.start < ahead.stop:
            wanted, wanted_step = ahead.start, CACHE_LINE // 2
            ahead.start += depth * wanted_step
        if m >= tall and (m != 8 or tall == 8):  # two tiles of four beat one of six and one of two
            rows = tall
            tile(tall, vectors, depth, A, row_step, column_step, B, b_pitch, C, c_pitch, add, wanted, wanted_step)
        elif m >= 4:
            rows = 4
            tile(4, vectors, depth, A, row_step, column_step, B, b_pitch, C, c_pitch, add, wanted, wanted_step)
        elif m >= 2:
            rows = 2
            tile(2, vectors, depth, A, row_step, column_step, B, b_pitch, C, c_pitch, add, wanted, wanted_step)
        else:
            rows = 1
            tile(1, vectors, depth, A, row_step, column_step, B, b_pitch, C, c_pitch, add, wanted, wanted_step)
        A += rows * row_step
        C += rows * c_pitch
        m -= rows


cdef void multiply(Py_ssize_t m, Py_ssize_t n, Py_ssize_t depth, Left A, const floating* B, Py_ssize_t b_pitch,
                   floating* C, Py_ssize_t c_pitch, bint add, Ahead* ahead) noexcept nogil:
    """C = A B, or C += A B: (m, depth) times (depth, n). Rows of B and C must be padded to whole vectors.

    An entry's terms are summed in an order that depends on `depth` alone, so its bits do not depend on how a larger
    product was cut into calls.
    """
    cdef Py_ssize_t step = lanes(B), vectors = ceil_div(n, step), done = 0, first, width, length
    cdef Py_ssize_t even_length = ceil_div(depth, ceil_div(depth, STRIP_BYTES // (TILE_VECTORS * VECTOR_BYTES)))
    cdef const floating* a
    cdef const floating* b
    cdef floating* c
    while done < depth:
        length = min(even_length, depth - done)
        a = <const floating*>A.values + done * A.column_step
        first = 0
        while first < vectors:
            width = min(<Py_ssize_t>TILE_VECTORS, vectors - first)
            if TILE_VECTORS == 4 and vectors - first == 5:  # a strip one vector wide is bound by its loads
                width = 3
            b, c = B + done * b_pitch + first * step, C + first * step
            if width == 1:
                strip(1, m, length, a, A.row_step, A.column_step, b, b_pitch, c, c_pitch, add, ahead)
            elif width == 2 or TILE_VECTORS == 2:
                strip(2, m, length, a, A.row_step, A.column_step, b, b_pitch, c, c_pitch, add, ahead)
            elif width == 3:
                strip(3, m, length, a, A.row_step, A.column_step, b, b_pitch, c, c_pitch, add, ahead)
            else:
                strip(4, m, length, a, A.row_step, A.column_step, b, b_pitch, c, c_pitch, add, ahead)
            first += width
        done += length
        add = True


cdef void copy_transposed(const floating* source, Py_ssize_t source_pitch, Py_ssize_t m, Py_ssize_t n,
                          floating* target, Py_ssize_t target_pitch) noexcept nogil:
    """target[j, i] = source[i, j] for an (m, n) source. Both have padded rows; the target's padding is zeroed."""
    cdef Vec[floating] square[MOST_LANES]
    cdef Py_ssize_t i, j, lane, top, left, step = lanes(source)
    for i in range(ceil_div(m, step)):
        top = i * step
        for j in range(ceil_div(n, step)):
            left = j * step
            for lane in range(step):
                square[lane] = load(source + (top + lane) * source_pitch + left) if top + lane < m else splat(
                    <floating>0)
            transpose(&square[0])
            for lane in range(step):
                if left + lane < n:
                    store(target + (left + lane) * target_pitch + top, square[lane])
