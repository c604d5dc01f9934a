"""Ordinary and ridge-penalised least squares."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import eigvalsh, svdvals

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._solvers.least_squares import least_squares
from fastml._typing import Array, Data, Seed
from fastml.linear_model._base import LinearRegressor

SHARED_RULES = {"fit_intercept": rules.FLAG, "copy_X": rules.FLAG, "positive": rules.FLAG, "tol": rules.NON_NEGATIVE}


class LinearRegression(LinearRegressor):
    """Ordinary least squares, accurate whatever the columns' units and offsets.

    One pass forms the normal equations, which Cholesky solves. Where a condition estimate calls for it, the answer is
    refined in extra precision, or found by QR. When columns are dependent, it is the answer of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Has no effect: X is never changed.
    tol : float, default=1e-6
        For sparse X with over 1,024 columns, conjugate gradients stop when the gradient has fallen to this share of
        its first size, or to 1e-9 if that is less. It plays no part in the rank.
    n_jobs : int, optional
        Has no effect: :func:`fastml.config` sets the threads.
    positive : bool, default=False
        Keep the coefficients at or above zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Not set by the iterative routes.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred X, computed when asked for. Not set by the iterative routes.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[1, 1], [1, 2], [2, 2], [2, 3]], [6, 8, 9, 11])
    >>> model.coef_.round(9), model.predict([[3, 5]]).round(9)
    (array([1., 2.]), array([16.]))
    """

    _rules: ClassVar = SHARED_RULES

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        design, flat = self._design(X, y, sample_weight)
        solution = least_squares(design, np.zeros(design.Y.shape[1]), positive=self.positive, tol=self.tol)
        self._keep(design, solution.coefficients, flat_coef=flat, flat_intercept=flat)
        if solution.rank is not None:
            self.rank_ = solution.rank
        # The singular values cost more than the fit, so they wait in a triangle, or in the Gram matrix of the rows.
        root = solution.factor.root() if solution.factor else None
        self._spectrum: dict[str, Any] = {"root": root, "gram": solution.gram, "count": min(design.X.shape)}
        return self

    @property
    def singular_(self) -> Array:
        rank, spectrum = self.rank_, self._spectrum
        if "values" not in spectrum:
            gram = spectrum["gram"]
            values = svdvals(spectrum["root"]) if gram is None else np.sqrt(eigvalsh(gram)[::-1][:rank].clip(0))
            self._spectrum = {"values": np.pad(values, (0, spectrum["count"] - rank)).astype(self.coef_.dtype)}
        return np.asarray(self._spectrum["values"])

    def __getstate__(self) -> dict[str, Any]:
        small = {"_spectrum": {"values": self.singular_}} if hasattr(self, "rank_") else {}
        return super().__getstate__() | small


class Ridge(LinearRegressor):
    """Least squares with the penalty ``alpha * |w|^2``. The intercept is not penalised.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty, against the sum (not the mean) of the squared errors.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Has no effect: X is never changed.
    max_iter : int, optional
        The most iterations of an iterative route.
    tol : float, default=1e-4
        An iterative route stops when the gradient has fallen to this share of its first size, or to 1e-9 if that is
        less.
    solver : str, default="auto"
        scikit-learn's names are accepted, but all have the same optimum and the route follows from X: Cholesky or QR
        for tall data, the dual for wide data, and conjugate gradients for sparse data with over 1,024 columns.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    random_state : int or RandomState, optional
        Has no effect: no route is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        The iterations for each target: 1 on a direct route.
    solver_ : {"cholesky", "qr", "dual", "sparse_cg", "lbfgs"}
        The route that ran.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 2, 4]).coef_
    array([1.])
    """

    _rules: ClassVar = SHARED_RULES | {
        "alpha": rules.NON_NEGATIVE | rules.ARRAY,
        "max_iter": rules.NONE | rules.integer(1),
        "solver": rules.one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "random_state": rules.SEED,
    }

    def __init__(
        self,
        alpha: float | Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        design, flat = self._design(X, y, sample_weight)
        targets, alphas = design.Y.shape[1], np.asarray(self.alpha, float).ravel()
        if len(alphas) not in (1, targets) or not ((alphas >= 0) & np.isfinite(alphas)).all():
            raise ValueError(f"alpha must be a number >= 0, or one for each of {targets} targets; got {self.alpha!r}.")
        solution = least_squares(
            design, alphas * np.ones(targets), positive=self.positive, tol=self.tol, max_iter=self.max_iter
        )
        self._keep(design, solution.coefficients, flat_coef=targets == 1, flat_intercept=flat)
        self.solver_ = solution.route
        self.n_iter_ = np.ones(targets, int) if solution.iterations is None else solution.iterations
        return self
