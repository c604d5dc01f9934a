"""Choosing a few hundred variables of the dual, and SMO pair updates among them. dual.pxd states the problem."""

from cython cimport floating
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY, fabs, nextafter
from libcpp.algorithm cimport nth_element

from fastml._compiled.dual cimport Dual, Variables, fall, is_free, rise
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    ceil_div,
    count_up,
    greatest,
    if_less,
    lanes,
    least,
    less_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    padded,
    stride_of,
    rough_reciprocal,
    splat,
    store,
)

cdef double LEAST_CURVATURE = 1e-12  # stands in for one that is zero or negative; a share of small kernel values
cdef double KEPT_SHARE = 0.6  # of a working set, at most: free variables settle only beside each other
cdef double ROUND_GAIN = 0.2  # a round ends at this share of its first gap: the other variables have gone stale by then
cdef double ROUGH_GAIN = 0.4  # the same far from the optimum, where later rounds would undo finer work
cdef double UNSETTLED_SHARE = 0.8  # of the active variables: while more can gain, the optimum is far
cdef Py_ssize_t PART_SETS = 3  # newcomers are then chosen from a part that would fill so many working sets
cdef double OVERSHOOT = 0.7  # of a step between two equal rows; with more, the steps themselves oscillate
cdef double ROUGH_OVERSHOOT = 0.9  # of any step far from the optimum, so that more of them end at a bound
cdef Py_ssize_t FEW_VARIABLES = 256  # up to this many, steps are exact: there is little zigzag to save
cdef Py_ssize_t SAMPLE_STEP = 13  # between the variables that set a threshold; a prime, to miss any period in the rows


cdef struct Shortlist:
    # The `wanted` smallest keys offered so far are among the entries; keys from `threshold` up cannot be.
    Candidate* entries
    Py_ssize_t count, wanted
    double threshold


cdef int make_working_set(WorkingSet* ws, Py_ssize_t capacity, Py_ssize_t n, const floating* like,
                          Arena arena) except -1:
    ws.capacity = capacity
    ws.stride = stride_of(like, capacity)
    ws.ids = <Py_ssize_t*>arena.take(3 * capacity, sizeof(Py_ssize_t))
    ws.rows = ws.ids + capacity
    ws.former = ws.ids + 2 * capacity
    ws.vectors = arena.zeros((4 + capacity) * ws.stride, sizeof(floating))
    ws.block = <floating*>ws.vectors + 4 * ws.stride
    ws.candidates = <Candidate*>arena.take(4 * capacity, sizeof(Candidate))
    ws.rises = <double*>arena.take(2 * n + capacity, sizeof(double))
    ws.falls = ws.rises + n
    ws.start = ws.rises + 2 * n
    ws.member = <bint*>arena.take(n, sizeof(bint))
    return 0


cdef void begin_problem(WorkingSet* ws, const Dual* dual) noexcept nogil:
    cdef Py_ssize_t i
    ws.count = ws.kept = ws.turn = 0
    for i in range(dual.n):
        ws.rises[i] = rise(dual, i)
        ws.falls[i] = fall(dual, i)
        ws.member[i] = False


cdef Slopes extreme_slopes(const WorkingSet* ws, const Dual* dual, Variables active) noexcept nogil:
    """`steepest` is NaN if any gradient is not finite."""
    cdef Slopes slopes = Slopes(INFINITY, -INFINITY, 0)
    cdef Py_ssize_t position, i
    cdef double gradient, nan_unless_finite = 0
    for position in range(active.count):
        i = active.ids[position]
        gradient = dual.gradient[i]
        slopes.lowest_rise = min(slopes.lowest_rise, gradient + ws.rises[i])
        slopes.highest_fall = max(slopes.highest_fall, gradient + ws.falls[i])
        slopes.steepest = max(slopes.steepest, fabs(gradient))
        nan_unless_finite += 0 * gradient
    slopes.steepest += nan_unless_finite
    return slopes


cdef void trim(Shortlist* best) noexcept nogil:
    if best.count > best.wanted:
        nth_element(best.entries, best.entries + best.wanted, best.entries + best.count)
        best.count = best.wanted
        best.threshold = best.entries[best.wanted].first


cdef inline void offer(Shortlist* best, double key, Py_ssize_t i) noexcept nogil:
    if key < best.threshold:
        best.entries[best.count].first, best.entries[best.count].second = key, i
        best.count += 1
        if best.count == 2 * best.wanted:
            trim(best)


cdef inline void admit(WorkingSet* ws, const Dual* dual, Py_ssize_t i) noexcept nogil:
    if not ws.member[i] and ws.count < ws.capacity:
        ws.member[i] = True
        ws.ids[ws.count], ws.rows[ws.count] = i, dual.rows[i]
        ws.count += 1


cdef inline Py_ssize_t offer_violators(const WorkingSet* ws, const Dual* dual, Variables active, Py_ssize_t step,
                                       Slopes slopes, Shortlist* rising, Shortlist* falling) noexcept nogil:
    """Shortlist among one of each `step` active variables. Returns how many of those can gain at all."""
    cdef Py_ssize_t position, i, useful = 0, offset = ws.turn
    cdef double up, down
    for position in range(active.count // step):
        i = active.ids[position * step + offset]
        offset = offset + 1 if offset + 1 < step else 0  # a fixed one could fall in with a period in the rows
        up, down = dual.gradient[i] + ws.rises[i], -(dual.gradient[i] + ws.falls[i])
        useful += can_gain(ws, dual, i, slopes)
        if ((up < rising.threshold) | (down < falling.threshold)) and not ws.member[i]:
            offer(rising, up, i)
            offer(falling, down, i)
    trim(rising)
    trim(falling)
    return useful


cdef Py_ssize_t count_parts(const WorkingSet* ws, const Dual* dual, Variables active, Slopes slopes) noexcept nogil:
    """Into how many interleaved parts to split the variables, which then supply the newcomers in turn.

    Far from the optimum, the very worst violators lie together, and moving a few of them satisfies the rest. Those of
    a part are spread wider, so more of them go to their bounds and stay there.
    """
    cdef Py_ssize_t position, useful = 0, count = ceil_div(active.count, SAMPLE_STEP)
    for position in range(count):
        useful += can_gain(ws, dual, active.ids[position * SAMPLE_STEP], slopes)
    return max(1, active.count // (PART_SETS * ws.capacity)) if useful > UNSETTLED_SHARE * count else 1


cdef Py_ssize_t select_members(WorkingSet* ws, const Dual* dual, Variables active, Slopes slopes,
                               bint may_sample) noexcept nogil:
    """Keep the newest free members, up to a share of the set, and fill up with the worst violators from both ends.

    Returns how many of the active variables may be able to gain.
    """
    cdef Py_ssize_t position, i, first, kept = 0, previous = ws.count, useful
    for position in range(previous):
        i = ws.ids[position]
        ws.member[i] = False
        if is_free(dual, i):
            ws.ids[kept], ws.former[kept] = i, position
            kept += 1
    ws.count = ws.kept = 0
    ws.parts = 1
    if active.count <= ws.capacity:
        for position in range(active.count):
            admit(ws, dual, active.ids[position])
        return active.count

    first = max(0, kept - <Py_ssize_t>(KEPT_SHARE * ws.capacity))
    for position in range(first, kept):
        ws.former[ws.count] = ws.former[position]
        admit(ws, dual, ws.ids[position])
    ws.kept = ws.count

    if may_sample and first == 0:  # once the free variables overflow the set, the rough work is over
        ws.parts = count_parts(ws, dual, active, slopes)
    ws.turn = (ws.turn + 1) % ws.parts
    cdef Py_ssize_t wanted = (ws.capacity - ws.count) // 2
    cdef Shortlist rising = Shortlist(ws.candidates, 0, wanted, slopes.highest_fall)
    cdef Shortlist falling = Shortlist(ws.candidates + 2 * ws.capacity, 0, wanted, -slopes.lowest_rise)
    # A sample first lowers the thresholds to where about half as many again as are wanted should pass.
    rising.wanted = falling.wanted = 3 * wanted // (2 * SAMPLE_STEP) + 2
    offer_violators(ws, dual, active, SAMPLE_STEP * ws.parts, slopes, &rising, &falling)
    rising = Shortlist(rising.entries, 0, wanted, min(nextafter(rising.threshold, INFINITY), slopes.highest_fall))
    falling = Shortlist(falling.entries, 0, wanted, min(nextafter(falling.threshold, INFINITY), -slopes.lowest_rise))
    useful = offer_violators(ws, dual, active, ws.parts, slopes, &rising, &falling)
    for position in range(wanted):
        if position < rising.count:
            admit(ws, dual, rising.entries[position].second)
        if position < falling.count:
            admit(ws, dual, falling.entries[position].second)
    return useful if ws.parts == 1 else active.count


cdef Py_ssize_t foresee_moves(WorkingSet* ws, const Dual* dual, Variables active, const Py_ssize_t* slot_of,
                              Py_ssize_t wanted, Py_ssize_t* ids, const floating* like) noexcept nogil:
    """List up to `wanted` variables that have no slot and stayed still in this round, and are nearest to moving.

    Returns how many. Only the members' slopes take in the round's moves as yet.
    """
    cdef Shortlist nearest = Shortlist(ws.candidates, 0, wanted, INFINITY)
    cdef Py_ssize_t position, i
    cdef double slope
    for position in range(ws.count):
        i = ws.ids[position]
        if slot_of[i] < 0 and dual.beta[i] == ws.start[position]:
            slope = (<const floating*>ws.vectors)[position]
            offer(&nearest, min(slope + ws.rises[i], -(slope + ws.falls[i])), i)
    for position in range(active.count):
        i = active.ids[position]
        if slot_of[i] < 0 and not ws.member[i]:
            slope = dual.gradient[i] - ws.middle
            offer(&nearest, min(slope + ws.rises[i], -(slope + ws.falls[i])), i)
    trim(&nearest)
    for position in range(nearest.count):
        ids[position] = nearest.entries[position].second
    return nearest.count


cdef void carry_over(const WorkingSet* ws, floating* block) noexcept nogil:
    """Move the kept members' entries, up to the diagonal, from their former places in the block to their new ones."""
    cdef Py_ssize_t i, j
    cdef const floating* row
    for i in range(ws.kept):
        row = block + ws.former[i] * ws.stride
        for j in range(i + 1):
            block[i * ws.stride + j] = row[ws.former[j]]


cdef inline Py_ssize_t place_of_least(Vec[floating] values, Vec[floating] places, floating smallest) noexcept nogil:
    cdef floating listed[MOST_LANES]
    store(&listed[0], places)
    return <Py_ssize_t>listed[lowest_bit(~less_bits(splat(smallest), values))]


cdef inline double move_pair(Dual* dual, Py_ssize_t up, Py_ssize_t down, double step) noexcept nogil:
    """Raise one coefficient and lower the other by at most `step`, stopping exactly at a bound or at |b|'s kink."""
    cdef double* beta = dual.beta
    cdef double top = 0 if dual.epsilon > 0 and beta[up] < 0 else dual.upper[up]
    cdef double bottom = 0 if dual.epsilon > 0 and beta[down] > 0 else dual.lower[down]
    cdef double room_up = top - beta[up], room_down = beta[down] - bottom
    step = min(step, room_up, room_down)
    beta[up] = top if step == room_up else beta[up] + step
    beta[down] = bottom if step == room_down else beta[down] - step
    return step


cdef inline double overshoot(const WorkingSet* ws, const Dual* dual, double own, double shared) noexcept nogil:
    """By what share a step passes its least point (over-relaxation). Any share under 1 still lowers the objective.

    `own` is the sum of the pair's diagonal entries, and `shared` its kernel value. Steps among alike rows zigzag.
    """
    if ws.parts > 1:
        return ROUGH_OVERSHOOT
    if dual.n <= FEW_VARIABLES or not min(own, shared) > 0:
        return 0
    return OVERSHOOT * min(2 * shared / own, 1)


cdef Py_ssize_t update_pairs(WorkingSet* ws, Dual* dual, const floating* block, double target,
                             Py_ssize_t most) noexcept nogil:
    """SMO among the members, with each partner chosen by second-order gain (Fan, Chen and Lin, 2005).

    Moves dual.beta but not dual.gradient, and returns the number of updates.
    """
    cdef floating* gradient = <floating*>ws.vectors
    cdef floating* rises = gradient + ws.stride
    cdef floating* falls = rises + ws.stride
    cdef floating* diagonal = falls + ws.stride
    cdef Py_ssize_t i, v, at, step = lanes(block), width = padded(block, ws.count), up = 0, down = 0, updates = 0
    # Only differences of slopes matter. Measured from their middle, they keep their digits in float32.
    cdef Slopes first = extreme_slopes(ws, dual, Variables(ws.ids, ws.rows, ws.count))
    cdef double size = 0  # of the kernel's values
    ws.middle = (first.lowest_rise + first.highest_fall) / 2
    cdef double gain = ROUGH_GAIN if ws.parts > 1 else ROUND_GAIN
    cdef double enough = max(target, gain * (first.highest_fall - first.lowest_rise))
    for i in range(width):
        gradient[i] = 0
        rises[i] = INFINITY
        falls[i] = -INFINITY
        diagonal[i] = 0
    for i in range(ws.count):
        at = ws.ids[i]
        ws.start[i] = dual.beta[at]
        gradient[i] = dual.gradient[at] - ws.middle
        diagonal[i] = block[i * ws.stride + i]
        rises[i], falls[i] = ws.rises[at], ws.falls[at]
        size = max(size, <double>diagonal[i])
    if size > 1 or size < (FLT_MIN if sizeof(floating) == sizeof(float) else DBL_MIN):
        size = 1
    cdef Vec[floating] per_size = splat(<floating>(1 / size))

    cdef Vec[floating] zero = splat(<floating>0), best, best_place, place, slope, widest, excess, loss, curvature
    cdef floating lowest, moved = 0
    cdef double own, shared, exact
    while updates < most:
        # Apply the last move to the slopes, and find the cheapest variable to raise.
        best, best_place, place = splat(<floating>INFINITY), zero, count_up(<floating>0)
        for v in range(width // step):
            at = v * step
            slope = load(gradient + at) + splat(moved) * (
                load(block + up * ws.stride + at) - load(block + down * ws.stride + at))
            store(gradient + at, slope)
            slope = slope + load(rises + at)
            best_place = if_less(slope, best, place, best_place)
            best = minimum(slope, best)
            place = place + splat(<floating>step)
        lowest = least(best)
        up = place_of_least(best, best_place, lowest)

        # Find the partner to lower that gains most: excess^2 / curvature.
        best = zero
        best_place = zero
        place = count_up(<floating>0)
        widest = zero
        for v in range(width // step):
            at = v * step
            excess = maximum(load(gradient + at) + load(falls + at) - splat(lowest), zero)
            curvature = splat(diagonal[up]) + load(diagonal + at) - splat(<floating>2) * load(
                block + up * ws.stride + at)
            curvature = maximum(curvature * per_size, splat(<floating>LEAST_CURVATURE))
            loss = zero - excess * excess * rough_reciprocal(curvature)
            widest = maximum(excess, widest)
            best_place = if_less(loss, best, place, best_place)
            best = minimum(loss, best)
            place = place + splat(<floating>step)
        if not (greatest(widest) > enough and least(best) < 0):
            break
        down = place_of_least(best, best_place, least(best))

        own, shared = <double>diagonal[up] + diagonal[down], block[up * ws.stride + down]
        exact = (gradient[down] + falls[down] - lowest) / max(LEAST_CURVATURE * size, own - 2 * shared)
        moved = move_pair(dual, ws.ids[up], ws.ids[down], (1 + overshoot(ws, dual, own, shared)) * exact)
        rises[up], falls[up] = rise(dual, ws.ids[up]), fall(dual, ws.ids[up])
        rises[down], falls[down] = rise(dual, ws.ids[down]), fall(dual, ws.ids[down])
        updates += 1

    for i in range(ws.count):
        at = ws.ids[i]
        ws.rises[at], ws.falls[at] = rise(dual, at), fall(dual, at)
    return updates
