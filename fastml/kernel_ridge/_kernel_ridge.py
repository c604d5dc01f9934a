"""Kernel ridge regression."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._backend.threads import blas_for
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import fit_features, known_features, to_dense
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.memory import require_memory
from fastml._base.models.linear import affine_scores, all_single, target_alphas
from fastml._base.models.scoring import Regressor
from fastml._base.search.protocol import SharesWork
from fastml._base.search.sharing import adopt, fit_each, fit_in_groups, learned, takes_only_weights
from fastml._solvers.lstsq.kernel_system import KernelSystem
from fastml._solvers.lstsq.least_squares import SMALL_GRAM, least_squares
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array, Data, Matrix
from fastml.metrics._named import KERNELS, named_expansion, named_kernel, require_finite_kernel

KERNEL_PARAMETERS = "kernel", "gamma", "degree", "coef0", "kernel_params"
MIRRORED_WIDTH = 200  # values in a row, from which copying a kernel value across the diagonal beats computing it
BAND_ROWS = 256  # of the kernel matrix, computed and mirrored at a time


class KernelRidge(MultiOutputMixin, Regressor, SharesWork, Estimator):
    """Ridge regression in the feature space of a kernel, without an intercept.

    It solves ``(K + alpha / sample_weight) dual_coef_ = y`` to the precision of float64. The fit holds the n_samples x
    n_samples matrix K, unless the kernel is linear and X is tall; ``predict`` holds no such matrix.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The strength of the penalty, against the sum of the squared errors.
    kernel : str or callable, default="linear"
        "linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine", "chi2", "additive_chi2" or
        "precomputed". A callable takes two rows and ``kernel_params``.
    gamma : float, optional
        By default, 1 / n_features; or 1 for "chi2".
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        The constant in the polynomial and sigmoid kernels.
    kernel_params : dict, optional
        Keywords for a callable kernel.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    X_fit_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
        A copy of the training rows; or the precomputed kernel itself.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.kernel_ridge import KernelRidge
    >>> x = np.linspace(0, 6, 200)
    >>> KernelRidge(1e-3, kernel="rbf").fit(x[:, None], np.sin(x)).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _rules: ClassVar = {
        "alpha": rules.NON_NEGATIVE | rules.ARRAY,
        "kernel": rules.one_of(*KERNELS, "precomputed") | rules.CALLABLE,
        "gamma": rules.NONE | rules.NON_NEGATIVE,
        "degree": rules.NON_NEGATIVE,
        "coef0": rules.REAL,
        "kernel_params": rules.NONE | rules.instance("a dict", Mapping),
    }
    _coef: Array | None  # of the columns, for the linear kernel

    def __init__(
        self,
        alpha: float | Data = 1,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _kernel(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in KERNEL_PARAMETERS)

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its (n_samples, n_samples) matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._read(X, y, sample_weight)(self)
        return self

    def _read(self, X: Data, y: Data, sample_weight: Data = None) -> Callable[[Self], None]:
        """Gives what finishes the fit of any model with this kernel. They share the kernel matrix."""
        X = fit_features(self, X)
        n, d = X.shape
        if self.kernel == "precomputed" and n != d:
            raise ValueError(f"A precomputed kernel must be square; got shape {X.shape}.")
        self.X_fit_ = X if self.kernel == "precomputed" else X.copy()
        self._single = all_single(X, y)
        y = real_targets(y, n, several=True)
        design = Design(X, y.reshape(n, -1), sample_weights(sample_weight, n), False)
        weights = np.ones(n) if design.weights is None else design.weights
        rows = np.flatnonzero(weights)
        known = learned(self)
        system = cache(lambda: KernelSystem(self._training_kernel(X, rows)))
        is_tall = self.kernel == "linear" and d < len(rows) and (isinstance(X, np.ndarray) or d <= SMALL_GRAM)

        def finish(model: Self) -> None:
            adopt(model, known)
            alphas = target_alphas(model.alpha, design.Y.shape[1])
            model._coef = None
            if is_tall and alphas.all():
                model._coef = least_squares(design, alphas).coefficients[:, :-1]
                dual = (design.Y - affine_scores(X, model._coef, 0)) * weights[:, None] / alphas
            else:
                dual = np.zeros(design.Y.shape)
                with blas_for(len(rows) ** 3 / 3):
                    for alpha in np.unique(alphas):
                        place = np.ix_(rows, alphas == alpha)
                        dual[place] = system().solve(alpha / weights[rows], design.Y[place])
            model.dual_coef_ = dual.reshape(y.shape)

        return finish

    def _training_kernel(self, X: Matrix, rows: Array) -> Array:
        if self.kernel == "precomputed":
            return np.ascontiguousarray(to_dense(X if len(rows) == X.shape[0] else X[rows][:, rows]), float)
        X = X[rows].astype(float, copy=False)
        n = len(rows)
        if callable(self.kernel) or n <= BAND_ROWS or X.size < MIRRORED_WIDTH * n:
            K = named_kernel(X, X, *self._kernel())
        else:
            require_memory(8 * n * n, f"The kernel matrix of {n:,} rows", "Use Nystroem and Ridge.")
            K = np.empty((n, n))
            for top in range(0, n, BAND_ROWS):
                band = slice(top, top + BAND_ROWS)
                values = named_kernel(X[top:], X[band], *self._kernel())
                K[top:, band] = values
                K[band, top:] = values.T
        require_finite_kernel(K)
        return K

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        if not takes_only_weights(y, params):
            return super()._fit_together(models, X, y, **params)
        return fit_in_groups(
            models, KERNEL_PARAMETERS, lambda group: fit_each(group, group[0], group[0]._read(X, y, **params))
        )

    @rowwise
    def predict(self, X: Data) -> Array:
        """Predict ``kernel(X, X_fit_) @ dual_coef_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        X = known_features(self, X)
        dual = self.dual_coef_.reshape(len(self.dual_coef_), -1)
        if self.kernel == "precomputed":
            sums = affine_scores(X, dual.T, 0)
        elif self._coef is not None:
            sums = affine_scores(X, self._coef, 0)
        else:
            sums = named_expansion(X, self.X_fit_, dual, *self._kernel())
            require_finite_kernel(sums)
        return sums.reshape(-1, *self.dual_coef_.shape[1:]).astype(X.dtype if self._single else float, copy=False)
