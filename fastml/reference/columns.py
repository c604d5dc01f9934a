"""Single passes that describe a matrix."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin, weights_or_ones


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    squares, weight = expected.result[1], weights_or_ones(given.weights, given.X).sum()
    yield Claim("sums", compiled.result, expected.result, 1e-12 * np.array([np.sqrt(weight * squares), squares]))


@twin(_same_sums)
def column_sums(X: Matrix, weights: Array | None, codes: Array | None, origins: Array) -> Array:
    """The weighted sums of X - origin and of its square, down each column, for each group of rows: shape (2, k, d)."""
    codes = np.zeros(X.shape[0], int) if codes is None else codes
    gaps, shares = dense(X) - origins[codes], weights_or_ones(weights, X) * (codes == np.arange(len(origins))[:, None])
    return np.array([shares @ gaps, shares @ gaps**2])


@twin(lambda given, compiled, expected: [Claim("answer", compiled.result, expected.result)])
def all_finite(values: Array) -> bool:
    """Whether no value is NaN or infinite."""
    return bool(np.isfinite(values).all())
