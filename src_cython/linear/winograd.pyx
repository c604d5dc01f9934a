"""Products of float32 columns by Winograd's inner product (1968), for processors whose adders would otherwise idle.

a1 b1 + a2 b2 is (a1 + b2)(a2 + b1) less a1 a2 and b1 b2, which each belong to one column. So two rows take two
additions and one multiply-add, and a third row's plain multiply-add keeps two adders and two multipliers busy. With
columns of equal length, the rounding has the form of a plain product's (Brent, 1970).
"""

from fastml._compiled.simd cimport CACHE_LINE, Vec, if_less, lanes, load, prefetch, splat, square_root, store
from fastml._compiled.tile cimport Ahead

cdef enum:
    ROWS = 6  # of the register tile
    VECTORS = 3  # likewise
    FETCHED_LINES = 8  # of what is wanted next, for each tile


cdef void balance(Strip* strip, float* values, Py_ssize_t depth) noexcept nogil:
    """Make a strip of these (depth, SIDE) values, in place."""
    cdef Vec[float] sums[VECTORS]
    cdef Vec[float] inverses[VECTORS]
    cdef Vec[float] value, length, zero = splat(<float>0)
    cdef Py_ssize_t group, i, v, step = lanes(values)
    cdef float* at
    strip.values = values
    for group in range(SIDE // (VECTORS * step)):
        at = values + group * VECTORS * step
        for v in range(VECTORS):
            sums[v] = zero
        for i in range(depth):
            for v in range(VECTORS):
                value = load(at + i * SIDE + v * step)
                sums[v] = sums[v] + value * value
        for v in range(VECTORS):
            length = square_root(sums[v])
            store(&strip.lengths[(group * VECTORS + v) * step], length)
            inverses[v] = if_less(zero, length, splat(<float>1) / length, zero)
            sums[v] = zero
        for i in range(depth):
            for v in range(VECTORS):
                store(at + i * SIDE + v * step, load(at + i * SIDE + v * step) * inverses[v])
        for i in range(depth // 3):
            for v in range(VECTORS):
                sums[v] = sums[v] + load(at + 3 * i * SIDE + v * step) * load(at + (3 * i + 1) * SIDE + v * step)
        for v in range(VECTORS):
            store(&strip.surplus[(group * VECTORS + v) * step], sums[v])


cdef inline void add_pair(const float* a, const float* b, Vec[float]* sums) noexcept nogil:
    cdef Py_ssize_t i, v, step = lanes(b)
    for i in range(ROWS):
        for v in range(VECTORS):
            sums[i * VECTORS + v] = sums[i * VECTORS + v] + (
                (splat(<float>a[i]) + load(b + SIDE + v * step)) * (splat(<float>a[SIDE + i]) + load(b + v * step)))


cdef inline void add_single(const float* a, const float* b, Vec[float]* sums) noexcept nogil:
    cdef Py_ssize_t i, v
    for i in range(ROWS):
        for v in range(VECTORS):
            sums[i * VECTORS + v] = sums[i * VECTORS + v] + splat(<float>a[i]) * load(b + v * lanes(b))


cdef inline void add_tile(const Strip* left, Py_ssize_t top, const Strip* right, Py_ssize_t first, Py_ssize_t depth,
                          float* square) noexcept nogil:
    """The ROWS x VECTORS accumulators from square[top, first] on."""
    cdef Vec[float] sums[ROWS * VECTORS]
    cdef Vec[float] lengths
    cdef const float* a = left.values + top
    cdef const float* b = right.values + first
    cdef Py_ssize_t i, v, step = lanes(b)
    cdef float* out
    for i in range(ROWS):
        for v in range(VECTORS):
            sums[i * VECTORS + v] = splat(-left.surplus[top + i]) - load(&right.surplus[first + v * step])
    for i in range(depth // 3):
        prefetch(<const char*>(square + top * SIDE) + i * CACHE_LINE)
        add_pair(a, b, &sums[0])
        add_single(a + 2 * SIDE, b + 2 * SIDE, &sums[0])
        a += 3 * SIDE
        b += 3 * SIDE
    for i in range(depth % 3):
        add_single(a + i * SIDE, b + i * SIDE, &sums[0])
    for i in range(ROWS):
        for v in range(VECTORS):
            out = square + (top + i) * SIDE + first + v * step
            lengths = splat(<float>left.lengths[top + i]) * load(&right.lengths[first + v * step])
            store(out, load(out) + lengths * sums[i * VECTORS + v])


cdef void add_square(const Strip* left, const Strip* right, Py_ssize_t depth, float* square,
                     Ahead* ahead) noexcept nogil:
    """square += left' right, for the values as they were before `balance`."""
    cdef Py_ssize_t tile, group, _, wide = VECTORS * lanes(square)
    for tile in range(SIDE // ROWS):
        if ahead.start >= ahead.stop and ahead.then != NULL:
            ahead[0] = ahead.then[0]
        if ahead.start < ahead.stop:
            for _ in range(FETCHED_LINES):
                prefetch(ahead.start)
                ahead.start += CACHE_LINE
        for group in range(SIDE // wide):
            add_tile(left, tile * ROWS, right, group * wide, depth, square)
