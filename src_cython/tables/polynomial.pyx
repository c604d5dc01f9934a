"""Products of columns, degree by degree and in lexicographic order.

The terms of degree k that start with x_j are x_j times a tail of the terms of degree k - 1, so a row is a series of
scaled copies. A sparse row is the same expansion of its stored values, and the combinatorial number system gives each
term's column.
"""

from math import comb

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from fastml._compiled.csr cimport index
from fastml._compiled.rows cimport Rows, view_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport CACHE_LINE, ceil_div, lanes, load, splat, store

cdef enum:
    PART_TERMS = 1 << 15  # enough work to amortise an interrupt check and the scheduling of a part
    NARROW = 24  # terms in a row, up to which its copies are too short for vectors
    NARROW_ROWS = 64  # that are expanded together, and whose terms stay in the first-level cache
    FORTRAN_ROWS = 512  # that are expanded together, so that each column is written about a page at a time
    TERM_CYCLES = 3  # most of which go to the operating system, for the output's fresh pages


cdef struct Expansion:
    Py_ssize_t lowest, highest  # the degrees that are kept, besides the bias; `lowest` is at least 1
    bint distinct  # no factor is repeated
    bint bias
    Py_ssize_t longest  # the most values in a row
    const size_t* counts  # (highest + 1, longest + 1): the terms of each degree in so many variables
    Py_ssize_t hidden  # the most terms of a degree below `lowest` that a row needs


cdef inline Py_ssize_t count(const Expansion* terms, Py_ssize_t degree, Py_ssize_t variables) noexcept nogil:
    return terms.counts[degree * (terms.longest + 1) + variables]


cdef inline Py_ssize_t first_factor(const Expansion* terms, Py_ssize_t degree) noexcept nogil:
    """A term below the lowest degree is needed only if enough distinct factors can come before it."""
    return max(0, terms.lowest - degree) * terms.distinct


cdef Py_ssize_t row_width(const Expansion* terms, Py_ssize_t variables) noexcept nogil:
    cdef Py_ssize_t degree, width = terms.bias
    for degree in range(terms.lowest, terms.highest + 1):
        width += count(terms, degree, variables)
    return width


cdef Py_ssize_t full_width(Py_ssize_t d, Py_ssize_t lowest, Py_ssize_t highest, bint distinct, bint bias) except -1:
    """In Python's integers, so that a width beyond an index raises OverflowError."""
    if lowest < 1 or highest < 0:
        raise ValueError("the lowest degree must be at least 1, and the highest at least 0")
    return bias + sum([comb(d if distinct else d + degree - 1, degree) for degree in range(lowest, highest + 1)])


cdef int tabulate(Expansion* terms, Arena arena) except -1:
    """Pascal's triangle. Entries that wrap around are not used, since none that is used exceeds the width."""
    cdef Py_ssize_t degree, variables, stride = terms.longest + 1
    cdef size_t* counts = <size_t*>arena.zeros((terms.highest + 1) * stride, sizeof(size_t))
    cdef size_t* row
    for variables in range(stride):
        counts[variables] = 1
    for degree in range(1, terms.highest + 1):
        row = counts + degree * stride
        for variables in range(1, stride):
            row[variables] = row[variables - 1] + (row - stride)[variables - terms.distinct]
    terms.counts = counts
    terms.hidden = 1
    if terms.lowest <= terms.highest:
        variables = max(0, terms.longest - terms.distinct)
        terms.hidden = max(1, count(terms, terms.lowest - 1, variables))
    return 0


cdef inline Py_ssize_t count_by_formula(Py_ssize_t degree, Py_ssize_t variables, bint distinct) noexcept nogil:
    """As `count`, for more variables than a table could hold. No step exceeds the result."""
    cdef Py_ssize_t i, found = 1, top = variables if distinct else variables + degree - 1
    if top < degree:
        return 0
    if degree == 1:
        return top
    if degree == 2:  # it saves the usual case its divisions
        return <size_t>top * (top - 1) // 2
    for i in range(1, min(degree, top - degree) + 1):
        found = found // i * (top - i + 1) + found % i * (top - i + 1) // i
    return found


cdef inline void scaled_copy(floating* to, floating factor, const floating* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(values)
    if size < step:
        for j in range(size):
            to[j] = factor * values[j]
        return
    for j in range(size // step):
        store(to + j * step, splat(factor) * load(values + j * step))
    store(to + size - step, splat(factor) * load(values + size - step))


cdef inline void multiply(floating* to, const floating* a, const floating* b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(a)
    for j in range(size // step):
        store(to + j * step, load(a + j * step) * load(b + j * step))
    for j in range(size - size % step, size):
        to[j] = a[j] * b[j]


cdef inline Py_ssize_t block_rows(Py_ssize_t width, bint fortran) noexcept nogil:
    if fortran:
        return FORTRAN_ROWS
    return NARROW_ROWS if width <= NARROW else 1


cdef void expand_values(const Expansion* terms, const floating* x, Py_ssize_t size, floating* out,
                        floating* scratch) noexcept nogil:
    """The terms of one row. The degrees that are not kept take turns in the two halves of `scratch`."""
    cdef Py_ssize_t degree, j, tail
    cdef floating* end = scratch + 1  # of the previous degree's terms
    cdef floating* to
    scratch[0] = 1
    if terms.bias:
        out[0] = 1
        out += 1
    for degree in range(1, terms.highest + 1):
        to = out if degree >= terms.lowest else scratch + degree % 2 * terms.hidden
        for j in range(first_factor(terms, degree), size):
            tail = count(terms, degree - 1, size - j - terms.distinct)
            scaled_copy(to, x[j], end - tail, tail)
            to += tail
        end = to
        if degree >= terms.lowest:
            out = to


cdef void expand_columns(const Expansion* terms, const int32_t* columns, Py_ssize_t size, Py_ssize_t d, index* out,
                         index* scratch) noexcept nogil:
    """The column of each term of `expand_values`: the end of its degree's block, less the terms that follow it."""
    cdef Py_ssize_t degree, i, j, tail, growth
    cdef index shift
    cdef index* end = scratch + 1
    cdef index* to
    scratch[0] = terms.bias - 1
    if terms.bias:
        out[0] = 0
        out += 1
    for degree in range(1, terms.highest + 1):
        to = out if degree >= terms.lowest else scratch + degree % 2 * terms.hidden
        growth = count_by_formula(degree, d, terms.distinct) if degree >= terms.lowest else 0
        for j in range(first_factor(terms, degree), size):
            tail = count(terms, degree - 1, size - j - terms.distinct)
            shift = <index>(growth - count_by_formula(degree, d - columns[j] - 1, terms.distinct))
            for i in range(tail):
                to[i] = (end - tail)[i] + shift
            to += tail
        end = to
        if degree >= terms.lowest:
            out = to


cdef void expand_block(const Expansion* terms, const floating* X, Py_ssize_t rows, floating* out, Py_ssize_t stride,
                       floating* scratch) noexcept nogil:
    """As `expand_values`, for a few rows at once: each term is a column of `out`, and they lie `stride` apart."""
    cdef Py_ssize_t degree, i, j, back, step, previous_step = rows, d = terms.longest
    cdef floating* factors = scratch + 2 * terms.hidden * rows
    cdef floating* end = scratch + rows
    cdef floating* to
    for j in range(d):
        for i in range(rows):
            factors[j * rows + i] = X[i * d + j]
    for i in range(rows):
        scratch[i] = 1
    if terms.bias:
        memcpy(out, scratch, rows * sizeof(floating))
        out += stride
    for degree in range(1, terms.highest + 1):
        to = out if degree >= terms.lowest else scratch + degree % 2 * terms.hidden * rows
        step = stride if degree >= terms.lowest else rows
        for j in range(first_factor(terms, degree), d):
            for back in range(count(terms, degree - 1, d - j - terms.distinct), 0, -1):
                multiply(to, factors + j * rows, end - back * previous_step, rows)
                to += step
        end = to
        previous_step = step
        if degree >= terms.lowest:
            out = to


cdef void expand_narrow(const Expansion* terms, const floating* X, Py_ssize_t rows, Py_ssize_t width, floating* out,
                        floating* scratch) noexcept nogil:
    """Rows whose copies would be too short for vectors are expanded as a block, and then transposed."""
    cdef Py_ssize_t i, term
    expand_block(terms, X, rows, scratch, rows, scratch + width * rows)
    for i in range(rows):
        for term in range(width):
            out[i * width + term] = scratch[term * rows + i]


cdef void expand_part(const Expansion* terms, const floating[:, ::1] X, Py_ssize_t top, Py_ssize_t stop,
                      Py_ssize_t width, bint fortran, floating* out, floating* scratch) noexcept nogil:
    cdef Py_ssize_t rows
    while top < stop:
        rows = min(block_rows(width, fortran), stop - top)
        if fortran:
            expand_block(terms, &X[top, 0], rows, out + top, X.shape[0], scratch)
        elif width <= NARROW:
            expand_narrow(terms, &X[top, 0], rows, width, out + top * width, scratch)
        else:
            expand_values(terms, &X[top, 0], X.shape[1], out + top * width, scratch)
        top += rows


def dense_terms(const floating[:, ::1] X, Py_ssize_t lowest, Py_ssize_t highest, bint distinct, bint bias,
                bint fortran):
    """A column of ones if `bias`, and then each product of `lowest` to `highest` columns, `distinct` ones or any."""
    cdef Py_ssize_t part, n = X.shape[0], d = X.shape[1]
    cdef Py_ssize_t width = full_width(d, lowest, highest, distinct, bias)
    result = np.empty((n, width), np.float32 if floating is float else np.float64, "F" if fortran else "C")
    if result.size == 0:
        return result
    cdef floating[::1] out = result.ravel("K")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Expansion terms = Expansion(lowest, highest if lowest <= highest else 0, distinct, bias, d, NULL, 0)
    tabulate(&terms, arena)

    cdef Py_ssize_t block = min(block_rows(width, fortran), n)
    cdef Py_ssize_t length = block * ceil_div(PART_TERMS, block * width), parts = ceil_div(n, length)
    cdef Py_ssize_t staged = block * (2 * terms.hidden + d + NARROW) + CACHE_LINE
    cdef int threads = team_size(<double>TERM_CYCLES * n * width, parts)
    cdef floating* scratch = <floating*>arena.take(threads * staged, sizeof(floating))
    for part in prange(parts, nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            expand_part(&terms, X, part * length, min(n, (part + 1) * length), width, fortran, &out[0],
                        scratch + threadid() * staged)
    interrupt.check()
    return result


cdef int fill_sparse(const Expansion* terms, const Rows* X, const Py_ssize_t* starts, floating[::1] values,
                     index[::1] columns, Arena arena) except -1:
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Py_ssize_t i, part, first, size, stored = starts[X.n], staged = 2 * terms.hidden + CACHE_LINE
    cdef Py_ssize_t length = ceil_div(PART_TERMS * X.n, stored), parts = ceil_div(X.n, length)
    cdef int threads = team_size(2.0 * TERM_CYCLES * stored, parts)
    cdef floating* spare_values = <floating*>arena.take(threads * staged, sizeof(floating))
    cdef index* spare_columns = <index*>arena.take(threads * staged, sizeof(index))
    for part in prange(parts, nogil=True, num_threads=threads, schedule="guided"):
        if interrupt.stopped():
            continue
        for i in range(part * length, min(X.n, (part + 1) * length)):
            first = X.starts[i]
            size = X.starts[i + 1] - first
            expand_values(terms, <const floating*>X.values + first, size, &values[0] + starts[i],
                          spare_values + threadid() * staged)
            expand_columns(terms, X.columns + first, size, X.d, &columns[0] + starts[i],
                           spare_columns + threadid() * staged)
    return interrupt.check()


cdef tuple expand_sparse(object X, Expansion terms, Py_ssize_t width, const floating* like):
    cdef Arena arena = Arena()
    cdef Rows rows
    cdef Py_ssize_t i
    view_rows(&rows, X, like, arena.blocks)
    for i in range(rows.n):
        terms.longest = max(terms.longest, rows.starts[i + 1] - rows.starts[i])
    tabulate(&terms, arena)

    pointers = np.zeros(rows.n + 1, np.intp)
    cdef Py_ssize_t[::1] starts = pointers
    for i in range(rows.n):
        starts[i + 1] = starts[i] + row_width(&terms, rows.starts[i + 1] - rows.starts[i])
        if starts[i + 1] < 0:
            raise OverflowError("the expansion has more values than an index can count")
    cdef Py_ssize_t stored = starts[rows.n]
    cdef bint narrow = max(width, stored) <= INT32_MAX
    values = np.empty(stored, X.dtype)
    columns = np.empty(stored, np.int32 if narrow else np.int64)
    if stored and narrow:
        fill_sparse[floating, int32_t](&terms, &rows, &starts[0], values, columns, arena)
    elif stored:
        fill_sparse[floating, int64_t](&terms, &rows, &starts[0], values, columns, arena)
    return values, columns, pointers.astype(columns.dtype, copy=False)


def sparse_terms(X, Py_ssize_t lowest, Py_ssize_t highest, bint distinct, bint bias):
    """The values, columns and row pointers of `dense_terms` for a CSR X: the products of its stored values."""
    cdef Py_ssize_t width = full_width(X.shape[1], lowest, highest, distinct, bias)
    cdef Expansion terms = Expansion(lowest, highest if lowest <= highest else 0, distinct, bias, 0, NULL, 0)
    if X.dtype == np.float32:
        return expand_sparse(X, terms, width, <const float*>NULL)
    return expand_sparse(X, terms, width, <const double*>NULL)
