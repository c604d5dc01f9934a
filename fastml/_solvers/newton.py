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
from fastml._solvers.directions import Direction, Factorised, HessianFree, Proximal
from fastml._solvers.objective import Objective, Penalty, Point
from fastml._typing import Array

SUFFICIENT = 1e-4  # the share of the promised gain that a step must deliver
MOST_TRIALS = 60
ROUNDING = 1e-14  # of the first cost: a gain below it cannot be seen
LONG_MOVE = 0.5  # of a score; along a ray, each Newton step moves one by at least 1
CURE = "Raise max_iter, or the penalty."


class Control(NamedTuple):
    label: str
    tol: float
    max_iter: int
    verbose: int = 0
    solver: str = "auto"
    learning_rate: float = 0


class Fit(NamedTuple):
    W: Array  # for the objective's origin
    point: Point  # the last one evaluated, which may be a tiny step before W
    history: list[float]  # the cost per unit of weight
    route: str
    runaway: bool = False  # the steps stayed long while the gains vanished: the optimum is at infinity


def cost_of(objective: Objective, penalty: Penalty) -> Callable[[Point], tuple[float, Array]]:
    """Gives the penalised cost at a point, and the gradient of its smooth part."""
    l1, l2 = objective.strengths(penalty)

    def cost(point: Point) -> tuple[float, Array]:
        W = point.W
        return point.loss + float((l2 / 2 * W**2 + l1 * abs(W)).sum()), point.gradient + l2 * W

    return cost


def can_factorise(objective: Objective) -> bool:
    """Whether a Hessian and its factor cost less than the hundred or so products that they would replace."""
    (n, d), k = objective.X.shape, objective.outputs
    entries = objective.X.size
    forming = entries * (entries / n) * k**2 / (32 if objective.is_dense else 2)
    return bool(forming + (k * d) ** 3 / 50 < 20 * entries * (1 + k / 4) + 2e7)


def newton(objective: Objective, penalty: Penalty, start: Point, control: Control) -> Fit:
    cost_at, point, W, gains, runaway = cost_of(objective, penalty), start, start.W, [np.inf], False
    find: Callable[[Point, Array, float], Direction]
    # An inexact step sees less of the gain, but conjugate gradients also pay for every further digit.
    route, find, share = "newton-cg", HessianFree(objective, penalty, control.tol / 10), control.tol / 10
    if penalty.l1 or penalty.positive:
        route, find, share = "proximal-newton", Proximal(objective, penalty), control.tol**2
    elif control.solver == "newton" or (control.solver != "newton-cg" and can_factorise(objective)):
        route, find, share = "newton", Factorised(objective, penalty), control.tol**2

    def steps() -> Iterator[Step]:
        nonlocal point, W, runaway
        cost, gradient = cost_at(point)
        first, floor = cost, ROUNDING * cost
        while cost > floor:
            step, gain, exact = find(point, gradient, cost)
            gains.append(gain)
            if gain <= 2 * max(share * cost, floor) and (exact or route != "proximal-newton" or gain <= floor):
                # A row that is being pushed far out hides what else could be gained, until its curvature has faded.
                # Gains fall quadratically near a minimum, but only geometrically along such a ray.
                pushing = objective.largest_move(step) > LONG_MOVE
                runaway = pushing and gain > gains[-2] / 10
                if not pushing or gain <= 10 * floor:
                    W = point.W + step
                    yield Step((cost - max(gain, 0) / 2) / objective.weight, True)
            else:
                runaway = False
            length = 1.0
            for _ in range(MOST_TRIALS):
                trial = objective.evaluate(point.W + length * step)
                trial_cost, trial_gradient = cost_at(trial)
                if trial_cost <= cost - SUFFICIENT * length * gain + floor:
                    break
                # The minimum of the parabola through the two costs and the first slope.
                fitted = gain * length / (2 * (trial_cost - cost + gain * length)) if np.isfinite(trial_cost) else 0
                length *= min(max(fitted, 0.1), 0.5)
            if not trial_cost < cost:
                if gain > 1e-6 * cost + 100 * floor:
                    warn(f"{control.label} stalled before the optimum, which may lie at the edge of the loss's domain.")
                break
            point, W, cost, gradient = trial, trial.W, trial_cost, trial_gradient
            if objective.is_quadratic:  # residuals are rounded, and only then squared
                floor = ROUNDING / 10 * np.sqrt(first * cost)
            yield Step(cost / objective.weight, False)
        yield Step(cost / objective.weight, True)

    with serial_blas() if start.W.size >= 32 else nullcontext():
        history = iterate(steps(), max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=CURE)
    return Fit(W, point, history, route, runaway)
