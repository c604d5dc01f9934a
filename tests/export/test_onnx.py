"""onnxruntime gives each exported model's own answers, on rows that the export did not see."""

import subprocess
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import sklearn.compose
import sklearn.ensemble
import sklearn.feature_selection
import sklearn.impute
import sklearn.linear_model
import sklearn.pipeline
import sklearn.preprocessing
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer

import fastml as fm
from fastml.export import onnx_inputs, to_onnx
from fastml.export._converters import OF_MATRIX

METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")
N = 120
RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(2, N, 4))
SIGNAL = X @ [1, -1, 0.5, 0] + RANDOM.normal(size=N) / 2
POSITIVE = np.exp(SIGNAL / 4)
TWO = np.where(SIGNAL > 0, 7, 3)
FOUR = np.array(["a", "b", "c", "d"])[np.digitize(SIGNAL, [-1, 0, 1])]


def fitted(model, X, y=None):
    model = clone(model)
    model.set_params(**{name: 0 for name in model.get_params() if name.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"):  # The fits are cut short.
        return model.fit(X, y)


def answers(graph, rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    names = [output.name for output in graph.graph.output]
    return dict(zip(names, session.run(None, onnx_inputs(graph, rows)), strict=True))


def assert_same(model, X, new, tolerance=1e-9):
    graph = to_onnx(model, X)
    onnx.checker.check_model(graph, full_check=True)
    found = answers(graph, new)
    methods = ["transform"] if isinstance(model, fm.PCA) else METHODS
    assert list(found) == [method for method in methods if hasattr(model, method)]
    for method, answer in found.items():
        right = getattr(model, method)(new)
        right = right.toarray() if sparse.issparse(right) else np.asarray(right)
        assert answer.shape == right.shape
        if right.dtype.kind == "f":
            assert answer.dtype == right.dtype
            np.testing.assert_allclose(answer, right, rtol=tolerance, atol=tolerance, err_msg=method)
        else:
            assert answer.tolist() == right.tolist()


CLASSIFIERS = [
    fm.LogisticRegression(),
    fm.LogisticRegression(multi_class="ovr"),
    fm.LogisticRegressionCV(Cs=2, cv=2),
    fm.SGDClassifier(loss="log_loss"),
    fm.SGDClassifier(loss="modified_huber"),
    fm.Perceptron(),
    fm.RidgeClassifier(),
    fm.LinearSVC(),
    fm.SVC(),
    fm.SVC(probability=True),
    fm.SVC(kernel="poly", coef0=1, break_ties=True),
    fm.SVC(kernel="linear", decision_function_shape="ovo"),
    fm.MLPClassifier((5, 3), activation="tanh", max_iter=5),
    fm.LinearDiscriminantAnalysis(),
    fm.QuadraticDiscriminantAnalysis(),
    fm.GaussianNB(),
    fm.BernoulliNB(binarize=0.1),
    fm.DecisionTreeClassifier(),
    fm.RandomForestClassifier(4),
    fm.ExtraTreesClassifier(4, min_samples_leaf=3),
    fm.AdaBoostClassifier(n_estimators=5),
    fm.HistGradientBoostingClassifier(max_iter=3),
]
OTHERS = [
    fm.LinearRegression(fit_intercept=False),
    fm.Ridge(),
    fm.RidgeCV(),
    fm.Lasso(0.01),
    fm.LassoCV(cv=2),
    fm.ElasticNet(0.01),
    fm.ElasticNetCV(cv=2),
    fm.BayesianRidge(),
    fm.SGDRegressor(),
    fm.PoissonRegressor(),
    fm.GammaRegressor(),
    fm.TweedieRegressor(power=0),
    fm.GeneralizedLinearModel(family="gamma", link="inverse"),
    fm.SVR(kernel="sigmoid"),
    fm.SVR(epsilon=100),
    fm.OneClassSVM(),
    fm.LinearSVR(),
    fm.KernelRidge(),
    fm.KernelRidge(kernel="rbf"),
    fm.KernelRidge(kernel="cosine"),
    fm.Nystroem("poly", kernel_params={"degree": 2}, gamma=0.5, n_components=6),
    fm.Nystroem("linear", n_components=3),
    fm.MLPRegressor(hidden_layer_sizes=5, max_iter=5),
    fm.MLPRegressor(hidden_layer_sizes=5, loss="poisson", activation="logistic", max_iter=5),
    fm.KMeans(3),
    fm.KMeans(3, metric="cosine"),
    fm.MiniBatchKMeans(3),
    fm.KMedians(3),
    fm.PCA(2),
    fm.TruncatedSVD(),
    fm.PCA(whiten=True),
    fm.DecisionTreeRegressor(min_samples_leaf=N),
    fm.RandomForestRegressor(3),
    fm.ExtraTreesRegressor(3),
    fm.IsolationForest(n_estimators=5, max_features=2),
    fm.HistGradientBoostingRegressor(max_iter=3, loss="poisson"),
    fm.StandardScaler(),
    fm.MinMaxScaler(clip=True),
    fm.MeanNormalizer(),
    fm.PolynomialFeatures(3),
    fm.GridSearchCV(fm.make_pipeline(fm.StandardScaler(), fm.Ridge()), {"ridge__alpha": [1, 9]}, cv=2),
]
OF_COUNTS = [fm.MultinomialNB(), fm.MultinomialNB(alpha=0), fm.ComplementNB(norm=True), fm.CategoricalNB()]


def test_every_converter_is_tried():
    assert set(OF_MATRIX) <= {type(model) for model in CLASSIFIERS + OTHERS + OF_COUNTS}


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_classifiers(model):
    assert_same(fitted(model, X, TWO), X, NEW)
    assert_same(fitted(model, X, FOUR), X, 3 * NEW)


@pytest.mark.parametrize("model", OTHERS, ids=repr)
def test_other_models(model):
    assert_same(fitted(model, X, POSITIVE), X, NEW)


@pytest.mark.parametrize("model", OF_COUNTS, ids=repr)
def test_counts_and_unseen_categories(model):
    counts = abs(2 * X).astype(np.int32)
    assert_same(fitted(model, counts, FOUR), counts, abs(4 * NEW).astype(np.int32))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fm.GeneralizedLinearModel(family="bernoulli"), TWO > 5),
        (fm.Ridge(), X[:, :2]),
        (fm.KernelRidge(kernel="sigmoid"), X[:, :2]),
        (fm.RidgeClassifier(), (X[:, :2] > 0).astype(int)),
        (fm.RandomForestRegressor(3), X[:, :2]),
        (fm.MLPRegressor(hidden_layer_sizes=5, max_iter=5), X[:, :2] * [1e6, 1e-3] + 50),
        (fm.MLPClassifier(5, max_iter=5), (X[:, :3] > 0).astype(int)),
        (fm.LogisticRegression(), TWO > 5),
        (fm.LogisticRegression(), TWO.astype(float)),
        (fm.GaussianNB(), np.ones(N, int)),
        (fm.MLPClassifier(5, max_iter=5), np.ones(N, int)),
    ],
)
def test_kinds_of_target(model, y):
    assert_same(fitted(model, X, y), X, NEW)


@pytest.mark.parametrize(
    "model", [fm.SVC(), fm.LinearDiscriminantAnalysis(), fm.GaussianNB(), fm.KMeans(3), fm.PCA(), fm.MinMaxScaler()]
)
def test_a_large_offset_costs_no_digits(model):
    assert_same(fitted(model, X + 1e9, FOUR), X + 1e9, NEW + 1e9)


def test_thresholds_that_float32_cannot_tell_apart():
    close = 1 + 1e-12 * X
    assert_same(fitted(fm.RandomForestClassifier(3), close, FOUR), close, 1 + 1e-12 * NEW)


@pytest.mark.parametrize(
    "model",
    [fm.SVC(), fm.make_pipeline(fm.StandardScaler(), fm.DecisionTreeClassifier()), fm.BernoulliNB(binarize=0.1)],
)
def test_float32(model):
    single, new = np.float32([X, NEW]).round(1)
    model = fitted(model, single, FOUR)
    assert onnx_inputs(to_onnx(model, single), NEW)["X"].dtype == np.float32
    assert_same(model, single, new, 1e-4)


def test_cosine_of_zeros_and_of_extreme_rows():
    assert_same(fitted(fm.KMeans(3, metric="cosine"), X), X, NEW[:3] * [[0], [1e-200], [1e200]])


def test_sparse_rows_and_precomputed_kernels():
    rows = sparse.csr_array(X * (X > 0))
    assert_same(fitted(fm.SVC(), rows, FOUR), rows, NEW)
    assert_same(fitted(fm.SVC(kernel="precomputed"), X @ X.T, FOUR), X @ X.T, NEW @ X.T)
    assert_same(fitted(fm.KernelRidge(kernel="precomputed"), X @ X.T, SIGNAL), X @ X.T, NEW @ X.T)
    assert_same(fitted(fm.Nystroem("precomputed", n_components=3), X @ X.T), X @ X.T, NEW @ X.T)


@pytest.mark.parametrize(
    "model",
    [
        fm.RandomForestClassifier(3),
        fm.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5),
        fm.SimpleImputer(add_indicator=True),
    ],
)
def test_missing_numbers(model):
    gappy = np.where([0, 1, 1, 0] * X > 0.5, np.nan, X)
    assert_same(fitted(model, gappy, FOUR), gappy, np.where(X > 0.8, np.nan, NEW))


def table(values, towns):
    places = np.digitize(values[:, 0], np.linspace(-1.5, 1.5, len(towns) - 1))
    return pd.DataFrame(
        {
            "town": np.array(towns, object)[places],
            "size": np.where(values[:, 3] > 1, np.nan, values[:, 1]),
            "id": 2**60 + (len(towns) * abs(values[:, 2]) / 4).astype(int),
            "flag": values[:, 3] > 0,
            "grade": pd.Categorical(np.where(values[:, 1] > 1, np.nan, values[:, 1].round())),
        }
    )


TABLE = table(X, ["Ayr", "", None, "Zürich", "None", "Ely"])
NEW_TABLE = table(NEW, ["Ayr", "", None, "Zürich", "None", "Ely", "unseen", "Ayr"])
LEVELS = ["town", "id", "flag", "grade"]


@pytest.mark.parametrize(
    "encoder",
    [
        fm.OneHotEncoder(handle_unknown="ignore"),
        fm.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"),
        fm.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        sklearn.preprocessing.OneHotEncoder(handle_unknown="ignore"),
    ],
)
@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_encoders_with_gaps_and_unseen_categories(encoder):
    assert_same(fitted(encoder, TABLE[LEVELS]), TABLE[LEVELS], NEW_TABLE[LEVELS])


def test_a_category_that_the_encoder_refuses_fails_the_run():
    graph = to_onnx(fitted(fm.OneHotEncoder(), TABLE[["town"]]), TABLE[["town"]])
    with pytest.raises(Exception, match="out of data bounds"):
        answers(graph, NEW_TABLE)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda X: pl.DataFrame(X.drop(columns="grade").to_dict("list"))])
def test_boosting_on_categories(frame):
    known, new = (frame(rows.astype({"town": object}).replace({"town": {np.nan: None}})) for rows in (TABLE, NEW_TABLE))
    model = fm.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=3)
    assert_same(fitted(model, known, FOUR), known, new)


def test_mixed_naive_bayes():
    assert_same(fitted(fm.MixedNB(kinds={"id": "categorical"}), TABLE, FOUR), TABLE, NEW_TABLE)


def test_boosting_on_more_categories_than_one_word_of_a_set():
    codes = np.arange(400.0)[:, None] % 70
    model = fm.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2, categorical_features=[0])
    assert_same(fitted(model, codes, np.sin(codes[:, 0])), codes, np.append(np.arange(-1, 99), np.nan)[:, None])


@pytest.mark.parametrize("home", [(fm, fm, fm), (sklearn.compose, sklearn.pipeline, sklearn.impute)])
def test_a_pipeline_over_a_frame(home):
    compose, pipeline, impute = home
    columns = compose.ColumnTransformer(
        [
            ("numbers", pipeline.make_pipeline(impute.SimpleImputer(), fm.StandardScaler()), ["size"]),
            (
                "towns",
                pipeline.make_pipeline(
                    impute.SimpleImputer(strategy="most_frequent"), fm.OneHotEncoder(handle_unknown="ignore")
                ),
                ["town"],
            ),
            ("unread", "drop", ["id", "grade", "day"]),
        ],
        remainder="passthrough",
        transformer_weights={"numbers": 2},
    )
    known, new = (rows.assign(day=pd.Timestamp(0)) for rows in (TABLE, NEW_TABLE))
    if impute is sklearn.impute:  # it takes None, which pandas 2 keeps among strings, for a value
        known, new = (rows.assign(town=rows.town.where(rows.town.notna(), np.nan)) for rows in (known, new))
    model = fitted(pipeline.make_pipeline(columns, fm.LogisticRegression()), known, FOUR)
    assert [one.name for one in to_onnx(model, known).graph.input] == ["town", "size", "flag"]
    assert_same(model, known[known.columns[::-1]], new)


def test_a_frame_whose_columns_are_numbered():
    assert_same(fitted(fm.Ridge(), pd.DataFrame(X), SIGNAL), pd.DataFrame(X), pd.DataFrame(NEW))


def test_text_is_refused():
    texts = ["one cat", "two dogs"]
    model = fm.make_pipeline(CountVectorizer(), fm.MultinomialNB()).fit(texts, [0, 1])
    with pytest.raises(fm.UnsupportedError, match="CountVectorizer cannot be exported"):
        to_onnx(model, texts)


def test_a_target_that_is_a_named_column():
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert_same(fitted(fm.Ridge(), frame, "d"), frame, frame * 2)


@pytest.mark.parametrize(
    "steps",
    [
        [sklearn.preprocessing.RobustScaler(), sklearn.feature_selection.SelectKBest(k=3), fm.LogisticRegression()],
        [sklearn.pipeline.make_union(fm.PCA(2), fm.KMeans(2)), sklearn.ensemble.RandomForestClassifier(2)],
    ],
)
def test_steps_of_scikit_learn(steps):
    assert_same(fitted(fm.make_pipeline(*steps), X, FOUR), X, NEW, 1e-5)


class Doubled(fm.Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (fm.GaussianMixture(), None, "GaussianMixture cannot be exported"),
        (fm.make_pipeline(fm.FastICA(), fm.Ridge()), SIGNAL, "FastICA cannot be exported"),
        (
            fm.make_pipeline(sklearn.preprocessing.FunctionTransformer(np.sin), fm.Ridge()),
            SIGNAL,
            "FunctionTransformer",
        ),
        (fm.KernelRidge(kernel="laplacian"), SIGNAL, "kernel='laplacian'"),
        (Doubled(), SIGNAL, "Doubled cannot be exported"),
        (fm.SVC(kernel=lambda a, b: a @ b.T), TWO, "SVC .* kernel is a Python function"),
        (fm.DecisionTreeClassifier(), np.column_stack([TWO, TWO]), "several outputs"),
        (fm.AdaBoostClassifier(fm.GaussianNB(), n_estimators=2), TWO, "its estimator must be"),
        (fm.GridSearchCV(fm.Ridge(), {"alpha": [1]}, refit=False), SIGNAL, "refit=False"),
    ],
)
def test_refusals_name_the_cause(model, y, message):
    with pytest.raises(fm.UnsupportedError, match=message):
        to_onnx(fitted(model, X, y), X)


@pytest.mark.parametrize(("values", "message"), [(["nan"], "marks a gap"), ([None, np.nan], "None and NaN")])
def test_categories_that_a_graph_would_confuse(values, message):
    rows = np.array(["a", *values], object)[:, None]
    with pytest.raises(fm.UnsupportedError, match=message):
        to_onnx(fm.OneHotEncoder().fit(rows), rows[:1])


def test_a_graph_that_answers_differently_is_refused():
    """skl2onnx stores this model's coefficients as float32."""
    model = sklearn.linear_model.LogisticRegression().fit(X, TWO)
    model.intercept_ -= 1e7 * model.coef_.sum()
    with pytest.raises(fm.UnsupportedError, match=r"LogisticRegression .* differs"):
        to_onnx(model, np.float32(X + 1e7))


def test_bad_input():
    model = fm.Ridge().fit(X, SIGNAL)
    with pytest.raises(NotFittedError):
        to_onnx(fm.Ridge(), X)
    with pytest.raises(ValueError, match="3 features"):
        to_onnx(model, X[:, :3])
    with pytest.raises(ValueError, match="at least one row"):
        to_onnx(model, X[:0])
    with pytest.raises(ValueError, match="takes int64"):
        onnx_inputs(to_onnx(model, X.astype(np.int64)), X)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match=r"skl2onnx.*fastml\[onnx\]"):
        to_onnx(fm.Ridge(), X)


SWITCHED = """
import sys
import fastml, numpy as np
assert "onnx" not in sys.modules and fastml.export.to_onnx
fastml.accelerate()
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
import onnxruntime

def refuse(self, X, y):
    raise fastml.UnsupportedError("So that scikit-learn fits it.")

fastml.LinearSVC.fit = refuse
X = np.random.default_rng(0).normal(size=(30, 3))
for last, is_ours in (Ridge(), True), (LinearSVC(), False):
    model = make_pipeline(StandardScaler(), last).fit(X, X.argmax(axis=1))
    assert (last._model is not None) == is_ours
    session = onnxruntime.InferenceSession(fastml.export.to_onnx(model, X).SerializeToString())
    np.testing.assert_allclose(session.run(["predict"], {"X": -X})[0], model.predict(-X))
"""


def test_models_fitted_under_the_switch():
    subprocess.run([sys.executable, "-c", SWITCHED], check=True)


def test_lists_with_none_are_imputed_and_encoded():
    rows = [["a", 1.0], [None, 2.0], ["b", None], ["a", 2.0]]
    imputer = fm.SimpleImputer(strategy="most_frequent", add_indicator=True)
    assert_same(fm.make_pipeline(imputer, fm.OrdinalEncoder()).fit(rows), rows, [[None, None], ["b", 1.0]])


def test_a_record_is_refused_with_the_way_to_give_one_row():
    X = pd.DataFrame({"size": [1.0, 2.0, 4.0]})
    graph = to_onnx(fm.Ridge().fit(X, [1, 2, 3]), X)
    with pytest.raises(ValueError, match="must be a table; got dict"):
        onnx_inputs(graph, {"size": 3.0})
