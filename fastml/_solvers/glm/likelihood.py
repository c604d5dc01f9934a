"""What an unpenalised likelihood fit keeps for its summary."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, entr, gammaln, xlogy

from fastml._base.stats.estimable import Dependence
from fastml._base.stats.inference import (
    DEPENDENT,
    FitStatistics,
    GoodnessOfFit,
    NoStatistics,
    Recession,
    estimable_variances,
    gaussian_goodness,
)
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.conjugate_gradients import inner
from fastml._solvers.glm.families import inverse_link, observation_count, split_weights, variance
from fastml._solvers.glm.first_order import SCIPY_METHODS
from fastml._solvers.glm.newton import Fit, can_factorise
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty
from fastml._solvers.inference.limit import (
    CONVERGED,
    EmptyLevels,
    Limit,
    Parameters,
    altered,
    blas_between_passes,
    limit_of,
    remaining,
    scores_of,
)
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array

PENALISED = NoStatistics("a penalty biases the coefficients, so their tests would mislead. Fit without one.")
TOO_WIDE = NoStatistics("it has too many parameters for the fit to have formed their Hessian. Use solver='newton'.")
SEPARABLE = NoStatistics("its likelihood has no maximum, since some rows can be fitted perfectly.")
NEEDS_NEWTON = NoStatistics(
    "its likelihood has no maximum, since some rows can be fitted perfectly. With solver='auto', it reports the terms "
    "that have an estimate."
)
SETTLED = 1e-7  # of a standard error: a shorter step changes no printed digit of a summary
MOST_REFINEMENTS = 10  # one is usual; scoring under a link that is not canonical gains only a digit or two from each
SMALL_PIVOT = 1e-9  # of its diagonal entry in the information; rows too slight for a Newton step to see leave less


class Optimum(NamedTuple):
    W: Array
    loss: float
    dependence: Dependence
    diagonal: Array  # of the information


def _saturated(y: Array, weights: Array | None, loss: Loss, variance_weights: bool) -> float:
    if loss.family == Family.BERNOULLI:
        return -weighted_sum(entr(y) + entr(1 - y), weights)
    repeats, sizes = split_weights(weights, variance_weights)
    if loss.family == Family.NEGATIVE_BINOMIAL or loss.shape == 1:  # a mean of counts has their total's likelihood
        totals = y * sizes
        some = np.flatnonzero(totals > 0)
        totals = totals[some]
        if loss.family == Family.TWEEDIE:
            terms = xlogy(totals, totals) - totals - gammaln(totals + 1)
        else:
            r = np.broadcast_to(sizes, y.shape)[some] / loss.shape
            terms = -betaln(totals, r) - np.log(totals) - totals * np.log1p(r / totals) - r * np.log1p(totals / r)
        return weighted_sum(terms, None if repeats is None else repeats[some]) if len(some) else 0.0
    if loss.shape == 2:
        return -weighted_sum(np.log(y), repeats)
    return float(np.log(sizes).sum() / 2) if loss.shape == 0 else 0.0


def _present(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values[weights > 0]


def _newton_sums(objective: Objective, W: Array, direction: Array | None) -> tuple[float, Array, Array]:
    """The loss, its gradient and Fisher's information, on the rows that remain."""
    objective = remaining(objective, direction)
    point = altered(objective, loss=objective.loss._replace(expected=True)).evaluate(W)
    return point.loss, point.gradient, objective.hessian(point)


def _goodness_sums(
    objective: Objective, W: Array, direction: Array | None, variance_weights: bool
) -> tuple[float, float, float]:
    """On the rows that remain: their number; the saturated log-likelihood, less its terms in any dispersion; and
    Pearson's chi-squared, which is 0 for labels, since their spread says nothing of a dispersion."""
    objective = remaining(objective, direction)
    y, weights, loss = objective.y, objective.weights, objective.loss
    n = observation_count(weights, len(y), variance_weights)
    is_labels = loss.family == Family.MULTINOMIAL or (loss.family == Family.BERNOULLI and not (y * (1 - y)).any())
    if is_labels or not n:
        return n, 0.0, 0.0
    mean = inverse_link(_present(scores_of(objective, W)[:, 0], weights), loss.link)
    y = _present(y, weights)
    weights = None if weights is None else _present(weights, weights)
    pearson = weighted_sum((y - mean) ** 2 / variance(mean, loss).clip(np.finfo(float).tiny), weights)
    return n, _saturated(y, weights, loss, variance_weights), pearson


def _gamma_terms(objective: Objective, shape: float, variance_weights: bool) -> float:
    """Those of the gamma log-likelihood that have only its shape."""
    if variance_weights and objective.weights is not None:
        shapes = shape * _present(objective.weights, objective.weights)
        return float((xlogy(shapes, shapes) - shapes - gammaln(shapes)).sum())
    return float(objective.weight * (xlogy(shape, shape) - shape - gammaln(shape)))


def _has_free_dispersion(loss: Loss) -> bool:
    return loss.family == Family.TWEEDIE and loss.shape != 1


def _goodness(
    objective: BaseObjective, optimum: Optimum, direction: Array | None, variance_weights: bool
) -> GoodnessOfFit:
    """The loss is minus the log-likelihood for classes, and otherwise half the deviance."""
    W, loss, dependence, _ = optimum
    n, saturated, pearson = objective.total(_goodness_sums, W, direction, variance_weights)
    rank = len(dependence.basis)
    family, _, power, _ = objective.loss
    if family in (Family.BERNOULLI, Family.MULTINOMIAL):
        return GoodnessOfFit(n, 2 * (loss + saturated), 1.0, -loss, "z", pearson or None)
    if not _has_free_dispersion(objective.loss):
        return GoodnessOfFit(n, 2 * loss, 1.0, saturated - loss, "z", pearson)
    dispersion = pearson / (n - rank) if n > rank else 1.0  # a summary needs n > rank
    likelihood = None
    if power == 0:
        likelihood = saturated + gaussian_goodness(2 * loss, n, rank).likelihood
    elif power == 2:
        shape = 1 / max(dispersion, 1e-300)
        likelihood = objective.total(_gamma_terms, shape, variance_weights) - shape * loss + saturated
    return GoodnessOfFit(n, 2 * loss, dispersion, likelihood, "z", pearson)


def _least_target(objective: Objective) -> float:
    return float(objective.y.min())


def _least_weight(objective: Objective) -> float:
    """0 if a label is a fraction or an offset helps the fit, since a small loss then proves nothing."""
    if objective.offset is not None or (objective.y % 1).any():
        return 0
    return 1 if objective.weights is None else float(objective.weights[objective.weights > 0].min())


def has_no_maximum(objective: BaseObjective, fit: Fit) -> bool:
    """A wrong label costs at least log 2, so a smaller loss proves that the classes are separable."""
    if objective.loss.family in (Family.TWEEDIE, Family.NEGATIVE_BINOMIAL):
        return bool(fit.runaway and objective.total(_least_target, merge=min) <= 0)
    return bool(fit.runaway or fit.point.loss < objective.total(_least_weight, merge=min) * np.log(2))


def _after_chord_step(objective: BaseObjective, solve: Callable[[Array], Array], W: Array, decrement: float) -> Array:
    """One more step by the solver's last Hessian, which usually spares the information from being formed twice."""
    gradient = objective.evaluate(W).gradient
    step = -solve(gradient)
    return W + step if 0 < -inner(gradient, step) < decrement / 2 else W


def _optimum(objective: BaseObjective, parameters: Parameters, fit: Fit, limit: Limit | None) -> Optimum | None:
    """A solver stops when the cost has settled, which leaves a rare level's coefficient with only a few digits.

    The information gives a further step for nothing, so a fit that has converged takes such steps until they vanish.
    """
    W = fit.W
    bound = 0 if fit.route == "gd" else CONVERGED * fit.point.loss
    if fit.solve and not limit and objective.is_logarithmic and SETTLED < fit.decrement < bound:
        W = _after_chord_step(objective, fit.solve, W, fit.decrement)
    for steps_left in range(MOST_REFINEMENTS, -1, -1):
        loss, slopes, information = objective.total(_newton_sums, W, limit.direction if limit else None)
        information = parameters.block(information)
        dependence = Dependence.of_information(information, limit.dependence.basis if limit else None)
        if not len(dependence.basis) or (limit and len(dependence.basis) < len(limit.dependence.basis)):
            return None
        if limit:
            dependence = dependence._replace(others=limit.dependence.others, null=limit.dependence.null)
        gradient = slopes.ravel()[parameters.places]
        step = -dependence.solve(gradient)
        decrement = -gradient @ step
        dispersion = 2 * loss / objective.layout.n if _has_free_dispersion(objective.loss) else 1
        if not (steps_left and SETTLED**2 * dispersion < decrement < bound) or objective.is_quadratic:
            break
        W = W + parameters.as_coefficients(step)
        bound = decrement / 2
    return Optimum(W, loss, dependence, information.diagonal().copy())


def _is_nearly_singular(optimum: Optimum, known: int = 0) -> bool:
    """Newton's steps then stop short, so separated rows may go unseen: those of a reference level do.

    So many columns are ``known`` to be empty.
    """
    dependence = optimum.dependence
    is_small = dependence.R.diagonal() ** 2 < SMALL_PIVOT * optimum.diagonal[dependence.factorised]
    return bool(len(dependence.others) > known or is_small.any())


def with_statistics(
    objective: BaseObjective, penalty: Penalty, fit: Fit, variance_weights: bool = False
) -> tuple[Fit, FitStatistics | NoStatistics]:
    """The fit, refined to a summary's precision, and the statistics from Fisher's information there.

    Several classes are each compared with the first.
    """
    if any(penalty):
        return fit, PENALISED
    if not can_factorise(objective) and fit.route != "newton":
        return fit, TOO_WIDE
    with blas_between_passes(objective):
        return _with_statistics(objective, fit, variance_weights)


def _with_statistics(
    objective: BaseObjective, fit: Fit, variance_weights: bool
) -> tuple[Fit, FitStatistics | NoStatistics]:
    is_separable = has_no_maximum(objective, fit)
    if is_separable and fit.route in (*SCIPY_METHODS, "gd"):
        return fit, NEEDS_NEWTON
    if is_separable and not (fit.runaway and np.isfinite(fit.decrement)):  # it has stopped short of any limit
        return fit, SEPARABLE
    parameters = Parameters.of(objective)
    optimum = None if is_separable else _optimum(objective, parameters, fit, None)
    limit = None
    if is_separable or (objective.is_logarithmic and optimum and _is_nearly_singular(optimum)):
        limit = limit_of(objective, parameters, fit)
    if limit:
        fit = fit._replace(runaway=True)
        optimum = _optimum(objective, parameters, fit, limit)
    return _statistics(objective, parameters, fit, optimum, limit, limit.direction if limit else None, variance_weights)


def with_limiting_statistics(
    objective: BaseObjective, empty: EmptyLevels, limiting: BaseObjective, fit: Fit, variance_weights: bool
) -> tuple[Fit, FitStatistics | NoStatistics]:
    """``with_statistics``, from the fit of a ``limiting`` objective that gives the empty levels' rows no weight."""
    is_plain = not fit.runaway and (can_factorise(objective) or fit.route == "newton")
    fit = fit._replace(W=empty.receded(fit.W), runaway=True)
    if is_plain:
        with blas_between_passes(objective):
            parameters = Parameters.of(objective)
            optimum = _optimum(limiting, parameters, fit, None)
            if optimum and not _is_nearly_singular(optimum, len(empty.columns)):
                limit = Limit(optimum.dependence, empty.direction, np.zeros(len(parameters.places), bool))
                return _statistics(limiting, parameters, fit, optimum, limit, None, variance_weights)
    return with_statistics(altered(objective, loss=limiting.loss), Penalty(), fit, variance_weights)


def _statistics(
    objective: BaseObjective,
    parameters: Parameters,
    fit: Fit,
    optimum: Optimum | None,
    limit: Limit | None,
    direction: Array | None,
    variance_weights: bool,
) -> tuple[Fit, FitStatistics | NoStatistics]:
    """``direction`` is the limit's, unless the objective already gives the separated rows no weight."""
    if optimum is None or not optimum.dependence.is_estimable(parameters.to_raw).any():
        return fit, SEPARABLE if fit.runaway else DEPENDENT
    W, _, dependence, _ = optimum
    unscaled = estimable_variances(dependence, parameters.to_raw)
    recession = None
    if limit:
        unscaled = unscaled._replace(aliased=limit.aliased)
        recession = Recession(objective.origin, limit.direction, dependence.basis)
    raw = objective.to_raw(W)
    contrasts = raw if len(W) == 1 else raw[1:] - raw[0]
    coefficients = np.roll(contrasts, 1, axis=1)[:, int(not objective.intercept) :].ravel()
    goodness = _goodness(objective, optimum, direction, variance_weights)
    return fit._replace(W=W, solve=None), FitStatistics(coefficients, goodness, unscaled, recession)
