"""Moments of rows weighted by their responsibilities: the sufficient statistics of a Gaussian mixture's M-step.

They are taken about each Gaussian's present mean, so they keep their digits beside any offset.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY

from fastml._compiled.densities cimport Gaussians, block_rows, score_block, stage_columns, vectors_for, view_gaussians
from fastml._compiled.rows cimport Rows, or_null, view_any_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    Vec,
    exponential,
    flush_denormals,
    lanes,
    load,
    logarithm,
    maximum,
    restore_denormals,
    round_up,
    splat,
    square_root,
    store,
    total,
)
from fastml._compiled.sweep cimport SUMMARY_SHARE, count_parts, merge_parts, part_start

cdef enum:
    SIDE = 3  # of a tile of the scatter: nine sums and six operands fill 16 registers
    FEWEST_PARTS = 4  # a part's summary is no larger than the model, so this many are always affordable


cdef struct Pass:
    Rows X
    Gaussians model
    const double* weights
    const double* shares  # (n, k), or NULL for the model's own responsibilities
    Py_ssize_t width  # of [1, x - mean], rounded up to whole tiles
    Py_ssize_t size  # of one Gaussian's sums: the triangle (width, width), or its first row and diagonal (2, width)


cdef double find_responsibilities(const Pass* work, Py_ssize_t top, Py_ssize_t count, double* scores,
                                  double* weights) noexcept nogil:
    """Turn a block's scores into weighted responsibilities, and return its weighted log-likelihood."""
    cdef Py_ssize_t i, c, v, step = lanes(scores), stride = block_rows(), vectors = vectors_for(count)
    cdef Vec[double] highest, evidence, value, likelihood = splat(<double>0)
    cdef double* lane
    for i in range(vectors * step):
        weights[i] = 0 if i >= count else 1 if work.weights == NULL else work.weights[top + i]
    for v in range(vectors):
        lane = scores + v * step
        highest = splat(<double>-INFINITY)
        evidence = splat(<double>0)
        for c in range(work.model.k):
            highest = maximum(highest, load(lane + c * stride))
        for c in range(work.model.k):
            value = exponential(load(lane + c * stride) - highest)
            evidence = evidence + value
            store(lane + c * stride, value)
        likelihood = likelihood + load(weights + v * step) * (highest + logarithm(evidence))
        value = load(weights + v * step) / evidence
        for c in range(work.model.k):
            store(lane + c * stride, value * load(lane + c * stride))
    return total(likelihood)


cdef inline void add_tile(bint diagonal, const double* left, const double* right, Py_ssize_t vectors, double* sums,
                          Py_ssize_t width) noexcept nogil:
    cdef Vec[double] products[SIDE * SIDE]
    cdef Vec[double] others[SIDE]
    cdef Vec[double] own
    cdef Py_ssize_t a, b, v, step = lanes(left), stride = block_rows()
    for a in range(SIDE * SIDE):
        products[a] = splat(<double>0)
    for v in range(vectors):
        for b in range(SIDE):
            others[b] = load(right + b * stride + v * step)
        for a in range(SIDE):
            own = others[a] if diagonal else load(left + a * stride + v * step)
            for b in range(SIDE):
                products[a * SIDE + b] = products[a * SIDE + b] + own * others[b]
    for a in range(SIDE * SIDE):
        if not diagonal or a % SIDE >= a // SIDE:  # the compiler drops the products that are not used
            sums[a // SIDE * width + a % SIDE] += total(products[a])


cdef void add_full(const Pass* work, const double* columns, Py_ssize_t vectors, const double* mean,
                   const double* shares, double* Z, double* sums) noexcept nogil:
    """The upper triangle of Z Z' for Z = sqrt(shares) [1, x - mean]."""
    cdef Py_ssize_t a, b, j, v, step = lanes(Z), stride = block_rows(), width = work.width
    cdef Vec[double] center
    for v in range(vectors):
        store(Z + v * step, square_root(load(shares + v * step)))
    for j in range(work.X.d):
        center = splat(<double>mean[j])
        for v in range(vectors):
            store(Z + (j + 1) * stride + v * step,
                  load(Z + v * step) * (load(columns + j * stride + v * step) - center))
    for j in range(width // SIDE):
        a = j * SIDE
        add_tile(True, Z + a * stride, Z + a * stride, vectors, sums + a * width + a, width)
        for v in range(j + 1, width // SIDE):
            b = v * SIDE
            add_tile(False, Z + a * stride, Z + b * stride, vectors, sums + a * width + b, width)


cdef void add_independent(const Pass* work, const double* columns, Py_ssize_t vectors, const double* mean,
                          const double* shares, double* sums) noexcept nogil:
    cdef Vec[double] first[SIDE]
    cdef Vec[double] second[SIDE]
    cdef Vec[double] gap, weighted, mass = splat(<double>0)
    cdef Py_ssize_t a, j, v, at, step = lanes(columns)
    for v in range(vectors):
        mass = mass + load(shares + v * step)
    sums[0] += total(mass)
    for j in range(work.X.d):
        for a in range(SIDE):
            first[a] = second[a] = splat(<double>0)
        for v in range(vectors // SIDE):
            for a in range(SIDE):
                at = (v * SIDE + a) * step
                gap = load(columns + j * block_rows() + at) - splat(<double>mean[j])
                weighted = load(shares + at) * gap
                first[a] = first[a] + weighted
                second[a] = second[a] + weighted * gap
        sums[1 + j] += total(first[0] + first[1] + first[2])
        sums[work.width + 1 + j] += total(second[0] + second[1] + second[2])


cdef void add_part(const Pass* work, Py_ssize_t top, Py_ssize_t stop, double* columns, double* sums,
                   InterruptCheck interrupt) noexcept nogil:
    """`sums` holds each Gaussian's sums, then the log-likelihood."""
    cdef Py_ssize_t c, i, count, vectors, k = work.model.k, d = work.X.d, stride = block_rows()
    cdef double* shares = columns + d * stride
    cdef double* Z = shares + k * stride
    cdef unsigned previous = flush_denormals()
    while top < stop and not interrupt.stopped():
        count = min(stride, stop - top)
        vectors = vectors_for(count)
        stage_columns(&work.X, top, count, columns)
        if work.shares == NULL:
            score_block(&work.model, columns, vectors, shares)
            sums[k * work.size] += find_responsibilities(work, top, count, shares, Z)
        for c in range(k):
            if work.shares != NULL:
                for i in range(count):
                    shares[c * stride + i] = work.shares[(top + i) * k + c]
                for i in range(count, stride):
                    shares[c * stride + i] = 0
            if work.model.full:
                add_full(work, columns, vectors, work.model.means + c * d, shares + c * stride, Z, sums + c * work.size)
            else:
                add_independent(work, columns, vectors, work.model.means + c * d, shares + c * stride,
                                sums + c * work.size)
        top += count
    restore_denormals(previous)


cdef tuple run(Pass* work, Arena arena):
    cdef Py_ssize_t part, n = work.X.n, d = work.X.d, k = work.model.k
    work.width = round_up(d + 1, SIDE)
    work.size = work.width * (work.width if work.model.full else 2)
    cdef Py_ssize_t size = k * work.size + 1, stride = round_up(size, 16)
    cdef double row_bytes = max(work.X.row_length * 8, FEWEST_PARTS * SUMMARY_SHARE * 8.0 * (stride + 1) / n)
    cdef Py_ssize_t parts = count_parts(n, 2 * block_rows(), row_bytes, stride * 8)
    cdef int threads = team_size(n * k * (4 + work.size / 8.0), parts)
    cdef Py_ssize_t staged = (d + k + (work.width if work.model.full else 1)) * block_rows()
    cdef double* scratch = <double*>arena.zeros(threads * staged, sizeof(double))
    cdef double* summaries = <double*>arena.zeros(parts * stride, sizeof(double))
    cdef double[::1] merged = np.zeros(size)
    cdef InterruptCheck interrupt = InterruptCheck()
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            add_part(work, part_start(n, parts, part), part_start(n, parts, part + 1), scratch + threadid() * staged,
                     summaries + part * stride, interrupt)
        merge_parts(summaries, parts, stride, size, &merged[0])
    interrupt.check()
    return *unpack(work, &merged[0]), merged[size - 1]


cdef tuple unpack(const Pass* work, const double* sums):
    """Each Gaussian's mass, first sums and second sums, as arrays."""
    cdef Py_ssize_t c, i, j, d = work.X.d, k = work.model.k, height = d if work.model.full else 1
    cdef double[::1] mass = np.empty(k)
    cdef double[:, ::1] first = np.empty((k, d))
    cdef double[:, :, ::1] second = np.empty((k, height, d))
    for c in range(k):
        mass[c] = sums[0]
        for j in range(d):
            first[c, j] = sums[1 + j]
        for i in range(height):
            for j in range(d):
                second[c, i, j] = sums[(1 + min(i, j)) * work.width + 1 + max(i, j)]
        sums += work.size
    return mass.base, first.base, second.base


def soft_moments(X, const double[:, ::1] shares, const double[:, ::1] means, bint full):
    """For each c, the sums over i of shares[i, c] times: 1, g = X[i] - means[c], and g g' (or only its diagonal)."""
    cdef Arena arena = Arena()
    cdef Pass work
    view_any_rows(&work.X, X, arena.blocks)
    if len(shares) != work.X.n or shares.shape[1] != len(means) or means.shape[1] != work.X.d:
        raise ValueError("the shares and means must match X and each other")
    work.model = Gaussians(&means[0, 0], NULL, NULL, len(means), work.X.d, full)
    work.weights = NULL
    work.shares = &shares[0, 0]
    return run(&work, arena)[:3]


def mixture_moments(X, const double[::1] weights, const double[:, ::1] means, const double[:, :, ::1] whiteners,
                    const double[::1] offsets):
    """An E-step: `soft_moments` of the weighted responsibilities, which are never stored, then the log-likelihood."""
    cdef Arena arena = Arena()
    cdef Pass work
    view_any_rows(&work.X, X, arena.blocks)
    if weights is not None and len(weights) != work.X.n:
        raise ValueError("the weights must match X")
    work.model = view_gaussians(means, whiteners, offsets, work.X.d)
    work.weights = or_null(weights)
    work.shares = NULL
    return run(&work, arena)
