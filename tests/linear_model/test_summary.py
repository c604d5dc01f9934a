import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from fastml import LinearRegression, LogisticRegression, PoissonRegressor

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def assert_like(summary, expected, rtol):
    assert_allclose(summary.coefficients, np.ravel(expected.params, "F"), rtol=rtol)
    assert_allclose(summary.standard_errors, np.ravel(expected.bse, "F"), rtol=rtol)
    assert_allclose(summary.p_values, np.ravel(expected.pvalues, "F"), atol=rtol)
    assert_allclose(summary.intervals, np.reshape(expected.conf_int(), (-1, 2)), atol=rtol)
    assert_allclose([summary.log_likelihood, summary.aic], [expected.llf, expected.aic], rtol=rtol)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_agrees_with_statsmodels(intercept, storage, rng):
    X, Y, weights = rng.normal(size=(60, 3)) * [1, 100, 0.1] + 5, rng.normal(size=(60, 2)), rng.integers(3, size=60)
    model = pickle.loads(pickle.dumps(LinearRegression(fit_intercept=intercept).fit(storage(X), Y, weights)))
    X, y = X.repeat(weights, axis=0), Y[:, 1].repeat(weights)
    summary, expected = model.summary(target=1), sm.OLS(y, sm.add_constant(X) if intercept else X).fit()
    assert_like(summary, expected, 1e-9)
    figures = [expected.ssr, expected.df_resid, expected.condition_number]
    assert_allclose([summary.deviance, summary.residual_df, summary.condition_number], figures)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_standard_deviations(name, data_folder):
    entry = json.loads((data_folder / "nist/linear/expected.json").read_text())[name]
    table = np.loadtxt(data_folder / f"nist/linear/{name}.dat", skiprows=60)
    certified = np.array(entry["certified_sd"], float)
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified) + 1 - entry["intercept"])
    found = LinearRegression(fit_intercept=entry["intercept"]).fit(X, table[:, 0]).summary().standard_errors
    assert_allclose(found, certified, rtol=1e-6 if name == "Filip" else 1e-9, atol=0 if certified.any() else 1e-13)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_agrees_with_statsmodels(classes, intercept, rng):
    X = rng.normal(size=(500, 3)) + 1
    y = (X[:, :classes] + rng.gumbel(size=(500, classes))).argmax(axis=1)
    summary = LogisticRegression(C=np.inf, fit_intercept=intercept).fit(X, y).summary()
    expected = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(X) if intercept else X).fit(disp=False)
    assert_like(summary, expected, 1e-6)
    assert summary.names[-1] == ("x2" if classes == 2 else "2: x2")


def test_column_names_stay_text(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 2)), columns=["<script>alert(1)</script>", "größe & $x$"])
    summary = LinearRegression().fit(frame, rng.normal(size=30)).summary()
    assert [line.split("  ")[0] for line in str(summary).splitlines()[2:5]] == ["intercept", *frame.columns]
    assert "<td>&lt;script&gt;alert(1)&lt;/script&gt;</td>" in summary._repr_html_()
    assert "<script>" not in summary._repr_html_()


@pytest.mark.parametrize(
    ("model", "columns", "weight", "message"),
    [
        (LogisticRegression(), [0, 1], 1, "penalty"),
        (PoissonRegressor(), [0, 1], 1, "penalty"),
        (LinearRegression(fit_intercept=False), [0, 0], 1, "linearly dependent"),
        (LogisticRegression(C=np.inf, fit_intercept=False), [0, 0], 1, "linearly dependent"),
        (LinearRegression(positive=True), [0, 1], 1, "positive"),
        (LinearRegression(solver="cg"), [0, 1], 1, "iterative"),
        (LinearRegression(), [0, 1], 1 / 50, "repeated rows"),
    ],
)
def test_a_summary_that_would_mislead_is_refused(model, columns, weight, message, rng):
    model.fit(rng.normal(size=(50, 2))[:, columns], np.arange(50) % 2, weight)
    with pytest.raises(ValueError, match=message):
        model.summary()
