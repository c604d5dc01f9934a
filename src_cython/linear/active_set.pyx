"""A quadratic with an L1 penalty, solved exactly by an active-set method, for one penalty or along a path.

Coordinate descent finds the signs; given those, the optimum solves a linear system, however correlated the columns
are. That system's Cholesky factor is updated as columns come and go, and outlasts a change of the L1 penalty.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs, hypot, sqrt
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_lapack cimport dpotrf

from fastml._compiled.blas_integer cimport blas_int
from fastml._compiled.descent cimport sweep_once
from fastml._compiled.runtime cimport Arena, InterruptCheck
from fastml._compiled.simd cimport dot, stride_of
from fastml._compiled.small cimport solve_factorised

cdef double JITTER = 1e-13  # of the diagonal, so that dependent columns give a long step, which ends where one is zero
cdef double EXHAUSTED = 1e-18  # of the cost: a path's point is solved until less is left to gain
cdef double LEAST_SQUARE = 1e-280  # a smaller sum of squares has lost digits to underflow
cdef double CLOSEST_FIT = 1e-7  # of the target's squares, and
cdef double MOST_CANCELLED = 1e-9  # of the predictions' terms, squared: a lower cost is lost in the moments' rounding
cdef Py_ssize_t UPDATES_PER_FACTORISATION = 16  # a new factor costs as much as changing one in so many of its columns


cdef struct Support:
    # The coordinates that are free to move, and the factor of their Hessian as `small.factorise` would leave it.
    Py_ssize_t* members
    unsigned char* is_member
    Py_ssize_t size, stride
    double* factor
    double* slopes  # of the whole cost, for each member
    double* step
    double* cosines
    double* sines


cdef int make_support(Support* support, Py_ssize_t n, Arena arena) except -1:
    support.members = <Py_ssize_t*>arena.take(n, sizeof(Py_ssize_t))
    support.is_member = <unsigned char*>arena.zeros(n, 1)
    support.size = 0
    support.slopes = <double*>arena.take(4 * n, sizeof(double))
    support.step = support.slopes + n
    support.cosines = support.slopes + 2 * n
    support.sines = support.slopes + 3 * n
    support.stride = stride_of(support.slopes, n)
    support.factor = <double*>arena.take(n * support.stride, sizeof(double))
    return 0


cdef inline double* gather_row(const Quadratic* cost, Support* support, Py_ssize_t place) noexcept nogil:
    """Copy a member's products with those up to itself into its row of the factor."""
    cdef const double* products = cost.H + support.members[place] * cost.stride
    cdef double* row = support.factor + place * support.stride
    cdef Py_ssize_t i
    for i in range(place + 1):
        row[i] = products[support.members[i]]
    return row


cdef void refactorise(const Quadratic* cost, Support* support) noexcept nogil:
    """Make the free coordinates the members, with as much jitter as their Hessian needs."""
    cdef Py_ssize_t i
    cdef double jitter = JITTER
    support.size = 0
    for i in range(cost.n):
        support.is_member[i] = is_free(cost, i)
        if support.is_member[i]:
            support.members[support.size] = i
            support.size += 1
    cdef blas_int info = 1, size = support.size, stride = support.stride
    while info != 0 and jitter < 100:
        for i in range(size):
            gather_row(cost, support, i)[i] *= 1 + jitter
        dpotrf("U", &size, support.factor, &stride, &info)
        jitter *= 100
    for i in range(size):  # without a factor there is no step, and coordinate descent is left to itself
        support.factor[i * stride + i] = 1 / support.factor[i * stride + i] if info == 0 else 0


cdef void admit(const Quadratic* cost, Support* support, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t i, last = support.size
    cdef double* above
    support.members[last] = j
    support.is_member[j] = True
    support.size += 1
    cdef double* row = gather_row(cost, support, last)
    for i in range(last):
        above = support.factor + i * support.stride
        row[i] = (row[i] - dot(row, above, i)) * above[i]
    row[last] = 1 / sqrt(fabs(row[last] - dot(row, row, last)) + JITTER * row[last])


cdef void dismiss(Support* support, Py_ssize_t place) noexcept nogil:
    """The later rows move up, and Givens rotations fold the member's column into theirs."""
    cdef Py_ssize_t i, j
    cdef double carried, length
    cdef double* old
    cdef double* row
    support.is_member[support.members[place]] = False
    for i in range(place + 1, support.size):
        old = support.factor + i * support.stride
        row = old - support.stride
        memcpy(row, old, place * sizeof(double))
        carried = old[place]
        for j in range(place + 1, i):
            row[j - 1] = support.cosines[j] * old[j] + support.sines[j] * carried
            carried = support.cosines[j] * carried - support.sines[j] * old[j]
        length = hypot(1, carried * old[i])  # in units of the old diagonal entry, of which old[i] is the reciprocal
        support.cosines[i] = 1 / length
        support.sines[i] = carried * old[i] / length
        row[i - 1] = old[i] / length
    support.size -= 1
    memmove(support.members + place, support.members + place + 1, (support.size - place) * sizeof(Py_ssize_t))
    memmove(support.slopes + place, support.slopes + place + 1, (support.size - place) * sizeof(double))


cdef void update_support(const Quadratic* cost, Support* support) noexcept nogil:
    cdef Py_ssize_t j, changes = 0
    for j in range(cost.n):
        changes += is_free(cost, j) != support.is_member[j]
    if support.size == 0 or changes * UPDATES_PER_FACTORISATION > support.size:
        refactorise(cost, support)
        return
    for j in range(support.size - 1, -1, -1):
        if not is_free(cost, support.members[j]):
            dismiss(support, j)
    for j in range(cost.n):
        if is_free(cost, j) and not support.is_member[j]:
            admit(cost, support, j)


cdef void refresh_gradient(Quadratic* cost) noexcept nogil:
    cdef Py_ssize_t i, j, n = cost.n
    cdef double move
    cdef const double* row
    cdef double* gradient = cost.gradient
    memcpy(gradient, cost.first_gradient, n * sizeof(double))
    for j in range(n):
        move = cost.w[j] - cost.anchor[j]
        if move != 0:
            row = cost.H + j * cost.stride
            for i in range(n):
                gradient[i] += move * row[i]


cdef Py_ssize_t advance(Quadratic* cost, Support* support) noexcept nogil:
    """Move towards the optimum for the members' signs. Returns the place of one that reaches zero on the way, or -1."""
    cdef Py_ssize_t i, j, blocking = -1
    cdef double share, length = 1
    memcpy(support.step, support.slopes, support.size * sizeof(double))
    solve_factorised(support.factor, support.size, support.stride, support.step)
    for i in range(support.size):
        j = support.members[i]
        share = cost.w[j] / support.step[i]
        if has_kink(cost, j) and 0 <= share <= length:
            length = share
            blocking = i
    for i in range(support.size):
        j = support.members[i]
        if i == blocking or (has_kink(cost, j) and 0 <= cost.w[j] / support.step[i] <= length):
            cost.w[j] = 0
        else:
            cost.w[j] -= length * support.step[i]
        support.slopes[i] *= 1 - length
    return blocking


cdef void solve_for_signs(Quadratic* cost, Support* support, InterruptCheck interrupt) noexcept nogil:
    """Go to the optimum over the free coordinates, holding at zero each that gets there."""
    cdef Py_ssize_t i, j
    update_support(cost, support)
    for i in range(support.size):
        j = support.members[i]
        support.slopes[i] = cost.gradient[j] + copysign(cost.l1[j], cost.w[j])
    while advance(cost, support) >= 0 and not interrupt.stopped():
        for i in range(support.size - 1, -1, -1):
            if not is_free(cost, support.members[i]):
                dismiss(support, i)
    refresh_gradient(cost)


cdef Py_ssize_t count_nonzero(const Quadratic* cost) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(cost.n):
        count += cost.w[j] != 0
    return count


cdef void find_signs(Quadratic* cost, double enough, InterruptCheck interrupt) noexcept nogil:
    """Sweep for as long as that changes several coordinates between zero and not, and costs less than a factor."""
    cdef Py_ssize_t _, before, after = count_nonzero(cost)
    for _ in range(10 + cost.n // 20):
        before = after
        if sweep_once(cost.H, cost.n, cost.stride, cost.l1, cost.floor, cost.w, cost.gradient) <= enough:
            return
        after = count_nonzero(cost)
        if -2 <= after - before <= 2 or interrupt.stopped():
            return


cdef double left_to_gain(const Quadratic* cost, bint among_zeros) noexcept nogil:
    """Twice the sum of what each coordinate would gain by moving alone: those that are zero, or else the others."""
    cdef Py_ssize_t j
    cdef double excess, gain = 0
    for j in range(cost.n):
        if (cost.w[j] == 0) != among_zeros:
            continue
        if among_zeros:
            excess = (-cost.gradient[j] if cost.floor[j] == 0 else fabs(cost.gradient[j])) - cost.l1[j]
        else:
            excess = fabs(cost.gradient[j] + copysign(cost.l1[j], cost.w[j]))
        if not excess <= 0:
            gain += excess / cost.H[j * cost.stride + j] * excess
    return gain


cdef void minimise(Quadratic* cost, Support* support, double enough, InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t _
    for _ in range(100 + cost.n):
        find_signs(cost, enough, interrupt)
        solve_for_signs(cost, support, interrupt)
        if not left_to_gain(cost, True) > enough or interrupt.stopped():
            return


def minimise_l1_quadratic(const double[:, ::1] H, const double[::1] gradient, const double[::1] start,
                          const double[::1] l1, const double[::1] floor, double enough):
    """The w >= floor that minimises the quadratic with Hessian H and this gradient at `start`, plus l1 . |w|.

    H's diagonal is positive, and each floor is 0 or minus infinity. It ends when the zeros have `enough` left to gain.
    """
    cdef Py_ssize_t n = len(start)
    if not len(H) == H.shape[1] == len(l1) == len(floor) == len(gradient) == n:
        raise ValueError("the vectors must match H")
    cdef double[::1] w = np.array(start)
    cdef double[::1] slopes = np.array(gradient)
    cdef Quadratic cost = Quadratic(&H[0, 0], n, n, &start[0], &gradient[0], &l1[0], &floor[0], &w[0], &slopes[0])
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Support support
    make_support(&support, n, arena)
    with nogil:
        minimise(&cost, &support, enough, interrupt)
    interrupt.check()
    return w.base


cdef const double* first_factor(const double[::1] factors, Py_ssize_t n) except? NULL:
    if factors is None:
        return NULL
    if len(factors) != n:
        raise ValueError("there must be a factor for each coefficient")
    return &factors[0]


cdef inline double factor_of(const double* factors, Py_ssize_t j) noexcept nogil:
    return 1 if factors == NULL else factors[j]


cdef double gap_at(const double* w, const double* slopes, Py_ssize_t n, double smooth, double l1, double l2,
                   bint positive, const double* factors) noexcept nogil:
    cdef Py_ssize_t j
    cdef double violation, inverse = 1, largest = l1, squares = 0, length = 0, product = 0
    for j in range(n):
        if factors != NULL:
            inverse = 1 / factors[j] if factors[j] > 0 else 0
        violation = max(-slopes[j], 0.0) if positive else fabs(slopes[j])
        largest = max(largest, violation * inverse)
        squares += (slopes[j] if w[j] > 0 else violation) ** 2 * inverse
        length += fabs(w[j]) * factor_of(factors, j)
        product += w[j] * slopes[j]
    if l1 == 0:  # the cost is strongly convex
        return squares / (2 * l2)
    cdef double share = l1 / largest
    return max(0.0, (1 - share) ** 2 * smooth + l1 * length + share * product)


def duality_gap(const double[::1] w, const double[::1] slopes, double smooth, double l1, double l2, bint positive,
                const double[::1] factors=None):
    """A bound on how far an elastic net's cost is above its least. The dual point is the residual, shrunk to fit.

    `smooth` is the cost without its L1 term, and `slopes` is the gradient of that. One strength must be positive.
    `factors` multiply each coefficient's penalty; those without any must be at their optimum, given the others.
    """
    if len(w) != len(slopes):
        raise ValueError("the slopes must match w")
    return gap_at(&w[0], &slopes[0], len(w), smooth, l1, l2, positive, first_factor(factors, len(w)))


cdef Costs costs_of(const Quadratic* cost, double target_squares) noexcept nogil:
    """Of least squares, which is anchored at zero."""
    cdef Py_ssize_t j
    cdef double squares, twice = target_squares, penalty = 0, terms = 0
    for j in range(cost.n):
        if cost.w[j] != 0:
            squares = cost.H[j * cost.stride + j]
            twice += cost.w[j] * (cost.gradient[j] + cost.first_gradient[j])
            penalty += cost.l1[j] * fabs(cost.w[j])
            terms += fabs(cost.w[j]) * sqrt(squares) if squares > LEAST_SQUARE else INFINITY
    return Costs(twice / 2, twice / 2 + penalty, max(CLOSEST_FIT * target_squares, MOST_CANCELLED * terms * terms))


cdef bint reach_optimum(Quadratic* cost, Support* support, double target_squares,
                        InterruptCheck interrupt) noexcept nogil:
    """From the last penalty's optimum, whose signs are the first guess. False if rounding hides this one's."""
    cdef Py_ssize_t _
    cdef Costs costs
    cdef double enough
    solve_for_signs(cost, support, interrupt)
    for _ in range(4):  # the cost, which sets the precision, is known only near the optimum
        costs = costs_of(cost, target_squares)
        enough = EXHAUSTED * max(costs.whole, costs.resolved)
        if left_to_gain(cost, False) > enough:  # updates beside dependent columns can spoil the factor
            support.size = 0
        elif left_to_gain(cost, True) <= enough:
            return costs.resolved <= costs.whole < INFINITY
        minimise(cost, support, enough, interrupt)
    return False


def follow_path(const double[:, :] scatter, Py_ssize_t target, const double[::1] start, const double[::1] alphas,
                double l1, double l2, bint positive, const double[::1] factors=None):
    """Minimise |y - Z w|^2 / 2 + alpha (l1 |w|_1 + l2 |w|^2 / 2) for each alpha, from the optimum before.

    `scatter` has contiguous rows, and holds the products of Z's columns and then of targets; y is its column `target`.
    `factors` multiply each coefficient's penalty.
    Returns the coefficients, costs and duality gaps, up to the first alpha that is zero or that rounding defeats.
    """
    cdef Py_ssize_t j, done = 0, n = len(start), count = len(alphas)
    if not n <= target < len(scatter) == scatter.shape[1] or scatter.strides[1] != sizeof(double):
        raise ValueError("the scatter must have contiguous rows, for the columns and the target")
    cdef const double* shares = first_factor(factors, n)
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Support support
    make_support(&support, n, arena)
    cdef double* zeros = <double*>arena.zeros(6 * n, sizeof(double))
    cdef double* first_gradient = zeros + n
    cdef double* strengths = zeros + 2 * n
    cdef double* floor = zeros + 3 * n
    cdef Quadratic cost = Quadratic(&scatter[0, 0], n, scatter.strides[0] // sizeof(double), zeros, first_gradient,
                                    strengths, floor, zeros + 4 * n, zeros + 5 * n)
    cdef double* penalised = NULL  # a copy of the products, whose diagonal takes the L2 penalty
    if l2 != 0:
        penalised = <double*>arena.take(n * support.stride, sizeof(double))
        for j in range(n):
            memcpy(penalised + j * support.stride, &scatter[j, 0], n * sizeof(double))
        cost.H = penalised
        cost.stride = support.stride
    for j in range(n):
        first_gradient[j] = -scatter[target, j]
        floor[j] = 0 if positive else -INFINITY
        cost.w[j] = max(start[j], floor[j]) if scatter[j, j] > 0 else 0
    found = np.empty((count, n + 2))
    cdef double[:, ::1] table = found
    cdef double alpha, target_squares = scatter[target, target]
    cdef Costs costs
    with nogil:
        while done < count and alphas[done] > 0:
            alpha = alphas[done]
            for j in range(n):
                strengths[j] = alpha * l1 * factor_of(shares, j)
            if penalised != NULL:
                support.size = 0
                for j in range(n):
                    penalised[j * cost.stride + j] = max(scatter[j, j], 0.0) + alpha * l2 * factor_of(shares, j)
            if penalised != NULL or done == 0:
                refresh_gradient(&cost)
            if not reach_optimum(&cost, &support, target_squares, interrupt) or interrupt.stopped():
                break
            costs = costs_of(&cost, target_squares)
            memcpy(&table[done, 0], cost.w, n * sizeof(double))
            table[done, n] = costs.whole
            table[done, n + 1] = gap_at(cost.w, cost.gradient, n, costs.smooth, alpha * l1, alpha * l2, positive,
                                        shares)
            done += 1
    interrupt.check()
    return found[:done, :n], found[:done, n], found[:done, n + 1]
