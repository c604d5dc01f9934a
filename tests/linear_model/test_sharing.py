"""Models that share a search's work must be those of separate fits, and must owe nothing to the test rows.

The hooks are called directly, since a search would hide their failure by fitting each model alone.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model as peer
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, ParameterGrid, ShuffleSplit, TimeSeriesSplit

from fastml._base.search import sharing
from fastml._base.search.sharing import merged_summaries
from fastml._solvers.glm import elastic_net
from fastml._solvers.glm.growing import GrowingObjective
from fastml._solvers.glm.objective import Objective
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.linear_model import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    TweedieRegressor,
    _sharing,
)
from fastml.linear_model._logistic import BERNOULLI
from fastml.model_selection import learning_curve
from fastml.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from fastml.pipeline import make_pipeline
from fastml.preprocessing import MinMaxScaler, StandardScaler

FAMILIES = {
    "least squares": (LinearRegression(), {"positive": [False, True]}, "real"),
    "ridge": (Ridge(), {"alpha": [10, 0, 1e3]}, "real"),
    "ridge through zero": (Ridge(fit_intercept=False), {"alpha": [1, 100]}, "several"),
    "lasso": (Lasso(), {"alpha": [0.01, 1, 0, 0.1], "positive": [False, True]}, "real"),
    "net": (ElasticNet(), {"alpha": [0.01, 1], "l1_ratio": [0, 0.5]}, "several"),
    "logistic": (LogisticRegression(class_weight="balanced"), {"C": [1, np.inf, 0.01], "l1_ratio": [0, 1]}, "binary"),
    "softmax": (LogisticRegression(), {"C": [1, 0.01], "multi_class": ["ovr", "multinomial"]}, "classes"),
    "poisson": (PoissonRegressor(), {"alpha": [0.01, 0, 1]}, "counts"),
    "tweedie": (TweedieRegressor(), {"alpha": [0.01, 1], "power": [0, 1.5]}, "counts"),
    "lda": (LinearDiscriminantAnalysis("lsqr"), {"shrinkage": [None, 0.3, "auto"]}, "classes"),
    "qda": (QuadraticDiscriminantAnalysis(), {"reg_param": [0, 0.3], "priors": [None, [0.2, 0.3, 0.5]]}, "classes"),
    "gaussian": (GaussianNB(), {"var_smoothing": [None, 0.1]}, "classes"),
    "multinomial": (MultinomialNB(), {"alpha": [1, 50]}, "classes"),
    "bernoulli": (BernoulliNB(binarize=1.5), {"alpha": [1, 50]}, "binary"),
    "categorical": (CategoricalNB(), {"alpha": [1, 50]}, "classes"),
}
METHODS = ("predict", "predict_proba", "decision_function")
MEAN_SCORE = make_scorer(lambda y, scores: abs(scores).mean(), response_method="decision_function")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sharing, "BLOCK_ROWS", 1)


def table(kind, n=600, d=5):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (n, d)).astype(float)
    signal = (X - 1.5) @ rng.normal(size=d) / np.sqrt(d) + rng.normal(size=n)
    targets = {
        "real": signal,
        "several": np.column_stack([signal, X[:, 0] - signal]),
        "binary": np.where(signal > 0.5, "yes", "no"),
        "classes": np.digitize(signal, [-0.5, 0.5]),
        "counts": rng.poisson(np.exp(signal / 2)).astype(float),
    }
    return X, targets[kind], rng.integers(0, 3, n).astype(float)


def candidates(model, grid):
    return [clone(model).set_params(**settings) for settings in ParameterGrid(grid)]


def answer(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_as_alone(models, X, y, **params):
    for model in models:
        alone = clone(model).fit(X, y, **params)
        assert vars(model).keys() == vars(alone).keys()
        np.testing.assert_allclose(answer(pickle.loads(pickle.dumps(model)), X), answer(alone, X), atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("container", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("x"), sparse.csr_array])
def test_fits_and_answers_together_are_those_of_separate_models(family, container):
    model, grid, kind = FAMILIES[family]
    X, y, weights = table(kind)
    X = container(X)
    models = candidates(model, grid)
    assert list(type(model)._fit_together(models, X, y, sample_weight=weights)) == models
    assert_as_alone(models, X, y, sample_weight=weights)
    for method in (name for name in METHODS if hasattr(model, name)):
        for one, found in zip(models, type(model)._answer_together(models, method, X), strict=True):
            expected = getattr(one, method)(X)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            assert (found == expected).all() or np.allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_shared_folds_give_separate_fits_that_owe_nothing_to_the_test_rows(family, monkeypatch):
    monkeypatch.setattr(_sharing, "MOST_COPIED", 0)
    model, grid, kind = FAMILIES[family]
    X, y, weights = table(kind)
    trains, tests = zip(*KFold(4, shuffle=True, random_state=0).split(X), strict=True)

    def second_fold(X, y):
        fit = type(model)._share_folds(candidates(model, grid), X, y, trains, sample_weight=weights)
        return fit(candidates(model, grid), 1)

    models = second_fold(X, y)
    assert_as_alone(models, X[trains[1]], y[trains[1]], sample_weight=weights[trains[1]])
    other_X, other_y = X.copy(), y.copy()
    other_X[tests[1]] = 50 - X[tests[1]]
    other_y[tests[1]] = y[tests[1]][::-1]
    for one, other in zip(models, second_fold(other_X, other_y), strict=True):
        np.testing.assert_array_equal(answer(one, X), answer(other, X))


def test_merged_moments_keep_their_digits_beside_an_offset_and_serve_summaries_and_streams():
    X, y, _ = table("real")
    X += 1e9
    trains = [train for train, _ in KFold(3).split(X)]
    (model,) = LinearRegression._share_folds([LinearRegression()], X, y, trains)([LinearRegression()], 0)
    alone = LinearRegression().fit(X[200:], y[200:])
    np.testing.assert_allclose(model.coef_, peer.LinearRegression().fit(X[200:] - 1e9, y[200:]).coef_, rtol=1e-11)
    assert str(model.summary()) == str(alone.summary())
    np.testing.assert_allclose(model.partial_fit(X[:200], y[:200]).coef_, alone.fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("splitter", [KFold(5), TimeSeriesSplit(4), ShuffleSplit(3, random_state=0)])
def test_a_merged_summary_holds_just_its_own_rows_and_each_row_is_read_once(splitter):
    trains = [train for train, _ in splitter.split(np.arange(100))]
    read = []

    def summarise(rows):
        read.extend(rows)
        return rows

    rows_of = merged_summaries(trains, 100, None, summarise, np.append, 1)
    assert len(read) == len(set(read))
    for index, train in enumerate(trains):
        assert sorted(rows_of(index)) == sorted(train)


def test_summaries_are_not_merged_for_repeated_rows_or_at_a_cost_in_memory():
    trains = [train for train, _ in KFold(5).split(np.arange(100))]
    assert merged_summaries([*trains, np.array([0, 0])], 100, None, len, np.add, 1) is None
    assert merged_summaries(trains, 100, None, len, np.add, 50) is None


def test_a_fold_that_lacks_a_class_is_not_shared():
    X, y, _ = table("classes")
    y[0] = 3
    trains = [train for train, _ in KFold(4).split(X)]
    for model in GaussianNB(), LinearDiscriminantAnalysis():
        assert model._share_folds([model], X, y, trains) is None


@pytest.mark.parametrize(
    ("models", "kind"),
    [
        ([Ridge(1), Ridge([1, 2]), Ridge(3)], "real"),
        ([LogisticRegression(C=C, l1_ratio=ratio, solver="lbfgs") for C, ratio in [(1, 0), (1, 1), (2, 0)]], "binary"),
        ([GaussianNB(), GaussianNB(priors=[1]), GaussianNB(var_smoothing=1)], "binary"),
    ],
)
def test_a_failing_candidate_spoils_no_other(models, kind):
    X, y, _ = table(kind)
    first, failure, last = type(models[0])._fit_together(models, X, y)
    assert isinstance(failure, ValueError)
    assert_as_alone([first, last], X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{"max_iter": 1}, {"solver": "gd"}])
def test_a_fit_that_stops_early_takes_no_warm_start(settings):
    X, y, _ = table("binary")
    models = candidates(LogisticRegression(**settings), {"C": [0.1, 1, 10]})
    assert_as_alone(LogisticRegression._fit_together(models, X, y), X, y)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (LogisticRegression(), "binary"),
        (LogisticRegression(multi_class="ovr"), "classes"),
        (PoissonRegressor(), "counts"),
    ],
)
def test_a_learning_curve_starts_from_the_size_before(model, kind):
    X, y, _ = table(kind)
    warm = clone(model)._fit_from(clone(model).fit(X[:500], y[:500]), X, y)
    assert_as_alone([warm], X, y)
    assert warm.history_[0] < clone(model).fit(X, y).history_[0]
    narrower = clone(model).fit(X[:500, :2], y[:500])
    assert_as_alone([clone(model)._fit_from(narrower, X, y)], X, y)


GROWING = {
    "logistic": (LogisticRegression(C=0.01), "binary"),
    "balanced": (LogisticRegression(C=0.01, class_weight="balanced"), "binary"),
    "sparse": (LogisticRegression(C=0.01, l1_ratio=0.5), "binary"),
    "by products": (LogisticRegression(C=0.01, solver="newton-cg", tol=1e-10), "binary"),
    "softmax": (LogisticRegression(C=0.01), "classes"),
    "against the rest": (LogisticRegression(C=0.01, multi_class="ovr"), "classes"),
    "poisson": (PoissonRegressor(alpha=0.1), "counts"),
}


def in_units(X):
    return X * np.logspace(-3, 3, X.shape[1]) + 100


@pytest.mark.parametrize("name", GROWING)
def test_a_fit_that_goes_on_to_further_rows_is_that_of_the_scaled_columns(name):
    model, kind = GROWING[name]
    X, y, weights = table(kind, 6000, 12)
    X = in_units(X)
    progress = None
    for n in (3000, 4000, 6000):
        scaler = StandardScaler().fit(X[:n])
        grown = clone(model)
        progress = grown._fit_further(progress, X[:n], y[:n], 1 / scaler.scale_, sample_weight=weights[:n])
        alone = clone(model).fit(scaler.transform(X[:n]), y[:n], sample_weight=weights[:n])
        np.testing.assert_allclose(grown.coef_ * scaler.scale_, alone.coef_, atol=2e-5)
        method = "predict_proba" if is_classifier(model) else "predict"
        np.testing.assert_allclose(getattr(grown, method)(X), getattr(alone, method)(scaler.transform(X)), rtol=2e-4)
    assert grown.history_[0] < alone.history_[0]


@pytest.mark.parametrize(
    ("steps", "grows"),
    [
        ([LogisticRegression(C=0.01)], True),
        ([StandardScaler(), LogisticRegression(C=0.01)], True),
        ([MinMaxScaler(), "passthrough", LogisticRegression(C=0.01)], True),
        ([MinMaxScaler(clip=True), LogisticRegression(C=0.01)], False),
        ([StandardScaler(), LogisticRegression(C=0.01, fit_intercept=False)], False),
        ([StandardScaler(), LogisticRegression(C=0.01, solver="liblinear")], False),
    ],
)
def test_a_long_learning_curve_has_the_scores_of_separate_fits(steps, grows, monkeypatch):
    X, y, _ = table("binary", 9000, 12)
    X = in_units(X)
    y[3500::7] = 2  # a class that only the larger sizes have
    resumed = []
    resume = GrowingObjective.resume
    monkeypatch.setattr(GrowingObjective, "resume", lambda *args: resumed.append(1) or resume(*args))
    options = {"train_sizes": [500, 2800, 3400, 5000, 7000], "cv": [(np.arange(7000), np.arange(7000, 9000))]}
    found = learning_curve(make_pipeline(*steps), X, y, scoring=MEAN_SCORE, **options)
    assert len(resumed) == 2 * grows
    expected = model_selection.learning_curve(make_pipeline(*steps), X, y, scoring=MEAN_SCORE, **options)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_a_gap_in_later_rows_spoils_only_the_sizes_that_have_it():
    X, y, _ = table("binary", 7000, 12)
    X[5000, 3] = np.nan
    model = make_pipeline(StandardScaler(), LogisticRegression())
    options = {"train_sizes": [3000, 4000, 6000], "cv": [(np.arange(6000), np.arange(6000, 7000))]}
    with pytest.warns(FitFailedWarning, match="NaN"):
        _, train, _ = learning_curve(model, X, y, **options)
    expected = [clone(model).fit(X[:n], y[:n]).score(X[:n], y[:n]) for n in (3000, 4000)]
    np.testing.assert_allclose(train[:, 0], [*expected, np.nan])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_kept_hessian_follows_the_few_rows_whose_curvature_fades(form):
    X, y, _ = table("binary", 6000, 30)
    X[:, 0] = np.arange(6000) < 20
    objective = Objective(form(X), (y == y[0]).astype(float), None, BERNOULLI, True)
    objective.on_path = True
    W = np.zeros((1, 31))
    for W[0, 0] in (0, 3, 60):
        point = objective.evaluate(W.copy())
        kept = objective.nearby_hessian(point, None, sampled=False)
        exact = objective.hessian(point)
        np.testing.assert_allclose(kept.diagonal(), exact.diagonal(), rtol=1e-9)
        np.testing.assert_allclose(kept, exact, atol=1e-8)


@pytest.mark.parametrize("shape", [(6000, 30), (20_000, 8)], ids=["exact", "sampled"])
def test_a_path_that_reuses_hessians_reaches_each_optimum_in_fewer_steps(shape):
    X, y, _ = table("binary", *shape)
    grid = {"C": np.logspace(-3, 2, 6)}
    models = LogisticRegression._fit_together(candidates(LogisticRegression(), grid), X, y)
    assert models[-1].n_iter_ < clone(models[-1]).fit(X, y).n_iter_
    for model in models:
        exact = peer.LogisticRegression(C=model.C, solver="newton-cholesky", tol=1e-12).fit(X, y)
        np.testing.assert_allclose(model.coef_, exact.coef_, atol=2e-5)


@pytest.mark.parametrize("model", [Ridge(), ElasticNet(), ElasticNet(positive=True), ElasticNet(fit_intercept=False)])
def test_wide_data(model, monkeypatch):
    X, y, weights = table("real", 30, 200)
    models = candidates(model, {"alpha": np.logspace(-3, 0, 8)})
    with monkeypatch.context() as patch:
        patch.delattr(elastic_net, "solve")  # the dual must reach every optimum by itself
        assert type(model)._fit_together(models, X, y, sample_weight=weights) == models
    assert_as_alone(models, X, y, sample_weight=weights)


def test_a_wide_path_has_the_errors_that_coordinate_descent_converges_to():
    X, y, _ = table("real", 24, 60)
    settings = {"alphas": np.logspace(-2, 0, 5), "cv": 3}
    expected = peer.ElasticNetCV(tol=1e-12, max_iter=100_000, **settings).fit(X, y)
    found = ElasticNetCV(**settings).fit(X, y)
    np.testing.assert_allclose(found.mse_path_, expected.mse_path_, rtol=1e-7)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-8)
