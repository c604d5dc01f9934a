"""Prediction, gradients and stochastic training for a multilayer perceptron.

A batch takes two phases. Threads first share its rows, for the passes through the layers, and then share the weights:
each forms the gradient of a band of them and applies the optimiser while that is still in the cache. No sum crosses
threads, so the result does not depend on their number. slices.pyx shares out a small network in another way.

Parameters are one vector: for each layer, its (inputs, outputs) weights and then its biases.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport pow, sqrt
from libc.string cimport memcpy, memset

from fastml._compiled.bands cimport BAND, CHUNK, Band, Trainer, make_trainer, sort_entries, update_band
from fastml._compiled.enums cimport Method
from fastml._compiled.layers cimport (
    Layer,
    Network,
    apply_output,
    backpropagate,
    make_network,
    pad_parameters,
    propagate,
    unpad_parameters,
)
from fastml._compiled.rows cimport RowSubset, chosen, within
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport ceil_div, flush_denormals, lanes, restore_denormals
from fastml._compiled.slices cimport Slices, begin_slices, make_slices, pass_slices
from fastml._compiled.sweep cimport part_start

cdef enum:
    PREDICT_ROWS = 96  # that one thread takes through all the layers at a time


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
            update_band(trainer, band, rows, last, scratch + thread * BAND * trainer.widest, NULL)
    restore_denormals(previous)


cdef double take_step(Trainer* trainer, Slices* slices, RowSubset batch, floating* scratch,
                      InterruptCheck interrupt) noexcept nogil:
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
        if slices != NULL and slices.count:
            pass_slices(slices, trainer, scratch)
        elif trainer.threads == 1:  # even a team of one costs a microsecond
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
    cdef double loss = 0, rate = optimizer.rate
    cdef RowSubset shuffled = RowSubset(&order[0], 0, order.shape[0])
    cdef Slices slices
    make_slices(&slices, &trainer, shuffled, size, &fixed[0], arena)
    with nogil:
        pad_parameters(&trainer.net, &state[0, 0], <floating*>trainer.first)
        pad_parameters(&trainer.net, &state[1, 0], <floating*>trainer.second)
        begin_slices(&slices, &trainer.net, &fixed[0])
        for batch in range(ceil_div(order.shape[0], size)):
            steps += 1
            trainer.rate = rate
            if trainer.method == Method.ADAM:
                trainer.rate *= sqrt(1 - pow(trainer.second_decay, steps)) / (1 - pow(trainer.first_decay, steps))
            loss += take_step(&trainer, &slices, within(shuffled, batch * size, size), <floating*>trainer.scratch,
                              interrupt)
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
        loss = take_step(&trainer, NULL, RowSubset(NULL, 0, Y.shape[0]), <floating*>trainer.scratch, interrupt)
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
