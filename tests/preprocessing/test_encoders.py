import numpy as np
import polars as pl
import pytest
from sklearn import preprocessing

from fastml.preprocessing import OneHotEncoder, OrdinalEncoder
from tests.mixed_tables import assert_acts_as, assert_same, mixed

COLUMNS = ["fuel", "doors", "region", "use"]
RARE = [{}, {"min_frequency": 9}, {"max_categories": 2}]
UNKNOWN = ["error", "ignore", "infrequent_if_exist", pytest.param("warn", marks=pytest.mark.current_peer)]
TRAIN, QUERY = mixed(0), mixed(1, 30, unseen=True)


def compare(encoder, options, hold=lambda X: X[COLUMNS]):
    theirs = getattr(preprocessing, encoder.__name__)(**options)
    assert_acts_as(encoder(**options), theirs, hold(TRAIN), hold(QUERY), hold(QUERY[-1:]), hold(QUERY[:9]))


@pytest.mark.parametrize("rare", RARE)
@pytest.mark.parametrize("unknown", UNKNOWN)
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
def test_one_hot_is_scikit_learns(drop, unknown, rare):
    compare(OneHotEncoder, {"drop": drop, "handle_unknown": unknown} | rare)


@pytest.mark.parametrize("rare", RARE)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"handle_unknown": "use_encoded_value", "unknown_value": np.nan, "dtype": np.float32},
        {"handle_unknown": "use_encoded_value", "unknown_value": -1, "encoded_missing_value": -2, "dtype": int},
    ],
)
def test_ordinal_is_scikit_learns(options, rare):
    compare(OrdinalEncoder, options | rare)


@pytest.mark.parametrize(
    "options",
    [
        {"sparse_output": False, "dtype": np.uint8},
        {"drop": ["gas", 2, "c", "work"], "sparse_output": False},
        {"categories": [["gas", "coal"], [1, 7], ["b", "a"], ["home"]], "drop": "first"},
    ],
)
def test_other_options(options):
    compare(OneHotEncoder, options | {"handle_unknown": "ignore"})


HOLDERS = {
    "objects": lambda X: X[COLUMNS].to_numpy(),
    "list": lambda X: X[COLUMNS].to_numpy().tolist(),
    "text": lambda X: X[["region", "use"]].to_numpy(str),
    "floats": lambda X: X[["age", "price"]].to_numpy().round(),
    "nullable": lambda X: X[["age", "doors"]].round().astype("Int64").assign(cheap=X.price < 0),
    "None": lambda X: X[["fuel"]].astype(object).where(X[["fuel"]].notna(), None),
    "dates": lambda X: X[["doors"]].astype("datetime64[s]"),
    "polars": pytest.param(lambda X: pl.from_pandas(X[["fuel", "use"]]), marks=pytest.mark.current_peer),
    "polars numbers": pytest.param(
        lambda X: pl.from_pandas(X[["age", "doors"]].round()), marks=pytest.mark.current_peer
    ),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_containers(hold):
    compare(OneHotEncoder, {"handle_unknown": "ignore"}, hold)
    compare(OrdinalEncoder, {}, hold)


@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
def test_errors_name_the_column_and_the_remedy(encoder):
    model = encoder().fit(TRAIN[COLUMNS])
    for rows in (QUERY, QUERY[-1:]):
        with pytest.raises(ValueError, match=r"\['coal'\] in column 'fuel'.*handle_unknown"):
            model.transform(rows[COLUMNS])
    with pytest.raises(ValueError, match=r"\['work'\] in column 'use'.*handle_unknown"):
        encoder(categories=[["home"]]).fit(TRAIN[["use"]])


@pytest.mark.parametrize("dtype", ["string[python]", "string[pyarrow]"])
def test_pandas_na_is_nan(dtype):
    X = TRAIN[["fuel"]]
    expected = preprocessing.OneHotEncoder().fit_transform(X)
    model = OneHotEncoder().fit(X.astype(dtype))
    assert_same(model.transform(X.astype(dtype)), expected)
    assert_same(model.transform(X[:12].astype(dtype)), expected[:12])


def test_a_renamed_category_counts():
    model = OrdinalEncoder().fit([["a"], ["b"]])
    model.transform([["a"]])
    model.categories_[0][1] = "c"
    assert model.transform([["c"]]).tolist() == [[1]]


def test_a_refit_with_other_counts_changes_the_map():
    model = OrdinalEncoder(min_frequency=2)
    assert model.fit_transform(np.array([[1], [1], [2]])).ravel().tolist() == [0, 0, 1]
    assert model.fit_transform(np.array([[1], [2], [2]])).ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
@pytest.mark.parametrize("dtype", [int, float, str, object])
@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_sparse_rows_are_decoded_as_scikit_learn_decodes_them(drop, dtype, rng):
    X = rng.integers([1, 2, 5], size=(40, 3)).astype(dtype)
    ours, theirs = (
        kind(drop=drop, handle_unknown="ignore").fit(X) for kind in (OneHotEncoder, preprocessing.OneHotEncoder)
    )
    known = theirs.transform(X)
    unknown = theirs.transform(rng.integers(7, size=(40, 3)).astype(dtype))
    for rows in (known, unknown, known.tocsc(), known + 2 * known[::-1], -known):
        found, expected = ours.inverse_transform(rows), theirs.inverse_transform(rows)
        assert found.dtype == expected.dtype
        assert found.tolist() == expected.tolist()


def test_a_row_of_zeros_is_not_decoded_where_unknown_categories_are_errors():
    encoder = OneHotEncoder().fit([[0], [1]])
    with pytest.raises(ValueError, match="all zeros"):
        encoder.inverse_transform(0 * encoder.transform([[1]])[:, [0, 0]])


@pytest.mark.parametrize("dtype", [int, float])
def test_a_long_array_of_numbers_is_encoded_as_a_short_one(dtype, rng):
    X = rng.integers(6, size=(1500, 2)).astype(dtype)
    assert_acts_as(OneHotEncoder(), preprocessing.OneHotEncoder(), X, X[:9])


USUAL = {
    "floats": np.array([[0.5, 2], [np.nan, 2], [-1, 3]], np.float32),
    "integers": np.array([[5, 2], [1, 2], [-1, 3]], np.int8),
    "flags": np.array([[True, False], [False, False]]),
    "text": np.array([["b", "long"], ["a", "c"]]),
    "objects": np.array([["b", None], [np.nan, "c"], ["a", "c"]], object),
    "huge": np.array([[1e20], [2.0]]),
}


@pytest.mark.parametrize("X", USUAL.values(), ids=USUAL)
@pytest.mark.parametrize(
    ("encoder", "options"),
    [
        (OneHotEncoder, {"sparse_output": False, "handle_unknown": "ignore"}),
        (OrdinalEncoder, {}),
        (OrdinalEncoder, {"handle_unknown": "use_encoded_value", "unknown_value": -1}),
    ],
)
def test_usual_settings_give_scikit_learns_categories_and_inverse(encoder, options, X):
    ours, theirs = encoder(**options), getattr(preprocessing, encoder.__name__)(**options)
    assert_acts_as(ours, theirs, X)
    for found, expected in zip(ours.categories_, theirs.categories_, strict=True):
        assert repr(found) == repr(expected)
    encoded = ours.transform(X)
    encoded[0] = options.get("unknown_value", 0)
    encoded.flags.writeable = False
    assert repr(ours.inverse_transform(encoded)) == repr(theirs.inverse_transform(encoded.copy()))
    with pytest.raises(ValueError, match="Shape of the passed X"):
        ours.inverse_transform(np.ones((2, 9)))


def test_a_refit_without_counts_forgets_the_infrequent_categories():
    X = np.array([["a"], ["a"], ["b"], ["c"]])
    encoder = OneHotEncoder(min_frequency=2).fit(X).set_params(min_frequency=None)
    assert_same(encoder.fit_transform(X), preprocessing.OneHotEncoder().fit_transform(X))
