"""The leaves that rows reach in trees, and the sums of their values.

Values become integer keys in the same order, so nothing is rounded. Where some are missing, a column has two slots of
keys: the missing ones come first in one and last in the other, and each split reads the slot that sends them its way.

A block of rows takes all the tests of a tree's crown in vectors, and each test rules out some exits (QuickScorer;
Lucchese et al. 2015). Below the crown, rows step down side by side. A lone row steps down all the trees side by side.
If there are many columns for each tree, most are never tested, so the rows step down from the root and read X in place.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from fastml._compiled.rows cimport Rows, read_columns, view_blocks
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport TILE_VECTORS, Vec, ceil_div, lanes, load, splat, store
from fastml._compiled.tree_layout cimport (
    Exit,
    Layout,
    Node,
    Test,
    Tree,
    bits_of,
    double_of,
    key_of,
    lowest_bit64,
    mask_if_less,
    missing_last,
    parts_of,
)

cdef enum:
    BLOCK = 128  # rows whose keys stay in the first-level cache, if there are a few dozen columns
    STRIP = 4 * TILE_VECTORS  # vectors of rows that take a test together, in half the registers
    ABREAST = 8  # steps that do not wait for each other, and so hide the time that a load takes
    STEPS = 4  # taken between looks at whether a row has arrived
    MOST_BLOCKS = 32  # in a part, which goes through one tree after another so that a large tree is fetched once
    PART_KEYS = 1 << 16  # they stay in the second-level cache
    FEWEST_ROWS = 12  # fewer do not repay a block
    MOST_COLUMNS = 4096  # of a block
    COLUMNS_PER_TREE = 8  # up to which it pays to make a block of sparse rows dense
    KEYED_COLUMNS = 24  # for each tree, up to which it pays to make keys of all an array's values
    TREE_CYCLES = 10  # for one row, roughly
    ROWS_PER_PART = 64  # of those that go one at a time


cdef enum class Source:
    # What the steps read.
    ROW_KEYS
    BLOCK_KEYS
    SINGLES  # rows of X itself
    DOUBLES


cdef struct Walk:
    Rows X
    Layout layout
    Py_ssize_t first, last  # the trees to walk
    bint has_sets
    const double* value
    Py_ssize_t n_values, n_groups
    const double* start
    double* sums  # (n, n_groups * n_values), or NULL
    int32_t* leaves  # (n, last - first), or NULL


cdef inline bint outside_set(const Node* node, const uint32_t* words, int64_t key) noexcept nogil:
    cdef double code = double_of(key)
    if key < 0 or not code < 32.0 * <uint32_t>node.key:
        return node.slot & 1
    return not (words[(node.key >> 32) + <Py_ssize_t>code // 32] >> (<Py_ssize_t>code % 32)) & 1


cdef inline int64_t read_key(Source source, bint gaps, const Node* node, const void* values, size_t d,
                             size_t walker) noexcept nogil:
    cdef uint32_t slot = node.slot if gaps else node.slot // 2
    if source == Source.ROW_KEYS or source == Source.BLOCK_KEYS:
        return (<const int64_t*>values)[<size_t>slot * BLOCK + walker if source == Source.BLOCK_KEYS else slot]
    cdef size_t at = walker * d + node.slot // 2
    cdef double x = (<const float*>values)[at] if source == Source.SINGLES else (<const double*>values)[at]
    cdef int64_t key = key_of(bits_of(x))
    return key ^ -<int64_t>((key == INT64_MIN) & node.slot & 1)  # `missing_last` in an odd slot, without a branch


cdef inline uint32_t step_down(bint has_sets, const Node* node, const uint32_t* words, int64_t key) noexcept nogil:
    if has_sets and node.left < 0:
        return ~node.left + outside_set(node, words, key)
    return node.left + (key > node.key)


cdef inline void descend(Source source, bint gaps, bint has_sets, const Layout* layout, const void* values,
                         int32_t* reached, Py_ssize_t count) noexcept nogil:
    """Move each node in `reached` down to a leaf. They belong to a block's rows, or all to one row."""
    cdef const Node* nodes = layout.nodes
    cdef const uint32_t* words = layout.words
    cdef size_t walkers[BLOCK + ABREAST]
    cdef uint32_t places[BLOCK + ABREAST]
    cdef uint32_t at[ABREAST]
    cdef Py_ssize_t i, j, _step, remaining
    cdef size_t walker, d = layout.header.n_features
    cdef int64_t key
    cdef uint32_t place
    for i in range(count):
        walkers[i] = i
        places[i] = reached[i]
    while count:
        for j in range(ABREAST):  # the last one fills up its group
            walkers[count + j] = walkers[count - 1]
            places[count + j] = places[count - 1]
        for i in range(ceil_div(count, ABREAST)):
            for j in range(ABREAST):
                at[j] = places[i * ABREAST + j]
            for _step in range(STEPS):
                for j in range(ABREAST):
                    key = read_key(source, gaps, nodes + at[j], values, d, walkers[i * ABREAST + j])
                    at[j] = step_down(has_sets, nodes + at[j], words, key)
            for j in range(ABREAST):
                places[i * ABREAST + j] = at[j]
        remaining = 0
        for i in range(count):
            walker = walkers[i]
            place = places[i]
            reached[walker] = place
            walkers[remaining] = walker
            places[remaining] = place
            remaining += <uint32_t>nodes[place].left != place
        count = remaining


cdef inline void take_tests(const Test* tests, Py_ssize_t n_tests, const int64_t* keys, bint gaps, Py_ssize_t count,
                            int64_t* open_exits) noexcept nogil:
    """For each row, the exits that no test rules out. It leaves the crown by the first of them."""
    cdef Vec[int64_t] exits[STRIP]
    cdef Vec[int64_t] key, mask
    cdef const int64_t* column
    cdef Py_ssize_t strip, i, j, step = lanes(keys)
    for strip in range(ceil_div(count, STRIP * step)):
        for j in range(STRIP):
            exits[j] = splat(<int64_t>-1)
        for i in range(n_tests):
            key = splat(<int64_t>tests[i].key)
            mask = splat(<int64_t>tests[i].mask)
            column = keys + (tests[i].slot >> (not gaps)) * BLOCK + strip * STRIP * step
            for j in range(STRIP):
                exits[j] = mask_if_less(key, load(column + j * step), exits[j], mask)
        for j in range(STRIP):
            store(open_exits + (strip * STRIP + j) * step, exits[j])


cdef inline void add_values(Py_ssize_t n_values, const double* value, const int32_t* reached, Py_ssize_t count,
                            double* sums, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, c
    for i in range(count):
        for c in range(n_values):
            sums[i * stride + c] += value[reached[i] * n_values + c]


cdef inline void keep_leaf(const Walk* walk, Py_ssize_t row, Py_ssize_t t, Py_ssize_t node) noexcept nogil:
    walk.leaves[row * (walk.last - walk.first) + t - walk.first] = node - walk.layout.trees[t].root


cdef inline void keep_block(const Walk* walk, Py_ssize_t t, const int32_t* reached, Py_ssize_t top,
                            Py_ssize_t count) noexcept nogil:
    """Write these rows' leaves in one tree, or add their values."""
    cdef Py_ssize_t i, width = walk.n_groups * walk.n_values
    if walk.sums == NULL:
        for i in range(count):
            keep_leaf(walk, top + i, t, reached[i])
        return
    cdef double* sums = walk.sums + top * width + t % walk.n_groups * walk.n_values
    if walk.n_values == 1:
        add_values(1, walk.value, reached, count, sums, width)
    elif walk.n_values == 2:
        add_values(2, walk.value, reached, count, sums, width)
    else:
        add_values(walk.n_values, walk.value, reached, count, sums, width)


cdef void walk_block(const Walk* walk, Py_ssize_t t, const int64_t* keys, bint gaps, Py_ssize_t top,
                     Py_ssize_t count) noexcept nogil:
    cdef const Tree* tree = walk.layout.trees + t
    cdef const Exit* exits = walk.layout.exits + tree.first_exit
    cdef int64_t open_exits[BLOCK]
    cdef int32_t reached[BLOCK]
    cdef Py_ssize_t i, width = walk.n_groups * walk.n_values
    cdef double* sums
    take_tests(walk.layout.tests + tree.first_test, tree.n_tests, keys, gaps, count, open_exits)
    if walk.sums != NULL and tree.whole and walk.n_values == 1:
        sums = walk.sums + top * width + t % walk.n_groups
        for i in range(count):
            sums[i * width] += exits[lowest_bit64(open_exits[i])].value
        return
    for i in range(count):
        reached[i] = exits[lowest_bit64(open_exits[i])].node
    if tree.has_sets:
        descend(Source.BLOCK_KEYS, gaps, True, &walk.layout, keys, reached, count)
    elif not tree.whole and gaps:
        descend(Source.BLOCK_KEYS, True, False, &walk.layout, keys, reached, count)
    elif not tree.whole:
        descend(Source.BLOCK_KEYS, False, False, &walk.layout, keys, reached, count)
    keep_block(walk, t, reached, top, count)


cdef inline bint stage_keys(const Rows* X, Py_ssize_t top, Py_ssize_t count, Py_ssize_t stride,
                            int64_t* keys) noexcept nogil:
    """keys[slot * stride + i] for these rows. It says whether any value is missing; if not, a column has one slot."""
    cdef Py_ssize_t i, j
    cdef int64_t key, least = 0
    read_columns(X, top, count, <double*>keys, stride)
    if count < stride:
        for j in range(X.d):
            for i in range(count, stride):
                keys[j * stride + i] = 0
    for i in range(X.d * stride):
        key = key_of(keys[i])
        keys[i] = key
        least = min(least, key)
    if least != INT64_MIN:
        return False
    for j in range(X.d - 1, -1, -1):
        for i in range(stride):
            key = keys[j * stride + i]
            keys[2 * j * stride + i] = key
            keys[(2 * j + 1) * stride + i] = missing_last(key)
    return True


cdef void start_sums(const Walk* walk, Py_ssize_t top, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i, width = walk.n_groups * walk.n_values
    if walk.sums != NULL:
        for i in range(top, stop):
            memcpy(walk.sums + i * width, walk.start, width * sizeof(double))


cdef void walk_blocks(const Walk* walk, Py_ssize_t top, Py_ssize_t stop, int64_t* keys) noexcept nogil:
    cdef bint gaps[MOST_BLOCKS]
    cdef Py_ssize_t t, block, row, room = 2 * walk.X.d * BLOCK, n_blocks = ceil_div(stop - top, BLOCK)
    start_sums(walk, top, stop)
    for block in range(n_blocks):
        row = top + block * BLOCK
        gaps[block] = stage_keys(&walk.X, row, min(<Py_ssize_t>BLOCK, stop - row), BLOCK, keys + block * room)
    for t in range(walk.first, walk.last):
        for block in range(n_blocks):
            row = top + block * BLOCK
            walk_block(walk, t, keys + block * room, gaps[block], row, min(<Py_ssize_t>BLOCK, stop - row))


cdef void walk_in_place(const Walk* walk, Py_ssize_t top, Py_ssize_t count) noexcept nogil:
    """Up to a BLOCK of an array's rows."""
    cdef int32_t reached[BLOCK]
    cdef Py_ssize_t i, t, first = top * walk.X.d
    start_sums(walk, top, top + count)
    for t in range(walk.first, walk.last):
        for i in range(count):
            reached[i] = walk.layout.trees[t].root
        if walk.X.single:
            descend(Source.SINGLES, True, False, &walk.layout, <const float*>walk.X.values + first, reached, count)
        else:
            descend(Source.DOUBLES, True, False, &walk.layout, <const double*>walk.X.values + first, reached, count)
        keep_block(walk, t, reached, top, count)


cdef void walk_row(const Walk* walk, Py_ssize_t row, const int64_t* keys, bint gaps) noexcept nogil:
    cdef int32_t reached[BLOCK]
    cdef const Tree* trees = walk.layout.trees
    cdef Py_ssize_t i, count, first = walk.first, group = walk.first % walk.n_groups
    while first < walk.last:
        count = min(<Py_ssize_t>BLOCK, walk.last - first)
        for i in range(count):
            reached[i] = trees[first + i].root
        if walk.has_sets:
            descend(Source.ROW_KEYS, gaps, True, &walk.layout, keys, reached, count)
        else:
            descend(Source.ROW_KEYS, gaps, False, &walk.layout, keys, reached, count)
        for i in range(count):
            if walk.sums == NULL:
                keep_leaf(walk, row, first + i, reached[i])
                continue
            add_values(walk.n_values, walk.value, reached + i, 1,
                       walk.sums + (row * walk.n_groups + group) * walk.n_values, 0)
            group = 0 if group + 1 == walk.n_groups else group + 1
        first += count


cdef void walk_rows(const Walk* walk, Py_ssize_t top, Py_ssize_t stop, int64_t* keys) noexcept nogil:
    """One row at a time. For a sparse X, `keys` holds zeros before and after."""
    cdef const Rows* X = &walk.X
    cdef Py_ssize_t row, entry, slot
    cdef double x
    start_sums(walk, top, stop)
    for row in range(top, stop):
        if X.columns == NULL:
            walk_row(walk, row, keys, stage_keys(X, row, 1, 1, keys))
            continue
        for entry in range(X.starts[row], X.starts[row + 1]):
            x = (<const float*>X.values)[entry] if X.single else (<const double*>X.values)[entry]
            slot = 2 * <Py_ssize_t>X.columns[entry]
            keys[slot] = key_of(bits_of(x))
            keys[slot + 1] = missing_last(keys[slot])
        walk_row(walk, row, keys, True)
        for entry in range(X.starts[row], X.starts[row + 1]):
            slot = 2 * <Py_ssize_t>X.columns[entry]
            keys[slot] = keys[slot + 1] = 0


cdef int prepare(Walk* walk, const int64_t[::1] layout, object X, Py_ssize_t first, Py_ssize_t last,
                 Arena arena) except -1:
    cdef Py_ssize_t t
    view_blocks(&walk.X, X, arena.blocks)
    walk.layout = parts_of(&layout[0])
    if walk.X.d != walk.layout.header.n_features or not 0 <= first <= last <= walk.layout.header.n_trees:
        raise ValueError("X must have the trees' columns, and the range must lie among the trees")
    walk.first, walk.last = first, last
    walk.n_groups = walk.n_values = 1
    walk.sums = NULL
    walk.leaves = NULL
    walk.has_sets = False
    for t in range(first, last):
        walk.has_sets |= walk.layout.trees[t].has_sets
    return 0


cdef Py_ssize_t blocks_per_part(const Walk* walk, int threads) noexcept nogil:
    cdef Py_ssize_t t, most = min(PART_KEYS // (walk.X.d * BLOCK), walk.X.n // (4 * threads * BLOCK))
    for t in range(walk.first, walk.last):
        if not walk.layout.trees[t].whole:
            return max(1, min(most, <Py_ssize_t>MOST_BLOCKS))
    return 1


cdef int run_in_place(const Walk* walk) except -1:
    cdef Py_ssize_t block, n = walk.X.n, blocks = ceil_div(n, BLOCK)
    cdef int threads = team_size(<double>n * KEYED_COLUMNS * (walk.last - walk.first), blocks)
    cdef InterruptCheck interrupt = InterruptCheck()
    for block in prange(blocks, nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            walk_in_place(walk, block * BLOCK, min(<Py_ssize_t>BLOCK, n - block * BLOCK))
    return interrupt.check()


cdef int run(const Walk* walk, Arena arena) except -1:
    cdef Py_ssize_t part, n = walk.X.n, d = walk.X.d, n_trees = walk.last - walk.first
    cdef bint sparse = walk.X.columns != NULL
    if n >= FEWEST_ROWS and d > KEYED_COLUMNS * n_trees and not (sparse or walk.X.frame != NULL or walk.has_sets):
        return run_in_place(walk)
    cdef bint in_blocks = n >= FEWEST_ROWS and d <= MOST_COLUMNS and not (sparse and d > COLUMNS_PER_TREE * n_trees)
    cdef Py_ssize_t length = BLOCK if in_blocks else ROWS_PER_PART
    cdef int threads = team_size(n * (walk.X.row_length + TREE_CYCLES * n_trees), ceil_div(n, length))
    if in_blocks:
        length *= blocks_per_part(walk, threads)
    cdef Py_ssize_t room = 2 * d * (length if in_blocks else 1), parts = ceil_div(n, length)
    cdef int64_t[::1] zeros
    cdef int64_t* keys
    if sparse and not in_blocks:
        zeros = np.zeros(threads * room, np.int64)  # a page that no row touches costs nothing
        keys = &zeros[0]
    else:
        keys = <int64_t*>arena.take(threads * room, sizeof(int64_t))
    if n == 1:  # too brief to repay opening a parallel region
        walk_rows(walk, 0, 1, keys)
        return 0
    cdef InterruptCheck interrupt = InterruptCheck()
    for part in prange(parts, nogil=True, num_threads=threads, schedule="dynamic"):
        if interrupt.stopped():
            continue
        if in_blocks:
            walk_blocks(walk, part * length, min(n, (part + 1) * length), keys + threadid() * room)
        else:
            walk_rows(walk, part * length, min(n, (part + 1) * length), keys + threadid() * room)
    return interrupt.check()


def sums(trees, const int64_t[::1] layout, X, Py_ssize_t first, Py_ssize_t last, const double[::1] start):
    """For each row, `start` plus the values of its leaves in the trees from `first` up to `last`, added in that order.

    `start` has room for some groups of values, and tree t adds to group t % n_groups. `layout` is the trees' own.
    """
    cdef Arena arena = Arena()
    cdef Walk walk
    cdef const double[:, ::1] value = trees.value
    prepare(&walk, layout, X, first, last, arena)
    if value.shape[0] != walk.layout.header.n_nodes or value.shape[1] == 0:
        raise ValueError("each node must have values")
    if len(start) == 0 or len(start) % value.shape[1]:
        raise ValueError("the start must be whole groups of values")
    cdef double[:, ::1] out = np.empty((walk.X.n, len(start)))
    walk.value = &value[0, 0]
    walk.n_values = value.shape[1]
    walk.n_groups = len(start) // walk.n_values
    walk.start = &start[0]
    walk.sums = &out[0, 0]
    run(&walk, arena)
    return out.base


def leaves(trees, const int64_t[::1] layout, X, Py_ssize_t first, Py_ssize_t last):
    """The leaf that each row reaches in each tree from `first` up to `last`, counted from that tree's root."""
    cdef Arena arena = Arena()
    cdef Walk walk
    prepare(&walk, layout, X, first, last, arena)
    cdef int32_t[:, ::1] out = np.empty((walk.X.n, last - first), np.int32)
    if last > first:
        walk.leaves = &out[0, 0]
        run(&walk, arena)
    return out.base
