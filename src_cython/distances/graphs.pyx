"""Sums along the edges of a graph: a matrix times a vector, and the Bellman backup that is built on it."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY

from fastml._compiled.rows cimport Rows, view_rows
from fastml._compiled.runtime cimport team_size
from fastml._compiled.simd cimport dot


cdef inline double row_product(const Rows* A, Py_ssize_t row, const double* vector) noexcept nogil:
    cdef const double* values = <const double*>A.values
    cdef Py_ssize_t entry
    cdef double found = 0
    if A.columns == NULL:
        return dot(values + row * A.d, vector, A.d)
    for entry in range(A.starts[row], A.starts[row + 1]):
        found += values[entry] * vector[A.columns[entry]]
    return found


def gather(A, const double[::1] vector):
    """A vector, for a dense or CSR matrix A of float64."""
    cdef list keep = []
    cdef Rows rows
    view_rows(&rows, A, &vector[0], keep)
    if len(vector) != rows.d:
        raise ValueError("the vector must match the matrix")
    cdef double[::1] out = np.empty(rows.n)
    cdef Py_ssize_t i
    cdef int threads = team_size(rows.n * (4 + rows.row_length), rows.n)
    for i in prange(rows.n, nogil=True, num_threads=threads, schedule="static"):
        out[i] = row_product(&rows, i, &vector[0])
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
