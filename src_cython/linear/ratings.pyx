"""Half a sweep of alternating least squares, and the scores of pairs. A table's row is its factors, then its bias."""

import numpy as np

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._compiled.rows cimport or_null, prefetch_row
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport dot, lanes, load, padded, round_up, splat, store
from fastml._compiled.small cimport add_products, solve_bordered

cdef enum:
    BLOCK = 96  # ratings gathered at a time
    LOOKAHEAD = 6


cdef struct HalfSweep:
    const int32_t* partners
    const double* values
    const double* weights
    const double* table  # padded rows of [factors, 1, -bias]
    const double* penalties
    Py_ssize_t size, stride, count


cdef double solve_row(const HalfSweep* half, Py_ssize_t start, Py_ssize_t stop, double* sums,
                      double* out) noexcept nogil:
    cdef Py_ssize_t i, v, count, size = half.size, stride = half.stride, step = lanes(sums)
    cdef double* Z = sums + (size + 1) * stride
    cdef const double* source
    cdef double sqrt_weight
    memset(sums, 0, (size + 1) * stride * sizeof(double))
    while start < stop:
        count = min(<Py_ssize_t>BLOCK, stop - start)
        for i in range(count):
            prefetch_row(half.table + half.partners[min(start + i + LOOKAHEAD, half.count - 1)] * stride, size)
            source = half.table + half.partners[start + i] * stride
            sqrt_weight = 1 if half.weights == NULL else sqrt(half.weights[start + i])
            for v in range(stride // step):
                store(Z + i * stride + v * step, splat(sqrt_weight) * load(source + v * step))
            Z[i * stride + size] = sqrt_weight * (source[size] + half.values[start + i])
        add_products(Z, count, size + 1, stride, sums)
        start += count
    for i in range(size):
        sums[i * stride + i] += half.penalties[i]
    cdef double cost = solve_bordered(sums, size, stride)
    for i in range(size):
        out[i] = sums[size * stride + i]
    return cost


@cython.boundscheck(False)  # there may be no ratings
def solve_factors(const Py_ssize_t[::1] starts, const int32_t[::1] partners, const double[::1] values,
                  const double[::1] weights, const double[:, ::1] table, const double[::1] penalties):
    """For each row u, the [p, b] that minimises the sum of w (value - b - c - p.q)^2, plus penalties . [p, b]^2.

    Its ratings are starts[u] to starts[u + 1], and [q, c] is table[partner]. Returns the rows, and their least costs.
    """
    cdef Py_ssize_t u, n = len(starts) - 1, size = table.shape[1], stride = padded(&values[0], size + 1)
    if not (starts[0] == 0 and starts[n] == len(partners) == len(values) and len(penalties) == size
            and (weights is None or len(weights) == len(values))):
        raise ValueError("the ratings, weights and penalties must match each other and the table")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef double* staged = <double*>arena.zeros(len(table) * stride, sizeof(double))
    cdef Py_ssize_t j, length = (size + 1 + BLOCK) * stride
    for u in range(len(table)):
        for j in range(size - 1):
            staged[u * stride + j] = table[u, j]
        staged[u * stride + size - 1] = 1
        staged[u * stride + size] = -table[u, size - 1]
    cdef HalfSweep half = HalfSweep(&partners[0], &values[0], or_null(weights), staged, &penalties[0], size, stride,
                                    len(values))
    cdef int threads = team_size((len(values) + n * size) * (10 + size * size / 8.0), n)
    length = round_up(length, 16)
    cdef double* scratch = <double*>arena.take(threads * length, sizeof(double))
    cdef double[:, ::1] rows = np.empty((n, size))
    cdef double[::1] costs = np.empty(n)
    for u in prange(n, nogil=True, num_threads=threads, schedule="dynamic", chunksize=16):
        if not interrupt.stopped():
            costs[u] = solve_row(&half, starts[u], starts[u + 1], scratch + threadid() * length, &rows[u, 0])
    interrupt.check()
    return rows.base, costs.base


def pair_products(const double[:, ::1] P, const double[:, ::1] Q, const Py_ssize_t[::1] users,
                  const Py_ssize_t[::1] items):
    """P[users[i]] . Q[items[i]] for each i; 0 where either index is out of range."""
    if P.shape[1] != Q.shape[1] or len(users) != len(items):
        raise ValueError("the factors must be equally wide, and the numbers in pairs")
    cdef Py_ssize_t i, n = len(users), k = P.shape[1]
    cdef double[::1] products = np.zeros(n)
    cdef int threads = team_size(n * (20.0 + k), n)
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        if 0 <= users[i] < P.shape[0] and 0 <= items[i] < Q.shape[0]:
            products[i] = dot(&P[users[i], 0], &Q[items[i], 0], k)
    return products.base
