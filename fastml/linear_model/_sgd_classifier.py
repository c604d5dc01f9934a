"""Classifiers that learn one row at a time."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.utils.metaestimators import available_if

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features, known_features
from fastml._base.input.targets import (
    check_stream,
    class_weights,
    encode_labels,
    sample_weights,
    stream_codes,
    weighted_classes,
)
from fastml._base.models.linear import LinearClassifier, linear_scores
from fastml._types.enums import Answer
from fastml._typing import Array, Data, Matrix, Seed
from fastml.linear_model._online import LOSSES, OnlineModel
from fastml.linear_model._online_problem import OnlineProblem


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"Probabilities need loss='log_loss' or 'modified_huber', not {model.loss!r}.")
    return True


class SGDClassifier(LinearClassifier, OnlineModel):
    """A linear classifier trained by stochastic gradient descent, with each class against the rest.

    Scale the features first: the learning rate is in their units.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", or any of :class:`SGDRegressor`'s.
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
        is lower by more than those epochs' ``tol`` together. With None, run every epoch.
    shuffle : bool, default=True
    verbose : int, default=0
        Show a progress bar.
    epsilon : float, default=0.1
        The width of the Huber and epsilon-insensitive losses.
    random_state : int or RandomState, optional
    learning_rate : {"optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"}, default="optimal"
        The rate at step t: 1 / (alpha (t + t0)); ``eta0``; ``eta0 / t ** power_t``; ``eta0``, divided by 5 whenever
        training stalls; or the passive-aggressive steps, with ``eta0`` as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Judge epochs by the loss on held-out rows, not by the training cost.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
    warm_start : bool, default=False
        Start ``fit`` from the present coefficients.
    average : bool or int, default=False
        Use the mean of the coefficients over all steps, or over those from this one on.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows; with more than two classes, only in that class's own problem.
    n_jobs : int, optional
        Has no effect: classes run side by side on fastml's threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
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
    >>> from fastml.linear_model import SGDClassifier
    >>> model = SGDClassifier(random_state=0).partial_fit([[-1], [1]], ["no", "yes"], classes=["no", "yes"])
    >>> model.predict([[-3], [3]]).tolist()
    ['no', 'yes']
    """

    _rules: ClassVar = OnlineModel._rules | {"loss": rules.one_of(*LOSSES), "class_weight": rules.CLASS_WEIGHT}

    def __init__(
        self,
        loss: str = "hinge",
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
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        class_weight: Mapping[Any, float] | str | None = None,
        n_jobs: int | None = None,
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
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _train(self, X: Matrix, codes: Array, weights: Array | None, factors: Array, *, stream: bool) -> Self:
        if len(factors) == 2:
            if (factors != 1).any():
                weights = factors[codes] * (1 if weights is None else weights)
            factors = np.ones(1)
        if weights is None or weights.any():
            problem = OnlineProblem(X, codes.astype(float), weights, factors)
            W = self._learn(problem, stream=stream, unit=1, zero_loss=1)
            self._keep(W, X.dtype)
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
        weights = sample_weights(sample_weight, X.shape[0])
        self.classes_, factors, codes, combined = weighted_classes(y, X.shape[0], weights, self.class_weight)
        if combined is not None and not combined.all():
            weights = (combined > 0) * (1.0 if weights is None else weights)
        self._begin(len(factors) if len(factors) > 2 else 1, *start)
        return self._train(X, codes, weights, factors, stream=False)

    @fitting
    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None) -> Self:
        """Train for one epoch over X, from the present coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, optional
            All labels that the stream will hold. The first call needs them.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        check_stream(getattr(self, "classes_", None), classes, self.class_weight)
        if hasattr(self, "classes_"):
            X = known_features(self, X)
        else:
            X = fit_features(self, X)
            self.classes_ = np.unique(classes)
            if len(self.classes_) < 2:
                raise ValueError(f"A classifier needs at least two classes; got {len(self.classes_)} class.")
            self._begin(len(self.classes_) if len(self.classes_) > 2 else 1)
            self._keep(self._coefficients(), X.dtype)
        weights = sample_weights(sample_weight, X.shape[0])
        codes = stream_codes(encode_labels(y, X.shape[0]), self.classes_, weights)
        return self._train(
            X, codes, weights, class_weights(self.class_weight, self.classes_, codes, weights), stream=True
        )

    @available_if(_has_probabilities)
    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        if self.loss == "log_loss" and len(getattr(self, "classes_", ())) == 2:
            return linear_scores(self, X, narrow=True, answer=Answer.PROBABILITIES)
        scores = self.decision_function(X)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        if self.loss == "log_loss":
            return np.asarray(softmax(log_expit(scores), axis=1))
        shares = scores.clip(-1, 1) + 1
        shares[~shares.any(axis=1)] = 1
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @available_if(_has_probabilities)
    @rowwise
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))


class Perceptron(SGDClassifier):
    """Rosenblatt's perceptron: it adds each misclassified row to the weights.

    It is :class:`SGDClassifier` with the perceptron loss and a constant rate, and has that class's other parameters and
    its attributes.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
    eta0 : float, default=1.0

    Examples
    --------
    >>> from fastml.linear_model import Perceptron
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Perceptron(tol=None, max_iter=30).fit(X, [0, 0, 0, 1]).predict(X)
    array([0, 0, 0, 1])
    """

    loss = "perceptron"
    learning_rate = "constant"
    epsilon = 0.1
    power_t = 0.5
    average = False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        random_state: Seed = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.n_jobs = n_jobs
