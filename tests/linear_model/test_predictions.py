"""The prediction path that all linear models share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastml

REGRESSORS = ["LinearRegression", "Ridge", "RidgeCV", "BayesianRidge", "Lasso", "ElasticNetCV"]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", REGRESSORS)
def test_float32_features_round_neither_a_float64_target_nor_the_fit(name, storage, rng):
    X = (1e7 + rng.integers(20, size=(200, 3))).astype(np.float32)
    y = 1.7e9 + (X - 1e7).astype(float) @ [0.7, -0.31, 0.13] + rng.normal(size=200) / 10
    expected = getattr(fastml, name)().fit(X.astype(float) - 1e7, y - 1.7e9).predict(X.astype(float) - 1e7)
    assert_allclose(getattr(fastml, name)().fit(storage(X), y).predict(storage(X)) - 1.7e9, expected, atol=1e-4)


@pytest.mark.parametrize("holder", [np.asarray, pd.Series, pd.DataFrame])
@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV"])
def test_predictions_are_float32_only_if_everything_is(name, holder, rng):
    X = (1e7 + rng.integers(20, size=(200, 3))).astype(np.float32)
    y = (X - 1e7) @ np.float32([0.7, -0.31, 0.13])
    single, double = (getattr(fastml, name)().fit(X, holder(y.astype(dtype))) for dtype in (np.float32, float))
    assert single.predict(X).dtype == np.float32
    assert single.predict(X.astype(float)).dtype == double.predict(X).dtype == np.float64
    assert_allclose(single.predict(X).ravel(), y, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_float32_scores_keep_their_digits_beside_an_offset(name, classes, rng):
    X = rng.integers(20, size=(150, 3)).astype(float)
    y = np.digitize(X[:, 0] + 5 * rng.normal(size=150), [7, 13][: classes - 1])
    expected, far = getattr(fastml, name)().fit(X, y).decision_function(X), (X + 1e7).astype(np.float32)
    scores = getattr(fastml, name)().fit(far, y).decision_function(far)
    assert scores.dtype == np.float32
    assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("columns", "targets"), [(3, 1), (19, 1), (19, 5)])
def test_a_bad_value_is_named_even_where_its_coefficient_is_zero(columns, targets, value, storage, rng):
    X = rng.normal(size=(70, columns))
    X[:, -1] = 0
    model = fastml.Ridge().fit(X, rng.normal(size=(70, targets)))
    X[66, -1] = value
    with pytest.raises(ValueError, match=f"row 66, column {columns - 1}"):
        model.predict(storage(X))


def test_coefficients_that_are_set_by_hand():
    model = fastml.LinearRegression().fit(np.eye(2), [0, 1])
    model.coef_, model.intercept_ = np.array([[1, 2], [3, 4]]).T, 10
    assert model.predict([[1, 1]]).tolist() == [[14, 16]]
    model.coef_ = np.ones(3)
    with pytest.raises(ValueError, match="must match"):
        model.predict([[1, 1]])


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("width", [12, 400])
def test_the_order_of_a_sparse_rows_entries_changes_nothing(width, repeats, rng):
    columns = np.concatenate([rng.permutation(width)[: width - 2] for _ in range(20)]) // (1 + repeats)
    X = sparse.csr_array((rng.normal(size=len(columns)), columns.copy(), np.arange(21) * (width - 2)), (20, width))
    y = rng.normal(size=20)
    expected = fastml.Ridge().fit(X.toarray(), y).predict(X.toarray())
    with fastml.config(backend="checked"):
        assert_allclose(fastml.Ridge().fit(X, y).predict(X), expected, atol=1e-8)
    assert (X.indices == columns).all()
