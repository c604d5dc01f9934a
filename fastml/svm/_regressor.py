"""Support vector regression."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.scoring import Regressor
from fastml._base.stats.moments import column_spread
from fastml._solvers.box_qp import Problem, Reuse
from fastml._typing import Array, Data, Matrix
from fastml.svm._base import KernelMachine, weighted_rows


class SVR(Regressor, KernelMachine):
    """Support vector regression, with the epsilon-insensitive loss.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of samples and returns their kernel matrix, which is computed whole.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features * X.var()), with the variance weighted as the rows are; "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The KKT gap at which to stop. It shrinks with y, or with the predictions, where they can vary by less than 1.
    C : float, default=1.0
        The cost of each unit of error beyond ``epsilon``.
        ``np.inf`` asks for every target to lie in the tube, and warns if no such fit is found.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    shrinking : bool, default=True
        Set aside the variables that look settled, and check them again at the end.
    cache_size : float, default=200
        The most MiB of kernel rows to keep, for all threads together. Cheap kernels are recomputed instead.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most pair updates for each problem. -1 allows 5,000 for each row, and at least ten million.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (1, n_SV)
    n_support_ : ndarray of shape (1,)
    support_ : ndarray of shape (n_SV,)
        The support vectors' places among the rows passed to ``fit``.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
    intercept_ : ndarray of shape (1,)
    coef_ : ndarray of shape (1, n_features)
        Only for the linear kernel. After a fit on sparse X, it and ``dual_coef_`` also have ``toarray``.
    kkt_gap_ : ndarray of shape (1,)
        The largest violation of the optimality conditions, which ``tol`` bounds.
    duality_gap_ : ndarray of shape (1,)
        The primal objective minus the dual: the most by which either can be from the optimum.
    n_iter_ : int
        Pair updates.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.svm import SVR
    >>> x = np.linspace(0, 6, 200)
    >>> SVR(epsilon=0.01).fit(x[:, None], np.sin(x)).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    _rules: ClassVar = KernelMachine._rules | {"C": rules.POSITIVE | rules.INFINITY, "epsilon": rules.NON_NEGATIVE}

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its (n_samples, n_samples) matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's bound. A row of zero weight is left out.

        Returns
        -------
        self
        """
        return self._fit(*self._training_data(X), y, sample_weight, Reuse())

    def _looseness(self) -> float:
        return self.C

    def _fit(self, samples: Any, X: Matrix, y: Data, sample_weight: Data, reuse: Reuse) -> Self:
        y, weights = real_targets(y, X.shape[0], several=False), sample_weights(sample_weight, X.shape[0])
        _, (mean,), (variance,) = column_spread(y[:, None], weights)
        rows, shares = weighted_rows(weights, len(y))
        scale = float(np.sqrt(variance)) or 1
        solver = self._solver(X, weights, self.C * shares.sum(), reuse, unit=min(1, scale))
        hard_bound = scale * self._hard_bound(solver, weights) if np.inf == self.C else None
        bounds = self.C * shares if hard_bound is None else np.full(len(rows), hard_bound)
        problem = Problem(rows, -bounds, bounds, mean - y[rows], np.zeros(len(rows)))
        (solved,) = solver.resume([problem], epsilon=self.epsilon)
        self._keep_single(samples, solver, solved, hard_bound)
        self.intercept_ += mean
        return self

    @rowwise
    def predict(self, X: Data) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._decisions(X, np.ravel)

    def _finish(self, method: str, decisions: Array) -> Array:
        return decisions.ravel()
