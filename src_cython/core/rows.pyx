"""The rows of a dense matrix, a sparse one or a frame, so that kernels need not know which they were given."""

import numpy as np

cimport cython
from cython cimport floating
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._compiled.frames cimport Strips, cast_rows, cast_stretch, cast_strips, frame_ahead, view_frame
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    ceil_div,
    dot,
    lanes,
    load,
    load_double,
    load_first,
    padded,
    round_up,
    splat,
    store,
    total,
    transpose,
)
from fastml._compiled.tile cimport Ahead

cdef enum:
    ORIGIN_SAMPLE = 27  # a median of medians of medians of three
    PREFETCH_ROWS = 4


@cython.boundscheck(False)  # a sparse matrix may store nothing
cdef int view_rows(Rows* rows, object X, const floating* like, list keep) except -1:
    """Point `rows` at an array or a CSR matrix from the input layer. `keep` holds any converted index arrays."""
    cdef const floating[:, ::1] dense
    cdef const floating[::1] values
    cdef const int32_t[::1] columns
    cdef const Py_ssize_t[::1] starts
    if isinstance(X, np.ndarray):
        dense = X
        rows[0] = Rows(&dense[0, 0], NULL, NULL, dense.shape[0], dense.shape[1], dense.shape[1], sizeof(floating) == 4,
                       NULL)
        return 0
    keep += [X.indices.astype(np.int32, copy=False), X.indptr.astype(np.intp, copy=False)]
    values = X.data
    columns = keep[len(keep) - 2]
    starts = keep[len(keep) - 1]
    rows[0] = Rows(&values[0], &columns[0], &starts[0], X.shape[0], X.shape[1], X.nnz / max(1, X.shape[0]),
                   sizeof(floating) == 4, NULL)
    return 0


cdef int view_any_rows(Rows* rows, object X, list keep) except -1:
    """For a kernel that computes in float64 whatever X holds, and so has no argument of X's type."""
    if X.dtype == np.float32:
        return view_rows(rows, X, <const float*>NULL, keep)
    return view_rows(rows, X, <const double*>NULL, keep)


cdef int view_blocks(Rows* rows, object X, list keep) except -1:
    """For a kernel that reads only through `read_block` or `read_columns`, and so takes a frame too."""
    if isinstance(X, np.ndarray) or hasattr(X, "indptr"):
        return view_any_rows(rows, X, keep)
    rows[0] = Rows(NULL, NULL, NULL, X.shape[0], X.shape[1], X.shape[1], X.dtype == np.float32, view_frame(X, keep))
    return 0


cdef inline Py_ssize_t chain_room(const Rows* X) noexcept nogil:
    return round_up(X.d * ceil_div(sizeof(Ahead), sizeof(double)), MOST_LANES)


cdef Py_ssize_t block_room(const Rows* X, Py_ssize_t count) noexcept nogil:
    """The doubles, in whole cache lines, that `read_block` needs for up to `count` rows."""
    return 0 if X.frame == NULL else chain_room(X) + round_up(min(count, X.n) * X.d, MOST_LANES)


cdef Block read_block(const Rows* X, RowSubset subset, void* room) noexcept nogil:
    """The chosen rows where they lie; or those of a frame, cast and in C order, in `room`."""
    cdef Ahead ahead = Ahead(NULL, NULL, NULL)
    cdef Py_ssize_t stop = subset.first + subset.count, row_bytes = X.d * (4 if X.single else 8)
    cdef const char* following
    if X.frame == NULL:
        if X.columns == NULL and subset.index == NULL:
            following = <const char*>X.values + stop * row_bytes
            ahead = Ahead(following, following + min(subset.count, X.n - stop) * row_bytes, NULL)
        return Block(X[0], subset, ahead)
    cdef double* values = <double*>room + chain_room(X)
    if X.single:
        cast_rows(X.frame, subset.index, subset.first, subset.count, <float*>values)
    else:
        cast_rows(X.frame, subset.index, subset.first, subset.count, values)
    if subset.index == NULL:
        ahead = frame_ahead(X.frame, subset.first, subset.count, <Ahead*>room)
    return Block(Rows(values, NULL, NULL, subset.count, X.d, X.d, X.single, NULL), RowSubset(NULL, 0, subset.count),
                 ahead)


cdef bint center_directly(const Rows* X, RowSubset subset, void* room, const double* origin, Strips strips, double* out,
                          Ahead* ahead) noexcept nogil:
    """Write the chosen rows less the origin as strips, if that saves the copy that `read_block` would make."""
    if X.frame == NULL or X.frame.across or subset.index != NULL:
        return False
    cast_strips(X.frame, NULL, subset.first, subset.count, strips, origin, out)
    ahead[0] = frame_ahead(X.frame, subset.first, subset.count, <Ahead*>room)
    return True


cdef inline void transpose_rows(const Rows* X, Py_ssize_t top, Py_ssize_t count, double* columns, Py_ssize_t stride,
                                const floating* values) noexcept nogil:
    cdef Vec[double] square[MOST_LANES]
    cdef Py_ssize_t i, j, lane, d = X.d, step = lanes(columns)
    if X.columns != NULL:
        memset(columns, 0, d * stride * sizeof(double))
        for i in range(count):
            for j in range(X.starts[top + i], X.starts[top + i + 1]):
                columns[X.columns[j] * stride + i] = values[j]
        return
    values += top * d
    for i in range(count // step):
        for j in range(d // step):
            for lane in range(step):
                square[lane] = load_double(values + (i * step + lane) * d + j * step)
            transpose(&square[0])
            for lane in range(step):
                store(columns + (j * step + lane) * stride + i * step, square[lane])
    for j in range(d):
        for i in range(count - count % step if j < d - d % step else 0, count):
            columns[j * stride + i] = values[i * d + j]


cdef void read_columns(const Rows* X, Py_ssize_t top, Py_ssize_t count, double* columns,
                       Py_ssize_t stride) noexcept nogil:
    """columns[j, i] = X[top + i, j]. Spare lanes keep whatever they held."""
    cdef Py_ssize_t j
    if X.frame != NULL:
        for j in range(X.d):
            cast_stretch(X.frame.columns + j, top, count, columns + j * stride)
    elif X.single:
        transpose_rows(X, top, count, columns, stride, <const float*>X.values)
    else:
        transpose_rows(X, top, count, columns, stride, <const double*>X.values)


cdef inline floating median(floating a, floating b, floating c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef void find_origin(const Rows* X, RowSubset subset, floating* origin) noexcept nogil:
    """A point near the centre of the chosen rows, to subtract before any product of rows; zero for a sparse matrix.

    Each coordinate is a median of a few spaced rows. Unlike a mean it needs no pass and ignores outliers, and as it is
    one of the column's own values, a constant column becomes exactly zero.
    """
    cdef const floating* sample[ORIGIN_SAMPLE]
    cdef floating nine[9]
    cdef Py_ssize_t i, j
    memset(origin, 0, padded(origin, X.d) * sizeof(floating))
    if X.columns != NULL or subset.count == 0:
        return
    for i in range(ORIGIN_SAMPLE):
        sample[i] = <const floating*>X.values + X.d * chosen(subset, subset.count * (2 * i + 1) // (2 * ORIGIN_SAMPLE))
    for j in range(X.d):
        for i in range(9):
            nine[i] = median(<floating>sample[i][j], sample[i + 9][j], sample[i + 18][j])
        for i in range(3):
            nine[i] = median(nine[i], nine[i + 3], nine[i + 6])
        origin[j] = median(nine[0], nine[1], nine[2])


cdef void stage_rows(const Rows* X, RowSubset subset, const floating* origin, floating* out, Py_ssize_t stride,
                     floating* norms) noexcept nogil:
    """Copy the chosen rows, less the origin, to padded rows of `out`, and give their squared norms.

    Sparse rows stay where they are: only their norms are found.
    """
    cdef const floating* values = <const floating*>X.values
    cdef const floating* row
    cdef Py_ssize_t i, j, source, d = X.d, step = lanes(out), whole = d // step
    cdef Vec[floating] value, squares
    for i in range(subset.count):
        source = chosen(subset, i)
        if X.columns != NULL:
            row = values + X.starts[source]
            norms[i] = dot(row, row, X.starts[source + 1] - X.starts[source])
            continue
        if subset.index != NULL and i + PREFETCH_ROWS < subset.count:
            prefetch_row(values + chosen(subset, i + PREFETCH_ROWS) * d, d)
        row = values + source * d
        squares = splat(<floating>0)
        for j in range(whole):
            value = load(row + j * step) - load(origin + j * step)
            squares = squares + value * value
            store(out + i * stride + j * step, value)
        if whole * step < d:
            value = load_first(row + whole * step, d - whole * step) - load(origin + whole * step)
            squares = squares + value * value
            store(out + i * stride + whole * step, value)
        norms[i] = total(squares)


cdef inline Vec[floating] pack_square(Py_ssize_t most, const floating** starts, Py_ssize_t first, Py_ssize_t count,
                                      const floating* origin, floating* packed, Py_ssize_t stride,
                                      Vec[floating] squares) noexcept nogil:
    """`count` columns from `first` on. `most` is a constant that bounds it, so that unused shuffles are dropped."""
    cdef Vec[floating] square[MOST_LANES]
    cdef Vec[floating] column
    cdef Py_ssize_t i, step = lanes(packed)
    for i in range(step):
        square[i] = load(starts[i] + first) if count == step else load_first(starts[i] + first, count)
    transpose(&square[0])
    for i in range(most):
        if i < count:
            column = square[i] - splat(<floating>origin[first + i])
            squares = squares + column * column
            store(packed + (first + i) * stride, column)
    return squares


cdef void pack_lanes(const Rows* X, RowSubset subset, const floating* origin, floating* packed, Py_ssize_t stride,
                     floating* norms) noexcept nogil:
    """Lay dense rows across the lanes: packed[j, i] = X[i, j] - origin[j], with each row's squared norm.

    The last row fills any spare lanes.
    """
    cdef const floating* starts[MOST_LANES]
    cdef const floating* values = <const floating*>X.values
    cdef floating* out
    cdef Vec[floating] squares
    cdef Py_ssize_t group, i, d = X.d, step = lanes(packed), rest = d % step
    for group in range(ceil_div(subset.count, step)):
        if subset.index != NULL and (group + 1) * step <= subset.count:
            for i in range(step):
                starts[i] = values + subset.index[subset.first + group * step + i] * d
        else:
            for i in range(step):
                starts[i] = values + chosen(subset, min(group * step + i, subset.count - 1)) * d
        squares = splat(<floating>0)
        out = packed + group * step
        for i in range(d // step):
            squares = pack_square(step, &starts[0], i * step, step, origin, out, stride, squares)
        if 4 * rest > step:
            squares = pack_square(step, &starts[0], d - rest, rest, origin, out, stride, squares)
        elif rest:
            squares = pack_square(step // 4, &starts[0], d - rest, rest, origin, out, stride, squares)
        store(norms + group * step, squares)


cdef void read_row(const Rows* X, Py_ssize_t row, double* out, const floating* like) noexcept nogil:
    """One row, dense and in float64."""
    cdef const floating* values = <const floating*>X.values
    cdef Py_ssize_t j
    if X.columns == NULL:
        for j in range(X.d):
            out[j] = values[row * X.d + j]
        return
    memset(out, 0, X.d * sizeof(double))
    for j in range(X.starts[row], X.starts[row + 1]):
        out[X.columns[j]] = values[j]


cdef double sparse_distance(const Rows* X, Py_ssize_t row, const floating* point, double norm) noexcept nogil:
    """|X[row] - point|^2 for a sparse X, given `norm`, which is |point|^2."""
    cdef Py_ssize_t entry, j, start = 0
    cdef double gap, stored = 0, absent = norm
    for entry in range(X.starts[row], X.starts[row + 1]):
        gap = point[X.columns[entry]]
        absent -= gap * gap
        gap -= (<const floating*>X.values)[entry]
        stored += gap * gap
    if stored + absent > norm / 16:
        return stored + absent
    # The subtraction cancelled, so visit the columns that the row lacks.
    for entry in range(X.starts[row], X.starts[row + 1]):
        j = X.columns[entry]
        if j > start:
            stored += dot(point + start, point + start, j - start)
        start = j + 1
    return stored + dot(point + start, point + start, X.d - start)


cdef inline void sparse_strip(int vectors, const Rows* X, Py_ssize_t row, const int32_t* slots, const floating* B,
                              Py_ssize_t b_stride, floating* out) noexcept nogil:
    cdef Vec[floating] sums[8]
    cdef Vec[floating] value
    cdef const floating* right
    cdef Py_ssize_t entry, j, step = lanes(B)
    for j in range(vectors):
        sums[j] = splat(<floating>0)
    for entry in range(X.starts[row], X.starts[row + 1]):
        value = splat(<floating>(<const floating*>X.values)[entry])
        right = B + b_stride * (X.columns[entry] if slots == NULL else slots[X.columns[entry]])
        for j in range(vectors):
            sums[j] = sums[j] + value * load(right + j * step)
    for j in range(vectors):
        store(out + j * step, sums[j])


cdef void sparse_product(const Rows* X, RowSubset subset, const int32_t* slots, const floating* B, Py_ssize_t b_stride,
                         Py_ssize_t n, floating* C, Py_ssize_t c_stride) noexcept nogil:
    """C = X[subset] B for a sparse X, where column j of X meets row slots[j] of B, or row j without slots."""
    cdef Py_ssize_t i, width, first = 0, step = lanes(B), vectors = ceil_div(n, step)
    cdef const floating* b
    cdef floating* c
    while first < vectors:
        width = 8
        while width > vectors - first:
            width //= 2
        for i in range(subset.count):
            b = B + first * step
            c = C + i * c_stride + first * step
            if width == 8:
                sparse_strip(8, X, chosen(subset, i), slots, b, b_stride, c)
            elif width == 4:
                sparse_strip(4, X, chosen(subset, i), slots, b, b_stride, c)
            elif width == 2:
                sparse_strip(2, X, chosen(subset, i), slots, b, b_stride, c)
            else:
                sparse_strip(1, X, chosen(subset, i), slots, b, b_stride, c)
        first += width
