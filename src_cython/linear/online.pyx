"""Stochastic gradient descent for linear models, one row at a time. Several classes run side by side.

So that a step costs only the row's entries, the weights are `scale * v`, their sum over the steps is
`scales * v - lag`, and the L1 penalty is applied lazily, when a weight is next read: the cumulative penalty of
Tsuruoka, Tsujii and Ananiadou (2009).
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport copysign, exp, fabs, pow
from libc.stdint cimport int32_t, uint32_t

from fastml._compiled.enums cimport Aggression, RowLoss
from fastml._compiled.rows cimport Rows, or_null, prefetch_row, view_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    Vec,
    ceil_div,
    count_up,
    lanes,
    load,
    load_double,
    load_first,
    logarithm,
    prefetch,
    round_up,
    splat,
    square_root,
    store,
    total,
)

cdef double SMALLEST_SCALE = 1e-4  # below it, the sum of the weights would lose digits

cdef enum:
    LOOKAHEAD = 6
    RUN = 256  # steps whose rates, targets and rows are looked up together
    FETCHED = 16  # entries of a sparse row that are fetched early; a fixed number costs no mispredicted branch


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


cdef struct Run:
    # Successive steps. All but the odds are known before the first is taken.
    double rates[RUN]
    double targets[RUN]
    double weights[RUN]
    double odds[RUN]
    Py_ssize_t starts[RUN + LOOKAHEAD]
    Py_ssize_t counts[RUN + LOOKAHEAD]


cdef inline double row_loss(const Job* job, double z, double y, double* slope, double* odds) noexcept nogil:
    """The log loss lacks its term log(1 + odds), which `log_terms` adds for many rows at once."""
    cdef double gap, sign = copysign(1, z - y)  # a branch on it would be mispredicted every other row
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
        odds[0] = exp(-fabs(y * z))
        slope[0] = -y * (odds[0] if y * z > 0 else 1) / (1 + odds[0])
        return max(-y * z, 0)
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


cdef double log_terms(const Run* run, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, size, step = lanes(<const double*>NULL)
    cdef Vec[double] sums = splat(0.0), odds
    for i in range(ceil_div(count, step)):
        size = min(step, count - i * step)
        odds = load_first(&run.odds[i * step], size)
        sums = sums + load_first(&run.weights[i * step], size) * logarithm(splat(1.0) + odds)
    return total(sums)


cdef inline void apply_l1(Weights* w, Py_ssize_t j) noexcept nogil:
    """Shrink a weight towards zero by the part of the cumulative penalty that it has not yet received."""
    cdef double before = w.scale * w.v[j], cumulative = w.applied[w.d]
    cdef double after = (max(0, before - (cumulative + w.applied[j])) if before > 0
                         else min(0, before + (cumulative - w.applied[j])))
    if before != 0:
        w.applied[j] += after - before
        w.lag[j] += w.scales * (after / w.scale - w.v[j])
        w.v[j] = after / w.scale


cdef inline void fold_scale(Weights* w) noexcept nogil:
    """Multiply the scale into the weights, and bring their sum up to date."""
    cdef Py_ssize_t j
    if w.scales:
        for j in range(w.d):
            w.summed[j] += w.scales * w.v[j] - w.lag[j]
            w.lag[j] = 0
    if w.scale != 1:
        for j in range(w.d):
            w.v[j] *= w.scale
    w.scale, w.scales = 1, 0


cdef inline double product(const floating* x, const int32_t* columns, Py_ssize_t count, const double* v,
                           bint sparse) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(v), whole = count // step
    cdef Vec[double] sums = splat(0.0)
    cdef double even = 0, odd = 0
    if sparse:
        for j in range(count // 2):
            even += x[2 * j] * v[columns[2 * j]]
            odd += x[2 * j + 1] * v[columns[2 * j + 1]]
        if count:  # an odd last entry, without a branch on the parity
            even += (count & 1) * x[count - 1] * v[columns[count - 1]]
        return even + odd
    for j in range(whole):
        sums = sums + load_double(x + j * step) * load(v + j * step)
    for j in range(whole * step, count):
        odd += x[j] * v[j]
    return total(sums) + odd


cdef inline double squared_norm(const floating* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(<const double*>NULL), whole = count // step
    cdef Vec[double] sums = splat(0.0)
    cdef double rest = 0
    for j in range(whole):
        sums = sums + load_double(x + j * step) * load_double(x + j * step)
    for j in range(whole * step, count):
        rest += <double>x[j] * x[j]
    return total(sums) + rest


cdef inline void add_row(double* v, double factor, const floating* x, const int32_t* columns, Py_ssize_t count,
                         bint sparse) noexcept nogil:
    """It stores in the pieces that `product` loads, so that the next step need not wait for the cache."""
    cdef Py_ssize_t j, step = lanes(v), whole = count // step
    if not sparse:
        for j in range(whole):
            store(v + j * step, load(v + j * step) + splat(factor) * load_double(x + j * step))
        for j in range(whole * step, count):
            v[j] += factor * x[j]
    else:
        for j in range(count // 2):  # the same turns as in `product`, from which the processor predicts them
            v[columns[2 * j]] += factor * x[2 * j]
            v[columns[2 * j + 1]] += factor * x[2 * j + 1]
        if count:
            v[columns[count - 1]] += (count & 1) * factor * x[count - 1]


cdef void find_rates(const Job* job, double time, Py_ssize_t count, double* rates) noexcept nogil:
    """`pow` takes as long as the rest of a short row's step, so the usual schedules go without it."""
    cdef Py_ssize_t i, step = lanes(rates)
    cdef Vec[double] decay
    if job.power not in (0, 0.25, 0.5, 1):
        for i in range(count):
            rates[i] = job.rate / pow(job.delay + (time + i), job.power)
        return
    for i in range(ceil_div(count, step)):
        decay = splat(<double>job.delay) + count_up(<double>(time + i * step)) if job.power else splat(1.0)
        if job.power == 0.5:
            decay = square_root(decay)
        elif job.power == 0.25:
            decay = square_root(square_root(decay))
        store(rates + i * step, splat(<double>job.rate) / decay)


cdef void look_up(const Job* job, Py_ssize_t first, Py_ssize_t count, double label, double class_weight,
                  Run* run) noexcept nogil:
    cdef Py_ssize_t i, row
    cdef bint positive
    cdef double[2] signs = [-1, 1]
    cdef double[2] boosts = [1, class_weight]
    find_rates(job, job.time + first, count, run.rates)
    for i in range(count):
        row = job.order[first + i]
        positive = job.classify & (job.y[row] == label)
        run.targets[i] = signs[positive] if job.classify else job.y[row]
        run.weights[i] = boosts[positive] * (1 if job.weights == NULL else job.weights[row])
    for i in range(count + LOOKAHEAD):
        row = job.order[min(first + i, job.count - 1)]
        run.starts[i] = row * job.X.d if job.X.columns == NULL else job.X.starts[row]
        run.counts[i] = job.X.d if job.X.columns == NULL else job.X.starts[row + 1] - job.X.starts[row]


cdef inline double take_step(const Job* job, Weights* w, const floating* x, const int32_t* columns, Py_ssize_t count,
                             double y, double weight, double rate, double* odds, bint sparse) noexcept nogil:
    """Returns the row's loss. Each step waits for the last one's slope, so little else is left to follow from that."""
    cdef Py_ssize_t j
    cdef double slope, length = rate, scale = w.scale * max(0, 1 - rate * job.l2), inverse = 1 / scale
    if job.l1:
        for j in range(count):
            if x[j] != 0:
                apply_l1(w, columns[j] if sparse else j)
        w.applied[w.d] += rate * job.l1
    cdef double loss = row_loss(job, w.scale * product(x, columns, count, w.v, sparse) + w.v[w.d], y, &slope, odds)
    if job.aggression == Aggression.SOFT and loss > 0:  # PA-II of Crammer et al. (2006)
        length = loss / (squared_norm(x, count) + 0.5 / rate)
    elif job.aggression == Aggression.CAPPED and loss > 0:  # PA-I
        length = min(rate, loss / squared_norm(x, count))
    elif job.curvature and slope != 0:  # go no further than the minimum of the row's own loss
        length /= max(1, rate * weight * job.curvature * (squared_norm(x, count) + job.intercept))

    w.scale = scale
    if scale < SMALLEST_SCALE:
        fold_scale(w)
        inverse = 1
    length *= -weight
    if length != 0 and slope != 0:
        add_row(w.v, slope * (length * inverse), x, columns, count, sparse)
        if w.scales:
            add_row(w.lag, w.scales * slope * (length * inverse), x, columns, count, sparse)
        w.v[w.d] += slope * (length * job.intercept)
    return loss


cdef inline double train(const Job* job, double label, double class_weight, Weights w, const floating* X,
                         InterruptCheck interrupt, bint sparse) noexcept nogil:
    cdef Run run
    cdef Py_ssize_t i, j, count, first = 0
    cdef double losses = 0
    while first < job.count and not (first % (16 * RUN) == 0 and interrupt.stopped()):
        count = min(<Py_ssize_t>RUN, job.count - first)
        look_up(job, first, count, label, class_weight, &run)
        for i in range(count):
            prefetch_row(X + run.starts[i + LOOKAHEAD], FETCHED if sparse else w.d)
            if sparse:
                prefetch(job.X.columns + run.starts[i + LOOKAHEAD])
                prefetch(job.X.columns + run.starts[i + LOOKAHEAD] + FETCHED)
            losses += run.weights[i] * take_step(
                job, &w, X + run.starts[i], job.X.columns + run.starts[i] if sparse else NULL,
                run.counts[i] if sparse else w.d, run.targets[i], run.weights[i], run.rates[i], &run.odds[i], sparse)
            if job.time + first + i >= job.average_from:
                w.scales += w.scale
                w.summed[w.d] += w.v[w.d]
        if job.loss == RowLoss.LOG_LOSS:
            losses += log_terms(&run, count)
        first += count
    if job.l1:
        for j in range(w.d):
            apply_l1(&w, j)
    fold_scale(&w)
    return losses


cdef double train_output(const Job* job, double label, double class_weight, Weights w, const floating* X,
                         InterruptCheck interrupt) noexcept nogil:
    if job.X.columns == NULL:
        return train(job, label, class_weight, w, X, interrupt, False)
    return train(job, label, class_weight, w, X, interrupt, True)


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


def swap_down(Py_ssize_t[::1] order, const uint32_t[::1] draws):
    """Steps of the Fisher-Yates shuffle, from the end. Returns how many places at the start are still to be shuffled.

    A draw is cut to the bits of the last open place, and is passed over if it lies beyond that place.
    """
    cdef Py_ssize_t turn, other, moved, last = len(order) - 1, mask = 0xFFFFFFFF
    cdef bint taken
    if not len(draws) <= last <= mask:
        raise ValueError("there must be fewer draws than places, and no more places than a draw can reach")
    with nogil:
        for turn in range(draws.shape[0]):
            while mask >> 1 >= last:
                mask >>= 1
            other = draws[turn] & mask
            taken = other <= last
            other = min(other, last)  # a swap with itself, since a branch would often be mispredicted
            moved = order[other]
            order[other] = order[last]
            order[last] = moved
            last -= taken
    return last + 1
