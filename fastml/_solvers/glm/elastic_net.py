"""Squared error with the elastic-net penalty, for one strength or a falling path of them.

Exact compiled methods take a path as far as they can: over the Gram matrix of tall data, or else over screened columns
and then on the dual. Sparse columns are screened even for one strength, since no dense matrix is needed to solve them.
Proximal Newton, which reads the rows themselves, takes whatever is left.
"""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base.input.features import packed
from fastml._solvers.glm.minimize import solve
from fastml._solvers.glm.newton import SERIAL_BLAS_SIZE, Control
from fastml._solvers.glm.objective import Objective, Penalty, Point
from fastml._solvers.glm.screening import (
    Stretch,
    by_gram,
    by_screening,
    is_large_and_sparse,
    violations_of,
    with_intercepts,
)
from fastml._solvers.lstsq.iterative import target_objective
from fastml._solvers.lstsq.least_squares import least_squares
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.wide import WideDesign
from fastml._typing import Array

GRAM_COLUMNS = 200  # up to which a Gram matrix costs less than the passes of one fit
PATH_GRAM_COLUMNS = 2048  # likewise, of a path
DUAL_ROWS = 256  # up to which a step on the dual of a wide problem costs less than one over a working set
LONE_DUAL_ROWS = 128  # likewise, for a single fit
DUAL_VALUES = 2**23  # of X, which the dual copies
# A lasso whose support nears the number of rows is ill-conditioned. With few rows, a path's dense factor beats that.
SATURATED = 0.7
FACTOR_ROWS = 2048
SMALL_VALUES = 2**18  # of X; with more, the dual's passes pay only once the support exceeds the rows


class PathPoint(NamedTuple):
    coefficients: Array  # [w, b]
    gap: float
    history: list[float]


def penalty_of(l1_ratio: float, positive: bool, factors: Array | None) -> Penalty:
    """At an alpha of 1, for each unit of weight."""
    return Penalty(l1_ratio, 1 - l1_ratio, positive).with_factors(factors)


def _null_fit(design: Design, penalty: Penalty) -> Array:
    """Each target's [w, b] under an infinite penalty: the least-squares fit of the columns that it spares."""
    assert penalty.factors is not None
    spared = np.flatnonzero(penalty.factors == 0)
    W = np.zeros((design.Y.shape[1], len(penalty.factors) + 1))
    part = with_array(design).of_columns(spared)
    W[:, np.append(spared, -1)] = least_squares(part, np.zeros(len(W)), positive=penalty.positive).coefficients
    return W


def null_slopes(design: Design, penalty: Penalty, fits: int) -> Array:
    """Each target's gradient of the loss per unit of weight, where every penalised coefficient is zero.

    It comes from the moments if so many fits will need them anyway.
    """
    d = design.X.shape[1]
    W = _null_fit(design, penalty) if penalty.spares_some else None
    if suits_gram(design, fits):
        scatter = design.moments.scatter
        fitted = 0 if W is None else W[:, :-1] @ scatter[:d, :d]
        return np.asarray((fitted - scatter[d:, :d]) / design.moments.weight)
    slopes = []
    for target in range(design.Y.shape[1]):
        objective = target_objective(with_array(design), target)
        point = objective.first_point(None if W is None else objective.from_raw(W[[target]]))
        slopes.append(point.gradient[0, :-1] / objective.weight)
    return np.array(slopes)


def alpha_grid(design: Design, penalty: Penalty, count: int, eps: float, fits: int) -> Array:
    """From the weakest alpha that leaves every penalised coefficient zero, down to ``eps`` of it."""
    if not penalty.l1:
        cause = "l1_ratio=0" if penalty.l2 else "every penalty_factor zero"
        raise ValueError(f"With {cause} no penalty makes the coefficients zero, so give the alphas as a list.")
    slopes = null_slopes(design, penalty, fits)
    largest = violations_of(slopes[0] if len(slopes) == 1 else np.hypot.reduce(slopes), penalty).max() / penalty.l1
    return np.geomspace(largest, eps * largest, count) if largest > 0 else np.full(count, np.finfo(float).resolution)


def duality_gap(point: Point, penalty: Penalty, decrement: float) -> float:
    """Without a penalty no dual point is feasible, but half the squared Newton decrement is a quadratic's own gap."""
    if not penalty.l1 and not penalty.l2:
        return min(max(decrement, 0) / 2, point.loss)
    w = point.W[0, :-1]
    ridge_slopes = penalty.l2 * (w if penalty.factors is None else penalty.factors * w)
    smooth = point.loss + float(ridge_slopes @ w) / 2
    return kernels.active_set.duality_gap(w, point.gradient[0, :-1] + ridge_slopes, smooth, *penalty)


def uses_gram(columns: int, fits: int) -> bool:
    """Whether so many fits to tall data repay its Gram matrix."""
    return columns <= (GRAM_COLUMNS if fits == 1 else PATH_GRAM_COLUMNS)


def suits_gram(design: Design, fits: int) -> bool:
    n, d = design.X.shape
    return d < n and uses_gram(d, fits)


def with_array(design: Design) -> Design:
    """Only the moments read a frame where it lies. For other routes the design takes one copy, and keeps it."""
    design.X = packed(design.X)
    return design


class Path:
    """The fits of one target, each of which starts from the one before. A route goes on from the last point."""

    def __init__(
        self, design: Design, target: int, alphas: Array, penalty: Penalty, start: Array | None = None
    ) -> None:
        """``penalty`` is that of ``penalty_of``."""
        self.design = design
        self.target = target
        self.weight = float(len(design.Y) if design.weights is None else design.weights.sum())
        self.unit = penalty.times(self.weight)
        self.alphas = alphas  # those that are still to come
        self.last = np.zeros(design.X.shape[1] + 1) if start is None else np.array(start, float)  # [w, b]
        if penalty.positive:
            self.last[:-1] = self.last[:-1].clip(0)
        self.points: list[PathPoint] = []

    def follow(self, control: Control, fits: int) -> list[PathPoint]:
        """``fits`` is how many the design will serve."""
        is_penalised = self.unit.l1 or self.unit.l2
        with serial_blas() if len(self.last) >= SERIAL_BLAS_SIZE else nullcontext():
            if is_penalised and suits_gram(self.design, fits):
                self._keep(by_gram(self.design, self.target, self.last[:-1], self.alphas, self.unit))
            elif is_penalised:
                self._follow_sparse(fits)
                if len(self.alphas) and (fits > 1 or self._suits_lone_dual()):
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

    def _follow_sparse(self, fits: int) -> None:
        if not (self.unit.l1 and is_large_and_sparse(self.design.X)):
            return
        objective = target_objective(self.design, self.target)
        objective.require_finite_features()
        n, d = self.design.X.shape
        keeps_factor = fits > 1 and not self.unit.l2 and n <= FACTOR_ROWS
        self._screen(objective, int(SATURATED * n) if keeps_factor else d, iterate=True)

    def _screen(self, objective: Objective, most_support: int, *, iterate: bool) -> None:
        for stretch in by_screening(objective, self.last[:-1], self.alphas, self.unit, most_support, iterate=iterate):
            self._keep(stretch)

    def _suits_lone_dual(self) -> bool:
        """With no answer nearby to start from, the dual needs many steps unless the L2 penalty is the larger."""
        n, d = self.design.X.shape
        is_small = n <= min(d, LONE_DUAL_ROWS) and GRAM_COLUMNS < d <= SMALL_VALUES / n
        return is_small and 0 < self.unit.l1 <= self.unit.l2 and self.unit.factors is None

    def _follow_wide(self) -> None:
        n, d = self.design.X.shape
        objective = target_objective(with_array(self.design), self.target)
        suits_dual = self.unit.l2 > 0 and self.unit.factors is None and n <= min(d, DUAL_ROWS) and n * d <= DUAL_VALUES
        if self.unit.l1 and not (suits_dual and n * d <= SMALL_VALUES):
            self._screen(objective, n if suits_dual else d, iterate=False)
        if suits_dual and len(self.alphas):
            objective.require_finite_features()
            wide = WideDesign(self.design)
            columns = np.ascontiguousarray(wide.columns(slice(None)).T, float)
            y = np.ascontiguousarray(wide.targets[:, self.target])
            W, costs, gaps = kernels.net_dual.follow_path(columns, y, self.last[:-1], self.alphas, *self.unit[:3])
            self._keep((with_intercepts(W, wide.mean, wide.target_mean[self.target]), costs, gaps))

    def _follow_by_newton(self, control: Control) -> None:
        objective = target_objective(with_array(self.design), self.target)
        point = objective.first_point(objective.from_raw(self.last[None]) if self.last[:-1].any() else None)
        for alpha in self.alphas:
            penalty = self.unit.times(alpha)
            fit = solve(objective, penalty, control, point)
            point = fit.point if (fit.point.W == fit.W).all() else objective.evaluate(fit.W)
            gap = duality_gap(point, penalty, fit.decrement)
            self.points.append(PathPoint(objective.to_raw(fit.W)[0], gap / self.weight, fit.history))
