"""The gradient of least squares in twice float64's precision, for iterative refinement.

A value is a double-double (an unevaluated sum of two doubles), added and multiplied with the error-free transformations
of Knuth and Dekker. setup.py forbids the compiler to fuse operations in this file.
"""

import numpy as np

from cython.parallel cimport prange, threadid

from fastml._compiled.rows cimport Rows, or_null, read_columns, view_blocks
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, ceil_div, lanes, least, load, load_first, padded, product_error, splat
from fastml._compiled.sweep cimport count_parts, part_start

cdef enum:
    BLOCK = 72  # rows at a time: whole vectors, and an odd number of cache lines


cdef struct Fit:
    Rows X
    const double* y
    const double* weights
    const double* coefficients  # the intercept last


cdef inline void add_product(Vec[double]* high, Vec[double]* low, Vec[double] a, Vec[double] b) noexcept nogil:
    """high + low += a b, where `low` collects what rounding takes from `high`."""
    cdef Vec[double] product = a * b, rounded = high[0] + product, share = rounded - high[0]
    low[0] = low[0] + (((high[0] - (rounded - share)) + (product - share)) + product_error(a, b, product))
    high[0] = rounded


cdef void add_vector(const Fit* fit, Py_ssize_t top, Py_ssize_t count, const double* columns,
                     Vec[double]* sums) noexcept nogil:
    """sums[2j] + sums[2j + 1] += column j of [X, 1] times the weighted residuals, with rows across the lanes."""
    cdef Py_ssize_t j, d = fit.X.d
    cdef const double* y = fit.y
    cdef const double* weights = fit.weights
    cdef Vec[double] column, high = load_first(y + top, count), low = splat(0.0)
    for j in range(d + 1):
        add_product(&high, &low, load(columns + j * BLOCK), splat(-fit.coefficients[j]))
    cdef Vec[double] weight = splat(1.0) if weights == NULL else load_first(weights + top, count)
    cdef Vec[double] residual = splat(0.0), excess = splat(0.0)
    add_product(&residual, &excess, weight, high)
    add_product(&residual, &excess, weight, low)
    add_product(sums + 2 * d + 2, sums + 2 * d + 3, residual + excess, high + low)
    for j in range(d + 1):
        column = load(columns + j * BLOCK)
        add_product(sums + 2 * j, sums + 2 * j + 1, column, residual)
        sums[2 * j + 1] = sums[2 * j + 1] + column * excess


cdef void add_part(const Fit* fit, Py_ssize_t start, Py_ssize_t stop, double* columns, Vec[double]* sums,
                   InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t i, j, count, d = fit.X.d, step = lanes(columns)
    for i in range(BLOCK):
        columns[d * BLOCK + i] = 1
    while start < stop and not interrupt.stopped():
        count = min(<Py_ssize_t>BLOCK, stop - start)
        read_columns(&fit.X, start, count, columns, BLOCK)
        for i in range(count, padded(columns, count)):  # spare lanes then have no residual
            for j in range(d + 1):
                columns[j * BLOCK + i] = 0
        for i in range(ceil_div(count, step)):
            add_vector(fit, start + i * step, min(step, count - i * step), columns + i * step, sums)
        start += count


cdef void add_lanes(Vec[double]* high, Vec[double]* low, const Vec[double]* pair) noexcept nogil:
    """Add every lane of a pair of vectors to every lane of high + low."""
    cdef const double* values = <const double*>pair
    cdef Py_ssize_t i
    for i in range(2 * lanes(values)):
        add_product(high, low, splat(<double>values[i]), splat(1.0))


def residual_gradient(X, const double[::1] y, const double[::1] weights, const double[::1] coefficients,
                      const double[::1] mean, double alpha):
    """[(X - mean)' r - alpha w, sum(r), e'r] for `coefficients` [w, b], e = y - X w - b and r = weights e."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Fit fit
    view_blocks(&fit.X, X, arena.blocks)
    cdef Py_ssize_t part, j, n = fit.X.n, d = fit.X.d, step = lanes(&y[0])
    if len(y) != n or len(coefficients) != d + 1 or len(mean) != d or (weights is not None and len(weights) != n):
        raise ValueError("the target, weights, coefficients and mean must match X")
    fit.y = &y[0]
    fit.weights = or_null(weights)
    fit.coefficients = &coefficients[0]

    cdef Py_ssize_t size = 2 * (d + 2), length = (d + 1) * BLOCK
    cdef Py_ssize_t parts = count_parts(n, 2048, d * (4 if fit.X.single else 8), size * 64)
    cdef int threads = team_size(2.0 * n * (d + 4), parts)
    cdef Vec[double]* sums = <Vec[double]*>arena.zeros(parts * size * step, sizeof(double))
    cdef double* scratch = <double*>arena.zeros(threads * length, sizeof(double))
    for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
        add_part(&fit, part_start(n, parts, part), part_start(n, parts, part + 1), scratch + threadid() * length,
                 sums + part * size, interrupt)
    interrupt.check()

    cdef double[::1] result = np.empty(d + 2)
    cdef Vec[double] high, low, total_high = splat(0.0), total_low = splat(0.0)
    high = splat(0.0)
    low = splat(0.0)
    for part in range(parts):
        add_lanes(&high, &low, sums + part * size + 2 * d + 2)
        add_lanes(&total_high, &total_low, sums + part * size + 2 * d)
    result[d] = least(total_high + total_low)
    result[d + 1] = least(high + low)
    for j in range(d):
        high = splat(0.0)
        low = splat(0.0)
        for part in range(parts):
            add_lanes(&high, &low, sums + part * size + 2 * j)
        add_product(&high, &low, splat(-mean[j]), total_high)
        add_product(&high, &low, splat(-mean[j]), total_low)
        add_product(&high, &low, splat(-alpha), splat(<double>coefficients[j]))
        result[j] = least(high + low)
    return result.base
