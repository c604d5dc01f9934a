"""Coordinate descent on the dual of a linear SVM (Hsieh and others, 2008), for sparse rows.

    minimise  |w|^2 / 2 + sum(ridge alpha^2) / 2 - sum(alpha)   with  0 <= alpha <= upper

where w is the sum of alpha[i] signs[i] z[i], and z[i] is row i of X followed by the constant `bias`.
"""

from cython cimport floating
from libc.stdint cimport int32_t

from fastml._compiled.rows cimport Rows, prefetch_row, view_any_rows
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport prefetch

cdef enum:
    AHEAD = 4  # rows come in a random order, so each is fetched this many turns early


cdef struct Dual:
    Rows X
    const double* signs
    const double* upper
    const double* ridge
    double bias
    double* alpha
    double* w


cdef inline double product(const floating* values, const int32_t* columns, Py_ssize_t count,
                           const double* w) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t j = 0
    while j + 1 < count:
        even += values[j] * w[columns[j]]
        odd += values[j + 1] * w[columns[j + 1]]
        j += 2
    if j < count:
        even += values[j] * w[columns[j]]
    return even + odd


cdef void visit(const Dual* dual, const floating* values, const Py_ssize_t* order, Py_ssize_t count,
                const double* rates) noexcept nogil:
    cdef const Py_ssize_t* starts = dual.X.starts
    cdef const int32_t* columns = dual.X.columns
    cdef double* w = dual.w
    cdef Py_ssize_t turn, i, entry, start
    cdef double score, slope, moved, step, last = w[dual.X.d]
    for turn in range(count):
        start = starts[order[min(turn + AHEAD, count - 1)]]
        prefetch_row(values + start, 16)
        prefetch(columns + start)
        i = order[turn]
        start = starts[i]
        score = product(values + start, columns + start, starts[i + 1] - start, w) + dual.bias * last
        slope = dual.signs[i] * score - 1 + dual.ridge[i] * dual.alpha[i]
        moved = min(max(dual.alpha[i] - rates[i] * slope, 0.0), dual.upper[i])
        step = dual.signs[i] * (moved - dual.alpha[i])
        if step != 0:
            dual.alpha[i] = moved
            last += step * dual.bias
            for entry in range(start, starts[i + 1]):
                w[columns[entry]] += step * values[entry]
    w[dual.X.d] = last


def descend(X, double bias, const double[::1] signs, const double[::1] upper, const double[::1] ridge,
            const double[::1] rates, const Py_ssize_t[::1] order, double[::1] alpha, double[::1] w):
    """For each i of `order` in turn, move alpha[i] by rates[i] times its slope, within its bounds, and w with it.

    X is CSR of shape (n, d), and w has d + 1 entries.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_any_rows(&rows, X, arena.blocks)
    cdef Py_ssize_t turn, count = order.shape[0]
    cdef bint valid = rows.n == len(signs) == len(upper) == len(ridge) == len(rates) == len(alpha)
    for turn in range(count):
        valid &= 0 <= order[turn] < rows.n
    if not valid or len(w) != rows.d + 1 or not hasattr(X, "indptr"):
        raise ValueError("X must be sparse, and the other arrays must match it")
    cdef Dual dual = Dual(rows, &signs[0], &upper[0], &ridge[0], bias, &alpha[0], &w[0])
    with nogil:
        if rows.single:
            visit(&dual, <const float*>rows.values, &order[0], count, &rates[0])
        else:
            visit(&dual, <const double*>rows.values, &order[0], count, &rates[0])
