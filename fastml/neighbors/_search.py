"""Neighbour search on its own."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.input.sparsity import as_configured
from fastml._solvers.neighbourhoods import Neighbourhoods, by_query, selected, within_by_counts
from fastml._typing import Array, Data, Matrix, Seed
from fastml.neighbors._base import MODE, Neighbors

RADIUS = rules.NON_NEGATIVE | rules.INFINITY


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
    metric : str, callable or DistanceMetric, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", "sqeuclidean", "seuclidean", "mahalanobis", "cosine",
        "correlation", "hamming", "braycurtis", "canberra" or a function of two rows. The cosine distance is 1 less the
        cosine, and 1 for a row of zeros; a constant row's "correlation" distance is 1. "haversine" is the angle between
        latitudes and longitudes, all in radians. "nan_euclidean" passes over missing values. "jaccard", "dice",
        "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath" and "yule" compare which columns are not zero.
        With "precomputed", X holds distances to the fitted rows; if it is sparse, only those stored are neighbours.
    p : float, default=2
        The power for "minkowski", above 0.
    n_cells : int, optional
        For "ivf"; by default, the square root of the number of rows.
    n_probes : int, default=16
        The cells in which "ivf" looks. More find more of the true neighbours, and it can be changed after the fit.
    random_state : int or RandomState, optional
        For the cells.
    leaf_size, n_jobs
        Have no effect.
    metric_params : dict, optional
        Weights ``w`` for the columns of a Minkowski distance; variances ``V`` for "seuclidean"; a covariance ``V`` or
        its inverse ``VI`` for "mahalanobis"; or keywords for a function. By default, V is that of the fitted rows.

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

    _rules: ClassVar = Neighbors._rules | {"radius": rules.NONE | RADIUS}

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
            Or a fitted search or tree, whose rows are taken.
        y : ignored

        Returns
        -------
        self
        """
        self._index(X)
        return self

    def _within(self, X: Data, radius: Data) -> Neighbourhoods:
        radius = self.radius if radius is None else radius
        queries, zero_rows = self._queries(X)
        if np.ndim(radius):
            distances, found, starts = self._within_each(queries, zero_rows, np.asarray(radius, float).ravel())
        else:
            RADIUS.check("radius", radius)
            distances, found, starts = self._within_one(queries, zero_rows, radius)
        if X is None:
            return selected(distances, found, starts, found != np.arange(len(starts) - 1).repeat(np.diff(starts)))
        return distances, found, starts

    def _within_one(self, queries: Matrix, zero_rows: Array | None, radius: float) -> Neighbourhoods:
        space = self._space
        reach = space.reach(radius)
        if self._cells is None:
            lengths, found, starts = self._search.within(queries, reach)
        else:
            lengths, found, starts = within_by_counts(self._nearest_points, queries, self.n_samples_fit_, reach)
        if not space.moves_rows:
            return lengths, found, starts
        distances = space.distances(lengths)
        if zero_rows is not None:
            distances = np.where(zero_rows.repeat(np.diff(starts)), 1, distances)
        return selected(distances, found, starts, distances <= radius)

    def _within_each(self, queries: Matrix, zero_rows: Array | None, radii: Array) -> Neighbourhoods:
        """Queries whose radii are within a factor of two are searched together."""
        if len(radii) != queries.shape[0] or not (radii >= 0).all():
            raise ValueError(f"radius must be a number >= 0, or one for each of the {queries.shape[0]} queries.")
        octaves = np.frexp(radii.clip(np.finfo(float).tiny, np.finfo(float).max))[1]
        parts = []
        for rows in (np.flatnonzero(octaves == octave) for octave in np.unique(octaves)):
            some_zero = None if zero_rows is None else zero_rows[rows]
            distances, found, starts = self._within_one(queries[rows], some_zero, radii[rows].max())
            owners = rows.repeat(np.diff(starts))
            kept = distances <= radii[owners]
            parts.append((owners[kept], distances[kept], found[kept]))
        return by_query(parts, len(radii))

    def radius_neighbors(
        self, X: Data = None, radius: Data = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The fitted rows within a radius of each query, or on it, nearest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), optional
            By default the fitted rows, each without itself.
        radius : float or array-like of shape (n_queries,), optional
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
        self, X: Data = None, radius: Data = None, mode: str = "connectivity", sort_results: bool = False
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


def _ragged(values: Array, starts: Array) -> Array:
    """An array of each query's array."""
    return np.fromiter([values[start:stop] for start, stop in pairwise(starts.tolist())], object, len(starts) - 1)
