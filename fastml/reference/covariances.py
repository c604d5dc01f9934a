"""The covariances that the sums of an EM pass give, and their factors. Diagonal ones have shape (k, 1, d)."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_moments(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    shifts, scatter = expected.result
    yield Claim("shifts", compiled.result[0], shifts, 1e-15 * abs(shifts))
    yield Claim("scatter", compiled.result[1], scatter, 1e-15 * (abs(given.second) + abs(scatter)))


@twin(_same_moments)
def recenter(mass: Array, first: Array, second: Array, rounding: float) -> tuple[Array, Array]:
    """From sums about origins: each mean less its origin, and the scatter about it.

    A diagonal is kept from falling below zero, and then gains ``rounding`` of what was taken from it.
    """
    shifts = first / np.where(mass > 0, mass, np.inf)[:, None]
    full = second.shape[1] > 1
    taken = mass[:, None, None] * (shifts[:, None] * (shifts[:, :, None] if full else shifts[:, None]))
    on_diagonal = np.eye(first.shape[1], dtype=bool) if full else True
    return shifts, np.where(on_diagonal, np.maximum(second - taken, 0) + rounding * taken, second - taken)


def _same_factors(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding grows with the correlations' condition number, and may decide whether a matrix is definite at all."""
    whiteners, peaks, failure = expected.result
    if failure >= 0 or compiled.result[2] >= 0:
        if given.covariances.shape[1] == 1:
            yield Claim("failure", compiled.result[2], failure, 0)
        return
    errors = np.full(len(peaks), 1e-13)
    if whiteners.shape[1] > 1:
        errors *= np.einsum("kii,kij->k", given.covariances, whiteners**2)
    sizes = abs(whiteners).max(axis=2, keepdims=True) if whiteners.shape[1] > 1 else whiteners
    yield Claim("whiteners", compiled.result[0], whiteners, errors[:, None, None] * sizes)
    yield Claim("peaks", compiled.result[1], peaks, errors * (whiteners.shape[2] + abs(peaks)))


@twin(_same_factors)
def whiten(covariances: Array) -> tuple[Array, Array, int]:
    """Upper triangles P with P P' the inverse covariances, and each Gaussian's log-density at its mean.

    Last comes the first covariance that is not positive definite, or -1. If there is one, the rest means nothing.
    """
    whiteners = np.zeros(covariances.shape)
    peaks = np.zeros(len(covariances))
    for c, covariance in enumerate(covariances):
        full = len(covariance) > 1
        if not (np.diag(covariance) if full else covariance).min() > 0 or (full and lapack.dpotrf(covariance)[1]):
            return whiteners, peaks, c
        whiteners[c] = lapack.dtrtri(lapack.dpotrf(covariance)[0])[0] if full else covariance**-0.5
        peaks[c] = np.log((np.diag(whiteners[c]) if full else whiteners[c]) / np.sqrt(2 * np.pi)).sum()
    return whiteners, peaks, -1
