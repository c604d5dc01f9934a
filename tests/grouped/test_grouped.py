"""Ids, frames, any estimator, and what becomes of groups without a model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml import GroupedEstimator

CODES = np.array([2, 0, 1] * 8)
X = np.column_stack([np.arange(24.0), np.arange(24) ** 2 % 7])
Y = (CODES + 1) * X[:, 0] - X[:, 1] + 10 * CODES
NAMES = np.array(["east", "north", "west"])[CODES]
FRAME = {"a": X[:, 0], "shop": NAMES, "b": X[:, 1], "sales": Y}
BOTH = pytest.mark.parametrize("estimator", [fastml.LinearRegression(), LinearRegression()], ids=["batch", "alone"])
IDS = {
    "integers": CODES * 1000 - 7,
    "floats": CODES / 3,
    "strings": NAMES,
    "list": NAMES.tolist(),
    "huge integers": [2**63 + code - 1 for code in CODES.tolist()],
    "tuples": [("shop", code) for code in CODES],
    "mixed": [[1, "1", frozenset([1])][code] for code in CODES],
    "dates": np.datetime64("2020-01-01", "ns") + CODES,
    "zoned dates": pd.Series(pd.to_datetime(CODES, unit="D", utc=True)),
    "categorical": pd.Series(pd.Categorical(NAMES, ["west", "unused", "north", "east"]), index=np.arange(24)[::-1]),
    "two keys": pd.MultiIndex.from_arrays([NAMES, CODES]),
    "polars": pl.Series(NAMES),
    "arrow": pa.array(NAMES),
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_of_any_type(kind):
    model = GroupedEstimator(fastml.LinearRegression()).fit(X, Y, groups=IDS[kind])
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict(X, groups=IDS[kind]), Y, atol=1e-9)
    assert_allclose(model.predict(X[4:6], groups=IDS[kind][4:6]), Y[4:6], atol=1e-9)
    assert_allclose(sorted(model.estimator_for(group).coef_[0] for group in model.groups_), [1, 2, 3])
    assert model.coef_table().shape == (3, 3)


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [(CODES, CODES + 0.0), (NAMES, pl.Series(NAMES)), (IDS["dates"], pd.Series(IDS["dates"]).tolist())],
)
def test_equal_ids_match_in_another_container(fitted, asked):
    assert_allclose(GroupedEstimator(fastml.LinearRegression()).fit(X, Y, fitted).predict(X, asked), Y, atol=1e-9)


@BOTH
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_columns_by_name(estimator, library):
    frame = library(FRAME)
    model = GroupedEstimator(estimator).fit(frame, "sales", groups="shop")
    for groups in (None, "shop", NAMES):
        assert_allclose(model.predict(frame, groups), Y, atol=1e-9)
    assert model.score(frame, "sales") == pytest.approx(1)
    table = model.coef_table()
    assert (table.index.name, list(table.index), list(table)) == ("shop", sorted(set(NAMES)), ["intercept", "a", "b"])
    assert_allclose(table, [[0, 1, -1], [10, 2, -1], [20, 3, -1]], atol=1e-9)
    assert_allclose(model.estimator_for("east").predict(frame[["a", "b"]]), X @ [1, -1], atol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "shop"]])


def test_a_search_finds_the_ids_by_their_column():
    model = GroupedEstimator(fastml.Ridge(), by="shop")
    search = fastml.model_selection.GridSearchCV(model, {"estimator__alpha": [1e3, 1e-9]}, cv=2)
    search.fit(pd.DataFrame(FRAME).drop(columns="sales"), Y)
    assert search.best_params_ == {"estimator__alpha": 1e-9}
    assert search.best_score_ == pytest.approx(1)


@BOTH
def test_an_unseen_group_is_an_error_or_a_gap(estimator):
    model = GroupedEstimator(estimator).fit(X, Y, NAMES)
    with pytest.raises(ValueError, match="no model for the unseen group 'south'"):
        model.predict(X[:3], ["south", "east", "north"])
    with pytest.raises(ValueError, match="unseen group 5"):
        model.estimator_for(5)
    model.set_params(handle_unknown="nan")
    assert_allclose(model.predict(X[:3], ["south", "east", "north"]), [np.nan, Y[1], Y[2]], atol=1e-9)
    assert np.isnan(model.predict(X[:2], ["south", "south"])).all()


@pytest.mark.parametrize("estimator", [fastml.LogisticRegression(), LogisticRegression(tol=1e-10, max_iter=1000)])
def test_groups_with_different_classes(estimator):
    labels = np.where(CODES == 0, "a", np.array(["b", "c", "a"])[np.arange(24) // 3 % (CODES + 1)])
    with pytest.warns(FitFailedWarning, match=r"For group 'east': (Value|Unsupported)Error: .* class"):
        model = GroupedEstimator(estimator, handle_unknown="nan").fit(X, labels, NAMES)
    probabilities = model.predict_proba(X, NAMES)
    assert np.isnan(probabilities[CODES == 0]).all()
    assert (probabilities[CODES == 1, 0] == 0).all()
    for code in (1, 2):
        alone = clone(estimator).fit(X[code == CODES], labels[code == CODES])
        assert_allclose(probabilities[code == CODES, 2 - code :], alone.predict_proba(X[code == CODES]), atol=1e-7)
        assert_array_equal(model.predict(X, NAMES)[code == CODES], alone.predict(X[code == CODES]))
    assert model.predict(X, NAMES)[1] is None
    assert_array_equal(model.decision_function(X, NAMES)[CODES > 0].argmax(1), probabilities[CODES > 0].argmax(1))
    assert model.coef_table().loc["north"].isna().all(axis=1).tolist() == [True, False, False]
    with pytest.raises(ValueError, match="group 'east', whose fit failed"):
        model.set_params(handle_unknown="error").predict(X, NAMES)


def test_transformers():
    scaled = GroupedEstimator(fastml.StandardScaler()).fit_transform(X, groups=NAMES)
    assert_allclose(scaled, pd.DataFrame(X).groupby(NAMES).transform(lambda one: (one - one.mean()) / one.std(ddof=0)))
    model = GroupedEstimator(fastml.OneHotEncoder()).fit(X[:, :1], groups=NAMES)
    assert_array_equal(model.transform(X[:, :1], NAMES).toarray(), np.eye(8).repeat(3, axis=0))
    assert not hasattr(model, "predict")
    assert not hasattr(model, "coef_")


def test_a_pipeline_for_each_group():
    steps = fastml.make_pipeline(fastml.StandardScaler(), fastml.LinearRegression())
    assert_allclose(GroupedEstimator(steps).fit(X, Y, NAMES).predict(X, NAMES), Y, atol=1e-9)
    assert not hasattr(steps[-1], "coef_")


def test_an_offset_follows_its_rows():
    frame = pd.DataFrame(
        {"x": [0, 0, 1, 1], "claims": [2, 6, 1, 1], "years": np.log([4, 2, 10, 1]), "id": [7, 8, 7, 8]}
    )
    model = GroupedEstimator(fastml.PoissonRegressor(alpha=0)).fit(frame, "claims", "id", offset="years")
    assert_allclose(model.predict(frame, offset="years"), frame["claims"], rtol=1e-6)
    assert_allclose(model.predict(frame[["x", "id"]]), [0.5, 3, 0.1, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (None, "needs groups="),
        (CODES[1:], "23 ids for 24 rows"),
        (np.column_stack([CODES, CODES]), "make each id a tuple"),
        (np.where(CODES == 1, np.nan, CODES), "missing ids, first at row 2"),
        ("shop", "X must be a data frame"),
        (3, "one id for each row"),
    ],
)
def test_bad_groups_leave_the_model_as_it_was(groups, message):
    model = GroupedEstimator(fastml.LinearRegression())
    with pytest.raises(NotFittedError):
        model.predict(X, NAMES)
    model.fit(X, Y, NAMES)
    with pytest.raises(ValueError, match=message):
        model.fit(X, -Y, groups)
    assert_allclose(model.predict(X, NAMES), Y, atol=1e-9)


@BOTH
def test_if_no_group_can_be_fitted_it_is_an_error(estimator):
    with pytest.raises(ValueError, match="NaN"):
        GroupedEstimator(estimator).fit(X * np.nan, Y, NAMES)


def test_a_model_from_a_batch_says_what_it_lacks():
    model = GroupedEstimator(fastml.LinearRegression()).fit(X, Y, NAMES).estimator_for("west")
    with pytest.raises(ValueError, match="fitted in a batch"):
        pickle.loads(pickle.dumps(model)).summary()
    assert not hasattr(model, "singular_")


class OneGroup(GroupedEstimator):
    """scikit-learn's checks pass no groups."""

    def _split(self, X, groups, column, y, params):
        samples, _ = super()._split(X, [], None, y, params)
        return samples, np.zeros(samples.n)


@parametrize_with_checks([OneGroup(fastml.Ridge()), OneGroup(fastml.LogisticRegression())])
def test_protocol(estimator, check):
    check(estimator)


def test_the_table_of_pipelines_names_the_levels_that_all_groups_share():
    frame = pd.DataFrame({"fuel": ["gas", "oil"] * 12})
    steps = fastml.make_pipeline(fastml.OneHotEncoder(drop="first"), fastml.LinearRegression())
    assert list(GroupedEstimator(steps).fit(frame, Y, NAMES).coef_table()) == ["intercept", "fuel_oil"]
    frame.loc[(NAMES == "east") & (frame["fuel"] == "oil"), "fuel"] = "wood"
    assert list(GroupedEstimator(steps).fit(frame, Y, NAMES).coef_table()) == ["intercept", "x0"]
