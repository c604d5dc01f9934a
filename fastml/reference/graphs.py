"""Sums along the edges of a graph."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, epsilon, twin


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("sums", compiled.result, expected.result, 1e-13 * (abs(given.A) @ abs(given.vector)) + 1e-300)


@twin(_same_sums)
def gather(A: Matrix, vector: Array) -> Array:
    """A vector."""
    return np.asarray(A @ vector)


def _same_rows(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rounding = epsilon(given.B) * (4 + np.sqrt(len(given.B)))
    yield Claim("sums", compiled.result, expected.result, rounding * (abs(given.A.copy()) @ abs(given.B)))


@twin(_same_rows)
def gather_rows(A: Matrix, B: Array) -> Array:
    """A B, in the dtype of B."""
    return np.asarray(A @ B.astype(float), B.dtype)


def _same_values(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rounding = 1e-13 * (abs(given.values).max() + abs(expected.result).max())
    yield Claim("Q", compiled.Q, expected.Q, rounding + 1e-13 * np.nan_to_num(abs(given.rewards), posinf=0))
    yield Claim("values", compiled.result, expected.result, rounding)


@twin(_same_values, writes="Q")
def backup(P: Matrix, rewards: Array, discount: float, values: Array, Q: Array) -> Array:
    """Q[s, a] = rewards[s, a] + discount P[s actions + a] . values. Returns each state's largest."""
    Q[:] = rewards + discount * (P @ values).reshape(Q.shape)
    return np.asarray(Q.max(axis=1))
