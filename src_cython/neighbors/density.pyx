"""DBSCAN's clusters (Ester, Kriegel, Sander and Xu, 1996): from a k-d tree, from a stream of pairs, or from a graph.

A cluster is known by its first core row, its leader; noise has the leader -1. Core rows are joined in a union-find
forest whose roots are their sets' least members, so the result does not depend on the order of the unions.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, pow
from libc.stdint cimport uint8_t

from fastml._compiled.kdtree cimport FAN, LEAF, MOST_LEVELS, Tree, lane_of, measure_boxes, measure_leaf, view_tree
from fastml._compiled.norms cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, OTHER_POWER, Norm
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport CACHE_LINE, ceil_div, lanes, less_bits, load, lowest_bit, splat


cdef extern from * nogil:
    const int RELAXED "__ATOMIC_RELAXED"
    Py_ssize_t atomic_load "__atomic_load_n"(Py_ssize_t*, int)
    void atomic_store "__atomic_store_n"(Py_ssize_t*, Py_ssize_t, int)
    bint compare_and_swap "__sync_bool_compare_and_swap"(Py_ssize_t*, Py_ssize_t, Py_ssize_t)


cdef enum:
    NO_CORE = -1  # a subtree has no core row
    MIXED = -2  # its core rows are not yet known to be of one cluster
    CHUNK = 8  # leaves that a thread takes at a time

cdef enum Stage:
    WEIGH  # find which rows are core
    LINK  # join core rows
    ADOPT  # give each other row the first cluster that reaches it


cdef inline Py_ssize_t find(Py_ssize_t* parents, Py_ssize_t at) noexcept nogil:
    """With path halving. A parent is only ever replaced by an ancestor, so threads may do this at once."""
    cdef Py_ssize_t grandparent, parent = atomic_load(parents + at, RELAXED)
    while True:
        grandparent = atomic_load(parents + parent, RELAXED)
        if grandparent == parent:
            return parent
        atomic_store(parents + at, grandparent, RELAXED)
        at = grandparent
        parent = atomic_load(parents + at, RELAXED)


cdef inline void unite(Py_ssize_t* parents, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    while True:
        a, b = find(parents, a), find(parents, b)
        if a == b or compare_and_swap(parents + max(a, b), max(a, b), min(a, b)):
            return


cdef struct Forest:
    # Rows go by their places in the tree's leaves. A subtree's height is 0 for a leaf.
    Tree tree
    Norm norm
    Py_ssize_t n
    double limit  # the reduced radius
    double least  # the weight around a core row
    double enough  # the weight at which to stop adding: infinite if some are negative
    double* weights
    unsigned* cores  # for each leaf, a bit for each core row
    Py_ssize_t* parents
    Py_ssize_t* leaders
    Py_ssize_t* members[MOST_LEVELS]  # for each height and subtree: a core row that stands for all, NO_CORE or MIXED


cdef struct Query:
    Stage stage
    Py_ssize_t place, leader
    double weight
    double* point


cdef inline bint is_settled(const Forest* forest, Query* query, Py_ssize_t height, Py_ssize_t subtree) noexcept nogil:
    """Whether the subtree has nothing to add to what is known of the query."""
    if query.stage == WEIGH:
        return query.weight >= forest.enough
    cdef Py_ssize_t member = forest.members[height][subtree]
    if member < 0:
        return member == NO_CORE
    if query.stage == ADOPT:
        return forest.leaders[member] >= query.leader
    return find(forest.parents, member) == find(forest.parents, query.place)


cdef inline unsigned reached_by(Norm norm, const Forest* forest, const double* point, Py_ssize_t height,
                                Py_ssize_t subtree) noexcept nogil:
    cdef const Tree* tree = &forest.tree
    cdef double distances[LEAF]
    cdef Py_ssize_t v, step = lanes(point)
    cdef unsigned beyond = 0
    if height == 0:
        return measure_leaf(norm, tree, tree.leaves + subtree * (tree.d + 1) * LEAF, point, forest.limit, distances)
    measure_boxes(norm, tree, lane_of(tree, height - 1, subtree * FAN), point, distances)
    for v in range(FAN // step):
        beyond |= less_bits(splat(<double>forest.limit), load(&distances[v * step])) << (v * step)
    return ~beyond & ((1 << FAN) - 1)


cdef unsigned reached(const Forest* forest, const double* point, Py_ssize_t height, Py_ssize_t subtree) noexcept nogil:
    """A bit for each of a leaf's rows, or of a node's children, that is within the radius."""
    if forest.norm == EUCLIDEAN:
        return reached_by(EUCLIDEAN, forest, point, height, subtree)
    if forest.norm == MANHATTAN:
        return reached_by(MANHATTAN, forest, point, height, subtree)
    if forest.norm == CHEBYSHEV:
        return reached_by(CHEBYSHEV, forest, point, height, subtree)
    return reached_by(OTHER_POWER, forest, point, height, subtree)


cdef void visit(const Forest* forest, Query* query, Py_ssize_t height, Py_ssize_t subtree,
                unsigned wanted) noexcept nogil:
    """Do the query's stage for the rows within the radius, under the children whose bits are `wanted`."""
    cdef Py_ssize_t child
    if is_settled(forest, query, height, subtree):
        return
    cdef unsigned hits = wanted & reached(forest, query.point, height, subtree)
    if height == 0 and query.stage != WEIGH:
        hits &= forest.cores[subtree]
    while hits:
        child = subtree * (<Py_ssize_t>FAN if height else <Py_ssize_t>LEAF) + lowest_bit(hits)
        hits &= hits - 1
        if height:
            visit(forest, query, height - 1, child, ~0u)
        elif query.stage == WEIGH:
            query.weight += forest.weights[child]
        elif query.stage == LINK:
            unite(forest.parents, query.place, child)
        else:
            query.leader = min(query.leader, forest.leaders[child])


cdef void search_leaf(const Forest* forest, Stage stage, Py_ssize_t height, Py_ssize_t leaf,
                      double* point) noexcept nogil:
    """For each of the leaf's rows. LINK looks only at the earlier children of the row's subtree of that height."""
    cdef Py_ssize_t _, lane, j, level, subtree, d = forest.tree.d
    cdef Query query
    for lane in range(min(<Py_ssize_t>LEAF, forest.n - leaf * LEAF)):
        if (forest.cores[leaf] >> lane & 1) != (stage == LINK):
            continue
        for j in range(d):
            point[j] = forest.tree.leaves[(leaf * (d + 1) + j) * LEAF + lane]
        query = Query(stage, leaf * LEAF + lane, forest.n, 0, point)
        if stage == LINK and height == 0:
            visit(forest, &query, 0, leaf, (1u << lane) - 1)
        elif stage == LINK:
            subtree = leaf
            for _ in range(1, height):
                subtree //= FAN
            visit(forest, &query, height, subtree // FAN, (1u << subtree % FAN) - 1)
        else:  # outwards from its own leaf, so that a dense neighbourhood is left early
            subtree = leaf
            visit(forest, &query, 0, leaf, ~0u)
            for level in range(1, forest.tree.levels + 1):
                visit(forest, &query, level, subtree // FAN, ~(1u << subtree % FAN))
                subtree //= FAN
        if stage == WEIGH:
            forest.cores[leaf] |= <unsigned>(query.weight >= forest.least) << lane
        elif stage == ADOPT:
            forest.leaders[query.place] = query.leader


cdef int search_leaves(const Forest* forest, Stage stage, Py_ssize_t height, Arena arena) except -1:
    cdef Py_ssize_t chunk, leaf, leaves = ceil_div(forest.n, LEAF), room = forest.tree.d + 2 * CACHE_LINE
    cdef int threads = team_size(100.0 * forest.n * forest.tree.d, ceil_div(leaves, CHUNK))
    cdef double* points = <double*>arena.take(threads * room, sizeof(double))
    cdef InterruptCheck interrupt = InterruptCheck()
    for chunk in prange(ceil_div(leaves, CHUNK), nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            for leaf in range(chunk * CHUNK, min(leaves, (chunk + 1) * CHUNK)):
                search_leaf(forest, stage, height, leaf, points + threadid() * room)
    return interrupt.check()


cdef inline Py_ssize_t merged(Py_ssize_t member, Py_ssize_t other) noexcept nogil:
    if member == NO_CORE or other == NO_CORE:
        return other if member == NO_CORE else member
    return member if member == other else <Py_ssize_t>MIXED


cdef void note_members(const Forest* forest) noexcept nogil:
    cdef Py_ssize_t i, child, height, member, count = ceil_div(forest.n, LEAF)
    cdef unsigned cores
    cdef int threads = team_size(10.0 * forest.n, count)
    for i in prange(count, num_threads=threads, schedule="static"):
        member = NO_CORE
        cores = forest.cores[i]
        while cores and member != MIXED:
            member = merged(member, find(forest.parents, i * LEAF + lowest_bit(cores)))
            cores = cores & (cores - 1)
        forest.members[0][i] = member
    for height in range(1, forest.tree.levels + 1):
        for child in range(count):
            member = forest.members[height][child // FAN] if child % FAN else <Py_ssize_t>NO_CORE
            forest.members[height][child // FAN] = merged(member, forest.members[height - 1][child])
        count = ceil_div(count, FAN)


def tree_leaders(const double[:, :, ::1] leaves, boxes, const double[::1] weights, double power, double radius,
                 double least):
    """Whether the weight within the radius of each row of a k-d tree is at least `least`; and each row's leader.

    Subtrees are linked from the leaves up. One whose core rows are all in a query's cluster is passed over, so a dense
    cluster costs no more than a thin one.
    """
    cdef Py_ssize_t place, root, height, n = len(weights), d = leaves.shape[1] - 1, count = len(leaves)
    cdef Arena arena = Arena()
    cdef Forest forest
    forest.tree = view_tree(leaves, boxes, d, power)
    numbers = np.asarray(leaves[:, d]).ravel()
    if not (count == ceil_div(n, LEAF) and power >= 1 and radius >= 0 and 0 <= numbers[:n].min()
            and numbers[:n].max() < n and np.isinf(numbers[n:]).all()):
        raise ValueError("each row must have a weight, the power must be at least 1, and the radius not negative")
    cdef Py_ssize_t[::1] rows = numbers[:n].astype(np.intp)
    forest.norm = {1: MANHATTAN, 2: EUCLIDEAN, INFINITY: CHEBYSHEV}.get(power, OTHER_POWER)
    forest.n = n
    forest.limit = min(radius if forest.norm == CHEBYSHEV else pow(radius, power), DBL_MAX)
    forest.least = least
    forest.enough = least
    forest.weights = <double*>arena.zeros(count * LEAF, sizeof(double))
    forest.cores = <unsigned*>arena.zeros(count, sizeof(unsigned))
    forest.parents = <Py_ssize_t*>arena.take(n, sizeof(Py_ssize_t))
    forest.leaders = <Py_ssize_t*>arena.take(n, sizeof(Py_ssize_t))
    for height in range(forest.tree.levels + 1):
        forest.members[height] = <Py_ssize_t*>arena.take(count, sizeof(Py_ssize_t))
        count = ceil_div(count, FAN)
    for place in range(n):
        forest.weights[place] = weights[rows[place]]
        forest.parents[place] = place
        forest.leaders[place] = rows[place]
        if forest.weights[place] < 0:
            forest.enough = INFINITY

    search_leaves(&forest, WEIGH, 0, arena)
    for height in range(forest.tree.levels + 1):
        note_members(&forest)
        search_leaves(&forest, LINK, height, arena)
    note_members(&forest)
    for place in range(n):
        root = find(forest.parents, place)
        forest.leaders[root] = min(forest.leaders[root], rows[place])
    for place in range(n):
        forest.leaders[place] = forest.leaders[find(forest.parents, place)]
    search_leaves(&forest, ADOPT, 0, arena)

    cdef uint8_t[::1] core = np.zeros(n, np.uint8)
    cdef Py_ssize_t[::1] leaders = np.zeros(n, np.intp)
    for place in range(n):
        core[rows[place]] = forest.cores[place // LEAF] >> place % LEAF & 1
        leaders[rows[place]] = forest.leaders[place] if forest.leaders[place] < n else -1
    return core.base.view(bool), leaders.base


cdef int require_lists(const Py_ssize_t[::1] starts, const Py_ssize_t[::1] found, Py_ssize_t n) except -1:
    cdef Py_ssize_t i
    cdef bint valid = len(starts) > 0 and n >= 0
    for i in range(starts.shape[0] - 1):
        valid &= 0 <= starts[i] <= starts[i + 1] <= found.shape[0]
    for i in range(found.shape[0]):
        valid &= <size_t>found[i] < <size_t>n
    if not valid:
        raise ValueError("each row's neighbours must be a run of row numbers")
    return 0


def weigh_pairs(const Py_ssize_t[::1] starts, const Py_ssize_t[::1] found, Py_ssize_t top, Py_ssize_t left,
                const double[::1] weights, double[::1] masses):
    """The pairs (top + i, left + j), for j in found[starts[i] : starts[i + 1]], whose second row is the earlier.

    Each row of a pair has the other's weight added to its mass.
    """
    cdef Py_ssize_t i, at, row, other, count = 0, n = len(weights)
    cdef double mass
    require_lists(starts, found, n - left)
    if not (len(masses) == n and left >= 0 and 0 <= top <= n + 1 - len(starts)):
        raise ValueError("each row must have a weight and a mass")
    cdef Py_ssize_t[:, ::1] pairs = np.empty((len(found), 2), np.intp)
    with nogil:
        for i in range(starts.shape[0] - 1):
            row = top + i
            mass = 0
            for at in range(starts[i], starts[i + 1]):
                other = left + found[at]
                if other < row:
                    mass += weights[other]
                    masses[other] += weights[row]
                    pairs[count, 0], pairs[count, 1] = row, other
                    count += 1
            masses[row] += mass
    return pairs.base[:count]


def join_pairs(const Py_ssize_t[:, ::1] pairs, const uint8_t[::1] core, Py_ssize_t[::1] leaders):
    """Merge the clusters of each pair of core rows, and return the other pairs. A lone row is its own leader."""
    cdef Py_ssize_t i, row, other, count = 0, n = len(core)
    cdef bint valid = len(leaders) == n > 0 and pairs.shape[1] == 2
    for i in range(n if valid else 0):
        valid &= 0 <= leaders[i] <= i
    for i in range(pairs.shape[0] if valid else 0):
        valid &= <size_t>pairs[i, 0] < <size_t>n and <size_t>pairs[i, 1] < <size_t>n
    if not valid:
        raise ValueError("the pairs must be of rows, and no leader may come after its row")
    cdef Py_ssize_t[:, ::1] others = np.empty((len(pairs), 2), np.intp)
    with nogil:
        for i in range(pairs.shape[0]):
            row, other = pairs[i, 0], pairs[i, 1]
            if not (core[row] and core[other]):
                others[count, 0], others[count, 1] = row, other
                count += 1
            elif leaders[row] != leaders[other]:
                unite(&leaders[0], row, other)
        for i in range(n):
            leaders[i] = leaders[leaders[i]]
    return others.base[:count].copy()


def graph_leaders(const Py_ssize_t[::1] starts, const Py_ssize_t[::1] found, const uint8_t[::1] core):
    """Each row's leader: the first core row from which a path of core rows leads to it. Edges have a direction."""
    cdef Py_ssize_t first, row, at, depth, n = len(core)
    require_lists(starts, found, n)
    if len(starts) != n + 1:
        raise ValueError("each row must have a run of neighbours")
    cdef Py_ssize_t[::1] leaders = np.full(n, -1, np.intp)
    cdef Py_ssize_t[::1] stack = np.empty(n, np.intp)
    with nogil:
        for first in range(n):
            if leaders[first] >= 0 or not core[first]:
                continue
            leaders[first] = first
            stack[0] = first
            depth = 1
            while depth:
                depth -= 1
                row = stack[depth]
                for at in range(starts[row], starts[row + 1]):
                    if leaders[found[at]] < 0:
                        leaders[found[at]] = first
                        stack[depth] = found[at]
                        depth += core[found[at]] != 0
    return leaders.base
