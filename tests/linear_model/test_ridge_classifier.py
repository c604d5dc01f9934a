import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as peer
from sklearn import model_selection

from fastml import GridSearchCV, RidgeClassifier


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [1, 70])
@pytest.mark.parametrize("kind", ["binary", "names", "multilabel"])
@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced", "fit_intercept": False, "alpha": 3}], ids=str)
def test_agrees_with_scikit_learn(settings, kind, columns, storage, rng):
    X = rng.normal(size=(50, columns))
    scores = X[:, :1] + rng.normal(size=(50, 3))
    y = {
        "binary": scores[:, 0] > 1,
        "names": np.array(list("cab"))[scores.argmax(axis=1)],
        "multilabel": 1 * (scores > 0),
    }
    model = RidgeClassifier(**settings).fit(storage(X), y[kind])
    expected = peer.RidgeClassifier(**settings).fit(X, y[kind])
    assert_allclose(model.coef_, expected.coef_, atol=1e-10, strict=True)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-10, strict=True)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-10, strict=True)
    assert_array_equal(model.classes_, expected.classes_)
    assert_array_equal(model.predict(X), expected.predict(X))


def test_a_search_gives_scikit_learns_scores(rng):
    X = rng.normal(size=(90, 4))
    y = (X[:, :3] + rng.normal(size=(90, 3))).argmax(axis=1)
    grid = {"alpha": [0.1, 300], "class_weight": [None, {0: 4}]}
    found = GridSearchCV(RidgeClassifier(), grid, cv=3).fit(X, y)
    expected = model_selection.GridSearchCV(peer.RidgeClassifier(), grid, cv=3).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
