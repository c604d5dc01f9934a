"""Frames are read where they lie, and what is not numbers is refused by name."""

import tracemalloc
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

import fastml
from fastml._base.input import casting
from fastml._base.input.features import as_matrix
from fastml._base.input.frames import read_column

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3)).round(2)
Y = X @ [1, 2, 3] + RANDOM.normal(size=40)
COLUMNS = dict(zip("abc", X.T, strict=True))
libraries = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture(params=[0, casting.SMALL], ids=["large", "small"])
def any_size(request, monkeypatch):
    monkeypatch.setattr(casting, "SMALL", request.param)


@pytest.fixture(scope="module")
def counts():
    return np.random.default_rng(1).integers(5, size=(60, 50_000))


@pytest.mark.parametrize(
    "name", ["LinearRegression", "Ridge", "PCA", "GaussianNB", "MultinomialNB", "LinearDiscriminantAnalysis"]
)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table, None])
def test_a_fit_allocates_under_a_quarter_of_the_frame(counts, name, library):
    columns = {f"x{at}": column.astype(float) if at % 3 else column for at, column in enumerate(counts)}
    frame = library(columns) if library else counts.T
    tracemalloc.start()
    getattr(fastml, name)().fit(frame, counts[0] % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.nbytes / 4


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", ">i4"])
def test_arrays_of_every_type_and_order(counts, dtype):
    values = (counts[:37, :2001].T - 2 * (np.dtype(dtype).kind in "if")).astype(dtype)
    for form in (values, np.ascontiguousarray(values), values[::-1, ::-1], np.ascontiguousarray(values)[:, 1:]):
        found = as_matrix(form)
        assert found.flags.c_contiguous
        assert found.dtype == (np.float32 if dtype == "f4" else np.float64)
        assert_array_equal(found, form)


@pytest.mark.parametrize(
    "values", [[1, None, 3], [1.5, None, 3.0], [True, None, False], ["é", None, ""], ["a", "b", "a"]], ids=str
)
def test_columns_keep_their_values_and_gaps(values):
    values = values * 100
    arrow = pa.array([values[0]] * 3 + values)[3:]
    chunked = pa.chunked_array([arrow[:101], arrow[:0], arrow[101:]])
    nullable = pd.Series(pd.array(values))
    forms = arrow, chunked, chunked.dictionary_encode(), pl.Series(values), pl.from_arrow(chunked, rechunk=False)
    for form in (*forms, nullable, nullable.astype("category"), pd.Series(pd.arrays.ArrowExtensionArray(chunked))):
        column = read_column(form)
        assert column.n_rows == len(values)
        assert [None if pd.isna(value) else value for value in column.to_numpy()] == values


@libraries
@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("name", ["GaussianNB", "LinearDiscriminantAnalysis", "BernoulliNB", "LogisticRegression"])
def test_a_gap_is_refused_with_its_place(library, name):
    gappy = library(COLUMNS | {"b": [None if row == 33 else 1 for row in range(40)]})
    model = getattr(fastml, name)().fit(library(COLUMNS), Y > 0)
    for method in (model.predict, model.predict_proba, lambda frame: model.fit(frame, Y > 0)):
        with pytest.raises(ValueError, match="NaN, first at row 33, column 1"):
            method(gappy)


def test_a_gap_far_down_keeps_its_row(counts):
    values = counts.T.astype(float)
    values[41_234, 17] = np.inf
    with pytest.raises(ValueError, match="infinity, first at row 41234, column 17"):
        fastml.PCA().fit(values)


@libraries
def test_strings_are_refused_by_name(library):
    with pytest.raises(ValueError, match=r"Column 'fuel' of X does not hold numbers.*'diesel'.*OneHotEncoder"):
        fastml.Ridge().fit(library(COLUMNS | {"fuel": ["diesel"] * 40}), Y)


def test_other_things_are_refused_by_name():
    for band in (pd.cut(Y, 3), pd.interval_range(0, 40)):
        with pytest.raises(ValueError, match=r"Column 'band' of X does not hold numbers.*Interval"):
            fastml.Ridge().fit(pd.DataFrame(COLUMNS | {"band": band}), Y)
    for library in (pd.DataFrame, pl.DataFrame, pa.table):
        with pytest.raises(ValueError, match="Column 'pair' of X"):
            fastml.Ridge().fit(library(COLUMNS | {"pair": [[1, 2]] * 40}), Y)
    with pytest.raises(ValueError, match="Column 1 of X does not hold numbers"):
        fastml.Ridge().fit(np.array([[1, "diesel"]] * 40, object), Y)


@libraries
def test_other_columns_are_refused_by_name(library):
    model = fastml.Ridge().fit(library(COLUMNS), Y)
    with pytest.raises(ValueError, match=r"now missing:\n- b\nAdd or rename.*feature_names_in_"):
        model.predict(library({name: COLUMNS[name] for name in "ac"}))
    with pytest.raises(ValueError, match=r"Column 1 is 'c', but was 'b'.\nSelect.*feature_names_in_"):
        model.predict(library({name: COLUMNS[name] for name in "acb"}))


@pytest.mark.usefixtures("any_size")
def test_unusual_numbers():
    decimals = [Decimal(f"{value:.2f}") for value in X[:, 0]]
    for library in (pd.DataFrame, pl.DataFrame, pa.table):
        assert_allclose(as_matrix(library(COLUMNS | {"a": decimals})), X, rtol=1e-15)
    assert_array_equal(as_matrix(pl.DataFrame({"a": pl.Series([2**100, -1], dtype=pl.Int128)})), [[2.0**100], [-1]])
    assert_array_equal(as_matrix(pd.DataFrame(COLUMNS | {"a": pd.Categorical(X[:, 0])})), X)


@pytest.mark.usefixtures("any_size")
def test_sparse_columns():
    frame = pd.DataFrame(COLUMNS)
    assert_array_equal(as_matrix(frame.astype({"b": pd.SparseDtype(float, 0)})), X)
    assert_array_equal(as_matrix(frame.astype(pd.SparseDtype(float, X[0, 0]))), X)
    assert sparse.issparse(as_matrix(frame.astype(pd.SparseDtype(float, 0))))


def test_a_lazy_polars_frame_is_refused():
    lazy = pl.LazyFrame(COLUMNS)
    model = fastml.Ridge().fit(X, Y)
    for call in (model.predict, lambda frame: model.fit(frame, "a"), lambda frame: fastml.SVR().fit(frame, Y)):
        with pytest.raises(TypeError, match=r"LazyFrame.*X\.collect\(\)"):
            call(lazy)


def test_an_xarray_on_dask():
    lazy = xr.DataArray(da.from_array(X, (15, 3)))
    model = fastml.Ridge().fit(lazy, xr.DataArray(da.from_array(Y, 15)))
    assert_allclose(model.predict(lazy).compute(), fastml.Ridge().fit(X, Y).predict(X))


@pytest.mark.parametrize("classes", [2, 3, 11])
@pytest.mark.parametrize("scale", [1, 300])
def test_fused_probabilities_and_labels(classes, scale):
    model = fastml.LogisticRegression().fit(X, np.arange(40) % classes)
    rows = scale * np.random.default_rng(2).normal(size=(301, 3))
    scores = rows @ model.coef_.T + model.intercept_
    expected = expit(np.hstack([-scores, scores])) if classes == 2 else softmax(scores, axis=1)
    assert_allclose(model.predict_proba(rows), expected, rtol=1e-11, atol=1e-300)
    assert_array_equal(model.predict(rows), expected.argmax(axis=1))


@libraries
def test_a_target_by_name(library):
    frame = library(COLUMNS | {"price": Y})
    assert_allclose(fastml.Ridge().fit(frame, "price").predict(frame), fastml.Ridge().fit(X, Y).predict(X))


@pytest.mark.parametrize("d", [16, 19])
def test_one_output_is_summed_across_chunks_and_types(d):
    random = np.random.default_rng(d)
    X = random.integers(-9, 9, (4501, d)).astype(float)
    types = [np.float64, np.int16, np.float32]
    columns = {f"x{j}": pa.chunked_array(np.split(X[:, j].astype(types[j % 3]), [250 * j + 1])) for j in range(d)}
    table = pa.table(columns)
    model = fastml.LogisticRegression().fit(table[:200], random.integers(2, size=200))
    scores = X @ model.coef_[0] + model.intercept_
    assert_allclose(model.decision_function(table), scores, atol=1e-12)
    assert_allclose(model.predict_proba(table)[:, 1], expit(scores), atol=1e-12)
    with pytest.raises(ValueError, match="NaN, first at row 4500, column 0"):
        model.predict(pa.table(columns | {"x0": pa.array(X[:, 0], mask=np.arange(4501) == 4500)}))
