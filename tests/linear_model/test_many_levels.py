"""A long factor's levels are eliminated in closed form, and the report is that of a whole factorisation."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from fastml import GeneralizedLinearModel, LinearRegression, LogisticRegression
from fastml._base.stats.levels import diagonal_block

N, COUNT = 1500, 140
RANDOM = np.random.default_rng(0)
LEVELS = np.arange(N) % COUNT
NUMBERS = RANDOM.normal([40, 0], [10, 1], (N, 2))
GROUPS = RANDOM.integers(20, size=N)
FULL = np.column_stack([NUMBERS[:, 0], np.eye(COUNT)[LEVELS], NUMBERS[:, 1]])
X = np.delete(FULL, 1, axis=1)
COUNTS = RANDOM.poisson(3 * np.exp(0.2 * NUMBERS[:, 1])).astype(float)
SIDES = (np.arange(N) // COUNT % 2 == 0) ^ (RANDOM.random(N) < 0.1)
CASES = {
    "poisson": (GeneralizedLinearModel("poisson"), X, COUNTS),
    "gamma": (GeneralizedLinearModel("gamma"), X, COUNTS + 1),
    "negative binomial": (GeneralizedLinearModel("negative_binomial"), X, COUNTS**2),
    "no intercept": (GeneralizedLinearModel("poisson", fit_intercept=False), FULL, COUNTS),
    "only levels": (GeneralizedLinearModel("poisson", fit_intercept=False), FULL[:, 1:-1], COUNTS),
    "aliased": (GeneralizedLinearModel("poisson"), FULL, COUNTS),
    "empty levels": (GeneralizedLinearModel("poisson"), X, COUNTS * (LEVELS % 50 != 7)),
    "empty reference": (GeneralizedLinearModel("poisson"), X, COUNTS * (LEVELS % 50 != 0)),
    "logistic": (LogisticRegression(C=np.inf), X, SIDES & (LEVELS != 7)),
    "least squares": (LinearRegression(), X, COUNTS),
}


def reports(model, X, y):
    model.fit(X, y)
    robust = [{"cov_type": "HC3"}, {"cov_type": "cluster", "groups": GROUPS}]
    return [model.summary(), *(model.summary(X=X, y=y, **options) for options in robust)]


@pytest.mark.filterwarnings("ignore:.*separable")
@pytest.mark.parametrize("name", CASES)
def test_the_report_is_that_of_a_whole_factorisation(name, monkeypatch):
    model, X, y = CASES[name]
    found = reports(model, sparse.csr_array(X), y)
    monkeypatch.setattr("fastml._base.stats.levels.FEWEST_LEVELS", 10**6)
    for summary, expected in zip(found, reports(model, sparse.csr_array(X), y), strict=True):
        assert summary.statuses == expected.statuses
        assert summary.residual_df == expected.residual_df
        assert_allclose(summary.coefficients, expected.coefficients, 1e-6, 1e-8)
        assert_allclose(summary.standard_errors, expected.standard_errors, 1e-6)
        if name not in ("aliased", "empty reference"):  # their condition depends on which level is left out
            assert_allclose(summary.condition_number, expected.condition_number, 1e-6)


def test_against_statsmodels():
    summary = reports(*CASES["poisson"])[-1]
    expected = sm.GLM(COUNTS, sm.add_constant(X), sm.families.Poisson())
    expected = expected.fit(tol=1e-10, cov_type="cluster", cov_kwds={"groups": GROUPS})
    assert_allclose(summary.coefficients, expected.params, 1e-6, 1e-8)
    assert_allclose(summary.standard_errors, expected.bse, 1e-6)


def test_the_block_ends_where_two_columns_share_a_row():
    gram = X.T @ X
    assert diagonal_block(gram) == slice(1, COUNT)
    gram[3, 100] = gram[100, 3] = 1
    assert diagonal_block(gram) == slice(4, COUNT)
    gram[70, 100] = gram[100, 70] = 1
    assert diagonal_block(gram) is None
