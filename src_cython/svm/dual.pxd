"""The quadratic programme that every support vector machine solves.

    minimise  b'Kb / 2 + p'b + epsilon |b|_1   with  lower <= b <= upper  and  sum(b) fixed

The coefficients b carry the labels' signs, so no test is written twice, and the |b| term lets regression keep one
variable for each row. With g = Kb + p, raising b[i] changes the objective at the rate g[i] + rise(i), and lowering it
at the rate -(g[i] + fall(i)). The KKT gap is max(g + fall) - min(g + rise): what the best pair gains per unit moved.
"""

from libc.math cimport INFINITY


cdef struct Dual:
    Py_ssize_t n
    const Py_ssize_t* rows  # the row of X behind each variable
    const double* lower
    const double* upper
    double* beta
    double* gradient
    double epsilon


cdef struct Variables:
    const Py_ssize_t* ids
    const Py_ssize_t* rows  # rows[i] is the row of X behind ids[i]
    Py_ssize_t count


cdef inline double rise(const Dual* dual, Py_ssize_t i) noexcept nogil:
    if dual.beta[i] >= dual.upper[i]:
        return INFINITY
    return dual.epsilon if dual.beta[i] >= 0 else -dual.epsilon


cdef inline double fall(const Dual* dual, Py_ssize_t i) noexcept nogil:
    if dual.beta[i] <= dual.lower[i]:
        return -INFINITY
    return dual.epsilon if dual.beta[i] > 0 else -dual.epsilon


cdef inline bint is_free(const Dual* dual, Py_ssize_t i) noexcept nogil:
    return rise(dual, i) == fall(dual, i)
