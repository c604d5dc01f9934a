"""A model's cost and gradient at any parameters, and a check of any gradient by differences.

Parameters are one flat vector, theta. For a linear model it is the intercept (if any) and then the coefficients, for
each class in turn. For a network it is, for each layer, the (inputs, outputs) weights by rows and then the biases.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastml._base.input.columns import take_columns
from fastml._base.input.features import to_dense
from fastml._base.input.lazy import refuse_dask
from fastml._solvers.glm.newton import cost_of
from fastml._typing import Array, Data

__all__ = ["check_gradient", "cost_function", "parameters"]

CostFunction = Callable[[Data], tuple[float, Array]]
# A step is short enough if the cost's second difference is within either of these shares: of the cost, or of its
# first difference.
SHARE_OF_COST = 1e-8
SHARE_OF_DIFFERENCE = 1e-4
MOST_CUTS = 12  # of a step, each to a tenth


def _flat(theta: Data, size: int) -> Array:
    theta = np.ravel(theta).astype(float)
    if len(theta) != size:
        raise ValueError(f"theta must hold {size} parameters; got {len(theta)}.")
    return np.asarray(theta)


def _linear_cost(model: Any, X: Data, y: Data, sample_weight: Data, **extras: Data) -> CostFunction:
    X, vectors = take_columns(X, y=y, sample_weight=sample_weight, **extras)
    objective, penalty = model._problem(X, **vectors)
    objective.first_point()  # refuses NaN in X
    cost_at = cost_of(objective, penalty)
    l1 = objective.strengths(penalty)[0]
    k, d = objective.outputs, objective.layout.d
    columns = np.append([d] * objective.intercept, range(d)).astype(int)

    def function(theta: Data) -> tuple[float, Array]:
        W = np.zeros((k, d + 1))
        W[:, columns] = _flat(theta, k * len(columns)).reshape(k, -1)
        cost, gradient = cost_at(objective.evaluate(objective.from_raw(W)))
        gradient = objective.raw_gradient(gradient) + l1 * np.sign(W)
        return cost / objective.weight, gradient[:, columns].ravel() / objective.weight

    return function


def cost_function(model: Any, X: Data, y: Data, sample_weight: Data = None, **extras: Data) -> CostFunction:
    """The function from theta to the cost that ``model.fit(X, y)`` minimises, per unit of weight, and its gradient.

    That is J(theta) = (the summed loss + the penalty) / m, where least squares has half the squared error as its loss.
    An L1 penalty adds ``sign(theta)`` to the gradient. A regression network's cost is for y as it is, not standardised.

    Parameters
    ----------
    model : estimator
        Least squares, the lasso, logistic regression, a generalised linear model, ``LinearSVC`` or a network. Only its
        settings are used, and it is not changed.
    X, y, sample_weight
        As for the model's ``fit``.
    **extras
        Other arguments of ``fit``, such as ``offset``.

    Returns
    -------
    callable
        Takes theta and returns ``(cost, gradient)``, as ``scipy.optimize.minimize(..., jac=True)`` expects.

    Examples
    --------
    >>> from fastml import LinearRegression, optimize
    >>> optimize.cost_function(LinearRegression(), [[1], [2]], [2, 4])([0, 1])
    (1.25, array([-1.5, -2.5]))
    """
    if not hasattr(model, "_problem") and not hasattr(model, "_network_cost"):
        raise TypeError(f"{type(model).__name__} has no single cost with a gradient.")
    refuse_dask(X)
    model = clone(model)
    model._check_parameters()
    if hasattr(model, "_problem"):
        return _linear_cost(model, X, y, sample_weight, **extras)
    function, size = model._network_cost(X, y, sample_weight, **extras)
    return lambda theta: function(_flat(theta, size))


def parameters(model: Any) -> Array:
    """A fitted linear model's or network's theta.

    Parameters
    ----------
    model : estimator

    Returns
    -------
    ndarray of shape (n_parameters,)

    Examples
    --------
    >>> from fastml import LinearRegression, optimize
    >>> optimize.parameters(LinearRegression().fit([[1], [2]], [5, 7])).round(9)
    array([3., 2.])
    """
    check_is_fitted(model)
    if hasattr(model, "coefs_"):
        return np.asarray(model._parameters(float))
    coefficients = np.atleast_2d(to_dense(model.coef_))
    intercepts = [np.resize(model.intercept_, len(coefficients))] * bool(model.fit_intercept)
    return np.column_stack([*intercepts, coefficients]).ravel().astype(float)


def _central_difference(function: CostFunction, theta: Array, cost: float, index: int, step: float) -> float:
    for length in step * 0.1 ** np.arange(MOST_CUTS + 1):
        move = length * (np.arange(len(theta)) == index)
        above, below = function(theta + move)[0], function(theta - move)[0]
        second_difference = abs(above + below - 2 * cost)
        if np.isfinite(second_difference) and second_difference <= max(
            SHARE_OF_COST * abs(cost), SHARE_OF_DIFFERENCE * abs(above - below)
        ):
            break
    return float((above - below) / (2 * length))


def check_gradient(function: CostFunction, theta: Data, step: float = 1e-5) -> float:
    """Compare a function's gradient with central differences of its cost.

    Parameters
    ----------
    function : callable
        Takes theta and returns ``(cost, gradient)``.
    theta : array-like of shape (n_parameters,)
    step : float, default=1e-5
        How far each parameter moves each way, times its own size if that is above 1. It moves less where the cost bends
        within that step, as for a column in large units.

    Returns
    -------
    float
        ``|gradient - differences| / (|gradient| + |differences|)``. A right gradient of a smooth cost in float64 gives
        about 1e-9, away from a minimum; a wrong one gives over 1e-3.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import MLPClassifier, optimize
    >>> network = MLPClassifier((3,), "tanh")
    >>> cost = optimize.cost_function(network, [[0, 1], [1, 0], [1, 1]], [0, 1, 1])
    >>> optimize.check_gradient(cost, np.sin(np.arange(13))) < 1e-8
    True
    """
    theta = np.ravel(theta).astype(float)
    cost, gradient = function(theta)
    gradient = np.ravel(gradient)
    steps = step * np.maximum(1, abs(theta))
    differences = np.array([_central_difference(function, theta, cost, *each) for each in enumerate(steps)])
    size = np.linalg.norm(gradient) + np.linalg.norm(differences)
    return float(np.linalg.norm(gradient - differences) / size) if size != 0 else 0.0
