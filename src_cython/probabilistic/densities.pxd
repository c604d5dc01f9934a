from fastml._compiled.rows cimport Rows, read_columns
from fastml._compiled.simd cimport ceil_div, lanes


cdef struct Gaussians:
    const double* means  # (k, d)
    const double* whiteners  # (k, d, d) upper triangular, or (k, 1, d) for independent columns
    const double* offsets  # (k)
    Py_ssize_t k, d
    bint full


cdef enum:
    STRIP = 3  # vectors of rows that are whitened together
    BLOCK_VECTORS = 8 * STRIP


cdef inline Py_ssize_t block_rows() noexcept nogil:
    """Rows in a block, and so the stride of a matrix that has the rows across the lanes."""
    return BLOCK_VECTORS * lanes(<const double*>NULL)


cdef inline Py_ssize_t vectors_for(Py_ssize_t count) noexcept nogil:
    """Whole strips."""
    return STRIP * ceil_div(count, STRIP * lanes(<const double*>NULL))


cdef inline void stage_columns(const Rows* X, Py_ssize_t top, Py_ssize_t count, double* columns) noexcept nogil:
    read_columns(X, top, count, columns, block_rows())


cdef Gaussians view_gaussians(const double[:, ::1] means, const double[:, :, ::1] whiteners, const double[::1] offsets,
                              Py_ssize_t d) except *
cdef void score_block(const Gaussians* model, const double* columns, Py_ssize_t vectors, double* scores) noexcept nogil
