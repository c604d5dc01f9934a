"""What an unpenalised likelihood fit keeps for its summary."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr, gammaln, xlogy

from fastml._backend import kernels
from fastml._base.stats.inference import gaussian_evidence, intercept_first, spread_from_root
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.newton import Fit, can_factorise
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._solvers.lstsq.normal_equations import CHOLESKY_LIMIT
from fastml._types.enums import Family
from fastml._typing import Array
from fastml.reference.glm import mean_of

PENALISED = {"refusal": "a penalty biases the coefficients, so their tests would mislead. Fit without one."}
DEPENDENT = {"refusal": "its columns are linearly dependent. Drop one of each such set, such as a one-hot level."}


def _row_sums(objective: Objective, W: Array) -> tuple[float, Array, Array]:
    """The loss, Fisher's information, and the weighted sums of whatever else the family's likelihood needs."""
    y, (family, link, power, _), scores = objective.y, objective.loss, np.empty((len(objective.y), objective.outputs))
    point, terms = objective.evaluate(W, scores), []
    if family == Family.BERNOULLI:
        terms = [entr(y) + entr(1 - y) if ((y > 0) & (y < 1)).any() else 0 * y]
    elif family == Family.TWEEDIE and power == 1:
        large, terms = np.where((y == 0) | (y == 1), 0, y).nonzero()[0], [-y]  # most counts need no logarithm
        terms[0][large] += xlogy(y[large], y[large]) - gammaln(y[large] + 1)
    elif family == Family.TWEEDIE and power != 0:
        mean = mean_of(np.where(True if objective.weights is None else objective.weights > 0, scores[:, 0], 1), link)
        terms = [(y - mean) ** 2 / mean**power, np.log(y) if power == 2 else 0 * y]
    return point.loss, objective.hessian(point), np.array([weighted_sum(term, objective.weights) for term in terms])


def _figures(objective: Objective, loss: float, sums: Array, parameters: int) -> dict[str, Any]:
    n, (family, _, power, _) = objective.weight, objective.loss
    figures: dict[str, Any] = {"n": n, "deviance": 2 * loss, "dispersion": 1.0, "likelihood": -loss, "statistic": "z"}
    if family == Family.BERNOULLI:
        figures["deviance"] -= 2 * float(sums[0])
    elif family == Family.TWEEDIE and power == 0:
        figures = gaussian_evidence(2 * loss, n, parameters) | {"statistic": "z"}
    elif family == Family.TWEEDIE and power == 1:
        figures["likelihood"] += float(sums[0])
    elif family == Family.TWEEDIE and n > parameters:
        dispersion = float(sums[0]) / (n - parameters)
        shape = 1 / max(dispersion, 1e-300)
        figures |= {"dispersion": dispersion, "likelihood": None}
        if power == 2:
            figures["likelihood"] = n * (xlogy(shape, shape) - shape - gammaln(shape)) - shape * loss - sums[1]
    return figures


def _least(objective: Objective) -> Array:
    """The least target, and the least weight, which counts as 0 if a label is a fraction or an offset helps the fit."""
    y = objective.y
    lightest = 1 if objective.weights is None else objective.weights[objective.weights > 0].min()
    return np.array([y.min(), lightest * ((y % 1 == 0).all() and objective.offset is None)])


def has_no_maximum(objective: Objective, fit: Fit) -> bool:
    """A wrong label costs at least log 2, so a smaller loss proves that the classes are separable."""
    if objective.loss.family == Family.TWEEDIE:
        return bool(fit.runaway and objective.total(_least, merge=np.minimum)[0] <= 0)
    return bool(fit.runaway or fit.point.loss < objective.total(_least, merge=np.minimum)[1] * np.log(2))


def evidence_of(objective: Objective, penalty: Penalty, fit: Fit) -> dict[str, Any]:
    """From Fisher's information at the optimum. Several classes are each compared with the first."""
    if any(penalty):
        return PENALISED
    if not can_factorise(objective) and fit.route != "newton":
        return {"refusal": "it has too many parameters for the fit to have formed their Hessian. Use solver='newton'."}
    if has_no_maximum(objective, fit):
        return {"refusal": "its likelihood has no maximum, since some rows can be fitted perfectly."}
    loss, information, sums = replace(objective, loss=objective.loss._replace(expected=True)).total(_row_sums, fit.W)
    (k, width), raw = fit.W.shape, objective.to_raw(fit.W)
    kept = np.arange(k * width).reshape(k, width)[min(1, k - 1) :, : width - (not objective.intercept)]
    H = information[np.ix_(kept.ravel(), kept.ravel())]
    lengths = np.sqrt(H.diagonal())
    R, reciprocal = kernels.lapack.cholesky(H / lengths / lengths[:, None]) if lengths.all() else (H, 0)
    if reciprocal < CHOLESKY_LIMIT / 100:
        return DEPENDENT
    raw = np.roll(raw if k == 1 else raw[1:] - raw[0], 1, axis=1)[:, int(not objective.intercept) :]
    to_raw = np.kron(np.eye(len(kept)), intercept_first(objective.origin, objective.intercept))
    return (
        {"coefficients": raw.ravel()}
        | spread_from_root(R * lengths, to_raw)
        | _figures(objective, loss, sums, raw.size)
    )
