"""Each row's mean distance to its own cluster and to the nearest other, measuring every pair once.

The rows are taken cluster by cluster and cut into bands. A thread takes the next band through its meetings with all the
earlier ones, a step behind the thread before it. So every band meets the others in order: a row needs one running
sum, however many clusters there are, and its bits do not depend on the threads.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libcpp.atomic cimport atomic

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


cdef extern from "<thread>" nogil:
    void yield_core "std::this_thread::yield"()


cdef enum:
    BAND = 384  # rows: whole blocks and whole spans, and enough to repay staging another band for them


cdef struct Tally:
    # Rows go by their places in `order`.
    RowSubset order
    const Py_ssize_t* starts  # of the clusters
    const Py_ssize_t* cluster  # of each row
    double* running  # the summed distances to the part of a cluster that has been met
    double* own
    double* nearest
    atomic[Py_ssize_t]* taken  # bands that a thread has begun
    atomic[Py_ssize_t]* meetings  # that each band has finished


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


cdef void meet(const Tally* tally, Gram* gram, Py_ssize_t one, Py_ssize_t other, floating* values) noexcept nogil:
    cdef RowSubset rows = within(tally.order, one * BAND, BAND), columns = within(tally.order, other * BAND, BAND), met
    cdef Py_ssize_t panel, block, span
    for panel in range(ceil_div(columns.count, gram.capacity)):
        if one == 0 or columns.count > gram.capacity:  # or the only panel is there already
            set_panel(gram, within(columns, panel * gram.capacity, gram.capacity), values)
        for block in range(ceil_div(rows.count, BLOCK_ROWS)):
            set_block(gram, within(rows, block * BLOCK_ROWS, BLOCK_ROWS), values)
            for span in range(ceil_div(gram.panel.count, SPAN)):
                met = within(gram.panel, span * SPAN, SPAN)
                evaluate(gram, span * SPAN, met.count, values, SPAN)
                credit(tally, gram.block, met, values, True)
                if one != other:
                    credit(tally, met, gram.block, values, False)


cdef void work_through(const Tally* tally, Gram* gram, floating* origin, InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t one, band = tally.taken.fetch_add(1)
    gram.origin = origin
    while band * BAND < tally.order.count:
        # About an origin in the band, the distances within a far and tight cluster do not cancel.
        find_origin(gram.Y, within(tally.order, band * BAND, BAND), origin)
        for one in range(band + 1):
            while not interrupt.stopped() and tally.meetings[one].load() < band and one < band:
                yield_core()
            if interrupt.stopped():
                return
            meet(tally, gram, one, band, <floating*>gram.values)
            tally.meetings[one].store(band + 1)
        band = tally.taken.fetch_add(1)


cdef int run(Tally* tally, const Rows* X, Kernel kernel, const floating* like, Arena arena) except -1:
    cdef Py_ssize_t bands = ceil_div(X.n, BAND), width = padded(like, X.d)
    cdef int thread, threads = team_size(entry_cycles(kernel, X, like) * X.n * X.n / 2, ceil_div(bands, 2))
    cdef Gram* grams = make_grams(threads, kernel, X, X, like, min(X.n, <Py_ssize_t>BAND), arena)
    cdef floating* origins = <floating*>arena.take(threads * width, sizeof(floating))
    tally.taken = <atomic[Py_ssize_t]*>arena.zeros(1 + bands, sizeof(atomic[Py_ssize_t]))
    tally.meetings = tally.taken + 1
    cdef InterruptCheck interrupt = InterruptCheck()
    for thread in prange(threads, nogil=True, num_threads=threads):
        work_through(tally, grams + thread, origins + thread * width, interrupt)
    return interrupt.check()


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
                             &nearest[0], NULL, NULL)
    cdef Kernel kernel = Kernel(Formula.SQUARED_DISTANCE if squared else Formula.DISTANCE, 0, 0, 0)
    if rows.single:
        run(&tally, &rows, kernel, <const float*>NULL, arena)
    else:
        run(&tally, &rows, kernel, <const double*>NULL, arena)
    return own.base, nearest.base
