"""The sums that the M-step of a Gaussian mixture needs."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin, weights_or_ones
from fastml.reference.densities import score_errors, scores

TINY = 1e-290  # the kernel drops shares that underflow


def _sums(gaps: list[Array], shares: Array, full: bool) -> tuple[Array, Array, Array]:
    pairs = list(zip(shares.T, gaps, strict=True))
    second = [g.T * share @ g if full else [share @ g**2] for share, g in pairs]
    return shares.sum(axis=0), np.array([share @ g for share, g in pairs]), np.array(second)


def _same_moments(given: Run, compiled: Run, expected: Run, share_errors: Array) -> Iterator[Claim]:
    gaps = [abs(dense(given.X) - mean) for mean in given.means]
    errors = _sums(gaps, share_errors + TINY, expected.result[2].shape[1] > 1)
    yield from map(Claim, ("mass", "first", "second"), compiled.result, expected.result, errors)


@twin(lambda given, compiled, expected: _same_moments(given, compiled, expected, 1e-13 * given.shares))
def soft_moments(X: Matrix, shares: Array, means: Array, full: bool) -> tuple[Array, Array, Array]:
    """For each c, the sums over i of shares[i, c] times: 1, g = X[i] - means[c], and g g' (or only its diagonal)."""
    return _sums([dense(X) - mean for mean in means], shares, full)


def _same_step(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    model, weights = (given.X, given.means, given.whiteners, given.offsets), weights_or_ones(given.weights, given.X)
    shares, errors = softmax(scores(*model), axis=1), score_errors(*model)
    row_errors = 1e-13 + (shares * errors).sum(axis=1)
    yield from _same_moments(given, compiled, expected, weights[:, None] * shares * (errors + row_errors[:, None]))
    yield Claim("log-likelihood", compiled.result[3], expected.result[3], 10 * weights @ row_errors)


@twin(_same_step)
def mixture_moments(
    X: Matrix, weights: Array | None, means: Array, whiteners: Array, offsets: Array
) -> tuple[Array, Array, Array, float]:
    """An E-step: ``soft_moments`` of the weighted responsibilities, then the log-likelihood."""
    joint, weights = scores(X, means, whiteners, offsets), weights_or_ones(weights, X)
    responsibilities = softmax(joint, axis=1)
    moments = soft_moments(X, weights[:, None] * responsibilities, means, whiteners.shape[1] > 1)
    return *moments, float(weights @ logsumexp(joint, axis=1))
