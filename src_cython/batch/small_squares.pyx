"""Least squares for one staged problem. It gives 1, or 0 to decline the problem.

What is ill-conditioned or invalid is declined, since a single fit has the careful routes and the messages.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from fastml._compiled.problem cimport Problem, Shared, largest_move, loss_and_gradient, scatter
from fastml._compiled.simd cimport add_scaled, dot
from fastml._compiled.small cimport Pivots, back_substitute, factorise, solve_factorised
from fastml._compiled.workspace cimport LEAST_PIVOT, LEAST_SQUARE, Solver, is_resolved


cdef double COARSEST_PIVOT = 1e-4  # a larger pivot is never put down to the rounding of the stored values
cdef double SAFE_DETERMINANT = 1e-4  # of unit diagonal; the least eigenvalue is over a third of it, so 11 digits hold
cdef double MOST_CORRECTION = 1e-6  # of a solution; one refinement leaves the square of this
cdef double DEPENDENT = 1e-12  # a unit-length column this close to the span of the others differs only by rounding


cdef double least_pivot(Problem* problem, const double* gram) noexcept nogil:
    """Below this, what tells columns apart may be the rounding of their stored values, which grows with the offset."""
    cdef Py_ssize_t j, stride = problem.shared.stride
    cdef double rounding = 0, epsilon = FLT_EPSILON if problem.shared.X.single else DBL_EPSILON
    for j in range(problem.shared.X.d):
        if gram[j * stride + j] > 0:
            rounding += problem.origin[j] * problem.origin[j] / gram[j * stride + j]
    return max(LEAST_PIVOT, min(100 * epsilon * epsilon * problem.weight * rounding, COARSEST_PIVOT))


cdef bint orthonormalise(double* rows, Py_ssize_t last, Py_ssize_t d, Py_ssize_t stride, double least) noexcept nogil:
    """Gram-Schmidt for one more row, in its first d entries; the others are carried along. False if it is dependent."""
    cdef Py_ssize_t _, i
    cdef double* row = rows + last * stride
    cdef double before = dot(row, row, d)
    for _ in range(2):  # twice is enough for orthogonality
        for i in range(last):
            add_scaled(row, -dot(row, rows + i * stride, d), rows + i * stride, stride)
    cdef double after = dot(row, row, d), scale = 1 / sqrt(after)
    for i in range(stride):
        row[i] *= scale
    return after > max(least * before, LEAST_SQUARE)


cdef bint interpolate(Solver* solver, Problem* problem, double least) noexcept nogil:
    """The coefficients of least norm that fit every row, if the rows are independent.

    With an intercept the first row is subtracted from the others, and then settles it.
    """
    cdef Py_ssize_t i, d = problem.shared.X.d, stride = problem.shared.stride, first = problem.shared.intercept
    cdef double* Z = problem.Z
    cdef double* row
    solver.rank = problem.n - first
    memset(solver.W, 0, stride * sizeof(double))
    memcpy(solver.H, Z + first * stride, solver.rank * stride * sizeof(double))
    for i in range(solver.rank):
        row = solver.H + i * stride
        if first:
            add_scaled(row, -1.0, Z, stride)
        if not orthonormalise(solver.H, i, d, stride, least):
            return False
        add_scaled(solver.W, row[d + 1], row, stride)
    solver.W[d] = Z[d + 1] - dot(Z, solver.W, d) if first else 0
    return True


cdef bint remove_null_space(Solver* solver, Problem* problem, const double* lengths) noexcept nogil:
    """Turn an answer into that of least norm. False unless the rows confirm that each dropped column is dependent."""
    cdef Py_ssize_t i, j, count = 0, d = problem.shared.X.d, stride = problem.shared.stride
    cdef double* null
    for j in range(d + 1):
        if solver.factor[j * stride + j] != 0 or lengths[j] == 0:
            continue
        null = solver.H + count * stride
        memset(null, 0, stride * sizeof(double))
        memcpy(null, solver.factor + j * stride, j * sizeof(double))
        back_substitute(solver.factor, j, stride, null)
        for i in range(j):  # rounding noise would grow, in the columns' own units, by the ratio of their scales
            if fabs(null[i]) * lengths[i] < DEPENDENT * lengths[j]:
                null[i] = 0
        null[j] = -1
        if not largest_move(problem, null) * sqrt(problem.weight) < DEPENDENT * lengths[j]:
            return False
        if not orthonormalise(solver.H, count, d, stride, LEAST_PIVOT):
            return False
        add_scaled(solver.W, -dot(solver.W, null, d), null, stride)
        count += 1
    solver.rank -= count
    return True


cdef bint refine(Solver* solver, Problem* problem, const double* lengths) noexcept nogil:
    """One step of iterative refinement, whose size also measures the error that there was."""
    cdef Py_ssize_t j, width = problem.shared.width
    cdef double correction = 0, size = 0
    loss_and_gradient(problem, solver.W, solver.step)
    for j in range(width - 1):
        solver.step[j] += problem.l2 * solver.W[j]
    solve_factorised(solver.factor, width, problem.shared.stride, solver.step)
    for j in range(width):
        solver.W[j] -= solver.step[j]
        correction += fabs(solver.step[j]) * lengths[j]
        size += fabs(solver.W[j]) * lengths[j]
    return correction <= MOST_CORRECTION * size


cdef Py_ssize_t least_squares(Solver* solver, Problem* problem) noexcept nogil:
    """By the normal equations. Among equally good answers, that of least norm."""
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t i, j, varying = 0, width = shared.width, stride = shared.stride
    cdef double* gram = solver.factor
    cdef double* products = gram + width * stride
    cdef double* lengths = solver.trial
    cdef double level = problem.y[0] if shared.intercept else 0
    for i in range(problem.n):
        problem.y[i] -= level
        problem.Z[i * stride + width] = problem.y[i]
    scatter(problem, problem.weights if problem.weighted else NULL, width + 1, gram)
    for j in range(width):
        if not (is_resolved(gram[j * stride + j], products[j]) and is_resolved(products[width], products[j])):
            return 0
        varying += gram[j * stride + j] > 0
        gram[j * stride + j] += problem.l2 if j < width - 1 else 0
        lengths[j] = sqrt(gram[j * stride + j])
    cdef double least = least_pivot(problem, gram)
    cdef Pivots pivots
    if not (problem.n < varying and problem.l2 == 0 and interpolate(solver, problem, least)):
        pivots = factorise(gram, width, stride, least)
        memcpy(solver.W, products, width * sizeof(double))
        solve_factorised(gram, width, stride, solver.W)
        solver.rank = varying - shared.intercept
        if not (pivots.product > SAFE_DETERMINANT or refine(solver, problem, lengths)):
            return 0
        if not (pivots.least > least or (problem.l2 == 0 and remove_null_space(solver, problem, lengths))):
            return 0
    solver.W[width - 1] += level
    return 1
