"""The families that run as one batch give each group what a fit to its rows alone gives."""

import warnings
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

import fastml
from fastml import GroupedEstimator
from fastml._solvers.glm import batch_of_one, newton

MODELS = {
    "least squares": (fastml.LinearRegression(), "real"),
    "through the origin": (fastml.LinearRegression(fit_intercept=False), "real"),
    "two targets": (fastml.LinearRegression(), "two"),
    "positive": (fastml.LinearRegression(positive=True), "real"),
    "ridge": (fastml.Ridge(3), "real"),
    "positive ridge": (fastml.Ridge(positive=True), "real"),
    "lasso": (fastml.Lasso(0.1), "real"),
    "net": (fastml.ElasticNet(0.1, positive=True), "two"),
    "logistic": (fastml.LogisticRegression(), 2),
    "balanced": (fastml.LogisticRegression(class_weight="balanced", fit_intercept=False), 2),
    "class weights": (fastml.LogisticRegression(class_weight={0: 3}, l1_ratio=1), 2),
    "softmax": (fastml.LogisticRegression(C=0.5), 4),
    "softmax net": (fastml.LogisticRegression(l1_ratio=0.5), 3),
    "poisson": (fastml.PoissonRegressor(alpha=0.1), "counts"),
    "gamma": (fastml.GammaRegressor(), "amounts"),
    "tweedie": (fastml.GeneralizedLinearModel("tweedie", alpha=0.05, l1_ratio=0.5), "counts"),
    "identity link": (fastml.TweedieRegressor(power=2, link="identity"), "amounts"),
}
SIZES = [2, 3, 5, 6, 9, 30, 70, 131]


def table(rng, kind, sizes=SIZES, d=5):
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(groups), d))
    signal = X[:, 0] - X[:, 1] * groups / len(sizes) + rng.normal(size=len(X))
    if isinstance(kind, int):
        y = np.digitize(signal, np.linspace(-1, 1, kind - 1))
    else:
        targets = {"two": np.column_stack([signal, X[:, 2] ** 2]), "counts": rng.poisson(np.exp(signal / 3)) + 0.0}
        y = (targets | {"real": signal, "amounts": 1 + np.exp(signal / 3)})[kind]
    for group in range(len(sizes)):
        if kind == "counts" or isinstance(kind, int):
            y[np.flatnonzero(groups == group)[:2]] = [0, 1]
    X[groups == 5, 2] = 0.1  # a constant column
    return X + 3, y, groups


def without_batches():
    """A small single fit is otherwise a batch of one, and no independent check."""
    return patch.object(batch_of_one, "MOST_VALUES", 0)


def assert_as_alone(grouped, X, y, groups, tolerance=1e-7, **params):
    for group in set(grouped.groups_) - set(grouped.failures_):
        rows = groups == group
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), without_batches():
            alone = clone(grouped.estimator).fit(X[rows], y[rows], **{key: one[rows] for key, one in params.items()})
        taken = grouped.estimator_for(group)
        assert_allclose(taken.coef_, alone.coef_, tolerance, tolerance, strict=True)
        assert_allclose(taken.intercept_, alone.intercept_, tolerance, 10 * tolerance)
        assert getattr(taken, "rank_", None) == getattr(alone, "rank_", None)
        answer = grouped.predict(X[rows], groups[rows])
        assert_allclose(answer, alone.predict(X[rows]), 10 * tolerance, 10 * tolerance, strict=True)
        assert_allclose(taken.predict(X[rows]), answer, tolerance, tolerance, strict=True)
        if is_classifier(alone):
            assert_array_equal(taken.classes_, alone.classes_)
            probabilities = grouped.predict_proba(X[rows], groups[rows])[:, alone.classes_]
            assert_allclose(probabilities, alone.predict_proba(X[rows]), atol=tolerance)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_each_group_gets_its_own_fit(name, weighted, rng):
    estimator, kind = MODELS[name]
    X, y, groups = table(rng, kind)
    params = {"sample_weight": rng.choice([0.5, 1, 3], len(X))} if weighted else {}
    if weighted:
        params["sample_weight"][np.flatnonzero(groups > 4)[-20:]] = 0
    if weighted and kind == "counts":
        params["offset"] = rng.normal(size=len(X)) / 3
    grouped = GroupedEstimator(estimator).fit(X, y, groups, **params)
    # Tiny groups and constant columns stay in the batch, unless a bound leaves them many optima.
    assert set(grouped._models) <= ({0, 1, 2} if name == "positive" else set())
    assert_as_alone(grouped, X, y, groups, **params)


@pytest.mark.parametrize(("name", "settings"), [("Ridge", {}), ("Lasso", {"alpha": 0.05}), ("LogisticRegression", {})])
@pytest.mark.parametrize("d", [7, 8, 23])
def test_the_coefficients_are_scikit_learns(name, settings, d, rng):
    X, y, groups = table(rng, 2, [60, 90], d)
    grouped = GroupedEstimator(getattr(fastml, name)(**settings)).fit(X, y, groups)
    peer = getattr(linear_model, name)(**settings, tol=1e-12, max_iter=10_000)
    for group in range(2):
        assert_allclose(grouped.coef_[group], peer.fit(X[groups == group], y[groups == group]).coef_.ravel(), atol=1e-4)


@pytest.mark.parametrize("name", ["least squares", "logistic"])
@pytest.mark.parametrize("form", [sparse.csr_array, np.asfortranarray, np.float32])
def test_any_storage(name, form, rng):
    X, y, groups = table(rng, MODELS[name][1], [20, 40, 90])
    X = form(X * (X > 2.5))
    assert_as_alone(GroupedEstimator(MODELS[name][0]).fit(X, y, groups), X, y, groups, 1e-5)


def test_hard_least_squares_are_as_accurate_as_alone(rng):
    X, y, groups = table(rng, "real", [40] * 8 + [4])
    X[groups == 0, 1] = X[groups == 0, 0]
    X[groups == 1, 1] = X[groups == 1, 0] + 1e-7 * rng.normal(size=40)
    X[groups == 2, 1] = X[groups == 2, 0] + 1e-3 * rng.normal(size=40)
    X[groups == 3] *= [1e-9, 1, 1e9, 1, 1]
    X[groups == 4] += 1e6
    X[groups == 6] = 7
    X[groups == 7, 1:4] = np.eye(3)[rng.integers(3, size=40)]
    X[groups == 8] = X[groups == 8][[0, 1, 1, 2]]
    grouped = GroupedEstimator(fastml.LinearRegression()).fit(X, y, groups)
    assert list(grouped._models) == [1]  # only columns that are nearly dependent need the careful route
    assert_as_alone(grouped, X, y, groups, 1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_separable_group_gets_the_single_fits_warning_with_its_name(classes, rng):
    X, y, groups = table(rng, classes, [150, 150, 150], 3)
    y[groups == 1] = X[groups == 1, 0] > 3
    with pytest.warns(ConvergenceWarning, match="For group 1: The classes are separable"):
        grouped = GroupedEstimator(fastml.LogisticRegression(C=np.inf)).fit(X, y, groups)
    assert list(grouped._models) == [1]
    assert_as_alone(grouped, X, y, groups)


@pytest.mark.parametrize("name", ["least squares", "lasso", "poisson", "logistic"])
def test_bad_rows_spoil_only_their_groups(name, rng):
    estimator, kind = MODELS[name]
    X, y, groups = table(rng, kind, [20] * 7)
    weights = np.ones(len(X))
    X[groups.tolist().index(0), 1] = np.nan
    weights[groups.tolist().index(1)] = -1
    weights[groups == 2] = 0
    X[groups.tolist().index(3), 4] = np.inf
    weights[groups.tolist().index(3)] = 0
    y[groups == 4] = {"poisson": -1, "logistic": 1}.get(name, np.nan)
    with pytest.warns(FitFailedWarning, match="5 of 7 groups"):
        grouped = GroupedEstimator(estimator).fit(X, y, groups, weights)
    assert set(grouped.failures_) == set(range(5))
    for group, message in grouped.failures_.items():
        rows = groups == group
        with pytest.raises(ValueError, match=r".") as alone:
            clone(estimator).fit(X[rows], y[rows], weights[rows])
        assert message == f"{alone.typename}: {alone.value}"
    assert_array_equal(np.isnan(grouped.coef_).all(axis=1), np.arange(7) < 5)
    assert_as_alone(grouped, X, y, groups)


def test_too_few_iterations_warn(rng):
    X, y, groups = table(rng, 2, [50, 50])
    with pytest.warns(ConvergenceWarning, match="For groups 0, 1: .* max_iter=1"):
        GroupedEstimator(fastml.LogisticRegression(max_iter=1)).fit(X, y, groups)


@pytest.mark.parametrize("name", ["least squares", "lasso", "softmax", "poisson"])
def test_the_backends_and_the_threads_agree(name, rng):
    estimator, kind = MODELS[name]
    X, y, groups = table(rng, kind, [4, 40, 2500, 2500], 3)
    found = []
    for settings in ({"n_threads": 1}, {"n_threads": 3}, {"backend": "reference"}):
        with fastml.config(**settings):
            found.append(GroupedEstimator(estimator).fit(X, y, groups).coef_)
    assert_array_equal(found[0], found[1])
    assert_allclose(found[0], found[2], atol=1e-6)


@pytest.mark.parametrize("name", ["lasso", "logistic", "class weights", "softmax", "poisson", "tweedie"])
def test_a_small_fit_is_a_batch_of_one_with_the_same_steps(name, rng):
    estimator, kind = MODELS[name]
    X, y, _ = table(rng, kind)
    with patch.object(newton, "Newton", None):
        small = clone(estimator).fit(X, y)
    with without_batches():
        stepped = clone(estimator).fit(X, y)
    assert_allclose(small.coef_, stepped.coef_, atol=1e-9)
    first = -1 if getattr(estimator, "l1_ratio", 0) else 0  # the early working sets leave columns out
    assert_allclose(small.history_[first:], stepped.history_[first:], 1e-9, strict=True)
