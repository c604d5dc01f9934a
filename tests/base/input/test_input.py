"""Data as users hold it gives the clean result, or a message that names the cause."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml._base.input.features import to_dense, unit_rows

RNG = np.random.default_rng(0)
X = RNG.integers(-3, 4, (60, 3)).astype(float)
Y = (X[:, 0] + RNG.normal(size=60) > 0).astype(int)
MODELS = [
    fastml.LinearRegression(),
    fastml.RidgeCV(),
    fastml.SVC(tol=1e-8),
    fastml.SVR(tol=1e-8),
    fastml.KMeans(2, init=X[:2] + np.pi / 100),
    fastml.LogisticRegression(),
    fastml.PoissonRegressor(),
    fastml.Lasso(0.01),
    fastml.LinearSVC(),
    fastml.BayesianRidge(),
    fastml.SGDRegressor(random_state=0),
    fastml.MLPRegressor(hidden_layer_sizes=(4,), tol=0.05, random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def unaligned(values):
    packed = np.zeros(len(values), [("flag", "u1"), ("x", "f8", values.shape[1])])
    packed["x"] = values
    return packed["x"]


def read_only(values):
    return np.frombuffer(values.tobytes()).reshape(values.shape)


def untidy_csr(values):
    """Each entry split in two, with the columns backwards and 64-bit indices."""
    S = sparse.csr_array(values[:, ::-1])
    untidy = sparse.csr_array(((S.data / 2).repeat(2), (2 - S.indices).repeat(2), 2 * S.indptr), S.shape)
    untidy.indices, untidy.indptr = untidy.indices.astype(np.int64), untidy.indptr.astype(np.int64)
    return untidy


FORMS = {
    "list": np.ndarray.tolist,
    "int8": lambda values: values.astype(np.int8),
    "object": lambda values: values.astype(object),
    "big-endian": lambda values: values.astype(">f8"),
    "column-major": np.asfortranarray,
    "strided": lambda values: values.repeat(2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "read-only": read_only,
    "pandas": lambda values: pd.DataFrame(values, columns=list("abc")),
    "nullable": lambda values: pd.DataFrame(values, columns=list("abc")).convert_dtypes(),
    "polars": lambda values: pl.DataFrame(values, schema=list("abc")),
    "arrow columns": lambda values: pd.DataFrame(values, columns=list("abc")).astype("double[pyarrow]"),
    "sparse columns": lambda values: pd.DataFrame(values, columns=list("abc")).astype(pd.SparseDtype(int, 0)),
    "sparse ones": lambda values: pd.DataFrame(values, columns=list("abc")).astype(pd.SparseDtype(float, 1)),
    "xarray": xarray.DataArray,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "untidy csr": untidy_csr,
}


@every_model
@pytest.mark.parametrize("form", FORMS)
def test_the_container_does_not_matter_and_is_not_changed(model, form):
    held = FORMS[form](X)
    parts = [held.data, held.indices] if form == "untidy csr" else [held.toarray() if sparse.issparse(held) else held]
    before = [np.array(part) for part in parts]
    assert_allclose(clone(model).fit(held, Y).predict(held), clone(model).fit(X, Y).predict(X), atol=1e-6)
    for part, original in zip(parts, before, strict=True):
        assert_array_equal(np.array(part), original)


@every_model
@pytest.mark.parametrize(("fitted_on", "asked"), [(np.asarray, sparse.csr_array), (sparse.csr_array, np.asarray)])
@pytest.mark.parametrize("rows", [1, 60])
def test_a_model_predicts_from_the_other_storage_and_precision(model, fitted_on, asked, rows):
    model = clone(model).fit(fitted_on(X), Y)
    assert_allclose(model.predict(asked(X[:rows].astype(np.float32))), model.predict(fitted_on(X))[:rows], atol=1e-4)


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_float32_stays_float32(dtype):
    single, target = X.astype(dtype), Y.astype(dtype)
    kept = [
        fastml.Ridge().fit(single, target).predict(single),
        fastml.LogisticRegression().fit(single, Y).predict_proba(single),
        fastml.PoissonRegressor().fit(single, target).predict(single),
        fastml.Lasso().fit(single, target).predict(single),
        fastml.SVC().fit(single, Y).support_vectors_,
        fastml.KMeans(2).fit(single).cluster_centers_,
        clone(MODELS[-1]).fit(single, target).predict(single),
        fastml.metrics.pairwise.rbf_kernel(single),
    ]
    assert [array.dtype for array in kept] == [np.float32] * 8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        fastml.Ridge(),
        fastml.Lasso(),
        fastml.TweedieRegressor(),
        fastml.KMeans(3, max_iter=2),
        fastml.MLPRegressor(max_iter=1),
    ],
    ids=str,
)
def test_a_c_ordered_matrix_is_not_copied(model, rng):
    big = rng.normal(size=(40_000, 100)).astype(np.float32)
    tracemalloc.start()
    model.fit(big, big[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.nbytes / 3


@every_model
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(model, storage, value, name):
    faulty = X.copy()
    faulty[41, 2] = value
    with pytest.raises(ValueError, match=f"X contains {name}, first at row 41, column 2"):
        clone(model).fit(storage(faulty), Y)
    with pytest.raises(ValueError, match=f"X contains {name}, first at row 41, column 2"):
        clone(model).fit(X, Y).predict(storage(faulty))


@pytest.mark.parametrize(
    ("model", "features", "y", "weights", "message"),
    [
        (fastml.Ridge(), X[:0], Y[:0], None, "0 sample"),
        (fastml.Ridge(), X[:, 0], Y, None, "Reshape your data"),
        (fastml.Ridge(), X, Y[1:], None, "X has 60 rows but y has 59"),
        (fastml.Ridge(), np.ma.masked_less(X, 0), Y, None, "masked"),
        (fastml.Ridge(), X.astype(int).astype("datetime64[D]"), Y, None, "dates"),
        (fastml.Ridge(), pd.DataFrame({"a": Y, "t": pd.to_datetime(Y)}), Y, None, "dates or durations in column 't'"),
        (fastml.Ridge(), pl.DataFrame({"t": Y}, {"t": pl.Date}), Y, None, "dates or durations in column 't'"),
        (fastml.MiniBatchKMeans(), (X * 1e20).astype(np.float32), None, None, "overflow float32"),
        (fastml.Ridge(), X * 1e200, Y, None, "too large"),
        (fastml.Ridge(), X, pd.Series([None, *Y[1:]], dtype="Int64"), None, "y contains NaN, first at row 0"),
        (fastml.Ridge(), X, Y, -Y, "Negative values in sample_weight"),
        (fastml.Ridge(), X, Y, 0 * Y, "not zero"),
        (fastml.Ridge(alpha=np.nan), X, Y, None, "alpha must be"),
        (fastml.KMeans(), (X * 1e30).astype(np.float32), None, None, "overflow float32"),
        (fastml.SVC(), X, [None, *"a" * 29, *"b" * 30], None, "missing labels"),
        (fastml.SVC(), X, pd.Series([None, *"a" * 29, *"b" * 30], dtype="string"), None, "missing labels"),
        (fastml.SVC(), X, [np.nan, *"a" * 29, *"b" * 30], None, "missing labels"),
        (fastml.SVC(), X, X[:, 0] / 7, None, "continuous"),
        (fastml.SVC(C=0), X, Y, None, "C must be a finite number > 0 or infinity; got 0"),
        (fastml.SVC(class_weight={"1": 2}), X, Y, None, "not among the classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(model, features, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(features, y, sample_weight=weights)


DATES = pd.date_range("2020", periods=60)


@pytest.mark.parametrize(
    "column",
    [
        DATES.tz_localize("UTC"),
        DATES.to_period(),
        DATES.date,
        pd.Categorical(DATES),
        pd.array(DATES, "timestamp[us][pyarrow]"),
        list((DATES - DATES[0]).to_numpy()),
    ],
    ids=["zoned", "periods", "objects", "categorical", "arrow", "list"],
)
def test_dates_are_refused_in_any_container(column):
    features = [[one, 1.0] for one in column] if isinstance(column, list) else pd.DataFrame({"a": Y, "t": column})
    for given in [(features, Y), (X, column), (X, Y, column)]:
        with pytest.raises(ValueError, match="dates or durations"):
            fastml.Ridge().fit(*given)


@pytest.mark.parametrize("pointers", [[0, 30_000_000, 0, 0], [0, 2, 1, 3], [0, 1, 2, -1]])
def test_index_pointers_that_decrease_are_refused(pointers):
    faulty = sparse.csr_array(np.eye(3))
    faulty.indptr[:] = pointers
    with pytest.raises(ValueError, match=r"ind(ex|ptr)"):
        fastml.Ridge().fit(faulty, [1, 2, 3])


def test_sparse_indices_out_of_range_are_refused():
    faulty = sparse.csr_array(X)
    faulty.indices[5] = 10**6
    with pytest.raises(ValueError, match="indices"):
        fastml.SVC().fit(faulty, Y)


@pytest.mark.parametrize("model", [fastml.SVC(), fastml.MLPClassifier(tol=0.01, random_state=0)], ids=["SVC", "MLP"])
@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (pd.Series(Y, dtype="Int64"), "i"),
        (pd.Series(Y == 1, dtype="boolean"), "b"),
        (pd.Series(Y, dtype=object), "i"),
        (pd.Series(np.array(["no", "sí"])[Y], dtype="category"), "O"),
        (pl.Series(np.array(["no", "sí"])[Y]), "U"),
        (np.array(["no", "sí"], "T")[Y], "O"),
    ],
    ids=["Int64", "boolean", "object", "category", "polars", "StringDType"],
)
def test_labels_keep_their_type(model, labels, kind):
    predicted = clone(model).fit(X, labels).predict(X)
    assert predicted.dtype.kind == kind
    assert predicted.tolist() == [sorted(set(labels))[code] for code in clone(model).fit(X, Y).predict(X)]


@every_model
def test_a_failed_refit_leaves_the_old_model(model):
    model = clone(model).fit(pd.DataFrame(X, columns=list("abc")), Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], Y, sample_weight=[1])
    assert pickle.dumps(model) == before


def test_a_refit_forgets_the_old_model():
    model = fastml.SVC(kernel="linear").fit(pd.DataFrame(X, columns=list("abc")), Y)
    model.set_params(kernel="rbf").fit(X, Y)
    assert not hasattr(model, "coef_")
    assert not hasattr(model, "feature_names_in_")


def test_a_result_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"needs 268,220\.9 GiB"):
        fastml.metrics.pairwise.rbf_kernel(np.zeros((6_000_000, 1)))


def test_the_warning_points_at_the_callers_line():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 iterations. Raise max_iter") as caught:
        fastml.MLPClassifier(max_iter=1).fit(X, Y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("model", "shown"), [(MODELS[2], "KKT gap="), (MODELS[4], "cost="), (MODELS[-1], "cost=")])
def test_only_verbose_draws_a_progress_bar(model, shown, capsys):
    clone(model).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    clone(model).set_params(verbose=True).fit(X, Y)
    assert shown in capsys.readouterr().err


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_rows_of_any_length_have_a_direction(storage):
    rows = storage(np.outer([1e-200, 1, 0, 1e200], [3, 0, -4]))
    assert_allclose(to_dense(unit_rows(rows)), np.outer([1, 1, 0, 1], [0.6, 0, -0.8]))
