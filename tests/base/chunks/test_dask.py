"""A fit on Dask gives the model that a fit in memory gives."""

import os
import pickle
import threading
import time
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml._backend import thread_limit
from fastml._base.chunks.reading import read_rows

N, RNG = 600, np.random.default_rng(0)
CLASSES = np.sort(RNG.integers(3, size=N))  # so that most chunks lack some
X = np.round(RNG.normal(size=(N, 4)) + 1.5 * np.eye(4)[CLASSES] + 5)
REAL, WEIGHTS = RNG.poisson(np.exp(X[:, 0] / 3)) + 1.0, RNG.integers(3, size=N) * (np.arange(N) > 40)
START = X[[50, 300, 550]] + 0.123 * np.arange(4)
MODELS = [
    fastml.LinearRegression(),
    fastml.LinearRegression(fit_intercept=False, positive=True),
    fastml.Ridge(30),
    fastml.Lasso(0.1, tol=1e-9),
    fastml.LogisticRegression(tol=1e-9, class_weight="balanced"),
    fastml.LogisticRegression(tol=1e-9, l1_ratio=1, C=0.1, multi_class="ovr"),
    fastml.PoissonRegressor(tol=1e-9),
    fastml.GammaRegressor(alpha=0, tol=1e-13, solver="newton-cg"),
    fastml.KMeans(3, init=START),
    fastml.KMeans(3, init=START, metric="cosine"),
    fastml.KMeans(4, init=np.vstack([START, START[0] + 99]), max_iter=2, tol=0),  # one cluster starts empty
    fastml.GaussianMixture(3, means_init=START),
    fastml.PCA(2, whiten=True),
    fastml.FactorAnalysis(1, tol=1e-9),
    fastml.LinearDiscriminantAnalysis(),
    fastml.QuadraticDiscriminantAnalysis(shrinkage="auto"),
    fastml.GaussianNB(),
    fastml.MultinomialNB(),
    fastml.BernoulliNB(binarize=5),
    fastml.CategoricalNB(),
    fastml.GaussianAnomalyDetector("full", contamination=0.1),
]
METHODS = ["predict", "predict_proba", "decision_function", "transform"]


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def target_of(model):
    return np.array(["a", "b", "c"])[CLASSES] if is_classifier(model) else REAL


def assert_same(fitted, expected, rows, whole=X):
    for method in (name for name in METHODS if hasattr(expected, name)):
        lazy, wanted = getattr(fitted, method)(rows), getattr(expected, method)(whole)
        assert isinstance(lazy, da.Array)
        found = lazy.compute()
        assert (lazy.dtype, lazy.shape[1:]) == (wanted.dtype, wanted.shape[1:])
        if method == "predict" and hasattr(expected, "offset_"):  # a row lies on the threshold
            continue
        (assert_allclose(found, wanted, 1e-6, 1e-6) if wanted.dtype.kind == "f" else assert_array_equal(found, wanted))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_worker_processes_give_the_model_in_memory(model, client):
    rows, y = da.from_array(X, (250, 4)), target_of(model)
    with dask.config.set(scheduler="distributed"), client.as_current():
        assert_same(clone(model).fit(rows, da.from_array(y, 250)), clone(model).fit(X, y), rows)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_ragged_empty_weightless_and_split_chunks(model):
    rows, y = da.from_array(X, ((30, 0, 1, 269, 300), (1, 3))), target_of(model)
    fitted = clone(model).fit(rows, da.from_array(y, 170), sample_weight=WEIGHTS)
    assert_same(pickle.loads(pickle.dumps(fitted)), clone(model).fit(X, y, sample_weight=WEIGHTS), rows)


@pytest.mark.parametrize("cuts", [(200, 200, 200), (100, 400, 100), (600,)])
def test_unknown_sizes_however_y_is_cut(cuts):
    kept, rows, y = X[:, 1] > 4, da.from_array(X, 200), da.from_array(REAL, (cuts,))
    rows, y = rows[da.from_array(kept, 200)], y[da.from_array(kept, (cuts,))]
    assert_same(fastml.Ridge().fit(rows, y), fastml.Ridge().fit(X[kept], REAL[kept]), rows, X[kept])


def test_parquet_files_with_names_offsets_and_a_summary(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"b": "Int64"}).assign(y=REAL, exposure=WEIGHTS / 9)
    dd.from_pandas(frame, 4).to_parquet(tmp_path)
    fits = []
    for table in (dd.read_parquet(tmp_path), frame):
        model = fastml.PoissonRegressor(alpha=0, tol=1e-9).fit(
            table[list("abcd")], table["y"], offset=table["exposure"]
        )
        summaries = model.summary(), fastml.LinearRegression().fit(table[list("abcd")], table["y"]).summary()
        assert summaries[0].names == ["intercept", *"abcd"]
        figures = [np.append(one.statistics, one.aic) for one in summaries]
        fits.append(
            np.concatenate([*figures, np.asarray(model.predict(table[list("abcd")], offset=table["exposure"]))])
        )
    assert_allclose(*fits)
    with pytest.raises(ValueError, match="same order"):
        model.predict(dd.read_parquet(tmp_path)[list("dcba")])


def test_offsets_dependent_columns_and_sparse_chunks(rng):
    hard = np.column_stack(
        [X[:, 0] + 1.7e9, 1e-7 * X[:, 1], np.eye(3)[CLASSES], X[:, 2], X[:, 2] + 1e-7 * rng.random(N)]
    )
    expected = fastml.LinearRegression().fit(hard, REAL)
    for rows in (da.from_array(hard, 70), da.from_array(hard, 70).map_blocks(sparse.csr_array, dtype=float)):
        fitted = fastml.LinearRegression().fit(rows, REAL)
        assert fitted.rank_ == expected.rank_ == 6
        assert_allclose(fitted.coef_, expected.coef_, rtol=1e-6, atol=1e-9 * abs(expected.coef_).max())


@pytest.mark.parametrize("model", [fastml.KMeans(12), fastml.GaussianMixture(12, covariance_type="diag")], ids=repr)
def test_the_parallel_seeding_finds_small_groups_in_sorted_rows(model, rng):
    groups = np.arange(12).repeat([2000] * 3 + [15] * 9)
    rows = da.from_array(100 * rng.normal(size=(12, 3))[groups] + rng.normal(size=(len(groups), 3)), 2000)
    assert adjusted_rand_score(groups, model.set_params(random_state=0).fit_predict(rows).compute()) == 1


@pytest.mark.parametrize("method", ["p2p", "tasks"])
def test_workers_keep_a_merged_frames_rows_with_their_targets(client, method):
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=REAL, k=np.arange(N) % 20)
    keys, expected = pd.DataFrame({"k": range(20)}), fastml.Ridge().fit(X, REAL).coef_
    with dask.config.set({"scheduler": "distributed", "dataframe.shuffle.method": method}), client.as_current():
        frame = dd.from_pandas(table, 3).merge(dd.from_pandas(keys, 2), on="k", broadcast=False).drop(columns="k")
        for one in (frame, frame.persist()):
            assert_allclose(fastml.Ridge().fit(one, "y").coef_, expected)


def test_a_worker_may_die_in_the_middle_of_a_fit(client, tmp_path):
    def fatal(block, block_id=None):
        """The third reading of the last chunk ends its worker's process."""
        if block_id == (2, 0):
            (tmp_path / str(time.time_ns())).touch()
            if len(list(tmp_path.iterdir())) == 3:
                os._exit(1)
        return block

    model, rows = fastml.LogisticRegression(tol=1e-9), da.from_array(X, (200, 4)).map_blocks(fatal, meta=X)
    before = set(client.run(os.getpid).values())
    with dask.config.set(scheduler="distributed"), client.as_current():
        assert_allclose(clone(model).fit(rows, CLASSES).coef_, model.fit(X, CLASSES).coef_, atol=1e-9)
    client.wait_for_workers(2, timeout=120)  # a cluster that is closed while it restarts a worker can hang
    assert not before <= set(client.run(os.getpid).values())


def test_arrays_that_arrive_at_odd_addresses_are_realigned():
    odd, seen = np.frombuffer(bytes(17), offset=1), []

    def note(*values):
        seen.extend(value.flags.aligned for value in values if isinstance(value, np.ndarray))
        return odd

    rows = read_rows(fastml.KMeans(), da.ones((4, 2), chunks=2), None, None)
    note(rows.sweep(note, odd, merge=note))
    rows.each(partial(lambda given, X: note(given), odd), odd).compute()
    assert seen == [True] * 7  # two tasks, the two sides of a merge, the result, and two lazy tasks


def test_tasks_do_not_oversubscribe():
    rows = read_rows(fastml.PCA(), da.from_array(X, 600 // (2 * os.cpu_count()) or 1))
    with dask.config.set(scheduler="threads"):
        assert set(rows.sweep(lambda _: [(thread_limit(), threading.current_thread() is threading.main_thread())])) == {
            (1, False)
        }


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_nan_in_one_chunk_is_the_usual_error(model):
    spoiled = X.copy()
    spoiled[410, 2] = np.nan
    with pytest.raises(ValueError, match=r"contains NaN, first at row 10, column 2.*chunk 2"):
        clone(model).fit(da.from_array(spoiled, 200), target_of(model))


def untouchable():
    def refuse(block):
        raise AssertionError("the data was computed")

    return da.from_array(X, 200).map_blocks(refuse, meta=X)


@pytest.mark.parametrize(
    ("model", "instead"),
    [
        (fastml.SVC(), "LogisticRegression"),
        (fastml.RidgeCV(), "Ridge, Lasso"),
        (fastml.LogisticRegressionCV(), "LogisticRegression or"),
        (fastml.MLPRegressor(), "partial_fit"),
        (fastml.SpectralClustering(), "KMeans"),
        (fastml.KernelPCA(), "PCA, Factor"),
    ],
    ids=repr,
)
def test_other_models_refuse_without_gathering(model, instead):
    with pytest.raises(TypeError, match=f"needs all rows at once.*{instead}"):
        model.fit(untouchable(), CLASSES)


def test_answers_are_lazy_and_a_later_fit_leaves_them_alone():
    model = fastml.SVC(probability=True, random_state=0).fit(X, CLASSES)
    assert model.predict_proba(untouchable()).shape == (N, 3)
    lazy, expected = model.predict(da.from_array(X, 200)), model.predict(X)
    model.fit(X, 2 - CLASSES)
    assert_array_equal(lazy, expected)


@pytest.mark.parametrize("y", [REAL[:-1], da.from_array(REAL[:-1], 200)])
def test_a_short_y_is_named(y):
    with pytest.raises(ValueError, match="X has 600 rows, not 599"):
        fastml.Ridge().fit(da.from_array(X, 200), y)


def test_dask_is_not_imported_until_it_is_needed(python):
    assert (
        python("-c", "import sys, fastml; sys.exit('dask' in sys.modules or 'matplotlib' in sys.modules)").returncode
        == 0
    )


def test_arrays_in_one_given_order_are_paired(rng):
    order = rng.permutation(N)
    fitted = fastml.Ridge().fit(da.from_array(X, 200)[order], da.from_array(REAL, 200)[order])
    assert_allclose(fitted.coef_, fastml.Ridge().fit(X, REAL).coef_)


@pytest.mark.parametrize(
    "model", [fastml.Ridge(), fastml.SVR(), fastml.PoissonRegressor(), fastml.GaussianNB(), MODELS[8]], ids=repr
)
def test_a_score_is_summed_over_chunks_of_unknown_size(model):
    y, rows = target_of(model), da.from_array(X, ((30, 0, 1, 269, 300), 4))
    model = clone(model).fit(X, y)
    assert_allclose(model.score(rows[rows[:, 0] > -9], y, WEIGHTS), model.score(X, y, WEIGHTS))


def test_a_constant_target_that_is_missed_scores_zero(rng):
    assert fastml.Ridge().fit(X, REAL).score(da.from_array(X, 100), np.full(N, 0.1), rng.random(N)) == 0


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_chunks_whose_distances_underflow_are_refused(store):
    rows = da.from_array((X * 1e-25).astype("f4"), 200).map_blocks(store, dtype="f4")
    with pytest.raises(ValueError, match="Scale them up"):
        fastml.KMeans(3, init="random").fit(rows)


def test_float32_chunks_do_not_round_an_offset():
    narrow, offset = X.astype("f4"), 1e9 + REAL
    model = fastml.GeneralizedLinearModel().fit(narrow, REAL.astype("f4"))
    assert_allclose(model.predict(da.from_array(narrow, 200), offset) - offset, model.predict(narrow), atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: fastml.diagnostics.diagnose(fastml.Ridge(), rows, REAL),
        lambda rows: fastml.diagnostics.error_analysis(fastml.Ridge().fit(X, REAL), rows, REAL),
        lambda rows: fastml.optimize.cost_function(fastml.Ridge(), rows, REAL),
        lambda rows: fastml.GaussianAnomalyDetector().fit(X).select_threshold(rows, CLASSES > 0),
        lambda rows: fastml.PCA().set_output(transform="pandas").fit(X).transform(rows),
    ],
)
def test_tools_that_need_all_rows_say_so(call):
    with pytest.raises(TypeError, match="Dask"):
        call(untouchable())


def test_chunks_that_are_wider_than_declared_are_not_rounded():
    mislabelled = da.from_array(X + 1e9, 200).map_blocks(np.asarray, dtype=np.float32)
    with pytest.raises(ValueError, match="declared as float32"):
        fastml.StandardScaler().fit(mislabelled)
    scaler = fastml.StandardScaler().fit(mislabelled.astype("float64"))
    assert_allclose(scaler.scale_, X.std(axis=0), rtol=1e-6)
    with pytest.raises(ValueError, match="declared as float32"):
        scaler.transform(mislabelled).compute()
