"""The paths that fits take. Models keep no iterates, so copies are fitted with fewer and fewer iterations."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastml import optimize
from fastml._base.stats.inference import parameter_names
from fastml._typing import Data
from fastml.plot._canvas import canvas, colors, legend, over_grid, plane

MOST_STOPS = 25


def _stops(model: Any, X: Data, y: Data) -> list[Any]:
    """Fits after 1, 2, ... iterations, ever further apart, up to the last."""
    model = clone(model)
    if getattr(model, "random_state", 0) is None:
        model.set_params(random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        last = clone(model).fit(X, y)
        steps = int(np.max(last.n_iter_))
        counts = (
            np.arange(1, steps)
            if steps <= MOST_STOPS
            else np.unique(np.geomspace(1, steps, MOST_STOPS).astype(int))[:-1]
        )
        return [*(clone(model).set_params(max_iter=int(count)).fit(X, y) for count in counts), last]


def cost_contours(model: Any, X: Data, y: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the cost of a linear model with two parameters, and the path that its solver takes.

    Parameters
    ----------
    model : estimator
        With an intercept and one column, or two columns and none. Only its settings are used.
    X, y
        As its ``fit`` takes them.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastml import LinearRegression, plot
    >>> plot.cost_contours(LinearRegression(solver="gd", learning_rate=0.5), [[0], [1], [2]], [0, 2, 1]).get_xlabel()
    'intercept'
    """
    cost = optimize.cost_function(model, X, y)
    fits = _stops(model, X, y)
    path = np.array([optimize.parameters(fit) for fit in fits])
    if path.shape[1] != 2:
        raise ValueError(f"This plot needs exactly two parameters; the model has {path.shape[1]}.")
    if getattr(model, "solver", "") == "gd" and not hasattr(model, "family"):
        path = np.vstack([[0, 0], path])
    reach = np.where((spread := abs(path - path[-1]).max(axis=0)) > 0, spread, 1 + abs(path[-1]))
    x, v, costs = over_grid(
        lambda grid: np.array([cost(theta)[0] for theta in grid]), path[-1] + [-reach, reach], 70, 0.15
    )
    ax = canvas(ax, *parameter_names(fits[-1]))
    finite = costs[np.isfinite(costs)]
    ax.contour(x, v, costs, finite.min() + np.ptp(finite) * np.geomspace(1e-3, 0.9, 12), linewidths=0.8, cmap="viridis")
    entries = ax.plot(*path.T, ".-", color="tab:red") + ax.plot(*path[-1], "*", color="black", markersize=12)
    legend(ax, list(zip(entries, ["iterates", "last"], strict=True)))
    return ax


def centroid_paths(model: Any, X: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the clusters, and how their centres moved.

    Parameters
    ----------
    model : KMeans or KMedians
        Only its settings are used, with one start.
    X : array-like of shape (n_samples, 2)
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastml import KMeans, plot
    >>> len(plot.centroid_paths(KMeans(2), [[0, 0], [0, 1], [5, 0], [5, 1]]).lines)
    2
    """
    points, ax = plane(X, ax)
    fits = _stops(clone(model).set_params(n_init=1), points, None)
    first = [] if isinstance(model.init, str) or callable(model.init) else [model.init]
    paths = np.array([*first, *(fit.cluster_centers_ for fit in fits)], float)
    shades = colors(model.n_clusters)
    ax.scatter(*points.T, s=10, c=shades[fits[-1].labels_], alpha=0.5, linewidths=0)
    ax.plot(paths[:, :, 0], paths[:, :, 1], ".-", color="black", linewidth=1)
    ax.scatter(*paths[-1].T, s=130, c=shades, marker="X", edgecolors="black", zorder=3)
    return ax
