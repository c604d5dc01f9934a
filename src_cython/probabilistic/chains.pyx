"""A hidden Markov model's sums over all paths. They see only each step's log-likelihood under each state.

The forward pass scales each step to sum to 1. That is exact while no state's predicted probability comes near
underflow; a sequence in which one does, as zero transitions allow, is done again in logarithms. The backward pass needs
only the filtered probabilities, since

    P(i at t, j at t + 1) = filtered[t, i] A[i, j] posterior[t + 1, j] / predicted[t + 1, j].
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, exp, log
from libc.string cimport memcpy, memset

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    count_up,
    exponential,
    flush_denormals,
    greatest,
    if_less,
    lanes,
    least,
    load,
    logarithm,
    maximum,
    minimum,
    padded,
    restore_denormals,
    round_up,
    splat,
    store,
    store_first,
    total,
)
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start
from fastml._compiled.tile cimport by_columns, by_rows, multiply

cdef enum:
    BLOCK = 64  # steps whose independent work is done together, away from the chain of dependent operations
    FEW_STATES = 4  # up to which the recursions are compiled for each count

cdef double UNDERFLOW_GUARD = 1e-140  # beside predicted probabilities this large, what underflows is lost in rounding
cdef double LOWEST = -1e308  # stands in for the maximum of logarithms that are all -inf


cdef int view_chain(Chain* chain, const double[:, ::1] emissions, const Py_ssize_t[::1] bounds,
                    const double[:] start, const double[:, :] transitions, Arena arena,
                    bint start_in_logs) except -1:
    cdef Py_ssize_t i, j, n = emissions.shape[0], k = emissions.shape[1], stride = padded(&emissions[0, 0], k)
    if not len(start) == len(transitions) == transitions.shape[1] == k:
        raise ValueError("the start and transition probabilities must match the states")
    cdef bint rising = len(bounds) > 1 and bounds[0] == 0 and bounds[len(bounds) - 1] == n
    for i in range(1, len(bounds)):
        rising &= bounds[i] > bounds[i - 1]
    if not rising:
        raise ValueError("the bounds must rise from 0 to the number of steps")
    cdef double* forwards = <double*>arena.zeros((3 * k + 1) * stride, sizeof(double))
    cdef double* backwards = forwards + k * stride
    cdef double* logs = backwards + k * stride
    cdef double* log_start = logs + k * stride
    for i in range(k):
        log_start[i] = start[i] if start_in_logs else log(start[i])
        for j in range(k):
            forwards[i * stride + j] = backwards[j * stride + i] = transitions[i, j]
            logs[i * stride + j] = log(transitions[i, j])
    chain[0] = Chain(&emissions[0, 0], &bounds[0], n, k, stride, len(bounds) - 1, log_start, forwards, backwards, logs)
    return 0


cdef double* view_probabilities(const Chain* chain, double[:, ::1] probabilities) except? NULL:
    """Where to write each state's probability at each step; NULL if they are not wanted."""
    if probabilities is None:
        return NULL
    if probabilities.shape[0] != chain.n or probabilities.shape[1] != chain.k:
        raise ValueError("the probabilities must have the emissions' shape")
    return &probabilities[0, 0]


cdef inline void store_states(double* row, Py_ssize_t at, Py_ssize_t k, Vec[double] values) noexcept nogil:
    if at + lanes(row) <= k:
        store(row + at, values)
    else:
        store_first(row + at, values, k - at)


cdef inline Vec[double] times_matrix(const double* row, const double* matrix, Py_ssize_t k,
                                     Py_ssize_t stride) noexcept nogil:
    """One vector of row @ matrix, in four sums because the next step waits for it."""
    cdef Vec[double] sums[4]
    cdef Py_ssize_t a, i
    for a in range(4):
        sums[a] = splat(-0.0)  # adding to this zero is no operation at all
    for i in range(k // 4):
        for a in range(4):
            sums[a] = sums[a] + splat(<double>row[4 * i + a]) * load(matrix + (4 * i + a) * stride)
    for a in range(3):
        i = k - k % 4 + a
        if i < k:
            sums[a] = sums[a] + splat(<double>row[i]) * load(matrix + i * stride)
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef double shift_block(const Chain* chain, Py_ssize_t top, Py_ssize_t count, bint is_start,
                        double* out) noexcept nogil:
    """Divide each step's likelihoods by their largest, and return the sum of the logs of those divisors.

    With `is_start`, the first step is also multiplied by the start probabilities.
    """
    cdef Py_ssize_t t, v, step = lanes(out), stride = chain.stride
    cdef Vec[double] value, highest
    cdef double shift, shifts = 0
    for t in range(count):
        highest = splat(LOWEST)
        for v in range(stride // step):
            value = load_states(chain.emissions + (top + t) * chain.k, v * step, chain.k, -INFINITY)
            if is_start and t == 0:
                value = value + load(<const double*>chain.log_start + v * step)
            highest = maximum(highest, value)
            store(out + t * stride + v * step, value)
        shift = greatest(highest)
        shifts += shift
        for v in range(stride // step):
            store(out + t * stride + v * step, load(out + t * stride + v * step) - splat(shift))
    for v in range(count * stride // step):
        store(out + v * step, exponential(load(out + v * step)))
    return shifts


cdef inline double filter_step(const Chain* chain, double* predicted, double* row, double* filtered,
                               Vec[double]* smallest, Py_ssize_t k, Py_ssize_t stride) noexcept nogil:
    """Weigh a step's likelihoods by its prediction, and predict the next step. Returns the sum that it divided by."""
    cdef Py_ssize_t v, step = lanes(row)
    cdef Vec[double] value, sums = splat(-0.0)
    for v in range(stride // step):
        value = load(predicted + v * step)
        smallest[0] = minimum(smallest[0], if_less(count_up(<double>(v * step)), splat(<double>k), value, smallest[0]))
        value = value * load(row + v * step)
        sums = sums + value
        store(row + v * step, value)
    cdef double scale = row[0] if k <= FEW_STATES else total(sums)
    for v in range(1, k if k <= FEW_STATES else 0):  # sooner done than a sum across the lanes
        scale += row[v]
    cdef Vec[double] inverse = splat(<double>(1 / scale))
    for v in range(stride // step):
        store(predicted + v * step, times_matrix(row, chain.forwards + v * step, k, stride) * inverse)
        if filtered != NULL:
            store_states(filtered, v * step, k, load(row + v * step) * inverse)
    return scale


cdef inline bint filter_steps(const Chain* chain, Py_ssize_t count, double* predicted, double* block, double* filtered,
                              double* scales, Py_ssize_t k) noexcept nogil:
    """A block of the forward pass. Returns whether its numbers stayed clear of underflow."""
    cdef Py_ssize_t t, stride = padded(block, k)
    cdef Vec[double] smallest = splat(<double>1)
    for t in range(count):
        scales[t] = filter_step(chain, predicted, block + t * stride, filtered, &smallest, k, stride)
        if not scales[t] >= UNDERFLOW_GUARD:
            return False
        if filtered != NULL:
            filtered += k
    return least(smallest) >= UNDERFLOW_GUARD


cdef bint filter_block(const Chain* chain, Py_ssize_t count, double* predicted, double* block, double* filtered,
                       double* scales) noexcept nogil:
    cdef double[MOST_LANES] own  # which the compiler can keep in registers
    cdef bint clear
    cdef int k
    for k in range(2, FEW_STATES + 1):  # unrolled, so that each count is a constant
        if chain.k == k:
            memcpy(own, predicted, padded(block, k) * sizeof(double))
            clear = filter_steps(chain, count, own, block, filtered, scales, k)
            memcpy(predicted, own, padded(block, k) * sizeof(double))
            return clear
    return filter_steps(chain, count, predicted, block, filtered, scales, chain.k)


cdef bint filter_scaled(const Chain* chain, Py_ssize_t first, Py_ssize_t stop, double* filtered, double* likelihood,
                        double* scratch, InterruptCheck interrupt) noexcept nogil:
    """The forward pass. Returns whether it stayed clear of underflow, and leaves the next prediction in `scratch`."""
    cdef Py_ssize_t t, v, j, count, top = first, k = chain.k, stride = chain.stride, step = lanes(scratch)
    cdef double* predicted = scratch
    cdef double* scales = predicted + stride
    cdef double* block = scales + BLOCK
    likelihood[0] = 0
    for j in range(stride):
        predicted[j] = 1
    while top < stop and not interrupt.stopped():
        count = min(<Py_ssize_t>BLOCK, stop - top)
        likelihood[0] += shift_block(chain, top, count, top == first, block)
        if not filter_block(chain, count, predicted, block, filtered + top * k if filtered else filtered, scales):
            return False
        for t in range(count, BLOCK):
            scales[t] = 1
        for v in range(padded(scales, count) // step):
            likelihood[0] += total(logarithm(load(scales + v * step)))
        top += count
    return True


cdef inline void smooth_steps(const Chain* chain, Py_ssize_t count, double* later, const double* filtered,
                              double* ratios, double* posteriors, Py_ssize_t k) noexcept nogil:
    """A block of the backward pass. `ratios` go from 1 / predicted to the next step's posterior / predicted."""
    cdef Py_ssize_t t, v, at, step = lanes(later), stride = padded(later, k)
    cdef double* row
    cdef Vec[double] posterior
    for t in range(count - 1, -1, -1):
        row = ratios + t * stride
        for v in range(stride // step):
            store(row + v * step, load(row + v * step) * load(later + v * step))
        for v in range(stride // step):
            at = v * step
            posterior = load(filtered + t * stride + at) * times_matrix(row, chain.backwards + at, k, stride)
            store(later + at, posterior)
            store_states(posteriors + t * k, at, k, posterior)


cdef void smooth_block(const Chain* chain, Py_ssize_t count, double* later, const double* filtered, double* ratios,
                       double* posteriors) noexcept nogil:
    cdef double[MOST_LANES] own
    cdef int k
    for k in range(2, FEW_STATES + 1):  # as in `filter_block`
        if chain.k == k:
            memcpy(own, later, padded(later, k) * sizeof(double))
            smooth_steps(chain, count, own, filtered, ratios, posteriors, k)
            memcpy(later, own, padded(later, k) * sizeof(double))
            return
    smooth_steps(chain, count, later, filtered, ratios, posteriors, chain.k)


cdef void smooth_scaled(const Chain* chain, Py_ssize_t first, Py_ssize_t stop, double* posteriors, double* counts,
                        double* scratch, InterruptCheck interrupt) noexcept nogil:
    """The backward pass: turn filtered probabilities into posteriors, and add the expected transitions."""
    cdef Py_ssize_t t, v, j, top, count, end = stop - 1, k = chain.k, stride = chain.stride, step = lanes(scratch)
    cdef double* later = scratch
    cdef double* filtered = later + stride
    cdef double* ratios = filtered + BLOCK * stride
    cdef double* pairs = ratios + BLOCK * stride
    memset(pairs, 0, k * stride * sizeof(double))
    for v in range(stride // step):
        store(later + v * step, load_states(posteriors + end * k, v * step, k, 0))
    while end > first and not interrupt.stopped():
        count = min(<Py_ssize_t>BLOCK, end - first)
        top = end - count
        for t in range(count):
            for v in range(stride // step):
                store(filtered + t * stride + v * step, load_states(posteriors + (top + t) * k, v * step, k, 0))
        multiply(count, k, k, by_rows(filtered, stride), chain.forwards, stride, ratios, stride, False, NULL)
        for v in range(count * stride // step):
            store(ratios + v * step, splat(<double>1) / maximum(splat(UNDERFLOW_GUARD), load(ratios + v * step)))
        smooth_block(chain, count, later, filtered, ratios, posteriors + top * k)
        multiply(k, k, count, by_columns(filtered, stride), ratios, stride, pairs, stride, True, NULL)
        end = top
    for j in range(k * stride):
        counts[j] += pairs[j] * chain.forwards[j]


cdef void predict_logs(const Chain* chain, const double* logs, double* shifts, double* sums,
                       double* terms) noexcept nogil:
    """exp(logs[i]) A[i, j] = terms[i, j] exp(shifts[j]), and the terms' column sums, which are 1 or more."""
    cdef Py_ssize_t i, v, at, step = lanes(logs), stride = chain.stride
    cdef Vec[double] highest, term, found
    for v in range(stride // step):
        at = v * step
        highest = splat(LOWEST)
        found = splat(<double>0)
        for i in range(chain.k):
            highest = maximum(highest, splat(<double>logs[i]) + load(<const double*>chain.logs + i * stride + at))
        for i in range(chain.k):
            term = exponential(splat(<double>logs[i]) + load(<const double*>chain.logs + i * stride + at) - highest)
            found = found + term
            store(terms + i * stride + at, term)
        store(shifts + at, if_less(found, splat(0.5), splat(<double>-INFINITY), highest))
        store(sums + at, maximum(splat(<double>1), found))


cdef double filter_logs(const Chain* chain, Py_ssize_t first, Py_ssize_t stop, double* filtered, double* scratch,
                        InterruptCheck interrupt) noexcept nogil:
    """The forward pass in logarithms, each step less its largest. An impossible sequence gives -inf.

    The last step's logarithms are left in `scratch`.
    """
    cdef Py_ssize_t t, v, j, k = chain.k, stride = chain.stride, step = lanes(scratch)
    cdef double* logs = scratch
    cdef double* shifts = logs + stride
    cdef double* sums = shifts + stride
    cdef double highest, likelihood = 0, normaliser = 0
    for j in range(k):
        logs[j] = chain.log_start[j]
    for t in range(first, stop):
        if t % BLOCK == 0 and interrupt.stopped():
            break
        if t > first:
            predict_logs(chain, logs, shifts, sums, sums + stride)
            for v in range(stride // step):
                store(logs + v * step, load(shifts + v * step) + logarithm(load(sums + v * step)))
        highest = -INFINITY
        for j in range(k):
            logs[j] += chain.emissions[t * k + j]
            highest = max(highest, logs[j])
        if highest == -INFINITY:
            return highest
        likelihood += highest
        for j in range(k):
            logs[j] -= highest
            if filtered != NULL:
                filtered[t * k + j] = logs[j]
    for j in range(k):
        normaliser += exp(logs[j])
    for j in range(k if filtered != NULL else 0):  # the last step's are its posteriors
        filtered[(stop - 1) * k + j] = exp(logs[j]) / normaliser
    return likelihood + log(normaliser)


cdef void smooth_logs(const Chain* chain, Py_ssize_t first, Py_ssize_t stop, double* posteriors, double* counts,
                      double* scratch, InterruptCheck interrupt) noexcept nogil:
    """The backward pass, from the logarithms that `filter_logs` left in `posteriors`."""
    cdef Py_ssize_t t, v, i, at, k = chain.k, stride = chain.stride, step = lanes(scratch)
    cdef double* ratios = scratch + stride
    cdef double* terms = ratios + stride
    cdef Vec[double] pair, leaving
    for t in range(stop - 2, first - 1, -1):
        if t % BLOCK == 0 and interrupt.stopped():
            return
        predict_logs(chain, posteriors + t * k, scratch, ratios, terms)
        for v in range(stride // step):
            at = v * step
            store(ratios + at, load_states(posteriors + (t + 1) * k, at, k, 0) / load(ratios + at))
        for i in range(k):
            leaving = splat(<double>0)
            for v in range(stride // step):
                at = i * stride + v * step
                pair = load(terms + at) * load(ratios + v * step)
                leaving = leaving + pair
                store(counts + at, load(counts + at) + pair)
            posteriors[t * k + i] = total(leaving)


cdef double infer(const Chain* chain, Py_ssize_t sequence, double* posteriors, double* counts, double* scratch,
                  InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t first = chain.bounds[sequence], stop = chain.bounds[sequence + 1]
    cdef double likelihood = 0
    cdef unsigned previous = flush_denormals()
    if filter_scaled(chain, first, stop, posteriors, &likelihood, scratch, interrupt):
        if posteriors != NULL:
            smooth_scaled(chain, first, stop, posteriors, counts, scratch, interrupt)
    else:
        likelihood = filter_logs(chain, first, stop, posteriors, scratch, interrupt)
        if posteriors != NULL and likelihood > -INFINITY:
            smooth_logs(chain, first, stop, posteriors, counts, scratch, interrupt)
        elif posteriors != NULL:
            memset(posteriors + first * chain.k, 0, (stop - first) * chain.k * sizeof(double))
    restore_denormals(previous)
    return likelihood


def forward_backward(const double[:, ::1] emissions, const Py_ssize_t[::1] bounds, start, transitions,
                     double[:, ::1] posteriors):
    """Each sequence's log-likelihood, and the expected count of each transition. Fills `posteriors` (n, k).

    Without `posteriors` only the forward pass runs, and the counts are zero. An impossible sequence's posteriors are 0.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Chain chain
    view_chain(&chain, emissions, bounds, start, transitions, arena, False)
    cdef double* out = view_probabilities(&chain, posteriors)
    cdef Py_ssize_t part, sequence, m = chain.sequences, size = round_up(chain.k * chain.stride, 16)
    cdef Py_ssize_t parts = count_parts(m, 1, 16.0 * chain.n * chain.k / m, 8 * size)
    cdef Py_ssize_t staged = round_up((2 * BLOCK + chain.k + 3) * chain.stride + BLOCK, 16)
    cdef int threads = team_size(chain.n * (60 + size / 2.0), parts)
    cdef double* scratch = <double*>arena.zeros(threads * staged, sizeof(double))
    cdef double* summaries = <double*>arena.zeros(parts * size, sizeof(double))
    cdef double[::1] likelihoods = np.empty(m)
    cdef double[:, ::1] counts = np.zeros((chain.k, chain.stride))
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            for sequence in range(part_start(m, parts, part), part_start(m, parts, part + 1)):
                likelihoods[sequence] = infer(&chain, sequence, out, summaries + part * size,
                                              scratch + threadid() * staged, interrupt)
        merge_parts(summaries, parts, size, chain.k * chain.stride, &counts[0, 0])
    interrupt.check()
    return likelihoods.base, counts.base[:, :chain.k]


cdef double exponentiate(double* logs, Py_ssize_t k) noexcept nogil:
    """Turn logarithms whose largest is 0 into probabilities. Returns the sum that it divided by."""
    cdef Py_ssize_t j, v, step = lanes(logs)
    cdef Vec[double] value, sums = splat(<double>0)
    for v in range(padded(logs, k) // step):
        value = exponential(load_states(logs, v * step, k, -INFINITY))
        sums = sums + value
        store_states(logs, v * step, k, value)
    cdef double scale = total(sums)
    for j in range(k):
        logs[j] /= scale
    return scale


cdef double filter_sequence(const Chain* chain, Py_ssize_t sequence, double* filtered, double* log_next,
                            double* scratch, InterruptCheck interrupt) noexcept nogil:
    """The forward pass alone. Its prediction past the end must be as clear of underflow as those within."""
    cdef Py_ssize_t t, j, k = chain.k, first = chain.bounds[sequence], stop = chain.bounds[sequence + 1]
    cdef double* shifts = scratch + chain.stride
    cdef double* sums = shifts + chain.stride
    cdef double scale, likelihood = 0
    cdef bint clear = filter_scaled(chain, first, stop, filtered, &likelihood, scratch, interrupt)
    for j in range(k):
        clear &= scratch[j] >= UNDERFLOW_GUARD
        log_next[j] = log(scratch[j])
    if clear:
        return likelihood
    likelihood = filter_logs(chain, first, stop, filtered, scratch, interrupt)
    if likelihood == -INFINITY:
        for j in range(k):
            log_next[j] = -INFINITY
        if filtered != NULL:
            memset(filtered + first * k, 0, (stop - first) * k * sizeof(double))
        return likelihood
    predict_logs(chain, scratch, shifts, sums, sums + chain.stride)
    scale = exponentiate(scratch, k)
    for j in range(k):
        log_next[j] = shifts[j] + log(sums[j] / scale)
    for t in range(first, stop - 1 if filtered != NULL else first):
        exponentiate(filtered + t * k, k)
    return likelihood


def forward(const double[:, ::1] emissions, const Py_ssize_t[::1] bounds, log_start, transitions,
            double[:, ::1] filtered):
    """Each sequence's log-likelihood, and the log-probabilities of the state after its last. Fills `filtered` (n, k).

    Given as `log_start`, those log-probabilities continue the sequence. An impossible one's probabilities are all 0.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Chain chain
    view_chain(&chain, emissions, bounds, log_start, transitions, arena, True)
    cdef double* out = view_probabilities(&chain, filtered)
    cdef Py_ssize_t sequence, staged = round_up((BLOCK + chain.k + 3) * chain.stride + BLOCK, 16)
    cdef int threads = team_size(chain.n * (40 + chain.k * chain.stride / 4.0), chain.sequences)
    cdef double* scratch = <double*>arena.zeros(threads * staged, sizeof(double))
    cdef double[::1] likelihoods = np.empty(chain.sequences)
    cdef double[:, ::1] log_next = np.empty((chain.sequences, chain.k))
    cdef unsigned previous
    for sequence in prange(chain.sequences, nogil=True, num_threads=threads, schedule="guided"):
        previous = flush_denormals()
        likelihoods[sequence] = filter_sequence(&chain, sequence, out, &log_next[sequence, 0],
                                                scratch + threadid() * staged, interrupt)
        restore_denormals(previous)
    interrupt.check()
    return likelihoods.base, log_next.base
