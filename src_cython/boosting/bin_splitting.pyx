"""The best split of one feature's histogram: a threshold, or a set of categories."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset
from libcpp.algorithm cimport sort

from fastml._compiled.cuts cimport (
    Channel,
    Cuts,
    Doubles,
    Gain,
    close_cuts,
    find_means,
    first_above,
    keep_monotonic,
    score_cuts,
)
from fastml._compiled.growth cimport Missing, Split
from fastml._compiled.lanes cimport Bin, make_bin, unpack_bins
from fastml._compiled.simd cimport ceil_div, lanes, splat, store

cdef double SUPPORT = 10  # a category with less Hessian than this many average rows is not placed: it goes right


cdef inline Py_ssize_t trim_cuts(const Parent* parent, const Bin* running, Bin extra, Cuts* cuts) noexcept nogil:
    """Drop the vectors of cuts, at either end, that leave a side too few rows. Returns the first cut that is kept."""
    cdef Py_ssize_t block, count, step = lanes(cuts.sums), first = 0, last = 0
    cdef Py_ssize_t fewest = <Py_ssize_t>parent.limits.min_count, most = <Py_ssize_t>parent.limits.count - fewest
    for block in range(cuts.size // step):
        count = count_of(parent.gradients, running[(block + 1) * step - 1]) + count_of(parent.gradients, extra)
        first += count < fewest
        last += count <= most
    cuts.size = min(cuts.size, (last + 1) * step) - first * step
    return first * step


cdef Py_ssize_t improve(const Parent* parent, const Bin* running, Py_ssize_t size, Bin extra, int sign, Cuts* cuts,
                        Split* split) noexcept nogil:
    """The best cut of these running sums with `extra` on its left, or -1 unless it beats `split`."""
    cdef Py_ssize_t block, at, step = lanes(cuts.sums)
    cdef Doubles sums, weights, counts
    cdef Doubles sum_unit = splat(1 / parent.gradients.sum_scale)
    cdef Doubles weight_unit = splat(1 / parent.gradients.weight_scale)
    cdef int bits = parent.gradients.count_bits
    cdef Cuts own = cuts[0]
    cdef double gain
    own.size = size
    cdef Py_ssize_t first = trim_cuts(parent, running, extra, &own)
    for block in range(ceil_div(own.size, step)):
        at = block * step
        unpack_bins(running + first + at, extra, bits, &sums, &weights, &counts)
        store(own.sums + at, sums * sum_unit)
        store(own.weights + at, weights * weight_unit)
        store(own.counts + at, counts)
    close_cuts(&own)
    if sign or parent.bounded:
        find_means(&own, &parent.limits, parent.total, 0, parent.lower, parent.upper)
        if sign:
            keep_monotonic(&own, sign, -INFINITY, INFINITY, 0)
        gain = score_cuts(Gain.VALUES, own, parent.limits, Channel(parent.total, 0), False)
    else:
        gain = score_cuts(Gain.SQUARES, own, parent.limits, Channel(parent.total, 0), False)
    if not gain - split.gain > tie(gain):
        return -1
    at = first_above(&own, gain - tie(gain) - 1e-300)
    split.gain = gain
    if sign:
        split.middle = own.left_values[at] / 2 + own.right_values[at] / 2
    return first + at


cdef void split_ordered(const Parent* parent, const Bin* bins, Py_ssize_t size, int sign, Scratch* scratch,
                        Split* split) noexcept nogil:
    """`split` gets the children's score as its gain, if that is higher. Missing values are tried on each side."""
    cdef bint gaps = count_of(parent.gradients, bins[size])
    cdef Py_ssize_t at = improve(parent, bins, size, make_bin(0, 0), sign, &scratch.cuts, split)
    if at >= 0:
        split.code = at
        split.missing = Missing.RIGHT if gaps else Missing.UNSEEN
    if gaps:
        at = improve(parent, bins, size, bins[size], sign, &scratch.cuts, split)
        if at >= 0:
            split.code = at
            split.missing = Missing.LEFT


cdef Py_ssize_t order_categories(const Parent* parent, const Bin* bins, Py_ssize_t size,
                                 Category* categories) noexcept nogil:
    """Sort them by their smoothed steps: the best set is then at one end (Fisher, 1958). The last is missing."""
    cdef Py_ssize_t i, count = 0
    cdef double weight, least = SUPPORT * parent.limits.weight / parent.limits.count * (1 - 1e-6)
    for i in range(size + 1):
        weight = weight_of(parent.gradients, bins[i])
        if weight >= least:
            categories[count].first = -sum_of(parent.gradients, bins[i]) / (weight + parent.smoothing)
            categories[count].second = i
            count += 1
    sort(categories, categories + count)
    return count


cdef void split_categories(const Parent* parent, const Bin* bins, Py_ssize_t size, Scratch* scratch,
                           Split* split) noexcept nogil:
    """As `split_ordered`. The code is how many categories go left: from the start, or if it is negative, the end."""
    cdef Py_ssize_t i, end, most, count = order_categories(parent, bins, size, scratch.categories)
    cdef Bin total
    if count < 2:
        return
    for end in range(2):
        total = make_bin(0, 0)
        most = (count + 1) // 2 - end
        for i in range(most):
            total = total + bins[scratch.categories[count - 1 - i if end else i].second]
            scratch.bins[i] = total
        i = improve(parent, scratch.bins, most, make_bin(0, 0), 0, &scratch.cuts, split)
        if i >= 0:
            split.code = -1 - i if end else 1 + i


cdef Bin mark_categories(const Parent* parent, const Bin* bins, Py_ssize_t size, Scratch* scratch, Split* split,
                         uint32_t* words) noexcept nogil:
    """Set the bit of each category that the split sends left, and return their sums."""
    cdef Py_ssize_t i, code, count = order_categories(parent, bins, size, scratch.categories)
    cdef Bin total = make_bin(0, 0)
    memset(words, 0, ceil_div(size, 32) * sizeof(uint32_t))
    split.missing = Missing.RIGHT if count_of(parent.gradients, bins[size]) else Missing.UNSEEN
    for i in range(max(split.code, -split.code)):
        code = scratch.categories[count - 1 - i if split.code < 0 else i].second
        total = total + bins[code]
        if code == size:
            split.missing = Missing.LEFT
        else:
            words[code // 32] |= <uint32_t>1 << code % 32
    return total
