from fastml._compiled.rows cimport Rows


cdef object sparse_scatter(const Rows* X, const double* Y, Py_ssize_t targets, const double* weights,
                           const double* origin)
