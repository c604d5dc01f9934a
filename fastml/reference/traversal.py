"""The leaves that rows reach in trees, and the sums of their values."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastml._types.trees import LEAF, NO_SET, Trees
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, twin


def _goes_left(trees: Trees, nodes: Array, x: Array) -> Array:
    left = x <= trees.threshold[nodes]
    missing = np.isnan(x)
    if len(trees.category_set):
        at = np.flatnonzero(trees.category_set[nodes] != NO_SET)
        sets = trees.category_set[nodes[at]]
        known = (x[at] >= 0) & (x[at] < 32 * np.diff(trees.set_starts)[sets])
        missing[at] = ~known
        word, bit = np.divmod(x[at[known]].astype(np.intp), 32)
        left[at[known]] = trees.set_words[trees.set_starts[sets[known]] + word] >> bit & 1
    return np.where(missing, trees.missing_left[nodes] != 0, left)


def _walk(trees: Trees, X: Matrix, first: int, last: int) -> Array:
    X = X if sparse.issparse(X) else np.asarray(X)
    roots = trees.starts[first:last]
    nodes = np.tile(roots, (X.shape[0], 1))
    while (inner := trees.left[nodes] != LEAF).any():
        rows, which = np.nonzero(inner)
        at = nodes[inner]
        x = np.asarray(X[rows, trees.feature[at]], float).ravel()
        nodes[inner] = roots[which] + trees.left[at] + ~_goes_left(trees, at, x)
    return nodes


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("sums", compiled.result, expected.result)


@twin(_same_sums)
def sums(trees: Trees, layout: Array, X: Matrix, first: int, last: int, start: Array) -> Array:
    """For each row, ``start`` plus the values of its leaves. Tree t adds to group t % n_groups of the values."""
    groups = np.tile(start, (X.shape[0], 1)).reshape(X.shape[0], -1, trees.value.shape[1])
    for tree, nodes in enumerate(_walk(trees, X, first, last).T, first):
        groups[:, tree % groups.shape[1]] += trees.value[nodes]
    return groups.reshape(X.shape[0], -1)


def _same_leaves(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("leaves", compiled.result, expected.result)


@twin(_same_leaves)
def leaves(trees: Trees, layout: Array, X: Matrix, first: int, last: int) -> Array:
    """The leaf that each row reaches in each tree from ``first`` up to ``last``, counted from that tree's root."""
    return np.asarray(_walk(trees, X, first, last) - trees.starts[first:last], np.int32)
