"""Manhattan and Euclidean search among sparse rows, at a cost that follows their entries and not their width."""

from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs

from fastml._compiled.found cimport Neighbours, Results, offer
from fastml._compiled.norms cimport EUCLIDEAN, MANHATTAN
from fastml._compiled.rows cimport Rows, view_any_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport MOST_LANES, Vec, absolute, ceil_div, lanes, less_bits, load, lowest_bit, splat


cdef inline double entry(const Rows* X, Py_ssize_t at) noexcept nogil:
    return (<const float*>X.values)[at] if X.single else (<const double*>X.values)[at]


cdef inline double term(bint squared, double gap) noexcept nogil:
    return gap * gap if squared else fabs(gap)


cdef double merged_distance(bint squared, const Rows* queries, Py_ssize_t query, const Rows* X,
                            Py_ssize_t row) noexcept nogil:
    """The reduced distance, summed in the columns' order."""
    cdef Py_ssize_t a = queries.starts[query], b = X.starts[row], a_column, b_column
    cdef double distance = 0
    while a < queries.starts[query + 1] or b < X.starts[row + 1]:
        a_column = queries.columns[a] if a < queries.starts[query + 1] else X.d
        b_column = X.columns[b] if b < X.starts[row + 1] else X.d
        distance += term(squared, (entry(queries, a) if a_column <= b_column else 0)
                         - (entry(X, b) if b_column <= a_column else 0))
        a += a_column <= b_column
        b += b_column <= a_column
    return distance


cdef void scan_sparse(const Rows* queries, Py_ssize_t top, const Rows* X, double* packed, Py_ssize_t thread,
                      Results results, InterruptCheck interrupt) noexcept nogil:
    """A vector of queries, spread over `packed` (d, lanes), which is all zero before and after.

    |x - q| is |q| plus, over x's entries, |x_j - q_j| - |q_j|; and likewise with squares. That sum cancels, so it
    only screens.
    """
    cdef Py_ssize_t lane, at, row, step = lanes(packed), count = min(step, queries.n - top)
    cdef Neighbours* near[MOST_LANES]
    cdef double lengths[MOST_LANES]
    cdef double limits[MOST_LANES]
    cdef double rounding = 8 * (X.d + 2) * DBL_EPSILON
    cdef bint squared = results.norm == EUCLIDEAN
    cdef Vec[double] sums, values, x
    cdef unsigned hits
    for lane in range(step):
        lengths[lane] = 0
        limits[lane] = 0
    for lane in range(count):
        near[lane] = results.start(top + lane, thread * step + lane)
        for at in range(queries.starts[top + lane], queries.starts[top + lane + 1]):
            packed[queries.columns[at] * step + lane] = entry(queries, at)
            lengths[lane] += term(squared, entry(queries, at))
        limits[lane] = near[lane].limit.first + rounding * (near[lane].limit.first + lengths[lane])
    for row in range(X.n):
        if row % 1024 == 0 and interrupt.stopped():
            break
        sums = load(&lengths[0])
        for at in range(X.starts[row], X.starts[row + 1]):
            values = load(packed + X.columns[at] * step)
            x = splat(entry(X, at))
            sums = sums + (x * (x - values - values) if squared else absolute(x - values) - absolute(values))
        hits = ~less_bits(load(&limits[0]), sums) & ((1 << count) - 1)
        while hits:
            lane = lowest_bit(hits)
            hits &= hits - 1
            offer(near[lane], merged_distance(squared, queries, top + lane, X, row), row)
            limits[lane] = near[lane].limit.first + rounding * (near[lane].limit.first + lengths[lane])
    for lane in range(count):
        results.finish(top + lane, near[lane])
        for at in range(queries.starts[top + lane], queries.starts[top + lane + 1]):
            packed[queries.columns[at] * step + lane] = 0


cdef Results search(queries, X, Results results):
    cdef Arena arena = Arena()
    cdef Rows asked, rows
    view_any_rows(&asked, queries, arena.blocks)
    view_any_rows(&rows, X, arena.blocks)
    if asked.d != rows.d or asked.columns == NULL or rows.columns == NULL:
        raise ValueError("the queries and X must be sparse, and have the same width")
    if results.norm != MANHATTAN and results.norm != EUCLIDEAN:
        raise ValueError("the power must be 1 or 2")
    cdef Py_ssize_t i, step = lanes(<const double*>NULL), groups = ceil_div(asked.n, step)
    cdef int threads = team_size(groups * rows.n * (10 + 3 * rows.row_length), groups)
    cdef double* packed = <double*>arena.zeros(threads * rows.d * step, sizeof(double))
    cdef InterruptCheck interrupt = InterruptCheck()
    results.reserve(threads * step)
    for i in prange(groups, nogil=True, num_threads=threads, schedule="dynamic"):
        scan_sparse(&asked, i * step, &rows, packed + threadid() * rows.d * step, threadid(), results, interrupt)
    interrupt.check()
    return results


def nearest(queries, X, Py_ssize_t count):
    """The Manhattan distances to, and the numbers of, each query's `count` nearest rows. Both matrices are CSR.

    If too few rows are at a finite distance, the rest are -1 at an infinite one.
    """
    return search(queries, X, Results(queries.shape[0], 1, count)).nearest()


def within(queries, X, double power, double radius):
    """The distances to, and the numbers of, the rows within `radius`, nearest first; and where each query's start."""
    return search(queries, X, Results(queries.shape[0], power, None, radius)).within()
