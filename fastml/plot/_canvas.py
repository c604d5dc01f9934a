"""What the plots share: axes, labels that stay text, and grids over two columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes

from fastml._base.input.features import as_matrix, to_dense
from fastml._typing import Array, Data

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name between dollar signs is not a formula
MARGIN = 0.08


def canvas(ax: Axes | None, x: object = "", y: object = "") -> Axes:
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    ax.set_xlabel(str(x), **PLAIN)
    ax.set_ylabel(str(y), **PLAIN)
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], title: str = "") -> None:
    """The labels go in afterwards, since matplotlib would drop one that starts with an underscore."""
    artists = [artist for artist, _ in entries]
    # Left to its default, which is the same, the place draws a warning whenever a busy machine is slow to find it.
    box = ax.legend(artists, ["-"] * len(entries), title=title or None, fontsize="small", loc="best")
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=str(label), **PLAIN)
    box.get_title().set(**PLAIN)


def colors(count: int) -> Array:
    return np.asarray(
        colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))
    )


def plane(X: Data, ax: Axes | None) -> tuple[Array, Axes]:
    """The two columns, and axes that are named for them."""
    points = to_dense(as_matrix(X)).astype(float)
    if points.shape[1] != 2:
        raise ValueError(f"This plot needs exactly two columns; X has {points.shape[1]}. PCA(2) can reduce them.")
    return points, canvas(ax, *getattr(X, "columns", ["x0", "x1"]))


def like(X: Data, points: Array) -> Data:
    """As a frame with X's columns, if X is one."""
    return type(X)(dict(zip(X.columns, points.T, strict=True))) if hasattr(X, "columns") else points


def over_grid(
    function: Callable[[Array], Array], points: Array, side: int, margin: float = MARGIN
) -> tuple[Array, Array, Array]:
    """The arguments of ``contour``, over the box around these points."""
    room = margin * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    x, y = np.meshgrid(*np.linspace(points.min(axis=0) - room, points.max(axis=0) + room, side).T)
    return x, y, np.reshape(function(np.column_stack([x.ravel(), y.ravel()])), x.shape)
