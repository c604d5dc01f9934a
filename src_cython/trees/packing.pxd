"""Copies of the ranks and targets of a subtree's rows, side by side.

Deep in a tree a node's rows lie far apart, so each code that is read costs a whole line of the cache. A tree that grows
depth first finishes a subtree before it turns to another, and so needs only a stack of ever smaller copies.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from fastml._compiled.binning cimport code_t
from fastml._compiled.growth cimport Node
from fastml._compiled.impurity cimport Record, Summary
from fastml._compiled.ranks cimport Ranks
from fastml._compiled.runtime cimport Arena


cdef enum:
    SHRINKAGE = 4  # a pack has at most this fraction of the rows of the one before
    MOST_PACKS = 17  # which that allows for 2**30 rows, with one to mark the end
    PACKED_BYTES = 1 << 20  # ranks that take less stay in the second cache as they are
    PAYING_LEVELS = 6  # a copy pays if so many levels of a tree read as many columns as it has


cdef struct Pack:
    Py_ssize_t stop  # the end of its subtree's stretch of the rows
    Py_ssize_t n
    void* codes
    Record* samples


cdef struct Packs:
    Pack[MOST_PACKS] stack  # the first is the data itself; the one above `top` says where the next copy goes
    Py_ssize_t top


cdef inline bint worth_packing(const Ranks* ranks) noexcept nogil:
    return ranks.indptr == NULL and ranks.n * ranks.d * ranks.width > PACKED_BYTES


cdef inline int prepare_packs(Packs* packs, const Ranks* ranks, const Summary* summary, Arena arena) except -1:
    cdef Py_ssize_t rows = ranks.n // (SHRINKAGE - 1)  # in all the copies
    packs.top = 0
    packs.stack[0] = Pack(ranks.n, ranks.n, <void*>ranks.codes, summary.samples)
    packs.stack[1].codes = arena.take(rows * ranks.d, ranks.width)
    packs.stack[1].samples = <Record*>arena.take((summary.outputs - 1) * summary.room + rows, sizeof(Record))
    return 0


cdef inline void use_pack(Packs* packs, Py_ssize_t top, Ranks* ranks, Summary* summary) noexcept nogil:
    packs.top = top
    ranks.n, ranks.codes = packs.stack[top].n, packs.stack[top].codes
    summary.samples = packs.stack[top].samples


cdef inline void copy_columns(const code_t* codes, const Ranks* ranks, const int32_t* rows, Py_ssize_t count,
                              code_t* out) noexcept nogil:
    cdef Py_ssize_t i, j, n = ranks.n
    for j in range(ranks.d):
        for i in range(count):
            out[j * count + i] = codes[j * n + rows[i]]


cdef inline void push_pack(Packs* packs, const Node* node, int32_t* rows, Ranks* ranks,
                           Summary* summary) noexcept nogil:
    """Copy the node's rows, and number them from 0."""
    cdef Py_ssize_t i, k, count = node.count
    cdef Pack* pack = &packs.stack[packs.top + 1]
    pack.stop, pack.n = node.start + count, count
    if ranks.width == 1:
        copy_columns(<const uint8_t*>ranks.codes, ranks, rows, count, <uint8_t*>pack.codes)
    elif ranks.width == 2:
        copy_columns(<const uint16_t*>ranks.codes, ranks, rows, count, <uint16_t*>pack.codes)
    else:
        copy_columns(<const uint32_t*>ranks.codes, ranks, rows, count, <uint32_t*>pack.codes)
    for k in range(summary.outputs):
        for i in range(count):
            pack.samples[k * summary.room + i] = summary.samples[k * summary.room + rows[i]]
    for i in range(count):
        rows[i] = i
    pack[1].codes = <char*>pack.codes + count * ranks.d * ranks.width
    pack[1].samples = pack.samples + count
    use_pack(packs, packs.top + 1, ranks, summary)


cdef inline void turn_to(Packs* packs, const Node* node, int32_t* rows, bint deep, Ranks* ranks,
                         Summary* summary) noexcept nogil:
    """Point `ranks` and `summary` at a pack with the node's rows. Nodes must come in preorder.

    Only a node whose subtree may grow `deep` gets a pack of its own.
    """
    while node.start >= packs.stack[packs.top].stop:
        use_pack(packs, packs.top - 1, ranks, summary)
    if deep and SHRINKAGE * <Py_ssize_t>node.count <= ranks.n and worth_packing(ranks):
        push_pack(packs, node, rows, ranks, summary)
