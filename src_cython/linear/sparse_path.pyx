"""An elastic-net path over sparse columns, whose Gram matrix is sparse too but has a dense Cholesky factor.

Coordinate descent finds the signs, and conjugate gradients solve the linear system that they leave. The preconditioner
is symmetric Gauss-Seidel in Eisenstat's form (1981), which costs no more than the product with the matrix would.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastml._compiled.active_set cimport Costs, Quadratic, costs_of, gap_at, has_kink, is_free, left_to_gain
from fastml._compiled.csr cimport sparse_dot
from fastml._compiled.rows cimport Rows, view_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck
from fastml._compiled.simd cimport add_scaled, dot

cdef enum:
    HEAD = 64  # members whose products with all others are stored densely: the fullest columns meet most of the rest
    MOST_ROUNDS = 50  # of sweeps and a solve, for one penalty; it takes about three
    MOST_SWEEPS = 20  # in a round
    MEMBERS_PER_CHANGE = 16  # sweeps go on while one in so many changes between zero and not
    SPARE_STEPS = 500  # of conjugate gradients for a penalty, beyond one for each member; more lose to a factorisation

cdef double CLOSED_GAP = 1e-9  # of the cost; the gap is linear in the slopes' errors, so the cost's own is far less
cdef double EXHAUSTED = 1e-18  # of the cost: a point is solved until less is left to gain
cdef double FINE = 1e-21  # of the cost: what a solve for settled signs leaves to gain, which as a rule closes the gap
cdef double ROUGH = 1e-3  # of what there was to gain: what a solve leaves while the signs may still change


cdef struct Problem:
    Quadratic cost  # with the Hessian's diagonal
    Rows Z
    Rows columns  # Z'
    const double* y
    double* errors  # Z w - y
    double target_squares, l1, l2
    const double* factors
    bint positive


cdef struct Gram:
    # L, the strict lower triangle of the members' products. A column that has once been free stays a member.
    Py_ssize_t size, capacity
    Py_ssize_t* members
    int32_t* places  # each column's among the members; the number of columns for one that is none
    double* head  # L's first HEAD columns
    Py_ssize_t* starts  # these three are the rest of L
    int32_t* columns
    double* values
    double* sums  # zeros, in which a new row is summed


cdef struct System:
    # The Hessian L + D + L' of the free members. The vectors have an entry for each member.
    Gram L
    double* diagonal
    double* inverses  # of D; 0 for a member that is held at zero
    double* signs
    double* residual  # (L + D)^-1 times the cost's downhill slopes
    double* direction
    double* step  # (L' + D)^-1 direction
    double* change


cdef int make_system(System* system, Py_ssize_t n, Py_ssize_t capacity, Arena arena) except -1:
    cdef Py_ssize_t j, length = n + HEAD
    cdef Gram* L = &system.L
    L.size = 0
    L.capacity = capacity
    L.members = <Py_ssize_t*>arena.take(n, sizeof(Py_ssize_t))
    L.places = <int32_t*>arena.take(n, sizeof(int32_t))
    L.head = <double*>arena.take(n * HEAD, sizeof(double))
    L.starts = <Py_ssize_t*>arena.zeros(n + 1, sizeof(Py_ssize_t))
    L.columns = <int32_t*>arena.take(capacity + n, sizeof(int32_t))
    L.values = <double*>arena.take(capacity + n, sizeof(double))
    L.sums = <double*>arena.zeros(length, sizeof(double))
    for j in range(n):
        L.places[j] = n
    system.step = <double*>arena.zeros(length, sizeof(double))
    system.change = <double*>arena.zeros(length, sizeof(double))
    system.residual = <double*>arena.zeros(length, sizeof(double))
    system.direction = <double*>arena.take(4 * n, sizeof(double))
    system.diagonal = system.direction + n
    system.inverses = system.direction + 2 * n
    system.signs = system.direction + 3 * n
    return 0


cdef inline void sparse_add(const double* values, const int32_t* columns, Py_ssize_t first, Py_ssize_t end,
                            double scale, double* x) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(first, end):
        x[columns[at]] += scale * values[at]


cdef inline void add_column(Problem* problem, Py_ssize_t j, double scale) noexcept nogil:
    cdef const Rows* columns = &problem.columns
    sparse_add(<const double*>columns.values, columns.columns, columns.starts[j], columns.starts[j + 1], scale,
               problem.errors)


cdef inline double gradient_of(const Problem* problem, Py_ssize_t j) noexcept nogil:
    cdef const Rows* columns = &problem.columns
    return problem.l2 * problem.factors[j] * problem.cost.w[j] + sparse_dot(
        <const double*>columns.values, columns.columns, columns.starts[j], columns.starts[j + 1], problem.errors, 0)


cdef void refresh_gradient(Problem* problem) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(problem.Z.n):
        problem.errors[i] = -problem.y[i]
    for j in range(problem.cost.n):
        if problem.cost.w[j] != 0:
            add_column(problem, j, problem.cost.w[j])
    for j in range(problem.cost.n):
        problem.cost.gradient[j] = gradient_of(problem, j)


cdef inline double best_value(const Quadratic* cost, Py_ssize_t j) noexcept nogil:
    """Of w[j], given the others."""
    cdef double correlation = cost.H[j] * cost.w[j] - cost.gradient[j]
    if fabs(correlation) <= cost.l1[j] or cost.H[j] == 0:
        return 0
    return max((correlation - copysign(cost.l1[j], correlation)) / cost.H[j], cost.floor[j])


cdef Py_ssize_t sweep(Problem* problem, double least_gain, bint whole) noexcept nogil:
    """Minimise over each coordinate in turn, or else only over the zeros that the last gradient would move.

    Returns how many change between zero and not. The gradient is left stale.
    """
    cdef Quadratic* cost = &problem.cost
    cdef Py_ssize_t j, changes = 0
    cdef double target
    for j in range(cost.n):
        if not whole and (cost.w[j] != 0 or best_value(cost, j) == 0):
            continue
        cost.gradient[j] = gradient_of(problem, j)
        target = best_value(cost, j)
        if cost.w[j] != 0 or cost.H[j] * target * target > least_gain:
            changes += (target == 0) != (cost.w[j] == 0)
            add_column(problem, j, target - cost.w[j])
            cost.w[j] = target
    return changes


cdef bint find_signs(Problem* problem, InterruptCheck interrupt) noexcept nogil:
    """Whether any change.

    A zero moves only if it gains more than any other coordinate could. Else a repeated column would be given whatever
    error its copy has.
    """
    cdef Quadratic* cost = &problem.cost
    cdef Py_ssize_t j, _, support = 0
    cdef double least_gain = 0
    for j in range(cost.n):
        if cost.w[j] != 0:
            support += 1
            least_gain = max(least_gain, 2 * (cost.gradient[j] + copysign(cost.l1[j], cost.w[j])) ** 2 / cost.H[j])
    cdef Py_ssize_t entered = sweep(problem, least_gain, False), changes = entered
    for _ in range(MOST_SWEEPS):
        if changes <= 2 + support // MEMBERS_PER_CHANGE or interrupt.stopped():
            break
        changes = sweep(problem, least_gain, True)
    return entered > 0


cdef void admit(const Problem* problem, Gram* L, Py_ssize_t j) noexcept nogil:
    cdef const double* column = <const double*>problem.columns.values
    cdef const double* values = <const double*>problem.Z.values
    cdef Py_ssize_t entry, at, i, stored = L.starts[L.size]
    for entry in range(problem.columns.starts[j], problem.columns.starts[j + 1]):
        i = problem.columns.columns[entry]
        for at in range(problem.Z.starts[i], problem.Z.starts[i + 1]):
            L.sums[L.places[problem.Z.columns[at]]] += column[entry] * values[at]
    L.sums[problem.cost.n] = 0
    memcpy(L.head + L.size * HEAD, L.sums, HEAD * sizeof(double))
    for i in range(HEAD, L.size):
        L.columns[stored] = i
        L.values[stored] = L.sums[i]
        stored += L.sums[i] != 0
    memset(L.sums, 0, L.size * sizeof(double))
    L.places[j] = L.size
    L.members[L.size] = j
    L.size += 1
    L.starts[L.size] = stored


cdef bint admit_free(const Problem* problem, Gram* L, InterruptCheck interrupt) noexcept nogil:
    """False if their products exceed the capacity."""
    cdef Py_ssize_t j
    for j in range(problem.cost.n):
        if L.places[j] == problem.cost.n and is_free(&problem.cost, j):
            admit(problem, L, j)
            if L.starts[L.size] > L.capacity or interrupt.stopped():
                return False
    return True


cdef void solve_lower(const System* system, double* b, Py_ssize_t first) noexcept nogil:
    """x with (L + D) x = b replaces b, from entry `first` on."""
    cdef const Gram* L = &system.L
    cdef Py_ssize_t i
    for i in range(first, L.size):
        b[i] = system.inverses[i] * (b[i] - dot(L.head + i * HEAD, b, HEAD)
                                     - sparse_dot(L.values, L.columns, L.starts[i], L.starts[i + 1], b, 0))


cdef void solve_upper(const System* system, double* b) noexcept nogil:
    """x with (L' + D) x = b replaces b."""
    cdef const Gram* L = &system.L
    cdef Py_ssize_t i
    cdef double known
    for i in range(L.size - 1, -1, -1):
        known = b[i] * system.inverses[i]
        b[i] = known
        add_scaled(b, -known, L.head + i * HEAD, HEAD)
        sparse_add(L.values, L.columns, L.starts[i], L.starts[i + 1], -known, b)


cdef double apply_hessian(System* system) noexcept nogil:
    """Set the step for the direction, and the residual's change along it. Returns the curvature."""
    cdef Py_ssize_t i, size = system.L.size
    memcpy(system.step, system.direction, size * sizeof(double))
    solve_upper(system, system.step)
    for i in range(size):
        system.change[i] = system.direction[i] - system.diagonal[i] * system.step[i]
    solve_lower(system, system.change, 0)
    for i in range(size):
        system.change[i] += system.step[i]
    return dot(system.direction, system.change, size)


cdef Py_ssize_t advance(Quadratic* cost, System* system, double length) noexcept nogil:
    """Go so far along the step. Returns the place of a member that reaches zero first and so ends it, or -1."""
    cdef Py_ssize_t i, blocking = -1
    cdef const Py_ssize_t* members = system.L.members
    cdef double fall, room
    for i in range(system.L.size):
        fall = -system.step[i] * system.signs[i]
        room = max(cost.w[members[i]] * system.signs[i], 0.0)
        if room < length * fall:
            length = room / fall
            blocking = i
    if length < INFINITY:
        for i in range(system.L.size):
            cost.w[members[i]] += length * system.step[i]
            system.residual[i] -= length * system.change[i]
    return blocking


cdef void hold_at_zero(Quadratic* cost, System* system, Py_ssize_t place) noexcept nogil:
    """The member leaves the system, and so its share leaves the residuals of the later ones."""
    cdef Py_ssize_t i
    cost.w[system.L.members[place]] = 0
    system.inverses[place] = 0
    memset(system.change, 0, system.L.size * sizeof(double))
    system.change[place] = system.residual[place]
    solve_lower(system, system.change, place + 1)
    for i in range(place, system.L.size):
        system.residual[i] -= system.change[i]


cdef void set_system(const Problem* problem, System* system) noexcept nogil:
    cdef const Quadratic* cost = &problem.cost
    cdef Py_ssize_t i, j
    for i in range(system.L.size):
        j = system.L.members[i]
        system.diagonal[i] = cost.H[j]
        system.inverses[i] = 1 / cost.H[j] if is_free(cost, j) and cost.H[j] > 0 else 0
        system.signs[i] = copysign(has_kink(cost, j), cost.w[j])
        system.residual[i] = -gradient_of(problem, j) - system.signs[i] * cost.l1[j]
        system.direction[i] = 0
    solve_lower(system, system.residual, 0)


cdef double left_in(System* system) noexcept nogil:
    """About twice what is left to gain. `change` becomes the preconditioned residual."""
    cdef Py_ssize_t i
    for i in range(system.L.size):
        system.change[i] = system.diagonal[i] * system.residual[i]
    return dot(system.residual, system.change, system.L.size)


cdef Py_ssize_t solve_for_signs(Quadratic* cost, System* system, double enough, Py_ssize_t most,
                                InterruptCheck interrupt) noexcept nogil:
    """Go towards the optimum over the free coordinates, holding at zero each that gets there. Returns the steps."""
    cdef Py_ssize_t i, blocking, steps = 0
    cdef double curvature, previous = INFINITY, left = left_in(system)
    enough = min(enough, ROUGH * left)
    while left > enough and steps < most and not interrupt.stopped():
        steps += 1
        for i in range(system.L.size):
            system.direction[i] = system.change[i] + left / previous * system.direction[i]
        curvature = apply_hessian(system)
        blocking = advance(cost, system, left / curvature if curvature > 0 else INFINITY)
        previous = left
        if blocking >= 0:
            hold_at_zero(cost, system, blocking)
            previous = INFINITY  # the directions start afresh
        elif not curvature > 0:
            break
        left = left_in(system)
    return steps


cdef double gap_of(const Problem* problem, Costs costs) noexcept nogil:
    return gap_at(problem.cost.w, problem.cost.gradient, problem.cost.n, costs.smooth, problem.l1, problem.l2,
                  problem.positive, problem.factors)


cdef bint reach_optimum(Problem* problem, System* system, InterruptCheck interrupt) noexcept nogil:
    """False if rounding hides it, or if it takes too much room or too many steps."""
    cdef Quadratic* cost = &problem.cost
    cdef Py_ssize_t number, most, steps = 0
    cdef Costs costs
    cdef double enough
    for number in range(MOST_ROUNDS):
        refresh_gradient(problem)
        costs = costs_of(cost, problem.target_squares)
        if left_to_gain(cost, False) + left_to_gain(cost, True) <= EXHAUSTED * costs.whole:
            if gap_of(problem, costs) <= CLOSED_GAP * costs.whole:
                return costs.resolved <= costs.whole < INFINITY
        enough = INFINITY if find_signs(problem, interrupt) or number == 0 else FINE * costs.whole
        if not admit_free(problem, &system.L, interrupt) or interrupt.stopped():
            break
        most = SPARE_STEPS + system.L.size
        if steps >= most:
            break
        set_system(problem, system)
        steps += solve_for_signs(cost, system, enough, most - steps, interrupt)
    return False


cdef void extrapolate(Quadratic* cost, const double* before, double share) noexcept nogil:
    """Go on by this share of the way from `before`, since the lasso's path is straight while the signs stay."""
    cdef Py_ssize_t j
    cdef double guess
    for j in range(cost.n):
        guess = cost.w[j] + share * (cost.w[j] - before[j])
        cost.w[j] = guess if guess * cost.w[j] > 0 else 0


def follow_path(Z, const double[::1] y, const double[::1] start, const double[::1] alphas, double l1, double l2,
                bint positive, const double[::1] factors, bint intercept, Py_ssize_t capacity):
    """Minimise |y - Z w|^2 / 2 + alpha factors . (l1 |w| + l2 w^2 / 2) for each alpha, from the optimum before.

    Z is CSR, and is quickest with its fullest columns first. With `intercept`, the first coefficient may be negative in
    spite of `positive`. Returns the coefficients, costs and duality gaps, up to the first alpha that is zero, that
    rounding defeats, or whose support has more than about `capacity` pairs of columns that meet in a row.
    """
    cdef Py_ssize_t j, first, done = 0, n = len(start), count = len(alphas)
    if Z.shape != (len(y), n) or len(factors) != n or Z.nnz == 0 or capacity < 0:
        raise ValueError("the vectors must match Z, and it must have entries")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef System system
    make_system(&system, n, capacity, arena)
    cdef double* diagonal = <double*>arena.zeros(7 * n, sizeof(double))
    cdef double* first_gradient = diagonal + n
    cdef double* strengths = diagonal + 2 * n
    cdef double* floor = diagonal + 3 * n
    cdef double* squares = diagonal + 4 * n
    cdef Problem problem
    columns = Z.T.tocsr()
    view_rows(&problem.Z, Z, <const double*>NULL, arena.blocks)
    view_rows(&problem.columns, columns, <const double*>NULL, arena.blocks)
    problem.cost = Quadratic(diagonal, n, 0, NULL, first_gradient, strengths, floor, diagonal + 5 * n, diagonal + 6 * n)
    problem.y = &y[0]
    problem.errors = <double*>arena.take(len(y), sizeof(double))
    problem.target_squares = dot(problem.y, problem.y, len(y))
    problem.factors = &factors[0]
    problem.positive = positive
    cdef const double* values = <const double*>problem.columns.values
    cdef const Py_ssize_t* starts = problem.columns.starts
    for j in range(n):
        first = starts[j]
        squares[j] = dot(values + first, values + first, starts[j + 1] - first)
        first_gradient[j] = -sparse_dot(values, problem.columns.columns, first, starts[j + 1], problem.y, 0)
        floor[j] = 0 if positive and j >= intercept else -INFINITY
        problem.cost.w[j] = max(start[j], floor[j]) if squares[j] > 0 else 0
    found = np.empty((count, n + 2))
    cdef double[:, ::1] table = found
    cdef Costs costs
    with nogil:
        while done < count and alphas[done] > 0:
            problem.l1 = alphas[done] * l1
            problem.l2 = alphas[done] * l2
            for j in range(n):
                strengths[j] = problem.l1 * factors[j]
                diagonal[j] = squares[j] + problem.l2 * factors[j]
            if done > 1 and alphas[done - 1] < alphas[done - 2]:
                extrapolate(&problem.cost, &table[done - 2, 0],
                            min(1.0, (alphas[done - 1] - alphas[done]) / (alphas[done - 2] - alphas[done - 1])))
            if not reach_optimum(&problem, &system, interrupt):
                break
            costs = costs_of(&problem.cost, problem.target_squares)
            memcpy(&table[done, 0], problem.cost.w, n * sizeof(double))
            table[done, n] = costs.whole
            table[done, n + 1] = gap_of(&problem, costs)
            done += 1
    interrupt.check()
    return found[:done, :n], found[:done, n], found[:done, n + 1]
