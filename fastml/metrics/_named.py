"""The kernel that an estimator's ``kernel`` or ``affinity`` parameter asks for."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, row_blocks, same_storage, to_dense, unit_rows
from fastml._base.models.linear import affine_scores
from fastml._types.arguments import Kernel
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix
from fastml.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel, sigmoid_kernel

KERNELS = ("linear", "poly", "polynomial", "rbf", "sigmoid", "cosine", "laplacian", "chi2", "additive_chi2")
FORMULAS = {
    "linear": Formula.LINEAR,
    "poly": Formula.POLYNOMIAL,
    "polynomial": Formula.POLYNOMIAL,
    "rbf": Formula.RBF,
    "sigmoid": Formula.SIGMOID,
}


def require_finite_kernel(values: Array) -> None:
    if not kernels.columns.all_finite(values.ravel("K")):
        raise ValueError(
            f"The kernel's values overflow {values.dtype}, or are not numbers. Rescale X, or change the kernel."
        )


def named_kernel(
    X: Matrix,
    Y: Matrix,
    kernel: str | Callable[..., float],
    gamma: float | None,
    degree: float,
    coef0: float,
    keywords: Mapping[str, Any] | None,
) -> Array:
    """A callable takes two rows and the keywords, but a Gaussian process's kernel takes the two matrices."""
    if isinstance(kernel, ProcessKernel):
        return np.ascontiguousarray(kernel(to_dense(X), None if Y is X else to_dense(Y)), X.dtype)
    if callable(kernel):
        return _called(X, Y, kernel, keywords or {})
    if gamma is None:
        gamma = 1 if kernel == "chi2" else 1 / X.shape[1]
    if kernel == "rbf":
        return rbf_kernel(X, Y, gamma)
    if kernel == "sigmoid":
        return sigmoid_kernel(X, Y, gamma, coef0)
    if kernel in ("laplacian", "chi2", "additive_chi2"):
        table = _summed_distances(X, Y, kernel)
        if kernel == "additive_chi2":
            return np.negative(table, out=table)
        table *= -gamma
        return np.exp(table, out=table)
    if kernel == "cosine":
        return linear_kernel(unit_rows(X), unit_rows(Y))
    return linear_kernel(X, Y) if kernel == "linear" else polynomial_kernel(X, Y, degree, gamma, coef0)


def _summed_distances(X: Matrix, Y: Matrix, kernel: str) -> Array:
    """Manhattan distances for "laplacian", or else chi-squared ones. Sparse rows are made dense a block at a time."""
    if kernel != "laplacian" and min(X.min(), Y.min()) < 0:
        raise ValueError(f"Negative values in data: the {kernel!r} kernel takes counts or shares.")
    table = np.empty((X.shape[0], Y.shape[0]), np.result_type(X.dtype, Y.dtype))
    for columns in row_blocks(*Y.shape):
        others = np.ascontiguousarray(to_dense(Y[columns]), table.dtype)
        for rows in row_blocks(X.shape[0], max(others.shape)):
            block = np.ascontiguousarray(to_dense(X[rows]), table.dtype)
            if kernel == "laplacian":
                part = np.empty((len(block), len(others)), table.dtype)
                kernels.medians.nearest_manhattan(block, others, part)
            else:
                part = kernels.dissimilarities.chi_squared(block.astype(float, copy=False), others)
            table[rows, columns] = part
    return table


def _called(X: Matrix, Y: Matrix, kernel: Callable[..., float], keywords: Mapping[str, Any]) -> Array:
    """A kernel is symmetric, so rows against themselves take half the calls."""
    others = to_dense(Y)
    K = np.empty((X.shape[0], len(others)), X.dtype)
    for i, x in enumerate(to_dense(X)):
        known = i if Y is X else 0
        if known:
            K[i, :known] = K[:known, i]
        K[i, known:] = [kernel(x, y, **keywords) for y in others[known:]]
    return K


def named_expansion(
    X: Matrix,
    Y: Matrix,
    coefficients: Array,
    kernel: str | Callable[..., float],
    gamma: float | None,
    degree: float,
    coef0: float,
    keywords: Mapping[str, Any] | None,
) -> Array:
    """``named_kernel(X, Y, ...) @ coefficients`` in float64, without holding the matrix."""
    X, Y = same_storage(X, as_matrix(Y, "Y", finite=False), float)
    terms = np.ascontiguousarray(coefficients.T, float)
    if callable(kernel) or kernel not in FORMULAS:
        blocks = (
            named_kernel(X[rows], Y, kernel, gamma, degree, coef0, keywords)
            for rows in row_blocks(X.shape[0], Y.shape[0])
        )
        return np.concatenate([affine_scores(K, terms, 0) for K in blocks])
    formula = Kernel(FORMULAS[kernel], 1 / X.shape[1] if gamma is None else gamma, coef0, degree)
    return kernels.pairwise.kernel_expansion(
        X, Y, formula, terms, np.array([0, Y.shape[0]]), np.arange(len(terms))[None]
    )
