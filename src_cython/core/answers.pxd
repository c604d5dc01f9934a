from fastml._compiled.enums cimport Answer


cdef struct Answers:
    Answer kind
    Py_ssize_t k  # scores for each row
    void* out
    bint single  # `out` is float32


cdef object make_answers(Answers* answers, int kind, Py_ssize_t n, Py_ssize_t k, bint single)
cdef void write_answers(const Answers* answers, double* scores, Py_ssize_t stride, Py_ssize_t top,
                        Py_ssize_t count) noexcept nogil
