"""Distance bounds, which show that most rows cannot have changed their nearest centre.

Each row keeps an upper bound on the distance to its own centre and a lower bound for each group of the others. One
group is Hamerly's method (2010), a group for each centre is Elkan's (2003), and between them lies Yinyang k-means (Ding
and others, 2015). A row whose bounds cross is measured against the few groups in doubt, or else joins a panel that is
measured against all centres in the register tile. Reading a long row from memory costs more than measuring it, so where
each centre has a bound, those about to come into doubt are measured at the same time.

A single lower bound falls by the largest drift, and a few fast centres usually drift ten times as far as the slow rest.
So a row whose bounds cross only on their account is first measured against the fast centres alone.
"""

import numpy as np

from cython cimport floating
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._compiled.labelling cimport BLOCK, CODED_SPEEDUP, Search, distance, lower_bound_of, rows_ahead, score_panel
from fastml._compiled.rows cimport RowSubset, dense_distance
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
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
    minimum,
    round_up,
    splat,
    store,
    store_first,
)
from fastml._compiled.tile cimport Ahead, strip_width

cdef enum:
    FAST_SHARE = 8  # one centre in this many counts as fast
    FORESIGHT = 2  # steps; looking further ahead saves few reads, and sends more rows to the tile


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


cdef inline double distance_before(const Search* search, Py_ssize_t row, Py_ssize_t center, const floating* like,
                                   Py_ssize_t following) noexcept nogil:
    """`distance`, while the following centre is fetched: many long ones do not fit the second-level cache."""
    cdef const floating* centers = <const floating*>search.centers.values
    if search.X.columns != NULL:
        return distance(search, row, center, like, row)
    return sqrt(dense_distance(<const floating*>search.X.values + row * search.X.d, centers + center * search.centers.d,
                               search.X.d, centers + following * search.centers.d))


cdef inline Py_ssize_t list_doubts(const Search* search, const floating* lower, floating upper, Py_ssize_t own,
                                   Py_ssize_t* doubts) noexcept nogil:
    """List the groups whose bounds cross the row's upper bound, or soon will if the centres drift as they just did."""
    cdef const floating* group_drift = <const floating*>search.group_drift
    cdef floating foresight = FORESIGHT if search.group_size == 1 else 0  # larger groups cost too much to measure early
    cdef Py_ssize_t j, size, count = 0, step = lanes(lower)
    cdef Vec[floating] bounds
    upper += foresight * (<const floating*>search.drift)[own]
    for j in range(ceil_div(search.groups, step)):
        size = min(step, search.groups - j * step)
        bounds = load_first(lower + j * step, size) - splat(foresight) * load(group_drift + j * step)
        count += list_bits(~less_bits(splat(upper), bounds) & ((1 << size) - 1), j * step, doubts + count)
    return count


cdef bint settle_directly(const Search* search, Py_ssize_t row, floating* lower, Py_ssize_t* doubts,
                          Py_ssize_t upcoming) noexcept nogil:
    """Tighten the row's upper bound and measure the groups still in doubt, unless the tile would do it sooner."""
    cdef Py_ssize_t group, i, j, stop, following, own = search.labels[row], label = own, step = lanes(lower)
    cdef double up = 1 + search.rounding, down = 1 - search.rounding
    cdef double own_distance = distance(search, row, own, lower, upcoming), best = own_distance, found
    cdef Py_ssize_t count = list_doubts(search, lower, <floating>(own_distance * up), own, doubts)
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
