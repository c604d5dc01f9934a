"""Block coordinate descent for the multi-task elastic net, in which all targets use a column or none does."""

from libc.math cimport sqrt

from fastml._compiled.runtime cimport InterruptCheck


cdef double sweep(const double[:, ::1] H, const double[::1] l1, double[:, ::1] W,
                  double[:, ::1] gradient) noexcept nogil:
    """Minimise over each column of W in turn. Returns the sum of the squared moves, each times its curvature."""
    cdef Py_ssize_t i, j, target, n = H.shape[0]
    cdef double pull, length, share, after, move, moved = 0
    cdef const double* products
    cdef double* slopes
    for j in range(n):
        length = 0
        for target in range(W.shape[0]):
            pull = H[j, j] * W[target, j] - gradient[target, j]
            length += pull * pull
        length = sqrt(length)
        share = (1 - l1[j] / length) / H[j, j] if length > l1[j] and H[j, j] > 0 else 0
        products = &H[j, 0]
        for target in range(W.shape[0]):
            after = share * (H[j, j] * W[target, j] - gradient[target, j])
            move = after - W[target, j]
            if move != 0:
                W[target, j] = after
                moved += H[j, j] * move * move
                slopes = &gradient[target, 0]
                for i in range(n):
                    slopes[i] += move * products[i]
    return moved


def descend_blocks(const double[:, ::1] H, const double[::1] l1, double[:, ::1] W, double[:, ::1] gradient,
                   Py_ssize_t sweeps, double enough):
    """Lower the sum over W's rows of a quadratic with Hessian H, plus l1 . (the lengths of W's columns).

    W and the quadratics' `gradient` at W change in place. Returns whether a sweep moved W by no more than `enough`.
    """
    if not len(H) == H.shape[1] == len(l1) == W.shape[1] == gradient.shape[1] or len(W) != len(gradient):
        raise ValueError("W, its gradient and the strengths must match H")
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Py_ssize_t _
    cdef bint settled = False
    with nogil:
        for _ in range(sweeps):
            settled = sweep(H, l1, W, gradient) <= enough
            if settled or interrupt.stopped():
                break
    interrupt.check()
    return settled
