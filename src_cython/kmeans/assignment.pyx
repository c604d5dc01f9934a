"""The nearest centre of every row, exactly, skipping the rows that distance bounds show to be settled.

Each row keeps an upper bound on the distance to its own centre and a lower bound for each group of the others. One
group is Hamerly's method (2010), a group for each centre is Elkan's (2003), and between them lies Yinyang k-means (Ding
and others, 2015). A row whose bounds cross is measured against the few groups in doubt, or else joins a panel that is
measured against all centres in the register tile.

A single lower bound falls by the largest drift, and a few fast centres usually drift ten times as far as the slow rest.
So a row whose bounds cross only on their account is first measured against the fast centres alone.

With many centres and columns, a panel is scored in bytes. That widens its bounds by the rounding, and leaves more near
ties to be settled by direct differences, but gives the same labels.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._compiled.rows cimport (
    RowSubset,
    Rows,
    dense_distance,
    distance_to_point,
    find_origin,
    pack_lanes,
    prefetch_row,
    sparse_product,
    stage_rows,
    view_rows,
)
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.screening cimport Coded, Strip, can_screen, coded_products, encode, make_strips, set_strip
from fastml._compiled.simd cimport (
    CACHE_LINE,
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    count_up,
    if_less,
    lanes,
    least,
    less_bits,
    list_bits,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    padded,
    stride_of,
    prefetch,
    round_up,
    splat,
    square_root,
    store,
    store_first,
)
from fastml._compiled.tile cimport Ahead, ahead_of, by_rows, copy_transposed, multiply, strip_width

cdef enum:
    BLOCK = 1024  # rows screened at a time
    WIDEST = 64  # rows in a panel, at most
    LOOKAHEAD = 2  # rows between the one being measured and the one being fetched
    SPARE_LINES = 256  # of the next panel, fetched at once when the centres are too few for the tile to do it
    MANY_CENTERS = 256  # with one group and fewer centres, tightening a bound costs more than it saves
    GRID = 8  # centres whose running minima stay in registers
    FAST_FROM = 48  # centres; with fewer, packing a row twice costs more than measuring the fast ones first saves
    FAST_SHARE = 8  # one centre in this many counts as fast
    ALIKE_TERMS = 1024  # of a sum may all round the same way, as equal columns do; more are taken to round at random
    CODED_COLUMNS = 128  # with fewer, rounding a row to bytes and settling its ties cost more than the products save
    CODED_CENTERS = 64  # likewise
    CODED_VALUES = 40000  # likewise, in all the centres
    CODED_SPEEDUP = 5  # of a panel that is scored in bytes
    CODED_SPACING = 16  # radii of the rounding between neighbouring centres; with fewer, bounds from bytes skip nothing
    SPACING_PROBES = 8  # centres whose nearest neighbours are found, to judge that
    TIED_SHARE = 16  # when bytes leave one centre in so many tied, exact products are quicker


cdef struct Search:
    Rows X, centers
    const void* origin
    void* staged_centers  # (k, stride) less the origin, or (d, padded k) for a sparse X
    void* half_norms
    double* norms  # of the centres as given, for a sparse X
    Py_ssize_t stride, groups, group_size
    double rounding  # the relative error of a sum of d products
    int32_t* labels
    void* upper  # NULL when no bounds are kept
    void* lower  # (n, groups)
    const void* drift  # how far each centre has moved since the bounds were set
    void* group_drift
    const Search* fast  # the same search among the centres that drifted farthest, or NULL
    const void* fast_labels
    double excess_drift  # the largest drift of any centre, less the largest of a slow one
    const Search* coded  # the same search with the centres rounded to bytes, or NULL
    Coded codes
    double radius  # the most that the rounding moved a centre


cdef inline double distance(const Search* search, Py_ssize_t row, Py_ssize_t center, const floating* like,
                            Py_ssize_t upcoming) noexcept nogil:
    cdef const floating* point = <const floating*>search.centers.values + center * search.centers.d
    return sqrt(distance_to_point(&search.X, row, point, search.norms[center], upcoming))


cdef inline double distance_before(const Search* search, Py_ssize_t row, Py_ssize_t center, const floating* like,
                                   Py_ssize_t following) noexcept nogil:
    """`distance`, while the following centre is fetched: many long ones do not fit the second-level cache."""
    cdef const floating* centers = <const floating*>search.centers.values
    if search.X.columns != NULL:
        return distance(search, row, center, like, row)
    return sqrt(dense_distance(<const floating*>search.X.values + row * search.X.d, centers + center * search.centers.d,
                               search.X.d, centers + following * search.centers.d))


cdef void score_panel(const Search* search, RowSubset rows, floating* norms, floating* scores, floating* scratch,
                      Ahead* ahead) noexcept nogil:
    """scores[j, i] = the product of centre j and row i, with the rows across the lanes."""
    cdef Py_ssize_t wide = strip_width(scores), k = search.centers.n
    cdef const floating* centers = <const floating*>search.staged_centers
    if search.X.columns != NULL:
        stage_rows(&search.X, rows, scratch, scratch, 0, norms)
        sparse_product(&search.X, rows, NULL, centers, search.stride, k, scratch, search.stride)
        copy_transposed(scratch, search.stride, rows.count, k, scores, wide)
        return
    pack_lanes(&search.X, rows, <const floating*>search.origin, scratch, wide, norms)
    multiply(k, rows.count, search.X.d, by_rows(centers, search.stride), scratch, wide, scores, wide, False, ahead)


cdef bint break_ties(const Search* search, const Py_ssize_t* rows, unsigned doubtful, const floating* scores,
                     Vec[floating] limits, Py_ssize_t budget, floating* labels) noexcept nogil:
    """Label each doubtful lane with the nearest, by direct differences, of the centres not clearly above its limit.

    Gives up, and returns False, rather than measure more than `budget` distances.
    """
    cdef const floating* half_norms = <const floating*>search.half_norms
    cdef Py_ssize_t i, j, wide = strip_width(scores)
    cdef double found
    cdef double best[MOST_LANES]
    cdef unsigned tied
    for i in range(lanes(scores)):
        best[i] = INFINITY
        if doubtful >> i & 1:
            labels[i] = 0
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


cdef inline Vec[floating] lower_bound_of(const Search* search, Vec[floating] norm, Vec[floating] score,
                                         const floating* like) noexcept nogil:
    """A lower bound on the distance that gave this score."""
    cdef Vec[floating] two = splat(<floating>2)
    cdef Vec[floating] rounding = splat(<floating>(2 * search.rounding))  # a squared distance is twice a score
    score = (norm + two * score) * (splat(<floating>1) - two * rounding) - splat(<floating>3) * rounding * norm
    return square_root(maximum(score, splat(<floating>0)))


cdef inline void rank(const floating* like, Vec[floating] score, Vec[floating] place, Vec[floating]* first,
                      Vec[floating]* runner_up, Vec[floating]* leader) noexcept nogil:
    """Update each lane's least score, its next least, and the centre that has the least."""
    leader[0] = if_less(score, first[0], place, leader[0])
    runner_up[0] = minimum(maximum(score, first[0]), runner_up[0])
    first[0] = minimum(score, first[0])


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


cdef inline Ahead rows_ahead(const Search* search, const Py_ssize_t* rows, Py_ssize_t count,
                             const floating* like) noexcept nogil:
    """The next panel's rows, with those between them; or if they are far apart, nothing but a hint for each."""
    cdef const floating* X = <const floating*>search.X.values
    cdef Py_ssize_t i, d = search.X.d
    if count > 0 and search.X.columns == NULL:
        if 0 <= rows[count - 1] - rows[0] < 2 * count:
            return ahead_of(X + rows[0] * d, (rows[count - 1] + 1 - rows[0]) * d, NULL)
        for i in range(count):
            prefetch_row(X + rows[i] * d, d - 1)
    return Ahead(NULL, NULL, NULL)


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


cdef Py_ssize_t label_coded_rows(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, Strip* strip,
                                 floating* scores) noexcept nogil:
    """`label_rows` in bytes. Returns how many rows it labelled: all, unless it met too many ties."""
    cdef Py_ssize_t vector, first, lane, k = search.centers.n, wide = strip_width(scores), step = lanes(scores)
    for vector in range(ceil_div(count, step)):
        first = vector * step
        lane = first % wide
        if lane == 0:  # a panel's scores serve several vectors of rows
            set_strip(strip, &search.X, RowSubset(rows, first, min(wide, count - first)),
                      <const floating*>search.origin)
            coded_products(&search.codes, 0, k, strip, scores)
        if not label_lanes(search, rows + first, min(step, count - first), <const floating*>strip.rows.norms + lane,
                           <const floating*>strip.rows.radii + lane, scores + lane, scores + k * wide):
            return first
    return count


cdef Py_ssize_t tighten_lower_bounds(const Search* search, Py_ssize_t* rows, Py_ssize_t count,
                                     floating* scratch) noexcept nogil:
    """Raise each row's lower bound on the distance to any centre but its own, by measuring only the fast centres.

    `screen` lowered the bound by the largest drift. For the slow centres that was too much by `excess_drift`, so
    lower + excess_drift still bounds the distance to them. The new bound is the lesser of that and the distance to the
    nearest fast centre. Returns how many rows are left in `rows`: those whose bounds still cross.
    """
    cdef Py_ssize_t clear_of_slow[BLOCK]  # rows whose upper bound is below their lower bound for the slow centres
    cdef floating own_labels[MOST_LANES]
    cdef floating fast_lower[MOST_LANES]  # on each row's distance to the fast centres, other than its own
    cdef Py_ssize_t i, j, row, vector, first, size, cleared = 0, left = 0, wide = strip_width(scratch)
    cdef Py_ssize_t step = lanes(scratch)
    cdef const floating* upper = <const floating*>search.upper
    cdef const floating* half_norms = <const floating*>search.fast.half_norms
    cdef const floating* labels = <const floating*>search.fast_labels
    cdef floating* lower = <floating*>search.lower
    cdef floating* scores = scratch + wide
    cdef floating excess_drift = search.excess_drift, down = 1 - search.rounding
    cdef Vec[floating] own, best, score, far = splat(<floating>INFINITY)
    cdef Ahead ahead
    cdef bint is_clear

    # A row that a slow centre may have come nearest to must meet every centre anyway. Partition without branches.
    for i in range(count):
        row = clear_of_slow[cleared] = rows[left] = rows[i]
        is_clear = upper[row] < lower[row] + excess_drift
        cleared += is_clear
        left += 1 - is_clear

    for vector in range(ceil_div(cleared, step)):
        first = vector * step
        size = min(step, cleared - first)
        if first % wide == 0:  # a panel's scores serve several vectors of rows
            ahead = rows_ahead(search, &clear_of_slow[0] + first + wide, min(wide, cleared - first - wide), scratch)
            score_panel(search.fast, RowSubset(&clear_of_slow[0], first, min(wide, cleared - first)), scratch, scores,
                        scores + search.centers.n * wide, &ahead)

        # Find the nearest fast centre, leaving out the row's own, which the lower bound does not cover.
        for i in range(step):
            own_labels[i] = search.labels[clear_of_slow[first + min(i, size - 1)]]
        own = load(&own_labels[0])
        best = far
        for j in range(search.fast.centers.n):
            score = splat(<floating>half_norms[j]) - load(scores + j * wide + first % wide)
            best = minimum(best, if_less(absolute(own - splat(<floating>labels[j])), splat(<floating>1), far, score))
        store(&fast_lower[0], lower_bound_of(search, load(scratch + first % wide), best, scratch))

        # Join the bounds for the fast and the slow centres, and keep the rows that are still in doubt.
        for i in range(size):
            row = rows[left] = clear_of_slow[first + i]
            lower[row] = min(fast_lower[i], (lower[row] + excess_drift) * down)
            left += not upper[row] < lower[row]
    return left


cdef Py_ssize_t screen(const Search* search, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* unsettled,
                       floating* upper) noexcept nogil:
    """Loosen the bounds by the centres' drift, and list the rows whose bounds now cross."""
    cdef floating* lower = <floating*>search.lower
    cdef const floating* drift = <const floating*>search.drift
    cdef const floating* group_drift = <const floating*>search.group_drift
    cdef floating epsilon = FLT_EPSILON if floating is float else DBL_EPSILON
    cdef floating up = 1 + 2 * epsilon, down = 1 - 2 * epsilon, bound, own
    cdef Py_ssize_t row, j, first = 0, count = 0, groups = search.groups, step = lanes(upper), whole = groups // step
    cdef Py_ssize_t rest = groups - whole * step
    cdef Vec[floating] upper_bounds, lowest, bounds
    cdef Vec[floating] beyond = if_less(count_up(<floating>0), splat(<floating>rest), splat(<floating>0),
                                        splat(<floating>INFINITY))
    cdef floating* row_bounds
    cdef const int32_t* labels = search.labels
    cdef floating own_drift[BLOCK]
    if groups == 1:  # with one lower bound for each row, the rows go across the lanes
        for row in range(start, stop):
            own_drift[row - start] = drift[labels[row]]
        while start + step <= stop:
            upper_bounds = (load(upper + start) + load(&own_drift[first])) * splat(up)
            bounds = load(lower + start) * splat(down) - splat(<floating>group_drift[0])
            store(upper + start, upper_bounds)
            store(lower + start, bounds)
            count += list_bits(~less_bits(upper_bounds, bounds) & ((1 << step) - 1), start, unsettled + count)
            start += step
            first += step
    for row in range(start, stop):  # otherwise, and for the last few rows, the groups do
        own = upper[row] = (upper[row] + drift[labels[row]]) * up
        row_bounds = lower + row * groups
        lowest = splat(<floating>INFINITY)
        for j in range(whole):
            bounds = load(row_bounds + j * step) * splat(down) - load(group_drift + j * step)
            store(row_bounds + j * step, bounds)
            lowest = minimum(lowest, bounds)
        if rest:
            bounds = load_first(row_bounds + whole * step, rest) * splat(down) - load(group_drift + whole * step)
            store_first(row_bounds + whole * step, bounds, rest)
            lowest = minimum(lowest, bounds + beyond)
        bound = least(lowest)
        unsettled[count] = row
        count += not own < bound
    return count


cdef bint settle_directly(const Search* search, Py_ssize_t row, floating* lower, Py_ssize_t* doubts,
                          Py_ssize_t upcoming) noexcept nogil:
    """Tighten the row's upper bound and measure the groups still in doubt, unless the tile would do it sooner."""
    cdef Py_ssize_t group, i, j, stop, following, count = 0, own = search.labels[row], label = own, step = lanes(lower)
    cdef double up = 1 + search.rounding, down = 1 - search.rounding
    cdef double own_distance = distance(search, row, own, lower, upcoming), best = own_distance, found
    cdef floating upper = own_distance * up
    cdef unsigned crossed
    for j in range(ceil_div(search.groups, step)):
        i = min(step, search.groups - j * step)
        crossed = ~less_bits(splat(upper), load_first(lower + j * step, i)) & ((1 << i) - 1)
        count += list_bits(crossed, j * step, doubts + count)
    # A direct distance reads the centre afresh, so it costs about six of the tile's, and a fixed 20 cycles.
    cdef Py_ssize_t tiled = search.centers.n if search.coded == NULL else search.centers.n // CODED_SPEEDUP
    if count * search.group_size * (6 * search.X.d + 40 * step) > (tiled + 16) * search.X.d:
        return False

    for i in range(count):
        lower[doubts[i]] = INFINITY
    for i in range(count):
        stop = min(search.centers.n, (doubts[i] + 1) * search.group_size)
        for j in range(doubts[i] * search.group_size, stop):
            if j == own:
                continue
            following = j + 1 if j + 1 < stop else doubts[min(i + 1, count - 1)] * search.group_size
            found = distance_before(search, row, j, lower, following)
            group = doubts[i]
            if found < best or (found == best and j < label):
                # The centre that was nearest is now one of the others, so its group's lower bound must cover it.
                found, best = best, found
                group = label // search.group_size
                label = j
            lower[group] = min(lower[group], <floating>(found * down))
    search.labels[row] = label
    (<floating*>search.upper)[row] = best * up
    return True


cdef void assign_block(const Search* search, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* rows, Strip* strip,
                       floating* scratch) noexcept nogil:
    cdef Py_ssize_t i, kept = 0, labelled = 0, count = stop - start
    if search.drift == NULL:
        for i in range(count):
            rows[i] = start + i
    else:
        count = screen(search, start, stop, rows, <floating*>search.upper)
        if search.fast != NULL:
            count = tighten_lower_bounds(search, rows, count, scratch)
        if search.groups > 1 or search.centers.n >= MANY_CENTERS:
            for i in range(count):
                rows[kept] = rows[i]
                kept += not settle_directly(search, rows[i], <floating*>search.lower + rows[i] * search.groups,
                                            rows + BLOCK + MOST_LANES, rows[min(i + LOOKAHEAD, count - 1)])
            count = kept
    if search.coded != NULL:
        labelled = label_coded_rows(search.coded, rows, count, strip, scratch)
    label_rows(search, rows + labelled, count - labelled, scratch)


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
                search.norms[j] += <double>centers[j, column] * centers[j, column]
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


cdef int pick_fast_centers(Search* search, Search* fast, const floating* drift, Arena arena) except -1:
    """Make `fast` the search among the centres that drifted farthest, for `tighten_lower_bounds`."""
    cdef Py_ssize_t j, k = search.centers.n, count = round_up(k // FAST_SHARE, 6), stride = search.stride
    cdef const Py_ssize_t[::1] order = np.argsort([-drift[j] for j in range(k)], kind="stable")
    cdef floating* staged = <floating*>arena.take(count * (stride + 2), sizeof(floating))
    cdef floating* half_norms = staged + count * stride
    for j in range(count):
        memcpy(staged + j * stride, <floating*>search.staged_centers + order[j] * stride, stride * sizeof(floating))
        half_norms[j] = (<floating*>search.half_norms)[order[j]]
        half_norms[count + j] = order[j]
    fast[0] = search[0]
    fast.staged_centers = staged
    fast.half_norms = half_norms
    fast.centers.n = count
    search.fast = fast
    search.fast_labels = half_norms + count
    search.excess_drift = drift[order[0]] * (1 - search.rounding) - drift[order[count]]
    return 0


cdef double center_spacing(const floating* centers, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    """The mean distance from a few of the centres to the next nearest."""
    cdef Py_ssize_t probe, own, j
    cdef double nearest, spacing = 0
    for probe in range(SPACING_PROBES):
        own = probe * k // SPACING_PROBES
        nearest = INFINITY
        for j in range(k):
            if j != own:
                nearest = min(nearest, dense_distance(centers + own * d, centers + j * d, d, centers + (j + 1) * d))
        spacing += sqrt(nearest) / SPACING_PROBES
    return spacing


cdef bint worth_coding(const Search* search) noexcept nogil:
    cdef Py_ssize_t k = search.centers.n, d = search.X.d
    return (can_screen(&search.X) and search.X.n >= 4 * WIDEST
            and d >= CODED_COLUMNS and k >= CODED_CENTERS and k * d >= CODED_VALUES)


cdef int code_centers(Search* search, Search* coded, const floating* centers, Arena arena) except -1:
    """Make `coded` the search among the centres rounded to bytes, and use it if they can still be told apart."""
    cdef Py_ssize_t j, k = search.centers.n, d = search.X.d
    cdef Rows given = Rows(centers, NULL, NULL, k, d, d, search.X.single, NULL)
    cdef floating* half_norms = <floating*>arena.take(k, sizeof(floating))
    coded[0] = search[0]
    encode(&coded.codes, &given, <const floating*>search.origin, arena)
    coded.half_norms = half_norms
    coded.radius = 0
    for j in range(k):
        half_norms[j] = (<const floating*>coded.codes.norms)[j] / 2
        coded.radius = max(coded.radius, <double>(<const floating*>coded.codes.radii)[j])
    if CODED_SPACING * coded.radius < center_spacing(centers, k, d):
        search.coded = coded
    return 0


cdef int run(Search* search, const floating* centers, Arena arena) except -1:
    cdef Py_ssize_t block, n = search.X.n, k = search.centers.n, wide = strip_width(centers)
    cdef double row_cycles = 10 + (k + 16) * (search.X.row_length + 4) / (2 * lanes(centers))
    cdef Search coded
    if worth_coding(search):
        code_centers(search, &coded, centers, arena)
    if search.coded != NULL:
        row_cycles /= CODED_SPEEDUP
    cdef Py_ssize_t size = min(<Py_ssize_t>BLOCK, round_up(<Py_ssize_t>(2e6 / row_cycles) + 1, 4 * WIDEST))
    cdef int threads = team_size(n * row_cycles, ceil_div(n, size))
    cdef Py_ssize_t work = wide * search.stride + 2 * search.groups * lanes(centers)
    cdef Py_ssize_t length = round_up(wide * (1 + k) + work, 16)
    cdef Py_ssize_t listed = round_up(BLOCK + search.groups + 2 * MOST_LANES, 8)
    cdef floating* scratch = <floating*>arena.zeros(threads * length, sizeof(floating))
    cdef Py_ssize_t* rows = <Py_ssize_t*>arena.take(threads * listed, sizeof(Py_ssize_t))
    cdef Strip* strips = make_strips(threads, search.X.d, centers, arena) if search.coded else NULL
    cdef InterruptCheck interrupt = InterruptCheck()
    for block in prange(ceil_div(n, size), nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            assign_block(search, block * size, min(n, (block + 1) * size), rows + threadid() * listed,
                         strips + threadid() if strips else NULL, scratch + threadid() * length)
    return interrupt.check()


def nearest(X, const floating[:, ::1] centers):
    """argmin over j of |X[i] - centers[j]| for each row i; a tie goes to the first."""
    cdef Arena arena = Arena()
    cdef Search search
    prepare(&search, X, centers, arena)
    cdef int32_t[::1] labels = np.empty(search.X.n, np.int32)
    search.labels = &labels[0]
    run(&search, &centers[0, 0], arena)
    return labels.base


def reassign(X, const floating[:, ::1] centers, const floating[::1] drift, int32_t[::1] labels, floating[::1] upper,
             floating[:, ::1] lower):
    """`nearest` into `labels`, with bounds `upper` (n) and `lower` (n, groups) that are kept from call to call.

    `drift` is how far each centre has moved since the last call, or None on the first.
    """
    cdef Arena arena = Arena()
    cdef Search search, fast
    prepare(&search, X, centers, arena)
    cdef Py_ssize_t j, k = centers.shape[0]
    if not len(labels) == len(upper) == len(lower) == search.X.n or (drift is not None and len(drift) != k):
        raise ValueError("the labels and bounds must match X, and the drift the centres")
    search.labels = &labels[0]
    search.upper = &upper[0]
    search.lower = &lower[0, 0]
    search.groups = lower.shape[1]
    search.group_size = ceil_div(k, lower.shape[1])

    cdef floating* own = <floating*>arena.zeros(k + padded(&upper[0], search.groups), sizeof(floating))
    cdef floating* shared = own + k
    if drift is not None:
        for j in range(k):
            own[j] = drift[j] * (1 + search.rounding)
            shared[j // search.group_size] = max(shared[j // search.group_size], own[j])
        search.drift = own
        search.group_drift = shared
        if search.groups == 1 and k >= FAST_FROM and search.X.columns == NULL:
            pick_fast_centers(&search, &fast, own, arena)
    run(&search, &centers[0, 0], arena)
