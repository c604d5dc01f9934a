"""Options and methods that scripts written for scikit-learn's linear models use."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import scale

import fastml
from fastml import LogisticRegression, LogisticRegressionCV, SGDClassifier, SGDRegressor, optimize
from fastml.linear_model import enet_path, lasso_path

X, Y = load_wine(return_X_y=True)
X = scale(X)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l1", "l1_ratio": None}, {"l1_ratio": 1}),
        ({"penalty": "l2", "C": 3}, {"C": 3}),
        ({"penalty": "deprecated", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
        ({"penalty": None}, {"C": np.inf}),
        ({"l1_ratio": None}, {}),
    ],
)
def test_penalty_sets_l1_ratio_or_c_in_a_fit_and_in_a_batch(given, meant):
    rows = pd.DataFrame(X[:, :3], columns=list("abc")).assign(shop=0)
    expected = LogisticRegression(**meant).fit(X[:, :3], Y == 1)
    assert_array_equal(LogisticRegression(**given).fit(X[:, :3], Y == 1).coef_, expected.coef_)
    grouped = fastml.GroupedEstimator(LogisticRegression(**given), by="shop").fit(rows, Y == 1)
    assert_allclose(grouped.predict_proba(rows), expected.predict_proba(X[:, :3]), atol=1e-6)


def test_a_search_over_penalties():
    grid = {"penalty": ["l1", "l2"], "C": [0.05, 1]}
    search = fastml.GridSearchCV(LogisticRegression(tol=1e-7), grid, cv=2, scoring="neg_log_loss")
    expected = clone(search).set_params(param_grid={"l1_ratio": [1, 0], "C": [0.05, 1]}).fit(X, Y)
    assert_allclose(search.fit(X, Y).cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_what_a_penalty_overrides_or_lacks_is_named():
    with pytest.warns(UserWarning, match="overrides C=0.1"):
        LogisticRegression(None, C=0.1).fit(X[:, :2], Y)
    with pytest.warns(UserWarning, match="overrides l1_ratio=0.5"):
        assert LogisticRegression("l2", l1_ratio=0.5).fit(X, Y).coef_.all()
    with pytest.warns(UserWarning, match="overrides l1_ratios"):
        LogisticRegressionCV(Cs=1, cv=2, penalty="l2", l1_ratios=[0.5]).fit(X, Y)
    for kind in (LogisticRegression, SGDClassifier, SGDRegressor):
        with pytest.raises(ValueError, match="needs an l1_ratio"):
            kind(penalty="elasticnet", l1_ratio=None).fit(X, Y)
    with pytest.raises(ValueError, match="needs l1_ratios"):
        LogisticRegressionCV(penalty="elasticnet").fit(X, Y)


def test_cross_validation_under_an_l1_penalty():
    model = LogisticRegressionCV(Cs=[0.1], cv=2, penalty="l1").fit(X, Y == 0)
    assert_allclose(model.coef_, LogisticRegression(C=0.1, l1_ratio=1).fit(X, Y == 0).coef_, atol=1e-6)
    assert model.scores_[True].shape == (2, 1)


def test_no_iterations_leave_zero_or_the_warm_start():
    with pytest.warns(ConvergenceWarning, match="max_iter=0"):
        model = LogisticRegression(max_iter=0).fit(X + 3, Y)
    assert_allclose(model.predict_proba(X), 1 / 3)
    assert model.n_iter_.tolist() == [0]
    before = model.set_params(max_iter=100, warm_start=True).fit(X, Y).predict_proba(X)
    with pytest.warns(ConvergenceWarning):
        assert_allclose(model.set_params(max_iter=0).fit(X, Y).predict_proba(X), before)


@pytest.mark.parametrize("y", [Y, Y == 0])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression("l1", warm_start=True),
        SGDClassifier("log_loss", l1_ratio=None, warm_start=True, random_state=0),
        SGDRegressor(l1_ratio=None, warm_start=True, random_state=0),
        fastml.LinearSVC(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_sparse_coefficients_answer_as_dense_ones_do(model, y):
    with pytest.raises(NotFittedError):
        clone(model).sparsify()
    dense, packed = clone(model).fit(X, y), clone(model).fit(X, y).sparsify().sparsify()
    assert sparse.issparse(packed.coef_)
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method):
            assert_array_equal(getattr(packed, method)(X), getattr(dense, method)(X), strict=True)
    assert_array_equal(optimize.parameters(packed), optimize.parameters(dense))
    assert_array_equal(packed.densify().coef_, np.atleast_2d(dense.coef_), strict=True)
    assert_array_equal(packed.sparsify().fit(X, y).coef_, dense.fit(X, y).coef_)


def test_sparse_coefficients_have_robust_errors():
    rows, y = X[:, :2], Y == 1
    model = LogisticRegression(None).fit(rows, y)
    expected = model.summary(cov_type="HC0", X=rows, y=y).standard_errors
    assert_array_equal(model.sparsify().summary(cov_type="HC0", X=rows, y=y).standard_errors, expected)


class Recorder:
    def __init__(self, stop_after=None):
        self.stop_after = stop_after
        self.events = []
        self.scores = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(context.task_name)

    def on_fit_task_end(self, estimator, context, *, X=None, y=None, fitted_estimator=None):
        self.scores.append(fitted_estimator.predict_log_proba(X)[np.arange(len(y)), y].mean())
        return len(self.scores) == self.stop_after


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "gd"])
def test_callbacks_see_each_iteration_and_can_stop_the_fit(solver):
    pytest.importorskip("sklearn.callback")
    recorder = Recorder(stop_after=3)
    model = clone(LogisticRegression(solver=solver).set_callbacks(recorder)).fit(X + 1, Y)
    assert recorder.events == ["setup", "fit", *["iteration"] * 3, "teardown"]
    assert model.n_iter_.tolist() == [3]
    assert recorder.scores[0] < recorder.scores[1] < recorder.scores[2] == pytest.approx(recorder.scores[3])


def test_callbacks_run_in_a_search_and_can_be_removed():
    pytest.importorskip("sklearn.callback")
    recorder = Recorder()
    model = LogisticRegression().set_callbacks(recorder)
    fastml.GridSearchCV(model, {"C": [0.1, 1]}, cv=2).fit(X, Y)
    assert_allclose(clone(model).fit(X, Y).coef_, model.set_callbacks().fit(X, Y).coef_, atol=1e-6)
    assert recorder.events.count("fit") == 6


def test_paths_as_methods_and_with_scikit_learns_arguments():
    y = X[:, 0] - X[:, 1]
    expected = lasso_path(X, y, alphas=4)[1]
    assert_array_equal(fastml.LassoCV.path(X, y, n_alphas=4, alphas=None, selection="random")[1], expected)
    for kind in (fastml.Lasso, fastml.ElasticNet, fastml.ElasticNetCV):
        assert_array_equal(kind().path(X, y, l1_ratio=1, alphas=4)[1], expected)
    assert_array_equal(lasso_path(X, y[:, None], alphas=4)[1], expected[None], strict=True)
    counts = np.arange(len(X)) % 3
    repeated = lasso_path(X.repeat(counts, axis=0), y.repeat(counts), alphas=4)[1]
    assert_allclose(lasso_path(X, y, alphas=4, sample_weight=counts)[1], repeated, atol=1e-10)
    assert_array_equal(fastml.Lasso(0.1).fit(X, y, None, False).coef_, fastml.Lasso(0.1).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("d", "ratio", "form"),
    [(8, 1, np.asarray), (8, 0.4, sparse.csr_array), (200, 1, sparse.csr_array), (200, 0.4, np.asarray)],
)
def test_a_path_of_several_targets_is_the_multi_task_elastic_net(rng, d, ratio, form):
    rows = rng.normal(size=(40, d))
    targets = rows[:, :3] @ rng.normal(size=(3, 3)) + rng.normal(size=(40, 3))
    alphas, coefs, gaps = enet_path(form(rows), targets, l1_ratio=ratio, alphas=4, eps=0.05, tol=1e-8)
    assert_allclose(alphas[0], np.linalg.norm(rows.T @ targets, axis=1).max() / 40 / ratio)
    assert_allclose(coefs, peer.enet_path(rows, targets, l1_ratio=ratio, alphas=alphas, tol=1e-12)[1], atol=1e-7)
    assert gaps.max() < 1e-7


def test_several_targets_take_penalty_factors_and_no_bound(rng):
    targets = X[:, :2] + rng.normal(size=(len(X), 2))
    factors = np.linspace(0.5, 2, 13)
    alphas, coefs, _ = lasso_path(X, targets, alphas=3, eps=0.1, tol=1e-8, penalty_factor=factors)
    assert_allclose(
        coefs, peer.lasso_path(X / factors, targets, alphas=alphas, tol=1e-12)[1] / factors[:, None], atol=1e-7
    )
    factors[0] = 0
    first = lasso_path(X, targets, alphas=2, tol=1e-8, penalty_factor=factors)[1][..., 0]
    assert_allclose(first, np.outer(X[:, 0] @ targets / len(X), factors == 0), atol=1e-7)
    with pytest.raises(ValueError, match="single target"):
        lasso_path(X, targets, positive=True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_small_fold_may_lack_one_of_three_classes(form):
    rows = np.arange(6.0)[:, None]
    folds = [([0, 1, 2, 3], [4, 5]), ([0, 2, 4], [1, 3, 5])]
    model = fastml.LogisticRegressionCV(Cs=[1e4], cv=folds, use_legacy_attributes=False).fit(form(rows), list("aabbcc"))
    assert model.scores_[0].item() == 0
    assert model.predict(form(rows)).tolist() == list("aabbcc")


@pytest.mark.parametrize("model", [fastml.SGDClassifier("squared_hinge"), fastml.SGDRegressor(learning_rate="optimal")])
def test_sgd_refuses_rows_whose_squares_overflow(model):
    with pytest.raises(ValueError, match="too large"):
        model.fit(X * 1e300, Y)
