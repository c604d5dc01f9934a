"""The method of multipliers (augmented Lagrangian) for the epsilon-insensitive loss and the multiclass hinge.

Each round minimises the loss smoothed over a width, and moved by the rows' multipliers so that the smoothing biases
nothing in the limit. Scores are measured in widths, so that Newton's method meets no unit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base.driver import Step, iterate
from fastml._base.models.linear import affine_scores
from fastml._base.search.rows import take_rows
from fastml._base.stats.moments import require_representable, weighted_sum
from fastml._solvers.glm.minimize import NARROWEST_HINGE, NEWTON_STEPS, solve
from fastml._solvers.glm.newton import CURE, Control, Fit
from fastml._solvers.glm.objective import Objective, Penalty, Point
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array

NARROWING = 0.4  # of the width in each round, so that the last solution is a good start
NARROWEST_MARGIN = 0.01  # a width; under a narrower one, Newton's method finds the rows on the margins only slowly
ROUNDING = 1e-13  # of a target: a smaller residual may be only rounding


def _squares(objective: Objective, W: Array) -> float:
    """|W|^2 / 2, with the intercepts over their scaling."""
    return float((objective.strengths(Penalty(l2=0.5))[1] * W * W).sum())


def _smoothed_fit(smoothed: Objective, C: float, width: float, control: Control, start: Array) -> Fit:
    inner = Control(control.label, control.tol / 10, NEWTON_STEPS, quiet=True)  # the duality gap is the judge
    fit = solve(smoothed, Penalty(l2=width / C), inner, smoothed.evaluate(start / width))
    return fit._replace(W=fit.W * width)


def _last_fit(rounds: Iterator[Step], fits: list[Fit], control: Control) -> Fit:
    history = iterate(rounds, max_iter=control.max_iter, label=control.label, verbose=control.verbose, cure=CURE)
    return fits[0]._replace(history=history, route="multipliers")


@dataclass
class Tube(Objective):
    """The hinge of |y - score| - epsilon. That is a classifier's hinge, with the side of the tube as a row's label."""

    epsilon: float = 0

    def evaluate(self, W: Array, scores: Array | None = None) -> Point:
        above = (self.y > affine_scores(self.X, W[0, :-1], W[0, -1])).astype(float)
        offset = (2 * above - 1) * (1 + self.epsilon) - self.y
        return Objective(self.X, above, self.weights, self.loss, self.intercept, 1, offset, 1.0).evaluate(W)


def solve_tube(objective: Objective, epsilon: float, C: float, control: Control, start: Array | None) -> Fit:
    """Minimise C times the summed hinge of |y - score| - epsilon, plus |W|^2 / 2. The intercept must be penalised."""
    X, y, weights = objective.X, objective.y, objective.weights
    objective.require_finite_features()
    largest = max(float(X.max()), -float(X.min()))
    require_representable(np.array([largest * largest]), np.float64)
    size = weighted_sum(abs(y), weights) / objective.weight or 1.0

    def tube(targets: Array, unit: float, loss: Loss) -> Tube:
        scaling = objective.intercept_scaling
        return Tube(X, targets / unit, weights, loss, objective.intercept, 1, None, scaling, epsilon / unit)

    if objective.loss.family == Family.SQUARED_HINGE:
        fit = solve(tube(y, size, objective.loss), Penalty(l2=1 / C), control, None if start is None else start / size)
        return fit._replace(W=fit.W * size, history=[cost * size * size for cost in fit.history])
    fits: list[Fit] = []

    def rounds() -> Iterator[Step]:
        W = np.zeros((1, X.shape[1] + 1))
        multipliers = np.zeros(len(y))
        spread = size  # of the residuals
        share = 1.0
        while True:
            width = share * max(spread, ROUNDING * size / NARROWEST_HINGE)
            smoothed = tube(y + width * multipliers, width, Loss(Family.SMOOTH_HINGE, shape=1))
            fits[:] = [_smoothed_fit(smoothed, C, width, control, W)]
            W = fits[0].W
            residuals = y - affine_scores(X, W[0, :-1], W[0, -1])
            moved = multipliers + residuals / width
            multipliers = np.sign(moved) * (abs(moved) - epsilon / width).clip(0, 1)
            losses = np.maximum(abs(residuals) - epsilon, 0)
            cost = weighted_sum(losses, weights) + _squares(objective, W) / C
            gap = weighted_sum(losses - multipliers * residuals + epsilon * abs(multipliers), weights)
            gap += fits[0].decrement * width / 2
            yield Step(cost / objective.weight, gap <= control.tol * cost + ROUNDING * size * objective.weight)
            spread = weighted_sum(abs(residuals), weights) / objective.weight
            share = max(share * NARROWING, NARROWEST_HINGE)

    return _last_fit(rounds(), fits, control)


def class_hinges(scores: Array, labels: Array, shares: Array) -> tuple[Array, Array]:
    """Each row's multiclass hinge, and its part of the duality gap at these shares."""
    own = np.arange(len(labels)), labels
    violations = scores - scores[own][:, None] + 1
    violations[own] = 0
    losses = violations.max(axis=1)
    return losses, np.einsum("ic,ic->i", shares, losses[:, None] - violations)


@dataclass
class SmoothedClasses(Objective):
    """The loss of ``kernels.linear_dual.smooth_classes``.

    Where m classes have a share of a row, its Hessian is m times that of a softmax that gives each of them 1 / m.
    A point's curvatures are those probabilities.
    """

    margin: float = 1
    centers: Array = field(default_factory=lambda: np.empty((0, 0)))
    _curved: tuple[Point, Objective, Point] | None = field(default=None, init=False)

    def evaluate(self, W: Array, scores: Array | None = None) -> Point:
        labels = self.y.astype(np.intp)
        scores = affine_scores(self.X, W[:, :-1], W[:, -1])
        losses, shares, counts = kernels.linear_dual.smooth_classes(scores, labels, self.margin, self.centers)
        probabilities = (shares > 0) / counts[:, None]
        shares[np.arange(len(labels)), labels] -= 1
        slopes = shares if self.weights is None else shares * self.weights[:, None]
        gradient = np.column_stack([slopes.T @ self.X, np.einsum("ic->c", slopes) * self.intercept])
        return Point(W, weighted_sum(losses, self.weights), gradient, probabilities)

    def _softmax(self, point: Point) -> tuple[Objective, Point]:
        """With the same Hessian, over only the rows that have any curvature, or else over one that has none."""
        if self._curved is None or self._curved[0] is not point:
            counts = np.count_nonzero(point.curvatures, axis=1)
            rows = np.flatnonzero(counts > 1) if counts.max() > 1 else np.arange(1)
            weights = counts[rows] * (1.0 if self.weights is None else self.weights[rows])
            loss = Loss(Family.MULTINOMIAL)
            X = take_rows(self.X, rows)
            softmax = Objective(X, self.y[rows], weights, loss, self.intercept, self.outputs, intercept_scaling=1)
            self._curved = point, softmax, point._replace(curvatures=point.curvatures[rows])
        return self._curved[1:]

    def hessian(self, point: Point, columns: Array | None = None) -> Array:
        softmax, there = self._softmax(point)
        return softmax.hessian(there, columns)

    def product(self, point: Point, V: Array) -> Array:
        softmax, there = self._softmax(point)
        return softmax.product(there, V)


def solve_classes(objective: Objective, C: float, control: Control) -> Fit:
    """Minimise C times the summed multiclass hinge, plus |W|^2 / 2. The intercepts must be penalised."""
    objective.require_finite_features()
    X = objective.X.astype(float, copy=False)
    y, weights, k = objective.y, objective.weights, objective.outputs
    labels = y.astype(np.intp)
    hinge = SmoothedClasses(X, y, weights, objective.loss, objective.intercept, k, None, objective.intercept_scaling)
    fits: list[Fit] = []

    def rounds() -> Iterator[Step]:
        W = np.zeros((k, X.shape[1] + 1))
        shares = np.eye(k)[labels]
        width = 1.0
        while True:
            fits[:] = [_smoothed_fit(replace(hinge, margin=1 / width, centers=shares), C, width, control, W)]
            W = fits[0].W
            scores = affine_scores(X, W[:, :-1], W[:, -1])
            shares = kernels.linear_dual.smooth_classes(scores / width, labels, 1 / width, shares)[1]
            losses, gaps = class_hinges(scores, labels, shares)
            cost = weighted_sum(losses, weights) + _squares(objective, W) / C
            gap = weighted_sum(gaps, weights) + fits[0].decrement * width / 2
            yield Step(cost / objective.weight, gap <= control.tol * cost)
            width = max(width * NARROWING, NARROWEST_MARGIN)

    with serial_blas():
        return _last_fit(rounds(), fits, control)
