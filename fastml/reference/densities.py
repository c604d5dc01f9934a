"""Gaussian log-densities, and Bayes' rule."""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_softmax, logsumexp

from fastml._typing import Array, Matrix
from fastml.reference import answers
from fastml.reference._twin import Claim, Run, dense, twin

FARTHEST = 1e300  # a larger squared distance counts as this, so that scores can be subtracted


def scores(X: Matrix, means: Array, whiteners: Array, offsets: Array) -> Array:
    """offsets[c] - |(X[i] - means[c]) whiteners[c]|^2 / 2. A whitener of one row is a diagonal."""
    X, whiten = dense(X), np.multiply if whiteners.shape[1] == 1 else np.matmul
    with np.errstate(over="ignore"):
        squares = [(whiten(X - mean, P) ** 2).sum(axis=1) for mean, P in zip(means, whiteners, strict=True)]
    return np.asarray(offsets - np.fmin(np.transpose(squares), FARTHEST) / 2)


def score_errors(X: Matrix, means: Array, whiteners: Array, offsets: Array) -> Array:
    """How far rounding may take each score. Whitening correlated columns cancels."""
    X, whiten = dense(X), np.multiply if whiteners.shape[1] == 1 else np.matmul
    sizes = [
        (whiten(abs(X - mean), abs(P)) * abs(whiten(X - mean, P))).sum(axis=1)
        for mean, P in zip(means, whiteners, strict=True)
    ]
    return np.asarray(1e-14 * (1 + np.transpose(sizes) + np.nan_to_num(abs(offsets), posinf=0)))


def _same_densities(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("out", compiled.out, expected.out, score_errors(given.X, given.means, given.whiteners, given.offsets))


@twin(_same_densities, writes="out")
def log_densities(X: Matrix, means: Array, whiteners: Array, offsets: Array, out: Array) -> None:
    """out[i, c] = offsets[c] - |(X[i] - means[c]) whiteners[c]|^2 / 2."""
    out[:] = scores(X, means, whiteners, offsets)


def _same_classes(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    (found, finite), (right, is_finite) = compiled.result, expected.result
    yield Claim("finite", finite, is_finite)
    if is_finite:
        model = given.X, given.means, given.whiteners, given.offsets
        yield answers.same_answers(found, right, given.kind, scores(*model), score_errors(*model))


@twin(_same_classes)
def classify(X: Matrix, means: Array, whiteners: Array, offsets: Array, kind: int, single: bool) -> tuple[Array, bool]:
    """The probabilities, or the best, of two or more Gaussians for each row; and whether X is finite."""
    with np.errstate(invalid="ignore"):
        return answers.of_scores(scores(X, means, whiteners, offsets), kind, single), bool(np.isfinite(dense(X)).all())


def _same_posteriors(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("scores", compiled.scores, expected.scores, 1e-14 * (1 + abs(expected.scores)))
    yield Claim("evidence", compiled.result, expected.result, 1e-14 * (1 + abs(expected.result)))


@twin(_same_posteriors, writes="scores")
def normalize(scores: Array) -> Array:
    """Turn each row of joint log-probabilities into log-posteriors, in place, and return the rows' log-evidence."""
    evidence = logsumexp(scores, axis=1)
    scores[:] = log_softmax(scores, axis=1)
    return np.asarray(evidence)
