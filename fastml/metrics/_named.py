"""The kernel matrix that an estimator's ``kernel`` or ``affinity`` parameter asks for."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastml._base.input.features import to_dense, unit_rows
from fastml._typing import Array, Matrix
from fastml.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel, sigmoid_kernel

KERNELS = ("linear", "poly", "polynomial", "rbf", "sigmoid", "cosine")


def named_kernel(
    X: Matrix,
    Y: Matrix,
    kernel: str | Callable[..., float],
    gamma: float,
    degree: float,
    coef0: float,
    keywords: Mapping[str, Any] | None,
) -> Array:
    """A callable takes two rows and the keywords."""
    if callable(kernel):
        others = to_dense(Y)
        return np.array([[kernel(x, y, **(keywords or {})) for y in others] for x in to_dense(X)], X.dtype)
    if kernel == "rbf":
        return rbf_kernel(X, Y, gamma)
    if kernel == "sigmoid":
        return sigmoid_kernel(X, Y, gamma, coef0)
    if kernel == "cosine":
        return linear_kernel(unit_rows(X), unit_rows(Y))
    return linear_kernel(X, Y) if kernel == "linear" else polynomial_kernel(X, Y, degree, gamma, coef0)
