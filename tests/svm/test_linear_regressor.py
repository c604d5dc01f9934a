import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm as peer

from fastml import LinearSVR
from fastml._solvers.hinge import dual_descent, linear_svm
from fastml._types.enums import Family


def cost(model, X, y, weights=1):
    excess = (abs(y - model.predict(X)) - model.epsilon).clip(0) ** (1 + ("squared" in model.loss))
    squares = model.coef_ @ model.coef_ + np.sum(model.intercept_ / model.intercept_scaling) ** 2
    return model.C * (weights * excess).sum() + squares / 2


@pytest.mark.parametrize("descends", [True, False])
@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("settings", [{}, {"epsilon": 0.5, "intercept_scaling": 3}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("wide", [False, True])
def test_reaches_liblinears_optimum(wide, settings, loss, descends, rng, monkeypatch):
    if not descends:
        monkeypatch.setattr(linear_svm, "_sound_squares", lambda X: None)
    X = sparse.random_array((60, 90), density=0.2, rng=rng).tocsr() if wide else rng.normal(size=(60, 4))
    y, weights = X @ rng.normal(size=X.shape[1]) + 2 + rng.normal(size=60), rng.integers(3, size=60)
    model = LinearSVR(C=0.5, loss=loss, **settings).fit(X, y, weights)
    rows = np.arange(60).repeat(weights)
    expected = peer.LinearSVR(C=0.5, loss=loss, tol=1e-8, max_iter=10**6, **settings).fit(X[rows], y[rows])
    best = cost(expected, X, y, weights)
    assert_allclose([cost(model, X, y, weights), 0.5 * len(rows) * model.history_[-1]], best, rtol=1e-4)
    assert np.shape(model.intercept_) == np.shape(expected.intercept_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_momentum_takes_descent_through_rows_that_nearly_repeat(dtype, rng, monkeypatch):
    rows = sparse.random_array((60, 700), density=0.1, rng=rng).tocsr()[np.arange(60).repeat(5)]
    X = (rows + 0.25 * sparse.random_array(rows.shape, density=0.01, rng=rng)).astype(dtype)
    y = rng.normal(size=60).repeat(5) + 0.03 * rng.normal(size=300)
    model = LinearSVR(C=10, epsilon=0.02)
    with monkeypatch.context() as patch:
        patch.setattr(linear_svm, "_sound_squares", lambda X: None)
        best = cost(model.fit(X, y), X.astype(float), y)
    monkeypatch.delattr(linear_svm, "solve_tube")
    assert_allclose(cost(model.fit(X, y), X.astype(float), y), best, rtol=1e-4)


def test_descent_persists_on_sparse_rows_too_wide_to_factorise(rng, monkeypatch):
    X = sparse.random_array((1200, 1200), density=0.005, rng=rng).tocsr()
    y = rng.normal(size=1200)
    monkeypatch.setitem(dual_descent.PATIENCE, Family.SMOOTH_HINGE, 0)
    monkeypatch.delattr(linear_svm, "solve_tube")
    expected = peer.LinearSVR(C=10, tol=1e-6, max_iter=10**5, random_state=0).fit(X, y)
    assert_allclose(cost(LinearSVR(C=10).fit(X, y), X, y), cost(expected, X, y), rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_a_weak_penalty_gives_least_absolute_deviations_on_age_and_income(unit, rng):
    Z = rng.normal(size=(80, 2))
    X, y = Z * [10, 2e4] + [40, 6e4], Z.sum(axis=1) + rng.standard_cauchy(80)
    best = -optimize.linprog(-y, A_eq=np.vstack([Z.T, np.ones(80)]), b_eq=np.zeros(3), bounds=(-1, 1)).fun
    model = LinearSVR(C=1e6 * unit).fit(X, unit * y)
    assert_allclose(abs(y - model.predict(X) / unit).sum(), best, rtol=1e-4)


def test_a_tube_that_holds_every_target_leaves_zero(rng):
    assert not LinearSVR(epsilon=2).fit(rng.normal(size=(9000, 4)), rng.random(9000)).coef_.any()


@pytest.mark.parametrize("n", [50, 3000])
def test_a_wild_target_pulls_no_more_than_a_mild_one(n, rng):
    X = rng.normal(size=(n, 3))
    y = X @ [1, 2, 3] + rng.normal(size=n)
    mild, wild = (LinearSVR(tol=1e-7).fit(X, np.append(first, y[1:])) for first in (30, 1e15))
    assert_allclose(wild.coef_, mild.coef_, atol=1e-3)
    assert_allclose(wild.history_[-1], 1e15 / n)


def test_a_far_target_on_the_line_is_fitted():
    x = np.append(np.arange(9.0), 1e4)
    assert_allclose(LinearSVR(C=100).fit(x[:, None], 2 * x).coef_, 2, rtol=1e-4)


def test_values_whose_squares_overflow_are_refused(rng):
    with pytest.raises(ValueError, match="too large"):
        LinearSVR().fit(1e200 * rng.normal(size=(9, 2)), np.arange(9))
