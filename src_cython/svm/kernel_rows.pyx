"""The two things that SMO asks of a kernel matrix: a square block, and a combination of rows.

A row that is cached again has the same bits, and cached rows are summed in a fixed order, so a fit does not depend on
how the cache is shared among threads. In a search, values come from a table (pair_table.pyx) in place of the tile.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastml._compiled.dual cimport Variables
from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport BLOCK_ROWS, SPAN, Gram, entry_cycles, evaluate, expect_block, set_block, set_panel
from fastml._compiled.pair_table cimport PairTable, combine_rows, gather_row
from fastml._compiled.rows cimport RowSubset, within
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    add_scaled,
    ceil_div,
    flush_denormals,
    lanes,
    padded,
    restore_denormals,
    round_up,
)
from fastml._compiled.sweep cimport part_start
from fastml._compiled.tile cimport copy_transposed
from fastml._compiled.weighted_sums cimport absorb_norms, sum_block

cdef double TABLE_CYCLES = 0.4  # for each value of a whole row of the table
cdef double COMPACT_SHARE = 0.3  # of the table's columns: longer rows are not worth copying to the cache

cdef enum:
    STRETCH = 1024  # columns of the cached rows that are summed at a time


cdef enum Use:
    SUM  # gradient[ids[i]] += the dot product of row i with `steps`
    CACHE  # column j goes to the cache slot of variable ids[missing[j]]
    TRIANGLE  # entry (i, j) goes to block[missing[i], missing[j]]; those past the diagonal may be left out


cdef struct Destination:
    Use use
    const Py_ssize_t* ids
    const void* steps
    void* out
    Py_ssize_t stride


cdef int make_kernel_rows(KernelRows* source, Gram* grams, PairTable table, int threads, Py_ssize_t n,
                          Py_ssize_t request, Py_ssize_t cache_length, const floating* like, Arena arena) except -1:
    """For problems of up to `n` variables, and up to `request` rows at a time."""
    cdef Py_ssize_t compact = round_up(<Py_ssize_t>(COMPACT_SHARE * table.n) + 1, MOST_LANES)
    if table.values != NULL:
        cache_length = min(cache_length, compact * compact)
    source.grams = grams
    source.threads = threads
    source.cache_length = cache_length
    source.entry_cycles = entry_cycles(grams.kernel, grams.X, like)
    source.absorbed = arena.take(threads * grams.capacity, sizeof(floating))
    source.table = table
    source.table_sums = <double*>arena.take(table.n, sizeof(double)) if table.values != NULL else NULL
    source.room = arena.take(cache_length, sizeof(floating)) if cache_length else NULL
    source.missing = <Py_ssize_t*>arena.take(2 * request + (4 * n if cache_length else 0), sizeof(Py_ssize_t))
    source.missing_rows = source.missing + request
    if cache_length:
        source.position = source.missing_rows + request
        source.slot_of = source.position + n
        source.owner = source.position + 2 * n
        source.last_used = source.position + 3 * n
    return 0


cdef bint would_shorten(const KernelRows* source, Py_ssize_t columns) noexcept nogil:
    """Whether rows against only so many columns cost less than whole ones. A table's rows are read whole."""
    return source.table.values == NULL or columns <= COMPACT_SHARE * source.table.n


cdef void set_columns(KernelRows* source, Variables columns, Py_ssize_t n) noexcept nogil:
    """Say which of the `n` variables rows are wanted against from now on. This empties the cache."""
    cdef Py_ssize_t i
    source.columns = columns
    source.cache = source.room if would_shorten(source, columns.count) else NULL
    if source.cache == NULL:
        return
    source.stride = round_up(columns.count, MOST_LANES)
    source.slots = min(columns.count, source.cache_length // source.stride)
    source.hand = 0
    source.clock = 0
    for i in range(n):
        source.slot_of[i] = -1
        source.owner[i] = -1
        source.last_used[i] = -1
    for i in range(columns.count):
        source.position[columns.ids[i]] = i


cdef void deliver(const KernelRows* source, const Gram* gram, Py_ssize_t first, Py_ssize_t width, Destination to,
                  floating* values) noexcept nogil:
    """Send the evaluated span, whose columns start at `first`, where it is wanted."""
    cdef floating transposed[MOST_LANES * BLOCK_ROWS]
    cdef floating* out = <floating*>to.out
    cdef floating* row
    cdef Py_ssize_t i, j, group, count, top = gram.block.first, height = gram.block.count, step = lanes(values)
    if to.use == CACHE:
        for group in range(ceil_div(width, step)):
            count = min(step, width - group * step)
            copy_transposed(values + group * step, SPAN, height, count, transposed, BLOCK_ROWS)
            for j in range(count):
                row = out + to.stride * source.slot_of[to.ids[source.missing[first + group * step + j]]]
                memcpy(row + top, transposed + j * BLOCK_ROWS, padded(values, height) * sizeof(floating))
    else:
        for i in range(height):
            row = out + to.stride * source.missing[top + i]
            if source.missing[first + width - 1] == first + width - 1:
                memcpy(row + first, values + i * SPAN, width * sizeof(floating))
                continue
            for j in range(width):
                row[source.missing[first + j]] = values[i * SPAN + j]


cdef void compute_block(const KernelRows* source, Gram* gram, Destination to, const floating* absorbed) noexcept nogil:
    cdef double sums[BLOCK_ROWS]
    cdef floating* values = <floating*>gram.values
    cdef Py_ssize_t i, span, width, count = gram.panel.count
    if to.use == SUM:
        sum_block(gram, <const floating*>to.steps + gram.panel.first, absorbed, sums)
        for i in range(gram.block.count):
            (<double*>to.out)[to.ids[gram.block.first + i]] += sums[i]
        return
    if to.use == TRIANGLE:
        count = min(count, gram.block.first + gram.block.count - gram.panel.first)
    for span in range(ceil_div(count, SPAN)):
        width = min(<Py_ssize_t>SPAN, count - span * SPAN)
        evaluate(gram, span * SPAN, width, values, SPAN)
        deliver(source, gram, gram.panel.first + span * SPAN, width, to, values)


cdef void compute_share(const KernelRows* source, int thread, RowSubset rows, RowSubset columns, Destination to,
                        const floating* like, InterruptCheck interrupt) noexcept nogil:
    cdef Gram* gram = source.grams + thread
    cdef floating* absorbed = <floating*>source.absorbed + thread * gram.capacity
    cdef Py_ssize_t panel, block
    cdef unsigned previous = flush_denormals()
    for panel in range(ceil_div(columns.count, gram.capacity)):
        set_panel(gram, within(columns, panel * gram.capacity, gram.capacity), like)
        if to.use == SUM:
            absorb_norms(gram, <const floating*>to.steps + gram.panel.first, absorbed)
        for block in range(ceil_div(rows.count, BLOCK_ROWS)):
            if block % 64 == 0 and interrupt.stopped():
                break
            set_block(gram, within(rows, block * BLOCK_ROWS, BLOCK_ROWS), like)
            expect_block(gram, within(rows, (block + 1) * BLOCK_ROWS, BLOCK_ROWS), like)
            compute_block(source, gram, to, absorbed)
    restore_denormals(previous)


cdef inline Py_ssize_t share_start(RowSubset rows, Use use, int threads, int thread) noexcept nogil:
    """Where a thread's rows start. A triangle's shares have equal areas, and any other share is whole blocks."""
    cdef Py_ssize_t first = rows.first, stop = rows.first + rows.count
    if use == TRIANGLE:
        return <Py_ssize_t>sqrt(first * first + (stop * stop - first * first) * thread // threads) - first
    return BLOCK_ROWS * part_start(ceil_div(rows.count, BLOCK_ROWS), threads, thread)


cdef void compute(const KernelRows* source, RowSubset rows, RowSubset columns, Destination to, const floating* like,
                  InterruptCheck interrupt) noexcept nogil:
    """The kernel between `rows`, shared among the threads, and `columns`."""
    cdef Py_ssize_t top, units = ceil_div(rows.count, BLOCK_ROWS)
    cdef int thread, threads = team_size(source.entry_cycles * rows.count * padded(like, columns.count),
                                         min(<Py_ssize_t>source.threads, units))
    for thread in prange(threads, num_threads=threads):
        top = share_start(rows, to.use, threads, thread)
        compute_share(source, thread, within(rows, top, share_start(rows, to.use, threads, thread + 1) - top), columns,
                      to, like, interrupt)


cdef Py_ssize_t find_missing(KernelRows* source, Variables wanted) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(wanted.count):
        if source.cache == NULL or source.slot_of[wanted.ids[i]] < 0:
            source.missing[count] = i
            source.missing_rows[count] = wanted.rows[i]
            count += 1
        else:
            source.last_used[source.slot_of[wanted.ids[i]]] = source.clock
    return count


cdef void triangle_from_cache(KernelRows* source, Variables members, Py_ssize_t known, Py_ssize_t missing,
                              floating* block, Py_ssize_t stride) noexcept nogil:
    """The cached members' rows up to the diagonal and, unless a table gave those, their columns in the missing rows."""
    cdef Py_ssize_t* positions = source.missing_rows
    cdef Py_ssize_t i, j, below = 0
    cdef const floating* row
    for j in range(members.count):
        positions[j] = source.position[members.ids[j]]
    for i in range(members.count):
        if source.slot_of[members.ids[i]] < 0:
            continue
        row = <const floating*>source.cache + source.stride * source.slot_of[members.ids[i]]
        for j in range(i + 1 if i >= known else 0):
            block[i * stride + j] = row[positions[j]]
        while below < missing and source.missing[below] < max(i, known):
            below += 1
        for j in range(below, missing if source.table.values == NULL else 0):
            block[source.missing[j] * stride + i] = row[positions[source.missing[j]]]


cdef void mirror(floating* block, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    """Fill a square from its lower triangle."""
    cdef Py_ssize_t band, top, height, i, j, step = lanes(block)
    for band in range(ceil_div(count, step)):
        top = band * step
        height = min(step, count - top)
        copy_transposed(block + top * stride, stride, height, top, block + top, stride)
        for i in range(top, top + height):
            for j in range(i + 1, top + step):
                block[i * stride + j] = block[j * stride + i] if j < count else 0


cdef void square_block(KernelRows* source, Variables members, Py_ssize_t known, floating* block, Py_ssize_t stride,
                       InterruptCheck interrupt) noexcept nogil:
    """block[i, j] = K[members[i], members[j]], given the first `known` rows up to the diagonal."""
    cdef Py_ssize_t i, first = 0, missing = find_missing(source, members)
    while first < missing and source.missing[first] < known:
        first += 1
    if source.table.values == NULL:
        compute(source, RowSubset(source.missing_rows, first, missing - first),
                RowSubset(source.missing_rows, 0, missing), Destination(TRIANGLE, NULL, NULL, block, stride), block,
                interrupt)
    else:
        for i in range(first, missing):
            gather_row(&source.table, source.missing_rows[i], members.rows, source.missing[i] + 1,
                       source.missing_rows[min(i + 1, missing - 1)], block + source.missing[i] * stride)
    if missing < members.count:
        triangle_from_cache(source, members, known, missing, block, stride)
    mirror(block, members.count, stride)


cdef void add_fresh_rows(KernelRows* source, Variables moved, const floating* steps, Variables columns,
                         double* gradient, InterruptCheck interrupt) noexcept nogil:
    """gradient[columns] += K[columns, moved] steps, without the cache."""
    cdef Py_ssize_t i
    if source.table.values != NULL and TABLE_CYCLES * source.table.n < source.entry_cycles * columns.count:
        combine_rows(&source.table, moved, steps, source.threads, source.table_sums)
        for i in range(columns.count):
            gradient[columns.ids[i]] += source.table_sums[columns.rows[i]]
        return
    compute(source, RowSubset(columns.rows, 0, columns.count), RowSubset(moved.rows, 0, moved.count),
            Destination(SUM, columns.ids, steps, gradient, 0), steps, interrupt)


cdef void claim_slot(KernelRows* source, Py_ssize_t variable) noexcept nogil:
    """Clock (second-chance) eviction: pass over a slot that was used since the last turn, and never take one in use."""
    while source.last_used[source.hand] >= 0:
        if source.last_used[source.hand] != source.clock:
            source.last_used[source.hand] = -1
        source.hand = (source.hand + 1) % source.slots
    if source.owner[source.hand] >= 0:
        source.slot_of[source.owner[source.hand]] = -1
    source.owner[source.hand], source.slot_of[variable] = variable, source.hand
    source.last_used[source.hand] = source.clock
    source.hand = (source.hand + 1) % source.slots


cdef Py_ssize_t spare_lanes(const KernelRows* source, Variables wanted, const floating* like) noexcept nogil:
    """How many more rows could be cached for nothing along with those wanted: each is computed in a vector's lane."""
    cdef Py_ssize_t i, missing = 0
    cdef bint computed = source.table.values == NULL and source.grams.kernel.formula != Formula.PRECOMPUTED
    if source.cache == NULL or not computed or wanted.count + lanes(like) > source.slots:
        return 0
    for i in range(wanted.count):
        missing += source.slot_of[wanted.ids[i]] < 0
    return padded(like, missing) - missing


cdef void cache_rows(KernelRows* source, Variables batch, const floating* like,
                     InterruptCheck interrupt) noexcept nogil:
    """Have the rows of `batch` in the cache, which must have so many slots."""
    cdef Variables columns = source.columns
    source.clock += 1
    cdef Py_ssize_t i, missing = find_missing(source, batch)
    if missing == 0:
        return
    for i in range(missing):
        claim_slot(source, batch.ids[source.missing[i]])
    if source.table.values == NULL:
        compute(source, RowSubset(columns.rows, 0, columns.count), RowSubset(source.missing_rows, 0, missing),
                Destination(CACHE, batch.ids, NULL, source.cache, source.stride), like, interrupt)
        return
    for i in range(missing):
        gather_row(&source.table, source.missing_rows[i], columns.rows, columns.count,
                   source.missing_rows[min(i + 1, missing - 1)],
                   <floating*>source.cache + source.stride * source.slot_of[batch.ids[source.missing[i]]])


cdef void add_stretch(const KernelRows* source, Variables moved, const floating* steps, Py_ssize_t first,
                      double* gradient) noexcept nogil:
    cdef floating sums[STRETCH]
    cdef Py_ssize_t group, i, width = min(<Py_ssize_t>STRETCH, source.columns.count - first)
    cdef const floating* rows = <const floating*>source.cache + first
    cdef unsigned previous = flush_denormals()
    for group in range(ceil_div(moved.count, GROUP)):
        memset(sums, 0, padded(steps, width) * sizeof(floating))
        for i in range(group * GROUP, min(moved.count, (group + 1) * GROUP)):
            add_scaled(sums, steps[i], rows + source.stride * source.slot_of[moved.ids[i]], padded(steps, width))
        for i in range(width):
            gradient[source.columns.ids[first + i]] += sums[i]
    restore_denormals(previous)


cdef void add_rows(KernelRows* source, Variables moved, const floating* steps, double* gradient,
                   InterruptCheck interrupt) noexcept nogil:
    """gradient[columns] += K[columns, moved] steps, through the cache if there is one."""
    cdef Variables columns = source.columns, batch
    if source.cache == NULL:
        add_fresh_rows(source, moved, steps, columns, gradient, interrupt)
        return
    cdef Py_ssize_t stretch, stretches = ceil_div(columns.count, STRETCH), done = 0
    cdef Py_ssize_t most = moved.count if moved.count <= source.slots else source.slots // GROUP * GROUP
    cdef int threads
    while done < moved.count:
        batch = Variables(moved.ids + done, moved.rows + done, min(most, moved.count - done))
        cache_rows(source, batch, steps, interrupt)
        threads = team_size(0.5 * batch.count * columns.count, min(<Py_ssize_t>source.threads, stretches))
        for stretch in prange(stretches, num_threads=threads, schedule="static"):
            add_stretch(source, batch, steps + done, stretch * STRETCH, gradient)
        done += batch.count
