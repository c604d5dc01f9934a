"""A node's targets: its value and impurity, and its rows as the records whose sums score the cuts."""

from libc.math cimport M_LN2, fabs, log
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._compiled.binning cimport count_below
from fastml._compiled.cuts cimport Channel, Cuts, Doubles
from fastml._compiled.enums cimport Criterion
from fastml._compiled.lanes cimport if_equal, load_pairs, store_pairs
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport ceil_div, lanes, splat, total
from fastml._compiled.sorting cimport SLACK, bit_length, sort_values

cdef double HALF_MARGIN = 1e-12  # weights this close to half the total count as half, whatever their rounding


cdef int prepare_summary(Summary* summary, Py_ssize_t n, Arena arena) except -1:
    cdef Py_ssize_t outputs = summary.outputs
    summary.room = n + SLACK
    summary.records = <Record*>arena.take(outputs * summary.room, sizeof(Record))
    summary.samples = <Record*>arena.take(outputs * summary.room, sizeof(Record))
    summary.channels = <Channel*>arena.take(outputs * max(1, summary.classes), sizeof(Channel))
    summary.channel_starts = <int32_t*>arena.take(outputs + 1, sizeof(int32_t))
    summary.slots = <int32_t*>arena.take(summary.classes, sizeof(int32_t))
    if summary.criterion == Criterion.ABSOLUTE_ERROR:
        summary.places = <int32_t*>arena.take(outputs * summary.room, sizeof(int32_t))
        summary.ordered = <double*>arena.take(outputs * summary.room, sizeof(double))
        summary.tree = <Record*>arena.take(summary.room, sizeof(Record))
    return 0


cdef inline void weigh_two_classes(Record* records, Py_ssize_t count, double* masses) noexcept nogil:
    cdef Py_ssize_t block, step = lanes(masses)
    cdef Doubles weights, labels, zeros = splat(0.0), ones = zeros
    memset(records + count, 0, step * sizeof(Record))
    for block in range(ceil_div(count, step)):
        load_pairs(<const double*>(records + block * step), &weights, &labels)
        zeros = zeros + weights * (splat(1.0) - labels)
        ones = ones + weights * labels
    masses[0], masses[1] = total(zeros), total(ones)


cdef inline void centre_indicator(Record* records, Py_ssize_t count, double label, double absent,
                                  double present) noexcept nogil:
    cdef Py_ssize_t block, step = lanes(&label)
    cdef Doubles weights, labels
    cdef double* pairs
    for block in range(ceil_div(count, step)):
        pairs = <double*>(records + block * step)
        load_pairs(pairs, &weights, &labels)
        store_pairs(pairs, weights, weights * if_equal(labels, splat(label), splat(present), splat(absent)))


cdef void summarise_classes(Summary* summary, Record* records, Py_ssize_t count, double* shares) noexcept nogil:
    """Each class that occurs gets a channel. Gini's criterion on two is the squared error of one's indicator."""
    cdef Py_ssize_t i, k, last = 0, first = summary.n_channels
    cdef double weight = 0
    if summary.classes == 2:
        weigh_two_classes(records, count, shares)
    else:
        memset(shares, 0, summary.classes * sizeof(double))
        for i in range(count):
            shares[<Py_ssize_t>records[i].value] += records[i].weight
    for k in range(summary.classes):
        weight += shares[k]
    for k in range(summary.classes):
        if shares[k] > 0:
            summary.slots[k] = summary.n_channels
            summary.channels[summary.n_channels] = Channel(shares[k], shares[k] / weight)
            summary.n_channels += 1
            last = k
        shares[k] /= weight
    for k in range(first, summary.n_channels):
        if summary.criterion == Criterion.GINI:
            summary.impurity += summary.channels[k].mean * (1 - summary.channels[k].mean)
            summary.channels[k].total = 0
        elif summary.channels[k].mean > 0:
            summary.impurity -= summary.channels[k].mean * log(summary.channels[k].mean) / M_LN2
    summary.weight = weight
    summary.pure &= summary.n_channels == first + 1
    if summary.pure and summary.outputs == 1:
        return
    if summary.criterion == Criterion.GINI and summary.outputs == 1 and summary.n_channels == 2:
        centre_indicator(records, count, last, -shares[last], summary.channels[0].mean)
        summary.reach = max(shares[last], summary.channels[0].mean)
        summary.offset = shares[last]
        summary.channels[0] = Channel(0, 0)
        summary.n_channels = 1
        summary.labelled = False
        summary.unit = 2
    else:
        for i in range(count):
            records[i].value = summary.slots[<Py_ssize_t>records[i].value]


cdef double summarise_numbers(Summary* summary, Record* records, Py_ssize_t count) noexcept nogil:
    """Returns the mean. Squares are taken about it, so an offset in the target costs no digits."""
    cdef Py_ssize_t i
    cdef double origin = records[0].value, weight = 0, moment = 0, spread = 0, reach = 0, gap
    cdef bint varies = False
    if count == 1:  # half of a full tree's nodes
        summary.weight = records[0].weight
        return origin
    for i in range(count):
        weight += records[i].weight
        moment += records[i].weight * (records[i].value - origin)
        varies |= records[i].value != origin
    cdef double shift = moment / weight, mean = origin + shift
    if summary.criterion == Criterion.POISSON:
        for i in range(count):
            gap = log(records[i].value / mean) if records[i].value > 0 else 0
            records[i].value *= records[i].weight
            spread += records[i].value * gap
        summary.channels[summary.n_channels] = Channel(mean * weight, mean)
    else:
        for i in range(count):
            gap = records[i].value - origin - shift
            records[i].value = records[i].weight * gap
            spread += records[i].value * gap
            reach = max(reach, fabs(gap))
        summary.channels[summary.n_channels] = Channel(0, 0)
        summary.reach = reach if summary.outputs == 1 else 0
        summary.offset = mean
    summary.n_channels += 1
    summary.weight = weight
    summary.impurity += spread / weight
    summary.pure &= not varies
    return mean


cdef inline void enter(Record* tree, Py_ssize_t size, Py_ssize_t place, Record record) noexcept nogil:
    """Add a record to a Fenwick tree over the sorted targets."""
    place += 1
    while place <= size:
        tree[place].weight += record.weight
        tree[place].value += record.value
        place += place & -place


cdef inline Py_ssize_t descend(const Record* tree, Py_ssize_t size, double weight, Record* below) noexcept nogil:
    """The first place at which the entered weight reaches `weight`, and the sums before it."""
    cdef Py_ssize_t place = 0, step = <Py_ssize_t>1 << (bit_length(size) - 1)
    below[0] = Record(0, 0)
    while step:
        if place + step < size and below.weight + tree[place + step].weight < weight:
            place += step
            below.weight += tree[place].weight
            below.value += tree[place].value
        step //= 2
    return place


cdef inline double median(const Record* tree, const double* ordered, Py_ssize_t size, double weight) noexcept nogil:
    cdef Record below
    cdef double low = ordered[descend(tree, size, weight * (0.5 - HALF_MARGIN), &below)]
    return low / 2 + ordered[descend(tree, size, weight * (0.5 + HALF_MARGIN), &below)] / 2


cdef double summarise_medians(Summary* summary, Py_ssize_t output, Py_ssize_t count) noexcept nogil:
    """Returns the median, about which the targets are centred."""
    cdef Record* records = summary.records + output * summary.room
    cdef double* ordered = summary.ordered + output * summary.room
    cdef Py_ssize_t i, place
    cdef double weight = 0, spread = 0
    for i in range(count):
        ordered[i] = records[i].value
    sort_values(ordered, count)
    memset(summary.tree, 0, (count + 1) * sizeof(Record))
    for i in range(count):
        count_below(ordered, count, &records[i].value, &place, 1)
        summary.places[output * summary.room + i] = place
        enter(summary.tree, count, place, records[i])
        weight += records[i].weight
    cdef double middle = median(summary.tree, ordered, count, weight)
    summary.pure &= ordered[0] == ordered[count - 1]
    for i in range(count):
        ordered[i] -= middle
        records[i].value = records[i].weight * (records[i].value - middle)
        spread += fabs(records[i].value)
    summary.weight = weight
    summary.impurity += spread / weight
    summary.offset = middle
    return middle


cdef void summarise(Summary* summary, const int32_t* rows, Py_ssize_t count, double* values) noexcept nogil:
    """Describe the node with these rows, and write its value: each output's class shares, mean or median."""
    cdef Py_ssize_t i, output, outputs = summary.outputs
    cdef Record* records
    cdef const Record* samples
    summary.impurity = summary.offset = summary.reach = summary.n_channels = 0
    summary.unit = 1 / M_LN2 if summary.criterion == Criterion.ENTROPY else 1
    summary.pure = True
    summary.labelled = summary.classes > 0
    for output in range(outputs):
        records = summary.records + output * summary.room
        samples = summary.samples + output * summary.room
        for i in range(count):
            records[i] = samples[rows[i]]
        summary.channel_starts[output] = summary.n_channels
        if summary.classes:
            summarise_classes(summary, records, count, values + output * summary.classes)
        elif summary.criterion == Criterion.ABSOLUTE_ERROR:
            values[output] = summarise_medians(summary, output, count)
        else:
            values[output] = summarise_numbers(summary, records, count)
    summary.channel_starts[outputs] = summary.n_channels


cdef void subtract_errors(const Summary* summary, Py_ssize_t output, const int32_t* order, Cuts* cuts,
                          bint left) noexcept nogil:
    """Take one side's absolute error from each cut's gain, as that side grows by a row at a time."""
    cdef Py_ssize_t step, cut, at, size = cuts.size
    cdef const Record* records = summary.records + output * summary.room
    cdef const double* ordered = summary.ordered + output * summary.room
    cdef double* values = cuts.left_values if left else cuts.right_values
    cdef Record side = Record(0, 0), below
    cdef double middle
    memset(summary.tree, 0, (size + 1) * sizeof(Record))
    for step in range(size - 1):
        cut = step if left else size - 2 - step
        at = order[cut if left else cut + 1]
        enter(summary.tree, size, summary.places[output * summary.room + at], records[at])
        side.weight += records[at].weight
        side.value += records[at].value
        if cuts.counts[cut] > 0:
            middle = ordered[descend(summary.tree, size, side.weight / 2, &below)]
            cuts.gains[cut] -= side.value - 2 * below.value - middle * (side.weight - 2 * below.weight)
            values[cut] = summary.offset + median(summary.tree, ordered, size, side.weight)


cdef void absolute_gains(const Summary* summary, const int32_t* order, Cuts* cuts) noexcept nogil:
    """The fall in absolute error at each cut of the records in this order, and the two sides' medians."""
    cdef Py_ssize_t i
    for i in range(cuts.size):
        cuts.gains[i] = summary.weight * summary.impurity
    for i in range(summary.outputs):
        subtract_errors(summary, i, order, cuts, True)
        subtract_errors(summary, i, order, cuts, False)
