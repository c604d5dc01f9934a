import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import impute

from fastml.impute import SimpleImputer
from tests.mixed_tables import assert_acts_as, mixed, numbers

HOLDERS = {
    "array": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: np.nan_to_num(X).astype(int),
    "frame": lambda X: pd.DataFrame(X, columns=list("abcd")).assign(e=np.arange(len(X))),
    "sparse": sparse.csc_array,
}


def compare(options, *tables):
    assert_acts_as(SimpleImputer(**options), impute.SimpleImputer(**options), *tables)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_numbers_are_scikit_learns(strategy, hold):
    X = numbers(0)
    X[:, 1] = np.nan_to_num(X[:, 1])
    for options in ({}, {"add_indicator": True, "fill_value": 3}, {"missing_values": 0}):
        compare({"strategy": strategy} | options, hold(X), hold(numbers(1)))
    X[:, 2] = np.nan
    for keep in (False, True):
        compare({"strategy": strategy, "keep_empty_features": keep}, hold(X))


@pytest.mark.parametrize("columns", [["fuel", "region", "use"], ["fuel", "age"]])
@pytest.mark.parametrize("strategy", ["mean", "most_frequent", "constant"])
def test_strings_are_scikit_learns(strategy, columns):
    for indicator in (False, True):
        compare({"strategy": strategy, "add_indicator": indicator}, mixed(0)[columns], mixed(1, unseen=True)[columns])


@pytest.mark.parametrize("missing", [np.nan, 5.0])
def test_input_is_never_changed(missing):
    X = numbers(0, gaps=0).round()
    X[0] = missing
    before = X.copy()
    SimpleImputer(missing_values=missing, copy=False).fit_transform(X)
    assert_array_equal(X, before)


def test_a_string_column_is_named():
    with pytest.raises(ValueError, match="'fuel'"):
        SimpleImputer().fit(mixed(0)[["age", "fuel"]])


@pytest.mark.parametrize("hold", [sparse.csr_matrix, sparse.csc_array, np.ndarray.tolist, lambda X: X.astype(object)])
def test_a_fit_to_an_array_fills_other_containers(hold):
    X = numbers(0) * (numbers(1, gaps=0) > 5)
    assert_acts_as(SimpleImputer(), impute.SimpleImputer(), X, hold(X), hold(X[:, :3]))


@pytest.mark.parametrize(("low", "high"), [("a", "b"), (1, 2), (2**60, 2**60 + 1)])
def test_none_in_lists_is_a_gap(low, high):
    rows = [[low, None], [None, 5.0], [high, 5.0], [None, 7.0], [low, None]]
    model = SimpleImputer(strategy="most_frequent", add_indicator=True)
    expected = [[low, 5, 0, 1], [low, 5, 1, 0], [high, 5, 0, 0], [low, 7, 1, 0], [low, 5, 0, 1]]
    assert model.fit_transform(rows).tolist() == expected
    assert model.transform([[None, None]]).tolist() == [[low, 5, 1, 1]]
    assert SimpleImputer(strategy="constant", fill_value=high).fit_transform(rows)[1].tolist() == [high, 5]


def test_none_is_filled_beside_a_column_that_is_dropped():
    rows = np.array([[None, "a"], [None, None], [None, "a"]], object)
    with pytest.warns(UserWarning, match="without any observed values"):
        filled = SimpleImputer(strategy="most_frequent", add_indicator=True).fit_transform(rows)
    assert filled.tolist() == [["a", 1, 0], ["a", 1, 1], ["a", 1, 0]]
