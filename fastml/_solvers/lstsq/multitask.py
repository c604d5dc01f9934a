"""The multi-task elastic net along a path: the L1 term is the sum of the lengths of each column's coefficients.

Block coordinate descent runs over the Gram matrix of a working set, and the slopes of all the columns choose the next.
There is no intercept.
"""

from collections.abc import Iterator

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step, iterate
from fastml._solvers.glm.elastic_net import PathPoint, null_slopes, suits_gram, with_array
from fastml._solvers.glm.newton import CURE, Control
from fastml._solvers.glm.objective import Penalty
from fastml._solvers.glm.screening import in_use, violations_of, working_set
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array

SWEEPS = 1000  # of a working set, before the other columns are looked at again
NEAR = 0.95  # of the L1 strength: a column whose slope is less will probably stay out
SETTLED = 0.01  # times tol squared, as a share of the cost: a sweep that gains less has settled
ROUNDING = 1e-13  # of the targets' squares: a smaller cost or duality gap is lost in the Gram matrix's rounding


class MultiTaskPath:
    """Each fit starts from the one before. Costs and slopes are per unit of weight."""

    def __init__(self, design: Design, penalty: Penalty, start: Array | None, fits: int) -> None:
        d = design.X.shape[1]
        self.has_gram = suits_gram(design, fits)
        self.design = design if self.has_gram else with_array(design)
        self.unit = penalty
        self.factors = np.ones(d) if penalty.factors is None else penalty.factors
        weights = np.ones(len(design.Y)) if design.weights is None else design.weights
        self.shares = weights / weights.sum()
        self.first_slopes = null_slopes(design, Penalty(), fits)
        self.target_squares = float(self.shares @ (design.Y**2).sum(axis=1))
        self.W = np.zeros(self.first_slopes.shape) if start is None else start.copy()
        self.slopes = self._loss_slopes()

    def _gram(self, columns: Array) -> Array:
        moments = (self.design if self.has_gram else self.design.of_columns(columns)).moments
        places = columns if self.has_gram else np.arange(len(columns))
        return np.asarray(moments.scatter[np.ix_(places, places)] / moments.weight)

    def _loss_slopes(self) -> Array:
        d = self.W.shape[1]
        if self.has_gram:
            moments = self.design.moments
            return np.asarray(self.first_slopes + self.W @ moments.scatter[:d, :d] / moments.weight)
        fitted = self.design.X @ self.W.T
        return np.asarray(self.first_slopes + (fitted.T * self.shares) @ self.design.X)

    def _state(self, penalty: Penalty) -> tuple[float, float, Array]:
        """The cost, the duality gap, and what the L1 strength must outweigh to keep each column out."""
        ridge_slopes = penalty.l2 * self.factors * self.W
        slopes = self.slopes + ridge_slopes
        smooth = (self.target_squares + (self.W * (self.first_slopes + slopes)).sum()) / 2
        lasso = penalty.l1 * self.factors @ np.hypot.reduce(self.W, initial=0)
        lengths = np.hypot.reduce(slopes, initial=0)
        violations = violations_of(lengths, penalty)
        if penalty.l1:  # the dual point is the residual, shrunk to fit
            share = penalty.l1 / max(penalty.l1, violations.max())
            gap = (1 - share) ** 2 * smooth + lasso + share * (self.W * slopes).sum()
        else:  # without any penalty no dual point is feasible, and only the sweeps can tell
            gap = lengths @ violations / (2 * penalty.l2) if penalty.l2 else 0
        return float(smooth + lasso), max(float(gap), 0.0), violations

    def _steps(self, penalty: Penalty, tol: float) -> Iterator[Step]:
        cost, gap, violations = self._state(penalty)
        noise = ROUNDING * self.target_squares
        share = SETTLED * tol**2
        while True:
            used = in_use(abs(self.W).max(axis=0), penalty)
            columns = working_set(used, violations, most=len(used))
            is_near = violations >= min(NEAR * penalty.l1, violations.max())
            columns = columns[(used | is_near)[columns]]  # each of the others would only slow the sweeps
            factors = self.factors[columns]
            H = self._gram(columns) + np.diag(penalty.l2 * factors)
            W = self.W.take(columns, axis=1)
            gradient = np.ascontiguousarray(self.first_slopes[:, columns] + W @ H)
            enough = max(share * cost, ROUNDING * noise)
            settled = kernels.multitask.descend_blocks(H, penalty.l1 * factors, W, gradient, SWEEPS, enough)
            self.W[:, columns] = W
            self.slopes = self._loss_slopes()
            cost, gap, violations = self._state(penalty)
            is_whole = settled and np.delete(violations, columns).max(initial=0) <= penalty.l1
            yield Step(cost, is_whole and gap <= tol * cost + noise)
            if is_whole:  # correlated columns make the sweeps short long before the optimum
                share *= SETTLED

    def fit(self, alpha: float, control: Control) -> PathPoint:
        """Its coefficients have a row [w, 0] for each target."""
        penalty = self.unit.times(alpha)
        steps = self._steps(penalty, control.tol)
        history = iterate(steps, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=CURE)
        return PathPoint(np.pad(self.W, ((0, 0), (0, 1))), self._state(penalty)[1], history)
