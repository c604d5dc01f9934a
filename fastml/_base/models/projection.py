"""What the models that map rows to a few coordinates share."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._backend import kernels
from fastml._backend.threads import blas_for
from fastml._base.estimator import Estimator
from fastml._base.input.features import as_matrix, is_dense, require_finite, row_blocks, to_dense
from fastml._base.rules import UnsupportedError
from fastml._typing import Array, Data, Matrix

FEW_ROWS = 8  # for fewer, laying W out for the kernel costs more than the product


def project(X: Matrix, mean: Array | None, W: Array, dtype: DTypeLike | None = None) -> Array:
    """(X - mean) W, with no copy of X and no digits lost to an offset. It refuses NaN and infinity.

    The products are taken in the wider dtype of X and W, which is also the result's unless ``dtype`` is given.
    """
    wider = np.result_type(X.dtype, W.dtype)
    dtype = wider if dtype is None else dtype
    if not W.shape[1]:
        require_finite(X)
        return np.empty((X.shape[0], 0), dtype)
    if not is_dense(X):
        return _project_sparse(X, mean, W, wider).astype(dtype, copy=False)
    mean = np.zeros(len(W)) if mean is None else mean.astype(float, copy=False)
    if len(X) < FEW_ROWS:
        require_finite(X)
        return np.asarray((to_dense(X) - mean).astype(wider) @ W, dtype)
    origin = np.ascontiguousarray(mean, wider)
    W = np.ascontiguousarray(W, wider)
    shift = np.einsum("j,jk", origin - mean, W).astype(wider)
    if X.dtype == wider:
        out = kernels.projections.project(X, origin, W, shift).astype(dtype, copy=False)
    else:
        out = np.empty((len(X), W.shape[1]), dtype)
        for rows in row_blocks(*X.shape):
            out[rows] = kernels.projections.project(X[rows].astype(wider), origin, W, shift)
    if not kernels.columns.all_finite(out.ravel()):  # so that clean data needs no pass of its own
        require_finite(X)
    return out


def _project_sparse(X: Matrix, mean: Array | None, W: Array, wider: DTypeLike) -> Array:
    """A mean is taken away after the products, which are then in float64."""
    require_finite(X)
    out = kernels.graphs.gather_rows(X, np.ascontiguousarray(W, wider if mean is None else float))
    if mean is not None:
        out -= mean.astype(float, copy=False) @ W
    return out


def reconstruct(Z: Array, W: Array, mean: Array) -> Array:
    """Z W + mean, where the mean is not rounded before it is added."""
    with blas_for(len(Z) * W.size):
        rows: Array = Z @ W
    rows += mean
    return rows


def scaled_columns(X: Matrix, mean: Array, factors: Array, dtype: DTypeLike = float) -> Matrix:
    """A copy of X times a factor for each column, for a use to which an offset makes no difference.

    Columns are centred first, to keep their digits; but in a sparse X only those that store every row.
    """
    if isinstance(X, np.ndarray):
        scaled = np.subtract(X, mean.astype(dtype), dtype=dtype)
        return np.multiply(scaled, factors, out=scaled, casting="same_kind")
    origin = mean * (np.bincount(X.indices, minlength=len(mean)) == X.shape[0])
    values = (X.data - origin[X.indices]) * factors[X.indices]
    return csr_array((values.astype(dtype, copy=False), X.indices, X.indptr), X.shape)


def require_storable(variances: Array, dtype: np.dtype[np.floating]) -> None:
    """Refuse variances that the dtype of X cannot hold, unless they are only the rounding of the largest."""
    limits = np.finfo(dtype)
    variances = variances.astype(float)
    significant = variances[variances > float(limits.eps) ** 2 * variances.max(initial=0)]
    if (significant < float(limits.tiny)).any() or (significant > float(limits.max)).any():
        fault = "overflow" if significant.max() > float(limits.max) else "underflow"
        raise UnsupportedError(f"The squares of the data's values {fault} {dtype}. Rescale X.")


def signs_of(vectors: Array) -> Array:
    """For each row, the sign that makes its largest entry positive. Entries that differ by rounding count as equal."""
    sizes = abs(vectors)
    largest = (sizes >= (1 - 1e-6) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(vectors[np.arange(len(vectors)), largest] < 0, -1, 1).astype(vectors.dtype)


class Projector(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    components_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _coordinates(self, X: Data) -> Array:
        """The input of ``inverse_transform``."""
        if not self._n_features_out and np.shape(X)[1:] == (0,):
            return np.empty(np.shape(X), self.components_.dtype)
        Z = to_dense(as_matrix(X))
        if Z.shape[1] != self._n_features_out:
            raise ValueError(f"X has {Z.shape[1]} columns, but the model has {self._n_features_out} components.")
        return Z
