"""A copy of X in 16 bits, with the rows across the lanes, for k-means with short centres.

Measuring every row of it costs about as much as keeping distance bounds up to date, and no row has to be gathered or
transposed. A row is labelled only if rounding cannot account for its nearest centre's lead.

Where the processor multiplies 16-bit integers twice as fast as floats, many centres are rounded to 16 bits as well.
"""

import numpy as np

from fastml._compiled.runtime import has_separate_adders

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, fabs, rint
from libc.stdint cimport int16_t, int32_t, uint16_t, uint32_t

from fastml._compiled.labelling cimport rank
from fastml._compiled.rows cimport RowSubset, Rows, pack_lanes, view_rows, within
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    CACHE_LINE,
    MOST_LANES,
    TILE_VECTORS,
    VECTOR_BYTES,
    Vec,
    absolute,
    absolute_pairs,
    add_pair_products,
    ceil_div,
    greatest,
    lanes,
    less_bits,
    list_bits,
    load,
    maximum,
    prefetch,
    round_up,
    splat,
    store_integers,
    to_floats,
)
from fastml._compiled.tile cimport strip_width

cdef enum:
    PANEL = 64  # rows that share a scale, as in the twin
    ZERO = 32768  # the code for the origin
    REACH = ZERO - 1  # of the codes on either side of it
    FETCHED_CODES = 2048  # between those being read and those being fetched
    QUAD = 4  # rounded centres that are scored at a time
    MOST_STEPS = 65535  # in all columns of a rounded centre, so that its product with a row's codes fits 32 bits
    MOST_ROUNDED_COLUMNS = 128  # as in the twin; the longer the rows, the more of them the rounding leaves in doubt
    ONES = 0x10001  # in both halves of a word

cdef double LARGEST_SCALE = 1e20  # beside the centres; a panel's scores could overflow with more


cdef double compact_panel(const Rows* X, RowSubset rows, const floating* origin, floating* packed,
                          uint16_t* codes) noexcept nogil:
    """Write these rows' codes, and return their scale."""
    cdef Py_ssize_t group, j, line, at, d = X.d, step = lanes(packed)
    cdef floating norms[MOST_LANES]
    cdef const char* following
    cdef Vec[floating] reach = splat(<floating>0)
    for group in range(ceil_div(rows.count, step)):
        following = <const char*>(<const floating*>X.values + (rows.first + PANEL + group * step) * d)
        for line in range(ceil_div(step * d * sizeof(floating), CACHE_LINE)):
            prefetch(following + line * CACHE_LINE)
        pack_lanes(X, within(rows, group * step, step), origin, packed + group * step, PANEL, &norms[0])
        for j in range(d):
            reach = maximum(reach, absolute(load(packed + j * PANEL + group * step)))
    for j in range(d):
        for at in range(rows.count, PANEL):
            packed[j * PANEL + at] = 0
    cdef floating least_scale = FLT_MIN if floating is float else DBL_MIN  # whose inverse is finite
    cdef floating scale = max(<floating>(greatest(reach) / REACH), least_scale)
    cdef Vec[floating] inverse = splat(<floating>(1 / scale)), shift = splat(<floating>(ZERO + 0.5))
    for at in range(d * PANEL // step):
        store_integers(codes + at * step, load(packed + at * step) * inverse + shift)
    return scale


def compact(X, const floating[::1] origin):
    """Codes and scales for a dense X: X[64 p + i, j] - origin[j] is about scales[p] * (codes[p, j, i] - 2**15)."""
    cdef Arena arena = Arena()
    cdef Rows rows
    view_rows(&rows, X, &origin[0], arena.blocks)
    if rows.columns != NULL or len(origin) != rows.d:
        raise ValueError("X must be dense, and match the origin")
    cdef Py_ssize_t panel, panels = ceil_div(rows.n, PANEL), size = rows.d * PANEL
    cdef uint16_t[:, :, ::1] codes = np.empty((panels, rows.d, PANEL), np.uint16)
    cdef double[::1] scales = np.empty(panels)
    cdef int threads = team_size(panels * size, panels)
    cdef floating* packed = <floating*>arena.take(threads * size, sizeof(floating))
    for panel in prange(panels, nogil=True, num_threads=threads, schedule="static"):
        scales[panel] = compact_panel(&rows, within(RowSubset(NULL, 0, rows.n), panel * PANEL, PANEL), &origin[0],
                                      packed + threadid() * size, &codes[panel, 0, 0])
    return codes.base, scales.base


cdef int view_compact(Compact* compact, const uint16_t[:, :, ::1] codes, const double[::1] scales, Py_ssize_t n,
                      const floating[::1] origin, const floating[:, ::1] centers, Arena arena) except -1:
    cdef Py_ssize_t i, j, k = centers.shape[0], d = centers.shape[1], pairs = ceil_div(k, 2)
    if not (len(codes) == len(scales) == ceil_div(n, PANEL) and codes.shape[1] == len(origin) == d
            and codes.shape[2] == PANEL):
        raise ValueError("the codes, scales and origin must match X")
    cdef float* staged = <float*>arena.zeros(2 * pairs * d + round_up(k, QUAD), sizeof(float))
    cdef float* half_norms = staged + 2 * pairs * d
    cdef double value, squares, length, longest = 0, unit = DBL_MIN
    for i in range(k):
        for j in range(d):
            unit = max(unit, fabs(<double>centers[i, j] - origin[j]))
    for i in range(k, round_up(k, QUAD)):
        half_norms[i] = INFINITY
    for i in range(k):
        squares = 0
        length = 0
        for j in range(d):
            value = (<double>centers[i, j] - origin[j]) / unit
            staged[(i // 2 * d + j) * 2 + i % 2] = value
            squares += value * value
            length += fabs(value)
        half_norms[i] = squares / 2
        longest = max(longest, length)
    # In either score, each code is off by half a step, and by the roundings of coding, decoding and the sum.
    cdef double gap_error = longest * (1 + REACH * FLT_EPSILON * (d + 12))
    compact[0] = Compact(&codes[0, 0, 0], &scales[0], d, pairs, staged, half_norms, 1 / unit, longest, gap_error,
                         NULL, 0)
    return 0


def can_round(Py_ssize_t d):
    """Whether centres of d columns are rounded to 16 bits too. It pays only if sums leave the multipliers free."""
    return VECTOR_BYTES == 64 and has_separate_adders() and d <= MOST_ROUNDED_COLUMNS


cdef int round_centers(Compact* compact, Arena arena) except -1:
    """Round the centres to 16 bits too if `can_round`, so that the scores come from products of integers."""
    cdef Py_ssize_t i, j, d = compact.d, words = ceil_div(d, 2)
    if not can_round(d):
        return 0
    cdef int16_t* codes = <int16_t*>arena.zeros(round_up(2 * compact.pairs, QUAD) * words, sizeof(int32_t))
    cdef double code, scale = max(compact.longest / (MOST_STEPS - d), 1.0 / REACH)
    for i in range(2 * compact.pairs):
        for j in range(d):
            code = rint(compact.centers[(i // 2 * d + j) * 2 + i % 2] / scale)
            codes[((i // QUAD * words + j // 2) * QUAD + i % QUAD) * 2 + j % 2] = <int16_t>code
    compact.quads = <const int32_t*>codes
    compact.center_scale = scale
    return 0


cdef inline void decode(const uint16_t* codes, Py_ssize_t d, float scale, float* values) noexcept nogil:
    """One strip of a panel. The compiler makes vectors of the inner loop."""
    cdef Py_ssize_t i, j, wide = strip_width(values)
    for j in range(d):
        prefetch(codes + j * PANEL + FETCHED_CODES)
        prefetch(codes + j * PANEL + FETCHED_CODES + PANEL // 2)
        for i in range(wide):
            values[j * wide + i] = scale * <float>(<int32_t>codes[j * PANEL + i] - <int32_t>ZERO)


cdef inline void clear_ranks(Vec[float]* best, Vec[float]* second, Vec[float]* label) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(TILE_VECTORS):
        best[v] = second[v] = splat(<float>INFINITY)
        label[v] = splat(<float>0)


cdef inline void rank_strip(const Compact* compact, const float* values, Vec[float]* best, Vec[float]* second,
                            Vec[float]* label) noexcept nogil:
    """`rank` a strip of rows' scores |c|^2 / 2 - x.c, for two centres at a time."""
    cdef Vec[float] scores[8]
    cdef Vec[float] column, place = splat(<float>0)
    cdef const float* centers = compact.centers
    cdef Py_ssize_t pair, i, j, v, step = lanes(values), wide = strip_width(values)
    clear_ranks(best, second, label)
    for pair in range(compact.pairs):
        for i in range(2):
            for v in range(TILE_VECTORS):
                scores[i * TILE_VECTORS + v] = splat(compact.half_norms[2 * pair + i])
        for j in range(compact.d):
            for v in range(TILE_VECTORS):
                column = load(values + j * wide + v * step)
                for i in range(2):
                    scores[i * TILE_VECTORS + v] = scores[i * TILE_VECTORS + v] - column * splat(<float>centers[i])
            centers += 2
        for i in range(2):
            for v in range(TILE_VECTORS):
                rank(values, scores[i * TILE_VECTORS + v], place, best + v, second + v, label + v)
            place = place + splat(<float>1)


cdef inline void pair_columns(const uint16_t* codes, Py_ssize_t d, int32_t* words) noexcept nogil:
    """One strip of a panel as signed codes, two columns to a word. An odd last column is paired with itself."""
    cdef Py_ssize_t i, j, wide = strip_width(<float*>NULL)
    cdef const uint16_t* low
    cdef const uint16_t* high
    for j in range(ceil_div(d, 2)):
        low = codes + 2 * j * PANEL
        high = codes + min(2 * j + 1, d - 1) * PANEL
        for i in range(4):
            prefetch(low + FETCHED_CODES + i * PANEL // 2)
        for i in range(wide):
            words[j * wide + i] = <uint32_t>(high[i] ^ ZERO) << 16 | <uint32_t>(low[i] ^ ZERO)


cdef inline Vec[float] code_lengths(const int32_t* words, Py_ssize_t d) noexcept nogil:
    """The 1-norms of a vector of paired rows, or a little more."""
    cdef Vec[int32_t] lengths = splat(<int32_t>0)
    cdef Py_ssize_t j, wide = strip_width(<float*>NULL)
    for j in range(ceil_div(d, 2)):
        lengths = add_pair_products(lengths, absolute_pairs(load(words + j * wide)), splat(<int32_t>ONES))
    return to_floats(lengths)


cdef inline void rank_paired_strip(const Compact* compact, const int32_t* words, float scale, Vec[float]* best,
                                   Vec[float]* second, Vec[float]* label) noexcept nogil:
    """`rank_strip` by the rounded centres. `scale` is what one step of a product stands for."""
    cdef Vec[int32_t] sums[QUAD * 4]
    cdef Vec[int32_t] columns
    cdef Vec[float] score, place = splat(<float>0)
    cdef const int32_t* centers = compact.quads
    cdef Py_ssize_t quad, i, j, v, step = lanes(words), wide = TILE_VECTORS * step
    clear_ranks(best, second, label)
    for quad in range(ceil_div(2 * compact.pairs, QUAD)):
        for i in range(QUAD * TILE_VECTORS):
            sums[i] = splat(<int32_t>0)
        for j in range(ceil_div(compact.d, 2)):
            for v in range(TILE_VECTORS):
                columns = load(words + j * wide + v * step)
                for i in range(QUAD):
                    sums[v * QUAD + i] = add_pair_products(sums[v * QUAD + i], columns, splat(<int32_t>centers[i]))
            centers += QUAD
        for i in range(QUAD):
            for v in range(TILE_VECTORS):
                score = splat(compact.half_norms[quad * QUAD + i]) - splat(scale) * to_floats(sums[v * QUAD + i])
                rank(compact.half_norms, score, place, best + v, second + v, label + v)
            place = place + splat(<float>1)


cdef inline Py_ssize_t label_strips(bint rounded, const Compact* compact, Py_ssize_t start, Py_ssize_t stop,
                                    int32_t* labels, Py_ssize_t* doubtful, float* scratch) noexcept nogil:
    """`rounded` is a constant, so that each route has the registers to itself."""
    cdef Vec[float] best[4]
    cdef Vec[float] second[4]
    cdef Vec[float] label[4]
    cdef Vec[float] margin, lead
    cdef Py_ssize_t v, row, count = 0, d = compact.d, step = lanes(scratch), wide = strip_width(scratch)
    cdef double scale, norm_error = FLT_EPSILON * d * (d + 4)  # a half norm is at most d / 2
    cdef const uint16_t* codes
    cdef int32_t* words = <int32_t*>scratch
    cdef unsigned unclear
    while start + wide <= stop:
        scale = compact.scales[start // PANEL] * compact.per_unit
        margin = splat(<float>(scale * compact.gap_error + norm_error if scale < LARGEST_SCALE else INFINITY))
        scale = min(scale, LARGEST_SCALE)
        codes = compact.codes + start // PANEL * PANEL * d + start % PANEL
        if rounded:
            pair_columns(codes, d, words)
            rank_paired_strip(compact, words, scale * compact.center_scale, &best[0], &second[0], &label[0])
        else:
            decode(codes, d, scale, scratch)
            rank_strip(compact, scratch, &best[0], &second[0], &label[0])
        for v in range(TILE_VECTORS):
            store_integers(labels + start, label[v])
            lead = second[v] - best[v]
            if rounded:  # in either score, each column of the centre is off by half a step
                lead = lead - splat(<float>(scale * compact.center_scale)) * code_lengths(words + v * step, d)
            unclear = ~less_bits(margin, lead) & ((1 << step) - 1)
            if unclear:
                count += list_bits(unclear, start, doubtful + count)
            start += step
    for row in range(start, stop):  # too few for a strip
        doubtful[count] = row
        count += 1
    return count


cdef Py_ssize_t label_compact_rows(const Compact* compact, Py_ssize_t start, Py_ssize_t stop, int32_t* labels,
                                   Py_ssize_t* doubtful, float* scratch) noexcept nogil:
    """Label the rows from the start of a panel on, and list those left in doubt. `scratch` holds one strip."""
    return label_strips(False, compact, start, stop, labels, doubtful, scratch)


cdef Py_ssize_t label_rounded_rows(const Compact* compact, Py_ssize_t start, Py_ssize_t stop, int32_t* labels,
                                   Py_ssize_t* doubtful, float* scratch) noexcept nogil:
    """`label_compact_rows` by the centres that `round_centers` made."""
    return label_strips(True, compact, start, stop, labels, doubtful, scratch)
