from cython cimport floating

from fastml._compiled.labelling cimport Search
from fastml._compiled.runtime cimport Arena


cdef Py_ssize_t screen(const Search* search, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* unsettled,
                       floating* upper) noexcept nogil
cdef int pick_fast_centers(Search* search, Search* fast, const floating* drift, Arena arena) except -1
cdef Py_ssize_t tighten_lower_bounds(const Search* search, Py_ssize_t* rows, Py_ssize_t count,
                                     floating* scratch) noexcept nogil
cdef bint settle_directly(const Search* search, Py_ssize_t row, floating* lower, Py_ssize_t* doubts,
                          Py_ssize_t upcoming) noexcept nogil
