"""What the clusterers share; for those with centres, the starts, restarts, and the methods of a fitted model."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import warn
from fastml._base.input.features import (
    as_matrix,
    fit_features,
    known_features,
    require_finite,
    row_blocks,
    summed_features,
    to_dense,
)
from fastml._base.input.targets import sample_weights
from fastml._base.models.projection import Projector
from fastml._base.models.scoring import summed
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.kmeans.lloyd import Clustering
from fastml._solvers.kmeans.seeding import borrowed_random, plus_plus
from fastml._types.enums import Formula
from fastml._typing import Array, Data, Matrix, Seed
from fastml.metrics.pairwise import euclidean_distances

Random = np.random.RandomState


class Clusterer(ClusterMixin):
    """One whose fit takes weights."""

    labels_: Array

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Find the clusters, and give each row's.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self.fit(X, sample_weight=sample_weight)
        return self.labels_


class CenterClusterer(Clusterer, Projector):
    _rules: ClassVar = {
        "n_clusters": rules.integer(1),
        "init": rules.one_of("k-means++", "random") | rules.CALLABLE | rules.ARRAY,
        "n_init": rules.one_of("auto") | rules.integer(1),
        "max_iter": rules.integer(1),
        "verbose": rules.VERBOSE,
        "random_state": rules.SEED,
    }
    _seeding_cost: ClassVar = Formula.SQUARED_DISTANCE
    _random_starts: ClassVar = 10
    n_clusters: int
    init: Any
    n_init: int | str
    random_state: Seed
    cluster_centers_: Array

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @property
    def _is_euclidean(self) -> bool:
        return True

    def _points(self, X: Matrix) -> Matrix:
        """The rows as the model measures them."""
        return X

    def _training_data(self, X: Data, sample_weight: Data, *, finite: bool = True) -> tuple[Matrix, Array | None]:
        X = self._points(fit_features(self, X, finite=finite))
        self._require_rows(X.shape[0])
        return X, sample_weights(sample_weight, X.shape[0])

    def _require_rows(self, n: int) -> None:
        if n < self.n_clusters:
            raise ValueError(f"n_samples={n} should be >= n_clusters={self.n_clusters}.")

    def _given(self, init: Data) -> Array:
        centers = to_dense(self._points(as_matrix(init, "init")))
        shape = (self.n_clusters, self.n_features_in_)
        if centers.shape != shape:
            raise ValueError(f"init must have shape {shape}; got {centers.shape}.")
        return centers

    def _start(self, X: Matrix, weights: Array | None, random: Random) -> Array:
        if not isinstance(self.init, str):
            given = self.init(X, self.n_clusters, random_state=random) if callable(self.init) else self.init
            return self._given(given).astype(X.dtype)
        if self.init == "k-means++":
            return to_dense(X[plus_plus(X, weights, self.n_clusters, random, self._seeding_cost)])
        shares = np.ones(X.shape[0]) if weights is None else weights
        too_few = bool(np.count_nonzero(shares) < self.n_clusters)
        return to_dense(X[random.choice(len(shares), self.n_clusters, replace=too_few, p=shares / shares.sum())])

    def _starts(self) -> int:
        if not (isinstance(self.init, str) or callable(self.init)):
            return 1
        if isinstance(self.n_init, str):
            return 1 if self.init == "k-means++" else self._random_starts
        return self.n_init

    def _keep_best(self, start: Callable[[Random], Array], improve: Callable[[Array], Clustering]) -> None:
        # A callable init may keep the generator that it is given.
        seed = check_random_state(self.random_state) if callable(self.init) else self.random_state
        with borrowed_random(seed) as random:
            best = improve(start(random))
            for _ in range(self._starts() - 1):
                found = improve(start(random))
                if found.cost < best.cost * (1 - 1e-9):  # rounding alone must not choose between equal answers
                    best = found
        self.cluster_centers_ = best.centers
        self.labels_ = best.labels
        self.inertia_ = best.cost
        self.history_ = np.array(best.history)
        self.n_iter_ = len(best.history)
        if (occupied := np.count_nonzero(best.masses)) < self.n_clusters:
            warn(
                f"Only {occupied} of n_clusters={self.n_clusters} clusters have rows: X may have too few distinct "
                "rows. Lower n_clusters."
            )

    def _against_centers(self, measure: Callable[[Matrix, Array], Array], X: Data) -> Array:
        """In float64 unless X and the centres are both float32. A float32 X is widened a block at a time."""
        X = known_features(self, X)
        centers = np.asarray(self.cluster_centers_)
        if X.dtype == np.float64 or centers.dtype == np.float32:
            return measure(self._points(X), np.ascontiguousarray(centers, X.dtype))
        centers = np.ascontiguousarray(centers, float)
        blocks = row_blocks(X.shape[0], X.size // X.shape[0])
        return np.concatenate([measure(self._points(X[rows].astype(float)), centers) for rows in blocks])

    def _labels(self, X: Matrix, centers: Array) -> Array:
        return kernels.assignment.nearest(X, centers)

    def _csr_labels(self, X: Matrix) -> Array:
        """Sorting the entries that text vectorisers give takes longer than labelling, and only near ties need it."""
        require_finite(X)
        centers = np.ascontiguousarray(self.cluster_centers_)
        labels = kernels.assignment.nearest(X, centers, True)
        if len(tied := np.flatnonzero(labels < 0)):
            labels[tied] = self._labels(as_matrix(X[tied]), centers)
        return labels

    def _distances(self, X: Matrix, centers: Array) -> Array:
        return euclidean_distances(X, centers)

    def _costs(self, X: Matrix, centers: Array) -> Array:
        return kernels.centers.own_distances(X, centers, self._labels(X, centers))

    @rowwise
    def predict(self, X: Data) -> Array:
        """The index of each row's nearest centre.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if issparse(X) and X.format == "csr" and self._is_euclidean:
            check_is_fitted(self)
            if X.dtype.kind == "f" and X.dtype == np.asarray(self.cluster_centers_).dtype:
                return self._csr_labels(summed_features(self, X))
        return self._against_centers(self._labels, X)

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Find the centres, and give each row's distance to each.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        self.fit(X, sample_weight=sample_weight)
        return self.transform(X)

    @rowwise
    def transform(self, X: Data) -> Array:
        """Each row's distance to each centre.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        return self._against_centers(self._distances, X)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the inertia of X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        return float(summed(self._score, X, None, sample_weight))

    def _score(self, X: Data, y: None, sample_weight: Data) -> float:
        costs = self._against_centers(self._costs, X)
        return -weighted_sum(costs, sample_weights(sample_weight, len(costs)))
