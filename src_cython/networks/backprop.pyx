"""Prediction, gradients and stochastic training for a multilayer perceptron.

A batch takes two phases. Threads first share its rows, for the passes through the layers, and then share the weights:
each forms the gradient of a band of them and applies the optimiser while that is still in the cache. No sum crosses
threads, so the result does not depend on their number.

Parameters are one vector: for each layer, its (inputs, outputs) weights and then its biases.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport pow, sqrt
from libc.string cimport memcpy, memset
from libcpp.atomic cimport atomic

from fastml._compiled.enums cimport Activation, Method
from fastml._compiled.layers cimport (
    Layer,
    Network,
    apply_output,
    backpropagate,
    make_network,
    pad_parameters,
    propagate,
    transpose_weights,
    unpad_parameters,
)
from fastml._compiled.rows cimport RowSubset, Rows, chosen, or_null, within
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    Vec,
    add_scaled,
    ceil_div,
    flush_denormals,
    lanes,
    load,
    over_root,
    padded,
    restore_denormals,
    splat,
    store,
    total,
)
from fastml._compiled.sweep cimport part_start
from fastml._compiled.tile cimport Ahead, ahead_of, by_columns, multiply

cdef enum:
    BAND = 48  # rows of weights that one task updates
    CHUNK = 512  # rows whose activations are held at once; a larger batch sums its chunks in float64
    PREDICT_ROWS = 96  # that one thread takes through all the layers at a time
    NEAR_BYTES = 1 << 18  # so many weights stay in the second-level cache, with the optimiser's state


cdef struct Band:
    Py_ssize_t layer, top, count
    atomic[Py_ssize_t] round  # the last in which a thread took it
    double penalty  # the sum of its squared weights before the update


cdef struct Entry:  # of a sparse chunk
    Py_ssize_t row, column
    double value


cdef struct Trainer:
    Network net
    Method method
    double alpha, rate, first_decay, second_decay, epsilon
    double share  # one over the batch's weight
    void* first  # the velocity, Adam's first moment, or the gradient
    void* second
    double* sums  # the gradient so far, when a batch has several chunks
    Band* bands
    Py_ssize_t band_count, widest, round
    int threads
    void* scratch  # (threads, BAND, widest)
    Entry* entries  # a sparse chunk, by band
    Py_ssize_t* entry_starts


cdef int make_trainer(Trainer* trainer, X, const floating[:, ::1] Y, const double[::1] weights, architecture,
                      const floating[::1] parameters, Py_ssize_t batch, double dropout, Arena arena) except -1:
    cdef Network* net = &trainer.net
    cdef Band* band
    cdef Py_ssize_t i, j, longest = 0, rows = min(batch, <Py_ssize_t>CHUNK)
    make_network(net, X, architecture, parameters, rows, True, dropout, arena)
    if len(Y) != net.X.n or Y.shape[1] != (1 if net.output == Activation.SOFTMAX else net.layers[net.depth].size) or (
            weights is not None and len(weights) != net.X.n):
        raise ValueError("the targets and weights must match X and the output layer")
    net.Y = &Y[0, 0]
    net.weights = or_null(weights)

    trainer.bands = <Band*>arena.zeros(sum(architecture[0]) // BAND + 2 * net.depth, sizeof(Band))
    trainer.band_count = trainer.widest = trainer.round = 0
    for i in range(1, net.depth + 1):
        trainer.widest = max(trainer.widest, net.layers[i].stride)
        for j in range(ceil_div(net.layers[i - 1].size + 1, BAND)):
            band = trainer.bands + trainer.band_count
            band.layer = i
            band.top = j * BAND
            band.count = min(<Py_ssize_t>BAND, net.layers[i - 1].size + 1 - band.top)
            trainer.band_count += 1
    # Weights cross between cores twice a batch, so threads pay only for far more work than usual.
    trainer.threads = team_size((rows + 16.0) * net.length / lanes(&Y[0, 0]) / 4, max(rows // 6, trainer.band_count))
    trainer.scratch = arena.zeros(trainer.threads * BAND * trainer.widest, sizeof(floating))
    trainer.first = arena.zeros(net.length, sizeof(floating))
    trainer.sums = <double*>arena.zeros(net.length, sizeof(double)) if batch > CHUNK else NULL
    if net.X.columns != NULL:
        for i in range(net.X.n):
            longest = max(longest, net.X.starts[i + 1] - net.X.starts[i])
        trainer.entries = <Entry*>arena.take(min(rows * longest, net.X.starts[net.X.n]) + rows, sizeof(Entry))
        trainer.entry_starts = <Py_ssize_t*>arena.take(net.X.d // BAND + 3, sizeof(Py_ssize_t))
    return 0


cdef void sort_entries(Trainer* trainer, RowSubset rows, const floating* values) noexcept nogil:
    """Group a sparse chunk's entries, with a 1 in column d of each row, by the band of weights that they meet."""
    cdef const Rows* X = &trainer.net.X
    cdef Py_ssize_t* free = trainer.entry_starts + 1
    cdef Py_ssize_t i, entry, row, band, last = X.d // BAND
    memset(trainer.entry_starts, 0, (last + 3) * sizeof(Py_ssize_t))
    for i in range(rows.count):
        row = chosen(rows, i)
        for entry in range(X.starts[row], X.starts[row + 1]):
            free[X.columns[entry] // BAND + 1] += 1
    for band in range(last):
        free[band + 1] += free[band]
    for i in range(rows.count):
        row = chosen(rows, i)
        for entry in range(X.starts[row], X.starts[row + 1]):
            band = X.columns[entry] // BAND
            trainer.entries[free[band]] = Entry(i, X.columns[entry], values[entry])
            free[band] += 1
        trainer.entries[free[last]] = Entry(i, X.d, 1)
        free[last] += 1


cdef void band_gradient(const Trainer* trainer, const Band* band, Py_ssize_t rows, floating* gradient) noexcept nogil:
    """The band's rows of the gradient: transposed activations times deltas, over the chunk's rows."""
    cdef const Layer* layer = trainer.net.layers + band.layer
    cdef const floating* deltas = <const floating*>layer.deltas
    cdef Py_ssize_t i, at = layer.offset + band.top * layer.stride, size = band.count * layer.stride
    cdef Ahead weights = ahead_of(<const floating*>trainer.net.parameters + at, size, NULL)
    cdef Ahead second = ahead_of(<const floating*>trainer.second + at, size, &weights)
    cdef Ahead ahead = ahead_of(<const floating*>trainer.first + at, size, &second)
    cdef Entry entry
    if layer.below.activations != NULL:
        multiply(band.count, layer.size, rows,
                 by_columns(<const floating*>layer.below.activations + band.top, layer.below.stride), deltas,
                 layer.stride, gradient, layer.stride, False,
                 trainer.net.upcoming if trainer.net.upcoming != NULL else &ahead)
        return
    memset(gradient, 0, band.count * layer.stride * sizeof(floating))
    for i in range(trainer.entry_starts[band.top // BAND], trainer.entry_starts[band.top // BAND + 1]):
        entry = trainer.entries[i]
        add_scaled(gradient + (entry.column - band.top) * layer.stride, <floating>entry.value,
                   deltas + entry.row * layer.stride, padded(deltas, layer.size))


cdef inline double descend(Method method, const Trainer* trainer, const floating* gradient, Py_ssize_t at,
                           Py_ssize_t rows, const Layer* layer, double alpha) noexcept nogil:
    """Apply the optimiser to `rows` rows of parameters from `at`. Returns their sum of squares beforehand."""
    cdef floating* parameters = <floating*>trainer.net.parameters + at
    cdef floating* first = <floating*>trainer.first + at
    cdef floating* second = <floating*>trainer.second + at
    cdef Vec[floating] share = splat(<floating>trainer.share), decay = splat(<floating>(alpha * trainer.share))
    cdef Vec[floating] rate = splat(<floating>trainer.rate), epsilon = splat(<floating>trainer.epsilon)
    cdef Vec[floating] keep1 = splat(<floating>trainer.first_decay), keep2 = splat(<floating>trainer.second_decay)
    cdef Vec[floating] take1 = splat(<floating>(1 - trainer.first_decay))
    cdef Vec[floating] take2 = splat(<floating>(1 - trainer.second_decay))
    cdef Vec[floating] squares = splat(<floating>0), w, g, m, v
    cdef Py_ssize_t row, column, j, step = lanes(gradient), vectors = ceil_div(layer.size, step), stride = layer.stride
    for row in range(rows):
        for column in range(vectors):
            j = row * stride + column * step
            w = load(parameters + j)
            squares = squares + w * w
            g = share * load(gradient + j) + decay * w
            if method == Method.GRADIENT_ONLY:
                store(first + j, g)
            elif method == Method.ADAM:
                m = keep1 * load(first + j) + take1 * g
                v = keep2 * load(second + j) + take2 * g * g
                store(first + j, m)
                store(second + j, v)
                store(parameters + j, w - over_root(rate * m, v, epsilon))
            else:
                m = keep1 * load(first + j) - rate * g
                store(first + j, m)
                store(parameters + j, w + (keep1 * m - rate * g if method == Method.NESTEROV else m))
    return total(squares)


cdef double update_rows(const Trainer* trainer, const floating* gradient, Py_ssize_t at, Py_ssize_t rows,
                        const Layer* layer, double alpha) noexcept nogil:
    if trainer.method == Method.ADAM:
        return descend(Method.ADAM, trainer, gradient, at, rows, layer, alpha)
    return descend(trainer.method, trainer, gradient, at, rows, layer, alpha)


cdef void update_band(const Trainer* trainer, Band* band, Py_ssize_t rows, bint last,
                      floating* gradient) noexcept nogil:
    cdef const Layer* layer = trainer.net.layers + band.layer
    cdef Py_ssize_t j, at = layer.offset + band.top * layer.stride
    cdef Py_ssize_t weights = min(band.count, layer.below.size - band.top)
    cdef double* sums = trainer.sums + at
    band_gradient(trainer, band, rows, gradient)
    if trainer.sums != NULL:
        if not last:
            for j in range(band.count * layer.stride):
                sums[j] += gradient[j]
            return
        for j in range(band.count * layer.stride):
            gradient[j] += sums[j]
            sums[j] = 0
    band.penalty = update_rows(trainer, gradient, at, weights, layer, trainer.alpha)
    if weights < band.count:  # the biases, which have no penalty
        update_rows(trainer, gradient + weights * layer.stride, at + weights * layer.stride, 1, layer, 0)
    if layer.transposed != NULL and weights:
        transpose_weights(&trainer.net, band.layer, band.top, weights, gradient)


cdef void pass_rows(const Trainer* trainer, RowSubset chunk, int thread, const floating* like) noexcept nogil:
    cdef Py_ssize_t top = part_start(chunk.count, trainer.threads, thread)
    cdef RowSubset rows = within(chunk, top, part_start(chunk.count, trainer.threads, thread + 1) - top)
    cdef unsigned previous = flush_denormals()
    propagate(&trainer.net, rows, top, like)
    backpropagate(&trainer.net, rows, top, like)
    restore_denormals(previous)


cdef void pass_bands(const Trainer* trainer, Py_ssize_t rows, bint last, int thread, floating* scratch) noexcept nogil:
    """Threads start from far-apart bands and pass over those already taken, so most stay in the same core's cache."""
    cdef Py_ssize_t turn, start = part_start(trainer.band_count, ceil_div(trainer.threads, 2), thread // 2)
    cdef Band* band
    cdef unsigned previous = flush_denormals()
    for turn in range(trainer.band_count):
        band = trainer.bands + (start + (trainer.band_count - 1 - turn if thread % 2 else turn)) % trainer.band_count
        if band.round.exchange(trainer.round) != trainer.round:
            update_band(trainer, band, rows, last, scratch + thread * BAND * trainer.widest)
    restore_denormals(previous)


cdef void expect_rows(Network* net, RowSubset rows, const floating* values) noexcept nogil:
    """Have a batch fetched during the one before. Shuffled rows would keep a small network waiting."""
    cdef Py_ssize_t i
    for i in range(rows.count):
        net.upcoming[i] = ahead_of(values + chosen(rows, i) * net.X.d, net.X.d,
                                   net.upcoming + i + 1 if i + 1 < rows.count else NULL)


cdef double take_step(Trainer* trainer, RowSubset batch, floating* scratch, InterruptCheck interrupt) noexcept nogil:
    """One update from a batch. Returns the weighted sum of its losses plus the penalty, before the update."""
    cdef Py_ssize_t i, index, chunks = ceil_div(batch.count, CHUNK)
    cdef double loss = 0, weight = 0
    cdef RowSubset chunk
    cdef int thread
    for i in range(batch.count):
        weight += 1 if trainer.net.weights == NULL else trainer.net.weights[chosen(batch, i)]
    trainer.share = 1 / weight
    for index in range(chunks):
        if interrupt.stopped():
            return 0
        chunk = within(batch, index * CHUNK, CHUNK)
        trainer.round += 1
        if trainer.net.X.columns != NULL:
            sort_entries(trainer, chunk, <const floating*>trainer.net.X.values)
        if trainer.threads == 1:  # even a team of one costs a microsecond
            pass_rows(trainer, chunk, 0, scratch)
            pass_bands(trainer, chunk.count, index == chunks - 1, 0, scratch)
        else:
            for thread in prange(trainer.threads, num_threads=trainer.threads):
                pass_rows(trainer, chunk, thread, scratch)
            for thread in prange(trainer.threads, num_threads=trainer.threads):
                pass_bands(trainer, chunk.count, index == chunks - 1, thread, scratch)
        for i in range(chunk.count):
            loss += trainer.net.losses[i]
    for i in range(trainer.band_count):
        loss += trainer.alpha / 2 * trainer.bands[i].penalty
    return loss


def train(X, const floating[:, ::1] Y, const double[::1] weights, const Py_ssize_t[::1] order, architecture,
          floating[::1] parameters, floating[:, ::1] state, optimizer):
    """One update of `parameters` and `state` (2, parameters) for each batch of the rows in `order`.

    Returns the sum over the batches of the weighted losses and the penalty. `optimizer` is an `Optimizer`.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Trainer trainer
    cdef Py_ssize_t batch, size = min(optimizer.batch_size, len(order)), steps = optimizer.steps_taken
    cdef const floating[::1] fixed = parameters
    make_trainer(&trainer, X, Y, weights, architecture, fixed, size, <double>optimizer.dropout, arena)
    if len(state) != 2 or state.shape[1] != len(parameters):
        raise ValueError("the state must have two rows as long as the parameters")
    trainer.method = <Method><int>optimizer.method
    trainer.alpha = optimizer.alpha
    trainer.net.seed = optimizer.seed
    trainer.first_decay, trainer.second_decay = optimizer.first_decay, optimizer.second_decay
    trainer.epsilon = optimizer.epsilon
    trainer.second = arena.zeros(trainer.net.length, sizeof(floating))
    if trainer.threads == 1 and trainer.net.X.columns == NULL and trainer.net.length * sizeof(floating) <= NEAR_BYTES:
        trainer.net.upcoming = <Ahead*>arena.zeros(size, sizeof(Ahead))
    cdef double loss = 0, rate = optimizer.rate
    cdef RowSubset shuffled = RowSubset(&order[0], 0, order.shape[0])
    with nogil:
        pad_parameters(&trainer.net, &state[0, 0], <floating*>trainer.first)
        pad_parameters(&trainer.net, &state[1, 0], <floating*>trainer.second)
        for batch in range(ceil_div(order.shape[0], size)):
            steps += 1
            trainer.rate = rate
            if trainer.method == Method.ADAM:
                trainer.rate *= sqrt(1 - pow(trainer.second_decay, steps)) / (1 - pow(trainer.first_decay, steps))
            if trainer.net.upcoming != NULL:
                expect_rows(&trainer.net, within(shuffled, (batch + 1) * size, size),
                            <const floating*>trainer.net.X.values)
            loss += take_step(&trainer, within(shuffled, batch * size, size), <floating*>trainer.scratch, interrupt)
        unpad_parameters(&trainer.net, <const floating*>trainer.net.parameters, &parameters[0])
        unpad_parameters(&trainer.net, <const floating*>trainer.first, &state[0, 0])
        unpad_parameters(&trainer.net, <const floating*>trainer.second, &state[1, 0])
    interrupt.check()
    return loss


def loss_gradient(X, const floating[:, ::1] Y, const double[::1] weights, architecture, const floating[::1] parameters,
                  double alpha):
    """(sum of weights * loss + alpha |W|^2 / 2) / sum of weights, over all rows, and its gradient."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Trainer trainer
    memset(&trainer, 0, sizeof(Trainer))
    make_trainer(&trainer, X, Y, weights, architecture, parameters, len(Y), 0, arena)
    trainer.method = Method.GRADIENT_ONLY
    trainer.alpha = alpha
    trainer.second = trainer.first
    cdef floating[::1] gradient = np.empty_like(parameters)
    cdef double loss
    with nogil:
        loss = take_step(&trainer, RowSubset(NULL, 0, Y.shape[0]), <floating*>trainer.scratch, interrupt)
        unpad_parameters(&trainer.net, <const floating*>trainer.first, &gradient[0])
    interrupt.check()
    return loss * trainer.share, gradient.base


cdef void predict_rows(const Network* net, RowSubset rows, Py_ssize_t top, floating* out) noexcept nogil:
    cdef const Layer* layer = net.layers + net.depth
    cdef floating* row
    cdef Py_ssize_t i
    cdef unsigned previous = flush_denormals()
    propagate(net, rows, top, out)
    for i in range(rows.count):
        row = <floating*>layer.activations + (top + i) * layer.stride
        apply_output(net, row, <const floating*>NULL)
        memcpy(out + (rows.first + i) * layer.size, row, layer.size * sizeof(floating))
    restore_denormals(previous)


def forward(X, architecture, const floating[::1] parameters):
    """The output layer's activations for each row of X."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Network net
    cdef Py_ssize_t block, n = X.shape[0], size = min(n, <Py_ssize_t>PREDICT_ROWS)
    cdef int threads = team_size(<double>n * len(parameters) / lanes(&parameters[0]), ceil_div(n, size))
    make_network(&net, X, architecture, parameters, threads * size, False, 0, arena)
    cdef floating[:, ::1] out = np.empty((n, net.layers[net.depth].size), np.float32 if floating is float else float)
    for block in prange(ceil_div(n, size), nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            predict_rows(&net, within(RowSubset(NULL, 0, n), block * size, size), threadid() * size, &out[0, 0])
    interrupt.check()
    return out.base
