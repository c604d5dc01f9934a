"""Exercises for walking trees."""

from collections.abc import Iterator

import numpy as np

from fastml._backend import kernels
from fastml._solvers.trees.ensemble import join, numeric_trees
from fastml._types.trees import LEAF, Trees
from fastml._typing import Array, Matrix
from fastml.selfcheck.exercises._case import Case, exercises

SPLITS = [0, 1, 30, 63, 90]  # a lone leaf, trees that are all crown, and a larger one


def _tree(case: Case, splits: int, n_values: int) -> Trees:
    n = 2 * splits + 1
    left = np.full(n, LEAF)
    leaves = [0]
    for child in range(1, n, 2):
        left[leaves.pop(case.random.integers(len(leaves)))] = child
        leaves += [child, child + 1]
    threshold = np.where(case.random.random(n) < 0.2, case.random.choice([0, -0.0, 1, np.inf], n), case.normal(n))
    feature = np.where(left == LEAF, LEAF, case.random.integers(case.d, size=n))
    missing_left = case.random.integers(2, size=n)
    return numeric_trees([0, n], feature, left, threshold, missing_left, case.random.normal(size=(n, n_values)))


def _trees(case: Case, n_values: int) -> Trees:
    """The last has sets of categories."""
    last = _tree(case, 12, n_values)._replace(
        category_set=case.random.integers(-1, 3, 25, np.int32),
        set_starts=np.array([0, 1, 1, 3], np.intp),
        set_words=case.random.integers(2**32, size=3, dtype=np.uint32),
    )
    return join([*(_tree(case, splits, n_values) for splits in SPLITS), last])


def _walks(case: Case, n_values: int) -> Iterator[tuple[Trees, Array, Matrix, int, int]]:
    trees = _trees(case, n_values)
    layout, _ = kernels.tree_layout.pack(trees, case.d)
    awkward = case.matrix()
    values = awkward.data if case.sparse else awkward.reshape(-1)
    values[::3] = case.random.choice([np.nan, np.inf, -np.inf, -0.0, 1, 31, 32, 63, 64], len(values[::3]))
    yield trees, layout, case.matrix(), 0, len(SPLITS)
    yield trees, layout, awkward, 1, len(SPLITS) + 1
    yield trees, layout, awkward[:2] if n_values > 1 else case.frame(gaps=True), 0, len(SPLITS) + 1


@exercises("tree_layout.pack")
def _(case: Case) -> None:
    kernels.tree_layout.pack(_trees(case, 1), case.d)


@exercises("traversal.sums")
def _(case: Case) -> None:
    for n_values, n_groups in [(1, 3), (2 + case.k % 2, 1)]:
        for walk in _walks(case, n_values):
            kernels.traversal.sums(*walk, case.random.normal(size=n_values * n_groups))


@exercises("traversal.leaves")
def _(case: Case) -> None:
    for walk in _walks(case, 1 + case.k % 2):
        kernels.traversal.leaves(*walk)


@exercises("subtrees.preorder")
def _(case: Case) -> None:
    kernels.subtrees.preorder(_tree(case, case.n, 1).left)


@exercises("subtrees.paths")
def _(case: Case) -> None:
    parents = case.random.integers(np.arange(40).clip(1), dtype=np.int32)
    depths = np.zeros(40, np.int32)
    for node in range(1, 40):
        depths[node] = depths[parents[node]] + 1
    kernels.subtrees.paths(parents, depths, case.random.integers(40, size=(case.n, case.k), dtype=np.int32))


@exercises("subtrees.weakest_links")
def _(case: Case) -> None:
    left = _tree(case, min(case.n, SPLITS[-1]), 1).left
    risk = case.random.random(len(left))
    for node in np.flatnonzero(left != LEAF)[::-1]:
        risk[node] += risk[left[node]] + risk[left[node] + 1]
    kernels.subtrees.weakest_links(left, risk)
