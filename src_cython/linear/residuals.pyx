"""The gradient of least squares in twice float64's precision, for iterative refinement.

A value is a double-double (an unevaluated sum of two doubles), added and multiplied with the error-free transformations
of Knuth and Dekker. setup.py forbids the compiler to fuse operations in this file.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid

from fastml._compiled.rows cimport Rows, read_row, view_rows, or_null
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, lanes, least, load, load_first, product_error, splat, stride_of
from fastml._compiled.sweep cimport count_parts, part_start
from fastml._compiled.tile cimport copy_transposed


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


cdef void add_part(const Fit* fit, Py_ssize_t start, Py_ssize_t stop, double* scratch, Vec[double]* sums,
                   const floating* like, InterruptCheck interrupt) noexcept nogil:
    """sums[2j] + sums[2j + 1] += column j of [X, 1] times the weighted residuals, with rows across the lanes."""
    cdef Py_ssize_t i, j, count, d = fit.X.d, step = lanes(scratch), stride = stride_of(scratch, d + 1)
    cdef const double* y = fit.y
    cdef const double* weights = fit.weights
    cdef double* columns = scratch + step * stride
    cdef Vec[double] high, low, residual, excess, weight, column
    while start < stop and (start % 256 >= step or not interrupt.stopped()):
        count = min(step, stop - start)
        for i in range(count):
            read_row(&fit.X, start + i, scratch + i * stride, like)
            scratch[i * stride + d] = 1
        copy_transposed(scratch, stride, count, d + 1, columns, step)
        high = load_first(y + start, count)
        low = splat(0.0)
        for j in range(d + 1):
            add_product(&high, &low, load(columns + j * step), splat(-fit.coefficients[j]))
        weight = splat(1.0) if weights == NULL else load_first(weights + start, count)
        residual, excess = splat(0.0), splat(0.0)
        add_product(&residual, &excess, weight, high)
        add_product(&residual, &excess, weight, low)
        add_product(sums + 2 * d + 2, sums + 2 * d + 3, residual + excess, high + low)
        for j in range(d + 1):
            column = load(columns + j * step)
            add_product(sums + 2 * j, sums + 2 * j + 1, column, residual)
            sums[2 * j + 1] = sums[2 * j + 1] + column * excess
        start += count


cdef void add_lanes(Vec[double]* high, Vec[double]* low, const Vec[double]* pair) noexcept nogil:
    """Add every lane of a pair of vectors to every lane of high + low."""
    cdef const double* values = <const double*>pair
    cdef Py_ssize_t i
    for i in range(2 * lanes(values)):
        add_product(high, low, splat(<double>values[i]), splat(1.0))


def residual_gradient(X, const double[::1] y, const double[::1] weights, const double[::1] coefficients,
                      const double[::1] mean, double alpha, const floating[::1] like):
    """[(X - mean)' r - alpha w, sum(r), e'r] for e = y - X w - b and r = weights * e, where `coefficients` is [w, b].

    `like` is any array of X's dtype.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Fit fit
    view_rows(&fit.X, X, &like[0], arena.blocks)
    cdef Py_ssize_t part, j, n = fit.X.n, d = fit.X.d, step = lanes(&y[0])
    if len(y) != n or len(coefficients) != d + 1 or len(mean) != d or (weights is not None and len(weights) != n):
        raise ValueError("the target, weights, coefficients and mean must match X")
    fit.y = &y[0]
    fit.weights = or_null(weights)
    fit.coefficients = &coefficients[0]

    cdef Py_ssize_t size = 2 * (d + 2), length = 2 * step * stride_of(&y[0], d + 1)
    cdef Py_ssize_t parts = count_parts(n, 2048, d * sizeof(floating), size * 64)
    cdef int threads = team_size(2.0 * n * (d + 4), parts)
    cdef Vec[double]* sums = <Vec[double]*>arena.zeros(parts * size * step, sizeof(double))
    cdef double* scratch = <double*>arena.zeros(threads * length, sizeof(double))
    for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
        add_part(&fit, part_start(n, parts, part), part_start(n, parts, part + 1), scratch + threadid() * length,
                 sums + part * size, &like[0], interrupt)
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
