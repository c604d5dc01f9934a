"""Local polynomial regression, as in LOESS (Cleveland, 1979): a weighted polynomial fit around each query.

The polynomial is centred on the query's nearest row, so ties are exact zeros and a distant query loses no digits.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.string cimport memset
from libcpp.algorithm cimport lower_bound, upper_bound

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    exponential,
    flush_denormals,
    lanes,
    less_bits,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    padded,
    restore_denormals,
    round_up,
    splat,
    square_root,
    store,
    total,
)
from fastml._compiled.small cimport add_products, solve_bordered

cdef enum:
    BLOCK = 64  # rows of the local design that are multiplied together

cdef double RIDGE = 1e-12  # a slope that rests on less weight than this fades to zero


cdef struct Data:
    const double* columns  # (d, n), in the order of the first
    const double* y
    const double* weights
    const double* scales
    Py_ssize_t n, d, terms, stride
    int degree
    double tau


cdef struct Query:
    const double* point
    Py_ssize_t anchor, start, stop
    double reach


cdef inline Vec[double] load_until(const double* values, Py_ssize_t at, Py_ssize_t stop) noexcept nogil:
    return load(values + at) if at + lanes(values) <= stop else load_first(values + at, stop - at)


cdef inline Vec[double] tricube(Vec[double] share) noexcept nogil:
    cdef Vec[double] rest = maximum(splat(1.0) - share * share * share, splat(0.0))
    return rest * rest * rest


cdef inline Vec[double] gaussian_weight(const Data* data, Vec[double] excess) noexcept nogil:
    """The Gaussian weight of a row whose squared distance is this much more than the anchor's."""
    return exponential(minimum(excess * splat(<double>(-0.5 / data.tau / data.tau)), splat(0.0)))


cdef inline void sum_univariate(int degree, bint gaussian, const Data* data, const Query* query,
                                double* sums) noexcept nogil:
    """With one column, the normal equations hold only sums of w u^j and w u^j y, which fit the registers."""
    cdef Vec[double] powers[5]
    cdef Vec[double] targets[3]
    cdef Vec[double] x, u, w, y, anchor = splat(<double>data.columns[query.anchor])
    cdef Vec[double] point = splat(<double>query.point[0]), inverse = splat(<double>(1 / query.reach))
    cdef Vec[double] level = splat(<double>data.y[query.anchor]), twice = (point - anchor) * splat(2.0)
    cdef Py_ssize_t i, j, at = query.start
    for j in range(5):
        powers[j] = splat(0.0)
    for j in range(3):
        targets[j] = splat(0.0)
    while at < query.stop:
        x, y = load_until(data.columns, at, query.stop), load_until(data.y, at, query.stop) - level
        u = x - anchor
        w = gaussian_weight(data, u * (u - twice)) if gaussian else tricube(absolute(x - point) * inverse)
        w = w * load_until(data.weights, at, query.stop)
        for j in range(2 * degree + 1):
            powers[j] = powers[j] + w
            if j <= degree:
                targets[j] = targets[j] + w * y
            w = w * u
        at += lanes(sums)
    for i in range(degree + 1):
        sums[(degree + 1) * data.stride + i] = total(targets[i])
        for j in range(degree + 1):
            sums[i * data.stride + j] = total(powers[i + j])


cdef inline void add_quadratic_terms(const Data* data, double* terms) noexcept nogil:
    """Given s [1, u], add the products s u_i u_j after them."""
    cdef Py_ssize_t i, j, at = 1 + data.d
    cdef double inverse = 1 / terms[0]
    for i in range(data.d if data.degree == 2 else 0):
        for j in range(i + 1):
            terms[at] = terms[1 + i] * inverse * terms[1 + j]
            at += 1


cdef void sum_multivariate(const Data* data, const Query* query, double* sums, double* Z) noexcept nogil:
    cdef double roots[MOST_LANES]
    cdef Vec[double] u, gap, squares
    cdef const double* column
    cdef double* row
    cdef Py_ssize_t j, lane, count = 0, at = query.start
    cdef unsigned live
    while at < query.stop:
        squares = splat(0.0)
        for j in range(data.d):
            column = data.columns + j * data.n
            gap = load_until(column, at, query.stop) - splat(<double>query.point[j])
            if data.tau > 0:
                u = load_until(column, at, query.stop) - splat(<double>column[query.anchor])
                squares = squares + u * (gap - splat(<double>(query.point[j] - column[query.anchor])))
            else:
                squares = squares + gap * gap
        if data.tau > 0:
            u = gaussian_weight(data, squares)
        else:
            u = tricube(square_root(squares) / splat(<double>query.reach))
        live = less_bits(splat(1e-22 if data.tau > 0 else 0.0), u)
        u = square_root(u * load_until(data.weights, at, query.stop))
        live &= less_bits(splat(0.0), u)
        store(&roots[0], u)
        while live:
            lane = lowest_bit(live)
            row = Z + count * data.stride
            live &= live - 1
            row[0] = roots[lane]
            row[data.terms] = roots[lane] * (data.y[at + lane] - data.y[query.anchor])
            for j in range(data.d if data.degree else 0):
                column = data.columns + j * data.n
                row[1 + j] = roots[lane] * (column[at + lane] - column[query.anchor])
            add_quadratic_terms(data, row)
            count += 1
        at += lanes(sums)
        if count >= BLOCK or (count and at >= query.stop):
            add_products(Z, count, data.terms + 1, data.stride, sums)
            count = 0


cdef double fit_at(const Data* data, const double* point, Py_ssize_t anchor, double reach, double* sums) noexcept nogil:
    cdef Py_ssize_t j, terms = data.terms, stride = data.stride
    cdef double* first = <double*>data.columns
    cdef double* row = sums + (terms + 1) * stride
    cdef Query query = Query(point, anchor, min(anchor, lower_bound(first, first + data.n, point[0] - reach) - first),
                             max(anchor + 1, upper_bound(first, first + data.n, point[0] + reach) - first), reach)
    cdef unsigned previous = flush_denormals()
    memset(sums, 0, (terms + 1) * stride * sizeof(double))
    if data.d > 1:
        sum_multivariate(data, &query, sums, row)
    elif data.degree == 2:
        sum_univariate(2, data.tau > 0, data, &query, sums)
    elif data.degree == 0:
        sum_univariate(0, data.tau > 0, data, &query, sums)
    elif data.tau > 0:
        sum_univariate(1, True, data, &query, sums)
    else:
        sum_univariate(1, False, data, &query, sums)
    restore_denormals(previous)

    # A slight ridge on the slopes, in each term's own scale, keeps the normal equations regular.
    row[0] = 1
    for j in range(data.d if data.degree else 0):
        row[1 + j] = min(data.scales[j], reach)
    add_quadratic_terms(data, row)
    for j in range(1, terms):
        sums[j * stride + j] += RIDGE * (sums[j * stride + j] + sums[0] * row[j] * row[j])
    solve_bordered(sums, terms, stride)

    # Evaluate the polynomial at the query.
    for j in range(data.d if data.degree else 0):
        row[1 + j] = point[j] - data.columns[j * data.n + anchor]
    add_quadratic_terms(data, row)
    cdef double value = 0
    for j in range(terms):
        value += row[j] * sums[terms * stride + j]
    return data.y[anchor] + value


def local_fits(const double[:, ::1] columns, const double[::1] y, const double[::1] weights, const double[::1] scales,
               const double[:, ::1] queries, const Py_ssize_t[::1] anchors, const double[::1] reaches, double tau,
               int degree):
    """The value at each query of the weighted least-squares polynomial.

    The rows are `columns` (d, n), sorted by the first; anchors[i] is the nearest to query i. Their weights fall as a
    Gaussian of width `tau` or, if that is 0, as the tricube of distance / reaches[i]. Beyond that reach they are zero.
    """
    cdef Py_ssize_t i, d = columns.shape[0], n = columns.shape[1], m = len(queries)
    if not (len(y) == len(weights) == n and len(scales) == queries.shape[1] == d and len(anchors) == len(reaches) == m
            and 0 <= degree <= 2 and 0 <= np.min(anchors) <= np.max(anchors) < n):
        raise ValueError("the targets, weights, scales, queries and anchors must match the columns")
    cdef Py_ssize_t terms = 1 + (degree > 0) * d + (degree > 1) * d * (d + 1) // 2, stride = padded(&y[0], terms + 1)
    cdef Data data = Data(&columns[0, 0], &y[0], &weights[0], &scales[0], n, d, terms, stride, degree, tau)
    cdef Py_ssize_t size = round_up((terms + 1 + BLOCK + MOST_LANES) * stride, 16)
    cdef int threads = team_size(m * (200.0 + n * terms / 4.0), m)
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef double* scratch = <double*>arena.zeros(threads * size, sizeof(double))
    cdef double[::1] fits = np.empty(m)
    for i in prange(m, nogil=True, num_threads=threads, schedule="dynamic", chunksize=8):
        if not interrupt.stopped():
            fits[i] = fit_at(&data, &queries[i, 0], anchors[i], reaches[i], scratch + threadid() * size)
    interrupt.check()
    return fits.base
