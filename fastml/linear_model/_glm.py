"""Generalised linear models."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise, with_targets
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.driver import warn
from fastml._base.estimator import fitting
from fastml._base.input.columns import take_columns
from fastml._base.input.features import summed_features
from fastml._base.input.targets import per_row, sample_weights
from fastml._base.models.linear import PENALTY_FACTOR, LinearModel, TakesPenaltyFactors, affine_scores, all_single
from fastml._base.models.scoring import Regressor, summed
from fastml._base.stats.inference import FitStatistics
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.chunked_objective import objective_of
from fastml._solvers.glm.families import half_deviance, inverse_link, negative_binomial, out_of_range
from fastml._solvers.glm.likelihood import has_no_maximum, with_limiting_statistics, with_statistics
from fastml._solvers.glm.minimize import TEXTBOOK_SOLVERS, solve
from fastml._solvers.glm.newton import Control, Fit
from fastml._solvers.glm.objective import BaseObjective, Penalty, Point
from fastml._solvers.inference.limit import empty_levels
from fastml._solvers.inference.overdispersion import fit_overdispersion, overdispersion_error
from fastml._types.arguments import Loss
from fastml._types.enums import Answer, Family, Link
from fastml._typing import Array, Data
from fastml.linear_model._base import SOLVER_RULES, control_of
from fastml.linear_model._sharing import SPARED_SEPARATE, SharesPath, scores_together
from fastml.linear_model._summary import GeneralizedSummary
from fastml.linear_model._warm_start import check_warm_start, warm_start_of

POWERS = {"gaussian": 0, "poisson": 1, "gamma": 2}
POWER = rules.number("a number <= 0 or >= 1", lambda power: power <= 0 or power >= 1)
SHARED_RULES = {name: rule for name, rule in SOLVER_RULES.items() if name != "learning_rate"}
SHARED_RULES |= {"alpha": rules.NON_NEGATIVE, "warm_start": rules.FLAG, "penalty_factor": PENALTY_FACTOR}
SHARED_RULES |= {"weight_type": rules.one_of("frequency", "variance")}
NULL_MODEL = Control("The null model", tol=1e-6, max_iter=100, solver="newton")


def _check_range(y: Array, loss: Loss) -> None:
    wrong = out_of_range(y, loss)
    if wrong.any():
        is_positive = loss.family == Family.TWEEDIE and loss.shape >= 2
        wanted = "between 0 and 1" if loss.family == Family.BERNOULLI else "> 0" if is_positive else ">= 0"
        raise ValueError(f"This family needs every y {wanted}, but row {wrong.argmax()} has {y[wrong.argmax()]:g}.")


def _with_targets_in_range(chunk: Chunk, loss: Loss) -> Chunk:
    """A row without weight takes the target and offset of one with weight, so that its own can do no harm."""
    chunk = with_targets(chunk, False)
    if chunk.weights is not None and not chunk.weights.all():
        present = chunk.weights > 0
        _check_range(np.where(present, chunk.y, 1), loss)
        rows = np.where(present, np.arange(len(present)), present.argmax())
        return chunk._replace(y=chunk.y[rows], offset=None if chunk.offset is None else chunk.offset[rows])
    _check_range(chunk.y, loss)
    return chunk


def _without_columns(chunk: Chunk) -> Chunk:
    return chunk._replace(X=np.zeros((len(chunk.y), 1), chunk.X.dtype))


class GeneralizedLinearModel(GeneralizedSummary, SharesPath, TakesPenaltyFactors, Regressor, LinearModel):
    """A model in which a link function of y's mean is linear in X.

    It minimises half the mean deviance plus ``alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)``.

    Parameters
    ----------
    family : {"gaussian", "bernoulli", "poisson", "negative_binomial", "gamma", "tweedie"}, default="gaussian"
        For "bernoulli", y may be a share of successes, with the number of trials as its weight.
    link : {"auto", "identity", "log", "inverse", "logit"}, default="auto"
        "auto" is the identity for Gaussian, the logit for Bernoulli (its only link), and otherwise the log
        (the negative binomial's only link).
    power : float, default=1.5
        For "tweedie": the variance is the mean to this power.
    overdispersion : float, optional
        For "negative_binomial": the variance is ``mean + overdispersion * mean ** 2``. By default it is estimated, by
        maximum likelihood.
    weight_type : {"frequency", "variance"}, default="frequency"
        What a ``sample_weight`` of w says: that the row stands for w alike, or that its y is an average of w values,
        with 1 / w of their variance. It changes the summary and an estimated overdispersion, and nothing else.
    alpha : float, default=0.0
    l1_ratio : float, default=0.0
    fit_intercept : bool, default=True
    solver : {"auto", "newton", "newton-cg", "lbfgs", "bfgs", "cg", "gd"}, default="auto"
        "auto" is Newton's method: with a factorised Hessian where that is cheap ("newton", also known as
        "newton-cholesky"), and otherwise with conjugate gradients ("newton-cg"). Only these handle an L1 penalty. "gd"
        is plain batch gradient descent, on the columns as they are.
    learning_rate : float, default=0.01
        For "gd", the factor on the gradient of the mean cost.
    max_iter : int, default=100
    tol : float, default=1e-4
        Stop when half the squared Newton decrement is below ``tol ** 2`` of the cost
        (``tol / 10`` for "newton-cg"), after taking that step.
    warm_start : bool, default=False
        Start from ``coef_``, which may be set by hand.
    verbose : int, default=0
        Show a progress bar.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    overdispersion_ : float
        For "negative_binomial". It is 0 if the counts vary no more than Poisson's, whose fit this then is.
    n_iter_ : int
    solver_ : str
        The method that ran.
    history_ : ndarray
        The cost per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    Two claims in four years without an alarm, and one in ten years with one:

    >>> import numpy as np
    >>> from fastml.linear_model import GeneralizedLinearModel
    >>> model = GeneralizedLinearModel("poisson").fit([[0], [1]], [2, 1], offset=np.log([4, 10]))
    >>> model.predict([[0], [1]]).round(6)
    array([0.5, 0.1])
    """

    _rules: ClassVar = SHARED_RULES | {
        "family": rules.one_of(*POWERS, "bernoulli", "negative_binomial", "tweedie"),
        "link": rules.one_of("auto", "identity", "log", "inverse", "logit"),
        "power": POWER,
        "overdispersion": rules.NONE | rules.NON_NEGATIVE,
        "l1_ratio": rules.SHARE,
        "learning_rate": rules.POSITIVE,
    }
    _data_parameters = ("family", "link", "power", "overdispersion", "fit_intercept", "solver")
    # What the forms with fewer parameters have.
    link = "auto"
    l1_ratio = 0.0
    learning_rate = 0.01
    power = 1.5
    overdispersion: float | None = None
    coef_: Array
    intercept_: Any

    def __init__(
        self,
        family: str = "gaussian",
        *,
        link: str = "auto",
        power: float = 1.5,
        overdispersion: float | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        weight_type: str = "frequency",
        learning_rate: float = 0.01,
        penalty_factor: Data = None,
    ) -> None:
        self.family = family
        self.link = link
        self.power = power
        self.overdispersion = overdispersion
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.weight_type = weight_type
        self.learning_rate = learning_rate
        self.penalty_factor = penalty_factor

    def _from_format_1(self, state: dict[str, Any]) -> None:
        super()._from_format_1(state)
        state["weight_type"] = "frequency"
        if "family" in state:
            state["overdispersion"] = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family in ("poisson", "negative_binomial", "gamma") or (
            self.family == "tweedie" and self.power != 0
        )
        return tags

    @property
    def _estimates_overdispersion(self) -> bool:
        return self.family == "negative_binomial" and self.overdispersion is None

    def _loss(self) -> Loss:
        """An overdispersion that is yet to be estimated starts from 0."""
        if self.family == "negative_binomial":
            if self.link not in ("auto", "log"):
                raise ValueError(f"link={self.link!r} does not suit family='negative_binomial', whose link is the log.")
            given = self.overdispersion
            return negative_binomial(getattr(self, "overdispersion_", 0) if given is None else given)
        if (self.family == "bernoulli") != (self.link == "logit") and self.link != "auto":
            raise ValueError(f"link={self.link!r} does not suit family={self.family!r}: the logit is Bernoulli's link.")
        if self.family == "bernoulli":
            return Loss(Family.BERNOULLI, Link.LOGIT)
        power = POWERS.get(self.family, self.power)
        usual = Link.LOG if power > 0 else Link.IDENTITY
        return Loss(Family.TWEEDIE, usual if self.link == "auto" else Link[self.link.upper()], power)

    def _problem(self, X: Data, y: Data, sample_weight: Data, offset: Data = None) -> tuple[BaseObjective, Penalty]:
        if self._estimates_overdispersion:
            raise ValueError("The negative binomial has a cost for each overdispersion. Give overdispersion a value.")
        (objective,) = self._read_objectives(X, y, sample_weight, offset)
        return objective, self._penalty(objective)

    def _read_objectives(
        self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None
    ) -> list[BaseObjective]:
        loss = self._loss()
        if self._estimates_overdispersion:  # not from an earlier fit's
            loss = negative_binomial(0)
        rows = read_rows(self, X, y, sample_weight, offset).map(_with_targets_in_range, loss)
        self._single = all_single(rows, y)
        objective = objective_of(rows, loss, bool(self.fit_intercept))
        positive = np.average(objective.targets.y, weights=objective.targets.weights) > 0
        if loss.link != Link.LOGIT and (loss.shape or loss.link) and not positive:
            raise ValueError("This family and link model a positive mean, but the mean of y is not positive.")
        return [objective]

    def _penalty(self, objective: BaseObjective) -> Penalty:
        strength = self.alpha * objective.weight
        return Penalty(strength * self.l1_ratio, strength * (1 - self.l1_ratio)).with_factors(self._factors())

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like of shape (n_samples,), optional
            Added to the linear predictor: under the log link, the logarithm of each row's exposure.

        Returns
        -------
        self
        """
        start = warm_start_of(self)
        objectives = self._read_objectives(X, y, sample_weight, offset)
        check_warm_start(start, 1, self.n_features_in_)
        self._fit_objectives(objectives, None if start is None else [start])
        return self

    def _fit_objectives(self, objectives: list[BaseObjective], starts: Sequence[Array | Point] | None) -> list[Fit]:
        (whole,) = objectives
        penalty = self._penalty(whole)
        empty = None if starts or any(penalty) or self.solver in TEXTBOOK_SOLVERS else empty_levels(whole)
        objective = empty.remaining if empty else whole
        fit = solve(objective, penalty, control_of(self), starts[0] if starts else None)
        variance_weights = self.weight_type == "variance"
        if self._estimates_overdispersion:
            objective, fit, self.overdispersion_ = fit_overdispersion(
                objective, penalty, control_of(self), fit, variance_weights
            )
        elif self.family == "negative_binomial" and self.overdispersion is not None:
            self.overdispersion_ = float(self.overdispersion)
        if empty:
            fit, statistics = with_limiting_statistics(whole, empty, objective, fit, variance_weights)
        else:
            fit, statistics = with_statistics(objective, penalty, fit, variance_weights)
        if self._estimates_overdispersion and isinstance(statistics, FitStatistics):
            error = overdispersion_error(objective, fit.W, variance_weights)
            goodness = statistics.goodness._replace(overdispersion=self.overdispersion_, overdispersion_error=error)
            statistics = statistics._replace(goodness=goodness)
        W = objective.to_raw(fit.W)[0]
        self.coef_, self.intercept_ = W[:-1], W[-1]
        self.history_ = np.array(fit.history)
        self.n_iter_ = len(fit.history)
        self.solver_ = fit.route
        self._evidence = statistics.to_state()
        if not any(penalty) and has_no_maximum(objective, fit):
            warn(
                "Some rows are separable from the rest, such as a group whose y is always 0, so without a penalty the "
                "likelihood has no maximum and their coefficients grow without bound. summary() names them. "
                "Merge such groups with others, or use alpha > 0."
            )
        if penalty.spares_some and fit.runaway:
            warn(SPARED_SEPARATE)
        return [fit]

    def _fitted_objective(self, rows: Rows) -> tuple[BaseObjective, Array]:
        """The cost of these rows, and the fitted [coefficients, intercept]."""
        loss = self._loss()
        objective = objective_of(rows.map(_with_targets_in_range, loss), loss, bool(self.fit_intercept))
        return objective, np.append(self.coef_, self.intercept_)[None]

    def _ignores_start(self, penalty: Penalty) -> bool:
        """Only some links make the cost convex."""
        if self._estimates_overdispersion:
            return False
        family, link, power, _ = self._loss()
        is_convex = family != Family.TWEEDIE or (1 <= power <= 2 if link == Link.LOG else not (power or link))
        return is_convex and super()._ignores_start(penalty)

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        if len(models) == 1 or models[0]._single:
            return super()._answer_together(models, method, X)
        pairs = zip(models, scores_together(models, X, narrow=False), strict=True)
        return (inverse_link(scores, model._loss().link) for model, scores in pairs)

    @rowwise
    def predict(self, X: Data, offset: Data = None) -> Array:
        """The mean of y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like of shape (n_samples,), optional
            Added to the linear predictor: under the log link, the logarithm of each row's exposure.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = summed_features(self, X)
        if offset is None and self._loss().link == Link.LOG:
            single = self._single and X.dtype == np.float32
            return affine_scores(X, self.coef_, self.intercept_, single=single, answer=Answer.EXPONENTIALS)
        scores = affine_scores(X, self.coef_, self.intercept_)
        if offset is not None:
            scores += per_row(offset, len(scores), "offset")
        narrow = self._single and offset is None
        return inverse_link(scores, self._loss().link).astype(X.dtype if narrow else float, copy=False)

    def score(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> float:
        """D², the share of the null model's deviance that this model explains. For the Gaussian family it is R².

        The null model has the offset and the intercept that best fits these rows. Without an offset it is y's mean.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like of shape (n_samples,), optional
            Added to the linear predictor: under the log link, the logarithm of each row's exposure.

        Returns
        -------
        float
        """
        deviance, total, weight = summed(partial(self._deviance_about, None), X, y, sample_weight, offset)
        loss = self._loss()
        mean = total / weight
        low, high = (0, 1) if loss.family == Family.BERNOULLI else (0 if loss.shape else -np.inf, np.inf)
        if not low < mean < high:
            return np.nan  # no null model has such a mean
        level = mean if offset is None else self._null_intercept(X, y, sample_weight, offset)
        baseline = summed(partial(self._deviance_about, level), X, y, sample_weight, offset)[0]
        return float(1 - deviance / baseline) if baseline else np.nan

    def _null_intercept(self, X: Data, y: Data, weights: Data, offset: Data) -> float:
        loss = self._loss()
        X, vectors = take_columns(X, y=y, sample_weight=weights, offset=offset)
        rows = read_rows(self, X, **vectors, fresh=False).map(_with_targets_in_range, loss)
        rows = rows.map(_without_columns)
        rows.d = 1
        return float(solve(objective_of(rows, loss, True), Penalty(), NULL_MODEL).W[0, -1])

    def _deviance_about(self, level: float | None, X: Data, y: Data, weights: Data, offset: Data) -> Array:
        """The weighted sums of half the deviance, of y, and of 1.

        The deviance is about the predictions, or about a level: a mean, or with an offset the null model's intercept.
        """
        n = np.shape(X)[0]
        loss = self._loss()
        chunk = Chunk(np.empty((n, 0)), y, sample_weights(weights, n), per_row(offset, n, "offset"))
        _, y, weights, offset, _ = _with_targets_in_range(chunk, loss)
        if level is None:
            mean = self.predict(X, offset)
        else:
            mean = np.full(n, level) if offset is None else inverse_link(level + offset, loss.link)
        if weights is not None:
            y, mean, weights = (values[weights > 0] for values in (y, mean, weights))
        halves = half_deviance(y, mean, loss)
        return np.array([weighted_sum(values, weights) for values in (halves, y, np.ones(len(y)))])
