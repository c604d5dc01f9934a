"""Squared error with the elastic-net penalty, for one strength or a falling path of them.

Exact compiled methods take a path as far as they can: over the Gram matrix of tall data, or else over screened columns
and then on the dual. Proximal Newton, which reads the rows themselves, takes whatever is left.
"""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base.input.features import packed
from fastml._solvers.glm.minimize import solve
from fastml._solvers.glm.newton import SERIAL_BLAS_SIZE, Control
from fastml._solvers.glm.objective import Penalty, Point
from fastml._solvers.glm.screening import Stretch, by_gram, by_screening, with_intercepts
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


def penalty_of(weight: float, alpha: float, l1_ratio: float, positive: bool = False) -> Penalty:
    return Penalty(weight * alpha * l1_ratio, weight * alpha * (1 - l1_ratio), positive)


def slopes_at_zero(design: Design, fits: int) -> Array:
    """The gradient of the loss per unit of weight, from the moments if so many fits will need them anyway."""
    d = design.X.shape[1]
    if _suits_gram(design, fits):
        return np.asarray(-design.moments.scatter[d, :d] / design.moments.weight)
    objective = target_objective(_with_array(design), 0)
    return np.asarray(objective.first_point().gradient[0, :-1] / objective.weight)


def alpha_grid(slopes: Array, l1_ratio: float, positive: bool, count: int, eps: float) -> Array:
    """From the weakest penalty that leaves every coefficient zero, down to ``eps`` of it."""
    if not l1_ratio:
        raise ValueError("With l1_ratio=0 no penalty makes the coefficients zero, so give the alphas as a list.")
    largest = (-slopes if positive else abs(slopes)).max() / l1_ratio
    return np.geomspace(largest, eps * largest, count) if largest > 0 else np.full(count, np.finfo(float).resolution)


def duality_gap(point: Point, penalty: Penalty, decrement: float) -> float:
    """Without a penalty no dual point is feasible, but half the squared Newton decrement is a quadratic's own gap."""
    if not penalty.l1 and not penalty.l2:
        return min(max(decrement, 0) / 2, point.loss)
    w = point.W[0, :-1]
    smooth = point.loss + float((penalty.l2 / 2 * w) @ w)
    return kernels.active_set.duality_gap(w, point.gradient[0, :-1] + penalty.l2 * w, smooth, *penalty)


def uses_gram(columns: int, fits: int) -> bool:
    """Whether so many fits to tall data repay its Gram matrix."""
    return columns <= (GRAM_COLUMNS if fits == 1 else PATH_GRAM_COLUMNS)


def _suits_gram(design: Design, fits: int) -> bool:
    n, d = design.X.shape
    return d < n and uses_gram(d, fits)


def _with_array(design: Design) -> Design:
    """Only the moments read a frame where it lies. For other routes the design takes one copy, and keeps it."""
    design.X = packed(design.X)
    return design


class Path:
    """The fits of one target, each of which starts from the one before. A route goes on from the last point."""

    def __init__(
        self, design: Design, target: int, alphas: Array, l1_ratio: float, positive: bool, start: Array | None = None
    ) -> None:
        self.design = design
        self.target = target
        self.weight = float(len(design.Y) if design.weights is None else design.weights.sum())
        self.unit = penalty_of(self.weight, 1, l1_ratio, positive)
        self.alphas = alphas  # those that are still to come
        self.last = np.zeros(design.X.shape[1] + 1) if start is None else np.array(start, float)  # [w, b]
        if positive:
            self.last[:-1] = self.last[:-1].clip(0)
        self.points: list[PathPoint] = []

    def follow(self, control: Control, fits: int) -> list[PathPoint]:
        """``fits`` is how many the design will serve."""
        with serial_blas() if len(self.last) >= SERIAL_BLAS_SIZE else nullcontext():
            if _suits_gram(self.design, fits):
                self._keep(by_gram(self.design, self.target, self.last[:-1], self.alphas, self.unit))
            elif fits > 1:
                self._follow_wide()
        if len(self.alphas):
            self._follow_by_newton(control)
        return self.points

    def _keep(self, stretch: Stretch) -> None:
        W, costs, gaps = stretch
        for row, cost, gap in zip(W, costs.tolist(), gaps.tolist(), strict=True):
            self.points.append(PathPoint(row, gap / self.weight, [cost / self.weight]))
            self.last = row
        self.alphas = self.alphas[len(W) :]

    def _follow_wide(self) -> None:
        n, d = self.design.X.shape
        objective = target_objective(_with_array(self.design), self.target)
        suits_dual = self.unit.l2 > 0 and n <= min(d, DUAL_ROWS) and n * d <= DUAL_VALUES
        if self.unit.l1 and not (suits_dual and n * d <= SMALL_VALUES):
            for stretch in by_screening(objective, self.last[:-1], self.alphas, self.unit, n if suits_dual else d):
                self._keep(stretch)
        if suits_dual and len(self.alphas):
            objective.require_finite_features()
            wide = WideDesign(self.design)
            columns = np.ascontiguousarray(wide.columns(slice(None)).T, float)
            y = np.ascontiguousarray(wide.targets[:, self.target])
            W, costs, gaps = kernels.net_dual.follow_path(columns, y, self.last[:-1], self.alphas, *self.unit)
            self._keep((with_intercepts(W, wide.mean, wide.target_mean[self.target]), costs, gaps))

    def _follow_by_newton(self, control: Control) -> None:
        objective = target_objective(_with_array(self.design), self.target)
        point = objective.first_point(objective.from_raw(self.last[None]) if self.last[:-1].any() else None)
        for alpha in self.alphas:
            penalty = self.unit._replace(l1=alpha * self.unit.l1, l2=alpha * self.unit.l2)
            fit = solve(objective, penalty, control, point)
            point = fit.point if (fit.point.W == fit.W).all() else objective.evaluate(fit.W)
            gap = duality_gap(point, penalty, fit.decrement)
            self.points.append(PathPoint(objective.to_raw(fit.W)[0], gap / self.weight, fit.history))
