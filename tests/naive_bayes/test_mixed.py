"""MixedNB, against scikit-learn's three models put together by hand."""

import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import naive_bayes

from fastml import GaussianNB, GridSearchCV, MixedNB

KINDS = ["numeric", "categorical", "numeric", "boolean", "categorical"]


@pytest.fixture
def people(rng):
    n = 300
    y = rng.integers(3, size=n)
    X = pd.DataFrame({
        "height": rng.normal(y, 1 + y),
        "town": np.array(list("vwxyz"))[y + rng.integers(3, size=n)],
        "age": rng.poisson(30 + 3 * y),
        "owner": rng.random(n) < 0.2 + 0.3 * y,
        "size": pd.Categorical(np.array(["small", "large"])[(rng.random(n) < y / 2) * 1], ["small", "odd", "large"]),
    })  # fmt: skip
    return X, y


@pytest.fixture
def gappy(people, rng):
    X, y = people
    return X.astype({"age": "Int64", "owner": "boolean"}).mask(rng.random(X.shape) < [0.2, 0.2, 0, 0.2, 0.2]), y


def by_hand(X, y, test, weights=None, alpha=1.0):
    """One of scikit-learn's models for each column, on the rows that have it."""
    weights = np.ones(len(y)) if weights is None else weights
    joint = np.tile(np.log(np.bincount(y, weights) / weights.sum()), (len(test), 1))
    for name, column in X.items():
        rows = column.notna().to_numpy()
        if column.dtype.kind in "biuf":
            is_boolean = column.dtype.kind == "b"
            model = naive_bayes.BernoulliNB(alpha=alpha) if is_boolean else naive_bayes.GaussianNB()
            known = test[name].notna().to_numpy()
            values = [part.to_numpy(float)[:, None] for part in (column[rows], test[name][known])]
        else:
            model = naive_bayes.CategoricalNB(alpha=alpha)
            levels = pd.Index(list(column[rows].unique()))
            known = test[name].isin(levels).to_numpy()
            values = [levels.get_indexer(part)[:, None] for part in (column[rows], test[name][known])]
        model.fit(values[0], y[rows], weights[rows])
        joint[known] += model.predict_joint_log_proba(values[1]) - np.log(model.class_count_ / weights[rows].sum())
    return joint


@pytest.mark.parametrize("table", ["people", "gappy"])
def test_it_is_the_product_of_a_model_for_each_column(table, request, rng):
    X, y = request.getfixturevalue(table)
    weights = 0.1 + rng.random(len(y))
    test = X.assign(town=X.town.replace("w", "unseen"))
    model = MixedNB(alpha=0.5).fit(X, y, weights)
    assert model.kinds_.tolist() == KINDS
    assert [levels.tolist() for levels in model.categories_] == [list("vwxyz"), [False, True], ["large", "small"]]
    assert_allclose(model.predict_joint_log_proba(test), by_hand(X, y, test, weights, 0.5), rtol=1e-7)


def test_the_census(data_folder):
    train, test = (
        pd.read_csv(data_folder / "real" / name, header=None, skipinitialspace=True, na_values="?", comment="|")
        for name in ("adult.data.gz", "adult.test.gz")
    )
    y, y_test = (part.pop(14).str.startswith(">").to_numpy(int) for part in (train, test))
    model = MixedNB().fit(train, y)
    assert_allclose(model.predict_joint_log_proba(test), by_hand(train, y, test), rtol=1e-6)
    assert model.score(test, y_test) > 0.82


HOLDERS = {
    "polars": pl.from_pandas,
    "enum": lambda X: pl.from_pandas(X).with_columns(pl.col("town").cast(pl.Enum(list("zyxwvu")))),
    "arrow": lambda X: pa.Table.from_pandas(X),
    "arrow dtypes": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_library_may_hold_the_table(holder, gappy):
    X, y = gappy
    other = HOLDERS[holder](X)
    expected = MixedNB().fit(X, y).predict_proba(X)
    model = MixedNB().fit(other, y)
    assert model.kinds_.tolist() == KINDS
    assert_allclose(model.predict_proba(X), expected)
    assert_allclose(model.predict_proba(other), expected)
    assert_allclose(np.vstack([model.predict_proba(other[row : row + 1]) for row in range(8)]), expected[:8])


def test_lists_keep_the_types_of_their_cells(gappy):
    X, y = gappy
    rows = X.to_numpy(object).tolist()
    assert_allclose(MixedNB().fit(rows, y).predict_proba(rows), MixedNB().fit(X, y).predict_proba(X))


def test_bins_and_members_of_an_enum_are_levels(people):
    X, y = people
    ages = enum.IntEnum("Ages", ["young", "old"])
    X = pd.DataFrame({"bin": pd.cut(X.height, 4), "age": pd.Series(map(ages, 1 + (X.age > 33)), dtype=object)})
    model = pickle.loads(pickle.dumps(MixedNB().fit(X, y)))
    assert_allclose(model.predict_joint_log_proba(X), by_hand(X, y, X))


@pytest.mark.parametrize("key", ["age", 2, -3])
def test_kinds_override_the_dtypes(key, people):
    X, y = people
    recast = X.astype({"owner": int, "height": str})
    model = MixedNB(kinds={key: "categorical", "owner": "boolean", "height": "numeric"}).fit(recast, y)
    text = X.astype({"age": str})
    assert_allclose(model.predict_joint_log_proba(recast), by_hand(text, y, text), rtol=1e-7)
    assert_allclose(model.predict_proba(recast.astype({"age": float})), model.predict_proba(recast))


def test_weights_are_repeated_rows(gappy, rng):
    X, y = gappy
    weights = rng.integers(4, size=len(y)) * (X.town != "v").to_numpy()
    rows = np.arange(len(y)).repeat(weights)
    repeated = MixedNB().fit(X.iloc[rows], y[rows])
    assert_allclose(MixedNB().fit(X, y, weights).predict_proba(X), repeated.predict_proba(X))


def test_a_stream_that_brings_new_levels_and_classes_equals_one_fit(gappy):
    X, y = gappy
    model = MixedNB()
    for rows in np.split(y.argsort(), [1, 5, 150]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X.iloc[rows], y[rows], [0, 1, 2])))
        assert model.predict(X).max() <= y[rows].max()
    assert_allclose(model.predict_joint_log_proba(X), MixedNB().fit(X, y).predict_joint_log_proba(X))
    with pytest.raises(ValueError, match="'town' of X has categories like 1"):
        model.partial_fit(X.assign(town=1), y)


def test_units_offsets_constants_and_empty_columns_change_nothing(gappy):
    X, y = gappy
    odd = X.assign(height=X.height * 1e-60, age=X.age + 10**9, same=0.1, empty=np.nan, nothing=None)
    odd.loc[::2, "same"] = np.nan
    found = MixedNB().fit(odd, y).predict_proba(odd.assign(same=7.0, empty=1.0, nothing="new"))
    assert_allclose(found, MixedNB().fit(X, y).predict_proba(X), atol=1e-6)


def test_a_class_with_only_gaps_gets_the_column_of_all_classes():
    X = [[1.0, "a"], [3.0, "a"], [5.0, "b"], [7.0, "b"], [None, None]]
    model = MixedNB(alpha=0).fit(X, [0, 0, 1, 1, 2])
    joint = np.exp(model.predict_joint_log_proba([[2.0, "a"], [None, None]]))
    expected = [0.4 * stats.norm.pdf(0), 0, 0.2 * 0.5 * stats.norm.pdf(2, 4, 5**0.5)]
    assert_allclose(joint, [expected, [0.4, 0.4, 0.2]], atol=1e-8)


@pytest.mark.parametrize("var_smoothing", [None, 0.1])
def test_on_numbers_it_is_gaussian_naive_bayes(var_smoothing, people):
    X, y = people
    X = np.column_stack([X.height, X.age * (y > 0)])
    ours, theirs = (kind(var_smoothing=var_smoothing).fit(X, y) for kind in (MixedNB, GaussianNB))
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X))


def test_a_search_and_a_named_target(gappy):
    X, y = gappy
    grid = {"alpha": [1, 100], "kinds": [None, {"age": "categorical"}]}
    folds = [(np.arange(200), np.arange(200, 300))]
    found = GridSearchCV(MixedNB(), grid, cv=folds).fit(X, y).cv_results_
    expected = [MixedNB(**params).fit(X[:200], y[:200]).score(X[200:], y[200:]) for params in found["params"]]
    assert_allclose(found["mean_test_score"], expected)
    whole = X.assign(label=y)
    assert_array_equal(MixedNB().fit(whole, "label").predict(whole), MixedNB().fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"height": np.inf}, "infinity, first at row 0 of column 'height'"),
        ({"height": pd.Timestamp("2020-01-01")}, "'height' of X holds dates"),
        ({"town": pd.Timestamp("2020-01-01")}, "'town' of X holds dates"),
        ({"town": ["a", 1] * 150}, "'town' of X holds int, str"),
        ({"age": "old"}, "'age' of X does not hold numbers"),
        ({"owner": "yes"}, "'owner' of X is boolean, but holds 'yes'"),
    ],
)
def test_a_bad_column_is_named(change, cause, people):
    X, y = people
    model = MixedNB(kinds={"age": "numeric", "owner": "boolean"}).fit(X, y)
    for call in (model.predict, lambda bad: model.fit(bad, y)):
        with pytest.raises(ValueError, match=cause):
            call(X.assign(**change))


def test_bad_requests_are_named(people):
    X, y = people
    with pytest.raises(ValueError, match="kinds has the key 'twon'"):
        MixedNB(kinds={"twon": "categorical"}).fit(X, y)
    with pytest.raises(ValueError, match="kinds must be"):
        MixedNB(kinds={"town": "text"}).fit(X, y)
    with pytest.raises(ValueError, match="no sparse matrix"):
        MixedNB().fit(sparse.eye_array(2), [0, 1])
    with pytest.raises(ValueError, match="'town' of X has categories like 3, but the model's are like 'v'"):
        MixedNB().fit(X, y).predict(X.assign(town=3))
    with pytest.raises(ValueError, match="had only gaps at first"):
        MixedNB().partial_fit([[None]], [0], [0, 1]).partial_fit([[1.5]], [1])
    with pytest.raises(ValueError, match="'pair' of X holds several values"):
        MixedNB().fit(pl.DataFrame({"pair": [{"a": 1, "b": 2}] * 2}), [0, 1])
