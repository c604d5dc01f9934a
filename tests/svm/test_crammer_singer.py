import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm as peer

from fastml import GridSearchCV, LinearSVC
from fastml._solvers.hinge import linear_svm


def cost(model, X, y, weights=1):
    scores = model.decision_function(X)
    own = np.eye(scores.shape[1])[y]
    losses = (scores + 1 - own).max(axis=1) - (scores * own).sum(axis=1)
    squares = np.square(model.coef_).sum() + np.square(model.intercept_ / model.intercept_scaling).sum()
    return model.C * (weights * losses).sum() + squares / 2


@pytest.mark.filterwarnings("ignore:Liblinear failed")  # scikit-learn 1.6 reads past the end of its iteration counts
@pytest.mark.parametrize("descends", [True, False])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"intercept_scaling": 2, "class_weight": {1: 3}}])
@pytest.mark.parametrize("wide", [False, True])
def test_reaches_liblinears_optimum(wide, settings, descends, rng, monkeypatch):
    if not descends:
        monkeypatch.setattr(linear_svm, "_sound_squares", lambda X: None)
    X = sparse.random_array((80, 300), density=0.05, rng=rng).tocsr() if wide else rng.normal(size=(80, 4))
    y = (X @ rng.normal(size=(X.shape[1], 4)) + rng.normal(size=(80, 4))).argmax(axis=1)
    weights = rng.integers(3, size=80)
    rows = np.arange(80).repeat(weights)
    settings = settings | {"C": 0.3, "multi_class": "crammer_singer"}
    model = LinearSVC(**settings).fit(X, y, weights)
    expected = peer.LinearSVC(tol=1e-7, max_iter=10**6, random_state=0, **settings).fit(X[rows], y[rows])
    weights = weights * np.where(y == 1, 3 if "class_weight" in settings else 1, 1)
    assert_allclose(cost(model, X, y, weights), cost(expected, X, y, weights), rtol=1e-4)


def test_a_weak_penalty_on_age_and_income_solves_the_linear_programme(rng):
    Z = np.column_stack([rng.normal(size=(60, 2)), np.ones(60)])
    y = (Z + rng.normal(size=(60, 3))).argmax(axis=1)
    X = Z[:, :2] * [10, 2e4] + [40, 6e4]
    own = np.eye(3)[y]
    gaps = np.einsum("ice,ij->icej", np.eye(3) - own[:, None], Z).reshape(180, 9)
    constraints = np.hstack([gaps, -np.eye(60).repeat(3, axis=0)])
    best = optimize.linprog([0] * 9 + [1] * 60, constraints, (own - 1).ravel(), bounds=(None, None)).fun
    assert_allclose(cost(LinearSVC(C=1e5, multi_class="crammer_singer").fit(X, y), X, y) / 1e5, best, rtol=2e-4)


def test_two_classes_have_one_row_of_coefficients_in_a_search_too(rng):
    X = rng.normal(size=(60, 3))
    y = X[:, 0] + rng.normal(size=60) > 0
    model = LinearSVC(multi_class="crammer_singer", tol=1e-9)
    expected = peer.LinearSVC(multi_class="crammer_singer", tol=1e-8).fit(X, y).decision_function(X)
    assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-4)

    def first_score(model, X, y):
        return model.decision_function(X)[0]

    search = GridSearchCV(model, {"C": [1, 2]}, scoring=first_score, cv=[(np.arange(60),) * 2]).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"][0], expected[0], atol=1e-4)
