"""Each row's mean distance to its own cluster and to the nearest other, measuring every pair once.

The rows are taken cluster by cluster and cut into bands. In round r, bands i and r - i meet. So no band is in two
meetings of a round, and each meets the others in order: a row needs one running sum, however many clusters there
are, and its bits do not depend on the threads.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY

from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport (
    BLOCK_ROWS,
    SPAN,
    Gram,
    Kernel,
    entry_cycles,
    evaluate,
    make_grams,
    set_block,
    set_panel,
)
from fastml._compiled.rows cimport RowSubset, Rows, find_origin, view_any_rows, within
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, ceil_div, lanes, load, load_first, padded, splat, store, total

cdef enum:
    BAND = 384  # rows: whole blocks and whole spans, and enough to repay packing them for each meeting


cdef struct Tally:
    # Rows go by their places in `order`.
    RowSubset order
    const Py_ssize_t* starts  # of the clusters
    const Py_ssize_t* cluster  # of each row
    double* running  # the summed distances to the part of a cluster that has been met
    double* own
    double* nearest


cdef void close_cluster(const Tally* tally, Py_ssize_t cluster, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """These rows have now met all of the cluster."""
    cdef Py_ssize_t i, size = tally.starts[cluster + 1] - tally.starts[cluster]
    for i in range(first, first + count):
        if tally.cluster[i] == cluster:
            tally.own[i] = tally.running[i] / max(size - 1, 1)
        else:
            tally.nearest[i] = min(tally.nearest[i], tally.running[i] / size)
        tally.running[i] = 0


cdef inline void add_across(const floating* values, Py_ssize_t height, Py_ssize_t width, double* sums) noexcept nogil:
    cdef Py_ssize_t i, j, step = lanes(values), whole = width // step
    cdef Vec[floating] found
    for i in range(height):
        found = load_first(values + whole * step, width - whole * step)
        for j in range(whole):
            found = found + load(values + j * step)
        sums[i] += total(found)
        values += SPAN


cdef void add_down(const floating* values, Py_ssize_t height, Py_ssize_t width, double* sums) noexcept nogil:
    cdef floating columns[SPAN]
    cdef Vec[floating] found[4]
    cdef Py_ssize_t i, j, strip, step = lanes(values)
    for strip in range(ceil_div(width, 4 * step)):
        for j in range(4):
            found[j] = splat(<floating>0)
        for i in range(height):
            for j in range(4):
                found[j] = found[j] + load(values + i * SPAN + (4 * strip + j) * step)
        for j in range(4):
            store(&columns[(4 * strip + j) * step], found[j])
    for j in range(width):
        sums[j] += columns[j]


cdef void credit(const Tally* tally, RowSubset takers, RowSubset met, const floating* values,
                 bint across) noexcept nogil:
    """Add the takers' distances to the rows that they met, which lie `across` the values or else down them."""
    cdef Py_ssize_t cluster, stop, start = met.first, end = met.first + met.count
    cdef double* sums = tally.running + takers.first
    while start < end:
        cluster = tally.cluster[start]
        stop = min(end, tally.starts[cluster + 1])
        if not across:
            add_down(values + (start - met.first) * SPAN, stop - start, takers.count, sums)
        elif stop - start == SPAN:  # a constant width unrolls
            add_across(values, takers.count, SPAN, sums)
        else:
            add_across(values + start - met.first, takers.count, stop - start, sums)
        if stop == tally.starts[cluster + 1]:
            close_cluster(tally, cluster, takers.first, takers.count)
        start = stop


cdef void meet(const Tally* tally, Gram* gram, Py_ssize_t one, Py_ssize_t other, floating* values,
               InterruptCheck interrupt) noexcept nogil:
    cdef RowSubset rows = within(tally.order, one * BAND, BAND), columns = within(tally.order, other * BAND, BAND), met
    cdef Py_ssize_t panel, block, span
    # About an origin in the band, the distances within a far and tight cluster do not cancel.
    find_origin(gram.Y, columns, <floating*>gram.origin)
    for panel in range(ceil_div(columns.count, gram.capacity)):
        if interrupt.stopped():
            return
        set_panel(gram, within(columns, panel * gram.capacity, gram.capacity), values)
        for block in range(ceil_div(rows.count, BLOCK_ROWS)):
            set_block(gram, within(rows, block * BLOCK_ROWS, BLOCK_ROWS), values)
            for span in range(ceil_div(gram.panel.count, SPAN)):
                met = within(gram.panel, span * SPAN, SPAN)
                evaluate(gram, span * SPAN, met.count, values, SPAN)
                credit(tally, gram.block, met, values, True)
                if one != other:
                    credit(tally, met, gram.block, values, False)


cdef int run(const Tally* tally, const Rows* X, Kernel kernel, const floating* like, Arena arena) except -1:
    cdef Py_ssize_t turn, one, first, stop, bands = ceil_div(X.n, BAND)
    cdef int thread, threads = team_size(entry_cycles(kernel, X, like) * X.n * X.n / 2, ceil_div(bands, 2))
    cdef Gram* grams = make_grams(threads, kernel, X, X, like, min(X.n, <Py_ssize_t>BAND), arena)
    for thread in range(threads):
        grams[thread].origin = arena.take(padded(like, X.d), sizeof(floating))
    cdef InterruptCheck interrupt = InterruptCheck()
    for turn in range(2 * bands - 1):
        first, stop = max(0, turn - bands + 1), turn // 2 + 1
        for one in prange(first, stop, nogil=True, num_threads=threads, schedule="dynamic"):
            meet(tally, grams + threadid(), one, turn - one, <floating*>grams[threadid()].values, interrupt)
        interrupt.check()
    return 0


def mean_distances(X, const Py_ssize_t[::1] order, const Py_ssize_t[::1] starts, bint squared):
    """For each row of X[order], its mean distance to the rest of its cluster, and the least to another cluster.

    Cluster c is order[starts[c] : starts[c + 1]], and is not empty. Distances are Euclidean, or their squares.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    view_any_rows(&rows, X, arena.blocks)
    sizes = np.diff(starts)
    if (len(order) != rows.n or np.min(order) < 0 or np.max(order) >= rows.n or sizes.min() < 1 or starts[0] != 0
            or sizes.sum() != rows.n):
        raise ValueError("the clusters must not be empty, and must share out X's rows")
    cdef const Py_ssize_t[::1] cluster = np.arange(len(sizes)).repeat(sizes)
    cdef double[::1] running = np.zeros(rows.n), own = np.zeros(rows.n), nearest = np.full(rows.n, INFINITY)
    cdef Tally tally = Tally(RowSubset(&order[0], 0, rows.n), &starts[0], &cluster[0], &running[0], &own[0],
                             &nearest[0])
    cdef Kernel kernel = Kernel(Formula.SQUARED_DISTANCE if squared else Formula.DISTANCE, 0, 0, 0)
    if rows.single:
        run(&tally, &rows, kernel, <const float*>NULL, arena)
    else:
        run(&tally, &rows, kernel, <const double*>NULL, arena)
    return own.base, nearest.base
