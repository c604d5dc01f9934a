"""Frequent itemsets, depth first, by intersecting bitsets: Eclat (Zaki, 2000).

The itemsets that begin with one item are mined from the baskets that hold it, so their bitsets are only that long.
"""

import numpy as np

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport ceil_div


cdef extern from * nogil:
    int count_bits "__builtin_popcountll"(unsigned long long)
    Py_ssize_t add_and_fetch "__sync_add_and_fetch"(Py_ssize_t*, Py_ssize_t)


cdef enum:
    DEEPEST = 62  # a frequent itemset this long has more subsets than any limit


cdef struct Node:
    Py_ssize_t parent, item, count


cdef struct Mine:
    const Py_ssize_t* basket_starts
    const int32_t* items  # of each basket, in order
    const Py_ssize_t* item_starts
    const int32_t* baskets  # of each item
    Py_ssize_t m, min_support, longest, limit
    Py_ssize_t* found  # by all threads


cdef struct Branch:
    # The baskets that hold one first item.
    const uint64_t* bits  # for each companion, which of them hold it
    const Py_ssize_t* companions
    Py_ssize_t words
    vector[Node]* nodes


cdef int grow(const Mine* mine, const Branch* branch, Py_ssize_t depth, Py_ssize_t first_node, const Py_ssize_t* slots,
              Py_ssize_t count, const uint64_t* prefix, Py_ssize_t* spare_slots, uint64_t* spare_bits,
              InterruptCheck interrupt) except -1 nogil:
    """Nodes from `first_node` extend `prefix` by the companions in `slots`. Extend each by those after it."""
    cdef Py_ssize_t a, b, w, support, kept, start, words = branch.words
    cdef const uint64_t* bits
    if depth >= mine.longest:
        return 0
    for a in range(count - 1):
        if mine.found[0] > mine.limit or interrupt.stopped():
            break
        bits = branch.bits + slots[a] * words
        kept = 0
        start = branch.nodes.size()
        for w in range(words):
            spare_bits[w] = prefix[w] & bits[w]
        for b in range(a + 1, count):
            bits = branch.bits + slots[b] * words
            support = 0
            for w in range(words):
                support += count_bits(spare_bits[w] & bits[w])
            if support >= mine.min_support:
                branch.nodes.push_back(Node(first_node + a, branch.companions[slots[b]], support))
                spare_slots[kept] = slots[b]
                kept += 1
        add_and_fetch(mine.found, kept)
        grow(mine, branch, depth + 1, start, spare_slots, kept, spare_bits, spare_slots + kept, spare_bits + words,
             interrupt)
    return 0


cdef int mine_item(const Mine* mine, Py_ssize_t item, vector[Node]* nodes, Py_ssize_t* places,
                   InterruptCheck interrupt) except -1 nogil:
    """The itemsets that begin with this item. `places` has a zero for each item, before and after."""
    cdef const int32_t* baskets = mine.baskets + mine.item_starts[item]
    cdef Py_ssize_t i, entry, other, count = 0, size = mine.item_starts[item + 1] - mine.item_starts[item]
    cdef Py_ssize_t words = ceil_div(size, 64)
    cdef vector[Py_ssize_t] companions, slots
    cdef vector[uint64_t] bits
    if size < mine.min_support or mine.found[0] > mine.limit or interrupt.stopped():
        return 0
    nodes.push_back(Node(-1, item, size))
    for i in range(size if mine.longest > 1 else 0):
        for entry in range(mine.basket_starts[baskets[i]], mine.basket_starts[baskets[i] + 1]):
            if places[mine.items[entry]] == 0:
                companions.push_back(mine.items[entry])
            places[mine.items[entry]] += 1
    sort(companions.begin(), companions.end())
    for i in range(<Py_ssize_t>companions.size()):
        other = companions[i]
        if other > item and places[other] >= mine.min_support:
            nodes.push_back(Node(0, other, places[other]))
            companions[count] = other
            count += 1
        places[other] = 0
    if add_and_fetch(mine.found, 1 + count) > mine.limit or count < 2 or mine.longest < 3:
        return 0

    for i in range(count):
        places[companions[i]] = (i + 1) * words  # the other items' bits go to the first row, which is then replaced
    bits.resize((1 + count + min(count, <Py_ssize_t>DEEPEST)) * words)
    for i in range(size):
        for entry in range(mine.basket_starts[baskets[i]], mine.basket_starts[baskets[i] + 1]):
            bits[places[mine.items[entry]] + i // 64] |= <uint64_t>1 << i % 64
    memset(bits.data(), 255, words * sizeof(uint64_t))
    slots.resize(count * min(count, <Py_ssize_t>DEEPEST))
    for i in range(count):
        slots[i] = i
        places[companions[i]] = 0
    cdef Branch branch = Branch(bits.data() + words, companions.data(), words, nodes)
    return grow(mine, &branch, 2, 1, slots.data(), count, bits.data(), slots.data() + count,
                bits.data() + (1 + count) * words, interrupt)


@cython.boundscheck(False)  # the table may be empty
def frequent(table, Py_ssize_t least, Py_ssize_t longest, Py_ssize_t limit):
    """The sets of up to `longest` columns that at least `least` rows of a CSR table all hold; None if over `limit`.

    They come as a tree, one in each row: the row of the set without its last column (or -1), that column, the count.
    """
    columns = table.tocsc()
    cdef const Py_ssize_t[::1] basket_starts = table.indptr.astype(np.intp)
    cdef const Py_ssize_t[::1] item_starts = columns.indptr.astype(np.intp)
    cdef const int32_t[::1] items = np.asarray(table.indices, np.int32), baskets = np.asarray(columns.indices, np.int32)
    cdef Py_ssize_t item, i, first, at = 0, found = 0, m = table.shape[1]
    cdef Mine mine = Mine(&basket_starts[0], &items[0], &item_starts[0], &baskets[0], m, max(least, 1),
                          min(longest, <Py_ssize_t>DEEPEST), limit, &found)
    cdef vector[vector[Node]] nodes = vector[vector[Node]](m)
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef int threads = team_size(50.0 * table.nnz, m)
    cdef Py_ssize_t* places = <Py_ssize_t*>arena.zeros(threads * (m + 16), sizeof(Py_ssize_t))
    for item in prange(m, nogil=True, num_threads=threads, schedule="dynamic"):
        mine_item(&mine, item, &nodes[item], places + threadid() * (m + 16), interrupt)
    interrupt.check()
    if found > limit:
        return None
    cdef Py_ssize_t[:, ::1] tree = np.empty((found, 3), np.intp)
    for item in range(m):
        first = at
        for i in range(<Py_ssize_t>nodes[item].size()):
            tree[at, 0] = first + nodes[item][i].parent if i else -1
            tree[at, 1] = nodes[item][i].item
            tree[at, 2] = nodes[item][i].count
            at += 1
    return tree.base
