"""The elastic net on few rows and many columns, by Newton's method on its dual.

Its support can far exceed the number of rows, but the dual has one unknown for each row: the residual r. For centred
columns Z, the coefficients are w = shrink(Z'r, l1) / l2, and r minimises |r|^2 / 2 - y'r + l2 |w|^2 / 2. That is
quadratic for as long as the signs of w stay, so a whole step that keeps them ends at the optimum.
"""

import numpy as np

from fastml._backend import kernels
from fastml._solvers.glm.newton import MOST_TRIALS
from fastml._solvers.glm.objective import Penalty
from fastml._solvers.lstsq.wide import WideDesign
from fastml._typing import Array

MOST_STEPS = 50  # from the last penalty's answer it takes about two


class WideNet:
    """The Gram matrix of the rows, over the support, is updated as columns come and go."""

    def __init__(self, wide: WideDesign, target: int) -> None:
        self.columns = np.ascontiguousarray(wide.columns(slice(None)).T)
        self.mean = wide.mean
        self.target_mean = wide.target_mean[target]
        self.y = np.ascontiguousarray(wide.targets[:, target])
        self.residual = self.y
        self.slopes = self.columns @ self.y
        self.signs = np.zeros(len(self.columns))
        self.gram = np.zeros((len(self.y), len(self.y)))

    def _shrunk(self, slopes: Array, penalty: Penalty) -> Array:
        return np.asarray(
            slopes - np.maximum(np.minimum(slopes, penalty.l1), -np.inf if penalty.positive else -penalty.l1)
        )

    def _cost(self, residual: Array, shrunk: Array, penalty: Penalty) -> float:
        return float(residual @ (residual / 2 - self.y) + shrunk @ shrunk / (2 * penalty.l2))

    def _set_signs(self, signs: Array) -> None:
        changes = abs(signs) - abs(self.signs)
        changed = changes.nonzero()[0]
        columns = self.columns[changed]
        self.gram += columns.T @ (columns * changes[changed, None])
        self.signs = signs

    def _optimum_for_signs(self, penalty: Penalty) -> Array | None:
        system = self.gram.copy()
        system.ravel()[:: len(system) + 1] += penalty.l2
        R, reciprocal_condition = kernels.lapack.cholesky(system)
        if not reciprocal_condition > 0:
            return None
        pull = penalty.l2 * self.y + penalty.l1 * (self.signs @ self.columns)
        return np.asarray(kernels.lapack.cholesky_solve(R, pull[:, None])[:, 0])

    def solve(self, penalty: Penalty, start: Array) -> Array:
        """[w, b], at the optimum unless rounding or the limit on the steps prevents it. The caller must check."""
        self._set_signs(np.sign(start))
        for number in range(MOST_STEPS):
            goal = self._optimum_for_signs(penalty)
            if goal is None:
                break
            slopes = self.columns @ goal
            is_optimal = (np.sign(self._shrunk(slopes, penalty)) == self.signs).all()
            if is_optimal or not number:  # the start gives only signs, and so no residual to search from
                self.residual, self.slopes = goal, slopes
            else:
                self._line_search(goal, slopes, penalty)
            if is_optimal:
                break
            self._set_signs(np.sign(self._shrunk(self.slopes, penalty)))
        w = self._shrunk(self.slopes, penalty) / penalty.l2
        return np.append(w, self.target_mean - self.mean @ w)

    def _line_search(self, goal: Array, goal_slopes: Array, penalty: Penalty) -> None:
        step = goal - self.residual
        slope_step = goal_slopes - self.slopes
        shrunk = self._shrunk(self.slopes, penalty)
        cost = self._cost(self.residual, shrunk, penalty)
        decrement = step @ (self.y - self.residual) - slope_step @ shrunk / penalty.l2
        noise = kernels.stopping.cost_noise(0, abs(cost), False)
        length = 1.0
        for _ in range(MOST_TRIALS):
            residual = self.residual + length * step
            slopes = self.slopes + length * slope_step
            trial = self._cost(residual, self._shrunk(slopes, penalty), penalty)
            length = kernels.stopping.next_length(length, cost, trial, decrement, noise)
            if not length:
                break
        self.residual, self.slopes = residual, slopes
