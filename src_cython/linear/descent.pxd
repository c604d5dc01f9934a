cdef double sweep_once(const double* H, Py_ssize_t n, Py_ssize_t stride, const double* l1, const double* floor,
                       double* w, double* slopes) noexcept nogil
