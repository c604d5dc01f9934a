"""Single passes that describe a matrix: column sums, and finiteness."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport isfinite
from libc.stdint cimport int32_t

from fastml._compiled.rows cimport Block, RowSubset, Rows, block_room, or_null, read_block, view_blocks
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport Vec, ceil_div, lanes, load, load_double, load_first, round_up, splat, store, total
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start

cdef enum:
    STRETCH = 1 << 14  # values checked for finiteness at a time
    BLOCK = 256  # rows that are read at a time


cdef void add_block(const Rows* X, RowSubset rows, const double* weights, const int32_t* codes, const double* origins,
                    const floating* values, double* groups) noexcept nogil:
    """For each group: the sums about its origin, the sums of squares, the weight of stored entries, and its weight."""
    cdef Py_ssize_t i, row, entry, j, group, d = X.d, step = lanes(groups)
    cdef const double* origin
    cdef double* sums
    cdef double weight, gap
    cdef Vec[double] gaps, weighted
    for i in range(rows.count):
        row = rows.first + i
        weight = 1 if weights == NULL else weights[i]
        group = 0 if codes == NULL else codes[i]
        origin = origins + group * d
        sums = groups + group * (3 * d + 1)
        sums[3 * d] += weight
        if X.columns != NULL:
            for entry in range(X.starts[row], X.starts[row + 1]):
                j = X.columns[entry]
                gap = values[entry] - origin[j]
                sums[j] += weight * gap
                sums[d + j] += weight * gap * gap
                sums[2 * d + j] += weight
            continue
        for entry in range(d // step):
            j = entry * step
            gaps = load_double(values + row * d + j) - load(origin + j)
            weighted = splat(weight) * gaps
            store(sums + j, load(sums + j) + weighted)
            store(sums + d + j, load(sums + d + j) + weighted * gaps)
        for j in range(d - d % step, d):
            gap = values[row * d + j] - origin[j]
            sums[j] += weight * gap
            sums[d + j] += weight * gap * gap


cdef void add_columns(const Rows* X, const double* weights, const int32_t* codes, const double* origins, Py_ssize_t k,
                      Py_ssize_t start, Py_ssize_t stop, floating* room, double* groups) noexcept nogil:
    cdef Py_ssize_t j, group, d = X.d
    cdef const double* origin
    cdef double* sums
    cdef double weight
    cdef Block block
    while start < stop:
        block = read_block(X, RowSubset(NULL, start, min(<Py_ssize_t>BLOCK, stop - start)), room)
        add_block(&block.X, block.rows, weights if weights == NULL else weights + start,
                  codes if codes == NULL else codes + start, origins, <const floating*>block.X.values, groups)
        start += BLOCK
    if X.columns == NULL:
        return
    for group in range(k):  # the implicit zeros, all at once
        origin = origins + group * d
        sums = groups + group * (3 * d + 1)
        for j in range(d):
            weight = sums[3 * d] - sums[2 * d + j]
            sums[j] -= weight * origin[j]
            sums[d + j] += weight * origin[j] * origin[j]


def column_sums(X, const double[::1] weights, const int32_t[::1] codes, const floating[:, ::1] origins):
    """The weighted sums of X - origin and of its square, down each column, for each group of rows: shape (2, k, d).

    Row i is in group codes[i], which has the origin origins[codes[i]]. Without codes, all are in group 0.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_blocks(&rows, X, arena.blocks)
    if (origins.shape[1] != rows.d or (weights is not None and len(weights) != rows.n)
            or (codes is not None and len(codes) != rows.n) or rows.single != (sizeof(floating) == 4)):
        raise ValueError("the weights, codes and origins must match X")
    cdef Py_ssize_t part, n = rows.n, k = len(origins), size = k * (3 * rows.d + 1), stride = round_up(size, 16)
    cdef Py_ssize_t parts = count_parts(n, 256, rows.row_length * sizeof(floating), stride * sizeof(double))
    cdef const double[:, ::1] centers = np.asarray(origins, float)
    cdef const double* weight = or_null(weights)
    cdef const int32_t* code = NULL
    if codes is not None:
        code = &codes[0]
    cdef double* sums = <double*>arena.zeros(parts * stride, sizeof(double))
    cdef double[:, ::1] result = np.zeros((k, 3 * rows.d + 1))
    cdef int threads = team_size(n * (rows.row_length + 4), parts)
    cdef Py_ssize_t room = block_room(&rows, BLOCK)
    cdef double* scratch = <double*>arena.take(threads * room, sizeof(double))
    for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
        add_columns(&rows, weight, code, &centers[0, 0], k, part_start(n, parts, part), part_start(n, parts, part + 1),
                    <floating*>(scratch + threadid() * room), sums + part * stride)
    merge_parts(sums, parts, stride, size, &result[0, 0])
    return result.base[:, :2 * rows.d].reshape(k, 2, rows.d).swapaxes(0, 1)


cdef bint stretch_is_finite(const floating* values, Py_ssize_t count) noexcept nogil:
    """Zero times NaN or infinity is NaN, so one sum tests every value without a branch."""
    cdef Py_ssize_t j, step = lanes(values), whole = count // step
    cdef Vec[floating] zero = splat(<floating>0), zero_or_nan = zero * load_first(values + whole * step, count % step)
    for j in range(whole):
        zero_or_nan = zero_or_nan + zero * load(values + j * step)
    return isfinite(total(zero_or_nan))


def all_finite(const floating[::1] values):
    """Whether no value is NaN or infinite."""
    cdef Py_ssize_t stretch, n = len(values), nonfinite = 0
    cdef int threads = team_size(n / 4.0, ceil_div(n, STRETCH))
    for stretch in prange(ceil_div(n, STRETCH), nogil=True, num_threads=threads, schedule="static"):
        nonfinite += not stretch_is_finite(&values[stretch * STRETCH], min(<Py_ssize_t>STRETCH, n - stretch * STRETCH))
    return nonfinite == 0
