import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.base import clone

from fastml import LogisticRegression, Perceptron, SGDClassifier, SGDRegressor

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
