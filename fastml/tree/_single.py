"""What a single tree adds to the shared fit: its nodes, its paths and its pruning."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state

from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._solvers.trees.grown import Grown, pruned, pruning_path
from fastml._types.growth import Ranks
from fastml._typing import Array, Data, Seed
from fastml.tree._base import SEEDS, ExactTrees, GrownModel, Shared, Targets
from fastml.tree._numbering import numbering
from fastml.tree._structure import Tree


class SingleTree(ExactTrees):
    splitter: str
    random_state: Seed

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
        check_input : ignored
            scikit-learn's ensembles pass it. The input is always checked.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, Shared())

    def _fit(self, X: Data, y: Data, sample_weight: Data, shared: Shared) -> Self:
        X, targets = self._training(X, y, sample_weight)
        setting = shared.setting(self)
        if setting not in shared.grown:
            seed = self._seed()
            shared.grown[setting] = self._grow_one(shared.ranks(X), targets, seed), np.array([seed])
        return self._adopt(pruned(shared.grown[setting][0], self.ccp_alpha))

    def _seed(self) -> int:
        """An integer is used as a forest uses it, so that a clone of a forest's tree grows that tree again."""
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state) % SEEDS
        return int(check_random_state(self.random_state).randint(SEEDS))

    def _grow_one(self, ranks: Ranks, targets: Targets, seed: int) -> Grown:
        return self._grow(ranks, targets, self.splitter == "random", np.array([seed]), lambda _: targets.weights)

    def _adopt(self, tree: Grown) -> Self:
        self._keep(tree)
        self._best_first = self.max_leaf_nodes is not None
        self.max_features_ = self._features_tried()
        return self

    def _structure(self) -> Tree:
        n_classes = np.broadcast_to(getattr(self, "n_classes_", 1), self.n_outputs_).tolist()
        return Tree(self._walker, self._grown(), n_classes, self._best_first)

    @property
    def tree_(self) -> Tree:
        tree: Tree = self._view("tree_", self._structure)
        return tree

    def get_depth(self) -> int:
        """The most splits between the root and a leaf.

        Returns
        -------
        int
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
        """
        return self.tree_.n_leaves

    @rowwise
    def apply(self, X: Data, check_input: bool = True) -> Array:
        """The number in ``tree_`` of each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        check_input : ignored

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = self._read(X)
        return numbering(self._walker, self._best_first).leaves(X)[:, 0]

    def decision_path(self, X: Data, check_input: bool = True) -> sparse.csr_matrix:
        """A 1 for each node of ``tree_`` through which a row goes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        check_input : ignored

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
        """
        X = self._read(X)
        return numbering(self._walker, self._best_first).paths(X)

    def cost_complexity_pruning_path(self, X: Data, y: Data, sample_weight: Data = None) -> Bunch:
        """The steps by which pruning takes a tree of this data down to its root. This estimator stays as it is.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        Bunch
            ``ccp_alphas`` has the ``ccp_alpha`` of each step, and ``impurities`` the leaves' total impurity after it.
        """
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(whole._grown())
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _as_member(self, ensemble: GrownModel, tree: Grown, names: tuple[str, ...]) -> Self:
        """Become one of an ensemble's trees, and take these of its attributes."""
        self.n_features_in_ = ensemble.n_features_in_
        self.n_outputs_ = 1
        for name in names:
            setattr(self, name, getattr(ensemble, name))
        return self._adopt(tree)
