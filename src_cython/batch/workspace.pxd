"""What the routes of a batch share: one thread's vectors and matrices, and the limits of what they trust."""

from libc.math cimport INFINITY

from fastml._compiled.problem cimport Shared
from fastml._compiled.runtime cimport Arena

cdef extern from *:
    """
    #define LEAST_PIVOT 1e-9
    #define LEAST_SQUARE 1e-250
    """
    const double LEAST_PIVOT  # of Cholesky's, as a share of its diagonal entry
    const double LEAST_SQUARE  # a sum of smaller squares may have underflowed


cdef struct Solver:
    # One thread's state. Each vector has an entry for each unknown.
    double* W
    double* gradient  # of the cost's smooth part
    double* step
    double* trial
    double* slopes
    double* l1
    double* l2
    double* floor
    double* H
    double* factor
    double* history  # the cost per unit of weight after each iteration, or NULL if it is not wanted
    Py_ssize_t rank


cdef inline int allocate_solver(Solver* solver, const Shared* shared, Arena arena) except -1:
    cdef Py_ssize_t stride = shared.square_stride
    cdef double* vectors = <double*>arena.zeros(8 * stride, sizeof(double))
    solver.W = vectors
    solver.gradient = vectors + stride
    solver.step = vectors + 2 * stride
    solver.trial = vectors + 3 * stride
    solver.slopes = vectors + 4 * stride
    solver.l1 = vectors + 5 * stride
    solver.l2 = vectors + 6 * stride
    solver.floor = vectors + 7 * stride
    solver.H = <double*>arena.zeros(stride * stride, sizeof(double))
    solver.factor = <double*>arena.zeros(stride * stride, sizeof(double))
    return 0


cdef inline bint is_resolved(double square, double product) noexcept nogil:
    """Whether a column's sum of squares can be trusted, given its product with another. Zero is a constant column."""
    return LEAST_SQUARE < square < INFINITY or (square == 0 and product == 0)
