"""Filtering, streams and forecasts, against sums over every path."""

import pickle
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.exceptions import NotFittedError

from fastml import CategoricalHMM, GaussianHMM
from tests.hmm.test_inference import build, chain, enumerate_paths

LENGTHS = [4, 0, 1, 3]
PIECES = list(pairwise(np.cumsum([0, *LENGTHS])))


def gaussian(rng, k, forwards_only, kind="full"):
    """A model, observations with gaps, and their log-likelihoods."""
    roots = rng.normal(size=(k, 2, 2))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(2)
    covariances *= 1 if kind == "full" else np.eye(2)
    means = rng.normal(size=(k, 2)) * (40 if forwards_only else 1)
    model = build(GaussianHMM(k, kind), **chain(rng, k, forwards_only), means=means, covars=covariances)
    X = means[rng.integers(k, size=8)] + rng.normal(size=(8, 2))
    X[1] = X[3, 0] = X[6, 1] = np.nan
    emissions = np.zeros((8, k))
    for t, state in product([0, *range(2, 8)], range(k)):
        seen = ~np.isnan(X[t])
        marginal = stats.multivariate_normal(means[state, seen], covariances[state][seen][:, seen])
        emissions[t, state] = marginal.logpdf(X[t, seen])
    return model, X, emissions


def diagonal(rng, k, forwards_only):
    return gaussian(rng, k, forwards_only, "diag")


def categorical(rng, k, forwards_only):
    shares = rng.dirichlet(np.ones(4), k)
    symbols = rng.integers(4, size=8)
    X = symbols[:, None].astype(float)
    emissions = np.log(shares.T[symbols])
    X[3] = np.nan
    emissions[3] = 0
    return build(CategoricalHMM(k), **chain(rng, k, forwards_only), emissionprob=shares), X, emissions


@pytest.fixture(params=product([gaussian, diagonal, categorical], [1, 3, 5], [False, True]))
def case(request, rng):
    make, k, forwards_only = request.param
    return make(rng, k, forwards_only)


def test_filtering_is_the_sum_over_the_paths_so_far(case):
    model, X, emissions = case
    expected = [
        enumerate_paths(model, emissions[first : t + 1])[1][-1] for first, stop in PIECES for t in range(first, stop)
    ]
    assert_allclose(model.filter(X, LENGTHS), expected, atol=1e-11)


def test_a_forecast_is_the_sum_over_the_paths_that_go_on(case):
    model, X, emissions = case
    unseen = np.zeros((3, model.n_components))
    states = np.array([enumerate_paths(model, np.vstack([emissions[a:b], unseen]))[1][-3:] for a, b in PIECES[1:]])
    found = model.forecast(X[4:], 3, lengths=LENGTHS[1:])
    assert_allclose(found.states, states, atol=1e-11)
    if isinstance(model, CategoricalHMM):
        assert_allclose(found.symbols, states @ model.emissionprob_, atol=1e-11)
    else:
        means = states @ model.means_
        squares = np.tensordot(states, model.covars_ + model.means_[:, None] * model.means_[:, :, None], 1)
        assert_allclose(found.means, means, atol=1e-9)
        assert_allclose(found.covariances, squares - means[..., None] * means[..., None, :], atol=1e-7)
    for alone, together in zip(model.forecast(X[5:], 3), found, strict=True):
        assert_allclose(alone, together[-1])


@pytest.mark.parametrize("cuts", [range(9), [0, 0, 3, 3, 8]])
def test_a_stream_gives_what_the_whole_does(case, cuts):
    model, X, _ = case
    before = pickle.dumps(model)
    stream = model.stream()
    assert_allclose(stream.forecast().states[0], model.startprob_)
    pieces = []
    for first, stop in pairwise(cuts):
        pieces.append(stream.update(X[first:stop]))
        stream = pickle.loads(pickle.dumps(stream)) if stop == 3 else stream
    assert_allclose(np.vstack(pieces), model.filter(X), atol=1e-11)
    assert_allclose(stream.log_likelihood, model.score(X))
    assert stream.n_steps == len(X)
    for ours, whole in zip(stream.forecast(5), model.forecast(X, 5), strict=True):
        assert_allclose(ours, whole, atol=1e-9)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_state_too_unlikely_for_a_float_comes_back(size):
    """No state is ever left, so the log-odds are a running sum. They fall to -5,000 and return."""
    model = build(GaussianHMM(2), startprob=[0.5, 0.5], transmat=np.eye(2), means=[[-5], [5]], covars=[[1], [1]])
    X = np.repeat([-5, 5, 0.1], [100, 100, 3])[:, None]
    logs = stats.norm.logpdf(X, [-5, 5]).cumsum(axis=0)
    stream = model.stream()
    pieces = [stream.update(X[first : first + size]) for first in range(0, len(X), size)]
    assert_allclose(np.vstack(pieces), softmax(logs, axis=1), atol=1e-9)
    assert_allclose(model.filter(X), softmax(logs, axis=1), atol=1e-9)
    assert_allclose(stream.log_likelihood, logsumexp(logs[-1], b=0.5))


def test_a_far_forecast_is_stationary_and_keeps_its_digits_beside_an_offset():
    transitions = np.array([[0.9, 0.1], [0.3, 0.7]], np.float32)  # whose rows add up to 1 only roughly
    model = build(GaussianHMM(2), startprob=[1, 0], transmat=transitions, means=[[1e12], [1e12 + 4]], covars=[[1], [5]])
    states, means, covariances = model.forecast([[1e12]], 100_001)
    assert_allclose(states[-1], [0.75, 0.25], rtol=1e-7)
    assert_allclose(states.sum(axis=1), 1, rtol=1e-13)
    assert_allclose([means[-1, 0] - 1e12, covariances[-1, 0, 0]], [1, 2 + 3], rtol=1e-7)


def test_a_stream_outlasts_a_refit_and_reads_frames(rng):
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    model = GaussianHMM(2, n_iter=2, tol=0, random_state=0).fit(X)
    expected = model.filter(X)
    stream = model.stream()
    model.means_ += 1
    model.fit(X[["a"]])
    assert_allclose(stream.update(X), expected)
    with pytest.raises(ValueError, match="same order"):
        stream.update(X[["b", "a"]])


@pytest.mark.parametrize(
    ("rows", "cause"), [([[0], [1]], "impossible"), ([[2]], "symbol 2"), ([[0.5]], "whole"), ([[np.inf]], "infinity")]
)
def test_refused_rows_leave_the_stream_as_it_was(rows, cause):
    model = build(CategoricalHMM(2), startprob=[0.5, 0.5], transmat=np.eye(2), emissionprob=np.eye(2))
    stream = model.stream()
    for call in (stream.update, model.filter, model.forecast):
        with pytest.raises(ValueError, match=cause):
            call(rows)
    assert_array_equal(stream.update([[1]]), [[0, 1]])
    assert (stream.n_steps, stream.log_likelihood) == (1, np.log(0.5))


def test_bad_requests_are_named(rng):
    model, X, _ = gaussian(rng, 2, False)
    with pytest.raises(NotFittedError):
        GaussianHMM().stream()
    with pytest.raises(ValueError, match="steps must be an integer >= 1"):
        model.forecast(X, 0)
    with pytest.raises(MemoryError, match="fewer steps"):
        model.stream().forecast(10**14)
    with pytest.raises(ValueError, match="X has 1 features, but means_ has 2"):
        model.stream().update([[1.0]])
