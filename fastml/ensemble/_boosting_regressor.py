"""Gradient-boosted trees for numbers."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.input.targets import real_targets
from fastml._base.models.scoring import Regressor
from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._typing import Array, Data, Seed
from fastml.ensemble._boosting_search import SharedBoosting

LOSSES = {
    "squared_error": Loss(Family.TWEEDIE),
    "poisson": Loss(Family.TWEEDIE, Link.LOG, 1),
    "gamma": Loss(Family.TWEEDIE, Link.LOG, 2),
    "absolute_error": Loss(Family.PINBALL, shape=0.5),
}


class HistGradientBoostingRegressor(Regressor, SharedBoosting):
    """Gradient-boosted trees on binned features, for numbers.

    Each round fits a tree to the Newton steps of the loss. Missing values, strings and categories need no preparation.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "absolute_error", "quantile", "poisson" or "gamma". The last two have a log link.
    quantile : float or None, default=None
        The quantile to predict, with ``loss="quantile"``.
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
        The least rise in the score that counts. If the first loss is under 1, it is a share of that loss.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the held-out rows, those that place the bins, and the drawn features.

    Attributes
    ----------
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
    >>> from fastml.ensemble import HistGradientBoostingRegressor
    >>> model = HistGradientBoostingRegressor().fit([[0], [1], [2]] * 20, [5, 1, 3] * 20)
    >>> model.predict([[0], [1], [2]]).round(2)
    array([5., 1., 3.])
    """

    _rules: ClassVar = SharedBoosting._rules | {
        "loss": rules.one_of(*LOSSES, "quantile"),
        "quantile": rules.NONE | rules.number("a number in (0, 1)", lambda value: 0 < value < 1),
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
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
    ) -> None:
        self.loss = loss
        self.quantile = quantile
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

    @property
    def _loss_factor(self) -> float:
        return 2 if self.loss == "absolute_error" else 1

    def _loss(self) -> Loss:
        if self.loss != "quantile":
            return LOSSES[self.loss]
        if self.quantile is None:
            raise ValueError("loss='quantile' needs quantile, a number in (0, 1).")
        return Loss(Family.PINBALL, shape=self.quantile)

    def _learn_targets(self, y: Data, n: int, weights: Array | None, warm: bool) -> tuple[Array, Array | None]:
        targets = self._known_targets(y, n, weights)
        logarithmic = self._loss().link == Link.LOG
        if warm and logarithmic != self._log_link:
            raise ValueError(f"With warm_start, the loss cannot change to {self.loss!r}, which has another link.")
        if self.loss == "poisson" and not (targets if weights is None else targets * weights).any():
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        self._log_link: bool = logarithmic
        self.n_trees_per_iteration_ = 1
        return targets, weights

    def _known_targets(self, y: Data, n: int, weights: Array | None = None) -> Array:
        targets = real_targets(y, n, several=False)
        least = targets.min(initial=np.inf, where=True if weights is None else weights > 0)
        if self.loss == "gamma" and least <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "poisson" and least < 0:
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        return targets

    def _means(self, scores: Array) -> Array:
        return np.exp(scores[:, 0]) if self._log_link else scores[:, 0]

    @rowwise
    def predict(self, X: Data) -> Array:
        """The predicted targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._means(self._scores(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """What ``predict`` gives after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        yield from map(self._means, self._staged_scores(X))
