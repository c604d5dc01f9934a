"""Ruling out most cuts of a large node without sorting it, if its gain is the fall in one squared error.

One pass sums the records in buckets of neighbouring codes. That gives the gain of the cut after each bucket, and a
bound on the cuts inside it. A bucket whose bound is below a gain that is known cannot hold the best cut, so only the
others' records need sorting. Most features have none left.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from fastml._compiled.cuts cimport Doubles, right_weight
from fastml._compiled.growth cimport Split
from fastml._compiled.impurity cimport Record
from fastml._compiled.lanes cimport load_pairs, running_sum
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport absolute, ceil_div, greatest, lanes, maximum, minimum, round_up, splat, store
from fastml._compiled.sorting cimport SLACK, bit_length
from fastml._compiled.splitting cimport Feature, Search, improve


cdef enum:
    SCREENED_ROWS = 96  # fewer are sorted as fast
    BUCKET_ROWS = 4  # a bucket has at least this many records, on average
    BUCKET_CODES = 4  # and this many codes, since a narrower range is counted as fast
    MOST_BUCKETS = 1024  # their sums stay in the first cache
    BATCH = 8  # records whose loads come first, since a processor may let no load pass a store whose address it lacks


cdef struct Screen:
    Py_ssize_t size  # the number of buckets
    int shift  # a bucket has 2**shift codes
    Py_ssize_t stride  # `size`, in whole vectors
    Record* sums  # each bucket's records whose value is not positive; a `stride` later, its other ones
    double* bounds
    uint8_t* kept  # whether the best cut may be in the bucket, for each of `sums`
    int32_t* cells  # each record's place in `sums`
    int32_t* codes  # these two are what is left to sort
    Record* records


cdef inline int prepare_screen(Screen* screen, Py_ssize_t n, Arena arena) except -1:
    cdef Py_ssize_t buckets = round_up(min(<Py_ssize_t>MOST_BUCKETS, n), 8)
    screen.sums = <Record*>arena.take(2 * buckets, sizeof(Record))
    screen.bounds = <double*>arena.take(buckets, sizeof(double))
    screen.kept = <uint8_t*>arena.take(2 * buckets, 1)
    screen.cells = <int32_t*>arena.take(n + SLACK, sizeof(int32_t))
    screen.codes = <int32_t*>arena.take(n + buckets + SLACK, sizeof(int32_t))
    screen.records = <Record*>arena.take(n + buckets + SLACK, sizeof(Record))
    return 0


cdef inline void add_to_buckets(const Record* records, const int32_t* cells, int count, Record* sums) noexcept nogil:
    cdef int i
    cdef Py_ssize_t[BATCH] places
    cdef Record record, before
    for i in range(count):
        places[i] = cells[i]
    for i in range(count):
        record, before = records[i], sums[places[i]]
        sums[places[i]] = Record(before.weight + record.weight, before.value + record.value)


cdef inline void fill_buckets(Screen* screen, const Feature* feature) noexcept nogil:
    cdef Py_ssize_t i, count = feature.size
    cdef const int32_t* codes = feature.codes
    cdef const Record* records = feature.records
    cdef int32_t* cells = screen.cells
    cdef Record* sums = screen.sums
    cdef int32_t low = feature.low, shift = screen.shift, stride = screen.stride
    memset(sums, 0, 2 * stride * sizeof(Record))
    for i in range(count):
        cells[i] = ((codes[i] - low) >> shift) + (stride if records[i].value > 0 else 0)
    for i in range(count // BATCH):
        add_to_buckets(records + i * BATCH, cells + i * BATCH, BATCH, sums)
    for i in range(count // BATCH * BATCH, count):
        add_to_buckets(records + i, cells + i, 1, sums)


cdef inline Doubles most_gain(Doubles size, Doubles left_weight, Doubles other_weight, Doubles reach) noexcept nogil:
    """Of a cut whose sides' sums are at most `size`, and whose weights are at least these. No mean exceeds `reach`."""
    return size * (minimum(size / left_weight, reach) + minimum(size / other_weight, reach))


cdef inline double bound_buckets(Screen* screen, const Search* search, double* attained) noexcept nogil:
    """Write each bucket's bound, and return the greatest. `attained` gets the best gain between buckets.

    Inside a bucket, the running sum is furthest from zero if all the values of one sign come first.
    """
    cdef Py_ssize_t block, at, step = lanes(screen.bounds)
    cdef Doubles weight = splat(0.0), total = weight, best = weight, highest = weight
    cdef Doubles reach = splat(search.summary.reach), tiny = splat(1e-300)
    cdef Doubles falling_weight, falls, rising_weight, rises, own, left_weight, other_weight, left, bound
    for block in range(ceil_div(screen.size, step)):
        at = block * step
        load_pairs(<const double*>(screen.sums + at), &falling_weight, &falls)
        load_pairs(<const double*>(screen.sums + screen.stride + at), &rising_weight, &rises)
        own = falling_weight + rising_weight
        left_weight = running_sum(own, &weight)
        other_weight = right_weight(&search.limits, left_weight)
        left = running_sum(falls + rises, &total)
        best = maximum(most_gain(absolute(left), left_weight, other_weight, reach), best)
        bound = most_gain(maximum(left - falls, rises - left), maximum(left_weight - own, tiny), other_weight, reach)
        store(screen.bounds + at, bound)
        highest = maximum(bound, highest)
    attained[0] = greatest(best)
    return greatest(highest)


cdef inline Py_ssize_t merge_buckets(Screen* screen, const Feature* feature, double bar) noexcept nogil:
    """Keep the buckets whose bound reaches `bar`. Each run of others becomes one record; returns their number."""
    cdef Py_ssize_t bucket, first, last = 0, runs = 0, size = screen.size, stride = screen.stride
    cdef const double* bounds = screen.bounds
    cdef const Record* sums = screen.sums
    cdef uint8_t* kept = screen.kept
    cdef Record run
    for bucket in range(size):
        kept[bucket] = kept[stride + bucket] = bounds[bucket] >= bar
    while last < size:
        first, run = last, Record(0, 0)
        while last < size and bounds[last] < bar:
            run.weight += sums[last].weight + sums[stride + last].weight
            run.value += sums[last].value + sums[stride + last].value
            last += 1
        if run.weight > 0:
            screen.codes[runs] = feature.high if last == size else feature.low + (first << screen.shift)
            screen.records[runs] = run
            runs += 1
        last += 1
    return runs


cdef inline Py_ssize_t list_kept(const uint8_t* kept, const int32_t* cells, Py_ssize_t first, int count, int32_t* out,
                                 Py_ssize_t found) noexcept nogil:
    cdef int i
    cdef Py_ssize_t[BATCH] flags
    for i in range(count):
        flags[i] = kept[cells[first + i]]
    for i in range(count):
        out[found] = first + i
        found += flags[i]
    return found


cdef inline Py_ssize_t copy_kept(Screen* screen, const Feature* feature, Py_ssize_t runs) noexcept nogil:
    """The kept buckets' records follow those of the runs. Returns how many there are in all."""
    cdef Py_ssize_t i, size = runs, count = feature.size
    cdef Screen own = screen[0]
    for i in range(count // BATCH):
        size = list_kept(own.kept, own.cells, i * BATCH, BATCH, own.codes, size)
    for i in range(count // BATCH * BATCH, count):
        size = list_kept(own.kept, own.cells, i, 1, own.codes, size)
    for i in range(runs, size):
        own.records[i] = feature.records[own.codes[i]]
        own.codes[i] = feature.codes[own.codes[i]]
    return size


cdef inline bint improve_screened(Screen* screen, Search* search, const Feature* feature, Split* split) noexcept nogil:
    """As `improve`, which gets only what the screen lets through."""
    cdef Py_ssize_t span = feature.high - feature.low
    cdef Py_ssize_t buckets = min(<Py_ssize_t>MOST_BUCKETS, feature.size // BUCKET_ROWS)
    cdef double attained, highest
    if feature.size < SCREENED_ROWS or span < BUCKET_CODES * buckets or not search.summary.reach:
        return improve(search, feature, split)
    screen.shift = bit_length(span // buckets)
    screen.size = (span >> screen.shift) + 1
    screen.stride = round_up(screen.size, 8)
    fill_buckets(screen, feature)
    highest = bound_buckets(screen, search, &attained)
    if highest < split.gain:
        return False
    if search.limits.min_count > 1 or search.limits.min_weight > 0 or feature.sign:  # the best cut may be forbidden
        return improve(search, feature, split)
    cdef double bar = max(split.gain, attained) - 2 * search.margin  # one margin for ties, and one for rounding
    cdef Py_ssize_t size = copy_kept(screen, feature, merge_buckets(screen, feature, bar))
    cdef Feature rest = Feature(screen.codes, screen.records, size, feature.low, feature.high,
                                feature.size + feature.hidden - size, feature.low, 0)
    return improve(search, &rest, split)
