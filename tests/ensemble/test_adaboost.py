import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import load_breast_cancer
from sklearn.tree import DecisionTreeClassifier

from fastml import AdaBoostClassifier


@pytest.fixture
def rows(rng):
    """With ties and zeros, in values that float32 holds, as scikit-learn's trees need."""
    X = np.round(8 * rng.normal(size=(500, 6))) / 8 * (rng.random((500, 6)) < 0.7)
    return X, X[:, 0] + abs(X[:, 1]) - X[:, 2] ** 2 + rng.normal(size=500) / 2, 0.1 + rng.random(500)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1]])
@pytest.mark.parametrize("params", [{}, {"learning_rate": 0.3}, {"estimator": DecisionTreeClassifier(max_depth=2)}])
def test_it_is_scikit_learns(params, cuts, storage, rows):
    X, y, weights = rows[0], np.array(list("abcd"))[np.digitize(rows[1], cuts)], rows[2]
    params = params | {"n_estimators": 15, "random_state": 0}
    ours = AdaBoostClassifier(**params).fit(storage(X), y, weights)
    peer = ensemble.AdaBoostClassifier(**params).fit(X, y, weights)
    for name in ["estimator_weights_", "estimator_errors_", "feature_importances_"]:
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-12)
    for method in ["decision_function", "predict_proba", "staged_decision_function", "staged_predict_proba"]:
        assert_allclose(list(getattr(ours, method)(storage(X))), list(getattr(peer, method)(X)), atol=1e-12)
    assert_allclose(list(ours.staged_score(X, y)), list(peer.staged_score(X, y)))
    assert_array_equal(ours.estimators_[3].predict(X), peer.estimators_[3].predict(X))


def test_the_exponential_loss_is_the_product_of_the_normalisers(rows):
    X, signs = rows[0], np.sign(rows[1])
    model = AdaBoostClassifier().fit(X, signs)
    margins = signs * model.decision_function(X) * model.estimator_weights_.sum() / 4
    errors = model.estimator_errors_
    assert_allclose(np.exp(-margins).mean(), np.prod(2 * np.sqrt(errors * (1 - errors))))


@pytest.mark.parametrize(
    "values", [1.7e9 + np.arange(4), 1 + np.arange(4) * 2.0**-52, np.float32([1, 2, 3, 4]) * 1e-30]
)
def test_a_cut_falls_between_the_closest_values(values):
    model = AdaBoostClassifier().fit(values[:, None], [0, 0, 1, 1])
    assert_array_equal(model.predict(values[:, None]), [0, 0, 1, 1])
    assert len(model.estimators_) == 1


@pytest.mark.parametrize("X", [np.ones((5, 2)), sparse.csr_array((5, 2)), sparse.csr_array(np.ones((5, 2)))])
def test_useless_columns_give_the_majority(X):
    assert_array_equal(AdaBoostClassifier().fit(X, [0, 1, 1, 1, 0]).predict(X), 1)


def test_a_high_rate_does_not_collapse():
    X, y = load_breast_cancer(return_X_y=True)
    assert AdaBoostClassifier(learning_rate=2.5).fit(X, y).score(X, y) > 0.85
