"""Two ways to label the same rows again and again as the centres move. Both give each row its nearest centre."""

from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._typing import Array, Matrix

GROUPS_FROM = 48  # columns from which a bound for each group of centres repays its upkeep
MOST_COMPACT_WORK = 1200  # for each row, in columns times centres
RANKING_WORK = 4  # of comparing a row's score for one centre, in columns
MOST_HALVED_COLUMNS = 64  # a copy takes half the room of float32 rows, which is too much for longer ones
MOST_COPY_STEPS = 32  # centres that take longer move so slowly that bounds settle nearly every row
MOST_DOUBTFUL = 1 / 8  # of the rows; a copy that leaves more in doubt is too coarse for these centres

# Where `can_round`, rounding the centres to 16 bits halves the cost of measuring the copy, so it suits more of them.
ROUNDED_CENTERS = 12  # with fewer, reading the copy takes longer than the products
ROUNDED_BYTES = 80  # in a row; with fewer, ranking the scores does
MOST_ROUNDED_WORK = 16_000  # for each row, in columns times centres
ROUNDED_ROWS = 2000  # fewer do not repay rounding the centres at each step
BRISK_BYTES = 0.3  # of the rows that changed cluster, for each row of X; with fewer, bounds skip enough to be quicker


class CompactCopy(NamedTuple):
    origin: Array
    codes: Array
    scales: Array


def _is_light(X: Matrix, count: int) -> bool:
    return bool(count * (X.shape[1] + RANKING_WORK) <= MOST_COMPACT_WORK)


def _rounds_centers(X: Matrix, count: int) -> bool:
    n, d = X.shape
    enough = n >= ROUNDED_ROWS and count >= ROUNDED_CENTERS and d * X.dtype.itemsize >= ROUNDED_BYTES
    return bool(enough and count * (d + RANKING_WORK) <= MOST_ROUNDED_WORK and kernels.compact_rows.can_round(d))


def prefers_copy(X: Matrix, count: int) -> bool:
    """Whether measuring all of a compact copy against so many centres costs less than the rows that bounds leave."""
    small = X.dtype == np.float64 or X.shape[1] <= MOST_HALVED_COLUMNS
    return isinstance(X, np.ndarray) and small and (_is_light(X, count) or _rounds_centers(X, count))


def bound_groups(X: Matrix, count: int) -> int:
    """How many groups of centres each row keeps a lower bound for. The bounds never take more room than X."""
    d: int = X.shape[1]
    if d < GROUPS_FROM or not isinstance(X, np.ndarray):
        return 1
    group_size = -(-count // (d // 2))
    return -(-count // group_size)


class Labeller:
    """Goes by a compact copy of X, if given one and for as long as it pays, and then by distance bounds."""

    def __init__(self, X: Matrix, copy: CompactCopy | None, groups: int) -> None:
        n = X.shape[0]
        self.X = X
        self.copy = copy
        self.copy_steps = 0
        self.labels = np.empty(n, np.int32)
        self.upper = np.empty(n, X.dtype)
        self.lower = np.empty((n, groups), X.dtype)
        self.bounded_for: Array | None = None  # the centres when the bounds were last set

    def update(self, centers: Array, moved: int) -> None:
        """``moved`` is how many rows changed cluster at the last update."""
        if self.copy is not None and not self._copy_pays(len(centers), moved):
            self.copy = None
        if self.copy is None:
            self._by_bounds(centers)
            return
        rounded = _rounds_centers(self.X, len(centers))
        doubtful = kernels.assignment.nearest_by_copy(self.X, centers, *self.copy, self.labels, rounded)
        self.copy_steps += 1
        if doubtful > MOST_DOUBTFUL * len(self.labels):
            self.copy = None

    def _copy_pays(self, count: int, moved: int) -> bool:
        X = self.X
        if self.copy_steps < MOST_COPY_STEPS and _is_light(X, count):
            return True
        return _rounds_centers(X, count) and moved * X.shape[1] * X.dtype.itemsize >= BRISK_BYTES * X.shape[0]

    def _by_bounds(self, centers: Array) -> None:
        drift = None
        if self.bounded_for is not None:
            drift = np.sqrt(kernels.centers.squared_moves(self.bounded_for, centers)).astype(self.X.dtype, copy=False)
        kernels.assignment.reassign(self.X, centers, drift, self.labels, self.upper, self.lower)
        self.bounded_for = centers
