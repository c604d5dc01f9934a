"""Squared error with the elastic-net penalty, for one strength or a falling path of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._solvers.glm.minimize import solve
from fastml._solvers.glm.newton import Control
from fastml._solvers.glm.objective import GramObjective, Objective, Penalty, Point
from fastml._typing import Array

GRAM_COLUMNS = 200  # up to which a Gram matrix costs less than the passes of one fit
PATH_GRAM_COLUMNS = 2048  # likewise, of a path


class PathPoint(NamedTuple):
    coefficients: Array  # [w, b]
    gap: float
    history: list[float]


def penalty_of(objective: Objective, alpha: float, l1_ratio: float, positive: bool = False) -> Penalty:
    return Penalty(objective.weight * alpha * l1_ratio, objective.weight * alpha * (1 - l1_ratio), positive)


def alpha_grid(objective: Objective, l1_ratio: float, positive: bool, count: int, eps: float) -> Array:
    """From the weakest penalty that leaves every coefficient zero, down to ``eps`` of it."""
    if not l1_ratio:
        raise ValueError("With l1_ratio=0 no penalty makes the coefficients zero, so give the alphas as a list.")
    slopes = objective.first_point().gradient[0, :-1]
    largest = (-slopes if positive else abs(slopes)).max() / (objective.weight * l1_ratio)
    return np.geomspace(largest, eps * largest, count) if largest > 0 else np.full(count, np.finfo(float).resolution)


def duality_gap(point: Point, penalty: Penalty, decrement: float) -> float:
    """The dual point is the residual, shrunk until it is feasible.

    Without a penalty no shrinking makes it so, but half the squared Newton decrement is then a quadratic's own gap.
    """
    w = point.W[0, :-1]
    slopes = point.gradient[0, :-1] + penalty.l2 * point.W[0, :-1]
    violations = np.maximum(-slopes, 0) if penalty.positive else abs(slopes)
    if not penalty.l1 and not penalty.l2:
        return min(max(decrement, 0) / 2, point.loss)
    if not penalty.l1:  # the cost is strongly convex
        violations = np.where(w > 0, slopes, violations)
        return float(violations @ violations / (2 * penalty.l2))
    share = penalty.l1 / max(penalty.l1, violations.max())
    smooth = point.loss + (penalty.l2 / 2 * w) @ w
    return max(0, float((1 - share) ** 2 * smooth + penalty.l1 * abs(w).sum() + share * (w * slopes).sum()))


def path(
    objective: Objective, alphas: Array, l1_ratio: float, positive: bool, control: Control, start: Array | None = None
) -> Iterator[PathPoint]:
    """Each fit starts from the one before."""
    n, d = objective.X.shape
    plain = objective
    if d < n and d <= (GRAM_COLUMNS if len(alphas) == 1 else PATH_GRAM_COLUMNS):
        objective = GramObjective(objective.X, objective.y, objective.weights, objective.loss, objective.intercept)
        control = control._replace(solver="newton")
    if start is not None and positive:
        start = np.append(start[:-1].clip(0), start[-1])
    point = objective.first_point(None if start is None else objective.from_raw(start[None]))
    for alpha in alphas:
        penalty = penalty_of(objective, alpha, l1_ratio, positive)
        fit = solve(objective, penalty, control, point)
        if objective.cancels(fit.point):
            objective = plain
            fit = solve(objective, penalty, control, objective.to_raw(fit.W))
        point = fit.point if (fit.point.W == fit.W).all() else objective.evaluate(fit.W)
        yield PathPoint(
            objective.to_raw(fit.W)[0], duality_gap(point, penalty, fit.decrement) / objective.weight, fit.history
        )
