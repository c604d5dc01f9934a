"""Trees and their ensembles, through the one ONNX operator that walks and sums them in float64."""

from typing import Any

import numpy as np

from fastml._types.trees import LEAF, NO_SET, Trees
from fastml._typing import Array
from fastml.ensemble._isolation import USUAL_OFFSET, average_path
from fastml.export._graph import ML, Answers, Column, Tensor, matrix_of, side_by_side
from fastml.export._linear import for_each_class, labels, most_probable
from fastml.export._tables import category_places
from fastml.export._unwrapping import refusal

TREE_OPSET = 5  # The first with TreeEnsemble.


def _walk(trees: Trees, X: Tensor, weights: Array, groups: int) -> Tensor:
    """The sums of the ``weights`` of each row's leaves. Tree t adds to column t % groups."""
    sizes = np.diff(trees.starts)
    owners = np.arange(len(sizes)).repeat(sizes)
    is_leaf = trees.left == LEAF
    # The operator numbers splits and leaves apart. A tree that is one leaf is a split with that leaf on both sides.
    is_split = ~is_leaf | (sizes == 1)[owners]
    splits = np.flatnonzero(is_split)
    numbers = np.where(is_leaf, is_leaf.cumsum(), is_split.cumsum()) - 1
    is_lone = is_leaf[splits]
    left = np.where(is_lone, splits, trees.starts[owners[splits]] + trees.left[splits])
    right = left + ~is_lone
    X.graph.opsets[ML] = TREE_OPSET
    return X.op(
        "TreeEnsemble",
        domain=ML,
        n_targets=groups,
        tree_roots=splits.searchsorted(trees.starts[:-1]).tolist(),
        nodes_modes=np.zeros(len(splits), np.uint8),
        nodes_featureids=np.where(is_lone, 0, trees.feature[splits]).tolist(),
        nodes_splits=np.where(is_lone, 0, trees.threshold[splits]),
        nodes_missing_value_tracks_true=trees.missing_left[splits].tolist(),
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=numbers[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=(owners[is_leaf] % groups).tolist(),
        leaf_weights=weights[is_leaf].astype(float),
    )


def _sums(trees: Trees, X: Tensor) -> Tensor:
    """The operator's leaf holds one number. Where ours hold several, it finds the leaves and a table gives those."""
    if trees.value.shape[1] == 1:
        return _walk(trees, X, trees.value[:, 0], 1)
    is_leaf = trees.left == LEAF
    leaves = _walk(trees, X, is_leaf.cumsum() - 1, len(trees.starts) - 1)
    return leaves.cast(np.int64).pick(trees.value[is_leaf]).reduce(keep=False)


def _means(trees: Trees, X: Tensor) -> Tensor:
    return _sums(trees, X) / (len(trees.starts) - 1)


def regressor(model: Any, X: Tensor) -> Answers:
    return {"predict": _means(model._all_trees(), X)}


def classifier(model: Any, X: Tensor) -> Answers:
    if model.n_outputs_ > 1:
        raise refusal(model, "it classifies several outputs.")
    shares = _means(model._all_trees(), X)
    return {"predict": labels(model, shares.argmax()), "predict_proba": shares}


def isolation(model: Any, X: Tensor) -> Answers:
    average = float(average_path(model.max_samples_))
    paths = _means(model._all_trees(), X)
    scores = -(paths * (-np.log(2) / average)).op("Exp") if average else paths * 0 + USUAL_OFFSET
    return {
        "predict": (scores < model.offset_).where(-1, 1),
        "decision_function": scores - model.offset_,
        "score_samples": scores,
    }


def adaboost(model: Any, X: Tensor) -> Answers:
    if model._learners:
        raise refusal(model, "its estimator must be a DecisionTreeClassifier without class_weight.")
    k = model.n_classes_
    tallies = _sums(model._voter().trees, X)
    scores = (tallies * k / tallies.reduce() - 1) / (k - 1)
    decisions = scores.take([1]) - scores.take([0]) if k == 2 else scores
    return most_probable(model, scores / (k - 1)) | {"decision_function": decisions}


def _goes_right(trees: Trees, node: int, n_codes: int) -> Array:
    """At a split by a set: for each code, and last for a gap."""
    first, last = trees.set_starts[trees.category_set[node] :][:2]
    members = np.unpackbits(trees.set_words[first:last].astype("<u4").view(np.uint8), bitorder="little")[:n_codes]
    goes_left = np.full(n_codes + 1, bool(trees.missing_left[node]))
    goes_left[: len(members)] = members
    return ~goes_left


def _without_sets(model: Any, columns: list[Column]) -> tuple[Trees, Tensor]:
    """Trees that split by thresholds alone, and their features: each set becomes a column of 0 and 1.

    The operator has sets too, but onnxruntime copies a subtree for each member.
    """
    trees = model._all_trees()
    numeric = np.flatnonzero(~model.is_categorical_)
    parts = [matrix_of([columns[source] for source in numeric])] if len(numeric) else []
    feature = numeric.searchsorted(trees.feature)
    threshold = trees.threshold.copy()
    has_set = (trees.left != LEAF) & (trees.category_set != NO_SET if len(trees.category_set) else False)
    width = len(numeric)
    for source, categories in zip(np.flatnonzero(model.is_categorical_), model._categories, strict=True):
        nodes = np.flatnonzero(has_set & (trees.feature == source))
        gap = len(categories)
        sides = [_goes_right(trees, node, gap) for node in nodes.tolist()] or [np.zeros(gap + 1, bool)]
        sets, places = np.unique(sides, axis=0, return_inverse=True)
        entries = dict(zip(categories.tolist(), range(gap), strict=True))
        codes = category_places(model, columns[source], entries, gap, gap)
        parts.append(codes.pick(sets.T).reshape(len(sets)).cast(float))
        feature[nodes] = width + places.ravel()[: len(nodes)]
        threshold[nodes] = 0.5
        width += len(sets)
    return trees._replace(feature=feature, threshold=threshold), side_by_side(parts)


def _boosted_scores(model: Any, columns: list[Column]) -> Tensor:
    if model.is_categorical_ is None:
        trees = model._all_trees()
        X = matrix_of(columns)
    else:
        trees, X = _without_sets(model, columns)
    scores: Tensor = _walk(trees, X, trees.value[:, 0], model.n_trees_per_iteration_) + model._baseline
    return scores


def boosted_regressor(model: Any, columns: list[Column]) -> Answers:
    scores = _boosted_scores(model, columns)
    return {"predict": scores.op("Exp") if model._log_link else scores}


def boosted_classifier(model: Any, columns: list[Column]) -> Answers:
    scores = _boosted_scores(model, columns)
    return most_probable(model, for_each_class(model, scores)) | {"decision_function": scores}
