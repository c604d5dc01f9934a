"""Sequential minimal optimisation of the dual that every support vector machine solves.

    minimise  b'Kb / 2 + linear'b + epsilon |b|_1   with  lower <= b <= upper  and  sum(b) fixed

The coefficients b carry the labels' signs: classification has linear = -y, and 0 <= y b <= C.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastml._types.arguments import Kernel, Outcome, Problems
from fastml._types.arguments import SMOSettings as Settings
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin
from fastml.reference.pairwise import values

LEAST_CURVATURE = 1e-12  # stands in for a curvature that is zero or negative


class Dual(NamedTuple):
    K: Array
    lower: Array
    upper: Array
    linear: Array
    epsilon: float

    def objective(self, beta: Array) -> float:
        return float(beta @ self.K @ beta / 2 + self.linear @ beta + self.epsilon * abs(beta).sum())

    def slopes(self, beta: Array, gradient: Array) -> tuple[Array, Array]:
        """The objective's slope just above and just below each coefficient; infinite where a bound is in the way."""
        rise = np.where(beta < self.upper, gradient + np.where(beta >= 0, self.epsilon, -self.epsilon), np.inf)
        fall = np.where(beta > self.lower, gradient + np.where(beta > 0, self.epsilon, -self.epsilon), -np.inf)
        return rise, fall

    def outcome(self, beta: Array, updates: float) -> Outcome:
        gradient = self.K @ beta + self.linear
        rise, fall = self.slopes(beta, gradient)
        free, ends = rise == fall, np.array([rise.min(), fall.max()])
        level = rise[free].mean() if free.any() else ends[np.isfinite(ends)].mean()
        slope = gradient - level
        best = np.minimum(0, np.minimum((slope + self.epsilon) * self.upper, (slope - self.epsilon) * self.lower))
        gains = slope * beta + self.epsilon * abs(beta) - best
        return Outcome(-level, max(ends[1] - ends[0], 0), gains.sum(), 0, updates)

    def solve(self, beta: Array, settings: Settings) -> Outcome:
        """Raise the coefficient of least slope, and lower the partner that gains most with it, until none gains."""
        gradient, diagonal = self.K @ beta + self.linear, self.K.diagonal()
        updates = 0
        while updates < settings.max_updates:
            rise, fall = self.slopes(beta, gradient)
            up = rise.argmin()
            excess = np.maximum(fall - rise[up], 0)
            if not excess.max() > max(settings.tol, 1e-15 * abs(gradient).max()):
                break
            curvature = np.maximum(diagonal[up] + diagonal - 2 * self.K[up], LEAST_CURVATURE)
            down = (excess**2 / curvature).argmax()
            top = 0 if self.epsilon and beta[up] < 0 else self.upper[up]
            bottom = 0 if self.epsilon and beta[down] > 0 else self.lower[down]
            step = min(excess[down] / curvature[down], top - beta[up], beta[down] - bottom)
            beta[up] = top if step == top - beta[up] else beta[up] + step
            beta[down] = bottom if step == beta[down] - bottom else beta[down] - step
            gradient += step * (self.K[up] - self.K[down])
            updates += 1
        return self.outcome(beta, updates)


def duals(X: Matrix, origin: Array, kernel: Kernel, problems: Problems) -> Iterator[tuple[slice, Dual]]:
    for start, stop in pairwise(problems.starts):
        own = slice(start, stop)
        rows = problems.rows[own]
        points = dense(X[rows]) - origin
        K = values(points, rows if kernel.formula == Formula.PRECOMPUTED else points, kernel)
        yield own, Dual(K, problems.lower[own], problems.upper[own], problems.linear[own], problems.epsilon)


def _same_optimum(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """The path is not unique, so judge the kernel's answer by the exact kernel matrix."""
    for problem, (own, dual) in enumerate(duals(given.X, given.origin, given.kernel, given.problems)):
        beta, gradient, reported = compiled.result[0][own], compiled.result[1][own], compiled.result[2][problem]
        reported = Outcome(*reported)
        exact = dual.outcome(beta, 0)
        noise = 2 * reported.noise + 1e-13 * (abs(dual.K) @ abs(beta) + abs(dual.linear)).max()
        span = (dual.upper - dual.lower).sum()
        yield Claim("bounds", beta, beta.clip(dual.lower, dual.upper))
        yield Claim("sum of beta", beta.sum(), given.problems.beta[own].sum(), 1e-12 * span)
        yield Claim("gradient", gradient, dual.K @ beta + dual.linear, noise)
        yield Claim("intercept", reported.intercept, exact.intercept, noise)
        yield Claim("KKT gap", reported.kkt_gap, exact.kkt_gap, 2 * noise)
        yield Claim("duality gap", reported.duality_gap, exact.duality_gap, 2 * noise * span)
        if reported.updates < given.settings.max_updates:
            yield Claim("distance from the optimum", exact.kkt_gap, 0, max(given.settings.tol, 3 * noise))
        if given.kernel.formula in (Formula.LINEAR, Formula.RBF):  # convex for certain: the gaps bound the objectives
            gaps = exact.duality_gap + Outcome(*expected.result[2][problem]).duality_gap
            yield Claim("objective", dual.objective(beta), dual.objective(expected.result[0][own]), gaps + noise * span)


@twin(_same_optimum)
def solve(
    X: Matrix,
    origin: Array,
    kernel: Kernel,
    problems: Problems,
    settings: Settings,
    report: Callable[[int, float], None] | None = None,
    tabled: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Solve each problem with the kernel matrix of X - origin. Returns beta, the gradient, and the outcomes.

    ``tabled`` holds the rows' squared distances or products, and only saves the kernel from computing them.
    """
    beta, gradient, outcomes = problems.beta.copy(), problems.linear.copy(), []
    for own, dual in duals(X, origin, kernel, problems):
        outcomes.append(dual.solve(beta[own], settings))
        gradient[own] += dual.K @ beta[own]
    return beta, gradient, np.array(outcomes)
