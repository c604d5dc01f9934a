"""Cyclic coordinate descent on a quadratic with an L1 penalty."""

from libc.math cimport copysign, fabs

from fastml._compiled.runtime cimport InterruptCheck


cdef double sweep_once(const double* H, Py_ssize_t n, Py_ssize_t stride, const double* l1, const double* floor,
                       double* w, double* slopes) noexcept nogil:
    """Minimise over each coordinate in turn, and return sum(H[j, j] move^2)."""
    cdef Py_ssize_t i, j
    cdef double correlation, target, move, progress = 0
    cdef const double* row
    for j in range(n):
        row = H + j * stride
        correlation = row[j] * w[j] - slopes[j]
        if fabs(correlation) <= l1[j]:  # soft thresholding
            target = 0
        else:
            target = (correlation - copysign(l1[j], correlation)) / row[j]
        target = max(target, floor[j])
        move = target - w[j]
        if move != 0:
            w[j] = target
            progress += row[j] * move * move
            for i in range(n):
                slopes[i] += move * row[i]
    return progress


def sweep_coordinates(const double[:, ::1] H, const double[::1] l1, const double[::1] floor, double[::1] w,
                      double[::1] gradient, Py_ssize_t sweeps, double enough):
    """Minimise over each w[j] >= floor[j] in turn the quadratic with Hessian H, plus l1 . |w|.

    `gradient` is the quadratic's at w, and is kept so. It stops early after a sweep whose moves have
    sum(H[j, j] move^2) <= enough.
    """
    cdef Py_ssize_t _, n = len(w)
    if not len(H) == H.shape[1] == len(l1) == len(floor) == len(gradient) == n:
        raise ValueError("the vectors must match H")
    cdef InterruptCheck interrupt = InterruptCheck()
    with nogil:
        for _ in range(sweeps):
            if sweep_once(&H[0, 0], n, n, &l1[0], &floor[0], &w[0], &gradient[0]) <= enough or interrupt.stopped():
                break
    interrupt.check()
