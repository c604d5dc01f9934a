"""Non-negative least squares."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_residual(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """With dependent columns x is not unique, but the residual is."""
    x, right = compiled.result[0], expected.result[0]
    length, least = (np.linalg.norm(given.A @ one - given.b) for one in (x, right))
    yield Claim("residual", length, least, 1e-11 * (np.linalg.norm(given.b) + right.sum()))
    yield Claim("negative part", x.clip(max=0), np.zeros_like(x))


@twin(_same_residual)
def nonnegative_least_squares(A: Array, b: Array, most_steps: int) -> tuple[Array, bool]:
    """The x >= 0 that minimises |A x - b|, for columns of unit length; and whether so many steps were enough."""
    x, free = np.zeros(A.shape[1]), np.zeros(A.shape[1], bool)
    for _ in range(most_steps):
        trial = np.zeros_like(x)
        trial[free] = np.linalg.lstsq(A[:, free], b)[0]
        if (trial < 0).any():  # go as far as the first bound, and hold that column there
            blocking = min(np.flatnonzero(trial < 0), key=lambda j: x[j] / (x[j] - trial[j]))
            x = (x + x[blocking] / (x[blocking] - trial[blocking]) * (trial - x)).clip(0)
            free[blocking] = False
            continue
        x = trial
        slopes = np.where(free, 0, A.T @ (b - A @ x))
        if slopes.max() <= 1e-14 * (np.linalg.norm(b) + x.sum()):
            return x, True
        free[slopes.argmax()] = True
    return x, False
