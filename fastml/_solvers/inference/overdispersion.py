"""The negative binomial's overdispersion a, for which y's variance is mean + a mean^2, by maximum likelihood.

It is nearly orthogonal to the coefficients, so a few rounds of fitting each in turn reach the joint maximum (Lawless,
1987, "Negative binomial and mixed Poisson regression").
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, polygamma

from fastml._base.driver import warn
from fastml._solvers.glm.families import negative_binomial
from fastml._solvers.glm.minimize import solve
from fastml._solvers.glm.newton import Control, Fit
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty, cholesky_solver
from fastml._solvers.inference.limit import altered, blas_between_passes, scores_of
from fastml._typing import Array

MOST_ROUNDS = 50  # a handful is usual
MOST_STEPS = 60  # for the overdispersion, within a round
LONGEST_STEP = 2.0  # in its logarithm, where the likelihood may be convex
CLOSE = 1e-5  # a Newton step in the logarithm, after which about its square is left
LEAST_EXCESS = 1e-7  # a times the mean: the derivatives at a smaller excess over Poisson's variance are mostly rounding


class Counts(NamedTuple):
    """The rows that have weight."""

    y: Array
    mean: Array
    weights: Array
    present: Array | slice

    @classmethod
    def at(cls, objective: Objective, W: Array) -> Self:
        scores = scores_of(objective, W)
        present = slice(None) if objective.weights is None else objective.weights > 0
        y = objective.y[present]
        weights = np.ones(len(y)) if objective.weights is None else objective.weights[present]
        return cls(y, np.exp(scores[:, 0][present]), weights, present)


def _moment_sums(objective: Objective, W: Array, variance_weights: bool) -> Array:
    """Twice the likelihood's slope at a = 0; and the sums that make a moment estimate and a typical mean of it."""
    y, mean, weights, _ = Counts.at(objective, W)
    sizes = weights if variance_weights else 1
    # A row's total t, with the mean m and the shape 1 / b for b = a / size, has the slope ((t - m)^2 - t) / 2 in b.
    terms = (sizes * (y - mean) ** 2 - y, mean**2, mean)
    return np.array([(weights / sizes * term).sum() for term in terms])


def _derivatives(objective: Objective, W: Array, a: float, variance_weights: bool) -> Array:
    """The log-likelihood's first and second, in log a."""
    y, mean, weights, _ = Counts.at(objective, W)
    r = 1 / a
    relative = (mean - y) / (r + mean)
    first = (weights * (relative - np.log1p(a * mean))).sum()
    second = (weights * (a * mean - relative) / (r + mean)).sum()

    positive = y > 0  # the gamma functions of the other rows cancel
    if variance_weights:
        y, totals, sizes = y[positive], weights[positive], weights[positive]
    else:  # counts have few distinct values
        y, codes = np.unique(y[positive], return_inverse=True)
        totals, sizes = np.bincount(codes, weights[positive]), np.ones(len(y))
    first += (totals * (digamma(sizes * (y + r)) - digamma(sizes * r))).sum()
    second += (totals * sizes * (polygamma(1, sizes * (y + r)) - polygamma(1, sizes * r))).sum()
    return np.array([-r * first, r * first + r * r * second])  # from those in r


def _best_for_means(objective: BaseObjective, W: Array, a: float, variance_weights: bool) -> tuple[float, float]:
    """By Newton's method in log a within a bracket, from ``a`` if that is positive; and the information about log a."""
    excess, squares, means = objective.total(_moment_sums, W, variance_weights)
    if not a and excess <= 0:
        return 0.0, 0.0
    place = np.log(a or excess / squares)
    low, high = -np.inf, np.inf
    for _ in range(MOST_STEPS):
        if np.exp(place) * squares < LEAST_EXCESS * means:
            return 0.0, 0.0
        slope, curvature = objective.total(_derivatives, W, np.exp(place), variance_weights)
        low, high = (place, high) if slope > 0 else (low, place)
        step = np.clip(-slope / curvature if curvature < 0 else np.copysign(np.inf, slope), -LONGEST_STEP, LONGEST_STEP)
        place = place + step if low <= place + step <= high else (low + high) / 2
        if min(abs(step), high - low) < CLOSE:
            break
    return float(np.exp(place)), abs(float(curvature))


def fit_overdispersion(
    poisson: BaseObjective, penalty: Penalty, control: Control, fit: Fit, variance_weights: bool
) -> tuple[BaseObjective, Fit, float]:
    """From Poisson's fit: the objective at the best overdispersion, its fit, and that value, which may be 0."""
    objective = poisson
    a = 0.0
    for _ in range(MOST_ROUNDS):
        previous = a
        a, information = _best_for_means(objective, fit.W, a, variance_weights)
        if a == previous:
            break
        objective = altered(poisson, loss=negative_binomial(a))
        further = solve(objective, penalty, control, objective.evaluate(fit.W))
        fit = further._replace(history=fit.history + further.history)
        if a and previous and np.log(a / previous) ** 2 * information <= max(control.tol**2, CLOSE**2):
            break
    else:
        warn(f"{control.label}'s overdispersion had not settled after {MOST_ROUNDS} rounds. Give it as a number.")
    return objective, fit, a


def _coupling(objective: Objective, W: Array) -> tuple[Array, Array]:
    """The observed information about W, and between W and log a."""
    y, mean, weights, present = Counts.at(objective, W)
    a = objective.loss.shape
    terms = np.zeros((len(objective.y), 1))
    terms[present, 0] = weights * a * mean * (y - mean) / (1 + a * mean) ** 2
    point = objective.evaluate(W)
    ones = np.eye(1, W.size, W.size - 1)  # the product with the intercept's unit vector is Z' terms
    return objective.hessian(point), objective.product(point._replace(curvatures=terms), ones)


def overdispersion_error(objective: BaseObjective, W: Array, variance_weights: bool) -> float:
    """Its standard error, from the observed information about it and the coefficients together. NaN at 0."""
    if objective.loss == negative_binomial(0):
        return np.nan
    a = objective.loss.shape
    hessian, coupling = objective.total(_coupling, W)
    information = -objective.total(_derivatives, W, a, variance_weights)[1]
    with blas_between_passes(objective):
        information -= (coupling * cholesky_solver(hessian)(coupling)).sum()
    return float(a / np.sqrt(information)) if information > 0 else np.nan
