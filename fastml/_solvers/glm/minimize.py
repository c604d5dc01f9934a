"""Minimising a linear model's cost: the solver is chosen here."""

from dataclasses import replace

import numpy as np

from fastml._base.driver import Step, iterate, warn
from fastml._solvers.glm.first_order import SCIPY_METHODS, by_scipy, gradient_descent
from fastml._solvers.glm.newton import CURE, Control, Fit, cost_of, newton
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty, Point
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array

TEXTBOOK_SOLVERS = ("gd", *SCIPY_METHODS)
NARROWEST_HINGE = 1e-3  # smoothing it more finely leaves Newton's method too few curved rows to steer by
NEWTON_STEPS = 200  # for each smoothed hinge


def _without_steps(objective: BaseObjective, control: Control, start: Array | Point | None) -> Fit:
    """The start that was given, or else zero."""
    zeros = np.zeros_like(objective.first_point().W)  # which also refuses NaN in X
    if not isinstance(start, Point):
        start = objective.evaluate(zeros if start is None else objective.from_raw(start))
    warn(f"{control.label} had not converged after max_iter=0 iterations. Raise max_iter.")
    return Fit(start.W, start, [], "none")


def solve(objective: BaseObjective, penalty: Penalty, control: Control, start: Array | Point | None = None) -> Fit:
    """``start`` is coefficients for the raw columns, or a point of an earlier fit of this objective."""
    if control.solver in TEXTBOOK_SOLVERS and (penalty.l1 or penalty.positive):
        raise ValueError(f"solver={control.solver!r} cannot handle an L1 penalty or a bound. Use solver='auto'.")
    if not control.max_iter:
        return _without_steps(objective, control, start)
    if start is None and control.solver == "gd" and objective.loss.link.name in ("IDENTITY", "LOGIT"):
        start = objective.evaluate(np.zeros_like(objective.first_point().W))  # as the textbooks do
    if not isinstance(start, Point):
        start = objective.first_point(None if start is None else objective.from_raw(start))
    objective.require_curvature(start, penalty)
    if control.solver == "gd":
        return gradient_descent(objective, penalty, start, control)
    method = by_scipy if control.solver in SCIPY_METHODS and control.watcher is None else newton
    return method(objective, penalty, start, control)


def solve_hinge(objective: Objective, penalty: Penalty, control: Control) -> Fit:
    """The hinge has no curvature, so use the method of multipliers (augmented Lagrangian).

    Each round minimises a hinge smoothed over a width, and moved by each row's multiplier so that the smoothing biases
    nothing in the limit. It stops on the duality gap.
    """
    signs = 2 * objective.y - 1
    multipliers = np.zeros(len(objective.y))
    scores = np.empty((len(objective.y), 1))
    weights = 1 if objective.weights is None else objective.weights
    penalty_at = cost_of(objective, penalty)
    fits: list[Fit] = []

    def step(width: float) -> Step:
        smoothed = replace(objective, loss=Loss(Family.SMOOTH_HINGE, shape=width), offset=-signs * width * multipliers)
        fit = solve(
            smoothed, penalty, Control(control.label, control.tol / 10, NEWTON_STEPS), fits.pop().W if fits else None
        )
        fits.append(fit)
        point = smoothed.evaluate(fit.W, scores)
        slacks = 1 - signs * scores[:, 0] - width * multipliers
        multipliers[:] = (multipliers + slacks / width).clip(0, 1)
        cost = penalty_at(point._replace(loss=float((weights * slacks.clip(0)).sum())))[0]
        duality_gap = (weights * (slacks.clip(0) - multipliers * slacks)).sum()
        return Step(cost / objective.weight, duality_gap <= control.tol * cost)

    steps = (step(max(0.4**index, NARROWEST_HINGE)) for index in range(control.max_iter))
    history = iterate(steps, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=CURE)
    return fits[0]._replace(history=history, route="multipliers")
