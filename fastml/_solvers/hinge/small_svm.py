"""The squared hinge with an L2 penalty, where one of X's sides is so short that a class takes one call of a kernel.

The intercept is the coefficient of a constant column, and is penalised like any other.
"""

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import blas_for, check_cancelled, side_by_side
from fastml._base.factorisations import interruptible
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.glm.batch_of_one import MOST_STEPS
from fastml._solvers.glm.newton import Control, can_factorise
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._types.batch import LinearCost, Problems
from fastml._types.enums import Family
from fastml._typing import Array

MOST_PRODUCTS = 2**24  # rows times columns squared, up to which Python costs more than a pass's threads save
THREADED_PRODUCTS = 2**21  # likewise, from which a class takes longer than starting a thread
MOST_VALUES = 2**19  # of X, whose copy should stay in the cache
MOST_DUAL_ROWS = 4096  # whose Gram matrix is held three times over
MOST_DUAL_VALUES = 2**26  # of X, which is copied unless it is float64
MOST_DUAL_CONDITION = 1e8  # of the rows' Gram matrix with its ridge: the dual loses so many digits
CG_WORK = 500  # of Newton-CG for each value of X at a condition number of 1, in rows of a Gram matrix
EXHAUSTED = 1e-18  # of the cost at zero: the dual is solved until less is left to gain

Found = tuple[Array, list[float]] | None  # W, and the cost per unit of weight after each step


def solve_small(objectives: list[Objective], penalty: Penalty, control: Control) -> list[Found]:
    """For objectives over one X. None stands for one that is left to the general solvers, which name any fault."""
    first = objectives[0]
    n, d, _, _, dense = first.layout
    if dense and first.loss.family == Family.SQUARED_HINGE and not penalty.l1 and not control.verbose:
        has_room = n <= MOST_DUAL_ROWS and n * d <= MOST_DUAL_VALUES
        if n < d and has_room and _dual_is_cheaper(objectives, penalty):
            return _solve_wide(objectives, penalty, control)
        if n * d * d <= MOST_PRODUCTS and n * d <= MOST_VALUES:
            return _solve_tall(objectives, penalty, control)
    return [None] * len(objectives)


def _dual_is_cheaper(objectives: list[Objective], penalty: Penalty) -> bool:
    """Newton-CG's work grows as the root of the condition number, which short rows or a strong penalty keep small."""
    first = objectives[0]
    if can_factorise(first):
        return True
    n, d = first.X.shape
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.einsum("ij,ij->i", first.X, first.X)
        condition = 1 + 2 * weighted_sum(squares, first.weights) / n / penalty.l2
    return bool(n / len(objectives) + n * n / d < CG_WORK * np.sqrt(condition))


def _solve_tall(objectives: list[Objective], penalty: Penalty, control: Control) -> list[Found]:
    first = objectives[0]
    n, d = first.X.shape
    Z = np.column_stack([first.X, np.full(n, first.intercept_scaling or 0, float)])
    most = 1 if n * d * d < THREADED_PRODUCTS else None
    return side_by_side(lambda objective: _by_newton(Z, objective, penalty, control), objectives, most)


def _solve_wide(objectives: list[Objective], penalty: Penalty, control: Control) -> list[Found]:
    X = np.asarray(objectives[0].X, float)
    with blas_for(float(len(X)) * X.size):
        gram = interruptible(_gram)(X)
        gram += float(objectives[0].intercept_scaling or 0) ** 2
        return [_through_dual(X, gram, objective, penalty, control) for objective in objectives]


def _gram(X: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(X @ X.T)


def _by_newton(Z: Array, objective: Objective, penalty: Penalty, control: Control) -> Found:
    steps = min(control.max_iter, MOST_STEPS)
    cost = LinearCost(objective.loss, False, l2=penalty.l2, tolerance=control.tol**2, max_iter=steps)
    history = np.zeros((1, steps))
    problems = Problems(np.array([0, len(Z)]), None)
    W, taken, _ = kernels.batch.fit_linear(
        Z, objective.y, objective.weights, None, problems, cost, None, len(Z), history
    )
    W[0, 0, -2] *= objective.intercept_scaling or 0
    return (W[0, :, :-1], history[0, : taken[0]].tolist()) if taken[0] else None


def _through_dual(X: Array, gram: Array, objective: Objective, penalty: Penalty, control: Control) -> Found:
    """The dual, which fastml.reference.linear_dual states, is a quadratic over alpha >= 0: an active set solves it."""
    check_cancelled()
    weights = np.ones(len(X)) if objective.weights is None else objective.weights
    present = weights > 0
    ridge = penalty.l2 / 2 / np.where(present, weights, weights.max())
    if not gram.trace() < MOST_DUAL_CONDITION * ridge.min():
        return None
    signs = (2 * objective.y - 1) * present
    H = gram * signs
    H *= signs[:, None]
    H.flat[:: len(H) + 1] += ridge
    zeros = np.zeros(len(X))
    enough = EXHAUSTED * objective.weight / penalty.l2
    alpha = kernels.active_set.minimise_l1_quadratic(H, -1.0 * present, zeros, zeros, zeros, enough)
    scaling = objective.intercept_scaling or 0
    w = (signs * alpha) @ X
    bias = scaling * (signs @ alpha)
    slacks = 1 - signs * (X @ w + scaling * bias)
    loss = weights @ np.maximum(slacks, 0) ** 2
    cost = float(loss + penalty.l2 / 2 * (w @ w + bias**2))
    duality_gap = loss - penalty.l2 * (slacks - ridge * alpha / 2) @ alpha
    W = np.append(w, scaling * bias)[None]
    return (W, [cost / objective.weight]) if duality_gap <= control.tol**2 * cost else None
