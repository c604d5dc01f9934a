"""Newton's method with a line search, for any loss and penalty.

It stops on the Newton decrement, as a share of the cost (Boyd and Vandenberghe, Convex Optimization, 9.5). Unlike the
gradient's size, that does not depend on the columns' units, the target's unit or a class's rarity. Here ``decrement``
always holds its square, g' H^-1 g, which near the optimum is twice the cost that is left to remove.

The rules for stopping and for backtracking are the kernel ``stopping``, which the problems of a batch also follow.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base.driver import Step, iterate, warn
from fastml._solvers.glm.batch_of_one import fit_small
from fastml._solvers.glm.directions import Direction, Factorised, HessianFree, Proximal, ThroughRows
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty, Point
from fastml._typing import Array

MOST_TRIALS = 60  # in a line search; each at least halves the step
SHORT_MOVE = 1e-6  # of a score; the decrease from less may be lost in the rounding of the loss's own terms
STALLED = 1e-6  # of the cost: a line search that fails at a larger decrement has not failed from rounding
SERIAL_BLAS_SIZE = 32  # coefficients, from which BLAS is kept to one thread so as not to compete with the kernels
CURE = "Raise max_iter, or the penalty."

Watcher = Callable[[Iterator[Step], Callable[[], Array]], Iterator[Step]]  # passes the steps on, and may ask for W


class Control(NamedTuple):
    label: str
    tol: float
    max_iter: int
    verbose: int = 0
    solver: str = "auto"
    learning_rate: float = 0
    quiet: bool = False  # for a fit that only informs another, and so warns of nothing
    watcher: Watcher | None = None  # SciPy's methods take none

    def watched(self, steps: Iterator[Step], coefficients: Callable[[], Array]) -> Iterator[Step]:
        return steps if self.watcher is None else self.watcher(steps, coefficients)


class Fit(NamedTuple):
    W: Array  # for the objective's origin
    point: Point  # the last one evaluated, which may be a tiny step before W
    history: list[float]  # the cost per unit of weight
    route: str
    runaway: bool = False  # the steps stayed long while the decrements vanished: the optimum is at infinity
    decrement: float = np.inf  # the last step's squared Newton decrement: twice the cost that was left to remove
    solve: Callable[[Array], Array] | None = None  # by that step's Hessian, if it was whole and there is no penalty


def cost_of(objective: BaseObjective, penalty: Penalty) -> Callable[[Point], tuple[float, Array]]:
    """Gives the penalised cost at a point, and the gradient of its smooth part."""
    l1, l2 = objective.strengths(penalty)

    def cost(point: Point) -> tuple[float, Array]:
        W = point.W
        return point.loss + float((l2 / 2 * W * W + l1 * abs(W)).sum()), point.gradient + l2 * W

    return cost


def can_factorise(objective: BaseObjective) -> bool:
    """Whether a Hessian and its factor cost less than the hundred or so products that they would replace."""
    n, d, entries, _, dense = objective.layout
    k = objective.outputs
    forming = entries * (entries / n) * k**2 / (32 if dense else 2)
    return bool(forming + (k * d) ** 3 / 50 < 20 * entries * (1 + k / 4) + 2e7)


class Method(NamedTuple):
    route: str
    direction: Callable[[Point, Array, float], Direction]  # from a point, its gradient and its cost
    tolerance: float  # the fit ends when half the decrement is below this share of the cost


def choose_method(objective: BaseObjective, penalty: Penalty, control: Control) -> Method:
    if penalty.l1 or penalty.positive:
        return Method("proximal-newton", Proximal(objective, penalty), control.tol**2)
    if control.solver == "newton" or (control.solver != "newton-cg" and can_factorise(objective)):
        n, d, *_ = objective.layout
        is_uniform = penalty.l2 and penalty.factors is None
        if isinstance(objective, Objective) and objective.outputs == 1 and is_uniform and n < d:
            return Method("newton", ThroughRows(objective, penalty), control.tol**2)
        return Method("newton", Factorised(objective, penalty), control.tol**2)
    # An inexact step underestimates the decrement, but conjugate gradients also pay for every further digit.
    return Method("newton-cg", HessianFree(objective, penalty, control.tol / 10), control.tol / 10)


class Iterate(NamedTuple):
    """A point with its penalised cost, and the gradient of that cost's smooth part."""

    point: Point
    cost: float
    gradient: Array


class Newton:
    """The state of one fit. ``steps`` advances it."""

    def __init__(self, objective: BaseObjective, penalty: Penalty, start: Point, control: Control) -> None:
        self.objective = objective
        self.control = control
        self.method = choose_method(objective, penalty, control)
        self.cost_at = cost_of(objective, penalty)
        self.first_loss = start.loss
        self.current = Iterate(start, *self.cost_at(start))
        self.W = start.W  # the answer: the current point's, or a last step beyond it
        self.noise = kernels.stopping.cost_noise(0, self.current.cost, False)  # the rounding error of a cost
        self.decrement = 0.0  # so that a start far out towards infinity is seen to be so
        self.runaway = False

    def steps(self) -> Iterator[Step]:
        weight = self.objective.weight
        while self.current.cost > self.noise:
            point, cost, gradient = self.current
            direction = self.method.direction(point, gradient, cost)
            converged, moves_far = self._test_convergence(direction)

            # The last step needs no line search where the curvature holds along it. At a hinge's kink it jumps.
            if converged and (self.objective.is_quadratic or (self.objective.is_logarithmic and not moves_far)):
                self.W = point.W + direction.step
                yield Step((cost - max(direction.decrement, 0) / 2) / weight, True)
                return

            trial = self._line_search(direction)
            if not trial.cost < cost + (self.noise if converged else 0):
                self._end_without_decrease(direction)
                break
            self._accept(trial)
            yield Step(trial.cost / weight, converged)
        yield Step(self.current.cost / weight, True)

    def _test_convergence(self, direction: Direction) -> tuple[bool, bool]:
        """Whether this step is the last, and whether it moves some row's score far although its decrement is small."""
        previous = self.decrement
        self.decrement = direction.decrement
        small = kernels.stopping.is_small(self.decrement, self.current.cost, self.method.tolerance, self.noise)
        if self.method.route == "proximal-newton" and not direction.exact:
            small = small and self.decrement <= self.noise  # it says nothing of columns outside the working set
        if not small:
            self.runaway = False
            return False, False
        move = self.objective.largest_move(direction.step)
        last, moves_far, self.runaway = kernels.stopping.judge_step(move, self.decrement, previous, self.noise)
        return last, moves_far

    def _line_search(self, direction: Direction) -> Iterate:
        """Backtrack from the whole step until Armijo's condition holds, or else give the last trial."""
        step, decrement, _ = direction
        cost = self.current.cost
        length = 1.0
        for _ in range(MOST_TRIALS):
            point = self.objective.evaluate(self.current.point.W + length * step)
            trial = Iterate(point, *self.cost_at(point))
            length = kernels.stopping.next_length(length, cost, trial.cost, decrement, self.noise)
            if not length:
                break
        return trial

    def _end_without_decrease(self, direction: Direction) -> None:
        """Take a step that is too short for the cost to show its effect; warn if a long one has failed."""
        point, cost, _ = self.current
        if self.objective.is_logarithmic and self.objective.largest_move(direction.step) < SHORT_MOVE:
            self.W = point.W + direction.step
            return
        noise = self.noise
        if self.objective.is_quadratic:  # a start that fits exactly says nothing of the size of what is rounded
            y, weights, _ = self.objective.targets
            loss_at_zero = self.objective.weight * float(np.average(y**2, weights=weights)) / 2
            noise = max(noise, kernels.stopping.cost_noise(loss_at_zero, cost, True))
        stalled = direction.decrement > STALLED * cost + 100 * noise
        if stalled and not self.control.quiet:
            warn(f"{self.control.label} stalled before the optimum, which may lie at the edge of the loss's domain.")

    def _accept(self, trial: Iterate) -> None:
        self.current = trial
        self.W = trial.point.W
        self.noise = kernels.stopping.cost_noise(self.first_loss, trial.cost, self.objective.is_quadratic)


def newton(objective: BaseObjective, penalty: Penalty, start: Point, control: Control) -> Fit:
    proximal = bool(penalty.l1 or penalty.positive)
    plain = not (control.verbose or control.watcher) and (proximal or control.solver != "newton-cg")
    if plain and (small := fit_small(objective, penalty, start, control.tol**2, control.max_iter)):
        W, history = small
        return Fit(W, objective.evaluate(W), history, "proximal-newton" if proximal else "newton")
    state = Newton(objective, penalty, start, control)
    steps = control.watched(state.steps(), lambda: state.W)
    cure = None if control.quiet else CURE
    with serial_blas() if start.W.size >= SERIAL_BLAS_SIZE else nullcontext():
        history = iterate(steps, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=cure)
    route, direction, _ = state.method
    solve = direction.solve if isinstance(direction, Factorised) and not any(penalty) else None
    return Fit(state.W, state.current.point, history, route, state.runaway, state.decrement, solve)
