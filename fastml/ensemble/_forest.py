"""What random forests and extremely randomised trees share."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import warn
from fastml._base.input.features import row_blocks
from fastml._base.input.targets import class_weights, sample_weights
from fastml._solvers.trees.grown import Grown, pruned
from fastml._typing import Array, Data, Matrix, Seed
from fastml.ensemble._resampling import Bootstrap
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import SEEDS, ExactTrees, Shared, Targets
from fastml.tree._numbering import numbering
from fastml.tree._outputs import ClassifyingTrees, RegressingTrees
from fastml.tree._single import SingleTree

LEAVES_AT_ONCE = 2**24  # rows times trees, for the out-of-bag answers
FEW_DRAWS = 10  # fewer suggest weights that were scaled to add up to 1
ENSEMBLE_RULES = {
    "n_estimators": rules.integer(1),
    "bootstrap": rules.FLAG,
    "warm_start": rules.FLAG,
    "verbose": rules.VERBOSE,
    "n_jobs": rules.NONE | rules.instance("an integer", Integral),
}
FOREST_RULES = ENSEMBLE_RULES | {
    "oob_score": rules.FLAG | rules.CALLABLE,
    "max_samples": rules.NONE | rules.integer(1) | rules.POSITIVE,
}


def further_seeds(random_state: Seed, kept: int, wanted: int) -> Array:
    """For the trees after those that a warm start keeps. They are the ones that one long fit would give them."""
    if wanted < kept:
        raise ValueError(f"n_estimators={wanted} must be at least the {kept} trees that warm_start keeps.")
    if wanted == kept:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.", UserWarning)
    return np.asarray(check_random_state(random_state).randint(SEEDS, size=wanted)[kept:])


class Forest(ExactTrees):
    _splitter: ClassVar[str]
    _tree_class: ClassVar[type[SingleTree]]
    n_estimators: int
    bootstrap: bool
    oob_score: bool | Callable[[Array, Array], float]
    warm_start: bool
    max_samples: float | None
    random_state: Seed
    _seeds: Array
    _unanswered = np.nan  # the out-of-bag answer for a row that every tree drew; with a number, every row is scored

    def _fit(self, X: Data, y: Data, sample_weight: Data, shared: Shared) -> Self:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        warm = self.warm_start and hasattr(self, "n_outputs_")
        kept = [self._grown()] if warm else []
        old_seeds = self._seeds if warm else np.empty(0, int)
        X, targets = self._more_training(X, y, sample_weight) if warm else self._training(X, y, sample_weight)
        setting = shared.setting(self)
        seeds = further_seeds(self.random_state, len(old_seeds), self.n_estimators)
        self._plan_draws(targets)
        if setting in shared.grown:  # a search fits the largest forest first
            largest, seeds = shared.grown[setting]
            seeds = seeds[: self.n_estimators]
            kept.append(pruned(largest.select(0, len(seeds)), self.ccp_alpha))
        elif len(seeds):
            grown = self._grow(
                shared.ranks(X), targets, self._splitter == "random", seeds, self._weights(targets, seeds)
            )
            shared.grown[setting] = grown, seeds
            kept.append(pruned(grown, self.ccp_alpha))
        self._seeds = np.append(old_seeds, seeds)
        self._keep(Grown.join(kept))
        if self.oob_score:
            self._score_out_of_bag(X, targets)
        return self

    def _plan_draws(self, targets: Targets) -> None:
        """Keep enough to draw each tree's rows again."""
        n = self._n_rows = len(targets.y)
        weights = None if targets.weights is None else targets.weights.copy()
        self._bootstrap = (n, weights, self.max_samples) if self.bootstrap else None
        if weights is None or self.max_samples is None or isinstance(self.max_samples, Integral):
            return
        if (size := Bootstrap(n, weights, self.max_samples).size) < min(FEW_DRAWS, self.max_samples * n // 2):
            message = f"max_samples={self.max_samples} is a share of the total weight, so each tree draws only {size}"
            warn(f"{message} rows. Give the number of rows as an integer.", UserWarning)

    def _more_training(self, X: Data, y: Data, sample_weight: Data) -> tuple[Matrix, Targets]:
        """For a warm start, whose data must have the columns and classes of the trees that it keeps."""
        X = self._read(X)
        before = self._described_outputs()
        targets = self._targets(y, X.shape[0], sample_weights(sample_weight, X.shape[0]))
        if self._described_outputs() != before:
            raise ValueError("With warm_start, y must have the outputs and classes that it had in the first fit.")
        for name in [name for name in vars(self) if name.startswith("oob_") and name.endswith("_")]:
            delattr(self, name)
        return X, targets

    def _described_outputs(self) -> Any:
        return self.n_outputs_

    def _weights(self, targets: Targets, seeds: Array) -> Callable[[int], Array | None]:
        """Gives the rows' weights in a tree."""
        if self._bootstrap is None:
            return lambda _: targets.weights
        bootstrap = Bootstrap(*self._bootstrap)
        return lambda tree: bootstrap.counts(seeds[tree])

    def _out_of_bag_leaves(self, X: Matrix) -> Iterator[tuple[Array, Array]]:
        """For each tree, the rows that it did not draw, and their leaves among all the nodes."""
        assert self._bootstrap is not None
        bootstrap = Bootstrap(*self._bootstrap)
        for block in row_blocks(len(self._seeds), X.shape[0], LEAVES_AT_ONCE):
            trees = range(len(self._seeds))[block]
            for tree, leaves in zip(trees, self._walker.leaves(X, trees.start, trees.stop).T, strict=True):
                rows = np.flatnonzero(bootstrap.counts(self._seeds[tree]) == 0)
                yield rows, leaves[rows] + self._all_trees().starts[tree]

    def _score_out_of_bag(self, X: Matrix, targets: Targets) -> None:
        value = self._all_trees().value
        sums = np.zeros((X.shape[0], value.shape[1]))
        counts = np.zeros(X.shape[0])
        for rows, leaves in self._out_of_bag_leaves(X):
            sums[rows] = sums.take(rows, axis=0) + value.take(leaves, axis=0)
            counts[rows] += 1
        if not counts.all():
            warn(
                "Every tree drew some rows, which so have no out-of-bag answer. More trees would cure it.", UserWarning
            )
        means = sums / counts.clip(1)[:, None]
        means[counts == 0] = self._unanswered
        scored = (counts > 0) & (targets.weights is None or targets.weights > 0) | np.isfinite(self._unanswered)
        y, answers, default = self._record_out_of_bag(means, targets.y)
        if self.n_outputs_ == 1:
            y, answers = y[:, 0], answers[:, 0]
        score = self.oob_score if callable(self.oob_score) else default
        self.oob_score_ = score(y[scored], answers[scored]) if scored.any() else np.nan

    def _record_out_of_bag(self, means: Array, y: Array) -> tuple[Array, Array, Callable[[Array, Array], float]]:
        """Keep the means. Give the targets and the answers as a score takes them, and the default score."""
        raise NotImplementedError

    def _unfitted_tree(self, seed: Any) -> SingleTree:
        tree = self._tree_class()
        own = {name: getattr(self, name) for name in tree.get_params() if name not in ("splitter", "class_weight")}
        return tree.set_params(**own | {"splitter": self._splitter, "random_state": seed})  # type: ignore[no-any-return]

    def _members(self) -> list[SingleTree]:
        pairs = zip(self._seeds.tolist(), self._grown().each(), strict=True)
        return [self._unfitted_tree(seed)._as_member(self, tree, self._outputs_attributes) for seed, tree in pairs]

    @property
    def estimator(self) -> SingleTree:
        """The kind of tree that the forest grows, with default parameters. It needs no fit, unlike ``estimator_``."""
        return self._tree_class(splitter=self._splitter)

    @property
    def estimator_(self) -> SingleTree:
        self._grown()
        return self._unfitted_tree(None)

    @property
    def estimators_(self) -> list[SingleTree]:
        return list(self._view("estimators_", self._members))

    @property
    def estimators_samples_(self) -> list[Array]:
        self._grown()
        rows = np.arange(self._n_rows, dtype=np.int32)
        if self._bootstrap is None:
            return [rows.copy() for _ in self._seeds]
        bootstrap = Bootstrap(*self._bootstrap)
        return [rows.repeat(bootstrap.counts(seed)) for seed in self._seeds]

    def __len__(self) -> int:
        return self._grown().n_trees

    def __bool__(self) -> bool:
        return True  # an unfitted forest has no length

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        return iter(self.estimators_)

    @rowwise
    def apply(self, X: Data) -> Array:
        """The number of each row's leaf in each estimator's ``tree_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
        """
        X = self._read(X)
        return numbering(self._walker, self.max_leaf_nodes is not None).leaves(X)

    def decision_path(self, X: Data) -> tuple[sparse.csr_matrix, Array]:
        """A 1 for each node through which a row goes, with the trees' nodes end to end.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Where each tree's columns start.
        """
        X = self._read(X)
        return numbering(self._walker, self.max_leaf_nodes is not None).paths(X), self._all_trees().starts.copy()


def _all_right(y: Array, answers: Array) -> float:
    """The accuracy; with several outputs, a row is right if all are."""
    return float(accuracy_score(y, answers) if y.ndim == 1 else (y == answers).all(axis=1).mean())


class ForestClassifier(ClassifyingTrees, Forest):
    _rules: ClassVar = (
        ClassifyingTrees._rules
        | FOREST_RULES
        | {"class_weight": ClassifyingTrees._rules["class_weight"] | rules.one_of("balanced_subsample")}
    )
    _tree_class = DecisionTreeClassifier

    def _class_weight(self) -> Any:
        if self.class_weight == "balanced_subsample":
            return None if self.bootstrap else "balanced"
        return self.class_weight

    def _described_outputs(self) -> Any:
        return [labels.tolist() for labels in (self.classes_ if self.n_outputs_ > 1 else [self.classes_])]

    def _weights(self, targets: Targets, seeds: Array) -> Callable[[int], Array | None]:
        drawn = super()._weights(targets, seeds)

        def balanced(tree: int) -> Array:
            counts = drawn(tree)
            factors = [
                class_weights("balanced", np.arange(codes.max() + 1), codes, counts)[codes] for codes in targets.y.T
            ]
            return np.asarray(np.prod(factors, axis=0) * counts)

        return balanced if self.bootstrap and self.class_weight == "balanced_subsample" else drawn

    def _record_out_of_bag(self, means: Array, y: Array) -> tuple[Array, Array, Callable[[Array, Array], float]]:
        shares = means.reshape(len(y), self.n_outputs_, -1).swapaxes(1, 2)
        self.oob_decision_function_ = shares if self.n_outputs_ > 1 else means
        return y, shares.argmax(axis=1), _all_right


class ForestRegressor(RegressingTrees, Forest):
    _rules: ClassVar = RegressingTrees._rules | FOREST_RULES
    _tree_class = DecisionTreeRegressor

    def _record_out_of_bag(self, means: Array, y: Array) -> tuple[Array, Array, Callable[[Array, Array], float]]:
        self.oob_prediction_ = self._answers(means)
        return y, means, r2_score
