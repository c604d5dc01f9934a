"""Centred rows times a few directions; and FastICA's sums of a contrast function."""

from collections.abc import Iterator

import numpy as np

from fastml._types.enums import Contrast
from fastml._typing import Array
from fastml.reference._twin import Claim, Run, dense, epsilon, twin, weights_or_ones


def derivatives(Y: Array, contrast: int, alpha: float) -> tuple[Array, Array]:
    """The contrast's first and second derivatives."""
    if contrast == Contrast.LOG_COSH:
        return np.tanh(alpha * Y), alpha * (1 - np.tanh(alpha * Y) ** 2)
    if contrast == Contrast.GAUSSIAN:
        return Y * np.exp(-(Y**2) / 2), (1 - Y**2) * np.exp(-(Y**2) / 2)
    return (Y, np.ones_like(Y)) if contrast == Contrast.SQUARE else (Y**3, 3 * Y**2)


def _score_errors(given: Run) -> Array:
    unit = epsilon(given.X) * (4 + np.sqrt(given.X.shape[1]))
    return np.asarray(unit * abs(dense(given.X) - given.origin) @ abs(given.W))


def _same_scores(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("scores", compiled.result, expected.result, _score_errors(given) + epsilon(given.X) * abs(given.shift))


@twin(_same_scores)
def project(X: Array, origin: Array, W: Array, shift: Array) -> Array:
    """(X - origin) W + shift."""
    return np.asarray((dense(X) - origin) @ W + shift, X.dtype)


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    gaps, weights = dense(given.X) - given.origin, weights_or_ones(given.weights, given.X)[:, None]
    Y = gaps @ given.W
    steepness = 4 + 4 * Y**2 * (given.contrast == Contrast.QUARTIC)
    errors = weights * steepness * (_score_errors(given) + 4 * epsilon(given.X) * (1 + abs(Y)))
    tolerances = errors.T @ abs(gaps), errors.sum(axis=0), errors.sum(axis=0)
    yield from map(Claim, ("products", "slopes", "curvatures"), compiled.result, expected.result, tolerances)


@twin(_same_sums)
def contrast_sums(
    X: Array, weights: Array | None, origin: Array, W: Array, contrast: int, alpha: float
) -> tuple[Array, Array, Array]:
    """With Y = (X - origin) W and g the contrast's slope: the weighted g(Y)' (X - origin), sum g(Y) and sum g'(Y)."""
    gaps, weights = dense(X) - origin, weights_or_ones(weights, X)
    slopes, curvatures = derivatives(gaps @ W, contrast, alpha)
    return slopes.T * weights @ gaps, weights @ slopes, weights @ curvatures
