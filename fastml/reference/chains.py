"""A hidden Markov model's sums over all paths, in logs. ``emissions[t, j]`` is step t's log-likelihood in state j."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin

log_sum = np.logaddexp.reduce


def logs_of(*probabilities: Array) -> list[Array]:
    with np.errstate(divide="ignore"):
        return [np.log(values) for values in probabilities]


def log_rounding(given: Run) -> Array:
    """In each sequence's summed logarithms."""
    sizes = np.nan_to_num(abs(given.emissions), posinf=0).max(axis=1)
    return np.asarray(1e-13 * np.add.reduceat(10 + sizes, given.bounds[:-1]))


def _alphas(B: Array, log_start: Array, log_A: Array) -> Array:
    """alpha[t, j] = log P(the observations up to t, and state j at t)."""
    alpha = np.empty_like(B)
    alpha[0] = log_start + B[0]
    for t in range(1, len(B)):
        alpha[t] = log_sum(alpha[t - 1, :, None] + log_A, axis=0) + B[t]
    return alpha


def _same_filtering(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rounding = log_rounding(given)
    yield Claim("log-likelihoods", compiled.result[0], expected.result[0], rounding)
    yield Claim("next states", compiled.result[1], expected.result[1], rounding[:, None])
    if given.filtered is not None:
        yield Claim("filtered", compiled.filtered, expected.filtered, rounding.max())


@twin(_same_filtering, writes="filtered")
def forward(
    emissions: Array, bounds: Array, log_start: Array, transitions: Array, filtered: Array | None
) -> tuple[Array, Array]:
    """Each sequence's log-likelihood, and the log-probabilities of the state after its last.

    ``filtered[t]`` gets each state's probability given the observations up to t; 0 in an impossible sequence.
    """
    (log_A,) = logs_of(transitions)
    likelihoods = np.empty(len(bounds) - 1)
    log_next = np.full((len(likelihoods), len(log_A)), -np.inf)
    for sequence, (first, stop) in enumerate(pairwise(bounds)):
        alpha = _alphas(emissions[first:stop], log_start, log_A)
        likelihoods[sequence] = log_sum(alpha[-1])
        is_possible = likelihoods[sequence] > -np.inf
        if is_possible:
            log_next[sequence] = log_sum(alpha[-1, :, None] + log_A, axis=0) - likelihoods[sequence]
        if filtered is not None:
            filtered[first:stop] = softmax(alpha, axis=1) if is_possible else 0
    return likelihoods, log_next


def _same_inference(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rounding = log_rounding(given)
    yield Claim("log-likelihoods", compiled.result[0], expected.result[0], rounding)
    yield Claim("counts", compiled.result[1], expected.result[1], rounding.max() * (1 + expected.result[1]))
    if given.posteriors is not None:
        yield Claim("posteriors", compiled.posteriors, expected.posteriors, rounding.max())


@twin(_same_inference, writes="posteriors")
def forward_backward(
    emissions: Array, bounds: Array, start: Array, transitions: Array, posteriors: Array | None
) -> tuple[Array, Array]:
    """Each sequence's log-likelihood and, if there are ``posteriors`` to fill, the expected transition counts."""
    (log_start, log_A), likelihoods, counts = logs_of(start, transitions), [], np.zeros_like(transitions)
    for first, stop in pairwise(bounds):
        B = emissions[first:stop]
        alpha = _alphas(B, log_start, log_A)
        beta = np.zeros_like(B)
        likelihoods.append(log_sum(alpha[-1]))
        if posteriors is None:
            continue
        if likelihoods[-1] == -np.inf:
            posteriors[first:stop] = 0
            continue
        for t in reversed(range(len(B) - 1)):
            beta[t] = log_sum(log_A + B[t + 1] + beta[t + 1], axis=1)
            counts += softmax(alpha[t, :, None] + log_A + B[t + 1] + beta[t + 1])
        posteriors[first:stop] = softmax(alpha + beta, axis=1)
    return np.array(likelihoods), counts
