"""What the two perceptrons share: their weights, and the three ways to train them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import Step, iterate, warn
from fastml._base.estimator import Estimator
from fastml._base.input.features import as_matrix, fit_features, known_features, row_blocks
from fastml._base.input.targets import sample_weights
from fastml._base.patience import Patience, hold_out
from fastml._base.stats.moments import column_spread
from fastml._solvers.quasi_newton import minimize
from fastml._types.arguments import Architecture, Optimizer, split_layers
from fastml._types.enums import Activation, Method
from fastml._typing import Array, Data, Matrix, Seed
from fastml.neural_network._training import Training, TrainingState

PROBED_ROWS = 100  # on which the network is checked for a constant output
LEAST_VARIATION = 0.1  # first weights are near 1, so features or outputs that vary by less have barely registered
CURE = "Raise max_iter, or scale the features, for example with StandardScaler."
LAYER_SIZES = rules.Rule(
    "positive integers", lambda sizes: all(isinstance(size, Integral) and int(size) > 0 for size in np.ravel(sizes))
)


def is_stochastic(model: "Network") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd'.")
    return True


class Network(Estimator):
    _rules: ClassVar = {
        "hidden_layer_sizes": LAYER_SIZES,
        "activation": rules.one_of("relu", "logistic", "tanh", "identity"),
        "solver": rules.one_of("adam", "sgd", "lbfgs"),
        "batch_size": rules.one_of("auto") | rules.integer(1),
        "learning_rate": rules.one_of("constant", "invscaling", "adaptive"),
        "momentum": rules.SHARE,
        "n_iter_no_change": rules.integer(1) | rules.INFINITY,
        "random_state": rules.SEED,
        "verbose": rules.VERBOSE,
        **dict.fromkeys(["alpha", "power_t", "tol"], rules.NON_NEGATIVE),
        **dict.fromkeys(["learning_rate_init", "epsilon"], rules.POSITIVE),
        **dict.fromkeys(["max_iter", "max_fun"], rules.integer(1)),
        **dict.fromkeys(["validation_fraction", "beta_1", "beta_2", "dropout"], rules.FRACTION),
        **dict.fromkeys(["shuffle", "warm_start", "nesterovs_momentum", "early_stopping"], rules.FLAG),
    }
    hidden_layer_sizes: Sequence[int] | int
    activation: str
    solver: str
    alpha: float
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    random_state: Seed
    tol: float
    verbose: bool
    warm_start: bool
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: int
    max_fun: int
    dropout: float
    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    n_outputs_: int
    # The network trains on (target - offset) / unit.
    _offset: Any = 0.0
    _unit: Any = 1.0
    _wide_output = False  # whether the last layer is float64 whatever the others are, for targets that need it
    _stops_plainly = False  # by ``tol`` as it is given, at any stall, and early by the score

    def _take_parameters(self, arguments: dict[str, Any]) -> None:
        """The two classes spell out their signatures, for scikit-learn and for readers, and store them here."""
        self.__dict__.update({name: arguments[name] for name in self._rules})

    def _from_format_1(self, state: dict[str, Any]) -> None:
        if state.get("_state"):
            state["_state"]["stalls"] = -np.inf, 0, 1.0

    def _loss_unit(self) -> float:
        return 1.0

    def _tol_unit(self, Y: Array, weights: Array | None) -> float:
        return 1.0

    def _penalty(self) -> float:
        return self.alpha

    def _validation_score(self, outputs: Array, Y: Array, weights: Array | None) -> float:
        raise NotImplementedError

    def _strata(self, Y: Array) -> Array | None:
        return None

    def _features(self, X: Data, resume: bool) -> Matrix:
        if not resume:
            return fit_features(self, X)
        X = known_features(self, X)
        return X.astype(self._precision(X), copy=False)

    def _precision(self, X: Matrix) -> np.dtype[Any]:
        """The one that rounds neither X nor the weights."""
        return np.promote_types(X.dtype, self.coefs_[0].dtype)

    def _architecture(self) -> Architecture:
        sizes = (len(self.coefs_[0]), *(len(biases) for biases in self.intercepts_))
        return Architecture(sizes, Activation[self.activation.upper()], Activation[self.out_activation_.upper()])

    def _parameters(self, dtype: Any, *, training: bool = False) -> Array:
        layers = list(zip(self.coefs_, self.intercepts_, strict=True))
        if training:
            layers[-1] = layers[-1][0] / self._unit, (layers[-1][1] - self._offset) / self._unit
        return np.concatenate([part.ravel() for layer in layers for part in layer], dtype=dtype)

    def _set_layers(self, sizes: tuple[int, ...], parameters: Array) -> None:
        """From parameters in the training targets' units."""
        layers = split_layers(sizes, parameters.copy())
        if self._wide_output:
            layers[-1] = layers[-1].astype(float)
        layers[-1] *= self._unit
        layers[-1][-1] += self._offset
        self.coefs_, self.intercepts_ = [layer[:-1] for layer in layers], [layer[-1] for layer in layers]
        self.n_layers_ = len(sizes)
        self.n_outputs_ = sizes[-1]

    def _adopt(self, coefs: Sequence[Data], intercepts: Sequence[Data]) -> Self:
        """Become the network with these weights."""
        weights = [as_matrix(part, "coefs") for part in coefs]
        biases = [as_matrix(np.reshape(part, (1, -1)), "intercepts") for part in intercepts]
        sizes = (len(weights[0]) if weights else 0, *(part.size for part in biases))
        if not weights or [part.shape for part in weights] != list(pairwise(sizes)):
            raise ValueError(
                "Each of coefs must have shape (inputs, outputs), with a bias for each output and the next layer's "
                f"inputs to match; got {[part.shape for part in weights]} and {list(sizes[1:])} biases."
            )
        parts = [part.ravel() for layer in zip(weights, biases, strict=True) for part in layer]
        self._set_layers(sizes, np.concatenate(parts))
        self.hidden_layer_sizes = sizes[1:-1]
        self.n_features_in_ = sizes[0]
        self._clear_history()
        return self

    def _clear_history(self) -> None:
        self.loss_curve_: list[float] = []
        self.validation_scores_: list[float] | None = None
        self.best_validation_score_: float | None = None
        self.best_loss_: float | None = None
        self.t_ = self.n_iter_ = 0
        self._state: TrainingState | None = None  # the optimiser's, for partial_fit

    def _initialise(self, X: Matrix, outputs: int, random: np.random.RandomState) -> tuple[tuple[int, ...], Array]:
        """Uniform Xavier initialisation (Glorot and Bengio, 2010)."""
        sizes = (X.shape[1], *map(int, np.ravel(self.hidden_layer_sizes)), outputs)
        gain = 2 if self.activation == "logistic" else 6
        layers = [random.uniform(-1, 1, (a + 1) * b) * np.sqrt(gain / (a + b)) for a, b in pairwise(sizes)]
        self._clear_history()
        return sizes, np.concatenate(layers, dtype=X.dtype)

    def _train(self, X: Matrix, Y: Array, weights: Array | None, outputs: int, *, one_epoch: bool) -> None:
        if self.solver == "lbfgs" and self.dropout:
            raise ValueError("dropout needs solver='adam' or 'sgd': L-BFGS needs a cost that is not random.")
        if one_epoch and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        random = check_random_state(self.random_state)
        if hasattr(self, "coefs_"):
            sizes = self._architecture().sizes
            parameters = self._parameters(X.dtype, training=True)
            if sizes[1:] != (*np.ravel(self.hidden_layer_sizes), outputs):
                raise ValueError(f"Cannot resume: the fitted layers {sizes[1:]} do not match hidden_layer_sizes and y.")
            # The same seed must not give every call the same order of rows.
            random = np.random.RandomState([random.randint(2**31), self.t_ % 2**32])
        else:
            sizes, parameters = self._initialise(X, outputs, random)
        net = Architecture(sizes, Activation[self.activation.upper()], Activation[self.out_activation_.upper()])
        Y = np.ascontiguousarray(Y, X.dtype)

        if self.solver == "lbfgs":
            parameters, losses = self._train_lbfgs(X, Y, weights, net, parameters)
        else:
            adaptive = self.solver == "sgd" and self.learning_rate == "adaptive"
            patience = Patience(self.n_iter_no_change + 1, self.tol * self._tol_unit(Y, weights), adaptive)
            if self._stops_plainly:
                patience.tol = self.tol if self.early_stopping else self.tol / self._loss_unit()
            training = Training(X, Y, weights, net, parameters, self._optimizer(), patience)
            if one_epoch and self._state is not None:
                training.resume(self._state)
            losses = self._train_stochastic(training, random, one_epoch)
            parameters = training.parameters
            self._state = training.state()
        if not one_epoch and _has_constant_output(X, Y, net, parameters):
            warn(
                f"{type(self).__name__} gives every row the same output: its hidden units are dead or saturated, or "
                "the features too small. Lower the learning rate or alpha, or scale the features, for example with "
                "StandardScaler."
            )
        self._set_layers(sizes, parameters)
        self.loss_curve_ = self.loss_curve_ + [loss * self._loss_unit() for loss in losses]
        self.loss_ = self.loss_curve_[-1]
        self.n_iter_ = len(losses)
        self.best_loss_ = min(self.loss_curve_) if self.validation_scores_ is None else None

    def _plain_targets(self, y: Data, n: int, weights: Array | None) -> tuple[Array, Array | None, int]:
        """Y as the kernel takes it, the rows' weights, and the number of outputs. It sets ``out_activation_``."""
        raise NotImplementedError

    def _network_cost(
        self, X: Data, y: Data, sample_weight: Data
    ) -> tuple[Callable[[Array], tuple[float, Array]], int]:
        """The cost and gradient at any parameters, in float64, and how many parameters there are."""
        X = fit_features(self, X).astype(float, copy=False)
        Y, weights, outputs = self._plain_targets(y, X.shape[0], sample_weights(sample_weight, X.shape[0]))
        sizes, start = self._initialise(X, outputs, np.random.RandomState(0))
        net = Architecture(sizes, Activation[self.activation.upper()], Activation[self.out_activation_.upper()])
        Y = np.ascontiguousarray(Y, float)
        return lambda theta: kernels.backprop.loss_gradient(X, Y, weights, net, theta, self.alpha), len(start)

    def _train_lbfgs(
        self, X: Matrix, Y: Array, weights: Array | None, net: Architecture, start: Array
    ) -> tuple[Array, list[float]]:
        alpha = self._penalty()

        def objective(parameters: Array) -> tuple[float, Array]:
            loss, gradient = kernels.backprop.loss_gradient(X, Y, weights, net, parameters.astype(X.dtype), alpha)
            if not np.isfinite(loss):  # a trial step overflowed: a high, flat cost sends the line search back
                return 1e30, np.zeros(len(parameters))
            return loss, gradient.astype(float)

        found, losses = minimize(
            objective,
            start.astype(float),
            tol=self.tol,
            max_iter=self.max_iter,
            max_calls=self.max_fun,
            label=type(self).__name__,
            cure=CURE,
            verbose=self.verbose,
        )
        if losses[-1] >= 1e30:
            raise ValueError("The network's outputs overflow. Scale the features, for example with StandardScaler.")
        return found.astype(X.dtype), losses

    def _optimizer(self) -> Optimizer:
        adam = self.solver == "adam"
        return Optimizer(
            method=Method.ADAM if adam else Method.NESTEROV if self.nesterovs_momentum else Method.MOMENTUM,
            batch_size=200 if isinstance(self.batch_size, str) else int(self.batch_size),
            rate=self.learning_rate_init,
            alpha=self._penalty(),
            first_decay=self.beta_1 if adam else self.momentum,
            second_decay=self.beta_2,
            epsilon=self.epsilon,
            steps_taken=0,
            dropout=self.dropout,
            seed=0,
        )

    def _train_stochastic(self, training: Training, random: np.random.RandomState, one_epoch: bool) -> list[float]:
        X, Y, weights = training.X, training.Y, training.weights
        patience = training.patience
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        scores: list[float] = []
        best_parameters = training.parameters.copy() if self.early_stopping else training.parameters
        if self.early_stopping:
            classes = self._strata(Y[training.order])
            training.order, held = hold_out(training.order, self.validation_fraction, classes, random)
            if len(held) < 2:
                raise ValueError("The validation set is too small. Raise validation_fraction, or give more rows.")
            held_X, held_Y, held_weights = X[held], Y[held], None if weights is None else weights[held]

        def on_plateau() -> bool:
            may_go_on = not (one_epoch or self._stops_plainly)
            return may_go_on and _has_constant_output(X, Y, training.net, training.parameters)

        def epochs() -> Iterator[Step]:
            while True:
                if schedule == "invscaling":
                    training.set_rate(self.learning_rate_init / (self.t_ + 1) ** self.power_t)
                loss = training.epoch(random, self.shuffle)
                self.t_ += len(training.order)
                merit = -loss
                if self.early_stopping:
                    outputs = kernels.backprop.forward(held_X, training.net, training.parameters)
                    scores.append(self._validation_score(outputs, held_Y, held_weights))
                    if self._stops_plainly:
                        merit = scores[-1]
                    else:  # by the loss, since accuracy stands still while a rare class is being learnt
                        held_rows = held_X, held_Y, held_weights
                        merit = -kernels.backprop.loss_gradient(*held_rows, training.net, training.parameters, 0)[0]
                    if merit > patience.best:
                        best_parameters[:] = training.parameters
                training.set_rate(patience.next_rate(merit, training.optimizer.rate, on_plateau))
                yield Step(loss, one_epoch or patience.spent)

        losses = iterate(epochs(), max_iter=self.max_iter, label=type(self).__name__, verbose=self.verbose, cure=CURE)
        training.parameters = best_parameters
        self.validation_scores_ = (self.validation_scores_ or []) + scores if scores else None
        self.best_validation_score_ = max(scores, default=None)
        return losses

    def _outputs(self, X: Data, *, raw: bool = False) -> Array:
        """``raw`` stops before the output's activation."""
        X = known_features(self, X)
        net = self._architecture()
        net = net._replace(output=Activation.IDENTITY) if raw else net
        dtype = self._precision(X)
        if not (self._wide_output and dtype == np.float32):
            return _forward(X, net, self._parameters(dtype))
        # float32 holds the outputs well only in the units that they were trained in.
        sums = _forward(X, net._replace(output=Activation.IDENTITY), self._parameters(dtype, training=True))
        sums = sums.astype(float) * self._unit + self._offset
        return np.asarray(np.exp(sums) if net.output == Activation.EXP else sums)


def _has_constant_output(X: Matrix, Y: Array, net: Architecture, parameters: Array) -> bool:
    """Dead or saturated units, or tiny features, leave no slope, so that a plateau looks like a minimum."""
    sample = as_matrix(X[:: -(-len(Y) // PROBED_ROWS)])
    variation = np.sqrt(column_spread(sample, None).variance.sum())
    outputs = kernels.backprop.forward(sample, net._replace(output=Activation.IDENTITY), parameters)
    allowance = LEAST_VARIATION if variation < LEAST_VARIATION else 0
    return bool(variation > 0 and (outputs - outputs[0]).std(axis=0).max() <= allowance and np.ptp(Y, axis=0).any())


def _forward(X: Matrix, net: Architecture, parameters: Array) -> Array:
    """The outputs, in the parameters' precision. X is widened to it a block at a time."""
    if X.dtype == parameters.dtype:
        return kernels.backprop.forward(X, net, parameters)
    blocks = row_blocks(X.shape[0], X.size // X.shape[0])
    return np.concatenate([_forward(X[rows].astype(float), net, parameters) for rows in blocks])
