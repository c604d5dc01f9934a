"""Columns of any real type and stride, cast and transposed a block at a time."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING
from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastml._compiled.runtime cimport InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    ceil_div,
    lanes,
    load,
    load_first,
    prefetch,
    round_up,
    splat,
    store,
    store_first,
    transpose,
)
from fastml._compiled.tile cimport Ahead

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

cdef enum:
    RUN = 128  # rows that are transposed together: a vector's worth of such columns stays in the first-level cache
    SPAN = 2 * RUN  # rows of a few columns that are read before those of the next few
    PAGE = 4096  # bytes of a column that are fetched together: memory serves longer stretches faster
    PART_VALUES = 1 << 18  # that a thread packs at a time: in float64, a huge page


cdef void* allocate(Py_ssize_t size, list keep) except NULL:
    block = bytearray(max(size, 1))
    keep.append(block)
    return PyByteArray_AS_STRING(block)


cdef const char* address_of(object array) except? NULL:
    """It holds for as long as the array is kept."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef const char* address = <const char*>buffer.buf
    PyBuffer_Release(&buffer)
    return address


cdef Chunk view_chunk(object values, Py_ssize_t start) except *:
    """A vector, or a matrix's first column."""
    dtype = values.dtype
    if dtype.kind not in ("biuf" if dtype.itemsize in (4, 8) else "biu") or not dtype.isnative:
        raise TypeError(f"a column of {dtype} cannot be cast")
    return Chunk(address_of(values), NULL, values.strides[0], start, start + len(values), ord(dtype.kind),
                 dtype.itemsize)


cdef int view_column(Column* column, object chunks, list keep) except -1:
    """Point `column` at the chunks of a column of numbers or codes. `keep` holds what it refers to."""
    cdef Chunk* viewed = <Chunk*>allocate(len(chunks) * sizeof(Chunk), keep)
    cdef Py_ssize_t at, start = 0
    keep.append(chunks)
    for at in range(len(chunks)):
        values, missing, _ = chunks[at]
        viewed[at] = view_chunk(values, start)
        start = viewed[at].stop
        if missing is not None:
            if len(missing) != len(values):
                raise ValueError("a mask must match its values")
            missing = np.ascontiguousarray(missing, bool)
            keep.append(missing)
            viewed[at].missing = <const uint8_t*>address_of(missing)
    column[0] = Column(viewed, len(chunks))
    return 0


cdef const Frame* view_frame(object X, list keep) except NULL:
    """Of the input layer's frame, whose source is a list of columns or a 2-D array."""
    cdef Py_ssize_t j, across, n = X.shape[0], d = X.shape[1]
    cdef Frame* frame = <Frame*>allocate(sizeof(Frame), keep)
    cdef Column* columns = <Column*>allocate(d * sizeof(Column), keep)
    frame[0] = Frame(columns, d, 0)
    source = X.source
    keep.append(source)
    if not isinstance(source, np.ndarray):
        for j in range(d):
            view_column(columns + j, source[j].chunks, keep)
            if columns[j].chunks[columns[j].count - 1].stop != n:
                raise ValueError("a frame's columns must be equally long")
        return frame
    cdef Chunk* chunks = <Chunk*>allocate(d * sizeof(Chunk), keep)
    cdef Chunk first = view_chunk(source, 0)
    across = source.strides[1]
    for j in range(d):
        chunks[j] = first
        chunks[j].values += j * across
        columns[j] = Column(chunks + j, 1)
    if d >= MOST_LANES and abs(across) < abs(first.stride):  # shorter rows would not fill a vector
        frame.across = across
    return frame


cdef inline const Chunk* chunk_at(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = column.count - 1
    while low < high:
        middle = (low + high) // 2
        if column.chunks[middle].stop <= row:
            low = middle + 1
        else:
            high = middle
    return column.chunks + low


cdef inline void cast_as(const number* values, Py_ssize_t stride, Py_ssize_t count, floating* out) noexcept nogil:
    cdef Py_ssize_t i
    if stride == sizeof(number):  # the compiler vectorises this loop
        for i in range(count):
            out[i] = <floating>values[i]
    else:
        for i in range(count):
            out[i] = <floating>(<const number*>(<const char*>values + i * stride))[0]


cdef void cast_values(const Chunk* chunk, const char* values, Py_ssize_t stride, Py_ssize_t count,
                      floating* out) noexcept nogil:
    """Values of the chunk's type."""
    cdef Py_ssize_t i
    if chunk.kind == b"f":
        if chunk.size == 8:
            cast_as(<const double*>values, stride, count, out)
        else:
            cast_as(<const float*>values, stride, count, out)
    elif chunk.kind == b"i":
        if chunk.size == 8:
            cast_as(<const int64_t*>values, stride, count, out)
        elif chunk.size == 4:
            cast_as(<const int32_t*>values, stride, count, out)
        elif chunk.size == 2:
            cast_as(<const int16_t*>values, stride, count, out)
        else:
            cast_as(<const int8_t*>values, stride, count, out)
    elif chunk.size == 8:
        cast_as(<const uint64_t*>values, stride, count, out)
    elif chunk.size == 4:
        cast_as(<const uint32_t*>values, stride, count, out)
    elif chunk.size == 2:
        cast_as(<const uint16_t*>values, stride, count, out)
    else:
        cast_as(<const uint8_t*>values, stride, count, out)
    if chunk.kind == b"b":  # NumPy takes any byte but zero as true
        for i in range(count):
            out[i] = out[i] != 0


cdef void cast_stretch(const Column* column, Py_ssize_t first, Py_ssize_t count, floating* out) noexcept nogil:
    """`count` rows from `first` on, with NaN for those that are missing."""
    cdef const Chunk* chunk = chunk_at(column, first)
    cdef Py_ssize_t i, skipped, length
    while count > 0:
        skipped = first - chunk.start
        length = min(count, chunk.stop - first)
        cast_values(chunk, chunk.values + skipped * chunk.stride, chunk.stride, length, out)
        if chunk.missing != NULL:
            for i in range(length):
                out[i] = NAN if chunk.missing[skipped + i] else out[i]
        first += length
        count -= length
        out += length
        chunk += 1


cdef inline void transpose_square(const floating** columns, Py_ssize_t width, Py_ssize_t top, Py_ssize_t height,
                                  Vec[floating] origin, floating* out, Py_ssize_t stride) noexcept nogil:
    cdef Vec[floating] square[MOST_LANES]
    cdef Py_ssize_t i, step = lanes(out)
    for i in range(step):
        square[i] = load(columns[i] + top) if height == step else load_first(columns[i] + top, height)
    transpose(&square[0])
    for i in range(step):
        if i < height and width == step:
            store(out + (top + i) * stride, square[i] - origin)
        elif i < height:
            store_first(out + (top + i) * stride, square[i] - origin, width)


cdef inline void transpose_strip(const floating** columns, Py_ssize_t width, Py_ssize_t count, Vec[floating] origin,
                                 floating* out, Py_ssize_t stride, const char** wanted) noexcept nogil:
    """Up to a vector's worth of columns, to rows less `origin`. As many bytes are fetched at each of `wanted`."""
    cdef Py_ssize_t i, j, step = lanes(out), rest = count % step
    for j in range(width, step):
        columns[j] = columns[0]
    for i in range(count // step):
        if wanted != NULL:
            for j in range(step):
                prefetch(wanted[j] + i * step * sizeof(floating))
        if width == step:
            transpose_square(columns, step, i * step, step, origin, out, stride)
        else:
            transpose_square(columns, width, i * step, step, origin, out, stride)
    if rest:
        transpose_square(columns, width, count - rest, rest, origin, out, stride)


cdef void transpose_block(const floating* columns, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t count, floating* out,
                          Py_ssize_t out_stride) noexcept nogil:
    """out[i, j] = columns[j, i] for `width` columns of `count` rows. Neither need be padded."""
    cdef const floating* strip[MOST_LANES]
    cdef Py_ssize_t j, left = 0, step = lanes(out)
    while left < width:
        for j in range(min(step, width - left)):
            strip[j] = columns + (left + j) * stride
        transpose_strip(&strip[0], min(step, width - left), count, splat(<floating>0), out + left, out_stride, NULL)
        left += step


cdef inline const char* address_in(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef const Chunk* chunk = chunk_at(column, row)
    return chunk.values + (row - chunk.start) * chunk.stride


cdef inline const floating* read_run(const Column* column, const Py_ssize_t* index, Py_ssize_t first, Py_ssize_t count,
                                     floating* spare) noexcept nogil:
    """Some rows of a column, side by side: where they lie if they need no cast, and otherwise in `spare`."""
    cdef Py_ssize_t i
    if index != NULL:
        for i in range(count):
            prefetch(address_in(column, index[first + i]))
        for i in range(count):
            cast_stretch(column, index[first + i], 1, spare + i)
        return spare
    cdef const Chunk* chunk = chunk_at(column, first)
    if (chunk.kind == b"f" and chunk.size == sizeof(floating) and chunk.stride == chunk.size and chunk.missing == NULL
            and first + count <= chunk.stop):
        return <const floating*>chunk.values + (first - chunk.start)
    cast_stretch(column, first, count, spare)
    return spare


cdef void cast_strips(const Frame* frame, const Py_ssize_t* index, Py_ssize_t first, Py_ssize_t count, Strips strips,
                      const floating* origin, floating* out) noexcept nogil:
    """Write some rows, less the origin if there is one, in this layout.

    A frame has more columns than the hardware follows streams, so each run fetches a later one.
    """
    cdef floating spare[MOST_LANES * RUN]
    cdef const floating* runs[MOST_LANES]
    cdef const char* wanted[MOST_LANES]
    cdef Py_ssize_t j, width, height, top = 0, left = 0, d = frame.d, step = lanes(out)
    while left < d:
        width = min(step, d - left)
        height = min(<Py_ssize_t>RUN, count - top)
        for j in range(width):
            wanted[j] = address_in(frame.columns + left + j, first + top + SPAN)
            prefetch(wanted[j] + PAGE)  # which looks that page up in good time
            runs[j] = read_run(frame.columns + left + j, index, first + top, height, &spare[j * RUN])
        for j in range(width, step):
            wanted[j] = wanted[0]
        transpose_strip(&runs[0], width, height,
                        splat(<floating>0) if origin == NULL else load_first(origin + left, width),
                        out + left // strips.width * strips.size + left % strips.width + top * strips.stride,
                        strips.stride, &wanted[0] if index == NULL else NULL)
        top += height
        if top == count:
            top = 0
            left += step


cdef void cast_rows(const Frame* frame, const Py_ssize_t* index, Py_ssize_t first, Py_ssize_t count,
                    floating* out) noexcept nogil:
    """Write rows index[first : first + count], or that range itself without an index, in C order."""
    cdef const Chunk* chunk = frame.columns[0].chunks
    cdef Py_ssize_t i, row, d = frame.d
    if not frame.across:
        for i in range(ceil_div(count, SPAN)):
            cast_strips(frame, index, first + i * SPAN, min(<Py_ssize_t>SPAN, count - i * SPAN),
                        Strips(round_up(d, MOST_LANES), d, 0), <const floating*>NULL, out + i * SPAN * d)
    elif index == NULL and chunk.stride == d * frame.across:
        cast_values(chunk, chunk.values + first * chunk.stride, frame.across, count * d, out)
    else:
        for i in range(count):
            row = first + i if index == NULL else index[first + i]
            cast_values(chunk, chunk.values + row * chunk.stride, frame.across, d, out + i * d)


cdef Ahead frame_ahead(const Frame* frame, Py_ssize_t first, Py_ssize_t count, Ahead* chain) noexcept nogil:
    """What to fetch while `count` rows from `first` on are worked on: a page each of the columns whose turn it is.

    `chain` has room for a link for each column.
    """
    cdef const Chunk* chunk = frame.columns[0].chunks
    cdef const char* start = chunk.values + (first + count) * chunk.stride
    if frame.across:
        return Ahead(start, start + count * chunk.stride, NULL)
    cdef Py_ssize_t j, period = 1, stride = 0, turn = 0
    cdef Ahead ahead = Ahead(NULL, NULL, NULL)
    for j in range(frame.d):
        chunk = chunk_at(frame.columns + j, first + count)
        if chunk.stride != stride and chunk.stride > 0:
            stride = chunk.stride
            period = 1
            while 2 * period * count * stride <= PAGE:
                period *= 2
            turn = first // count
        if chunk.stride > 0 and (turn + j) & (period - 1) == 0:
            start = chunk.values + (first + count - chunk.start) * stride
            chain[j] = ahead
            ahead = Ahead(start, start + period * count * stride, chain + j)
    return ahead


def pack(X, const Py_ssize_t[::1] rows, Py_ssize_t first, floating[:, ::1] out):
    """Fill `out` with a frame's rows from `first` on; or with the chosen `rows`, from that position on."""
    cdef list keep = []
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef const Frame* frame = view_frame(X, keep)
    cdef Py_ssize_t part, n = len(out), d = frame.d, length = SPAN * ceil_div(PART_VALUES, SPAN * d)
    if out.shape[1] != d or first < 0 or first + n > (X.shape[0] if rows is None else len(rows)):
        raise ValueError("out must match the frame's columns and the rows")
    if n == 0:
        return
    cdef const Py_ssize_t* index = NULL
    if rows is not None:
        if np.min(rows) < 0 or np.max(rows) >= X.shape[0]:
            raise IndexError("a row is out of range")
        index = &rows[0]
    cdef int threads = team_size(2.0 * n * d, ceil_div(n, length))
    for part in prange(ceil_div(n, length), nogil=True, num_threads=threads, schedule="static"):
        if not interrupt.stopped():
            cast_rows(frame, index, first + part * length, min(length, n - part * length), &out[part * length, 0])
    interrupt.check()
