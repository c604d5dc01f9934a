"""Principal components in the feature space of a kernel."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.factorisations import solve, svd
from fastml._base.input.features import fit_features, known_features, row_blocks, to_dense
from fastml._base.models.projection import Projector, project, require_storable, signs_of
from fastml._base.stats.moments import column_spread
from fastml._solvers.spectral.components import keep_all, principal_components
from fastml._solvers.spectral.eigen import top_eigenpairs
from fastml._typing import Array, Data, Matrix, Seed
from fastml.metrics._named import KERNELS, named_kernel, require_finite_kernel

ROUNDINGS = 8  # of the kernel matrix's norm, by which forming and decomposing it may move an eigenvalue
FEW_SHARE = 0.5  # of the columns; so few components are found sooner than the SVD of all
RESOLVED = 100  # times the rounding of a float32 kernel; a smaller eigenvalue is found again in float64
# A negative eigenvalue beyond this share of the largest is more than inexact input can explain.
NEGATIVE = {np.dtype(np.float64): 1e-5, np.dtype(np.float32): 5e-3}


class KernelPCA(Projector):
    """Kernel PCA. The fit holds one n_samples x n_samples matrix; ``transform`` works a block of rows at a time.

    Parameters
    ----------
    n_components : int, optional
        By default, all that have any variance.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"} or callable, default="linear"
        Or "laplacian", "chi2" or "additive_chi2". A callable takes two rows and ``kernel_params``.
    gamma : float, optional
        By default, 1 / n_features.
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, optional
    alpha : float, default=1.0
        The ridge penalty of the inverse transform.
    fit_inverse_transform : bool, default=False
        Also learn the way back, by kernel ridge regression.
    remove_zero_eig : bool, default=False
        Drop components that have no variance, even if that leaves fewer than ``n_components``.
    eigen_solver, tol, max_iter, iterated_power, random_state, n_jobs
        Have no effect: LAPACK or, for a few components of many rows, Lanczos iterations give the converged answer.
    copy_X : bool, default=True
        Keep a copy of X, not X itself.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred kernel matrix. Asking for one that is clearly negative is an error, but the default
        ``n_components`` leaves out those of a sigmoid kernel.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
    X_fit_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
    dual_coef_, X_transformed_fit_ : ndarray
        The inverse transform's coefficients and inputs, if it was learned.
    gamma_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastml.decomposition import KernelPCA
    >>> X, ring = make_circles(200, factor=0.2, random_state=0)
    >>> side = KernelPCA(1, kernel="rbf", gamma=5).fit_transform(X)[:, 0] > 0
    >>> len(set(zip(side, ring)))
    2
    """

    _rules: ClassVar = {
        "n_components": rules.NONE | rules.integer(1),
        "kernel": rules.one_of(*KERNELS, "precomputed") | rules.CALLABLE,
        "gamma": rules.NONE | rules.NON_NEGATIVE,
        "degree": rules.NON_NEGATIVE,
        "coef0": rules.REAL,
        "kernel_params": rules.NONE | rules.instance("a dict", Mapping),
        "alpha": rules.NON_NEGATIVE,
        "fit_inverse_transform": rules.FLAG,
        "eigen_solver": rules.one_of("auto", "dense", "arpack", "randomized"),
        "remove_zero_eig": rules.FLAG,
        "copy_X": rules.FLAG,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _kernel(self, X: Matrix, Y: Matrix) -> Array:
        return named_kernel(X, Y, self.kernel, self.gamma_, self.degree, self.coef0, self.kernel_params)

    def _against_fit(self, X: Matrix) -> Array:
        """A new matrix of kernel values."""
        if self.kernel == "precomputed":
            return np.array(to_dense(X))
        if self._origin is None:
            return self._kernel(X, self.X_fit_)
        return self._kernel(to_dense(X) - self._origin, self.X_fit_ - self._origin)

    def _decompose(self, count: int) -> tuple[Array, Array, float]:
        """The centred kernel's eigenpairs, and how far rounding may have moved a value."""
        X = self.X_fit_
        # Centring cancels an offset in the linear kernel, but only after it has taken the products' digits.
        linear = self.kernel == "linear" and isinstance(X, np.ndarray)
        self._origin = column_spread(X, None).mean.astype(X.dtype) if linear else None
        n, d = X.shape
        if linear and d < n and (count <= d or self.n_components is None):
            return self._decompose_rows(X - self._origin, count)
        K = self._against_fit(X)
        require_finite_kernel(K)
        n, self._column_means, variances = column_spread(K, None)
        size = np.sqrt(n * (variances + self._column_means**2).sum())
        halves = (self._column_means - self._column_means.mean() / 2).astype(K.dtype)
        K -= halves
        # A given kernel may not be symmetric, so its rows' means need not be its columns'.
        K -= K.mean(axis=1, dtype=float, keepdims=True) if self.kernel == "precomputed" else halves[:, None]
        return *top_eigenpairs(K, count), ROUNDINGS * float(np.finfo(K.dtype).eps) * size

    def _decompose_rows(self, Z: Array, count: int) -> tuple[Array, Array, float]:
        """The same for the linear kernel Z Z' of tall rows, by their SVD. It has no more components than columns."""
        require_finite_kernel(np.einsum("ij,ij->i", Z, Z))
        mean = Z.mean(axis=0, dtype=float)
        self._column_means = Z @ mean
        rows = Z - mean
        if count < FEW_SHARE * rows.shape[1]:
            rows = rows @ principal_components(rows, None, count, keep_all).vectors.T
        vectors, singular_values, _ = svd(rows, full_matrices=False)
        values = singular_values**2
        return values[:count], vectors[:, :count], ROUNDINGS * float(np.finfo(Z.dtype).eps) * np.hypot.reduce(values)

    def _require_components(self, values: Array, rounding: float, dtype: np.dtype[np.floating]) -> None:
        negative = values < -max(rounding, NEGATIVE[dtype] * values[0])
        if negative.any() and not (self.kernel == "sigmoid" and self.n_components is None):
            raise ValueError(
                f"The kernel is not positive semi-definite: it has an eigenvalue of {values[-1]:.3g}, and the largest "
                f"is {values[0]:.3g}. Check that it holds similarities, not distances, or ask for no more components "
                f"than its {np.sum(values > rounding)} positive eigenvalues."
            )
        has_unit = self.kernel in ("linear", "poly", "rbf", "sigmoid")
        if values[0] <= rounding and has_unit and column_spread(self.X_fit_, None).variance.any():
            raise rules.UnsupportedError("The rows differ, but the kernel's values do not. Rescale X, or change gamma.")

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = fit_features(self, X)
        n = X.shape[0]
        if self.kernel == "precomputed" and (n != X.shape[1] or self.fit_inverse_transform):
            raise ValueError(f"A precomputed kernel must be square, and has no inverse transform; got shape {X.shape}.")
        self.X_fit_ = X.copy() if self.copy_X else X
        self.gamma_ = 1 / X.shape[1] if self.gamma is None else self.gamma
        values, vectors, rounding = self._decompose(min(self.n_components or n, n))
        if X.dtype == np.float32 and self.kernel != "precomputed" and values[-1] <= RESOLVED * rounding:
            self.X_fit_ = X.astype(float)
            values, vectors, rounding = self._decompose(len(values))
        self._require_components(values, rounding, X.dtype)
        values = np.where(values > rounding, values, 0)
        require_storable(values, X.dtype)
        kept = np.count_nonzero(values) if self.remove_zero_eig or self.n_components is None else len(values)
        self.eigenvalues_ = values[:kept].astype(X.dtype)
        self.eigenvectors_ = (vectors * signs_of(vectors.T))[:, :kept].astype(X.dtype)
        if self.fit_inverse_transform:
            Z = self.X_transformed_fit_ = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
            self.dual_coef_ = solve(self._kernel(Z, Z) + self.alpha * np.eye(n), to_dense(X))
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """Fit, and give the rows' coordinates without computing the kernel again.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        self.fit(X)
        return np.asarray(self.eigenvectors_ * np.sqrt(self.eigenvalues_))

    @rowwise
    def transform(self, X: Data) -> Array:
        """Each row's coordinates along the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        X = known_features(self, X)
        W = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf), dtype=float)
        W -= W.mean(axis=0)  # which centres each new row of the kernel
        W = W.astype(np.result_type(X.dtype, self.X_fit_.dtype), copy=False)
        out = np.empty((X.shape[0], W.shape[1]), np.result_type(X.dtype, self.eigenvalues_))
        for rows in row_blocks(X.shape[0], len(W), values=2**22):
            out[rows] = project(self._against_fit(X[rows]), self._column_means, W)
        return out

    @rowwise
    def inverse_transform(self, X: Data) -> Array:
        """Rows that have about these coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("The inverse transform was not learned. Fit with fit_inverse_transform=True.")
        return np.asarray(self._kernel(self._coordinates(X), self.X_transformed_fit_) @ self.dual_coef_)
