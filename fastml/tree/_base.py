"""What single trees and forests share: their parameters, their fit, and their fitted state."""

import math
import pickle
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastml._backend import kernels
from fastml._backend.threads import check_cancelled
from fastml._base import rules
from fastml._base.driver import progress
from fastml._base.estimator import all_or_nothing, fitting
from fastml._base.input.features import array_blocks, fit_features, known_features
from fastml._base.input.targets import sample_weights
from fastml._base.models.trees import TreeModel
from fastml._base.search.protocol import SharesWork, attempt
from fastml._solvers.trees.binning import rank_columns
from fastml._solvers.trees.exact import grow_trees
from fastml._solvers.trees.grown import Grown, importances
from fastml._types.enums import Criterion
from fastml._types.growth import GrowthRules, Ranks
from fastml._typing import Array, Data, Matrix

SEEDS = 2**31 - 1  # the bound of a tree's random_state
PORTION = rules.number("a number in (0, 1]", lambda value: not isinstance(value, Integral) and 0 < value <= 1)
CRITERIA = {
    "gini": Criterion.GINI,
    "entropy": Criterion.ENTROPY,
    "log_loss": Criterion.ENTROPY,
    "squared_error": Criterion.SQUARED_ERROR,
    "friedman_mse": Criterion.SQUARED_ERROR,
    "absolute_error": Criterion.ABSOLUTE_ERROR,
    "poisson": Criterion.POISSON,
}
GROWTH_RULES = {
    "max_depth": rules.NONE | rules.integer(1),
    "min_samples_split": rules.integer(2) | PORTION,
    "min_samples_leaf": rules.integer(1) | PORTION,
    "min_weight_fraction_leaf": rules.number("a number in [0, 0.5]", lambda value: 0 <= value <= 0.5),
    "max_features": rules.NONE | rules.one_of("sqrt", "log2") | rules.integer(1) | PORTION,
    "max_leaf_nodes": rules.NONE | rules.integer(2),
    "min_impurity_decrease": rules.NON_NEGATIVE,
    "ccp_alpha": rules.NON_NEGATIVE,
    "monotonic_cst": rules.NONE | rules.ARRAY,
    "random_state": rules.SEED,
}
# Models that differ only in these have the same trees before pruning, as far as both go.
AFTER_GROWTH = {"n_estimators", "ccp_alpha", "oob_score", "n_jobs", "verbose", "warm_start"}


def refuse_infinity(X: Matrix) -> None:
    for _, block in array_blocks(X):
        values = block.ravel() if isinstance(block, np.ndarray) else block.data
        if not kernels.columns.all_finite(values) and np.isinf(values).any():
            raise ValueError("Input X contains infinity. Clip such values, or mark them as missing with NaN.")


def monotonic_signs(wanted: Data, d: int) -> Array:
    if np.shape(wanted) != (d,):
        raise ValueError(f"monotonic_cst has the shape {np.shape(wanted)}, but X has {d} features.")
    if not all(sign in (-1, 0, 1) for sign in wanted):
        raise ValueError(f"monotonic_cst must hold only -1, 0 and 1; got {wanted!r}.")
    return np.asarray(wanted, np.int8)


def _rows(least: Any, n: int) -> int:
    return min(int(least), n + 1) if isinstance(least, Integral) else math.ceil(least * n)


class Targets(NamedTuple):
    y: Array  # (n, n_outputs): numbers, or the classes' codes
    weights: Array | None  # the sample weights times the class weights
    n_classes: list[int] | None = None


class Shared:
    """What fits on the same rows have in common: the ranks, and the trees that have grown under each setting."""

    def __init__(self, *, alone: bool = True) -> None:
        self.alone = alone
        self._ranks: Ranks | None = None
        self.grown: dict[bytes, tuple[Grown, Array]] = {}  # with their seeds

    def setting(self, model: TreeModel) -> bytes:
        """The key of a model's trees in ``grown``. A lone model needs none, so its parameters need not pickle."""
        if self.alone:
            return b""
        return pickle.dumps({name: value for name, value in model.get_params().items() if name not in AFTER_GROWTH})

    def ranks(self, X: Matrix) -> Ranks:
        if self._ranks is None:
            refuse_infinity(X)
            self._ranks = rank_columns(X)
        return self._ranks


class GrownModel(TreeModel):
    """Trees that keep the statistics of their nodes."""

    def _keep(self, grown: Grown) -> None:
        self._keep_trees(grown.trees)
        self._statistics = list(grown[1:])

    def _grown(self) -> Grown:
        check_is_fitted(self)
        return Grown(self._all_trees(), *self._statistics)

    def _read(self, X: Data) -> Matrix:
        return known_features(self, X, finite=False, in_place=True)

    def _view(self, name: str, make: Callable[[], Any]) -> Any:
        """A readable form of the trees. It is made once, so that a loop over nodes may ask for it each time."""
        check_is_fitted(self)
        if name not in self._walker.views:
            self._walker.views[name] = make()
        return self._walker.views[name]

    @property
    def feature_importances_(self) -> Array:
        return importances(self._grown(), self.n_features_in_)


class ExactTrees(SharesWork, GrownModel):
    """Trees with exact splits, whose answers are averaged."""

    _outputs_attributes: ClassVar[tuple[str, ...]] = ("n_outputs_",)
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Data
    n_outputs_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, Shared())

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        if len(models) == 1 or set(params) - {"sample_weight"} or isinstance(y, str):
            return super()._fit_together(models, X, y, **params)
        shared = Shared(alone=False)
        fit = all_or_nothing(cls._fit)
        fitted = {}
        for model in sorted(models, key=lambda model: -getattr(model, "n_estimators", 1)):
            check_cancelled()
            fitted[id(model)] = attempt(fit, model, X, y, params.get("sample_weight"), shared)
        return [fitted[id(model)] for model in models]

    def _fit(self, X: Data, y: Data, sample_weight: Data, shared: Shared) -> Self:
        raise NotImplementedError

    def _targets(self, y: Data, n: int, weights: Array | None) -> Targets:
        """It also records what there is to know about the outputs."""
        raise NotImplementedError

    def _training(self, X: Data, y: Data, sample_weight: Data) -> tuple[Matrix, Targets]:
        X = fit_features(self, X, finite=False, in_place=True)
        return X, self._targets(y, X.shape[0], sample_weights(sample_weight, X.shape[0]))

    def _features_tried(self) -> int:
        d = self.n_features_in_
        if isinstance(self.max_features, str):
            return max(1, math.isqrt(d) if self.max_features == "sqrt" else int(math.log2(d)))
        if self.max_features is None:
            return d
        return min(d, max(1, int(self.max_features * (1 if isinstance(self.max_features, Integral) else d))))

    def _monotonic(self, targets: Targets) -> Array | None:
        if self.monotonic_cst is None:
            return None
        if self.n_outputs_ > 1 or max(targets.n_classes or [0]) > 2:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs or multiclass targets.")
        return monotonic_signs(self.monotonic_cst, self.n_features_in_)

    def _growth_rules(self, targets: Targets, random_thresholds: bool) -> GrowthRules:
        n = len(targets.y) if targets.weights is None else int(np.count_nonzero(targets.weights))
        return GrowthRules(
            criterion=CRITERIA[self.criterion],
            max_depth=self.max_depth and min(self.max_depth, n),
            max_leaf_nodes=self.max_leaf_nodes and min(self.max_leaf_nodes, n + 1),
            min_samples_split=max(2, _rows(self.min_samples_split, n)),
            min_samples_leaf=_rows(self.min_samples_leaf, n),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            max_features=self._features_tried(),
            random_thresholds=random_thresholds,
            monotonic=self._monotonic(targets),
        )

    def _grow(
        self,
        ranks: Ranks,
        targets: Targets,
        random_thresholds: bool,
        seeds: Array,
        weights: Callable[[int], Array | None],
    ) -> Grown:
        """A tree for each seed, not yet pruned."""
        growth = self._growth_rules(targets, random_thresholds)
        with progress(type(self).__name__, len(seeds), getattr(self, "verbose", 0), "trees") as report:
            trees = grow_trees(
                ranks,
                targets.y,
                growth,
                seeds,
                weights,
                n_classes=targets.n_classes,
                report=lambda done: report(done, done),
            )
        return Grown.join([Grown(*tree) for tree in trees])

    def _means(self, X: Data) -> Array:
        """Of the values of each row's leaves."""
        sums = self._tree_sums(self._read(X))
        sums /= len(self._all_trees().starts) - 1
        return sums
