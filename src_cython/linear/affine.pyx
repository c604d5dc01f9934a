"""The scores of a fitted linear model, summed in float64 whatever X holds, in the one pass that also checks X."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.string cimport memset

from fastml._compiled.answers cimport Answers, make_answers, write_answers
from fastml._compiled.columns cimport stretch_is_finite
from fastml._compiled.enums cimport Answer
from fastml._compiled.frames cimport Chunk, Column, cast_stretch, transpose_block
from fastml._compiled.rows cimport Block, RowSubset, Rows, block_room, read_block, view_blocks
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    TILE_VECTORS,
    Vec,
    add_scaled,
    ceil_div,
    lanes,
    load,
    load_double,
    load_first,
    padded,
    prefetch,
    round_up,
    splat,
    store,
    stride_of,
    total,
)

cdef enum:
    TILE_ROWS = 4  # with TILE_VECTORS outputs, their sums and operands fill the registers
    MOST_SUMS = 16
    SHORT = 6  # columns up to which a row is summed value by value
    BLOCK = 128  # rows whose scores are found, and then written out, together
    LONG_BLOCK = 2048  # the same, where a frame's columns are added up as they lie: memory serves long runs faster
    STREAMS = 4  # columns that are read side by side
    MANY_BLOCKS = 16  # with more, a part is whole blocks, which read a frame's columns in longer runs
    PART_CYCLES = 1 << 16  # enough work to amortise an interrupt check and the scheduling of a part
    PAGE = 4096  # bytes, at the end of which the hardware's own prefetching stops


cdef struct Model:
    Rows X
    const double* W  # (k, d)
    const double* by_column  # W transposed, (d, stride); or NULL
    const double* intercepts
    Py_ssize_t k, stride  # `stride` is that of a block's scores
    Answers answers
    Py_ssize_t block  # rows: BLOCK, or LONG_BLOCK to go by a frame's columns
    Py_ssize_t line  # from one class's scores to the next's
    Py_ssize_t by_class, room  # where a thread's scratch has the scores class by class, and the room for a block


cdef inline Vec[double] load_tail(const floating* values, Py_ssize_t count) noexcept nogil:
    """Fewer values than a vector holds, widened, and then zeros."""
    cdef floating spare[MOST_LANES]
    store(&spare[0], load_first(values, count))
    return load_double(&spare[0])


cdef inline void dot_tile(int rows, int outputs, const floating* X, const double* W, Py_ssize_t d, double* scores,
                          Py_ssize_t stride) noexcept nogil:
    """Rows of X against rows of W. Neither is packed, so a single row costs no more than its products."""
    cdef Vec[double] sums[MOST_SUMS]
    cdef Vec[double] values
    cdef Py_ssize_t i, c, j = 0, step = lanes(W), ahead = max(rows * d, <Py_ssize_t>(PAGE // sizeof(floating)))
    for i in range(rows * outputs):
        sums[i] = splat(0.0)
    while j + step <= d:
        for i in range(rows):
            prefetch(X + i * d + j + ahead)
            values = load_double(X + i * d + j)
            for c in range(outputs):
                sums[i * outputs + c] = sums[i * outputs + c] + values * load(W + c * d + j)
        j += step
    if j < d:
        for i in range(rows):
            values = load_tail(X + i * d + j, d - j)
            for c in range(outputs):
                sums[i * outputs + c] = sums[i * outputs + c] + values * load_first(W + c * d + j, d - j)
    for i in range(rows):
        for c in range(outputs):
            scores[i * stride + c] = total(sums[i * outputs + c])


cdef inline void dot_rows(int outputs, Py_ssize_t count, const floating* X, const double* W, Py_ssize_t d,
                          double* scores, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, tiles = count // TILE_ROWS
    for i in range(tiles):
        dot_tile(TILE_ROWS, outputs, X + i * TILE_ROWS * d, W, d, scores + i * TILE_ROWS * stride, stride)
    for i in range(tiles * TILE_ROWS, count):
        dot_tile(1, outputs, X + i * d, W, d, scores + i * stride, stride)


cdef inline void dot_short_rows(int d, const Model* model, Py_ssize_t count, const floating* X,
                                double* scores) noexcept nogil:
    """Rows so short that adding up a vector's lanes would cost more than their products."""
    cdef Py_ssize_t i, j, c, stride = model.stride
    cdef double weights[SHORT]
    cdef double score
    for c in range(model.k):
        for j in range(d):
            weights[j] = model.W[c * d + j]
        for i in range(count):
            score = 0
            for j in range(d):
                score += X[i * d + j] * weights[j]
            scores[i * stride + c] = score


cdef void dense_products(const Model* model, Py_ssize_t count, const floating* X, double* scores) noexcept nogil:
    cdef Py_ssize_t c = 0, d = model.X.d
    cdef int length
    for length in range(1, SHORT + 1):  # unrolled, so that each length is a constant
        if d == length:
            dot_short_rows(length, model, count, X, scores)
            return
    while c + TILE_VECTORS <= model.k:
        dot_rows(TILE_VECTORS, count, X, model.W + c * d, d, scores + c, model.stride)
        c += TILE_VECTORS
    if c + 2 <= model.k:
        dot_rows(2, count, X, model.W + c * d, d, scores + c, model.stride)
        c += 2
    if c < model.k:
        dot_rows(1, count, X, model.W + c * d, d, scores + c, model.stride)


cdef void sparse_products(const Model* model, Py_ssize_t row, const floating* X, double* scores) noexcept nogil:
    cdef Py_ssize_t c, entry, first = model.X.starts[row], last = model.X.starts[row + 1], stride = model.stride
    cdef double score
    if model.by_column != NULL:
        memset(scores, 0, stride * sizeof(double))
        for entry in range(first, last):
            add_scaled(scores, <double>X[entry], model.by_column + model.X.columns[entry] * stride, stride)
        return
    for c in range(model.k):
        score = 0
        for entry in range(first, last):
            score += X[entry] * model.W[c * model.X.d + model.X.columns[entry]]
        scores[c] = score


cdef inline void add_intercepts(const Model* model, Py_ssize_t count, const double* scores,
                                floating* out) noexcept nogil:
    cdef Py_ssize_t i, c, k = model.k, stride = model.stride
    cdef double intercept = model.intercepts[0]
    if k == 1:
        for i in range(count):
            out[i] = <floating>(scores[i] + intercept)
    else:
        for i in range(count):
            for c in range(k):
                out[i * k + c] = <floating>(scores[i * stride + c] + model.intercepts[c])


cdef void write_block(const Model* model, Py_ssize_t top, Py_ssize_t count, double* scores) noexcept nogil:
    """Plain scores go straight out. Any other answer wants the rows across the lanes."""
    cdef Py_ssize_t i, c, k = model.k
    cdef double* by_class = scores + model.by_class
    cdef double intercept
    if model.answers.kind == Answer.SCORES:
        if model.answers.single:
            add_intercepts(model, count, scores, <float*>model.answers.out + top * k)
        else:
            add_intercepts(model, count, scores, <double*>model.answers.out + top * k)
        return
    if k == 1:
        add_intercepts(model, count, scores, by_class)
    else:
        transpose_block(scores, model.stride, count, k, by_class, model.line)
        for c in range(k):
            intercept = model.intercepts[c]
            for i in range(count):
                by_class[c * model.line + i] += intercept
    write_answers(&model.answers, by_class, model.line, top, count)


cdef void block_products(const Model* model, RowSubset rows, const floating* X, double* scores) noexcept nogil:
    cdef Py_ssize_t i
    if model.X.columns == NULL:
        dense_products(model, rows.count, X + rows.first * model.X.d, scores)
    else:
        for i in range(rows.count):
            sparse_products(model, rows.first + i, X, scores + i * model.stride)


cdef inline const double* column_run(const Column* column, Py_ssize_t top, Py_ssize_t count,
                                     double* spare) noexcept nogil:
    """Some rows of a column: where they lie if they need no cast, and otherwise in `spare`."""
    cdef const Chunk* chunk = column.chunks
    if (top + count <= chunk.stop and chunk.kind == b"f" and chunk.size == chunk.stride == sizeof(double)
            and chunk.missing == NULL):
        return <const double*>chunk.values + top
    cast_stretch(column, top, count, spare)
    return spare


cdef void column_products(const Model* model, Py_ssize_t top, Py_ssize_t count, double* scores,
                          double* spare) noexcept nogil:
    """One output is a weighted sum of a frame's columns, which needs no transposing."""
    cdef const double* runs[STREAMS]
    cdef double weights[STREAMS]
    cdef double score
    cdef Py_ssize_t i, j, left = 0, d = model.X.d
    memset(scores, 0, count * sizeof(double))
    while left + STREAMS <= d:
        for j in range(STREAMS):
            runs[j] = column_run(model.X.frame.columns + left + j, top, count, spare + j * LONG_BLOCK)
            weights[j] = model.W[left + j]
        for i in range(count):  # the compiler vectorises this loop
            score = scores[i]
            for j in range(STREAMS):
                score += weights[j] * runs[j][i]
            scores[i] = score
        left += STREAMS
    for j in range(left, d):
        runs[0] = column_run(model.X.frame.columns + j, top, count, spare)
        weights[0] = model.W[j]
        for i in range(count):
            scores[i] += weights[0] * runs[0][i]


cdef bint score_rows(const Model* model, Py_ssize_t top, Py_ssize_t stop, double* scores) noexcept nogil:
    """It says whether all the products were finite."""
    cdef Py_ssize_t count
    cdef Block block
    cdef bint finite = True
    while top < stop:
        count = min(model.block, stop - top)
        if model.block == LONG_BLOCK:
            column_products(model, top, count, scores, scores + model.room)
        else:
            block = read_block(&model.X, RowSubset(NULL, top, count), scores + model.room)
            if model.X.single:
                block_products(model, block.rows, <const float*>block.X.values, scores)
            else:
                block_products(model, block.rows, <const double*>block.X.values, scores)
        finite &= stretch_is_finite(scores, count * model.stride)
        write_block(model, top, count, scores)
        top += count
    return finite


cdef int transpose_coefficients(Model* model, Arena arena) except -1:
    """Put the coefficients that one stored entry needs side by side."""
    cdef Py_ssize_t j, c, d = model.X.d
    model.stride = padded(model.W, model.k)
    cdef double* by_column = <double*>arena.zeros(d * model.stride, sizeof(double))
    for j in range(d):
        for c in range(model.k):
            by_column[j * model.stride + c] = model.W[c * d + j]
    model.by_column = by_column
    return 0


def scores(X, const double[:, ::1] W, const double[::1] intercepts, bint single, int kind=0):
    """This kind of answer to the scores X W' + intercepts, in float32 if `single`; and whether X W' is finite.

    NaN or infinity in a row propagates to its products, even with zero, so a finite result shows that X is finite.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Model model
    view_blocks(&model.X, X, arena.blocks)
    cdef Py_ssize_t part, n = model.X.n, k = W.shape[0], nonfinite = 0
    if W.shape[1] != model.X.d or intercepts.shape[0] != k or k == 0:
        raise ValueError("the coefficients must match X's columns and the intercepts")
    out = make_answers(&model.answers, kind, n, k, single)
    cdef bint by_columns = k == 1 and model.X.frame != NULL and not model.X.frame.across
    cdef Py_ssize_t block = LONG_BLOCK if by_columns else BLOCK
    model = Model(model.X, &W[0, 0], NULL, &intercepts[0], k, k, model.answers, block, 0, 0, 0)
    cdef bint sparse = model.X.columns != NULL
    if sparse and k > 2 and n * model.X.row_length > model.X.d:  # fewer entries would not repay it
        transpose_coefficients(&model, arena)

    model.line = stride_of(model.W, min(block, n))
    model.by_class = padded(model.W, min(block, n) * model.stride)
    model.room = model.by_class + (model.answers.kind != Answer.SCORES) * (k + 1) * model.line
    cdef double row_cycles = model.X.row_length * (2.0 if sparse else 0.25) * (1 + k / 4.0) + 4 * k
    cdef Py_ssize_t length = TILE_ROWS * max(TILE_ROWS, <Py_ssize_t>(PART_CYCLES / (TILE_ROWS * row_cycles)))
    if length > BLOCK or n > MANY_BLOCKS * BLOCK:
        length = round_up(length, block)
    cdef Py_ssize_t parts = ceil_div(n, length), staged = model.room
    staged += STREAMS * LONG_BLOCK if by_columns else block_room(&model.X, BLOCK)
    if parts > 1:  # so that fetching beyond its own block takes no lines from the next thread
        staged += 2 * PAGE // sizeof(double)
    cdef int threads = team_size(n * row_cycles, parts)
    cdef double* scratch = <double*>arena.zeros(threads * staged, sizeof(double))
    if parts == 1:  # too brief to repay opening a parallel region
        return out, score_rows(&model, 0, n, scratch)
    for part in prange(parts, nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            nonfinite += not score_rows(&model, part * length, min(n, (part + 1) * length),
                                        scratch + threadid() * staged)
    interrupt.check()
    return out, nonfinite == 0
