import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import compose, pipeline, preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import fastml
from fastml import LinearRegression, LogisticRegression, Pipeline, PolynomialFeatures, Ridge, make_pipeline

ANSWERS = ["predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples", "transform"]
METHODS = [*ANSWERS, "fit_transform", "fit_predict", "score", "inverse_transform"]
LAST_STEPS = [
    LogisticRegression(),
    fastml.KMeans(2, random_state=0),
    fastml.PCA(2),
    DecisionTreeClassifier(random_state=0, min_samples_leaf=25),
    preprocessing.FunctionTransformer(np.abs),
    "passthrough",
]


@pytest.fixture
def cars(rng):
    frame = pd.DataFrame({"age": rng.uniform(1, 9, 60), "power": rng.normal(size=60), "w": rng.integers(1, 4, 60)})
    return frame.assign(price=3 - frame.age + frame.power**2 + rng.normal(size=60))


@pytest.mark.parametrize("last", LAST_STEPS, ids=lambda step: type(step).__name__)
def test_every_method_answers_as_scikit_learns(rng, last):
    X, y = rng.normal(size=(60, 3)), np.arange(60) % 2
    steps = [("scale", preprocessing.MaxAbsScaler()), ("skip", None), ("terms", PolynomialFeatures()), ("last", last)]
    ours, peer = clone(Pipeline(steps)).fit(X, y), clone(pipeline.Pipeline(steps)).fit(X, y)
    for method in METHODS:
        assert hasattr(ours, method) == hasattr(peer, method), method
        if hasattr(peer, method):
            arguments = (X,) if method in ANSWERS else (X, y)
            assert_array_equal(getattr(ours, method)(*arguments), getattr(peer, method)(*arguments), method)


@pytest.mark.parametrize(
    ("steps", "params"),
    [
        ([("a", PolynomialFeatures()), ("a", Ridge())], {}),
        ([("a__b", Ridge())], {}),
        ([("memory", Ridge())], {}),
        ([("a", Ridge()), ("b", Ridge())], {}),
        ([("a", "pass"), ("b", Ridge())], {}),
        ([("a", 3)], {}),
        ([("a", Ridge)], {}),
        ([], {}),
        ("ridge", {}),
        ([("a", Ridge())], {"sample_weight": [1, 1]}),
        ([("a", Ridge())], {"b__sample_weight": [1, 1]}),
    ],
)
def test_mistakes_get_scikit_learns_errors(steps, params):
    with pytest.raises((ValueError, TypeError, KeyError, AttributeError)) as expected:
        pipeline.Pipeline(steps).fit(np.eye(2), [0, 1], **params)
    with pytest.raises(expected.type) as found:
        Pipeline(steps).fit(np.eye(2), [0, 1], **params)
    assert str(found.value) == str(expected.value)


@pytest.mark.current_peer
def test_an_unfitted_pipeline_says_so():
    with pytest.raises(NotFittedError, match="Pipeline"):
        make_pipeline(PolynomialFeatures(), Ridge()).predict(np.eye(2))


def test_memory_and_verbose(tmp_path, capsys):
    given = PolynomialFeatures()
    make_pipeline(given, Ridge(), memory=str(tmp_path), verbose=True).fit(np.eye(3), [0, 1, 2])
    assert "(step 2 of 2) Processing ridge" in capsys.readouterr().out
    assert list(tmp_path.rglob("output.pkl"))
    assert not hasattr(given, "n_features_in_")


def test_metadata_is_routed_and_transformed(cars):
    class Validated(Ridge):
        def fit(self, X, y, sample_weight=None, X_val=None):
            self.width = X_val.shape[1]
            return super().fit(X, y, sample_weight)

    X = cars[["age", "power"]]
    with sklearn.config_context(enable_metadata_routing=True):
        last = Validated().set_fit_request(sample_weight=True, X_val=True)
        model = make_pipeline(PolynomialFeatures(), last, transform_input=["X_val"])
        model.fit(cars, "price", sample_weight="w", X_val=X[:5])
    assert last.width == 6
    assert_allclose(last.coef_, Ridge().fit(PolynomialFeatures().fit_transform(X), cars.price, cars.w).coef_)


@pytest.mark.skipif(not hasattr(pipeline.Pipeline, "set_callbacks"), reason="callbacks came with scikit-learn 1.9")
def test_callbacks_are_called():
    calls = []

    class Recorder:
        def setup(self, estimator, context):
            calls.append("setup")

        def teardown(self, estimator, context):
            calls.append("teardown")

        def on_fit_task_begin(self, estimator, context):
            calls.append("begin")

        def on_fit_task_end(self, estimator, context):
            calls.append("end")

    make_pipeline(Ridge()).set_callbacks(Recorder()).fit(np.eye(2), [0, 1])
    assert calls == ["setup", "begin", "begin", "end", "end", "teardown"]


def test_vectors_may_name_columns(cars):
    X = cars[["age", "power"]]
    expected = pipeline.make_pipeline(PolynomialFeatures(), Ridge()).fit(X, cars.price, ridge__sample_weight=cars.w)
    model = make_pipeline(PolynomialFeatures(), Ridge()).fit(cars, "price", ridge__sample_weight="w")
    for rows in (cars, X):
        assert_array_equal(model.predict(rows), expected.predict(X))
        assert_array_equal(model[:-1].transform(rows), expected[:-1].transform(X))
    assert model.score(cars, "price", "w") == expected.score(X, cars.price, cars.w)
    assert model.fit(cars, cars.age).predict(cars).shape == (60,)  # the names are forgotten


def test_an_offset_may_name_a_column(cars):
    model = make_pipeline(PolynomialFeatures(1, include_bias=False), fastml.PoissonRegressor())
    model.fit(cars, "w", poissonregressor__offset="power")
    X = cars[["age", "price"]]
    expected = fastml.PoissonRegressor().fit(X, cars.w, offset=cars.power).predict(X, offset=cars.power)
    assert_allclose(model.predict(cars, offset="power"), expected)


def test_a_dask_frame_gives_the_model_in_memory(cars):
    lazy = dd.from_pandas(cars, npartitions=3)
    model = make_pipeline(PolynomialFeatures(), Ridge())
    expected = clone(model).fit(cars, "price", ridge__sample_weight="w").predict(cars)
    assert_allclose(model.fit(lazy, "price", ridge__sample_weight="w").predict(lazy).compute(), expected)


@pytest.mark.parametrize("verbose", [False, True])
def test_a_failed_refit_puts_back_every_step(cars, verbose):
    inner = pipeline.make_pipeline(preprocessing.MaxAbsScaler(), PolynomialFeatures())
    model = make_pipeline(inner, Ridge(), verbose=verbose).fit(cars, "price")
    before = model.predict(cars)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(100 * cars[["age"]], np.full(60, np.nan))
    assert_array_equal(model.predict(cars), before)


def test_a_search_sets_the_steps_parameters(cars):
    search = GridSearchCV(make_pipeline(PolynomialFeatures(), Ridge()), {"polynomialfeatures__degree": [1, 2]}, cv=3)
    assert search.fit(cars[["age", "power"]], cars.price).best_params_ == {"polynomialfeatures__degree": 2}
    assert type(search.best_estimator_[:1]) is Pipeline


def encoding(*branches):
    return compose.make_column_transformer((preprocessing.OneHotEncoder(drop="first"), ["fuel"]), *branches)


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ([encoding(("passthrough", ["age"]))], ["fuel_petrol", "age"]),
        (
            [encoding(("passthrough", ["age"])), PolynomialFeatures(interaction_only=True, include_bias=False)],
            ["fuel_petrol", "age", "fuel_petrol age"],
        ),
        (
            [encoding(("passthrough", ["age"]), (preprocessing.PowerTransformer(), ["age"]))],
            ["fuel_petrol", "passthrough__age", "powertransformer__age"],
        ),
        ([encoding(("passthrough", ["age"])), preprocessing.FunctionTransformer(np.sqrt)], ["x0", "x1"]),
    ],
)
def test_a_summary_names_the_encoded_columns(cars, steps, names):
    cars["fuel"] = np.where(cars.w > 1, "diesel", "petrol")
    model = make_pipeline(make_pipeline(*steps), LinearRegression()).fit(cars, "price")
    summary = model.summary(level=0.9)
    assert summary.names == ["intercept", *names]
    assert_array_equal(summary.intervals, model[-1].summary(0.9).intervals)
    assert not hasattr(model[-1], "feature_names_in_")


def test_only_a_model_with_a_summary_lends_one():
    assert not hasattr(make_pipeline(Ridge()), "summary")


CHAINS = [
    ["SimpleImputer", "StandardScaler", "MinMaxScaler"],
    ["StandardScaler", "SimpleImputer", "PolynomialFeatures", "MinMaxScaler", "StandardScaler"],
    ["SimpleImputer", "OneHotEncoder"],
    ["OrdinalEncoder", "SimpleImputer", "StandardScaler"],
]


def chain(library, names):
    return [getattr(library.impute if name == "SimpleImputer" else library.preprocessing, name)() for name in names]


@pytest.fixture
def gappy(rng):
    return np.where(rng.random((40, 3)) < 0.2, np.nan, rng.integers(5, size=(40, 3)))


@pytest.mark.parametrize("convert", [np.asarray, lambda X: pd.DataFrame(X, columns=list("abc"))])
@pytest.mark.parametrize("names", CHAINS, ids="-".join)
def test_composed_maps_answer_as_scikit_learns_steps(gappy, names, convert):
    X = convert(gappy)
    ours, peer = make_pipeline(*chain(fastml, names)).fit(X), pipeline.make_pipeline(*chain(sklearn, names)).fit(X)
    for rows in (X, X[:1]):
        found, expected = (sparse.csr_array(model.transform(rows)).toarray() for model in (ours, peer))
        assert_allclose(found, expected, atol=1e-12)


def test_maps_make_one_pass_that_follows_their_attributes(gappy, monkeypatch):
    frame = pd.DataFrame(gappy, columns=list("abc"))
    model = make_pipeline(fastml.SimpleImputer(), fastml.StandardScaler()).fit(frame)
    before = model.transform(frame)
    monkeypatch.setattr(fastml.StandardScaler, "transform", lambda *_: pytest.fail("a second pass"))
    model[1].scale_ *= 2
    assert_allclose(model.transform(frame), before / 2)
    with pytest.raises(ValueError, match="order"):
        model.transform(frame[["b", "a", "c"]])


def test_one_encoded_row_gets_its_answer_among_many(rng):
    X, y = rng.integers(60, size=(400, 2)), rng.integers(2, size=400)
    model = make_pipeline(fastml.OneHotEncoder(), LogisticRegression()).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], rtol=1e-12)
    assert sparse.issparse(model[:-1].transform(X[:1]))
