"""Tree models in the dictionary format of SHAP's ``TreeExplainer``."""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastml._base.input.features import packed, row_blocks
from fastml._types.trees import LEAF, Trees
from fastml._typing import Array, Data
from fastml.ensemble import AdaBoostClassifier, IsolationForest
from fastml.ensemble._boosting import Boosting
from fastml.export._unwrapping import refusal, unwrapped
from fastml.switch._models import StandIn
from fastml.tree._base import ExactTrees

UNREACHED = 1e-9  # The weight of a leaf that no row reaches, since SHAP divides by each node's.
NEGLIGIBLE = 1e-6  # A step of this share of a column's range holds about that share of new rows.


def to_shap(model: Any, X: Data = None) -> Any:
    """A fitted tree model, as ``shap.TreeExplainer`` takes it.

    The SHAP values add up to a regressor's ``predict`` (its logarithm under the Poisson and gamma losses), a tree's or
    forest's ``predict_proba``, a boosted classifier's ``decision_function``, and an isolation forest's mean path.

    Parameters
    ----------
    model : estimator
        A tree, a forest, gradient boosting, AdaBoost of trees or an isolation forest; or a search over one.
    X : array-like of shape (n_samples, n_features), optional
        The rows whose shares at each split stand for a feature that is left out; by default, the training rows.
        Gradient boosting keeps no count of those, so it needs X.

    Returns
    -------
    dict
        It holds only arrays and numbers, and SHAP need not be installed. A model that scikit-learn fitted under
        :func:`fastml.accelerate` is returned as it is.

    Raises
    ------
    UnsupportedError
        For any other model, and for boosting with categorical columns.

    Examples
    --------
    >>> import numpy as np
    >>> import shap
    >>> import fastml
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> model = fastml.DecisionTreeRegressor().fit(X, [0, 2, 10, 12])
    >>> shap.TreeExplainer(fastml.export.to_shap(model)).shap_values(X[3:])
    array([[5., 1.]])
    """
    model = unwrapped(model)
    if isinstance(model, StandIn):
        return model
    if not isinstance(model, ExactTrees | Boosting | AdaBoostClassifier | IsolationForest):
        raise refusal(model, "SHAP's TreeExplainer takes tree models. Of a pipeline, pass the last step.")
    check_is_fitted(model)
    values, description = _boosted(model, X) if isinstance(model, Boosting) else _averaged(model)
    trees = model._all_trees()
    if isinstance(model, Boosting):
        X = packed(model._features(X))
        weights = _counts(model, X)
        trees = trees._replace(threshold=_clear_of_rows(trees, X))
    else:
        weights = model._grown().weight if X is None else _counts(model, model._read(X))
    nodes = (slice(*ends) for ends in pairwise(trees.starts))
    return description | {"trees": [_tree(trees, own, values[own], weights[own]) for own in nodes]}


def _boosted(model: Any, X: Data) -> tuple[Array, dict[str, Any]]:
    """Each node's values, and what SHAP is to know about their sums."""
    if model.is_categorical_ is not None:
        raise refusal(model, "SHAP's format has no splits on categorical columns. Encode them as numbers first.")
    if X is None:
        raise ValueError(f"{type(model).__name__} keeps no count of the rows in its nodes. Pass the training X too.")
    trees = model._all_trees()
    k = model.n_trees_per_iteration_
    outputs = (np.arange(len(trees.starts) - 1) % k).repeat(np.diff(trees.starts))
    description: dict[str, Any] = {"base_offset": np.array(model._baseline, float)}
    if is_classifier(model) and k == 1:
        description |= {"tree_output": "log_odds", "objective": "binary_crossentropy"}
    elif model.loss == "squared_error":
        description |= {"tree_output": "raw_value", "objective": "squared_error"}
    return trees.value * np.eye(k)[outputs], description


def _averaged(model: Any) -> tuple[Array, dict[str, Any]]:
    """The same for the models whose trees vote or are averaged."""
    if isinstance(model, AdaBoostClassifier):
        if model._learners:
            raise refusal(model, "its estimator must be a DecisionTreeClassifier without class_weight.")
        votes = model._voter().trees.value
        total = model.estimator_weights_[: model._n_learners()].sum()
        scores = model._decisions(model._scores(votes)).reshape(len(votes), -1)
        return scores * votes.sum(axis=1, keepdims=True) / total, {}
    if is_classifier(model) and model.n_outputs_ > 1:
        raise refusal(model, "it classifies several outputs.")
    trees = model._all_trees()
    return trees.value / (len(trees.starts) - 1), {
        "tree_output": "probability" if is_classifier(model) else "raw_value"
    }


def _counts(model: Any, X: Data) -> Array:
    """How many rows go through each node."""
    trees = model._all_trees()
    counts = np.where(trees.left == LEAF, UNREACHED, 0)
    for rows in row_blocks(X.shape[0], len(trees.starts)):
        counts += np.bincount((model._walker.leaves(X[rows]) + trees.starts[:-1]).ravel(), minlength=len(counts))
    left = trees.left + trees.starts[:-1].repeat(np.diff(trees.starts))
    depths = model._walker.depths()
    for depth in reversed(range(depths.max())):
        splits = np.flatnonzero((depths == depth) & (trees.left != LEAF))
        counts[splits] = counts[left[splits]] + counts[left[splits] + 1]
    return counts


def _clear_of_rows(trees: Trees, X: Array) -> Array:
    """The thresholds, of which boosting puts many exactly on a training value.

    With background data SHAP rounds them to float32, and one that falls sends that value to the other side. Such a
    threshold is raised to the next float32, if that is a negligible step which passes no value of X.
    """
    thresholds = trees.threshold.copy()
    for feature in np.unique(trees.feature[trees.left != LEAF]):
        values = np.unique(X[:, feature][np.isfinite(X[:, feature])]).astype(float)
        nodes = np.flatnonzero((trees.left != LEAF) & (trees.feature == feature) & np.isin(thresholds, values))
        if not len(nodes):
            continue
        own = thresholds[nodes]
        with np.errstate(over="ignore"):
            rounded = own.astype(np.float32)
        raised = np.nextafter(rounded, np.float32(np.inf)).astype(float)
        passes_none = values.searchsorted(raised, "right") == values.searchsorted(own, "right")
        is_safe = passes_none & (raised - own <= NEGLIGIBLE * np.ptp(values))
        thresholds[nodes] = np.where((rounded < own) & is_safe, raised, own)
    return thresholds


def _tree(trees: Trees, nodes: slice, values: Array, weights: Array) -> dict[str, Array]:
    """All are copies, since SHAP writes to them."""
    left = trees.left[nodes].copy()
    right = np.where(left == LEAF, LEAF, left + 1)
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(trees.missing_left[nodes], left, right),
        "features": np.where(left == LEAF, LEAF, trees.feature[nodes]),
        "thresholds": trees.threshold[nodes].copy(),
        "values": values.copy(),
        "node_sample_weight": weights.astype(float),
    }
