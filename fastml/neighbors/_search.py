"""Neighbour search on its own."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.input.features import row_blocks
from fastml._base.input.sparsity import as_configured
from fastml._typing import Array, Data, Matrix, Seed
from fastml.neighbors._base import MODE, Neighbors

FIRST_COUNT = 32  # neighbours that a search within a radius tries first


class NearestNeighbors(Neighbors):
    """Exact nearest neighbours, with no matrix of queries by rows; or approximate ones, if asked.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
        For ``radius_neighbors``.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "ivf"}, default="auto"
        "ivf" is approximate: it groups a copy of the rows into k-means cells, and looks only in those nearest to a
        query. The others are exact: either "tree" is a k-d tree, "brute" is a scan of all rows, and "auto" takes the
        tree for up to 8 columns, or for up to 15 if a few trial queries pass over most of its leaves.
    metric : str or callable, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "hamming", "jaccard", "dice",
        "correlation", "braycurtis", "canberra" or a function of two rows. The cosine distance is 1 less the cosine, and
        1 for a row of zeros. With "precomputed", X holds distances to the fitted rows.
        "jaccard" and "dice" compare which columns are not zero. A constant row's "correlation" distance is 1.
    p : float, default=2
        The power for "minkowski".
    n_cells : int, optional
        For "ivf"; by default, the square root of the number of rows.
    n_probes : int, default=16
        The cells in which "ivf" looks. More find more of the true neighbours, and it can be changed after the fit.
    random_state : int or RandomState, optional
        For the cells.
    leaf_size, n_jobs
        Have no effect.
    metric_params : dict, optional
        Keywords for a function.

    Attributes
    ----------
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]]).kneighbors([[3, 0]])
    (array([[3., 4.]]), array([[0, 1]]))
    """

    _rules: ClassVar = Neighbors._rules | {"radius": rules.NON_NEGATIVE | rules.INFINITY}

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        n_cells: int | None = None,
        n_probes: int = 16,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.n_cells = n_cells
        self.n_probes = n_probes
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Index the rows. The model refers to X if it needs no copy, so do not change X afterwards.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._index(X)
        return self

    def _within(self, X: Data, radius: float | None) -> tuple[Array, Array, Array]:
        """The distances and row numbers of all queries in turn, and where each query's start."""
        radius = self.radius if radius is None else radius
        self._rules["radius"].check("radius", radius)
        queries, zero_rows = self._queries(X)
        reach = radius if zero_rows is None else np.sqrt(2 * radius) * (1 + 1e-12)  # between rows of length 1
        if self._cells is not None or not self._search.searches_within(queries, reach):
            distances, found, starts = self._within_by_counts(queries, zero_rows, radius)
        else:
            distances, found, starts = self._search.within(queries, reach)
            if zero_rows is not None:
                distances = np.where(zero_rows.repeat(np.diff(starts)), 1, distances**2 / 2)
                distances, found, starts = _select(distances, found, starts, distances <= radius)
        if X is None:
            return _select(distances, found, starts, found != np.arange(len(starts) - 1).repeat(np.diff(starts)))
        return distances, found, starts

    def _within_by_counts(self, queries: Matrix, zero_rows: Array | None, radius: float) -> tuple[Array, Array, Array]:
        """Ask for four times as many neighbours, for the queries whose last is still within the radius."""
        pending = np.arange(queries.shape[0])
        count = FIRST_COUNT
        settled = []
        while len(pending):
            count = min(count, self.n_samples_fit_)
            unsettled = []
            for rows in (pending[block] for block in row_blocks(len(pending), count, values=2**22)):
                lengths, found = self._nearest(queries[rows], None if zero_rows is None else zero_rows[rows], count)
                again = (lengths[:, -1] <= radius) & (count < self.n_samples_fit_)
                kept = (lengths <= radius) & ~again[:, None]
                settled.append((rows.repeat(kept.sum(axis=1)), lengths[kept], found[kept]))
                unsettled.append(rows[again])
            pending = np.concatenate(unsettled)
            count = 4 * count
        owners, distances, found = map(np.concatenate, zip(*settled, strict=True))
        order = owners.argsort(kind="stable")
        return distances[order], found[order], owners[order].searchsorted(np.arange(queries.shape[0] + 1))

    def radius_neighbors(
        self, X: Data = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The fitted rows within a radius of each query, or on it, nearest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), optional
            By default the fitted rows, each without itself.
        radius : float, optional
        return_distance : bool, default=True
        sort_results : bool, default=False
            Has no effect.

        Returns
        -------
        distances : ndarray of n_queries arrays
            If ``return_distance``.
        indices : ndarray of n_queries arrays
        """
        distances, found, starts = self._within(X, radius)
        return (_ragged(distances, starts), _ragged(found, starts)) if return_distance else _ragged(found, starts)

    def radius_neighbors_graph(
        self, X: Data = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Matrix:
        """The rows within a radius, as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results
            As for ``radius_neighbors``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1, or the distance.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        MODE.check("mode", mode)
        distances, found, starts = self._within(X, radius)
        values = distances if mode == "distance" else np.ones(len(found))
        return as_configured(sparse.csr_array((values, found, starts), (len(starts) - 1, self.n_samples_fit_)))


def _select(distances: Array, found: Array, starts: Array, kept: Array) -> tuple[Array, Array, Array]:
    return distances[kept], found[kept], starts - np.flatnonzero(~kept).searchsorted(starts)


def _ragged(values: Array, starts: Array) -> Array:
    """An array of each query's array."""
    return np.fromiter([values[start:stop] for start, stop in pairwise(starts.tolist())], object, len(starts) - 1)
