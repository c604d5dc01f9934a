"""Classification by a multilayer perceptron."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.targets import (
    check_stream,
    class_labels,
    class_weights,
    encode_labels,
    has_several_columns,
    sample_weights,
    stream_codes,
)
from fastml._base.models.scoring import Classifier
from fastml._typing import Array, Data, Seed
from fastml.neural_network._base import Network, is_stochastic


class MLPClassifier(Classifier, Network):
    """A multilayer perceptron that minimises cross-entropy.

    It has one sigmoid output for two classes, a softmax for more, and a sigmoid for each column of a 0/1 matrix y.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
    activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
    alpha : float, default=1e-4
        The L2 penalty: a batch's cost is (its summed loss + ``alpha |W|^2 / 2``) over its weight. Biases are free.
    batch_size : int or "auto", default="auto"
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        The schedule for "sgd". "invscaling" divides the rate by (rows seen + 1) ** ``power_t``; "adaptive" divides it
        by 5 whenever training stalls.
    learning_rate_init : float, default=1e-3
    power_t : float, default=0.5
    max_iter : int, default=200
        Epochs, or L-BFGS iterations.
    shuffle : bool, default=True
        Shuffle the rows for each epoch.
    random_state : int or RandomState, optional
    tol : float, default=1e-4
        Training stalls after more than ``n_iter_no_change`` epochs that improve by less than this. L-BFGS stops when
        no slope is larger. For "sgd", a rare class makes it stricter.
    verbose : bool, default=False
        Show a progress bar.
    warm_start : bool, default=False
        Start ``fit`` from the present weights.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
    early_stopping : bool, default=False
        Judge epochs by the loss on held-out rows, and keep the best one's weights. Not for "lbfgs".
    validation_fraction : float, default=0.1
    beta_1 : float, default=0.9
    beta_2 : float, default=0.999
    epsilon : float, default=1e-8
        With the two before it, Adam's constants.
    n_iter_no_change : int, default=10
    max_fun : int, default=15000
        The most evaluations of the cost for "lbfgs".
    dropout : float, default=0.0
        The chance that a hidden unit is left out for a training row. Not for "lbfgs".
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        For a matrix y, its columns' indices.
    coefs_ : list of ndarray
        Each layer's weights, of shape (inputs, outputs).
    intercepts_ : list of ndarray
    loss_ : float
    loss_curve_ : list of float
        The cost in each epoch or L-BFGS iteration.
    best_loss_ : float or None
        None with early stopping.
    validation_scores_ : list of float or None
    best_validation_score_ : float or None
        Each epoch's accuracy on the held-out rows, and the highest. Both None without early stopping.
    n_iter_ : int
        Epochs or iterations in the last call.
    t_ : int
        Rows seen by "adam" or "sgd".
    n_layers_, n_outputs_ : int
    out_activation_ : str
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.neural_network import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    _rules: ClassVar = Network._rules | {"class_weight": rules.CLASS_WEIGHT}
    class_weight: Mapping[Any, float] | str | None
    classes_: Array

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Seed = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self._take_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @classmethod
    def from_weights(
        cls,
        coefs: Sequence[Data],
        intercepts: Sequence[Data],
        *,
        classes: Data = None,
        multilabel: bool = False,
        **params: Any,
    ) -> Self:
        """Build a network from given weights.

        Parameters
        ----------
        coefs : list of array-like
            Each layer's weights, of shape (inputs, outputs).
        intercepts : list of array-like
            Each layer's biases.
        classes : array-like, optional
            The label of each output, or the two labels of a single output. By default 0, 1, ...
        multilabel : bool, default=False
            Give each of several outputs a sigmoid of its own, in place of a softmax.
        **params
            Other parameters of the class, such as ``activation``.

        Returns
        -------
        A fitted model, which ``partial_fit`` or ``warm_start=True`` trains further.

        Examples
        --------
        >>> from fastml.neural_network import MLPClassifier
        >>> both = MLPClassifier.from_weights([[[20], [20]]], [[-30]], classes=["no", "yes"])
        >>> both.predict([[0, 1], [1, 1]]).tolist()
        ['no', 'yes']
        """
        model = cls(**params)._adopt(coefs, intercepts)
        count = max(2, model.n_outputs_)
        model.classes_ = np.arange(count) if classes is None else np.asarray(classes)
        if model.classes_.shape != (count,) or len(np.unique(model.classes_)) != count:
            raise ValueError(f"classes must hold {count} different labels; got {classes!r}.")
        model.out_activation_ = "logistic" if multilabel or model.n_outputs_ == 1 else "softmax"
        return model

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_labels) of 0 and 1
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, None, one_epoch=False)

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None) -> Self:
        """Train for one epoch over X, from the present weights and optimiser state.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_labels) of 0 and 1
        sample_weight : array-like of shape (n_samples,), optional
        classes : array-like, optional
            All labels that the stream will hold. The first call needs them.

        Returns
        -------
        self
        """
        if np.shape(y)[1:] in ((), (1,)):  # a matrix of labels names its classes by its columns
            check_stream(getattr(self, "classes_", None), classes, self.class_weight)
        return self._fit(X, y, sample_weight, classes, one_epoch=True)

    def _fit(self, X: Data, y: Data, sample_weight: Data, classes: Data, *, one_epoch: bool) -> Self:
        resume = (one_epoch or self.warm_start) and hasattr(self, "coefs_")
        X = self._features(X, resume)
        n = X.shape[0]
        weights = sample_weights(sample_weight, X.shape[0])
        Y, weights, outputs = self._plain_targets(y, n, weights, classes, resume=resume)
        if weights is None or weights.any():
            self._train(X, Y, weights, outputs, one_epoch=one_epoch)
        elif not resume:
            raise ValueError("class_weight gives every row a weight of zero.")
        return self

    def _plain_targets(
        self, y: Data, n: int, weights: Array | None, classes: Data = None, *, resume: bool = False
    ) -> tuple[Array, Array | None, int]:
        multilabel = has_several_columns(y)
        if resume and multilabel != self._is_multilabel():
            raise ValueError("Cannot resume: y must be a matrix of labels if and only if it was before.")
        if multilabel:
            labels = class_labels(y, n, several=True)
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label for each row. For several, use sample_weight.")
            if not resume:
                self.classes_ = np.arange(labels.shape[1])
                self.out_activation_ = "logistic"
            return labels, weights, labels.shape[1]

        encoded = encode_labels(y, n)
        if isinstance(self.class_weight, Mapping):
            ignored = np.isin(encoded.values, [label for label, factor in self.class_weight.items() if factor == 0])
            weights = ~ignored[encoded.codes] * (1.0 if weights is None else weights)
            if not weights.any():
                return encoded.codes, weights, 0
        if not resume:
            present = encoded.values[np.bincount(encoded.codes, weights) > 0]
            self.classes_ = present if classes is None else np.unique(classes)
            self.out_activation_ = "softmax" if len(self.classes_) > 2 else "logistic"
        codes = stream_codes(encoded, self.classes_, weights)
        if self.class_weight is not None:
            weights = class_weights(self.class_weight, self.classes_, codes, weights)[codes] * (
                1 if weights is None else weights
            )
        return codes[:, None], weights, len(self.classes_) if self.out_activation_ == "softmax" else 1

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _choices(self, outputs: Array) -> Array:
        """Of shape (n, 1), or (n, labels)."""
        return (
            outputs.argmax(axis=1, keepdims=True) if self.out_activation_ == "softmax" else (outputs > 0.5).astype(int)
        )

    def _tol_unit(self, Y: Array, weights: Array | None) -> float:
        """A rare class gives faint slopes. Adam's steps make up for that, but those of "sgd" gain little each epoch."""
        if self.solver != "sgd":
            return 1.0
        if Y.shape[1] > 1:
            shares = np.average(Y, axis=0, weights=weights)
        else:
            totals = np.bincount(Y[:, 0].astype(np.intp), weights)
            shares = totals / totals.sum()
        return min(1.0, 4 * float(shares @ (1 - shares))) or 1.0  # the labels' variance, over an even split's

    def _strata(self, Y: Array) -> Array | None:
        return Y[:, 0] if Y.shape[1] == 1 else None

    def _validation_score(self, outputs: Array, Y: Array, weights: Array | None) -> float:
        return float(np.average((self._choices(outputs) == Y).all(axis=1), weights=weights))

    @rowwise
    def predict(self, X: Data) -> Array:
        """The most probable class, or a 0 or 1 for each label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        choices = self._choices(self._outputs(X))
        return choices if self._is_multilabel() else self.classes_[choices[:, 0] % len(self.classes_)]

    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """The probability of each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        if self.n_outputs_ > 1:
            return self._outputs(X)
        odds = self._outputs(X, raw=True)  # 1 - p would round a small probability to zero
        return np.asarray(expit(np.hstack([-odds, odds]))) if len(self.classes_) == 2 else np.ones_like(odds)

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
