"""A decision tree as boxes and lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._types.trees import LEAF
from fastml._typing import Array
from fastml.diagnostics._trials import last_step
from fastml.plot._canvas import PLAIN, canvas, colors

LARGEST_FONT = 10  # points
LETTER_WIDTH = 0.62  # of the font's size, on average
LINE_HEIGHT = 1.6  # of the font's size, with room for the lines between boxes


def _layout(nodes: Any, max_depth: int | None) -> tuple[dict[int, tuple[float, int]], list[int]]:
    """The place and depth of each node shown, and those whose children are. A parent lies midway between them."""
    places: dict[int, tuple[float, int]] = {}
    opened = []
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        if nodes.children_left[node] == LEAF or depth == max_depth:
            places[node] = len(places), depth
        else:
            opened.append(node)
            waiting += [(nodes.children_right[node], depth + 1), (nodes.children_left[node], depth + 1)]
    for node in reversed(opened):
        (left, depth), (right, _) = places[nodes.children_left[node]], places[nodes.children_right[node]]
        places[node] = (left + right) / 2, depth - 1
    return places, opened


def _question(nodes: Any, node: int, names: Sequence[object]) -> str:
    name, threshold = names[nodes.feature[node]], nodes.threshold[node]
    if threshold == np.inf:
        return f"{name} is not missing"
    return f"{name} ≤ {threshold:.5g}" if abs(threshold) < 1000 else f"{name} ≤ {threshold:.15g}"


def _answer(value: Array, classes: Sequence[Sequence[object]] | None) -> str:
    if classes is None:
        return ", ".join(f"{mean:.4g}" for mean in value[:, 0])
    return ", ".join(f"{names[row.argmax()]} ({row.max():.0%})" for names, row in zip(classes, value, strict=True))


def _tints(value: Array, classify: bool) -> Array:
    """The colour of the first output's commonest class, paler if it is mixed; or one that deepens with the value."""
    first = value[:, 0]
    if classify:
        hues = colors(first.shape[1])[first.argmax(axis=1), :3]
        depths = (first.max(axis=1) * first.shape[1] - 1) / max(1, first.shape[1] - 1)
    else:
        hues = colors(2)[1, :3]
        depths = (first[:, 0] - first.min()) / (np.ptp(first) or 1)
    return np.asarray(1 - 0.6 * depths.clip(0, 1)[:, None] * (1 - hues))


def decision_tree(
    model: Any,
    *,
    max_depth: int | None = 3,
    feature_names: Sequence[object] | None = None,
    class_names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree. Each box has its split, its answer and its number of rows; rows that pass a split go left.

    Parameters
    ----------
    model : fitted decision tree, or a pipeline that ends with one
        An ensemble's trees are its ``estimators_``.
    max_depth : int or None, default=3
        The most splits from the root to a box. None draws all.
    feature_names : sequence, optional
        By default, those of the frame that it was fitted on.
    class_names : sequence, optional
        In the order of ``classes_``, which is the default.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0], [1], [3]], ["no", "no", "yes"])
    >>> plot.decision_tree(model, feature_names=["age"]).texts[0].get_text().splitlines()
    ['age ≤ 2', 'no (67%)', '3 rows']
    """
    (rules.NONE | rules.integer(0)).check("max_depth", max_depth)
    model = last_step(model)[1]
    check_is_fitted(model)
    if not hasattr(model, "tree_"):
        raise ValueError(
            f"A {type(model).__name__} is not a single tree. For an ensemble, pass one of its estimators_."
        )
    nodes = model.tree_
    if feature_names is None:
        feature_names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(nodes.n_features)])
    if len(feature_names) != nodes.n_features:
        raise ValueError(f"There are {len(feature_names)} feature_names, but {nodes.n_features} features.")
    classes: Any = getattr(model, "classes_", None) if class_names is None else list(class_names)
    if classes is not None and nodes.n_outputs == 1:
        classes = [classes]
    if classes is not None and list(map(len, classes)) != nodes.n_classes.tolist():
        raise ValueError("class_names must have a name for each class.")

    places, opened = _layout(nodes, max_depth)
    boxes = {}
    for node in sorted(places):
        rows = nodes.n_node_samples[node]
        boxes[node] = [_answer(nodes.value[node], classes), f"{rows:,} row{'s' * int(rows != 1)}"]
        if nodes.children_left[node] != LEAF:
            boxes[node].insert(0, _question(nodes, node, list(feature_names)) if node in opened else "…")
    width = len(places) - len(opened)
    height = 1 + max(depth for _, depth in places.values())
    ax = canvas(ax)
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    ax.set_axis_off()
    across, down = ax.bbox.size * 72 / ax.figure.dpi
    letters = 2 + max(len(line) / (1 + (node in opened)) for node, lines in boxes.items() for line in lines)
    size = min(LARGEST_FONT, across / (width * letters * LETTER_WIDTH), down / (height * 3 * LINE_HEIGHT))
    edges = [
        (places[node], places[side[node]]) for node in opened for side in (nodes.children_left, nodes.children_right)
    ]
    ax.add_collection(LineCollection(edges, colors="gray", linewidths=0.8), autolim=False)
    tints = _tints(nodes.value, classes is not None)
    for node, lines in boxes.items():
        box = {"boxstyle": "round", "facecolor": tints[node], "edgecolor": "gray"}
        ax.text(*places[node], "\n".join(lines), ha="center", va="center", fontsize=max(1, size), bbox=box, **PLAIN)
    return ax
