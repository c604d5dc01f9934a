"""The numbers by which users know the nodes, and the rows' leaves and paths in those numbers."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.walking import Walker
from fastml._types.trees import LEAF
from fastml._typing import Array, Matrix


class Numbering:
    """Each tree's nodes in preorder or, if it grew best first, as they are stored. The trees are end to end."""

    def __init__(self, walker: Walker, best_first: bool) -> None:
        left, starts = walker.trees.left, walker.trees.starts
        self.walker = walker
        self.roots = starts[:-1].astype(np.int32)
        self.numbers = np.arange(len(left), dtype=np.int32)  # of the stored nodes
        self.parents = np.zeros_like(self.numbers)  # by number, as the depths are
        for start, stop in pairwise(starts):
            numbers, children = self.numbers[start:stop], left[start:stop]
            if not best_first:
                numbers[:] = start + kernels.subtrees.preorder(children)
            splits = np.flatnonzero(children != LEAF)
            self.parents[numbers[children[splits]]] = self.parents[numbers[children[splits] + 1]] = numbers[splits]
        self.depths = np.empty_like(self.numbers)
        self.depths[self.numbers] = walker.depths()

    def _ends(self, X: Matrix) -> Array:
        return self.numbers.take(self.walker.leaves(X) + self.roots)

    def leaves(self, X: Matrix) -> Array:
        """Each row's leaf in each tree, counted from that tree's root."""
        return np.asarray(np.subtract(self._ends(X), self.roots, dtype=np.intp))

    def paths(self, X: Matrix) -> sparse.csr_matrix:
        arrays = kernels.subtrees.paths(self.parents, self.depths, self._ends(X))
        return sparse.csr_matrix(arrays, (X.shape[0], len(self.numbers)))


def numbering(walker: Walker, best_first: bool) -> Numbering:
    """It is made once, and is never stored."""
    if "numbering" not in walker.views:
        walker.views["numbering"] = Numbering(walker, best_first)
    known: Numbering = walker.views["numbering"]
    return known
