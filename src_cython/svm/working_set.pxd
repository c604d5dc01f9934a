from cython cimport floating
from libcpp.utility cimport pair

from fastml._compiled.dual cimport Dual, Variables
from fastml._compiled.runtime cimport Arena

ctypedef pair[double, Py_ssize_t] Candidate


cdef struct Slopes:
    double lowest_rise, highest_fall
    double steepest  # the largest |gradient|


cdef struct WorkingSet:
    Py_ssize_t capacity, count, stride
    Py_ssize_t kept  # so many of the first members were members in the last round too
    Py_ssize_t parts, turn  # the others were chosen from one of so many parts of the active variables, and from which
    Py_ssize_t* former  # their places then
    Py_ssize_t* ids
    Py_ssize_t* rows
    double* start  # each member's coefficient before the round
    void* block  # (count, stride): the members' kernel values
    void* vectors  # (4, stride): gradient, rise, fall and diagonal
    double middle  # of the slopes before the round; the gradient in `vectors` is measured from it
    Candidate* candidates
    # For every variable of the problem:
    double* rises
    double* falls
    bint* member


cdef int make_working_set(WorkingSet* ws, Py_ssize_t capacity, Py_ssize_t n, const floating* like,
                          Arena arena) except -1
cdef void begin_problem(WorkingSet* ws, const Dual* dual) noexcept nogil
cdef Slopes extreme_slopes(const WorkingSet* ws, const Dual* dual, Variables active) noexcept nogil
cdef Py_ssize_t select_members(WorkingSet* ws, const Dual* dual, Variables active, Slopes slopes,
                               bint may_sample) noexcept nogil
cdef Py_ssize_t foresee_moves(WorkingSet* ws, const Dual* dual, Variables active, const Py_ssize_t* slot_of,
                              Py_ssize_t wanted, Py_ssize_t* ids, const floating* like) noexcept nogil
cdef void carry_over(const WorkingSet* ws, floating* block) noexcept nogil
cdef Py_ssize_t update_pairs(WorkingSet* ws, Dual* dual, const floating* block, double target,
                             Py_ssize_t most) noexcept nogil


cdef inline bint can_gain(const WorkingSet* ws, const Dual* dual, Py_ssize_t i, Slopes slopes) noexcept nogil:
    """Whether some pair that includes this variable lowers the objective."""
    return ((dual.gradient[i] + ws.rises[i] < slopes.highest_fall)
            | (dual.gradient[i] + ws.falls[i] > slopes.lowest_rise))
