"""Single passes that describe a matrix: column sums, and finiteness."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport isfinite

from fastml._compiled.rows cimport Rows, view_rows, or_null
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport Vec, ceil_div, lanes, load, load_double, load_first, round_up, splat, store, total
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start

cdef enum:
    STRETCH = 1 << 14  # values checked for finiteness at a time


cdef void add_columns(const Rows* X, const double* weights, const double* origin, Py_ssize_t start, Py_ssize_t stop,
                      const floating* values, double* sums) noexcept nogil:
    """Rows of `sums`: the weight of the stored entries, their sum about the origin, and their sum of squares."""
    cdef Py_ssize_t row, entry, j, d = X.d, step = lanes(sums)
    cdef double weight, gap, mass = 0
    cdef Vec[double] gaps, weighted
    for row in range(start, stop):
        weight = 1 if weights == NULL else weights[row]
        mass += weight
        if X.columns != NULL:
            for entry in range(X.starts[row], X.starts[row + 1]):
                j = X.columns[entry]
                gap = values[entry] - origin[j]
                sums[j] += weight
                sums[d + j] += weight * gap
                sums[2 * d + j] += weight * gap * gap
            continue
        for entry in range(d // step):
            j = entry * step
            gaps = load_double(values + row * d + j) - load(origin + j)
            weighted = splat(weight) * gaps
            store(sums + d + j, load(sums + d + j) + weighted)
            store(sums + 2 * d + j, load(sums + 2 * d + j) + weighted * gaps)
        for j in range(d - d % step, d):
            gap = values[row * d + j] - origin[j]
            sums[d + j] += weight * gap
            sums[2 * d + j] += weight * gap * gap
    if X.columns != NULL:
        for j in range(d):
            sums[d + j] -= (mass - sums[j]) * origin[j]
            sums[2 * d + j] += (mass - sums[j]) * origin[j] * origin[j]


def column_sums(X, const double[::1] weights, const floating[::1] origin):
    """The weighted sums of X - origin and of its square, down each column: shape (2, d)."""
    cdef Arena arena = Arena()
    cdef Rows rows
    view_rows(&rows, X, &origin[0], arena.blocks)
    if len(origin) != rows.d or (weights is not None and len(weights) != rows.n):
        raise ValueError("the weights and origin must match X")
    cdef Py_ssize_t part, n = rows.n, pitch = round_up(3 * rows.d, 16)
    cdef Py_ssize_t parts = count_parts(n, 256, rows.row_length * sizeof(floating), pitch * sizeof(double))
    cdef const double[::1] center = np.asarray(origin, float)
    cdef const double* weight = or_null(weights)
    cdef double* sums = <double*>arena.zeros(parts * pitch, sizeof(double))
    cdef double[:, ::1] result = np.zeros((2, rows.d))
    cdef int threads = team_size(n * (rows.row_length + 4), parts)
    for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
        add_columns(&rows, weight, &center[0], part_start(n, parts, part), part_start(n, parts, part + 1),
                    <const floating*>rows.values, sums + part * pitch)
    merge_parts(sums + rows.d, parts, pitch, 2 * rows.d, &result[0, 0])
    return result.base


cdef bint stretch_is_finite(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(values), whole = count // step
    cdef Vec[floating] zero = splat(<floating>0), poison = zero * load_first(values + whole * step, count % step)
    for j in range(whole):
        poison = poison + zero * load(values + j * step)
    return isfinite(total(poison))


def all_finite(const floating[::1] values):
    """Whether no value is NaN or infinite."""
    cdef Py_ssize_t stretch, n = len(values), faults = 0
    cdef int threads = team_size(n / 4.0, ceil_div(n, STRETCH))
    for stretch in prange(ceil_div(n, STRETCH), nogil=True, num_threads=threads, schedule="static"):
        faults += not stretch_is_finite(&values[stretch * STRETCH], min(<Py_ssize_t>STRETCH, n - stretch * STRETCH))
    return faults == 0
