import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from sklearn import datasets, metrics, model_selection
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier

import fastml
from fastml import SVC, LinearRegression, LogisticRegression, Ridge
from fastml.diagnostics import diagnose, learning_rate_sweep


def problems(rng):
    X = rng.normal(size=(300, 4))
    noise, wide = rng.normal(size=300), rng.normal(size=(80, 55))
    plane, curved = X @ [1, 2, 0, -1] + noise, X[:, 0] ** 2 + X[:, 1] * X[:, 2] + noise / 5
    return {
        "plane": (X, plane),
        "tiny plane": (X * 1e6, plane * 1e-6),
        "curve": (X, curved),
        "wide": (wide, wide[:, 0] + noise[:80]),
        "noise": (X, noise),
        "sides": (X, plane > 0),
        "rare": (X, curved > np.quantile(curved, 0.92)),
        "rings": datasets.make_circles(300, noise=0.1, factor=0.4, random_state=rng.integers(99)),
        "close rings": datasets.make_circles(300, noise=0.05, random_state=0),
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("model", "problem", "verdict", "remedy"),
    [
        (Ridge(), "plane", "none", None),
        (Ridge(), "tiny plane", "none", None),
        (LogisticRegression(), "sides", "none", None),
        (SVC(), "rings", "none", None),
        (SVC(), "close rings", "none", None),  # a gap of four rows is luck
        (LinearRegression(solver="gd", learning_rate=0.3, max_iter=60, tol=0), "plane", "none", None),
        (Ridge(), "curve", "high bias", "more flexible"),
        (Ridge(1e9), "plane", "high bias", "Set alpha="),
        (Ridge(), "noise", "high bias", "Add features"),
        (LogisticRegression(), "rings", "high bias", "Add features"),
        (LogisticRegression(), "rare", "high bias", "Add features"),
        (Ridge(1e-3), "wide", "high variance", "Set alpha="),
        (SVC(C=100, gamma=30), "sides", "high variance", "less flexible"),
        (DecisionTreeClassifier(random_state=0), "sides", "high variance", "fewer features"),
        (make_pipeline(PolynomialFeatures(5), Ridge()), "plane", "high variance", "more rows"),
        (LinearRegression(solver="gd", learning_rate=1e-3, max_iter=100), "plane", "not converged", "max_iter"),
        (LinearRegression(solver="gd", learning_rate=1e-9, max_iter=9, tol=0), "plane", "not converged", "rate"),
        (LinearRegression(solver="gd"), "tiny plane", "not converged", "Lower the learning rate"),
    ],
    ids=str,
)
def test_the_verdict_names_the_fault_that_was_built_in(model, problem, verdict, remedy, seed):
    found = diagnose(model, *problems(np.random.default_rng(seed))[problem])
    assert found.verdict == verdict, found
    assert remedy in " ".join(found.remedies) if remedy else not found.remedies


def test_a_target_decides_what_is_good_enough(rng):
    X, y = problems(rng)["plane"]
    assert [diagnose(Ridge(), X, y, target_error=target).verdict for target in (0.2, 2)] == ["high bias", "none"]


def test_the_curves_are_scikit_learns(rng):
    (X, y), cv, sizes, alphas = problems(rng)["plane"], model_selection.KFold(3), [20, 90, 200], [0.1, 100]
    found = diagnose(Ridge(), X, y, cv=cv, train_sizes=sizes, shuffle=False, param_range=alphas, scoring="r2")
    expected = model_selection.learning_curve(Ridge(), X, y, cv=cv, train_sizes=sizes)[1:]
    assert_allclose([found.learning_curve.train, found.learning_curve.validation], 1 - np.array(expected))
    expected = model_selection.validation_curve(Ridge(), X, y, cv=cv, param_name="alpha", param_range=alphas)
    assert_allclose([found.validation_curve.train, found.validation_curve.validation], 1 - np.array(expected))


def test_raw_text_and_a_fixed_validation_set():
    texts, y = ["win cash now", "see you soon", "free cash", "lunch soon"] * 10, ["spam", "ham"] * 20
    found = diagnose(make_pipeline(CountVectorizer(), fastml.MultinomialNB()), texts, y, validation=(texts[:4], y[:4]))
    assert (found.verdict, found.validation_error, found.learning_curve.train.shape) == ("none", 0, (5, 1))


def test_the_models_own_error_comes_through():
    with pytest.raises(ValueError, match="contains NaN"):
        diagnose(Ridge(), np.full((20, 1), np.nan), np.arange(20))


def test_the_sweep_finds_the_rate_that_the_curvature_allows(rng):
    """With a curvature of 100 in every direction but the intercept's, rates over 2 / 100 diverge."""
    X = 10 * np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (9, 1))
    found = learning_rate_sweep(LinearRegression(solver="gd", fit_intercept=False), X, X @ [1, 2] + rng.normal(size=36))
    assert found.best == 0.01
    assert [costs is None for costs in found.histories.values()] == [False] * 3 + [True] * 5


@pytest.mark.parametrize("model", [fastml.SGDRegressor(), fastml.MLPRegressor(max_iter=20)], ids=repr)
def test_the_sweep_knows_each_models_rate(model, rng):
    found = learning_rate_sweep(make_pipeline(fastml.MeanNormalizer(), model), *problems(rng)["plane"], [1e-7, 0.01])
    assert found.best == 0.01
    with pytest.raises(ValueError, match="solver='gd'"):
        learning_rate_sweep(Ridge(), [[0]], [0])


@pytest.mark.parametrize(
    ("model", "problem", "name", "scorer"),
    [
        (Ridge(), "curve", "r2", metrics.make_scorer(metrics.r2_score)),
        (Ridge(), "curve", "r2", lambda model, X, y: 5 + model.score(X, y)),
        (Ridge(), "curve", "neg_mean_absolute_error", metrics.get_scorer("neg_mean_absolute_error")),
        (LogisticRegression(), "rings", "roc_auc", metrics.get_scorer("roc_auc")),
    ],
    ids=["scorer", "function", "loss", "ranking"],
)
def test_a_scorers_error_is_measured_from_its_best_value(model, problem, name, scorer, rng):
    data = problems(rng)[problem]
    named, given = (diagnose(model, *data, scoring=scoring) for scoring in (name, scorer))
    assert given.verdict == named.verdict == "high bias"
    assert_allclose(given.validation_error, named.validation_error)


def test_a_column_of_labels_several_targets_and_a_class_of_three(rng):
    (X, rare), (_, curved) = map(problems(rng).get, ["rare", "curve"])
    assert diagnose(LogisticRegression(), X, rare[:, None]).verdict == "high bias"
    assert diagnose(Ridge(), X, np.column_stack([curved, curved]) + X[:, :2]).verdict == "high bias"
    assert diagnose(LogisticRegression(), X, np.arange(300) < 3).baseline_error == 0.5


@pytest.mark.parametrize("model", [SVC(), fastml.KNeighborsClassifier()], ids=repr)
def test_unscaled_columns_are_named_as_the_cause(model):
    assert diagnose(model, *datasets.load_wine(return_X_y=True)).remedies[0].startswith("Scale the features")


def test_an_undefined_error_gets_no_verdict():
    with pytest.raises(ValueError, match="undefined on some fold"):
        diagnose(Ridge(), np.eye(6), np.arange(6), scoring="r2")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("bend", "verdict"), [(0, "none"), (1, "high bias")])
def test_luck_in_a_few_rows_is_not_variance(bend, verdict, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (50, 1))
    y = 2 * X[:, 0] + bend * X[:, 0] ** 2 + 0.4 * rng.normal(size=50)
    assert diagnose(LinearRegression(), X[:25], y[:25], validation=(X[25:], y[25:])).verdict == verdict


def test_the_courses_line_has_high_bias_and_its_polynomial_high_variance(data_folder):
    data = loadmat(next((data_folder / "course").rglob("ex5data1.mat")))
    models = [LinearRegression(), make_pipeline(PolynomialFeatures(8), LinearRegression())]
    found = [diagnose(model, data["X"], data["y"], validation=(data["Xval"], data["yval"])) for model in models]
    assert [one.verdict for one in found] == ["high bias", "high variance"]


@pytest.mark.parametrize("cv", [None, 5, np.int64(5)], ids=repr)
def test_groups_stay_together_and_every_fold_has_every_class(cv, rng):
    """A group is ten copies of a row, and only three groups are of the second class."""
    groups = np.arange(200) // 10
    X, y = rng.normal(size=(20, 3))[groups], np.isin(groups, [0, 3, 6])
    found = diagnose(fastml.KNeighborsClassifier(1), X, y, cv=cv, groups=groups, scoring="roc_auc", target_error=0.1)
    assert found.learning_curve.validation.shape[1] == 3
    assert found.verdict == "high variance"


def test_a_fold_that_would_train_on_one_class_is_left_out(rng):
    found = diagnose(LogisticRegression(), rng.normal(size=(30, 2)), np.arange(30) < 5, cv=model_selection.KFold(3))
    assert found.learning_curve.validation.shape[1] == 2


def test_tiny_targets_get_their_verdict_or_a_refusal(rng):
    X, y = problems(rng)["curve"]
    assert diagnose(Ridge(), np.float32(X), np.float32(1e-25 * y)).verdict == "high bias"
    with pytest.raises(ValueError, match="too small"):
        diagnose(Ridge(), X, 1e-170 * y)
