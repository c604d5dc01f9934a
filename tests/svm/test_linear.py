import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm as peer
from sklearn.exceptions import ConvergenceWarning

from fastml import LinearSVC
from fastml._solvers.hinge import linear_svm, small_svm


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"C": 0.05, "penalty": "l1"},
        {"C": 0.1, "loss": "hinge"},
        {"fit_intercept": False},
        {"intercept_scaling": 5, "class_weight": {0: 3}},
    ],
    ids=str,
)
def test_agrees_with_liblinear(params, classes, storage, rng):
    X, weights = rng.normal(size=(200, 6)) + 1, rng.uniform(0.5, 2, 200)
    y = (X[:, :classes] + rng.normal(size=(200, classes))).argmax(axis=1)
    model = LinearSVC(tol=1e-8, **params).fit(storage(X), y, weights)
    expected = peer.LinearSVC(tol=1e-9, max_iter=10**6, random_state=0, **params).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("C", [0.01, 1, 1000])
def test_the_hinge_on_age_and_income(C, rng):
    Z = rng.normal(size=(80, 2))
    X, signs = Z * [10, 2e4] + [40, 6e4], np.sign(Z.sum(axis=1) + rng.normal(size=80))
    units = np.array([10, 2e4, 1])
    margins = signs[:, None] * np.column_stack([X, np.ones(80)]) / units
    best = optimize.minimize(
        lambda v: ((v[:3] / units) ** 2).sum() / (2 * C) + v[3:].sum(),
        np.append(np.zeros(3), np.ones(80)),
        jac=lambda v: np.append(v[:3] / units**2 / C, np.ones(80)),
        bounds=[(None, None)] * 3 + [(0, None)] * 80,
        constraints=optimize.LinearConstraint(np.hstack([margins, np.eye(80)]), lb=1),
        method="SLSQP",
        options={"ftol": 1e-10, "maxiter": 500},
    )
    model = LinearSVC(loss="hinge", C=C).fit(X, signs)
    cost = ((model.coef_**2).sum() + model.intercept_**2) / (2 * C) + (1 - signs * model.decision_function(X)).clip(
        0
    ).sum()
    assert_allclose([*cost, 80 * model.history_[-1]], best.fun, rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_wide_sparse_rows(loss, rng):
    X = sparse.random_array((600, 4000), density=0.01, rng=rng).tocsr()
    y = X @ rng.normal(size=4000) > 0
    expected = peer.LinearSVC(loss=loss, tol=1e-8, max_iter=10**5).fit(X, y).decision_function(X)
    assert_allclose(LinearSVC(loss=loss).fit(X, y).decision_function(X), expected, atol=1e-2)


def documents(rng, n=500, words=3000):
    """Counts of words of Zipf's frequencies; the last rows repeat the first, and one is empty."""
    frequencies = 1 / np.arange(1, words + 1)
    drawn = rng.choice(words, (n, 12), p=frequencies / frequencies.sum())
    drawn[-20:] = drawn[:20]
    counts = (np.arange(n) != 30).repeat(12) / 4
    X = sparse.csr_array(
        (counts, (np.arange(n, dtype=np.int32).repeat(12), drawn.ravel().astype(np.int32))), (n, words)
    )
    return X, (X @ rng.normal(size=(words, 3)) + rng.normal(size=(n, 3)) / 4).argmax(axis=1)


def primal_solves(monkeypatch):
    calls = []
    for name in ("solve", "solve_hinge"):
        solver = getattr(linear_svm, name)
        monkeypatch.setattr(linear_svm, name, lambda *args, solver=solver: calls.append(args) or solver(*args))
    return calls


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"intercept_scaling": 4, "class_weight": {0: 3}}])
def test_descent_on_text_agrees_with_liblinear(loss, params, monkeypatch, rng):
    X, y = documents(rng)
    weights = rng.integers(3, size=len(y))
    calls = primal_solves(monkeypatch)
    model = LinearSVC(loss=loss, C=0.5, tol=1e-9, **params).fit(X.astype(np.float32), y, weights)
    expected = peer.LinearSVC(loss=loss, C=0.5, tol=1e-9, max_iter=10**6, random_state=0, **params).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-3)
    assert not calls


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_descent_does_not_depend_on_the_unit(loss, rng):
    X, y = documents(rng)
    unit = 2.0**30
    model = LinearSVC(loss=loss).fit(X, y == 0)
    scaled = LinearSVC(loss=loss, C=unit**-2, intercept_scaling=unit).fit(X * unit, y == 0)
    assert scaled.n_iter_ == model.n_iter_
    assert_allclose(scaled.coef_ * unit, model.coef_, atol=1e-12)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_newton_takes_over_from_a_slow_descent(loss, monkeypatch, rng):
    X, y = documents(rng, 200)
    X = sparse.hstack([X, sparse.csr_array(rng.normal(1000, 300, (200, 1)))], "csr")  # a raw length among the words
    calls = primal_solves(monkeypatch)
    model = LinearSVC(loss=loss).fit(X, y == 0)
    assert len(calls) == 1
    monkeypatch.setattr(linear_svm, "ROWS_PER_COLUMN", 0)
    assert_allclose(model.history_[-1], LinearSVC(loss=loss, tol=1e-7).fit(X, y == 0).history_[-1], rtol=2e-4)


def test_descent_warns_when_cut_short_and_refuses_nan(rng):
    X, y = documents(rng)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert LinearSVC(max_iter=2).fit(X, y).n_iter_ == 2
    X.data[5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        LinearSVC().fit(X, y)


@pytest.mark.parametrize("shape", [(30, 80), (300, 5)])
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"intercept_scaling": 5, "C": 30}], ids=str)
def test_small_dense_fits_agree_with_liblinear(params, shape, monkeypatch, rng):
    X, weights = rng.normal(size=shape) + 1, rng.integers(3, size=shape[0])
    y = (X[:, :3] + rng.normal(size=(len(X), 3))).argmax(axis=1)
    monkeypatch.delattr(linear_svm, "solve")  # so that nothing is left to the general solver
    model = LinearSVC(**params).fit(X, y, weights)
    expected = peer.LinearSVC(tol=1e-10, max_iter=10**6, random_state=0, **params)
    expected.fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)


def test_wide_rows_in_large_units_are_left_to_newton(rng):
    X, y = rng.normal(size=(20, 50)) * 1e6, np.arange(20) % 2
    margins = (2 * y - 1) * LinearSVC().fit(X, y).decision_function(X)
    assert_allclose(margins.min(), 1, atol=1e-4)


@pytest.mark.parametrize(("C", "grams"), [(0.1, 0), (100, 1)])
def test_many_short_wide_rows_need_a_gram_matrix_only_under_a_weak_penalty(C, grams, monkeypatch, rng):
    X, y = rng.normal(size=(700, 1600)) / 40, rng.integers(2, size=700)
    formed = []
    monkeypatch.setattr(small_svm, "_gram", lambda X: formed.append(1) or X @ X.T)
    expected = peer.LinearSVC(C=C, tol=1e-8, random_state=0).fit(X, y)
    assert_allclose(LinearSVC(C=C).fit(X, y).decision_function(X), expected.decision_function(X), atol=1e-3)
    assert len(formed) == grams
