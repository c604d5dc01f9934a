from cython cimport floating


cdef bint stretch_is_finite(const floating* values, Py_ssize_t count) noexcept nogil
