"""The textbook optimisers for a smooth cost: batch gradient descent, conjugate gradient, BFGS and L-BFGS.

A small gradient does not show that a fit is near its optimum when columns are correlated, nor whether there is an
optimum. The Newton decrement decides both.
"""

from collections.abc import Iterator

import numpy as np

from fastml._base.driver import Step, iterate
from fastml._solvers.conjugate_gradients import inner
from fastml._solvers.glm.newton import Control, Fit, choose_method, cost_of, newton
from fastml._solvers.glm.objective import BaseObjective, Penalty, Point
from fastml._solvers.glm.preconditioners import diagonal_solver
from fastml._solvers.quasi_newton import OUT_OF_ITERATIONS, descend

SCIPY_METHODS = {"cg": "CG", "bfgs": "BFGS", "lbfgs": "L-BFGS-B"}
EXPLOSION = 1e6  # times the first cost
SEPARATION_STEPS = 100  # of Newton's method; some 35 towards infinity take its decrement below rounding


def _unfinished(
    objective: BaseObjective, penalty: Penalty, point: Point, history: list[float], control: Control
) -> Fit:
    """The fit as the method left it. Newton's method goes on alone, to see whether an optimum exists."""
    runaway = False
    if objective.is_logarithmic and (penalty.spares_some or not any(penalty)):
        ahead = Control(control.label, tol=1e-4, max_iter=SEPARATION_STEPS, quiet=True)
        runaway = newton(objective, penalty, objective.first_point(point.W), ahead).runaway
    return Fit(point.W, point, history, control.solver, runaway)


def gradient_descent(objective: BaseObjective, penalty: Penalty, start: Point, control: Control) -> Fit:
    """theta -= learning_rate * gradient of the mean cost, for all of theta at once, on the columns as they are."""
    cost_at = cost_of(objective, penalty)
    point = start
    solve = diagonal_solver(*objective.column_scales(start, objective.strengths(penalty)[1]))
    first, gradient = cost_at(start)
    diverged = ValueError(
        f"Gradient descent diverged: the cost rose from {first / objective.weight:.4g}. Lower "
        f"learning_rate={control.learning_rate}, or scale the features, for example with StandardScaler."
    )

    def steps() -> Iterator[Step]:
        nonlocal point, gradient
        theta = objective.to_raw(start.W)
        understated = 1.0  # how many times the Newton decrement last exceeded its estimate from the diagonal
        for left in reversed(range(control.max_iter)):
            theta -= control.learning_rate / objective.weight * objective.raw_gradient(gradient)
            point = objective.evaluate(objective.from_raw(theta))
            cost, gradient = cost_at(point)
            if not cost <= (EXPLOSION if left else 1 + 1e-12) * first:
                raise diverged
            estimate = inner(gradient, solve(gradient))
            enough = control.tol**2 * cost
            if 0 < understated * estimate < enough:
                find = choose_method(objective, penalty, control).direction
                understated = max(1, find(point, gradient, cost).decrement / (2 * estimate))
            yield Step(cost / objective.weight, understated * estimate < enough)

    cure = "Raise max_iter or learning_rate, or scale the features." if control.tol else None
    watched = control.watched(steps(), lambda: point.W)
    history = iterate(watched, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=cure)
    return _unfinished(objective, penalty, point, history, control)


def by_scipy(objective: BaseObjective, penalty: Penalty, start: Point, control: Control) -> Fit:
    """The method sees centred columns of equal curvature and a first cost of 1, so units do not reach it.

    Where it stops of its own accord, Newton's method confirms the optimum with one step, or goes the rest of the way.
    """
    cost_at = cost_of(objective, penalty)
    center, diagonal = objective.column_scales(start, objective.strengths(penalty)[1])
    center = np.append(center, 0)
    size = cost_at(start)[0] or 1.0
    units = np.sqrt(np.divide(size, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0))

    def point_at(moves: np.ndarray) -> Point:
        step = units * moves.reshape(start.W.shape)
        step[:, -1] -= step @ center
        return objective.evaluate(start.W + step)

    def scaled(moves: np.ndarray) -> tuple[float, np.ndarray]:
        cost, gradient = cost_at(point_at(moves))
        return cost / size, (units * (gradient - gradient[:, -1:] * center)).ravel() / size

    result, costs = descend(
        scaled,
        np.zeros(start.W.size),
        method=SCIPY_METHODS[control.solver],
        tol=control.tol / 10,
        max_iter=control.max_iter,
        label=control.label,
        cure="Raise max_iter, or use solver='auto'.",
        verbose=control.verbose,
    )
    point = point_at(result.x)
    history = [cost * size / objective.weight for cost in costs]
    if result.status == OUT_OF_ITERATIONS:
        return _unfinished(objective, penalty, point, history, control)
    rest = newton(objective, penalty, point, control._replace(max_iter=control.max_iter - len(history) + 1, verbose=0))
    return rest._replace(history=history[:-1] + rest.history, route=control.solver)
