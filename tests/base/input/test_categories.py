"""Dictionary encoding, and the labels and scores that go through it."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.dtypes import StringDType
from numpy.testing import assert_array_equal
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

import fastml
from fastml._base.input.categories import factorize, in_order
from fastml._base.input.targets import encode, encode_labels

WORDS = ["", "a", "é", "twelve bytes", "thirteen byte", "x" * 16, "x" * 17, *("x" * 18 + c + "x" * 18 for c in "ab")]
HOLDERS = {
    "objects": lambda words: np.array(words, object),
    "any length": lambda words: np.array(words, StringDType(na_object=None)),
    "pandas objects": lambda words: pd.Series(words, dtype=object),
    "pandas python": lambda words: pd.Series(words, dtype="string[python]"),
    "pandas arrow": lambda words: pd.Series(words, dtype="string[pyarrow]"),
    "pandas categorical": lambda words: pd.Series(pd.Categorical(words, ["unused", *WORDS[::-1]])),
    "polars": pl.Series,
    "polars slices": lambda words: pl.concat([pl.Series(["z", *words[:5]])[1:], pl.Series(words[5:])], rechunk=False),
    "polars categorical": lambda words: pl.Series(words, dtype=pl.Categorical),
    "arrow chunks": lambda words: pa.chunked_array([pa.array(["z", *words[:5]])[1:], words[5:]]),
    "arrow views": lambda words: pa.array(["z", *words], pa.string_view())[1:],
    "arrow dictionary": lambda words: pa.array(words).dictionary_encode(),
}


def draw(pool, n):
    return [pool[at] for at in np.random.default_rng(0).integers(len(pool), size=n)]


@pytest.mark.parametrize("n", [40, 17_000])
@pytest.mark.parametrize("holder", HOLDERS)
def test_strings_with_gaps_are_encoded_however_they_are_held(holder, n):
    words = draw([*WORDS, None], n)
    values, missing, codes = in_order(factorize(HOLDERS[holder](words)))
    expected = [*sorted(set(words) - {None}), None]
    assert values[:-1].tolist() == expected[:-1]
    assert missing.tolist() == [word is None for word in expected]
    assert [expected[code] for code in codes] == words


@pytest.mark.parametrize("holder", HOLDERS)
def test_labels_have_the_order_and_dtype_that_numpy_gives(holder):
    y = HOLDERS[holder](draw(WORDS, 300))
    expected, places = np.unique(np.asarray(y, object if holder == "any length" else None), return_inverse=True)
    labels, codes = encode_labels(y, 300)
    assert_array_equal(labels, expected, strict=True)
    assert_array_equal(codes, places, strict=True)
    with pytest.raises(ValueError, match="missing labels"):
        encode_labels(HOLDERS[holder](draw([*WORDS, None], 300)), 300)


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u4", "i8", "f2", "f4", "f8", "U", "S", "M8[D]"])
def test_vectors_are_encoded_as_numpy_does(dtype):
    values = np.random.default_rng(0).integers(-3000, 3000, 5000).astype(dtype)[::-2]
    for found, expected in zip(encode(values), np.unique(values, return_inverse=True), strict=True):
        assert_array_equal(found, expected, strict=True)


def test_codes_of_many_categories_do_not_depend_on_the_threads():
    values = np.random.default_rng(0).integers(100_000, size=200_000) << 32
    expected, _ = pd.factorize(values)
    for threads in (1, 2):
        with fastml.config(n_threads=threads):
            assert_array_equal(factorize(values).codes, expected)


def test_zeros_and_nans_are_each_one_value():
    values, missing, codes = in_order(factorize(np.array([np.nan, 0.0, -np.nan, -0.0, -1])))
    assert_array_equal(values, [-1, 0, np.nan])
    assert missing.tolist() == [False, False, True]
    assert codes.tolist() == [2, 1, 2, 1, 0]


def test_a_masked_number_is_not_the_number_under_the_mask():
    values, _, codes = in_order(factorize(pd.Series([0, None, 0, 5], dtype="Int64")))
    assert_array_equal(values, [0, 5, np.nan])
    assert codes.tolist() == [0, 2, 0, 1]


def test_kinds_of_missing_object_stay_apart():
    _, missing, codes = in_order(factorize(np.array([float("nan"), "a", None, np.float32("nan"), pd.NA], object)))
    assert missing.tolist() == [False, True, True, True]
    assert codes.tolist() == [2, 0, 1, 2, 3]


def test_string_labels_do_not_become_objects():
    n = 100_000
    y = pd.Series(draw(WORDS, n), dtype="string[pyarrow]")
    tracemalloc.start()
    encode_labels(y, n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * n  # the codes alone; a string object takes 50 bytes or more


@pytest.mark.parametrize("holder", HOLDERS)
def test_accuracy_is_scikit_learns(holder):
    random = np.random.default_rng(0)
    X, weights, words = random.normal(size=(60, 2)), random.random(60), draw(WORDS[:4], 60)
    model = fastml.GaussianNB().fit(X, HOLDERS[holder](words))
    truth = [WORDS[5], *words[1:]]  # with a class that the fit never saw
    for given in (None, weights):
        expected = accuracy_score(truth, model.predict(X).tolist(), sample_weight=given)
        assert model.score(X, HOLDERS[holder](truth), given) == pytest.approx(expected, rel=1e-14)


def test_accuracy_refuses_labels_that_cannot_match():
    X = [[0], [1], [2], [3]]
    model = fastml.GaussianNB().fit(X, [0, 0, 1, 1])
    assert model.score(X, [[0.0], [0.0], [1.0], [0.0]]) == 0.75
    for y, cause in [(list("0011"), "string and number"), ([0.5, 0, 1, 1], "continuous"), ([0], "inconsistent")]:
        with pytest.raises(ValueError, match=cause):
            model.score(X, y)


@pytest.mark.parametrize("targets", [1, 3])
def test_r_squared_is_scikit_learns(targets):
    random = np.random.default_rng(0)
    X, Y, weights = random.normal(size=(50, 2)), random.normal(size=(50, targets)), random.random(50)
    model = fastml.Ridge().fit(X, Y)
    for given in (None, weights):
        assert model.score(X, Y, given) == pytest.approx(r2_score(Y, model.predict(X), sample_weight=given), abs=1e-14)
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(model.score(X[:1], Y[:1]))
    with pytest.raises(ValueError, match="y has 2 columns"):
        model.score(X, X)
