"""Every solver ends at the optimum or says why not, whatever the units, the start and the options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize_scalar
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_tweedie_deviance

import fastml
from fastml import GeneralizedLinearModel, Lasso, LinearSVC, LogisticRegression, PoissonRegressor, optimize

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
signal = X @ [1, -0.5, 0.3]
target = signal + rng.normal(size=300)
counts = rng.poisson(np.exp(signal / 2 + 1))
flagged = np.arange(300) < 8
SOLVERS = ["auto", "newton-cg", "lbfgs", "bfgs", "cg", "gd"]
UNPENALISED = [
    (LogisticRegression(C=np.inf), target > 0),
    (PoissonRegressor(alpha=0), counts),
    (Lasso(alpha=0), target),
]


def cost(model, X, y, fitted=None):
    return optimize.cost_function(model, X, y)(optimize.parameters(fitted or model))[0]


@pytest.mark.filterwarnings("ignore:.*had not converged")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("model", "y"),
    [(LogisticRegression(C=np.inf), (target > 0) | flagged), (PoissonRegressor(alpha=0), counts * ~flagged)],
)
def test_quasi_separation_is_reported_by_every_solver_and_again_from_a_warm_start(model, y, solver):
    model = clone(model).set_params(solver=solver, warm_start=True)
    for _ in range(2):
        with pytest.warns(ConvergenceWarning, match="separable"):
            model.fit(np.column_stack([flagged / 1000, X]), y)
        if solver in ("gd", "lbfgs", "bfgs", "cg"):
            with pytest.raises(ValueError, match=r"no maximum.*solver=.auto."):
                model.summary()
        else:
            assert model.summary().infinite == ("x0",)


def test_an_offset_that_separates_the_classes_is_not_separation():
    y = np.arange(300) % 2
    model = GeneralizedLinearModel("bernoulli").fit(X, y, offset=20.0 * y - 10)
    assert np.isfinite(model.summary().standard_errors).all()


@pytest.mark.parametrize("solver", ["lbfgs", "bfgs"])
def test_a_small_gradient_along_a_narrow_valley_is_not_taken_for_the_optimum(solver):
    narrow = np.column_stack([X[:, 0], X[:, 0] + 1e-5 * signal])
    model = LogisticRegression(C=np.inf, solver=solver).fit(narrow, target > 0)
    plain = np.column_stack([X[:, 0], signal])
    expected = linear_model.LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(plain, target > 0)
    assert_allclose(model.predict_proba(narrow), expected.predict_proba(plain), atol=1e-5)


def test_gradient_descent_does_not_call_a_narrow_valley_converged():
    narrow = np.column_stack([X[:, 0], X[:, 0] + 1e-5 * signal])
    with pytest.warns(ConvergenceWarning, match="had not converged"):
        GeneralizedLinearModel(solver="gd", learning_rate=0.3).fit(narrow, target)


@pytest.mark.parametrize(("model", "y"), UNPENALISED)
def test_a_column_of_ones_does_an_intercepts_work_beside_a_large_offset(model, y):
    shifted = np.column_stack([X + 1e8, np.ones(300)])
    found = clone(model).set_params(fit_intercept=False).fit(shifted, y)
    assert_allclose(found.coef_.ravel()[:3], clone(model).fit(X, y).coef_.ravel(), atol=1e-3)


def test_the_last_step_of_a_hinge_does_not_overshoot_a_kink():
    """Columns in large units, each held by a few rows, make a short step costly where it meets another row."""
    random = np.random.default_rng(3)
    wide = sparse.csr_array(random.random((400, 400)) * (random.random((400, 400)) < 0.02))
    y = wide @ random.normal(size=400) > 0
    wide = wide @ sparse.diags_array(10.0 ** random.integers(-3, 4, 400))
    model = LinearSVC(tol=0.03).fit(wide, y)
    assert cost(model, wide, y) == pytest.approx(model.history_.min())


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.filterwarnings("ignore:lbfgs failed")
def test_newtons_method_is_no_worse_than_scikit_learns_default_on_real_tables(load):
    X, y = load(return_X_y=True)
    model = LogisticRegression().fit(X, y)
    assert cost(model, X, y) <= cost(model, X, y, linear_model.LogisticRegression().fit(X, y)) * (1 + 1e-9)


@pytest.mark.parametrize(("model", "y"), UNPENALISED)
def test_columns_whose_squares_underflow_are_refused_without_a_penalty(model, y):
    with pytest.raises(ValueError, match="too small"):
        clone(model).fit(X * [1, 1, 1e-170], y)


def test_small_values_give_the_right_answer_or_are_refused():
    with pytest.raises(ValueError, match="too small"):
        GeneralizedLinearModel().fit(X, target * 1e-170)
    tiny = LogisticRegression(fit_intercept=False).fit(X * 1e-170, target > 0)
    assert_allclose(tiny.coef_[0] * 1e170, ((target > 0) - 0.5) @ X)  # the penalty's curvature is all that there is
    assert_allclose(Lasso(1e-201).fit(X * 1e-100, target * 1e-100).coef_, Lasso(0.1).fit(X, target).coef_)


@pytest.mark.parametrize(
    "model", [Lasso(1e-3), fastml.LassoCV(alphas=5), GeneralizedLinearModel(), PoissonRegressor(alpha=0)]
)
def test_float32_columns_round_neither_the_target_nor_the_coefficients(model):
    single, y = (X + 1e4).astype(np.float32), 1.7e9 + 10 * target
    expected = clone(model).fit(single.astype(float), y).predict(single.astype(float))
    assert_allclose(clone(model).fit(single, y).predict(single), expected, rtol=0, atol=1e-2)


@pytest.mark.parametrize(("model", "y"), [*UNPENALISED, (Lasso(0.1, positive=True), target)])
def test_a_warm_start_may_be_set_by_hand_and_be_poor(model, y):
    expected = clone(model).fit(X, y)
    for start in ([1, -0.5, 0.3], [1e6, 1e6, -1e6]):
        warm = clone(model).set_params(warm_start=True)
        warm.coef_ = start
        assert_allclose(warm.fit(X, y).coef_, expected.coef_, atol=1e-6)


def test_a_positive_path_starts_where_the_first_coefficient_may_enter():
    y = X @ [-2000, 300, 0]
    alphas, path, _ = fastml.linear_model.lasso_path(X, y, positive=True, alphas=20)
    assert alphas[0] == pytest.approx((y @ X).max() / 300)
    assert path[:, 0].max() < 1e-9 < path[:, 1].max()
    largest = ((y - y.mean()) @ X).max() / 300
    assert fastml.ElasticNetCV(positive=True, alphas=3).fit(X, y).alphas_[0] == pytest.approx(2 * largest)


@pytest.mark.parametrize("positive", [False, True])
def test_an_unpenalised_lasso_has_no_gap_left(positive):
    assert 0 <= Lasso(0, positive=positive).fit(X, target).dual_gap_ < 1e-12


@pytest.mark.current_peer
def test_sparse_coefficients_follow_scikit_learns_sparse_interface():
    with config_context(sparse_interface="sparray"):
        assert isinstance(Lasso().fit(X, target).sparse_coef_, sparse.sparray)


@pytest.mark.parametrize(("power", "link"), [(0, "identity"), (1, "log"), (1.5, "log"), (2, "log"), (1, "identity")])
def test_the_null_model_of_a_score_has_the_offset(power, link):
    offset, weights, y = abs(signal), 1 + np.arange(300) % 3, counts + 5.0
    model = GeneralizedLinearModel("tweedie", power=power, link=link).fit(X, y, weights, offset)

    def deviance(mean):
        return mean_tweedie_deviance(y, mean, sample_weight=weights, power=power)

    inverse = np.exp if link == "log" else np.positive
    null = minimize_scalar(lambda level: deviance(inverse(level + offset)), bounds=(0.01, 20)).fun
    assert model.score(X, y, weights, offset) == pytest.approx(1 - deviance(model.predict(X, offset)) / null)


def test_a_row_without_weight_may_have_any_target_and_offset():
    y, offset = np.where(flagged, 0, counts + 1.0), np.where(flagged, 900, signal / 10)
    weighted = fastml.GammaRegressor(alpha=0).fit(X, y, ~flagged, offset)
    without = fastml.GammaRegressor(alpha=0).fit(X[8:], y[8:], None, offset[8:])
    assert weighted.summary().aic == pytest.approx(without.summary().aic)
    assert weighted.score(X, y, ~flagged, offset) == pytest.approx(without.score(X[8:], y[8:], None, offset[8:]))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_gradient_check_tells_right_from_wrong_in_any_units(unit):
    function = optimize.cost_function(LogisticRegression(C=np.inf), X * unit, target > 0)
    theta = np.append(0.1, [0.3, 0.2, -0.1] / np.float64(unit))
    assert optimize.check_gradient(function, theta) < 1e-7
    assert optimize.check_gradient(lambda at: (function(at)[0], 1.1 * function(at)[1]), theta) > 1e-3


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("size", [1, 1000])  # the larger goes through the columns
@pytest.mark.parametrize(
    ("name", "strength"), [("LogisticRegression", "C"), ("LinearSVC", "C"), ("PoissonRegressor", "alpha")]
)
def test_wide_rows_fit_as_they_do_when_repeated_until_tall(name, strength, size, intercept, rng):
    X = size * (rng.normal(size=(30, 80)) + 1)
    y = rng.integers(2, size=30)
    weights = rng.integers(3, size=30).astype(float)
    model = getattr(fastml, name)(fit_intercept=intercept, tol=1e-8, **{strength: 0.5})
    expected = model.fit(np.tile(X, (4, 1)), np.tile(y, 4), np.tile(weights, 4) / 4).coef_
    assert_allclose(model.fit(X, y, weights).coef_, expected, atol=1e-4 * abs(expected).max())
