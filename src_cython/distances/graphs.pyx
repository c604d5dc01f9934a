"""Sums along the edges of a graph: a matrix times a vector or a few, and the Bellman backup."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport INFINITY

from fastml._compiled.csr cimport sparse_dot
from fastml._compiled.rows cimport Rows, view_any_rows, view_rows
from fastml._compiled.runtime cimport InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, ceil_div, dot, lanes, load, load_first, splat, store, store_first
from fastml._compiled.sweep cimport part_start

cdef enum:
    SUMS = 4  # vectors of a row of a product that are summed at once
    ROW_COST = 16  # of starting and ending a sparse row, in entries
    CHUNK = 128  # rows that a thread takes at a time


cdef inline double row_product(const Rows* A, Py_ssize_t row, const double* vector) noexcept nogil:
    cdef const double* values = <const double*>A.values
    if A.columns == NULL:
        return dot(values + row * A.d, vector, A.d)
    return sparse_dot(values, A.columns, A.starts[row], A.starts[row + 1], vector, 0)


cdef Py_ssize_t share_start(const Rows* A, Py_ssize_t shares, Py_ssize_t share) noexcept nogil:
    """The first row of one of so many shares of equal work. A few rows may hold most of the entries."""
    if A.columns == NULL:
        return part_start(A.n, shares, share)
    cdef Py_ssize_t middle, low = 0, high = A.n, work = part_start(A.starts[A.n] + ROW_COST * A.n, shares, share)
    while low < high:
        middle = (low + high) // 2
        if A.starts[middle] + ROW_COST * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


def gather(A, const double[::1] vector):
    """A vector, for a dense or CSR matrix A of float64."""
    cdef list keep = []
    cdef Rows rows
    view_rows(&rows, A, &vector[0], keep)
    if len(vector) != rows.d:
        raise ValueError("the vector must match the matrix")
    cdef double[::1] out = np.empty(rows.n)
    cdef Py_ssize_t share, i
    cdef int threads = team_size(rows.n * (ROW_COST + rows.row_length), rows.n)
    for share in prange(threads, nogil=True, num_threads=threads, schedule="static"):
        for i in range(share_start(&rows, threads, share), share_start(&rows, threads, share + 1)):
            out[i] = row_product(&rows, i, &vector[0])
    return out.base


cdef inline void sum_rows(Py_ssize_t vectors, const Rows* A, Py_ssize_t row, const floating* B, Py_ssize_t stride,
                          Py_ssize_t width, floating* out) noexcept nogil:
    """`width` columns of one row of A B, which take so many vectors."""
    cdef Vec[floating] sums[SUMS]
    cdef Vec[floating] value
    cdef const floating* source
    cdef Py_ssize_t entry, v, step = lanes(B), last = vectors - 1
    for v in range(vectors):
        sums[v] = splat(<floating>0)
    for entry in range(A.starts[row], A.starts[row + 1]):
        value = splat(<floating>((<const float*>A.values)[entry] if A.single else (<const double*>A.values)[entry]))
        source = B + A.columns[entry] * stride
        for v in range(last):
            sums[v] = sums[v] + value * load(source + v * step)
        sums[last] = sums[last] + value * load_first(source + last * step, width - last * step)
    for v in range(last):
        store(out + v * step, sums[v])
    store_first(out + last * step, sums[last], width - last * step)


cdef void gather_chunk(const Rows* A, Py_ssize_t top, const floating* B, Py_ssize_t k, floating* out) noexcept nogil:
    cdef Py_ssize_t row, strip, first, width, step = lanes(B)
    for row in range(top, min(A.n, top + CHUNK)):
        for strip in range(ceil_div(k, SUMS * step)):
            first = strip * SUMS * step
            width = min(SUMS * step, k - first)
            if width > 3 * step:
                sum_rows(4, A, row, B + first, k, width, out + row * k + first)
            elif width > 2 * step:
                sum_rows(3, A, row, B + first, k, width, out + row * k + first)
            elif width > step:
                sum_rows(2, A, row, B + first, k, width, out + row * k + first)
            else:
                sum_rows(1, A, row, B + first, k, width, out + row * k + first)


def gather_rows(A, const floating[:, ::1] B):
    """A B in the dtype of B, for a CSR matrix A whose entries may be in any order."""
    cdef list keep = []
    cdef Rows rows
    view_any_rows(&rows, A, keep)
    cdef Py_ssize_t chunk, k = B.shape[1], chunks = ceil_div(rows.n, CHUNK)
    if not (rows.columns != NULL and len(B) == rows.d > 0 and k > 0):
        raise ValueError("A must be sparse, and B must have a row for each of its columns")
    cdef floating[:, ::1] out = np.empty((rows.n, k), np.float32 if floating is float else np.float64)
    cdef int threads = team_size(rows.n * (4 + rows.row_length) * (2 + k / 4.0), chunks)
    cdef InterruptCheck interrupt = InterruptCheck()
    for chunk in prange(chunks, nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            gather_chunk(&rows, chunk * CHUNK, &B[0, 0], k, &out[0, 0])
    interrupt.check()
    return out.base


cdef inline double best_action(const Rows* P, Py_ssize_t state, Py_ssize_t actions, const double* rewards,
                               double discount, const double* values, double* Q) noexcept nogil:
    cdef Py_ssize_t row
    cdef double best = -INFINITY
    for row in range(state * actions, (state + 1) * actions):
        Q[row] = rewards[row] + discount * row_product(P, row, values)
        best = max(best, Q[row])
    return best


def backup(P, const double[:, ::1] rewards, double discount, const double[::1] values, double[:, ::1] Q):
    """Q[s, a] = rewards[s, a] + discount P[s actions + a] . values. Returns each state's largest."""
    cdef list keep = []
    cdef Rows rows
    view_rows(&rows, P, &values[0], keep)
    cdef Py_ssize_t state, states = len(values), actions = rewards.shape[1]
    if not (rows.d == len(rewards) == len(Q) == states and Q.shape[1] == actions and rows.n == states * actions):
        raise ValueError("the transitions, rewards and Q must match the values")
    cdef double[::1] best = np.empty(states)
    cdef int threads = team_size(rows.n * (4 + rows.row_length), states)
    for state in prange(states, nogil=True, num_threads=threads, schedule="static"):
        best[state] = best_action(&rows, state, actions, &rewards[0, 0], discount, &values[0], &Q[0, 0])
    return best.base
