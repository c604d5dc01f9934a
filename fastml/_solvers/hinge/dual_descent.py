"""Coordinate descent on the duals that fastml.reference.linear_dual states. It stops on the duality gap.

Rows that nearly repeat each other make it crawl. With one output it then gets Nesterov's momentum, which starts afresh
whenever the dual's value gets worse.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step
from fastml._base.input.features import row_blocks
from fastml._base.models.linear import affine_scores
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.newton import can_factorise
from fastml._solvers.glm.objective import SMALLEST, Objective
from fastml._solvers.hinge.multipliers import class_hinges
from fastml._types.enums import Family
from fastml._typing import Array

RELAXATION = 1.4  # steps are this much longer than to the coordinate's minimum, which saves about a fifth of them
INTERCEPT_SHARE = 0.03  # of a row's squared length: what the intercept adds to a coordinate's curvature
PASSES_PER_STEP = 4  # the sweeps between two looks at every row read about as much as so many passes over X
MOST_SWEEPS = 32  # between two looks; the active rows have changed by then
CALL_VALUES = 2**24  # of X, read in one call of the kernel, so that Ctrl-C is heard
# Passes in which the gap must fall tenfold. At a slower rate, Newton's method is the quicker.
PATIENCE = {Family.SQUARED_HINGE: 100, Family.SMOOTH_HINGE: 400}
WIDE_PATIENCE = 4000  # for a plain regression on sparse X too wide to factorise, where Newton's method is far slower
SLOW_PASSES = 20  # without a tenfold fall of the gap, after which the sweeps get momentum
COAST_ROWS_PER_COLUMN = 10  # with more, momentum only puts off Newton's method, which is then the quicker
COAST_SWEEPS = 2  # at least, between two moves by momentum
DAMPING = 5  # the momentum after t moves is t / (t + DAMPING); with Nesterov's 3 the gap swings for longer
LOOK_VALUES = 2**15  # the Python of a look at every row takes as long as a sweep over so many values


class Descent(ABC):
    """The state of one fit."""

    variables: Array
    is_patient = False  # whether ``WIDE_PATIENCE`` applies

    def __init__(self, objective: Objective, C: float) -> None:
        self.objective = objective
        self.C = C
        self.squared = objective.loss.family == Family.SQUARED_HINGE
        self.scaling = objective.intercept_scaling or 0.0
        self.costs = np.full(len(objective.y), float(C)) if objective.weights is None else C * objective.weights
        self.stalled = False

    @abstractmethod
    def coefficients(self) -> Array:
        """Of shape (outputs, d + 1), with the intercepts last."""

    @abstractmethod
    def _sweep(self, calls: list[Array]) -> None:
        """Visit these rows in turn."""

    @abstractmethod
    def _survey(self) -> tuple[float, float, Array]:
        """The primal cost, the duality gap, and the rows whose variables are not held at a bound."""

    def _advance(self, orders: Array, work: int, is_slow: bool) -> None:
        """Sweep in each of these orders, which each read ``work`` values."""
        n, _, size, *_ = self.objective.layout
        order = orders.ravel()
        self._sweep([order[turns] for turns in row_blocks(len(order), size // n * self.objective.outputs, CALL_VALUES)])

    def steps(self, tol: float, max_iter: int) -> Iterator[Step]:
        """They end when the gap is ``tol`` of the cost, or when they have ``stalled``."""
        X = self.objective.X
        n, d, size, _, dense = self.objective.layout
        lengths = np.full(n, d) if dense else np.diff(X.indptr)
        random = np.random.default_rng(0)  # any order reaches the optimum, but a fixed one is much slower
        active = np.flatnonzero(self.costs)
        sweeps = 0
        passes = 0.0  # since the gap was last below the milestone
        milestone = np.inf
        for number in count():
            work = lengths[active].sum() + len(active) + 1
            share = work / (size + n)
            sweeps = min(sweeps + 1, int(np.ceil(PASSES_PER_STEP / share)), MOST_SWEEPS)
            repeats = max(sweeps, min(LOOK_VALUES // work, MOST_SWEEPS**2))
            self._advance(random.permuted(np.tile(active, (repeats, 1)), axis=1), work, passes > SLOW_PASSES)
            cost, gap, active = self._survey()
            passes += sweeps * share + max(1, LOOK_VALUES / (size + n))
            if gap < milestone:
                milestone = gap / 10
                passes = 0
            converged = gap <= tol * cost < np.inf
            has_time = self.is_patient and number < max_iter / 2  # Newton's method must be left some iterations
            patience = WIDE_PATIENCE if has_time else PATIENCE[self.objective.loss.family]
            self.stalled = not converged and passes > patience
            yield Step(cost / self.C / self.objective.weight, converged or self.stalled)


class SignedDescent(Descent):
    """For a regression with this ``epsilon``; or if that is None, for labels of 0 and 1.

    The intercept's column is common to all rows, and would shorten every step. So the sweeps see a smaller constant,
    and a proximal term about the last intercept makes up the difference.
    """

    def __init__(
        self, objective: Objective, C: float, squares: Array, epsilon: float | None, start: Array | None
    ) -> None:
        super().__init__(objective, C)
        n, d = objective.X.shape
        self.upper = np.where(self.costs > 0, np.inf, 0) if self.squared else self.costs
        self.lower = -self.upper
        self.targets = objective.y
        self.epsilon = epsilon or 0.0
        if epsilon is None:
            self.targets = 2 * objective.y - 1
            self.lower = np.where(objective.y > 0, 0, self.lower)
            self.upper = np.where(objective.y > 0, self.upper, 0)
        self.ridge = np.divide(0.5 * self.squared, self.costs, out=np.zeros(n), where=self.costs > 0)
        typical = weighted_sum(squares, objective.weights) / objective.weight
        self.bias = min(self.scaling, float(np.sqrt(INTERCEPT_SHARE * typical)) or np.inf)
        if objective.layout.size <= LOOK_VALUES:  # it would take many sweeps for each move of the proximal term
            self.bias = self.scaling
        coupled = squares + self.bias**2
        curvatures = np.maximum(coupled + self.ridge, SMALLEST)
        self.rates = (1 + (RELAXATION - 1) * coupled / curvatures) / curvatures
        self.variables = np.zeros(n) if start is None else start.clip(self.lower, self.upper)
        self.w = np.zeros(d + 1)
        if start is not None:
            self.w[:-1] = self.variables @ objective.X
        self.intercept = 0.0 if start is None else self.scaling**2 * start.sum()
        self.is_patient = not (epsilon is None or self.squared or objective.layout.dense or can_factorise(objective))
        self.before: Array | None = None  # the variables before the last move by momentum
        self.coasts = 0  # such moves, since the momentum last started from nothing
        self.dual = -np.inf

    def coefficients(self) -> Array:
        return np.append(self.w[:-1], self.intercept)[None]

    def _advance(self, orders: Array, work: int, is_slow: bool) -> None:
        n, d = self.objective.X.shape
        if self.before is None and not (is_slow and n <= COAST_ROWS_PER_COLUMN * d):
            super()._advance(orders, work, is_slow)
            return
        if self.before is None:
            self.before = self.variables.copy()
        sweeps = max(COAST_SWEEPS, LOOK_VALUES // work)
        bounds = self.lower, self.upper, self.epsilon > 0
        for first in range(0, len(orders), sweeps):
            share = self.coasts / (self.coasts + DAMPING)
            kernels.linear_dual.coast(self.objective.X, share, *bounds, self.before, self.variables, self.w[:-1])
            self.coasts += 1
            super()._advance(orders[first : first + sweeps], work, is_slow)

    def _sweep(self, calls: list[Array]) -> None:
        if self.scaling:
            center = self.intercept * (1 - (self.bias / self.scaling) ** 2)
            self.w[-1] = center / self.bias + self.bias * self.variables.sum()
        dual = self.targets, self.epsilon, self.lower, self.upper, self.ridge
        for order in calls:
            kernels.linear_dual.descend(self.objective.X, self.bias, *dual, self.rates, order, self.variables, self.w)
        self.intercept = self.bias * self.w[-1]

    def _survey(self) -> tuple[float, float, Array]:
        beta = self.variables
        coef = self.w[:-1]
        residuals = self.targets - affine_scores(self.objective.X, coef, self.intercept)
        room = np.where(residuals > 0, self.upper, self.lower)  # the bound towards which the residual pushes
        excess = np.maximum(abs(residuals) - self.epsilon, 0) * (room != 0)
        loss = self.C * weighted_sum(excess ** (1 + self.squared), self.objective.weights)
        cost = loss + weighted_sum(coef, coef) / 2
        gap = loss - weighted_sum(residuals - self.epsilon * np.sign(beta) - self.ridge * beta / 2, beta)
        if self.scaling:
            cost += (self.intercept / self.scaling) ** 2 / 2
            gap += (self.intercept / self.scaling - self.scaling * beta.sum()) ** 2 / 2
        if cost - gap < self.dual:
            self.coasts = 0
        self.dual = cost - gap
        return cost, gap, np.flatnonzero(beta != np.where(excess > 0, room, 0))


class ClassDescent(Descent):
    """For Crammer and Singer's dual. A step moves all the shares of one row."""

    def __init__(self, objective: Objective, C: float, squares: Array) -> None:
        super().__init__(objective, C)
        self.labels = objective.y.astype(np.intp)
        self.rates = 1 / np.maximum(self.costs * (squares + self.scaling**2), SMALLEST)
        self.variables = np.eye(objective.outputs)[self.labels]
        self.W = np.zeros((objective.outputs, objective.X.shape[1] + 1))

    def coefficients(self) -> Array:
        return np.column_stack([self.W[:, :-1], self.scaling * self.W[:, -1]])

    def _sweep(self, calls: list[Array]) -> None:
        for order in calls:
            kernels.linear_dual.descend_classes(
                self.objective.X, self.scaling, self.labels, self.costs, self.rates, order, self.variables, self.W
            )

    def _survey(self) -> tuple[float, float, Array]:
        scores = affine_scores(self.objective.X, self.W[:, :-1], self.scaling * self.W[:, -1])
        losses, gaps = class_hinges(scores, self.labels, self.variables)
        cost = weighted_sum(losses, self.costs) + weighted_sum(self.W.ravel(), self.W.ravel()) / 2
        return cost, weighted_sum(gaps, self.costs), np.flatnonzero(gaps * self.costs)
