cdef int team_size(double cycles, Py_ssize_t tasks) noexcept nogil
cdef void nap() noexcept nogil


cdef class Arena:
    cdef list blocks
    cdef void* take(self, Py_ssize_t count, size_t size) except NULL
    cdef void* zeros(self, Py_ssize_t count, size_t size) except NULL


cdef class InterruptCheck:
    cdef object report, error
    cdef unsigned long caller
    cdef double due
    cdef int halted
    cdef void listen(self) noexcept with gil
    cdef bint stopped(self) noexcept nogil
    cdef int check(self) except -1
