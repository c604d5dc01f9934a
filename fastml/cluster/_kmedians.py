"""k-medians: clustering by Manhattan distance."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step, iterate
from fastml._base.estimator import fitting
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.kmeans.lloyd import Clustering, farthest_rows
from fastml._types.enums import Formula
from fastml._typing import Array, Data, Matrix, Seed
from fastml.cluster._base import CenterClusterer


class KMedians(CenterClusterer):
    """Clustering that minimises the sum of Manhattan distances. Centres are medians, so outliers do not drag them.

    X must be dense.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like of shape (n_clusters, n_features) or callable, default="k-means++"
        The first centres. A callable takes X, n_clusters and ``random_state``.
        Here "k-means++" draws rows by their distance, not by its square.
    n_init : int or "auto", default="auto"
        Starts, of which the best is kept. "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int, default=300
        The most steps from each start. A fit stops when no row moves.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, optional

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the rows' Manhattan distances to their centres.
    history_ : ndarray of shape (n_iter_,)
        The inertia after each step.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.cluster import KMedians
    >>> KMedians(n_clusters=2, init=[[0], [20]]).fit([[0], [1], [2], [20], [21], [90]]).cluster_centers_.ravel()
    array([ 1., 21.])
    """

    _seeding_cost: ClassVar = Formula.DISTANCE

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _points(self, X: Matrix) -> Matrix:
        if not isinstance(X, np.ndarray):
            raise TypeError("KMedians does not support sparse input, whose medians are mostly zero. Use .toarray().")
        return X

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X, weights = self._training_data(X, sample_weight)
        self._keep_best(
            partial(self._start, X, weights),
            lambda start: self._improve(X, np.ones(len(X)) if weights is None else weights, start),
        )
        return self

    def _improve(self, X: Array, weights: Array, centers: Array) -> Clustering:
        labels, distances = kernels.medians.nearest_manhattan(X, centers)

        def steps() -> Iterator[Step]:
            while True:
                kernels.medians.cluster_medians(X, weights, labels, centers)
                empty = np.flatnonzero(np.bincount(labels, weights, len(centers)) == 0)
                if len(empty):
                    rows = farthest_rows(X, self._costs(X, centers) * (weights > 0), len(empty))
                    centers[empty[: len(rows)]] = rows
                previous = labels.copy()
                labels[:], distances[:] = kernels.medians.nearest_manhattan(X, centers)
                yield Step(weighted_sum(distances, weights), not weights[labels != previous].any())

        history = iterate(
            steps(), max_iter=self.max_iter, label="KMedians", verbose=self.verbose, cure="Raise max_iter."
        )
        return Clustering(centers, labels, history[-1], history, np.bincount(labels, weights))

    @property
    def _is_euclidean(self) -> bool:
        return False

    def _labels(self, X: Matrix, centers: Array) -> Array:
        return kernels.medians.nearest_manhattan(X, centers)[0]

    def _costs(self, X: Matrix, centers: Array) -> Array:
        return kernels.medians.nearest_manhattan(X, centers)[1]

    def _distances(self, X: Matrix, centers: Array) -> Array:
        table = np.empty((len(X), len(centers)), X.dtype)
        kernels.medians.nearest_manhattan(X, centers, table)
        return table
