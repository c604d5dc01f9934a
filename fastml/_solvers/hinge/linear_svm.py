"""Linear SVMs: coordinate descent on the dual for sparse, wide rows, and else Newton's method.

Rows of text are nearly orthogonal and few of them are support vectors, so a sweep over those few gains much and costs
little. Where the rows are alike it crawls. The duality gap shows that, and Newton's method takes over.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml._backend.threads import side_by_side
from fastml._base.driver import iterate
from fastml._base.models.linear import affine_scores
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.minimize import solve, solve_hinge
from fastml._solvers.glm.newton import CURE, Control, Fit, can_factorise
from fastml._solvers.glm.objective import SMALLEST, Objective, Penalty
from fastml._solvers.hinge.dual_descent import ClassDescent, Descent, SignedDescent
from fastml._solvers.hinge.multipliers import solve_classes, solve_tube
from fastml._solvers.hinge.small_svm import solve_small
from fastml._types.enums import Family
from fastml._typing import Array, Matrix

ROWS_PER_COLUMN = 4  # with more, the rows depend on each other so much that descent is not worth trying
# Raw counts of common words put most of each row's squared length in the mean row. Descent is then slower, and under
# the squared hinge it beats Newton's method only if there are far fewer rows.
ALIKE_SHARE = 0.5
ALIKE_ROWS_PER_COLUMN = 0.5
FAR_TARGET = 100  # times the typical distance from the median target; a farther one would dominate the cost
SMALL_VALUES = 2**13  # of X, up to which hundreds of sweeps cost less than the Python of the method of multipliers


class Solution(NamedTuple):
    W: Array  # (1, d + 1), with the intercept last
    history: list[float]  # the cost per unit of weight
    beta: Array | None = None  # the dual's variables, if descent found the optimum


def _sound_squares(X: Matrix) -> Array | None:
    """The rows' squared lengths, or None if they are out of range: Newton's method then names what is wrong."""
    with np.errstate(over="ignore"):
        dense = isinstance(X, np.ndarray)
        squares: Array = np.einsum("ij,ij->i", X, X, dtype=float) if dense else X.power(2, dtype=float).sum(axis=1)
    return squares if SMALLEST < squares.max() < 1 / SMALLEST else None


def row_squares(objective: Objective) -> Array | None:
    """The rows' squared lengths if descent suits X, and otherwise None."""
    n, d, _, _, dense = objective.layout
    if dense or n > ROWS_PER_COLUMN * d or can_factorise(objective):
        return None
    squares = _sound_squares(objective.X)
    if squares is None:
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


def _descend_first(
    descent: Descent | None, control: Control, primal: Callable[[Control, Array | None], Fit]
) -> Solution:
    """If there is no descent, or it stalls, the primal solver gets the iterations that are left and the W so far."""
    history: list[float] = []
    if descent is not None:
        tol = control.tol / 10 if descent.squared else control.tol  # as the primal solvers stop
        steps = descent.steps(tol, control.max_iter)
        history = iterate(steps, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=CURE)
        if not descent.stalled:
            return Solution(descent.coefficients(), history, descent.variables)
        history.pop()
    start = None if descent is None else descent.coefficients()
    fit = primal(control._replace(max_iter=control.max_iter - len(history)), start)
    return Solution(fit.W, history + fit.history)


def _solve_svm(
    objective: Objective, penalty: Penalty, control: Control, squares: Array | None, last: Solution | None
) -> Solution:
    def primal(control: Control, start: Array | None) -> Fit:
        if objective.loss.family != Family.SQUARED_HINGE:
            return solve_hinge(objective, penalty, control)
        return solve(objective, penalty, control, last.W if start is None and last else start)

    descent = None
    if squares is not None and (last is None or last.beta is not None):
        descent = SignedDescent(objective, 1 / penalty.l2, squares, None, None if last is None else last.beta)
    return _descend_first(descent, control, primal)


def _regression_squares(objective: Objective, C: float) -> Array | None:
    """``row_squares`` for a regression, whose descent also suits wide dense X and, under the plain hinge, small X."""
    n, d, size, _, _ = objective.layout
    plain = objective.loss.family != Family.SQUARED_HINGE
    if n <= d or (plain and size <= SMALL_VALUES):
        return _sound_squares(objective.X)
    squares = row_squares(objective)
    if squares is not None or not plain or (squares := _sound_squares(objective.X)) is None:
        return squares
    # Where a row's whole pull moves its score by less than the targets vary, most go straight to a bound and stay.
    pull = C * weighted_sum(squares + (objective.intercept_scaling or 0) ** 2, objective.weights) / n
    return squares if pull < abs(objective.y - objective.y.mean()).mean() else None


def solve_regression(objective: Objective, epsilon: float, C: float, control: Control) -> Solution:
    """The objective's hinge applies to the distance by which a residual exceeds ``epsilon``.

    Under the plain hinge a target outside the tube pulls alike from any distance, but a wild one would make any gap a
    small share of the cost. So such targets are drawn in, which leaves the optimum as it is if they stay outside.
    """
    y = objective.y
    if objective.loss.family == Family.SQUARED_HINGE or np.ptp(y) == 0:
        return _solve_regression(objective, epsilon, C, control)
    middle = _middle(y)
    reach = FAR_TARGET * _middle(abs(y[y != middle] - middle))
    near = y.clip(middle - reach - epsilon, middle + reach + epsilon)
    if len(far := np.flatnonzero(near != y)):
        W, history, _ = _solve_regression(replace(objective, y=near), epsilon, C, control)
        residuals = near[far] - affine_scores(objective.X[far], W[0, :-1], W[0, -1])
        if (np.sign(y - near)[far] * residuals > epsilon + reach / 2).all():  # clearly, since W is not exact
            rest = weighted_sum(abs(y - near), objective.weights) / objective.weight
            return Solution(W, [cost + rest for cost in history])
    return _solve_regression(objective, epsilon, C, control)


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _solve_regression(objective: Objective, epsilon: float, C: float, control: Control) -> Solution:
    squares = _regression_squares(objective, C)
    descent = None if squares is None else SignedDescent(objective, C, squares, epsilon, None)
    return _descend_first(descent, control, lambda control, start: solve_tube(objective, epsilon, C, control, start))


def solve_crammer_singer(objective: Objective, C: float, control: Control) -> Solution:
    """The objective's y holds the classes' codes, and it has an output for each.

    Descent comes first whatever X is, since Newton's method has the unknowns of all classes at once.
    """
    squares = _sound_squares(objective.X)
    descent = None if squares is None else ClassDescent(objective, C, squares)
    return _descend_first(descent, control, lambda control, start: solve_classes(objective, C, control))
