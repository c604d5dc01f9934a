"""Trees with the statistics of their nodes: importances and pruning."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fastml._backend import kernels
from fastml._solvers.trees import ensemble
from fastml._types.trees import LEAF, Trees
from fastml._typing import Array


class Grown(NamedTuple):
    """Trees without sets of categories, and what the training rows in each node came to."""

    trees: Trees
    impurity: Array
    n_samples: Array
    weight: Array

    @property
    def n_trees(self) -> int:
        return len(self.trees.starts) - 1

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(ensemble.join([part.trees for part in parts]), *ensemble.end_to_end([part[1:] for part in parts]))

    def select(self, first: int, last: int) -> "Grown":
        nodes = slice(self.trees.starts[first], self.trees.starts[last])
        return Grown(ensemble.select(self.trees, first, last), *(values[nodes] for values in self[1:]))

    def each(self) -> list["Grown"]:
        return [self.select(tree, tree + 1) for tree in range(self.n_trees)]

    def splits(self) -> tuple[Array, Array, Array]:
        """The nodes that split, their left children among all the nodes, and their trees."""
        starts = self.trees.starts
        nodes = np.flatnonzero(self.trees.left != LEAF)
        owners = np.arange(self.n_trees).repeat(np.diff(nodes.searchsorted(starts)))
        return nodes, starts[owners] + self.trees.left[nodes], owners


def shares(amounts: Array) -> Array:
    """Scaled to add up to 1, unless all are zero."""
    return np.asarray(amounts / (amounts.sum() or 1), float)


def importances(grown: Grown, n_features: int) -> Array:
    """Each feature's share of a tree's fall in impurity, averaged over the trees in which that falls at all."""
    nodes, left, owners = grown.splits()
    risk = grown.weight * grown.impurity
    falls = np.maximum(risk[nodes] - risk[left] - risk[left + 1], 0)
    totals = np.bincount(owners, falls)[owners]
    return shares(np.bincount(grown.trees.feature[nodes], falls / np.where(totals > 0, totals, 1), n_features))


def _risk(tree: Grown) -> Array:
    return np.asarray(tree.weight / tree.weight[0] * tree.impurity)


def pruning_path(tree: Grown) -> tuple[Array, Array]:
    """The alpha of each step of pruning one tree, from 0, and the leaves' total impurity after it."""
    risk = _risk(tree)
    alphas, rises = kernels.subtrees.weakest_links(tree.trees.left, risk)
    steps = np.flatnonzero(~np.isnan(rises))
    steps = steps[alphas[steps].argsort(kind="stable")]
    impurities = np.append(risk[tree.trees.left == LEAF].sum(), rises[steps]).cumsum()
    return np.append(0, np.maximum(alphas[steps], 0)), impurities


def pruned(grown: Grown, alpha: float) -> Grown:
    """Of each tree, the smallest subtree that minimises the leaves' impurity plus ``alpha`` for each leaf."""
    return Grown.join([_pruned_tree(tree, alpha) for tree in grown.each()]) if alpha else grown


def _pruned_tree(tree: Grown, alpha: float) -> Grown:
    old = tree.trees
    splits = kernels.subtrees.weakest_links(old.left, _risk(tree))[0] > alpha
    kept = np.zeros(len(splits), bool)
    kept[0] = kept[old.left[splits]] = kept[old.left[splits] + 1] = True
    numbers = kept.cumsum() - 1
    new = ensemble.numeric_trees(
        starts=[0, kept.sum()],
        feature=np.where(splits, old.feature, LEAF)[kept],
        left=np.where(splits, numbers[old.left], LEAF)[kept],
        threshold=old.threshold[kept],
        missing_left=old.missing_left[kept],
        value=old.value[kept],
    )
    return Grown(new, *(values[kept] for values in tree[1:]))
