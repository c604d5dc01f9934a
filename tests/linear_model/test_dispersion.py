"""Variance weights, quasi-likelihoods and the negative binomial family."""

import dask.array as da
import glum
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from statsmodels.genmod import families

import fastml
from fastml import GammaRegressor, GeneralizedLinearModel, PoissonRegressor

N = 400
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(N, 2))
Z = sm.add_constant(X)
EXPOSURE = RANDOM.uniform(0.2, 3, N)
MEAN = np.exp(0.5 + X @ [0.4, -0.2])
COUNTS = RANDOM.poisson(RANDOM.gamma(2, MEAN * EXPOSURE / 2))
SIZES = RANDOM.integers(4, size=N)
AMOUNTS = RANDOM.gamma(3, MEAN / 3)
TIGHT = {"tol": 1e-12, "tol_criterion": "params"}


def assert_like(summary, expected):
    assert_allclose(summary.coefficients, expected.params[:3], rtol=1e-6)
    assert_allclose(summary.standard_errors, expected.bse[:3], rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_variance_weights_agree_with_statsmodels(unit):
    some = SIZES > 0
    gamma = GammaRegressor(alpha=0, weight_type="variance").fit(X, AMOUNTS, SIZES * unit).summary()
    family = families.Gamma(families.links.Log())
    expected = sm.GLM(AMOUNTS[some], Z[some], family, var_weights=SIZES[some] * unit).fit(**TIGHT)
    assert_like(gamma, expected)
    assert_allclose([gamma.dispersion, gamma.aic, gamma.residual_df], [expected.scale, expected.aic, expected.df_resid])

    gaussian = GeneralizedLinearModel(weight_type="variance").fit(X, AMOUNTS, SIZES * unit).summary()
    expected = sm.WLS(AMOUNTS[some], Z[some], SIZES[some] * unit).fit()
    assert_like(gaussian, expected)
    assert gaussian.aic == pytest.approx(expected.aic)


@pytest.mark.parametrize("dispersion", ["auto", "pearson"])
def test_rates_with_variance_weights_are_counts_with_an_offset(dispersion):
    expected = sm.GLM(COUNTS, Z, families.Poisson(), exposure=EXPOSURE)
    expected = expected.fit(scale="X2" if dispersion == "pearson" else None, **TIGHT)
    counts = PoissonRegressor(alpha=0).fit(X, COUNTS, offset=np.log(EXPOSURE))
    rates = PoissonRegressor(alpha=0, weight_type="variance").fit(X, COUNTS / EXPOSURE, EXPOSURE)
    for summary in (model.summary(dispersion=dispersion) for model in (counts, rates)):
        assert_like(summary, expected)
        assert summary.dispersion == pytest.approx(expected.scale)
        assert summary.aic == (None if dispersion == "pearson" else pytest.approx(expected.aic))


def test_quasi_binomial_errors_need_shares():
    trials = SIZES + 1
    shares = COUNTS.clip(0, trials) / trials
    model = GeneralizedLinearModel("bernoulli", weight_type="variance").fit(X, shares, trials)
    expected = sm.GLM(shares, Z, families.Binomial(), var_weights=trials).fit(scale="X2", **TIGHT)
    assert_like(model.summary(dispersion="pearson"), expected)
    with pytest.raises(ValueError, match="counts or shares"):
        model.fit(X, shares > 0.5).summary(dispersion="pearson")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (200, -1))])
def test_the_negative_binomial_agrees_with_statsmodels(storage):
    model = GeneralizedLinearModel("negative_binomial").fit(storage(X), COUNTS, offset=np.log(EXPOSURE))
    summary = model.summary()
    joint = sm.NegativeBinomial(COUNTS, Z, exposure=EXPOSURE).fit([0.5, 0.4, -0.2, 0.5], "newton", disp=False)
    assert_allclose([*summary.coefficients, model.overdispersion_], joint.params, rtol=1e-6)
    assert_allclose([summary.overdispersion_error, summary.aic], [joint.bse[-1], joint.aic], rtol=1e-6)
    expected = sm.GLM(COUNTS, Z, families.NegativeBinomial(alpha=joint.params[-1]), exposure=EXPOSURE).fit(**TIGHT)
    assert_like(summary, expected)
    score = model.score(X, COUNTS, offset=np.log(EXPOSURE))
    assert_allclose([summary.deviance, score], [expected.deviance, 1 - expected.deviance / expected.null_deviance])


def test_the_overdispersion_follows_the_kind_of_weight():
    rows = np.arange(N).repeat(SIZES)
    model = GeneralizedLinearModel("negative_binomial")
    repeated = model.fit(X[rows], COUNTS[rows]).summary()
    weighted = model.fit(X, COUNTS, SIZES).summary()
    assert str(weighted) == str(repeated)

    def likelihood(a):  # of each row's total
        return stats.nbinom.logpmf(COUNTS, EXPOSURE / a, 1 / (1 + a * model.predict(X))).sum()

    summary = model.set_params(weight_type="variance").fit(X, COUNTS / EXPOSURE, EXPOSURE).summary()
    best = summary.overdispersion
    assert summary.log_likelihood == pytest.approx(likelihood(best), rel=1e-12)
    assert likelihood(best) > max(likelihood(best * 0.9999), likelihood(best * 1.0001))


@pytest.mark.parametrize(("mean", "overdispersion"), [(0.05, 20), (1e4, 1e-3), (1e6, 3)])
def test_extreme_overdispersions_are_found(mean, overdispersion, rng):
    y = rng.poisson(rng.gamma(1 / overdispersion, mean * MEAN * overdispersion))
    model = GeneralizedLinearModel("negative_binomial").fit(X, y)
    shapes = 1 / (model.overdispersion_ * np.array([[1], [0.999], [1.001]]))
    assert stats.nbinom.logpmf(y, shapes, shapes / (shapes + model.predict(X))).sum(axis=1).argmax() == 0


def test_counts_that_vary_too_little_get_poisson_s_fit():
    y = MEAN.round()
    model = GeneralizedLinearModel("negative_binomial").fit(X, y)
    assert model.overdispersion_ == 0
    assert np.isnan(model.summary().overdispersion_error)
    assert_like(model.summary(), sm.GLM(y, Z, families.Poisson()).fit(**TIGHT))


def test_a_penalised_negative_binomial_agrees_with_glum():
    penalty = {"alpha": 0.05, "l1_ratio": 0.5}
    model = GeneralizedLinearModel("negative_binomial", **penalty).fit(X, COUNTS)
    family = glum.NegativeBinomialDistribution(model.overdispersion_)
    expected = glum.GeneralizedLinearRegressor(family=family, gradient_tol=1e-9, **penalty).fit(X, COUNTS)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6)


def test_searches_and_groups_estimate_each_overdispersion():
    model = GeneralizedLinearModel("negative_binomial")
    grid = {"alpha": [0, 0.1, 1], "overdispersion": [None, 2]}
    search = fastml.GridSearchCV(model, grid, cv=[(np.arange(200), np.arange(200, N))]).fit(X, COUNTS)
    for params, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True):
        alone = GeneralizedLinearModel("negative_binomial", **params).fit(X[:200], COUNTS[:200])
        assert score == pytest.approx(alone.score(X[200:], COUNTS[200:]), rel=1e-5)
    halves = np.arange(N) // 200
    grouped = fastml.GroupedEstimator(model).fit(X, COUNTS, groups=halves)
    assert_allclose(grouped.predict(X, groups=halves)[:200], model.fit(X[:200], COUNTS[:200]).predict(X[:200]))


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, [1, -2, 3], "every y >= 0, but row 1 has -2"),
        ({"overdispersion": 3}, [0, -2, 3], "every y >= 0, but row 1 has -2"),
        ({}, [0, 0, 0], "mean of y is not positive"),
        ({"link": "identity"}, [1, 2, 3], "whose link is the log"),
        ({"overdispersion": -1}, [1, 2, 3], "overdispersion must be"),
        ({"weight_type": "analytic"}, [1, 2, 3], "weight_type must be"),
    ],
)
def test_bad_input_is_named(params, y, message):
    with pytest.raises(ValueError, match=message):
        GeneralizedLinearModel("negative_binomial", **params).fit([[0], [1], [2]], y)


def test_penalty_factors_reach_the_negative_binomial():
    model = GeneralizedLinearModel("negative_binomial", alpha=10, l1_ratio=1, penalty_factor=[0, 1]).fit(X, COUNTS)
    alone = GeneralizedLinearModel("negative_binomial").fit(X[:, :1], COUNTS)
    assert_allclose([*model.coef_, model.overdispersion_], [*alone.coef_, 0, alone.overdispersion_], rtol=1e-6)


def test_the_summary_says_when_there_is_no_overdispersion():
    summary = GeneralizedLinearModel("negative_binomial").fit(X, SIZES.clip(1, 2)).summary()
    assert str(summary).splitlines()[-1].startswith("overdispersion 0: the counts vary no more than Poisson's")
