"""What depends on whole subtrees: the nodes' preorder and paths, and the strength at which pruning cuts each."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastml._compiled.runtime cimport Arena, team_size

cdef enum:
    NONE = -1


cdef struct Link:
    # A step of pruning, in a skew heap with the strongest link on top.
    double strength, rise
    Py_ssize_t splits  # that it removes
    Py_ssize_t first, second  # the heaps below it
    Py_ssize_t heap  # of all the steps in its node's subtree


def preorder(const int32_t[::1] left):
    """Each node's place if a node is followed by its left subtree, and then its right. `left` is one checked tree's."""
    cdef Py_ssize_t i, n = len(left)
    cdef Py_ssize_t[::1] sizes = np.ones(n, np.intp), places = np.zeros(n, np.intp)
    for i in range(n - 1, -1, -1):
        if left[i] >= 0:
            sizes[i] += sizes[left[i]] + sizes[left[i] + 1]
    for i in range(n):
        if left[i] >= 0:
            places[left[i]] = places[i] + 1
            places[left[i] + 1] = places[i] + 1 + sizes[left[i]]
    return places.base


cdef inline void climb(const int32_t* parents, int32_t node, Py_ssize_t depth, int32_t* path) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(depth, -1, -1):
        path[i] = node
        node = parents[node]


def paths(const int32_t[::1] parents, const int32_t[::1] depths, const int32_t[:, ::1] ends):
    """The data, indices and indptr of a CSR matrix: a row has a 1 for each node from the root to each of its `ends`.

    The parents and depths are those of checked trees, and the ends are among their nodes.
    """
    cdef Py_ssize_t i, t, n = ends.shape[0], trees = ends.shape[1]
    cdef Py_ssize_t[::1] starts = np.zeros(n + 1, np.intp)
    with nogil:
        for i in range(n):
            starts[i + 1] = starts[i] + trees
            for t in range(trees):
                starts[i + 1] += depths[ends[i, t]]
    cdef Py_ssize_t[::1] ones = np.empty(starts[n], np.intp)
    cdef int32_t[::1] nodes = np.empty(starts[n], np.int32)
    cdef Py_ssize_t at
    cdef int threads = team_size(4.0 * starts[n], n)
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        at = starts[i]
        for t in range(trees):
            climb(&parents[0], ends[i, t], depths[ends[i, t]], &nodes[at])
            at = at + depths[ends[i, t]] + 1
        for at in range(starts[i], starts[i + 1]):
            ones[at] = 1
    return ones.base, nodes.base, starts.base


cdef Py_ssize_t merge(Link* links, Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    cdef Py_ssize_t top
    cdef Py_ssize_t* hook = &top
    cdef Link* link
    while one != NONE and other != NONE:
        if links[one].strength < links[other].strength:
            one, other = other, one
        hook[0] = one
        link = links + one
        one = link.second
        link.second = link.first
        hook = &link.first
    hook[0] = other if one == NONE else one
    return top


def weakest_links(const int32_t[::1] left, const double[::1] risk):
    """Minimal cost-complexity pruning of one checked tree (Breiman et al. 1984), in O(n log n).

    For each node: the least alpha at which it is no split any more; and the rise in the leaves' total risk when it is
    the weakest link, or NaN if it never is. A node's step takes in the steps below it that would come no sooner.
    """
    cdef Py_ssize_t i, child, heap, n = len(left)
    if len(risk) != n:
        raise ValueError("there must be a risk for each node")
    cdef Arena arena = Arena()
    cdef Link* links = <Link*>arena.take(n, sizeof(Link))
    cdef Link* link
    cdef double[::1] alphas = np.full(n, -INFINITY), rises = np.full(n, np.nan)
    cdef double never = np.nan
    with nogil:
        for i in range(n - 1, -1, -1):
            link = links + i
            child = left[i]
            link[0] = Link(0, 0, 1, NONE, NONE, NONE)
            if child < 0:
                continue
            link.strength = link.rise = risk[i] - risk[child] - risk[child + 1]
            heap = merge(links, links[child].heap, links[child + 1].heap)
            while heap != NONE and links[heap].strength >= link.strength:
                link.rise += links[heap].rise
                link.splits += links[heap].splits
                link.strength = link.rise / link.splits
                rises[heap] = never
                heap = merge(links, links[heap].first, links[heap].second)
            link.first = heap
            link.heap = i
            alphas[i] = link.strength
            rises[i] = link.rise
        for i in range(n):
            if left[i] >= 0:
                for child in range(left[i], left[i] + 2):
                    alphas[child] = min(alphas[child], alphas[i])
    return alphas.base, rises.base
