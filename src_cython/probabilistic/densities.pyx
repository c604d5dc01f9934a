"""Gaussian log-densities, in float64 and by direct differences from each mean, with the rows across the lanes."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.string cimport memset

from fastml._compiled.answers cimport Answers, make_answers, write_answers
from fastml._compiled.columns cimport stretch_is_finite
from fastml._compiled.enums cimport Answer
from fastml._compiled.rows cimport Rows, view_blocks
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    ceil_div,
    exponential,
    lanes,
    load,
    logarithm,
    maximum,
    minimum,
    splat,
    store,
    store_first,
)

cdef enum:
    BAND = 4  # whitened columns that are formed together: BAND * STRIP accumulators

cdef double FARTHEST = 1e300  # a larger squared distance counts as this, so that scores can be subtracted


cdef Gaussians view_gaussians(const double[:, ::1] means, const double[:, :, ::1] whiteners, const double[::1] offsets,
                              Py_ssize_t d) except *:
    if not (len(means) == len(whiteners) == len(offsets) and means.shape[1] == whiteners.shape[2] == d
            and whiteners.shape[1] in (1, d)):
        raise ValueError("the means and covariances must match each other and the columns of X")
    return Gaussians(&means[0, 0], &whiteners[0, 0, 0], &offsets[0], len(means), d, whiteners.shape[1] > 1)


cdef inline void add_column(int skipped, int band, const double* column, double mean, const double* factors,
                            Vec[double]* sums) noexcept nogil:
    """One column's part in the band's whitened columns, of which the first `skipped` lie below the triangle."""
    cdef Vec[double] gaps[STRIP]
    cdef Py_ssize_t a, v
    for v in range(STRIP):
        gaps[v] = load(column + v * lanes(column)) - splat(mean)
    for a in range(skipped, band):
        for v in range(STRIP):
            sums[a * STRIP + v] = sums[a * STRIP + v] + splat(<double>factors[a]) * gaps[v]


cdef inline void add_band(int band, Py_ssize_t first, Py_ssize_t d, const double* columns, Py_ssize_t vectors,
                          const double* mean, const double* whitener, double* squares) noexcept nogil:
    """Add the squares of whitened columns `first` to `first + band`."""
    cdef Vec[double] sums[BAND * STRIP]
    cdef Vec[double] found
    cdef const double* column
    cdef const double* factors
    cdef Py_ssize_t strip, at, a, j, v, step = lanes(columns), stride = block_rows()
    for strip in range(vectors // STRIP):
        at = strip * STRIP * step
        for a in range(band * STRIP):
            sums[a] = splat(<double>0)
        for j in range(first):
            add_column(0, band, columns + j * stride + at, mean[j], whitener + j * d + first, &sums[0])
        column = columns + first * stride + at
        factors = whitener + first * (d + 1)
        add_column(0, band, column, mean[first], factors, &sums[0])
        if band == BAND:  # as a loop, this would not be unrolled, and the sums would leave the registers
            add_column(1, band, column + stride, mean[first + 1], factors + d, &sums[0])
            add_column(2, band, column + 2 * stride, mean[first + 2], factors + 2 * d, &sums[0])
            add_column(3, band, column + 3 * stride, mean[first + 3], factors + 3 * d, &sums[0])
        for v in range(STRIP):
            found = load(squares + at + v * step)
            for a in range(band):
                found = found + sums[a * STRIP + v] * sums[a * STRIP + v]
            store(squares + at + v * step, found)


cdef inline void add_independent(int band, const double* columns, Py_ssize_t vectors, const double* mean,
                                 const double* whitener, double* squares) noexcept nogil:
    cdef Vec[double] found, gap
    cdef Py_ssize_t a, v, step = lanes(columns)
    for v in range(vectors):
        found = load(squares + v * step)
        for a in range(band):
            gap = (load(columns + a * block_rows() + v * step) - splat(<double>mean[a])) * splat(<double>whitener[a])
            found = found + gap * gap
        store(squares + v * step, found)


cdef void score_block(const Gaussians* model, const double* columns, Py_ssize_t vectors, double* scores) noexcept nogil:
    """scores[c, i] = offsets[c] - |(x_i - means[c]) whiteners[c]|^2 / 2 for the staged rows."""
    cdef Py_ssize_t c, j, v, d = model.d, step = lanes(scores), stride = block_rows()
    cdef const double* mean
    cdef const double* whitener
    cdef double* squares
    for c in range(model.k):
        mean = model.means + c * d
        squares = scores + c * stride
        whitener = model.whiteners + c * d * (d if model.full else 1)
        memset(squares, 0, vectors * step * sizeof(double))
        for v in range(d // BAND):
            j = v * BAND
            if model.full:
                add_band(BAND, j, d, columns, vectors, mean, whitener, squares)
            else:
                add_independent(BAND, columns + j * stride, vectors, mean + j, whitener + j, squares)
        for j in range(d - d % BAND, d):
            if model.full:
                add_band(1, j, d, columns, vectors, mean, whitener, squares)
            else:
                add_independent(1, columns + j * stride, vectors, mean + j, whitener + j, squares)
        for v in range(vectors):
            store(squares + v * step,
                  splat(<double>model.offsets[c]) - splat(0.5) * minimum(load(squares + v * step), splat(FARTHEST)))


cdef bint answer_block(const Rows* X, const Gaussians* model, const Answers* answers, Py_ssize_t top,
                       double* scratch) noexcept nogil:
    """It says whether the rows were finite, which their bounded scores cannot show."""
    cdef Py_ssize_t stride = block_rows(), count = min(stride, X.n - top)
    cdef double* scores = scratch + X.d * stride
    stage_columns(X, top, count, scratch)
    score_block(model, scratch, vectors_for(count), scores)
    write_answers(answers, scores, stride, top, count)
    return answers.kind == Answer.SCORES or stretch_is_finite(scratch, X.d * stride)


cdef bint answer_rows(const Rows* X, const Gaussians* model, const Answers* answers, Arena arena) except -1:
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Py_ssize_t block, nonfinite = 0, blocks = ceil_div(X.n, block_rows())
    cdef Py_ssize_t size = (X.d + model.k + 1) * block_rows(), depth = X.d if model.full else 1
    cdef int threads = team_size(X.n * (X.d + model.k * (2 + X.d * (1 + depth) / 12.0)), blocks)
    cdef double* scratch = <double*>arena.zeros(threads * size, sizeof(double))
    for block in prange(blocks, nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            nonfinite += not answer_block(X, model, answers, block * block_rows(), scratch + threadid() * size)
    interrupt.check()
    return nonfinite == 0


def log_densities(X, const double[:, ::1] means, const double[:, :, ::1] whiteners, const double[::1] offsets,
                  double[:, ::1] out):
    """out[i, c] = offsets[c] - |(X[i] - means[c]) whiteners[c]|^2 / 2.

    `whiteners` holds upper triangles (k, d, d), or diagonals (k, 1, d).
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_blocks(&rows, X, arena.blocks)
    cdef Gaussians model = view_gaussians(means, whiteners, offsets, rows.d)
    if out.shape[0] != rows.n or out.shape[1] != model.k:
        raise ValueError("out must have a row for each row of X and a column for each mean")
    cdef Answers answers = Answers(Answer.SCORES, model.k, &out[0, 0], False)
    answer_rows(&rows, &model, &answers, arena)


def classify(X, const double[:, ::1] means, const double[:, :, ::1] whiteners, const double[::1] offsets, int kind,
             bint single):
    """The probabilities, or the best, of two or more Gaussians for each row; and whether X is finite."""
    cdef Arena arena = Arena()
    cdef Rows rows
    cdef Answers answers
    view_blocks(&rows, X, arena.blocks)
    cdef Gaussians model = view_gaussians(means, whiteners, offsets, rows.d)
    out = make_answers(&answers, kind, rows.n, model.k, single)
    return out, answer_rows(&rows, &model, &answers, arena)


cdef void normalize_rows(double* scores, Py_ssize_t count, Py_ssize_t k, double* evidence,
                         double* columns) noexcept nogil:
    """Up to a vector of rows, which are laid across the lanes."""
    cdef Py_ssize_t i, c, step = lanes(scores)
    cdef double[MOST_LANES] excesses
    cdef Vec[double] highest = splat(<double>-INFINITY), sums = splat(0.0)
    for i in range(count):
        for c in range(k):
            columns[c * step + i] = scores[i * k + c]
    for c in range(k):
        highest = maximum(highest, load(columns + c * step))
    for c in range(k):
        store(columns + c * step, load(columns + c * step) - highest)
        sums = sums + exponential(load(columns + c * step))
    store(&excesses[0], logarithm(sums))
    store_first(evidence, highest + load(&excesses[0]), count)
    for i in range(count):
        for c in range(k):
            scores[i * k + c] = columns[c * step + i] - excesses[i]


def normalize(double[:, ::1] scores):
    """Turn each row of joint log-probabilities into log-posteriors, in place, and return the rows' log-evidence."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t i, n = scores.shape[0], k = scores.shape[1]
    cdef Py_ssize_t step = lanes(<const double*>NULL), stride = k * step + 16
    cdef int threads = team_size(n * (10.0 + 6 * k), ceil_div(n, step))
    cdef double* scratch = <double*>arena.zeros(threads * stride, sizeof(double))
    cdef double[::1] evidence = np.empty(n)
    for i in prange(ceil_div(n, step), nogil=True, num_threads=threads, schedule="static"):
        normalize_rows(&scores[i * step, 0], min(step, n - i * step), k, &evidence[i * step],
                       scratch + threadid() * stride)
    return evidence.base
