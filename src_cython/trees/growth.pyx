"""Growing a tree: the order of the splits, the rows of each node, and the bounds that keep it monotonic.

A subclass says how a node's best split is found, and which side a row takes. Each node owns a stretch of the rows, in
rising order. Nodes of even and of odd depth keep theirs in two arrays, so a partition moves each row once.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t

from fastml._compiled.lanes cimport deal_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.sorting cimport SLACK
from fastml._compiled.sweep cimport MOST_PARTS, part_start


cdef enum:
    DEALT = 64  # rows that `deal_rows` takes
    LISTEN_EVERY = 256  # splits of nodes with fewer rows than this pass between looks at the clock


cdef inline Py_ssize_t count_lefts(const uint8_t* sides, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t lefts = 0
    for i in range(count):
        lefts += sides[i]
    return lefts


cdef void deal(const int32_t* rows, const uint8_t* sides, Py_ssize_t count, int32_t* left,
               int32_t* right) noexcept nogil:
    cdef Py_ssize_t block, whole = count // DEALT * DEALT, lefts = 0
    for block in range(count // DEALT):
        lefts += deal_rows(rows + block * DEALT, sides + block * DEALT, DEALT, left + lefts,
                           right + block * DEALT - lefts)
    deal_rows(rows + whole, sides + whole, count - whole, left + lefts, right + whole - lefts)


cdef inline bint sooner(const Node* nodes, int32_t one, int32_t other) noexcept nogil:
    cdef double gain = nodes[one].split.gain, rival = nodes[other].split.gain
    return gain > rival or (gain == rival and one < other)


cdef class Grower:
    cdef int prepare(self, Py_ssize_t n, Py_ssize_t d, object rules, InterruptCheck interrupt) except -1:
        """Make room for trees on up to n rows."""
        if n >= 2**30:
            raise ValueError(f"A tree takes fewer than {2**30:,} rows; got {n:,}.")
        self.arena = Arena()
        self.interrupt = interrupt
        self.min_leaf = min(rules.min_samples_leaf, n)
        self.min_split = max(min(rules.min_samples_split, n + 1), 2 * self.min_leaf)
        self.max_depth = min(rules.max_depth or n, n)
        self.max_features = min(rules.max_features or d, d)
        self.best_first = rules.max_leaf_nodes is not None
        self.max_leaves = min(min(rules.max_leaf_nodes or n, n), n // self.min_leaf, 1 << min(self.max_depth, 30))
        self.capacity = 2 * self.max_leaves - 1
        self.nodes = <Node*>self.arena.take(self.capacity, sizeof(Node))
        self.waiting = <int32_t*>self.arena.take(self.max_leaves, sizeof(int32_t))
        self.rows[0] = <int32_t*>self.arena.zeros(n + SLACK, sizeof(int32_t))
        self.rows[1] = <int32_t*>self.arena.zeros(n + SLACK, sizeof(int32_t))
        self.sides = <uint8_t*>self.arena.take(n + SLACK, 1)
        cdef int8_t* signs = <int8_t*>self.arena.zeros(d, 1)
        if rules.monotonic is not None:
            for j in range(d):
                signs[j] = rules.monotonic[j]
                self.constrained |= signs[j] != 0
        self.monotonic = signs
        return 0

    cdef void examine(self, Py_ssize_t parent) noexcept nogil:
        """Find the best splits of a node's two new children, or of the root if `parent` is -1."""

    cdef void choose_sides(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Set `sides` to 1 where a row goes left, for this part of the node's rows."""

    cdef void settle(self, Py_ssize_t index) noexcept nogil:
        """Get ready to make a node's split, and give it its threshold."""

    cdef bint may_split(self, const Node* node) noexcept nogil:
        return node.count >= self.min_split and node.depth < self.max_depth and self.n_nodes < self.capacity

    cdef void grow(self, Py_ssize_t count) noexcept nogil:
        """Grow a tree on the first `count` of rows[0]."""
        cdef int32_t index
        self.nodes[0] = Node(Split(0, 0, 0, -1, 0, Missing.UNSEEN), -INFINITY, INFINITY, 0, count, 0, -1,
                             scramble(self.seed))
        self.n_nodes = 1
        self.n_waiting = 0
        self.examine(-1)
        self.push(0)
        while self.n_waiting and self.n_nodes < self.capacity:
            index = self.pop()
            if self.nodes[index].count >= LISTEN_EVERY or self.n_nodes % LISTEN_EVERY == 1:
                if self.interrupt.stopped():
                    return
            self.settle(index)
            self.add_children(index, self.partition(index))
            self.examine(index)
            self.push(self.nodes[index].left + 1)
            self.push(self.nodes[index].left)

    cdef void push(self, int32_t index) noexcept nogil:
        """Let a node wait for its turn, if it has a split: on a stack, or on a heap by its gain."""
        cdef Py_ssize_t at = self.n_waiting
        if self.nodes[index].split.feature < 0:
            return
        while self.best_first and at > 0 and sooner(self.nodes, index, self.waiting[(at - 1) // 2]):
            self.waiting[at] = self.waiting[(at - 1) // 2]
            at = (at - 1) // 2
        self.waiting[at] = index
        self.n_waiting += 1

    cdef int32_t pop(self) noexcept nogil:
        self.n_waiting -= 1
        cdef int32_t top = self.waiting[0], last = self.waiting[self.n_waiting]
        cdef Py_ssize_t at = 0, child = 1
        if not self.best_first:
            return last
        while child < self.n_waiting:
            child += child + 1 < self.n_waiting and sooner(self.nodes, self.waiting[child + 1], self.waiting[child])
            if sooner(self.nodes, last, self.waiting[child]):
                break
            self.waiting[at] = self.waiting[child]
            at = child
            child = 2 * at + 1
        self.waiting[at] = last
        return top

    cdef Py_ssize_t partition(self, Py_ssize_t index) noexcept nogil:
        """Move a node's rows to its children's array, and return how many go left."""
        cdef const Node* node = self.nodes + index
        cdef const int32_t* rows = self.rows[node.depth % 2] + node.start
        cdef int32_t* moved = self.rows[1 - node.depth % 2] + node.start
        cdef Py_ssize_t part, first, size, count = node.count
        cdef int parts = team_size(count, MOST_PARTS) if self.threaded else 1
        cdef Py_ssize_t[MOST_PARTS + 1] lefts
        if parts == 1:
            self.choose_sides(index, 0, count)
            size = count_lefts(self.sides, count)
            deal(rows, self.sides, count, moved, moved + size)
            return size
        for part in prange(parts, num_threads=parts, schedule="static"):
            first = part_start(count, parts, part)
            size = part_start(count, parts, part + 1) - first
            self.choose_sides(index, first, size)
            lefts[part + 1] = count_lefts(self.sides + first, size)
        lefts[0] = 0
        for part in range(parts):
            lefts[part + 1] += lefts[part]
        for part in prange(parts, num_threads=parts, schedule="static"):
            first = part_start(count, parts, part)
            deal(rows + first, self.sides + first, part_start(count, parts, part + 1) - first, moved + lefts[part],
                 moved + lefts[parts] + first - lefts[part])
        return lefts[parts]

    cdef void add_children(self, Py_ssize_t index, Py_ssize_t lefts) noexcept nogil:
        cdef Node* node = self.nodes + index
        cdef Node* children = self.nodes + self.n_nodes
        cdef int sign = self.monotonic[node.split.feature]
        cdef Split none = Split(0, 0, 0, -1, 0, Missing.UNSEEN)
        node.left = self.n_nodes
        self.n_nodes += 2
        children[0] = Node(none, node.lower, node.upper, node.start, lefts, node.depth + 1, -1, scramble(node.seed + 1))
        children[1] = Node(none, node.lower, node.upper, node.start + lefts, node.count - lefts, node.depth + 1, -1,
                           scramble(node.seed + 2))
        if sign:
            children[sign < 0].upper = node.split.middle
            children[sign > 0].lower = node.split.middle
        if node.split.missing == Missing.UNSEEN:
            node.split.missing = Missing.LEFT if 2 * lefts > node.count else Missing.RIGHT

    cdef tuple export(self):
        """The tree's feature, left, threshold and missing_left, as `Trees` has them."""
        cdef Py_ssize_t i, count = self.n_nodes
        arrays = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count), np.empty(count, np.uint8)
        cdef int32_t[::1] feature = arrays[0], left = arrays[1]
        cdef double[::1] threshold = arrays[2]
        cdef uint8_t[::1] missing_left = arrays[3]
        cdef const Node* node
        with nogil:
            for i in range(count):
                node = self.nodes + i
                left[i] = node.left
                feature[i] = node.split.feature | node.left >> 31  # -1 in a leaf
                threshold[i] = node.split.threshold if node.left >= 0 else 0
                missing_left[i] = (node.left >= 0) & (node.split.missing == Missing.LEFT)
        return arrays
