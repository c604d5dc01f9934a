"""Sparse counts against a table of classes: each class's sum of rows, and each row's score for every class.

For the sums the rows are taken class by class, so that those in use stay in the cache.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t

from fastml._compiled.answers cimport Answers, make_answers, write_answers
from fastml._compiled.columns cimport stretch_is_finite
from fastml._compiled.frames cimport transpose_block
from fastml._compiled.rows cimport Rows, or_null, view_any_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, ceil_div, lanes, load, load_first, prefetch, splat, store, store_first
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start

cdef enum:
    LOOKAHEAD = 4  # rows between the one being read and the one being fetched
    ENTRIES_AHEAD = 12  # the same for a table's rows, which entries name at random
    MOST_VECTORS = 4  # of classes, whose scores stay in registers along a row
    BLOCK = 72  # rows that are scored and then answered together: whole vectors, and an odd number of cache lines


cdef struct Tally:
    Rows X
    const double* weights  # or NULL
    const Py_ssize_t* order
    const Py_ssize_t* class_starts
    double* sums


cdef inline const Py_ssize_t* bounds_at(const Tally* tally, Py_ssize_t place) noexcept nogil:
    """Where the row at this place in the order starts and ends; past the end, those of the last."""
    return tally.X.starts + tally.order[min(place, tally.X.n - 1)]


cdef Py_ssize_t class_at(const Tally* tally, Py_ssize_t place, Py_ssize_t label) noexcept nogil:
    """The class of this place in the order, which is `label` or a later one."""
    while tally.class_starts[label + 1] <= place:
        label += 1
    return label


cdef bint add_rows(const Tally* tally, Py_ssize_t start, Py_ssize_t stop, double* spare,
                   const floating* values) noexcept nogil:
    """A class that an earlier part began goes to `spare`. It says whether any value was negative."""
    cdef Py_ssize_t place, entry, row, ahead, label = 0
    cdef const int32_t* columns = tally.X.columns
    cdef double weight
    cdef double* sums
    cdef floating value, least = 0
    for place in range(start, stop):
        prefetch(bounds_at(tally, place + 2 * LOOKAHEAD))
        label = class_at(tally, place, label)
        sums = spare if tally.class_starts[label] < start else tally.sums + label * tally.X.d
        row = tally.order[place]
        weight = 1 if tally.weights == NULL else tally.weights[row]
        ahead = bounds_at(tally, place + LOOKAHEAD)[0] - tally.X.starts[row]
        for entry in range(tally.X.starts[row], tally.X.starts[row + 1]):
            prefetch(values + entry + ahead)  # a little with each entry, since a burst of requests would stall
            prefetch(columns + entry + ahead)
            value = values[entry]
            sums[columns[entry]] += weight * value
            if value < 0:
                least = value
    return least < 0


def add_by_class(X, const double[::1] weights, const Py_ssize_t[::1] order, const Py_ssize_t[::1] class_starts,
                 double[:, ::1] sums):
    """Add each weighted row of a CSR matrix to its class's row of `sums`. It says whether any value was negative.

    Class c has the rows order[class_starts[c] : class_starts[c + 1]].
    """
    cdef Arena arena = Arena()
    cdef Tally tally
    view_any_rows(&tally.X, X, arena.blocks)
    cdef Py_ssize_t part, negatives = 0, n = tally.X.n, d = tally.X.d, k = sums.shape[0]
    if (isinstance(X, np.ndarray) or len(class_starts) != k + 1 or not len(order) == class_starts[k] == n
            or sums.shape[1] != d or (weights is not None and len(weights) != n)):
        raise ValueError("X must be sparse, and match the weights, classes and sums")
    if n == 0:
        return False
    tally = Tally(tally.X, or_null(weights), &order[0], &class_starts[0], &sums[0, 0])
    cdef Py_ssize_t parts = count_parts(n, 256, tally.X.row_length * sizeof(int32_t), d * sizeof(double))
    cdef double* spares = <double*>arena.zeros(parts * d, sizeof(double))
    cdef int threads = team_size(n * (30 + tally.X.row_length), parts)
    with nogil:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            if tally.X.single:
                negatives += add_rows(&tally, part_start(n, parts, part), part_start(n, parts, part + 1),
                                      spares + part * d, <const float*>tally.X.values)
            else:
                negatives += add_rows(&tally, part_start(n, parts, part), part_start(n, parts, part + 1),
                                      spares + part * d, <const double*>tally.X.values)
        for part in range(1, parts):
            merge_parts(spares + part * d, 1, d, d, tally.sums + class_at(&tally, part_start(n, parts, part), 0) * d)
    return negatives > 0


cdef struct Scoring:
    Rows X
    const double* table  # (d, k)
    const double* levels
    Answers answers
    Py_ssize_t k


cdef inline void score_band(int whole, const Scoring* scoring, Py_ssize_t top, Py_ssize_t stop, Py_ssize_t left,
                            Py_ssize_t tail, const floating* values, double* scores) noexcept nogil:
    """Some rows' scores for the classes from `left` on: so many whole vectors of them, and then `tail` more."""
    cdef Vec[double] sums[MOST_VECTORS]
    cdef Vec[double] value, rest
    cdef const int32_t* columns = scoring.X.columns
    cdef const Py_ssize_t* starts = scoring.X.starts
    cdef const double* table = scoring.table + left
    cdef const double* levels = scoring.levels + left
    cdef const double* at
    cdef Py_ssize_t v, row, entry, k = scoring.k, step = lanes(table), final = starts[scoring.X.n] - 1
    for row in range(top, stop):
        for v in range(whole):
            sums[v] = load(levels + v * step)
        rest = load_first(levels + whole * step, tail)
        for entry in range(starts[row], starts[row + 1]):
            at = table + columns[min(entry + ENTRIES_AHEAD, final)] * k
            for v in range(whole + 1):
                prefetch(at + v * step)
            prefetch(at + whole * step + tail - 1)
            at = table + columns[entry] * k
            value = splat(<double>values[entry])
            for v in range(whole):
                sums[v] = sums[v] + value * load(at + v * step)
            rest = rest + value * load_first(at + whole * step, tail)
        for v in range(whole):
            store(scores + (row - top) * k + left + v * step, sums[v])
        store_first(scores + (row - top) * k + left + whole * step, rest, tail)


cdef void score_rows(const Scoring* scoring, Py_ssize_t top, Py_ssize_t stop, const floating* values,
                     double* scores) noexcept nogil:
    cdef Py_ssize_t width, left = 0, step = lanes(<const double*>scoring.table)
    while left < scoring.k:
        width = min(MOST_VECTORS * step, scoring.k - left)
        if width <= step:  # each count of vectors is a constant, or the sums would not stay in registers
            score_band(0, scoring, top, stop, left, width, values, scores)
        elif width <= 2 * step:
            score_band(1, scoring, top, stop, left, width - step, values, scores)
        elif width <= 3 * step:
            score_band(2, scoring, top, stop, left, width - 2 * step, values, scores)
        else:
            score_band(3, scoring, top, stop, left, width - 3 * step, values, scores)
        left += width


cdef bint answer_block(const Scoring* scoring, Py_ssize_t top, double* scores) noexcept nogil:
    """It says whether the scores were finite."""
    cdef Py_ssize_t k = scoring.k, count = min(<Py_ssize_t>BLOCK, scoring.X.n - top)
    cdef double* by_class = scores + k * BLOCK
    if scoring.X.single:
        score_rows(scoring, top, top + count, <const float*>scoring.X.values, scores)
    else:
        score_rows(scoring, top, top + count, <const double*>scoring.X.values, scores)
    transpose_block(scores, k, count, k, by_class, BLOCK)
    write_answers(&scoring.answers, by_class, BLOCK, top, count)
    return stretch_is_finite(scores, count * k)


def class_scores(X, const double[:, ::1] table, const double[::1] levels, bint single, int kind):
    """This kind of answer to the scores X table + levels, in float32 if `single`; and whether the scores are finite.

    X is a CSR matrix. The table (d, k) is read where it lies, a row for each stored entry.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Scoring scoring
    view_any_rows(&scoring.X, X, arena.blocks)
    cdef Py_ssize_t block, nonfinite = 0, n = scoring.X.n, k = len(levels), size = (2 * k + 1) * BLOCK
    if isinstance(X, np.ndarray) or table.shape[0] != scoring.X.d or table.shape[1] != k or n * scoring.X.d * k == 0:
        raise ValueError("X must be sparse and not empty, and match the table and the levels")
    out = make_answers(&scoring.answers, kind, n, k, single)
    scoring = Scoring(scoring.X, &table[0, 0], &levels[0], scoring.answers, k)
    cdef int threads = team_size(n * (1 + scoring.X.row_length) * (2 + k / 4.0), ceil_div(n, BLOCK))
    cdef double* scratch = <double*>arena.zeros(threads * size, sizeof(double))
    for block in prange(ceil_div(n, BLOCK), nogil=True, num_threads=threads, schedule="guided"):
        if not interrupt.stopped():
            nonfinite += not answer_block(&scoring, block * BLOCK, scratch + threadid() * size)
    interrupt.check()
    return out, nonfinite == 0
