from cython cimport floating

from fastml._compiled.labelling cimport Search
from fastml._compiled.runtime cimport Arena
from fastml._compiled.screening cimport Strip


cdef bint worth_coding(const Search* search) noexcept nogil
cdef int code_centers(Search* search, Search* coded, const floating* centers, Arena arena) except -1
cdef Py_ssize_t label_coded_rows(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, Strip* strip,
                                 floating* scores) noexcept nogil
