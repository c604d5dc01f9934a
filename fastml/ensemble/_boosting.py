"""What the classifier and the regressor of gradient boosting share: the fit, and the scores."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.driver import progress
from fastml._base.estimator import fitting
from fastml._base.input.casting import Frame
from fastml._base.input.columns import take_columns
from fastml._base.input.features import fit_features, known_features, take_rows
from fastml._base.input.lazy import is_dask
from fastml._base.input.names import check_names, record_names
from fastml._base.input.targets import sample_weights
from fastml._base.models.trees import TreeModel
from fastml._base.walking import Walker
from fastml._solvers.trees import ensemble
from fastml._solvers.trees.binning import bin_columns
from fastml._solvers.trees.boosting import Booster, Targets, baseline
from fastml._solvers.trees.grown import shares
from fastml._types.arguments import Loss
from fastml._types.growth import Bins, BoostedTrees, BoostingRules, GrowthRules
from fastml._types.trees import LEAF
from fastml._typing import Array, Data, Matrix, Seed
from fastml.ensemble._boosting_features import (
    as_table,
    categorical_mask,
    encode_table,
    interaction_groups,
    monotonic_columns,
)
from fastml.ensemble._boosting_stopping import Watched, hold_out, rounds_to_go

MANY_ROWS = 10_000  # Beyond these, early_stopping="auto" is on, and a scorer sees only this many training rows.
BRANCH_FEATURES = {"no_interactions": 1, "pairwise": 2}


class Training(NamedTuple):
    X: Frame
    rows: Array | None  # Those of X that the bins, y and weights have, unless they are all. For a warm start only.
    bins: Bins
    y: Array
    weights: Array | None
    watched: dict[str, Watched]  # By the attribute that gets their scores.


class Boosting(TreeModel):
    _rules: ClassVar = {
        "learning_rate": rules.POSITIVE,
        "max_iter": rules.integer(1),
        "max_leaf_nodes": rules.NONE | rules.integer(2),
        "max_depth": rules.NONE | rules.integer(1),
        "min_samples_leaf": rules.integer(1),
        "l2_regularization": rules.NON_NEGATIVE,
        "max_features": rules.number("a number in (0, 1]", lambda value: 0 < value <= 1),
        "max_bins": rules.number(
            "an integer from 2 to 255", lambda value: isinstance(value, Integral) and 1 < int(value) < 256
        ),
        "categorical_features": rules.NONE | rules.one_of("from_dtype") | rules.ARRAY,
        "monotonic_cst": rules.NONE | rules.ARRAY | rules.instance("a dict from name to sign", Mapping),
        "interaction_cst": rules.NONE
        | rules.one_of(*BRANCH_FEATURES)
        | rules.instance("a list of groups", list, tuple),
        "warm_start": rules.FLAG,
        "early_stopping": rules.FLAG | rules.one_of("auto"),
        "scoring": rules.NONE | rules.instance("'loss' or the name of a scorer", str) | rules.CALLABLE,
        "validation_fraction": rules.NONE | rules.integer(1) | rules.number("in (0, 1)", lambda value: 0 < value < 1),
        "n_iter_no_change": rules.integer(1),
        "tol": rules.NON_NEGATIVE,
        "verbose": rules.VERBOSE,
        "random_state": rules.SEED,
    }
    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    max_bins: int
    categorical_features: Any
    monotonic_cst: Any
    interaction_cst: Any
    warm_start: bool
    early_stopping: bool | str
    scoring: Any
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    verbose: int
    random_state: Seed
    n_iter_: int
    n_trees_per_iteration_: int
    is_categorical_: Array | None
    _categories: list[Array]
    _gains: Array
    _absolute_tol = False  # whether a regressor's tol stays as it is beside a small loss
    _limits_steps = True

    @property
    def _loss_factor(self) -> float:
        """The user's loss over the kernel's."""
        return 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _learn_targets(self, y: Data, n: int, weights: Array | None, warm: bool) -> tuple[Array, Array | None]:
        """The targets as the loss takes them, and the rows' weights."""
        raise NotImplementedError

    def _known_targets(self, y: Data, n: int) -> Array:
        raise NotImplementedError

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
    ) -> Self:
        """Bin X, and add a round of trees at a time.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            NaN is a missing value. A data frame may have strings and categories.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        X_val, y_val, sample_weight_val : array-like, optional
            The rows that early stopping scores, in place of ``validation_fraction`` of X. The last two may be names of
            columns of ``X_val``.

        Returns
        -------
        self
        """
        warm = self.warm_start and hasattr(self, "n_iter_")
        if warm and self.max_iter < self.n_iter_:
            raise ValueError(f"With warm_start, max_iter={self.max_iter} must be at least n_iter_={self.n_iter_}.")
        return self._boost(X, self._prepare(X, y, sample_weight, X_val, y_val, sample_weight_val, warm), warm)

    def _learn_features(self, X: Data, weights: Data) -> Matrix:
        mask = None if is_dask(X) or sparse.issparse(X) else categorical_mask(self.categorical_features, X)
        if mask is None:
            matrix = _dense(fit_features(self, X, finite=False, in_place=True))
            self._categories = []
        else:
            self._forget()
            record_names(self, as_table(X))
            matrix, self._categories = encode_table(X, mask, None, sample_weights(weights, len(X)))
        self.is_categorical_ = mask
        return matrix

    def _features(self, X: Data) -> Matrix:
        mask = vars(self).get("is_categorical_")
        if mask is None:
            return _dense(known_features(self, X, finite=False, in_place=True))
        check_names(self, as_table(_dense(X)))
        return encode_table(X, mask, self._categories)[0]

    def _validation(self, X: Data, y: Data, weights: Data) -> Watched:
        X, vectors = take_columns(X, y_val=y, sample_weight_val=weights)
        matrix = self._features(X)
        targets = self._known_targets(vectors["y_val"], len(matrix))
        return Watched(X, matrix, targets, sample_weights(vectors["sample_weight_val"], len(matrix)))

    def _prepare(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
        warm: bool = False,
    ) -> Training:
        matrix = self._features(X) if warm else self._learn_features(X, sample_weight)
        frame = matrix if isinstance(matrix, Frame) else Frame(matrix)
        n = len(frame)
        y, weights = self._learn_targets(y, n, sample_weights(sample_weight, n), warm)
        if not warm:
            self._seed = int(check_random_state(self.random_state).randint(2**32 - 1, dtype=np.uint64))
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        validated = X_val is not None
        if validated != (y_val is not None) or (sample_weight_val is not None and not validated):
            raise ValueError("Give both X_val and y_val, or neither; sample_weight_val needs both.")
        if validated and not self.early_stopping:
            raise ValueError("X_val and y_val are for early stopping, but early_stopping is False.")
        many = (n if rows is None else len(rows)) > MANY_ROWS
        self.do_early_stopping_ = (many or validated) if self.early_stopping == "auto" else bool(self.early_stopping)

        def watch(some: Array) -> Watched:
            given = None if self.scoring == "loss" else take_rows(X, some)
            return Watched(given, frame[some], y[some], None if weights is None else weights[some])

        watched = {}
        if validated:
            watched["validation_score_"] = self._validation(X_val, y_val, sample_weight_val)
        elif self.do_early_stopping_ and self.validation_fraction is not None:
            codes = y if hasattr(self, "classes_") else None
            rows = np.arange(n, dtype=np.int32) if rows is None else rows
            rows, held = hold_out(rows, codes, self.validation_fraction, self._seed)
            watched["validation_score_"] = watch(held)
        if self.do_early_stopping_ and self.scoring != "loss":
            drawn = np.random.default_rng(self._seed).permutation(np.arange(n) if rows is None else rows)
            watched["train_score_"] = watch(np.sort(drawn[:MANY_ROWS]))
        if rows is not None:
            y, weights = y[rows], None if weights is None else weights[rows]
        n_categories = np.full(frame.shape[1], -1)
        if self.is_categorical_ is not None:
            n_categories[self.is_categorical_] = list(map(len, self._categories))
        bins = bin_columns(frame, n_categories, rows, weights, self.max_bins, self._seed)
        return Training(frame, rows if warm else None, bins, y, weights, watched)

    def _booster(self, X: Data, training: Training, scores: Array) -> Booster:
        signs = monotonic_columns(self.monotonic_cst, X, training.bins.categorical.view(bool))
        if signs is not None and self.n_trees_per_iteration_ > 1:
            raise ValueError("Monotonic constraints are not supported for multiclass classification.")
        growth = GrowthRules(
            max_depth=self.max_depth,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=self.min_samples_leaf,
            monotonic=signs,
        )
        steps = BoostingRules(
            self.learning_rate,
            self.l2_regularization,
            feature_share=self.max_features,
            interactions=interaction_groups(self.interaction_cst, self.n_features_in_),
            branch_features=BRANCH_FEATURES[self.interaction_cst] if isinstance(self.interaction_cst, str) else None,
            is_limited=self._limits_steps,
        )
        return Booster(training.bins, Targets(self._loss(), training.y, training.weights), scores, growth, steps)

    def _boost(self, X: Data, training: Training, warm: bool = False) -> Self:
        histories: dict[str, list[float]] = {"train_score_": [], "validation_score_": []}
        if warm:
            scores = self._sums(training.X)[slice(None) if training.rows is None else training.rows]
            histories = {name: getattr(self, name).tolist() for name in histories}
            parts = [BoostedTrees(self._all_trees(), self._gains, np.empty(0))]
        else:
            self._baseline = baseline(self._loss(), training.y, training.weights, self.n_trees_per_iteration_)
            scores = np.broadcast_to(self._baseline, (len(training.y), len(self._baseline)))
            self.n_iter_, parts = 0, []
        booster = self._booster(X, training, scores)
        with progress(type(self).__name__, self.max_iter, self.verbose, "loss") as draw:

            def advance(count: int) -> BoostedTrees:
                done = self.n_iter_
                seeds = (self._seed << 32) + self.n_trees_per_iteration_ * np.arange(
                    done, done + count, dtype=np.uint64
                )
                parts.append(
                    booster.advance(seeds, (lambda more, loss: draw(done + more, loss)) if self.verbose else None)
                )
                self.n_iter_ += count
                return parts[-1]

            if self.do_early_stopping_:
                self._stop_early(training, advance, parts, histories)
            elif self.n_iter_ < self.max_iter:
                advance(self.max_iter - self.n_iter_)
        self._keep_rounds(parts)
        self.train_score_ = np.array(histories["train_score_"])
        self.validation_score_ = np.array(histories["validation_score_"])
        return self

    def _keep_rounds(self, parts: list[BoostedTrees]) -> None:
        self._keep_trees(ensemble.join([part.trees for part in parts]))
        self._gains = np.concatenate([part.gain for part in parts])

    def _stop_early(
        self,
        training: Training,
        advance: Callable[[int], BoostedTrees],
        parts: list[BoostedTrees],
        histories: dict[str, list[float]],
    ) -> None:
        """Take at once as many rounds as cannot end the fit, and then score each."""
        width, watched = self.n_trees_per_iteration_, training.watched
        scores = {
            name: self._sums(rows.X) if parts else np.tile(self._baseline, (len(rows.y), 1))
            for name, rows in watched.items()
        }
        deciding = histories["validation_score_" if "validation_score_" in watched else "train_score_"]
        for name, rows in watched.items():
            if not histories[name]:
                histories[name].append(self._judge(rows, scores[name], parts))
        # A regressor's loss is in the target's unit, so tol is a share of the first loss if that is small.
        relative = self.scoring == "loss" and not (hasattr(self, "classes_") or self._absolute_tol)
        resumed_at = self.n_iter_  # a warm start gets a round even after a stop, since its rows or settings may be new
        while self.n_iter_ < self.max_iter:
            tol = self.tol * (min(1, abs(deciding[0])) if relative and deciding else 1)
            count = max(rounds_to_go(deciding, self.n_iter_no_change, tol), int(self.n_iter_ == resumed_at))
            if count == 0:
                return
            count = 1 if callable(self.scoring) else min(count, self.max_iter - self.n_iter_)
            grown = advance(count)
            if self.scoring == "loss":
                histories["train_score_"] += (
                    -self._loss_factor * grown.losses[bool(histories["train_score_"]) :]
                ).tolist()
            walker = Walker(grown.trees._asdict(), self.n_features_in_)
            for name, rows in watched.items():
                for first in range(0, count * width, width):
                    scores[name] += walker.sums(rows.X, width, first, first + width)
                    histories[name].append(self._judge(rows, scores[name], parts))

    def _judge(self, rows: Watched, scores: Array, parts: list[BoostedTrees]) -> float:
        """The score of rows, given the sums of their trees. A user's own scorer gets a real model."""
        if self.scoring == "loss":
            return -self._loss_factor * Targets(self._loss(), rows.y, rows.weights).loss_at(scores)
        if callable(self.scoring) and parts:
            model = copy(self)
            model._keep_rounds(parts)
        else:
            model = self._answering(lambda X: scores if X is rows.given else np.tile(scores[0], (len(X), 1)))
        y = self.classes_[rows.y] if hasattr(self, "classes_") else rows.y
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        return float(check_scoring(self, self.scoring)(model, rows.given, y, **weights))

    def _answering(self, scores: Callable[[Data], Array]) -> Self:
        """A copy that answers from scores which are known already."""
        model = copy(self)
        model.__dict__["_scores"] = scores
        return model

    def _sums(self, X: Matrix) -> Array:
        return self._tree_sums(X, self.n_trees_per_iteration_, start=self._baseline)

    def _scores(self, X: Data) -> Array:
        return self._sums(self._features(X))

    def _staged_scores(self, X: Data) -> Iterator[Array]:
        X = self._features(X)
        scores, width = self._baseline, self.n_trees_per_iteration_
        for first in range(0, self.n_iter_ * width, width):
            scores = scores + self._tree_sums(X, width, first, first + width)
            yield scores.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of what all the splits gain."""
        check_is_fitted(self)
        feature = self._all_trees().feature
        return shares(np.bincount(feature[feature != LEAF], self._gains[feature != LEAF], self.n_features_in_))


def _dense(X: Data) -> Data:
    if sparse.issparse(X):
        raise TypeError("Boosting needs dense data, but X is sparse. Pass X.toarray(), or use a forest.")
    return X
