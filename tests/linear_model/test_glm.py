import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml import GeneralizedLinearModel

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
families, links = sm.families, sm.families.links
LINKS = {"identity": links.Identity, "log": links.Log, "inverse": links.InversePower, "logit": links.Logit}
FAMILIES = {
    "gaussian": families.Gaussian,
    "bernoulli": families.Binomial,
    "poisson": families.Poisson,
    "gamma": families.Gamma,
    "tweedie": lambda link: families.Tweedie(link, var_power=1.5),
}


def draw(rng, family, n=400):
    X = rng.normal(size=(n, 3))
    mean = np.exp(1.5 + X @ [0.15, -0.1, 0])
    y = {
        "gaussian": rng.normal(mean),
        "bernoulli": rng.random(n) < expit(X[:, 0]),
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(4, mean / 4),
        "tweedie": rng.gamma(rng.poisson(mean / 2), 2),
    }[family]
    return X, y.astype(float)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("bernoulli", "logit"),
        *((family, link) for family in ("gaussian", "poisson", "gamma", "tweedie") for link in ("identity", "log")),
        ("gamma", "inverse"),
    ],
)
def test_the_fit_and_its_summary_agree_with_statsmodels(family, link, storage, rng):
    (X, y), weights, offset = draw(rng, family), rng.integers(4, size=400), rng.uniform(0, 0.05, 400)
    model = GeneralizedLinearModel(family, link=link, tol=1e-7).fit(storage(X), y, weights, offset)
    rows = np.arange(400).repeat(weights)
    expected = sm.GLM(y[rows], sm.add_constant(X[rows]), FAMILIES[family](LINKS[link]()), offset[rows]).fit(tol=1e-13)
    summary = model.summary(level=0.9)
    assert_allclose(model.predict(X[rows], offset[rows]), expected.mu, rtol=1e-6)
    assert_allclose(summary.coefficients, expected.params, atol=1e-6)
    assert_allclose(summary.standard_errors, expected.bse, rtol=1e-6)
    assert_allclose(summary.p_values, expected.pvalues, atol=1e-5)
    assert_allclose(summary.intervals, expected.conf_int(0.1), atol=1e-6)
    assert_allclose([summary.deviance, summary.dispersion], [expected.deviance, expected.scale], rtol=1e-6)
    if family == "tweedie":
        assert summary.aic is None
    elif (family, link) != ("gaussian", "log"):  # there statsmodels evaluates the likelihood off its maximum
        assert_allclose(summary.aic, expected.aic, rtol=1e-7)


def test_shares_of_trials_equal_their_rows(rng):
    X, trials = rng.normal(size=(50, 2)), rng.integers(1, 30, 50)
    wins = rng.binomial(trials, expit(X[:, 0]))
    summary = GeneralizedLinearModel("bernoulli").fit(X, wins / trials, trials).summary()
    expected = sm.GLM(np.column_stack([wins, trials - wins]), sm.add_constant(X), families.Binomial()).fit()
    assert_allclose([*summary.standard_errors, summary.deviance], [*expected.bse, expected.deviance], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"fit_intercept": False}),
        *(("TweedieRegressor", {"power": power}) for power in (0, 1.3, 3)),
        ("TweedieRegressor", {"link": "log"}),
    ],
    ids=str,
)
def test_the_thin_forms_agree_with_scikit_learn(name, params, rng):
    (X, y), weights = draw(rng, "gamma"), rng.uniform(0, 2, 400)
    model = getattr(fastml, name)(alpha=0.1, **params).fit(X, y, weights)
    expected = getattr(peer, name)(alpha=0.1, tol=1e-10, max_iter=1000, **params).fit(X, y, weights)
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-4)
    assert_allclose(model.score(X, y, weights), expected.score(X, y, weights), atol=1e-5)


def test_the_elastic_net_optimality_conditions(rng):
    X, y = draw(rng, "poisson")
    X = np.hstack([X, rng.normal(size=(400, 20))])
    model = GeneralizedLinearModel("poisson", alpha=0.3, l1_ratio=0.6).fit(X, y)
    w = model.coef_
    slopes = (model.predict(X) - y) @ X / 400 + 0.12 * w
    assert 0 < np.count_nonzero(w) < 23
    assert_allclose(slopes[w != 0], -0.18 * np.sign(w[w != 0]), atol=1e-6)
    assert abs(slopes[w == 0]).max() <= 0.18


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_units_change_nothing(family, unit, rng):
    X, y = draw(rng, family)
    scales, model = np.array([5000, 1e-5, 1e7]), GeneralizedLinearModel(family)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(X * scales + np.array([0, 0, 1.7e9]), unit * y).coef_ * scales, expected, atol=1e-7)


def test_a_group_with_no_events_warns(rng):
    X, y = draw(rng, "poisson")
    X[:, 2], y[:20] = np.arange(400) < 20, 0
    with pytest.warns(ConvergenceWarning, match="separable"):
        GeneralizedLinearModel("poisson").fit(X, y)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"family": "poisson"}, [1, -1, 2], "every y >= 0, but row 1"),
        ({"family": "poisson"}, [0, 0, 0], "mean of y is not positive"),
        ({"family": "gamma"}, [1, 2, 0], "every y > 0, but row 2"),
        ({"family": "bernoulli"}, [0, 2, 1], "between 0 and 1"),
        ({"family": "poisson", "link": "logit"}, [0, 1, 1], "does not suit"),
        ({"family": "tweedie", "power": 0.5}, [1, 1, 2], "power must be"),
    ],
)
def test_impossible_targets_are_named(params, y, message):
    with pytest.raises(ValueError, match=message):
        GeneralizedLinearModel(**params).fit([[0], [1], [2]], y)


def test_claim_frequency_with_exposure(data_folder):
    policies = pd.read_csv(data_folder / "real/beMTPL97.csv.gz")
    columns = ["coverage", "ageph", "sex", "bm", "power", "agec", "fuel", "use", "fleet", "postcode", "long", "lat"]
    X, y = pd.get_dummies(policies[columns], drop_first=True, dtype=float), policies["nclaims"]
    summary = GeneralizedLinearModel("poisson").fit(X, y, offset=np.log(policies["expo"])).summary()
    expected = sm.GLM(y, sm.add_constant(X), families.Poisson(), exposure=policies["expo"]).fit(tol=1e-12)
    assert summary.names == ["intercept", *X.columns]
    assert_allclose(summary.coefficients, expected.params, rtol=1e-6)
    assert_allclose(summary.standard_errors, expected.bse, rtol=1e-6)
    assert_allclose([summary.deviance, summary.aic], [expected.deviance, expected.aic], rtol=1e-9)
    rates = fastml.PoissonRegressor(alpha=0).fit(X, y / policies["expo"], policies["expo"])
    assert_allclose(rates.coef_, expected.params[1:], rtol=1e-6)


@pytest.mark.parametrize(
    "params", [{"link": "log"}, {"family": "gamma", "link": "identity"}, {"family": "tweedie", "power": 3}], ids=str
)
def test_slow_fisher_scoring_is_not_taken_for_separation(params, rng):
    for _ in range(10):
        X = rng.normal(size=(100, 3))
        y = rng.gamma(3, np.exp(1 + 0.2 * X[:, 0]) / 3)
        assert np.isfinite(GeneralizedLinearModel(**params).fit(X, y).summary().standard_errors).all()


def test_a_bad_warm_start_is_dropped(rng):
    (X, y), model = draw(rng, "poisson"), GeneralizedLinearModel("poisson", warm_start=True)
    expected = model.fit(X, y).coef_ / 100
    assert_allclose(model.fit(100 * X, y).coef_, expected, rtol=1e-6)
