"""Choosing a learning rate."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastml._base import rules
from fastml._base.tables import Report, Table
from fastml._typing import Array, Data
from fastml.diagnostics._trials import has_diverged, last_step

RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
EQUAL = 1e-4  # final costs within this share are told apart by how soon they were reached


@dataclass(frozen=True, repr=False, eq=False)
class RateSweep(Report):
    """What :func:`learning_rate_sweep` found.

    Attributes
    ----------
    parameter : str
        The name of the rate, for ``set_params``.
    histories : dict
        From each rate to the cost after each iteration; None if it diverged.
    best : float or None
        Of the rates that end at the least cost, the one that gets there soonest.

    Examples
    --------
    >>> from fastml import LinearRegression, diagnostics
    >>> found = diagnostics.learning_rate_sweep(LinearRegression(solver="gd"), [[-1], [1]], [0, 2], rates=[0.5, 3])
    >>> found.best, found.histories[3]
    (0.5, None)
    """

    parameter: str
    histories: dict[float, Array | None]
    best: float | None

    def _parts(self) -> Iterable[Table | str]:
        rows = (
            (rate, "diverged", "") if costs is None else (rate, costs[-1], len(costs))
            for rate, costs in self.histories.items()
        )
        yield Table("Learning rates", [self.parameter, "final cost", "iterations"], rows)
        yield "Every rate diverged: scale the features." if self.best is None else f"The best is {self.best:g}."


def _rate_name(estimator: Any) -> str:
    params = estimator.get_params()
    if params.get("solver") == "gd":
        return "learning_rate"
    if params.get("solver") in ("sgd", "adam"):
        return "learning_rate_init"
    if "eta0" in params and params.get("learning_rate") != "optimal":
        return "eta0"
    raise ValueError(
        f"This {type(estimator).__name__} takes no steps of a set size. Use solver='gd', 'sgd' or 'adam', or an SGD "
        "model whose learning_rate is not 'optimal'."
    )


def learning_rate_sweep(model: Any, X: Data, y: Data, rates: Data = RATES) -> RateSweep:
    """Fit a copy of a gradient-descent model at each of several rates, and compare their costs.

    Parameters
    ----------
    model : estimator or pipeline
        A linear model with ``solver="gd"``, an SGD model, or a network. Its ``max_iter`` sets the length of each run.
    X, y
        As its ``fit`` takes them.
    rates : array-like, default=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)

    Returns
    -------
    RateSweep

    Examples
    --------
    >>> from fastml import LinearRegression, diagnostics
    >>> diagnostics.learning_rate_sweep(LinearRegression(solver="gd"), [[-1], [1], [1], [-1]], [0, 2, 3, 1]).best
    1.0
    """
    rules.each(rules.POSITIVE).check("rates", rates)
    prefix, last = last_step(model)
    name = prefix + _rate_name(last)
    histories = dict[float, Array | None]()
    seed = {f"{prefix}random_state": 0} if getattr(last, "random_state", 0) is None else {}  # so only the rate differs
    for rate in map(float, rates):
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = last_step(clone(model).set_params(**{name: rate}, **seed).fit(X, y))[1]
            if (costs := getattr(fitted, "loss_curve_", getattr(fitted, "history_", None))) is None:
                raise TypeError(f"This {type(fitted).__name__} keeps no history of its cost. Use fastml's.")
            histories[rate] = np.asarray(costs)
        except ValueError as failure:
            if not has_diverged(failure):
                raise
            histories[rate] = None
    finished = {rate: costs for rate, costs in histories.items() if costs is not None}
    least = min((costs[-1] for costs in finished.values()), default=0)
    near = least + EQUAL * abs(least)
    arrivals = {rate: (costs <= near).argmax() for rate, costs in finished.items() if costs[-1] <= near}
    return RateSweep(name, histories, min(arrivals, key=arrivals.__getitem__, default=None))
