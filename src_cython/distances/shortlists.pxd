from cython cimport floating

from fastml._compiled.heaps cimport Found
from fastml._compiled.rows cimport RowSubset, Rows
from fastml._compiled.runtime cimport Arena, InterruptCheck
from fastml._compiled.screening cimport Coded, Strip


cdef struct Sieve:
    # One thread's shortlists, for a panel of queries. Arrays have an entry for each place in the panel.
    const Rows* X
    const Rows* queries
    Coded coded  # the rows of X
    Strip* strips  # the panel
    RowSubset panel
    Py_ssize_t k, capacity
    Found* heaps  # (panel, k): the nearest of the rows that have been measured, as max-heaps
    Found* lists  # (panel, capacity + k): rows not yet measured, with their rounded distances
    Py_ssize_t* lengths
    void* reaches  # a row is too far if its rounded distance, less its radius, exceeds this
    double* bounds  # scratch for two bounds on each row of one list
    Py_ssize_t measured  # rows, over all queries of the panel


cdef bint worth_sifting(const Rows* X, const Rows* queries, Py_ssize_t k) noexcept nogil
cdef Sieve* make_sieves(int count, const Rows* X, const Rows* queries, const floating* origin, Py_ssize_t panel,
                        Py_ssize_t k, Arena arena) except NULL
cdef Py_ssize_t sift(Sieve* sieve, RowSubset panel, const floating* origin, Found* heaps,
                     InterruptCheck interrupt) noexcept nogil
