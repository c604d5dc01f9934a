from libc.stdint cimport int32_t, uint64_t

from fastml._compiled.cuts cimport Cuts, Limits
from fastml._compiled.growth cimport Split
from fastml._compiled.impurity cimport Record, Summary
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport VECTOR_BYTES


cdef enum:
    COMPARED_ROWS = 3 * VECTOR_BYTES // 8  # up to which comparing each with all beats sorting them


cdef struct Feature:
    # One feature in one node: a code for each record.
    int32_t* codes
    const Record* records
    Py_ssize_t size
    int32_t low, high  # the lowest and the highest
    Py_ssize_t hidden  # rows that have the code `zero` but no record of their own
    int32_t zero
    int sign  # of its monotonic constraint


cdef struct Search:
    const Summary* summary
    Limits limits
    double lower, upper  # of the node's value
    double slack  # values that differ by less are equal
    double margin  # gains that differ by less are tied
    Cuts cuts
    int32_t* order
    int32_t* ordered
    uint64_t* spare
    double* labels
    double* masses
    double* table
    Py_ssize_t room


cdef int prepare_search(Search* search, const Summary* summary, Arena arena) except -1
cdef bint improve(Search* search, const Feature* feature, Split* split) noexcept nogil
cdef Py_ssize_t improve_together(Search* search, const int32_t* tile, Py_ssize_t count, Py_ssize_t width,
                                 Split* split) noexcept nogil
