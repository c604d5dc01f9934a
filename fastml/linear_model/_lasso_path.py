"""The lasso and the elastic net along a path of penalties."""

from typing import Any

import numpy as np

from fastml._base import rules
from fastml._base.input.features import as_matrix
from fastml._base.input.targets import real_targets
from fastml._solvers.glm.elastic_net import Path, alpha_grid, slopes_at_zero
from fastml._solvers.glm.newton import Control
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array, Data

ALPHAS = rules.integer(1) | rules.each(rules.NON_NEGATIVE)


def falling_alphas(design: Design, alphas: int | Data, l1_ratio: float, positive: bool, eps: float, fits: int) -> Array:
    """``fits`` is how many the design will serve."""
    if np.ndim(alphas) == 0:
        return alpha_grid(slopes_at_zero(design, fits), l1_ratio, positive, alphas, eps)
    return -np.sort(-np.array(alphas, float))


def enet_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: int | Data = 100,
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
) -> tuple[Any, ...]:
    """The elastic net's coefficients for many penalties, each fit starting from the last. There is no intercept.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    l1_ratio : float, default=0.5
    eps : float, default=1e-3
        The smallest penalty over the largest.
    alphas : int or array-like, default=100
        The penalties, or how many to take downwards from the weakest that leaves every coefficient zero.
    coef_init : array-like of shape (n_features,), optional
    return_n_iter : bool, default=False
    positive : bool, default=False
    tol : float, default=1e-4
    max_iter : int, default=1000
    verbose : bool, default=False
        Show the progress of any penalty that is left to Newton's method; most are solved at once.
    precompute, Xy, copy_X, check_input
        Have no effect.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In falling order.
    coefs : ndarray of shape (n_features, n_alphas)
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
    for name, rule, value in [
        ("l1_ratio", rules.SHARE, l1_ratio),
        ("eps", rules.POSITIVE, eps),
        ("alphas", ALPHAS, alphas),
        ("positive", rules.FLAG, positive),
        ("tol", rules.NON_NEGATIVE, tol),
        ("max_iter", rules.integer(1), max_iter),
    ]:
        rule.check(name, value)
    X = as_matrix(X, finite=False, in_place=True)
    design = Design(X, real_targets(y, X.shape[0], several=False)[:, None], None, False)
    fits = np.size(alphas) if np.ndim(alphas) else int(alphas)
    alphas = falling_alphas(design, alphas, l1_ratio, positive, eps, fits)
    start = None if coef_init is None else np.append(np.reshape(coef_init, X.shape[1]), 0.0)
    path = Path(design, 0, alphas, l1_ratio, positive, start)
    points = path.follow(Control("enet_path", tol, max_iter, verbose), fits)
    found = (
        alphas,
        np.array([point.coefficients[:-1] for point in points]).T,
        np.array([point.gap for point in points]),
    )
    return (*found, [len(point.history) for point in points]) if return_n_iter else found


def lasso_path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
    """:func:`enet_path` with ``l1_ratio=1``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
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
