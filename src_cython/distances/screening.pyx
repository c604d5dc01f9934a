"""Products of rows rounded to bytes, which take a quarter of float32's time and bound the true distances.

Rounding moves each row by a length that is measured, its radius. By the triangle inequality, the distance between two
rounded rows is within the sum of their radii of the true one. The products are sums of integers, and so are exact.
Turning one into a squared distance errs by less than 6 eps (|x|^2 + |y|^2), so sqrt(8 eps) |x| is added to each radius;
what that leaves over covers the rounding of the radius itself, and of a distance by direct differences.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from fastml._compiled.rows cimport RowSubset, Rows, chosen
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    BYTE_TILE_ROWS,
    MOST_LANES,
    TILE_VECTORS,
    Vec,
    absolute,
    byte_tile,
    ceil_div,
    greatest,
    has_byte_products,
    lanes,
    load,
    load_first,
    load_integers,
    maximum,
    prefetch,
    round_up,
    splat,
    store,
    store_integers,
    total,
)
from fastml._compiled.tile cimport copy_transposed, strip_width

cdef enum:
    LARGEST_CODE = 127
    BIAS = 128  # added to a strip's codes, since one factor of a byte product is unsigned
    MOST_COLUMNS = 1 << 14  # so that a float32 lane sums the squares of its codes exactly
    LOOKAHEAD = 2  # rows between the one being rounded and the one being fetched


cdef bint can_screen(const Rows* X) noexcept nogil:
    return has_byte_products() and X.columns == NULL and X.d <= MOST_COLUMNS


cdef int make_room(Coded* coded, Py_ssize_t count, Py_ssize_t d, const floating* like, Arena arena) except -1:
    """For `count` rows, and as many more as a tile or a transposition may read past them."""
    cdef Py_ssize_t spare = BYTE_TILE_ROWS, room = round_up(count + spare, MOST_LANES)
    coded.width = round_up(d, MOST_LANES)
    coded.codes = <int8_t*>arena.take((count + spare) * coded.width, 1)
    memset(coded.codes + count * coded.width, 0, spare * coded.width)
    coded.offsets = <int32_t*>arena.zeros(room, sizeof(int32_t))
    coded.scales = arena.zeros(3 * room, sizeof(floating))
    coded.norms = <floating*>coded.scales + room
    coded.radii = <floating*>coded.norms + room
    return 0


cdef inline Vec[floating] centered(const floating* row, const floating* origin, Py_ssize_t at,
                                   Py_ssize_t d) noexcept nogil:
    """A vector of the row less the origin, with zeros beyond column d."""
    if at + lanes(row) <= d:
        return load(row + at) - load(origin + at)
    return load_first(row + at, max(d - at, 0)) - load_first(origin + at, max(d - at, 0))


cdef inline void encode_row(const Coded* coded, Py_ssize_t place, const Rows* X, Py_ssize_t source,
                            Py_ssize_t upcoming, const floating* origin, floating bias) noexcept nogil:
    """Round row `source` of X into this place, while row `upcoming` is fetched."""
    cdef Py_ssize_t j, d = X.d, step = lanes(origin), vectors = coded.width // step
    cdef const floating* row = <const floating*>X.values + source * d
    cdef const floating* wanted = <const floating*>X.values + upcoming * d
    cdef int8_t* codes = coded.codes + place * coded.width
    cdef floating epsilon = FLT_EPSILON if floating is float else DBL_EPSILON
    cdef floating least_scale = sqrt(FLT_MIN if floating is float else DBL_MIN)  # so that no product underflows
    cdef floating largest_norm = (FLT_MAX if floating is float else DBL_MAX) / 16  # and no sum of them overflows
    cdef Vec[floating] value, code, largest = splat(<floating>0), sums = largest, squares = largest, errors = largest
    cdef Vec[floating] rounder = splat(<floating>(1.5 / epsilon))  # a sum with it keeps no fraction
    for j in range(vectors):
        largest = maximum(absolute(centered(row, origin, j * step, d)), largest)
    cdef floating scale = max(<floating>(greatest(largest) / LARGEST_CODE), least_scale)
    cdef Vec[floating] inverse = splat(<floating>(1 / scale))
    for j in range(vectors):
        prefetch(wanted + j * step)
        value = centered(row, origin, j * step, d) * inverse
        code = (value + rounder) - rounder
        sums = sums + code
        squares = squares + code * code
        errors = errors + (value - code) * (value - code)
        store_integers(codes + j * step, code + splat(bias))

    cdef floating norm = scale * scale * total(squares)
    cdef floating radius = scale * sqrt(total(errors)) + sqrt(8 * epsilon * norm) + least_scale
    cdef bint in_range = norm < largest_norm and radius < INFINITY  # otherwise the row could be anywhere
    coded.offsets[place] = -BIAS * <int32_t>total(sums) if in_range else 0
    (<floating*>coded.scales)[place] = scale if in_range else 0
    (<floating*>coded.norms)[place] = norm if in_range else 0
    (<floating*>coded.radii)[place] = radius if in_range else INFINITY


cdef int encode(Coded* coded, const Rows* X, const floating* origin, Arena arena) except -1:
    """Round all rows of X."""
    cdef Py_ssize_t i
    cdef int threads = team_size(X.n * (40 + X.d / 2.0), X.n)
    make_room(coded, X.n, X.d, origin, arena)
    for i in prange(X.n, nogil=True, num_threads=threads, schedule="static"):
        encode_row(coded, i, X, i, min(i + LOOKAHEAD, X.n - 1), origin, <floating>0)
    return 0


cdef Strip* make_strips(Py_ssize_t count, Py_ssize_t d, const floating* like, Arena arena) except NULL:
    cdef Strip* strips = <Strip*>arena.take(count, sizeof(Strip))
    cdef Py_ssize_t i
    for i in range(count):
        make_room(&strips[i].rows, strip_width(like), d, like, arena)
        strips[i].packed = <uint8_t*>arena.zeros(strip_width(like), strips[i].rows.width)
    return strips


cdef void set_strip(Strip* strip, const Rows* X, RowSubset subset, const floating* origin) noexcept nogil:
    """Round and pack up to a strip's width of rows."""
    cdef Py_ssize_t i, words = strip.rows.width // sizeof(float)
    for i in range(subset.count):
        encode_row(&strip.rows, i, X, chosen(subset, i), chosen(subset, min(i + LOOKAHEAD, subset.count - 1)), origin,
                   <floating>BIAS)
    # Four codes travel together, as the bits of one float.
    copy_transposed(<const float*>strip.rows.codes, words, subset.count, words, <float*>strip.packed,
                    strip_width(origin))


cdef void coded_products(const Coded* coded, Py_ssize_t top, Py_ssize_t count, const Strip* strip,
                         floating* products) noexcept nogil:
    """products[i, j] = the product of rounded row top + i and the strip's row j. Its rows are a strip wide."""
    cdef int32_t sums[BYTE_TILE_ROWS * TILE_VECTORS * MOST_LANES]
    cdef Py_ssize_t tile, first, i, v, step = lanes(products), wide = strip_width(products)
    cdef Vec[floating] scale
    cdef Vec[floating] strip_scales[TILE_VECTORS]
    for v in range(TILE_VECTORS):
        strip_scales[v] = load(<const floating*>strip.rows.scales + v * step)
    for tile in range(ceil_div(count, BYTE_TILE_ROWS)):
        first = top + tile * BYTE_TILE_ROWS
        byte_tile(coded.codes + first * coded.width, coded.offsets + first, strip.packed, coded.width // 4, &sums[0],
                  products)
        for i in range(min(<Py_ssize_t>BYTE_TILE_ROWS, top + count - first)):
            scale = splat(<floating>(<const floating*>coded.scales)[first + i])
            for v in range(TILE_VECTORS):
                store(products + v * step,
                      load_integers(&sums[i * wide + v * step], products) * scale * strip_scales[v])
            products += wide
