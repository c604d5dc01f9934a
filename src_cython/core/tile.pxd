from cython cimport floating

from fastml._compiled.simd cimport TILE_VECTORS, lanes


cdef struct Left:
    # The left factor of a product.
    const void* values
    Py_ssize_t stride
    bint transposed


cdef struct Ahead:
    # Memory that will be wanted next. A product pulls it into the cache a line at a time as it computes.
    const char* start
    const char* stop
    Ahead* then  # or NULL


cdef inline Left by_rows(const floating* values, Py_ssize_t stride) noexcept nogil:
    return Left(values, stride, False)


cdef inline Left by_columns(const floating* values, Py_ssize_t stride) noexcept nogil:
    """The transpose of a matrix that is stored by rows."""
    return Left(values, stride, True)


cdef inline Ahead ahead_of(const floating* values, Py_ssize_t count, Ahead* then) noexcept nogil:
    return Ahead(<const char*>values, <const char*>(values + count), then)


cdef inline Py_ssize_t strip_width(const floating* like) noexcept nogil:
    """Columns in the widest register tile."""
    return TILE_VECTORS * lanes(like)


cdef void multiply(Py_ssize_t m, Py_ssize_t n, Py_ssize_t depth, Left A, const floating* B, Py_ssize_t b_stride,
                   floating* C, Py_ssize_t c_stride, bint add, Ahead* ahead) noexcept nogil

cdef void copy_transposed(const floating* source, Py_ssize_t source_stride, Py_ssize_t m, Py_ssize_t n,
                          floating* target, Py_ssize_t target_stride) noexcept nogil
