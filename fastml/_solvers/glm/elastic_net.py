"""Squared error with the elastic-net penalty, for one strength or a falling path of them."""

from typing import NamedTuple

import numpy as np

from fastml._backend import serial_blas
from fastml._base.caching import cached_property
from fastml._solvers.glm.directions import EXHAUSTED, FIRST_COLUMNS, minimise_l1_quadratic
from fastml._solvers.glm.minimize import solve
from fastml._solvers.glm.newton import Control, cost_of
from fastml._solvers.glm.objective import GramObjective, Objective, Penalty, Point
from fastml._solvers.glm.wide_net import WideNet
from fastml._solvers.lstsq.iterative import target_objective
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.wide import WideDesign
from fastml._typing import Array

GRAM_COLUMNS = 200  # up to which a Gram matrix costs less than the passes of one fit
PATH_GRAM_COLUMNS = 2048  # likewise, of a path
DUAL_ROWS = 256  # up to which a step on the dual of a wide problem costs less than one over a working set
DUAL_VALUES = 2**23  # of X, which the dual copies
SMALL_VALUES = 2**18  # of X; with more, the dual's passes pay only once the support exceeds the rows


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


def uses_gram(columns: int, fits: int) -> bool:
    """Whether so many fits to tall data repay its Gram matrix."""
    return columns <= (GRAM_COLUMNS if fits == 1 else PATH_GRAM_COLUMNS)


class Path:
    """Fits of one target, each of which starts from the one before. ``fits`` is how many the design will serve."""

    def __init__(self, design: Design, target: int, fits: int, start: Array | None = None) -> None:
        n, d = design.X.shape
        self.plain = self.objective = target_objective(design, target)
        if d < n and uses_gram(d, fits):
            weight, mean, _, scatter = design.moments
            own = np.append(np.arange(d), d + target)
            self.objective = GramObjective(self.plain, weight, mean[own], scatter[np.ix_(own, own)])
        self.point = self.objective.first_point(None if start is None else self.objective.from_raw(start[None]))
        self.design = design
        self.target = target
        self.is_long = fits > 1

    @cached_property
    def dual(self) -> WideNet:
        return WideNet(WideDesign(self.design), self.target)

    def fit(self, alpha: float, l1_ratio: float, positive: bool, control: Control) -> PathPoint:
        penalty = penalty_of(self.objective, alpha, l1_ratio, positive)
        if positive and (self.point.W[0, :-1] < 0).any():
            start = self.objective.to_raw(self.point.W)
            start[0, :-1] = start[0, :-1].clip(0)
            self.point = self.objective.first_point(self.objective.from_raw(start))
        if self.is_long and (found := self._proved(self._shortcut(penalty), penalty, control)):
            return found
        if self.objective is not self.plain:
            control = control._replace(solver="newton")
        fit = solve(self.objective, penalty, control, self.point)
        if self.objective.cancels(fit.point):
            start = self.objective.to_raw(fit.W)
            self.objective = self.plain
            fit = solve(self.objective, penalty, control, start)
        self.point = fit.point if (fit.point.W == fit.W).all() else self.objective.evaluate(fit.W)
        gap = duality_gap(self.point, penalty, fit.decrement)
        return PathPoint(self.objective.to_raw(fit.W)[0], gap / self.objective.weight, fit.history)

    def _shortcut(self, penalty: Penalty) -> Array | None:
        """W from one solve over all the columns, where the problem is small enough in either direction."""
        n, d = self.design.X.shape
        W = self.point.W
        w = W[0, :-1]
        if self.objective is not self.plain and d <= FIRST_COLUMNS and (penalty.l1 or penalty.l2):
            H = self.design.moments.scatter[:d, :d].copy()
            squares = H.diagonal().clip(0) + penalty.l2
            np.fill_diagonal(H, np.where(squares > 0, squares, 1))
            slopes = self.point.gradient[0, :-1] + penalty.l2 * w
            floor = np.full(d, 0 if penalty.positive else -np.inf, float)
            W = self.objective.start()
            W[0, :-1] = minimise_l1_quadratic(H, slopes, w, np.full(d, penalty.l1), floor, EXHAUSTED * self.point.loss)
            return W
        fits_dual = penalty.l2 and n <= min(d, DUAL_ROWS) and n * d <= DUAL_VALUES
        if fits_dual and (n * d <= SMALL_VALUES or np.count_nonzero(w) > n):
            with serial_blas():
                return self.objective.from_raw(self.dual.solve(penalty, w)[None])
        return None

    def _proved(self, W: Array | None, penalty: Penalty, control: Control) -> PathPoint | None:
        """Move there, if the duality gap shows that it is the optimum."""
        if W is None:
            return None
        point = self.objective.evaluate(W)
        cost = cost_of(self.objective, penalty)(point)[0]
        gap = duality_gap(point, penalty, np.inf)
        if not gap <= control.tol**2 * cost or self.objective.cancels(point):
            return None
        self.point = point
        return PathPoint(self.objective.to_raw(W)[0], gap / self.objective.weight, [cost / self.objective.weight])
