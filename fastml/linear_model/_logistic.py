"""Logistic and softmax regression."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, log_softmax

from fastml._base import rules
from fastml._base.chunks.reading import labelled, read_rows, rowwise
from fastml._base.chunks.sweep import Rows
from fastml._base.driver import Step, warn
from fastml._base.estimator import fitting
from fastml._base.models.callbacks import TakesCallbacks, Task
from fastml._base.models.linear import (
    PENALTY_FACTOR,
    LinearClassifier,
    TakesPenaltyFactors,
    linear_scores,
    padded_history,
)
from fastml._base.search.protocol import attempt
from fastml._base.stats.inference import FitStatistics, NoStatistics
from fastml._solvers.glm.chunked_objective import objective_of
from fastml._solvers.glm.likelihood import has_no_maximum, with_statistics
from fastml._solvers.glm.minimize import solve
from fastml._solvers.glm.newton import Fit
from fastml._solvers.glm.objective import BaseObjective, Penalty, Point
from fastml._types.arguments import Loss
from fastml._types.enums import Answer, Family, Link
from fastml._typing import Array, Data, Seed
from fastml.linear_model._base import SOLVER_RULES, SOLVERS, control_of
from fastml.linear_model._sharing import SPARED_SEPARATE, SharesPath, scores_together
from fastml.linear_model._summary import LogisticSummary
from fastml.linear_model._warm_start import check_warm_start, warm_start_of

BERNOULLI = Loss(Family.BERNOULLI, Link.LOGIT)
ONE_AGAINST_REST = NoStatistics("it is several models. Use multi_class='multinomial', or fit y == label.")
NO_STEPS = NoStatistics("with max_iter=0 it has not been fitted to the data.")
RATIOS = {"l1": 1.0, "l2": 0.0}  # the penalties that override l1_ratio
PENALTY = rules.one_of("auto", *RATIOS, "elasticnet") | rules.Rule(
    "scikit-learn's default", lambda value: isinstance(value, str) and value == "deprecated"
)


def penalty_of(C: float, l1_ratio: float) -> Penalty:
    return Penalty(l1_ratio / C, (1 - l1_ratio) / C)


class LogisticModel(TakesPenaltyFactors, LinearClassifier):
    _rules: ClassVar = SOLVER_RULES | {
        "solver": rules.one_of(*SOLVERS, "liblinear", "sag", "saga"),
        "intercept_scaling": rules.POSITIVE,
        "class_weight": rules.CLASS_WEIGHT,
        "multi_class": rules.one_of("multinomial", "ovr"),
        "max_iter": rules.integer(0),
        "penalty_factor": PENALTY_FACTOR,
    }
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Mapping[Any, float] | str | None
    multi_class: str
    solver: str
    _is_softmax = False  # even for two classes

    def _from_format_1(self, state: dict[str, Any]) -> None:
        super()._from_format_1(state)
        state["penalty"] = "auto"

    def _read(self, X: Data, y: Data, sample_weight: Data) -> Rows:
        return read_rows(self, X, y, sample_weight)

    def _joint_objective(self, X: Data, y: Data, sample_weight: Data) -> BaseObjective:
        self.classes_, rows = labelled(self._read(X, y, sample_weight), self.class_weight)
        binary = len(self.classes_) == 2 and not self._is_softmax
        loss = BERNOULLI if binary else Loss(Family.MULTINOMIAL, Link.LOGIT)
        k = 1 if binary else len(self.classes_)
        scaling = self.intercept_scaling if self.solver == "liblinear" and self.fit_intercept else None
        return objective_of(rows, loss, bool(self.fit_intercept), k, scaling)

    def _objectives(self, joint: BaseObjective) -> list[BaseObjective]:
        if joint.outputs == 1 or self.multi_class != "ovr":
            return [joint]
        return [joint.against_rest(label, BERNOULLI) for label in range(joint.outputs)]

    def _coefficients(self, objectives: list[BaseObjective], fits: list[Fit], penalty: Penalty) -> Array:
        W = np.vstack([objective.to_raw(fit.W) for objective, fit in zip(objectives, fits, strict=True)])
        if objectives[0].outputs > 1:  # a softmax ignores what its classes share, unless a penalty has settled that
            l1, l2 = objectives[0].strengths(penalty)
            W -= W.mean(axis=0) * (l1 + l2 == 0)
        return W

    @staticmethod
    def _watch(
        task: Task, objectives: list[BaseObjective], steps: Iterator[Step], coefficients: Callable[[], Array]
    ) -> Iterator[Step]:
        """One class against the rest is no whole model, so callbacks get none until the end."""

        def attributes() -> dict[str, Any]:
            W = objectives[0].to_raw(coefficients())
            return {"coef_": W[:, :-1].copy(), "intercept_": W[:, -1].copy()}

        return task.watch(steps, attributes if len(objectives) == 1 else None)

    def _train(
        self,
        objectives: list[BaseObjective],
        penalty: Penalty,
        starts: Sequence[Array | Point] | None,
        task: Task | None = None,
    ) -> list[Fit]:
        control = control_of(self)
        if task is not None:
            control = control._replace(watcher=partial(self._watch, task, objectives))
        fits = [
            solve(objective, penalty, control, starts[index] if starts else None)
            for index, objective in enumerate(objectives)
        ]
        self._keep(self._coefficients(objectives, fits, penalty), objectives[0].layout.dtype)
        self.history_ = padded_history([fit.history for fit in fits])
        self.solver_ = fits[0].route
        return fits

    @rowwise
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of ``predict_proba``, accurate even where that underflows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            likelier = -np.log1p(np.exp(-abs(scores)))  # the other class's is less by the score's size
            return np.column_stack([likelier - np.maximum(scores, 0), likelier + np.minimum(scores, 0)])
        return np.asarray(log_softmax(log_expit(scores) if self.multi_class == "ovr" else scores, axis=1))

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
        if self.multi_class == "ovr" and len(getattr(self, "classes_", ())) > 2:
            return np.asarray(np.exp(self.predict_log_proba(X)))
        return linear_scores(self, X, narrow=True, answer=Answer.PROBABILITIES)


class LogisticRegression(LogisticSummary, TakesCallbacks, SharesPath, LogisticModel):
    """Logistic regression, or for several classes softmax regression. It reaches the optimum on unscaled columns.

    It minimises the summed log loss plus ``(l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2) / C``.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet"} or None, default="auto"
        "auto" and "elasticnet" follow ``l1_ratio``. "l2" and "l1" override it, and None overrides ``C`` too.
    C : float, default=1.0
        ``np.inf`` for no penalty, which ``summary`` needs. Separable classes then give a warning.
    l1_ratio : float or None, default=0.0
        0 or None for an L2 penalty, 1 for L1, and between them the elastic net.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives every class the same total.
    multi_class : {"multinomial", "ovr"}, default="multinomial"
        For more than two classes: one softmax model, or one binary model for each class against the rest.
    solver : {"auto", "newton", "newton-cg", "lbfgs", "bfgs", "cg", "gd"}, default="auto"
        "auto" is Newton's method: with a factorised Hessian where that is cheap ("newton", also known as
        "newton-cholesky"), and otherwise with conjugate gradients ("newton-cg"). Only these handle an L1 penalty. "gd"
        is plain batch gradient descent from zero, on the columns as they are. "sag" and "saga" mean "auto"; so does
        "liblinear", but it also penalises the intercept over ``intercept_scaling``.
    learning_rate : float, default=0.01
        For "gd", the factor on the gradient of the mean cost.
    tol : float, default=1e-4
        Stop when half the squared Newton decrement is below ``tol ** 2`` of the cost
        (``tol / 10`` for "newton-cg"), after taking that step.
    max_iter : int, default=100
    intercept_scaling : float, default=1
    verbose : int, default=0
        Show a progress bar.
    dual, n_jobs, random_state
        Have no effect.
    warm_start : bool, default=False
        Start from ``coef_``, which may be set by hand.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Attributes
    ----------
    n_iter_ : ndarray of shape (1,), or (n_classes,) for "ovr"
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    solver_ : str
        The method that ran.
    history_ : ndarray
        The cost per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from fastml.linear_model import LogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)  # its columns' scales differ by 100,000
    >>> round(LogisticRegression().fit(X, y).score(X, y), 3)
    0.958
    """

    _rules: ClassVar = LogisticModel._rules | {
        "C": rules.POSITIVE | rules.INFINITY,
        "penalty": PENALTY | rules.NONE,
        "l1_ratio": rules.SHARE | rules.NONE,
        "warm_start": rules.FLAG,
    }
    _data_parameters = ("fit_intercept", "intercept_scaling", "class_weight", "multi_class", "solver")

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        n_jobs: int | None = None,
        multi_class: str = "multinomial",
        learning_rate: float = 0.01,
        warm_start: bool = False,
        penalty_factor: Data = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.multi_class = multi_class
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.penalty_factor = penalty_factor

    def _problem(self, X: Data, y: Data, sample_weight: Data) -> tuple[BaseObjective, Penalty]:
        objective, *others = self._objectives(self._joint_objective(X, y, sample_weight))
        if others:
            raise ValueError("One against the rest has a cost for each class. Ask for one, with y == label.")
        return objective, self._penalty(objective)

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        start = warm_start_of(self)
        joint = self._joint_objective(X, y, sample_weight)
        check_warm_start(start, joint.outputs, self.n_features_in_)
        objectives = self._objectives(joint)
        fit = partial(self._fit_objectives, objectives, None if start is None else np.split(start, len(objectives)))
        if self._has_callbacks:
            self._as_task(fit, self.max_iter * len(objectives), X, y, sample_weight=sample_weight)
        else:
            fit()
        return self

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        if any(model._has_callbacks for model in models):
            return [attempt(model.fit, X, y, **params) for model in models]
        return super()._fit_together(models, X, y, **params)

    def _fit_from(self, earlier: Self, X: Data, y: Data, **params: Any) -> Self:
        return self.fit(X, y, **params) if self._has_callbacks else super()._fit_from(earlier, X, y, **params)

    def _fits_further(self, X: Data) -> bool:
        return not self._has_callbacks and super()._fits_further(X)

    def _read_objectives(self, X: Data, y: Data, sample_weight: Data = None) -> list[BaseObjective]:
        return self._objectives(self._joint_objective(X, y, sample_weight))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio between 0 and 1; got None.")

    def _conflict(self) -> str | None:
        """The parameter that was set and that ``penalty`` overrides, if any."""
        if self.penalty is None and self.C not in (1, np.inf):
            return f"C={self.C}"
        if self.penalty in RATIOS and self.l1_ratio and self.l1_ratio != RATIOS[self.penalty]:
            return f"l1_ratio={self.l1_ratio}"
        return None

    def _uniform_penalty(self) -> Penalty:
        return Penalty() if self.penalty is None else penalty_of(self.C, RATIOS.get(self.penalty, self.l1_ratio or 0))

    def _penalty(self, objective: BaseObjective) -> Penalty:
        return self._uniform_penalty().with_factors(self._factors())

    def _fit_objectives(
        self, objectives: list[BaseObjective], starts: Sequence[Array | Point] | None, task: Task | None = None
    ) -> list[Fit]:
        if conflict := self._conflict():
            warn(f"penalty={self.penalty!r} overrides {conflict}, which has no effect.", UserWarning)
        penalty = self._penalty(objectives[0])
        fits = self._train(objectives, penalty, starts, task)
        self.n_iter_ = np.array([len(fit.history) for fit in fits], np.int32)
        self._keep_evidence(objectives, penalty, fits)
        return fits

    def _keep_evidence(self, objectives: list[BaseObjective], penalty: Penalty, fits: list[Fit]) -> None:
        if not self.max_iter:
            self._evidence = NO_STEPS.to_state()
            return
        statistics: FitStatistics | NoStatistics = ONE_AGAINST_REST
        if len(fits) == 1:
            refined, statistics = with_statistics(objectives[0], penalty, fits[0])
            if refined.W is not fits[0].W:
                self._keep(self._coefficients(objectives, [refined], penalty), objectives[0].layout.dtype)
            fits = [refined]
        self._evidence = statistics.to_state()
        if not any(penalty) and any(map(has_no_maximum, objectives, fits)):
            warn(
                "The classes are separable, at least in part, so without a penalty the likelihood has no maximum and "
                "the coefficients grow without bound. Use a finite C."
            )
        if penalty.spares_some and any(fit.runaway for fit in fits):
            warn(SPARED_SEPARATE)

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        classes = models[0].classes_
        is_binary = models[0].coef_.shape[0] == 1
        if len(models) > 1 and all(np.array_equal(model.classes_, classes) for model in models):
            each = scores_together(models, X, narrow=method != "predict")
            if method == "decision_function":
                return each
            if method == "predict":
                return (classes.take(scores > 0 if is_binary else scores.argmax(axis=1)) for scores in each)
        return super()._answer_together(models, method, X)
