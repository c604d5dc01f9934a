"""Naive Bayes' scores for a table of numbers and categories, either of which may have gaps."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    greatest,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    store,
)
from fastml._compiled.staging cimport BLOCK, Numbers, stage_column, unless_gap, view_numbers

cdef double FARTHEST = 1e300  # a larger squared distance counts as this, so that scores can be subtracted


cdef struct Lookup:
    const int32_t* codes
    const double* table  # (levels, k)
    size_t levels


cdef struct Model:
    Numbers numbers
    const double* means  # these three are (d, k)
    const double* scales
    const double* peaks
    const double* priors
    Lookup* lookups
    Py_ssize_t k, lookup_count


cdef bint add_numbers(const Model* model, Py_ssize_t top, Py_ssize_t count, double* sums) noexcept nogil:
    """Add to `sums` (k, BLOCK), with the rows across the lanes. Returns whether a number was infinite."""
    cdef double staged[BLOCK + MOST_LANES]
    cdef double* values = staged
    cdef Py_ssize_t j, c, v, step = lanes(sums), vectors = ceil_div(count, step)
    cdef Vec[double] x, z, mean, scale, peak, zero = splat(0.0), largest = zero
    cdef double* at
    for j in range(model.numbers.d):
        stage_column(&model.numbers, j, top, count, values)
        for v in range(vectors):
            x = load(values + v * step)
            largest = maximum(largest, unless_gap(x, absolute(x), zero))
        for c in range(model.k):
            mean = splat(<double>model.means[j * model.k + c])
            scale = splat(<double>model.scales[j * model.k + c])
            peak = splat(<double>model.peaks[j * model.k + c])
            for v in range(vectors):
                at = sums + c * BLOCK + v * step
                x = load(values + v * step)
                z = (x - mean) * scale
                store(at, load(at) + unless_gap(x, peak - splat(0.5) * minimum(z * z, splat(FARTHEST)), zero))
    return greatest(largest) == INFINITY


cdef inline void add_levels(const Lookup* lookup, Py_ssize_t top, Py_ssize_t count, double* out,
                            Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i, c
    cdef size_t code
    for i in range(count):
        code = <size_t>lookup.codes[top + i]
        if code < lookup.levels:
            for c in range(k):
                out[i * k + c] += lookup.table[code * k + c]


cdef bint score_block(const Model* model, Py_ssize_t top, double* sums, double* scores) noexcept nogil:
    cdef Py_ssize_t i, j, c, k = model.k, count = min(<Py_ssize_t>BLOCK, model.numbers.n - top)
    cdef double* out = scores + top * k
    for c in range(k):
        for i in range(BLOCK):
            sums[c * BLOCK + i] = model.priors[c]
    cdef bint infinite = add_numbers(model, top, count, sums)
    for i in range(count):
        for c in range(k):
            out[i * k + c] = sums[c * BLOCK + i]
    for j in range(model.lookup_count):
        if k == 2:  # the usual count, as a constant
            add_levels(model.lookups + j, top, count, out, 2)
        else:
            add_levels(model.lookups + j, top, count, out, k)
    return infinite


cdef int view_lookup(Lookup* lookup, const int32_t[::1] codes, const double[:, ::1] table, Py_ssize_t n,
                     Py_ssize_t k) except -1:
    if len(codes) != n or table.shape[1] != k:
        raise ValueError("there must be a code for each row, and in a table a column for each class")
    lookup[0] = Lookup(&codes[0], NULL, len(table))
    if len(table):
        lookup.table = &table[0, 0]
    return 0


def joint_scores(Py_ssize_t n, numbers, const double[:, :, ::1] gaussians, list codes, list tables,
                 const double[::1] priors):
    """Each row's score for each class, as (n, k); and whether a number was infinite.

    A score is the prior, plus peak - ((x - mean) scale)^2 / 2 for each number x that is not NaN, plus tables[j][code]
    for each of codes[j] that is in range. `gaussians` (3, d, k) holds the means, the scales and the peaks.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Model model
    cdef Py_ssize_t j, block, infinite = 0, k = len(priors), blocks = ceil_div(n, BLOCK)
    if n < 1 or k < 1 or len(codes) != len(tables):
        raise ValueError("there must be rows and classes, and a table for each column of codes")
    view_numbers(&model.numbers, numbers, n, arena)
    if gaussians.shape[0] != 3 or gaussians.shape[1] != model.numbers.d or gaussians.shape[2] != k:
        raise ValueError("there must be a Gaussian for each column of numbers and each class")
    if model.numbers.d:
        model.means = &gaussians[0, 0, 0]
        model.scales = &gaussians[1, 0, 0]
        model.peaks = &gaussians[2, 0, 0]
    model.priors = &priors[0]
    model.k = k
    model.lookup_count = len(codes)
    model.lookups = <Lookup*>arena.take(len(codes) + 1, sizeof(Lookup))
    for j in range(model.lookup_count):
        view_lookup(model.lookups + j, codes[j], tables[j], n, k)
    cdef int threads = team_size(n * (1.0 + k) * (1 + model.numbers.d + model.lookup_count), blocks)
    cdef double* sums = <double*>arena.take(threads * k * BLOCK, sizeof(double))
    cdef double[:, ::1] scores = np.empty((n, k))
    for block in prange(blocks, nogil=True, num_threads=threads, schedule="static"):
        if not interrupt.stopped():
            infinite += score_block(&model, block * BLOCK, sums + threadid() * k * BLOCK, &scores[0, 0])
    interrupt.check()
    return scores.base, infinite > 0
