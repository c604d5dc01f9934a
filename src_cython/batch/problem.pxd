from libc.stdint cimport int32_t

from fastml._compiled.losses cimport Loss
from fastml._compiled.rows cimport Rows
from fastml._compiled.runtime cimport Arena


cdef struct Shared:
    # What all the problems of a batch have in common.
    Rows X
    const double* y
    const double* weights  # or NULL
    const double* offset  # or NULL
    const double* start  # coefficients to start from, or NULL
    Loss loss
    double l1, l2, tolerance
    bint per_weight, positive, intercept, balanced, closed_form
    Py_ssize_t classes, outputs, max_iter  # a regression has no classes
    Py_ssize_t width, stride  # of Z, whose rows are [x - origin, 1]; with `closed_form`, y follows
    Py_ssize_t square_stride  # of a matrix with a row and a column for each unknown


cdef struct Entries:
    # Those of one problem. The following problems' rows come next, and are fetched ahead.
    const Py_ssize_t* rows  # NULL for the first `size` rows
    const int32_t* counts  # NULL for once each
    Py_ssize_t size, listed  # its own, and with those that follow


cdef struct Problem:
    # One thread's copy of the rows of one problem that have weight.
    const Shared* shared
    Py_ssize_t n, outputs, unknowns
    double weight, l1, l2
    bint weighted
    Py_ssize_t* rows
    Py_ssize_t* places  # of each class among those that this problem has, or -1
    double* totals  # the weight of each class
    double* origin
    double* Z
    double* y
    double* weights
    double* offset
    double* curvatures  # at the last point that was evaluated; for a softmax, the probabilities
    double* scores  # of one block of rows
    double* scaled  # likewise
    double* products
    double* padded


cdef int allocate(Problem* problem, const Shared* shared, Py_ssize_t most_rows, Arena arena) except -1
cdef bint stage(Problem* problem, Entries entries) noexcept nogil
cdef double loss_and_gradient(Problem* problem, const double* W, double* gradient) noexcept nogil
cdef void scatter(Problem* problem, const double* weights, Py_ssize_t width, double* sums) noexcept nogil
cdef void hessian(Problem* problem, double* H) noexcept nogil
cdef double largest_move(Problem* problem, const double* step) noexcept nogil
