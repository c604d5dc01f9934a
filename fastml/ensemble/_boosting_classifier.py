"""Gradient-boosted trees for classes."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.input.targets import encode_labels, stream_codes, weighted_classes
from fastml._base.models.scoring import Classifier
from fastml._types.arguments import Loss
from fastml._types.enums import Answer, Family, Link
from fastml._typing import Array, Data, Seed
from fastml.ensemble._boosting_search import SharedBoosting


class HistGradientBoostingClassifier(Classifier, SharedBoosting):
    """Gradient-boosted trees on binned features, for classes.

    Each round fits a tree to the Newton steps of the log loss, or with over two classes a tree for each class. Missing
    values, strings and categories need no preparation.

    Parameters
    ----------
    loss : str, default="log_loss"
        The only one: the logistic loss for two classes, and the multinomial for more.
    learning_rate : float, default=0.1
        The share of its Newton step that each leaf takes.
    max_iter : int, default=100
        The most rounds.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree. The split that gains most is made first.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_leaf : int, default=20
        The fewest rows of a leaf.
    l2_regularization : float, default=0.0
        Added to each leaf's sum of Hessians.
    max_features : float, default=1.0
        The share of the features that is drawn at each node.
    max_bins : int, default=255
        The most bins of a numeric feature, up to 255. They are cut at the quantiles of up to 200,000 rows. Missing
        values get one more, and a categorical feature gets one for each category.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        Names, positions or flags. "from_dtype" means a data frame's categorical and string columns. There may be any
        number of categories, and one that the fit did not see is missing.
    monotonic_cst : array-like, dict or None, default=None
        For each feature, or by name: 1 if the score may only rise with it, -1 if it may only fall, and otherwise 0.
    interaction_cst : list of groups, "pairwise", "no_interactions" or None, default=None
        Groups of positions of features that may share a branch. The features that are in none form one more group.
    warm_start : bool, default=False
        Whether ``fit`` adds rounds to those that the model has.
    early_stopping : bool or "auto", default="auto"
        "auto" means with over 10,000 rows, or with ``X_val``.
    scoring : str, callable or None, default="loss"
        What early stopping watches. None means ``score``.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows that early stopping holds out. With None, it scores the training rows.
    n_iter_no_change : int, default=10
        The fit stops once none of this many rounds beats the one before them by ``tol``.
    tol : float, default=1e-7
        The least rise in the score that counts.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the held-out rows, those that place the bins, and the drawn features.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The rounds that were made.
    n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        The scores, or the negative losses, at the start and after each round. They are empty without early stopping.
    is_categorical_ : ndarray of shape (n_features,) or None
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of what all the splits gain.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastml.ensemble import HistGradientBoostingClassifier
    >>> X = [[0.0], [1.0], [float("nan")]] * 20
    >>> HistGradientBoostingClassifier().fit(X, ["low", "high", "low"] * 20).predict([[0.9], [float("nan")]]).tolist()
    ['high', 'low']
    """

    _rules: ClassVar = SharedBoosting._rules | {"loss": rules.one_of("log_loss"), "class_weight": rules.CLASS_WEIGHT}
    classes_: Array

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Seed = None,
        class_weight: Any = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight

    def _loss(self) -> Loss:
        return Loss(Family.MULTINOMIAL if self.n_trees_per_iteration_ > 1 else Family.BERNOULLI, Link.LOGIT)

    def _learn_targets(self, y: Data, n: int, weights: Array | None, warm: bool) -> tuple[Array, Array | None]:
        classes = weighted_classes(y, n, weights, self.class_weight)
        if warm and not np.array_equal(classes.labels, self.classes_):
            raise ValueError(f"With warm_start, y must have the classes {self.classes_}; got {classes.labels}.")
        self.classes_ = classes.labels
        self.n_trees_per_iteration_ = len(classes.labels) if len(classes.labels) > 2 else 1
        return classes.codes.astype(np.min_scalar_type(len(classes.labels) - 1)), classes.weights

    def _known_targets(self, y: Data, n: int) -> Array:
        return stream_codes(encode_labels(y, n), self.classes_, None)

    def _labels(self, scores: Array) -> Array:
        return self.classes_.take(kernels.answers.of_scores(scores, Answer.BEST, False))

    @rowwise
    def predict(self, X: Data) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._labels(self._scores(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """What ``predict`` gives after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        yield from map(self._labels, self._staged_scores(X))

    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """Each class's probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return _probabilities(self._scores(X))

    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """What ``predict_proba`` gives after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
        """
        yield from map(_probabilities, self._staged_scores(X))

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """The sums of the trees: of two classes, the second's log odds.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return _decisions(self._scores(X))

    def staged_decision_function(self, X: Data) -> Iterator[Array]:
        """What ``decision_function`` gives after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        yield from map(_decisions, self._staged_scores(X))


def _probabilities(scores: Array) -> Array:
    return kernels.answers.of_scores(scores, Answer.PROBABILITIES, False)


def _decisions(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores
