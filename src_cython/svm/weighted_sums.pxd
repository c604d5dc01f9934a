from cython cimport floating

from fastml._compiled.gram cimport Gram


cdef void absorb_norms(const Gram* gram, const floating* weights, floating* absorbed) noexcept nogil
cdef void sum_block(Gram* gram, const floating* weights, const floating* absorbed, double* sums) noexcept nogil
