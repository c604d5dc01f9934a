"""SHAP's values for exported trees add up to the model's output, and are the Shapley values."""

from itertools import permutations

import numpy as np
import pytest
import shap

import fastml as fm
from fastml.export import to_shap

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 3))
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2]
THREE = np.digitize(SIGNAL, [-0.5, 0.5])
GAPPY = np.where(RANDOM.random(X.shape) < 0.1, np.nan, 1 + 1e-12 * X)  # float32 cannot tell these apart.


def totals(explainer, rows):
    return explainer.shap_values(rows).sum(axis=1) + explainer.expected_value


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (fm.DecisionTreeRegressor(), SIGNAL, "predict"),
        (fm.DecisionTreeClassifier(), THREE, "predict_proba"),
        (fm.RandomForestClassifier(3), SIGNAL > 0, "predict_proba"),
        (fm.ExtraTreesRegressor(3), X[:, :2], "predict"),
        (fm.AdaBoostClassifier(n_estimators=4), SIGNAL > 0, "decision_function"),
        (fm.AdaBoostClassifier(n_estimators=4), THREE, "decision_function"),
        (fm.HistGradientBoostingRegressor(max_iter=3), SIGNAL, "predict"),
        (fm.HistGradientBoostingClassifier(max_iter=3), SIGNAL > 0, "decision_function"),
        (fm.HistGradientBoostingClassifier(max_iter=3), THREE, "decision_function"),
    ],
)
def test_values_add_up(model, y, method):
    model.set_params(random_state=0).fit(GAPPY, y)
    right = getattr(model, method)(GAPPY)
    few = GAPPY[:5]  # They leave some leaves unreached.
    for rows in [GAPPY, few] + [None] * (not hasattr(model, "max_bins")):
        np.testing.assert_allclose(totals(shap.TreeExplainer(to_shap(model, rows)), GAPPY), right, atol=1e-10)
    np.testing.assert_array_equal(getattr(model, method)(GAPPY), right)


def test_boosting_expects_the_mean_of_its_rows():
    model = fm.HistGradientBoostingRegressor(max_iter=3, loss="gamma").fit(X, np.exp(SIGNAL))
    explainer = shap.TreeExplainer(to_shap(model, X[:100]))
    np.testing.assert_allclose(explainer.expected_value, np.log(model.predict(X[:100])).mean(), atol=1e-9)


def test_boosting_against_a_background_whose_values_are_thresholds():
    model = fm.HistGradientBoostingClassifier(max_iter=5, max_bins=31).fit(X, SIGNAL > 0)
    explainer = shap.TreeExplainer(to_shap(model, X), X[:10], model_output="probability")
    np.testing.assert_allclose(totals(explainer, X), model.predict_proba(X)[:, 1], atol=1e-6)


def test_isolation_forest_gives_the_mean_path():
    model = fm.IsolationForest(n_estimators=4, max_features=2, random_state=0).fit(X)
    average = 2 * (np.log(len(X) - 1) + np.euler_gamma - (len(X) - 1) / len(X))
    paths = totals(shap.TreeExplainer(to_shap(model)), X)
    np.testing.assert_allclose(-(2 ** (-paths / average)), model.score_samples(X))


def shapley(worth):
    """By the definition: each feature's gain, averaged over the orders in which the three can join."""
    values = np.zeros(3)
    for order in permutations(range(3)):
        for place, feature in enumerate(order):
            values[feature] += (worth(order[: place + 1]) - worth(order[:place])) / 6
    return values


def test_values_are_those_of_brute_force():
    model = fm.DecisionTreeRegressor(max_depth=4).fit(X, SIGNAL, sample_weight=1 + THREE)
    tree = model.tree_
    row = X[0]

    def along_paths(known, node=0):
        children = [tree.children_left[node], tree.children_right[node]]
        if children[0] < 0:
            return tree.value[node].item()
        if tree.feature[node] in known:
            return along_paths(known, children[int(row[tree.feature[node]] > tree.threshold[node])])
        sides = [along_paths(known, child) for child in children]
        return np.average(sides, weights=tree.weighted_n_node_samples[children])

    def against_background(known):
        return model.predict(np.where(np.isin(range(3), known), row, X[:20])).mean()

    np.testing.assert_allclose(shap.TreeExplainer(to_shap(model)).shap_values(row), shapley(along_paths))
    found = shap.TreeExplainer(to_shap(model), X[:20]).shap_values(row)
    np.testing.assert_allclose(found, shapley(against_background), atol=1e-6)


def test_refusals_name_the_cause():
    with pytest.raises(fm.UnsupportedError, match="Ridge cannot be exported"):
        to_shap(fm.Ridge().fit(X, SIGNAL))
    with pytest.raises(fm.UnsupportedError, match="categorical"):
        to_shap(fm.HistGradientBoostingRegressor(max_iter=1, categorical_features=[0]).fit(X.round(), SIGNAL), X)
    with pytest.raises(ValueError, match="Pass the training X"):
        to_shap(fm.HistGradientBoostingRegressor(max_iter=1).fit(X, SIGNAL))
