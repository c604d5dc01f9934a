"""The terms of a Minkowski distance, in float64. A reduced distance is their sum or maximum, without the root."""

from libc.math cimport pow

from fastml._compiled.simd cimport MOST_LANES, Vec, absolute, lanes, load, maximum, store

cdef enum:
    MULTIPLIED_POWER = 8  # whole powers up to this are products

cdef enum Norm:
    MANHATTAN
    EUCLIDEAN
    CHEBYSHEV
    OTHER_POWER


cdef inline Vec[double] raised(Vec[double] sizes, double power) noexcept nogil:
    cdef double each[MOST_LANES]
    cdef Vec[double] product = sizes
    cdef Py_ssize_t i
    if power <= MULTIPLIED_POWER and power == <int>power:
        for _ in range(<int>power - 1):
            product = product * sizes
        return absolute(product)
    store(&each[0], sizes)
    for i in range(lanes(&each[0])):
        each[i] = pow(each[i], power)
    return load(&each[0])


cdef inline Vec[double] add_gap(Norm norm, double power, Vec[double] reduced, Vec[double] gap) noexcept nogil:
    if norm == EUCLIDEAN:  # `absolute` prevents a fused multiply-add, under which (a, b) and (b, a) would not tie
        return reduced + absolute(gap * gap)
    if norm == CHEBYSHEV:
        return maximum(reduced, absolute(gap))
    return reduced + (absolute(gap) if norm == MANHATTAN else raised(absolute(gap), power))
