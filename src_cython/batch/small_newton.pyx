"""Newton's method for one staged problem. It gives its iterations, or 0 to decline the problem.

What is ill-conditioned, separable or invalid is declined, since a single fit has the careful routes and the messages.
"""

from libc.math cimport INFINITY, copysign, exp, fabs, isfinite, log
from libc.string cimport memcpy, memset

from fastml._compiled.descent cimport sweep_once
from fastml._compiled.enums cimport Family, Link
from fastml._compiled.problem cimport Problem, Shared, hessian, largest_move, loss_and_gradient
from fastml._compiled.simd cimport add_scaled, dot
from fastml._compiled.small cimport factorise, solve_factorised
from fastml._compiled.stopping cimport cost_noise, is_small, judge_step, next_length
from fastml._compiled.workspace cimport LEAST_PIVOT, LEAST_SQUARE, Solver, is_resolved

cdef enum:
    SWEEPS = 10  # of coordinate descent, between two linear solves
    MOST_ROUNDS = 200  # of those

cdef double UNPENALISED_PIVOT = 1e-6  # after a smaller one, rounding may hide that a later column is dependent
cdef double TIE = 1e-6  # a slope this close to its L1 penalty, as a share of it, may belong to another optimum
cdef double REUSE_PROGRESS = 0.01  # the share to which an old Hessian's step must have cut the decrement
cdef double SHORTEST_STEP = 1e-12  # as a share of Newton's
cdef double DESCENT_TOLERANCE = 1e-18  # of the cost


cdef double typical_offset(Problem* problem) noexcept nogil:
    """What the best constant makes up for. Where a mean could be negative, the least offset."""
    cdef Py_ssize_t i
    cdef double total = 0, least = INFINITY
    if problem.shared.loss.link == Link.LOG:
        for i in range(problem.n):
            total += problem.weights[i] * exp(problem.offset[i])
        return log(total / problem.weight)
    for i in range(problem.n):
        total += problem.offset[i]
        least = min(least, problem.offset[i])
    return total / problem.n if problem.shared.loss.link == Link.LOGIT else least


cdef bint start_constant(Solver* solver, Problem* problem) noexcept nogil:
    """The best constant, or near it. False if the family needs a positive mean, and y has none."""
    cdef const Shared* shared = problem.shared
    cdef Link link = shared.loss.link
    cdef Py_ssize_t label, width = shared.width
    memset(solver.W, 0, problem.unknowns * sizeof(double))
    if problem.outputs > 1:
        for label in range(shared.classes):
            if problem.places[label] >= 0 and shared.intercept and not shared.balanced:
                solver.W[(problem.places[label] + 1) * width - 1] = log(problem.totals[label] / problem.weight)
        return True
    cdef double mean = dot(problem.y, problem.weights, problem.n) / problem.weight, level = mean
    if link == Link.LOGIT:
        level = log(mean / (1 - mean))
    elif (shared.loss.shape != 0 or link != Link.IDENTITY) and not mean > 0:
        return False
    elif link != Link.IDENTITY:
        level = log(mean) if link == Link.LOG else 1 / mean
    if shared.intercept:
        solver.W[width - 1] = level if shared.offset == NULL else level - typical_offset(problem)
    return True


cdef void start_given(Solver* solver, Problem* problem) noexcept nogil:
    cdef Py_ssize_t c, d = problem.shared.X.d
    cdef double* w
    memcpy(solver.W, problem.shared.start, problem.unknowns * sizeof(double))
    for c in range(problem.outputs):
        w = solver.W + c * (d + 1)
        w[d] += dot(w, problem.origin, d)


cdef void set_penalty(Solver* solver, Problem* problem) noexcept nogil:
    cdef Py_ssize_t j, width = problem.shared.width
    cdef bint slope
    for j in range(problem.unknowns):
        slope = j % width < width - 1
        solver.l1[j] = problem.l1 if slope else 0
        solver.l2[j] = problem.l2 if slope else 0
        solver.floor[j] = 0 if slope and problem.shared.positive else -INFINITY


cdef double cost_at(Solver* solver, Problem* problem, const double* W) noexcept nogil:
    cdef Py_ssize_t j
    cdef double cost = loss_and_gradient(problem, W, solver.gradient)
    for j in range(problem.unknowns):
        cost += solver.l2[j] / 2 * W[j] * W[j] + solver.l1[j] * fabs(W[j])
        solver.gradient[j] += solver.l2[j] * W[j]
    return cost


cdef bint form_hessian(Solver* solver, Problem* problem) noexcept nogil:
    cdef Py_ssize_t j, stride = problem.shared.square_stride
    hessian(problem, solver.H)
    solver.rank = 0
    for j in range(problem.shared.X.d):
        solver.rank += solver.H[j * stride + j] > 0
    for j in range(problem.unknowns):
        solver.H[j * stride + j] += solver.l2[j]
        if not is_resolved(solver.H[j * stride + j], solver.gradient[j]):
            return False
    return True


cdef bint factorises(Solver* solver, Problem* problem) noexcept nogil:
    cdef double least = factorise(solver.factor, problem.unknowns, problem.shared.square_stride, 0).least
    return least > (LEAST_PIVOT if problem.l2 > 0 else UNPENALISED_PIVOT)


cdef bint solve_on(Solver* solver, Problem* problem, const double* w, double* step) noexcept nogil:
    """Replace slopes by the Newton step in the free unknowns: not those that a kink holds at zero in w.

    A softmax ignores what its classes share, so the first class keeps its unpenalised coefficients too.
    """
    cdef Py_ssize_t i, j, size = problem.unknowns, stride = problem.shared.square_stride
    cdef bint held, shared_out
    memcpy(solver.factor, solver.H, size * stride * sizeof(double))
    for j in range(size):
        held = w[j] == 0 and (solver.l1[j] > 0 or solver.floor[j] == 0)
        shared_out = problem.outputs > 1 and j < problem.shared.width and solver.l1[j] + solver.l2[j] == 0
        if held or shared_out:
            for i in range(size):
                solver.factor[i * stride + j] = solver.factor[j * stride + i] = 0
        step[j] = -step[j]
    if not factorises(solver, problem):
        return False
    solve_factorised(solver.factor, size, stride, step)
    return True


cdef bint has_full_rank(Solver* solver, Problem* problem) noexcept nogil:
    memcpy(solver.factor, solver.H, problem.unknowns * problem.shared.square_stride * sizeof(double))
    return factorises(solver, problem)


cdef bint move_to_first_kink(Solver* solver, Problem* problem, double* w, const double* step) noexcept nogil:
    """Take the step, or as much of it as changes no sign. Tells whether that was all of it."""
    cdef Py_ssize_t j, first = -1, stride = problem.shared.square_stride
    cdef double move, share = 1
    for j in range(problem.unknowns):
        if (solver.l1[j] > 0 or solver.floor[j] == 0) and w[j] * (w[j] + share * step[j]) < 0:
            share = -w[j] / step[j]
            first = j
    for j in range(problem.unknowns):
        move = -w[j] if j == first else share * step[j]
        w[j] += move
        add_scaled(solver.slopes, move, solver.H + j * stride, stride)
    return first < 0


cdef bint descend(Solver* solver, Problem* problem, double enough) noexcept nogil:
    """A few sweeps from the trial point. Tells whether the first already found nothing to gain."""
    cdef Py_ssize_t sweep, size = problem.unknowns, stride = problem.shared.square_stride
    for sweep in range(SWEEPS):
        if sweep_once(solver.H, size, stride, solver.l1, solver.floor, solver.trial, solver.slopes) <= enough:
            return sweep == 0
    return False


cdef bint has_tie(Solver* solver, Problem* problem) noexcept nogil:
    """Whether a column that is left out is as good as those that are in, as a copy of one of them is."""
    cdef Py_ssize_t j
    for j in range(problem.unknowns):
        if solver.trial[j] == 0 and fabs(fabs(solver.slopes[j]) - solver.l1[j]) < TIE * solver.l1[j]:
            return True
    return False


cdef bint proximal_step(Solver* solver, Problem* problem, double enough) noexcept nogil:
    """Coordinate descent finds the signs; given those, the optimum solves a linear system."""
    cdef Py_ssize_t _, j, size = problem.unknowns
    cdef double* w = solver.trial
    cdef bint solved = False, whole = True
    memcpy(w, solver.W, size * sizeof(double))
    memcpy(solver.slopes, solver.gradient, size * sizeof(double))
    for _ in range(MOST_ROUNDS):
        if whole:  # otherwise it would bring back what the last step has just dropped
            if descend(solver, problem, enough) and solved:
                for j in range(size):
                    solver.step[j] = w[j] - solver.W[j]
                return problem.l2 > 0 or not has_tie(solver, problem)
        for j in range(size):
            solver.step[j] = solver.slopes[j] + copysign(solver.l1[j], w[j])
        solved = solve_on(solver, problem, w, solver.step)
        whole = not solved or move_to_first_kink(solver, problem, w, solver.step)
    return False


cdef double find_step(Solver* solver, Problem* problem, double cost) noexcept nogil:
    """Gives the squared Newton decrement, or infinity if there is no safe step."""
    cdef Py_ssize_t j, size = problem.unknowns
    if problem.shared.positive and problem.l1 == 0 and not has_full_rank(solver, problem):
        return INFINITY  # a bound alone may leave many optima
    if problem.l1 > 0 or problem.shared.positive:
        if not proximal_step(solver, problem, DESCENT_TOLERANCE * cost):
            return INFINITY
    else:
        memcpy(solver.step, solver.gradient, size * sizeof(double))
        if not solve_on(solver, problem, solver.W, solver.step):
            return INFINITY
    cdef double decrement = -dot(solver.gradient, solver.step, size)
    for j in range(size):
        decrement -= solver.l1[j] * (fabs(solver.W[j] + solver.step[j]) - fabs(solver.W[j]))
    return decrement


cdef double line_search(Solver* solver, Problem* problem, double cost, double decrement, double noise) noexcept nogil:
    """Move W along the step, and give the new cost; or infinity if no length will do."""
    cdef Py_ssize_t j
    cdef double trial, length = 1
    while length > SHORTEST_STEP:
        for j in range(problem.unknowns):
            solver.trial[j] = solver.W[j] + length * solver.step[j]
        trial = cost_at(solver, problem, solver.trial)
        length = next_length(length, cost, trial, decrement, noise)
        if length == 0:
            memcpy(solver.W, solver.trial, problem.unknowns * sizeof(double))
            return trial
    return INFINITY


cdef inline Py_ssize_t record(Solver* solver, Problem* problem, Py_ssize_t iteration, double cost) noexcept nogil:
    if solver.history != NULL:
        solver.history[iteration - 1] = cost / problem.weight
    return iteration


cdef Py_ssize_t newton(Solver* solver, Problem* problem) noexcept nogil:
    cdef const Shared* shared = problem.shared
    cdef Link link = shared.loss.link
    cdef bint quadratic = shared.loss.family == Family.TWEEDIE and shared.loss.shape == 0 and link == Link.IDENTITY
    cdef bint logarithmic = link == Link.LOG or link == Link.LOGIT
    cdef bint _, converged, moves_far, penalised = problem.l1 + problem.l2 > 0
    cdef bint reused, warm = shared.start != NULL and problem.outputs == shared.outputs
    cdef Py_ssize_t iteration, j
    if not start_constant(solver, problem):
        return 0
    if warm:
        start_given(solver, problem)
    set_penalty(solver, problem)
    cdef double cost = cost_at(solver, problem, solver.W)
    cdef double move, trial, previous, decrement = 0, first_cost = cost, noise = cost_noise(cost, cost, False)
    if not (isfinite(cost) and (cost > LEAST_SQUARE or dot(solver.gradient, solver.gradient, problem.unknowns) == 0)):
        return 0
    for iteration in range(1, shared.max_iter + 1):
        if cost <= noise and not (penalised or quadratic):
            return 0
        previous = decrement
        # From a start near the optimum the curvature hardly changes, so a Hessian serves while it keeps its pace.
        reused = iteration > 1 and (quadratic or warm)
        if reused:
            decrement = find_step(solver, problem, cost)
        if not reused or not (quadratic or decrement < REUSE_PROGRESS * previous):
            if not form_hessian(solver, problem):
                return 0
            decrement = find_step(solver, problem, cost)
        if not isfinite(decrement):
            return 0
        if cost <= noise:
            return record(solver, problem, iteration, cost)
        converged = is_small(decrement, cost, shared.tolerance, noise)
        moves_far = False
        if converged and logarithmic:
            move = largest_move(problem, solver.step)
            converged, moves_far, _ = judge_step(move, decrement, previous, noise)
            if moves_far and not penalised:
                return 0
        if converged and (quadratic or (logarithmic and not moves_far)):
            for j in range(problem.unknowns):
                solver.W[j] += solver.step[j]
            return record(solver, problem, iteration, cost - max(decrement, 0.0) / 2)
        trial = line_search(solver, problem, cost, decrement, noise)
        if not trial < cost + (noise if converged else 0):
            return 0
        record(solver, problem, iteration, trial)
        if converged:
            return iteration
        cost = trial
        noise = cost_noise(first_cost, cost, quadratic)
    return 0
