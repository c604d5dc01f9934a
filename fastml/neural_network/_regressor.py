"""Regression by a multilayer perceptron."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import all_single
from fastml._base.models.scoring import Regressor
from fastml._base.stats.moments import column_spread, pairwise_update
from fastml._typing import Array, Data, Matrix, Seed
from fastml.neural_network._base import Network, is_stochastic

OUTPUTS = {"squared_error": "identity", "poisson": "exp"}
SETTLING_ROWS = 200  # of a stream whose targets vary, after which the network has learnt something worth keeping
ORDINARY_SIZE = 2  # of features, as a root mean square; standardised ones are well within it
STALE = 2  # a stream's unit is renewed when the targets' spread has changed by this factor


class TargetMoments(NamedTuple):
    """Of the targets that the network has been trained on so far."""

    rows: int = 0
    weight: float = 0.0
    mean: Any = 0.0
    variance: Any = 0.0


class MLPRegressor(MultiOutputMixin, Regressor, Network):
    """A multilayer perceptron for one or several real targets.

    Under squared error it trains on each target less its mean and over its standard deviation, so ``alpha``, ``tol``
    and the learning rate mean the same in any units. Where large features reach the output through "relu" or
    "identity" units, the standardised targets are enlarged to match. Under the Poisson loss, the cost is divided by
    the targets' mean, which leaves its optimum alone. The fitted weights are in the targets' own units, and the losses
    in their mean one.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half the Poisson deviance of an exponential output; summed over the targets.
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
        no slope is larger.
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

    Attributes
    ----------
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
        Each epoch's R squared on the held-out rows, and the highest. Both None without early stopping.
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
    >>> import numpy as np
    >>> from fastml.neural_network import MLPRegressor
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = 1e6 * X[:, 0] * X[:, 1]
    >>> MLPRegressor(solver="lbfgs", tol=1e-3, random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    _rules: ClassVar = Network._rules | {"loss": rules.one_of(*OUTPUTS)}
    loss: str
    _seen: tuple[Any, ...] | None = None  # a TargetMoments, as a plain tuple so that it can be stored
    _gain = 1.0  # the targets' standard deviation in the units of training
    _raw_targets = False  # whether it trains in the targets' own units, and reports the mean of their squared errors

    def __init__(
        self,
        loss: str = "squared_error",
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
    ) -> None:
        self._take_parameters(locals())

    @classmethod
    def from_weights(cls, coefs: Sequence[Data], intercepts: Sequence[Data], **params: Any) -> Self:
        """Build a network from given weights.

        Parameters
        ----------
        coefs : list of array-like
            Each layer's weights, of shape (inputs, outputs).
        intercepts : list of array-like
            Each layer's biases.
        **params
            Other parameters of the class, such as ``activation``.

        Returns
        -------
        A fitted model, which ``partial_fit`` or ``warm_start=True`` trains further.

        Examples
        --------
        >>> from fastml.neural_network import MLPRegressor
        >>> absolute = MLPRegressor.from_weights([[[1, -1]], [[1], [1]]], [[0, 0], [0]])
        >>> absolute.predict([[-3], [2]])
        array([3., 2.])
        """
        model = cls(**params)._adopt(coefs, intercepts)
        model.out_activation_ = OUTPUTS[model.loss]
        return model

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, one_epoch=False)

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch over X. The unit that the network trains in follows the targets seen so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, one_epoch=True)

    def _fit(self, X: Data, y: Data, sample_weight: Data, *, one_epoch: bool) -> Self:
        resume = (one_epoch or self.warm_start) and hasattr(self, "coefs_")
        X = self._features(X, resume)
        Y = real_targets(y, X.shape[0], several=True).reshape(X.shape[0], -1)
        weights = sample_weights(sample_weight, len(Y))
        if self.loss == "poisson" and Y.min() < 0:
            raise ValueError("The Poisson loss needs targets >= 0.")
        if resume and (Y.shape[1], OUTPUTS[self.loss]) != (self.n_outputs_, self.out_activation_):
            raise ValueError("Cannot resume with another loss, or another number of targets.")
        self._wide_output = not all_single(X, y) or (resume and self._wide_output)
        if not resume:
            self.out_activation_ = OUTPUTS[self.loss]
            if self._raw_targets:
                self._offset = np.zeros(Y.shape[1])
            else:
                self._gain = self._input_gain(X, weights)
                self._offset, self._unit = self._measure_targets(TargetMoments(), Y, weights)
        elif self._seen is not None:
            self._follow_targets(TargetMoments(*self._seen), Y, weights, X.dtype)
        Y = Y / np.exp(self._offset) if self.loss == "poisson" else (Y - self._offset) / self._unit
        self._train(X, Y, weights, Y.shape[1], one_epoch=one_epoch)
        return self

    def _plain_targets(self, y: Data, n: int, weights: Array | None) -> tuple[Array, Array | None, int]:
        Y = real_targets(y, n, several=True).reshape(n, -1)
        self.out_activation_ = OUTPUTS[self.loss]
        return Y, weights, Y.shape[1]

    def _from_format_1(self, state: dict[str, Any]) -> None:
        super()._from_format_1(state)
        if "coefs_" in state:
            state.update(_gain=1.0, _wide_output=False)

    def _input_gain(self, X: Matrix, weights: Array | None) -> float:
        """Unbounded units pass the size of large features on, and each step's noise with it. The targets must match."""
        if self.loss == "poisson" or self.activation not in ("relu", "identity"):
            return 1.0
        _, mean, variance = column_spread(X, weights)
        return max(1.0, float(np.sqrt(np.mean(variance + mean**2))) / ORDINARY_SIZE)

    def _measure_targets(self, seen: TargetMoments, Y: Array, weights: Array | None) -> tuple[Array, Any]:
        """Add Y to the targets' running moments, and return the offset and unit to train in."""
        rows, before, old_mean, old_variance = seen
        weight, mean, variance = column_spread(Y, weights)
        if not np.any(old_variance):  # a constant opening says nothing of the unit, so it counts as one row at most
            before = 0 if variance.any() else before / max(rows, 1)
            rows = min(rows, 1)
        gap = mean - old_mean
        shift, between = pairwise_update(before, weight, gap)
        mean = old_mean + shift
        variance = (before * old_variance + weight * variance + between * gap**2) / (before + weight)
        rows += len(Y) if weights is None else int(np.count_nonzero(weights))
        self._seen = tuple(TargetMoments(rows, before + weight, mean, variance))
        if self.loss == "poisson":  # dividing a mean by its level shifts the output's bias
            return np.full(len(mean), np.log(mean.mean() or 1)), 1.0
        # A constant target has no unit, so the network's noise must be small beside its value.
        return mean, np.where(variance > 0, np.sqrt(variance), 1e-6 * abs(mean) + 1e-30) / self._gain

    def _follow_targets(self, seen: TargetMoments, Y: Array, weights: Array | None, dtype: Any) -> None:
        """A young network is stretched to the targets' new unit. An older one keeps its predictions."""
        offset, unit = self._measure_targets(seen, Y, weights)
        if seen.rows < SETTLING_ROWS or not np.any(seen.variance):
            parameters = self._parameters(dtype, training=True)
            self._offset, self._unit = offset, unit
            self._set_layers(self._architecture().sizes, parameters)
            return
        change = offset - self._offset if self.loss == "poisson" else np.log(unit) - np.log(self._unit)
        if abs(change).max() > np.log(STALE):
            self._offset, self._unit = offset, unit

    def _loss_unit(self) -> float:
        if self._raw_targets and self.loss == "squared_error":
            return 1 / len(self._offset)
        return float(np.mean(np.exp(self._offset) if self.loss == "poisson" else self._unit**2))

    def _tol_unit(self, Y: Array, weights: Array | None) -> float:
        return self._gain**2

    def _penalty(self) -> float:
        return self.alpha / self._loss_unit() if self.loss == "poisson" else self.alpha

    def _validation_score(self, outputs: Array, Y: Array, weights: Array | None) -> float:
        return float(r2_score(Y, outputs, sample_weight=weights))

    @rowwise
    def predict(self, X: Data) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_targets) for several
        """
        outputs = self._outputs(X)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs
