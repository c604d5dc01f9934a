"""The elastic net on few rows and many columns. The kernel solves its dual, which has the same optimum."""

import numpy as np

from fastml._typing import Array
from fastml.reference import active_set
from fastml.reference._twin import twin


@twin(active_set.same_path)
def follow_path(
    columns: Array, y: Array, start: Array, alphas: Array, l1: float, l2: float, positive: bool
) -> tuple[Array, Array, Array]:
    """Minimise |y - Z w|^2 / 2 + alpha (l1 |w|_1 + l2 |w|^2 / 2) for each alpha, where ``columns`` is Z'.

    Returns the coefficients, costs and duality gaps, up to the first alpha that leaves no L2 penalty or that rounding
    defeats.
    """
    stacked = np.vstack([columns, y])
    return active_set.follow_path(stacked @ stacked.T, len(columns), start, alphas * (l2 > 0), l1, l2, positive)
