"""Linear SVMs with an L2 penalty: coordinate descent on the dual for sparse, wide rows, and else Newton's method.

Rows of text are nearly orthogonal and few of them are support vectors, so a sweep over those few gains much and costs
little. Where the rows are alike it crawls. The duality gap shows that, and Newton's method takes over.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import side_by_side
from fastml._base.driver import Step, iterate
from fastml._base.input.features import row_blocks
from fastml._base.models.linear import affine_scores
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.minimize import solve, solve_hinge
from fastml._solvers.glm.newton import CURE, Control, can_factorise
from fastml._solvers.glm.objective import SMALLEST, Objective, Penalty
from fastml._solvers.small_svm import solve_small
from fastml._types.enums import Family
from fastml._typing import Array

ROWS_PER_COLUMN = 4  # with more, the rows depend on each other so much that descent is not worth trying
# Raw counts of common words put most of each row's squared length in the mean row. Descent is then slower, and under
# the squared hinge it beats Newton's method only if there are far fewer rows.
ALIKE_SHARE = 0.5
ALIKE_ROWS_PER_COLUMN = 0.5
RELAXATION = 1.4  # steps are this much longer than to the coordinate's minimum, which saves about a fifth of them
INTERCEPT_SHARE = 0.03  # of a row's squared length: what the intercept adds to a coordinate's curvature
PASSES_PER_STEP = 4  # the sweeps between two looks at every row read about as much as so many passes over X
MOST_SWEEPS = 32  # between two looks; the active rows have changed by then
CALL_VALUES = 2**24  # of X, read in one call of the kernel, so that Ctrl-C is heard
# Passes in which the gap must fall tenfold. At a slower rate, Newton's method is the quicker.
PATIENCE = {Family.SQUARED_HINGE: 100, Family.SMOOTH_HINGE: 400}


class Solution(NamedTuple):
    W: Array  # (1, d + 1), with the intercept last
    history: list[float]  # the cost per unit of weight
    alpha: Array | None = None  # the dual's variables, if descent found the optimum


class DualDescent:
    """The state of one fit; fastml.reference.linear_dual states the dual.

    The intercept's column is common to all rows, and would shorten every step. So the sweeps see a smaller constant,
    and a proximal term about the last intercept makes up the difference.
    """

    def __init__(self, objective: Objective, C: float, squares: Array, start: Array | None) -> None:
        n, d = objective.X.shape
        self.objective = objective
        self.C = C
        self.signs = 2 * objective.y - 1
        self.squared = objective.loss.family == Family.SQUARED_HINGE
        costs = np.full(n, float(C)) if objective.weights is None else C * objective.weights
        self.upper = np.where(costs > 0, np.inf, 0) if self.squared else costs
        self.ridge = np.divide(0.5 * self.squared, costs, out=np.zeros(n), where=costs > 0)
        self.scaling = objective.intercept_scaling or 0.0
        typical = weighted_sum(squares, objective.weights) / objective.weight
        self.bias = min(self.scaling, float(np.sqrt(INTERCEPT_SHARE * typical)) or np.inf)
        coupled = squares + self.bias**2
        curvatures = np.maximum(coupled + self.ridge, SMALLEST)
        self.rates = (1 + (RELAXATION - 1) * coupled / curvatures) / curvatures
        self.alpha = np.zeros(n) if start is None else np.minimum(start, self.upper)
        self.w = np.zeros(d + 1)
        if start is not None:
            self.w[:-1] = (self.signs * self.alpha) @ objective.X
        self.intercept = 0.0 if start is None else self.scaling**2 * weighted_sum(self.signs, start)
        self.stalled = False

    def _sweep(self, order: Array) -> None:
        X = self.objective.X
        if self.scaling:
            center = self.intercept * (1 - (self.bias / self.scaling) ** 2)
            self.w[-1] = center / self.bias + self.bias * weighted_sum(self.signs, self.alpha)
        for turns in row_blocks(len(order), X.nnz // X.shape[0], CALL_VALUES):
            kernels.linear_dual.descend(
                X, self.bias, self.signs, self.upper, self.ridge, self.rates, order[turns], self.alpha, self.w
            )
        self.intercept = self.bias * self.w[-1]

    def _survey(self) -> tuple[float, float, Array]:
        """The primal cost, the duality gap, and the rows whose variables are not held at a bound."""
        alpha = self.alpha
        coef = self.w[:-1]
        slacks = 1 - self.signs * affine_scores(self.objective.X, coef[None], np.array([self.intercept]))[:, 0]
        loss = self.C * weighted_sum(np.maximum(slacks, 0) ** (1 + self.squared), self.objective.weights)
        cost = loss + weighted_sum(coef, coef) / 2
        gap = loss - weighted_sum(slacks - self.ridge * alpha / 2, alpha)
        if self.scaling:
            cost += (self.intercept / self.scaling) ** 2 / 2
            gap += (self.intercept / self.scaling - self.scaling * weighted_sum(self.signs, alpha)) ** 2 / 2
        return cost, gap, np.flatnonzero(((alpha > 0) | (slacks > 0)) & ((alpha < self.upper) | (slacks < 0)))

    def steps(self, tol: float) -> Iterator[Step]:
        """They end when the gap is ``tol`` of the cost, or when they have ``stalled``."""
        X = self.objective.X
        lengths = np.diff(X.indptr)
        random = np.random.default_rng(0)  # any order reaches the optimum, but a fixed one is much slower
        active = np.flatnonzero(self.upper)
        sweeps = 0
        passes = 0.0  # since the gap was last below the milestone
        milestone = np.inf
        while True:
            share = (lengths[active].sum() + len(active) + 1) / (X.nnz + len(lengths))
            sweeps = min(sweeps + 1, int(np.ceil(PASSES_PER_STEP / share)), MOST_SWEEPS)
            self._sweep(random.permuted(np.tile(active, (sweeps, 1)), axis=1).ravel())
            cost, gap, active = self._survey()
            passes += sweeps * share + 1
            if gap < milestone:
                milestone = gap / 10
                passes = 0
            converged = gap <= tol * cost < np.inf
            self.stalled = not converged and passes > PATIENCE[self.objective.loss.family]
            yield Step(cost / self.C / self.objective.weight, converged or self.stalled)


def row_squares(objective: Objective) -> Array | None:
    """The rows' squared lengths if descent suits X, and otherwise None."""
    n, d, _, _, dense = objective.layout
    if dense or n > ROWS_PER_COLUMN * d or can_factorise(objective):
        return None
    with np.errstate(over="ignore"):
        squares: Array = objective.X.power(2, dtype=float).sum(axis=1)
    if not SMALLEST < squares.max() < 1 / SMALLEST:  # Newton's method names what is wrong
        return None
    if objective.loss.family == Family.SQUARED_HINGE and n > ALIKE_ROWS_PER_COLUMN * d:
        mean = objective.X.sum(axis=0, dtype=float) / n
        if weighted_sum(mean, mean) > ALIKE_SHARE * squares.mean():
            return None
    return squares


def solve_svms(
    objectives: list[Objective], penalty: Penalty, control: Control, squares: Array | None, last: list[Solution] | None
) -> list[Solution]:
    """For objectives over one X, whose ``row_squares`` are given. ``last`` solves them under another penalty."""

    exact = solve_small(objectives, penalty, control)

    def solve_one(at: int) -> Solution:
        if found := exact[at]:
            return Solution(*found)
        return _solve_svm(objectives[at], penalty, control, None if penalty.l1 else squares, last[at] if last else None)

    places = range(len(objectives))
    if squares is None or penalty.l1 or control.verbose:  # Newton's passes have threads of their own
        return [solve_one(at) for at in places]
    return side_by_side(solve_one, places)


def _solve_svm(
    objective: Objective, penalty: Penalty, control: Control, squares: Array | None, last: Solution | None
) -> Solution:
    squared = objective.loss.family == Family.SQUARED_HINGE
    start = None if last is None else last.W
    history: list[float] = []
    if squares is not None and (last is None or last.alpha is not None):
        descent = DualDescent(objective, 1 / penalty.l2, squares, None if last is None else last.alpha)
        steps = descent.steps(control.tol / 10 if squared else control.tol)  # as the primal solvers stop
        history = iterate(steps, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=CURE)
        start = np.append(descent.w[:-1], descent.intercept)[None]
        if not descent.stalled:
            return Solution(start, history, descent.alpha)
        history.pop()
        control = control._replace(max_iter=control.max_iter - len(history))
    fit = solve(objective, penalty, control, start) if squared else solve_hinge(objective, penalty, control)
    return Solution(fit.W, history + fit.history)
