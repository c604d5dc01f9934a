import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from fastml import LogisticRegression, Perceptron, SGDClassifier, SGDRegressor
from fastml.linear_model._online import shuffle

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}
SETTINGS = [
    {},
    {"penalty": "l1", "alpha": 0.02},
    {"penalty": "elasticnet", "alpha": 0.02, "learning_rate": "constant"},
    {"penalty": None, "learning_rate": "invscaling", "fit_intercept": False},
    {"average": True, "alpha": 0.01},
    {"average": 150, "alpha": 0.01},
]


def draw(rng, n=200, classes=2):
    X = rng.normal(size=(n, 5))
    return X, (X[:, :classes] + 0.5 * rng.normal(size=(n, classes))).argmax(axis=1)


def assert_same_steps(kind, X, y, weights, **params):
    model = kind(**IN_ORDER, **params).fit(X, y, sample_weight=weights)
    expected = getattr(peer, kind.__name__)(**IN_ORDER, **params).fit(X, y, sample_weight=weights)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6, atol=1e-9)
    assert_allclose(model.intercept_, expected.intercept_, rtol=1e-6, atol=1e-9)
    assert model.t_ == expected.t_
    return model, expected


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("params", [*SETTINGS, {"class_weight": {0: 3}}], ids=str)
@pytest.mark.current_peer
def test_a_classifier_takes_scikit_learns_steps(params, classes, rng):
    assert_same_steps(SGDClassifier, *draw(rng, classes=classes), rng.uniform(0.5, 2, 200), **params)


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber", "squared_hinge", "perceptron"])
def test_each_classification_loss(loss, rng):
    X, y = draw(rng, classes=3)
    model, expected = assert_same_steps(SGDClassifier, X, y, None, loss=loss, learning_rate="constant", eta0=0.05)
    assert hasattr(model, "predict_proba") == hasattr(expected, "predict_proba")
    if hasattr(expected, "predict_proba"):
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("params", SETTINGS, ids=str)
def test_a_regressor_takes_scikit_learns_steps(params, loss, rng):
    X, _ = draw(rng)
    assert_same_steps(SGDRegressor, X, X[:, 0] + rng.normal(size=200), rng.uniform(0.5, 2, 200), loss=loss, **params)


@pytest.mark.parametrize("rate", ["pa1", "pa2"])
def test_a_passive_aggressive_step_meets_the_margin(rate):
    model = SGDClassifier(penalty=None, learning_rate=rate, eta0=1e9, fit_intercept=False)
    assert_allclose(model.partial_fit([[3, 4]], [1], classes=[0, 1]).decision_function([[3, 4]]), 1)


def test_the_perceptron_separates_what_is_separable(rng):
    X = rng.normal(size=(300, 4))
    X = X[abs(X.sum(axis=1) - 1) > 0.3]
    assert Perceptron(tol=None, max_iter=200).fit(X, X.sum(axis=1) > 1).score(X, X.sum(axis=1) > 1) == 1
    assert_same_steps(Perceptron, *draw(rng, classes=3), None)


@pytest.mark.parametrize("params", SETTINGS, ids=str)
def test_sparse_rows_and_a_stream_equal_dense_epochs(params, rng):
    X, y = draw(rng, classes=3)
    X *= rng.random(X.shape) < 0.5
    model = SGDClassifier("log_loss", **IN_ORDER, **params)
    stream = clone(model)
    for _ in range(3):
        stream.partial_fit(sparse.csr_array(X), y, classes=[2, 1, 0])
    assert_allclose(stream.coef_, model.fit(X, y).coef_, rtol=1e-8)


def test_averaged_log_loss_approaches_logistic_regression(rng):
    X, y = draw(rng, 20_000)
    model = SGDClassifier("log_loss", alpha=1e-3, average=20_000, tol=1e-5, random_state=0).fit(X, y)
    assert_allclose(model.coef_, LogisticRegression(C=1 / 20).fit(X, y).coef_, atol=0.01)
    assert len(model.history_) == model.n_iter_ > 5


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_targets_unit_does_not_decide_when_to_stop(unit, early_stopping, rng):
    X, _ = draw(rng)
    y, model = X[:, 0] + rng.normal(size=200), SGDRegressor(early_stopping=early_stopping, random_state=0)
    expected, epochs = model.fit(X, y).coef_, model.n_iter_
    assert_allclose(model.fit(X, unit * y).coef_ / unit, expected)
    assert model.n_iter_ == epochs > 5


def test_divergence_is_an_error_that_leaves_the_model(rng):
    X, _ = draw(rng)
    model = SGDRegressor().partial_fit(X, X[:, 0])
    before = model.coef_.copy()
    with pytest.raises(ValueError, match="Lower eta0, or scale"):
        model.partial_fit(100 * X, X[:, 0])
    assert_array_equal(model.coef_, before)
    assert np.isfinite(model.partial_fit(X, X[:, 0]).coef_).all()


@pytest.mark.parametrize("early_stopping", [False, True])
def test_short_epochs_are_not_taken_for_convergence(early_stopping, rng):
    X, _ = draw(rng, 100)
    y = X.sum(axis=1)
    model = SGDRegressor(alpha=0, early_stopping=early_stopping, max_iter=5000, random_state=0)
    assert model.fit(X / 5, y).score(X / 5, y) > 0.99


@pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier])
@pytest.mark.parametrize("units", [1e-6, [1e-4, 1, 1, 1, 1]], ids=str)
def test_an_optimum_out_of_reach_is_reported_at_once(kind, units, rng):
    X, _ = draw(rng)
    model = kind(penalty=None, learning_rate="invscaling", eta0=0.1, random_state=0)
    with pytest.warns(ConvergenceWarning, match="stopped short of the optimum"):
        model.fit(X * units, X[:, 0] > 0)
    assert model.n_iter_ < 100


@pytest.mark.parametrize(
    ("load", "params"),
    [(load_iris, {}), (load_wine, {"loss": "squared_hinge"}), (load_breast_cancer, {"early_stopping": True})],
)
def test_classifiers_stop_no_worse_than_scikit_learns(load, params):
    X, y = load(return_X_y=True)
    X = scale(X)
    ours, theirs = (
        np.mean([kind(random_state=seed, **params).fit(X, y).score(X, y) for seed in range(6)])
        for kind in (SGDClassifier, lambda **given: peer.SGDClassifier(max_iter=10_000, **given))
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"learning_rate": "optimal", "alpha": 0.01},
        {"learning_rate": "optimal", "alpha": 0.01, "loss": "squared_epsilon_insensitive", "average": True},
        {"learning_rate": "adaptive", "eta0": 10},
        {"eta0": 2, "power_t": 0.5},
    ],
    ids=str,
)
def test_a_falling_rate_outlives_its_first_long_steps(params):
    X, y = load_diabetes(return_X_y=True)
    X = scale(X)
    best = peer.LinearRegression().fit(X, y).score(X, y)
    assert SGDRegressor(random_state=0, **params).fit(X, y).score(X, y) > best - 0.04


def test_the_optimal_schedule_stops_a_step_at_its_rows_minimum():
    model = SGDRegressor(learning_rate="optimal", penalty=None).partial_fit([[3, 4]], [7])
    assert_allclose(model.predict([[3, 4]]), 7)


def test_starting_values_count_alone_and_must_fit(rng):
    X, y = draw(rng, classes=3)
    model = SGDClassifier(learning_rate="constant", eta0=1e-12, max_iter=1, tol=None)
    assert_allclose(model.fit(X, y, intercept_init=[1, 2, 3]).intercept_, [1, 2, 3])
    assert_allclose(model.set_params(warm_start=True).fit(X, y, coef_init=np.ones((3, 5))).intercept_, [1, 2, 3])
    for start in [{"intercept_init": [1, 2]}, {"intercept_init": 1}, {"coef_init": np.ones(5)}]:
        with pytest.raises(ValueError, match=f"{next(iter(start))} needs"):
            model.fit(X, y, **start)


def test_float32_features_round_neither_the_target_nor_the_start(rng):
    X = draw(rng)[0].astype(np.float32)
    y = 1.7e9 + X[:, 0].astype(float)
    assert SGDRegressor(random_state=0).fit(X, y, intercept_init=1.7e9 + 1).score(X, y) > 0.99


def test_a_perceptron_reports_features_that_its_intercept_drowns(rng):
    X, y = draw(rng)
    with pytest.warns(ConvergenceWarning, match="stopped short of the optimum"):
        Perceptron().fit(1e-6 * X, y)


@pytest.mark.parametrize("n", [1, 2048, 2049, 20_000])
def test_rows_are_shuffled_as_numpy_shuffles_them(n):
    order = np.arange(n)
    shuffle(order, np.random.default_rng(0))
    assert_array_equal(order, np.random.default_rng(0).permutation(n))
