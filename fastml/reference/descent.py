"""Coordinate descent on a quadratic with an L1 penalty."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_point(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding may decide whether there is one more sweep, which would move about as far as ``enough`` allows."""
    lengths = np.sqrt(given.H.diagonal())
    slack = 1e-11 * (abs(given.gradient) / lengths + abs(expected.w) * lengths).sum() + 2 * np.sqrt(given.enough)
    yield Claim("w", compiled.w, expected.w, slack / lengths)
    yield Claim("gradient", compiled.gradient, given.gradient + given.H @ (compiled.w - given.w), slack * lengths)


@twin(_same_point, writes="w gradient")
def sweep_coordinates(H: Array, l1: Array, floor: Array, w: Array, gradient: Array, sweeps: int, enough: float) -> None:
    """Minimise over each w[j] >= floor[j] in turn the quadratic with Hessian H and this gradient, plus l1 . |w|."""
    for _ in range(sweeps):
        before = w.copy()
        for j in range(len(w)):
            correlation = H[j, j] * w[j] - gradient[j]
            w[j] = max(np.sign(correlation) * max(abs(correlation) - l1[j], 0) / H[j, j], floor[j])
            gradient += (w[j] - before[j]) * H[j]
        if H.diagonal() @ (w - before) ** 2 <= enough:
            return
