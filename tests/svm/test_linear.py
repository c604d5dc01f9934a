import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm as peer

from fastml import LinearSVC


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
