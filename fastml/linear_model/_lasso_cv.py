"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.folds import CrossValidated, split
from fastml._base.input.features import fit_features
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import TakesPenaltyFactors, all_single
from fastml._base.search.engine import Running, evaluate
from fastml._solvers.glm.elastic_net import Path, penalty_of
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Data, Seed
from fastml.linear_model._base import LinearRegressor, control_of
from fastml.linear_model._lasso import SHARED_RULES, ElasticNet
from fastml.linear_model._lasso_path import ALPHAS, enet_path, falling_alphas, lasso_path


class ElasticNetCV(CrossValidated, TakesPenaltyFactors, LinearRegressor):
    """:class:`ElasticNet` with the penalty that has the least cross-validated squared error.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
    eps : float, default=1e-3
        The smallest penalty over the largest.
    alphas : int or array-like, default=100
        The penalties, or how many to take downwards from the weakest that leaves every penalised coefficient zero.
    cv : int, splitter or iterable, optional
        By default five folds.
    verbose : int, default=0
        Show the progress of the search, and of the last fit.
    fit_intercept : bool, default=True
    positive : bool, default=False
        Keep the coefficients at or above zero.
    max_iter : int, default=1000
        The most working sets. Each is solved exactly, so a fit needs about ten, or one if it holds every column.
    tol : float, default=1e-4
        Stop when half the squared Newton decrement is below ``tol ** 2`` of the cost.
    precompute, copy_X, selection, random_state, n_jobs
        Have no effect: the route follows from the shape of X, which is never changed.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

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
    path: ClassVar[Any] = staticmethod(enet_path)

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
        penalty_factor: Data = None,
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
        self.penalty_factor = penalty_factor

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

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
        design = Design(X, y[:, None], weights, bool(self.fit_intercept))
        folds = split(self.cv, X, y, weights, self._route("fit", weights, params).splitter)
        ratios = np.ravel(self.l1_ratio).astype(float)
        factors = self._factors()
        penalties = [penalty_of(ratio, self.positive, factors) for ratio in ratios.tolist()]
        grids = np.array([falling_alphas(design, self.alphas, penalty, self.eps, 1) for penalty in penalties])
        model = ElasticNet(
            fit_intercept=self.fit_intercept,
            max_iter=self.max_iter,
            tol=self.tol,
            positive=self.positive,
            penalty_factor=factors,
        )
        candidates = [
            {"l1_ratio": ratio, "alpha": alpha}
            for ratio, grid in zip(ratios.tolist(), grids.tolist(), strict=True)
            for alpha in grid
        ]
        weighted = {} if weights is None else {"sample_weight": weights}
        found = evaluate(
            model,
            candidates,
            X,
            y,
            folds,
            "neg_mean_squared_error",
            fit_params=weighted,
            score_params=weighted,
            running=Running(verbose=self.verbose, label=type(self).__name__),
        )
        errors = -found.test["score"].reshape(*grids.shape, len(folds))
        i, j = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        self.l1_ratio_ = float(ratios[i])
        self.alpha_ = float(grids[i, j])
        self.alphas_ = grids if len(ratios) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self.mse_path_ = errors if len(ratios) > 1 else errors[0]
        is_wide = X.shape[0] <= X.shape[1]  # then a path's shortcut serves even one fit
        path = Path(design, 0, grids[i, j : j + 1], penalties[i])
        point = path.follow(control_of(self), len(candidates) if is_wide else 1)[0]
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
    path = staticmethod(lasso_path)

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
        penalty_factor: Data = None,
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
        self.penalty_factor = penalty_factor
