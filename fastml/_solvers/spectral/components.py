"""Principal axes, by the cheapest route that resolves the smallest one wanted.

A Gram matrix, or Lanczos on one, knows each variance only to within rounding of the largest. Where that is not enough,
the SVD of a square root takes over.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, svds

from fastml._backend import kernels, serial_blas
from fastml._base.factorisations import qr, svd
from fastml._base.input.features import row_blocks
from fastml._base.stats.moments import column_spread
from fastml._solvers.lstsq.normal_equations import EPSILON, Design, factorise
from fastml._solvers.lstsq.wide import WideDesign
from fastml._solvers.spectral.eigen import SPARE, lanczos, prefers_lanczos, top_eigenpairs
from fastml._types.enums import Contrast
from fastml._typing import Array, Matrix

# The smallest share of the largest variance that products in each dtype resolve: to nine digits, or to four.
RESOLVED = {np.dtype(np.float64): 1e-7, np.dtype(np.float32): 1e-3}
LANCZOS_PRODUCTS = 25  # a guess, for choosing the route
EIGH_COST = 4  # times size^3: in the time of the tile's multiply-adds
SPARSE_COST = 30  # of a stored value, likewise

Keep = Callable[[Array, float], int]  # how many axes to keep, given their sums of squares and the total


class Axes(NamedTuple):
    mean: Array
    total: float  # the sum of squares about the mean
    squares: Array  # along each axis, in falling order
    vectors: Array  # as rows
    scatter: Array | None = None  # of the columns, if the route formed it


def centered(X: Matrix, weights: Array | None, *, rough: bool = False) -> Design:
    return Design(X, np.zeros((X.shape[0], 1)), weights, True, rough)


def keep_all(squares: Array, total: float) -> int:
    return len(squares)


def is_wide_and_sparse(X: Matrix) -> bool:
    """Whether ``root_of`` would make it dense."""
    return not isinstance(X, np.ndarray) and X.shape[0] <= X.shape[1]


def root_of(design: Design) -> tuple[Array, Array]:
    """The mean, and a matrix of at most min(n, d) rows whose Gram matrix is the scatter about it."""
    n, d = design.X.shape
    if n > d:
        return design.moments.mean[:d], factorise(design, 0).root()
    wide = WideDesign(design)
    return wide.mean, wide.columns(slice(None))


def axes_of_root(mean: Array, root: Array, count: int, keep: Keep) -> Axes:
    root = np.pad(root, ((0, max(0, count - len(root))), (0, 0)))
    _, lengths, vectors = svd(root, full_matrices=False)
    squares = np.where(lengths > 8 * EPSILON * lengths[0], lengths**2, 0)
    count = keep(squares[:count], squares.sum())
    return Axes(mean, squares.sum(), squares[:count], vectors[:count])


def _by_columns(design: Design, count: int, keep: Keep) -> Axes:
    d = design.X.shape[1]
    scatter = design.moments.scatter[:d, :d]
    squares, vectors = top_eigenpairs(scatter, count)
    count = keep(squares.clip(0), scatter.trace())
    return Axes(design.moments.mean[:d], scatter.trace(), squares[:count], vectors.T[:count], scatter)


def _by_rows(design: Design, count: int, keep: Keep) -> Axes | None:
    wide = WideDesign(design)
    if count >= len(wide.gram):  # centring leaves one axis fewer than there are rows
        return None
    squares, left = top_eigenpairs(wide.gram, count)
    count = keep(squares.clip(0), wide.gram.trace())
    if not squares[count - 1] > 0:
        return None
    vectors = combined_rows(wide, left[:, :count] / np.sqrt(squares[:count]))
    return Axes(wide.mean, wide.gram.trace(), squares[:count], vectors)


def combined_rows(wide: WideDesign, left: Array) -> Array:
    """left' Z, for the centred and weighted rows Z."""
    if isinstance(wide.X, np.ndarray):
        return np.hstack([left.T @ wide.columns(which) for which in wide.column_blocks()])
    left = left * wide.roots[:, None]
    return np.asarray((wide.X.T @ left).T - np.outer(left.sum(axis=0), wide.mean))


def _by_column_blocks(design: Design, count: int, keep: Keep) -> Axes:
    """The SVD of wide sparse rows through the R factor of their transpose, so that only a block is ever dense."""
    wide = WideDesign(design)
    n, d = wide.X.shape
    R, blocks = np.empty((0, n)), row_blocks(d, n, max(2**18, n * n))
    for which in blocks:
        R = qr(np.vstack([R, wide.columns(which).T]), mode="r", check_finite=False)[0][:n]
    _, total, squares, left, _ = axes_of_root(wide.mean, R, min(count, n), keep)
    vectors = np.hstack([left @ wide.columns(which) for which in blocks])
    missing = 0 if len(squares) < n else count - n  # whole weights can stand for more rows than there are
    vectors = qr(np.pad(vectors, ((0, missing), (0, 0))).T, mode="economic", check_finite=False)[0].T
    return Axes(wide.mean, total, np.pad(squares, (0, missing)), vectors)


def _by_products(X: Matrix, weights: Array | None, count: int) -> Axes:
    weight, mean, variances = column_spread(X, weights)
    total = weight * variances.sum()
    if not total:
        return Axes(mean, 0, np.zeros(count), np.eye(count, len(mean)))
    if isinstance(X, np.ndarray):
        origin = mean.astype(X.dtype)

        def multiply(V: Array) -> Array:
            V = np.ascontiguousarray(V, X.dtype)
            products, sums, _ = kernels.projections.contrast_sums(X, weights, origin, V, Contrast.SQUARE, 0)
            return np.asarray(products.T - np.outer(mean - origin, sums))

        with serial_blas():
            squares, vectors = lanczos(multiply, len(mean), count, float(np.finfo(X.dtype).eps))
        return Axes(mean, total, squares, vectors.T)

    X, roots = X.astype(float, copy=False), np.ones(X.shape[0]) if weights is None else np.sqrt(weights)

    transposed, gather = X.T.tocsr(), kernels.graphs.gather  # so that threads can share both products

    def forwards(v: Array) -> Array:
        return np.asarray(roots * (gather(X, v.ravel()) - mean @ v.ravel()))

    def backwards(u: Array) -> Array:
        return np.asarray(gather(transposed, roots * u.ravel()) - mean * (roots @ u.ravel()))

    start = np.random.default_rng(0).standard_normal(min(X.shape))
    with serial_blas():
        _, lengths, vectors = svds(LinearOperator(X.shape, forwards, backwards, dtype=float), count, v0=start)
    return Axes(mean, total, lengths[::-1] ** 2, vectors[::-1])


def _products_are_cheaper(X: Matrix, count: int) -> bool:
    side, dense = min(X.shape), isinstance(X, np.ndarray)
    gram = X.size * (side / 2 if dense else SPARSE_COST * X.size / max(X.shape) / 2)
    products = 2 * LANCZOS_PRODUCTS * (count + SPARE) * X.size * (1 if dense else SPARSE_COST / 4)
    if not dense:
        return bool(side > max(500, 3 * count) and products < gram + EIGH_COST * side**3)
    return prefers_lanczos(side, count) and bool(products < gram + EIGH_COST * side**3 / 10)


def condensed_axes(design: Design, count: int, keep: Keep) -> Axes:
    """For rows that stand for others, and so are centred already."""
    found = _by_columns(design, count, keep)
    if not found.squares[-1] > RESOLVED[np.dtype(float)] * found.squares[0]:
        found = axes_of_root(found.mean, factorise(design, 0).root(), count, keep)
    return found._replace(mean=design.center.mean[: design.X.shape[1]])


def principal_axes(X: Matrix, weights: Array | None, count: int, keep: Keep) -> Axes:
    """Of the first ``count`` axes, as many as ``keep`` chooses."""
    exact, dense = np.dtype(np.float64), isinstance(X, np.ndarray)

    def resolves(axes: Axes, dtype: np.dtype[np.floating]) -> bool:
        return bool(axes.squares[-1] > RESOLVED[dtype] * axes.squares[0])

    if _products_are_cheaper(X, count):
        axes = _by_products(X, weights, count)
        if not dense or resolves(axes, X.dtype):
            return axes
    design = centered(X, weights)
    if X.shape[0] <= X.shape[1]:
        found = _by_rows(design, count, keep)
    else:
        if (
            dense
            and X.dtype != exact
            and resolves(axes := _by_columns(centered(X, weights, rough=True), count, keep), X.dtype)
        ):
            return axes
        found = _by_columns(design, count, keep)
    if found and resolves(found, exact):
        return found
    if is_wide_and_sparse(X):
        return _by_column_blocks(design, count, keep)
    return axes_of_root(*root_of(design), count, keep)
