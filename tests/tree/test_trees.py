import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as peers
from sklearn.exceptions import NotFittedError

from fastml import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(400, 5)).astype(np.float32)
    X[:, 3] = X[:, 3].round()
    X[:, 4] *= rng.random(400) < 0.3
    return X, X[:, 0] + abs(X[:, 1]) + X[:, 3] / 2 + X[:, 4] + rng.normal(size=400) / 2, 0.1 + rng.random(400)


def both(name, X, y, weights=None, **params):
    ours = DecisionTreeClassifier if name == "Classifier" else DecisionTreeRegressor
    return (kind(random_state=0, **params).fit(X, y, weights) for kind in (ours, getattr(peers, ours.__name__)))


def gain(nodes, node):
    risk = nodes.weighted_n_node_samples * nodes.impurity
    return risk[node] - risk[nodes.children_left[node]] - risk[nodes.children_right[node]]


def share_that_agrees(ours, peer):
    """From the roots down, nodes are equal. Where the splits differ they must tie, and what is below is left out."""
    pairs = [(0, 0)]
    for a, b in pairs:
        assert ours.n_node_samples[a] == peer.n_node_samples[b]
        assert_allclose(ours.weighted_n_node_samples[a], peer.weighted_n_node_samples[b])
        assert_allclose([ours.impurity[a], *ours.value[a].flat], [peer.impurity[b], *peer.value[b].flat], atol=1e-9)
        if ours.children_left[a] < 0 or peer.children_left[b] < 0:
            assert ours.children_left[a] == peer.children_left[b] or abs(peer.impurity[b]) < 1e-9
            continue
        assert gain(ours, a) == pytest.approx(gain(peer, b), abs=1e-9)
        same = ours.feature[a] == peer.feature[b] and ours.threshold[a] == peer.threshold[b]
        if same and ours.n_node_samples[ours.children_left[a]] == peer.n_node_samples[peer.children_left[b]]:
            pairs += [(ours.children_left[a], peer.children_left[b]), (ours.children_right[a], peer.children_right[b])]
    return len(pairs) / peer.node_count


@pytest.mark.parametrize("form", ["plain", "weighted", "missing", "sparse", "outputs"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"])
@pytest.mark.current_peer
def test_a_full_tree_is_scikit_learns_wherever_no_splits_tie(criterion, form, rows, rng):
    X, y, weights = rows
    y = np.column_stack([y, X[:, 2] + y / 3]) if form == "outputs" else y
    name = "Classifier" if criterion in ("gini", "entropy") else "Regressor"
    y = np.digitize(y, [0, 1, 3.5]) if name == "Classifier" else np.exp(y / 3)
    if form == "missing":
        X[:, :2][rng.random((400, 2)) < 0.2] = np.nan
    X = sparse.csr_array(X) if form == "sparse" else X
    ours, peer = both(name, X, y, weights if form == "weighted" else None, criterion=criterion)
    assert share_that_agrees(ours.tree_, peer.tree_) > 0.3


@pytest.mark.parametrize("name", ["Classifier", "Regressor"])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.08},
        {"min_impurity_decrease": 0.012},
        {"ccp_alpha": 0.012},
        {"monotonic_cst": [1, -1, 0, 0, 0]},
    ],
    ids=str,
)
@pytest.mark.current_peer
def test_a_limited_tree_has_scikit_learns_arrays(name, params, rows, rng):
    X, y, weights = rows
    if name == "Classifier":
        y = np.where(y + rng.normal(size=400) > 1, "high", "low")
        params = params | {"class_weight": {"high": 2, "low": 1}}
    ours, peer = both(name, X, y, weights, min_samples_leaf=15, **params)
    arrays = ["children_left", "children_right", "feature", "threshold", "value", "impurity", "n_node_samples"]
    for attribute in [*arrays, "weighted_n_node_samples", "max_depth", "n_leaves", "node_count", "n_classes"]:
        assert_allclose(getattr(ours.tree_, attribute), getattr(peer.tree_, attribute), atol=1e-12, err_msg=attribute)
    assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=1e-12)
    assert_array_equal(ours.apply(X), peer.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), peer.decision_path(X).toarray())
    assert ours.score(X, y) == pytest.approx(peer.score(X, y))
    X[::2, :2] = np.nan  # none were seen, so they follow the larger child
    assert_array_equal(ours.apply(X), peer.apply(X))


def test_the_pruning_path_is_scikit_learns(rows):
    ours, peer = (model.cost_complexity_pruning_path(*rows) for model in both("Regressor", *rows, min_samples_leaf=8))
    assert_allclose(ours.ccp_alphas, peer.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, peer.impurities)
    for alpha, impurity in zip(ours.ccp_alphas[::4], ours.impurities[::4], strict=True):
        model = DecisionTreeRegressor(min_samples_leaf=8, ccp_alpha=alpha, random_state=0).fit(*rows)
        assert np.average((model.predict(rows[0]) - rows[1]) ** 2, weights=rows[2]) == pytest.approx(impurity)


def test_unix_times_a_second_apart_are_split_however_deep_the_tree_gets():
    X, y = pd.DataFrame({"time": 1_700_000_000 + np.arange(1500)}), np.arange(1500) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier(ccp_alpha=1e-9).fit(X, y)))
    assert_array_equal(model.predict(X), y)
    assert model.get_depth() == 1499
    assert model.decision_path(X).sum(axis=1).max() == 1500


def test_several_outputs_with_unlike_classes(rows):
    X, y, _ = rows
    Y = np.column_stack([y > 1, np.digitize(X[:, 2], [-1, 0, 1]) + 5])
    for class_weight in ("balanced", [{0: 3, 1: 1}, {5: 2, 6: 1, 7: 1, 8: 4}]):
        ours, peer = both("Classifier", X, Y, max_depth=3, min_samples_leaf=20, class_weight=class_weight)
        assert_array_equal(ours.predict(X), peer.predict(X))
        for found, expected in zip(ours.predict_proba(X), peer.predict_proba(X), strict=True):
            assert_allclose(found, expected, atol=1e-12)


def test_the_nodes_cannot_be_changed_in_vain_and_follow_a_refit():
    model = DecisionTreeRegressor()
    with pytest.raises(NotFittedError):
        model.get_depth()
    with pytest.raises(ValueError, match="read-only"):
        model.fit([[0], [1]], [0, 1]).tree_.threshold[0] = 9
    assert model.fit([[2], [4]], [0, 1]).tree_.threshold[0] == 3


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, [[np.inf], [np.nan]], [0, 1], "contains infinity"),
        ({"criterion": "poisson"}, [[0], [1]], [-1, 2], "never negative"),
        ({"monotonic_cst": [1, 1]}, [[0], [1]], [0, 1], "has 1 features"),
        ({"monotonic_cst": [0.5]}, [[0], [1]], [0, 1], "only -1, 0 and 1"),
        ({"monotonic_cst": [1]}, [[0], [1]], [[0, 1], [1, 0]], "multiple outputs"),
        ({"max_features": 1.5}, [[0], [1]], [0, 1], "max_features must be"),
    ],
)
def test_refusals(params, X, y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**params).fit(X, y)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("least_fall", [0, 1e9])
def test_the_structure_gives_each_features_fall_in_impurity(rows, normalize, least_fall):
    ours, theirs = both("Regressor", *rows, max_depth=3, min_impurity_decrease=least_fall)
    assert_allclose(*(one.tree_.compute_feature_importances(normalize) for one in (ours, theirs)))
