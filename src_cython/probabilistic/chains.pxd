from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport Vec, count_up, if_less, lanes, load, load_first, splat


cdef struct Chain:
    const double* emissions  # (n, k) log-likelihoods
    const Py_ssize_t* bounds  # sequence s is steps bounds[s] to bounds[s + 1]
    Py_ssize_t n, k, stride, sequences
    # These have padded rows:
    const double* log_start
    const double* forwards  # the transitions
    const double* backwards  # their transpose
    const double* logs  # their logarithms


cdef inline Vec[double] load_states(const double* row, Py_ssize_t at, Py_ssize_t k, double spare) noexcept nogil:
    """A vector of an unpadded row, with `spare` past its end."""
    if at + lanes(row) <= k:
        return load(row + at)
    return if_less(count_up(<double>at), splat(<double>k), load_first(row + at, k - at), splat(spare))


cdef int view_chain(Chain* chain, const double[:, ::1] emissions, const Py_ssize_t[::1] bounds,
                    const double[:] start, const double[:, :] transitions, Arena arena,
                    bint start_in_logs) except -1
