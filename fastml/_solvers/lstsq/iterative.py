"""Least squares from products with X alone, for a sparse matrix too wide for its Gram matrix."""

from collections.abc import Iterator

import numpy as np

from fastml._base.driver import Step, iterate
from fastml._solvers.conjugate_gradients import conjugate_gradients, inner
from fastml._solvers.glm.objective import SQUARED_ERROR, Objective, Penalty
from fastml._solvers.glm.preconditioners import diagonal_solver
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array

LOOSEST = 1e-9  # on the relative gradient, so that a sparse matrix gives the answer that its dense copy does
ORDINARY_SCALES = 100  # without a penalty, columns within this factor of the median keep their units
CURE = "Raise max_iter, or add a penalty with Ridge."


def target_objective(design: Design, target: int) -> Objective:
    y = np.ascontiguousarray(design.Y[:, target])
    return Objective(design.X, y, design.weights, SQUARED_ERROR, design.intercept)


def _extremes_only(diagonal: Array) -> Array:
    """A preconditioner changes which of many answers has least norm, so it rescales only the extreme columns."""
    squares = diagonal[:-1]
    typical = np.median(squares[squares > 0]) if squares.any() else 1
    ordinary = (squares < typical * ORDINARY_SCALES**2) & (squares > typical / ORDINARY_SCALES**2)
    return np.append(np.where(ordinary, typical, squares), diagonal[-1])


def solve_implicitly(objective: Objective, penalty: Penalty, tol: float, max_iter: int) -> tuple[Array, list[float]]:
    """[w, b] by preconditioned conjugate gradients, and the cost after each iteration."""
    point = objective.first_point()
    l2 = objective.strengths(penalty)[1]
    center, diagonal = objective.column_scales(point, l2)
    measure = diagonal_solver(center, diagonal)
    solve = diagonal_solver(center, diagonal if penalty.l2 else _extremes_only(diagonal))
    W = point.W.copy()
    threshold = min(tol, LOOSEST) ** 2 * inner(point.gradient, measure(point.gradient))

    def steps() -> Iterator[Step]:
        cost = point.loss
        for decrease, gradient in conjugate_gradients(
            lambda V: objective.product(point, V) + l2 * V, solve, W, point.gradient
        ):
            cost -= decrease
            yield Step(cost / objective.weight, inner(gradient, measure(gradient)) <= threshold)
        yield Step(cost / objective.weight, True)

    history = iterate(steps(), max_iter=max_iter, label="Least squares", verbose=False, cure=CURE)
    return objective.to_raw(W)[0], history
