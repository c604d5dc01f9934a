"""Cyclic coordinate descent on a quadratic with an L1 penalty."""

from libc.math cimport copysign, fabs


cdef inline double sweep_once(const double* H, Py_ssize_t n, Py_ssize_t stride, const double* l1, const double* floor,
                              double* w, double* slopes) noexcept nogil:
    """Minimise over each w[j] >= floor[j] in turn, keeping the quadratic's `slopes`. Returns sum(H[j, j] move^2)."""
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
