"""Reading the ranks of a node's rows."""

from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint16_t, uint32_t

from fastml._compiled.binning cimport code_t
from fastml._compiled.simd cimport prefetch
from fastml._compiled.splitting cimport Feature


cdef enum:
    FEW_ROWS = 48  # up to which a second loop, in vectors, costs more than it saves


cdef struct Ranks:
    Py_ssize_t n, d
    const void* codes
    int width  # of a code, in bytes
    const double* levels
    const Py_ssize_t* starts
    const Py_ssize_t* indptr  # or NULL if X is dense
    const int32_t* indices
    int32_t zero  # the code of a value that is not stored


cdef inline void copy_codes(const code_t* codes, Py_ssize_t ahead, const int32_t* places, Py_ssize_t count,
                            Feature* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t code, low = INT32_MAX, high = 0
    cdef int32_t* copies = out.codes
    if count <= FEW_ROWS:
        for i in range(count):
            prefetch(codes + ahead + places[i])
            code = copies[i] = codes[places[i]]
            low = min(low, code)
            high = max(high, code)
    else:
        for i in range(count):
            if ahead:
                prefetch(codes + ahead + places[i])
            copies[i] = codes[places[i]]
        for i in range(count):
            low = min(low, copies[i])
            high = max(high, copies[i])
    out.size = count
    out.low, out.high = low, high


cdef inline void gather_codes(const Ranks* ranks, Py_ssize_t first, Py_ssize_t ahead, const int32_t* places,
                              Py_ssize_t count, Feature* out) noexcept nogil:
    """The codes at these places after `first`. Those `ahead` of them are fetched meanwhile."""
    if ranks.width == 1:
        copy_codes(<const uint8_t*>ranks.codes + first, ahead, places, count, out)
    elif ranks.width == 2:
        copy_codes(<const uint16_t*>ranks.codes + first, ahead, places, count, out)
    else:
        copy_codes(<const uint32_t*>ranks.codes + first, ahead, places, count, out)


cdef inline void replace_code(Feature* feature, int32_t old, int32_t new) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t* codes = feature.codes
    for i in range(feature.size):
        codes[i] = new if codes[i] == old else codes[i]


cdef inline int32_t highest_below(const Feature* feature, int32_t limit) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t high = -1
    for i in range(feature.size):
        high = max(high, feature.codes[i] | -<int32_t>(feature.codes[i] >= limit))
    return high


cdef inline int32_t lowest_above(const Feature* feature, int32_t limit) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t low = INT32_MAX
    for i in range(feature.size):
        low = min(low, feature.codes[i] | INT32_MAX & -<int32_t>(feature.codes[i] <= limit))
    return low


cdef inline bint copy_tile(const code_t* codes, const Ranks* ranks, const int32_t* rows, Py_ssize_t count,
                           const int32_t* features, Py_ssize_t width, int32_t* tile, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t i, k, j
    cdef int32_t code, missing
    cdef bint gaps = False
    cdef const code_t* column
    for k in range(width):
        j = features[k]
        column = codes + j * ranks.n
        missing = ranks.starts[j + 1] - ranks.starts[j]
        for i in range(count):
            code = tile[i * step + k] = column[rows[i]]
            gaps |= code == missing
    return gaps


cdef inline bint gather_tile(const Ranks* ranks, const int32_t* rows, Py_ssize_t count, const int32_t* features,
                             Py_ssize_t width, int32_t* tile, Py_ssize_t step) noexcept nogil:
    """tile[i * step + k] is the code of rows[i] in features[k], of a dense X. Returns whether any is missing."""
    if ranks.width == 1:
        return copy_tile(<const uint8_t*>ranks.codes, ranks, rows, count, features, width, tile, step)
    if ranks.width == 2:
        return copy_tile(<const uint16_t*>ranks.codes, ranks, rows, count, features, width, tile, step)
    return copy_tile(<const uint32_t*>ranks.codes, ranks, rows, count, features, width, tile, step)
