# The numbers of a table: a C-ordered float array, or a list with the chunks of each column. NaN is a gap.
# Where the rows do not fill vectors as they lie, a block of them is staged in float64, a column at a time.

from libc.math cimport NAN

from fastml._compiled.frames cimport Column, cast_stretch, view_column
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport Vec, absolute, if_less, splat, store

cdef enum:
    BLOCK = 256  # rows of a column that are staged together


cdef struct Numbers:
    Py_ssize_t n, d
    const float* narrow  # one of these three is not NULL
    const double* wide
    Column* columns


cdef inline int view_numbers(Numbers* view, numbers, Py_ssize_t n, Arena arena) except -1:
    cdef const float[:, ::1] narrow
    cdef const double[:, ::1] wide
    cdef Py_ssize_t j
    view[0] = Numbers(n, 0, NULL, NULL, NULL)
    if isinstance(numbers, list):
        view.d = len(numbers)
        view.columns = <Column*>arena.take(view.d + 1, sizeof(Column))
        for j in range(view.d):
            if sum([len(chunk.values) for chunk in numbers[j]]) != n:
                raise ValueError("every column must have n rows")
            view_column(view.columns + j, numbers[j], arena.blocks)
        return 0
    if len(numbers) != n:
        raise ValueError("the array must have n rows")
    view.d = numbers.shape[1]
    if view.d and numbers.itemsize == sizeof(float):
        narrow = numbers
        view.narrow = &narrow[0, 0]
    elif view.d:
        wide = numbers
        view.wide = &wide[0, 0]
    return 0


cdef inline void gather(const Numbers* numbers, Py_ssize_t start, Py_ssize_t stride, Py_ssize_t count,
                        double* out) noexcept nogil:
    cdef Py_ssize_t i
    if numbers.narrow != NULL:
        for i in range(count):
            out[i] = numbers.narrow[start + i * stride]
    else:
        for i in range(count):
            out[i] = numbers.wide[start + i * stride]


cdef inline void pad_with_gaps(double* values, Py_ssize_t count) noexcept nogil:
    store(values + count, splat(<double>NAN))


cdef inline void stage_column(const Numbers* numbers, Py_ssize_t j, Py_ssize_t top, Py_ssize_t count,
                              double* out) noexcept nogil:
    if numbers.columns != NULL:
        cast_stretch(numbers.columns + j, top, count, out)
    else:
        gather(numbers, top * numbers.d + j, numbers.d, count, out)
    pad_with_gaps(out, count)


cdef inline Vec[double] unless_gap(Vec[double] x, Vec[double] observed, Vec[double] otherwise) noexcept nogil:
    return if_less(splat(-1.0), absolute(x), observed, otherwise)
