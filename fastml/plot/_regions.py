"""What a fitted model makes of every point in a plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from fastml._base.input.targets import class_labels
from fastml._typing import Data
from fastml.diagnostics._trials import last_step
from fastml.plot._canvas import colors, legend, like, over_grid, plane

SIDE = 300
RING: dict[str, Any] = {"s": 90, "facecolors": "none", "linewidths": 0.8}


def decision_boundary(model: Any, X: Data, y: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the rows over the regions that a classifier gives each class, with any support vectors and margins.

    Parameters
    ----------
    model : fitted classifier or pipeline
    X : array-like of shape (n_samples, 2)
        For a pipeline's support vectors to be shown, the rows that it was fitted to.
    y : array-like of shape (n_samples,)
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastml import SVC, plot
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> [text.get_text() for text in plot.decision_boundary(SVC().fit(X, y), X, y).get_legend().get_texts()]
    ['even', 'odd', 'support vectors']
    """
    points, ax = plane(X, ax)
    last = last_step(model)[1]
    labels = class_labels(y, len(points))
    classes = np.union1d(model.classes_, labels)
    shades = colors(len(classes))
    x, v, codes = over_grid(lambda grid: classes.searchsorted(model.predict(like(X, grid))), points, SIDE)
    ax.pcolormesh(
        x, v, codes, cmap=ListedColormap(shades), vmin=-0.5, vmax=len(classes) - 0.5, alpha=0.15, rasterized=True
    )
    if len(model.classes_) == 2 and hasattr(model, "decision_function"):
        scores = over_grid(lambda grid: model.decision_function(like(X, grid)), points, SIDE)
        levels, styles = ([-1, 0, 1], ["--", "-", "--"]) if hasattr(last, "support_") else ([0], ["-"])
        ax.contour(*scores, levels, colors="black", linestyles=styles, linewidths=0.9)
    entries = [
        (ax.scatter(*points[labels == one].T, s=16, color=shade), one)
        for one, shade in zip(classes, shades, strict=True)
    ]
    if hasattr(last, "support_") and (last is model or last.shape_fit_[0] == len(points)):
        vectors = last.support_vectors_ if last is model else points[last.support_]
        entries.append((ax.scatter(*np.transpose(vectors), edgecolors="black", **RING), "support vectors"))
    legend(ax, entries)
    return ax


def density_contours(model: Any, X: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the rows under a model's lines of equal density; and for a detector, its threshold and its anomalies.

    Parameters
    ----------
    model : fitted estimator or pipeline with ``score_samples``
    X : array-like of shape (n_samples, 2)
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import GaussianAnomalyDetector, plot
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> plot.density_contours(GaussianAnomalyDetector().fit(X), X).get_xlabel()
    'x0'
    """
    points, ax = plane(X, ax)
    x, v, densities = over_grid(lambda grid: model.score_samples(like(X, grid)), points, SIDE)
    scores = model.score_samples(X)
    ax.scatter(*points.T, s=10, color="tab:blue", alpha=0.6, linewidths=0)
    levels = np.unique(np.quantile(scores, [0.05, 0.2, 0.4, 0.6, 0.8]))
    ax.contour(x, v, densities, levels, colors="dimgray", linestyles="solid", linewidths=0.8)
    if hasattr(last := last_step(model)[1], "offset_"):
        border = ax.contour(x, v, densities, np.ravel(last.offset_), colors="tab:red", linestyles="dashed")
        rings = ax.scatter(*points[model.predict(X) < 0].T, edgecolors="tab:red", **RING)
        legend(ax, [(border.legend_elements()[0][0], "threshold"), (rings, "anomalies")])
    return ax
