"""Terms that have no estimate are marked, and the others are those of the model without them."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from statsmodels.genmod import families

from fastml import GeneralizedLinearModel, LinearRegression, LogisticRegression

N = 300
RANDOM = np.random.default_rng(0)
LEVELS = RANDOM.integers(5, size=N)
AGE = RANDOM.normal(size=N)
GROUPS = RANDOM.integers(10, size=N)
FULL = np.column_stack([AGE, np.eye(5)[LEVELS]])
X = np.delete(FULL, 1, axis=1)  # x0 is the age, and x1 to x4 are levels
COUNTS = RANDOM.poisson(RANDOM.gamma(2, np.exp(0.3 * AGE) / 2))
MODELS = {
    "poisson": (GeneralizedLinearModel("poisson"), families.Poisson(), COUNTS),
    "tweedie": (GeneralizedLinearModel("tweedie"), families.Tweedie(var_power=1.5), COUNTS),
    "logistic": (LogisticRegression(C=np.inf), families.Binomial(), COUNTS.clip(0, 1)),
}


def fit_separated(model, X, y):
    with pytest.warns(ConvergenceWarning, match="separable"):
        return pickle.loads(pickle.dumps(model.fit(X, y)))


def peer(y, X, family, **options):
    return sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-12, tol_criterion="params", **options)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", MODELS)
def test_levels_with_no_claims(name, storage):
    model, family, y = MODELS[name]
    kept = ~np.isin(LEVELS, [2, 4])
    y = y * kept
    model = fit_separated(model, storage(X), y)
    summary = model.summary()
    assert (summary.infinite, summary.aliased) == (("x2", "x4"), ())
    assert list(summary.to_frame().query("status == 'infinite'").dropna(axis=1, how="all")) == ["status"]
    assert str(summary).splitlines()[5].split() == ["x2", "infinite", *"-----"]

    finite = [0, 1, 2, 4]
    rest = y[kept], X[kept][:, [0, 1, 3]], family
    expected = peer(*rest)
    assert_allclose(summary.coefficients[finite], expected.params, rtol=1e-6)
    assert_allclose(summary.standard_errors[finite], expected.bse, rtol=1e-6)
    assert_allclose([summary.residual_df, summary.deviance], [expected.df_resid, expected.deviance])
    groups = np.where(kept, GROUPS, 10)  # a cluster of separated rows does not count
    clustered = model.summary(cov_type="cluster", X=storage(X), y=y, groups=groups)
    expected = peer(*rest, cov_type="cluster", cov_kwds={"groups": GROUPS[kept]})
    assert_allclose(clustered.standard_errors[finite], expected.bse, rtol=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (100, -1))])
@pytest.mark.parametrize("columns", [X, X[:, :2] * [1, -1] + [0, 1]], ids=["five", "two"])
def test_a_reference_level_with_no_claims_takes_the_others_with_it(columns, storage):
    kept = columns[:, 1:].any(axis=1)
    summary = fit_separated(GeneralizedLinearModel("poisson"), storage(columns), COUNTS * kept).summary()
    assert summary.infinite == ("intercept", *summary.names[2:])
    expected = peer(COUNTS[kept], columns[kept, :-1], families.Poisson())
    assert_allclose([summary.coefficients[1], summary.standard_errors[1]], [expected.params[1], expected.bse[1]], 1e-6)


@pytest.mark.parametrize("size", [1, 10**6])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_an_empty_reference_level_is_seen_beside_counts_of_any_size(family, size, rng):
    y = rng.poisson(size * (COUNTS + 1)) * (LEVELS > 0)
    summary = fit_separated(GeneralizedLinearModel(family), X, y).summary()
    expected = GeneralizedLinearModel(family).fit(X[LEVELS > 0, :-1], y[LEVELS > 0]).summary()
    assert summary.infinite == ("intercept", "x1", "x2", "x3", "x4")
    assert_allclose(summary.intervals[1], expected.intervals[1], rtol=1e-6)


def test_a_slope_that_only_rows_without_claims_settle_is_finite():
    """The level's one claim has rows on both sides of it."""
    own = LEVELS == 1
    y = np.where(own, np.median(AGE[own][: own.sum() // 2 * 2 - 1]) == AGE, COUNTS) * (LEVELS != 2)
    summary = fit_separated(GeneralizedLinearModel("poisson"), np.column_stack([X, AGE * own]), y).summary()
    assert summary.infinite == ("x2",)


def test_the_overdispersion_is_that_of_the_limit():
    kept = LEVELS != 4
    summary = fit_separated(GeneralizedLinearModel("negative_binomial"), X, COUNTS * kept).summary()
    expected = GeneralizedLinearModel("negative_binomial").fit(X[kept, :4], COUNTS[kept]).summary()
    assert summary.infinite == ("x4",)
    assert_allclose(summary.standard_errors[:5], expected.standard_errors, rtol=1e-6)
    for name in ("overdispersion", "overdispersion_error", "aic"):
        assert getattr(summary, name) == pytest.approx(getattr(expected, name))


def test_a_softmax_keeps_the_classes_that_a_level_still_has():
    y = COUNTS.clip(0, 2)
    y[(LEVELS == 3) & (y == 2)] = 1
    y[LEVELS == 4] = 0
    model = fit_separated(LogisticRegression(C=np.inf), X, y)
    summary = model.summary(cov_type="HC0", X=X, y=y)
    assert summary.infinite == ("1: x4", "2: x3", "2: x4")
    assert summary.n_observations == (LEVELS != 4).sum()
    # Far along the direction of recession, the whole model's finite terms have all but reached their limits.
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(maxiter=20, disp=False, warn_convergence=False, cov_type="HC0")
    finite = np.isfinite(summary.coefficients)
    assert_allclose(summary.coefficients[finite], expected.params.ravel("F")[finite], rtol=1e-5)
    assert_allclose(summary.standard_errors[finite], expected.bse.ravel("F")[finite], rtol=1e-5)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "HC3"])
@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(C=np.inf), GeneralizedLinearModel("poisson")])
def test_a_full_coding_is_aliased_with_the_intercept(model, kind):
    y = COUNTS.clip(0, 1)
    wide = np.column_stack([FULL, np.zeros(N)]) * [1e-4, 1, 1e5, 1, 1, 1, 1]
    summary = model.fit(wide, y).summary(cov_type=kind, X=wide, y=y)
    expected = model.fit(X, y).summary(cov_type=kind, X=X, y=y)
    assert (summary.aliased, summary.infinite) == (("intercept", *summary.names[2:]), ())
    assert_allclose(summary.intervals[1] * 1e-4, expected.intervals[1], rtol=1e-6)
    assert_allclose([summary.residual_df, summary.aic], [expected.residual_df, expected.aic])


def test_aliased_and_infinite_terms_are_told_apart():
    twice = np.column_stack([X, 3 * AGE])
    summary = fit_separated(GeneralizedLinearModel("poisson"), twice, COUNTS * (LEVELS != 1)).summary()
    assert (summary.aliased, summary.infinite) == (("x0", "x5"), ("x1",))


def test_a_column_named_intercept_has_its_own_status():
    table = pd.DataFrame({"age": AGE, "intercept": LEVELS == 2})
    summary = fit_separated(GeneralizedLinearModel("poisson"), table, COUNTS * (LEVELS != 2)).summary()
    assert summary.to_frame()["status"].tolist() == ["estimated", "estimated", "infinite"]


def test_a_level_with_no_claims_predicts_none_even_for_an_outlier():
    far = X.copy()
    far[(LEVELS == 2).argmax(), 0] = 500
    model = fit_separated(GeneralizedLinearModel("poisson"), far, COUNTS * (LEVELS != 2))
    assert model.predict(far[LEVELS == 2]).max() < 1e-12


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_infinity_is_named_in_a_level_with_no_claims(storage):
    spoilt = X.copy()
    spoilt[(LEVELS == 2).argmax(), 0] = np.inf
    with pytest.raises(ValueError, match="contains inf"):
        GeneralizedLinearModel("poisson").fit(storage(spoilt), COUNTS * (LEVELS != 2))


def test_a_level_that_is_twice_in_the_columns_is_aliased_though_it_has_no_claims():
    twice = np.column_stack([X, X[:, 2]])
    summary = fit_separated(GeneralizedLinearModel("poisson"), twice, COUNTS * (LEVELS != 2)).summary()
    assert (summary.infinite, summary.aliased) == ((), ("x2", "x5"))


def test_separation_that_the_counts_miss_is_found_beside_an_empty_level():
    model = fit_separated(GeneralizedLinearModel("poisson"), X, COUNTS * ~np.isin(LEVELS, [0, 2]))
    kept = ~np.isin(LEVELS, [0, 2])
    expected = peer(COUNTS[kept], X[kept][:, [0, 3, 4]], families.Poisson())
    assert model.summary().infinite == ("intercept", "x1", "x2", "x3", "x4")
    assert_allclose(model.summary().standard_errors[1], expected.bse[1], 1e-6)
