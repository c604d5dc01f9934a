"""Histograms of a node's gradients, for boosting.

Gradients are summed in fixed point, with 62 bits for the sum of all their sizes. That is finer than float64 would be,
and it makes the sums exact: they are the same in any order and on any number of threads, and a parent's minus one
child's are the other child's. The Hessian shares its word with the count of rows, so a row costs one addition for each
feature.
"""

import numpy as np

cimport cython
from libc.math cimport frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from fastml._compiled.lanes cimport Bin, make_bin, quantise
from fastml._compiled.simd cimport ceil_div, prefetch
from fastml._compiled.sorting cimport bit_length


cdef enum:
    AHEAD = 64  # rows by which the prefetches lead; the rows have more SLACK than this


@cython.boundscheck(False)  # there may be no narrow columns, or no wide ones
cdef int view_bins(Binned* binned, object bins, list keep) except -1:
    cdef const uint8_t[:, ::1] narrow = bins.narrow, by_rows = bins.by_rows
    cdef const uint32_t[:, ::1] wide = bins.wide
    cdef const uint8_t[::1] categorical = bins.categorical
    cdef const Py_ssize_t[::1] sizes = bins.sizes
    cdef Py_ssize_t k, d = sizes.shape[0], length = 0
    cdef Py_ssize_t[::1] features = np.argsort(bins.sizes > NARROW_BINS, kind="stable")
    cdef Py_ssize_t[::1] columns = np.argsort(features), offsets = np.empty(d, np.intp)
    if narrow.shape[0] + wide.shape[0] != d or not narrow.shape[1] == wide.shape[1] == by_rows.shape[0]:
        raise ValueError("the shapes do not match")
    for k in range(d):
        offsets[features[k]] = length
        length += max(<Py_ssize_t>STRIDE, sizes[features[k]] + 1)
    keep += [features, columns, offsets]
    binned[0] = Binned(narrow.shape[1], d, narrow.shape[0], wide.shape[0],
                       ceil_div(narrow.shape[0], GROUP) + wide.shape[0], length, by_rows.shape[1], &narrow[0, 0],
                       &by_rows[0, 0], &wide[0, 0], &sizes[0], &categorical[0], &features[0], &columns[0], &offsets[0])
    return 0


cdef inline double scale_for(double bound, int bits) noexcept nogil:
    cdef int exponent
    frexp(bound, &exponent)
    return ldexp(1.0, bits - exponent)


cdef Gradients fixed_point(const float* pairs, const double* weights, Py_ssize_t n, double sum_bound,
                           double weight_bound) noexcept nogil:
    """The bounds are the sums, over all n rows, of the gradients' sizes and of the Hessians."""
    cdef int count_bits = bit_length(n)
    return Gradients(pairs, weights, scale_for(sum_bound, 62), scale_for(weight_bound, 62 - count_bits), count_bits)


cdef void gather_bins(const Gradients* gradients, const int32_t* rows, Py_ssize_t count, Bin* out) noexcept nogil:
    cdef Gradients own = gradients[0]
    cdef Py_ssize_t i
    cdef double weight
    for i in range(count):
        prefetch(own.pairs + 2 * <Py_ssize_t>rows[i + AHEAD])
        weight = 1 if own.weights == NULL else own.weights[rows[i]]
        out[i] = quantise(own.pairs + 2 * <Py_ssize_t>rows[i], own.sum_scale * weight, own.weight_scale * weight,
                          own.count_bits)


cdef void clear_group(const Binned* binned, Py_ssize_t group, Bin* histogram) noexcept nogil:
    cdef Py_ssize_t k, j
    for k in range(group_start(binned, group), group_start(binned, group + 1)):
        j = binned.features[k]
        memset(<void*>(histogram + binned.offsets[j]), 0, (binned.sizes[j] + 1) * sizeof(Bin))


cdef inline uint64_t read_group(const uint8_t* codes) noexcept nogil:
    """A row's codes of one group, the first in the lowest byte. The compiler makes it one load."""
    return (codes[0] | <uint64_t>codes[1] << 8 | <uint64_t>codes[2] << 16 | <uint64_t>codes[3] << 24
            | <uint64_t>codes[4] << 32 | <uint64_t>codes[5] << 40 | <uint64_t>codes[6] << 48 | <uint64_t>codes[7] << 56)


cdef inline void add_rows(const uint8_t* codes, Py_ssize_t row_bytes, const int32_t* rows, const Bin* gathered,
                          Py_ssize_t count, Bin* histogram, int width) noexcept nogil:
    """Codes are read two rows early, since a processor may let no load pass a store whose address it lacks.

    What follows the rows, up to AHEAD more, must be numbers of rows too.
    """
    cdef Py_ssize_t i, later = rows[2] * row_bytes
    cdef int k
    cdef uint64_t word, first = read_group(codes + rows[0] * row_bytes)
    cdef uint64_t second = read_group(codes + rows[1] * row_bytes)
    cdef Bin* target
    cdef Bin addend
    for i in range(count):
        prefetch(codes + rows[i + AHEAD] * row_bytes)
        word = first
        first = second
        second = read_group(codes + later)
        later = rows[i + 3] * row_bytes
        addend = gathered[i]
        for k in range(width):
            # The offset in bytes, 16 times the code, takes one shift and one mask.
            target = <Bin*>(<char*>(histogram + k * STRIDE) + ((word >> 8 * k - 4 if k else word << 4) & 0xFF0))
            target[0] = target[0] + addend


cdef void fill_group(const Binned* binned, Py_ssize_t group, const int32_t* rows, const Bin* gathered, Py_ssize_t count,
                     Bin* histogram) noexcept nogil:
    cdef Py_ssize_t i, first = group_start(binned, group)
    cdef int wanted = group_start(binned, group + 1) - first
    cdef const uint32_t* codes
    histogram += binned.offsets[binned.features[first]]
    if first >= binned.n_narrow:
        codes = binned.wide + (first - binned.n_narrow) * binned.n
        for i in range(count):
            histogram[codes[rows[i]]] = histogram[codes[rows[i]]] + gathered[i]
        return
    # Each call has a constant width, and so is unrolled.
    if wanted == GROUP:
        add_rows(binned.by_rows + first, binned.row_bytes, rows, gathered, count, histogram, GROUP)
    elif wanted == 7:
        add_rows(binned.by_rows + first, binned.row_bytes, rows, gathered, count, histogram, 7)
    elif wanted == 6:
        add_rows(binned.by_rows + first, binned.row_bytes, rows, gathered, count, histogram, 6)
    elif wanted == 5:
        add_rows(binned.by_rows + first, binned.row_bytes, rows, gathered, count, histogram, 5)
    elif wanted == 4:
        add_rows(binned.by_rows + first, binned.row_bytes, rows, gathered, count, histogram, 4)
    else:
        add_rows(binned.by_rows + first, binned.row_bytes, rows, gathered, count, histogram, wanted)


cdef void fill_block(const Binned* binned, const Gradients* gradients, const int32_t* rows, Py_ssize_t count,
                     Bin* gathered, Bin* histogram) noexcept nogil:
    """Add up to a BLOCK of rows to every feature's bins. `gathered` has room for them."""
    cdef Py_ssize_t group
    gather_bins(gradients, rows, count, gathered)
    for group in range(binned.n_groups):
        fill_group(binned, group, rows, gathered, count, histogram)


cdef inline void add_bins(Bin* bins, const Bin* more, Py_ssize_t count, int sign) noexcept nogil:
    """As plain integers, which the compiler adds in whole vectors."""
    cdef Py_ssize_t i
    for i in range(2 * count):
        (<int64_t*>bins)[i] += sign * (<const int64_t*>more)[i]


cdef inline void accumulate(Bin* bins, Py_ssize_t count) noexcept nogil:
    """Running sums, four at a time, so that only one addition in four waits for those before."""
    cdef Py_ssize_t i, block
    cdef Bin one, two, three, four, total = make_bin(0, 0)
    cdef Bin* own
    for block in range(count // 4):
        own = bins + 4 * block
        one = own[0]
        two = one + own[1]
        three = two + own[2]
        four = three + own[3]
        own[0] = total + one
        own[1] = total + two
        own[2] = total + three
        total = total + four
        own[3] = total
    for i in range(count // 4 * 4, count):
        total = total + bins[i]
        bins[i] = total


cdef void finish_feature(const Binned* binned, Py_ssize_t j, Bin* histogram, const Bin* others, Py_ssize_t n_others,
                         Bin* parent) noexcept nogil:
    """Add in the other threads' histograms, and take the result from `parent`, unless that is NULL.

    An ordered feature's bins, but for that of its missing values, become running sums.
    """
    cdef Py_ssize_t other, offset = binned.offsets[j], size = binned.sizes[j]
    cdef Bin* bins = histogram + offset
    for other in range(n_others):
        add_bins(bins, others + other * binned.length + offset, size + 1, 1)
    if not binned.categorical[j]:
        accumulate(bins, size)
    if parent != NULL:
        add_bins(parent + offset, bins, size + 1, -1)
