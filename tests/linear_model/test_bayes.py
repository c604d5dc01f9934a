import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import datasets
from sklearn import linear_model as peer
from sklearn.base import clone

from fastml import BayesianRidge


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_agrees_with_scikit_learn(intercept, storage, rng):
    X, weights = rng.normal(size=(80, 10)), rng.integers(3, size=80)
    X -= np.average(X, 0, weights)  # scikit-learn's error bars assume centred columns
    y = X[:, 0] + rng.normal(size=80) + 0.5
    model = BayesianRidge(fit_intercept=intercept, alpha_2=1e-6, lambda_2=1e-6).fit(storage(X), y, weights)
    expected = peer.BayesianRidge(fit_intercept=intercept, tol=1e-12).fit(X.repeat(weights, axis=0), y.repeat(weights))
    for name in ["coef_", "intercept_", "alpha_", "lambda_", "sigma_"]:
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-5, atol=1e-9, err_msg=name)
    assert_allclose(model.predict(storage(X), return_std=True), expected.predict(X, return_std=True), rtol=1e-5)


@pytest.mark.parametrize("shape", [(40, 6), (20, 35)])
def test_it_is_the_gaussian_process_of_greatest_evidence(shape, rng):
    X, new = rng.normal(size=shape), rng.normal(size=(5, shape[1]))
    y, flat = X[:, 0] + 2 * rng.normal(size=len(X)), dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    model = BayesianRidge(fit_intercept=False, compute_score=True, max_iter=3000, **flat).fit(X, y)

    def covariance(noise=1, prior=1):
        return X @ X.T * prior / model.lambda_ + np.eye(len(X)) * noise / model.alpha_

    def evidence(*factors):
        return stats.multivariate_normal(cov=covariance(*factors)).logpdf(y)

    assert_allclose(model.scores_[-1], evidence())
    assert evidence() > max(evidence(1.01, 1), evidence(0.99, 1), evidence(1, 1.01), evidence(1, 0.99))
    cross = new @ X.T / model.lambda_
    gain = np.linalg.solve(covariance(), cross.T).T
    variances = (new**2).sum(axis=1) / model.lambda_ - (gain * cross).sum(axis=1) + 1 / model.alpha_
    assert_allclose(model.predict(new, return_std=True), [gain @ y, np.sqrt(variances)])


def test_error_bars_ignore_an_offset(rng):
    X = np.round(64 * rng.normal(size=(50, 2))) / 64
    y = X[:, 0] + rng.normal(size=50)
    expected = BayesianRidge().fit(X, y).predict(X, return_std=True)
    assert_allclose(BayesianRidge().fit(X + 1.7e9, y).predict(X + 1.7e9, return_std=True), expected, atol=1e-5)


@pytest.mark.parametrize("x_unit", [1e-6, 1e6])
@pytest.mark.parametrize("y_unit", [1e-6, 1e6])
def test_means_and_error_bars_follow_the_units(x_unit, y_unit, rng):
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + rng.normal(size=200)
    found = BayesianRidge().fit(x_unit * X, y_unit * y).predict(x_unit * X, return_std=True)
    assert_allclose(np.divide(found, y_unit), BayesianRidge().fit(X, y).predict(X, return_std=True), atol=1e-7)


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_iris, datasets.load_breast_cancer])
def test_each_column_of_a_real_table_is_fitted_as_well_as_by_scikit_learn(load):
    table = load().data
    for column, y in enumerate(table.T):
        X = np.delete(table, column, axis=1)
        model, rival = (kind(compute_score=True).fit(X, y) for kind in (BayesianRidge, peer.BayesianRidge))
        assert model.score(X, y) > rival.score(X, y) - 0.005
        assert model.scores_[-1] > rival.scores_[-1] - 0.5


def test_a_given_start_climbs_its_own_peak():
    table = datasets.load_wine().data
    X, y, start = np.delete(table, 6, axis=1), table[:, 6], {"alpha_init": 1, "lambda_init": 1e5}
    model = BayesianRidge(**start).fit(X, y)
    assert_allclose(model.lambda_, peer.BayesianRidge(**start, tol=1e-12, lambda_2=0).fit(X, y).lambda_, rtol=1e-3)
    assert model.score(X, y) < 0.3 < 0.8 < BayesianRidge().fit(X, y).score(X, y)


@pytest.mark.parametrize("unit", [1, 1e7])  # the larger hides the other columns in the rows' Gram matrix
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_weighted_rows_equal_tall_repeated_ones(intercept, unit, rng):
    X, weights = rng.normal(size=(15, 40)) + 2, rng.integers(6, size=15)
    y = X[:, 0] + rng.normal(size=15)
    X[:, 0] *= unit
    model = BayesianRidge(fit_intercept=intercept, alpha_2=1, lambda_2=1)
    wide = clone(model).fit(X, y, weights)
    tall = model.fit(X.repeat(weights, axis=0), y.repeat(weights))
    for name in ["coef_", "intercept_", "alpha_", "lambda_", "sigma_", "X_offset_"]:
        assert_allclose(getattr(wide, name), getattr(tall, name), rtol=1e-5, atol=1e-9, err_msg=name)
