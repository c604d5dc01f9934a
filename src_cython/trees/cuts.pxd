"""Finding the best cut of one feature, for every kind of tree.

A cut is known by what lies to its left: the rows, their weight and the sum of their weighted targets. Sorted rows and
histograms both give those as running sums, and the cuts are then scored a vector at a time. In boosting the target is
the negative gradient and the weight is the Hessian. With several classes or outputs, each is a channel with sums of
its own, and the channels' gains add up.
"""

from libc.math cimport INFINITY

from fastml._compiled.simd cimport (
    Vec,
    ceil_div,
    greatest,
    if_less,
    lanes,
    less_bits,
    load,
    logarithm,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)

ctypedef Vec[double] Doubles


cdef enum class Gain:
    SQUARES  # the fall in squared error, which on indicators is that in Gini impurity
    ENTROPY
    POISSON  # as entropy, but neither side's sum may be zero
    VALUES  # each side's sum times the value that is given for it
    GIVEN  # `gains` holds them already


cdef struct Cuts:
    # Each array is padded to whole vectors, with anything.
    Py_ssize_t size
    double* counts  # or 0 where no cut may be made
    double* weights
    double* sums
    double* gains
    double* left_values  # these two are needed only under monotonic constraints
    double* right_values


cdef struct Limits:
    double count, weight  # the node's
    double min_count, min_weight  # a side's
    double l2  # added to a side's weight


cdef struct Channel:
    double total
    double mean  # SQUARES centres the sums by it, and `total` is what that leaves


cdef inline void place_cuts(Cuts* cuts, double* memory, Py_ssize_t room) noexcept nogil:
    """`memory` has six times `room`."""
    cuts[0] = Cuts(0, memory, memory + room, memory + 2 * room, memory + 3 * room, memory + 4 * room, memory + 5 * room)


cdef inline Doubles right_weight(const Limits* limits, Doubles left) noexcept nogil:
    """Never quite zero, so that a side whose weight is lost in rounding gains nothing."""
    return maximum(splat(limits.weight) - left, splat(limits.weight * 1e-16))


cdef inline Doubles divergence(Doubles found, Doubles expected) noexcept nogil:
    cdef Doubles tiny = splat(1e-300)
    return found * logarithm(maximum(maximum(found, tiny) / maximum(expected, tiny), tiny))


cdef inline double score_cuts(Gain kind, Cuts cuts, Limits limits, Channel channel, bint adding) noexcept nogil:
    """Write or add one channel's gains, with -inf for a cut that is not allowed, and return the greatest."""
    cdef Py_ssize_t block, at, step = lanes(cuts.gains)
    cdef Doubles never = splat(<double>-INFINITY), best = never, l2 = splat(limits.l2), mean = splat(channel.mean)
    cdef Doubles counts, left_weight, other_weight, left, right, gain
    for block in range(ceil_div(cuts.size, step)):
        at = block * step
        counts = load(cuts.counts + at)
        left_weight = load(cuts.weights + at)
        other_weight = right_weight(&limits, left_weight)
        left = load(cuts.sums + at)
        if kind == Gain.SQUARES:
            left = left - mean * left_weight
        right = splat(channel.total) - left
        if kind == Gain.SQUARES:
            gain = ((left * left * (other_weight + l2) + right * right * (left_weight + l2))
                    / ((left_weight + l2) * (other_weight + l2)))
        elif kind == Gain.VALUES:
            gain = left * load(cuts.left_values + at) + right * load(cuts.right_values + at)
        elif kind == Gain.GIVEN:
            gain = load(cuts.gains + at)
        else:
            gain = divergence(left, mean * left_weight) + divergence(right, mean * other_weight)
        if kind == Gain.POISSON:
            gain = if_less(minimum(left, right), splat(channel.total * 1e-13), never, gain)
        if adding:
            gain = gain + load(cuts.gains + at)
        gain = if_less(minimum(counts, splat(limits.count) - counts), splat(limits.min_count), never, gain)
        gain = if_less(minimum(left_weight, other_weight), splat(limits.min_weight), never, gain)
        store(cuts.gains + at, gain)
        best = maximum(gain, best)
    return greatest(best)


cdef inline void close_cuts(Cuts* cuts) noexcept nogil:
    """Forbid the cuts in the padding."""
    store(cuts.counts + cuts.size, splat(0.0))


cdef inline Py_ssize_t first_above(Cuts* cuts, double gain) noexcept nogil:
    """The first cut that gains more than this. There must be one."""
    cdef Py_ssize_t at = 0
    cdef unsigned bits = less_bits(splat(gain), load(cuts.gains))
    while not bits:
        at += lanes(cuts.gains)
        bits = less_bits(splat(gain), load(cuts.gains + at))
    return at + lowest_bit(bits)


cdef inline void find_means(Cuts* cuts, const Limits* limits, double total, double offset, double lower,
                            double upper) noexcept nogil:
    """Each side's value: `offset` plus its mean, brought within the bounds."""
    cdef Py_ssize_t block, at, step = lanes(cuts.gains)
    cdef Doubles weight, left, right
    for block in range(ceil_div(cuts.size, step)):
        at = block * step
        weight = load(cuts.weights + at)
        left = load(cuts.sums + at) / (weight + splat(limits.l2))
        right = (splat(total) - load(cuts.sums + at)) / (right_weight(limits, weight) + splat(limits.l2))
        store(cuts.left_values + at, minimum(maximum(left + splat(offset), splat(lower)), splat(upper)))
        store(cuts.right_values + at, minimum(maximum(right + splat(offset), splat(lower)), splat(upper)))


cdef inline void keep_monotonic(Cuts* cuts, int sign, double lower, double upper, double slack) noexcept nogil:
    """Forbid the cuts whose values go against `sign` or leave the bounds, by more than `slack`."""
    cdef Py_ssize_t block, at, step = lanes(cuts.gains)
    cdef Doubles low, high, excess
    for block in range(ceil_div(cuts.size, step)):
        at = block * step
        low = load((cuts.left_values if sign > 0 else cuts.right_values) + at)
        high = load((cuts.right_values if sign > 0 else cuts.left_values) + at)
        excess = maximum(low - high, maximum(splat(lower) - low, high - splat(upper)))
        store(cuts.counts + at, if_less(splat(slack), excess, splat(0.0), load(cuts.counts + at)))
