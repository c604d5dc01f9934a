import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import load_breast_cancer
from sklearn.tree import DecisionTreeClassifier

import fastml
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


@pytest.mark.parametrize("gaps", [False, pytest.param(True, marks=pytest.mark.current_peer)])
@pytest.mark.parametrize("depth", [None, 1, 3])
def test_the_learners_are_trees_with_scikit_learns_nodes(depth, gaps, rows, rng):
    X, y = rows[0], np.digitize(rows[1], [-1, 1])
    X[rng.random(X.shape) < 0.1 * gaps] = np.nan
    learner = depth and fastml.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=20)
    model = AdaBoostClassifier(learner, n_estimators=4, random_state=0).fit(X, y, rows[2])
    weights, votes = rows[2], np.zeros((500, 3))
    for found, vote in zip(model.estimators_, model.estimator_weights_, strict=True):
        peer = DecisionTreeClassifier(**found.get_params() | {"random_state": 0}).fit(X, y, weights / weights.sum())
        for name in ["feature", "threshold", "value", "impurity", "n_node_samples", "weighted_n_node_samples"]:
            assert_allclose(getattr(found.tree_, name), getattr(peer.tree_, name), atol=1e-12)
        weights = weights * np.exp(vote * (peer.predict(X) != y))
        votes[np.arange(500), peer.predict(X)] += vote
    assert_array_equal(model.predict(X), votes.argmax(axis=1))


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


@pytest.mark.parametrize(
    "given", [None, fastml.DecisionTreeClassifier(max_depth=2), DecisionTreeClassifier(max_depth=2)]
)
def test_the_unfitted_learner_is_the_template_of_the_fitted_ones(given, rng):
    model = AdaBoostClassifier(given, n_estimators=2)
    assert not hasattr(model, "estimator_")
    model.fit(rng.normal(size=(40, 3)), np.arange(40) % 2)
    assert not hasattr(model.estimator_, "tree_")
    assert type(model.estimator_) is type(model.estimators_[0])
    assert model.estimator_.max_depth == model.estimators_[0].tree_.max_depth == (1 if given is None else 2)


def test_a_unanimous_vote_scores_exactly_one():
    X, y = np.arange(9.0)[:, None], np.arange(9) // 3
    for rate in np.linspace(0.1, 1, 10):
        scores = AdaBoostClassifier(n_estimators=1, learning_rate=rate).fit(X, y).decision_function(X)
        assert set(scores.ravel()) == {1, -0.5}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (sparse.csc_matrix, sparse.csc_matrix),
        (sparse.csc_array, sparse.csc_array),
        (sparse.coo_matrix, sparse.csr_matrix),
        (sparse.lil_array, sparse.csr_array),
    ],
)
def test_a_learner_gets_the_callers_kind_of_sparse_container(given, expected, rows):
    seen = set()

    class Learner(DecisionTreeClassifier):
        def fit(self, X, y, sample_weight=None):
            seen.add(type(X))
            return super().fit(X, y, sample_weight)

        def predict(self, X):
            seen.add(type(X))
            return super().predict(X)

    X, y, weights = rows[0], rows[1] > 0, np.arange(500) % 3
    model = AdaBoostClassifier(Learner(max_depth=1), n_estimators=3, random_state=0)
    scores = model.fit(given(X), y, weights).decision_function(given(X))
    assert seen == {expected}
    assert_allclose(scores, model.fit(X, y, weights).decision_function(X))
