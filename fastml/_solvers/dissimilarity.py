"""Tables of distances, for the metrics that no kernel scans."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from fastml._backend import kernels
from fastml._base.input.features import row_blocks, to_dense
from fastml._typing import Array, Matrix

SET_METRICS = ("dice", "jaccard")  # of which columns are not zero
BOOLEAN_METRICS = (*SET_METRICS, "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
# Where SciPy divides 0 by 0: two rows of zeros are equal, and a constant row is correlated with nothing.
UNDEFINED = {"braycurtis": 0, "correlation": 1, "sokalsneath": 0, "yule": 0}
UNRELATED = float(np.finfo(np.float32).max)  # rows with no column in common are last, but a vote can still weigh them
CACHED_VALUES = 2**15  # of a block of rows, which stays in the cache for all queries
TRUSTED_SHARE = 1 / 128  # of |x|^2 + |y|^2: a smaller squared distance has lost over 7 bits in the expansion


def distance_table(queries: Matrix, X: Matrix, metric: Any, keywords: Mapping[str, Any]) -> Array:
    """The metric is a Minkowski power, a name, a function of two rows, or a ``DistanceMetric``."""
    if isinstance(metric, Real):
        metric, keywords = "minkowski", {"p": metric}
    queries = _points(queries, metric)
    blocks = (_points(X[rows], metric) for rows in row_blocks(X.shape[0], X.shape[1], CACHED_VALUES))
    if isinstance(metric, DistanceMetric):
        tables = [metric.pairwise(queries, block) for block in blocks]
    elif metric == "nan_euclidean":
        tables = [_nan_euclidean(queries, block, **keywords) for block in blocks]
    else:
        name = "rogerstanimoto" if metric == "sokalmichener" else metric  # one formula, of which SciPy keeps one name
        tables = [cdist(queries, block, name, **keywords) for block in blocks]
    distances = np.asarray(_side_by_side(tables), float)
    if metric in UNDEFINED:
        distances[np.isnan(distances)] = UNDEFINED[metric]
    elif not isinstance(metric, str) and np.isnan(distances).any():
        raise ValueError("metric gave NaN for a pair of rows.")
    return distances


def _nan_euclidean(queries: Array, X: Array, *, squared: bool = False, missing_values: float = np.nan) -> Array:
    """Over the columns that both rows have, scaled up to all columns (Dixon, 1979)."""
    asked, held = (~np.isnan(rows) & (rows != missing_values) for rows in (queries, X))
    origin = X.sum(axis=0, where=held, dtype=float) / held.sum(axis=0).clip(1)
    Q, Z = np.where(asked, queries - origin, 0), np.where(held, X - origin, 0)
    norms = Q**2 @ held.T + asked @ Z.T**2
    squares = norms - 2 * Q @ Z.T
    doubtful = np.argwhere(squares < TRUSTED_SHARE * norms)
    for block in row_blocks(len(doubtful), X.shape[1]):
        i, j = doubtful[block].T
        squares[i, j] = np.sum(np.subtract(queries[i], X[j], dtype=float) ** 2, axis=1, where=asked[i] & held[j])
    shared = asked.astype(float) @ held.T
    squares *= X.shape[1] / shared.clip(1)
    return np.where(shared > 0, squares if squared else np.sqrt(squares), UNRELATED)


def _points(X: Matrix, metric: Any) -> Array:
    """The rows as the metric must have them."""
    rows = to_dense(X)
    if metric == "correlation":  # exactly, to a size whose squares stay in range
        return np.asarray(np.ldexp(rows, -np.frexp(abs(rows).max(axis=1, keepdims=True))[1]))
    if metric in SET_METRICS:  # an empty set gets a member that only others like it share
        members = rows != 0
        return np.asarray(np.column_stack([members, ~members.any(axis=1)]), float)
    return rows != 0 if metric in BOOLEAN_METRICS else rows


def nearest_sets(queries: Matrix, X: Matrix, count: int, metric: str) -> tuple[Array, Array]:
    """Through rows of 0 and 1, whose products count the columns that they share.

    Both metrics rise as shared / (size + size) falls, so only the nearest rows' distances are worked out.
    """
    queries = _points(queries, metric)
    own = queries.sum(axis=1)
    tables, sizes = [], []
    for rows in row_blocks(X.shape[0], X.shape[1], CACHED_VALUES):
        block = _points(X[rows], metric)
        sizes.append(block.sum(axis=1))
        tables.append(queries @ block.T)
        tables[-1] /= np.subtract.outer(-own, sizes[-1])
    negated, found = least_entries(_side_by_side(tables), count)
    both = own[:, None] + np.concatenate(sizes)[found]
    shared = np.rint(-negated * both)
    return (both - 2 * shared) / (both if metric == "dice" else both - shared), found


def _side_by_side(tables: list[Array]) -> Array:
    return tables[0] if len(tables) == 1 else np.hstack(tables)


def least_entries(distances: Matrix, count: int) -> tuple[Array, Array]:
    """Each row's ``count`` least entries, in order, and their columns. Entries not stored count as infinite."""
    if isinstance(distances, np.ndarray):
        found = kernels.selection.least_columns(np.ascontiguousarray(distances), count)
        return np.take_along_axis(distances, found, 1), found
    sizes = np.diff(distances.indptr)
    if sizes.min() < count:
        raise ValueError(f"A row of the sparse distances has {sizes.min()} entries, fewer than {count} neighbours.")
    order = np.lexsort((distances.data, np.arange(len(sizes)).repeat(sizes)))
    entries = order[distances.indptr[:-1, None] + np.arange(count)]
    return distances.data[entries], distances.indices[entries]
