"""Decision stumps for changing weights, from columns that are sorted once."""

from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, row_blocks, to_dense
from fastml._typing import Array, Data, Matrix

TIED = 1e-9  # gains or weights within this share are equal, so that rounding does not choose between them


class Stump(NamedTuple):
    """One of AdaBoost's learners: ``above`` where ``X[:, feature] > threshold``, and ``below`` elsewhere."""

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


def _first_best(values: Array) -> int:
    return int((values >= values.max() * (1 - TIED)).argmax())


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

    def best(self, codes: Array, weights: Array, count: int) -> tuple[Stump, Array]:
        """The stump of least Gini impurity, with codes for its classes, and its answer for each row."""
        shares = np.bincount(codes, weights, count)
        gains, sizes = kernels.stumps.best_cuts(self.starts, self.order, codes, weights, shares)
        run = _first_best(gains)
        if not sizes[run]:
            return Stump(0, np.inf, _first_best(shares), _first_best(shares)), np.full(len(codes), _first_best(shares))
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
        below, above = map(_first_best, sides)
        return Stump(feature, float(threshold), below, above), np.where(higher, above, below)

    def _row(self, run: int, place: int) -> int:
        entry = int(self.order[self.starts[run] + place])
        return max(entry, ~entry)
