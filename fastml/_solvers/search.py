"""Nearest rows: by a k-d tree in few dimensions, by a scan in many, or within a few k-means cells."""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels, serial_blas, thread_map
from fastml._base.caching import cached_property
from fastml._base.input.features import row_blocks, to_dense
from fastml._base.rules import UnsupportedError
from fastml._base.stats.moments import grouped, require_representable
from fastml._solvers.dissimilarity import SET_METRICS, distance_table, least_entries, nearest_sets
from fastml._solvers.kmeans.lloyd import Lloyd
from fastml._solvers.kmeans.partitions import nearest_labels
from fastml._solvers.neighbourhoods import Neighbourhoods, by_query, entries_within, within_by_counts
from fastml._solvers.underflow import require_measurable
from fastml._typing import Array, Matrix

TREE_COLUMNS = 8  # with more, a tree may visit so many leaves that measuring every row is quicker
TREE_ROWS = 1000  # fewer are scanned in microseconds
TRIAL_COLUMNS = 15  # up to which real rows often lie near a few directions, so that a tree is worth trying
TRIAL_ROWS = 5000  # with fewer, even a good tree saves little
TRIAL_QUERIES = 16
TRIAL_COUNT = 8  # neighbours, as is usual
VISITED_SHARE = 1 / 12  # of the leaves, at which a tree costs about as much as a scan
USUAL_POWERS = 1, 2, np.inf  # of a Minkowski distance; under any other, differences may underflow unnoticed
LARGEST_RADII = {4: 1e18, 8: 1e150}  # whose squares are in range, by a float's bytes
ROWS_PER_CELL = 64  # that train the cells' centres
CELL_STEPS = 10  # of Lloyd's algorithm; the cells need only be compact, not optimal
FEWEST_SCANNED = 3  # the kernel measures fewer queries in another way, which may round otherwise
SCANNED_METRICS = ("braycurtis", "correlation", "hamming")  # which have a kernel for dense rows


def _in_cells(queries: Matrix, X: Matrix, count: int, starts: Array, probes: Array) -> tuple[Array, Array]:
    """``nearest_rows`` for queries in any storage and dtype. None is rounded, and X is widened a block at a time."""
    queries = to_dense(queries) if isinstance(X, np.ndarray) else csr_array(queries)
    if np.can_cast(queries.dtype, X.dtype):
        return kernels.topk.nearest_rows(queries.astype(X.dtype, copy=False), X, count, starts, probes)
    probed = np.bincount(probes.ravel(), minlength=len(starts) - 1) > 0
    numbers = np.flatnonzero(probed.repeat(np.diff(starts)))
    squares, found = np.full((queries.shape[0], count), np.inf), np.full((queries.shape[0], count), -1)
    for block in row_blocks(len(numbers), X.size // X.shape[0]):
        rows = numbers[block]
        block_squares, near = kernels.topk.nearest_rows(
            queries, X[rows].astype(float), count, rows.searchsorted(starts), probes
        )
        squares, best = least_entries(np.hstack([squares, block_squares]), count)
        found = np.take_along_axis(np.hstack([found, np.where(near < 0, -1, rows[near])]), best, 1)
    return squares, found


def scan(queries: Matrix, X: Matrix, count: int) -> tuple[Array, Array]:
    """Squared distances and row numbers, by measuring every row."""
    everywhere = np.array([0, X.shape[0]], np.intp), np.zeros((queries.shape[0], 1), np.intp)
    return _in_cells(queries, X, count, *everywhere)


class Cells(NamedTuple):
    """An inverted file: the rows, grouped by their nearest centre."""

    centers: Array
    starts: Array
    numbers: Array  # of the rows, as they were given
    rows: Matrix

    @classmethod
    def of(cls, X: Matrix, count: int, random: np.random.RandomState) -> "Cells":
        drawn = random.permutation(X.shape[0])[: ROWS_PER_CELL * count]
        lloyd = Lloyd(X[np.sort(drawn)], None, 0, spherical=False)
        centers = lloyd.run(to_dense(X[drawn[:count]]), CELL_STEPS, 0).centers
        numbers, starts = grouped(nearest_labels(X, centers), count)
        return cls(centers, starts, numbers, X[numbers])

    def scan(self, queries: Matrix, count: int, probes: int) -> tuple[Array, Array]:
        cells = np.vstack(
            [scan(block, self.centers, min(probes, len(self.centers)))[1] for block in _dense_blocks(queries)]
        )
        squares, found = _in_cells(queries, self.rows, count, self.starts, cells)
        if (short := found[:, -1] < 0).any():  # their cells hold too few rows
            squares[short], found[short] = scan(queries[short], self.rows, count)
        return squares, self.numbers[found]


def _tree_if_quicker(X: Matrix, power: float) -> tuple[Array, Array] | None:
    """The leaves and boxes of a k-d tree, unless a scan would beat it."""
    n, d = X.shape
    if n < (TREE_ROWS if d <= TREE_COLUMNS else TRIAL_ROWS) or d > TRIAL_COLUMNS:
        return None
    X = _dense_rows(X)
    tree = kernels.kdtree.build(X)
    if d <= TREE_COLUMNS:
        return tree
    queries = _dense_rows(X[:: n // TRIAL_QUERIES], float)
    return tree if kernels.kdtree.visited_share(queries, *tree, power, TRIAL_COUNT) < VISITED_SHARE else None


class Search:
    """Exact. The metric is "precomputed", or what ``distance_table`` takes.

    If it is ``lazy``, the first query builds any tree.
    """

    def __init__(
        self, X: Matrix, metric: Any = 2, keywords: Any = None, tree: bool | None = None, *, lazy: bool = False
    ) -> None:
        self.X = X
        self.metric = metric
        self.keywords = keywords or {}
        self.wants_tree = tree
        self.arguments = (X, metric, keywords, tree)
        if not lazy:
            self.tree = self._planted()

    @cached_property
    def tree(self) -> tuple[Array, Array] | None:
        return self._planted()

    def _planted(self) -> tuple[Array, Array] | None:
        if not isinstance(self.metric, Real) or self.wants_tree is False:
            return None
        if self.wants_tree:
            return kernels.kdtree.build(_dense_rows(self.X))
        return _tree_if_quicker(self.X, float(self.metric))

    def nearest(self, queries: Matrix, count: int) -> tuple[Array, Array]:
        """Distances and row numbers, nearest first."""
        if self.metric in (2, "sqeuclidean"):
            require_measurable(queries, self.X)
        if self.tree is not None:
            distances, found = kernels.kdtree.nearest(_dense_rows(queries, float), *self.tree, self.metric, count)
        elif self.metric == 2:
            squares, found = scan(queries, self.X, count)
            return distances_of(squares, self.X), found
        elif self.metric == "sqeuclidean":
            distances, found = scan(queries.astype(float, copy=False), self.X, count)
        elif self.metric == 1 and not isinstance(self.X, np.ndarray):
            distances, found = kernels.sparse_scan.nearest(csr_array(queries), self.X, count)
        elif isinstance(self.metric, Real) and isinstance(self.X, np.ndarray):
            power = float(self.metric)
            blocks = [kernels.minkowski.nearest(block, self.X, power, count) for block in _dense_blocks(queries)]
            distances, found = _stacked(blocks)
        elif self.metric in SCANNED_METRICS and isinstance(self.X, np.ndarray) and not self.keywords:
            distances, found = _nearest_by_dissimilarity(queries, self.X, self.metric, count)
        else:
            distances, found = np.empty((queries.shape[0], count)), np.empty((queries.shape[0], count), np.intp)

            def measure(rows: slice) -> None:
                distances[rows], found[rows] = self._measure(queries[rows], count)

            with serial_blas():  # its idle threads would spin while ours select
                thread_map(measure, row_blocks(queries.shape[0], self._table_width(queries)))
        if isinstance(self.metric, Real) or self.metric == "sqeuclidean":
            require_representable(distances[:, -1].max(), np.float64)
        if isinstance(self.metric, Real) and self.metric not in USUAL_POWERS:
            tied = distances[:, -1] == 0
            self._require_equal(queries[tied], found[tied, -1])
        return distances, found

    def _scans_within(self, queries: Matrix, radius: float) -> bool:
        """Whether a kernel can answer. It leaves out a row whose square overflows, so the radius's must not."""
        if self.tree is None and not isinstance(self.X, np.ndarray):
            has_kernel = self.metric in (1, 2)
        else:
            has_kernel = self.metric in USUAL_POWERS and (self.tree is not None or isinstance(queries, np.ndarray))
        return has_kernel and radius < LARGEST_RADII[self.X.dtype.itemsize]

    def within(self, queries: Matrix, radius: float) -> Neighbourhoods:
        """The rows within the radius of each query, nearest first."""
        if self._scans_within(queries, radius):
            return self._scan_within(queries, radius)
        if isinstance(self.metric, Real) or self.metric in ("sqeuclidean", *SCANNED_METRICS, *SET_METRICS):
            return within_by_counts(self.nearest, queries, self.X.shape[0], radius)
        parts = []
        for rows in row_blocks(queries.shape[0], self._table_width(queries)):
            owners, found, distances = entries_within(self._table(queries[rows]), radius)
            order = np.lexsort((distances, owners))
            parts.append((rows.start + owners[order], distances[order], found[order]))
        return by_query(parts, queries.shape[0])

    def members(self, queries: Matrix, radius: float) -> tuple[Array, Array]:
        """The row numbers and the starts of ``within``, in any order."""
        if self.tree is not None or not (isinstance(self.X, np.ndarray) and self._scans_within(queries, radius)):
            return self.within(queries, radius)[1:]
        if self.metric == 2:
            require_measurable(queries, self.X)
        return kernels.minkowski.members(_dense_rows(queries), self.X, self.metric, radius)

    def _scan_within(self, queries: Matrix, radius: float) -> Neighbourhoods:
        if self.metric == 2:
            require_measurable(queries, self.X)
        if self.tree is not None:
            return kernels.kdtree.within(_dense_rows(queries, float), *self.tree, self.metric, radius)
        if isinstance(self.X, np.ndarray):
            return kernels.minkowski.within(_dense_rows(queries), self.X, self.metric, radius)
        return kernels.sparse_scan.within(csr_array(queries), self.X, self.metric, radius)

    def _require_equal(self, queries: Matrix, rows: Array) -> None:
        """Refuse a distance of zero between rows that differ: a high power can underflow in ordinary units."""
        if (to_dense(queries) != to_dense(self.X[rows])).any():
            raise UnsupportedError(f"The data's differences underflow at the power p={self.metric}. Scale them up.")

    def _table_width(self, queries: Matrix) -> int:
        """The distances that a table holds for each query."""
        return int(queries.size // queries.shape[0] if self.metric == "precomputed" else self.X.shape[0])

    def _table(self, queries: Matrix) -> Matrix:
        if self.metric != "precomputed":
            return distance_table(queries, self.X, self.metric, self.keywords)
        if queries.min() < 0:
            raise ValueError("Negative values in data: precomputed distances must be at least 0.")
        return queries

    def _measure(self, queries: Matrix, count: int) -> tuple[Array, Array]:
        if self.metric in SET_METRICS:
            return nearest_sets(queries, self.X, count, self.metric)
        return least_entries(self._table(queries), count)

    def graph(self, count: int) -> Matrix:
        """A 1 for each row's ``count`` nearest, of which it is itself one."""
        found = self.nearest(self.X, min(count, self.X.shape[0]))[1]
        graph = edges(found, np.ones(found.shape), len(found))
        graph.sort_indices()
        return graph


class NestedSearch:
    """The answers of an exact search for any count up to ``most``, from one search for that many.

    Where the last neighbour and the next may tie, which is found depends on the count. Those queries are asked again.
    """

    def __init__(self, nearest: Callable[[Array | slice, int], tuple[Array, Array]], X: Matrix, most: int) -> None:
        """``nearest(rows, count)`` searches X for those rows of the queries."""
        self.nearest = nearest
        self.distances, self.found = nearest(slice(None), most)
        # Twice the most that the expansion of a squared distance loses, before direct differences replace it.
        self.rounding = (
            2 * float(np.finfo(X.dtype).eps) * (4 + np.sqrt(X.shape[1])) * (16 if X.dtype == np.float32 else 128)
        )
        self.last: tuple[int, Array, Array] | None = None

    def first(self, count: int) -> tuple[Array, Array]:
        distances, found = self.distances[:, :count], self.found[:, :count]
        if count == self.found.shape[1]:
            return distances, found
        if self.last is None or self.last[0] != count:
            tied = distances[:, -1] >= self.distances[:, count] * (1 - self.rounding)
            if tied.any():
                tied[:FEWEST_SCANNED] = True
                distances, found = distances.copy(), found.copy()
                distances[tied], found[tied] = self.nearest(np.flatnonzero(tied), count)
            self.last = count, distances, found
        return self.last[1:]


def _dense_rows(X: Matrix, dtype: Any = None) -> Array:
    return np.ascontiguousarray(to_dense(X), dtype)


def _dense_blocks(X: Matrix) -> Iterator[Array]:
    """A sparse X is made dense only a part at a time."""
    return (_dense_rows(X[rows]) for rows in ([slice(None)] if isinstance(X, np.ndarray) else row_blocks(*X.shape)))


def _stacked(blocks: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    if len(blocks) == 1:
        return blocks[0]
    distances, found = zip(*blocks, strict=True)
    return np.vstack(distances), np.vstack(found)


def _nearest_by_dissimilarity(queries: Matrix, X: Array, metric: str, count: int) -> tuple[Array, Array]:
    blocks = (_dense_rows(block, float) for block in _dense_blocks(queries))
    X = _dense_rows(X)
    if metric == "correlation":
        X = kernels.dissimilarities.standardised(X)
        blocks = (kernels.dissimilarities.standardised(block) for block in blocks)
    distances, found = _stacked([kernels.dissimilarities.nearest(block, X, metric, count) for block in blocks])
    distances[distances == np.finfo(float).max] = np.inf
    return distances, found


def distances_of(squares: Array, X: Matrix) -> Array:
    require_representable(squares[:, -1].max(), X.dtype)
    return np.asarray(np.sqrt(squares, out=squares))


def edges(found: Array, values: Array, columns: int) -> Matrix:
    return csr_array(
        (values.ravel(), found.ravel(), np.arange(0, found.size + 1, found.shape[1])), (len(found), columns)
    )
