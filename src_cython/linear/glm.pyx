"""The passes of a linear model: scores, a function of them, and the product of that with X, reading X once.

Coefficients W have shape (k, d + 1), with the intercepts last, and apply to Z = [X - origin, 1]. All is in float64.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._compiled.csr cimport sparse_dot
from fastml._compiled.enums cimport Family, Link
from fastml._compiled.losses cimport Loss, apply_loss
from fastml._compiled.rows cimport Rows, or_null, view_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    add_scaled,
    dot,
    lanes,
    load,
    load_double,
    padded,
    prefetch,
    round_up,
    softmax,
    store,
    stride_of,
)
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start
from fastml._compiled.tile cimport Ahead, ahead_of, by_columns, by_rows, multiply

cdef enum:
    BLOCK = 24  # rows at a time, at most: whole tiles and vectors
    BLOCK_VALUES = 1 << 15  # fewer rows are taken if more would not stay in the second-level cache
    LOOKAHEAD = 512  # stored values of a sparse X: a page, where the hardware's own prefetching stops


cdef struct Pass:
    Rows X
    const double* origin
    const double* y  # NULL for a product with the Hessian
    const double* weights
    const double* offset
    double* curvatures  # (n, 1), or the probabilities (n, k)
    double* scores  # (n, k), or NULL
    const double* W  # transposed: (d + 1, classes)
    bint moves_only  # W is a step, and the pass finds only how far it moves the scores
    Loss loss
    Py_ssize_t block
    Py_ssize_t k, classes, stride  # `classes` is k padded, unless k is 1; `stride` is that of Z


cdef inline void sparse_scores(const Pass* job, Py_ssize_t top, Py_ssize_t count, const floating* X,
                               double* scores) noexcept nogil:
    cdef const Py_ssize_t* starts = job.X.starts + top
    cdef const int32_t* columns = job.X.columns
    cdef const double* W = job.W
    cdef double intercept = W[job.X.d]
    cdef Py_ssize_t i, j
    for i in range(count):
        j = starts[i]
        prefetch(X + j + LOOKAHEAD)
        prefetch(X + j + LOOKAHEAD + 8)
        prefetch(columns + j + LOOKAHEAD)
        scores[i] = sparse_dot(X, columns, j, starts[i + 1], W, intercept)


cdef inline void add_sparse_rows(const Pass* job, Py_ssize_t top, Py_ssize_t count, const floating* X,
                                 const double* slopes, double* sums) noexcept nogil:
    cdef const Py_ssize_t* starts = job.X.starts + top
    cdef const int32_t* columns = job.X.columns
    cdef double slope, all_slopes = 0
    cdef Py_ssize_t i, j, entry, stop
    for i in range(count):
        slope = slopes[i]
        if slope == 0:
            continue
        all_slopes += slope
        j = starts[i]
        stop = starts[i + 1]
        while j + 4 <= stop:
            for entry in range(4):
                sums[columns[j + entry]] += slope * X[j + entry]
            j += 4
        while j < stop:
            sums[columns[j]] += slope * X[j]
            j += 1
    sums[job.X.d] += all_slopes


cdef void find_scores(const Pass* job, Py_ssize_t top, Py_ssize_t count, const floating* X, double* Z,
                      double* scores) noexcept nogil:
    cdef Py_ssize_t i, j, d = job.X.d, step = lanes(Z), classes = job.classes
    cdef const double* origin = job.origin
    cdef const double* W = job.W
    cdef const floating* row
    cdef double* out
    cdef Py_ssize_t ahead_values = 4096 // sizeof(floating)  # a page on, where the hardware's own prefetching stops
    if job.X.columns != NULL and classes == 1:
        sparse_scores(job, top, count, X, scores)
        return
    for i in range(count):
        if job.X.columns == NULL:
            row = X + (top + i) * d
            out = Z + i * job.stride
            for j in range(d // step):
                prefetch(row + ahead_values + j * step)
                store(out + j * step, load_double(row + j * step) - load(origin + j * step))
            for j in range(d - d % step, d):
                out[j] = row[j] - origin[j]
            out[d] = 1
        else:
            memcpy(scores + i * classes, W + d * classes, classes * sizeof(double))
            for j in range(job.X.starts[top + i], job.X.starts[top + i + 1]):
                add_scaled(scores + i * classes, <double>X[j], W + job.X.columns[j] * classes, classes)
    if job.X.columns != NULL:
        return
    cdef Ahead ahead = ahead_of(X + (top + count) * d, count * d // 2, NULL)  # `add_products` fetches the other half
    if classes > 1:
        multiply(count, job.k, d + 1, by_rows(Z, job.stride), W, classes, scores, classes, False, &ahead)
    else:
        for i in range(count):
            scores[i] = dot(Z + i * job.stride, W, d + 1)


cdef double find_slopes(const Pass* job, Py_ssize_t top, Py_ssize_t count, double* scores) noexcept nogil:
    """Replace the block's scores by the loss's slopes in them, and return its loss."""
    cdef Py_ssize_t i, c, k = job.k
    cdef double* row
    cdef double weight, loss = 0
    cdef const double* weights = NULL
    if job.offset != NULL:
        for i in range(count):
            scores[i] += job.offset[top + i]
    if job.scores != NULL:
        for i in range(count):
            memcpy(job.scores + (top + i) * k, scores + i * job.classes, k * sizeof(double))
    if job.loss.family != Family.MULTINOMIAL:
        if job.weights != NULL:
            weights = job.weights + top
        return apply_loss(job.loss, count, scores, job.y + top, weights, job.curvatures + top)
    for i in range(count):
        row = scores + i * job.classes
        weight = 1 if job.weights == NULL else job.weights[top + i]
        c = <Py_ssize_t>job.y[top + i]
        loss -= weight * row[c]
        loss += weight * softmax(row, k)
        memcpy(job.curvatures + (top + i) * k, row, k * sizeof(double))
        row[c] -= 1
        for c in range(k):
            row[c] *= weight
    return loss


cdef void apply_hessian(const Pass* job, Py_ssize_t top, Py_ssize_t count, double* scores) noexcept nogil:
    """Multiply each row's scores by its loss's Hessian: the curvature, or weight * (diag(p) - p p')."""
    cdef Py_ssize_t i, c, k = job.k
    cdef const double* p
    cdef double* row
    cdef double mean, weight
    for i in range(count):
        if k == 1:
            scores[i] *= job.curvatures[top + i]
            continue
        row = scores + i * job.classes
        p = job.curvatures + (top + i) * k
        mean = dot(p, row, k)
        weight = 1 if job.weights == NULL else job.weights[top + i]
        for c in range(k):
            row[c] = weight * p[c] * (row[c] - mean)


cdef double largest_in_block(const Pass* job, Py_ssize_t top, Py_ssize_t count, const double* scores) noexcept nogil:
    cdef Py_ssize_t i, c
    cdef const double* row
    cdef double low, high, largest = 0
    for i in range(count):
        if job.weights != NULL and job.weights[top + i] == 0:
            continue
        row = scores + i * job.classes
        low = high = row[0]
        for c in range(1, job.k):
            low = min(low, row[c])
            high = max(high, row[c])
        largest = max(largest, fabs(high) if job.k == 1 else high - low)
    return largest


cdef void add_products(const Pass* job, Py_ssize_t top, Py_ssize_t count, const floating* X, const double* Z,
                       const double* slopes, double* sums) noexcept nogil:
    """sums += slopes' Z: of shape (k, stride) for a dense X, and (d + 1, classes) for a sparse one."""
    cdef Py_ssize_t i, j, d = job.X.d, classes = job.classes
    cdef Ahead ahead
    if job.X.columns == NULL:
        ahead = ahead_of(X + (top + count) * d + (count * d // 2 if job.k > 1 else 0), count * d // 2, NULL)
        multiply(job.k, d + 1, count, by_columns(slopes, classes), Z, job.stride, sums, job.stride, True, &ahead)
        return
    if classes == 1:
        add_sparse_rows(job, top, count, X, slopes, sums)
        return
    for i in range(count):
        for j in range(job.X.starts[top + i], job.X.starts[top + i + 1]):
            add_scaled(sums + job.X.columns[j] * classes, <double>X[j], slopes + i * classes, classes)
        add_scaled(sums + d * classes, 1.0, slopes + i * classes, classes)


cdef double sweep_part(const Pass* job, Py_ssize_t start, Py_ssize_t stop, const floating* X, double* scratch,
                       double* sums) noexcept nogil:
    cdef double* Z = scratch + BLOCK * job.classes
    cdef double loss = 0
    cdef Py_ssize_t count
    while start < stop:
        count = min(job.block, stop - start)
        find_scores(job, start, count, X, Z, scratch)
        if job.moves_only:
            loss = max(loss, largest_in_block(job, start, count, scratch))
        elif job.y == NULL:
            apply_hessian(job, start, count, scratch)
            add_products(job, start, count, X, Z, scratch, sums)
        else:
            loss += find_slopes(job, start, count, scratch)
            add_products(job, start, count, X, Z, scratch, sums)
        start += count
    return loss


cdef tuple run(Pass* job, X, const floating[::1] origin, const double[:, ::1] W, Py_ssize_t n):
    """Returns the loss, or the largest move, and the (k, d + 1) sums. A sparse X's origin joins the intercepts."""
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    view_rows(&job.X, X, &origin[0], arena.blocks)
    cdef Py_ssize_t part, c, j, d = job.X.d, k = len(W)
    if job.X.n != n or len(origin) != d or W.shape[1] != d + 1:
        raise ValueError("the vectors, origin and coefficients must match X")
    cdef bint sparse = job.X.columns != NULL
    job.k = k
    job.classes = padded(&W[0, 0], k) if k > 1 else 1
    job.stride = stride_of(&W[0, 0], d + 1)
    cdef double* center = <double*>arena.take(d, sizeof(double))
    cdef double* transposed = <double*>arena.zeros((d + 1) * job.classes, sizeof(double))
    job.origin = center
    job.W = transposed
    for j in range(d):
        center[j] = origin[j]
    for c in range(k):
        for j in range(d + 1):
            transposed[j * job.classes + c] = W[c, j]
        if sparse:
            transposed[d * job.classes + c] -= dot(center, &W[c, 0], d)

    cdef Py_ssize_t size = (d + 1) * job.classes if sparse else k * job.stride, stride = round_up(size + 1, 16)
    job.block = BLOCK if sparse or k > 1 else max(2, min(<Py_ssize_t>BLOCK, BLOCK_VALUES // job.stride))
    cdef Py_ssize_t length = round_up(BLOCK * job.classes + (0 if sparse else job.block * job.stride), 16)
    cdef Py_ssize_t parts = count_parts(n, 128, (job.X.row_length + 2) * sizeof(floating), stride * sizeof(double))
    cdef int threads = team_size(n * (job.X.row_length + 20.0) * (3 if sparse else 1) * (1 + k / 4.0), parts)
    cdef double* sums = <double*>arena.zeros(parts * stride, sizeof(double))
    cdef double* scratch = <double*>arena.zeros(threads * length, sizeof(double))
    for part in prange(parts, nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            sums[part * stride + size] = sweep_part(job, part_start(n, parts, part), part_start(n, parts, part + 1),
                                                    <const floating*>job.X.values, scratch + threadid() * length,
                                                    sums + part * stride)
    interrupt.check()
    if job.moves_only:
        return max([sums[part * stride + size] for part in range(parts)]), None
    merge_parts(sums + stride, parts - 1, stride, size + 1, sums)

    cdef double[:, ::1] result = np.empty((k, d + 1))
    for c in range(k):
        for j in range(d + 1):
            result[c, j] = sums[j * job.classes + c] if sparse else sums[c * job.stride + j]
        if sparse:
            for j in range(d):
                result[c, j] -= center[j] * result[c, d]
    return sums[size], result.base


def loss_and_gradient(X, const floating[::1] origin, const double[::1] y, const double[::1] weights,
                      const double[::1] offset, loss, const double[:, ::1] W, double[:, ::1] curvatures,
                      double[:, ::1] scores=None):
    """The sum of weights * loss(Z W' + offset, y), and its gradient in W.

    `curvatures` (n, k) gets each row's weighted second derivative, or under the multinomial loss its probabilities.
    """
    cdef Pass job
    family, link, shape, expected = loss
    job.loss = Loss(<Family><int>family, <Link><int>link, shape, expected)
    cdef Py_ssize_t n = len(y), k = len(W)
    if ((weights is not None and len(weights) != n) or (offset is not None and len(offset) != n)
            or (scores is not None and (len(scores) != n or scores.shape[1] != k))
            or len(curvatures) != n or curvatures.shape[1] != k or (k > 1) != (job.loss.family == Family.MULTINOMIAL)):
        raise ValueError("the vectors must match y, and only the multinomial loss has several scores")
    job.moves_only = False
    job.y = &y[0]
    job.weights = or_null(weights)
    job.offset = or_null(offset)
    job.curvatures = &curvatures[0, 0]
    job.scores = NULL
    if scores is not None:
        job.scores = &scores[0, 0]
    return run(&job, X, origin, W, n)


def hessian_product(X, const floating[::1] origin, const double[:, ::1] curvatures, const double[::1] weights,
                    const double[:, ::1] V):
    """The loss's Hessian times V, from what `loss_and_gradient` wrote. Only probabilities need the weights."""
    cdef Pass job
    if curvatures.shape[1] != len(V) or (weights is not None and len(weights) != len(curvatures)):
        raise ValueError("the curvatures must match V and the weights")
    job.moves_only = False
    job.y = NULL
    job.weights = or_null(weights)
    job.curvatures = <double*>&curvatures[0, 0]
    return run(&job, X, origin, V, len(curvatures))[1]


def largest_move(X, const floating[::1] origin, const double[::1] weights, const double[:, ::1] step):
    """The largest |Z step'| among the rows that have weight; with several scores, the largest range of a row's."""
    cdef Pass job
    job.moves_only = True
    job.weights = or_null(weights)
    cdef Py_ssize_t n = X.shape[0] if weights is None else len(weights)
    return run(&job, X, origin, step, n)[0]
