"""Trees of depth one for changing weights.

Every such tree splits the same rows, so the columns are sorted once. That is several times as fast as growing each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, row_blocks, to_dense
from fastml._solvers.trees.ensemble import numeric_trees
from fastml._solvers.trees.grown import Grown
from fastml._types.trees import LEAF
from fastml._typing import Array, Data, Matrix

TIED = 1e-9  # gains or weights within this share are equal, so that rounding does not choose between them


class Stump(NamedTuple):
    """A learner that release 0.2.0 gave: ``above`` where ``X[:, feature] > threshold``, and ``below`` elsewhere."""

    feature: int
    threshold: float
    below: object
    above: object

    def predict(self, X: Data) -> Array:
        """The class on each row's side of the threshold.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        higher = to_dense(as_matrix(X)[:, [self.feature]])[:, 0] > np.float64(self.threshold)
        return np.array([self.below, self.above]).take(higher)


def first_best(values: Array) -> Array:
    """Along the last axis."""
    return np.asarray((values >= values.max(axis=-1, keepdims=True) * (1 - TIED)).argmax(axis=-1))


class Cut(NamedTuple):
    feature: int
    threshold: float  # infinite if nothing can be gained
    sides: Array  # (2, n_classes): the weights below and above it
    counts: tuple[int, int]  # of the rows


def as_trees(cuts: Sequence[Cut]) -> Grown:
    features, thresholds, sides, counts = map(np.array, zip(*cuts, strict=True))
    split = thresholds[:, None] < np.inf
    kept = split | [True, False, False]  # the root and its two leaves
    inner = split & [True, False, False]
    totals = np.hstack([sides.sum(axis=1, keepdims=True), sides])[kept]
    weight = totals.sum(axis=1)
    value = totals / weight[:, None]
    trees = numeric_trees(
        starts=np.append(0, kept.sum(axis=1).cumsum()),
        feature=np.where(inner, features[:, None], LEAF)[kept],
        left=np.where(inner, 1, LEAF)[kept],
        threshold=np.where(inner, thresholds[:, None], 0)[kept],
        missing_left=(inner & (counts[:, :1] > counts[:, 1:]))[kept],
        value=value,
    )
    return Grown(trees, 1 - (value**2).sum(axis=1), np.column_stack([counts.sum(axis=1), counts])[kept], weight)


def stumps_of_format_1(stumps: Sequence[tuple[int, float, int, int]], n_classes: int) -> Grown:
    """They kept only each side's class. So a leaf has one row of that, and every split has an impurity of 1."""
    classes = np.eye(n_classes)
    grown = as_trees([Cut(feature, threshold, classes[sides], (1, 1)) for feature, threshold, *sides in stumps])
    return grown._replace(impurity=(grown.trees.left != LEAF).astype(float))


class SortedColumns:
    """Runs of rows whose prefixes are the sides of all possible cuts.

    A dense column is one run. A sparse one is two, which go from its two ends towards its zeros and leave those out.
    A row after which the run can be cut, because the next value differs, is stored as its complement ``~row``.
    """

    def __init__(self, X: Matrix) -> None:
        n, d = X.shape
        self.X: Matrix = X if isinstance(X, np.ndarray) else X.tocsc()
        if isinstance(X, np.ndarray):
            self.starts = np.arange(d + 1) * n
            order = np.empty((d, n), np.int32)
            for columns in row_blocks(d, n):
                values = np.ascontiguousarray(X[:, columns].T)
                order[columns] = values.argsort(axis=1)
                values.sort(axis=1)
                order[columns, :-1] ^= -(values[:, 1:] != values[:, :-1]).view(np.int8)
            self.order = order.ravel()
            return
        table = X.tocoo()
        table.eliminate_zeros()
        runs = 2 * table.col.astype(np.intp) + (table.data > 0)
        sizes = -abs(table.data)
        order = np.lexsort((sizes, runs))
        counts = np.bincount(runs, minlength=2 * d)
        cuts = np.append((np.diff(runs[order]) != 0) | (np.diff(sizes[order]) != 0), True)[: len(order)]
        rows = table.row[order].astype(np.int32)
        self.starts = np.append(0, counts.cumsum())
        self.order = np.where(cuts & ((np.arange(len(rows)) + 1 - self.starts[runs[order]]) < n), ~rows, rows)

    def best(self, codes: Array, weights: Array, count: int) -> tuple[Cut, Array]:
        """The cut of least Gini impurity, and its answer for each row."""
        shares = np.bincount(codes, weights, count)
        gains, sizes = kernels.stumps.best_cuts(self.starts, self.order, codes, weights, shares)
        run = int(first_best(gains))
        if not sizes[run]:
            return Cut(0, np.inf, np.array([shares, 0 * shares]), (len(codes), 0)), np.full(
                len(codes), first_best(shares)
            )
        dense = isinstance(self.X, np.ndarray)
        feature = run if dense else run // 2
        entry = ~self.order[self.starts[run] + sizes[run] - 1]
        column = (self.X[:, feature] if dense else to_dense(self.X[:, [feature]])[:, 0]).astype(float)
        if dense or column[entry] < 0:
            low = column[entry]
            high = column.min(where=column > low, initial=np.inf) if not dense else column[self._row(run, sizes[run])]
        else:
            low, high = column.max(where=column < column[entry], initial=-np.inf), column[entry]
        middle = low / 2 + high / 2
        threshold = middle if middle < high else low  # between adjacent floats, the middle may round up
        higher = column > threshold
        sides = np.bincount(codes + count * higher, weights, 2 * count).reshape(2, count)
        above = int(np.count_nonzero(higher))
        return Cut(feature, float(threshold), sides, (len(codes) - above, above)), first_best(sides).take(higher)

    def _row(self, run: int, place: int) -> int:
        entry = int(self.order[self.starts[run] + place])
        return max(entry, ~entry)
