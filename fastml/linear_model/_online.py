"""What the models that learn one row at a time share: the schedule, the epochs and when to stop."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import Step, iterate
from fastml._base.estimator import Estimator
from fastml._base.patience import Patience, hold_out
from fastml._typing import Array, Matrix, Seed
from fastml.reference.online import Aggression, RowLoss, Settings

LOSSES = [loss.name.lower() for loss in RowLoss]
AGGRESSION = {"pa1": Aggression.CAPPED, "pa2": Aggression.SOFT}
CURE = "Raise max_iter, or scale the features, for example with StandardScaler."


class OnlineModel(Estimator):
    _rules: ClassVar = {
        "penalty": rules.NONE | rules.one_of("l2", "l1", "elasticnet"),
        "l1_ratio": rules.SHARE,
        "tol": rules.NONE | rules.NON_NEGATIVE,
        "learning_rate": rules.one_of("optimal", "constant", "invscaling", "adaptive", *AGGRESSION),
        "eta0": rules.POSITIVE,
        "power_t": rules.REAL,
        "validation_fraction": rules.FRACTION,
        "average": rules.FLAG | rules.integer(0),
        "verbose": rules.VERBOSE,
        "random_state": rules.SEED,
        **dict.fromkeys(["alpha", "epsilon"], rules.NON_NEGATIVE),
        **dict.fromkeys(["max_iter", "n_iter_no_change"], rules.integer(1)),
        **dict.fromkeys(["fit_intercept", "shuffle", "early_stopping", "warm_start"], rules.FLAG),
    }
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    verbose: int
    epsilon: float
    random_state: Seed
    learning_rate: str
    eta0: float
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: bool | int
    _state: Array  # (outputs, 3, d + 1), as the kernel has it
    t_: float

    def _begin(self, outputs: int, start: Array | None) -> None:
        self._state, self.t_, self._averaged = np.zeros((outputs, 3, self.n_features_in_ + 1)), 1.0, 0.0
        if start is not None:
            if start.shape != self._state[:, 0].shape:
                raise ValueError("The coefficients to start from do not match the columns and classes.")
            self._state[:, 0] = start

    def _start(self, coef_init: Any, intercept_init: Any) -> Array | None:
        if self.warm_start and coef_init is None:
            coef_init = getattr(self, "coef_", None)
            intercept_init = getattr(self, "intercept_", None) if intercept_init is None else intercept_init
        if coef_init is None:
            return None
        coefficients = np.atleast_2d(coef_init)
        return np.column_stack(
            [coefficients, np.resize(0 if intercept_init is None else intercept_init, len(coefficients))]
        )

    def _settings(self) -> Settings:
        loss, aggression = RowLoss[self.loss.upper()], AGGRESSION.get(self.learning_rate, Aggression.NONE)
        if aggression and loss not in (RowLoss.HINGE, RowLoss.EPSILON_INSENSITIVE):
            raise ValueError("The passive-aggressive steps need loss='hinge' or 'epsilon_insensitive'.")
        rate, delay, power = self.eta0, 0.0, self.power_t if self.learning_rate == "invscaling" else 0
        if self.learning_rate == "optimal":  # Bottou's start, for weights of a typical size alpha ** -1/4
            if not self.alpha:
                raise ValueError("learning_rate='optimal' needs alpha > 0.")
            rate, delay, power = 1 / self.alpha, self.alpha**-0.75 - 1, 1
        strength, ratio = self.alpha * bool(self.penalty), {"l1": 1, "l2": 0}.get(self.penalty or "", self.l1_ratio)
        penalties, average_from = (strength * ratio, strength * (1 - ratio)), float(self.average) or np.inf
        return Settings(
            loss, self.epsilon, *penalties, self.fit_intercept, rate, delay, power, 0, average_from, aggression
        )

    def _coefficients(self) -> Array:
        return self._state[:, 1] / self._averaged if self._averaged else self._state[:, 0]

    def _learn(
        self,
        X: Matrix,
        y: Array,
        weights: Array | None,
        *,
        boosts: Array | None,
        score: Callable[[Array, Array, Array | None], float] | None,
        unit: float = 1,
        ceiling: float = np.inf,
    ) -> Array:
        """Returns the coefficients. A classifier has ``boosts``; without a ``score``, this is one epoch of a stream.

        ``tol`` is in units of ``unit``, and a mean loss above ``ceiling`` has diverged.
        """
        settings, self._state = self._settings(), self._state.copy()
        random = np.random.default_rng([check_random_state(self.random_state).randint(2**31), int(self.t_)])
        order, k = np.arange(len(y)) if weights is None else np.flatnonzero(weights), len(self._state)
        labels = None if boosts is None else np.arange(k, dtype=float) + (k == 1)
        held = None
        if self.early_stopping:
            if score is None:
                raise ValueError("partial_fit does not support early_stopping=True.")
            classes = None if boosts is None else y[order]
            order, held = hold_out(order, self.validation_fraction, classes, int(random.integers(2**31)))
        weight = float(len(order) if weights is None else weights[order].sum())

        def epochs() -> Iterator[Step]:
            nonlocal settings
            patience = Patience(self.n_iter_no_change, self.tol, self.learning_rate == "adaptive")
            while True:
                if self.shuffle:
                    random.shuffle(order)
                settings, shares = settings._replace(time=self.t_), np.ones(k) if boosts is None else boosts
                losses = kernels.online.epoch(
                    X, y, weights, order, labels, shares, self._state, settings, np.zeros(1, X.dtype)
                )
                self._averaged += max(0, self.t_ + len(order) - max(self.t_, settings.average_from))
                self.t_ += len(order)
                loss, w = losses.mean() / weight, self._state[:, 0, :-1]
                if not (np.isfinite(self._state).all() and loss < ceiling):
                    raise ValueError(
                        f"{type(self).__name__} diverged. Lower eta0, or scale the features, as StandardScaler does."
                    )
                cost = loss + (settings.l1 * abs(w) + settings.l2 / 2 * w**2).sum() / k
                merit = -cost / unit
                if held is not None and score is not None:
                    W = self._coefficients()
                    merit = score(X[held] @ W[:, :-1].T + W[:, -1], y[held], None if weights is None else weights[held])
                settings = settings._replace(rate=patience.next_rate(merit, settings.rate))
                yield Step(cost, score is None or patience.spent)

        cure = None if self.tol is None else CURE
        history = iterate(epochs(), max_iter=self.max_iter, label=type(self).__name__, verbose=self.verbose, cure=cure)
        self.history_, self.n_iter_ = np.array(history), len(history)
        return self._coefficients()
