"""The searches give what scikit-learn's give on the same estimators, whose fits are separate."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse, stats
from sklearn import dummy, linear_model, metrics, pipeline, preprocessing, svm, tree
from sklearn import model_selection as theirs
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import fastml
from fastml import model_selection as ours

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 4))
REAL = X @ [1, -2, 0, 0.5] + RNG.normal(size=90)
BINARY = (REAL > 0).astype(int)
THREE = np.digitize(REAL, [-1, 1])
NAMES = np.array(["low", "fair", "high"], object)[THREE]
WEIGHTS = RNG.integers(0, 4, 90).astype(float)
GROUPS = np.arange(90) % 6
WORDS = np.array([f"word{i}" for i in range(60)])
TEXTS = [" ".join(RNG.choice(WORDS[20 * label :][:40], 6)) + f" only{i}" for i, label in enumerate(BINARY)]
ALPHAS = {"alpha": [0.1, 30]}


def assert_same_results(found, expected, tolerance=1e-6):
    assert list(found) == list(expected)
    for key, values in expected.items():
        if key.startswith("param_"):
            assert found[key].dtype == values.dtype
            assert found[key].tolist() == values.tolist()
        elif "time" not in key and key != "params":
            np.testing.assert_allclose(found[key], values, atol=tolerance, err_msg=key)


def assert_same_search(estimator, grid, X, y, params=None, tolerance=1e-6, **options):
    options = {"cv": 3} | options
    found = ours.GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    expected = theirs.GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    assert_same_results(found.cv_results_, expected.cv_results_, tolerance)
    assert {name for name in vars(found) if name[0] != "_"} == {name for name in vars(expected) if name[0] != "_"}
    if expected.refit:
        assert found.best_params_ == expected.best_params_
    return found


def logistic():
    return fastml.make_pipeline(fastml.StandardScaler(), fastml.LogisticRegression(tol=1e-10))


@pytest.mark.current_peer
@pytest.mark.parametrize("params", [{}, {"sample_weight": WEIGHTS}], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "grid", "y", "scoring"),
    [
        (fastml.Ridge(), ALPHAS, REAL, ["r2", "neg_mean_absolute_error", "neg_root_mean_squared_error"]),
        (fastml.Ridge(), ALPHAS, np.c_[REAL, BINARY], ["r2", "neg_mean_squared_error"]),
        (fastml.LogisticRegression(tol=1e-10), {"C": [0.1, 1]}, BINARY, ["roc_auc", "neg_log_loss", "f1"]),
        (fastml.GaussianNB(), {"var_smoothing": [1e-9, 1]}, NAMES, ["accuracy", "neg_log_loss"]),
        (tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, None]}, BINARY, ["roc_auc", "neg_log_loss"]),
    ],
    ids=["errors", "two targets", "two classes", "strings", "ties and certainties"],
)
def test_scores(model, grid, y, scoring, params):
    assert_same_search(model, grid, X, y, params, scoring=scoring, refit=scoring[0], return_train_score=True, cv=2)


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_a_constant_target_has_scikit_learns_r2(level):
    assert_same_search(dummy.DummyRegressor(strategy="constant"), {"constant": [level, 1]}, X, np.full(90, level))


def test_a_fold_of_one_class_has_no_roc_auc():
    folds = [(np.arange(60), np.flatnonzero(BINARY)[-5:]), (np.arange(60), np.arange(60, 90))]
    with pytest.warns(Warning, match="[Oo]nly one class"):
        scores = ours.cross_val_score(fastml.GaussianNB(), X, BINARY, cv=folds, scoring="roc_auc")
    assert np.isnan(scores).tolist() == [True, False]


@pytest.mark.parametrize(
    "container", [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.coo_array]
)
def test_containers(container):
    y = pd.Series(NAMES, index=np.arange(90)[::-1])
    found = ours.cross_val_score(fastml.KNeighborsClassifier(), container(X), y)
    np.testing.assert_array_equal(found, theirs.cross_val_score(fastml.KNeighborsClassifier(), X, NAMES))


def test_vectors_may_be_columns():
    frame = pd.DataFrame(X).add_prefix("x").assign(y=REAL, w=WEIGHTS, g=GROUPS)
    search = ours.GridSearchCV(fastml.Ridge(), ALPHAS, cv=ours.GroupKFold(3))
    expected = sklearn.clone(search).fit(X, REAL, sample_weight=WEIGHTS, groups=GROUPS)
    search.fit(frame, "y", sample_weight="w", groups="g")
    assert_same_results(search.cv_results_, expected.cv_results_)
    assert search.score(frame, "y") == pytest.approx(expected.score(X, REAL))


def test_class_weights_keep_their_labels():
    assert_same_search(logistic(), {"logisticregression__class_weight": [None, {"fair": 9}]}, X, NAMES)


def test_steps_may_be_swapped_or_skipped():
    model = pipeline.Pipeline([("scale", preprocessing.StandardScaler()), ("model", fastml.Ridge())])
    grid = [
        {"scale": ["passthrough", fastml.MinMaxScaler()], "model__alpha": [1, 2.5]},
        {"model": [tree.DecisionTreeRegressor(random_state=0)], "model__max_depth": [2, None]},
    ]
    assert_same_search(model, grid, X, REAL, {"model__sample_weight": WEIGHTS})
    assert not hasattr(grid[1]["model"][0], "tree_")


def test_training_scores_come_from_transform():
    model = pipeline.make_pipeline(preprocessing.TargetEncoder(), fastml.Ridge())
    found = ours.cross_validate(model, X.round(), REAL, cv=2, return_train_score=True, return_estimator=True)
    assert found["train_score"][0] == pytest.approx(found["estimator"][0].score(X.round()[45:], REAL[45:]))


def test_a_step_that_writes_to_its_input_spoils_no_other():
    def double(rows):
        rows *= 2
        return rows

    steps = preprocessing.FunctionTransformer(double), linear_model.Ridge(copy_X=False)
    grid = {"functiontransformer__validate": [False, True], "ridge__alpha": [30, 100]}
    assert_same_search(pipeline.make_pipeline(*steps), grid, X + 5, REAL, refit=False)


@pytest.mark.parametrize("library", [fastml, svm])
def test_precomputed_kernels(library):
    grid = {"kernel": ["precomputed", "rbf"], "C": [0.1, 1]}
    assert_same_search(library.SVC(tol=1e-8), grid, X @ X.T, BINARY, return_train_score=True)


def test_without_a_target():
    assert_same_search(fastml.KMeans(random_state=0), {"n_clusters": [2, 3]}, X, None)


@pytest.mark.parametrize("vectoriser", [TfidfVectorizer(sublinear_tf=True), CountVectorizer(binary=True)], ids=repr)
def test_text_has_the_vocabulary_of_each_fold(vectoriser):
    model = fastml.Pipeline([("terms", vectoriser), ("model", fastml.MultinomialNB())])
    grid = [
        {"terms__ngram_range": [(1, 1), (1, 2)], "terms__min_df": [1, 3]},
        {"terms__max_df": [0.15], "terms__max_features": [None, 20]},
    ]
    assert_same_search(model, grid, TEXTS, BINARY, scoring="neg_log_loss", tolerance=1e-12, cv=2)


def test_a_function_scores_the_whole_pipeline():
    def scoring(model, rows, y):
        return {"size": abs(model[-1].coef_).sum(), "right": np.mean(model.predict(rows) == y)}

    search = assert_same_search(
        logistic(), {"logisticregression__C": [0.1, 1]}, X, NAMES, scoring=scoring, refit="size"
    )
    assert search.score(X, NAMES) == abs(search.best_estimator_[-1].coef_).sum()
    with pytest.raises(ValueError, match="refit must be set"):
        search.set_params(refit=True).fit(X, NAMES)
    assert search.best_index_ == 1


def test_refit_may_be_a_function_or_false():
    assert assert_same_search(fastml.Ridge(), ALPHAS, X, REAL, refit=lambda results: 1).best_estimator_.alpha == 30
    assert not hasattr(assert_same_search(fastml.Ridge(), ALPHAS, X, REAL, refit=False), "predict")


def test_random_candidates_are_scikit_learns():
    space = {"alpha": stats.loguniform(0.1, 100), "fit_intercept": [True, False]}
    found, expected = (
        each.RandomizedSearchCV(fastml.Ridge(), space, n_iter=4, cv=2, random_state=0).fit(X, REAL)
        for each in (ours, theirs)
    )
    assert_same_results(found.cv_results_, expected.cv_results_)
    assert pickle.loads(pickle.dumps(found)).score(X, REAL) == pytest.approx(expected.score(X, REAL))


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        scale = preprocessing.StandardScaler().set_fit_request(sample_weight=False)
        model = pipeline.make_pipeline(scale, fastml.Ridge().set_fit_request(sample_weight="fitting"))
        scoring = {
            "weighted": metrics.get_scorer("r2").set_score_request(sample_weight=True),
            "plain": metrics.get_scorer("r2").set_score_request(sample_weight=False),
        }
        params = {"fitting": WEIGHTS + 1, "sample_weight": WEIGHTS, "groups": GROUPS}
        options = {"scoring": scoring, "refit": "plain", "cv": ours.GroupKFold(2)}
        assert_same_search(model, {"ridge__alpha": [1, 30]}, X, REAL, params, **options)
        with pytest.raises(UnsetMetadataPassedError):
            ours.cross_validate(fastml.Ridge(), X, REAL, params={"sample_weight": WEIGHTS})
        with pytest.raises(ValueError, match="only be passed in `params`"):
            ours.cross_validate(fastml.Ridge(), X, REAL, groups=GROUPS)


def test_a_failing_candidate_spoils_no_other():
    grid = {"alpha": [-1, 1]}
    with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 6"):
        assert_same_search(fastml.Ridge(), grid, X, REAL, error_score=-7, return_train_score=True)
    with warnings.catch_warnings(action="ignore"):
        assert_same_search(fastml.Ridge(), {"alpha": [-1, 1, -2, 1]}, X, REAL)
    with pytest.raises(ValueError, match=r"^alpha must be"):
        ours.GridSearchCV(fastml.Ridge(), grid, error_score="raise").fit(X, REAL)
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        ours.cross_validate(fastml.Ridge(alpha=-1), X, REAL)


def test_a_category_that_only_the_test_rows_have_fails_the_score():
    model = fastml.make_pipeline(fastml.OneHotEncoder(), fastml.Ridge())
    with pytest.warns(UserWarning, match="Scoring failed"):
        scores = ours.cross_val_score(model, np.append(GROUPS[:-1], 9)[:, None], REAL, cv=3, error_score=-7)
    assert (scores == -7).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"gamma": [1]}}, "Invalid parameter 'gamma'"),
        ({"error_score": "skip"}, "error_score must be"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": lambda *_: "good"}, "must return a number"),
        ({"cv": []}, "No fits"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ours.GridSearchCV(fastml.Ridge(), **{"param_grid": ALPHAS} | options).fit(X, REAL)


def test_cross_validate():
    options = {"cv": ours.GroupKFold(3), "groups": GROUPS, "scoring": ["accuracy", "f1_macro"]}
    options |= {"return_estimator": True, "return_indices": True, "return_train_score": True}
    found, expected = (each.cross_validate(logistic(), X, NAMES, **options) for each in (ours, theirs))
    np.testing.assert_equal(found.pop("indices"), expected.pop("indices"))
    for model, other in zip(found.pop("estimator"), expected.pop("estimator"), strict=True):
        np.testing.assert_array_equal(model.predict(X), other.predict(X))
    assert_same_results(found, expected)


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (logistic(), NAMES, "predict"),
        (logistic(), NAMES, "decision_function"),
        (logistic(), NAMES, "predict_log_proba"),
        (tree.DecisionTreeClassifier(random_state=0), np.c_[BINARY, BINARY[::-1]], "predict_proba"),
    ],
)
def test_cross_val_predict(model, y, method):
    folds = ours.KFold(3, shuffle=True, random_state=0)
    found, expected = (each.cross_val_predict(model, X, y, cv=folds, method=method) for each in (ours, theirs))
    (np.testing.assert_array_equal if method == "predict" else np.testing.assert_allclose)(found, expected)


def test_cross_val_predict_fills_in_a_class_that_a_fold_lacks():
    y = np.where(np.arange(90) < 5, 1, 2 * BINARY)
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        found, expected = (
            each.cross_val_predict(logistic(), X, y, cv=ours.KFold(3), method="predict_proba")
            for each in (ours, theirs)
        )
    np.testing.assert_allclose(found, expected)
    with pytest.raises(ValueError, match="partitions"):
        ours.cross_val_predict(logistic(), X, y, cv=ours.ShuffleSplit(2))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (fastml.Ridge(), {"train_sizes": [0.3, 1.0], "shuffle": True, "random_state": 0}),
        (fastml.GaussianNB(), {"train_sizes": [20, 50], "exploit_incremental_learning": True}),
    ],
)
def test_learning_curve(model, options):
    found, expected = (each.learning_curve(model, X, BINARY, cv=3, **options) for each in (ours, theirs))
    for table, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(table, other)
    with pytest.raises(ValueError, match="within"):
        ours.learning_curve(model, X, BINARY, train_sizes=[500])


def test_validation_curve():
    options = {"param_name": "logisticregression__C", "param_range": np.array([0.01, 1]), "cv": 3}
    found, expected = (each.validation_curve(logistic(), X, NAMES, **options) for each in (ours, theirs))
    np.testing.assert_allclose(found, expected)


def test_splitters_stay_scikit_learns():
    assert ours.KFold is theirs.KFold
    assert ours.KFold.__module__.startswith("sklearn.")


def test_a_frame_of_another_library_is_split_by_position():
    class Frame:
        def __init__(self, values):
            self.values = self.iloc = values
            self.shape = values.shape

        def __array__(self, dtype=None, copy=None):
            return self.values

        def __len__(self):
            return len(self.values)

        def take(self, rows):
            return Frame(self.values[rows])

    rows = np.arange(8.0)[:, None]
    model = fastml.LinearRegression()
    answers = fastml.model_selection.cross_val_predict(model, Frame(rows), Frame(3 * rows[:, 0]), cv=2)
    np.testing.assert_allclose(answers, 3 * rows[:, 0], atol=1e-9)
