"""A search's scores over its parameters."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastml._typing import Array
from fastml.plot._canvas import PLAIN, canvas, legend
from fastml.plot._curves import axis_scale

MOST_LEVELS = 20  # of a numeric parameter; more were drawn at random, and make points rather than a grid
UNSET = "(default)"


def search_scores(
    search: Any, parameters: str | Sequence[str] | None = None, *, score: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a search's mean test scores: over one parameter as a line, or over two as a map. A star marks the best.

    Where candidates differ only in parameters that are not drawn, the best of them is shown.

    Parameters
    ----------
    search : fitted search, or its ``cv_results_``
        fastml's or scikit-learn's.
    parameters : str or list of one or two str, optional
        By default, those that vary.
    score : str, optional
        Which of several scores. By default, the one that ``refit`` names.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import SVC, GridSearchCV, plot
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 1]}).fit(*load_iris(return_X_y=True))
    >>> plot.search_scores(search).get_ylabel()
    'gamma'
    """
    results = search if isinstance(search, dict) else getattr(search, "cv_results_", None)
    if results is None:
        raise ValueError(f"This {type(search).__name__} has no cv_results_: it is not a fitted search.")
    score = _score_name(results, score, getattr(search, "refit", None))
    names = _parameter_names(results["params"], parameters)
    axes = [_Axis([candidate.get(name, UNSET) for candidate in results["params"]]) for name in names]
    means = np.asarray(results[f"mean_test_{score}"], float)
    best_first = np.argsort(-means, kind="stable")  # NaN comes last
    places = np.column_stack([axis.places for axis in axes])
    shown = best_first[np.unique(places[best_first], axis=0, return_index=True)[1]]
    if len(axes) == 1:
        ax = canvas(ax, names[0], score)
        _draw_lines(ax, axes[0], results, score, shown)
        star = np.array([axes[0].positions, means])[:, best_first[0]]
    else:
        ax = canvas(ax, *names)
        star = _draw_map(ax, axes[0], axes[1], means, shown, score)[:, best_first[0]]
    ax.plot(*star, "*", color="crimson", markeredgecolor="white", markersize=15)
    return ax


def _score_name(results: dict[str, Any], score: str | None, refit: Any) -> str:
    names = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    if score is None:
        score = names[0] if len(names) == 1 else refit
    if score not in names:
        raise ValueError(f"score must be one of {names}; got {score!r}.")
    return str(score)


def _parameter_names(candidates: list[dict[str, Any]], parameters: str | Sequence[str] | None) -> list[str]:
    known = list(dict.fromkeys(name for candidate in candidates for name in candidate))
    if parameters is None:
        parameters = [name for name in known if len({str(one.get(name, UNSET)) for one in candidates}) > 1] or known
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    if len(names) not in (1, 2) or not set(names) <= set(known):
        raise ValueError(f"parameters must name one or two of {known}; got {names}.")
    return names


class _Axis:
    """One parameter's distinct levels, and each candidate's place among them."""

    def __init__(self, values: list[Any]) -> None:
        self.is_numeric = all(
            isinstance(one, Real) and not isinstance(one, bool) and math.isfinite(one) for one in values
        )
        keys = values if self.is_numeric else list(map(str, values))
        levels = sorted(set(keys)) if self.is_numeric else list(dict.fromkeys(keys))
        self.labels = [f"{float(level):.3g}" for level in levels] if self.is_numeric else levels
        place_of = {level: place for place, level in enumerate(levels)}
        self.places = np.array([place_of[key] for key in keys])
        self.positions = np.array(values, float) if self.is_numeric else self.places

    def mark(self, axis: Any, *, by_place: bool) -> None:
        if by_place or not self.is_numeric:
            axis.set_ticks(range(len(self.labels)), self.labels, **PLAIN)
        else:
            axis.axes.set(**{f"{axis.axis_name}scale": axis_scale(self.positions)})


def _draw_lines(ax: Axes, axis: _Axis, results: dict[str, Any], score: str, shown: Array) -> None:
    entries = []
    for side in ("test", "train"):
        if f"mean_{side}_{score}" in results:
            means, spreads = (np.asarray(results[f"{moment}_{side}_{score}"])[shown] for moment in ("mean", "std"))
            style = "o-" if axis.is_numeric else "o"
            entries.append((ax.errorbar(axis.positions[shown], means, spreads, fmt=style, elinewidth=0.8), side))
    axis.mark(ax.xaxis, by_place=False)
    legend(ax, entries)


def _draw_map(ax: Axes, x: _Axis, y: _Axis, means: Array, shown: Array, score: str) -> Array:
    """It gives where each candidate lies."""
    cells = len(x.labels) * len(y.labels)
    is_grid = 2 * len(shown) >= cells and max(len(x.labels), len(y.labels)) <= MOST_LEVELS
    picture: Any
    if is_grid:
        grid = np.full((len(y.labels), len(x.labels)), np.nan)
        grid[y.places[shown], x.places[shown]] = means[shown]
        picture = ax.imshow(grid, origin="lower", aspect="auto")
    else:
        picture = ax.scatter(x.positions[shown], y.positions[shown], c=means[shown])
    x.mark(ax.xaxis, by_place=is_grid)
    y.mark(ax.yaxis, by_place=is_grid)
    ax.figure.colorbar(picture, ax=ax).set_label(score, **PLAIN)
    return np.array([x.places, y.places] if is_grid else [x.positions, y.positions])
