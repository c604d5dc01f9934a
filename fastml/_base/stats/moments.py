"""Column statistics that keep their digits beside a large offset."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._base.input.features import require_finite, to_dense
from fastml._base.input.sparsity import check_sparse_indices
from fastml._typing import Array, Matrix

QUANTILES = (np.arange(15) + 0.5) / 15  # the median of this many rows is well within a deviation of the mean
LEAST_SQUARE = 1e-290  # a sum of squares below this has lost digits, or its reciprocal overflows


def sample_rows(n: int, weights: Array | None) -> Array:
    """A few rows, evenly spaced by weight."""
    if weights is None:
        return (QUANTILES * n).astype(np.intp)
    ends = weights.cumsum()
    return np.asarray(ends.searchsorted(QUANTILES * ends[-1]))


def median_of(X: Matrix, rows: Array) -> Array:
    """An origin to subtract before summing. It is one of each column's own values, so a constant becomes exactly 0."""
    sample, middle = X[rows], len(rows) // 2
    if isinstance(sample, np.ndarray):
        return np.asarray(np.sort(sample, axis=0)[middle])
    columns, counts = np.unique(sample.indices, return_counts=True)
    origin, common = np.zeros(X.shape[1], X.dtype), columns[counts > middle]  # every other median is zero
    origin[common] = np.sort(to_dense(sample[:, common]), axis=0)[middle]
    return origin


class Spread(NamedTuple):
    weight: float
    mean: Array
    variance: Array


def column_spread(X: Matrix, weights: Array | None) -> Spread:
    """The total weight, and each column's weighted mean and variance, in float64. It refuses NaN and infinity."""
    origin = median_of(X, sample_rows(X.shape[0], weights))
    weight = float(X.shape[0] if weights is None else weights.sum())
    shift, squares = kernels.columns.column_sums(X, weights, None, origin[None])[:, 0] / weight
    if not np.isfinite(squares.sum()):  # so that clean data needs no pass of its own to show that it is
        require_finite(X)
    require_representable(squares, np.float64)
    require_resolved(X, weights, squares)
    return Spread(weight, origin + shift, np.maximum(squares - shift**2, 0))


def grouped(codes: Array, count: int) -> tuple[Array, Array]:
    """The rows in the order of their groups, and where each group starts and the last ends. It is a counting sort."""
    table = csr_array((np.ones(len(codes), bool), codes, np.arange(len(codes) + 1)), (len(codes), count))
    table = check_sparse_indices(table).tocsc()
    return table.indices.astype(np.intp), table.indptr.astype(np.intp)


def group_totals(X: Matrix, weights: Array | None, origin: Array, labels: Array, count: int) -> Array:
    """For each group: the weighted sum of its rows less the origin, its weight, and its number of rows."""
    totals = np.zeros((count, X.shape[1] + 2))
    kernels.centers.transfer(X, weights, origin, np.full(len(labels), -1, np.int32), labels, totals)
    return totals


def weighted_sum(values: Array, weights: Array | None) -> float:
    return float(values.sum() if weights is None else np.einsum("i,i", values, weights))


def require_representable(squares: Array, dtype: type | np.dtype[np.floating]) -> None:
    if not squares.sum() < float(np.finfo(dtype).max) / 1e4:
        raise ValueError(f"The data's values are too large: their squares overflow {np.dtype(dtype)}. Scale them down.")


def require_resolved(X: Matrix, weights: Array | None, squares: Array, *, each: bool = False) -> None:
    """Refuse X if its columns vary by so little that their ``squares``, about an origin amid the data, underflow.

    One such column beside larger ones counts for nothing in a distance or under a penalty. A model for which units do
    not matter needs ``each`` column.
    """
    vanished = squares < LEAST_SQUARE
    if not (vanished.any() if each else vanished.all()):
        return
    rows = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
    columns = np.flatnonzero(vanished)
    if not vanished.all():  # constant columns are common, and do not deserve a pass of their own
        rows = sample_rows(X.shape[0], weights)
    values = X[rows][:, columns]
    varies = to_dense(values.max(axis=0) != values.min(axis=0)).ravel() | (squares[columns] > 0)
    if varies.any():
        raise ValueError(
            f"The data's values are too small: the squares of column {columns[varies.argmax()]} underflow float64. "
            "Scale them up."
        )


def finite_scatter(
    X: Matrix, Y: Array, weights: Array | None, origin: Array, target_origin: Array, rough: bool = False
) -> Array:
    """The scatter of [X, Y, 1]. Its diagonal shows NaN and infinity, so clean data needs no pass of its own."""
    sums = kernels.moments.scatter(X, Y, weights, origin, target_origin, rough)
    if not np.isfinite(sums.trace()):
        require_finite(X)
        require_representable(sums.diagonal(), X.dtype if rough else np.float64)
    require_resolved(X, weights, sums.diagonal()[: X.shape[1]])
    return sums
