"""The largest eigenpairs of a symmetric matrix."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_pairs(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Equal values leave their vectors open, so the vectors are held to the definition."""
    if compiled.result is None:
        return
    values, vectors = compiled.result
    matrix = np.tril(given.matrix) + np.tril(given.matrix, -1).T
    rounding = 1e-12 * abs(matrix).sum(axis=1).max()
    yield Claim("values", values, expected.result[0], rounding)
    yield Claim("A v", vectors @ matrix, values[:, None] * vectors, rounding)
    yield Claim("V V'", vectors @ vectors.T, np.eye(given.count), 1e-12)


@twin(_same_pairs)
def largest_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """The ``count`` largest values in rising order, and their vectors as rows. Only the kernel may give up."""
    values, vectors = np.linalg.eigh(matrix)
    return values[-count:], vectors.T[-count:]
