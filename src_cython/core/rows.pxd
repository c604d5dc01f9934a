from cython cimport floating
from libc.stdint cimport int32_t

from fastml._compiled.frames cimport Frame, Strips
from fastml._compiled.simd cimport CACHE_LINE, prefetch, squared_distance
from fastml._compiled.tile cimport Ahead

cdef enum:
    RUN = 2048  # squares that are summed in their own precision: a longer float32 sum loses its fifth digit


cdef struct Rows:
    # A C-ordered matrix, a CSR matrix with sorted columns, or a frame. Cython's structs cannot hold a fused type.
    const void* values
    const int32_t* columns  # NULL when dense
    const Py_ssize_t* starts
    Py_ssize_t n, d
    double row_length  # stored values per row, on average
    bint single  # the values are float32
    const Frame* frame  # or NULL. A frame has no `values`: `read_block` and `read_columns` cast them


cdef struct RowSubset:
    # Some rows of a matrix: index[first : first + count], or the range itself when there is no index.
    const Py_ssize_t* index
    Py_ssize_t first, count


cdef struct Block:
    # Some rows, and a matrix that holds them and is no frame.
    Rows X
    RowSubset rows
    Ahead ahead  # what to fetch meanwhile, for a pass that goes on to the following rows


cdef inline Py_ssize_t chosen(RowSubset subset, Py_ssize_t i) noexcept nogil:
    return subset.first + i if subset.index == NULL else subset.index[subset.first + i]


cdef inline RowSubset within(RowSubset subset, Py_ssize_t first, Py_ssize_t most) noexcept nogil:
    """Up to `most` of the chosen rows, from position `first` on."""
    return RowSubset(subset.index, subset.first + first, min(most, subset.count - first))


cdef inline const floating* or_null(const floating[::1] values) noexcept:
    """A pointer to a vector that may be None, such as the weights, or empty."""
    if values is None or values.shape[0] == 0:
        return NULL
    return &values[0]


cdef inline void prefetch_row(const floating* row, Py_ssize_t d) noexcept nogil:
    """Start fetching a row that the hardware cannot foresee; it follows a long row by itself after the first lines."""
    cdef Py_ssize_t line
    for line in range(min(d * <Py_ssize_t>sizeof(floating) // CACHE_LINE + 1, 8)):
        prefetch(<const char*>row + line * CACHE_LINE)


cdef inline double dense_distance(const floating* a, const floating* b, Py_ssize_t count,
                                  const floating* wanted) noexcept nogil:
    """|a - b|^2 for rows of any length, while as many values at `wanted` are fetched."""
    cdef Py_ssize_t first = 0
    cdef double found = 0
    while floating is float and count - first > RUN:
        found += squared_distance(a + first, b + first, RUN, wanted + first)
        first += RUN
    return found + squared_distance(a + first, b + first, count - first, wanted + first)


cdef inline double distance_to_point(const Rows* X, Py_ssize_t row, const floating* point, double norm,
                                     Py_ssize_t upcoming) noexcept nogil:
    """|X[row] - point|^2 by direct differences, while row `upcoming` is fetched. A sparse X needs `norm`, |point|^2."""
    cdef const floating* values = <const floating*>X.values
    if X.columns == NULL:
        return dense_distance(values + row * X.d, point, X.d, values + upcoming * X.d)
    return sparse_distance(X, row, point, norm)


cdef double sparse_distance(const Rows* X, Py_ssize_t row, const floating* point, double norm) noexcept nogil
cdef void pack_lanes(const Rows* X, RowSubset subset, const floating* origin, floating* packed, Py_ssize_t stride,
                     floating* norms) noexcept nogil
cdef void read_row(const Rows* X, Py_ssize_t row, double* out, const floating* like) noexcept nogil
cdef int view_rows(Rows* rows, object X, const floating* like, list keep) except -1
cdef int view_any_rows(Rows* rows, object X, list keep) except -1
cdef int view_blocks(Rows* rows, object X, list keep) except -1
cdef Py_ssize_t block_room(const Rows* X, Py_ssize_t count) noexcept nogil
cdef Block read_block(const Rows* X, RowSubset subset, void* room) noexcept nogil
cdef bint center_directly(const Rows* X, RowSubset subset, void* room, const double* origin, Strips strips, double* out,
                          Ahead* ahead) noexcept nogil
cdef void read_columns(const Rows* X, Py_ssize_t top, Py_ssize_t count, double* columns,
                       Py_ssize_t stride) noexcept nogil
cdef void find_origin(const Rows* X, RowSubset subset, floating* origin) noexcept nogil
cdef void stage_rows(const Rows* X, RowSubset subset, const floating* origin, floating* out, Py_ssize_t stride,
                     floating* norms) noexcept nogil
cdef void sparse_product(const Rows* X, RowSubset subset, const int32_t* slots, const floating* B, Py_ssize_t b_stride,
                         Py_ssize_t n, floating* C, Py_ssize_t c_stride) noexcept nogil
