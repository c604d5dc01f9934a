"""The working-set solver for a batch of dual problems (dual.pxd) over the rows of one matrix.

A round has four steps: select members, fetch their square block, update pairs among them, and carry the moves to the
gradient. Shrinking sets aside the variables that cannot gain; their gradient catches up, from only the coefficients
that moved meanwhile, before convergence is declared.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from fastml._compiled.dual cimport Dual, Variables, is_free
from fastml._compiled.gram cimport Gram, Kernel, entry_cycles, make_grams, read_kernel
from fastml._compiled.kernel_rows cimport (
    GROUP,
    KernelRows,
    add_fresh_rows,
    add_rows,
    cache_rows,
    make_kernel_rows,
    set_columns,
    spare_lanes,
    square_block,
    would_shorten,
)
from fastml._compiled.pair_table cimport PairTable
from fastml._compiled.rows cimport Rows, view_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, nap, team_size
from fastml._compiled.simd cimport MOST_LANES, ceil_div, flush_denormals, lanes, padded, restore_denormals, round_up
from fastml._compiled.working_set cimport (
    Slopes,
    WorkingSet,
    begin_problem,
    can_gain,
    carry_over,
    extreme_slopes,
    foresee_moves,
    make_working_set,
    select_members,
    update_pairs,
)

cdef double SHRINK_SHARE = 0.8  # shrink when at most this share of the active variables can gain
cdef double BUSY_SHARE = 0.01  # of the members: a sample of which fewer move may lack the variables that matter
cdef double CACHE_FROM = 40  # multiply-adds per kernel value above which reading it back beats recomputing it
cdef double NEAR_BYTES = 2 ** 24  # a kernel matrix this small stays in the processor's cache, and is read twice as fast
cdef double TABLE_REFILL = 2  # what copying a value from the table costs, in readings of a cached one
cdef Py_ssize_t SMALL_PROBLEM = 2000  # with fewer variables, threads do better on a problem each
cdef Py_ssize_t MEMBERS = 256  # in a working set; a larger one takes fewer rounds, but its block must stay in the cache
cdef Py_ssize_t MANY_VARIABLES = 4096  # with more, rounds cost enough to double the set; a table makes that cheap
cdef Py_ssize_t VAST = 8192  # with more variables, doubling it again saves more moves than the block costs
cdef Py_ssize_t ROUND_UPDATES = 20  # the most pair updates in a round, per member

cdef enum:
    MOST_LEVELS = 96  # 0.8 ** 96 of any problem fits one working set


cdef struct Outcome:  # the columns of the result, in the order of fastml._types.arguments.Outcome
    double intercept, kkt_gap, duality_gap, noise, updates


cdef struct Level:
    # After a shrink, ids[:kept] stayed active and ids[kept:count] were set aside.
    Py_ssize_t kept, count, first_saved


cdef struct Solver:
    Dual dual
    WorkingSet ws
    KernelRows source
    double tol, resolution, cache_values
    Py_ssize_t max_updates, updates, rows_asked
    bint shrinking
    double travel, largest_value  # the sum of squared moves, and the largest diagonal entry met
    Py_ssize_t* ids  # the active variables first
    Py_ssize_t* rows
    Py_ssize_t active
    Level levels[MOST_LEVELS]
    int depth
    Py_ssize_t* saved_ids  # the kept variables of each level, with their coefficients at the time
    double* saved_beta
    Py_ssize_t* moved_ids
    Py_ssize_t* moved_rows
    void* steps


cdef int make_solver(Solver* solver, Gram* grams, PairTable table, int threads, Py_ssize_t n, Py_ssize_t members,
                     Py_ssize_t cache_length, const floating* like, Arena arena) except -1:
    cdef Py_ssize_t saved = <Py_ssize_t>(n * SHRINK_SHARE / (1 - SHRINK_SHARE)) + 1
    make_working_set(&solver.ws, members, n, like, arena)
    make_kernel_rows(&solver.source, grams, table, threads, n, members, cache_length, like, arena)
    solver.ids = <Py_ssize_t*>arena.take(4 * n + saved, sizeof(Py_ssize_t))
    solver.rows = solver.ids + n
    solver.moved_ids = solver.ids + 2 * n
    solver.moved_rows = solver.ids + 3 * n
    solver.saved_ids = solver.ids + 4 * n
    solver.saved_beta = <double*>arena.take(saved + n, sizeof(double))
    solver.steps = solver.saved_beta + saved
    return 0


cdef inline Variables variables(const Solver* solver, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return Variables(solver.ids + start, solver.rows + start, stop - start)


cdef inline Py_ssize_t member_limit(Py_ssize_t variables, bint doubled) noexcept nogil:
    if variables > VAST:
        return 4 * MEMBERS
    return 2 * MEMBERS if doubled or variables > MANY_VARIABLES else MEMBERS


cdef void activate(Solver* solver, Py_ssize_t count) noexcept nogil:
    solver.active = count
    solver.rows_asked = 0
    set_columns(&solver.source, variables(solver, 0, count), solver.dual.n)


cdef inline bint has_odd_bits(Py_ssize_t place) noexcept nogil:
    """Of its low byte. The answers balance along consecutive places, and along each lane of a vector of any width."""
    place ^= place >> 4
    place ^= place >> 2
    return (place ^ place >> 1) & 1


cdef void alternate_signs(Solver* solver, floating* steps, Py_ssize_t count) noexcept nogil:
    """Reorder the collected moves so that partial sums stay small. A long run of one sign would lose digits."""
    cdef Py_ssize_t even = 0, odd = 0
    while even < count and odd < count:
        if has_odd_bits(even) | (steps[even] > 0):
            even += 1
        elif (not has_odd_bits(odd)) | (steps[odd] <= 0):
            odd += 1
        else:
            steps[even], steps[odd] = steps[odd], steps[even]
            solver.moved_ids[even], solver.moved_ids[odd] = solver.moved_ids[odd], solver.moved_ids[even]
            solver.moved_rows[even], solver.moved_rows[odd] = solver.moved_rows[odd], solver.moved_rows[even]


cdef Variables collect_moves(Solver* solver, const Py_ssize_t* ids, const double* before, Py_ssize_t count,
                             floating* steps) noexcept nogil:
    """The variables among `ids` that differ from `before` (from zero, without it), and by how much."""
    cdef Py_ssize_t i, moved = 0
    cdef double step
    for i in range(count):
        step = solver.dual.beta[ids[i]] - (before[i] if before != NULL else 0)
        if step != 0:
            solver.moved_ids[moved] = ids[i]
            solver.moved_rows[moved] = solver.dual.rows[ids[i]]
            steps[moved] = step
            moved += 1
    alternate_signs(solver, steps, moved)
    return Variables(solver.moved_ids, solver.moved_rows, moved)


cdef void record_travel(Solver* solver, const floating* steps, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        solver.travel += <double>steps[i] * steps[i]


cdef void shrink(Solver* solver, Slopes slopes) noexcept nogil:
    """Move the variables that can gain, and the members, to the front, and remember their coefficients."""
    cdef Level* level = solver.levels + solver.depth
    cdef Py_ssize_t position, i, kept = 0, dropped = 0
    level.first_saved = (level - 1).first_saved + (level - 1).kept if solver.depth else 0
    for position in range(solver.active):
        i = solver.ids[position]
        if solver.ws.member[i] or can_gain(&solver.ws, &solver.dual, i, slopes):
            solver.ids[kept] = solver.saved_ids[level.first_saved + kept] = i
            solver.saved_beta[level.first_saved + kept] = solver.dual.beta[i]
            kept += 1
        else:
            solver.moved_ids[dropped] = i
            dropped += 1
    memcpy(solver.ids + kept, solver.moved_ids, dropped * sizeof(Py_ssize_t))
    for position in range(solver.active):
        solver.rows[position] = solver.dual.rows[solver.ids[position]]
    level.kept, level.count = kept, solver.active
    solver.depth += 1
    activate(solver, kept)


cdef void unshrink(Solver* solver, floating* steps, InterruptCheck interrupt) noexcept nogil:
    """Bring every gradient up to date and make every variable active."""
    cdef Level level
    cdef Variables moved
    cdef Py_ssize_t i
    while solver.depth:
        solver.depth -= 1
        level = solver.levels[solver.depth]
        moved = collect_moves(solver, solver.saved_ids + level.first_saved, solver.saved_beta + level.first_saved,
                              level.kept, steps)
        add_fresh_rows(&solver.source, moved, steps, variables(solver, level.kept, level.count), solver.dual.gradient,
                       interrupt)
    for i in range(solver.dual.n):
        solver.ids[i], solver.rows[i] = i, solver.dual.rows[i]
    activate(solver, solver.dual.n)


cdef bint worth_shrinking(const Solver* solver, Py_ssize_t useful) noexcept nogil:
    if not solver.shrinking or useful + solver.ws.count > SHRINK_SHARE * solver.active:
        return False
    if not would_shorten(&solver.source, useful + solver.ws.count):
        return False
    # Shrinking empties the cache, so wait until reading rows back has cost more than computing them again would.
    if solver.source.cache == NULL or <double>useful * solver.active > solver.cache_values:
        return True
    cdef double refill = 4 * solver.source.entry_cycles if solver.source.table.values == NULL else TABLE_REFILL
    return solver.rows_asked * (solver.active - useful) > refill * useful * solver.active


cdef void fetch_block(Solver* solver, Variables members, Py_ssize_t known, floating* block,
                      InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t i
    square_block(&solver.source, members, known, block, solver.ws.stride, interrupt)
    for i in range(members.count):
        solver.largest_value = max(solver.largest_value, fabs(block[i * solver.ws.stride + i]))


cdef void add_start(Solver* solver, floating* steps, InterruptCheck interrupt) noexcept nogil:
    """Carry the starting coefficients to the gradient, and to the account of its rounding."""
    cdef Variables moved = collect_moves(solver, solver.ids, NULL, solver.dual.n, steps)
    cdef Py_ssize_t group, first
    add_fresh_rows(&solver.source, moved, steps, variables(solver, 0, solver.dual.n), solver.dual.gradient, interrupt)
    record_travel(solver, steps, moved.count)
    for group in range(ceil_div(moved.count, MOST_LANES)):  # for the diagonal: these variables may never be members
        first = group * MOST_LANES
        fetch_block(solver, Variables(moved.ids + first, moved.rows + first,
                                      min(<Py_ssize_t>MOST_LANES, moved.count - first)),
                    0, <floating*>solver.ws.block, interrupt)


cdef void cache_ahead(Solver* solver, Variables moved, const floating* like, InterruptCheck interrupt) noexcept nogil:
    """Cache the collected moves' rows and, in the lanes that they leave idle, those that may be wanted next."""
    cdef Py_ssize_t i, spare = min(spare_lanes(&solver.source, moved, like), solver.ws.capacity - moved.count)
    if spare == 0:
        return
    spare = foresee_moves(&solver.ws, &solver.dual, variables(solver, 0, solver.active), solver.source.slot_of, spare,
                          solver.moved_ids + moved.count, like)
    for i in range(moved.count, moved.count + spare):
        solver.moved_rows[i] = solver.dual.rows[solver.moved_ids[i]]
    cache_rows(&solver.source, Variables(moved.ids, moved.rows, moved.count + spare), like, interrupt)


cdef Py_ssize_t solve_round(Solver* solver, double target, bint same_members, floating* steps,
                            InterruptCheck interrupt) noexcept nogil:
    """Returns how many variables moved."""
    cdef WorkingSet* ws = &solver.ws
    cdef floating* block = <floating*>ws.block
    if not same_members:
        carry_over(ws, block)
        fetch_block(solver, Variables(ws.ids, ws.rows, ws.count), ws.kept, block, interrupt)
    cdef unsigned previous = flush_denormals()
    solver.updates += update_pairs(ws, &solver.dual, block, target,
                                   min(ROUND_UPDATES * ws.count, solver.max_updates - solver.updates))
    restore_denormals(previous)
    cdef Variables moved = collect_moves(solver, ws.ids, ws.start, ws.count, steps)
    cache_ahead(solver, moved, steps, interrupt)
    add_rows(&solver.source, moved, steps, solver.dual.gradient, interrupt)
    record_travel(solver, steps, moved.count)
    solver.rows_asked += moved.count
    return moved.count


cdef void summarise(const Dual* dual, Slopes slopes, Outcome* outcome) noexcept nogil:
    """The intercept is minus the free variables' common slope; the duality gap sums what each variable could gain."""
    cdef Py_ssize_t i, free = 0
    cdef double level = 0, slope, beta
    for i in range(dual.n):
        if is_free(dual, i):
            level += dual.gradient[i] + (dual.epsilon if dual.beta[i] > 0 else -dual.epsilon)
            free += 1
    if free:
        level /= free
    elif isfinite(slopes.lowest_rise) and isfinite(slopes.highest_fall):
        level = (slopes.lowest_rise + slopes.highest_fall) / 2
    else:
        level = slopes.lowest_rise if isfinite(slopes.lowest_rise) else slopes.highest_fall
    outcome.intercept = -level
    outcome.duality_gap = 0
    for i in range(dual.n):
        slope = dual.gradient[i] - level
        beta = dual.beta[i]
        outcome.duality_gap += slope * beta + dual.epsilon * fabs(beta) - min(
            0, (slope + dual.epsilon) * dual.upper[i], (slope - dual.epsilon) * dual.lower[i])


cdef void solve_problem(Solver* solver, Outcome* outcome, floating* steps, InterruptCheck interrupt) noexcept nogil:
    cdef Dual* dual = &solver.dual
    cdef Slopes slopes
    cdef Py_ssize_t useful, moved
    cdef double gap, target
    cdef bint whole, was_whole = False, stalled = False
    # Sampling saves repeated moves, which cost little if their rows are at hand.
    cdef bint costly = solver.source.table.values == NULL and <double>dual.n * dual.n > solver.cache_values
    cdef bint may_sample = costly
    solver.depth = solver.updates = 0
    solver.travel = solver.largest_value = 0
    begin_problem(&solver.ws, dual)
    unshrink(solver, steps, interrupt)
    add_start(solver, steps, interrupt)

    while not interrupt.stopped():
        slopes = extreme_slopes(&solver.ws, dual, variables(solver, 0, solver.active))
        gap = max(slopes.highest_fall - slopes.lowest_rise, 0) if isfinite(slopes.steepest) else NAN
        # Rounding in the kernel values blurs the gap by about this much. Aim lower by it, if that can be seen.
        outcome.noise = solver.resolution * (solver.largest_value * sqrt(solver.travel) + slopes.steepest)
        outcome.kkt_gap = gap
        outcome.updates = solver.updates
        target = max(solver.tol - outcome.noise, outcome.noise)
        if not gap > target or stalled or solver.updates >= solver.max_updates:
            if solver.depth == 0:
                summarise(dual, slopes, outcome)
                return
            unshrink(solver, steps, interrupt)
            was_whole = stalled = False
            continue

        whole = solver.active <= solver.ws.capacity  # then the members, and their block, stay the same
        useful = select_members(&solver.ws, dual, variables(solver, 0, solver.active), slopes, may_sample)
        if worth_shrinking(solver, useful):
            shrink(solver, slopes)
        moved = solve_round(solver, 0.9 * target, whole and was_whole, steps, interrupt)
        stalled = moved == 0 and solver.ws.parts == 1
        may_sample = costly and (solver.ws.parts == 1 or moved >= BUSY_SHARE * solver.ws.capacity)
        was_whole = whole


cdef struct Batch:
    Dual whole  # the problems' arrays, end to end
    const Py_ssize_t* starts
    Py_ssize_t count
    Outcome* outcomes


cdef void work_through(Solver* solver, const Batch* batch, atomic[Py_ssize_t]* taken, atomic[Py_ssize_t]* finished,
                       bint is_caller, const floating* like, InterruptCheck interrupt) noexcept nogil:
    cdef const Dual* whole = &batch.whole
    cdef Py_ssize_t start, problem = taken.fetch_add(1)
    while problem < batch.count:
        start = batch.starts[problem]
        solver.dual = Dual(batch.starts[problem + 1] - start, whole.rows + start, whole.lower + start,
                           whole.upper + start, whole.beta + start, whole.gradient + start, whole.epsilon)
        if not interrupt.stopped():
            solve_problem(solver, batch.outcomes + problem, <floating*>solver.steps, interrupt)
        finished.fetch_add(1)
        problem = taken.fetch_add(1)
    while is_caller and finished.load() < batch.count and not interrupt.stopped():  # only it can notice Ctrl-C
        nap()


def solve(X, const floating[::1] origin, kernel, problems, settings, report=None,
          const floating[:, ::1] tabled=None):
    """Solve each problem with the kernel matrix of X - origin. Returns beta, the gradient, and a row for each outcome.

    `problems` and `settings` are named tuples of fastml._types. `report(updates, largest gap)` is called now and then.
    `tabled` may hold the squared distances between X's rows for an RBF kernel, or else the products of X - origin.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_rows(&rows, X, &origin[0], arena.blocks)
    cdef const Py_ssize_t[::1] index = problems.rows, starts = problems.starts
    cdef const double[::1] lower = problems.lower, upper = problems.upper
    cdef double[::1] beta = problems.beta.copy(), gradient = problems.linear.copy()
    outcomes = np.zeros((starts.shape[0] - 1, sizeof(Outcome) // sizeof(double)))
    cdef double[:, ::1] table = outcomes
    if origin.shape[0] != rows.d or not (
            starts[table.shape[0]] == len(index) == len(lower) == len(upper) == len(beta) == len(gradient)):
        raise ValueError("the problems' arrays do not match")
    cdef Batch batch = Batch(Dual(0, &index[0], &lower[0], &upper[0], &beta[0], &gradient[0], problems.epsilon),
                             &starts[0], table.shape[0], <Outcome*>&table[0, 0])
    cdef floating* center = <floating*>arena.zeros(padded(&origin[0], rows.d), sizeof(floating))
    memcpy(center, &origin[0], rows.d * sizeof(floating))

    cdef Kernel formula = read_kernel(kernel)
    cdef PairTable pairs = PairTable(NULL, rows.n, formula)
    if tabled is not None:
        if not tabled.shape[0] == tabled.shape[1] == rows.n:
            raise ValueError("the table must have a row and a column for each row of X")
        pairs.values = &tabled[0, 0]
    cdef Py_ssize_t i, n = 0
    cdef double entries = 0, cycles = entry_cycles(formula, &rows, center)
    for i in range(batch.count):
        n = max(n, starts[i + 1] - starts[i])
        entries += <double>(starts[i + 1] - starts[i]) ** 2
    cdef Py_ssize_t stride = round_up(n, MOST_LANES)
    cdef Py_ssize_t members = min(n, member_limit(n, tabled is not None))
    cdef double cache_values = settings.cache_bytes / sizeof(floating)
    cdef double cache_from = CACHE_FROM if <double>n * stride * sizeof(floating) > NEAR_BYTES else CACHE_FROM / 2
    if (tabled is None and cycles * lanes(center) < cache_from) or cache_values < GROUP * stride:
        cache_values = 0

    # Problems run side by side when that balances and each thread's share of the cache is worth having.
    cdef int threads = team_size(cycles * entries, n), teams = min(threads, batch.count)
    if n > SMALL_PROBLEM and entries < 2.0 * threads * n * n:
        teams = 1
    if cache_values and cache_values / teams < max(min(n, 4 * members), GROUP) * stride:
        teams = 1
    if teams > 1:
        threads = teams

    cdef Gram* grams = make_grams(threads, formula, &rows, &rows, center, members, arena)
    cdef Solver* solvers = <Solver*>arena.take(teams, sizeof(Solver))
    for i in range(teams):
        make_solver(solvers + i, grams + i, pairs, threads // teams, n, members,
                    <Py_ssize_t>min(cache_values / teams, <double>n * stride), center, arena)
        solvers[i].tol = settings.tol
        solvers[i].resolution = settings.resolution
        solvers[i].max_updates = settings.max_updates
        solvers[i].shrinking = settings.shrinking
        solvers[i].cache_values = cache_values

    report_progress = report and (lambda: report(int(outcomes[:, 4].sum()), outcomes[:, 1].max()))
    cdef InterruptCheck interrupt = InterruptCheck(report_progress)
    cdef atomic[Py_ssize_t] taken, finished
    taken.store(0)
    finished.store(0)
    if teams == 1:
        with nogil:  # outside any parallel region, so that the solver's own threads come from OpenMP's pool
            work_through(solvers, &batch, &taken, &finished, True, center, interrupt)
    else:
        for i in prange(teams, nogil=True, num_threads=teams):
            work_through(solvers + i, &batch, &taken, &finished, i == 0, center, interrupt)
    interrupt.check()
    return beta.base, gradient.base, outcomes
