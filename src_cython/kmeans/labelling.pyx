"""Rows measured against every centre, a panel at a time in the register tile, which labels them and sets their bounds.

Near ties are settled by direct differences.
"""

from cython cimport floating
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._compiled.rows cimport (
    RowSubset,
    Rows,
    chosen,
    find_origin,
    pack_lanes,
    sparse_product,
    stage_rows,
    view_rows,
)
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
    CACHE_LINE,
    MOST_LANES,
    Vec,
    ceil_div,
    if_less,
    lanes,
    less_bits,
    load,
    load_double,
    lowest_bit,
    maximum,
    minimum,
    padded,
    prefetch,
    splat,
    square_root,
    store,
    stride_of,
    total,
)
from fastml._compiled.tile cimport Ahead, by_rows, copy_transposed, multiply, strip_width

cdef enum:
    SPARE_LINES = 256  # of the next panel, fetched at once when the centres are too few for the tile to do it
    GRID = 8  # centres whose running minima stay in registers
    ALIKE_TERMS = 1024  # of a sum may all round the same way, as equal columns do; more are taken to round at random
    TIED_SHARE = 16  # when bytes leave one centre in so many tied, exact products are quicker


cdef double squared_length(const floating* values, Py_ssize_t count) noexcept nogil:
    """In float64, whatever the values are."""
    cdef Py_ssize_t j, step = lanes(<double*>NULL)
    cdef Vec[double] squares = splat(<double>0)
    for j in range(count // step):
        squares = squares + load_double(values + j * step) * load_double(values + j * step)
    cdef double length = total(squares)
    for j in range(count - count % step, count):
        length += <double>values[j] * values[j]
    return length


cdef int prepare(Search* search, X, const floating[:, ::1] centers, Arena arena) except -1:
    cdef const floating* like = &centers[0, 0]
    cdef Py_ssize_t j, column, k = centers.shape[0], d = centers.shape[1]
    view_rows(&search.X, X, like, arena.blocks)
    if search.X.d != d or not 0 < k <= 1 << 24:  # labels travel in the lanes as floats
        raise ValueError("there must be between 1 and 2**24 centres, as wide as X")
    cdef bint sparse = search.X.columns != NULL
    search.centers = Rows(like, NULL, NULL, k, d, d, search.X.single, NULL)
    search.stride = padded(like, k) if sparse else stride_of(like, d)
    cdef double terms = search.X.row_length, roundings = 4 + min(terms, <double>ALIKE_TERMS) / 4 + sqrt(terms) / 2
    search.rounding = (FLT_EPSILON if floating is float else DBL_EPSILON) * roundings
    search.unordered = False
    search.groups = 1
    search.group_size = k
    search.upper = NULL
    search.drift = NULL
    search.fast = NULL
    search.coded = NULL
    search.norms = <double*>arena.zeros(k, sizeof(double))

    cdef floating* origin = <floating*>arena.take(padded(like, d) + padded(like, k), sizeof(floating))
    cdef floating* half_norms = origin + padded(like, d)
    cdef floating* staged = <floating*>arena.zeros((d if sparse else 2 * k) * search.stride, sizeof(floating))
    search.origin = origin
    search.half_norms = half_norms
    search.staged_centers = staged
    if sparse:
        for column in range(d):
            for j in range(k):
                staged[column * search.stride + j] = centers[j, column]
        for j in range(k):
            search.norms[j] = squared_length(&centers[j, 0], d)
    else:
        find_origin(&search.centers, RowSubset(NULL, 0, k), origin)
        stage_rows(&search.centers, RowSubset(NULL, 0, k), origin, staged, search.stride, half_norms)
        # Direct distances read the centres from the second-level cache, where an unaligned load costs double.
        for j in range(k):
            memcpy(staged + (k + j) * search.stride, &centers[j, 0], d * sizeof(floating))
        search.centers = Rows(staged + k * search.stride, NULL, NULL, k, search.stride, d, search.X.single, NULL)
    for j in range(k):
        half_norms[j] = (search.norms[j] if sparse else half_norms[j]) / 2
    return 0


cdef void score_panel(const Search* search, RowSubset rows, floating* norms, floating* scores, floating* scratch,
                      Ahead* ahead) noexcept nogil:
    """scores[j, i] = the product of centre j and row i, with the rows across the lanes."""
    cdef Py_ssize_t i, row, wide = strip_width(scores), k = search.centers.n
    cdef const floating* centers = <const floating*>search.staged_centers
    if search.X.columns != NULL:
        stage_rows(&search.X, rows, scratch, scratch, 0, norms)
        if search.unordered:  # the most that repeated entries can add up to
            for i in range(rows.count):
                row = chosen(rows, i)
                norms[i] *= search.X.starts[row + 1] - search.X.starts[row]
        sparse_product(&search.X, rows, NULL, centers, search.stride, k, scratch, search.stride)
        copy_transposed(scratch, search.stride, rows.count, k, scores, wide)
        return
    pack_lanes(&search.X, rows, <const floating*>search.origin, scratch, wide, norms)
    multiply(k, rows.count, search.X.d, by_rows(centers, search.stride), scratch, wide, scores, wide, False, ahead)


cdef bint break_ties(const Search* search, const Py_ssize_t* rows, unsigned doubtful, const floating* scores,
                     Vec[floating] limits, Py_ssize_t budget, floating* labels) noexcept nogil:
    """Label each doubtful lane with the nearest, by direct differences, of the centres not clearly above its limit.

    Gives up, and returns False, rather than measure more than `budget` distances. Unordered rows get the label -1.
    """
    cdef const floating* half_norms = <const floating*>search.half_norms
    cdef Py_ssize_t i, j, wide = strip_width(scores)
    cdef double found
    cdef double best[MOST_LANES]
    cdef unsigned tied
    for i in range(lanes(scores)):
        best[i] = INFINITY
        if doubtful >> i & 1:
            labels[i] = -1 if search.unordered else 0
    if search.unordered:
        return True
    for j in range(search.centers.n):
        tied = doubtful & ~less_bits(limits, splat(<floating>half_norms[j]) - load(scores + j * wide))
        while tied:
            i = lowest_bit(tied)
            tied &= tied - 1
            budget -= 1
            if budget < 0:
                return False
            found = distance(search, rows[i], j, scores, rows[i])
            if found < best[i]:
                best[i], labels[i] = found, j
    return True


cdef inline void rank_grid(const floating* half_norms, const floating* scores, Py_ssize_t lines, Vec[floating]* first,
                           Vec[floating]* runner_up, Vec[floating]* leader) noexcept nogil:
    """`rank` over lines of GRID centres, at two comparisons each.

    The least score is the least of its line and of its column, and the next least is the least of another line or of
    another column. If two tie the label may be neither's, but a tie is settled afresh.
    """
    cdef Vec[floating] columns[GRID]
    cdef Vec[floating] score, lowest, far = splat(<floating>INFINITY), place = splat(<floating>0), column = place
    cdef Py_ssize_t line, j, wide = strip_width(scores)
    for j in range(GRID):
        columns[j] = far
    for line in range(lines):
        for j in range(GRID):
            score = splat(<floating>half_norms[line * GRID + j]) - load(scores + (line * GRID + j) * wide)
            columns[j] = minimum(score, columns[j])
            lowest = minimum(score, lowest) if j else score
        rank(scores, lowest, place, first, runner_up, leader)
        place = place + splat(<floating>GRID)
    lowest = far
    for j in range(GRID):
        rank(scores, columns[j], splat(<floating>j), &lowest, runner_up, &column)
    leader[0] = leader[0] + column


cdef bint label_lanes(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, const floating* norms,
                      const floating* radii, const floating* scores, floating* minima) noexcept nogil:
    """Label one vector of rows from their scores |c|^2 / 2 - x.c, and set their bounds.

    Rows that were rounded to bytes have `radii`. If that leaves too many ties, nothing is set, and the result is False.
    """
    cdef const floating* half_norms = <const floating*>search.half_norms
    cdef Py_ssize_t group, j, i, step = lanes(scores), wide = strip_width(scores), groups = search.groups
    cdef Py_ssize_t k = search.centers.n, lines = k // GRID if groups == 1 and k >= 3 * GRID else 0
    cdef Vec[floating] zero = splat(<floating>0), two = splat(<floating>2), far = splat(<floating>INFINITY)
    cdef Vec[floating] best = far, second = far, label = zero, first, runner_up, score, leader, place = zero
    for group in range(groups):
        first, runner_up, leader = far, far, zero
        if lines:
            rank_grid(half_norms, scores, lines, &first, &runner_up, &leader)
            place = splat(<floating>(lines * GRID))
        for j in range(group * search.group_size + lines * GRID, min(k, (group + 1) * search.group_size)):
            rank(scores, splat(<floating>half_norms[j]) - load(scores + j * wide), place, &first, &runner_up, &leader)
            place = place + splat(<floating>1)
        store(minima + 2 * group * step, first)
        store(minima + (2 * group + 1) * step, runner_up)
        label = if_less(first, best, leader, label)
        second = minimum(minimum(maximum(first, best), runner_up), second)
        best = minimum(first, best)

    # A centre at distance r from x has |c|^2 <= 2|x|^2 + 2r^2, which bounds the error of a score.
    cdef Vec[floating] norm = load(norms), rounding = splat(<floating>search.rounding)
    cdef Vec[floating] error = rounding * (splat(<floating>3) * norm + two * maximum(zero, norm + two * best))
    cdef Vec[floating] limit = best + error  # no centre with a higher score can be the nearest
    cdef Vec[floating] upper = square_root(norm + two * limit), slack = zero
    cdef Py_ssize_t budget = count * k
    if radii != NULL:
        slack = load(radii) + splat(<floating>search.radius)
        upper = upper + slack
        limit = limit + two * slack * upper  # the score at a distance of upper + slack
        budget = step * (2 + k // TIED_SHARE)
    cdef unsigned doubtful = ~less_bits(limit, second) & ((1 << count) - 1)
    cdef floating labels[MOST_LANES]
    cdef floating bounds[MOST_LANES]
    store(labels, label)
    if doubtful and not break_ties(search, rows, doubtful, scores, limit, budget, &labels[0]):
        return False
    for i in range(count):
        search.labels[rows[i]] = <int32_t>labels[i]
    if search.upper == NULL:
        return True

    store(bounds, upper)
    for i in range(count):
        (<floating*>search.upper)[rows[i]] = bounds[i]
    for group in range(groups):
        first = load(minima + 2 * group * step)
        # Leave out the row's own centre, unless a near tie hides which that is.
        score = if_less(best, first, first, if_less(limit, second, load(minima + (2 * group + 1) * step), first))
        store(bounds, lower_bound_of(search, norm, score, scores) - slack)
        for i in range(count):
            (<floating*>search.lower)[rows[i] * groups + group] = bounds[i]
    return True


cdef void label_rows(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, floating* scratch) noexcept nogil:
    """Measure the rows against every centre."""
    cdef Py_ssize_t panel, line, group, first, size, wide = strip_width(scratch), step = lanes(scratch)
    cdef Ahead ahead
    cdef floating* scores = scratch + wide
    cdef floating* rest = scores + search.centers.n * wide
    for panel in range(ceil_div(count, wide)):
        size = min(wide, count - panel * wide)
        ahead = rows_ahead(search, rows + (panel + 1) * wide, min(wide, count - (panel + 1) * wide), scratch)
        score_panel(search, RowSubset(rows, panel * wide, size), scratch, scores, rest, &ahead)
        for line in range(min(ceil_div(ahead.stop - ahead.start, CACHE_LINE), SPARE_LINES)):
            prefetch(ahead.start + line * CACHE_LINE)
        for group in range(ceil_div(size, step)):
            first = group * step
            label_lanes(search, rows + panel * wide + first, min(step, size - first), scratch + first,
                        <const floating*>NULL, scores + first, rest)
