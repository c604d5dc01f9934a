"""The two passes of greedy k-means++: try some candidate centres, and draw the next candidates."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid

from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport (
    BLOCK_ROWS,
    SPAN,
    Gram,
    Kernel,
    evaluate,
    make_grams,
    read_kernel,
    set_block,
    set_panel,
)
from fastml._compiled.rows cimport RowSubset, Rows, pack_lanes, view_rows, within
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    CACHE_LINE,
    Vec,
    ceil_div,
    dot,
    lanes,
    load,
    load_first,
    minimum,
    prefetch,
    splat,
    square_root,
    store,
    store_first,
)
from fastml._compiled.tile cimport copy_transposed

cdef enum:
    STRETCH = 960  # rows that share a partial potential, as in the twin
    MOST_TRIALS = 32
    VECTORS = 6  # of rows, measured against one candidate at a time
    WIDEST = 96


cdef struct Trial:
    Rows X
    RowSubset candidates
    bint root  # distances, not their squares
    const void* zeros
    Gram* grams  # for a sparse X
    void* packed  # for a dense one


cdef void measure_dense(const Trial* trial, RowSubset rows, floating* packed, floating* distances) noexcept nogil:
    """distances[t, i], by direct differences, with the rows across the lanes."""
    cdef Vec[floating] sums[VECTORS]
    cdef Vec[floating] gap
    cdef Py_ssize_t t, j, v, _, d = trial.X.d, step = lanes(packed), wide = VECTORS * step
    cdef const floating* X = <const floating*>trial.X.values
    cdef const floating* center
    cdef const char* wanted = <const char*>(X + (rows.first + rows.count) * d)
    # Lines for each column, to fetch the next rows in the time that these take.
    cdef Py_ssize_t pace = ceil_div(wide * sizeof(floating), trial.candidates.count * CACHE_LINE)
    pack_lanes(&trial.X, rows, <const floating*>trial.zeros, packed, wide, distances)
    for t in range(trial.candidates.count):
        center = X + trial.candidates.index[t] * d
        for v in range(VECTORS):
            sums[v] = splat(<floating>0)
        for j in range(d):
            for _ in range(pace):
                prefetch(wanted)
                wanted += CACHE_LINE
            for v in range(VECTORS):
                gap = load(packed + j * wide + v * step) - splat(<floating>center[j])
                sums[v] = sums[v] + gap * gap
        for v in range(VECTORS):
            store(distances + t * WIDEST + v * step, square_root(sums[v]) if trial.root else sums[v])


cdef void try_stretch(const Trial* trial, int thread, RowSubset stretch, const floating* weights,
                      const floating* closest, floating* trials, double* potentials,
                      Py_ssize_t stretches) noexcept nogil:
    cdef floating distances[MOST_TRIALS * WIDEST]
    cdef floating* out
    cdef Gram* gram
    cdef RowSubset rows
    cdef Py_ssize_t block, t, j, count, step = lanes(weights), tries = trial.candidates.count
    cdef Py_ssize_t size = VECTORS * step if trial.grams == NULL else BLOCK_ROWS
    for block in range(ceil_div(stretch.count, size)):
        rows = within(stretch, block * size, size)
        if trial.grams == NULL:
            measure_dense(trial, rows, <floating*>trial.packed + thread * size * trial.X.d, &distances[0])
        else:
            gram = trial.grams + thread
            set_block(gram, rows, weights)
            evaluate(gram, 0, tries, <floating*>gram.values, SPAN)
            copy_transposed(<const floating*>gram.values, SPAN, rows.count, tries, &distances[0], WIDEST)
        for t in range(tries):
            out = trials + t * trial.X.n + rows.first
            for j in range(ceil_div(rows.count, step)):
                count = min(step, rows.count - j * step)
                store_first(out + j * step, minimum(load(&distances[t * WIDEST + j * step]),
                                                    load_first(closest + rows.first + j * step, count)), count)
            potentials[t * stretches] += dot(out, weights + rows.first, rows.count)


def try_centers(X, const floating[::1] weights, const floating[::1] closest, const Py_ssize_t[::1] candidates, kernel,
                floating[:, ::1] trials):
    """trials[t, i] = min(closest[i], k(X[i], X[candidates[t]])), where the kernel k is a distance or its square.

    Returns the potentials: the sums of weights * trials[t] over each stretch of rows.
    """
    cdef Arena arena = Arena()
    cdef Trial trial
    cdef const floating* like = &weights[0]
    view_rows(&trial.X, X, like, arena.blocks)
    cdef Py_ssize_t stretch, n = trial.X.n, d = trial.X.d, tries = len(candidates), stretches = ceil_div(n, STRETCH)
    if not len(weights) == len(closest) == trials.shape[1] == n or not tries == len(trials) <= MOST_TRIALS:
        raise ValueError(f"the arrays must match X, for at most {MOST_TRIALS} candidates")
    cdef Kernel distance = read_kernel(kernel)
    cdef int thread, threads = team_size(n * (trial.X.row_length + 4.0) * (tries + 4) / lanes(like), stretches)
    trial.candidates = RowSubset(&candidates[0], 0, tries)
    trial.root = distance.formula == Formula.DISTANCE
    trial.grams = NULL
    if trial.X.columns == NULL:
        trial.zeros = arena.zeros(d, sizeof(floating))
        trial.packed = arena.zeros(threads * VECTORS * lanes(like) * d, sizeof(floating))
    else:
        trial.grams = make_grams(threads, distance, &trial.X, &trial.X, like, tries, arena)
        for thread in range(threads):
            set_panel(trial.grams + thread, trial.candidates, like)

    cdef double[:, ::1] potentials = np.zeros((tries, stretches))
    for stretch in prange(stretches, nogil=True, num_threads=threads, schedule="guided"):
        try_stretch(&trial, threadid(), within(RowSubset(NULL, 0, n), stretch * STRETCH, STRETCH), like, &closest[0],
                    &trials[0, 0], &potentials[0, stretch], stretches)
    return potentials.base


def draw_rows(const floating[::1] weights, const floating[::1] closest, const double[::1] potentials,
              const double[::1] uniforms):
    """For each number in [0, 1), a row drawn with probability proportional to weights * closest.

    `potentials` holds that product's sum over each stretch, so only one stretch is read for each draw.
    """
    cdef Py_ssize_t draw, j, stretch, n = len(weights)
    if len(closest) != n or len(potentials) != ceil_div(n, STRETCH):
        raise ValueError("the distances and potentials must match the weights")
    cdef Py_ssize_t[::1] rows = np.zeros(len(uniforms), np.intp)
    cdef double left, share, whole = 0
    for j in range(len(potentials)):
        whole += potentials[j]
    for draw in range(len(uniforms)):
        left = uniforms[draw] * whole
        stretch = 0
        while stretch < len(potentials) - 1 and left >= potentials[stretch]:
            left -= potentials[stretch]
            stretch += 1
        for j in range(stretch * STRETCH, min(n, (stretch + 1) * STRETCH)):
            share = <double>weights[j] * closest[j]
            if share > 0:
                rows[draw] = j
                left -= share
                if left < 0:
                    break
    return rows.base
