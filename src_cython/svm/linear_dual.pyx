"""Coordinate descent on the duals of linear SVMs; fastml.reference.linear_dual states them.

For one output it follows Hsieh and others (2008) and Ho and Lin (2012); for Crammer and Singer's classes, Keerthi and
others (2008). z[i] is row i of X followed by the constant `bias`.
"""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastml._compiled.rows cimport Rows, prefetch_row, view_any_rows
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport dot, prefetch

cdef enum:
    AHEAD = 4  # rows come in a random order, so each is fetched this many turns early


cdef struct Turns:
    Rows X
    double bias
    const double* rates
    const Py_ssize_t* order
    Py_ssize_t count


cdef struct Dual:
    const double* targets
    double epsilon
    const double* lower
    const double* upper
    const double* ridge


cdef int read_turns(Turns* turns, X, double bias, const double[::1] rates, const Py_ssize_t[::1] order,
                    Arena arena) except -1:
    view_any_rows(&turns.X, X, arena.blocks)
    cdef Py_ssize_t turn
    cdef bint valid = turns.X.n == len(rates) and len(order) > 0
    for turn in range(len(order)):
        valid &= 0 <= order[turn] < turns.X.n
    if not valid:
        raise ValueError("there must be a rate for each row of X, and order must name some of the rows")
    turns.bias = bias
    turns.rates = &rates[0]
    turns.order = &order[0]
    turns.count = len(order)
    return 0


cdef inline Py_ssize_t next_row(const Turns* turns, const floating* values, Py_ssize_t turn) noexcept nogil:
    cdef Py_ssize_t later = turns.order[min(turn + AHEAD, turns.count - 1)]
    if turns.X.columns == NULL:
        prefetch_row(values + later * turns.X.d, turns.X.d)
    else:
        prefetch_row(values + turns.X.starts[later], 16)
        prefetch(turns.X.columns + turns.X.starts[later])
    return turns.order[turn]


cdef inline double product(const Rows* X, const floating* values, Py_ssize_t i, const double* w) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t j
    cdef const int32_t* columns = X.columns
    if columns == NULL:
        values += i * X.d
        if floating is double:
            return dot(values, w, X.d)
        else:
            for j in range(X.d // 2):
                even += values[2 * j] * w[2 * j]
                odd += values[2 * j + 1] * w[2 * j + 1]
            return even + odd + (values[X.d - 1] * w[X.d - 1] if X.d & 1 else 0)
    j = X.starts[i]
    while j + 1 < X.starts[i + 1]:
        even += values[j] * w[columns[j]]
        odd += values[j + 1] * w[columns[j + 1]]
        j += 2
    if j < X.starts[i + 1]:
        even += values[j] * w[columns[j]]
    return even + odd


cdef inline void add_row(const Rows* X, const floating* values, Py_ssize_t i, double step, double* w) noexcept nogil:
    cdef Py_ssize_t j
    if X.columns == NULL:
        for j in range(X.d):
            w[j] += step * values[i * X.d + j]
    else:
        for j in range(X.starts[i], X.starts[i + 1]):
            w[X.columns[j]] += step * values[j]


cdef void visit(const Turns* turns, const floating* values, Dual dual, double* beta, double* w) noexcept nogil:
    cdef Py_ssize_t turn, i
    cdef double score, moved, shrinkage, step, last = w[turns.X.d]
    for turn in range(turns.count):
        i = next_row(turns, values, turn)
        score = product(&turns.X, values, i, w) + turns.bias * last
        moved = beta[i] - turns.rates[i] * (score - dual.targets[i] + dual.ridge[i] * beta[i])
        shrinkage = turns.rates[i] * dual.epsilon
        moved -= min(max(moved, -shrinkage), shrinkage)
        moved = min(max(moved, dual.lower[i]), dual.upper[i])
        step = moved - beta[i]
        if step != 0:
            beta[i] = moved
            last += step * turns.bias
            add_row(&turns.X, values, i, step, w)
    w[turns.X.d] = last


def descend(X, double bias, const double[::1] targets, double epsilon, const double[::1] lower,
            const double[::1] upper, const double[::1] ridge, const double[::1] rates, const Py_ssize_t[::1] order,
            double[::1] beta, double[::1] w):
    """For each i of `order` in turn, take a proximal step of rates[i] in beta[i], and move w with it.

    X has shape (n, d), and w has d + 1 entries.
    """
    cdef Arena arena = Arena()
    cdef Turns turns
    read_turns(&turns, X, bias, rates, order, arena)
    if not turns.X.n == len(targets) == len(lower) == len(upper) == len(ridge) == len(beta) or len(w) != turns.X.d + 1:
        raise ValueError("the arrays must match X")
    cdef Dual dual = Dual(&targets[0], epsilon, &lower[0], &upper[0], &ridge[0])
    with nogil:
        if turns.X.single:
            visit(&turns, <const float*>turns.X.values, dual, &beta[0], &w[0])
        else:
            visit(&turns, <const double*>turns.X.values, dual, &beta[0], &w[0])


def coast(X, double share, const double[::1] lower, const double[::1] upper, bint kinked, double[::1] before,
          double[::1] beta, double[::1] coef):
    """Move beta on by this share of its way from `before`, and coef = beta X with it. `before` becomes the old beta.

    A variable stops at its bounds and, if `kinked`, at zero.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_any_rows(&rows, X, arena.blocks)
    if not rows.n == len(lower) == len(upper) == len(before) == len(beta) or len(coef) != rows.d:
        raise ValueError("the arrays must match X")
    cdef Py_ssize_t i
    cdef double moved
    with nogil:
        for i in range(rows.n):
            moved = min(max(beta[i] + share * (beta[i] - before[i]), lower[i]), upper[i])
            if kinked and not moved * beta[i] > 0:
                moved = 0
            before[i] = beta[i]
            beta[i] = moved
            if moved == before[i]:
                continue
            if rows.single:
                add_row(&rows, <const float*>rows.values, i, moved - before[i], &coef[0])
            else:
                add_row(&rows, <const double*>rows.values, i, moved - before[i], &coef[0])


cdef inline void project(double* point, Py_ssize_t k) noexcept nogil:
    """Onto the simplex, by Michelot's method: the threshold rises until it drops no more entries."""
    cdef Py_ssize_t c, count, previous = k + 1
    cdef double total, threshold = -1, highest = -INFINITY
    for c in range(k):
        highest = max(highest, point[c])
    for c in range(k):
        point[c] -= highest  # so that a lone entry becomes exactly 1
    while True:
        total = 0
        count = 0
        for c in range(k):
            total += point[c] if point[c] > threshold else 0
            count += point[c] > threshold
        if not 0 < count < previous:
            break
        threshold = (total - 1) / count
        previous = count
    for c in range(k):
        point[c] = max(point[c] - threshold, 0.0)


cdef void visit_classes(const Turns* turns, const floating* values, const Py_ssize_t* labels, const double* costs,
                        Py_ssize_t k, double* shares, double* W, double* moved) noexcept nogil:
    cdef Py_ssize_t turn, i, c, d = turns.X.d
    cdef double step
    cdef double* w
    for turn in range(turns.count):
        i = next_row(turns, values, turn)
        for c in range(k):
            w = W + c * (d + 1)
            step = product(&turns.X, values, i, w) + turns.bias * w[d] + (c != labels[i])
            moved[c] = shares[i * k + c] + turns.rates[i] * step
        project(moved, k)
        for c in range(k):
            step = costs[i] * (shares[i * k + c] - moved[c])
            if step != 0:
                w = W + c * (d + 1)
                shares[i * k + c] = moved[c]
                w[d] += step * turns.bias
                add_row(&turns.X, values, i, step, w)


cdef int check_labels(const Py_ssize_t[::1] labels, Py_ssize_t n, Py_ssize_t k) except -1:
    cdef Py_ssize_t i
    cdef bint valid = len(labels) == n
    for i in range(len(labels)):
        valid &= 0 <= labels[i] < k
    if not valid:
        raise ValueError("there must be a label for each row, and each must be one of the classes")
    return 0


def descend_classes(X, double bias, const Py_ssize_t[::1] labels, const double[::1] costs, const double[::1] rates,
                    const Py_ssize_t[::1] order, double[:, ::1] shares, double[:, ::1] W):
    """For each i of `order` in turn, take a projected step of rates[i] in shares[i], and move W with it.

    X has shape (n, d), shares (n, k) and W (k, d + 1).
    """
    cdef Arena arena = Arena()
    cdef Turns turns
    cdef Py_ssize_t k = len(W)
    read_turns(&turns, X, bias, rates, order, arena)
    check_labels(labels, turns.X.n, k)
    if not turns.X.n == len(costs) == len(shares) or shares.shape[1] != k or W.shape[1] != turns.X.d + 1:
        raise ValueError("the arrays must match X")
    cdef double* moved = <double*>arena.zeros(k, sizeof(double))
    with nogil:
        if turns.X.single:
            visit_classes(&turns, <const float*>turns.X.values, &labels[0], &costs[0], k, &shares[0, 0], &W[0, 0],
                          moved)
        else:
            visit_classes(&turns, <const double*>turns.X.values, &labels[0], &costs[0], k, &shares[0, 0], &W[0, 0],
                          moved)


def smooth_classes(const double[:, ::1] scores, const Py_ssize_t[::1] labels, double margin,
                   const double[:, ::1] centers):
    """Each row's smoothed multiclass hinge, the shares that attain it, and how many of those are not zero."""
    cdef Py_ssize_t i, c, n = len(scores), k = scores.shape[1]
    check_labels(labels, n, k)
    if len(centers) != n or centers.shape[1] != k:
        raise ValueError("scores and centers must have one shape")
    cdef double[::1] losses = np.zeros(n)
    cdef double[:, ::1] shares = np.empty((n, k))
    cdef Py_ssize_t[::1] counts = np.zeros(n, np.intp)
    cdef double own, gain, lack
    with nogil:
        for i in range(n):
            own = scores[i, labels[i]]
            for c in range(k):
                shares[i, c] = centers[i, c] + (scores[i, c] - own + margin * (c != labels[i]))
            project(&shares[i, 0], k)
            for c in range(k):
                gain = shares[i, c] * (scores[i, c] - own + margin * (c != labels[i]))
                lack = (c == labels[i]) - centers[i, c]
                losses[i] += gain + (lack * lack - (shares[i, c] - centers[i, c]) ** 2) / 2
                counts[i] += shares[i, c] > 0
    return losses.base, shares.base, counts.base
