from cython cimport floating
from libc.stdint cimport int8_t, int32_t, uint8_t

from fastml._compiled.rows cimport RowSubset, Rows
from fastml._compiled.runtime cimport Arena


cdef struct Coded:
    # Rows less an origin, each rounded to its scale times a row of whole numbers from -127 to 127.
    int8_t* codes  # (rows, width)
    Py_ssize_t width
    int32_t* offsets  # what takes the bias of a strip's codes out of a product with this row
    void* scales
    void* norms  # of the rounded rows, squared
    void* radii  # a distance between rounded rows is within the sum of their radii of the true one


cdef struct Strip:
    # As many coded rows as a register tile is wide, laid across the lanes.
    Coded rows
    uint8_t* packed  # (width / 4, strip width, 4)


cdef bint can_screen(const Rows* X) noexcept nogil
cdef int encode(Coded* coded, const Rows* X, const floating* origin, Arena arena) except -1
cdef Strip* make_strips(Py_ssize_t count, Py_ssize_t d, const floating* like, Arena arena) except NULL
cdef void set_strip(Strip* strip, const Rows* X, RowSubset subset, const floating* origin) noexcept nogil
cdef void coded_products(const Coded* coded, Py_ssize_t top, Py_ssize_t count, const Strip* strip,
                         floating* products) noexcept nogil
