import numpy as np
import pytest
from hmmlearn import hmm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml import CategoricalHMM, GaussianHMM

KINDS = ["full", "tied", "diag", "spherical"]


def regimes(rng, n=1200, k=3):
    return np.arange(n) // 50 % k, rng.normal(size=(n, 2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("letters", ["stmc", "tm"])
def test_gaussian_steps_are_hmmlearns(kind, letters, rng):
    states, noise = regimes(rng)
    X, fits = noise + states[:, None], []
    params = {
        "n_iter": 4,
        "tol": -np.inf,
        "init_params": "",
        "params": letters,
        "covars_prior": 0.5,
        "covars_weight": 4,
    }
    for library in (fastml, hmm):
        model = library.GaussianHMM(3, kind, transmat_prior=2.0, means_prior=1.0, means_weight=3, **params)
        model.startprob_, model.transmat_, model.means_ = np.full(3, 1 / 3), np.full((3, 3), 1 / 3), X[:150:50]
        model.covars_ = {"full": [np.eye(2)] * 3, "tied": np.eye(2), "diag": np.ones((3, 2))}.get(kind, np.ones(3))
        fits.append(model.fit(X, [500, 1, 699]))
    for name in ["startprob_", "transmat_", "means_"] + ["covars_"] * (kind != "spherical"):  # theirs is misshapen
        assert_allclose(getattr(fits[0], name), getattr(fits[1], name), atol=1e-9)
    assert_allclose(fits[0].monitor_.history, fits[1].monitor_.history)
    assert_allclose([fits[0].aic(X), fits[0].bic(X)], [fits[1].aic(X), fits[1].bic(X)])


def test_a_covariance_is_about_a_mean_that_is_held_fixed(rng):
    X, model = rng.normal(size=(50, 2)), GaussianHMM(1, "full", covars_prior=0, params="c", init_params="stc")
    model.means_ = [[3, 4]]
    assert_allclose(model.fit(X).covars_[0], (X - [3, 4]).T @ (X - [3, 4]) / 50)


def test_categorical_steps_are_hmmlearns(rng):
    X, table, fits = rng.integers(5, size=(400, 1)), rng.dirichlet(np.ones(5), 2), []
    for library in (fastml, hmm):
        model = library.CategoricalHMM(2, emissionprob_prior=1.5, n_iter=5, tol=-np.inf, init_params="")
        model.startprob_, model.transmat_, model.emissionprob_ = (
            np.array([0.3, 0.7]),
            np.array([[1, 0], [0.2, 0.8]]),
            table,
        )
        fits.append(model.fit(X, [100] * 4))
    for name in ["startprob_", "transmat_", "emissionprob_"]:
        assert_allclose(getattr(fits[0], name), getattr(fits[1], name), atol=1e-10)
    assert_allclose(fits[0].decode(X, algorithm="map")[0], fits[1].decode(X, algorithm="map")[0])


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*KINDS, "symbols"]), st.integers(1, 4), st.sampled_from([0, 0.2]), st.integers(0, 999))
def test_baum_welch_never_lowers_the_likelihood(kind, k, missing, seed):
    rng = np.random.default_rng(seed)
    states, noise = regimes(rng, 600)
    X, params = noise @ [[1, 0.5], [0, 1]] + states[:, None], {"n_iter": 15, "tol": 0, "random_state": seed}
    if kind == "symbols":
        model, X = CategoricalHMM(k, **params), np.floor(abs(X[:, :1]))
    else:
        model = GaussianHMM(k, kind, covars_prior=0, **params)
    X[rng.random(X.shape) < missing] = np.nan
    assert np.diff(model.fit(X, [250, 350]).history_).min() > -1e-8


def test_missing_values_do_not_bias_the_fit(rng):
    """The second column is missing whenever the first is high, which would spoil means of the seen values."""
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 40_000)
    X[X[:, 0] > 0.3, 1] = np.nan
    model = GaussianHMM(1, "full").fit(X)
    assert_allclose(model.means_, 0, atol=0.03)
    assert_allclose(model.covars_[0], [[1, 0.8], [0.8, 1]], atol=0.04)


@pytest.mark.parametrize("case", ["levels", "units", "volatility", "many", "symbols", "alternating"])
def test_the_default_start_finds_obvious_regimes_from_every_seed(case, rng):
    k = {"many": 6, "volatility": 2, "alternating": 2}.get(case, 3)
    states, noise = regimes(rng, k=k)
    X, kind = noise + 12 * states[:, None], GaussianHMM
    if case == "units":
        X = np.column_stack([1.7e9 + 1e7 * noise[:, 0], 1e-6 * X[:, 1]])
    elif case == "volatility":
        X = noise * (1 + 9 * states[:, None])
    elif case in ("symbols", "alternating"):
        states = states if case == "symbols" else np.arange(1200) % 2
        X, kind = 3 * states[:, None] + rng.integers(4, size=(1200, 1)), CategoricalHMM
    for seed in range(10):
        assert adjusted_rand_score(states, kind(k, random_state=seed).fit(X).predict(X)) > 0.95


def test_a_state_seen_only_at_the_last_step_keeps_a_valid_row(rng):
    X = np.append(rng.normal(size=300), 1e4)[:, None]
    model = GaussianHMM(2, random_state=0).fit(X)
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert_allclose(model.means_.max(), 1e4)


def test_many_sequences_give_the_same_bits_on_any_threads(rng):
    states, noise = regimes(rng, 20_000)
    fits = []
    for threads in (1, 2):
        with fastml.config(n_threads=threads):
            fits.append(GaussianHMM(3, n_iter=3, tol=0, random_state=0).fit(noise + states[:, None], [100] * 200))
    assert fits[0].transmat_.tobytes() == fits[1].transmat_.tobytes()


@pytest.mark.parametrize(
    ("levels", "chain"),
    [([0, 1, 2, 3], "line"), ([3, 0, 4, 1, 5, 2], "line"), ([0, 1, 0], "line"), ([3, 0, 4, 1, 2], "cycle")],
)
@pytest.mark.parametrize("symbols", [False, True])
def test_a_start_suits_the_chain_that_was_set(levels, chain, symbols, rng):
    k, laps = len(levels), 1 + (chain == "cycle")
    runs = [np.tile(np.arange(k), laps).repeat(rng.integers(15, 40, k * laps)) for _ in range(6)]
    stages, lengths = np.concatenate(runs), [len(run) for run in runs]
    level = np.take(levels, stages)[:, None]
    X = 2 * level + rng.integers(2, size=level.shape) if symbols else rng.normal(8 * level)
    moves = np.eye(k) + np.eye(k, k=1) + (chain == "cycle") * np.eye(k, k=1 - k)
    for seed in range(3):
        model = (CategoricalHMM if symbols else GaussianHMM)(k, init_params="mce", random_state=seed)
        model.startprob_, model.transmat_ = np.eye(k)[0], moves / moves.sum(axis=1, keepdims=True)
        assert (model.fit(X, lengths).predict(X, lengths) == stages).mean() > 0.99


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_constant_columns_do_not_favour_the_common_state(kind, rng):
    X = rng.normal(3 * (np.arange(1000) % 200 < 20))[:, None]
    wider = np.column_stack([X, np.ones((1000, 5))])
    plain, padded = (GaussianHMM(2, kind, random_state=0).fit(rows).predict_proba(rows) for rows in (X, wider))
    assert_allclose(np.sort(padded), np.sort(plain), atol=0.02)


def test_a_constant_column_does_not_drown_spherical_states_in_small_units(rng):
    states, noise = regimes(rng)
    X = np.column_stack([1e-6 * (noise + 12 * states[:, None]), np.ones(1200)])
    assert adjusted_rand_score(states, GaussianHMM(3, "spherical", random_state=0).fit(X).predict(X)) == 1
