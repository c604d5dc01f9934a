"""Weighted first and second moments in one pass, about an origin near the data, summed in float64."""

import numpy as np

from fastml._compiled.runtime import has_separate_adders

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t

from fastml._compiled.frames cimport Strips
from fastml._compiled.rows cimport (
    Block,
    RowSubset,
    Rows,
    block_room,
    center_directly,
    chosen,
    or_null,
    prefetch_row,
    read_block,
    view_blocks,
    within,
)
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport CACHE_LINE, VECTOR_BYTES, ceil_div, lanes, load, load_double, round_up, splat, store
from fastml._compiled.sparse_moments cimport sparse_scatter
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start
from fastml._compiled.tile cimport Ahead, by_columns, multiply
from fastml._compiled.winograd cimport Strip, add_square, balance

ctypedef fused real:  # what products are formed in
    float
    double

cdef enum:
    # Z = sqrt(w) [X - origin, Y - origin, 1] is staged in strips of columns, and Z'Z is kept as the squares of its
    # lower triangle. Three cache lines are whole tiles either way on every instruction set, and an odd number.
    SIDE_BYTES = 192
    SIDE = SIDE_BYTES // 8
    LINE = 8  # the squares on the diagonal are computed in steps of this many rows
    CACHED_STRIPS = 16  # so many, with their squares and the next rows, fit the second-level cache
    DEPTH = 128  # rows of Z staged at a time
    FLOAT32_ROWS = 32 * DEPTH  # rows whose float32 products are added together before they join the float64 sums
    LOOKAHEAD = 4
    PAIRED_STRIPS = 5  # with fewer, Winograd's products do not repay balancing the columns

cdef double SPARE_BYTES = 2e7  # even a smaller table may have as many parts as one of this size


cdef struct Table:
    Rows X
    RowSubset rows
    const double* Y
    const double* weights
    const double* origin  # of [X, Y]; with codes, one for each group
    const int32_t* codes  # or NULL
    const float* float32_origin  # NULL unless the products are float32
    Py_ssize_t targets, width, strips
    Py_ssize_t room  # the doubles before a thread's Z, for reading a block
    bint paired  # most float32 products are Winograd's
    const double* row_origin  # a number to subtract from all of each row; or NULL


cdef inline size_t side_of(const real* like) noexcept nogil:
    return SIDE_BYTES // sizeof(real)


cdef inline Py_ssize_t square_at(Py_ssize_t strips, size_t side, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where a square starts: the squares of one column of strips are consecutive."""
    return (column * (2 * strips - column - 1) // 2 + row) * side * side


cdef inline Py_ssize_t entry_at(Py_ssize_t strips, size_t side, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef size_t row = max(i, j), column = min(i, j)
    return square_at(strips, side, row // side, column // side) + row % side * side + column % side


cdef inline void center(const floating* row, const real* origin, real sqrt_weight, real* out) noexcept nogil:
    if real is double:
        store(out, splat(sqrt_weight) * (load_double(row) - load(origin)))
    elif floating is float:
        store(out, splat(sqrt_weight) * (load(row) - load(origin)))


cdef inline void stage_targets(const Table* table, Py_ssize_t source, real sqrt_weight, real* out) noexcept nogil:
    """The targets and the one, for the row of Z whose first strip is at `out`."""
    cdef Py_ssize_t v
    cdef size_t j, side = side_of(out)
    cdef real value
    for v in range(table.targets + 1):
        j = table.X.d + v
        value = table.Y[source * table.targets + v] - table.origin[j] if v < table.targets else 1
        out[j // side * side * DEPTH + j % side] = sqrt_weight * value


cdef inline void stage(const Table* table, Py_ssize_t top, RowSubset rows, const floating* X, const real* origins,
                       real* Z) noexcept nogil:
    """Write Z's rows from `top` on, as strips of columns. They are these rows of X."""
    cdef Py_ssize_t i, source, strip, v, d = table.X.d, step = lanes(Z), side = side_of(Z), whole = d // side
    cdef size_t j
    cdef const floating* row
    cdef const real* origin = origins
    cdef real* out
    cdef real sqrt_weight
    for i in range(rows.count):
        source = chosen(table.rows, top + i)
        if rows.index != NULL and top + i + LOOKAHEAD < table.rows.count:
            prefetch_row(X + chosen(rows, i + LOOKAHEAD) * d, d)
        if table.codes != NULL:
            origin = origins + table.codes[source] * d
        row = X + chosen(rows, i) * d
        out = Z + i * side
        sqrt_weight = 1 if table.weights == NULL else sqrt(table.weights[source])
        for strip in range(whole):
            for v in range(side // step):
                j = strip * side + v * step
                center(row + j, origin + j, sqrt_weight, out + strip * side * DEPTH + v * step)
        out += whole * side * (DEPTH - 1)
        for v in range(whole * side // step, d // step):
            center(row + v * step, origin + v * step, sqrt_weight, out + v * step)
        for v in range(d - d % step, d):
            out[v] = sqrt_weight * (row[v] - origin[v])
        stage_targets(table, source, sqrt_weight, Z + i * side)


cdef Ahead stage_block(const Table* table, Py_ssize_t top, Py_ssize_t count, real* Z) noexcept nogil:
    """Write `count` rows of Z from `top` on, and return what to fetch while they are multiplied."""
    cdef RowSubset rows = within(table.rows, top, count)
    cdef double* room = <double*>Z - table.room
    cdef Py_ssize_t i
    cdef Ahead ahead
    if real is double:
        if table.weights == NULL and table.codes == NULL and center_directly(
                &table.X, rows, room, table.origin, Strips(SIDE, SIDE, SIDE * DEPTH), Z, &ahead):
            for i in range(count):
                stage_targets(table, chosen(rows, i), <real>1, Z + i * SIDE)
            return ahead
    cdef Block block = read_block(&table.X, rows, room)
    if real is float:
        stage(table, top, block.rows, <const float*>block.X.values, table.float32_origin, Z)
    elif table.X.single:
        stage(table, top, block.rows, <const float*>block.X.values, table.origin, Z)
    else:
        stage(table, top, block.rows, <const double*>block.X.values, table.origin, Z)
    return block.ahead


cdef inline void shift_rows(const Table* table, Py_ssize_t top, Py_ssize_t count, real* Z) noexcept nogil:
    cdef Py_ssize_t strip, i, j, side = side_of(Z), d = table.X.d
    cdef real shift
    for strip in range(ceil_div(d, side)):
        for i in range(count):
            shift = table.row_origin[top + i]
            for j in range(min(side, d - strip * side)):
                Z[(strip * DEPTH + i) * side + j] -= shift


cdef void add_paired_squares(const Table* table, Py_ssize_t count, Py_ssize_t band, Py_ssize_t bands, float* Z,
                             Strip* strips, float* squares, Ahead* next_rows) noexcept nogil:
    """The squares below the diagonal and above the last row of them, by Winograd's products. This overwrites Z."""
    cdef Py_ssize_t row, column, side = side_of(Z), whole = table.strips - 1
    for column in range(whole):
        balance(strips + column, Z + column * side * DEPTH, count)
    for column in range(whole):
        if column % bands == band:
            for row in range(column + 1, whole):
                add_square(strips + row, strips + column, count, squares + square_at(table.strips, side, row, column),
                           next_rows)


cdef void add_dense(const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t band, Py_ssize_t bands,
                    real* Z, Strip* strips, real* squares, InterruptCheck interrupt) noexcept nogil:
    """Add rows start to stop to every `bands`-th column of squares."""
    cdef Py_ssize_t count, row, column, line, top, side = side_of(Z), width = round_up(table.width, LINE)
    cdef const real* right
    cdef real* square
    cdef bint rows_next
    cdef Ahead next_rows, next_square
    while start < stop and not interrupt.stopped():
        count = min(<Py_ssize_t>DEPTH, stop - start)
        next_rows = stage_block(table, start, count, Z)
        if table.row_origin != NULL:
            shift_rows(table, start, count, Z)
        start += count
        for column in range(table.strips):
            if column % bands != band:
                continue
            right = Z + column * side * DEPTH
            square = squares + square_at(table.strips, side, column, column)
            for line in range(min(side, width - column * side) // LINE):
                top = line * LINE
                multiply(LINE, top + LINE, count, by_columns(right + top, side), right, side, square + top * side, side,
                         True, &next_rows)
            for row in range(column + 1, table.strips):
                square += side * side
                if table.paired and row < table.strips - 1:
                    continue
                next_square = Ahead(<const char*>(square + side * side), <const char*>(square + 2 * side * side), NULL)
                # A wide table's squares outgrow the cache, and the next rows fit only once most strips are done with.
                rows_next = table.strips <= CACHED_STRIPS or (table.strips - column <= CACHED_STRIPS and row % 2)
                multiply(min(side, table.width - row * side), side, count, by_columns(Z + row * side * DEPTH, side),
                         right, side, square, side, True, &next_rows if rows_next else &next_square)
        if real is float:
            if table.paired:
                add_paired_squares(table, count, band, bands, Z, strips, squares, &next_rows)


cdef void add_dense_float32(const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t band, Py_ssize_t bands,
                            float* Z, double* squares, InterruptCheck interrupt) noexcept nogil:
    """`add_dense` with float32 products, whose sums follow the staged rows in `Z`; after them come the strips."""
    cdef Py_ssize_t column, j, strips = table.strips, side = side_of(Z)
    cdef float* recent = Z + strips * side * DEPTH
    cdef Strip* balanced = <Strip*>(recent + square_at(strips, side, strips, strips - 1))
    while start < stop:
        add_dense(table, start, min(stop, start + FLOAT32_ROWS), band, bands, Z, balanced, recent, interrupt)
        start += FLOAT32_ROWS
        for column in range(strips):
            if column % bands == band:
                for j in range(square_at(strips, side, column, column), square_at(strips, side, strips, column)):
                    squares[j] += recent[j]
                    recent[j] = 0


cdef void add_part(const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t band, Py_ssize_t bands,
                   double* Z, double* squares, InterruptCheck interrupt) noexcept nogil:
    if table.float32_origin != NULL:
        add_dense_float32(table, start, stop, band, bands, <float*>Z, squares, interrupt)
    else:
        add_dense(table, start, stop, band, bands, Z, NULL, squares, interrupt)


cdef inline void unpack_row(const double* squares, Py_ssize_t strips, size_t side, Py_ssize_t i, Py_ssize_t width,
                            double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = squares[entry_at(strips, side, i, j)]


cdef object run(Table* table, Arena arena):
    cdef bint rough = table.float32_origin != NULL
    cdef Py_ssize_t task, part, i, n = table.rows.count, width = table.X.d + table.targets + 1
    cdef Py_ssize_t side = 2 * SIDE if rough else SIDE, strips = ceil_div(width, side), square = side * side
    table.width = width
    table.strips = strips
    cdef double length = table.X.row_length + table.targets + 1
    cdef Py_ssize_t size = square_at(strips, side, strips, strips - 1)
    table.room = block_room(&table.X, DEPTH)
    table.paired = rough and strips >= PAIRED_STRIPS and VECTOR_BYTES == 64 and has_separate_adders()
    cdef Py_ssize_t balanced = table.paired * round_up(strips * sizeof(Strip), CACHE_LINE) // sizeof(double)
    cdef Py_ssize_t staged = table.room + strips * SIDE * DEPTH + rough * size // 2 + balanced
    cdef double row_bytes = max(length * (4 if table.X.single else 8), SPARE_BYTES / n)
    cdef Py_ssize_t parts = count_parts(n, 4 * DEPTH, row_bytes, size * sizeof(double))
    cdef int threads = team_size(n * length * (length / 32 + 1), parts * strips)
    cdef Py_ssize_t bands = ceil_div(threads, parts)  # when the parts are too few, threads share each one's squares
    cdef double* squares = <double*>arena.zeros(parts * size, sizeof(double))
    cdef double* Z = <double*>arena.zeros(threads * staged, sizeof(double))
    cdef double[:, ::1] result = np.empty((width, width))
    cdef InterruptCheck interrupt = InterruptCheck()
    with nogil:
        for task in prange(parts * bands, num_threads=threads, schedule="dynamic"):
            part = task // bands
            add_part(table, part_start(n, parts, part), part_start(n, parts, part + 1), task % bands, bands,
                     Z + threadid() * staged + table.room, squares + part * size, interrupt)
        for task in prange(size // square, num_threads=threads, schedule="static"):
            merge_parts(squares + size + task * square, parts - 1, size, square, squares + task * square)
        for i in prange(width, num_threads=threads, schedule="static"):
            if rough:  # a constant side needs no division
                unpack_row(squares, strips, 2 * SIDE, i, width, &result[i, 0])
            else:
                unpack_row(squares, strips, SIDE, i, width, &result[i, 0])
    interrupt.check()
    return result.base


def scatter(X, const double[:, ::1] Y, const double[::1] weights, const floating[::1] origin,
            const double[::1] target_origin, bint rough=False):
    """Z' diag(weights) Z for Z = [X - origin, Y - target_origin, 1]. X and Y may have no columns.

    With `rough`, a dense float32 X is multiplied in float32, which is twice as fast.
    """
    cdef Arena arena = Arena()
    cdef Table table
    view_blocks(&table.X, X, arena.blocks)
    cdef const double[::1] origins = np.concatenate([origin, target_origin], dtype=float)
    if (len(Y) != table.X.n or len(origin) != table.X.d or len(target_origin) != Y.shape[1]
            or table.X.single != (sizeof(floating) == 4)
            or (weights is not None and len(weights) != table.X.n)):
        raise ValueError("the targets, weights and origin must match X")
    table = Table(table.X, RowSubset(NULL, 0, table.X.n), NULL, or_null(weights), or_null(origins), NULL, NULL,
                  Y.shape[1], 0, 0, 0, False, NULL)
    if table.targets:
        table.Y = &Y[0, 0]
    if table.X.columns != NULL:
        return sparse_scatter(&table.X, table.Y, table.targets, table.weights, table.origin)
    if rough and table.X.single:
        table.float32_origin = <const float*>or_null(origin)
    return run(&table, arena)


def scatter_within(X, const Py_ssize_t[::1] rows, const double[::1] weights, const int32_t[::1] codes,
                   const double[:, ::1] centers):
    """The sum of weights[i] g g' for g = X[i] - centers[codes[i]], over these rows (or all) of a dense X."""
    cdef Arena arena = Arena()
    cdef Table table
    view_blocks(&table.X, X, arena.blocks)
    if (table.X.columns != NULL or len(codes) != table.X.n or centers.shape[1] != table.X.d
            or (weights is not None and len(weights) != table.X.n)):
        raise ValueError("X must be dense, and match the weights, codes and centres")
    table = Table(table.X, RowSubset(NULL, 0, table.X.n), NULL, or_null(weights), &centers[0, 0], &codes[0], NULL,
                  0, 0, 0, 0, False, NULL)
    if rows is not None:
        table.rows = RowSubset(&rows[0], 0, len(rows))
    return run(&table, arena)[:table.X.d, :table.X.d]


def row_gram(transposed, const double[::1] origin):
    """Z Z' for Z = X - origin, given the transpose of a dense X."""
    cdef Arena arena = Arena()
    cdef Table table
    view_blocks(&table.X, transposed, arena.blocks)
    if table.X.columns != NULL or len(origin) != table.X.n:
        raise ValueError("X must be dense, and match the origin")
    table = Table(table.X, RowSubset(NULL, 0, table.X.n), NULL, NULL, <double*>arena.zeros(table.X.d, sizeof(double)),
                  NULL, NULL, 0, 0, 0, 0, False, or_null(origin))
    return run(&table, arena)[:table.X.d, :table.X.d]
