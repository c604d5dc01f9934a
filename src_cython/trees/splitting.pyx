"""The best exact cut of one feature in one node.

The running sums that `cuts` scores come from one of three sources. Codes in a narrow range are counted, and others
are sorted. In a node of a few rows they are compared, each with all, for a vector of features at once.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from fastml._compiled.cuts cimport (
    Cuts,
    Doubles,
    Gain,
    close_cuts,
    find_means,
    first_above,
    keep_monotonic,
    place_cuts,
    score_cuts,
)
from fastml._compiled.enums cimport Criterion
from fastml._compiled.growth cimport Split
from fastml._compiled.impurity cimport Record, Summary, absolute_gains
from fastml._compiled.lanes cimport gather_pairs, if_equal, load_integers, running_sum
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
    MOST_LANES,
    absolute,
    ceil_div,
    count_up,
    if_less,
    lanes,
    load,
    maximum,
    minimum,
    round_up,
    splat,
    store,
)
from fastml._compiled.sorting cimport SLACK, sort_codes


cdef enum:
    TABLE_ROOMS = 4  # the table of counted sums may be this many times as long as the other arrays
    COUNTED_SPAN = 3  # codes are counted if their range is at most this many times their number
    COPY_BITS = 2  # rows take turns among 4 copies of a level, so that one need not wait for the last one's sum
    FEW_LEVELS = 16  # up to which that is worth it
    TOGETHER = 8  # records that are counted in one step


cdef int prepare_search(Search* search, const Summary* summary, Arena arena) except -1:
    cdef Py_ssize_t room = round_up(summary.room + SLACK, 512) + 72  # so that the arrays use different cache sets
    search.summary = summary
    search.room = room
    place_cuts(&search.cuts, <double*>arena.zeros(6 * room, sizeof(double)), room)
    search.order = <int32_t*>arena.take(room, sizeof(int32_t))
    search.ordered = <int32_t*>arena.zeros(room, sizeof(int32_t))
    search.spare = <uint64_t*>arena.take(2 * room, sizeof(uint64_t))
    search.table = <double*>arena.take(TABLE_ROOMS * room, sizeof(double))
    search.labels = search.table
    search.masses = search.table + room
    return 0


cdef inline void accumulate(const double* values, Py_ssize_t size, double* out) noexcept nogil:
    cdef Py_ssize_t block, step = lanes(values)
    cdef Doubles carried = splat(0.0)
    for block in range(ceil_div(size, step)):
        store(out + block * step, running_sum(load(values + block * step), &carried))


cdef inline void add_records(const Record* records, const int32_t* places, int count, bint labelled, double* table,
                             Py_ssize_t stride, double* weights) noexcept nogil:
    """Every address comes first, since a processor may let no load pass a store whose address it lacks."""
    cdef int i
    cdef Py_ssize_t[TOGETHER] cells
    for i in range(count):
        cells[i] = places[i] + (<Py_ssize_t>records[i].value * stride if labelled else 0)
    for i in range(count):
        table[cells[i]] += records[i].weight if labelled else records[i].value
        if not labelled:
            weights[cells[i]] += records[i].weight


cdef inline void add_output(const Record* records, const int32_t* places, Py_ssize_t count, bint labelled,
                            double* table, Py_ssize_t stride, double* weights) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count // TOGETHER):
        add_records(records + i * TOGETHER, places + i * TOGETHER, TOGETHER, labelled, table, stride, weights)
    for i in range(count // TOGETHER * TOGETHER, count):
        add_records(records + i, places + i, 1, labelled, table, stride, weights)


cdef void count_rows(Search* search, const Feature* feature, int copy_bits) noexcept nogil:
    """The rows left of each counted cut. If a leaf needs just one, any cut before the highest code will do."""
    cdef Py_ssize_t i, size = search.cuts.size, step = lanes(search.table)
    cdef double* counts = search.cuts.counts
    cdef Doubles zero = splat(0.0)
    if search.limits.min_count == 1:
        for i in range(ceil_div(size, step)):
            store(counts + i * step, if_less(count_up(<double>(i * step)), splat(size - 1.0), splat(1.0), zero))
    else:
        memset(counts, 0, round_up(size, step) * sizeof(double))
        for i in range(feature.size):
            counts[search.order[i]] += 1
        if feature.hidden:
            counts[(feature.zero - feature.low) << copy_bits] += feature.hidden
        accumulate(counts, size, counts)
    for i in range(size if copy_bits else 0):
        if (i + 1) & ((1 << copy_bits) - 1):
            counts[i] = 0


cdef void count_records(Search* search, const Feature* feature, int copy_bits) noexcept nogil:
    """A cut after each code from low to high. The table gets a row of sums for each channel."""
    cdef const Summary* summary = search.summary
    cdef Py_ssize_t i, k, output, size = (feature.high - feature.low + 1) << copy_bits, stride = round_up(size, 8)
    cdef Py_ssize_t step = lanes(search.table), count = feature.size
    cdef int32_t* places = search.order
    cdef double* table = search.table
    cdef double* weights = search.cuts.weights
    cdef const int32_t* codes = feature.codes
    cdef int32_t low = feature.low
    cdef const Record* records
    search.cuts.size = size
    memset(table, 0, summary.n_channels * stride * sizeof(double))
    for i in range(count):
        places[i] = (codes[i] - low) << copy_bits | <int32_t>i & ((1 << copy_bits) - 1)
    for output in range(summary.outputs):
        records = feature.records + output * summary.room
        memset(weights, 0, stride * sizeof(double))
        if summary.labelled:
            add_output(records, places, count, True, table, stride, weights)
        else:
            add_output(records, places, count, False, table + output * stride, stride, weights)
    for k in range(summary.channel_starts[1] if summary.labelled else 0):
        for i in range(stride // step):
            store(weights + i * step, load(weights + i * step) + load(table + k * stride + i * step))
    accumulate(weights, size, weights)
    count_rows(search, feature, copy_bits)


cdef inline void sort_records(Search* search, const Feature* feature) noexcept nogil:
    """A cut after each record, in the order of their codes, unless the next one's is the same."""
    cdef Cuts* cuts = &search.cuts
    cdef Py_ssize_t block, at, step = lanes(search.table)
    cdef Doubles codes, counts, zero = splat(0.0)
    cuts.size = feature.size
    sort_codes(feature.codes, feature.size, feature.low, feature.high, search.order, search.ordered, search.spare)
    for block in range(ceil_div(feature.size, step)):
        at = block * step
        codes = load_integers(search.ordered + at)
        counts = count_up(<double>(at + 1))
        if feature.hidden:
            counts = counts + if_less(codes, splat(<double>feature.zero), zero, splat(<double>feature.hidden))
        store(cuts.counts + at, if_less(codes, load_integers(search.ordered + at + 1), counts, zero))
    if feature.hidden:
        close_cuts(cuts)


cdef inline void gather_records(Search* search, const Record* records, bint labelled) noexcept nogil:
    """One output's sorted records: their running weights, and their running sums or else their labels."""
    cdef Search own = search[0]
    cdef Cuts* cuts = &own.cuts
    cdef Py_ssize_t block, at, step = lanes(search.table)
    cdef Doubles weights, values, weight = splat(0.0), total = weight
    for block in range(ceil_div(cuts.size, step)):
        at = block * step
        gather_pairs(<const double*>records, own.order + at, &weights, &values)
        store(cuts.weights + at, running_sum(weights, &weight))
        if labelled:
            store(own.labels + at, values)
            store(own.masses + at, weights)
        else:
            store(cuts.sums + at, running_sum(values, &total))


cdef inline void sum_label(Search* search, double label) noexcept nogil:
    cdef Py_ssize_t block, at, step = lanes(search.table)
    cdef Doubles zero = splat(0.0), total = zero, weights
    for block in range(ceil_div(search.cuts.size, step)):
        at = block * step
        weights = if_equal(load(search.labels + at), splat(label), load(search.masses + at), zero)
        store(search.cuts.sums + at, running_sum(weights, &total))


cdef inline double score_channel(Search* search, int sign, Py_ssize_t k) noexcept nogil:
    cdef const Summary* summary = search.summary
    cdef Cuts* cuts = &search.cuts
    if sign and k + 1 == summary.n_channels:
        find_means(cuts, &search.limits, summary.channels[k].total, summary.offset, -INFINITY, INFINITY)
        keep_monotonic(cuts, sign, search.lower, search.upper, search.slack)
    if summary.criterion == Criterion.ENTROPY:
        return score_cuts(Gain.ENTROPY, cuts[0], search.limits, summary.channels[k], k > 0)
    if summary.criterion == Criterion.POISSON:
        return score_cuts(Gain.POISSON, cuts[0], search.limits, summary.channels[k], k > 0)
    return score_cuts(Gain.SQUARES, cuts[0], search.limits, summary.channels[k], k > 0)


cdef double score_medians(Search* search, const Feature* feature) noexcept nogil:
    gather_records(search, feature.records, False)
    absolute_gains(search.summary, search.order, &search.cuts)
    if feature.sign:
        keep_monotonic(&search.cuts, feature.sign, search.lower, search.upper, search.slack)
    return score_cuts(Gain.GIVEN, search.cuts, search.limits, search.summary.channels[0], False)


cdef bint improve(Search* search, const Feature* feature, Split* split) noexcept nogil:
    """If a cut gains more than `split`, give that its gain, code and middle. Of tied cuts, the first is taken."""
    cdef const Summary* summary = search.summary
    cdef Cuts* cuts = &search.cuts
    cdef Py_ssize_t k, output, span = feature.high - feature.low + 1
    cdef int copy_bits = COPY_BITS if span <= FEW_LEVELS and feature.size >= 16 * span else 0
    cdef bint medians = summary.criterion == Criterion.ABSOLUTE_ERROR
    cdef Py_ssize_t stride = round_up(span << copy_bits, 8)
    cdef bint counted = (span * (1 + summary.n_channels // 3) <= COUNTED_SPAN * feature.size and not medians
                         and stride <= summary.room and stride * summary.n_channels <= TABLE_ROOMS * search.room)
    cdef double gain = -INFINITY
    if counted:
        count_records(search, feature, copy_bits)
        for k in range(summary.n_channels):
            accumulate(search.table + k * stride, cuts.size, cuts.sums)
            gain = score_channel(search, feature.sign, k)
    elif medians:
        sort_records(search, feature)
        gain = score_medians(search, feature)
    else:
        sort_records(search, feature)
        for output in range(summary.outputs):
            gather_records(search, feature.records + output * summary.room, summary.labelled)
            for k in range(summary.channel_starts[output], summary.channel_starts[output + 1]):
                if summary.labelled:
                    sum_label(search, k)
                gain = score_channel(search, feature.sign, k)
    if not gain > split.gain + search.margin:
        return False
    split.gain = gain
    gain -= search.margin + 1e-15 * abs(gain)
    k = first_above(cuts, gain)
    split.code = feature.low + (k >> copy_bits) if counted else search.ordered[k]
    if feature.sign:
        split.middle = cuts.left_values[k] / 2 + cuts.right_values[k] / 2
    return True


cdef inline void compare_rows(Cuts cuts, const Doubles* codes, const Record* records, const double* values,
                              Py_ssize_t count, bint weighing) noexcept nogil:
    """A cut after each row's code, in no order. Each lane is a feature."""
    cdef Py_ssize_t i, j, step = lanes(values)
    cdef Doubles counts, weights, sums
    for i in range(count):
        counts = weights = sums = splat(0.0)
        for j in range(count):
            sums = if_less(codes[i], codes[j], sums, sums + splat(values[j]))
            if weighing:
                counts = if_less(codes[i], codes[j], counts, counts + splat(1.0))
                weights = if_less(codes[i], codes[j], weights, weights + splat(records[j].weight))
        store(cuts.sums + i * step, sums)
        if weighing:
            store(cuts.counts + i * step, counts)
            store(cuts.weights + i * step, weights)


cdef Py_ssize_t improve_together(Search* search, const int32_t* tile, Py_ssize_t count, Py_ssize_t width,
                                 Split* split) noexcept nogil:
    """As `improve` does for `width` features in turn, of which `tile` has a vector's worth of codes for each row.

    Returns the last that improved the split, or -1. There is one output, and no monotonic constraint.
    """
    cdef const Summary* summary = search.summary
    cdef const Record* records = summary.records
    cdef double* gains = search.cuts.gains
    cdef Py_ssize_t i, k, winner = -1, step = lanes(gains)
    cdef Doubles[COMPARED_ROWS] codes
    cdef double[COMPARED_ROWS] values
    cdef double[MOST_LANES] bests
    cdef Doubles best = splat(<double>-INFINITY), lowest = splat(<double>INFINITY)
    cdef double gain = split.gain
    search.cuts.size = count * step
    for i in range(count):
        codes[i] = load_integers(tile + i * step)
    for k in range(summary.n_channels):
        for i in range(count):
            values[i] = records[i].value
            if summary.labelled:
                values[i] = records[i].weight * (<Py_ssize_t>records[i].value == k)
        if k == 0:
            compare_rows(search.cuts, codes, records, values, count, True)
        else:
            compare_rows(search.cuts, codes, records, values, count, False)
        score_channel(search, 0, k)
    for i in range(count):
        best = maximum(load(gains + i * step), best)
    store(&bests[0], best)
    for k in range(width):
        winner = k if bests[k] > gain + search.margin else winner
        gain = bests[k] if winner == k else gain
    if winner >= 0:
        best = best - splat(search.margin) - splat(1e-15) * absolute(best)
        for i in range(count):
            lowest = if_less(best, load(gains + i * step), minimum(codes[i], lowest), lowest)
        store(&bests[0], lowest)
        split.gain, split.code = gain, <int32_t>bests[winner]
    return winner
