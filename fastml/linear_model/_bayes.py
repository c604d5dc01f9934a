"""Bayesian linear regression, with the precisions that maximise the evidence."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import Step, iterate
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features, row_blocks, summed_features, to_dense
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import affine_scores, all_single
from fastml._solvers.glm.objective import cholesky_solver
from fastml._solvers.lstsq import normal_equations
from fastml._solvers.lstsq.least_squares import SERIAL_SIZES, least_squares
from fastml._solvers.lstsq.marginal_likelihood import VAGUE, Evidence, Gamma, Spectrum, through_rows
from fastml._solvers.lstsq.normal_equations import Design, factorise
from fastml._solvers.lstsq.wide import DUAL_LIMIT
from fastml._typing import Data
from fastml.linear_model._base import LinearRegressor


class BayesianRidge(LinearRegressor):
    """Ridge regression as a posterior: it learns the noise's precision and the weights' own, and gives error bars.

    The precisions maximise the marginal likelihood: a search finds its highest peak, and MacKay's updates finish.
    X is read once.

    Parameters
    ----------
    max_iter : int, default=300
    tol : float, default=1e-3
        Stop when neither precision changes by more than ``tol ** 2`` of itself.
    alpha_1, lambda_1 : float, default=1e-6
        The shapes of the gamma priors on the noise's precision and on the weights'.
    alpha_2, lambda_2 : float, optional
        Their rates. By default they follow the data's units: 1e-6 of y's variance, and that over X's total variance.
    alpha_init, lambda_init : float, optional
        Where the updates start. By default, at the highest of the marginal likelihood's peaks. If only one is given,
        the other keeps the ratio that they have there.
    compute_score : bool, default=False
        Keep ``scores_``.
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never changed.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior's mean, which is also its mode.
    intercept_ : float
    alpha_, lambda_ : float
        The precisions of the noise and of the weights.
    sigma_ : ndarray of shape (n_features, n_features)
        The posterior's covariance.
    scores_ : ndarray of shape (n_iter_ + 1,)
        The log marginal likelihood at the start and after each update; empty without ``compute_score``.
    history_ : ndarray of shape (n_iter_,)
        Minus that after each update, per unit of weight.
    X_offset_, X_scale_ : ndarray of shape (n_features,)
        The columns' means, and ones.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import BayesianRidge
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> model = BayesianRidge().fit(X, 2 * X[:, 0] + rng.normal(0, 0.5, 5000))
    >>> np.round(model.predict([[1]], return_std=True), 1).ravel()
    array([2. , 0.5])
    """

    _rules: ClassVar = {
        "max_iter": rules.integer(1),
        "tol": rules.POSITIVE,
        "verbose": rules.VERBOSE,
        **dict.fromkeys(["alpha_1", "lambda_1"], rules.NON_NEGATIVE),
        **dict.fromkeys(["alpha_2", "lambda_2"], rules.NONE | rules.NON_NEGATIVE),
        **dict.fromkeys(["alpha_init", "lambda_init"], rules.NONE | rules.POSITIVE),
        **dict.fromkeys(["compute_score", "fit_intercept", "copy_X"], rules.FLAG),
    }

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_1: float = 1e-6,
        alpha_2: float | None = None,
        lambda_1: float = 1e-6,
        lambda_2: float | None = None,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.alpha_1 = alpha_1
        self.alpha_2 = alpha_2
        self.lambda_1 = lambda_1
        self.lambda_2 = lambda_2
        self.alpha_init = alpha_init
        self.lambda_init = lambda_init
        self.compute_score = compute_score
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _maximise_evidence(self, design: Design) -> None:
        spectrum = Spectrum.of(design)
        n = spectrum.n
        evidence = Evidence(
            spectrum,
            Gamma(self.alpha_1, VAGUE * spectrum.target_variance if self.alpha_2 is None else self.alpha_2),
            Gamma(self.lambda_1, VAGUE * spectrum.weight_variance if self.lambda_2 is None else self.lambda_2),
        )
        alpha, lambda_ = evidence.global_maximum(design.intercept)
        penalty = lambda_ / alpha
        alpha = self.alpha_init or (self.lambda_init or lambda_) / penalty
        lambda_ = self.lambda_init or alpha * penalty

        def updates() -> Iterator[Step]:
            nonlocal alpha, lambda_
            while True:
                before = np.array([alpha, lambda_])
                alpha, lambda_ = evidence.update(alpha, lambda_)
                yield Step(-evidence.log(alpha, lambda_) / n, abs(before / [alpha, lambda_] - 1).max() <= self.tol**2)

        first = evidence.log(alpha, lambda_)
        history = iterate(
            updates(), max_iter=self.max_iter, label="BayesianRidge", verbose=self.verbose, cure="Raise max_iter."
        )
        self.alpha_ = alpha
        self.lambda_ = lambda_
        self.history_ = np.array(history)
        self.n_iter_ = len(history)
        self.scores_ = np.append(first, -n * self.history_) if self.compute_score else np.empty(0)

    def _keep_posterior(self, design: Design) -> None:
        d = design.X.shape[1]
        penalty = self.lambda_ / self.alpha_
        self.X_scale_ = np.ones(d)
        wide = through_rows(design)
        if wide and wide.gram.trace() * DUAL_LIMIT < penalty:
            solution = least_squares(design, np.array([penalty]))
            self._keep(design, solution.coefficients, flat_coef=True, flat_intercept=True)
            self.sigma_ = wide.inverse(penalty)
            self.sigma_ /= self.alpha_
            self.X_offset_ = wide.mean
            return
        factor = factorise(design, penalty)
        self._keep(
            design, normal_equations.solve(design, factor, penalty, 0, False)[None], flat_coef=True, flat_intercept=True
        )
        if len(factor.R) == d:
            self.sigma_ = factor.inverse()
        else:  # the penalty is lost in the rounding of dependent columns
            self.sigma_ = cholesky_solver(design.moments.scatter[:d, :d] + penalty * np.eye(d))(np.eye(d))
        self.sigma_ /= self.alpha_
        self.X_offset_ = design.moments.mean[:d].copy()

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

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
        self._single = all_single(X, y)
        n, d = X.shape
        y = real_targets(y, n, several=False)
        design = Design(X, y[:, None], sample_weights(sample_weight, n), bool(self.fit_intercept))
        with serial_blas() if d in SERIAL_SIZES else nullcontext():
            self._maximise_evidence(design)
            self._keep_posterior(design)
        return self

    @rowwise
    def predict(self, X: Data, return_std: bool = False) -> Any:
        """The predictive distribution's mean, and on request its standard deviation, which includes the noise.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        return_std : bool, default=False

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only with ``return_std``.
        """
        X = summed_features(self, X)
        mean = affine_scores(X, self.coef_, self.intercept_, single=self._single and X.dtype == np.float32)
        if not return_std:
            return mean
        blocks = (to_dense(X[rows]) - self.X_offset_ for rows in row_blocks(len(mean), len(self.coef_)))
        variances = np.concatenate([(Z @ self.sigma_ * Z).sum(axis=1) for Z in blocks])
        return mean, np.sqrt(variances.clip(0) + 1 / float(self.alpha_)).astype(mean.dtype)
