"""Rows of X are paired with their own targets, or the call is refused. In every table here, y is 3 x + 1."""

import pickle
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import fastml

N, RNG = 120, np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=N), "k": RNG.integers(10, size=N), "w": RNG.random(N)}).eval("y = 3 * x + 1")
KEYS, MIXED = pd.DataFrame({"k": range(10), "z": 0.0}), TABLE.sample(frac=1, random_state=0)
MIDDLE = TABLE.w.median()
REFUSAL = "Cannot tell which rows.*name the columns"


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    with dask.config.set(scheduler="synchronous"):
        lazy(TABLE, 12).to_parquet(folder / "indexed")
        lazy(TABLE, 12).to_parquet(folder / "bare", write_index=False)
    for number in range(12):  # a glob gives these as 0, 1, 10
        TABLE[10 * number : 10 * number + 10].to_csv(folder / f"{number}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def frames(files):
    frame = lazy(TABLE)
    return SimpleNamespace(
        plain=frame,
        lone=lazy(TABLE, 1),
        csv=dd.read_csv(str(files / "*.csv")),
        indexed=dd.read_parquet(files / "indexed"),
        bare=dd.read_parquet(files / "bare"),
        merged=frame.merge(lazy(KEYS, 2), on="k", broadcast=False),
        broadcast=frame.merge(lazy(KEYS, 2), on="k", how="left", broadcast=True),
        shuffled=frame.shuffle("k", ignore_index=True),
        reindexed=frame.assign(j=frame.k).set_index("j"),
        ordered=frame.sort_values("k").reset_index(drop=True),
        filtered=lazy(TABLE.sort_values("w", ignore_index=True)).query("w > 0.5"),
    )


def lazy(values, parts=3, **options):
    return dd.from_pandas(values, parts, **options)


def columns(frame):
    return frame[["x"]], frame.y


def arrays(X, y, **options):
    return X.to_dask_array(**options), y.to_dask_array(**options)


def scrambled(frame):
    return frame.map_partitions(lambda part: part.sort_values("w").reset_index(drop=True))


def halves(array):
    return array[:, :1], array[:, 1]


def assert_right(model):
    assert_allclose([*model.coef_, model.intercept_], [3, 1])


@pytest.mark.parametrize(
    "name", ["lone", "csv", "bare", "merged", "broadcast", "shuffled", "reindexed", "ordered", "filtered"]
)
def test_columns_of_one_frame_belong_together(frames, name):
    frame = getattr(frames, name)[["x", "y", "w"]]
    with dask.config.set(scheduler="threads"):
        assert_right(fastml.LinearRegression().fit(*columns(frame), frame.w))
        model = fastml.LinearRegression().fit(frame, "y", sample_weight="w")
        assert_right(model)
        assert model.score(frame, "y", "w") == pytest.approx(1)


PAIRED = {
    "derived": lambda f: (f.csv[["x"]].astype(float).fillna(0), (2 * f.csv.y).clip(-99, 99) / 2),
    "with a mean": lambda f: (f.csv[["x"]] + 0 * f.csv[["x"]].mean(), f.csv.y),
    "one mask": lambda f: (f.csv[["x"]][f.csv.k > 3], f.csv.y[f.csv.k > 3]),
    "own function": lambda f: (f.merged.map_partitions(lambda part: part[["x"]]), f.merged.y),
    "categorised": lambda f: columns(f.bare.categorize(columns=["k"])),
    "slices by label": lambda f: (f.plain[["x"]].loc[15:100], f.plain.y.loc[15:100]),
    "persisted": lambda f: columns(f.merged.persist()),
    "persisted apart": lambda f: (f.plain[["x"]].persist(), f.plain.y.persist()),
    "cut differently": lambda f: (lazy(TABLE[["x"]], 4), lazy(TABLE.y, 7)),
    "single partitions": lambda f: (lazy(TABLE[["x"]], 1), lazy(TABLE.y, 1)),
    "stored index": lambda f: (f.indexed[["x"]], f.plain.y),
    "pandas y": lambda f: (f.indexed[["x"]], TABLE.y),
    "NumPy y": lambda f: (f.plain[["x"]], TABLE.y.to_numpy()),
    "array y": lambda f: (f.plain[["x"]], da.from_array(TABLE.y.to_numpy(), 50)),
    "array X": lambda f: (da.from_array(TABLE[["x"]].to_numpy(), 50), f.plain.y),
    "array X and pandas y": lambda f: (da.from_array(MIXED[["x"]].to_numpy(), 50), MIXED.y),
    "one array from a frame": lambda f: halves(f.merged[["x", "y"]].to_dask_array()),
    "arrays from a persisted frame": lambda f: arrays(*columns(f.merged.persist()), lengths=True),
}
UNPAIRED = {
    "merged X": lambda f: (f.merged[["x"]], f.plain.y),
    "broadcast X": lambda f: (f.csv.merge(lazy(KEYS, 2), on="k", how="left", broadcast=True)[["x"]], f.csv.y),
    "right merge": lambda f: (f.csv.merge(KEYS, on="k", how="right").dropna()[["x"]], f.csv.y),
    "sorted X": lambda f: (f.plain.sort_values("x")[["x"]], f.plain.y),
    "sorted within": lambda f: (scrambled(f.csv)[["x"]], f.csv.y),
    "sorted within one": lambda f: (scrambled(f.lone)[["x"]], f.lone.y),
    "other masks": lambda f: (f.lone[["x"]][f.lone.w < MIDDLE], f.lone.y[f.lone.w > MIDDLE]),
    "two readers": lambda f: (f.bare[["x"]], f.csv.y),
    "two readers' arrays": lambda f: arrays(f.csv[["x"]], f.plain.y, lengths=True),
    "other index": lambda f: (f.plain[["x"]], lazy(MIXED.y, sort=False)),
    "counted afresh": lambda f: (f.ordered.repartition(npartitions=1).reset_index(drop=True)[["x"]], f.lone.y),
    "persisted X": lambda f: (f.shuffled[["x"]].persist(), f.shuffled.y),
    "shuffled arrays": lambda f: arrays(*columns(f.shuffled)),
    "measured arrays": lambda f: tuple(one.compute_chunk_sizes() + 0 for one in arrays(*columns(f.merged))),
    "sorted array": lambda f: arrays(scrambled(kept := f.csv.persist())[["x"]], kept.y),
    "merged X and pandas y": lambda f: (f.merged[["x"]], TABLE.y),
    "merged X and NumPy y": lambda f: (f.merged[["x"]], TABLE.y.to_numpy()),
    "merged array and NumPy y": lambda f: (f.merged[["x"]].to_dask_array(lengths=True), TABLE.y.to_numpy()),
    "array X and merged y": lambda f: (da.from_array(TABLE[["x"]].to_numpy(), 50), f.merged.y),
    "sorted by from_pandas": lambda f: (lazy(MIXED[["x"]]), MIXED.y),
    "and a NumPy y": lambda f: (lazy(MIXED[["x"]]), MIXED.y.to_numpy()),
    "transformed": lambda f: (fastml.PCA().fit(TABLE[["x"]]).transform(f.merged[["x"]]), f.plain.y),
}


@pytest.mark.parametrize("case", PAIRED)
def test_rows_that_are_shown_to_belong_together(frames, case):
    assert_right(fastml.LinearRegression().fit(*PAIRED[case](frames)))


@pytest.mark.parametrize("case", UNPAIRED)
def test_the_rest_are_refused(frames, case):
    with pytest.raises(ValueError, match=REFUSAL):
        fastml.LinearRegression().fit(*UNPAIRED[case](frames))


@pytest.mark.parametrize("case", ["merged X", "sorted within", "other index"])
@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, other: fastml.PCA().fit(X, sample_weight=abs(other)),
        lambda model, X, other: fastml.GaussianNB().partial_fit(X, other > 0, classes=[False, True]),
        lambda model, X, other: model.score(X, other),
        lambda model, X, other: model.predict(X, offset=other).compute(),
    ],
    ids=["weights", "partial_fit", "score", "offset"],
)
def test_in_every_method(frames, case, call):
    model = fastml.GeneralizedLinearModel().fit(*columns(TABLE))
    with pytest.raises(ValueError, match=REFUSAL):
        call(model, *UNPAIRED[case](frames))


def test_a_computed_x_takes_no_lazy_column(frames):
    with pytest.raises(ValueError, match="X is in memory but y is a Dask column"):
        fastml.Ridge().fit(frames.merged[["x"]].compute(), frames.merged.y)


def test_a_pipeline_keeps_transformed_rows_with_their_targets(frames):
    model = make_pipeline(fastml.PCA(), fastml.LinearRegression()).fit(frames.merged[["x", "w"]], frames.merged.y)
    assert_allclose(model.predict(TABLE[["x", "w"]]), TABLE.y)


def test_only_the_columns_in_use_are_read_and_only_once():
    asked = []

    def read(start, columns=None):
        asked.append(sorted(columns or TABLE))
        return TABLE[start : start + 60][columns or list(TABLE)].reset_index(drop=True)

    assert_right(fastml.LinearRegression().fit(*columns(dd.from_map(read, [0, 60], meta=TABLE[:0]))))
    assert asked == [["x", "y"]] * 2


@pytest.mark.parametrize("hold", [lazy, pd.DataFrame, lambda table: pl.DataFrame(table.to_dict("list"))])
def test_names_mean_the_same_wherever_the_frame_is(hold):
    table = TABLE.assign(y=np.exp(TABLE.x + TABLE.k / 9).round(), k=TABLE.k / 9)
    frame, X, model = hold(table), table[["x"]], fastml.PoissonRegressor(tol=1e-9)
    expected = clone(model).fit(X, table.y, table.w, table.k)
    model = pickle.loads(pickle.dumps(model.fit(frame, "y", "w", offset="k")))
    assert list(model.feature_names_in_) == ["x"]
    assert_allclose(model.predict(frame, offset="k"), expected.predict(X, table.k))
    assert_allclose(model.score(frame, "y", "w", "k"), expected.score(X, table.y, table.w, table.k))
    with pytest.raises(ValueError, match="unseen at fit time:\n- k"):
        model.predict(frame)
    with pytest.raises(ValueError, match="unseen at fit time"):
        model.fit(X, table.y).predict(table[["x", "y"]])


@pytest.mark.parametrize(
    "model", [fastml.SVC(), fastml.LogisticRegression(), fastml.Lasso(0.01), fastml.KMeans(2, random_state=0)], ids=repr
)
def test_names_in_other_models(model):
    table = TABLE.assign(y=TABLE.y > 0)
    X = table[["x", "k"]]
    frame, y = (table.drop(columns="y"), None) if isinstance(model, fastml.KMeans) else (table, "y")
    named, expected = clone(model).fit(frame, y, sample_weight="w"), clone(model).fit(X, table.y, table.w)
    assert_allclose(named.predict(frame), expected.predict(X))
    assert_allclose(named.score(frame, y, "w"), expected.score(X, table.y, table.w))


def test_names_in_a_stream(frames):
    model = fastml.LinearRegression().partial_fit(TABLE[["x", "y"]], "y")
    assert_right(model.partial_fit(frames.merged[["x", "y"]], "y"))


@pytest.mark.parametrize(("X", "cause"), [(TABLE, "has 0 of that name"), (TABLE.to_numpy(), "must be a data frame")])
def test_a_name_that_is_no_column(X, cause):
    with pytest.raises(ValueError, match=cause):
        fastml.Ridge().fit(X, "target")
