"""Dense rows, centred a block at a time, times a few directions; and FastICA's sums of a contrast function."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid

from fastml._compiled.enums cimport Contrast
from fastml._compiled.rows cimport Block, RowSubset, Rows, block_room, or_null, read_block, stage_rows, view_blocks
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    Vec,
    ceil_div,
    exponential,
    hyperbolic_tangent,
    lanes,
    load,
    padded,
    round_up,
    splat,
    store,
    stride_of,
)
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start
from fastml._compiled.tile cimport by_columns, by_rows, multiply

cdef enum:
    BLOCK = 48  # rows at a time: whole tiles


cdef struct Projection:
    Rows X
    const void* origin
    const void* directions  # (d, k_stride)
    Py_ssize_t k, stride, k_stride
    Py_ssize_t room, staged  # in one thread's scratch: the centred block, its scores and a spare row; then room to read


cdef int prepare(Projection* work, X, const floating[::1] origin, const floating[:, ::1] W, Arena arena) except -1:
    view_blocks(&work.X, X, arena.blocks)
    if work.X.columns != NULL or work.X.single != (sizeof(floating) == 4) or not len(origin) == len(W) == work.X.d:
        raise ValueError("X must be dense, and match the origin and the directions")
    cdef Py_ssize_t j, c, d = work.X.d
    work.k = W.shape[1]
    work.stride = stride_of(&origin[0], d)
    work.k_stride = stride_of(&origin[0], W.shape[1])
    work.room = round_up(min(<Py_ssize_t>BLOCK, work.X.n) * (work.stride + work.k_stride) + BLOCK, 16)
    work.staged = work.room + block_room(&work.X, BLOCK) * (sizeof(double) // sizeof(floating))
    cdef floating* center = <floating*>arena.zeros(work.stride + d * work.k_stride, sizeof(floating))
    for j in range(d):
        center[j] = origin[j]
        for c in range(work.k):
            center[work.stride + j * work.k_stride + c] = W[j, c]
    work.origin = center
    work.directions = center + work.stride
    return 0


cdef floating* score_rows(const Projection* work, Py_ssize_t top, Py_ssize_t count, floating* block) noexcept nogil:
    """Stage the rows in `block`, and return their scores, which follow them."""
    cdef floating* scores = block + count * work.stride
    cdef Block read = read_block(&work.X, RowSubset(NULL, top, count), block + work.room)
    stage_rows(&read.X, read.rows, <const floating*>work.origin, block, work.stride, scores + count * work.k_stride)
    multiply(count, work.k, work.X.d, by_rows(block, work.stride), <const floating*>work.directions, work.k_stride,
             scores, work.k_stride, False, &read.ahead)
    return scores


cdef void project_block(const Projection* work, Py_ssize_t top, const floating* shift, floating* block,
                        floating* out) noexcept nogil:
    cdef Py_ssize_t i, c, k = work.k, count = min(<Py_ssize_t>BLOCK, work.X.n - top)
    cdef const floating* scores = score_rows(work, top, count, block)
    for i in range(count):
        for c in range(k):
            out[(top + i) * k + c] = scores[i * work.k_stride + c] + shift[c]


def project(X, const floating[::1] origin, const floating[:, ::1] W, const floating[::1] shift):
    """(X - origin) W + shift, for W of shape (d, k)."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Projection work
    prepare(&work, X, origin, W, arena)
    if len(shift) != work.k:
        raise ValueError("the shift must match the directions")
    cdef Py_ssize_t block, blocks = ceil_div(work.X.n, BLOCK)
    cdef int threads = team_size(work.X.n * work.X.d * (8.0 + work.k) / (2 * lanes(&origin[0])), blocks)
    cdef floating* scratch = <floating*>arena.take(threads * work.staged, sizeof(floating))
    cdef floating[:, ::1] out = np.empty((work.X.n, work.k), X.dtype)
    for block in prange(blocks, nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            project_block(&work, block * BLOCK, &shift[0], scratch + threadid() * work.staged, &out[0, 0])
    interrupt.check()
    return out.base


cdef inline Vec[floating] differentiate(Contrast contrast, floating alpha, Vec[floating] y,
                                        Vec[floating]* curvature) noexcept nogil:
    """The contrast's slope at y; its second derivative goes to `curvature`."""
    cdef Vec[floating] value, one = splat(<floating>1)
    if contrast == Contrast.LOG_COSH:
        value = hyperbolic_tangent(splat(alpha) * y)
        curvature[0] = splat(alpha) * (one - value * value)
        return value
    if contrast == Contrast.GAUSSIAN:
        value = exponential(splat(<floating>-0.5) * y * y)
        curvature[0] = (one - y * y) * value
        return y * value
    curvature[0] = one if contrast == Contrast.SQUARE else splat(<floating>3) * y * y
    return y if contrast == Contrast.SQUARE else y * y * y


cdef void add_part(const Projection* work, Py_ssize_t top, Py_ssize_t stop, const double* weights, Contrast contrast,
                   floating alpha, floating* block, double* sums, InterruptCheck interrupt) noexcept nogil:
    """`sums` is (k, stride) products, then k slopes and k second derivatives. `block` has room for as many."""
    cdef Py_ssize_t i, v, count, step = lanes(block), width = padded(block, work.k), size = work.k * work.stride
    cdef floating* found = block + work.staged
    cdef floating* scores
    cdef floating* score
    cdef Vec[floating] weight, slope, curvature, slopes, curvatures
    while top < stop and not interrupt.stopped():
        count = min(<Py_ssize_t>BLOCK, stop - top)
        scores = score_rows(work, top, count, block)
        for v in range(width // step):
            slopes = curvatures = splat(<floating>0)
            for i in range(count):
                score = scores + i * work.k_stride + v * step
                weight = splat(<floating>(1 if weights == NULL else weights[top + i]))
                slope = weight * differentiate(contrast, alpha, load(score), &curvature)
                slopes = slopes + slope
                curvatures = curvatures + weight * curvature
                store(score, slope)
            store(found + size + v * step, slopes)
            store(found + size + width + v * step, curvatures)
        multiply(work.k, work.X.d, count, by_columns(scores, work.k_stride), block, work.stride, found, work.stride,
                 False, NULL)
        for i in range(size + 2 * width):
            sums[i] += found[i]
        top += count


def contrast_sums(X, const double[::1] weights, const floating[::1] origin, const floating[:, ::1] W, int contrast,
                  double alpha):
    """With Y = (X - origin) W and g the contrast's slope: the weighted g(Y)' (X - origin), sum g(Y) and sum g'(Y)."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Projection work
    prepare(&work, X, origin, W, arena)
    if weights is not None and len(weights) != work.X.n:
        raise ValueError("the weights must match X")
    cdef const double* weight = or_null(weights)
    cdef Py_ssize_t part, n = work.X.n, k = work.k, width = padded(&origin[0], k), products = k * work.stride
    cdef Py_ssize_t size = round_up(products + 2 * width, 16), staged = work.staged + size
    cdef Py_ssize_t parts = count_parts(n, 4 * BLOCK, work.X.d * sizeof(double), size * sizeof(double))
    cdef int threads = team_size(n * (16.0 + work.X.d) * (4 + k) / lanes(&origin[0]), parts)
    cdef floating* scratch = <floating*>arena.zeros(threads * staged, sizeof(floating))
    cdef double* summaries = <double*>arena.zeros(parts * size, sizeof(double))
    cdef double[::1] merged = np.zeros(size)
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            add_part(&work, part_start(n, parts, part), part_start(n, parts, part + 1), weight, <Contrast>contrast,
                     <floating>alpha, scratch + threadid() * staged, summaries + part * size, interrupt)
        merge_parts(summaries, parts, size, size, &merged[0])
    interrupt.check()
    sums = merged.base
    return sums[:products].reshape(k, -1)[:, :work.X.d], sums[products:][:k], sums[products + width:][:k]
