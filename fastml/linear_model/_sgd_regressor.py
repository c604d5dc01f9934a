"""Regression that learns one row at a time."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features, known_features
from fastml._base.input.targets import (
    real_targets,
    sample_weights,
)
from fastml._base.models.linear import SparseCoefficients, all_single, linear_scores
from fastml._base.stats.moments import column_spread
from fastml._types.enums import RowLoss
from fastml._typing import Array, Data, Matrix, Seed
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._online import LOSSES, OnlineModel
from fastml.linear_model._online_problem import OnlineProblem


def _loss_of_error(loss: str, error: float, epsilon: float) -> float:
    """The scale of a loss, for an error >= 0. An insensitive zone is ignored, since it could make that scale zero."""
    if loss == "epsilon_insensitive":
        return error
    if loss == "squared_epsilon_insensitive":
        return error * error
    if loss == "huber" and error > epsilon:
        return epsilon * (error - epsilon / 2)
    return error * error / 2


class SGDRegressor(LinearRegressor, SparseCoefficients, OnlineModel):
    """A linear regressor trained by stochastic gradient descent.

    Scale the features first: the learning rate is in their units.

    Parameters
    ----------
    loss : {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}, default="squared_error"
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
    alpha : float, default=1e-4
        The penalty's strength, against the mean loss.
    l1_ratio : float or None, default=0.15
        For "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs in ``fit``.
    tol : float or None, default=1e-3
        Stop after ``n_iter_no_change`` epochs that improve by less, unless the coefficients are drifting to a cost that
        is lower by more than those epochs' ``tol`` together. It is in units of the loss of an error of one standard
        deviation of y. With None, run every epoch.
    shuffle : bool, default=True
    verbose : int, default=0
        Show a progress bar.
    epsilon : float, default=0.1
        The width of the Huber and epsilon-insensitive losses.
    random_state : int or RandomState, optional
    learning_rate : {"optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"}, default="invscaling"
        The rate at step t: 1 / (alpha (t + t0)); ``eta0``; ``eta0 / t ** power_t``; ``eta0``, divided by 5 whenever
        training stalls; or the passive-aggressive steps, with ``eta0`` as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Judge epochs by the loss on held-out rows, not by the training cost.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
    warm_start : bool, default=False
        Start ``fit`` from the present coefficients.
    average : bool or int, default=False
        Use the mean of the coefficients over all steps, or over those from this one on.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        Epochs in the last call.
    t_ : float
        The number of the next step.
    history_ : ndarray of shape (n_iter_,)
        Each epoch's mean loss, as met along the way, plus the penalty at its end.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import SGDRegressor
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> SGDRegressor(random_state=0).fit(X, X @ [1, 2]).coef_.round(2)
    array([1., 2.])
    """

    _rules: ClassVar = OnlineModel._rules | {"loss": rules.one_of(*LOSSES[RowLoss.SQUARED_ERROR :])}

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Seed = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _train(self, X: Matrix, y: Data, sample_weight: Data, *, stream: bool) -> Self:
        targets = real_targets(y, X.shape[0], several=False)
        weights = sample_weights(sample_weight, X.shape[0])
        _, (mean,), (variance,) = column_spread(targets[:, None], weights)
        # The losses of predicting the mean, and of predicting zero, for a typical row.
        typical = _loss_of_error(self.loss, np.sqrt(variance), self.epsilon)
        farthest = _loss_of_error(self.loss, np.sqrt(variance + mean**2), self.epsilon)
        self._farthest = max(farthest, getattr(self, "_farthest", 0) * stream)
        problem = OnlineProblem(X, targets, weights, None)
        W = self._learn(problem, stream=stream, unit=typical or farthest or 1.0, zero_loss=self._farthest or 1.0)
        self.coef_, self.intercept_ = W[0, :-1].copy(), W[0, -1:].copy()
        self._single = all_single(X, y)
        return self

    @fitting
    def fit(
        self, X: Data, y: Data, coef_init: Data = None, intercept_init: Data = None, sample_weight: Data = None
    ) -> Self:
        """Train until the cost stops falling.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, optional
            Where to start.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        start = self._start(coef_init, intercept_init)
        X = fit_features(self, X)
        self._begin(1, *start)
        return self._train(X, y, sample_weight, stream=False)

    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch over X, from the present coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if hasattr(self, "coef_"):
            return self._train(known_features(self, X), y, sample_weight, stream=True)
        X = fit_features(self, X)
        self._begin(1)
        return self._train(X, y, sample_weight, stream=True)

    @rowwise
    def predict(self, X: Data) -> Array:
        """Predict ``X @ coef_ + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return linear_scores(self, X, narrow=True).ravel()  # after sparsify, coef_ is a matrix of one row
