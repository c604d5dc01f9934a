from cython cimport floating

from fastml._compiled.dual cimport Variables
from fastml._compiled.gram cimport Kernel


cdef struct PairTable:
    # For every two rows of X, their squared distance if the kernel is RBF, and otherwise their product.
    const void* values  # (n, n), or NULL
    Py_ssize_t n
    Kernel kernel


cdef void gather_row(const PairTable* table, Py_ssize_t row, const Py_ssize_t* columns, Py_ssize_t count,
                     Py_ssize_t upcoming, floating* out) noexcept nogil
cdef void combine_rows(const PairTable* table, Variables moved, const floating* steps, int threads,
                       double* sums) noexcept nogil
