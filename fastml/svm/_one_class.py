"""Novelty detection by a one-class support vector machine."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.targets import sample_weights
from fastml._solvers.box_qp import Problem, Reuse
from fastml._typing import Array, Data, Matrix
from fastml.svm._base import KernelMachine, weighted_rows


class OneClassSVM(OutlierMixin, KernelMachine):
    """Finds a region that holds all but a share ``nu`` of the data.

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
        The KKT gap at which to stop. It shrinks with the decision function, where that can vary by less than 1.
    nu : float, default=0.5
        In (0, 1]: at most this share of the training rows lies outside, and at least this share are support vectors.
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
    offset_ : ndarray of shape (1,)
        ``score_samples`` minus ``decision_function``.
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
    >>> from fastml.svm import OneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> OneClassSVM(nu=0.1, gamma=0.1).fit(X).predict([[0, 0], [5, 5]])
    array([ 1, -1])
    """

    _rules: ClassVar = KernelMachine._rules | {"nu": rules.number("a number in (0, 1]", lambda nu: 0 < nu <= 1)}

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its (n_samples, n_samples) matrix.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's bound. A row of zero weight is left out.

        Returns
        -------
        self
        """
        return self._fit(*self._training_data(X), y, sample_weight, Reuse())

    def _looseness(self) -> float:
        return -self.nu

    def _fit(self, samples: Any, X: Matrix, y: Data, sample_weight: Data, reuse: Reuse) -> Self:
        weights = sample_weights(sample_weight, X.shape[0])
        rows, upper = weighted_rows(weights, X.shape[0])
        solver = self._solver(X, weights, self.nu * upper.sum(), reuse, movable=False, unit=min(1, upper.mean()))
        start = (self.nu * upper.sum() - (upper.cumsum() - upper)).clip(0, upper)  # fill rows until the sum is met
        (solved,) = solver.resume([Problem(rows, 0 * upper, upper, 0 * upper, start)])
        self._keep_single(samples, solver, solved)
        # The free support vectors lie on the boundary. Count them in, rather than let the tolerance decide each one.
        self.intercept_ += solved.outcome.kkt_gap * solved.converged + 2 * solved.outcome.noise
        self.offset_ = -self.intercept_
        return self

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """A score that is negative outside the region.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._decisions(X, np.ravel)

    @rowwise
    def score_samples(self, X: Data) -> Array:
        """The decision function before its offset; lower is more unusual.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.asarray(self.decision_function(X) + self.offset_)

    @rowwise
    def predict(self, X: Data) -> Array:
        """1 for a row inside the region, and -1 for an outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._decisions(X, _inside)

    def _finish(self, method: str, decisions: Array) -> Array:
        return _inside(decisions) if method == "predict" else decisions.ravel()


def _inside(decisions: Array) -> Array:
    return np.where(decisions.ravel() >= 0, 1, -1)
