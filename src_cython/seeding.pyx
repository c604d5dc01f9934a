"""The two passes of greedy k-means++: try some candidate centres, and draw the next candidates."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid

from fastml._compiled.gram cimport (
    BLOCK_ROWS,
    SPAN,
    Gram,
    Kernel,
    entry_cycles,
    evaluate,
    make_grams,
    read_kernel,
    set_block,
    set_panel,
)
from fastml._compiled.rows cimport Choice, Rows, find_origin, view_rows, within
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    ceil_div,
    dot,
    lanes,
    load,
    load_first,
    minimum,
    padded,
    store_first,
)
from fastml._compiled.tile cimport copy_transposed

cdef enum:
    STRETCH = 960  # rows that share a partial potential, as in the twin
    MOST_TRIALS = 32


cdef void try_stretch(Gram* gram, Choice rows, const floating* weights, const floating* closest, floating* trials,
                      double* potentials, Py_ssize_t stretches) noexcept nogil:
    cdef floating turned[MOST_TRIALS * BLOCK_ROWS]
    cdef floating* values = <floating*>gram.values
    cdef floating* out
    cdef Py_ssize_t block, trial, j, top, count, step = lanes(values), pitch = padded(values, gram.panel.count)
    for block in range(ceil_div(rows.count, BLOCK_ROWS)):
        set_block(gram, within(rows, block * BLOCK_ROWS, BLOCK_ROWS), values)
        evaluate(gram, 0, gram.panel.count, values, pitch)
        copy_transposed(values, pitch, gram.block.count, gram.panel.count, turned, BLOCK_ROWS)
        top = gram.block.first
        for trial in range(gram.panel.count):
            out = trials + trial * gram.X.n + top
            for j in range(ceil_div(gram.block.count, step)):
                count = min(step, gram.block.count - j * step)
                store_first(out + j * step, minimum(load(&turned[trial * BLOCK_ROWS + j * step]),
                                                    load_first(closest + top + j * step, count)), count)
            potentials[trial * stretches] += dot(out, weights + top, gram.block.count)


def try_centers(X, const floating[::1] weights, const floating[::1] closest, const Py_ssize_t[::1] candidates, kernel,
                floating[:, ::1] trials):
    """trials[t, i] = min(closest[i], k(X[i], X[candidates[t]])), where the kernel k is a distance.

    Returns the potentials: the sums of weights * trials[t] over each stretch of rows.
    """
    cdef Arena arena = Arena()
    cdef Rows rows
    cdef const floating* like = &weights[0]
    view_rows(&rows, X, like, arena.blocks)
    if not len(weights) == len(closest) == trials.shape[1] == rows.n or not (
            len(candidates) == len(trials) <= MOST_TRIALS):
        raise ValueError(f"the arrays must match X, for at most {MOST_TRIALS} candidates")
    cdef floating* origin = <floating*>arena.take(padded(like, rows.d), sizeof(floating))
    find_origin(&rows, Choice(NULL, 0, rows.n), origin)

    cdef Kernel distance = read_kernel(kernel)
    cdef Py_ssize_t stretch, stretches = ceil_div(rows.n, STRETCH)
    cdef int thread, threads = team_size(entry_cycles(distance, &rows, like) * rows.n * 2 * lanes(like), stretches)
    cdef Gram* grams = make_grams(threads, distance, &rows, &rows, origin, len(candidates), arena)
    cdef double[:, ::1] potentials = np.zeros((len(candidates), stretches))
    for thread in range(threads):
        set_panel(grams + thread, Choice(&candidates[0], 0, len(candidates)), like)
    for stretch in prange(stretches, nogil=True, num_threads=threads, schedule="static"):
        try_stretch(grams + threadid(), within(Choice(NULL, 0, rows.n), stretch * STRETCH, STRETCH), like, &closest[0],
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
        left, stretch = uniforms[draw] * whole, 0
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
