"""An actuary's reports on the Belgian motor policies, to six digits."""

import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from statsmodels.genmod import families

import fastml

NUMBERS = ["ageph", "bm", "power", "agec"]
FACTORS = ["coverage", "sex", "fuel", "use"]
FREQUENCY = {"y": "nclaims", "offset": "log_exposure"}
# sm.NegativeBinomial(nclaims, dummies(policies), exposure=expo).fit(method="newton"), in statsmodels 0.15.0
OVERDISPERSION = {"estimate": 0.509904519, "error": 0.0345564285, "aic": 124710.6656}


@pytest.fixture(scope="module")
def policies(data_folder):
    table = pd.read_csv(data_folder / "real/beMTPL97.csv.gz")
    return table.assign(log_exposure=np.log(table["expo"]))


def pipeline(factors, family, **params):
    levels = fastml.OneHotEncoder(drop="first")
    encoder = fastml.ColumnTransformer([("numbers", "passthrough", NUMBERS), ("levels", levels, factors)])
    return fastml.Pipeline([("encode", encoder), ("glm", fastml.GeneralizedLinearModel(family, **params))])


def dummies(table):
    return sm.add_constant(pd.get_dummies(table[NUMBERS + FACTORS], drop_first=True, dtype=float))


def glum_table(table, factors, family, y, clusters=None, **vectors):
    X = table[NUMBERS + factors].astype(dict.fromkeys(factors, "category"))
    model = glum.GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True, gradient_tol=1e-9)
    return model.fit(X, y, **vectors).coef_table(X, y, clusters=clusters, robust=True, **vectors)


def assert_six_digits(table, coefficients, errors):
    assert_allclose(table["coefficient"], coefficients, rtol=1e-6)
    assert_allclose(table["std_error"], errors, rtol=1e-6)


def test_frequency_with_exposure(policies):
    model = pipeline(FACTORS, "poisson").fit(policies, "nclaims", glm__offset="log_exposure")
    clustered = model.summary(cov_type="cluster", X=policies, groups="postcode", **FREQUENCY).to_frame()
    peer = sm.GLM(policies["nclaims"], dummies(policies), families.Poisson(), offset=policies["log_exposure"])
    expected = peer.fit(
        clustered["coefficient"].round(3), tol=1e-9, cov_type="cluster", cov_kwds={"groups": policies["postcode"]}
    )
    assert_six_digits(clustered, expected.params, expected.bse)
    assert model.summary(dispersion="pearson").dispersion == pytest.approx(expected.pearson_chi2 / expected.df_resid)

    expected = glum_table(policies, FACTORS, "poisson", policies["nclaims"], offset=policies["log_exposure"])
    assert_six_digits(
        model.summary(cov_type="HC1", X=policies, **FREQUENCY).to_frame(), expected["coef"], expected["se"]
    )
    clusters = policies["postcode"].factorize()[0]
    expected = glum_table(policies, FACTORS, "poisson", policies["nclaims"], clusters, offset=policies["log_exposure"])
    assert_six_digits(clustered, expected["coef"], expected["se"])


def test_frequency_with_overdispersion(policies):
    summary = pipeline(FACTORS, "negative_binomial").fit(policies, "nclaims", glm__offset="log_exposure").summary()
    assert_allclose(
        [summary.overdispersion, summary.overdispersion_error, summary.aic], [*OVERDISPERSION.values()], 1e-6
    )


def test_severity_with_variance_weights(policies):
    claims = policies[policies["nclaims"] > 0]
    model = pipeline(FACTORS, "gamma", weight_type="variance").fit(claims, "average", glm__sample_weight="nclaims")
    peer = sm.GLM(
        claims["average"], dummies(claims), families.Gamma(families.links.Log()), var_weights=claims["nclaims"]
    )
    for kind in ("nonrobust", "HC0"):
        expected = peer.fit(tol=1e-11, tol_criterion="params", cov_type=kind)
        summary = model.summary(cov_type=kind, X=claims, y="average", sample_weight="nclaims")
        assert_six_digits(summary.to_frame(), expected.params, expected.bse)

    expected = glum_table(claims, FACTORS, "gamma", claims["average"], sample_weight=claims["nclaims"])
    correction = 1 / (1 - len(expected) / claims["nclaims"].sum())  # glum's HC1 counts claims, not rows
    assert_six_digits(summary.to_frame(), expected["coef"], expected["se"] / np.sqrt(correction))


def test_postcodes_with_no_claims(policies):
    factors = [*FACTORS, "postcode"]
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = pipeline(factors, "poisson").fit(policies, "nclaims", glm__offset="log_exposure")
    summary = model.summary(cov_type="HC1", X=policies, **FREQUENCY)
    has_claims = policies.groupby("postcode")["nclaims"].transform("sum") > 0
    assert summary.infinite == tuple(f"postcode_{code}" for code in np.unique(policies["postcode"][~has_claims]))
    assert len(summary.infinite) == 9

    rest = policies[has_claims]
    expected = glum_table(rest, factors, "poisson", rest["nclaims"], offset=rest["log_exposure"])
    assert_six_digits(summary.to_frame().dropna(), expected["coef"], expected["se"])
