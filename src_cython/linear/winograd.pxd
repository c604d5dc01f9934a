from fastml._compiled.tile cimport Ahead

cdef enum:
    SIDE = 48  # columns in a strip


cdef struct Strip:
    # Rows of SIDE columns, each of which has been divided by its length.
    const float* values
    float lengths[SIDE]
    float surplus[SIDE]  # what pairing adds to any product with this column


cdef void balance(Strip* strip, float* values, Py_ssize_t depth) noexcept nogil
cdef void add_square(const Strip* left, const Strip* right, Py_ssize_t depth, float* square,
                     Ahead* ahead) noexcept nogil
