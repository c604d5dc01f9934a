import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import compose, impute, preprocessing
from sklearn.pipeline import make_pipeline

import fastml.compose
import fastml.impute
import fastml.preprocessing
from fastml._base.maps import passes
from fastml.compose import make_column_selector
from tests.mixed_tables import assert_acts_as, assert_same, mixed

TRAIN, QUERY = mixed(0), mixed(1, 30, unseen=True)
TRAIN["price"], QUERY["price"] = TRAIN.price.astype(float), QUERY.price.astype(float)
STRINGS = ["fuel", "region", "use"]
IGNORE = {"handle_unknown": "ignore"}


def census(pre, imp):
    numbers = make_pipeline(imp.SimpleImputer(), pre.StandardScaler())
    return [(numbers, ["price", "age"]), (pre.OneHotEncoder(**IGNORE), STRINGS)]


def filled_strings(pre, imp):
    return [
        (make_pipeline(imp.SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(**IGNORE)), STRINGS),
        (make_pipeline(imp.SimpleImputer(strategy="constant"), pre.OneHotEncoder(drop="first", **IGNORE)), ["fuel"]),
        (make_pipeline(imp.SimpleImputer(strategy="median"), pre.OneHotEncoder(**IGNORE)), ["age"]),
    ]


def long_chains(pre, imp):
    ordinal = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    return [
        (make_pipeline(ordinal, imp.SimpleImputer(), "passthrough", pre.MinMaxScaler()), STRINGS),
        (make_pipeline(imp.SimpleImputer(add_indicator=True), pre.StandardScaler(), pre.MinMaxScaler()), ["age"]),
        (make_pipeline(pre.MinMaxScaler(), imp.SimpleImputer()), ["age", "doors"]),
    ]


def selections(pre, imp):
    return [
        (pre.StandardScaler(), make_column_selector(dtype_include="number")),
        (pre.OneHotEncoder(), slice("doors", "region")),
        (pre.OrdinalEncoder(), [-1]),
        ("passthrough", np.arange(6) == 4),
        (pre.MinMaxScaler(), []),
        ("drop", slice(1, 2)),
    ]


def foreign(pre, imp):
    return [(preprocessing.RobustScaler(), ["age"]), (pre.OneHotEncoder(sparse_output=False, **IGNORE), STRINGS)]


def no_single_map(pre, imp):
    dense = pre.OneHotEncoder(sparse_output=False, **IGNORE)
    return [(make_pipeline(dense, pre.StandardScaler()), STRINGS), (pre.MinMaxScaler(clip=True), ["age"])]


def strings_kept(pre, imp):
    return [(pre.StandardScaler(), ["age"]), ("passthrough", STRINGS)]


COMPILED = [census, filled_strings, long_chains, selections]


def ours(steps, **options):
    return fastml.compose.make_column_transformer(*steps(fastml.preprocessing, fastml.impute), **options)


def theirs(steps, **options):
    return compose.make_column_transformer(*steps(preprocessing, impute), **options)


@pytest.mark.parametrize("options", [{}, {"remainder": "passthrough", "sparse_threshold": 0.9}])
@pytest.mark.parametrize("steps", [*COMPILED, foreign, no_single_map, strings_kept])
def test_results_are_scikit_learns(steps, options):
    model, peer = ours(steps, **options), theirs(steps, **options)
    reordered = QUERY.iloc[:, ::-1].assign(extra="x")
    assert_acts_as(model, peer, TRAIN, QUERY, QUERY[-1:], QUERY[:12], reordered, reordered[:2])
    assert model.output_indices_ == peer.output_indices_
    assert model.sparse_output_ == peer.sparse_output_
    assert list(model.named_transformers_) == list(peer.named_transformers_)
    assert_same(pickle.loads(pickle.dumps(model)).transform(TRAIN), peer.transform(TRAIN))


@pytest.mark.parametrize("steps", COMPILED)
def test_our_steps_never_run_by_themselves(steps, monkeypatch):
    model = ours(steps, remainder="passthrough")
    monkeypatch.delattr(fastml.compose.ColumnTransformer, "_fit_each")
    model.fit_transform(TRAIN)
    widths = []
    write = passes.write_output
    monkeypatch.setattr(passes, "write_output", lambda plan, *rest: widths.append(plan.width) or write(plan, *rest))
    assert [model.transform(TRAIN).shape[1]] == widths


def test_frames_out_and_weights():
    assert_acts_as(*(make(foreign).set_output(transform="pandas") for make in (ours, theirs)), TRAIN, QUERY)
    weighted = (make(census).set_params(transformer_weights={"pipeline": 3}) for make in (ours, theirs))
    assert_acts_as(*weighted, TRAIN, QUERY)


@pytest.mark.parametrize(
    "convert", [pytest.param(pl.from_pandas, marks=pytest.mark.current_peer), pa.Table.from_pandas]
)
def test_other_frames(convert):
    model = ours(census, remainder="passthrough").fit(convert(TRAIN))
    peer = theirs(census, remainder="passthrough").fit(TRAIN)
    for rows in (QUERY, QUERY[:3]):
        assert_same(model.transform(convert(rows)), peer.transform(rows))


def test_float32_stays_float32():
    def steps(pre, imp):
        return [(pre.StandardScaler(), [0]), (pre.OneHotEncoder(dtype=np.float32), [1])]

    assert_acts_as(ours(steps), theirs(steps), TRAIN[["age", "doors"]].to_numpy(np.float32))


def test_sparse_columns_stay_sparse():
    def steps(pre, imp):
        return [(pre.StandardScaler(with_mean=False), ["doors"])]

    X = TRAIN.assign(doors=(TRAIN.doors > 2).astype(pd.SparseDtype(float, 0)))
    assert_acts_as(ours(steps, sparse_threshold=0.9), theirs(steps, sparse_threshold=0.9), X)


def shift_mean(model):
    model.named_transformers_["pipeline"][-1].mean_[0] += 1


def change_fill(model):
    model.named_transformers_["pipeline"][0].statistics_[1] = -3


def drop_a_step(model):
    model.named_transformers_["pipeline"].steps.pop()


def swap_in_a_foreign_step(model):
    model.transformers_[0] = "pipeline", preprocessing.RobustScaler().fit(TRAIN[["price", "age"]]), ["price", "age"]


def stop_centring(model):
    model.named_transformers_["pipeline"].set_params(standardscaler__with_mean=False)


@pytest.mark.parametrize("change", [shift_mean, change_fill, drop_a_step, swap_in_a_foreign_step, stop_centring])
def test_a_change_after_the_fit_counts(change):
    model, peer = ours(census).fit(TRAIN), theirs(census).fit(TRAIN)
    model.transform(QUERY)
    change(model)
    change(peer)
    assert_same(model.transform(QUERY), peer.transform(QUERY))


def test_errors_name_the_column_and_the_remedy():
    model = ours(census).set_params(onehotencoder__handle_unknown="error").fit(TRAIN)
    with pytest.raises(ValueError, match=r"\['coal'\] in column 'fuel'.*handle_unknown"):
        model.transform(QUERY.iloc[-1:, ::-1])
    with pytest.raises(ValueError, match=r"missing: \['age'\]. Add them"):
        model.transform(TRAIN.drop(columns=["age", "doors"]))
    with pytest.raises(ValueError, match=r"infinity.*'price'"):
        model.transform(TRAIN[:1].assign(price=np.inf))


@pytest.mark.parametrize(("step", "columns"), [("drop", [0]), (fastml.preprocessing.StandardScaler(), [])])
def test_with_no_column_left_it_gives_rows_of_no_width(step, columns):
    X = np.eye(3)
    model = fastml.compose.ColumnTransformer([("only", step, columns)])
    assert model.fit_transform(X).shape == model.transform(X).shape == (3, 0)
