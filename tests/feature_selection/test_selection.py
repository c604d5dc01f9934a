import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest, SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_val_score

from fastml.feature_selection import StepwiseSelector, mutual_information


@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array, sparse.csc_matrix])
def test_information_is_the_contingency_tables(storage, rng):
    y, weights = rng.integers(3, size=400), rng.integers(3, size=400)
    codes = rng.poisson([0.1, 1, 40, 200, 0], (400, 5)) + np.outer(y, [0, 1, 5, 0, 0])
    X = storage(codes * [1, -0.25, 1, 1, 1])
    assert_allclose(mutual_information(X, y), [mutual_info_score(y, column) for column in codes.T], atol=1e-12)
    expected = [mutual_info_score(y.repeat(weights), column.repeat(weights)) for column in codes.T]
    assert_allclose(mutual_information(X, y, weights), expected, atol=1e-12)
    assert SelectKBest(mutual_information, k=1).fit(X[:, :2], y).get_support().tolist() == [False, True]


def test_measurements_are_refused(rng):
    with pytest.raises(ValueError, match=r"Column 1 has 100 or more.*bins"):
        mutual_information(np.column_stack([np.ones(100), rng.normal(size=100)]), np.arange(100) % 2)


@pytest.fixture
def table(rng):
    X = rng.normal(size=(120, 8)) + rng.normal(size=(120, 1))
    return X, X @ (rng.normal(size=8) * (np.arange(8) % 3 > 0)) + 2 * rng.normal(size=120) + 5


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "params",
    [{}, {"tol": 0.005}, {"n_features_to_select": 0.3, "scoring": "neg_mean_squared_error", "cv": TimeSeriesSplit(3)}],
)
def test_it_picks_what_the_sequential_selector_picks(params, intercept, direction, table):
    X, y = table
    ours, model = (
        StepwiseSelector(direction=direction, fit_intercept=intercept, **params),
        LinearRegression(fit_intercept=intercept),
    )
    assert_array_equal(
        ours.fit(X, y).support_, SequentialFeatureSelector(model, direction=direction, **params).fit(X, y).support_
    )
    assert_allclose(
        ours.scores_[-1], cross_val_score(model, ours.transform(X), y, cv=ours.cv, scoring=ours.scoring).mean()
    )


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_units_offsets_and_useless_columns_do_not_matter(direction, table):
    X, y = table
    expected = StepwiseSelector(3, direction=direction).fit(X, y)
    changed = np.column_stack([X * np.geomspace(1e-8, 1e8, 8) + 1.7e9 * (np.arange(8) == 5), np.ones(120), X[:, 1]])
    found = StepwiseSelector(3, direction=direction).fit(changed, 1e-6 * y)
    assert {1 if column == 9 else column for column in found.get_support(True)} == set(expected.get_support(True))
    assert_allclose(found.scores_[-1], expected.scores_[-1], atol=1e-7)


def test_rows_without_weight_add_no_categories(rng):
    X, y, present = rng.normal(size=(100, 1)), np.arange(100) % 2, np.arange(100) < 40
    X[present, 0] = y[present]
    for storage in (np.asarray, sparse.csr_array):
        assert_allclose(mutual_information(storage(X), y, present), np.log(2))


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("useless", [0, 2])
def test_tol_keeps_exactly_the_columns_that_are_worth_it(useless, direction, rng):
    X = rng.normal(size=(200, 4 + useless))
    y = X[:, :4].sum(axis=1) + rng.normal(0, 0.03, 200)
    selector = StepwiseSelector(tol=1e-3 if direction == "forward" else -1e-3, direction=direction)
    assert selector.fit(X, y).get_support(True).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("dominance", [1e4, 1e6, 1e9])
def test_a_column_that_explains_nearly_all_does_not_hide_the_next(dominance, storage, direction, rng):
    X = rng.normal(size=(100, 6)).astype(np.float32).astype(float)
    y = dominance * X[:, 2] + X[:, 4] + 0.5 * X[:, 5] + 0.1 * rng.normal(size=100)
    scoring = "neg_mean_squared_error"
    found = StepwiseSelector(2, direction=direction, scoring=scoring).fit(storage(X), y)
    assert found.get_support(True).tolist() == [2, 4]
    assert_allclose(
        found.scores_[-1], cross_val_score(LinearRegression(), X[:, [2, 4]], y, scoring=scoring).mean(), 1e-5
    )


@pytest.mark.parametrize("cv", [4, np.int64(4), GroupKFold(4)], ids=repr)
def test_groups_stay_in_one_fold(cv, table):
    (X, y), groups = table, np.arange(120) % 8
    found = StepwiseSelector(2, cv=cv).fit(X, y, groups)
    expected = cross_val_score(LinearRegression(), found.transform(X), y, groups=groups, cv=GroupKFold(4))
    assert_allclose(found.scores_[-1], expected.mean())


def test_a_fold_with_a_constant_target_is_left_out(table):
    X, y = table
    y[:24] = 0
    found = StepwiseSelector(2).fit(X, y)
    assert_allclose(found.scores_[-1], cross_val_score(LinearRegression(), found.transform(X), y)[1:].mean())
    with pytest.raises(ValueError, match="constant in every test fold"):
        StepwiseSelector(2).fit(X, np.arange(120) // 24)


def test_squares_that_underflow_are_refused(table):
    X, y = table
    for given in [(X, 1e-170 * y), (X * np.where(np.arange(8) == 1, 1e-170, 1), y)]:
        with pytest.raises(ValueError, match="too small"):
            StepwiseSelector().fit(*given)
