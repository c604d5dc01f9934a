"""Models with given parameters, against enumeration of every path and against closed forms."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.exceptions import NotFittedError

from fastml import CategoricalHMM, GaussianHMM


def build(model, **attributes):
    for name, value in attributes.items():
        setattr(model, f"{name}_", value)
    return model


def enumerate_paths(model, emissions):
    """The log-likelihood, the posteriors, and the best path with its log-probability."""
    n, k = emissions.shape
    paths = np.array(list(product(range(k), repeat=n)))
    with np.errstate(divide="ignore"):
        logs = np.log(model.startprob_)[paths[:, 0]] + np.log(model.transmat_)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    logs += emissions[np.arange(n), paths].sum(axis=1)
    posteriors = np.einsum("p,ptk->tk", np.exp(logs - logsumexp(logs)), np.eye(k)[paths])
    return logsumexp(logs), posteriors, logs.max(), paths[logs.argmax()]


def check(model, X, lengths, emissions):
    parts = [enumerate_paths(model, part) for part in np.split(emissions, np.cumsum(lengths)[:-1])]
    likelihoods, posteriors, bests, paths = zip(*parts, strict=True)
    assert_allclose(model.score(X, lengths), sum(likelihoods), atol=1e-12)
    assert_allclose(model.predict_proba(X, lengths), np.vstack(posteriors), atol=1e-9)
    assert_allclose(model.decode(X, lengths)[0], sum(bests), atol=1e-12)
    return np.concatenate(paths)


def chain(rng, k, forwards_only):
    transitions = rng.random((k, k)) * (np.eye(k) + np.eye(k, k=1) if forwards_only else 1)
    transitions /= transitions.sum(axis=1, keepdims=True)
    return {"startprob": transitions[0], "transmat": transitions}


CASES = st.integers(1, 5), st.lists(st.integers(1, 5), min_size=1, max_size=3), st.booleans(), st.integers(0, 999)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(*CASES, st.sampled_from(["full", "diag"]), st.sampled_from([1, 40]), st.sampled_from([0, 0.3]))
def test_gaussian_results_equal_enumeration(k, lengths, forwards_only, seed, kind, scale, missing):
    rng = np.random.default_rng(seed)
    X, means, roots = scale * rng.normal(size=(sum(lengths), 3)), scale * rng.normal(size=(k, 3)), rng.random((k, 3, 3))
    X[rng.random(X.shape) < missing] = np.nan
    covariances = roots @ roots.swapaxes(1, 2) * (1 if kind == "full" else np.eye(3)) + np.eye(3)
    model = build(GaussianHMM(k, kind), means=means, covars=covariances, **chain(rng, k, forwards_only))
    emissions = np.zeros((len(X), k))
    for t, state in product(range(len(X)), range(k)):
        if (seen := ~np.isnan(X[t])).any():
            marginal = means[state, seen], covariances[state][np.ix_(seen, seen)]
            emissions[t, state] = stats.multivariate_normal.logpdf(X[t, seen], *marginal)
    assert_array_equal(check(model, X, lengths, emissions), model.predict(X, lengths))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(*CASES)
def test_categorical_results_equal_enumeration(k, lengths, forwards_only, seed):
    rng = np.random.default_rng(seed)
    symbols, table = rng.integers(5, size=sum(lengths)), rng.dirichlet(np.ones(4), k)
    model = build(CategoricalHMM(k), emissionprob=table, **chain(rng, k, forwards_only))
    X = np.where(symbols < 4, symbols, np.nan)[:, None]
    check(model, X, lengths, np.log(np.vstack([table.T, np.ones(k)]))[symbols])


def two_levels(transitions, start=(0.5, 0.5)):
    return build(GaussianHMM(2), startprob=start, transmat=transitions, means=[[0], [12]], covars=[[1], [1]])


def test_a_million_steps_and_a_far_outlier_do_not_underflow(rng):
    """With equal rows of transitions, the steps are independent draws from a mixture."""
    X = 12 * rng.integers(2, size=(10**6, 1)) + rng.normal(size=(10**6, 1))
    X[1234] = 1e4
    joint = stats.norm.logpdf(X, [0, 12]) + np.log(0.5)
    likelihood, posteriors = two_levels(np.full((2, 2), 0.5)).score_samples(X)
    assert_allclose(likelihood, logsumexp(joint, axis=1).sum(), rtol=1e-11)
    assert_allclose(posteriors, np.exp(joint - logsumexp(joint, axis=1, keepdims=True)), atol=1e-10)


def test_a_state_that_underflowed_can_win_in_the_end():
    """Neither state is ever left, so the whole sequence is in the one that most steps favour."""
    X = np.repeat([0.0, 12], [100, 101])[:, None]
    likelihood, posteriors = two_levels(np.eye(2)).score_samples(X)
    assert_allclose(likelihood, np.log(0.5) + stats.norm.logpdf(X, 12).sum())
    assert_allclose(posteriors[:, 1], 1)


def test_an_impossible_sequence_is_named():
    model = build(CategoricalHMM(2), startprob=[1, 0], transmat=np.eye(2), emissionprob=np.eye(2))
    assert model.score([[0], [1]]) == -np.inf
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="Sequence 1 is impossible"):
            method([[0], [0], [1]], [1, 2])


def test_samples_follow_the_chain():
    model = two_levels([[0.9, 0.1], [0.3, 0.7]])
    X, states = model.sample(100_000, random_state=0, currstate=1)
    assert states[0] == 1
    assert_allclose(model.get_stationary_distribution(), [0.75, 0.25])
    assert_allclose([states[1:][states[:-1] == state].mean() for state in (0, 1)], [0.1, 0.7], atol=0.01)
    assert_allclose([X[states == 1].mean(), X[states == 1].std()], [12, 1], atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.score([[0], [1]], [1, 2]), "add up to the 2 rows"),
        (lambda model: model.score([[0, 1]]), "X has 2 features, but means_ has 1"),
        (lambda model: model.score([[np.inf]]), "infinity"),
        (lambda model: build(model, transmat=np.ones((2, 2))).score([[0]]), "transmat_ must .* sum to 1"),
        (lambda model: build(model, covars=[[1], [-1]]).score([[0]]), "positive definite"),
        (lambda model: build(model, covars=np.ones((2, 2, 2))), "not of covariance_type='diag'"),
        (lambda model: GaussianHMM(params="xyz").fit([[0], [1]]), "params must be letters"),
        (lambda model: GaussianHMM(2, transmat_prior=np.ones(3)).fit([[0], [1]]), "transmat_prior must"),
        (lambda model: CategoricalHMM(2).fit([[0.5], [1]]), "whole numbers"),
        (lambda model: CategoricalHMM(2).fit([[0], [1e12]]), "Number them from 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(two_levels(np.eye(2)))


def test_missing_parameters_are_named():
    with pytest.raises(NotFittedError, match="set transmat_, means_, covars_"):
        build(GaussianHMM(2), startprob=[1, 0]).score([[0]])
