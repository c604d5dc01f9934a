"""Least squares for a model function that the user writes."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.optimize import OptimizeResult, least_squares
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import progress, warn
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import fit_features, known_features, to_dense
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.scoring import Regressor
from fastml._base.stats.inference import (
    FitStatistics,
    NoStatistics,
    Summary,
    gaussian_goodness,
    summarise,
    unscaled_variances,
)
from fastml._base.stats.moments import column_spread
from fastml._typing import Array, Data

STEP = 6e-6  # of a central difference, relative to the parameter: the cube root of the rounding
NONLINEARITY = 1e-3  # a step is shortened until the second difference is this share of the first
MOST_SHORTENINGS = 8
INDISTINCT = 1e-9  # differences cannot tell a smaller effect of a parameter from those of the others
SWEEPS = 3  # over the parameters, in search of a start
DISTINCT = 1e-6  # a second start's minimum must be lower by this share to count as another one
STALLED = 0.01  # the share of the cost that one parameter could still remove, at a point that is no minimum
EXACT = 1e-7  # residuals below this share of y may be all rounding, which has no meaningful slope
OUT_OF_BOUNDS = 1e100  # the residual where the function is not finite, which sends the search back


class NonlinearRegression(Regressor, Estimator):
    """Fit ``y = function(X, *params)`` by Levenberg and Marquardt's method, with standard errors.

    Parameters
    ----------
    function : callable
        ``function(X, a, b, ...)`` gives a prediction for each row of X, a dense float64 array with two dimensions.
    p0 : array-like, optional
        The parameters to start from. By default there are two starts, of which the better fit is kept: all 1, and
        values in the units of X and y. The method is local, so a fair guess helps.
    jacobian : callable, optional
        Takes the same arguments, and gives the (n_samples, n_parameters) derivatives. By default, central differences.
    max_iter : int, default=10000
        The most trial steps from each start.
    tol : float, default=1e-12
        Stop when the cost or the parameters change by less than this share.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    params_, standard_errors_ : ndarray of shape (n_parameters,)
    covariance_ : ndarray of shape (n_parameters, n_parameters)
        It and the errors are infinite if the data cannot tell the parameters apart, or has no rows to spare.
    n_iter_ : int
    history_ : ndarray of shape (n_iter_,)
        Half the mean squared error at each accepted point.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import NonlinearRegression
    >>> def decay(t, start, half_life):
    ...     return start * 0.5 ** (t / half_life)
    >>> model = NonlinearRegression(decay, p0=[50, 1]).fit([[0], [2], [4], [6]], [80, 40, 20, 10])
    >>> model.params_.round(6), model.summary().names
    (array([80.,  2.]), ['start', 'half_life'])
    """

    _rules: ClassVar = {
        "function": rules.CALLABLE,
        "p0": rules.NONE | rules.each(rules.REAL),
        "jacobian": rules.NONE | rules.CALLABLE,
        "max_iter": rules.integer(1),
        "tol": rules.number("a number >= 1e-15", lambda tol: tol >= 1e-15),
        "verbose": rules.VERBOSE,
    }

    def __init__(
        self,
        function: Callable[..., Any],
        p0: Data = None,
        *,
        jacobian: Callable[..., Any] | None = None,
        max_iter: int = 10_000,
        tol: float = 1e-12,
        verbose: bool = False,
    ) -> None:
        self.function = function
        self.p0 = p0
        self.jacobian = jacobian
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _names(self) -> list[str]:
        """From the function's signature, if it spells its parameters out."""
        arguments = list(inspect.signature(self.function).parameters.values())[1:]
        names = [one.name for one in arguments if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        if self.p0 is None and not names:
            raise ValueError("Give p0: the function's signature does not say how many parameters it has.")
        count = len(names if self.p0 is None else self.p0)
        return (names + [f"p{index}" for index in range(len(names), count)])[:count]

    def _values(self, X: Array, params: Array) -> Array:
        values = np.asarray(self.function(X, *params), float)
        if values.size != len(X):
            raise ValueError(f"function must give one value for each of the {len(X)} rows; got shape {values.shape}.")
        return values.ravel()

    def _derivatives(self, X: Array, params: Array, start: Array) -> Array:
        if self.jacobian is not None:
            return np.reshape(self.jacobian(X, *params), (len(X), len(params)))
        steps = STEP * np.maximum(abs(params), 1e-3 * np.where(start != 0, abs(start), 1))
        here = self._values(X, params)
        columns = []
        for axis, step in zip(np.eye(len(params)), steps, strict=True):
            for _ in range(MOST_SHORTENINGS):  # a parameter's size may say nothing of its scale, as with a date
                higher, lower = params + step * axis, params - step * axis
                above, below = self._values(X, higher), self._values(X, lower)
                if (
                    abs(above - 2 * here + below).max()
                    <= NONLINEARITY * abs(above - below).max() + 1e-13 * abs(here).max()
                ):
                    break
                step /= 10
            columns.append((above - below) / (higher - lower).sum())
        return np.column_stack(columns)

    def _start_in_units(self, X: Array, y: Array, sqrt_weights: Array, count: int) -> Array:
        """Each parameter in turn takes the size that fits best: 1, or that of y, a column, a rate or a slope."""
        sizes = np.average(abs(X), axis=0, weights=sqrt_weights**2)
        sizes = sizes[sizes > 0]
        height = np.average(abs(y), weights=sqrt_weights**2)
        candidates = np.concatenate([[1, height, -height], sizes, 1 / sizes, height / sizes])

        def cost(params: Array) -> float:
            return float(np.nan_to_num(np.linalg.norm(sqrt_weights * (self._values(X, params) - y)), nan=np.inf))

        start = np.ones(count)
        for _ in range(SWEEPS):
            before = start
            for moves in np.eye(count, dtype=bool):
                start = min([start, *(np.where(moves, value, start) for value in candidates)], key=cost)
            if (start == before).all():
                break
        return start

    def _descend(self, X: Array, y: Array, sqrt_weights: Array, start: Array) -> tuple[OptimizeResult, list[float]]:
        """The nearest minimum, and the cost at each accepted point."""
        if not np.isfinite(self._values(X, start)).all():
            raise ValueError(f"function is not finite at the start, {start.tolist()}. Give a better p0.")
        weight = float(sqrt_weights @ sqrt_weights)
        history: list[float] = []

        def residuals(params: Array) -> Array:
            errors = sqrt_weights * (self._values(X, params) - y)
            if not abs(errors).max() < OUT_OF_BOUNDS:
                return np.full(len(y), OUT_OF_BOUNDS)
            cost = float(errors @ errors) / (2 * weight)
            if not history or cost < history[-1]:
                history.append(cost)
                report(len(history), cost)
            return np.asarray(errors)

        def jacobian(params: Array) -> Array:
            return np.asarray(
                sqrt_weights[:, None] * np.nan_to_num(self._derivatives(X, params, start), posinf=0, neginf=0)
            )

        limits = {"ftol": self.tol, "xtol": self.tol, "gtol": self.tol, "max_nfev": self.max_iter}
        with progress("NonlinearRegression", None, self.verbose) as report:
            return least_squares(residuals, start, jacobian, method="lm", x_scale="jac", **limits), history

    def _descend_from_defaults(self, X: Array, y: Array, sqrt_weights: Array) -> tuple[OptimizeResult, list[float]]:
        ones = np.ones(len(self._names()))
        fits = []
        if np.isfinite(self._values(X, ones)).all():
            fits.append(self._descend(X, y, sqrt_weights, ones))
        with suppress(ArithmeticError, ValueError):  # the function need not be defined at sizes that are guessed
            fits.append(self._descend(X, y, sqrt_weights, self._start_in_units(X, y, sqrt_weights, len(ones))))
        if not fits:
            raise ValueError(f"function is not finite at the start, {ones.tolist()}. Give a better p0.")
        rounding = (np.finfo(float).eps * np.linalg.norm(sqrt_weights * y)) ** 2
        return fits[-1] if fits[-1][0].cost < (1 - DISTINCT) * fits[0][0].cost - rounding else fits[0]

    def _has_stalled(self, result: OptimizeResult, target: Array) -> bool:
        """Steps also become short far from a minimum, as beside a pole or from a start in the wrong units."""
        residual = np.linalg.norm(result.fun)
        lengths = np.linalg.norm(result.jac, axis=0)
        if residual <= max(EXACT, self.tol) * np.linalg.norm(target):
            return False
        return bool((abs(result.fun @ result.jac) > np.sqrt(max(STALLED, 10 * self.tol)) * residual * lengths).any())

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the parameters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = to_dense(fit_features(self, X)).astype(float, copy=False)
        y = real_targets(y, len(X), several=False)
        weights = sample_weights(sample_weight, len(X))
        if weights is not None:
            X = X[weights > 0]
            y = y[weights > 0]
            weights = weights[weights > 0]
        sqrt_weights = np.ones(len(y)) if weights is None else np.sqrt(weights)
        count = len(self._names())
        if len(y) < count:
            raise ValueError(f"{count} parameters need at least as many rows; got n_samples={len(y)}.")
        column_spread(y[:, None], weights)  # it refuses a target whose squares overflow or underflow
        with np.errstate(all="ignore"):
            if self.p0 is None:
                result, history = self._descend_from_defaults(X, y, sqrt_weights)
            else:
                result, history = self._descend(X, y, sqrt_weights, np.array(self.p0, float))
        if not result.success:
            warn(f"NonlinearRegression had not converged after max_iter={self.max_iter} steps. Give a better p0.")
        elif self._has_stalled(result, sqrt_weights * y):
            warn("NonlinearRegression stalled at a point that is not a minimum. Give a better p0.")
        self.params_ = result.x
        self.history_ = np.array(history)
        self.n_iter_ = len(history)
        self._keep_errors(result.jac, 2 * result.cost, float(sqrt_weights @ sqrt_weights))
        return self

    def _keep_errors(self, J: Array, squares: float, weight: float) -> None:
        count = len(self.params_)
        lengths = np.linalg.norm(J, axis=0)
        R = qr(J, mode="r")[0][:count]
        self.covariance_ = np.full((count, count), np.inf)
        self._evidence = NoStatistics("the data cannot tell its parameters apart.").to_state()
        if (abs(R.diagonal()) > INDISTINCT * lengths).all():
            goodness = gaussian_goodness(squares, weight, count)
            self._evidence = FitStatistics(self.params_, goodness, unscaled_variances(R, np.eye(count))).to_state()
            if weight > count:
                inverse = solve_triangular(R, np.eye(count))
                self.covariance_ = goodness.dispersion * inverse @ inverse.T
        else:
            warn("At the fitted point some parameter has no effect of its own. Give a better p0, or drop a parameter.")
        self.standard_errors_ = np.sqrt(self.covariance_.diagonal())

    @rowwise
    def predict(self, X: Data) -> Array:
        """The function at the fitted parameters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._values(to_dense(known_features(self, X)).astype(float, copy=False), self.params_)

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, tests and confidence intervals, from the linearised model.

        Parameters
        ----------
        level : float, default=0.95
            Of the confidence intervals.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        return summarise("NonlinearRegression", self._names(), FitStatistics.from_state(self._evidence), level)
