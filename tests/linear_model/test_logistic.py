import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

from fastml import LogisticRegression, LogisticRegressionCV, optimize
from fastml._solvers.glm import directions


def draw(rng, n, d, classes=2):
    X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1)) + 1
    p = softmax(X[:, :3] @ rng.normal(size=(3, classes)), axis=1)
    return X, (p.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)


def exact(**params):
    return peer.LogisticRegression(solver="newton-cg", tol=1e-11, max_iter=500, **params)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("params", [{}, {"C": np.inf}, {"fit_intercept": False}, {"class_weight": "balanced"}], ids=str)
def test_the_default_solver_reaches_scikit_learns_tightest_optimum(params, classes, storage, rng):
    (X, y), weights = draw(rng, 500, 6, classes), rng.integers(3, size=500)
    model = LogisticRegression(**params).fit(storage(X), y, weights)
    expected = exact(**params).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_allclose(model.predict_proba(storage(X)), expected.predict_proba(X), atol=1e-5)
    assert (np.diff(model.history_) <= 0).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", ["newton", "newton-cg", "lbfgs", "bfgs", "cg", "gd"])
def test_every_solver_has_the_same_optimum_and_a_true_history(solver, classes, rng):
    X, y = draw(rng, 300, 4, classes)
    model = LogisticRegression(solver=solver, tol=1e-7, max_iter=20_000, learning_rate=0.5).fit(X, y)
    assert model.solver_ == solver
    assert_allclose(model.predict_proba(X), exact().fit(X, y).predict_proba(X), atol=1e-5)
    assert_allclose(model.history_[-1], optimize.cost_function(model, X, y)(optimize.parameters(model))[0])


@pytest.mark.parametrize("solver", ["auto", "newton-cg", "lbfgs"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_timestamp_beside_a_rate(solver, storage, rng):
    Z, y = draw(rng, 1000, 3)
    units, model = np.array([1e7, 1e-6, 1]), LogisticRegression(C=np.inf, solver=solver)
    model.fit(storage(Z * units + np.array([1.7e9, 0, 0])), y)
    assert_allclose(model.coef_ * units, exact(C=np.inf).fit(Z, y).coef_, atol=1e-3)


def test_a_rare_class_and_a_rare_column_in_many_rows(rng):
    """There are enough rows here for the Hessian to be sampled."""
    X = np.column_stack([rng.normal(size=(100_000, 2)), np.arange(100_000) < 6])
    for level in (-9, 0):
        y = rng.random(100_000) < expit(level + 1.2 * X[:, 0])
        y[:6] = [1, 1, 1, 1, 1, 0]
        assert_allclose(LogisticRegression(C=100).fit(X, y).coef_, exact(C=100).fit(X, y).coef_, atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_many_sparse_columns_go_hessian_free(classes, rng):
    X = sparse.random_array((1500, 3000), density=0.01, rng=rng).tocsr()
    y = (X @ rng.normal(size=(3000, classes))).argmax(axis=1)
    model = LogisticRegression().fit(X, y)
    assert model.solver_ == "newton-cg"
    assert_allclose(model.predict_proba(X), exact().fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "limit"), [(8, 4096), (400, 4096), (400, 60)])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_the_l1_optimality_conditions(l1_ratio, classes, d, limit, storage, rng, monkeypatch):
    monkeypatch.setattr(directions, "MOST_UNKNOWNS", limit)
    X, y = draw(rng, 200, d, classes)
    model = LogisticRegression(C=0.2, l1_ratio=l1_ratio, max_iter=500).fit(storage(X), y)
    errors = (model.predict_proba(X) - np.eye(classes)[y])[:, classes == 2 :]
    w = model.coef_
    slopes = 0.2 * errors.T @ X + (1 - l1_ratio) * w
    assert 0 < np.count_nonzero(w) < w.size
    assert_allclose(slopes[w != 0], -l1_ratio * np.sign(w[w != 0]), atol=2e-3)
    assert abs(slopes[w == 0]).max() <= l1_ratio + 2e-3
    assert_allclose(errors.sum(axis=0), 0, atol=2e-3)


def test_one_against_the_rest(rng):
    X, y = draw(rng, 300, 4, 4)
    expected = OneVsRestClassifier(exact()).fit(X, y).predict_proba(X)
    assert_allclose(LogisticRegression(multi_class="ovr").fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.current_peer
def test_liblinear_penalises_the_intercept(l1_ratio, rng):
    (X, y), params = draw(rng, 100, 4), {"solver": "liblinear", "intercept_scaling": 2, "C": 0.3, "l1_ratio": l1_ratio}
    expected = (
        peer.LogisticRegression(tol=1e-10, random_state=0, max_iter=1000, **params).fit(X, y).decision_function(X)
    )
    assert_allclose(LogisticRegression(**params).fit(X, y).decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["wholly", "partly", "one of three"])
def test_separable_classes_warn(kind, rng):
    X, y = draw(rng, 200, 3)
    if kind == "wholly":
        y = X[:, 0] > 1
    elif kind == "partly":
        X[:, 2] = (y == 1) & (rng.random(200) < 0.2)
    else:
        y[X[:, 0] > 2] = 2
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    if kind == "wholly":
        with pytest.raises(ValueError, match="no maximum"):
            model.summary()
    else:
        expected = ("x2",) if kind == "partly" else ("2: intercept", "2: x0", "2: x1", "2: x2")
        assert model.summary().infinite == expected


def test_dependent_columns_without_a_penalty(rng):
    X, y = draw(rng, 300, 3)
    wider = np.column_stack([X, X[:, 0], np.eye(2)[np.arange(300) % 2], np.full(300, 0.1)])
    model = LogisticRegression(C=np.inf).fit(wider, y)
    expected = exact(C=np.inf).fit(wider[:, [0, 1, 2, 4]], y).predict_proba(wider[:, [0, 1, 2, 4]])
    assert_allclose(model.predict_proba(wider), expected, atol=1e-6)
    assert abs(model.coef_).max() < 5


def test_a_warm_start_begins_at_the_optimum(rng):
    model, data = LogisticRegression(warm_start=True), draw(rng, 300, 4, 3)
    assert model.fit(*data).n_iter_ > 3
    assert model.fit(*data).n_iter_ == 1


def test_a_first_order_solver_refuses_l1(rng):
    with pytest.raises(ValueError, match="cannot handle an L1"):
        LogisticRegression(solver="lbfgs", l1_ratio=1).fit(*draw(rng, 50, 3))


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_cross_validation_agrees_with_scikit_learn(classes, refit, legacy, rng):
    if "use_legacy_attributes" not in peer.LogisticRegressionCV().get_params():
        pytest.skip("this scikit-learn has only the older layout")
    X, y = draw(rng, 150, 12, classes)
    params = {"Cs": [10, 0.01, 0.3], "l1_ratios": (0,), "scoring": "neg_log_loss", "cv": 3, "refit": refit}
    model = LogisticRegressionCV(use_legacy_attributes=legacy, **params).fit(X, y)
    expected = peer.LogisticRegressionCV(solver="newton-cg", tol=1e-10, use_legacy_attributes=legacy, **params).fit(
        X, y
    )
    for name in ["C_", "scores_", "coefs_paths_", "coef_"]:
        found, wanted = (getattr(one, name) for one in (model, expected))
        if isinstance(wanted, dict):
            assert list(found) == list(wanted)
            found, wanted = list(found.values()), list(wanted.values())
        assert_allclose(found, wanted, atol=1e-4, err_msg=name)
    assert_allclose(model.score(X, y), expected.score(X, y), atol=1e-6)


def test_cross_validation_prefers_l1_when_few_columns_matter(rng):
    X = rng.normal(size=(200, 150))
    y = 3 * X[:, 0] + rng.logistic(size=200) > 0
    model = LogisticRegressionCV(Cs=[0.05, 0.3, 3], l1_ratios=[0, 1], scoring="neg_log_loss").fit(X, y)
    assert_array_equal(model.l1_ratio_, [1])
    assert model.scores_[True].shape == (5, 3, 2)
    assert_allclose(model.coef_, LogisticRegression(C=model.C_[0], l1_ratio=1).fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"C": np.inf}], ids=str)
def test_a_softmax_with_many_columns_goes_hessian_free(params, rng):
    X, y = draw(rng, 6000, 90, 8)
    X[:, -1] = np.arange(6000) < 80  # a rare column
    y[:80] = np.arange(80) % 9 % 8
    model = LogisticRegression(solver="newton-cg", **params).fit(X, y)
    assert_allclose(
        model.predict_proba(X), LogisticRegression(solver="newton", **params).fit(X, y).predict_proba(X), atol=2e-3
    )


@pytest.mark.parametrize("params", [{}, {"C": np.inf}, {"l1_ratio": 1}, {"solver": "newton-cg"}], ids=str)
def test_one_extreme_cell_on_the_right_side_is_as_good_as_absent(params, rng):
    X = rng.normal(size=(300, 3))
    y = rng.random(300) < expit(X[:, 0] - 2 * X[:, 1])
    X[0, 1], y[0] = 999_999_999, False
    expected = LogisticRegression(**params).fit(X[1:], y[1:]).coef_
    assert_allclose(LogisticRegression(**params).fit(X, y).coef_, expected, atol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
def test_three_separable_rows_among_many_warn(solver, rng):
    X = np.column_stack([rng.normal(size=100_000), np.arange(100_000) < 3])
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf, solver=solver).fit(X, (rng.random(100_000) < 0.01) & (X[:, 1] == 0))


def test_start_and_end_times_beside_sparse_columns(rng):
    words, duration = sparse.random_array((3000, 1200), density=0.01, rng=rng), rng.exponential(3600, 3000)
    start = 1.7e9 + 3e7 * rng.random(3000)
    X = sparse.hstack([np.column_stack([start, start + duration]), words]).tocsr()
    y = words @ rng.normal(size=1200) + 0.2 * duration / 3600 + rng.logistic(size=3000) > 0
    model = LogisticRegression().fit(X, y)
    assert model.solver_ == "newton-cg"
    assert_allclose(model.history_[-1], LogisticRegression(solver="newton").fit(X, y).history_[-1], rtol=2e-5)
