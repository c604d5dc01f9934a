"""Costs and errors as lines."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastml._typing import Array
from fastml.diagnostics import Curve, Diagnosis, RateSweep
from fastml.diagnostics._trials import last_step
from fastml.plot._canvas import PLAIN, canvas, legend

WIDE = 50  # values that span this factor get a logarithmic axis


def axis_scale(values: Array) -> str:
    values = values[np.isfinite(values)]
    return "log" if len(values) and values.min() > 0 and values.max() > WIDE * values.min() else "linear"


def cost_history(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cost, or the log-likelihood, after each iteration.

    Parameters
    ----------
    source : fitted estimator or pipeline, or RateSweep
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastml import LinearRegression, plot
    >>> plot.cost_history(LinearRegression(solver="gd", learning_rate=0.5).fit([[0], [1], [2]], [0, 2, 1])).get_ylabel()
    'cost'
    """
    model = last_step(source)[1]
    measure = "cost"
    if isinstance(source, RateSweep):
        histories = {f"{rate:g}": costs for rate, costs in source.histories.items()}
    else:
        names = [name for name in ("loss_curve_", "history_", "lower_bounds_", "loglike_") if hasattr(model, name)]
        if not names:
            raise ValueError(f"This {type(model).__name__} has no history: it is not fitted, or was solved directly.")
        histories = {"": np.asarray(getattr(model, names[0]))}
        measure = (
            "log-likelihood" if names[0] in ("lower_bounds_", "loglike_") or hasattr(model, "monitor_") else measure
        )
    ax = canvas(ax, "iteration", measure)
    entries = []
    for label, costs in histories.items():
        shown = np.empty(0) if costs is None else costs
        (line,) = ax.plot(np.arange(len(shown)) + 1, shown, marker="." if len(shown) < 30 else None)
        entries.append((line, label + " (diverged)" * (costs is None)))
    ax.set_yscale(axis_scale(np.concatenate([line.get_ydata() for line, _ in entries])))
    ax.locator_params("x", integer=True)
    if isinstance(source, RateSweep):
        legend(ax, entries, "rate")
    return ax


def _draw(curve: Curve, ax: Axes | None, *, linear: bool) -> Axes:
    ax = canvas(ax, curve.name, curve.metric)
    numeric = curve.values.dtype.kind in "iuf"
    entries = []
    numeric = numeric and bool(np.isfinite(curve.values).all())
    x = curve.values if numeric else np.arange(len(curve.values))
    for label, errors in [("train", curve.train), ("validation", curve.validation)]:
        (line,) = ax.plot(x, errors.mean(axis=1), "o-")
        ax.fill_between(x, errors.min(axis=1), errors.max(axis=1), color=line.get_color(), alpha=0.15, linewidth=0)
        entries.append((line, label))
    ax.set_yscale(axis_scale(np.concatenate([line.get_ydata() for line, _ in entries])))
    if not numeric:
        ax.set_xticks(x, list(map(str, curve.values)), **PLAIN)
    elif not linear and x.min() == 0 and axis_scale(x[x > 0]) == "log":
        ax.set_xscale("symlog", linthresh=x[x > 0].min())
        ax.set_xlim(left=-x[x > 0].min() / 3)
    elif not linear:
        ax.set_xscale(axis_scale(x))
    legend(ax, entries)
    return ax


def learning_curve(source: Diagnosis | Curve, *, ax: Axes | None = None) -> Axes:
    """Draw the training and validation errors against the training rows, with a band for the folds.

    Parameters
    ----------
    source : Diagnosis or Curve
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import GaussianNB, diagnostics, plot
    >>> plot.learning_curve(diagnostics.diagnose(GaussianNB(), *load_iris(return_X_y=True))).get_xlabel()
    'training rows'
    """
    return _draw(source.learning_curve if isinstance(source, Diagnosis) else source, ax, linear=True)


def validation_curve(source: Diagnosis | Curve, *, ax: Axes | None = None) -> Axes:
    """Draw the training and validation errors against a parameter, with a band for the folds.

    Parameters
    ----------
    source : Diagnosis or Curve
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import SVC, diagnostics, plot
    >>> plot.validation_curve(diagnostics.diagnose(SVC(), *load_iris(return_X_y=True))).get_xlabel()
    'C'
    """
    curve = source.validation_curve if isinstance(source, Diagnosis) else source
    if curve is None:
        raise ValueError("This diagnosis varied no parameter. Give diagnose a param_name.")
    return _draw(curve, ax, linear=False)
