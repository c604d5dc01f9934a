"""Stochastic gradient descent for linear models, one row at a time. Several classes run side by side.

So that a step costs only the row's entries, the weights are `scale * v`, their sum over the steps is
`scales * v - lag`, and the L1 penalty is applied lazily, when a weight is next read: the cumulative penalty of
Tsuruoka, Tsujii and Ananiadou (2009).
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport exp, fabs, log1p, pow, sqrt
from libc.stdint cimport int32_t

from fastml._compiled.enums cimport Aggression, RowLoss
from fastml._compiled.rows cimport Rows, or_null, prefetch_row, view_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, lanes, load, load_double, prefetch, round_up, splat, store, total

cdef double SMALLEST_SCALE = 1e-4  # below it, the sum of the weights would lose digits

cdef enum:
    LOOKAHEAD = 6


cdef struct Job:
    Rows X
    const Py_ssize_t* order
    const double* y
    const double* weights
    Py_ssize_t count
    RowLoss loss
    Aggression aggression
    double epsilon, l1, l2, rate, delay, power, time, average_from, curvature
    bint intercept, classify


cdef struct Weights:
    double* v  # the intercept last, unscaled
    double* summed
    double* applied  # the L1 penalty applied to each weight so far; last, the cumulative penalty
    double* lag
    double scale, scales
    Py_ssize_t d


cdef inline double row_loss(const Job* job, double z, double y, double* slope) noexcept nogil:
    cdef double gap, sign = 1 if z > y else -1
    if job.loss <= RowLoss.MODIFIED_HUBER:
        gap = (job.loss != RowLoss.PERCEPTRON) - y * z
        if gap < 0:
            slope[0] = 0
            return 0
        if job.loss <= RowLoss.PERCEPTRON:
            slope[0] = -y
            return gap
        if job.loss == RowLoss.MODIFIED_HUBER and gap > 2:
            slope[0] = -4 * y
            return 4 * (gap - 1)
        slope[0] = -2 * y * gap
        return gap * gap
    if job.loss == RowLoss.LOG_LOSS:
        gap = exp(-fabs(y * z))
        slope[0] = -y * (gap if y * z > 0 else 1) / (1 + gap)
        return max(-y * z, 0) + log1p(gap)
    gap = fabs(z - y)
    if job.loss == RowLoss.SQUARED_ERROR or (job.loss == RowLoss.HUBER and gap <= job.epsilon):
        slope[0] = z - y
        return gap * gap / 2
    if job.loss == RowLoss.HUBER:
        slope[0] = sign * job.epsilon
        return job.epsilon * (gap - job.epsilon / 2)
    gap = max(gap - job.epsilon, 0)
    slope[0] = sign * (<double>(gap > 0) if job.loss == RowLoss.EPSILON_INSENSITIVE else 2 * gap)
    return gap if job.loss == RowLoss.EPSILON_INSENSITIVE else gap * gap


cdef inline void apply_l1(Weights* w, Py_ssize_t j) noexcept nogil:
    """Shrink a weight towards zero by the part of the cumulative penalty that it has not yet received."""
    cdef double before = w.scale * w.v[j], cumulative = w.applied[w.d]
    cdef double after = (max(0, before - (cumulative + w.applied[j])) if before > 0
                         else min(0, before + (cumulative - w.applied[j])))
    if before != 0:
        w.applied[j] += after - before
        w.lag[j] += w.scales * (after / w.scale - w.v[j])
        w.v[j] = after / w.scale


cdef void fold_scale(Weights* w) noexcept nogil:
    """Multiply the scale into the weights, and bring their sum up to date."""
    cdef Py_ssize_t j
    for j in range(w.d):
        w.summed[j] += w.scales * w.v[j] - w.lag[j]
        w.v[j] *= w.scale
        w.lag[j] = 0
    w.scale, w.scales = 1, 0


cdef inline double product(const floating* x, const int32_t* columns, Py_ssize_t count, const double* v) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(v), whole = count // step if columns == NULL else 0
    cdef Vec[double] sums = splat(0.0)
    cdef double rest = 0
    for j in range(whole):
        sums = sums + load_double(x + j * step) * load(v + j * step)
    for j in range(whole * step, count):
        rest += x[j] * v[j if columns == NULL else columns[j]]
    return total(sums) + rest


cdef inline double squared_norm(const floating* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(<const double*>NULL), whole = count // step
    cdef Vec[double] sums = splat(0.0)
    cdef double rest = 0
    for j in range(whole):
        sums = sums + load_double(x + j * step) * load_double(x + j * step)
    for j in range(whole * step, count):
        rest += <double>x[j] * x[j]
    return total(sums) + rest


cdef inline void add_row(double* v, double factor, const floating* x, const int32_t* columns,
                         Py_ssize_t count) noexcept nogil:
    """It stores in the pieces that `product` loads, so that the next step need not wait for the cache."""
    cdef Py_ssize_t j, step = lanes(v), whole = count // step
    if columns == NULL:
        for j in range(whole):
            store(v + j * step, load(v + j * step) + splat(factor) * load_double(x + j * step))
        for j in range(whole * step, count):
            v[j] += factor * x[j]
    else:
        for j in range(count):
            v[columns[j]] += factor * x[j]


cdef inline double decay(double time, double power) noexcept nogil:
    """`pow` takes as long as the rest of a short row's step, so the usual schedules go without it."""
    if power == 1:
        return time
    if power == 0.5:
        return sqrt(time)
    return sqrt(sqrt(time)) if power == 0.25 else pow(time, power)


cdef double train_output(const Job* job, double label, double class_weight, Weights w, const floating* X,
                         InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t i, j, row, upcoming, count = w.d
    cdef const int32_t* columns = NULL
    cdef const floating* x
    cdef double y, weight, rate, slope, loss, move, norm, time = job.time, losses = 0
    for i in range(job.count):
        if i % 4096 == 0 and interrupt.stopped():
            break
        row = job.order[i]
        upcoming = job.order[min(i + LOOKAHEAD, job.count - 1)]
        prefetch(job.y + upcoming)
        if job.X.columns == NULL:
            x = X + row * w.d
            prefetch_row(X + upcoming * w.d, w.d)
        else:
            x = X + job.X.starts[row]
            columns = job.X.columns + job.X.starts[row]
            count = job.X.starts[row + 1] - job.X.starts[row]
            prefetch_row(X + job.X.starts[upcoming], count)
            prefetch(job.X.columns + job.X.starts[upcoming])
        if job.l1:
            for j in range(count):
                if x[j] != 0:
                    apply_l1(&w, j if columns == NULL else columns[j])

        y = job.y[row]
        weight = 1 if job.weights == NULL else job.weights[row]
        if job.classify:
            weight = weight * class_weight if y == label else weight
            y = 1 if y == label else -1
        loss = row_loss(job, w.scale * product(x, columns, count, w.v) + w.v[w.d], y, &slope)
        losses += weight * loss
        rate = job.rate
        if job.power:
            rate /= decay(job.delay + time, job.power)
        move = -rate * slope * weight
        if job.aggression != Aggression.NONE and loss > 0:
            norm = squared_norm(x, count)
            if job.aggression == Aggression.SOFT:  # PA-II of Crammer et al. (2006)
                move = -slope * weight * (loss / (norm + 0.5 / rate))
            else:  # PA-I
                move = -slope * weight * min(rate, loss / norm)
        elif job.curvature and move != 0:  # go no further than the minimum of the row's own loss
            move /= max(1, rate * weight * job.curvature * (squared_norm(x, count) + job.intercept))

        w.scale *= max(0, 1 - rate * job.l2)
        w.applied[w.d] += rate * job.l1
        if w.scale < SMALLEST_SCALE:
            fold_scale(&w)
        if move != 0:
            add_row(w.v, move / w.scale, x, columns, count)
            if w.scales:
                add_row(w.lag, w.scales * move / w.scale, x, columns, count)
            w.v[w.d] += move * job.intercept
        if time >= job.average_from:
            w.scales += w.scale
            w.summed[w.d] += w.v[w.d]
        time += 1
    if job.l1:
        for j in range(w.d):
            apply_l1(&w, j)
    fold_scale(&w)
    return losses


def epoch(X, const double[::1] y, const double[::1] weights, const Py_ssize_t[::1] order, const double[::1] labels,
          const double[::1] boosts, double[:, :, ::1] state, settings, const floating[::1] like):
    """A step for each row in `order`, for each output. Returns each output's summed loss.

    An output with a label learns y == label, with the weights of those rows times `boosts`; without labels, y itself.
    `state` (outputs, 3, d + 1) holds the weights, their sum over the averaged steps, and the L1 penalties applied.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Job job
    view_rows(&job.X, X, &like[0], arena.blocks)
    cdef Py_ssize_t c, d = job.X.d, k = len(state), stride = round_up(d, 16)
    if (len(y) != job.X.n or state.shape[1] != 3 or state.shape[2] != d + 1 or len(boosts) != k
            or (weights is not None and len(weights) != job.X.n) or (labels is not None and len(labels) != k)):
        raise ValueError("the vectors and the state must match X")
    job.order = &order[0]
    job.count = len(order)
    job.y = &y[0]
    job.weights = or_null(weights)
    job.loss = <RowLoss><int>settings.loss
    job.aggression = <Aggression><int>settings.aggression
    job.epsilon = settings.epsilon
    job.l1 = settings.l1
    job.l2 = settings.l2
    job.intercept = settings.intercept
    job.rate = settings.rate
    job.delay = settings.delay
    job.power = settings.power
    job.time = settings.time
    job.average_from = settings.average_from
    job.classify = labels is not None
    job.curvature = settings.curvature

    cdef double* lags = <double*>arena.zeros(k * stride, sizeof(double))
    cdef double[::1] losses = np.empty(k)
    cdef int threads = team_size(k * job.count * (job.X.row_length + 40.0), k)
    for c in prange(k, nogil=True, num_threads=threads, schedule="dynamic"):
        losses[c] = train_output(&job, labels[c] if job.classify else 0, boosts[c],
                                 Weights(&state[c, 0, 0], &state[c, 1, 0], &state[c, 2, 0], lags + c * stride, 1, 0, d),
                                 <const floating*>job.X.values, interrupt)
    interrupt.check()
    return losses.base
