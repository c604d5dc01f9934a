"""Nystroem's approximation to a kernel's feature map."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend.threads import blas_for, side_by_side
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import warn
from fastml._base.estimator import fitting
from fastml._base.factorisations import eigh
from fastml._base.input.features import fit_features, known_features, row_blocks, to_dense
from fastml._base.memory import require_memory
from fastml._base.models.projection import Projector
from fastml._typing import Array, Data, Matrix, Seed
from fastml.metrics._named import KERNELS, named_kernel, require_finite_kernel

LEAST_EIGENVALUE = 1e-12  # as in scikit-learn; but of the largest, if that is under 1
BLOCK_VALUES = 2**19  # of the kernel: they stay in the cache, yet two threads seldom fill the same huge page of output
FEWEST_BLOCK_ROWS = 1024  # which repay laying out the components and the normalisation


class Nystroem(Projector):
    """Features whose products approximate a kernel, from its values against a random sample of the rows.

    Before a linear model, it gives a kernel machine whose cost grows only linearly with the rows.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        "linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine", "chi2", "additive_chi2" or
        "precomputed". A callable takes two rows and ``kernel_params``.
    gamma : float, optional
        By default, 1 / n_features; or 1 for "chi2".
    coef0 : float, optional
        The constant in the polynomial and sigmoid kernels; by default 1.
    degree : float, optional
        Of the polynomial kernel; by default 3.
    kernel_params : dict, optional
        Keywords for a callable kernel. For a named one, it may hold the three above.
    n_components : int, default=100
        The rows to draw, which is also the number of features.
    random_state : int or RandomState, optional
        A seed draws the same rows as in scikit-learn.
    n_jobs : int, optional
        Has no effect: :func:`fastml.config` sets the threads.

    Attributes
    ----------
    components_ : {ndarray, sparse matrix} of shape (n_components, n_features)
        The rows that were drawn.
    component_indices_ : ndarray of shape (n_components,)
        Their places in X.
    normalization_ : ndarray of shape (n_components, n_components)
        The inverse square root of their kernel matrix, without the directions that are lost in rounding.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastml import Nystroem, RidgeClassifier, make_pipeline
    >>> X, ring = make_circles(200, factor=0.2, random_state=0)
    >>> make_pipeline(Nystroem(n_components=20, random_state=0), RidgeClassifier()).fit(X, ring).score(X, ring)
    1.0
    """

    _rules: ClassVar = {
        "kernel": rules.one_of(*KERNELS, "precomputed") | rules.CALLABLE,
        "gamma": rules.NONE | rules.NON_NEGATIVE,
        "coef0": rules.NONE | rules.REAL,
        "degree": rules.NONE | rules.number("a finite number >= 1", lambda value: value >= 1),
        "kernel_params": rules.NONE | rules.instance("a dict", Mapping),
        "n_components": rules.integer(1),
        "random_state": rules.SEED,
    }

    def __init__(
        self,
        kernel: str | Callable[..., float] = "rbf",
        *,
        gamma: float | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: Mapping[str, Any] | None = None,
        n_components: int = 100,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.normalization_)

    def _against(self, X: Matrix, components: Matrix) -> Array:
        given = {name: value for name in ("gamma", "degree", "coef0") if (value := getattr(self, name)) is not None}
        if given and (callable(self.kernel) or self.kernel == "precomputed"):
            raise ValueError("Don't pass gamma, coef0 or degree to Nystroem with a callable or precomputed kernel.")
        if self.kernel == "precomputed":
            return np.ascontiguousarray(to_dense(X[:, self.component_indices_]))
        settings = {"gamma": None, "degree": 3, "coef0": 1, **(self.kernel_params or {}), **given}
        K = named_kernel(
            X, components, self.kernel, settings["gamma"], settings["degree"], settings["coef0"], self.kernel_params
        )
        require_finite_kernel(K)
        return K

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Draw the rows, and decompose their kernel matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its (n_samples, n_samples) matrix.
        y : ignored

        Returns
        -------
        self
        """
        X = fit_features(self, X)
        n = X.shape[0]
        if self.kernel == "precomputed" and n != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be square; got shape {X.shape}.")
        if self.n_components > n:
            warn(f"n_components={self.n_components} is more than the {n} rows, so all are used.", UserWarning)
        self.component_indices_ = check_random_state(self.random_state).permutation(n)[: self.n_components].copy()
        self.components_ = X[self.component_indices_]
        precise = self.components_.astype(float, copy=False)
        values, vectors = eigh(self._against(precise, precise))
        largest = abs(values).max() or 1
        floor = LEAST_EIGENVALUE * min(largest, 1)
        resolved = abs(values) > float(np.finfo(X.dtype).eps) * largest  # the others would only magnify rounding
        factors = resolved * np.where(values < -floor, -1, 1) / np.sqrt(np.maximum(abs(values), floor))
        with blas_for(len(values) ** 3):
            self.normalization_ = ((vectors * factors) @ vectors.T).astype(X.dtype, copy=False)
        return self

    @rowwise
    def transform(self, X: Data) -> Array:
        """Each row's features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        X = known_features(self, X)
        shape = X.shape[0], self._n_features_out
        dtype = np.result_type(X.dtype, self.normalization_)
        require_memory(shape[0] * shape[1] * dtype.itemsize, f"An output of shape {shape}", "Work in blocks of rows.")
        out = np.empty(shape, dtype)

        def fill(rows: slice) -> None:
            K = self._against(X[rows], self.components_)
            np.matmul(K, self.normalization_.T, out=out[rows])

        blocks = row_blocks(*shape, max(BLOCK_VALUES, FEWEST_BLOCK_ROWS * shape[1]))
        with blas_for(out.size * shape[1]):
            side_by_side(fill, blocks, 1 if callable(self.kernel) else None)
        return out
