"""One fitted tree, in scikit-learn's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.input.features import as_matrix
from fastml._base.walking import Walker
from fastml._solvers.trees.grown import Grown, shares
from fastml._types.trees import LEAF
from fastml._typing import Array, Data
from fastml.tree._numbering import Numbering, numbering

UNDEFINED = -2  # a leaf's feature and threshold


def _fixed(values: Array, dtype: Any) -> Array:
    """Read-only, since a change here would not reach the model."""
    values = values.astype(dtype, copy=False)
    values.flags.writeable = False
    return values


class Tree:
    """The nodes of a fitted tree, as read-only arrays. A tree estimator's ``tree_`` is one.

    Node 0 is the root. Nodes are numbered in preorder or, with ``max_leaf_nodes``, in the order of their growth.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        -1 in a leaf.
    feature, threshold : ndarray of shape (node_count,)
        A row goes left if ``x[feature] <= threshold``. Both are -2 in a leaf.
    missing_go_to_left : ndarray of shape (node_count,)
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        The classes' shares of the node's weight, or its prediction.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    node_count, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
    n_classes : ndarray of shape (n_outputs,)

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0], [1], [3]], [0, 0, 1]).tree_
    >>> tree.children_left, tree.threshold
    (array([ 1, -1, -1]), array([ 2., -2., -2.]))
    """

    def __init__(self, walker: Walker, grown: Grown, n_classes: Sequence[int], best_first: bool) -> None:
        trees = grown.trees
        self._walker = walker
        self.node_count = len(trees.left)
        self._best_first = best_first
        numbers = self._numbering().numbers
        order = numbers.argsort()
        left = trees.left[order]
        leaf = left == LEAF
        self.children_left = _fixed(np.where(leaf, LEAF, numbers[left]), np.intp)
        self.children_right = _fixed(np.where(leaf, LEAF, numbers[left + 1]), np.intp)
        self.feature = _fixed(np.where(leaf, UNDEFINED, trees.feature[order]), np.intp)
        self.threshold = _fixed(np.where(leaf, UNDEFINED, trees.threshold[order]), float)
        self.missing_go_to_left = _fixed(~leaf & (trees.missing_left[order] != 0), np.uint8)
        self.impurity = _fixed(grown.impurity[order], float)
        self.n_node_samples = _fixed(grown.n_samples[order], np.intp)
        self.weighted_n_node_samples = _fixed(grown.weight[order], float)
        self.n_classes = np.array(n_classes, np.intp)
        self.n_outputs = len(n_classes)
        self.max_n_classes = max(n_classes)
        self.value = _fixed(trees.value[order].reshape(-1, self.n_outputs, self.max_n_classes), float)
        self.max_depth = int(self._numbering().depths.max())
        self.n_leaves = int(leaf.sum())
        self.n_features = walker.n_features

    def _numbering(self) -> Numbering:
        return numbering(self._walker, self._best_first)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_walker": self._walker.arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _walker=Walker(state["_walker"], state["n_features"]))

    def apply(self, X: Data) -> Array:
        """The number of each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._numbering().leaves(as_matrix(X, finite=False, in_place=True))[:, 0]

    def decision_path(self, X: Data) -> sparse.csr_matrix:
        """A 1 for each node through which a row goes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        sparse matrix of shape (n_samples, node_count)
        """
        return self._numbering().paths(as_matrix(X, finite=False, in_place=True))

    def compute_node_depths(self) -> Array:
        """The number of nodes on the path to each, so that the root has 1.

        Returns
        -------
        ndarray of shape (node_count,)
        """
        return self._numbering().depths.astype(np.intp) + 1

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """How far the splits on each feature lower the impurity.

        Parameters
        ----------
        normalize : bool, default=True
            Give shares of the whole fall, as ``feature_importances_`` does.

        Returns
        -------
        ndarray of shape (n_features,)
        """
        risk = self.weighted_n_node_samples / self.weighted_n_node_samples[0] * self.impurity
        splits = np.flatnonzero(self.children_left != LEAF)
        falls = risk[splits] - risk[self.children_left[splits]] - risk[self.children_right[splits]]
        totals = np.bincount(self.feature[splits], np.maximum(falls, 0), self.n_features).astype(float)
        return shares(totals) if normalize else totals
