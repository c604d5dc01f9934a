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


def _same_product(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    y = None if given.y is None else -abs(given.y)
    size = normal_product(abs(given.X), given.weights, y, abs(given.v), abs(given.shift), given.like)
    yield Claim("product", compiled.result, expected.result, 1e-13 * size)


@twin(_same_product)
def normal_product(X: Matrix, weights: Array | None, y: Array | None, v: Array, shift: float, like: Array) -> Array:
    """[X'r, sum(r), e'r] for e = X v + shift - y and r = weights * e."""
    errors = X @ v + shift - (0 if y is None else y)
    weighted = weights_or_ones(weights, X) * errors
    return np.append(X.T @ weighted, [weighted.sum(), errors @ weighted])
