"""Non-negative least squares by Lawson and Hanson's active-set method (Solving Least Squares Problems, chapter 23).

Orthogonal transformations of [A, b] keep the free columns upper triangular as they come and go.
"""

import numpy as np

from cython.parallel cimport prange
from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, hypot, sqrt

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport dot

cdef double DEPENDENT = 1e-13  # a unit column this close to the span of the free ones adds only rounding


cdef struct Problem:
    double** columns  # the free ones first, and b last
    Py_ssize_t* order  # which column of A each one is
    double* x  # in that order, like the next two
    double* trial
    double* slopes  # the residual's product with each bound column
    Py_ssize_t m, n, free


cdef inline void swap(Problem* problem, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    problem.columns[i], problem.columns[j] = problem.columns[j], problem.columns[i]
    problem.order[i], problem.order[j] = problem.order[j], problem.order[i]
    problem.x[i], problem.x[j] = problem.x[j], problem.x[i]


cdef inline void subtract(double* values, double scale, const double* other, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] -= scale * other[i]


cdef Py_ssize_t steepest(Problem* problem, double noise) noexcept nogil:
    """The bound column along which the cost falls fastest, or -1 if none shortens the residual by more than noise."""
    cdef Py_ssize_t j, best, top = problem.free, count = problem.m - top
    cdef double length
    for j in prange(top, problem.n, num_threads=team_size(0.5 * count * (problem.n - top), problem.n)):
        problem.slopes[j] = dot(problem.columns[j] + top, problem.columns[problem.n] + top, count)
    while top < problem.n:
        best = top
        for j in range(top, problem.n):
            if problem.slopes[j] > problem.slopes[best]:
                best = j
        if not problem.slopes[best] > 0:
            break
        length = sqrt(dot(problem.columns[best] + top, problem.columns[best] + top, count))
        if length > DEPENDENT and problem.slopes[best] > noise * length:
            return best
        problem.slopes[best] = 0
    return -1


cdef void release(Problem* problem, Py_ssize_t column) noexcept nogil:
    """Free a column, and clear it below the diagonal by a Householder reflection."""
    cdef Py_ssize_t j, top = problem.free, count = problem.m - top
    swap(problem, top, column)
    cdef double* normal = problem.columns[top] + top
    cdef double diagonal = -copysign(sqrt(dot(normal, normal, count)), normal[0])
    normal[0] -= diagonal
    cdef double scale = -1 / (diagonal * normal[0])
    for j in prange(top + 1, problem.n + 1, num_threads=team_size(1.0 * count * (problem.n - top), problem.n)):
        subtract(problem.columns[j] + top, scale * dot(normal, problem.columns[j] + top, count), normal, count)
    normal[0] = diagonal
    for j in range(1, count):
        normal[j] = 0
    problem.free += 1


cdef void bind(Problem* problem, Py_ssize_t column) noexcept nogil:
    """Hold a free column at zero, and restore the triangle by Givens rotations."""
    cdef Py_ssize_t i, j
    cdef double length, cosine, sine
    cdef double* pair
    problem.x[column] = 0
    problem.free -= 1
    for i in range(column, problem.free):
        swap(problem, i, i + 1)
        pair = problem.columns[i] + i
        length = hypot(pair[0], pair[1])
        cosine, sine = pair[0] / length, pair[1] / length
        pair[0], pair[1] = length, 0
        for j in range(i + 1, problem.n + 1):
            pair = problem.columns[j] + i
            pair[0], pair[1] = cosine * pair[0] + sine * pair[1], cosine * pair[1] - sine * pair[0]


cdef Py_ssize_t advance(Problem* problem) noexcept nogil:
    """Move x towards the free columns' least-squares fit. Returns the column that reaches zero on the way, or -1."""
    cdef Py_ssize_t j, blocking = -1
    cdef double* trial = problem.trial
    cdef double* x = problem.x
    cdef double step_length = 1
    for j in range(problem.free):
        trial[j] = problem.columns[problem.n][j]
    for j in reversed(range(problem.free)):
        trial[j] /= problem.columns[j][j]
        subtract(trial, trial[j], problem.columns[j], j)
        if trial[j] < 0 and x[j] <= step_length * (x[j] - trial[j]):
            step_length = x[j] / (x[j] - trial[j])
            blocking = j
    for j in range(problem.free):
        x[j] = max(0.0, (1 - step_length) * x[j] + step_length * trial[j])
    return blocking


def nonnegative_least_squares(A, const double[::1] b, Py_ssize_t most_steps):
    """The x >= 0 that minimises |A x - b|, for columns of unit length; and whether so many steps were enough."""
    cdef double[:, ::1] table = np.ascontiguousarray(np.vstack([A.T, b]))
    cdef Py_ssize_t j, column, steps = 0, m = table.shape[1], n = table.shape[0] - 1
    cdef Py_ssize_t[::1] order = np.arange(n, dtype=np.intp)
    cdef double[:, ::1] vectors = np.zeros((3, n))
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Problem problem = Problem(<double**>arena.take(n + 1, sizeof(double*)), &order[0], &vectors[0, 0],
                                   &vectors[1, 0], &vectors[2, 0], m, n, 0)
    for j in range(n + 1):
        problem.columns[j] = &table[j, 0]
    cdef double noise = 4 * DBL_EPSILON * sqrt(dot(&b[0], &b[0], m))
    with nogil:
        while steps < most_steps and not interrupt.stopped():
            column = advance(&problem)
            if column >= 0:
                bind(&problem, column)
            else:
                column = steepest(&problem, noise)
                if column < 0:
                    break
                release(&problem, column)
            steps += 1
    interrupt.check()
    x = np.empty(n)
    x[order.base] = vectors.base[0]
    return x, steps < most_steps
