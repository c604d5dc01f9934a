"""Coordinate descent on a quadratic with an L1 penalty."""

from libc.math cimport fabs

from fastml._compiled.runtime cimport InterruptCheck


def sweep_coordinates(const double[:, ::1] H, const double[::1] l1, const double[::1] floor, double[::1] w,
                      double[::1] gradient, Py_ssize_t sweeps, double enough):
    """Minimise over each w[j] >= floor[j] in turn the quadratic with Hessian H, plus l1 . |w|.

    `gradient` is the quadratic's at w, and is kept so. It stops early after a sweep whose moves have
    sum(H[j, j] move^2) <= enough.
    """
    cdef Py_ssize_t _, i, j, n = len(w)
    if not len(H) == H.shape[1] == len(l1) == len(floor) == len(gradient) == n:
        raise ValueError("the vectors must match H")
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef double pull, target, move, moved
    cdef const double* row
    cdef double* slopes = &gradient[0]
    with nogil:
        for _ in range(sweeps):
            moved = 0
            for j in range(n):
                row = &H[j, 0]
                pull = row[j] * w[j] - slopes[j]
                target = 0 if fabs(pull) <= l1[j] else (pull - l1[j] if pull > 0 else pull + l1[j]) / row[j]
                target = max(target, floor[j])
                move = target - w[j]
                if move != 0:
                    w[j] = target
                    moved += row[j] * move * move
                    for i in range(n):
                        slopes[i] += move * row[i]
            if moved <= enough or interrupt.stopped():
                break
    interrupt.check()
