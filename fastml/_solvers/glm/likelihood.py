"""What an unpenalised likelihood fit keeps for its summary."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr, gammaln, xlogy

from fastml._backend import kernels
from fastml._base.stats.inference import (
    DEPENDENT,
    FitStatistics,
    GoodnessOfFit,
    NoStatistics,
    gaussian_goodness,
    intercept_first,
    unscaled_variances,
)
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.families import inverse_link
from fastml._solvers.glm.newton import Fit, can_factorise
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty
from fastml._solvers.lstsq.normal_equations import CHOLESKY_LIMIT
from fastml._types.enums import Family
from fastml._typing import Array

PENALISED = NoStatistics("a penalty biases the coefficients, so their tests would mislead. Fit without one.")
TOO_WIDE = NoStatistics("it has too many parameters for the fit to have formed their Hessian. Use solver='newton'.")
SEPARABLE = NoStatistics("its likelihood has no maximum, since some rows can be fitted perfectly.")


class RowSums(NamedTuple):
    """Weighted sums over the rows, at the optimum."""

    loss: float
    information: Array  # Fisher's
    saturated: float  # the saturated model's log-likelihood, for Bernoulli and Poisson
    pearson: float  # Pearson's chi-squared, where it must estimate the dispersion
    log_targets: float  # for the gamma density


def _row_sums(objective: Objective, W: Array) -> tuple[float, Array, float, float, float]:
    """The fields of ``RowSums``, as a plain tuple for the chunks to add up."""
    y = objective.y
    weights = objective.weights
    family, link, power, _ = objective.loss
    scores = np.empty((len(y), objective.outputs))
    expected = replace(objective, loss=objective.loss._replace(expected=True))  # its Hessian is Fisher's information
    expected.origin = objective.origin
    point = expected.evaluate(W, scores)
    saturated = pearson = log_targets = 0.0
    if family == Family.BERNOULLI and ((y > 0) & (y < 1)).any():
        saturated = -weighted_sum(entr(y) + entr(1 - y), weights)
    elif family == Family.TWEEDIE and power == 1:
        terms = -y
        large = np.flatnonzero((y != 0) & (y != 1))  # most counts need no logarithm
        terms[large] += xlogy(y[large], y[large]) - gammaln(y[large] + 1)
        saturated = weighted_sum(terms, weights)
    elif family == Family.TWEEDIE and power != 0:
        mean = inverse_link(np.where(True if weights is None else weights > 0, scores[:, 0], 1), link)
        pearson = weighted_sum((y - mean) ** 2 / mean**power, weights)
        if power == 2:
            log_targets = weighted_sum(np.log(y), weights)
    return point.loss, expected.hessian(point), saturated, pearson, log_targets


def _goodness(objective: BaseObjective, sums: RowSums, parameters: int) -> GoodnessOfFit:
    """The loss is minus the log-likelihood for classes, and half the deviance for a Tweedie family."""
    n = objective.weight
    family, _, power, _ = objective.loss
    deviance = 2 * sums.loss
    if family != Family.TWEEDIE:
        return GoodnessOfFit(n, deviance + 2 * sums.saturated, 1.0, -sums.loss, "z")
    if power == 0:
        return gaussian_goodness(deviance, n, parameters)._replace(statistic="z")
    if power == 1:
        return GoodnessOfFit(n, deviance, 1.0, sums.saturated - sums.loss, "z")
    dispersion = sums.pearson / (n - parameters) if n > parameters else 1.0  # a summary needs n > parameters
    likelihood = None
    if power == 2:
        shape = 1 / max(dispersion, 1e-300)
        likelihood = n * (xlogy(shape, shape) - shape - gammaln(shape)) - shape * sums.loss - sums.log_targets
    return GoodnessOfFit(n, deviance, dispersion, likelihood, "z")


def _least_target(objective: Objective) -> float:
    return float(objective.y.min())


def _least_weight(objective: Objective) -> float:
    """0 if a label is a fraction or an offset helps the fit, since a small loss then proves nothing."""
    if objective.offset is not None or (objective.y % 1).any():
        return 0
    return 1 if objective.weights is None else float(objective.weights[objective.weights > 0].min())


def has_no_maximum(objective: BaseObjective, fit: Fit) -> bool:
    """A wrong label costs at least log 2, so a smaller loss proves that the classes are separable."""
    if objective.loss.family == Family.TWEEDIE:
        return bool(fit.runaway and objective.total(_least_target, merge=min) <= 0)
    return bool(fit.runaway or fit.point.loss < objective.total(_least_weight, merge=min) * np.log(2))


def fit_statistics(objective: BaseObjective, penalty: Penalty, fit: Fit) -> FitStatistics | NoStatistics:
    """From Fisher's information at the optimum. Several classes are each compared with the first."""
    if any(penalty):
        return PENALISED
    if not can_factorise(objective) and fit.route != "newton":
        return TOO_WIDE
    if has_no_maximum(objective, fit):
        return SEPARABLE
    sums = RowSums(*objective.total(_row_sums, fit.W))

    # A softmax's first class is the reference, and an absent intercept is no parameter.
    k, width = fit.W.shape
    free = np.arange(k * width).reshape(k, width)[min(1, k - 1) :, : width - (not objective.intercept)]
    H = sums.information[np.ix_(free.ravel(), free.ravel())]
    lengths = np.sqrt(H.diagonal())
    if not lengths.all():
        return DEPENDENT
    R, reciprocal_condition = kernels.lapack.cholesky(H / lengths / lengths[:, None])
    if reciprocal_condition < CHOLESKY_LIMIT / 100:
        return DEPENDENT

    raw = objective.to_raw(fit.W)
    contrasts = raw if k == 1 else raw[1:] - raw[0]
    coefficients = np.roll(contrasts, 1, axis=1)[:, int(not objective.intercept) :].ravel()
    to_raw = np.kron(np.eye(len(free)), intercept_first(objective.origin, objective.intercept))
    goodness = _goodness(objective, sums, len(coefficients))
    return FitStatistics(coefficients, goodness, unscaled_variances(R * lengths, to_raw))
