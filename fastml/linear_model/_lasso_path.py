"""The lasso and the elastic net along a path of penalties."""

from typing import Any

import numpy as np

from fastml._base import rules
from fastml._base.input.features import as_matrix
from fastml._base.input.frames import column_names
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import PENALTY_FACTOR, penalty_factors
from fastml._solvers.glm.elastic_net import Path, alpha_grid, penalty_of
from fastml._solvers.glm.newton import Control
from fastml._solvers.glm.objective import Penalty
from fastml._solvers.lstsq.multitask import MultiTaskPath
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array, Data, Seed

ALPHAS = rules.integer(1) | rules.each(rules.NON_NEGATIVE)


def falling_alphas(design: Design, alphas: int | Data, penalty: Penalty, eps: float, fits: int) -> Array:
    """``fits`` is how many the design will serve."""
    if np.ndim(alphas) == 0:
        return alpha_grid(design, penalty, alphas, eps, fits)
    return -np.sort(-np.array(alphas, float))


def enet_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: int | Data = None,
    coef_init: Data = None,
    return_n_iter: bool = False,
    positive: bool = False,
    tol: float = 1e-4,
    max_iter: int = 1000,
    verbose: bool = False,
    precompute: Any = "auto",
    Xy: Data = None,
    copy_X: bool = True,
    check_input: bool = True,
    sample_weight: Data = None,
    penalty_factor: Data = None,
    random_state: Seed = None,
    selection: str = "cyclic",
    do_screening: bool = True,
) -> tuple[Any, ...]:
    """The elastic net's coefficients for many penalties, each fit starting from the last. There is no intercept.

    Several targets are fitted together, as the multi-task elastic net: the L1 term is the sum of the lengths of each
    column's coefficients, so all targets use a column or none does.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    l1_ratio : float, default=0.5
    eps : float, default=1e-3
        The smallest penalty over the largest.
    n_alphas : int, default=100
        How many penalties, unless ``alphas`` is given.
    alphas : int or array-like, optional
        The penalties, or how many to take downwards from the weakest that leaves every penalised coefficient zero.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features), optional
    return_n_iter : bool, default=False
    positive : bool, default=False
        Only for one target.
    tol : float, default=1e-4
        With several targets, the duality gap ends below this share of the cost.
    max_iter : int, default=1000
    verbose : bool, default=False
        Show the progress of any penalty that is left to Newton's method; most are solved at once.
    precompute, Xy, copy_X, check_input, random_state, selection, do_screening
        Have no effect.
    sample_weight : array-like of shape (n_samples,), optional
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In falling order.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int
        Only with ``return_n_iter``.

    Examples
    --------
    >>> from fastml.linear_model import enet_path
    >>> alphas, coefs, gaps = enet_path([[-1], [1]], [-2, 2], alphas=[1, 4])
    >>> alphas, coefs.round(6)
    (array([4., 1.]), array([[0., 1.]]))
    """
    alphas = n_alphas if alphas is None else alphas
    for name, rule, value in [
        ("l1_ratio", rules.SHARE, l1_ratio),
        ("eps", rules.POSITIVE, eps),
        ("alphas", ALPHAS, alphas),
        ("positive", rules.FLAG, positive),
        ("tol", rules.NON_NEGATIVE, tol),
        ("max_iter", rules.integer(1), max_iter),
        ("penalty_factor", PENALTY_FACTOR, penalty_factor),
    ]:
        rule.check(name, value)
    matrix = as_matrix(X, finite=False, in_place=True)
    n, d = matrix.shape
    y = real_targets(y, n, several=True)
    design = Design(matrix, y.reshape(n, -1), sample_weights(sample_weight, n), False)
    targets = design.Y.shape[1]
    if positive and targets > 1:
        raise ValueError("positive=True needs a single target, since several share one penalty for each column.")
    names = None if penalty_factor is None else column_names(X)
    penalty = penalty_of(l1_ratio, positive, penalty_factors(penalty_factor, d, names))
    fits = np.size(alphas) if np.ndim(alphas) else int(alphas)
    alphas = falling_alphas(design, alphas, penalty, eps, fits)
    start = None if coef_init is None else np.reshape(coef_init, (targets, d)).astype(float)
    control = Control("enet_path", tol, max_iter, verbose)
    if targets == 1:
        points = Path(design, 0, alphas, penalty, None if start is None else np.append(start, 0)).follow(control, fits)
    else:
        path = MultiTaskPath(design, penalty, start, fits)
        points = [path.fit(alpha, control) for alpha in alphas.tolist()]
    coefs = np.array([point.coefficients[..., :-1] for point in points]).reshape(len(points), *y.shape[1:], d)
    found = (
        alphas,
        np.moveaxis(coefs, 0, -1),
        np.array([point.gap for point in points]),
    )
    return (*found, [len(point.history) for point in points]) if return_n_iter else found


def lasso_path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
    """:func:`enet_path` with ``l1_ratio=1``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    **params
        As for :func:`enet_path`.

    Returns
    -------
    alphas, coefs, dual_gaps : ndarray

    Examples
    --------
    >>> from fastml.linear_model import lasso_path
    >>> lasso_path([[-1], [1]], [-2, 2], alphas=3, eps=0.25)[1].round(6)
    array([[0. , 1. , 1.5]])
    """
    return enet_path(X, y, l1_ratio=1, **params)
