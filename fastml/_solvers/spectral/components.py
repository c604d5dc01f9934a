"""Principal components, by the cheapest route that resolves the smallest one wanted.

A Gram matrix, or Lanczos on one, knows each variance only to within rounding of the largest. Where that is not enough,
the SVD of a square root takes over.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator, svds

from fastml._backend import kernels, serial_blas
from fastml._base.factorisations import qr, svd
from fastml._base.input.features import is_dense, row_blocks
from fastml._base.stats.moments import column_spread
from fastml._solvers.lstsq.normal_equations import EPSILON, Design, factorise
from fastml._solvers.lstsq.wide import WideDesign
from fastml._solvers.spectral.eigen import OVERSAMPLING, lanczos, prefers_lanczos, top_eigenpairs
from fastml._types.enums import Contrast
from fastml._typing import Array, Matrix

# The smallest share of the largest variance that products in each dtype resolve: to nine digits, or to four.
RESOLVED = {np.dtype(np.float64): 1e-7, np.dtype(np.float32): 1e-3}
LANCZOS_PRODUCTS = 25  # a guess, for choosing the route
EIGH_COST = 4  # times size^3: in the time of the tile's multiply-adds
SPARSE_COST = 30  # of a stored value, likewise

Keep = Callable[[Array, float], int]  # how many components to keep, given their sums of squares and the total


class Components(NamedTuple):
    mean: Array
    total: float  # the sum of squares about the mean
    squares: Array  # along each component, in falling order
    vectors: Array  # as rows
    scatter: Array | None = None  # of the columns, if the route formed it
    constant: int = 0  # how many of the last components are constant columns, whose variance is exactly zero


def centered(X: Matrix, weights: Array | None, *, rough: bool = False, center: bool = True) -> Design:
    return Design(X, np.zeros((X.shape[0], 1)), weights, center, rough)


def keep_all(squares: Array, total: float) -> int:
    return len(squares)


def is_wide_and_sparse(X: Matrix) -> bool:
    """Whether ``scatter_root`` would make it dense."""
    return not is_dense(X) and X.shape[0] <= X.shape[1]


def scatter_root(design: Design) -> tuple[Array, Array]:
    """The mean, and a matrix of at most min(n, d) rows whose Gram matrix is the scatter about it."""
    n, d = design.X.shape
    if n > d:
        return design.moments.mean[:d], factorise(design, 0).root()
    wide = WideDesign(design)
    return wide.mean, wide.columns(slice(None))


def components_by_svd(mean: Array, root: Array, count: int, keep: Keep) -> Components:
    root = np.pad(root, ((0, max(0, count - len(root))), (0, 0)))
    _, singular_values, vectors = svd(root, full_matrices=False)
    squares = np.where(singular_values > 8 * EPSILON * singular_values[0], singular_values**2, 0)
    count = keep(squares[:count], squares.sum())
    return Components(mean, squares.sum(), squares[:count], vectors[:count])


def _with_constant_columns(scatter: Array, varies: Array) -> tuple[Array, Array]:
    """All eigenpairs: those of the columns that vary, and then each other column by itself."""
    varying = int(np.count_nonzero(varies))
    squares, vectors = np.zeros(len(scatter)), np.zeros(scatter.shape)
    squares[:varying], vectors[varies, :varying] = top_eigenpairs(scatter[varies][:, varies], varying)
    vectors[~varies, np.arange(varying, len(scatter))] = 1
    return squares, vectors


def _by_scatter(design: Design, count: int, keep: Keep) -> Components:
    d = design.X.shape[1]
    scatter = design.moments.scatter[:d, :d]
    varies = scatter.diagonal() != 0
    varying = int(np.count_nonzero(varies))
    if 0 < varying < count:
        squares, vectors = _with_constant_columns(scatter, varies)
    else:
        squares, vectors = top_eigenpairs(scatter, count)
    count = keep(squares[:count].clip(0), scatter.trace())
    constant = max(0, count - varying) if varying else 0
    return Components(design.moments.mean[:d], scatter.trace(), squares[:count], vectors.T[:count], scatter, constant)


def _by_row_gram(design: Design, count: int, keep: Keep) -> Components | None:
    wide = WideDesign(design)
    if count + design.intercept > len(wide.gram):  # centring leaves one component fewer than there are rows
        return None
    squares, left = top_eigenpairs(wide.gram, count)
    count = keep(squares.clip(0), wide.gram.trace())
    if not squares[count - 1] > 0:
        return None
    vectors = wide.combined_rows(left[:, :count] / np.sqrt(squares[:count]))
    return Components(wide.mean, wide.gram.trace(), squares[:count], vectors)


def _by_column_blocks(design: Design, count: int, keep: Keep) -> Components:
    """The SVD of wide sparse rows through the R factor of their transpose, so that only a block is ever dense."""
    wide = WideDesign(design)
    n, d = wide.X.shape
    R = np.empty((0, n))
    blocks = row_blocks(d, n, max(2**18, n * n))
    for which in blocks:
        R = qr(np.vstack([R, wide.columns(which).T]), mode="r", check_finite=False)[0][:n]
    left = components_by_svd(wide.mean, R, min(count, n), keep)
    vectors = np.hstack([left.vectors @ wide.columns(which) for which in blocks])
    missing = 0 if len(left.squares) < n else count - n  # whole weights can stand for more rows than there are
    vectors = qr(np.pad(vectors, ((0, missing), (0, 0))).T, mode="economic", check_finite=False)[0].T
    return Components(wide.mean, left.total, np.pad(left.squares, (0, missing)), vectors)


def _sparse_product(A: Matrix, B: Array) -> Array:
    """A B, for one vector or for several as columns."""
    multiply = kernels.graphs.gather if B.ndim == 1 else kernels.graphs.gather_rows
    return multiply(A, np.ascontiguousarray(B))


def _by_lanczos(X: Matrix, weights: Array | None, count: int, center: bool) -> Components:
    weight, mean, variances = column_spread(X, weights)
    if not center:
        mean, variances = np.zeros_like(mean), variances + mean**2
    total = weight * variances.sum()
    if not total:
        return Components(mean, 0, np.zeros(count), np.eye(count, len(mean)))
    if is_dense(X):
        origin = mean.astype(X.dtype)

        def multiply(V: Array) -> Array:
            V = np.ascontiguousarray(V, X.dtype)
            products, sums, _ = kernels.projections.contrast_sums(X, weights, origin, V, Contrast.SQUARE, 0)
            return np.asarray(products.T - np.outer(mean - origin, sums))

        with serial_blas():
            squares, vectors = lanczos(multiply, len(mean), count, float(np.finfo(X.dtype).eps))
        return Components(mean, total, squares, vectors.T)

    X = X.astype(float, copy=False)
    root_weights = np.ones(X.shape[0]) if weights is None else np.sqrt(weights)

    transposed = X.T.tocsr()  # so that threads can share both products

    def forwards(V: Array) -> Array:
        return np.asarray(((_sparse_product(X, V) - mean @ V).T * root_weights).T)

    def backwards(U: Array) -> Array:
        products = _sparse_product(transposed, (U.T * root_weights).T)
        return np.asarray(products - np.multiply.outer(mean, root_weights @ U))

    operator = LinearOperator(X.shape, forwards, backwards, matmat=forwards, rmatmat=backwards, dtype=float)
    start = np.random.default_rng(0).standard_normal(min(X.shape))
    with serial_blas():
        _, singular_values, vectors = svds(operator, count, v0=start, return_singular_vectors="vh")
    return Components(mean, total, singular_values[::-1] ** 2, vectors[::-1])


def _lanczos_is_cheaper(X: Matrix, count: int) -> bool:
    side = min(X.shape)
    dense = is_dense(X)
    gram = X.size * (side / 2 if dense else SPARSE_COST * X.size / max(X.shape) / 2)
    products = 2 * LANCZOS_PRODUCTS * (count + OVERSAMPLING) * X.size * (1 if dense else SPARSE_COST / 4)
    if not dense:
        return bool(side > max(500, 3 * count) and products < gram + EIGH_COST * side**3)
    return prefers_lanczos(side, count) and bool(products < gram + EIGH_COST * side**3 / 10)


def _is_resolved(found: Components, dtype: DTypeLike) -> bool:
    """Whether the smallest variance stands clear of the largest one's rounding, for products in this dtype."""
    return bool(found.squares[-1 - found.constant] > RESOLVED[np.dtype(dtype)] * found.squares[0])


def condensed_components(design: Design, count: int, keep: Keep) -> Components:
    """``principal_components`` from the rows of an R factor, which are centred already."""
    found = _by_scatter(design, count, keep)
    if not _is_resolved(found, float):
        found = components_by_svd(found.mean, factorise(design, 0).root(), count, keep)
    return found._replace(mean=design.center.mean[: design.X.shape[1]])


def principal_components(
    X: Matrix, weights: Array | None, count: int, keep: Keep, *, center: bool = True
) -> Components:
    """Of the first ``count`` components, as many as ``keep`` chooses. Without ``center``, the mean is taken as zero."""
    dense = is_dense(X)
    tall = X.shape[0] > X.shape[1]
    if _lanczos_is_cheaper(X, count):
        found = _by_lanczos(X, weights, count, center)
        if not dense or _is_resolved(found, X.dtype):
            return found

    # A Gram matrix: first in float32 if X is, which is about twice as fast, and then in float64.
    if tall and dense and X.dtype != np.float64:
        found = _by_scatter(centered(X, weights, rough=True, center=center), count, keep)
        if _is_resolved(found, X.dtype):
            return found
    design = centered(X, weights, center=center)
    by_gram = _by_scatter(design, count, keep) if tall else _by_row_gram(design, count, keep)
    if by_gram is not None and _is_resolved(by_gram, float):
        return by_gram

    # The SVD, which does not square the condition number.
    if is_wide_and_sparse(X):
        return _by_column_blocks(design, count, keep)
    return components_by_svd(*scatter_root(design), count, keep)
