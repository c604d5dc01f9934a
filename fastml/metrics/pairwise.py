"""Kernel matrices and distances between the rows of two matrices."""

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.input.features import as_matrix, same_storage
from fastml._base.memory import require_memory
from fastml._solvers.underflow import require_measurable
from fastml._types.arguments import Kernel
from fastml._types.enums import Formula
from fastml._typing import Array, Data

__all__ = ["euclidean_distances", "linear_kernel", "polynomial_kernel", "rbf_kernel", "sigmoid_kernel"]


def _matrix(X: Data, Y: Data, formula: Formula, gamma: float | None = 0, coef0: float = 0, degree: float = 0) -> Array:
    (rules.NONE | rules.NON_NEGATIVE).check("gamma", gamma)
    rules.REAL.check("coef0", coef0)
    rules.NON_NEGATIVE.check("degree", degree)
    itself = Y is None or Y is X
    X = as_matrix(X)
    Y = X if itself else as_matrix(Y, "Y")
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"Incompatible dimension for X and Y: X has {X.shape[1]} columns but Y has {Y.shape[1]}.")
    shape = (X.shape[0], Y.shape[0])
    dtype = np.result_type(X.dtype, Y.dtype)
    require_memory(shape[0] * shape[1] * dtype.itemsize, f"A matrix of shape {shape}", "Work in blocks of rows.")
    out = np.empty(shape, dtype)
    kernel = Kernel(formula, 1 / X.shape[1] if gamma is None else gamma, coef0, degree)
    steep = formula == Formula.RBF and kernel.gamma > float(np.finfo(dtype).max) ** 0.5  # a gentler one gives 1 anyway
    if steep or formula in (Formula.DISTANCE, Formula.SQUARED_DISTANCE):
        require_measurable(X, Y)
    kernels.pairwise.kernel_matrix(*same_storage(X, Y, out.dtype), kernel, out)
    if itself and formula == Formula.RBF:
        np.fill_diagonal(out, 1)
    return out


def rbf_kernel(X: Data, Y: Data = None, gamma: float | None = None) -> Array:
    """The Gaussian kernel ``exp(-gamma |x - y|^2)``, accurate however far the data lies from the origin.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples_X, n_features)
    Y : {array-like, sparse matrix} of shape (n_samples_Y, n_features), optional
        X itself, if not given.
    gamma : float, optional
        1 / n_features, if not given.

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)
        float32 if X and Y both are, and otherwise float64.

    Examples
    --------
    >>> from fastml.metrics.pairwise import rbf_kernel
    >>> rbf_kernel([[0, 0], [1, 1]], [[1, 0], [1, 1]], gamma=0.5).round(3)
    array([[0.607, 0.368],
           [0.607, 1.   ]])
    """
    return _matrix(X, Y, Formula.RBF, gamma)


def linear_kernel(X: Data, Y: Data = None, dense_output: bool = True) -> Array:
    """The products ``x @ y``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples_X, n_features)
    Y : {array-like, sparse matrix} of shape (n_samples_Y, n_features), optional
        X itself, if not given.
    dense_output : bool, default=True
        If False, and X and Y are both sparse, so is the result.

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)
        float32 if X and Y both are, and otherwise float64.

    Examples
    --------
    >>> from fastml.metrics.pairwise import linear_kernel
    >>> linear_kernel([[1, 2]], [[3, 4], [0, 1]])
    array([[11.,  2.]])
    """
    if not dense_output and sparse.issparse(X) and (Y is None or sparse.issparse(Y)):
        product: Array = as_matrix(X) @ as_matrix(X if Y is None else Y, "Y").T
        return product
    return _matrix(X, Y, Formula.LINEAR)


def polynomial_kernel(
    X: Data, Y: Data = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> Array:
    """The kernel ``(gamma * x @ y + coef0) ** degree``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples_X, n_features)
    Y : {array-like, sparse matrix} of shape (n_samples_Y, n_features), optional
        X itself, if not given.
    degree : float, default=3
    gamma : float, optional
        1 / n_features, if not given.
    coef0 : float, default=1

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)
        float32 if X and Y both are, and otherwise float64.

    Examples
    --------
    >>> from fastml.metrics.pairwise import polynomial_kernel
    >>> polynomial_kernel([[1, 2]], [[3, 4]], degree=2, gamma=1)
    array([[144.]])
    """
    return _matrix(X, Y, Formula.POLYNOMIAL, gamma, coef0, degree)


def sigmoid_kernel(X: Data, Y: Data = None, gamma: float | None = None, coef0: float = 1) -> Array:
    """The kernel ``tanh(gamma * x @ y + coef0)``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples_X, n_features)
    Y : {array-like, sparse matrix} of shape (n_samples_Y, n_features), optional
        X itself, if not given.
    gamma : float, optional
        1 / n_features, if not given.
    coef0 : float, default=1

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)
        float32 if X and Y both are, and otherwise float64.

    Examples
    --------
    >>> from fastml.metrics.pairwise import sigmoid_kernel
    >>> sigmoid_kernel([[1, 0]], [[0, 1]]).round(4)
    array([[0.7616]])
    """
    return _matrix(X, Y, Formula.SIGMOID, gamma, coef0)


def euclidean_distances(
    X: Data, Y: Data = None, *, Y_norm_squared: Data = None, squared: bool = False, X_norm_squared: Data = None
) -> Array:
    """The distances ``|x - y|``. Near rows are measured by direct differences, so equal rows give exactly 0.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples_X, n_features)
    Y : {array-like, sparse matrix} of shape (n_samples_Y, n_features), optional
        X itself, if not given.
    Y_norm_squared, X_norm_squared : array-like, optional
        Have no effect: the norms that are needed are those of the centred rows.
    squared : bool, default=False
        Return the squares of the distances.

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)
        float32 if X and Y both are, and otherwise float64.

    Examples
    --------
    >>> from fastml.metrics.pairwise import euclidean_distances
    >>> euclidean_distances([[1e9, 0]], [[1e9 + 3, 4]])
    array([[5.]])
    """
    return _matrix(X, Y, Formula.SQUARED_DISTANCE if squared else Formula.DISTANCE)
