"""The gradient of least squares in extra precision."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin, weights_or_ones


def _same_gradient(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """The kernel keeps more digits than a long double, so the tolerance is the twin's own rounding."""
    negated = -abs(given.coefficients)
    size = residual_gradient(abs(dense(given.X)), abs(given.y), given.weights, negated, -abs(given.mean), given.alpha)
    rounding = float(np.finfo(np.longdouble).eps) * (8 + np.sqrt(sum(given.X.shape)))
    tolerance = rounding * size + 2 * epsilon(size) * abs(expected.result)
    yield Claim("gradient", compiled.result, expected.result, tolerance)


@twin(_same_gradient)
def residual_gradient(
    X: Matrix, y: Array, weights: Array | None, coefficients: Array, mean: Array, alpha: float
) -> Array:
    """[(X - mean)' r - alpha w, sum(r), e'r] for e = y - X w - b and r = weights * e; coefficients are [w, b]."""
    # With the mean taken out first, the intercept no longer cancels against X w in every row.
    Z, w = dense(X).astype(np.longdouble) - mean, coefficients[:-1].astype(np.longdouble)
    errors = y - (mean @ w + coefficients[-1]) - Z @ w
    r = weights_or_ones(weights, X) * errors
    return np.append(r @ Z - alpha * w, [r.sum(), errors @ r]).astype(float)
