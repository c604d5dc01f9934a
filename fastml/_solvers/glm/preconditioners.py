"""Cheap approximations to the Hessian of a linear model's cost, and to its inverse."""

from collections.abc import Callable

import numpy as np

from fastml._solvers.glm.objective import Objective, Point, cholesky_solver
from fastml._typing import Array

Solver = Callable[[Array], Array]
DRAWS_PER_COLUMN = 4  # rows behind a Gram matrix that only has to steer conjugate gradients


def sampled_scatter(objective: Objective, curvatures: Array, draws: int) -> Array:
    """An estimate of Z' diag(curvatures) Z, from draws spaced evenly along the rows' running curvature."""
    ends = curvatures.cumsum()
    rows, counts = np.unique(ends.searchsorted((np.arange(draws) + 0.5) * (ends[-1] / draws)), return_counts=True)
    return objective.scatter(counts * (ends[-1] / draws), rows=rows)


def diagonal_solver(center: Array, diagonal: Array) -> Solver:
    """The inverse of a Hessian that is diagonal once the columns are centred."""
    inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)
    center = np.append(center, 0)

    def apply(gradient: Array) -> Array:
        step = (gradient - gradient[:, -1:] * center) * inverse
        step[:, -1] -= np.einsum("cj,j", step, center)
        return np.asarray(step)

    return apply


def _gram_solver(objective: Objective, point: Point, curvatures: Array, l2: Array) -> Solver:
    H = sampled_scatter(objective, curvatures, DRAWS_PER_COLUMN * max(len(l2), 250))
    H[np.diag_indices_from(H)] += l2
    missed = np.flatnonzero(H.diagonal()[:-1] == 0)
    if len(missed):  # a column that the sample missed must still be able to move, in its own units
        H[missed, missed] = objective.column_scales(point, l2)[1][missed]
    return cholesky_solver(H)


def shared_gram_solver(objective: Objective, point: Point, l2: Array) -> Solver:
    """One Gram matrix for all classes."""
    return _gram_solver(objective, point, objective.typical_curvatures(point), l2)


def class_gram_solver(objective: Objective, point: Point, l2: Array) -> Solver:
    """A Gram matrix for each class of a softmax: its curvature lies in the few rows near its own border."""
    weights = 1 if objective.weights is None else objective.weights
    solvers = [_gram_solver(objective, point, weights * p * (1 - p), l2) for p in point.curvatures.T]
    inverse_l2 = np.divide(1, l2, out=np.zeros(len(l2)), where=l2 > 0)

    def solve(gradient: Array) -> Array:
        shared = gradient.mean(axis=0)  # only the penalty feels a move that all classes share
        step = np.vstack([one(row[None]) for one, row in zip(solvers, gradient - shared, strict=True)])
        return np.asarray(step - step.mean(axis=0) + shared * inverse_l2)

    return solve
