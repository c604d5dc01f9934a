"""The best cut of each presorted column, by weighted Gini impurity."""

import numpy as np

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size

cdef double TIE_MARGIN = 1e-9  # a later cut must gain this share more, so that rounding does not break ties
cdef double WEIGHT_FLOOR = 1e-11  # added to a side's weight, so that one that is lost in rounding gains nothing


cdef struct Row:
    double weight
    Py_ssize_t code


cdef inline double scan(bint binary, const int32_t* order, Py_ssize_t count, const Row* rows, const double* shares,
                        double purity, double* side, Py_ssize_t* size) noexcept nogil:
    """A side with weight W, of which L[c] in class c, gains sum (L[c] - W shares[c])^2 / (W (1 - W))."""
    cdef double weight, numerator, denominator, mass = 0, squares = 0, overlap = 0, best = 0
    cdef double to_beat = WEIGHT_FLOOR * WEIGHT_FLOOR
    cdef Py_ssize_t i, code
    cdef int32_t entry
    for i in range(count):
        entry = order[i]
        weight = rows[entry ^ (entry >> 31)].weight
        code = rows[entry ^ (entry >> 31)].code
        mass += weight
        if binary:
            overlap += weight * (code - shares[1])
            numerator = 2 * overlap * overlap
        else:
            squares += weight * (2 * side[code] + weight)
            side[code] += weight
            overlap += weight * shares[code]
            numerator = squares + mass * (mass * purity - 2 * overlap)
        denominator = mass * (1 - mass) + WEIGHT_FLOOR
        if (numerator > to_beat * denominator) & (entry < 0):
            best = numerator / denominator
            size[0] = i + 1
            to_beat = best * (1 + TIE_MARGIN)
    return best


@cython.boundscheck(False)  # the last runs may be empty
def best_cuts(const Py_ssize_t[::1] starts, const int32_t[::1] order, const int32_t[::1] codes,
              const double[::1] weights, const double[::1] shares):
    """For each run of rows, order[starts[r] : starts[r + 1]]: the most that a prefix gains, and that prefix's size.

    A prefix may end only at an entry that is negative, which stands for the row ~entry. The weights add up to 1, and
    `shares` holds their sums by class. A run with nothing to gain has size 0.
    """
    cdef Py_ssize_t run, i, runs = len(starts) - 1, k = len(shares), stride = k + 16
    if len(codes) != len(weights) or starts[runs] != len(order):
        raise ValueError("the codes must match the weights, and the starts the order")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Row* rows = <Row*>arena.take(len(codes), sizeof(Row))  # together, so that a row is one fetch
    cdef double purity = 0
    for i in range(len(codes)):
        rows[i] = Row(weights[i], codes[i])
    for i in range(k):
        purity += shares[i] * shares[i]
    cdef int threads = team_size(6.0 * len(order), runs)
    cdef double* sides = <double*>arena.take(threads * stride, sizeof(double))
    cdef double[::1] gains = np.zeros(runs)
    cdef Py_ssize_t[::1] sizes = np.zeros(runs, np.intp)
    for run in prange(runs, nogil=True, num_threads=threads, schedule="guided"):
        if run % 8 == 7 and interrupt.stopped():
            continue
        i = starts[run + 1] - starts[run]
        if k == 2:
            gains[run] = scan(True, &order[starts[run]], i, rows, &shares[0], purity, NULL, &sizes[run])
        else:
            memset(sides + threadid() * stride, 0, k * sizeof(double))
            gains[run] = scan(False, &order[starts[run]], i, rows, &shares[0], purity, sides + threadid() * stride,
                              &sizes[run])
    interrupt.check()
    return gains.base, sizes.base
