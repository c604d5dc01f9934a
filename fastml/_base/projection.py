"""What the models that map rows to a few coordinates share."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._backend import kernels
from fastml._base.estimator import Estimator
from fastml._base.features import as_matrix, to_dense
from fastml._typing import Array, Data, Matrix

FEW_ROWS = 8  # for fewer, laying W out for the kernel costs more than the product


def project(X: Matrix, mean: Array, W: Array, shift: Array | float = 0.0) -> Array:
    """(X - mean) W + shift in X's dtype, with no copy of X and no digits lost to an offset."""
    if not isinstance(X, np.ndarray):
        return np.asarray(X @ W.astype(float) + (shift - mean.astype(float) @ W), X.dtype)
    if len(X) < FEW_ROWS:
        return np.asarray((X - mean.astype(float)).astype(np.result_type(X, W)) @ W + shift, X.dtype)
    origin = np.ascontiguousarray(mean, X.dtype)
    shift = np.asarray(shift + np.einsum("j,jk", origin - mean.astype(float), W), X.dtype)
    if not W.shape[1]:
        return np.empty((len(X), 0), X.dtype)
    return kernels.projections.project(X, origin, np.ascontiguousarray(W, X.dtype), shift)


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
        Z = to_dense(as_matrix(X))
        if Z.shape[1] != self._n_features_out:
            raise ValueError(f"X has {Z.shape[1]} columns, but the model has {self._n_features_out} components.")
        return Z
