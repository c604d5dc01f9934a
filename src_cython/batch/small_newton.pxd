from fastml._compiled.problem cimport Problem
from fastml._compiled.workspace cimport Solver


cdef Py_ssize_t newton(Solver* solver, Problem* problem) noexcept nogil
