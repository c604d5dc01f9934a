"""What k-means knows of its clusters: their running sums and means, and each row's distance from its centre."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int32_t

from fastml._compiled.rows cimport Rows, distance_to_point, prefetch_row, view_rows, or_null
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    differing_bits,
    dot,
    lanes,
    list_bits,
    load,
    load_double,
    prefetch,
    round_up,
    splat,
    store,
)
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start

cdef enum:
    BLOCK = 1024  # rows compared at a time
    LOOKAHEAD = 4  # rows between the one being read and the one being fetched
    LONG_ROW = 128  # columns; `prefetch_row` asks for only the start of a longer one
    PROBES = 512  # rows looked at to guess how many have moved


cdef inline void add_row(const Rows* X, Py_ssize_t row, double weight, const double* origin, double* total,
                         const floating* values, const floating* wanted) noexcept nogil:
    """Add the row to a total, while the row at `wanted` is fetched, if there is one."""
    cdef Py_ssize_t j, step = lanes(total), d = X.d
    if X.columns != NULL:
        for j in range(X.starts[row], X.starts[row + 1]):
            total[X.columns[j]] += weight * values[j]
    else:
        values += row * d
        for j in range(d // step):
            if wanted != NULL:
                prefetch(wanted + j * step)
            store(total + j * step,
                  load(total + j * step) + splat(weight) * (load_double(values + j * step) - load(origin + j * step)))
        for j in range(d - d % step, d):
            total[j] += weight * (values[j] - origin[j])
    total[d] += weight
    total[d + 1] += (weight > 0) - (weight < 0)


cdef Py_ssize_t transfer_part(const Rows* X, const double* weights, int32_t* previous, const int32_t* labels,
                              Py_ssize_t start, Py_ssize_t stop, const double* origin, double* totals,
                              const floating* values) noexcept nogil:
    cdef Py_ssize_t moved[BLOCK + 16]
    cdef Py_ssize_t i, row, count, first, last, transferred = 0
    cdef double weight
    cdef double* joined
    cdef bint long_rows = X.columns == NULL and X.d > LONG_ROW
    while start < stop:
        count = 0
        first = start
        last = min(stop, start + BLOCK)
        while first + 16 <= last:
            count += list_bits(differing_bits(previous + first, labels + first), first, moved + count)
            first += 16
        for row in range(first, last):
            moved[count] = row
            count += previous[row] != labels[row]
        for i in range(count):
            if i + LOOKAHEAD < count and X.columns == NULL:
                prefetch_row(values + moved[i + LOOKAHEAD] * X.d, X.d)
            row = moved[i]
            weight = 1 if weights == NULL else weights[row]
            if previous[row] >= 0:
                add_row(X, row, -weight, origin, totals + previous[row] * (X.d + 2), values, <floating*>NULL)
            joined = totals + labels[row] * (X.d + 2)
            if long_rows and i + 1 < count:
                add_row(X, row, weight, origin, joined, values, values + moved[i + 1] * X.d)
            else:
                add_row(X, row, weight, origin, joined, values, <floating*>NULL)
            previous[row] = labels[row]
        start += BLOCK
        transferred += count
    return transferred


def transfer(X, const double[::1] weights, const floating[::1] origin, int32_t[::1] previous,
             const int32_t[::1] labels, double[:, ::1] totals):
    """Move each row from cluster previous[i] (none, if negative) to labels[i]. Returns how many moved.

    A row of `totals` (k, d + 2) is the sum of w (x - origin), the sum of w, and the count of rows with w > 0.
    The origin of a sparse X must be zero. Afterwards `previous` equals `labels`.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_rows(&rows, X, &origin[0], arena.blocks)
    if not len(previous) == len(labels) == rows.n or not totals.shape[1] - 2 == len(origin) == rows.d:
        raise ValueError("the labels, origin and totals must match X")
    cdef const double* weight = or_null(weights)
    cdef double* center = <double*>arena.take(rows.d, sizeof(double))
    cdef Py_ssize_t i, part, moved = 0, size = totals.shape[0] * totals.shape[1], stride = round_up(size, 16)
    for i in range(rows.d):
        center[i] = origin[i]
    cdef Py_ssize_t spacing = max(1, rows.n // PROBES), expected = 0
    for i in range(rows.n // spacing):
        expected += spacing * (previous[i * spacing] != labels[i * spacing])

    # Each part's sums must be cleared and merged, so few moves get few parts. The first adds straight into the totals.
    cdef double row_bytes = (rows.row_length + 4) * sizeof(floating)
    cdef Py_ssize_t parts = count_parts(expected + rows.n // 64, 256, row_bytes, size * sizeof(double))
    cdef double* sums = <double*>arena.zeros((parts - 1) * stride, sizeof(double))
    cdef int threads = team_size(rows.n + expected * (30 + rows.row_length), parts)
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="static"):
            moved += transfer_part(&rows, weight, &previous[0], &labels[0], part_start(rows.n, parts, part),
                                   part_start(rows.n, parts, part + 1), center,
                                   sums + (part - 1) * stride if part else &totals[0, 0], <const floating*>rows.values)
        merge_parts(sums, parts - 1, stride, size, &totals[0, 0])
    return moved


def move_to_means(const double[:, ::1] totals, const floating[::1] origin, const floating[:, ::1] centers,
                  bint spherical):
    """The centres that `transfer`'s totals give, and by how much they cost less than the origin would.

    A centre is its cluster's mean or, if `spherical`, the mean's direction. A centre that has neither stays.
    """
    cdef Py_ssize_t i, j, k = centers.shape[0], d = centers.shape[1]
    if totals.shape[0] != k or not totals.shape[1] - 2 == len(origin) == d:
        raise ValueError("the totals and origin must match the centres")
    cdef Arena arena = Arena()
    cdef floating[:, ::1] moved = np.empty((k, d), np.float32 if floating is float else np.float64)
    cdef double* mean = <double*>arena.take(d, sizeof(double))
    cdef const double* sums
    cdef double mass, length, saving = 0
    with nogil:
        for i in range(k):
            sums = &totals[i, 0]
            mass = sums[d]
            length = 0
            if sums[d + 1] > 0:
                for j in range(d):
                    mean[j] = sums[j] / mass + origin[j]
                length = sqrt(dot(mean, mean, d)) if spherical else 1
            if length == 0:
                for j in range(d):
                    mean[j] = centers[i, j]
            elif spherical:
                for j in range(d):
                    mean[j] /= length
            for j in range(d):
                moved[i, j] = <floating>mean[j]
                mean[j] -= origin[j]
            saving += 2 * dot(mean, sums, d) - mass * dot(mean, mean, d)
    return moved.base, saving


def squared_moves(const floating[:, ::1] before, const floating[:, ::1] after):
    """|after[i] - before[i]|^2 for each centre i, in float64."""
    cdef Py_ssize_t i, j, d = before.shape[1]
    if after.shape[0] != before.shape[0] or after.shape[1] != d:
        raise ValueError("the centres must have the same shape before and after")
    cdef Arena arena = Arena()
    cdef double* move = <double*>arena.take(d, sizeof(double))
    cdef double[::1] squares = np.empty(before.shape[0])
    for i in range(before.shape[0]):
        for j in range(d):
            move[j] = after[i, j] - before[i, j]
        squares[i] = dot(move, move, d)
    return squares.base


def own_distances(X, const floating[:, ::1] centers, const int32_t[::1] labels):
    """|X[i] - centers[labels[i]]|^2 for each row i, in float64."""
    cdef list keep = []
    cdef Rows rows
    view_rows(&rows, X, &centers[0, 0], keep)
    if len(labels) != rows.n or centers.shape[1] != rows.d:
        raise ValueError("the labels and centres must match X")
    cdef double[::1] norms = np.einsum("ij,ij->i", centers, centers, dtype=float), out = np.empty(rows.n)
    cdef Py_ssize_t i
    cdef int threads = team_size(rows.n * (10 + rows.row_length / 2), rows.n)
    for i in prange(rows.n, nogil=True, num_threads=threads, schedule="static"):
        out[i] = distance_to_point(&rows, i, &centers[labels[i], 0], norms[labels[i]], min(i + LOOKAHEAD, rows.n - 1))
    return out.base
