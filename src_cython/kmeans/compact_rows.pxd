from cython cimport floating
from libc.stdint cimport int32_t, uint16_t

from fastml._compiled.runtime cimport Arena


cdef struct Compact:
    # The copy of X, and the centres to measure it against: less the origin, in units of the farthest from it.
    const uint16_t* codes  # (panels, d, PANEL)
    const double* scales  # what one step of a panel's codes stands for
    Py_ssize_t d, pairs
    float* centers  # (pairs, d, 2)
    float* half_norms  # infinite for the centres that fill the last pair, or the last quad
    double per_unit
    double longest  # of the centres, in the 1-norm
    double gap_error  # the most that the difference of two scores is off, for each unit of a panel's scale
    const int32_t* quads  # (k / QUAD, d / 2, QUAD): the centres in 16 bits too, two columns to a word; or NULL
    double center_scale  # what one step of those stands for


cdef int view_compact(Compact* compact, const uint16_t[:, :, ::1] codes, const double[::1] scales, Py_ssize_t n,
                      const floating[::1] origin, const floating[:, ::1] centers, Arena arena) except -1
cdef int round_centers(Compact* compact, Arena arena) except -1
cdef Py_ssize_t label_compact_rows(const Compact* compact, Py_ssize_t start, Py_ssize_t stop, int32_t* labels,
                                   Py_ssize_t* doubtful, float* scratch) noexcept nogil
cdef Py_ssize_t label_rounded_rows(const Compact* compact, Py_ssize_t start, Py_ssize_t stop, int32_t* labels,
                                   Py_ssize_t* doubtful, float* scratch) noexcept nogil
