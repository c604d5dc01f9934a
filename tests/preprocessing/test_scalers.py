import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing

from fastml.pipeline import make_pipeline
from fastml.preprocessing import MinMaxScaler, StandardScaler
from tests.mixed_tables import assert_acts_as, assert_same, numbers

SCALERS = [StandardScaler, MinMaxScaler]
OPTIONS = [(StandardScaler, {"with_mean": mean, "with_std": std}) for mean in (True, False) for std in (True, False)]
OPTIONS += [(MinMaxScaler, {}), (MinMaxScaler, {"feature_range": (-2, 3), "clip": True})]
CONTAINERS = {
    "array": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "Fortran": np.asfortranarray,
    "integers": lambda X: np.nan_to_num(X).astype(np.int16),
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abcd")).astype({"b": "Float64"}),
    "polars": pytest.param(
        lambda X: pl.DataFrame(X, schema=list("abcd"), nan_to_null=True), marks=pytest.mark.current_peer
    ),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize(("scaler", "options"), OPTIONS)
def test_results_are_scikit_learns(scaler, options, container):
    X = numbers(0)
    X[:, 2] = 7.5
    ours, theirs = scaler(**options), getattr(preprocessing, scaler.__name__)(**options)
    assert_acts_as(ours, theirs, container(X), container(3 * numbers(1, 1)), container(3 * numbers(2)))
    for name in [name for name in vars(theirs) if name.endswith("_") and name != "feature_names_in_"]:
        assert_allclose(np.array(getattr(ours, name), float), np.array(getattr(theirs, name), float), 1e-5, 1e-6)
    assert_same(ours.inverse_transform(container(X)), theirs.inverse_transform(container(X)))


@pytest.mark.parametrize("scaler", SCALERS)
def test_an_offset_costs_no_digits(scaler):
    X = np.random.default_rng(0).integers(9, size=(40_000, 3)).astype(float)
    far = X + 2.0**40
    far[0] = X[0] = np.nan
    assert_allclose(scaler().fit(far).scale_, scaler().fit(X).scale_, 1e-13)
    assert_allclose(scaler().fit_transform(far), scaler().fit_transform(X), atol=1e-4 * (scaler is StandardScaler))


@pytest.mark.parametrize("scaler", SCALERS)
def test_units_do_not_matter(scaler):
    assert_allclose(scaler().fit_transform(numbers(0) * 1e-30), scaler().fit_transform(numbers(0)), atol=1e-14)


@pytest.mark.parametrize("scaler", SCALERS)
def test_weights_batches_and_dask_equal_repeated_rows(scaler):
    X = numbers(0)
    X[:20, 1] = np.nan
    weights = np.random.default_rng(1).integers(3, size=len(X))
    X[weights == 0] = 1e9
    expected = scaler().fit(X.repeat(weights, axis=0)).transform(X)
    batches = scaler()
    for rows in np.split(np.arange(len(X)), 4):
        batches.partial_fit(X[rows], sample_weight=weights[rows])
    lazy = da.from_array(X, chunks=(15, -1))
    for model in (batches, scaler().fit(X, sample_weight=weights), scaler().fit(lazy, sample_weight=weights)):
        assert_allclose(model.transform(X), expected, 1e-12, 1e-12)
    assert_allclose(model.transform(lazy).compute(), expected, 1e-12, 1e-12)


def test_sparse_stays_sparse_and_unchanged():
    X = sparse.csr_array(numbers(0, gaps=0) * (numbers(1) > 5))
    before = X.toarray()
    assert_acts_as(StandardScaler(with_mean=False, copy=False), preprocessing.StandardScaler(with_mean=False), X)
    assert_array_equal(X.toarray(), before)
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(X)


@pytest.mark.parametrize(("scaler", "attribute"), [(StandardScaler, "mean_"), (MinMaxScaler, "min_")])
def test_a_changed_attribute_counts(scaler, attribute):
    X = numbers(0)
    models = scaler(copy=False).fit(X), getattr(preprocessing, scaler.__name__)().fit(X)
    for model in models:
        model.transform(X)
        getattr(model, attribute)[1] += 2
    assert_same(*(model.transform(X) for model in models))
    assert_array_equal(X, numbers(0))


@pytest.mark.parametrize("scaler", SCALERS)
def test_infinity_is_refused_by_its_column(scaler):
    X = pd.DataFrame({"age": [1.0, 2], "pay": [1, np.inf]})
    for method in (scaler().fit, scaler().fit(X[:1]).transform):
        with pytest.raises(ValueError, match="infinity, first at row 1 of column 'pay'"):
            method(X)


@pytest.mark.parametrize(("unit", "message"), [(1e-170, "too small"), (1e170, "too large")])
def test_a_variance_beyond_float64_is_refused(unit, message):
    with pytest.raises(ValueError, match=message):
        StandardScaler().fit(numbers(0) * unit)


@pytest.mark.parametrize("weights", [None, np.arange(60) % 3])
@pytest.mark.parametrize("repeated", [False, True])
def test_sparse_rows_are_measured_and_scaled_as_dense_ones(repeated, weights, rng):
    X = numbers(0) * (rng.random((60, 4)) < 0.5)
    X[:, 0] = 1e9 + rng.normal(size=60)
    X = np.column_stack([X, np.zeros(60), np.full(60, 0.1)])
    rows = sparse.csr_array(X)
    if repeated:
        rows = sparse.csr_array((rows.data.repeat(2) / 2, rows.indices.repeat(2), 2 * rows.indptr), X.shape)
    found, expected = (StandardScaler(with_mean=False).fit(one, sample_weight=weights) for one in (rows, X))
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-11)
    scaled = found.transform(rows)
    assert_allclose(scaled.toarray(), expected.transform(X))
    assert_allclose(found.inverse_transform(scaled.tocsc()).toarray(), X)


@pytest.mark.parametrize(("corner", "counts"), [(1, 2), (np.nan, [1, 2])])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_rows_that_are_only_counted_give_integers(container, corner, counts):
    rows = container([[corner, 0.0], [0, 2]])
    scaler = StandardScaler(with_mean=False, with_std=False)
    for calls in (1, 2):
        assert_array_equal(scaler.partial_fit(rows).n_samples_seen_, calls * np.array(counts), strict=True)
    scaler.fit(rows, sample_weight=[0.25, 0.25]).partial_fit(rows)
    assert_array_equal(scaler.n_samples_seen_, 1.25 * np.array(counts))


def test_sparse_infinity_and_centering_are_refused():
    rows = sparse.csr_array([[np.nan, 1], [0, np.inf]])
    fitted = StandardScaler(with_mean=False).fit(np.eye(2))
    for method in (fitted.transform, fitted.inverse_transform, fitted.partial_fit):
        with pytest.raises(ValueError, match="infinity, first at row 1, column 1"):
            method(rows)
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(rows[:1])


def test_sparse_zeros_count_however_light_their_rows():
    weights = 0.5 ** np.arange(80)
    column = np.append(np.ones(79), 0)
    scaler = StandardScaler(with_mean=False).fit(sparse.csr_array(column[:, None]), sample_weight=weights)
    assert_allclose(scaler.var_, weights[-1] / weights.sum(), rtol=1e-6)


@pytest.mark.current_peer
@pytest.mark.parametrize("call", ["fit", "partial_fit", "pipeline"])
def test_a_callback_sees_the_fitted_scaler(call):
    means = []

    class Watcher:
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            means.append(fitted_estimator.mean_.tolist())

    scaler = StandardScaler().set_callbacks(Watcher())
    fit = make_pipeline(scaler, MinMaxScaler()).fit if call == "pipeline" else getattr(scaler, call)
    fit(np.array([[1.0], [5.0]]))
    assert means == [[3]]
