"""The lasso and the elastic net along a path of penalties, and with the penalty chosen by cross-validation."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import check_cv

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.features import as_matrix, fit_features
from fastml._base.targets import real_targets, sample_weights
from fastml._solvers.elastic_net import alpha_grid, path
from fastml._solvers.newton import Control
from fastml._solvers.objective import SQUARED_ERROR, Objective
from fastml._typing import Array, Data, Seed
from fastml.linear_model._base import LinearRegressor, control_of, fold_weights
from fastml.linear_model._lasso import SHARED_RULES

ALPHAS = rules.integer(1) | rules.each(rules.NON_NEGATIVE)


def _falling_alphas(objective: Objective, alphas: int | Data, l1_ratio: float, eps: float) -> Array:
    return alpha_grid(objective, l1_ratio, alphas, eps) if np.ndim(alphas) == 0 else -np.sort(-np.array(alphas, float))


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
    ]:
        rule.check(name, value)
    X = as_matrix(X, finite=False)
    objective = Objective(X, real_targets(y, X.shape[0], several=False), None, SQUARED_ERROR, False)
    alphas = _falling_alphas(objective, alphas, l1_ratio, eps)
    start = None if coef_init is None else np.append(np.reshape(coef_init, X.shape[1]), 0.0)
    stops = list(path(objective, alphas, l1_ratio, positive, Control("enet_path", tol, max_iter, verbose), start))
    found = (
        alphas,
        np.array([stop.coefficients[:-1] for stop in stops], X.dtype).T,
        np.array([stop.gap for stop in stops]),
    )
    return (*found, [len(stop.history) for stop in stops]) if return_n_iter else found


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


class ElasticNetCV(LinearRegressor):
    """:class:`ElasticNet` with the penalty that has the least cross-validated squared error.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
    eps : float, default=1e-3
        The smallest penalty over the largest.
    alphas : int or array-like, default=100
        The penalties, or how many to take downwards from the weakest that leaves every coefficient zero.
    cv : int, splitter or iterable, optional
        By default five folds.
    verbose : int, default=0
        Show a progress bar for each fit.
    fit_intercept : bool, default=True
    positive : bool, default=False
        Keep the coefficients at or above zero.
    max_iter : int, default=1000
        The most working sets. Each is solved exactly, so a fit needs about ten.
    tol : float, default=1e-4
        Stop when a step promises less than ``tol ** 2`` of the cost.
    precompute, copy_X, selection, random_state, n_jobs
        Have no effect: the route follows from the shape of X, which is never changed.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    coef_ : ndarray of shape (n_features,)
    intercept_, dual_gap_ : float
    n_iter_ : int
    history_ : ndarray
        The cost per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import ElasticNetCV
    >>> ElasticNetCV(l1_ratio=[0.1, 0.5, 1]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    _rules: ClassVar = SHARED_RULES | {
        "l1_ratio": rules.SHARE | rules.each(rules.SHARE),
        "eps": rules.POSITIVE,
        "alphas": ALPHAS,
        "verbose": rules.VERBOSE,
    }

    def __init__(
        self,
        *,
        l1_ratio: float | Data = 0.5,
        eps: float = 1e-3,
        alphas: int | Data = 100,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _fold_errors(self, objective: Objective, train: Array, test: Array, alphas: Array, l1_ratio: float) -> Array:
        fold = replace(objective, weights=fold_weights(objective.weights, train, len(objective.y)))
        W = np.array([stop.coefficients for stop in path(fold, alphas, l1_ratio, self.positive, control_of(self))])
        errors = objective.X[test] @ W[:, :-1].T + W[:, -1] - objective.y[test, None]
        return np.asarray(np.average(errors**2, 0, None if objective.weights is None else objective.weights[test]))

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose the penalty, and fit all rows with it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = fit_features(self, X, finite=False)
        y, weights = real_targets(y, X.shape[0], several=False), sample_weights(sample_weight, X.shape[0])
        objective = Objective(X, y, weights, SQUARED_ERROR, bool(self.fit_intercept))
        ratios, splits = np.ravel(self.l1_ratio).astype(float), list(check_cv(self.cv).split(X, y))
        grids = np.array([_falling_alphas(objective, self.alphas, ratio, self.eps) for ratio in ratios])
        errors = np.array(
            [
                np.column_stack([self._fold_errors(objective, train, test, grid, ratio) for train, test in splits])
                for ratio, grid in zip(ratios, grids, strict=True)
            ]
        )
        i, j = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        self.l1_ratio_, self.alpha_ = float(ratios[i]), float(grids[i, j])
        self.alphas_ = grids if len(ratios) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self.mse_path_ = errors if len(ratios) > 1 else errors[0]
        stop = next(path(objective, np.array([self.alpha_]), self.l1_ratio_, self.positive, control_of(self)))
        W = stop.coefficients.astype(X.dtype)
        self.coef_, self.intercept_, self.dual_gap_ = W[:-1], W[-1], stop.gap
        self.history_, self.n_iter_ = np.array(stop.history), len(stop.history)
        return self


class LassoCV(ElasticNetCV):
    """:class:`Lasso` with the penalty that has the least cross-validated squared error.

    It is :class:`ElasticNetCV` with ``l1_ratio=1``, and has that class's other parameters and its attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import LassoCV
    >>> round(LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_, 5)
    0.00375
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | Data = 100,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
