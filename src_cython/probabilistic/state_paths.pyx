"""Single paths through a hidden Markov model's states: the likeliest, by Viterbi's recursion, or one at random."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastml._compiled.chains cimport Chain, load_states, view_chain
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, if_less, lanes, load, maximum, splat, store

cdef enum:
    CHECK_STEPS = 64  # between checks for Ctrl-C, so that they cost little beside the steps


cdef double best_path(const Chain* chain, Py_ssize_t sequence, int32_t* backpointers, Py_ssize_t* path,
                      double* scores, InterruptCheck interrupt) noexcept nogil:
    """The Viterbi recursion for one sequence: write its likeliest path, and return that path's log-probability."""
    cdef Py_ssize_t t, i, v, state = 0, k = chain.k, stride = chain.stride, step = lanes(scores)
    cdef Py_ssize_t first = chain.bounds[sequence], stop = chain.bounds[sequence + 1]
    cdef double* arriving = scores + stride
    cdef double* best_sources = arriving + stride
    cdef Vec[double] best, best_source, score, place
    for i in range(k):
        scores[i] = chain.log_start[i] + chain.emissions[first * k + i]
    for t in range(first + 1, stop):
        if t % CHECK_STEPS == 0 and interrupt.stopped():
            return 0
        for v in range(stride // step):
            best = splat(<double>-INFINITY)
            best_source = splat(<double>0)
            place = splat(<double>0)
            for i in range(k):
                score = splat(<double>scores[i]) + load(<const double*>chain.logs + i * stride + v * step)
                best_source = if_less(best, score, place, best_source)
                best = maximum(score, best)
                place = place + splat(<double>1)
            store(arriving + v * step, best + load_states(chain.emissions + t * k, v * step, k, 0))
            store(best_sources + v * step, best_source)
        for i in range(k):
            backpointers[t * k + i] = <int32_t>best_sources[i]
        for v in range(stride // step):
            store(scores + v * step, load(arriving + v * step))
    for i in range(k):
        if scores[i] > scores[state]:
            state = i
    path[stop - 1] = state
    for t in range(stop - 1, first, -1):
        path[t - 1] = backpointers[t * k + path[t]]
    return scores[state]


def viterbi(const double[:, ::1] emissions, const Py_ssize_t[::1] bounds, start, transitions):
    """The log-probability of each sequence's likeliest path of states, and the paths."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Chain chain
    view_chain(&chain, emissions, bounds, start, transitions, arena, False)
    cdef Py_ssize_t sequence, staged = 3 * chain.stride + 16
    cdef int threads = team_size(chain.n * (30 + chain.k * chain.stride / 2.0), chain.sequences)
    cdef double* scratch = <double*>arena.zeros(threads * staged, sizeof(double))
    cdef int32_t* backpointers = <int32_t*>arena.take(chain.n * chain.k, sizeof(int32_t))
    cdef double[::1] scores = np.empty(chain.sequences)
    cdef Py_ssize_t[::1] path = np.empty(chain.n, np.intp)
    for sequence in prange(chain.sequences, nogil=True, num_threads=threads, schedule="guided"):
        scores[sequence] = best_path(&chain, sequence, backpointers, &path[0], scratch + threadid() * staged,
                                     interrupt)
    interrupt.check()
    return scores.base, path.base


def walk(const double[:, ::1] cumulative, Py_ssize_t row, const double[::1] draws):
    """A path of states. Each is the first whose cumulative probability, in the last one's row, exceeds a draw.

    The first comes from `row`. The table may have extra rows, to start from.
    """
    cdef Py_ssize_t t, state, k = cumulative.shape[1]
    if not (0 <= row < len(cumulative) and 0 < k <= len(cumulative)):
        raise ValueError("the table needs a row for each state, and the row to start from")
    cdef Py_ssize_t[::1] path = np.empty(len(draws), np.intp)
    with nogil:
        for t in range(draws.shape[0]):
            state = 0
            while state < k - 1 and cumulative[row, state] <= draws[t]:
                state += 1
            path[t] = row = state
    return path.base
