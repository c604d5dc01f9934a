"""A factor on each coefficient's penalty holds on every route."""

import dask.array as da
import glum
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize as scipy_optimize
from scipy import sparse, special
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml import ElasticNet, ElasticNetCV, Lasso, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV, optimize
from fastml.linear_model import enet_path, lasso_path


def problem(rng, n, d, density=1.0):
    """X, y, weights and factors, of which the first and the fourth are zero."""
    X = rng.normal(0.5, 1, (n, d)) * (rng.random((n, d)) < density)
    factors = rng.uniform(0.2, 3, d)
    factors[[0, 3]] = 0
    return X, X[:, :5] @ [0.3, -1, 2, -0.5, 1] + rng.normal(size=n), rng.uniform(0.5, 2, n), factors


def ridge(X, y, weights, strengths, intercept=True):
    """[w, b] from the stacked least-squares problem."""
    roots = np.sqrt(weights)
    rows = np.column_stack([X, np.full(len(X), float(intercept))]) * roots[:, None]
    stacked = np.vstack([rows, np.diag(np.sqrt(np.append(strengths, 0)))])
    return np.linalg.lstsq(stacked, np.append(y * roots, np.zeros(X.shape[1] + 1)))[0]


def both(model):
    return np.append(model.coef_, model.intercept_)


def assert_optimal(w, slopes, l1, l2, positive=False, atol=1e-7):
    """The KKT conditions, given the slopes of the loss."""
    slopes = slopes + l2 * w
    pulls = -slopes if positive else abs(slopes)
    assert_allclose(np.where(w == 0, (pulls - l1).clip(0), slopes + l1 * np.sign(w)), 0, atol=atol)
    assert not positive or w.min() >= 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("n", "d", "form", "solver"),
    [
        (200, 8, np.asarray, "auto"),
        (200, 8, sparse.csr_array, "auto"),
        (200, 8, pd.DataFrame, "auto"),
        (20, 50, np.asarray, "auto"),
        (20, 50, sparse.csr_array, "auto"),
        (20, 50, pd.DataFrame, "auto"),
        *[(n, 30, np.asarray, solver) for n in (20, 90) for solver in ("newton", "lbfgs", "bfgs", "cg")],
    ],
)
def test_ridge_matches_its_closed_form(rng, n, d, form, solver, intercept):
    X, y, weights, factors = problem(rng, n, d)
    weights[1] = 0
    model = Ridge(7, fit_intercept=intercept, solver=solver, penalty_factor=factors).fit(form(X), y, weights)
    assert_allclose(both(model), ridge(X, y, weights, 7 * factors, intercept), atol=1e-8)


def test_ridge_on_wide_sparse_rows_by_gradient_descent_and_with_a_bound(rng):
    X, y, weights, factors = problem(rng, 60, 6)
    expected = ridge(X, y, weights, 7 * factors)
    descent = Ridge(7, solver="gd", learning_rate=0.2, tol=1e-8, penalty_factor=factors)
    assert_allclose(both(descent.fit(X, y, weights)), expected, atol=1e-6)
    padded = sparse.hstack([X, sparse.csr_array((60, 20_000))], format="csr")
    model = Ridge(7, penalty_factor=np.append(factors, np.ones(20_000))).fit(padded, y, weights)
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_[:6], expected[:-1], atol=1e-7)
    bounded = Ridge(7, positive=True, fit_intercept=False, penalty_factor=factors).fit(X, y)
    stacked = np.vstack([X, np.diag(np.sqrt(7 * factors))])
    assert_allclose(bounded.coef_, scipy_optimize.nnls(stacked, np.pad(y, (0, 6)))[0], atol=1e-9)


@pytest.mark.parametrize("n", [25, 200])
def test_unpenalised_dummies_that_sum_to_one_and_a_constant(rng, n):
    X, y, weights, factors = problem(rng, n, 30)
    X[:, :3] = np.eye(3)[np.arange(n) % 3]
    X[:, 3] = 5
    factors[:4] = 0
    expected = ridge(X, y, weights, 2 * factors)
    fitted = Ridge(2, penalty_factor=factors).fit(X, y, weights).predict(X)
    assert_allclose(fitted, X @ expected[:-1] + expected[-1], atol=1e-8)
    lasso = Lasso(0.1, penalty_factor=factors).fit(X, y)
    assert_optimal(lasso.coef_, (lasso.predict(X) - y) @ X / n, 0.1 * factors, 0)
    assert abs(lasso.coef_).max() < 10


def test_ridge_in_chunks_in_a_stream_in_float32_and_for_several_targets(rng, tmp_path):
    X, y, _, factors = problem(rng, 90, 6)
    expected = ridge(X, y, np.ones(90), 7 * factors)
    model = Ridge(7, penalty_factor=factors)
    np.save(tmp_path / "X.npy", X)
    assert_allclose(both(model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)), expected)
    assert_allclose(both(model.fit(X[:40], y[:40]).partial_fit(X[40:], y[40:])), expected)
    assert_allclose(both(model.fit(X.astype(np.float32), y)), expected, atol=1e-6)
    for rows in (90, 5):
        several = Ridge([7, 0.5], penalty_factor=factors).fit(X[:rows], np.column_stack([y, -y])[:rows])
        assert_allclose(several.coef_[1], ridge(X[:rows], -y[:rows], np.ones(rows), factors / 2)[:-1], atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "least"), [(25, 6, 0.1), (12, 20, 0.1), (12, 20, 1e-7)])
def test_leave_one_out_matches_refits(rng, n, d, least, form):
    X, y, weights, factors = problem(rng, n, d)
    X[:, 3] = np.arange(n) == 2  # so this row's leverage is 1
    alphas = [least, 30]
    model = RidgeCV(alphas, store_cv_results=True, penalty_factor=factors).fit(form(X), y, weights)
    fits = [[ridge(X, y, weights * (np.arange(n) != i), alpha * factors) for alpha in alphas] for i in range(n)]
    errors = y[:, None] - np.einsum("iaj,ij->ia", fits, np.column_stack([X, np.ones(n)]))
    assert_allclose(model.cv_results_, weights[:, None] * errors**2, rtol=1e-5)
    assert_allclose(both(model), ridge(X, y, weights, model.alpha_ * factors), atol=1e-7)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("n", "d", "form"), [(80, 9, np.asarray), (40, 210, np.asarray), (40, 210, sparse.csr_array)])
def test_an_elastic_net_and_its_path_are_optimal(rng, n, d, form, ratio, positive):
    X, y, weights, factors = problem(rng, n, d, 0.7)
    settings = {"l1_ratio": ratio, "positive": positive, "penalty_factor": factors, "tol": 1e-8}
    l1, l2 = ratio * factors, (1 - ratio) * factors
    model = ElasticNet(0.1, **settings).fit(form(X), y, weights)
    assert_optimal(model.coef_, weights * (model.predict(X) - y) @ X / weights.sum(), l1 / 10, l2 / 10, positive)
    assert model.dual_gap_ < 1e-7
    alphas, coefs, gaps = enet_path(form(X), y, alphas=[1, 0.3, 0.05], **settings)
    for alpha, w in zip(alphas, coefs.T, strict=True):
        assert_optimal(w, (X @ w - y) @ X / n, alpha * l1, alpha * l2, positive)
    assert gaps.max() < 1e-7


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("d", [9, 60])
def test_a_path_starts_where_the_first_penalised_column_is_about_to_enter(rng, d, positive):
    X, y, _, factors = problem(rng, 40, d)
    settings = {"alphas": 2, "eps": 0.9999, "positive": positive, "penalty_factor": factors}
    first, second = lasso_path(X, y, **settings)[1].T
    assert_allclose(first[factors > 0], 0, atol=1e-12)
    assert np.count_nonzero(second[factors > 0]) == 1
    largest = ElasticNetCV(cv=2, **settings).fit(X, y).alphas_[0]
    for share, count in [(1.0001, 0), (0.9999, 1)]:
        model = ElasticNet(share * largest, positive=positive, penalty_factor=factors).fit(X, y)
        assert np.count_nonzero(model.coef_[factors > 0]) == count


@pytest.mark.parametrize(
    ("n", "d", "classes", "settings"),
    [
        *[(150, 6, 2, {"solver": solver}) for solver in ("auto", "newton-cg", "lbfgs", "bfgs", "cg")],
        (150, 6, 2, {"solver": "gd", "learning_rate": 1.5, "max_iter": 2000}),
        (150, 6, 2, {"l1_ratio": 1}),
        (40, 60, 2, {}),
        (40, 200, 2, {"l1_ratio": 0.5}),
        (150, 6, 3, {}),
        (150, 6, 3, {"solver": "newton-cg"}),
        (150, 6, 3, {"l1_ratio": 0.5}),
    ],
)
def test_logistic_regression_is_optimal(rng, n, d, classes, settings):
    X, y, weights, factors = problem(rng, n, d)
    labels = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    model = LogisticRegression(C=0.2, tol=1e-9, penalty_factor=factors, **settings).fit(X, labels, weights)
    slopes = ((model.predict_proba(X) - np.eye(classes)[labels]).T * weights @ X)[classes == 2 :]
    assert_optimal(model.coef_, slopes, 5 * model.l1_ratio * factors, 5 * (1 - model.l1_ratio) * factors, atol=2e-5)


def test_unpenalised_columns_that_separate_the_classes_give_a_warning(rng):
    X = rng.normal(size=(60, 3))
    y = rng.random(60) < special.expit(X[:, 1])
    X[:, 0] = y & (np.arange(60) < 10)
    with pytest.warns(ConvergenceWarning, match="unpenalised columns separate"):
        LogisticRegression(penalty_factor=[0, 1, 1]).fit(X, y)


@pytest.mark.parametrize("ratio", [0, 0.5])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_generalised_linear_model_agrees_with_glum(rng, family, ratio):
    X, y, weights, factors = problem(rng, 200, 8)
    y = rng.poisson(np.exp(y / 4)) + (family == "gamma")
    penalty = {"family": family, "alpha": 0.1, "l1_ratio": ratio}
    model = fastml.GeneralizedLinearModel(penalty_factor=factors, **penalty).fit(X, y, weights)
    expected = glum.GeneralizedLinearRegressor(P1=factors, P2=factors, gradient_tol=1e-10, **penalty)
    assert_allclose(both(model), both(expected.fit(X, y, sample_weight=weights)), rtol=1e-6)


def test_an_elastic_net_agrees_with_statsmodels(rng):
    X, y, _, factors = problem(rng, 100, 6)
    expected = sm.OLS(y, X).fit_regularized(alpha=0.1 * factors, L1_wt=0.5, cnvrg_tol=1e-12, maxiter=500)
    assert_allclose(ElasticNet(0.1, fit_intercept=False, penalty_factor=factors).fit(X, y).coef_, expected.params, 1e-6)


@pytest.mark.parametrize("ratio", [0, 0.5])
def test_only_the_regions_of_the_motor_policies_are_shrunk(data_folder, ratio):
    policies = pd.read_csv(data_folder / "real/beMTPL97.csv.gz", nrows=40_000)
    tariff = pd.get_dummies(policies[["ageph", "bm", "power", "coverage", "fuel"]], drop_first=True, dtype=float)
    X = tariff.join(pd.get_dummies(policies["postcode"] // 500, prefix="region", dtype=float))
    vectors = {"y": policies["nclaims"], "offset": np.log(policies["expo"])}
    penalty = {"family": "poisson", "alpha": 5e-4, "l1_ratio": ratio}
    model = fastml.GeneralizedLinearModel(penalty_factor=dict.fromkeys(tariff, 0), tol=1e-6, **penalty).fit(
        X, **vectors
    )
    factors = 1.0 - X.columns.isin(tariff)
    expected = glum.GeneralizedLinearRegressor(P1=factors, P2=factors, gradient_tol=1e-10, **penalty)
    assert_allclose(both(model), both(expected.fit(X, **vectors)), rtol=1e-6)


def test_an_unpenalised_group_without_counts_gives_a_warning(rng):
    X = np.column_stack([np.arange(60) < 10, rng.normal(size=60)])
    with pytest.warns(ConvergenceWarning, match="unpenalised columns separate"):
        fastml.PoissonRegressor(penalty_factor=[0, 1]).fit(X, rng.poisson(2, 60) * (1 - X[:, 0]))


MODELS = [
    Ridge(30),
    Lasso(0.2),
    ElasticNet(0.2),
    LogisticRegression(C=0.05, tol=1e-8),
    fastml.PoissonRegressor(tol=1e-8),
]


def named_problem(rng, n=120):
    X, y, _, _ = problem(rng, n, 5)
    return pd.DataFrame(X, columns=list("abcde")), (y > 1).astype(float)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_names_chunks_groups_resamples_and_the_cost_agree_with_a_plain_fit(rng, model):
    frame, y = named_problem(rng)
    X = frame.to_numpy()
    by_place = clone(model).set_params(penalty_factor=[1, 0, 0.1, 1, 1])
    by_name = clone(model).set_params(penalty_factor={"c": 0.1, "b": 0})
    expected = both(clone(by_place).fit(X, y))
    assert abs(expected - both(clone(model).fit(X, y))).max() > 0.01
    assert_allclose(both(by_name.fit(frame, y)), expected, atol=1e-7)
    assert_allclose(both(by_name.fit(pl.DataFrame(X, list("abcde")), y)), expected, atol=1e-7)
    series = clone(model).set_params(penalty_factor=pd.Series({"c": 0.1, "b": 0}))
    assert_allclose(both(series.fit(frame, y)), expected, atol=1e-7)
    assert_allclose(both(by_place.fit(da.from_array(X, (60, 5)), da.from_array(y, 60))), expected, atol=1e-7)

    shops = pd.concat([frame.assign(shop=0), frame.assign(shop=1)])
    grouped = fastml.GroupedEstimator(by_name, by="shop").fit(shops, np.tile(y, 2))
    assert_allclose(grouped.predict(shops)[:120], by_place.predict(X), atol=1e-7)

    theta = optimize.parameters(by_place)
    slopes = optimize.cost_function(by_name, frame, y)(theta)[1]
    assert_allclose(slopes[theta != 0], 0, atol=1e-7)


def test_a_bootstrap_keeps_the_factors(rng):
    frame, y = named_problem(rng)
    found = fastml.model_selection.bootstrap(Lasso(9, penalty_factor={"c": 0}), frame, y, n_resamples=3, random_state=0)
    assert ((found.coef != 0) == (frame.columns == "c")).all()


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_search_shares_no_fit_between_factors(rng, model):
    frame, y = named_problem(rng, 2000)
    strength = "C" if isinstance(model, LogisticRegression) else "alpha"
    grid = {strength: [0.01, 0.1], "penalty_factor": [None, {"b": 0}, {"c": 30}]}
    scoring = "neg_log_loss" if strength == "C" else "r2"
    ours, theirs = (
        search(model, grid, cv=2, scoring=scoring, refit=False).fit(frame, y).cv_results_["mean_test_score"]
        for search in (fastml.GridSearchCV, model_selection.GridSearchCV)
    )
    assert_allclose(ours, theirs, atol=1e-10)


def test_a_learning_curve_behind_a_scaler(rng):
    X, y, _, factors = problem(rng, 5000, 16)
    model = LogisticRegression(C=0.002, tol=1e-8, penalty_factor=factors + 0.01)
    pipeline = fastml.make_pipeline(fastml.StandardScaler(), model)
    ours, theirs = (
        module.learning_curve(pipeline, 10 * X, y > 1, train_sizes=[0.9, 1], cv=2, scoring="neg_log_loss")[2]
        for module in (fastml.model_selection, model_selection)
    )
    assert_allclose(ours, theirs, rtol=1e-7)


def test_models_that_choose_their_penalty_use_the_factors_in_each_fold(rng):
    frame, y = named_problem(rng)
    factors = {"penalty_factor": {"b": 0, "c": 5}}

    def scores(model, scoring):
        return model_selection.cross_val_score(model, frame, y, cv=2, scoring=scoring)

    net = ElasticNetCV(alphas=[0.1], cv=2, **factors).fit(frame, y)
    assert_allclose(net.mse_path_[0], -scores(ElasticNet(0.1, **factors), "neg_mean_squared_error"))
    assert_allclose(both(net), both(ElasticNet(0.1, **factors).fit(frame, y)))
    assert_allclose(RidgeCV([9], cv=2, **factors).fit(frame, y).best_score_, scores(Ridge(9, **factors), "r2").mean())
    plain = LogisticRegression(C=0.1, **factors)
    chosen = LogisticRegressionCV(Cs=[0.1], cv=2, scoring="neg_log_loss", **factors).fit(frame, y)
    assert_allclose(chosen.scores_[1][:, 0], scores(plain, "neg_log_loss"), rtol=1e-6)
    assert_allclose(both(chosen), both(plain.fit(frame, y)), atol=1e-6)


def test_a_summary_needs_every_factor_to_be_zero(rng):
    frame, y = named_problem(rng)
    free = LogisticRegression(penalty_factor=np.zeros(5)).fit(frame, y)
    assert str(free.summary()) == str(LogisticRegression(C=np.inf).fit(frame, y).summary())
    assert_allclose(both(Lasso(penalty_factor=np.zeros(5)).fit(frame, y)), ridge(frame, y, np.ones(120), np.zeros(5)))
    with pytest.raises(ValueError, match="penalty biases"):
        LogisticRegression(penalty_factor={"a": 0}).fit(frame, y).summary()


@pytest.mark.parametrize(
    ("factors", "cause"),
    [
        ([1, 2], "each of 5 columns"),
        ({"c": -1}, "column 'c' has -1"),
        ([1, 1, 1, 1, np.nan], "column 'e' has nan"),
        ({"z": 0}, r"does not have: \['z'\]"),
        (list("abcde"), "must hold numbers"),
        (2, "must be None or an array"),
    ],
)
def test_bad_factors_are_named(rng, factors, cause):
    frame, y = named_problem(rng)
    with pytest.raises(ValueError, match=cause):
        Ridge(penalty_factor=factors).fit(frame, y)
    with pytest.raises(ValueError, match=cause):
        lasso_path(frame, y, penalty_factor=factors)


def test_names_need_a_frame():
    with pytest.raises(ValueError, match="no column names"):
        Lasso(penalty_factor={"a": 0}).fit([[0], [1]], [0, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 3, 1e6])
def test_an_exact_fit_by_the_unpenalised_columns_is_no_stall(level, rng):
    X = rng.normal(size=(40, 5))
    model = ElasticNetCV(alphas=10, penalty_factor=[0, 0, 1, 1, 1]).fit(X, X[:, :2] @ [1, 2] + level)
    assert_allclose(both(model), [1, 2, 0, 0, 0, level], atol=1e-8)
