from cython cimport floating
from libc.stdint cimport uint8_t

from fastml._compiled.tile cimport Ahead


cdef struct Chunk:
    # Consecutive rows of a column, of any of NumPy's real types.
    const char* values
    const uint8_t* missing  # or NULL
    Py_ssize_t stride  # in bytes
    Py_ssize_t start, stop  # the rows of the column that it holds
    char kind  # as NumPy names it: b, i, u or f
    int size


cdef struct Column:
    const Chunk* chunks
    Py_ssize_t count


cdef struct Frame:
    const Column* columns
    Py_ssize_t d
    Py_ssize_t across  # bytes from one value of a row to the next, if a row lies closer together than a column; or 0


cdef struct Strips:
    # A matrix stored as strips of `width` columns, which is whole vectors. Rows are `stride` apart, and strips `size`.
    Py_ssize_t width, stride, size


cdef int view_column(Column* column, object chunks, list keep) except -1
cdef const Frame* view_frame(object X, list keep) except NULL
cdef void cast_stretch(const Column* column, Py_ssize_t first, Py_ssize_t count, floating* out) noexcept nogil
cdef void transpose_block(const floating* columns, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t count, floating* out,
                          Py_ssize_t out_stride) noexcept nogil
cdef Ahead frame_ahead(const Frame* frame, Py_ssize_t first, Py_ssize_t count, Ahead* chain) noexcept nogil
cdef void cast_strips(const Frame* frame, const Py_ssize_t* index, Py_ssize_t first, Py_ssize_t count, Strips strips,
                      const floating* origin, floating* out) noexcept nogil
cdef void cast_rows(const Frame* frame, const Py_ssize_t* index, Py_ssize_t first, Py_ssize_t count,
                    floating* out) noexcept nogil
