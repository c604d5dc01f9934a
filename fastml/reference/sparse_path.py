"""An elastic-net path over sparse columns. The kernel iterates to the optimum that a factorisation gives."""

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference import active_set
from fastml.reference._twin import dense, twin


@twin(active_set.same_path)
def follow_path(
    Z: Matrix,
    y: Array,
    start: Array,
    alphas: Array,
    l1: float,
    l2: float,
    positive: bool,
    factors: Array,
    intercept: bool,
    capacity: int,
) -> tuple[Array, Array, Array]:
    """Minimise |y - Z w|^2 / 2 + alpha factors . (l1 |w| + l2 w^2 / 2) for each alpha, from the optimum before.

    With ``intercept``, the first coefficient has a factor of zero, and may be negative in spite of ``positive``.
    Returns the coefficients, costs and duality gaps, up to the first alpha that is zero or that rounding defeats. The
    kernel also stops where it would store more than ``capacity`` products.
    """
    stacked = np.column_stack([dense(Z), y])
    scatter = stacked.T @ stacked
    if not intercept:
        return active_set.follow_path(scatter, len(start), start, alphas, l1, l2, positive, factors)
    mean = scatter[0, 1:] / scatter[0, 0]
    centered = scatter[1:, 1:] - np.outer(mean, scatter[0, 1:])
    W, costs, gaps = active_set.follow_path(centered, len(start) - 1, start[1:], alphas, l1, l2, positive, factors[1:])
    return np.column_stack([mean[-1] - W @ mean[:-1], W]), costs, gaps
