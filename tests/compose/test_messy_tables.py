"""Gaps and identifiers mean the same in every library's table."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml import OneHotEncoder, OrdinalEncoder, SimpleImputer, StandardScaler, make_pipeline

FUEL = {"fuel": ["gas", None, "coal", "gas"], "age": [1.5, 2.5, None, 2.5]}
HUGE = 2**60
LIBRARIES = {
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame({name: pd.array(values) for name, values in columns.items()}),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
    "dictionaries": lambda columns: pa.table({name: pa.array(v).dictionary_encode() for name, v in columns.items()}),
}


@pytest.fixture(params=LIBRARIES)
def table(request):
    return LIBRARIES[request.param]


def test_an_imputer_fills_every_kind_of_gap(table):
    found = SimpleImputer(strategy="most_frequent", add_indicator=True).fit_transform(table(FUEL))
    assert found.tolist() == [["gas", 1.5, 0, 0], ["gas", 2.5, 1, 0], ["coal", 2.5, 0, 1], ["gas", 2.5, 0, 0]]


def test_an_imputer_of_numbers_fills_every_kind_of_gap(table):
    found = SimpleImputer(strategy="median").fit_transform(table({"age": FUEL["age"]}))
    assert_array_equal(found.ravel(), [1.5, 2.5, 2.5, 2.5])


def test_a_row_of_nothing_but_gaps_is_filled_before_it_is_encoded(table):
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder()).fit(table(FUEL))
    for row in (pd.DataFrame({"fuel": [None], "age": [None]}), pl.DataFrame({"fuel": [None], "age": [None]})):
        assert_array_equal(model.transform(row), [[1, 1]])
        assert model[0].transform(row).tolist() == [["gas", 2.5]]


@pytest.mark.parametrize("options", [{}, {"max_categories": 5}])
def test_an_encoder_knows_the_gaps_of_another_library(table, options):
    encoder = OneHotEncoder(sparse_output=False, **options).fit(table(FUEL))
    expected = np.hstack([np.eye(3)[[1, 2, 0, 1]], np.eye(3)[[0, 1, 2, 1]]])
    for other in LIBRARIES.values():
        assert_array_equal(encoder.transform(other(FUEL)), expected)
        assert_array_equal(encoder.transform(other(FUEL)[1:2]), expected[1:2])


def test_none_and_nan_stay_apart_if_the_fit_saw_both():
    X = np.array([["gas"], [None], [np.nan]], object)
    assert_array_equal(OneHotEncoder(sparse_output=False).fit(X).transform(X), np.eye(3))


@pytest.mark.parametrize("last", [HUGE + 3, None])
def test_huge_identifiers_stay_apart(table, last):
    X = table({"id": [HUGE + 1, HUGE + 2, last], "age": [0.5] * 3})
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore").fit(X)
    assert_array_equal(encoder.transform(X)[:, :-1], np.eye(3))
    assert_array_equal(encoder.transform(X[1:2]), [[0, 1, 0, 1]])


@pytest.mark.parametrize(
    ("imputer", "X"),
    [
        (SimpleImputer(), np.array([[5], [HUGE + 1]])),
        (SimpleImputer(strategy="constant", fill_value=0.3), np.array([[0], [np.nan]], np.float32)),
        ("passthrough", [[5.0], [HUGE + 1]]),
    ],
)
def test_a_category_that_the_fit_rounded_is_found_again(imputer, X):
    model = make_pipeline(imputer, OneHotEncoder(sparse_output=False, handle_unknown="ignore")).fit(X)
    assert_array_equal(model.transform(X), np.eye(2))


def test_dates_are_encoded_beside_numbers(table):
    X = table({"day": [date(2020, 1, 2), date(2020, 1, 1)], "age": [0.5, 1.5]})
    assert_array_equal(OrdinalEncoder().fit(X).transform(X), [[1, 0], [0, 1]])


def test_an_imputer_names_a_column_that_is_no_longer_numbers():
    imputer = SimpleImputer().fit(pd.DataFrame({"age": [1.0]}))
    with pytest.raises(ValueError, match="Column 'age' of X does not hold numbers"):
        imputer.transform(pd.DataFrame({"age": ["old"]}))


def test_a_wide_frame_of_interleaved_types_keeps_its_order():
    values = np.random.default_rng(0).integers(100, size=(9, 50))
    types = ["int8", "float64", "Int64", "float32", "category"] * 10
    frame = pd.DataFrame(values).astype(dict(enumerate(types)))
    assert_allclose(StandardScaler().fit_transform(frame), (values - values.mean(0)) / values.std(0), atol=1e-12)
