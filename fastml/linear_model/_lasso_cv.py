"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.folds import CrossValidated, Fold, split, training_weights
from fastml._base.input.features import fit_features, row_blocks
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import all_single
from fastml._solvers.glm.elastic_net import path
from fastml._solvers.glm.objective import SQUARED_ERROR, Objective
from fastml._typing import Array, Data, Seed
from fastml.linear_model._base import LinearRegressor, control_of
from fastml.linear_model._lasso import SHARED_RULES
from fastml.linear_model._lasso_path import ALPHAS, falling_alphas


class ElasticNetCV(CrossValidated, LinearRegressor):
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
        Stop when half the squared Newton decrement is below ``tol ** 2`` of the cost.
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

    def _fold_errors(self, objective: Objective, fold: Fold, alphas: Array, l1_ratio: float) -> Array:
        X = objective.X
        y = objective.y
        training = replace(objective, weights=training_weights(objective.weights, fold.train, len(y)))
        W = np.array(
            [point.coefficients for point in path(training, alphas, l1_ratio, self.positive, control_of(self))]
        )
        weights = np.ones(len(fold.test)) if objective.weights is None else objective.weights[fold.test]
        squares = np.zeros(len(alphas))
        for block in row_blocks(len(fold.test), X.size // len(y) + len(alphas)):
            rows = fold.test[block]
            squares += weights[block] @ (X[rows] @ W[:, :-1].T + W[:, -1] - y[rows, None]) ** 2
        return np.asarray(squares / weights.sum())

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, and fit all rows with it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Rows of zero weight are in no fold.
        **params
            ``groups`` for the splitter. Under scikit-learn's metadata routing, whatever it asks for.

        Returns
        -------
        self
        """
        X = fit_features(self, X, finite=False)
        self._single = all_single(X, y)
        y = real_targets(y, X.shape[0], several=False)
        weights = sample_weights(sample_weight, X.shape[0])
        objective = Objective(X, y, weights, SQUARED_ERROR, bool(self.fit_intercept))
        folds = split(self.cv, X, y, weights, self._route("fit", weights, params).splitter)
        ratios = np.ravel(self.l1_ratio).astype(float)
        grids = np.array([falling_alphas(objective, self.alphas, ratio, self.positive, self.eps) for ratio in ratios])
        errors = np.array(
            [
                np.column_stack([self._fold_errors(objective, fold, grid, ratio) for fold in folds])
                for ratio, grid in zip(ratios, grids, strict=True)
            ]
        )
        i, j = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        self.l1_ratio_ = float(ratios[i])
        self.alpha_ = float(grids[i, j])
        self.alphas_ = grids if len(ratios) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self.mse_path_ = errors if len(ratios) > 1 else errors[0]
        point = next(path(objective, np.array([self.alpha_]), self.l1_ratio_, self.positive, control_of(self)))
        W = point.coefficients
        self.coef_ = W[:-1]
        self.intercept_ = W[-1]
        self.dual_gap_ = point.gap
        self.history_ = np.array(point.history)
        self.n_iter_ = len(point.history)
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
