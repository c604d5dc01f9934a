"""Exercises for the Gaussian models, the chains and the projections."""

from itertools import product

import numpy as np

from fastml._backend import kernels
from fastml._base.stats.gaussians import log_of
from fastml._types.enums import Answer, Contrast
from fastml._types.frames import Chunk
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises

MOST_GAUSSIANS = 9  # each is a turn of one loop, so more would only be slower


def _gaussians(case: Case) -> list[tuple[Array, Array, Array]]:
    k = min(case.k, MOST_GAUSSIANS)
    d = case.d
    normal = case.random.normal
    whiteners = [np.triu(normal(size=(k, d, d))) / d, normal(size=(k, 1, d)) / d**0.5]
    return [(normal(size=(k, d)), one, np.append(normal(size=k - 1), -np.inf if k > 2 else 0)) for one in whiteners]


@exercises("densities.classify")
def _(case: Case) -> None:
    k = case.k + 1
    model = (
        case.random.normal(size=(k, case.d)),
        case.random.uniform(0.1, 1, (k, 1, case.d)),
        case.random.normal(size=k),
    )
    for X in (case.matrix(), case.frame(), case.frame(gaps=True)):
        for kind in (Answer.PROBABILITIES, Answer.BEST):
            kernels.densities.classify(X, *model, kind, case.dtype == np.float32)


@exercises("densities.log_densities")
def _(case: Case) -> None:
    for means, whiteners, offsets in _gaussians(case):
        kernels.densities.log_densities(
            case.matrix(far=True), means, whiteners, offsets, np.empty((case.n, len(means)))
        )


@exercises("densities.normalize")
def _(case: Case) -> None:
    kernels.densities.normalize(case.random.normal(size=(case.n, case.k)) * case.random.choice([1, 1e4], (case.n, 1)))


@exercises("covariances.recenter")
def _(case: Case) -> None:
    for means, whiteners, _ in _gaussians(case):
        kernels.covariances.recenter(np.arange(len(means), dtype=float), means, abs(whiteners), 0.01)


@exercises("covariances.whiten")
def _(case: Case) -> None:
    (_, roots, _), (_, scales, _) = _gaussians(case)
    for covariances in (roots @ roots.swapaxes(1, 2) + np.eye(case.d), abs(scales), scales):
        kernels.covariances.whiten(covariances)


@exercises("mixtures.soft_moments")
def _(case: Case) -> None:
    for means, whiteners, _ in _gaussians(case):
        shares = case.random.random((case.n, len(means)))
        kernels.mixtures.soft_moments(case.matrix(far=True), shares, means, whiteners.shape[1] > 1)


@exercises("mixtures.mixture_moments")
def _(case: Case) -> None:
    for weights, gaussians in zip([case.weights(), None], _gaussians(case), strict=True):
        kernels.mixtures.mixture_moments(case.matrix(), weights, *gaussians)


def _chains(case: Case) -> list[tuple[Array, Array, Array, Array]]:
    """One that mixes, and one that only moves forwards through sharp emissions and so needs logarithms."""
    n = min(case.n, 300)
    k = min(case.k, 33)
    chains = []
    bounds = np.unique([0, n, *case.random.integers(n, size=case.d % 4)]).astype(np.intp)
    for sharpness, mask in [(1, np.ones((k, k))), (300, np.eye(k) + np.eye(k, k=1))]:
        transitions = mask * case.random.random((k, k))
        transitions /= transitions.sum(axis=1, keepdims=True)
        chains.append((sharpness * case.random.normal(size=(n, k)), bounds, transitions[0], transitions))
    chains[1][0][-1] -= np.inf if case.sparse and len(bounds) > 2 else 0  # an impossible sequence
    return chains


@exercises("chains.forward_backward")
def _(case: Case) -> None:
    for chain in _chains(case):
        kernels.chains.forward_backward(*chain, np.empty_like(chain[0]))
        kernels.chains.forward_backward(*chain, None)


@exercises("chains.forward")
def _(case: Case) -> None:
    for (emissions, bounds, start, transitions), is_kept in product(_chains(case), (True, False)):
        filtered = np.empty_like(emissions) if is_kept else None
        kernels.chains.forward(emissions, bounds, log_of(start), transitions, filtered)


@exercises("mixed.joint_scores")
def _(case: Case) -> None:
    k = min(case.k, MOST_GAUSSIANS)
    X = case.random.normal(size=(case.n, min(case.d, 9)))
    X[case.random.random(X.shape) < 0.2] = np.nan
    X[0, 0] = np.inf if case.sparse else 1e200
    gaussians = case.random.normal(size=(3, X.shape[1], k))
    codes = [case.labels(), case.labels() - 1]
    tables = [case.random.normal(size=(case.k, k)), case.random.normal(size=(case.k // 2, k))]
    priors = case.random.normal(size=k)
    kernels.mixed.joint_scores(case.n, X, gaussians, codes, tables, priors)
    kernels.mixed.joint_scores(case.n, [[Chunk(column)] for column in X.T], gaussians, [], [], priors)
    kernels.mixed.joint_scores(case.n, [], np.empty((3, 0, k)), codes, tables, priors)


@exercises("state_paths.viterbi")
def _(case: Case) -> None:
    for chain in _chains(case):
        kernels.state_paths.viterbi(*chain)


@exercises("state_paths.walk")
def _(case: Case) -> None:
    cumulative = case.random.dirichlet(np.ones(case.k), case.k + 1).cumsum(axis=1)
    kernels.state_paths.walk(cumulative, case.k, case.random.random(case.n))


@exercises("projections.project")
def _(case: Case) -> None:
    kernels.projections.project(
        case.normal(case.n, case.d), case.origin(), case.normal(case.d, case.k), case.normal(case.k)
    )


@exercises("projections.contrast_sums")
def _(case: Case) -> None:
    X = case.normal(case.n, case.d)
    W = case.normal(case.d, case.k) / case.dtype(case.d**0.5)
    for contrast in Contrast:
        kernels.projections.contrast_sums(X, case.weights() if contrast % 2 else None, case.origin(), W, contrast, 1.5)
