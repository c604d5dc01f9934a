"""Means and scatters that keep their digits beside a large offset, and the rule that merges them.

Scatters have shape (k, d, d) for k groups, or (k, 1, d) where only the diagonals matter.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._base.input.features import BLOCK_VALUES, is_dense, require_finite, row_blocks, to_dense
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.rules import UnsupportedError
from fastml._typing import Array, Matrix

QUANTILES = (np.arange(15) + 0.5) / 15  # the median of this many rows is well within a deviation of the mean
LEAST_SQUARE = 1e-290  # a sum of squares below this has lost digits, or its reciprocal overflows
FEW_CODES = 4096  # up to which NumPy's radix sort takes less time than making a sparse matrix
FINEST = 1e-6  # a floor finer than this share of the usual one would be lost in a wide group's rounding


def sample_rows(n: int, weights: Array | None) -> Array:
    """A few rows, evenly spaced by weight."""
    if weights is None:
        return (QUANTILES * n).astype(np.intp)
    ends = weights.cumsum()
    return np.asarray(ends.searchsorted(QUANTILES * ends[-1]))


def median_of(X: Matrix, rows: Array) -> Array:
    """An origin to subtract before summing. It is one of each column's own values, so a constant becomes exactly 0."""
    middle = len(rows) // 2
    if is_dense(X):
        return np.asarray(np.sort(X[rows], axis=0)[middle])
    spans = list(map(slice, X.indptr[rows].tolist(), X.indptr[rows + 1].tolist()))
    columns = np.concatenate([X.indices[span] for span in spans])
    origin = np.zeros(X.shape[1], X.dtype)
    ordered = np.sort(columns)
    # Only a column that over half of the rows hold can have a median other than zero.
    common = np.unique(ordered[middle:][ordered[middle:] == ordered[: max(len(ordered) - middle, 0)]])
    if len(common):
        origin[common] = np.sort(to_dense(X[rows][:, common]), axis=0)[middle]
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


def diagonals(matrices: Array) -> Array:
    """A (k, d) view that can be written to."""
    return matrices[:, 0] if matrices.shape[1] == 1 else np.einsum("kjj->kj", matrices)


def outer_squares(vectors: Array, like: Array) -> Array:
    """v v' for each row v, or only its diagonal if ``like`` holds diagonals."""
    return np.asarray(vectors[:, None] * (vectors[:, None] if like.shape[1] == 1 else vectors[:, :, None]))


def per_mass(sums: Array, mass: Array) -> Array:
    """Each group's sums over its mass; zero for an empty group."""
    divisors = mass if np.count_nonzero(mass) == mass.size else np.where(mass > 0, mass, np.inf)
    return np.asarray((sums.T / divisors).T, order="C")


class PairwiseUpdate(NamedTuple):
    """What a second set of rows does to the first set's mean and scatter."""

    shift: Array  # to add to the first mean
    gap_weight: Array  # the merged scatter is the sum of the two, plus this times gap gap'


def pairwise_update(mass: Array | float, other_mass: Array | float, gap: Array) -> PairwiseUpdate:
    """The update of Chan, Golub and LeVeque (1979), for one group or several.

    ``gap`` is the second mean less the first. Nothing else of the means is used, so an offset costs no digits.
    """
    share = per_mass(np.asarray(other_mass), np.asarray(mass + other_mass))
    return PairwiseUpdate(share[..., None] * gap, mass * share)


class Moments(NamedTuple):
    """The sufficient statistics of k groups of rows."""

    mass: Array  # (k,) the sums of the weights
    means: Array  # (k, d)
    scatter: Array  # about the means

    @classmethod
    def about(cls, origins: Array, mass: Array, first: Array, second: Array, rounding: float = 0) -> "Moments":
        """From sums about origins near the means. A variance gains ``rounding`` of its mean's squared shift."""
        first = np.ascontiguousarray(first)
        second = np.ascontiguousarray(second)
        shifts, scatter = kernels.covariances.recenter(np.ascontiguousarray(mass, float), first, second, rounding)
        return cls(mass, origins + shifts, scatter)

    def merged(self, other: "Moments") -> "Moments":
        gaps = other.means - self.means
        update = pairwise_update(self.mass, other.mass, gaps)
        # An empty group's mean is arbitrary, and adding a shift to it would round the other's.
        means = np.where(self.mass[:, None] > 0, self.means + update.shift, other.means)
        between = update.gap_weight[:, None, None] * outer_squares(gaps, self.scatter)
        return Moments(self.mass + other.mass, means, self.scatter + other.scatter + between)

    def spread(self) -> Spread:
        """The first group's weight, means and variances."""
        return Spread(float(self.mass[0]), self.means[0], diagonals(self.covariances())[0])

    def covariances(self) -> Array:
        return per_mass(self.scatter, self.mass)

    def pooled_variances(self) -> Array:
        return np.asarray(diagonals(self.scatter).sum(axis=0) / self.mass.sum())

    def total_variances(self) -> Array:
        """Each column's variance over all groups together; exactly zero for a constant column."""
        shares = self.mass / self.mass.sum()
        gaps = self.means - self.means[self.mass.argmax()]
        return np.asarray(self.pooled_variances() + shares @ (gaps - shares @ gaps) ** 2)

    def units(self) -> Array:
        """A variance to measure each column by: that within the groups, or else that of all rows, or else 1."""
        pooled = self.pooled_variances()
        total = self.total_variances()
        return np.where(pooled > 0, pooled, np.where(total > 0, total, 1))

    def finest_units(self) -> Array:
        """``units``, lowered towards the tightest group's variance, so that a floor set by them spoils no group."""
        variances = diagonals(self.covariances())
        units = self.units()
        return np.asarray(np.where(variances > 0, variances, units).min(axis=0).clip(FINEST * units, units))


def grouped(codes: Array, count: int) -> tuple[Array, Array]:
    """The rows in the order of their groups, and where each group starts and the last ends. It is a counting sort."""
    if max(len(codes), count) <= FEW_CODES:
        return codes.astype(np.uint16).argsort(kind="stable"), np.append(0, np.bincount(codes, None, count).cumsum())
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
        raise UnsupportedError(
            f"The data's values are too large: their squares overflow {np.dtype(dtype)}. Scale them down."
        )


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
    values = _varying_values(X, rows, columns)
    varies = to_dense(values.max(axis=0) != values.min(axis=0)).ravel() | (squares[columns] > 0)
    if varies.any():
        raise UnsupportedError(
            f"The data's values are too small: the squares of column {columns[varies.argmax()]} underflow float64. "
            "Scale them up."
        )


def _varying_values(X: Matrix, rows: Array, columns: Array) -> Matrix:
    """X[rows][:, columns]; or of a dense X, only the least and the greatest in each block of them."""
    if not is_dense(X):
        return X[rows][:, columns]
    blocks = (X[rows[some]][:, columns] for some in row_blocks(len(rows), X.shape[1], BLOCK_VALUES))
    return np.vstack([(block.min(axis=0), block.max(axis=0)) for block in blocks])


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
