"""A small fit as a batch of one, whose iterations cost no Python."""

import numpy as np

from fastml._backend import kernels
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty, Point
from fastml._types.batch import LinearCost, Problems
from fastml._types.enums import Family
from fastml._typing import Array

MOST_VALUES = 2**15  # rows times coefficients, up to which Python costs more than one thread's passes
MOST_UNKNOWNS = 64  # beyond which a working set or a library's factorisation may be quicker
MOST_STEPS = 50  # a fit that needs more is not a plain one
FAMILIES = (Family.TWEEDIE, Family.BERNOULLI, Family.MULTINOMIAL)


def fit_small(
    objective: BaseObjective, penalty: Penalty, start: Point, tolerance: float, max_iter: int
) -> tuple[Array, list[float]] | None:
    """W and the history of a penalised fit from the best constant; None for another, or if the batch declines it."""
    n = objective.layout.n
    if start.W.size > MOST_UNKNOWNS or n * start.W.size > MOST_VALUES or not (penalty.l1 or penalty.l2):
        return None
    if penalty.factors is not None or not isinstance(objective, Objective) or not isinstance(objective.X, np.ndarray):
        return None
    if objective.loss.family not in FAMILIES or objective.intercept_scaling or start.W[:, :-1].any():
        return None
    if objective.outputs == 2:  # a batch gives two classes one score, so it cannot fit their softmax
        return None
    cost = LinearCost(
        objective.loss,
        objective.intercept,
        penalty.l1,
        penalty.l2,
        positive=penalty.positive,
        classes=objective.outputs if objective.outputs > 1 else 0,
        tolerance=tolerance,
        max_iter=min(max_iter, MOST_STEPS),
    )
    X = np.subtract(objective.X, objective.origin, dtype=float, order="C")  # so that W is for the objective's origin
    history = np.zeros((1, cost.max_iter))
    problems = Problems(np.array([0, n]), None)
    W, steps, _ = kernels.batch.fit_linear(
        X, objective.y, objective.weights, objective.offset, problems, cost, None, n, history
    )
    return (W[0], history[0, : steps[0]].tolist()) if np.isfinite(W).all() else None
