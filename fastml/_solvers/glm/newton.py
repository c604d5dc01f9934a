"""Newton's method with a line search, for any loss and penalty.

It stops on the gain that the Newton step promises, as a share of the cost. Unlike the gradient's size, that does not
depend on the columns' units, the target's unit or a class's rarity.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from fastml._backend import serial_blas
from fastml._base.driver import Step, iterate, warn
from fastml._solvers.glm.directions import Direction, Factorised, HessianFree, Proximal
from fastml._solvers.glm.objective import Objective, Penalty, Point
from fastml._typing import Array

SUFFICIENT = 1e-4  # the share of the promised gain that a step must deliver
MOST_TRIALS = 60
ROUNDING = 1e-14  # of the first cost: a gain below it cannot be seen
LONG_MOVE = 0.5  # of a score; along a ray, each Newton step moves one by at least 1
SHORT_MOVE = 1e-6  # of a score; the gain from less may be lost in the rounding of the loss's own terms
CURE = "Raise max_iter, or the penalty."


class Control(NamedTuple):
    label: str
    tol: float
    max_iter: int
    verbose: int = 0
    solver: str = "auto"
    learning_rate: float = 0
    quiet: bool = False  # for a fit that only informs another, and so warns of nothing


class Fit(NamedTuple):
    W: Array  # for the objective's origin
    point: Point  # the last one evaluated, which may be a tiny step before W
    history: list[float]  # the cost per unit of weight
    route: str
    runaway: bool = False  # the steps stayed long while the gains vanished: the optimum is at infinity
    decrement: float = np.inf  # the last step's squared Newton decrement: twice the cost that was left to gain


def cost_of(objective: Objective, penalty: Penalty) -> Callable[[Point], tuple[float, Array]]:
    """Gives the penalised cost at a point, and the gradient of its smooth part."""
    l1, l2 = objective.strengths(penalty)

    def cost(point: Point) -> tuple[float, Array]:
        W = point.W
        return point.loss + float((l2 / 2 * W * W + l1 * abs(W)).sum()), point.gradient + l2 * W

    return cost


def can_factorise(objective: Objective) -> bool:
    """Whether a Hessian and its factor cost less than the hundred or so products that they would replace."""
    (n, d), k = objective.X.shape, objective.outputs
    entries = objective.X.size
    forming = entries * (entries / n) * k**2 / (32 if objective.is_dense else 2)
    return bool(forming + (k * d) ** 3 / 50 < 20 * entries * (1 + k / 4) + 2e7)


def directions_for(
    objective: Objective, penalty: Penalty, control: Control
) -> tuple[str, Callable[[Point, Array, float], Direction], float]:
    """The route's name, its source of steps, and the share of the cost below which a gain ends the fit."""
    if penalty.l1 or penalty.positive:
        return "proximal-newton", Proximal(objective, penalty), control.tol**2
    if control.solver == "newton" or (control.solver != "newton-cg" and can_factorise(objective)):
        return "newton", Factorised(objective, penalty), control.tol**2
    # An inexact step sees less of the gain, but conjugate gradients also pay for every further digit.
    return "newton-cg", HessianFree(objective, penalty, control.tol / 10), control.tol / 10


def newton(objective: Objective, penalty: Penalty, start: Point, control: Control) -> Fit:
    cost_at = cost_of(objective, penalty)
    route, find, share = directions_for(objective, penalty, control)
    point, W = start, start.W
    gains = [0.0]  # so that a start far out on a ray is seen to be on one
    runaway = False

    def steps() -> Iterator[Step]:
        nonlocal point, W, runaway
        cost, gradient = cost_at(point)
        floor = ROUNDING * cost
        while cost > floor:
            step, gain, exact = find(point, gradient, cost)
            gains.append(gain)
            last = gain <= 2 * max(share * cost, floor) and (exact or route != "proximal-newton" or gain <= floor)
            # A row that is being pushed far out hides what else could be gained, until its curvature has faded.
            # Gains fall quadratically near a minimum, but only geometrically along such a ray.
            pushing = last and objective.largest_move(step) > LONG_MOVE
            runaway = pushing and gain > gains[-2] / 10
            last = last and (not pushing or gain <= 10 * floor)
            # The last step is taken on trust only where the curvature holds along it. At a hinge's kink it jumps.
            if last and (objective.is_quadratic or (objective.is_logarithmic and not pushing)):
                W = point.W + step
                yield Step((cost - max(gain, 0) / 2) / objective.weight, True)
            length = 1.0
            for _ in range(MOST_TRIALS):
                trial = objective.evaluate(point.W + length * step)
                trial_cost, trial_gradient = cost_at(trial)
                if trial_cost <= cost - SUFFICIENT * length * gain + floor:
                    break
                # The minimum of the parabola through the two costs and the first slope.
                fitted = gain * length / (2 * (trial_cost - cost + gain * length)) if np.isfinite(trial_cost) else 0
                length *= min(max(fitted, 0.1), 0.5)
            if not trial_cost < cost + last * floor:
                if objective.is_logarithmic and objective.largest_move(step) < SHORT_MOVE:
                    W = point.W + step
                elif gain > 1e-6 * cost + 100 * floor and not control.quiet and not objective.cancels(point):
                    warn(f"{control.label} stalled before the optimum, which may lie at the edge of the loss's domain.")
                break
            point, W, cost, gradient = trial, trial.W, trial_cost, trial_gradient
            first = max(start.loss, cost)  # a warm start's penalty may be vast, and leaves no rounding behind
            # Residuals are rounded, and only then squared.
            floor = ROUNDING / 10 * np.sqrt(first) * np.sqrt(cost) if objective.is_quadratic else ROUNDING * first
            yield Step(cost / objective.weight, last)
        yield Step(cost / objective.weight, True)

    cure = None if control.quiet else CURE
    with serial_blas() if start.W.size >= 32 else nullcontext():
        history = iterate(steps(), max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=cure)
    return Fit(W, point, history, route, runaway, gains[-1])
