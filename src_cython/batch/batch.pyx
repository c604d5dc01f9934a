"""Many linear models over one X, each of its own weighted rows. A thread takes a problem from start to finish."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport int32_t

from fastml._compiled.enums cimport Family, Link
from fastml._compiled.losses cimport Loss
from fastml._compiled.problem cimport Entries, Problem, Shared, allocate, stage
from fastml._compiled.rows cimport Rows, or_null, read_row, view_any_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport CACHE_LINE, ceil_div, dot, padded, prefetch
from fastml._compiled.small_newton cimport newton
from fastml._compiled.small_squares cimport least_squares
from fastml._compiled.workspace cimport Solver, allocate_solver

cdef enum:
    TASK_ROWS = 2048  # about as many rows make one task, so that tiny problems do not queue for the scheduler
    LOOKAHEAD = 16  # rows


cdef struct Listing:
    # The fields of `Problems`, with NULL for None.
    const Py_ssize_t* starts
    const Py_ssize_t* rows
    const int32_t* counts
    Py_ssize_t size


cdef struct Worker:
    Problem problem
    Solver solver
    char[CACHE_LINE] gap  # between two threads' state


cdef bint write_coefficients(const Problem* problem, double* W, double* out) noexcept nogil:
    """For the raw columns and all the classes. Tells whether they are finite."""
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t c, j, place, d = shared.X.d, width = shared.width, k = problem.outputs
    cdef double mean, check = 0
    for c in range(k):
        W[c * width + d] -= dot(W + c * width, problem.origin, d)
        check += W[c * width + d]
    for j in range(width if k > 1 else 0):  # a softmax ignores what its classes share, unless a penalty settles that
        if j == d or problem.l1 + problem.l2 == 0:
            mean = 0
            for c in range(k):
                mean += W[c * width + j] / k
            for c in range(k):
                W[c * width + j] -= mean
    for c in range(shared.outputs):
        place = 0 if shared.outputs == 1 else problem.places[c] - (k == 1)  # of two classes, the first scores zero
        for j in range(width):
            out[c * width + j] = W[place * width + j] if place >= 0 else 0
        if shared.outputs > 1 and problem.places[c] < 0:
            out[c * width + d] = -INFINITY
    return isfinite(check)


cdef Py_ssize_t fit_one(Worker* worker, const Listing* listing, Py_ssize_t b, Py_ssize_t most_rows,
                        double* out) noexcept nogil:
    cdef Problem* problem = &worker.problem
    cdef Py_ssize_t j, iterations = 0, first = listing.starts[b]
    cdef Entries entries = Entries(listing.rows, listing.counts, listing.starts[b + 1] - first, listing.size - first)
    if entries.rows != NULL:
        entries.rows += first
    if entries.counts != NULL:
        entries.counts += first
    if entries.size <= most_rows and stage(problem, entries):
        if problem.shared.closed_form:
            iterations = least_squares(&worker.solver, problem)
        else:
            iterations = newton(&worker.solver, problem)
    if iterations and write_coefficients(problem, worker.solver.W, out):
        return iterations
    for j in range(problem.shared.outputs * problem.shared.width):
        out[j] = NAN
    return 0


cdef int read_model(Shared* shared, object model) except -1:
    family, link, shape, expected = model.loss
    shared.loss = Loss(<Family><int>family, <Link><int>link, shape, expected)
    shared.l1 = model.l1
    shared.l2 = model.l2
    shared.per_weight = model.per_weight
    shared.positive = model.positive
    shared.intercept = model.intercept
    shared.closed_form = model.closed_form
    shared.classes = model.classes
    shared.balanced = model.balanced
    shared.tolerance = model.tolerance
    shared.max_iter = model.max_iter
    shared.outputs = shared.classes if shared.classes > 2 else 1
    shared.width = shared.X.d + 1
    shared.stride = padded(shared.y, shared.width + shared.closed_form)
    shared.square_stride = padded(shared.y, shared.outputs * shared.width + 1)
    return 0


def fit_linear(X, const double[::1] y, const double[::1] weights, const double[::1] offset, problems, model,
               const double[:, ::1] start, Py_ssize_t most_rows, double[:, ::1] history=None):
    """Minimise the model's cost on each problem's rows. Returns W (problems, outputs, d + 1), iterations and ranks.

    A problem that is declined, as one of over `most_rows` is, has 0 iterations and NaN. A class that a problem lacks
    has the intercept -inf. `history` gets the cost per unit of weight after each of Newton's iterations.
    """
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Shared shared
    view_any_rows(&shared.X, X, arena.blocks)
    shared.y = &y[0]
    shared.weights = or_null(weights)
    shared.offset = or_null(offset)
    read_model(&shared, model)
    cdef const Py_ssize_t[::1] starts = problems.starts
    cdef const Py_ssize_t[::1] rows = problems.rows
    cdef const int32_t[::1] counts = problems.counts
    cdef Py_ssize_t b, task, n = shared.X.n, count = len(starts) - 1, entries = starts[count]
    sizes = np.diff(problems.starts)
    if (len(y) != n or (weights is not None and len(weights) != n) or (offset is not None and len(offset) != n)
            or starts[0] != 0 or sizes.min() < 1 or (sizes.max() > n if rows is None else len(rows) != entries)
            or (counts is not None and len(counts) != entries)
            or (history is not None and (len(history) != count or history.shape[1] != shared.max_iter))
            or (start is not None and (len(start) != shared.outputs or start.shape[1] != shared.width))):
        raise ValueError("the vectors, the problems and the start must match X")
    shared.start = NULL
    if start is not None:
        shared.start = &start[0, 0]
    cdef Listing listing = Listing(&starts[0], NULL, NULL, entries)
    if rows is not None:
        listing.rows = &rows[0]
    if counts is not None:
        listing.counts = &counts[0]

    most_rows = sizes.max(initial=0, where=sizes <= most_rows)
    cdef Py_ssize_t per_task = ceil_div(TASK_ROWS * count, entries), tasks = ceil_div(count, per_task)
    cdef int threads = team_size((entries + 50.0 * count) * (20 + shared.width * shared.width / 8.0), tasks)
    cdef Worker* workers = <Worker*>arena.zeros(threads, sizeof(Worker))
    for b in range(threads):
        allocate(&workers[b].problem, &shared, most_rows, arena)
        allocate_solver(&workers[b].solver, &shared, arena)
    cdef double[:, :, ::1] W = np.empty((count, shared.outputs, shared.width))
    cdef int32_t[::1] iterations = np.empty(count, np.int32), ranks = np.empty(count, np.int32)
    cdef Worker* worker
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        worker = workers + threadid()
        if interrupt.stopped():
            continue
        for b in range(task * per_task, min(count, (task + 1) * per_task)):
            if history is not None:
                worker.solver.history = &history[b, 0]
            iterations[b] = fit_one(worker, &listing, b, most_rows, &W[b, 0, 0])
            ranks[b] = worker.solver.rank if iterations[b] else 0
    interrupt.check()
    return W.base, iterations.base, ranks.base


cdef void score_rows(const Rows* X, Py_ssize_t top, Py_ssize_t stop, const int32_t* codes, const double* W,
                     Py_ssize_t k, double* room, double* scores) noexcept nogil:
    cdef Py_ssize_t i, c, d = X.d
    cdef const double* row = room
    cdef const double* w
    for i in range(top, stop):
        w = W + codes[min(i + LOOKAHEAD, stop - 1)] * k * (d + 1)
        prefetch(w)
        prefetch(w + d)
        if X.single:
            read_row(X, i, room, <const float*>NULL)
        elif X.columns != NULL:
            read_row(X, i, room, <const double*>NULL)
        else:
            row = <const double*>X.values + i * d
            prefetch(row + 4 * LOOKAHEAD * d)
        for c in range(k):
            w = W + (codes[i] * k + c) * (d + 1)
            scores[i * k + c] = dot(row, w, d) + w[d]


def own_scores(X, const int32_t[::1] codes, const double[:, :, ::1] W):
    """W[codes[i]] [X[i], 1] for each row i, of shape (n, outputs). Every code must be in range."""
    cdef Arena arena = Arena()
    cdef Rows rows
    view_any_rows(&rows, X, arena.blocks)
    if len(codes) != rows.n or W.shape[2] != rows.d + 1:
        raise ValueError("the codes and the coefficients must match X")
    cdef Py_ssize_t task, k = W.shape[1], tasks = ceil_div(rows.n, TASK_ROWS), room = rows.d + CACHE_LINE
    cdef int threads = team_size(rows.n * k * (10.0 + rows.d), tasks)
    cdef double* scratch = <double*>arena.take(threads * room, sizeof(double))
    cdef double[:, ::1] scores = np.empty((rows.n, k))
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
        score_rows(&rows, task * TASK_ROWS, min(rows.n, (task + 1) * TASK_ROWS), &codes[0], &W[0, 0, 0], k,
                   scratch + threadid() * room, &scores[0, 0])
    return scores.base
