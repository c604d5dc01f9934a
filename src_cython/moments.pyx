"""Weighted first and second moments in one pass, about an origin near the data, in float64."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from fastml._compiled.rows cimport Rows, view_rows, or_null
from fastml._compiled.runtime cimport Arena, Pulse, team_size
from fastml._compiled.simd cimport ceil_div, lanes, load, load_double, round_up, splat, store
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start
from fastml._compiled.tile cimport Ahead, ahead_of, by_columns, multiply

cdef enum:
    # Z = sqrt(w) [X - origin, Y - origin, 1] is staged in strips of SIDE columns, and Z'Z is kept as the squares
    # of its lower triangle. 24 is whole tiles either way on every instruction set, and an odd number of cache lines.
    SIDE = 24
    SQUARE = SIDE * SIDE
    LINE = 8  # the squares on the diagonal are computed in steps of this many rows
    CACHED_STRIPS = 16  # so many, with their squares and the next rows, fit the second-level cache
    DEPTH = 128  # rows of Z staged at a time

cdef double SPARE_BYTES = 2e7  # even a smaller table may have as many parts as one of this size


cdef struct Table:
    Rows X
    const double* Y
    const double* weights
    const double* origin
    Py_ssize_t targets, width, strips


cdef inline Py_ssize_t square_at(Py_ssize_t strips, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where a square starts: the squares of one column of strips are consecutive."""
    return (column * (2 * strips - column - 1) // 2 + row) * SQUARE


cdef inline Py_ssize_t entry_at(Py_ssize_t strips, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef size_t row = max(i, j), column = min(i, j)
    return square_at(strips, row // SIDE, column // SIDE) + row % SIDE * SIDE + column % SIDE


cdef void stage(const Table* table, Py_ssize_t top, Py_ssize_t count, const floating* X, double* Z) noexcept nogil:
    cdef Py_ssize_t i, strip, v, d = table.X.d, step = lanes(Z), whole = d // SIDE
    cdef size_t j
    cdef const floating* row
    cdef const double* origin = table.origin
    cdef double* out
    cdef double root, value
    for i in range(count):
        row, out = X + (top + i) * d, Z + i * SIDE
        root = 1 if table.weights == NULL else sqrt(table.weights[top + i])
        for strip in range(whole):
            for v in range(SIDE // step):
                j = strip * SIDE + v * step
                store(out + strip * SIDE * DEPTH + v * step,
                      splat(root) * (load_double(row + j) - load(origin + j)))
        out += whole * SIDE * (DEPTH - 1)
        for v in range(whole * SIDE // step, d // step):
            store(out + v * step, splat(root) * (load_double(row + v * step) - load(origin + v * step)))
        for v in range(d - d % step, d):
            out[v] = root * (row[v] - origin[v])
        for v in range(table.targets + 1):
            j = d + v
            value = table.Y[(top + i) * table.targets + v] - origin[j] if v < table.targets else 1
            Z[j // SIDE * SIDE * DEPTH + i * SIDE + j % SIDE] = root * value


cdef void add_dense(const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t band, Py_ssize_t bands,
                    const floating* X, double* Z, double* squares, Pulse pulse) noexcept nogil:
    """Add rows start to stop to every `bands`-th column of squares."""
    cdef Py_ssize_t count, row, column, line, top, width = round_up(table.width, LINE)
    cdef const double* right
    cdef double* square
    cdef bint rows_next
    cdef Ahead next_rows, next_square
    while start < stop and not pulse.stopped():
        count = min(<Py_ssize_t>DEPTH, stop - start)
        stage(table, start, count, X, Z)
        start += count
        next_rows = ahead_of(X + start * table.X.d, min(<Py_ssize_t>DEPTH, stop - start) * table.X.d, NULL)
        for column in range(table.strips):
            if column % bands != band:
                continue
            right, square = Z + column * SIDE * DEPTH, squares + square_at(table.strips, column, column)
            for line in range(min(<Py_ssize_t>SIDE, width - column * SIDE) // LINE):
                top = line * LINE
                multiply(LINE, top + LINE, count, by_columns(right + top, SIDE), right, SIDE, square + top * SIDE, SIDE,
                         True, &next_rows)
            for row in range(column + 1, table.strips):
                square += SQUARE
                next_square = ahead_of(square + SQUARE, SQUARE, NULL)
                # A wide table's squares outgrow the cache, and the next rows fit only once most strips are done with.
                rows_next = table.strips <= CACHED_STRIPS or (table.strips - column <= CACHED_STRIPS and row % 2)
                multiply(min(<Py_ssize_t>SIDE, table.width - row * SIDE), SIDE, count,
                         by_columns(Z + row * SIDE * DEPTH, SIDE), right, SIDE, square, SIDE, True,
                         &next_rows if rows_next else &next_square)


cdef void add_sparse(const Table* table, Py_ssize_t start, Py_ssize_t stop, const floating* X, double* scratch,
                     double* squares, Pulse pulse) noexcept nogil:
    """A row of Z is X's stored entries, the columns whose origin is not zero, the targets and the one."""
    cdef Py_ssize_t row, entry, a, b, count, shifted = 0, d = table.X.d
    cdef double* values = scratch
    cdef Py_ssize_t* columns = <Py_ssize_t*>(scratch + table.width)
    cdef Py_ssize_t* place = columns + table.width
    cdef Py_ssize_t* down = place + table.width
    cdef double weight
    cdef double* line
    for a in range(table.width):
        place[a] = -1
        if a >= d or table.origin[a] != 0:
            place[a], columns[shifted] = shifted, a
            shifted += 1
    for row in range(start, stop):
        if row % 1024 == 0 and pulse.stopped():
            return
        for a in range(shifted - 1):
            values[a] = (table.Y[row * table.targets + columns[a] - d] if columns[a] >= d else 0) - table.origin[
                columns[a]]
        values[shifted - 1], count = 1, shifted
        for entry in range(table.X.starts[row], table.X.starts[row + 1]):
            a = table.X.columns[entry]
            if place[a] >= 0:
                values[place[a]] = X[entry] - table.origin[a]
            else:
                values[count], columns[count] = X[entry], a
                count += 1
        weight = 1 if table.weights == NULL else table.weights[row]
        for a in range(shifted):
            for b in range(a, count):
                squares[entry_at(table.strips, columns[a], columns[b])] += weight * values[a] * values[b]
        for a in range(shifted, count):  # these are in order, so an entry's place splits into two terms
            down[a] = entry_at(table.strips, columns[a], 0)
        for a in range(shifted, count):
            line = squares + entry_at(table.strips, columns[a], columns[a]) - down[a]
            for b in range(a, count):
                line[down[b]] += weight * values[a] * values[b]


def scatter(X, const double[:, ::1] Y, const double[::1] weights, const floating[::1] origin,
            const double[::1] target_origin):
    """Z' diag(weights) Z for Z = [X - origin, Y - target_origin, 1]."""
    cdef Arena arena = Arena()
    cdef Pulse pulse = Pulse()
    cdef Table table
    view_rows(&table.X, X, &origin[0], arena.blocks)
    cdef Py_ssize_t task, part, i, j, n = table.X.n, width = table.X.d + Y.shape[1] + 1, strips = ceil_div(width, SIDE)
    cdef const double[::1] center = np.concatenate([origin, target_origin], dtype=float)
    if len(Y) != n or len(center) != width - 1 or (weights is not None and len(weights) != n):
        raise ValueError("the targets, weights and origin must match X")
    table.Y, table.weights, table.origin = &Y[0, 0], or_null(weights), &center[0]
    table.targets, table.width, table.strips = Y.shape[1], width, strips

    cdef bint sparse = table.X.columns != NULL
    cdef double length = table.X.row_length + Y.shape[1] + 1
    cdef Py_ssize_t size = square_at(strips, strips, strips - 1), staged = strips * SIDE * (4 if sparse else DEPTH)
    cdef double row_bytes = max(length * sizeof(floating), SPARE_BYTES / n)
    cdef Py_ssize_t parts = count_parts(n, 4 * DEPTH, row_bytes, size * sizeof(double))
    cdef int threads = team_size(n * length * (length / (1 if sparse else 32) + 1), parts * (1 if sparse else strips))
    cdef Py_ssize_t bands = ceil_div(threads, parts)  # when the parts are too few, threads share each one's squares
    cdef double* squares = <double*>arena.zeros(parts * size, sizeof(double))
    cdef double* Z = <double*>arena.zeros(threads * staged, sizeof(double))
    cdef const floating* values = <const floating*>table.X.values
    cdef double[:, ::1] result = np.empty((width, width))
    with nogil:
        for task in prange(parts * bands, num_threads=threads, schedule="dynamic"):
            part = task // bands
            if sparse:
                add_sparse(&table, part_start(n, parts, part), part_start(n, parts, part + 1), values,
                           Z + threadid() * staged, squares + part * size, pulse)
            else:
                add_dense(&table, part_start(n, parts, part), part_start(n, parts, part + 1), task % bands, bands,
                          values, Z + threadid() * staged, squares + part * size, pulse)
        for task in prange(size // SQUARE, num_threads=threads, schedule="static"):
            merge_parts(squares + size + task * SQUARE, parts - 1, size, SQUARE, squares + task * SQUARE)
        for i in prange(width, num_threads=threads, schedule="static"):
            for j in range(width):
                result[i, j] = squares[entry_at(strips, i, j)]
    pulse.check()
    return result.base
