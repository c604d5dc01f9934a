"""Fitted trees, rearranged for the traversal. The layout belongs to this build, and is never stored."""

import numpy as np

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastml._compiled.runtime cimport Arena

cdef enum:
    MOST_TESTS = 63  # a word has a bit for each exit
    DEEP_TESTS = 47  # in the crown of a larger tree: further down, a test serves too few rows to beat single steps


cdef struct Crown:
    Py_ssize_t size
    Py_ssize_t splits[MOST_TESTS]
    Py_ssize_t starts[MOST_TESTS]  # the first exit under each split
    Py_ssize_t middles[MOST_TESTS]  # and the first under its right child
    Py_ssize_t exits[MOST_TESTS + 1]


cdef inline Py_ssize_t most_tests(Py_ssize_t n_nodes) noexcept nogil:
    return n_nodes // 2 if n_nodes // 2 <= MOST_TESTS else DEEP_TESTS


cdef void open_exit(Crown* crown, Py_ssize_t place, Py_ssize_t left) noexcept nogil:
    """Take this exit into the crown, and put its two children in its place."""
    cdef Py_ssize_t i
    for i in range(crown.size):
        crown.starts[i] += crown.starts[i] > place
        crown.middles[i] += crown.middles[i] > place
    crown.splits[crown.size] = crown.exits[place]
    crown.starts[crown.size] = place
    crown.middles[crown.size] = place + 1
    crown.size += 1
    for i in range(crown.size, place + 1, -1):
        crown.exits[i] = crown.exits[i - 1]
    crown.exits[place] = left
    crown.exits[place + 1] = left + 1


cdef void choose_crown(Crown* crown, const Node* nodes, Py_ssize_t root, const int32_t* sizes) noexcept nogil:
    """Open the exit with the most nodes under it, which most rows are likely to reach. Sets stay outside."""
    cdef Py_ssize_t place, node, best, largest
    crown.size = 0
    crown.exits[0] = root
    while crown.size < most_tests(sizes[root]):
        best = -1
        largest = 1
        for place in range(crown.size + 1):
            node = crown.exits[place]
            if sizes[node] > largest and nodes[node].left >= 0:
                best = place
                largest = sizes[node]
        if best < 0:
            return
        open_exit(crown, best, nodes[crown.exits[best]].left)


cdef void write_crown(const Layout* layout, Tree* tree, const int32_t* sizes,
                      const double[:, ::1] value) noexcept nogil:
    cdef Crown crown
    cdef Py_ssize_t i, node
    cdef uint64_t on_the_left
    choose_crown(&crown, layout.nodes, tree.root, sizes)
    tree.n_tests = crown.size
    tree.whole = 2 * crown.size + 1 == sizes[tree.root]
    for i in range(crown.size):
        node = crown.splits[i]
        on_the_left = ((<uint64_t>1) << crown.middles[i]) - ((<uint64_t>1) << crown.starts[i])
        layout.tests[tree.first_test + i] = Test(layout.nodes[node].key, ~on_the_left, layout.nodes[node].slot)
    for i in range(crown.size + 1):
        layout.exits[tree.first_exit + i] = Exit(value[crown.exits[i], 0], crown.exits[i])


def pack(trees, Py_ssize_t n_features):
    """The layout of these `Trees`, which must have been checked, and the depth of each node."""
    cdef const Py_ssize_t[::1] starts = trees.starts, set_starts = trees.set_starts
    cdef const int32_t[::1] feature = trees.feature, left = trees.left, category_set = trees.category_set
    cdef const double[::1] threshold = trees.threshold
    cdef const uint8_t[::1] missing_left = trees.missing_left
    cdef const double[:, ::1] value = trees.value
    cdef const uint32_t[::1] words = trees.set_words
    cdef Py_ssize_t t, i, child, which, used = 0
    cdef Header header = Header(len(starts) - 1, len(left), 0, n_features)
    for t in range(header.n_trees):
        header.n_tests += most_tests(starts[t + 1] - starts[t])
    cdef Py_ssize_t size = sizeof(Header) + header.n_nodes * sizeof(Node) + len(words) * sizeof(uint32_t)
    size += header.n_trees * (sizeof(Tree) + sizeof(Exit)) + header.n_tests * (sizeof(Test) + sizeof(Exit))
    cdef int64_t[::1] out = np.zeros(size // sizeof(int64_t) + 1, np.int64)
    cdef int32_t[::1] depths = np.zeros(header.n_nodes, np.int32)
    cdef Arena arena = Arena()
    cdef int32_t* sizes = <int32_t*>arena.take(header.n_nodes, sizeof(int32_t))
    (<Header*>&out[0])[0] = header
    cdef Layout layout = parts_of(&out[0])
    cdef Tree* tree
    cdef Node* node
    with nogil:
        for i in range(words.shape[0]):
            layout.words[i] = words[i]
        for t in range(header.n_trees):
            tree = layout.trees + t
            tree[0] = Tree(starts[t], used, 0, used + t, False, False)
            for i in range(starts[t], starts[t + 1]):
                node = layout.nodes + i
                if left[i] < 0:
                    node[0] = Node(INT64_MAX, 0, i)
                    continue
                child = tree.root + left[i]
                depths[child] = depths[child + 1] = depths[i] + 1
                node[0] = Node(key_of(bits_of(threshold[i])), 2 * <uint32_t>feature[i] + (not missing_left[i]), child)
                which = category_set[i] if category_set.shape[0] else -1
                if which >= 0:
                    node.key = <int64_t>set_starts[which] << 32 | (set_starts[which + 1] - set_starts[which])
                    node.left = ~child
                    tree.has_sets = True
            for i in range(starts[t + 1] - 1, starts[t] - 1, -1):
                child = tree.root + left[i]
                sizes[i] = 1 if left[i] < 0 else 1 + sizes[child] + sizes[child + 1]
            write_crown(&layout, tree, sizes, value)
            used += tree.n_tests
    return out.base, depths.base
