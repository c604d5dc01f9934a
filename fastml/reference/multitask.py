"""Block coordinate descent for the multi-task elastic net, in which all targets use a column or none does."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_sweeps(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding may end one of them a sweep sooner, and that sweep moves W by about the root of ``enough``."""
    lengths = np.sqrt(given.H.diagonal())
    size = np.linalg.norm(given.W * lengths) + np.linalg.norm(expected.W * lengths)
    slack = 1e-10 * size + 10 * np.sqrt(given.enough)
    yield Claim("W", compiled.W * lengths, expected.W * lengths, slack)
    rounding = 1e-12 * abs(given.gradient)
    yield Claim("gradient", compiled.gradient, expected.gradient, len(lengths) * slack * lengths + rounding)


@twin(_same_sweeps, writes="W gradient")
def descend_blocks(H: Array, l1: Array, W: Array, gradient: Array, sweeps: int, enough: float) -> bool:
    """Lower the sum over W's rows of a quadratic with Hessian H, plus l1 . (the lengths of W's columns).

    W and the quadratics' ``gradient`` at W change in place. Returns whether a sweep moved W by no more than ``enough``.
    """
    for _ in range(sweeps):
        before = W.copy()
        for j, curvature in enumerate(H.diagonal()):
            pull = curvature * W[:, j] - gradient[:, j]
            length = np.linalg.norm(pull)
            W[:, j] = pull * ((1 - l1[j] / length) / curvature) if length > l1[j] and curvature > 0 else 0
            gradient += np.outer(W[:, j] - before[:, j], H[j])
        if ((W - before) ** 2 @ H.diagonal()).sum() <= enough:
            return True
    return False
