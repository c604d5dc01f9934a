"""The nearest centre of every row, exactly.

Distance bounds, or a compact copy of X, settle most rows of a block. The rest are measured against every centre.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint16_t

from fastml._compiled.bounds cimport pick_fast_centers, screen, settle_directly, tighten_lower_bounds
from fastml._compiled.coded_centers cimport code_centers, label_coded_rows, worth_coding
from fastml._compiled.compact_rows cimport Compact, label_compact_rows, label_rounded_rows, round_centers, view_compact
from fastml._compiled.labelling cimport BLOCK, CODED_SPEEDUP, Search, WIDEST, label_rows, prepare
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.screening cimport Strip, make_strips
from fastml._compiled.simd cimport MOST_LANES, ceil_div, lanes, padded, round_up
from fastml._compiled.tile cimport strip_width

cdef enum:
    LOOKAHEAD = 4  # rows between the one being measured and the one being fetched
    MANY_CENTERS = 256  # with one group and fewer centres, tightening a bound costs more than it saves
    FAST_FROM = 48  # centres; with fewer, packing a row twice costs more than measuring the fast ones first saves


cdef Py_ssize_t assign_block(const Search* search, const Compact* compact, Py_ssize_t start, Py_ssize_t stop,
                             Py_ssize_t* rows, Strip* strip, floating* scratch) noexcept nogil:
    """Label these rows, and return how many of them had to meet every centre."""
    cdef Py_ssize_t i, kept = 0, labelled = 0, count = stop - start
    if compact != NULL and compact.quads != NULL:
        count = label_rounded_rows(compact, start, stop, search.labels, rows, <float*>scratch)
    elif compact != NULL:
        count = label_compact_rows(compact, start, stop, search.labels, rows, <float*>scratch)
    elif search.drift == NULL:
        for i in range(count):
            rows[i] = start + i
    else:
        count = screen(search, start, stop, rows, <floating*>search.upper)
        if search.fast != NULL:
            count = tighten_lower_bounds(search, rows, count, scratch)
        if search.groups > 1 or search.centers.n >= MANY_CENTERS:
            for i in range(count):
                rows[kept] = rows[i]
                kept += not settle_directly(search, rows[i], <floating*>search.lower + rows[i] * search.groups,
                                            rows + BLOCK + MOST_LANES, rows[min(i + LOOKAHEAD, count - 1)])
            count = kept
    if search.coded != NULL:
        labelled = label_coded_rows(search.coded, rows, count, strip, scratch)
    label_rows(search, rows + labelled, count - labelled, scratch)
    return count


cdef Py_ssize_t run(Search* search, const Compact* compact, const floating* centers, Arena arena) except -1:
    cdef Py_ssize_t block, measured = 0, n = search.X.n, k = search.centers.n, wide = strip_width(centers)
    cdef double row_cycles = 10 + (k + 16) * (search.X.row_length + 4) / (2 * lanes(centers))
    cdef Search coded
    if worth_coding(search):
        code_centers(search, &coded, centers, arena)
    if search.coded != NULL:
        row_cycles /= CODED_SPEEDUP
    cdef Py_ssize_t size = min(<Py_ssize_t>BLOCK, round_up(<Py_ssize_t>(2e6 / row_cycles) + 1, 4 * WIDEST))
    cdef int threads = team_size(n * row_cycles, ceil_div(n, size))
    cdef Py_ssize_t work = wide * search.stride + 2 * search.groups * lanes(centers)
    cdef Py_ssize_t length = round_up(wide * (1 + k) + work, 16)
    cdef Py_ssize_t listed = round_up(BLOCK + search.groups + 2 * MOST_LANES, 8)
    cdef floating* scratch = <floating*>arena.zeros(threads * length, sizeof(floating))
    cdef Py_ssize_t* rows = <Py_ssize_t*>arena.take(threads * listed, sizeof(Py_ssize_t))
    cdef Strip* strips = make_strips(threads, search.X.d, centers, arena) if search.coded else NULL
    cdef InterruptCheck interrupt = InterruptCheck()
    for block in prange(ceil_div(n, size), nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            measured += assign_block(search, compact, block * size, min(n, (block + 1) * size),
                                     rows + threadid() * listed, strips + threadid() if strips else NULL,
                                     scratch + threadid() * length)
    interrupt.check()
    return measured


def nearest(X, const floating[:, ::1] centers, bint unordered=False):
    """argmin over j of |X[i] - centers[j]| for each row i; a tie goes to the first.

    An `unordered` sparse X may have its entries in any order, and repeated. Then a row that nearly ties gets -1.
    """
    cdef Arena arena = Arena()
    cdef Search search
    prepare(&search, X, centers, arena)
    search.unordered = unordered
    cdef int32_t[::1] labels = np.empty(search.X.n, np.int32)
    search.labels = &labels[0]
    run(&search, NULL, &centers[0, 0], arena)
    return labels.base


def nearest_by_copy(X, const floating[:, ::1] centers, const floating[::1] origin, const uint16_t[:, :, ::1] codes,
                    const double[::1] scales, int32_t[::1] labels, bint rounded=False):
    """`nearest` into `labels`, by way of the copy that `compact` made of a dense X about this origin.

    If `rounded`, the centres are rounded to 16 bits too where `can_round` allows. Returns how many rows the copy left
    in doubt, so that X itself was read.
    """
    cdef Arena arena = Arena()
    cdef Search search
    cdef Compact compact
    prepare(&search, X, centers, arena)
    if search.X.columns != NULL or len(labels) != search.X.n:
        raise ValueError("X must be dense, and match the labels")
    view_compact(&compact, codes, scales, search.X.n, origin, centers, arena)
    if rounded:
        round_centers(&compact, arena)
    search.labels = &labels[0]
    return run(&search, &compact, &centers[0, 0], arena)


def reassign(X, const floating[:, ::1] centers, const floating[::1] drift, int32_t[::1] labels, floating[::1] upper,
             floating[:, ::1] lower):
    """`nearest` into `labels`, with bounds `upper` (n) and `lower` (n, groups) that are kept from call to call.

    `drift` is how far each centre has moved since the last call, or None on the first.
    """
    cdef Arena arena = Arena()
    cdef Search search, fast
    prepare(&search, X, centers, arena)
    cdef Py_ssize_t j, k = centers.shape[0]
    if not len(labels) == len(upper) == len(lower) == search.X.n or (drift is not None and len(drift) != k):
        raise ValueError("the labels and bounds must match X, and the drift the centres")
    search.labels = &labels[0]
    search.upper = &upper[0]
    search.lower = &lower[0, 0]
    search.groups = lower.shape[1]
    search.group_size = ceil_div(k, lower.shape[1])

    cdef floating* own = <floating*>arena.zeros(k + padded(&upper[0], search.groups), sizeof(floating))
    cdef floating* shared = own + k
    if drift is not None:
        for j in range(k):
            own[j] = drift[j] * (1 + search.rounding)
            shared[j // search.group_size] = max(shared[j // search.group_size], own[j])
        search.drift = own
        search.group_drift = shared
        if search.groups == 1 and k >= FAST_FROM and search.X.columns == NULL:
            pick_fast_centers(&search, &fast, own, arena)
    run(&search, NULL, &centers[0, 0], arena)
