"""k-means by Lloyd's algorithm."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import read_rows
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.estimator import fitting
from fastml._base.input.features import have_direction, require_finite, unit_rows
from fastml._base.input.lazy import is_dask
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.kmeans.chunked_lloyd import ChunkedLloyd, drawn_rows, nearest, parallel_seeds
from fastml._solvers.kmeans.lloyd import Lloyd
from fastml._typing import Array, Data, Matrix, Seed
from fastml.cluster._base import CenterClusterer
from fastml.metrics.pairwise import euclidean_distances


class KMeans(CenterClusterer):
    """k-means clustering: exact Lloyd steps, with bounds that skip the rows that cannot have changed cluster.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like of shape (n_clusters, n_features) or callable, default="k-means++"
        The first centres. A callable takes X, n_clusters and ``random_state``. For rows in chunks, "k-means++" means
        its parallel form, k-means||.
    n_init : int or "auto", default="auto"
        Starts, of which the best is kept. "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int, default=300
        The most steps from each start.
    tol : float, default=1e-4
        Stop when the centres' squared moves add up to this share of the columns' mean variance, provided that they are
        also small beside the clusters themselves. With 0, stop only when no row moves.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, optional
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: both take the same steps, and the shape of X decides how many bounds are kept.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters the rows' directions, with centres of length 1, on a normalised copy of X. Distances and
        inertia are then 1 minus the cosine. A row of zeros has no direction: it is at distance 1 from every centre.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        After a fit on Dask, a lazy array, which a stored model leaves out.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres.
    history_ : ndarray of shape (n_iter_,)
        The inertia after each step.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.cluster import KMeans
    >>> model = KMeans(n_clusters=2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[0.0, 1.0], [10.0, 1.0]], 4.0)
    """

    _rules: ClassVar = CenterClusterer._rules | {
        "tol": rules.NON_NEGATIVE,
        "copy_x": rules.FLAG,
        "algorithm": rules.one_of("lloyd", "elkan"),
        "metric": rules.one_of("euclidean", "cosine"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    @property
    def _is_euclidean(self) -> bool:
        return self.metric == "euclidean"

    def _points(self, X: Matrix) -> Matrix:
        return unit_rows(X) if self.metric == "cosine" else X

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        rows = read_rows(self, X, None, sample_weight, unchunked="A callable init" * callable(self.init))
        cosine = self.metric == "cosine"
        undirected = 0.0
        if cosine:
            undirected, directed = rows.sweep(_direction_weights)
            if not directed:
                raise ValueError("The cosine distance needs a direction, but every row of X is zero.")
            rows = rows.map(_directions)
        if rows.whole is None:
            lloyd: Lloyd = ChunkedLloyd(rows, self.tol, spherical=cosine)
            start = partial(self._chunked_start, rows)
        else:
            self._require_rows(rows.whole.X.shape[0])
            lloyd = Lloyd(rows.whole.X, rows.whole.weights, self.tol, spherical=cosine)
            start = partial(self._start, rows.whole.X, rows.whole.weights)
        self._keep_best(start, lambda centers: lloyd.run(centers, self.max_iter, self.verbose))
        if cosine:  # between unit vectors, 1 - cos is half the squared distance
            self.inertia_ = self.inertia_ / 2 + undirected
            self.history_ = self.history_ / 2 + undirected
        if rows.whole is None:
            self.labels_ = rows.each(partial(_labels, self.cluster_centers_, cosine), self.labels_)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Lazy labels would take the data with them."""
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}

    def _chunked_start(self, rows: Rows, random: np.random.RandomState) -> Array:
        if not isinstance(self.init, str):
            return self._given(self.init).astype(rows.dtype)
        centers = (parallel_seeds if self.init == "k-means++" else drawn_rows)(rows, self.n_clusters, random)
        self._require_rows(len(centers))
        return np.asarray(self._points(centers))

    def _distances(self, X: Matrix, centers: Array) -> Array:
        if self.metric != "cosine":
            return super()._distances(X, centers)
        distances = euclidean_distances(X, centers, squared=True) / 2
        distances[~have_direction(X)] = 1
        return distances

    def _costs(self, X: Matrix, centers: Array) -> Array:
        costs = super()._costs(X, centers)
        return np.where(have_direction(X), costs / 2, 1) if self.metric == "cosine" else costs


def _direction_weights(chunk: Chunk) -> tuple[float, float]:
    """Of the rows of zeros, and of the others."""
    require_finite(chunk.X)
    directed = have_direction(chunk.X)
    return weighted_sum(~directed, chunk.weights), weighted_sum(directed, chunk.weights)


def _directions(chunk: Chunk) -> Chunk:
    directed = have_direction(chunk.X)
    weights = chunk.weights
    if not directed.all():
        weights = directed * (1.0 if weights is None else weights)
    return chunk._replace(X=unit_rows(chunk.X), weights=weights)


def _labels(centers: Array, cosine: bool, X: Matrix) -> Array:
    return nearest(centers, unit_rows(X) if cosine else X)
