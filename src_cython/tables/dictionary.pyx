"""Dictionary encoding: a column's distinct values, in order of first appearance, and each row's place among them.

Strings and values of a fixed width are keys of bytes in a hash table with linear probing. Each thread encodes a stretch
of rows by a table of its own. The tables are merged in order, so the codes do not depend on the number of threads.
"""

import numpy as np

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from cython.parallel cimport prange
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy, memset

from fastml._compiled.arrow cimport LONGEST_IN_VIEW, ArrowArray, ArrowArrayStream, ArrowSchema, StringView
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport prefetch
from fastml._compiled.sweep cimport part_start

cdef extern from *:
    """
    #define GOLDEN 0x9E3779B97F4A7C15ULL
    #define MIXER 0xD6E8FEB86659FD93ULL
    """
    const uint64_t GOLDEN, MIXER  # odd multipliers whose bits have no pattern

cdef enum:
    WORD = 8
    INLINE = 3 * WORD  # a key of up to so many bytes is compared without reading the column again
    NULL_LENGTH = -1  # of the key of a row that is marked as missing
    FIRST_BITS = 11  # a table starts so large that a few dozen keys seldom collide, which would mispredict a branch
    SLOTS_PER_KEY = 4
    FEWEST_ROWS = 8192  # for a thread, to repay the merge of its table
    CACHED_BITS = 17  # a larger table leaves the second-level cache, so its entries are fetched ahead
    LOOKAHEAD = 16  # rows
    CACHE_BITS = 10  # of the table of objects that were seen lately

cdef uint8_t[4 * WORD] MASKS  # two words read from 2 * WORD - n keep the first n bytes
memset(MASKS, 255, 2 * WORD)


cdef struct Key:
    uint64_t first, second, last  # words of the bytes, padded with zeros
    Py_ssize_t length
    const char* start


cdef struct Table:
    int32_t* slots  # a code plus 1, or 0 if free
    Key* keys  # by code
    Py_ssize_t count
    int bits
    bint failed  # for lack of memory


cdef struct Chunk:
    const char* values  # or the offsets of strings
    const char* text  # NULL unless they are strings
    const char* end  # of the memory that holds the keys
    const uint8_t* missing  # or NULL
    Py_ssize_t first, count, stride, width
    const ArrowArray* views  # NULL unless the chunk is of Arrow's string views, which need only `first` and `count`


cdef inline uint64_t word_at(const void* start) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, start, WORD)
    return word


cdef inline Key key_of(const char* start, Py_ssize_t length, const char* end) noexcept nogil:
    """Whole words are read and masked, so that strings of mixed lengths take the same branches."""
    cdef char[2 * WORD] padded
    cdef const char* source = start
    if end - start < 2 * WORD:
        memset(padded, 0, 2 * WORD)
        memcpy(padded, start, length)
        source = padded
    cdef const uint8_t* mask = &MASKS[2 * WORD - min(length, 2 * WORD)]
    cdef uint64_t last = word_at(source + max(length - WORD, 0)) & -<uint64_t>(length > 2 * WORD)
    return Key(word_at(source) & word_at(mask), word_at(source + WORD) & word_at(mask + WORD), last, length, start)


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * MIXER
    return state ^ (state >> 32)


cdef inline size_t first_slot(Key key, int bits) noexcept nogil:
    cdef uint64_t state = mixed(mixed(mixed(key.length, key.last), key.second), key.first)
    cdef Py_ssize_t at = 2 * WORD
    while at < key.length - WORD:
        state = mixed(state, word_at(key.start + at))
        at += WORD
    return state * GOLDEN >> (64 - bits)


cdef inline bint same(const Key* known, Key key) noexcept nogil:
    if (known.first ^ key.first) | (known.second ^ key.second) | (known.last ^ key.last) | (known.length ^ key.length):
        return False
    return key.length <= INLINE or memcmp(known.start, key.start, key.length) == 0


cdef void resize(Table* table, int bits) noexcept nogil:
    cdef size_t slot, size = <size_t>1 << bits
    cdef Py_ssize_t code
    cdef Key* keys = <Key*>realloc(table.keys, size // SLOTS_PER_KEY * sizeof(Key))
    if keys != NULL:
        table.keys = keys
    free(table.slots)
    table.slots = <int32_t*>calloc(size, sizeof(int32_t))
    table.bits = bits
    table.failed = keys == NULL or table.slots == NULL or table.count > INT32_MAX // 2
    if table.failed:
        return
    for code in range(table.count):
        slot = first_slot(keys[code], bits)
        while table.slots[slot]:
            slot = (slot + 1) & (size - 1)
        table.slots[slot] = code + 1


cdef inline int32_t code_of(Table* table, Key key) noexcept nogil:
    """A new key gets the next code. The caller must stop once the table has failed."""
    cdef size_t slot = first_slot(key, table.bits)
    while table.slots[slot]:
        if same(table.keys + table.slots[slot] - 1, key):
            return table.slots[slot] - 1
        slot = (slot + 1) & ((<size_t>1 << table.bits) - 1)
    table.keys[table.count] = key
    table.count += 1
    table.slots[slot] = table.count
    if table.count * SLOTS_PER_KEY == <Py_ssize_t>1 << table.bits:
        resize(table, table.bits + 2)
    return table.count - 1


cdef inline void fetch_ahead(const Table* table, Key sooner, Key later) noexcept nogil:
    """A look-up misses the cache twice: at the slot, and then at the key that the slot names."""
    prefetch(table.slots + first_slot(later, table.bits))
    cdef const Key* known = table.keys + max(table.slots[first_slot(sooner, table.bits)] - 1, 0)
    prefetch(known)
    prefetch(&known.length)


cdef inline Key key_at(Chunk chunk, Py_ssize_t row, bint strings, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t begin, end
    if chunk.missing != NULL and chunk.missing[row]:
        return Key(0, 0, 0, NULL_LENGTH, NULL)
    if not strings:
        return key_of(chunk.values + row * chunk.stride, width, chunk.end)
    begin = (<const int32_t*>chunk.values)[row] if width == 4 else (<const int64_t*>chunk.values)[row]
    end = (<const int32_t*>chunk.values)[row + 1] if width == 4 else (<const int64_t*>chunk.values)[row + 1]
    return key_of(chunk.text + begin, end - begin, chunk.end)


cdef inline void encode_rows(Table* table, Chunk chunk, Py_ssize_t start, Py_ssize_t stop, bint strings,
                             Py_ssize_t width, int32_t* codes) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        if table.bits > CACHED_BITS and row + 2 * LOOKAHEAD < stop:
            fetch_ahead(table, key_at(chunk, row + LOOKAHEAD, strings, width),
                        key_at(chunk, row + 2 * LOOKAHEAD, strings, width))
        codes[row] = code_of(table, key_at(chunk, row, strings, width))
        if table.failed:
            return


cdef inline void encode_view_rows(Table* table, const ArrowArray* array, Py_ssize_t start, Py_ssize_t stop,
                                  int32_t* codes) noexcept nogil:
    """The buffers are the validity bits, the views, each text, and last the texts' sizes."""
    cdef const uint8_t* valid = <const uint8_t*>array.buffers[0]
    cdef const StringView* views = <const StringView*>array.buffers[1]
    cdef const int64_t* sizes = <const int64_t*>array.buffers[array.n_buffers - 1]
    cdef const char* text
    cdef Py_ssize_t row, at
    cdef Key key
    for row in range(start, stop):
        at = array.offset + row
        if valid != NULL and not valid[at >> 3] >> (at & 7) & 1:
            key = Key(0, 0, 0, NULL_LENGTH, NULL)
        elif views[at].length <= LONGEST_IN_VIEW:
            key = key_of(<const char*>&views[at].prefix, views[at].length,
                         <const char*>(views + array.offset + array.length))
        else:
            text = <const char*>array.buffers[2 + views[at].buffer]
            key = key_of(text + views[at].offset, views[at].length, text + sizes[views[at].buffer])
        codes[row] = code_of(table, key)
        if table.failed:
            return


cdef void encode_part(Table* shared, const Chunk* chunks, Py_ssize_t count, Py_ssize_t first, Py_ssize_t last,
                      int32_t* codes) noexcept nogil:
    """Rows `first` to `last` of the column. The usual widths are constants, which shortens their keys' code."""
    cdef Table table = Table(NULL, NULL, 0, 0, False)  # on the stack, where no other thread shares its cache line
    cdef Py_ssize_t c, start, stop
    cdef Chunk chunk
    resize(&table, FIRST_BITS)
    for c in range(count):
        if table.failed:
            break
        chunk = chunks[c]
        start = max(first - chunk.first, 0)
        stop = min(last - chunk.first, chunk.count)
        if chunk.views != NULL:
            encode_view_rows(&table, chunk.views, start, stop, codes + chunk.first)
        elif chunk.text != NULL:
            encode_rows(&table, chunk, start, stop, True, chunk.width, codes + chunk.first)
        elif chunk.width == 1:
            encode_rows(&table, chunk, start, stop, False, 1, codes + chunk.first)
        elif chunk.width == 2:
            encode_rows(&table, chunk, start, stop, False, 2, codes + chunk.first)
        elif chunk.width == 4:
            encode_rows(&table, chunk, start, stop, False, 4, codes + chunk.first)
        elif chunk.width == 8:
            encode_rows(&table, chunk, start, stop, False, 8, codes + chunk.first)
        else:
            encode_rows(&table, chunk, start, stop, False, chunk.width, codes + chunk.first)
    shared[0] = table


cdef inline void look_up(int32_t* codes, Py_ssize_t start, Py_ssize_t stop, const int32_t* places) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        codes[row] = places[codes[row]]


cdef void merge_tables(Table* tables, Py_ssize_t parts) noexcept nogil:
    """Add every table's keys to the first. Each other's slots then hold its keys' codes in the first."""
    cdef Py_ssize_t part, code
    for part in range(parts):
        tables.failed |= tables[part].failed
    for part in range(1, parts):
        for code in range(tables[part].count):
            if tables.failed:
                return
            tables[part].slots[code] = code_of(tables, tables[part].keys[code])


cdef inline const char* address_of(array) except? NULL:
    return <const char*><uintptr_t>array.ctypes.data


cdef Chunk view_chunk(values, missing, text, Py_ssize_t first) except *:
    cdef Chunk chunk = Chunk(address_of(values), NULL, NULL, NULL, first, len(values), values.strides[0],
                             values.itemsize, NULL)
    chunk.end = chunk.values + max((chunk.count - 1) * chunk.stride, 0) + chunk.width
    if text is not None:
        chunk.count -= 1
        chunk.text = address_of(text)
        chunk.end = chunk.text + len(text)
        if not values.flags.c_contiguous or values[chunk.count] > len(text):
            raise ValueError("the offsets must be contiguous, and lie within the text")
    if missing is not None:
        chunk.missing = <const uint8_t*>address_of(missing)
        if len(missing) != chunk.count or not missing.flags.c_contiguous:
            raise ValueError("the mask must be contiguous, and match the values")
    return chunk


cdef tuple distinct_values(const Table* table, dtype):
    """The keys as an array, and the code of the missing rows."""
    cdef Py_ssize_t code, null = -1
    cdef const Key* key
    cdef bint strings = dtype is None
    values = np.full(table.count, None) if strings else np.zeros(table.count, dtype)
    cdef char* out = <char*>address_of(values)
    for code in range(table.count):
        key = table.keys + code
        if key.length == NULL_LENGTH:
            null = code
        elif strings:
            values[code] = PyUnicode_DecodeUTF8(key.start, key.length, NULL)
        else:
            memcpy(out + code * key.length, key.start, key.length)
    return values, null


cdef tuple encode_chunks(const Chunk* chunks, Py_ssize_t count, Py_ssize_t n, dtype):
    """`dtype` is None for strings."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t part
    result = np.empty(n, np.int32)
    cdef int32_t* codes = <int32_t*>address_of(result)
    cdef int parts = team_size(15.0 * n, max(n // FEWEST_ROWS, 1))
    cdef Table* tables = <Table*>arena.zeros(parts, sizeof(Table))
    try:
        with nogil:
            for part in prange(parts, num_threads=parts, schedule="static"):
                encode_part(tables + part, chunks, count, part_start(n, parts, part), part_start(n, parts, part + 1),
                            codes)
            merge_tables(tables, parts)
        if tables.failed:
            raise MemoryError(f"The distinct values among {n:,} rows do not fit in memory.")
        for part in prange(1, parts, nogil=True, num_threads=parts, schedule="static"):
            look_up(codes, part_start(n, parts, part), part_start(n, parts, part + 1), tables[part].slots)
        return result, *distinct_values(tables, dtype)
    finally:
        for part in range(parts):
            free(tables[part].slots)
            free(tables[part].keys)


def encode_bytes(chunks):
    """Each row's code, the distinct values, and the code of the rows that are marked as missing, or -1.

    A chunk is (values, missing, text). Values of a fixed width are the same if their bytes are. With a text, they are
    offsets into its UTF-8, and the distinct values are Python's strings.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t c, n = 0, count = len(chunks)
    cdef Chunk* views = <Chunk*>arena.take(count, sizeof(Chunk))
    for c, (values, missing, text) in enumerate(chunks):
        views[c] = view_chunk(values, missing, text, n)
        n += views[c].count
    return encode_chunks(views, count, n, None if views.text != NULL else chunks[0][0].dtype)


@cython.internal
cdef class ArrowChunk:
    """Keeps an array's buffers alive."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


cdef list read_string_views(ArrowArrayStream* stream):
    cdef ArrowSchema schema
    cdef ArrowChunk chunk
    if stream.get_schema(stream, &schema):
        raise ValueError("the Arrow stream has no schema")
    cdef bytes layout = schema.format
    schema.release(&schema)
    if layout != b"vu":
        raise ValueError("the Arrow stream must be of string views")
    chunks = []
    while True:
        chunk = ArrowChunk()
        if stream.get_next(stream, &chunk.array):
            raise ValueError("the Arrow stream failed")
        if chunk.array.release == NULL:
            return chunks
        chunks.append(chunk)


def encode_string_views(column):
    """`encode_bytes` for a column of Arrow's string views, as polars holds strings, through the C stream interface."""
    capsule = column.__arrow_c_stream__()
    cdef list chunks = read_string_views(<ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream"))
    cdef Arena arena = Arena()
    cdef Chunk* views = <Chunk*>arena.take(len(chunks), sizeof(Chunk))
    cdef Py_ssize_t c, n = 0
    cdef ArrowChunk chunk
    for c, chunk in enumerate(chunks):
        views[c] = Chunk(NULL, NULL, NULL, NULL, n, chunk.array.length, 0, 0, &chunk.array)
        n += chunk.array.length
    return encode_chunks(views, len(chunks), n, None)


def encode_objects(objects):
    """Each object's code, and the distinct objects. Every NaN is `np.nan` there.

    A column often holds a few objects many times, so an address that was seen lately needs no hashing.
    """
    if objects.dtype != object or objects.ndim != 1:
        raise ValueError("the objects must be a vector")
    cdef const char* start = address_of(objects)
    cdef Py_ssize_t row, n = len(objects), stride = objects.strides[0]
    cdef int32_t[::1] codes = np.empty(n, np.int32)
    cdef PyObject* recent[1 << CACHE_BITS]
    cdef int32_t recent_codes[1 << CACHE_BITS]
    cdef PyObject* address
    cdef size_t slot
    cdef dict known = {}
    memset(recent, 0, sizeof(recent))
    for row in range(n):
        memcpy(&address, start + row * stride, sizeof(address))
        slot = <uint64_t><uintptr_t>address * GOLDEN >> (64 - CACHE_BITS)
        if recent[slot] != address:
            recent[slot] = address
            recent_codes[slot] = code_of_object(<object>address, known)
        codes[row] = recent_codes[slot]
    return codes.base, np.fromiter(known, object, len(known))


cdef int32_t code_of_object(value, dict known) except -1:
    cdef PyObject* found = PyDict_GetItemWithError(known, value)
    if found != NULL:
        return <object>found
    if not isinstance(value, str) and isinstance(value, (float, np.floating)) and value != value:
        value = np.nan
    return known.setdefault(value, len(known))


def renumber(const int32_t[::1] codes, const int32_t[::1] places):
    """places[codes], for codes that are known to be in range."""
    cdef Py_ssize_t row, n = len(codes)
    cdef int32_t[::1] result = np.empty(n, np.int32)
    cdef int threads = team_size(n, n // FEWEST_ROWS + 1)
    for row in prange(n, nogil=True, num_threads=threads, schedule="static"):
        result[row] = places[codes[row]]
    return result.base
