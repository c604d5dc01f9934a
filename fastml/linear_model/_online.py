"""What the models that learn one row at a time share: the schedule, the epochs and when to stop."""

from collections import deque
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import Step, iterate, warn
from fastml._base.estimator import Estimator
from fastml._base.input.features import as_matrix, to_dense
from fastml._base.patience import Patience, hold_out
from fastml._base.stats.moments import require_representable
from fastml._types.arguments import OnlineSettings
from fastml._types.enums import Aggression, RowLoss
from fastml._typing import Array, Data, Seed
from fastml.linear_model._online_problem import CURVATURES, STRIDES, OnlineProblem, penalties

LOSSES = [loss.name.lower() for loss in RowLoss]
AGGRESSION = {"pa1": Aggression.CAPPED, "pa2": Aggression.SOFT}
CURE = "Raise max_iter, or scale the features, for example with StandardScaler."
OVERSHOOT = 2  # times the loss of predicting zero: an epoch that does worse has taken steps that were too long
EXPLOSION = 1e8  # likewise, for one that has diverged
LONG_SHUFFLES = range(1500, 2**32)  # rows, for which the kernel saves more than its call costs
LONG_STREAM = 1e6  # steps, after which a falling rate must have become stable


class OnlineModel(Estimator):
    _rules: ClassVar = {
        "penalty": rules.NONE | rules.one_of("l2", "l1", "elasticnet"),
        "l1_ratio": rules.NONE | rules.SHARE,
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
    l1_ratio: float | None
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
    _stops_plainly = False  # by ``tol`` as it is given, at any stall, early by the score, and never for long steps

    def _begin(self, outputs: int, coef: Data = None, intercept: Data = None) -> None:
        self._state = np.zeros((outputs, 3, self.n_features_in_ + 1))
        self.t_ = 1.0
        self._averaged = 0.0
        if coef is not None:
            self._state[:, 0, :-1] = _starting_values(coef, (outputs, self.n_features_in_), "coef_init")
        if intercept is not None:
            self._state[:, 0, -1:] = _starting_values(np.reshape(intercept, (-1, 1)), (outputs, 1), "intercept_init")

    def _start(self, coef_init: Data, intercept_init: Data) -> tuple[Data, Data]:
        if self.warm_start and coef_init is None:
            coef_init = getattr(self, "coef_", None)
        if self.warm_start and intercept_init is None and self.fit_intercept:
            intercept_init = getattr(self, "intercept_", None)
        return coef_init, intercept_init

    def _settings(self) -> OnlineSettings:
        loss = RowLoss[self.loss.upper()]
        aggression = AGGRESSION.get(self.learning_rate, Aggression.NONE)
        if aggression and loss not in (RowLoss.HINGE, RowLoss.EPSILON_INSENSITIVE):
            raise ValueError("The passive-aggressive steps need loss='hinge' or 'epsilon_insensitive'.")
        rate = self.eta0
        delay = 0.0
        power = self.power_t if self.learning_rate == "invscaling" else 0
        if self.learning_rate == "optimal":  # Bottou's start, for weights of a typical size alpha ** -1/4
            if not self.alpha:
                raise ValueError("learning_rate='optimal' needs alpha > 0.")
            rate, delay, power = 1 / self.alpha, self.alpha**-0.75 - 1, 1
        strength = self.alpha * bool(self.penalty)
        ratio = self.l1_ratio if self.penalty == "elasticnet" else float(self.penalty == "l1")
        if ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio between 0 and 1; got None.")
        strengths = (strength * ratio, strength * (1 - ratio))
        average_from = float(self.average) or np.inf
        # The optimal schedule starts from a rate that ignores X, and that a quadratic loss seldom bears.
        curvature = CURVATURES.get(loss, 0) if self.learning_rate == "optimal" else 0
        schedule = rate, delay, power, 0, average_from
        return OnlineSettings(loss, self.epsilon, *strengths, self.fit_intercept, *schedule, aggression, curvature)

    def _coefficients(self) -> Array:
        return self._state[:, 1] / self._averaged if self._averaged else self._state[:, 0]

    def _epoch(self, problem: OnlineProblem, order: Array, settings: OnlineSettings, zero_loss: float) -> Array:
        """One pass; taken again, with steps that stop at each row's minimum, if it overshot. Returns the losses."""
        settings = settings._replace(time=self.t_)
        curvature = CURVATURES.get(settings.loss, 0)
        may_overshoot = curvature > settings.curvature
        state = self._state.copy() if may_overshoot else self._state
        losses = problem.epoch(order, state, settings)
        unstable = False
        if may_overshoot and not losses.max() <= OVERSHOOT * zero_loss:
            if problem.boosts is None and not (self._stops_plainly or losses.max() <= EXPLOSION * zero_loss):
                last_step = self.t_ + max(self.max_iter * len(order), LONG_STREAM)
                unstable = curvature * problem.score_change(order, settings, last_step) > 2
            state = self._state.copy()
            losses = problem.epoch(order, state, settings._replace(curvature=curvature))
        finite = kernels.columns.all_finite(state.ravel()) and kernels.columns.all_finite(losses)
        if (unstable and self.learning_rate != "adaptive") or not finite:
            raise ValueError(
                f"{type(self).__name__} diverged. Lower eta0, or scale the features, as StandardScaler does."
            )
        self._state = state
        if self.average:
            self._averaged += max(0, self.t_ + len(order) - max(self.t_, settings.average_from))
        self.t_ += len(order)
        return losses

    def _learn(self, problem: OnlineProblem, *, stream: bool, unit: float, zero_loss: float) -> Array:
        """Returns the coefficients. ``tol`` is in units of ``unit``, and predicting zero loses ``zero_loss``."""
        settings = self._settings()
        random = np.random.default_rng([check_random_state(self.random_state).randint(2**31), int(self.t_)])
        self._state = self._state.copy()  # so that a failure leaves the model's own as it was
        scored_rows = np.arange(len(problem.y)) if problem.weights is None else np.flatnonzero(problem.weights)
        order = scored_rows.copy()
        if self.early_stopping:
            if stream:
                raise ValueError("partial_fit does not support early_stopping=True.")
            classes = None if problem.boosts is None else problem.y[order]
            order, scored_rows = hold_out(order, self.validation_fraction, classes, int(random.integers(2**31)))
        mean_weight = problem.mean_weight(order)
        stops = self.tol is not None and not stream
        if stops and settings.loss == RowLoss.PERCEPTRON:  # without a margin, the steps set the size of the loss
            unit *= min(1, problem.score_change(order, settings, self.t_))
        tol = (self.tol or 0) * (1 if self._stops_plainly else unit * mean_weight)
        patience = Patience(self.n_iter_no_change, tol if stops else None, self.learning_rate == "adaptive")
        trajectory = deque([self._state[:, 0].copy()], patience.limit + 1)
        last_step = self.t_ + self.max_iter * len(order)

        def unfinished() -> bool:
            """Whether the stall comes from steps that are still too long or too short, and not from the optimum."""
            if self._stops_plainly:
                return False
            gain = patience.limit * tol  # what may be left at the end: as much as a stall forgoes
            if problem.is_annealing(order, settings._replace(time=self.t_), last_step, -np.mean(patience.best), gain):
                return True
            if settings.loss == RowLoss.PERCEPTRON or settings.aggression:  # their steps follow no cost downhill
                # All steps together may still move the scores less than one step moves the intercept.
                intercept_dominates = settings.intercept and 0 < problem.spread.variance.sum() * last_step < 1
                stride = np.inf if intercept_dominates else None
            else:
                terms = settings._replace(l1=0, l2=0) if self.early_stopping else settings
                stride = problem.stride_to_gain(gain, scored_rows, np.array(trajectory), terms)
            if stride is None:
                return False
            if stride / STRIDES[0] * patience.limit <= self.max_iter:  # the stride before it fell short
                return True
            warn(
                f"{type(self).__name__} stopped short of the optimum: its steps are too small to get there within "
                f"max_iter={self.max_iter} epochs. Scale the features, as StandardScaler does, or raise eta0."
            )
            patience.adaptive = False
            return False

        def merit(costs: Array) -> Array:
            if not self.early_stopping:
                return -costs
            if self._stops_plainly:
                return problem.scores(scored_rows, self._coefficients())
            return -problem.losses(scored_rows, self._coefficients(), settings)

        def epochs() -> Iterator[Step]:
            nonlocal settings
            while True:
                if self.shuffle:
                    shuffle(order, random)
                costs = self._epoch(problem, order, settings, zero_loss * mean_weight)
                costs += penalties(self._state[:, 0], settings)
                if stops:
                    trajectory.append(self._state[:, 0].copy())
                    if (rate := patience.next_rate(merit(costs), settings.rate, unfinished)) != settings.rate:
                        settings = settings._replace(rate=rate)
                yield Step(float(costs.sum()) / len(costs) / mean_weight, stream or patience.spent)

        cure = CURE if stops else None
        history = iterate(epochs(), max_iter=self.max_iter, label=type(self).__name__, verbose=self.verbose, cure=cure)
        if not self._state[:, 0, :-1].any():  # a step that stops at its row's minimum is 0 if the row's norm overflows
            require_representable(problem.spread.variance, float)
        self.history_ = np.array(history)
        self.n_iter_ = len(history)
        return self._coefficients()


def shuffle(order: Array, random: np.random.Generator) -> None:
    """As ``random.shuffle`` does, in half the time. Each open place but the first needs a draw, so none is wasted."""
    while len(order) in LONG_SHUFFLES:
        order = order[: kernels.online.swap_down(order, random.integers(2**32, size=len(order) - 1, dtype=np.uint32))]
    random.shuffle(order)


def _starting_values(values: Data, shape: tuple[int, int], name: str) -> Array:
    array = np.asarray(as_matrix(np.atleast_2d(to_dense(values) if hasattr(values, "toarray") else values), name))
    if array.shape != shape:
        raise ValueError(
            f"The values to start from do not match the columns and classes: {name} needs {shape[1]} for each of "
            f"{shape[0]} outputs, and has {array.shape[1]} for each of {len(array)}."
        )
    return array
