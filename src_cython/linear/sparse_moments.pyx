"""Z' diag(weights) Z for Z = [X - origin, Y - origin, 1] and a CSR matrix X, summed in float64.

As in tabmat's split matrix, Z's columns are of two kinds. The common ones are staged as a dense block, and the rare
ones as a list of entries. Common times common is then the register tile, rare times common is a vector update for each
entry, and only rare times rare is scalar. One-hot rows leave few such pairs.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._compiled.rows cimport Rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport add_scaled, ceil_div, lanes, load, prefetch, round_up, splat, store
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start
from fastml._compiled.tile cimport Ahead, by_columns, multiply

cdef enum:
    LINE = 8  # the common columns come in multiples of this: whole vectors on every instruction set
    DEPTH = 64  # rows staged at a time, so that a narrow block stays in the first-level cache
    ENTRIES = 4096  # stored values staged at a time, unless one row has more
    SAMPLED_ROWS = 512  # enough to tell common columns from rare ones; the choice affects only the speed
    SHORT_ROW = 8  # rare entries; a loop over fewer costs more in mispredicted branches than in arithmetic
    LOOKAHEAD = 256  # stored values
    MERGED = 4096  # sums that one task merges

cdef double COMMON_SHARE = 0.25  # of the rows; from here on a column's zeros cost less than its scalar updates
cdef double SPARE_BYTES = 4e7  # even a smaller matrix may have as many parts as one of this size


cdef struct Route:
    # Where a column's values go.
    int32_t staged  # a rare column has a spare place beyond the common ones
    int32_t is_rare


cdef struct Split:
    const Rows* X
    const double* Y
    const double* weights
    const int32_t* places  # of Z's columns: below `common` for the common ones, and then the rare ones in order
    const Route* routes
    const double* origin  # of the common columns, by place
    Py_ssize_t targets, common, rare
    Py_ssize_t stride  # of a staged row, whose last places take the writes for rare entries
    Py_ssize_t capacity  # of the list of rare entries


cdef struct Entry:
    double value
    int32_t row  # in the block
    int32_t column  # among the rare ones


cdef inline Py_ssize_t pairs_at(const Split* split, Py_ssize_t column) noexcept nogil:
    """Where rare `column` times rare column 0 would be.

    The sums are every column times the common ones, by place, and then the upper triangle of the rare ones, by rows.
    """
    return (split.common + split.rare) * split.common + (column * (2 * split.rare - column - 1) >> 1)


cdef inline Py_ssize_t stage(const Split* split, Py_ssize_t top, Py_ssize_t count, const floating* values, double* Z,
                             size_t* found, Entry* entries) noexcept nogil:
    """Write the rows' common columns to Z, list their rare entries, and return the number of those.

    `found` is scratch for each rare entry's position and row, packed so that they take one store.
    """
    cdef Py_ssize_t i, j, common = split.common, d = split.X.d
    cdef const Py_ssize_t* starts = split.X.starts + top
    cdef const int32_t* columns = split.X.columns
    cdef const int32_t* places = split.places
    cdef const Route* routes = split.routes
    cdef const Route* route
    cdef size_t* end = found
    cdef double* row
    memset(Z, 0, count * split.stride * sizeof(double))
    for i in range(count):
        row = Z + i * split.stride
        prefetch(columns + starts[i] + LOOKAHEAD)
        prefetch(values + starts[i] + LOOKAHEAD)
        prefetch(values + starts[i] + LOOKAHEAD + LINE)
        for j in range(starts[i], starts[i + 1]):  # each value is both staged and listed, which needs no branch
            route = routes + columns[j]
            row[route.staged] = values[j]
            end[0] = j * DEPTH + i
            end += route.is_rare
        for j in range(split.targets):
            row[places[d + j]] = split.Y[(top + i) * split.targets + j]
        row[places[d + split.targets]] = 1
    for i in range(end - found):
        j = found[i] // DEPTH
        entries[i] = Entry(values[j], found[i] % DEPTH, places[columns[j]] - common)
    entries[end - found].row = -1  # ends the last row
    return end - found


cdef inline void add_common(const Split* split, Py_ssize_t count, const double* weights, double* Z, double* weighted,
                            double* sums) noexcept nogil:
    """Centre Z, write its weighted rows, and add the lower triangle of their product."""
    cdef Py_ssize_t i, v, at, top, step = lanes(Z), common = split.common, stride = split.stride
    cdef const double* origin = split.origin
    cdef Ahead nothing = Ahead(NULL, NULL, NULL)
    for i in range(count):
        for v in range(common // step):
            at = i * stride + v * step
            store(Z + at, load(Z + at) - load(origin + v * step))
            store(weighted + at, splat(weights[i]) * load(Z + at))
    for v in range(common // LINE):
        top = v * LINE
        multiply(LINE, top + LINE, count, by_columns(Z + top, stride), weighted, stride, sums + top * common, common,
                 True, &nothing)


cdef inline void add_mixed(const Entry* entries, Py_ssize_t listed, const double* weighted, Py_ssize_t common,
                           double* sums) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(listed):
        add_scaled(sums + (common + entries[a].column) * common, entries[a].value,
                   weighted + entries[a].row * (common + LINE), common)


cdef inline void add_pairs_by_row(const Split* split, const Entry* entries, Py_ssize_t listed, const double* weights,
                                  double* sums) noexcept nogil:
    cdef Py_ssize_t a, b, end = 0
    cdef double* line
    cdef double scale
    for a in range(listed):
        while entries[end].row == entries[a].row:
            end += 1
        line = sums + pairs_at(split, entries[a].column)
        scale = weights[entries[a].row] * entries[a].value
        for b in range(a, end):
            line[entries[b].column] += scale * entries[b].value


cdef struct Pending:
    # An entry that has yet to meet the rest of its row.
    double scale  # its value times its row's weight
    double* line
    const Entry* partner


cdef inline void add_pairs_by_lag(const Split* split, const Entry* entries, Py_ssize_t listed, const double* weights,
                                  Pending* pending, double* sums) noexcept nogil:
    """Each entry times itself, then times the next in its row, and so on: a few long loops for the whole block."""
    cdef Py_ssize_t a, kept = 0
    cdef Pending one
    for a in range(listed):
        one = Pending(weights[entries[a].row] * entries[a].value, sums + pairs_at(split, entries[a].column),
                      entries + a + 1)
        one.line[entries[a].column] += one.scale * entries[a].value
        pending[kept] = one
        kept += entries[a + 1].row == entries[a].row
    while kept:
        listed = kept
        kept = 0
        for a in range(listed):
            one = pending[a]
            one.line[one.partner.column] += one.scale * one.partner.value
            pending[kept] = Pending(one.scale, one.line, one.partner + 1)
            kept += one.partner[1].row == one.partner.row


cdef inline Py_ssize_t scratch_size(const Split* split) noexcept nogil:
    """In doubles: Z, its weighted rows, weights of 1, the entries, and those pending."""
    return round_up(DEPTH * (2 * split.stride + 1) + (split.capacity + 1) * (sizeof(Entry) + sizeof(Pending)) // 8, 16)


cdef void add_part(const Split* split, Py_ssize_t top, Py_ssize_t stop, const floating* values, double* Z,
                   double* sums, InterruptCheck interrupt) noexcept nogil:
    cdef double* weighted = Z + DEPTH * split.stride
    cdef double* ones = weighted + DEPTH * split.stride
    cdef Entry* entries = <Entry*>(ones + DEPTH)
    cdef Pending* pending = <Pending*>(entries + split.capacity + 1)
    cdef const double* weights = ones
    cdef Py_ssize_t i, count, listed
    for i in range(DEPTH):
        ones[i] = 1
    while top < stop and not interrupt.stopped():
        count = min(<Py_ssize_t>DEPTH, stop - top)
        while split.X.starts[top + count] - split.X.starts[top] > split.capacity and count > 1:
            count //= 2
        if split.weights != NULL:
            weights = split.weights + top
        listed = stage(split, top, count, values, Z, <size_t*>pending, entries)
        add_common(split, count, weights, Z, weighted, sums)
        if split.common == LINE:  # a constant width unrolls the update
            add_mixed(entries, listed, weighted, LINE, sums)
        elif split.common == 2 * LINE:
            add_mixed(entries, listed, weighted, 2 * LINE, sums)
        else:
            add_mixed(entries, listed, weighted, split.common, sums)
        if listed < SHORT_ROW * count:
            add_pairs_by_lag(split, entries, listed, weights, pending, sums)
        else:
            add_pairs_by_row(split, entries, listed, weights, sums)
        top += count


cdef void choose_places(Split* split, const double* origin, Arena arena) except *:
    """Common are the columns that many rows hold, those that an origin fills in, the targets and the ones."""
    cdef const Rows* X = split.X
    cdef Py_ssize_t i, j, row, width = X.d + split.targets + 1, sampled = min(X.n, <Py_ssize_t>SAMPLED_ROWS)
    cdef double[::1] counts = np.zeros(width)
    for i in range(sampled):
        row = part_start(X.n, sampled, i)
        for j in range(X.starts[row], X.starts[row + 1]):
            counts[X.columns[j]] += 1
    cdef Py_ssize_t wanted = 0
    for j in range(width):
        if j >= X.d or origin[j] != 0:
            counts[j] = sampled + 1
        wanted += counts[j] > COMMON_SHARE * sampled
    split.common = round_up(wanted, LINE)  # the next most frequent columns fill the last vector for nothing
    cdef const Py_ssize_t[::1] by_count = np.argsort(np.negative(counts), kind="stable")
    cdef int32_t* places = <int32_t*>arena.take(width, sizeof(int32_t))
    cdef Route* routes = <Route*>arena.take(width, sizeof(Route))
    cdef double* staged_origin = <double*>arena.zeros(split.common, sizeof(double))
    for i in range(width):
        j = by_count[i]
        places[j] = min(i, split.common)
        if i < split.common and j < width - 1:
            staged_origin[i] = origin[j]
    split.rare = 0
    for j in range(width):
        if places[j] == split.common:
            places[j] += split.rare
            split.rare += 1
        routes[j] = Route(min(places[j], split.common + j % LINE), places[j] >= split.common)
    split.routes = routes
    split.places = places
    split.origin = staged_origin
    split.stride = split.common + LINE


cdef inline void unpack_row(const Split* split, const double* sums, Py_ssize_t i, Py_ssize_t width,
                            double* out) noexcept nogil:
    cdef Py_ssize_t j, low, high, common = split.common
    for j in range(width):
        low = min(split.places[i], split.places[j])
        high = max(split.places[i], split.places[j])
        out[j] = sums[high * common + low if low < common else pairs_at(split, low - common) + high - common]


cdef object sparse_scatter(const Rows* X, const double* Y, Py_ssize_t targets, const double* weights,
                           const double* origin):
    """Y has `targets` columns, `weights` may be NULL, and `origin` is that of [X, Y]."""
    cdef Arena arena = Arena()
    cdef Split split = Split(X, Y, weights, NULL, NULL, NULL, targets, 0, 0, 0, max(X.d, <Py_ssize_t>ENTRIES))
    choose_places(&split, origin, arena)
    cdef Py_ssize_t part, i, n = X.n, width = X.d + targets + 1
    cdef Py_ssize_t size = round_up(pairs_at(&split, split.rare) + split.rare, 16), staged = scratch_size(&split)
    cdef double length = X.row_length + targets + 1
    cdef double row_bytes = max(length * (8 if X.single else 12), SPARE_BYTES / max(n, 1))
    cdef Py_ssize_t parts = count_parts(n, 16 * DEPTH, row_bytes, size * sizeof(double))
    cdef int threads = team_size(n * length * (length / 4 + 4), parts)
    cdef double* sums = <double*>arena.take(parts * size, sizeof(double))
    cdef double* scratch = <double*>arena.take(threads * staged, sizeof(double))
    cdef double[:, ::1] result = np.empty((width, width))
    cdef InterruptCheck interrupt = InterruptCheck()
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            memset(sums + part * size, 0, size * sizeof(double))
            if X.single:
                add_part(&split, part_start(n, parts, part), part_start(n, parts, part + 1), <const float*>X.values,
                         scratch + threadid() * staged, sums + part * size, interrupt)
            else:
                add_part(&split, part_start(n, parts, part), part_start(n, parts, part + 1), <const double*>X.values,
                         scratch + threadid() * staged, sums + part * size, interrupt)
        for i in prange(ceil_div(size, MERGED), num_threads=threads, schedule="static"):
            merge_parts(sums + size + i * MERGED, parts - 1, size, min(<Py_ssize_t>MERGED, size - i * MERGED),
                        sums + i * MERGED)
        for i in prange(width, num_threads=threads, schedule="static"):
            unpack_row(&split, sums, i, width, &result[i, 0])
    interrupt.check()
    return result.base
