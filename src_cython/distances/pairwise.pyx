"""Whole kernel matrices, and weighted sums of kernel values that never hold the matrix."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid

from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport (
    BLOCK_ROWS,
    SPAN,
    Gram,
    Kernel,
    entry_cycles,
    evaluate,
    evaluate_row,
    make_grams,
    read_kernel,
    set_block,
    set_panel,
)
from fastml._compiled.rows cimport RowSubset, Rows, find_origin, view_rows, within
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport ceil_div, dot, flush_denormals, padded, restore_denormals
from fastml._compiled.sweep cimport part_start


cdef struct Job:
    Rows X, Y
    RowSubset columns  # the rows of Y that are used
    Gram* grams
    bint lone  # X is one dense row
    int threads
    Py_ssize_t parts  # of X's rows
    # For an expansion only:
    const Py_ssize_t* group_starts
    const Py_ssize_t* outputs
    Py_ssize_t groups, terms, output_count


cdef int prepare(Job* job, X, Y, kernel, const Py_ssize_t* index, Py_ssize_t count, const floating* like,
                 Arena arena) except -1:
    """Read the operands; for a precomputed kernel, X holds the values and `index` picks its columns."""
    cdef Kernel formula = read_kernel(kernel)
    view_rows(&job.X, X, like, arena.blocks)
    view_rows(&job.Y, Y, like, arena.blocks)
    if job.X.d != job.Y.d or (job.X.columns == NULL) != (job.Y.columns == NULL):
        raise ValueError("X and Y must have the same width, and both be dense or both sparse")
    job.columns = RowSubset(index, 0, job.Y.n if index == NULL else count)

    job.lone = job.X.n == 1 and job.X.columns == NULL and formula.formula != Formula.PRECOMPUTED
    if job.lone:
        job.grams = make_grams(1, formula, &job.X, &job.Y, like, 1, arena)
        return 0

    cdef floating* origin = <floating*>arena.zeros(padded(like, job.X.d), sizeof(floating))
    if formula.formula in (Formula.RBF, Formula.SQUARED_DISTANCE, Formula.DISTANCE):
        find_origin(&job.Y, job.columns, origin)
    job.threads = team_size(entry_cycles(formula, &job.X, like) * job.X.n * job.columns.count, job.X.n // 16)
    job.grams = make_grams(job.threads, formula, &job.X, &job.Y, origin, job.columns.count, arena)
    # Small parts even out the threads' loads, but each must pack the panels afresh if there are several.
    job.parts = job.threads * (8 if job.threads > 1 and job.columns.count <= job.grams.capacity else 1)
    return 0


cdef void add_terms(const Job* job, const Gram* gram, Py_ssize_t first, Py_ssize_t width,
                    const floating* coefficients, double* out) noexcept nogil:
    """Add what the evaluated span, columns first to first + width, contributes to the block's outputs."""
    cdef const floating* values = <const floating*>gram.values
    cdef Py_ssize_t group, term, i, start, stop, output
    for group in range(job.groups):
        start, stop = max(first, job.group_starts[group]), min(first + width, job.group_starts[group + 1])
        if start >= stop:
            continue
        for term in range(job.terms):
            output = job.outputs[group * job.terms + term]
            for i in range(gram.block.count):
                out[(gram.block.first + i) * job.output_count + output] += dot(
                    values + i * SPAN + start - first, coefficients + term * job.columns.count + start, stop - start)


cdef void sweep_rows(const Job* job, Py_ssize_t part, int thread, floating* matrix, const floating* coefficients,
                     double* sums, InterruptCheck interrupt) noexcept nogil:
    """One part's rows against every panel, copied to `matrix` or added to `sums`."""
    cdef Gram* gram = job.grams + thread
    cdef floating* values = <floating*>gram.values
    cdef Py_ssize_t panel, block, span, first, width, top = part_start(job.X.n, job.parts, part)
    cdef RowSubset rows = RowSubset(NULL, top, part_start(job.X.n, job.parts, part + 1) - top)
    cdef unsigned previous = flush_denormals()
    for panel in range(ceil_div(job.columns.count, gram.capacity)):
        if gram.panel.count < job.columns.count:  # or the only panel is there already
            set_panel(gram, within(job.columns, panel * gram.capacity, gram.capacity), values)
        for block in range(ceil_div(rows.count, BLOCK_ROWS)):
            if interrupt.stopped():
                break
            set_block(gram, within(rows, block * BLOCK_ROWS, BLOCK_ROWS), values)
            for span in range(ceil_div(gram.panel.count, SPAN)):
                first = gram.panel.first + span * SPAN
                width = min(<Py_ssize_t>SPAN, gram.panel.count - span * SPAN)
                if matrix != NULL:
                    evaluate(gram, span * SPAN, width, matrix + gram.block.first * job.Y.n + first, job.Y.n)
                else:
                    evaluate(gram, span * SPAN, width, values, SPAN)
                    add_terms(job, gram, first, width, coefficients, sums)
    restore_denormals(previous)


cdef void sweep_lone_row(const Job* job, floating* matrix, const floating* coefficients, double* sums) noexcept nogil:
    cdef Py_ssize_t span
    cdef RowSubset columns
    job.grams.block = RowSubset(NULL, 0, 1)
    for span in range(ceil_div(job.columns.count, SPAN)):
        columns = within(job.columns, span * SPAN, SPAN)
        if matrix != NULL:
            evaluate_row(job.grams, 0, columns, matrix + columns.first)
        else:
            evaluate_row(job.grams, 0, columns, <floating*>job.grams.values)
            add_terms(job, job.grams, columns.first, columns.count, coefficients, sums)


cdef int run(const Job* job, floating* matrix, const floating* coefficients, double* sums) except -1:
    if job.lone:
        with nogil:
            sweep_lone_row(job, matrix, coefficients, sums)
        return 0
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Py_ssize_t part
    for part in prange(job.parts, nogil=True, num_threads=job.threads, schedule="dynamic"):
        sweep_rows(job, part, threadid(), matrix, coefficients, sums, interrupt)
    return interrupt.check()


def kernel_matrix(X, Y, kernel, floating[:, ::1] out):
    """out[i, j] = k(X[i], Y[j]), for X of shape (n, d) and Y of shape (m, d), both dense or both CSR."""
    cdef Arena arena = Arena()
    cdef Job job
    prepare(&job, X, Y, kernel, NULL, 0, &out[0, 0], arena)
    if out.shape[0] != job.X.n or out.shape[1] != job.Y.n:
        raise ValueError("out must have a row for each row of X and a column for each row of Y")
    run(&job, &out[0, 0], <const floating*>NULL, NULL)


def kernel_expansion(X, Y, kernel, const floating[:, ::1] coefficients, const Py_ssize_t[::1] group_starts,
                     const Py_ssize_t[:, ::1] outputs):
    """Sums of coefficients[t, j] k(X[i], Y[j]) over each group g of rows j of Y, added to out[i, outputs[g, t]].

    With a precomputed kernel, X holds the values and Y is the indices of the columns to use.
    """
    cdef Arena arena = Arena()
    cdef Job job
    cdef const Py_ssize_t[::1] index
    cdef Py_ssize_t group, term
    if read_kernel(kernel).formula == Formula.PRECOMPUTED:
        index = Y
        if len(Y) and not 0 <= Y.min() <= Y.max() < X.shape[1]:
            raise ValueError("a support vector's index is outside the precomputed kernel")
        prepare(&job, X, X, kernel, &index[0], index.shape[0], &coefficients[0, 0], arena)
    else:
        prepare(&job, X, Y, kernel, NULL, 0, &coefficients[0, 0], arena)

    job.group_starts = &group_starts[0]
    job.outputs = &outputs[0, 0]
    job.groups = outputs.shape[0]
    job.terms = outputs.shape[1]
    job.output_count = 0
    if (coefficients.shape[0] != job.terms or coefficients.shape[1] != job.columns.count
            or group_starts.shape[0] != job.groups + 1 or group_starts[job.groups] != job.columns.count):
        raise ValueError("the coefficients and groups do not match the support vectors")
    for group in range(job.groups):
        if group_starts[0] != 0 or group_starts[group] > group_starts[group + 1]:
            raise ValueError("the groups of support vectors must start at 0, and be in order")
        for term in range(job.terms):
            job.output_count = max(job.output_count, outputs[group, term] + 1)

    result = np.zeros((job.X.n, job.output_count))
    cdef double[:, ::1] sums = result
    run(&job, <floating*>NULL, &coefficients[0, 0], &sums[0, 0])
    return result
