"""Single passes that describe a matrix."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin, weights_or_ones


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    squares, weight = expected.result[1], weights_or_ones(given.weights, given.X).sum()
    yield Claim("sums", compiled.result, expected.result, 1e-12 * np.array([np.sqrt(weight * squares), squares]))


@twin(_same_sums)
def column_sums(X: Matrix, weights: Array | None, origin: Array) -> Array:
    """The weighted sums of X - origin and of its square, down each column: shape (2, d)."""
    gaps, w = dense(X) - origin, weights_or_ones(weights, X)
    return np.array([w @ gaps, w @ gaps**2])


@twin(lambda given, compiled, expected: [Claim("answer", compiled.result, expected.result)])
def all_finite(values: Array) -> bool:
    """Whether no value is NaN or infinite."""
    return bool(np.isfinite(values).all())
