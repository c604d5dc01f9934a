"""A k-d tree (Friedman, Bentley and Finkel, 1977) whose nodes and leaves are measured a vector at a time.

The rows are halved until LEAF remain, and every third level is kept, so a node holds the bounding boxes of FAN
children. All but the last node of a level are full, so the tree needs no pointers. It is two arrays:

    leaves (leaves, d + 1, LEAF)   the rows' columns, then their numbers
    boxes (nodes, 2 d + 1, FAN)    the children's least values, their greatest, then their first rows' numbers

The nodes just above the leaves come first and the root last. Places that are not used hold infinity. A box's first row
lets a search pass over rows that could only tie, so equal rows cost no more than others. Boxes and rows are measured by
the same steps, so rounding never puts a box farther than a row in it.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libcpp.algorithm cimport nth_element

from fastml._compiled.found cimport Neighbours, Results, offer
from fastml._compiled.heaps cimport Found
from fastml._compiled.norms cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, OTHER_POWER, Norm
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    count_up,
    if_less,
    lanes,
    least,
    less_bits,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)


cdef extern from * nogil:
    int count_bits "__builtin_popcount"(unsigned)


cdef enum:
    CHUNK = 32  # queries that a thread takes at a time


cdef void lay_out(Tree* tree, Py_ssize_t leaves) noexcept nogil:
    cdef Py_ssize_t nodes = leaves
    tree.levels = 0
    tree.starts[0] = 0
    while nodes > 1 or tree.levels == 0:
        nodes = ceil_div(nodes, FAN)
        tree.starts[tree.levels + 1] = tree.starts[tree.levels] + nodes
        tree.levels += 1


cdef Py_ssize_t widest_column(const floating* X, Py_ssize_t d, const Found* rows, Py_ssize_t count) noexcept nogil:
    cdef floating widths[MOST_LANES]
    cdef floating widest = 0
    cdef Vec[floating] values, low, high
    cdef Py_ssize_t i, group, first, width, column = 0, step = lanes(X)
    for group in range(ceil_div(d, step)):
        first = group * step
        width = min(step, d - first)
        low = splat(<floating>INFINITY)
        high = splat(<floating>-INFINITY)
        for i in range(count):
            values = load_first(X + rows[i].second * d + first, width)
            low, high = minimum(low, values), maximum(high, values)
        store(&widths[0], high - low)
        for i in range(width):
            if widths[i] > widest:
                widest, column = widths[i], first + i
    return column


cdef void split(const floating* X, Py_ssize_t d, Found* rows, Py_ssize_t count, Py_ssize_t lower) noexcept nogil:
    """Bring to the front the `lower` rows that are least in the widest column, or among equals the first."""
    cdef Py_ssize_t i, column = widest_column(X, d, rows, count)
    for i in range(count):
        rows[i].first = X[rows[i].second * d + column]
    nth_element(rows, rows + lower, rows + count)


cdef void fill_leaf(const floating* X, Py_ssize_t d, const Found* rows, Py_ssize_t count, double* leaf) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(LEAF):
        for j in range(d):
            leaf[j * LEAF + i] = X[rows[i].second * d + j] if i < count else INFINITY
        leaf[d * LEAF + i] = <double>rows[i].second if i < count else INFINITY


cdef void enclose(const double* lows, const double* highs, const double* firsts, Py_ssize_t d, Py_ssize_t width,
                  double* box) noexcept nogil:
    """Write, in one lane of a node, the box of a child that is `width` lanes wide."""
    cdef Py_ssize_t i, j, used = 1
    cdef double low, high, first = firsts[0]
    while used < width and firsts[used] < INFINITY:
        first = min(first, firsts[used])
        used += 1
    box[2 * d * FAN] = first
    for j in range(d):
        low, high = INFINITY, -INFINITY
        for i in range(used):
            low, high = min(low, lows[j * width + i]), max(high, highs[j * width + i])
        box[j * FAN], box[(d + j) * FAN] = low, high


def build(const floating[:, ::1] X):
    """The leaves and the boxes of the tree of X's rows."""
    cdef Py_ssize_t i, level, n = X.shape[0], d = X.shape[1], half = LEAF
    if n == 0 or d == 0:
        raise ValueError("X must not be empty")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Found* rows = <Found*>arena.take(n, sizeof(Found))
    for i in range(n):
        rows[i].second = i
    while 2 * half < n:
        half *= 2
    cdef int threads
    while half >= LEAF:
        threads = team_size(20.0 * n, ceil_div(n - half, 2 * half))
        for i in prange(ceil_div(n - half, 2 * half), nogil=True, num_threads=threads):
            if not interrupt.stopped():
                split(&X[0, 0], d, rows + 2 * half * i, min(2 * half, n - 2 * half * i), half)
        interrupt.check()
        half //= 2

    cdef Tree tree
    lay_out(&tree, ceil_div(n, LEAF))
    cdef double[:, :, ::1] leaves = np.empty((ceil_div(n, LEAF), d + 1, LEAF))
    cdef double[:, :, ::1] boxes = np.full((tree.starts[tree.levels], 2 * d + 1, FAN), INFINITY)
    cdef double* child
    tree.boxes = &boxes[0, 0, 0]
    tree.d = d
    threads = team_size(5.0 * n * d, leaves.shape[0])
    for i in prange(leaves.shape[0], nogil=True, num_threads=threads):
        child = &leaves[i, 0, 0]
        fill_leaf(&X[0, 0], d, rows + i * LEAF, n - i * LEAF, child)
        enclose(child, child, child + d * LEAF, d, LEAF, lane_of(&tree, 0, i))
    for level in range(1, tree.levels):
        for i in range(tree.starts[level] - tree.starts[level - 1]):
            child = &boxes[tree.starts[level - 1] + i, 0, 0]
            enclose(child, child + d * FAN, child + 2 * d * FAN, d, FAN, lane_of(&tree, level, i))
    return leaves.base, boxes.base


cdef inline void take_leaf(const double* distances, const double* rows, Neighbours* near) noexcept nogil:
    """A query's first leaf, sorted by counting each row's rank: insertions would each mispredict a branch."""
    cdef Found ordered[LEAF]
    cdef Py_ssize_t i, v, rank, step = lanes(rows)
    cdef unsigned before, nearer, farther, earlier
    cdef Vec[double] own, others
    for i in range(LEAF):
        own = splat(<double>distances[i])
        before = 0
        for v in range(LEAF // step):
            others = load(distances + v * step)
            nearer, farther = less_bits(others, own), less_bits(own, others)
            earlier = less_bits(load(rows + v * step), splat(<double>rows[i]))
            before |= (nearer | earlier & ~farther) << (v * step)
        rank = count_bits(before)
        ordered[rank].first, ordered[rank].second = distances[i], <Py_ssize_t>rows[i]
    for i in range(min(near.count, <Py_ssize_t>LEAF)):
        near.found[near.count - 1 - i] = ordered[i]
    near.limit = near.found[0]


cdef inline void visit_leaf(Norm norm, const Tree* tree, Py_ssize_t number, bint first, const double* query,
                            Neighbours* near) noexcept nogil:
    cdef const double* leaf = tree.leaves + number * (tree.d + 1) * LEAF
    cdef double distances[LEAF]
    cdef Py_ssize_t lane
    cdef unsigned hits = measure_leaf(norm, tree, leaf, query, min(near.limit.first, DBL_MAX), distances)
    if hits == (1 << LEAF) - 1 and near.count and first:
        take_leaf(distances, leaf + tree.d * LEAF, near)
        return
    while hits:
        lane = lowest_bit(hits)
        hits &= hits - 1
        offer(near, distances[lane], <Py_ssize_t>leaf[tree.d * LEAF + lane])


cdef struct Visit:
    # A node on the path from the root.
    double bounds[FAN]  # the least distance to each child, or infinity once it has had its turn
    const double* firsts
    Py_ssize_t node


cdef inline void enter(Norm norm, const Tree* tree, Py_ssize_t level, Py_ssize_t node, const double* query,
                       Visit* visit) noexcept nogil:
    cdef const double* box = lane_of(tree, level, node * FAN)
    measure_boxes(norm, tree, box, query, visit.bounds)
    visit.firsts = box + 2 * tree.d * FAN
    visit.node = node


cdef inline Py_ssize_t next_child(Visit* visit, Found limit) noexcept nogil:
    """The nearest child that has not had its turn and may hold a row that precedes `limit`, or -1."""
    cdef double* bounds = visit.bounds
    cdef Py_ssize_t v, child, step = lanes(bounds)
    cdef Vec[double] values, places, infinite = splat(<double>INFINITY)
    cdef double bound
    cdef unsigned farther
    while True:
        values = load(bounds)
        for v in range(1, FAN // step):
            values = minimum(values, load(bounds + v * step))
        if not less_bits(values, infinite) & ~less_bits(splat(<double>limit.first), values):
            return -1
        bound = least(values)
        farther = 0
        for v in range(FAN // step):
            farther |= less_bits(splat(bound), load(bounds + v * step)) << (v * step)
        child = lowest_bit(~farther)
        for v in range(FAN // step):  # as a whole vector, since a load would stall on the store of one lane
            places = absolute(count_up(<double>(v * step - child)))
            store(bounds + v * step, if_less(places, splat(0.5), infinite, load(bounds + v * step)))
        if bound < limit.first or visit.firsts[child] < limit.second:
            return child


cdef inline void descend(Norm norm, const Tree* tree, const double* query, Neighbours* near) noexcept nogil:
    """Depth first, and the nearest child first."""
    cdef Visit path[MOST_LEVELS]
    cdef Py_ssize_t child, level = tree.levels - 1
    cdef bint first = True
    enter(norm, tree, level, 0, query, &path[level])
    while level < tree.levels:
        child = next_child(&path[level], near.limit)
        if child < 0:
            level += 1
        elif level == 0:
            visit_leaf(norm, tree, path[0].node * FAN + child, first, query, near)
            first = False
        else:
            level -= 1
            enter(norm, tree, level, path[level + 1].node * FAN + child, query, &path[level])


cdef void answer(const Tree* tree, const double* query, Py_ssize_t number, Py_ssize_t thread,
                 Results results) noexcept nogil:
    cdef Neighbours* near = results.start(number, thread)
    if results.norm == EUCLIDEAN:
        descend(EUCLIDEAN, tree, query, near)
    elif results.norm == MANHATTAN:
        descend(MANHATTAN, tree, query, near)
    elif results.norm == CHEBYSHEV:
        descend(CHEBYSHEV, tree, query, near)
    else:
        descend(OTHER_POWER, tree, query, near)
    results.finish(number, near)


cdef Tree view_tree(const double[:, :, ::1] leaves, const double[:, :, ::1] boxes, Py_ssize_t d, double power) except *:
    cdef Tree tree
    lay_out(&tree, leaves.shape[0])
    if not (leaves.shape[0] > 0 and leaves.shape[1] == d + 1 and leaves.shape[2] == LEAF
            and boxes.shape[0] == tree.starts[tree.levels] and boxes.shape[1] == 2 * d + 1 and boxes.shape[2] == FAN):
        raise ValueError("the leaves and boxes must be those of a tree as wide as the queries")
    tree.leaves = &leaves[0, 0, 0]
    tree.boxes = &boxes[0, 0, 0]
    tree.d = d
    tree.power = power
    return tree


cdef Results search(const double[:, ::1] queries, leaves, boxes, Results results):
    cdef Py_ssize_t chunk, i, n = queries.shape[0], d = queries.shape[1]
    cdef Tree tree = view_tree(leaves, boxes, d, results.power)
    cdef int threads = team_size(n * (200.0 * d + 100 * results.count), ceil_div(n, CHUNK))
    cdef InterruptCheck interrupt = InterruptCheck()
    results.reserve(threads)
    for chunk in prange(ceil_div(n, CHUNK), nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            for i in range(chunk * CHUNK, min(n, (chunk + 1) * CHUNK)):
                answer(&tree, &queries[i, 0], i, threadid(), results)
    interrupt.check()
    return results


def nearest(queries, leaves, boxes, double power, Py_ssize_t count):
    """The Minkowski distances to, and the numbers of, each query's `count` nearest rows, nearest first.

    If too few rows are at a finite distance, the rest are -1 at an infinite one.
    """
    return search(queries, leaves, boxes, Results(len(queries), power, count)).nearest()


def visited_share(queries, leaves, boxes, double power, Py_ssize_t count):
    """The mean share of the leaves whose boxes are nearer to a query than its last neighbour, so must be measured."""
    cdef Results results = search(queries, leaves, boxes, Results(len(queries), power, count))
    cdef const double[:, ::1] points = queries
    cdef Tree tree = view_tree(leaves, boxes, points.shape[1], power)
    cdef Visit visit
    cdef Py_ssize_t i, node, child, visited = 0
    for i in range(points.shape[0]):
        for node in range(tree.starts[1]):
            enter(results.norm, &tree, 0, node, &points[i, 0], &visit)
            for child in range(FAN):
                visited += results.root(visit.bounds[child]) < results.distances[i, count - 1]
    return visited / <double>(len(queries) * len(leaves))


def within(queries, leaves, boxes, double power, double radius):
    """The distances to, and the numbers of, the rows within `radius`, nearest first; and where each query's start."""
    return search(queries, leaves, boxes, Results(len(queries), power, None, radius)).within()
