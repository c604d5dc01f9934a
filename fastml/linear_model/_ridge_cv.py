"""Ridge regression that chooses its own penalty."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from fastml._backend.threads import blas_for
from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.folds import CrossValidated, Routed, mean_scores, split
from fastml._base.models.linear import PENALTY_FACTOR, TakesPenaltyFactors
from fastml._base.search.engine import evaluate
from fastml._solvers.lstsq.least_squares import least_squares
from fastml._solvers.lstsq.leave_one_out import leave_one_out
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array, Data
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._least_squares import Ridge


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer, which expects an estimator, judge predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


def _score(scorer: Callable[..., float], model: object, X: Data, Y: Array, metadata: dict[str, Any]) -> float:
    y = Y[:, 0] if Y.shape[1] == 1 else Y
    return scorer(model, X, y, **metadata)


class RidgeCV(CrossValidated, TakesPenaltyFactors, LinearRegressor):
    """Ridge regression with the penalty chosen by leave-one-out error, in closed form, or by cross-validation.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. Leave-one-out needs them above zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is minus the mean squared error for leave-one-out, and R² for ``cv``.
    cv : int, splitter or iterable, optional
        Splits to use instead of leave-one-out, which leaves out a row together with all its weight.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Has no effect: the route follows from the shape of X.
    store_cv_results : bool, default=False
        Keep ``cv_results_``. Only for leave-one-out.
    alpha_per_target : bool, default=False
        Choose a penalty for each target. Only for leave-one-out.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
    best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error when left out, or with ``scoring`` its prediction.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import RidgeCV
    >>> RidgeCV(alphas=[1e-3, 1e-2, 1e-1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    _rules: ClassVar = {
        "alphas": rules.ARRAY | rules.NON_NEGATIVE,
        "fit_intercept": rules.FLAG,
        "gcv_mode": rules.NONE | rules.one_of("auto", "svd", "eigen"),
        "store_cv_results": rules.FLAG,
        "alpha_per_target": rules.FLAG,
        "penalty_factor": PENALTY_FACTOR,
    }

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Callable[..., float] | None = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        penalty_factor: Data = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.penalty_factor = penalty_factor

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, and fit all rows with it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
        **params : dict
            ``groups`` for the splitter; and under scikit-learn's metadata routing, whatever it or the scorer asks for.

        Returns
        -------
        self
        """
        design, flat = self._design(X, y, sample_weight)
        targets = design.Y.shape[1]
        alphas = np.asarray(self.alphas, float).ravel()
        if not len(alphas):
            raise ValueError("alphas must hold at least one penalty.")
        for alpha in alphas.tolist():
            (rules.POSITIVE if self.cv is None else rules.NON_NEGATIVE).check("Each of alphas", alpha)
        routed = self._route("fit", design.weights, params)
        if self.cv is None and routed.splitter:
            raise ValueError("Leave-one-out takes no groups. Give cv a splitter that does, such as GroupKFold.")
        if self.cv is None:
            with blas_for(np.prod(design.X.shape, dtype=float) * (min(design.X.shape) + targets * len(alphas))):
                scores = self._leave_one_out_scores(design, alphas, flat, routed)
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out, so cv must be None.")
        else:
            scores = self._fold_scores(design, alphas, routed)

        if np.isnan(scores).all(axis=1).any():
            raise rules.UnsupportedError("The score is undefined for every penalty. Use another scoring.")
        chosen = alphas[np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)]
        best = np.fmax.reduce(scores, axis=1)
        self.alpha_, self.best_score_ = (chosen, best) if len(scores) > 1 else (chosen.item(), best.item())
        solution = least_squares(design, chosen * np.ones(targets), factors=self._factors())
        self._keep(design, solution.coefficients, flat_coef=targets == 1, flat_intercept=flat)
        return self

    def _leave_one_out_scores(self, design: Design, alphas: Array, flat: bool, routed: Routed) -> Array:
        """Of shape (1, alphas), or with ``alpha_per_target`` (targets, alphas)."""
        n, targets = design.Y.shape
        keep = self.store_cv_results or self.scoring is not None
        results = np.empty((n * keep, targets, len(alphas)))
        totals = np.zeros((targets, len(alphas)))
        for rows, errors in leave_one_out(design, alphas, self._factors()):
            squares = (design.root_weights(rows)[:, :, None] * errors) ** 2
            totals += squares.sum(axis=0)
            if keep:
                results[rows] = squares if self.scoring is None else design.Y[rows, :, None] - errors
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if flat else results
        if self.scoring is None:
            present = n if design.weights is None else np.count_nonzero(design.weights)
            return np.asarray(totals if self.alpha_per_target else totals.mean(axis=0, keepdims=True)) / -float(present)

        scorer = check_scoring(self, self.scoring)
        groups = [[target] for target in range(targets)] if self.alpha_per_target else [list(range(targets))]
        return np.array(
            [
                [
                    _score(scorer, _Echo(), predictions.squeeze(), design.Y[:, group], routed.scorer)
                    for predictions in np.moveaxis(results[:, group], 2, 0)
                ]
                for group in groups
            ]
        )

    def _fold_scores(self, design: Design, alphas: Array, routed: Routed) -> Array:
        X, Y, weights = design.X, design.Y, design.weights
        y = Y[:, 0] if Y.shape[1] == 1 else Y
        found = evaluate(
            Ridge(fit_intercept=self.fit_intercept, penalty_factor=self._factors()),
            [{"alpha": alpha} for alpha in alphas.tolist()],
            X,
            y,
            split(self.cv, X, y, weights, routed.splitter),
            self.scoring,
            fit_params={} if weights is None else {"sample_weight": weights},
            score_params=routed.scorer,
        )
        return mean_scores(found.test["score"].T)[None]
