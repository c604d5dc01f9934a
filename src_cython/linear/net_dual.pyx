"""The elastic net on few rows and many columns, by Newton's method on its dual.

Its support can far exceed the number of rows, but the dual has one unknown for each row: the residual r. For columns
Z, the coefficients are w = shrink(Z'r, l1) / l2, and r minimises |r|^2 / 2 - y'r + l2 |w|^2 / 2. That is quadratic for
as long as the signs of w stay, so a whole step that keeps them ends at the optimum.
"""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from fastml._compiled.runtime cimport Arena, InterruptCheck
from fastml._compiled.simd cimport dot, stride_of
from fastml._compiled.small cimport add_cross_products, factorise, solve_factorised
from fastml._compiled.stopping cimport cost_noise, next_length

cdef enum:
    MOST_STEPS = 50  # from the last penalty's answer it takes about two
    MOST_TRIALS = 60  # in a line search; each at least halves the step
    BLOCK = 64  # columns whose products are added together

cdef double CLOSED_GAP = 1e-16  # of the cost: a larger duality gap shows that rounding has spoilt the answer


cdef struct Point:
    double* residual
    double* slopes  # Z'r


cdef struct Dual:
    const double* columns  # Z', of shape (d, n)
    const double* y
    Py_ssize_t n, d, stride
    double l1, l2, lowest  # a slope between `lowest` and l1 leaves its coefficient zero
    double* signs
    double* signed_sum  # Z signs
    double* gram  # the lower triangle of Z Z' over the support, which is updated as columns come and go
    double* factor
    double* changed  # BLOCK columns that come or go, and then the same with those that go negated
    Point now, goal, trial


cdef inline double shrunk(const Dual* dual, double slope) noexcept nogil:
    return slope - max(min(slope, dual.l1), dual.lowest)


cdef inline double sign_of(double value) noexcept nogil:
    return <int>(value > 0) - <int>(value < 0)


cdef inline void add_column(const Dual* dual, Py_ssize_t j, double scale, double* to) noexcept nogil:
    cdef Py_ssize_t i, n = dual.n
    cdef const double* column = dual.columns + j * n
    for i in range(n):
        to[i] += scale * column[i]


cdef void set_signs(Dual* dual, const double* values) noexcept nogil:
    cdef Py_ssize_t i, j, count = 0, stride = dual.stride
    cdef double sign, change
    cdef double* scaled = dual.changed + BLOCK * stride
    for j in range(dual.d):
        sign = sign_of(values[j])
        if sign != dual.signs[j]:
            add_column(dual, j, sign - dual.signs[j], dual.signed_sum)
            change = fabs(sign) - fabs(dual.signs[j])
            dual.signs[j] = sign
            for i in range(dual.n):
                dual.changed[count * stride + i] = dual.columns[j * dual.n + i]
                scaled[count * stride + i] = change * dual.columns[j * dual.n + i]
            count += 1
        if count == BLOCK or (count and j == dual.d - 1):
            add_cross_products(dual.changed, scaled, count, dual.n, stride, dual.gram)
            count = 0


cdef bint find_goal(Dual* dual) noexcept nogil:
    """The optimum for the present signs, and whether it has them."""
    cdef Py_ssize_t i, j, changes = 0, n = dual.n, stride = dual.stride
    for i in range(n):
        memcpy(dual.factor + i * stride, dual.gram + i * stride, (i + 1) * sizeof(double))
        dual.factor[i * stride + i] += dual.l2
        dual.goal.residual[i] = dual.l2 * dual.y[i] + dual.l1 * dual.signed_sum[i]
    factorise(dual.factor, n, stride, 0)
    solve_factorised(dual.factor, n, stride, dual.goal.residual)
    for j in range(dual.d):
        dual.goal.slopes[j] = dot(dual.columns + j * n, <const double*>dual.goal.residual, n)
    for j in range(dual.d):
        changes += sign_of(shrunk(dual, dual.goal.slopes[j])) != dual.signs[j]
    return changes == 0


cdef double cost_at(const Dual* dual, Point point) noexcept nogil:
    cdef Py_ssize_t j
    cdef const double* residual = point.residual
    cdef double squares = 0
    for j in range(dual.d):
        squares += shrunk(dual, point.slopes[j]) ** 2
    return dot(residual, residual, dual.n) / 2 - dot(residual, dual.y, dual.n) + squares / (2 * dual.l2)


cdef void line_search(Dual* dual) noexcept nogil:
    cdef Py_ssize_t _, i
    cdef Point now = dual.now, goal = dual.goal, trial = dual.trial
    cdef double length = 1, decrement = 0, cost = cost_at(dual, now)
    for i in range(dual.d):
        decrement -= (goal.slopes[i] - now.slopes[i]) * shrunk(dual, now.slopes[i])
    decrement /= dual.l2
    for i in range(dual.n):
        decrement += (goal.residual[i] - now.residual[i]) * (dual.y[i] - now.residual[i])
    for _ in range(MOST_TRIALS):
        for i in range(dual.n):
            trial.residual[i] = now.residual[i] + length * (goal.residual[i] - now.residual[i])
        for i in range(dual.d):
            trial.slopes[i] = now.slopes[i] + length * (goal.slopes[i] - now.slopes[i])
        length = next_length(length, cost, cost_at(dual, trial), decrement, cost_noise(0, fabs(cost), False))
        if length == 0:
            break
    dual.now, dual.trial = trial, now


cdef void solve(Dual* dual, double* w, InterruptCheck interrupt) noexcept nogil:
    """From the present signs."""
    cdef Py_ssize_t j, number
    cdef bint is_optimal
    for number in range(MOST_STEPS):
        is_optimal = find_goal(dual)
        if is_optimal or number == 0:  # signs alone give no residual to search from
            dual.now, dual.goal = dual.goal, dual.now
        else:
            line_search(dual)
        for j in range(dual.d):
            w[j] = shrunk(dual, dual.now.slopes[j]) / dual.l2
        if is_optimal or interrupt.stopped():
            return
        set_signs(dual, w)


cdef (double, double) cost_and_gap(Dual* dual, const double* w) noexcept nogil:
    """Since w is the best answer to r, the duality gap is half the squared distance from r to w's own residual."""
    cdef Py_ssize_t i, j
    cdef double cost = 0, gap = 0
    cdef double* residual = dual.trial.residual
    memcpy(residual, dual.y, dual.n * sizeof(double))
    for j in range(dual.d):
        if w[j] != 0:
            add_column(dual, j, -w[j], residual)
            cost += (dual.l1 + dual.l2 / 2 * fabs(w[j])) * fabs(w[j])
    for i in range(dual.n):
        cost += residual[i] ** 2 / 2
        gap += (residual[i] - dual.now.residual[i]) ** 2 / 2
    return cost, gap


cdef Point new_point(Dual* dual, Arena arena) except *:
    cdef double* values = <double*>arena.zeros(dual.stride + dual.d, sizeof(double))
    return Point(values, values + dual.stride)


def follow_path(const double[:, ::1] columns, const double[::1] y, const double[::1] start, const double[::1] alphas,
                double l1, double l2, bint positive):
    """Minimise |y - Z w|^2 / 2 + alpha (l1 |w|_1 + l2 |w|^2 / 2) for each alpha, from the optimum before.

    `columns` is Z'. Returns the coefficients, costs and duality gaps, up to the first alpha that leaves no L2 penalty
    or that rounding defeats.
    """
    cdef Py_ssize_t done = 0, d = len(start), n = len(y), count = len(alphas), stride = stride_of(&y[0], n)
    if columns.shape[0] != d or columns.shape[1] != n:
        raise ValueError("the columns must match y and the start")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Dual dual
    dual.columns = &columns[0, 0]
    dual.y = &y[0]
    dual.n, dual.d, dual.stride = n, d, stride
    dual.signs = <double*>arena.zeros(d, sizeof(double))
    dual.signed_sum = <double*>arena.zeros(n, sizeof(double))
    dual.gram = <double*>arena.zeros(n * stride, sizeof(double))
    dual.factor = <double*>arena.take(n * stride, sizeof(double))
    dual.changed = <double*>arena.zeros(2 * BLOCK * stride, sizeof(double))
    dual.now = new_point(&dual, arena)
    dual.goal = new_point(&dual, arena)
    dual.trial = new_point(&dual, arena)
    found = np.empty((count, d + 2))
    cdef double[:, ::1] table = found
    cdef double cost, gap
    with nogil:
        set_signs(&dual, &start[0])
        while done < count and alphas[done] * l2 > 0 and not interrupt.stopped():
            dual.l1 = alphas[done] * l1
            dual.l2 = alphas[done] * l2
            dual.lowest = -INFINITY if positive else -dual.l1
            solve(&dual, &table[done, 0], interrupt)
            cost, gap = cost_and_gap(&dual, &table[done, 0])
            if not gap <= CLOSED_GAP * cost < INFINITY:
                break
            table[done, d] = cost
            table[done, d + 1] = gap
            done += 1
    interrupt.check()
    return found[:done, :d], found[:done, d], found[:done, d + 1]
