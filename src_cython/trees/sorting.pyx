"""Sorting without a branch on the data: Batcher's bitonic network in vectors, and counting sorts for many integers."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastml._compiled.lanes cimport merge_lanes, reverse_lanes, sort_lanes
from fastml._compiled.simd cimport (
    MOST_LANES,
    VECTOR_BYTES,
    Vec,
    ceil_div,
    count_up,
    if_less,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    store,
)


cdef enum:
    BLOCK = 4  # vectors that are sorted in registers
    DIGIT_BITS = 11  # a pass of the counting sort writes to as many places as the first cache holds
    NETWORK_KEYS = 16 * VECTOR_BYTES * VECTOR_BYTES  # beyond this many, counting is the faster
    FIRST_NORMAL = 1 << 23  # the bits of floats from here up to infinity are ordered as integers are
    NORMAL_FLOATS = 254 << 23


cdef inline void order_pair(const floating* like, Vec[floating]* low, Vec[floating]* high) noexcept nogil:
    cdef Vec[floating] lesser = minimum(low[0], high[0])
    high[0] = maximum(low[0], high[0])
    low[0] = lesser


cdef inline void merge_registers(const floating* like, Vec[floating]* v, int size) noexcept nogil:
    """Sort a bitonic sequence of 1, 2 or 4 vectors."""
    cdef int i
    if size == 4:
        order_pair(like, v, v + 2)
        order_pair(like, v + 1, v + 3)
    for i in range(size // 2):
        order_pair(like, v + 2 * i, v + 2 * i + 1)
    for i in range(size):
        v[i] = merge_lanes(v[i])


cdef inline void sort_block(floating* values, Py_ssize_t count, int size) noexcept nogil:
    """Sort up to `size` vectors, and fill what `count` leaves of them with infinity."""
    cdef Py_ssize_t i, step = lanes(values)
    cdef Vec[floating] v[BLOCK]
    cdef Vec[floating] last
    for i in range(size):
        v[i] = if_less(count_up(<floating>(i * step)), splat(<floating>count), load(values + i * step),
                       splat(<floating>INFINITY))
        v[i] = sort_lanes(v[i])
    for i in range(size // 2):
        v[2 * i + 1] = reverse_lanes(v[2 * i + 1])
        merge_registers(values, &v[2 * i], 2)
    if size == 4:
        last = reverse_lanes(v[2])
        v[2] = reverse_lanes(v[3])
        v[3] = last
        merge_registers(values, &v[0], 4)
    for i in range(size):
        store(values + i * step, v[i])


cdef inline Py_ssize_t first_half(Py_ssize_t blocks) noexcept nogil:
    """The network is that of the next power of two, less the comparisons with places beyond the end."""
    return <Py_ssize_t>1 << (bit_length(blocks - 1) - 1)


cdef void merge_blocks(floating* values, Py_ssize_t blocks) noexcept nogil:
    cdef Py_ssize_t i, half, step = lanes(values)
    cdef Vec[floating] v[BLOCK]
    cdef floating* upper
    while blocks > 1:
        half = first_half(blocks)
        upper = values + half * BLOCK * step
        for i in range((blocks - half) * BLOCK):
            v[0] = load(values + i * step)
            v[1] = load(upper + i * step)
            store(values + i * step, minimum(v[0], v[1]))
            store(upper + i * step, maximum(v[0], v[1]))
        merge_blocks(values, half)
        values = upper
        blocks -= half
    for i in range(BLOCK):
        v[i] = load(values + i * step)
    merge_registers(values, &v[0], BLOCK)
    for i in range(BLOCK):
        store(values + i * step, v[i])


cdef void sort_blocks(floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, step = lanes(values), blocks = ceil_div(count, BLOCK * step)
    if blocks == 1:
        sort_block(values, count, BLOCK)
        return
    cdef Py_ssize_t half = first_half(blocks)
    cdef floating* upper = values + half * BLOCK * step
    cdef Vec[floating] low, high
    sort_blocks(values, half * BLOCK * step)
    sort_blocks(upper, count - half * BLOCK * step)
    for i in range((blocks - half) * BLOCK):
        low = load(upper - (i + 1) * step)
        high = load(upper + i * step)
        store(upper - (i + 1) * step, minimum(low, reverse_lanes(high)))
        store(upper + i * step, maximum(reverse_lanes(low), high))
    merge_blocks(values, half)
    merge_blocks(upper, blocks - half)


cdef void sort_values(floating* values, Py_ssize_t count) noexcept nogil:
    """Sort numbers, none of them NaN, in an array with SLACK."""
    if count <= lanes(values):
        sort_block(values, count, 1)
    elif count <= 2 * lanes(values):
        sort_block(values, count, 2)
    else:
        sort_blocks(values, count)


cdef inline void sort_by_network(const int32_t* codes, Py_ssize_t count, int32_t low, int bits, int32_t* order,
                                 int32_t* ordered, float* spare) noexcept nogil:
    """A code and its place share the bits of one float."""
    cdef Py_ssize_t block, at, blocks = ceil_div(count, MOST_LANES)
    cdef int i
    cdef uint32_t[MOST_LANES] keys
    for block in range(blocks):
        at = block * MOST_LANES
        for i in range(MOST_LANES):
            keys[i] = ((<uint32_t>codes[at + i] - low) << bits) + <uint32_t>(at + FIRST_NORMAL) + i
        memcpy(spare + at, keys, sizeof(keys))
    sort_values(spare, count)
    for block in range(blocks):
        at = block * MOST_LANES
        memcpy(keys, spare + at, sizeof(keys))
        for i in range(MOST_LANES):
            order[at + i] = keys[i] & ((1 << bits) - 1)
        for i in range(MOST_LANES):
            ordered[at + i] = ((keys[i] - FIRST_NORMAL) >> bits) + low


cdef void sort_by_counting(const int32_t* codes, Py_ssize_t count, int32_t low, int code_bits, int32_t* order,
                           int32_t* ordered, uint64_t* spare) noexcept nogil:
    """A radix sort, from the lowest digit. The code is the upper half of a word, and its place the lower."""
    cdef int digit, shift, passes = ceil_div(code_bits, min(<int>DIGIT_BITS, max(6, bit_length(count))))
    cdef int bits = ceil_div(code_bits, passes)
    cdef Py_ssize_t i, size = 1 << bits
    cdef uint32_t[1 << DIGIT_BITS] places
    cdef uint32_t before
    cdef uint64_t key, following
    cdef uint64_t* keys = spare
    cdef uint64_t* moved = spare + count
    for i in range(count):
        keys[i] = <uint64_t>(codes[i] - low) << 32 | i
    for digit in range(passes):
        shift = 32 + digit * bits
        memset(places, 0, size * sizeof(uint32_t))
        # A key is read a turn early, since a processor may let no load pass a store whose address it lacks.
        following = keys[0]
        for i in range(count):
            key, following = following, keys[i + 1]
            places[key >> shift & (size - 1)] += 1
        before = 0
        for i in range(size):
            before += places[i]
            places[i] = before - places[i]
        following = keys[0]
        for i in range(count):
            key, following = following, keys[i + 1]
            before = places[key >> shift & (size - 1)]
            places[key >> shift & (size - 1)] = before + 1
            moved[before] = key
        keys, moved = moved, keys
    for i in range(count):
        order[i] = <int32_t>keys[i]
        ordered[i] = <int32_t>(keys[i] >> 32) + low
    memset(order + count, 0, MOST_LANES * sizeof(int32_t))


cdef void sort_codes(const int32_t* codes, Py_ssize_t count, int32_t low, int32_t high, int32_t* order,
                     int32_t* ordered, uint64_t* spare) noexcept nogil:
    """A stable sort of codes from `low` to `high`: ordered = codes[order]. `spare` holds twice `count`, and SLACK.

    `order` ends with zeros, up to a whole vector of doubles.
    """
    cdef int bits = bit_length(count - 1)
    if count <= NETWORK_KEYS and <uint64_t>(high - low + 1) << bits <= NORMAL_FLOATS:
        sort_by_network(codes, count, low, bits, order, ordered, <float*>spare)
    else:
        sort_by_counting(codes, count, low, bit_length(high - low), order, ordered, spare)
