"""Kernel values from a table of distances or products, which serves every gamma and every C.

The formula is applied as a row is read. That hides behind the wait for memory, so no kernel matrix is ever stored.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.string cimport memcpy, memset

from fastml._compiled.dual cimport Variables
from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport finish_products
from fastml._compiled.runtime cimport team_size
from fastml._compiled.simd cimport (
    LOG2_E,
    Vec,
    add_scaled,
    ceil_div,
    flush_denormals,
    lanes,
    load,
    load_first,
    padded,
    power_of_two,
    prefetch,
    restore_denormals,
    splat,
    store,
)

cdef enum:
    STRETCH = 2048  # columns that are summed at a time, in the first-level cache
    GROUP = 32  # rows summed before the sum moves to float64


cdef void gather_row(const PairTable* table, Py_ssize_t row, const Py_ssize_t* columns, Py_ssize_t count,
                     Py_ssize_t upcoming, floating* out) noexcept nogil:
    """The kernel between `row` and each of `columns`, padded to whole vectors. Row `upcoming` is fetched meanwhile."""
    cdef const floating* values = <const floating*>table.values + row * table.n
    cdef const floating* wanted = <const floating*>table.values + upcoming * table.n
    cdef Vec[floating] rate = splat(<floating>(-table.kernel.gamma * LOG2_E))
    cdef Py_ssize_t j, step = lanes(out)
    for j in range(count):
        prefetch(wanted + columns[j])
        out[j] = values[columns[j]]
    for j in range(count, padded(out, count)):
        out[j] = 0
    cdef unsigned previous = flush_denormals()
    if table.kernel.formula == Formula.RBF:
        for j in range(ceil_div(count, step)):
            store(out + j * step, power_of_two(rate * load(out + j * step)))
    else:
        finish_products(&table.kernel, count, out, out)
    restore_denormals(previous)


cdef inline void add_row(const PairTable* table, const floating* values, const floating* wanted, Py_ssize_t width,
                         floating weight, floating* sums) noexcept nogil:
    cdef floating finished[STRETCH]
    cdef Vec[floating] rate = splat(<floating>(-table.kernel.gamma * LOG2_E)), scale = splat(weight)
    cdef Py_ssize_t j, at, step = lanes(sums), whole = width // step
    if table.kernel.formula != Formula.RBF:
        memcpy(finished, values, width * sizeof(floating))
        memset(&finished[0] + width, 0, (padded(sums, width) - width) * sizeof(floating))
        finish_products(&table.kernel, width, &finished[0], &finished[0])
        add_scaled(sums, weight, &finished[0], padded(sums, width))
        return
    for j in range(whole):
        at = j * step
        prefetch(wanted + at)
        store(sums + at, load(sums + at) + scale * power_of_two(rate * load(values + at)))
    at = whole * step
    if at < width:
        store(sums + at, load(sums + at) + scale * power_of_two(rate * load_first(values + at, width - at)))


cdef void combine_stretch(const PairTable* table, Variables moved, const floating* steps, Py_ssize_t first,
                          double* out) noexcept nogil:
    cdef floating sums[STRETCH]
    cdef Py_ssize_t group, i, width = min(<Py_ssize_t>STRETCH, table.n - first)
    cdef const floating* values = <const floating*>table.values + first
    cdef unsigned previous = flush_denormals()
    memset(out + first, 0, width * sizeof(double))
    for group in range(ceil_div(moved.count, GROUP)):
        memset(sums, 0, padded(steps, width) * sizeof(floating))
        for i in range(group * GROUP, min(moved.count, (group + 1) * GROUP)):
            add_row(table, values + moved.rows[i] * table.n, values + moved.rows[min(i + 1, moved.count - 1)] * table.n,
                    width, steps[i], &sums[0])
        for i in range(width):
            out[first + i] += sums[i]
    restore_denormals(previous)


cdef void combine_rows(const PairTable* table, Variables moved, const floating* steps, int threads,
                       double* sums) noexcept nogil:
    """sums = K[:, moved] steps, for every row of X."""
    cdef Py_ssize_t stretch, stretches = ceil_div(table.n, STRETCH)
    threads = team_size(0.5 * moved.count * table.n, min(<Py_ssize_t>threads, stretches))
    for stretch in prange(stretches, num_threads=threads, schedule="static"):
        combine_stretch(table, moved, steps, stretch * STRETCH, sums)
