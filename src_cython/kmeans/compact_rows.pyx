"""A copy of X in 16 bits, with the rows across the lanes, for k-means with few and short centres.

Measuring every row of it costs about as much as keeping distance bounds up to date, and no row has to be gathered or
transposed. A row is labelled only if rounding cannot account for its nearest centre's lead.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint16_t

from fastml._compiled.labelling cimport rank
from fastml._compiled.rows cimport RowSubset, Rows, pack_lanes, view_rows, within
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    CACHE_LINE,
    MOST_LANES,
    TILE_VECTORS,
    Vec,
    absolute,
    ceil_div,
    greatest,
    lanes,
    less_bits,
    list_bits,
    load,
    maximum,
    prefetch,
    splat,
    store_integers,
)
from fastml._compiled.tile cimport strip_width

cdef enum:
    PANEL = 64  # rows that share a scale, as in the twin
    ZERO = 32768  # the code for the origin
    REACH = ZERO - 1  # of the codes on either side of it
    FETCHED_CODES = 2048  # between those being read and those being fetched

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
    cdef float* staged = <float*>arena.zeros(2 * pairs * (d + 1), sizeof(float))
    cdef float* half_norms = staged + 2 * pairs * d
    cdef double value, squares, length, longest = 0, unit = DBL_MIN
    for i in range(k):
        for j in range(d):
            unit = max(unit, fabs(<double>centers[i, j] - origin[j]))
    half_norms[2 * pairs - 1] = INFINITY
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
    compact[0] = Compact(&codes[0, 0, 0], &scales[0], d, pairs, staged, half_norms, 1 / unit, gap_error)
    return 0


cdef inline void decode(const uint16_t* codes, Py_ssize_t d, float scale, float* values) noexcept nogil:
    """One strip of a panel. The compiler makes vectors of the inner loop."""
    cdef Py_ssize_t i, j, wide = strip_width(values)
    for j in range(d):
        prefetch(codes + j * PANEL + FETCHED_CODES)
        prefetch(codes + j * PANEL + FETCHED_CODES + PANEL // 2)
        for i in range(wide):
            values[j * wide + i] = scale * <float>(<int32_t>codes[j * PANEL + i] - <int32_t>ZERO)


cdef inline void rank_strip(const Compact* compact, const float* values, Vec[float]* best, Vec[float]* second,
                            Vec[float]* label) noexcept nogil:
    """`rank` a strip of rows' scores |c|^2 / 2 - x.c, for two centres at a time."""
    cdef Vec[float] scores[8]
    cdef Vec[float] column, place = splat(<float>0)
    cdef const float* centers = compact.centers
    cdef Py_ssize_t pair, i, j, v, step = lanes(values), wide = strip_width(values)
    for v in range(TILE_VECTORS):
        best[v] = second[v] = splat(<float>INFINITY)
        label[v] = place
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


cdef Py_ssize_t label_compact_rows(const Compact* compact, Py_ssize_t start, Py_ssize_t stop, int32_t* labels,
                                   Py_ssize_t* doubtful, float* scratch) noexcept nogil:
    """Label the rows from the start of a panel on, and list those left in doubt. `scratch` holds one strip."""
    cdef Vec[float] best[4]
    cdef Vec[float] second[4]
    cdef Vec[float] label[4]
    cdef Vec[float] margin
    cdef Py_ssize_t v, row, count = 0, d = compact.d, step = lanes(scratch), wide = strip_width(scratch)
    cdef double scale, norm_error = FLT_EPSILON * d * (d + 4)  # a half norm is at most d / 2
    cdef unsigned unclear
    while start + wide <= stop:
        scale = compact.scales[start // PANEL] * compact.per_unit
        margin = splat(<float>(scale * compact.gap_error + norm_error if scale < LARGEST_SCALE else INFINITY))
        decode(compact.codes + start // PANEL * PANEL * d + start % PANEL, d, min(scale, LARGEST_SCALE), scratch)
        rank_strip(compact, scratch, &best[0], &second[0], &label[0])
        for v in range(TILE_VECTORS):
            store_integers(labels + start, label[v])
            unclear = ~less_bits(margin, second[v] - best[v]) & ((1 << step) - 1)
            if unclear:
                count += list_bits(unclear, start, doubtful + count)
            start += step
    for row in range(start, stop):  # too few for a strip
        doubtful[count] = row
        count += 1
    return count
