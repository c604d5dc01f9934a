"""Rows as small images."""

from math import isqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastml._base import rules
from fastml._base.input.features import as_matrix, to_dense
from fastml.diagnostics._trials import last_step
from fastml.plot._canvas import canvas


def _rows(source: Any) -> Any:
    model = last_step(source)[1]
    if hasattr(model, "coefs_"):
        return model.coefs_[0].T
    names = [name for name in ("components_", "cluster_centers_", "means_", "coef_") if hasattr(model, name)]
    if hasattr(model, "fit") and not names:
        raise ValueError(f"This {type(model).__name__} has no components, centres or weights to show. Is it fitted?")
    return np.atleast_2d(to_dense(getattr(model, names[0]))) if names else source


def image_grid(
    source: Any,
    shape: tuple[int, int] | None = None,
    *,
    n: int = 100,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as a grid of images, each scaled by its own largest size.

    Parameters
    ----------
    source : array-like of shape (n_images, n_pixels), or fitted estimator or pipeline
        An estimator gives its components, its centres, its coefficients, or its first hidden units' weights.
    shape : (height, width), optional
        By default, a square.
    n : int, default=100
        The most images.
    columns : int, optional
        By default, the grid is about square.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastml import PCA, plot
    >>> plot.image_grid(PCA(4).fit(load_digits().data)).images[0].get_array().shape
    (17, 17)
    """
    rules.integer(1).check("n", n)
    (rules.NONE | rules.integer(1)).check("columns", columns)
    rows = to_dense(as_matrix(_rows(source))[:n])
    count, pixels = rows.shape
    side = isqrt(rows.shape[1])
    height, width = shape or (side, side)
    if height * width != pixels:
        raise ValueError(f"A row has {pixels} values, which is not {height} x {width}. Give its shape.")
    columns = columns or isqrt(count - 1) + 1
    sizes = abs(rows).max(axis=1, keepdims=True)
    tiles = np.full((-(-count // columns) * columns, height + 1, width + 1), np.nan)
    tiles[:count, :-1, :-1] = (rows / np.where(sizes > 0, sizes, 1)).reshape(count, height, width)
    picture = tiles.reshape(-1, columns, height + 1, width + 1).swapaxes(1, 2).reshape(-1, columns * (width + 1))
    ax = canvas(ax)
    signed = rows.min() < -0.5 * rows.max()
    ax.imshow(
        picture[:-1, :-1], cmap="RdBu_r" if signed else "gray", vmin=-1 if signed else 0, vmax=1, interpolation="none"
    )
    ax.set_axis_off()
    return ax
