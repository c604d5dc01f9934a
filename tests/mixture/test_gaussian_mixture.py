import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats
from sklearn import datasets, mixture
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold, cross_val_score

from fastml import GaussianMixture

KINDS = ["full", "tied", "diag", "spherical"]


def groups(rng, n=600, d=3, gap=10):
    y = np.arange(n) % 3
    return gap * np.eye(3, d)[y] + rng.normal(size=(n, d)) @ (np.eye(d) + np.eye(d, k=1) / 2), y


def start(kind, X, k=3):
    d = X.shape[1]
    precisions = {"full": [np.eye(d)] * k, "tied": np.eye(d), "diag": np.ones((k, d)), "spherical": np.ones(k)}[kind]
    given = {"means_init": X[:k], "weights_init": np.full(k, 1 / k), "precisions_init": np.array(precisions)}
    return given | {"n_components": k, "covariance_type": kind}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_it_takes_scikit_learns_steps(kind, rng):
    X, _ = groups(rng, d=6, gap=2)
    params = start(kind, X) | {"reg_covar": 0.01, "max_iter": 7, "tol": 0}
    ours, peer = GaussianMixture(**params).fit(X), mixture.GaussianMixture(**params).fit(X)
    for name in ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_"]:
        assert_allclose(getattr(ours, name), getattr(peer, name), rtol=1e-9, atol=1e-11)
    for method in ["predict", "predict_proba", "score_samples", "score", "bic", "aic"]:
        assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), rtol=1e-9, atol=1e-11)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(KINDS), st.integers(1, 5), st.integers(1, 4), st.integers(0, 999))
def test_em_never_lowers_the_likelihood(kind, d, k, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(8, size=(400, d)) + 2 * rng.integers(3, size=(400, 1))
    model = GaussianMixture(k, covariance_type=kind, tol=0, max_iter=25, random_state=seed)
    assert np.diff(model.fit(X, sample_weight=rng.random(400)).lower_bounds_).min() > -1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_equal_repeated_rows(kind, rng):
    (X, _), weights = groups(rng, gap=3), rng.integers(4, size=600)
    weighted = GaussianMixture(**start(kind, X)).fit(X, sample_weight=weights)
    repeated = GaussianMixture(**start(kind, X)).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-10)
    assert_allclose(weighted.bic(X, weights), repeated.bic(X.repeat(weights, axis=0)))


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1, 1.7e9), ([1e6, 1, 1e-6], 0)])
def test_distant_groups_get_their_own_moments_in_any_units(kind, unit, offset, rng):
    X, y = groups(rng, gap=1e4)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X * unit + offset)
    order = model.predict(X[:3] * unit + offset)
    variances = model.covariances_ if kind == "diag" else model.covariances_.diagonal(axis1=1, axis2=2)
    assert_allclose(variances[order] / np.square(unit), [X[y == g].var(axis=0) for g in range(3)], rtol=1e-5)


def test_the_floor_does_not_spoil_a_tight_group_beside_a_wide_one(rng):
    tight, wide = 1e-4 * rng.normal(size=(300, 1)), 100 + 10 * rng.normal(size=(300, 1))
    variances = GaussianMixture(2, random_state=0).fit(np.vstack([tight, wide])).covariances_
    assert_allclose(np.sort(variances.ravel()), [tight.var(), wide.var()], rtol=0.01)


def test_a_noisy_column_in_large_units_does_not_hide_the_groups(rng):
    y = np.arange(900) % 2
    X = np.column_stack([1.7e9 + 3e7 * rng.random(900), 10 * y + rng.normal(size=900), 9 * y + rng.normal(size=900)])
    for seed in range(5):
        assert adjusted_rand_score(y, GaussianMixture(2, random_state=seed).fit_predict(X)) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_few_distinct_rows_and_a_constant_column_stay_finite(kind, method):
    X = np.tile([[0, 1, 7], [1, 0, 7.0]], (10, 1))
    model = GaussianMixture(4, covariance_type=kind, init_params=method, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert_allclose(model.predict_proba([[1e200, 0, 0]]).sum(), 1)


def test_a_collapse_without_a_floor_names_the_cure():
    with pytest.raises(ValueError, match="Raise reg_covar"):
        GaussianMixture(2, reg_covar=0).fit([[0.0], [0], [1], [1]])


def test_restarts_keep_the_best(rng):
    X = rng.normal(size=(300, 2)) + 6 * rng.integers(3, size=(300, 2))
    one, many = (GaussianMixture(9, n_init=n, init_params="random_from_data", random_state=0).fit(X) for n in (1, 10))
    assert many.lower_bound_ > one.lower_bound_


def test_warm_starts_go_on_and_running_out_warns(rng):
    X, _ = groups(rng, gap=2)
    params = start("full", X) | {"reg_covar": 1e-6, "tol": 1e-12}
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        whole = GaussianMixture(max_iter=6, **params).fit(X)
    with pytest.warns(ConvergenceWarning):
        halves = GaussianMixture(max_iter=3, warm_start=True, **params).fit(X).fit(X)
    assert_allclose(halves.means_, whole.means_)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_give_the_model_back(kind, rng):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(groups(rng)[0])
    X, labels = model.sample(60_000)
    again = GaussianMixture(3, covariance_type=kind, means_init=model.means_).fit(X)
    assert_allclose(again.covariances_, model.covariances_, atol=0.06)
    assert_array_equal(model.predict(X), labels)


def test_sparse_rows_give_the_dense_fit(rng):
    X = groups(rng)[0].clip(0)
    fits = [GaussianMixture(3, means_init=X[:3]).fit(rows) for rows in (X, sparse.csr_array(X))]
    assert_allclose(fits[0].covariances_, fits[1].covariances_, atol=1e-12)


def test_a_fit_holds_no_responsibilities(rng):
    X = rng.normal(size=(50_000, 2))
    tracemalloc.start()
    GaussianMixture(100, max_iter=2, tol=0, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 100 * 8 / 5


def test_a_rare_indicator_gets_the_floor_of_its_step(rng):
    X, _ = groups(rng, gap=100)
    model = GaussianMixture(3, covariance_type="diag", random_state=0).fit(
        np.column_stack([X, 5 * (np.arange(600) < 1)])
    )
    assert_allclose(model.covariances_[:, -1].min(), 25e-6)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize(("count", "long", "length"), [(2, 1, 10), (2, 1, 1.8), (2, 4, 10), (3, 1, 10)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_slanted_parallel_bands_are_found(kind, count, long, length, storage, rng):
    band, turn = np.arange(600) % count, np.linalg.qr(rng.normal(size=(long + 1, long + 1)))[0]
    X = np.column_stack([rng.normal(0, length, (600, long)), rng.normal(2 * band, 0.25)]) @ turn
    found = GaussianMixture(count, covariance_type=kind, random_state=0).fit_predict(storage(X))
    assert adjusted_rand_score(band, found) > 0.95


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gap", [1.8, 2.5])
def test_overlapping_components_reach_the_likeliest_weights(kind, gap, rng):
    x = np.append(rng.normal(0, 1, 2400), rng.normal(gap, 1, 600))

    def cost(p):
        share, spreads = special.expit(p[0]), np.exp(p[[3, 3 if kind == "tied" else 4]])
        return -np.log(stats.norm.pdf(x[:, None], p[1:3], spreads) @ [share, 1 - share]).mean()

    best = optimize.minimize(cost, [-1.4, gap, 0, 0, 0], tol=1e-8)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(x[:, None])
    assert model.converged_
    assert model.weights_.min() == pytest.approx(special.expit(-abs(best.x[0])), abs=0.01)
    assert np.diff(model.lower_bounds_).min() > -1e-9


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("table", ["iris", "wine", "breast_cancer", "diabetes"])
def test_the_defaults_predict_real_rows_as_well_as_scikit_learns(table, kind):
    X = getattr(datasets, f"load_{table}")().data
    folds, count = KFold(5, shuffle=True, random_state=0), 3 if table in ("iris", "wine") else 2
    ours, peer = (
        cross_val_score(model(count, covariance_type=kind, random_state=0), X, cv=folds).mean()
        for model in (GaussianMixture, mixture.GaussianMixture)
    )
    assert ours > peer - 0.1


def test_a_constant_column_does_not_drown_spherical_groups_in_small_units(rng):
    X, y = groups(rng)
    X = np.column_stack([1e-6 * X, np.ones(600)])
    assert adjusted_rand_score(y, GaussianMixture(3, covariance_type="spherical", random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize("reg_covar", [None, 0])
def test_converging_does_not_shrink_a_component_onto_rounded_values(reg_covar):
    """The likelihood grows without bound as a component narrows to one whole number."""
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=600))
    X = np.round(rng.normal(size=(600, 4)) + 1.5 * np.eye(4)[y] + 5)
    model = GaussianMixture(3, reg_covar=reg_covar, means_init=X[[50, 300, 550]] + 0.123 * np.arange(4)).fit(X)
    assert np.linalg.eigvalsh(model.covariances_).min() > 1e-3  # a collapse leaves 5e-7
    assert model.lower_bounds_ == clone(model).set_params(tol=1e-3).fit(X).lower_bounds_


def test_no_start_slices_rounded_groups_by_one_columns_values():
    for seed in range(16):
        X = np.round(np.random.default_rng(seed).normal(size=(600, 4)) + 3 * np.eye(4)[np.arange(600) % 3])
        assert np.linalg.eigvalsh(GaussianMixture(3, random_state=0).fit(X).covariances_).min() > 0.5
