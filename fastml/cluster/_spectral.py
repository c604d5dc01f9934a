"""Spectral clustering."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.linalg import qr
from scipy.spatial.distance import squareform
from sklearn.base import ClusterMixin

from fastml._base import rules
from fastml._base.driver import warn
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import fit_features, unit_rows
from fastml._base.memory import require_memory
from fastml._base.stats.gaussians import members
from fastml._solvers.dissimilarity import least_entries
from fastml._solvers.search import Search, edges
from fastml._solvers.spectral.graph import distinct_rows, neighbour_graph
from fastml._solvers.spectral.laplacian import spectral_embedding
from fastml._typing import Array, Data, Matrix, Seed
from fastml.cluster._kmeans import KMeans
from fastml.metrics._named import KERNELS, named_kernel
from fastml.metrics.pairwise import euclidean_distances

GIVEN = ("precomputed", "precomputed_nearest_neighbors")
MOST_ROTATIONS = 100  # of the discretisation, which stops sooner if the labels repeat
JOINING_ROWS = 2000  # between which the distances of connected components are measured


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters of any shape: group the rows by the smoothest functions on a graph of their similarities.

    Parameters
    ----------
    n_clusters : int, default=8
    n_components : int, optional
        The functions to use; by default, ``n_clusters``.
    affinity : str or callable, optional
        By default, a sparse graph of the distinct rows' neighbours, whose edges are weaker where the rows lie thinly.
        It suits many rows in any unit, and any surplus pieces are joined by their nearness. "nearest_neighbors" joins
        each row to its nearest with equal weights. "rbf", which ``gamma`` implies, "poly", "sigmoid", "linear",
        "cosine", "laplacian", "chi2" or a function of two rows makes a dense matrix.
        With "precomputed", X is the similarities; with "precomputed_nearest_neighbors", distances.
    n_neighbors : int, default=10
        Counting the row itself.
    gamma : float, optional
        For a kernel; by default, 1.
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, optional
        Keywords for a callable.
    assign_labels : {"kmeans", "cluster_qr", "discretize"}, default="kmeans"
        How the functions' values become labels: by k-means, or by rotating them towards indicators, once or until the
        labels settle.
    n_init : int, default=10
        Starts for k-means.
    random_state : int or RandomState, optional
    verbose : bool, default=False
    eigen_solver, eigen_tol, n_jobs
        Have no effect: the graph's shape chooses between Lanczos iterations and a sparse factorisation.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    affinity_matrix_ : {ndarray, sparse matrix} of shape (n_samples, n_samples)
        For the default graph, of the distinct rows in the order in which they first appear.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastml.cluster import SpectralClustering
    >>> X, ring = make_circles(500, factor=0.5, noise=0.04, random_state=0)
    >>> len(set(zip(SpectralClustering(2, random_state=0).fit_predict(X), ring)))
    2
    """

    _rules: ClassVar = {
        "n_clusters": rules.integer(1),
        "n_components": rules.NONE | rules.integer(1),
        "random_state": rules.SEED,
        "n_init": rules.integer(1),
        "gamma": rules.NONE | rules.NON_NEGATIVE,
        "affinity": rules.NONE | rules.one_of("nearest_neighbors", *KERNELS, *GIVEN) | rules.CALLABLE,
        "n_neighbors": rules.integer(1),
        "assign_labels": rules.one_of("kmeans", "cluster_qr", "discretize"),
        "kernel_params": rules.NONE | rules.instance("a dict", Mapping),
        "verbose": rules.VERBOSE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: float | None = None,
        affinity: str | Callable[..., float] | None = None,
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity in GIVEN
        return tags

    def _similarities(self, X: Matrix) -> Matrix:
        n = X.shape[0]
        affinity = self.affinity or "rbf"
        if affinity in GIVEN and n != X.shape[1]:
            raise ValueError(f"With affinity={affinity!r}, X must be square; got shape {X.shape}.")
        if affinity == "nearest_neighbors":
            W = Search(X).graph(self.n_neighbors)
        elif affinity == "precomputed_nearest_neighbors":
            found = least_entries(X, min(self.n_neighbors, n))[1]
            W = edges(found, np.ones(found.shape), n)
        elif affinity == "precomputed":
            W = X
        else:
            require_memory(24.0 * n * n, f"A dense graph of {n:,} rows", "Use affinity='nearest_neighbors'.")
            gamma = 1 if self.gamma is None else self.gamma
            X = X.astype(float, copy=False)  # in float32 the weak edges would underflow
            return named_kernel(X, X, affinity, gamma, self.degree, self.coef0, self.kernel_params)
        return (W + W.T) / 2

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = fit_features(self, X)
        count = self.n_components or self.n_clusters
        if X.shape[0] < max(2, count, self.n_clusters):
            raise ValueError(f"n_samples={X.shape[0]} should be at least 2, n_clusters and n_components.")
        automatic = self.affinity is None and self.gamma is None
        copies = np.arange(X.shape[0])
        if automatic:
            X, copies = distinct_rows(X)  # a row's copies would be all its neighbours
            W = neighbour_graph(X, np.bincount(copies), self.n_neighbors).weights
            count = min(count, X.shape[0])
        else:
            W = self._similarities(X)
        self.affinity_matrix_ = W
        if automatic and X.shape[0] <= self.n_clusters:
            if X.shape[0] < self.n_clusters:
                warn(f"X has only {X.shape[0]} distinct rows, for n_clusters={self.n_clusters}. Lower n_clusters.")
            self.labels_ = copies.astype(np.int32)
            return self
        if W.min() < 0:
            raise rules.UnsupportedError(
                "Negative values in data: similarities must be at least 0. Use another affinity."
            )
        embedding, pieces = spectral_embedding(W, count)
        if automatic and self.n_clusters <= pieces.max() < JOINING_ROWS:
            self.labels_ = _joined_components(X, pieces, self.n_clusters)[copies]
            return self
        if pieces.max() >= max(count, self.n_clusters):
            warn(
                f"The graph falls into {pieces.max() + 1} separate pieces, so how they are joined into "
                f"{self.n_clusters} clusters is arbitrary. Raise n_neighbors, or lower gamma.",
                UserWarning,
            )
        embedding = embedding[copies]
        if self.assign_labels == "kmeans":
            settings: Any = {"n_init": self.n_init, "random_state": self.random_state, "verbose": self.verbose}
            self.labels_ = KMeans(self.n_clusters, **settings).fit(embedding).labels_
        else:
            self.labels_ = _rotated_labels(embedding, MOST_ROTATIONS if self.assign_labels == "discretize" else 0)
        return self


def _joined_components(X: Matrix, pieces: Array, count: int) -> Array:
    """Single linkage of the connected components into ``count``, measuring between a few rows of each."""
    some = [rows[:: -(-len(rows) * (pieces.max() + 1) // JOINING_ROWS)] for rows in members(pieces, pieces.max() + 1)]
    gaps = euclidean_distances(X[np.concatenate(some)])
    starts = np.cumsum([0, *map(len, some[:-1])])
    gaps = np.minimum.reduceat(np.minimum.reduceat(gaps, starts, axis=0), starts, axis=1)
    return np.asarray(cut_tree(linkage(squareform(gaps, checks=False), "single"), count)[pieces, 0], np.int32)


def _rotated_labels(embedding: Array, rotations: int) -> Array:
    """Align the axes with rows that pivoted QR picks (Damle, Minden and Ying), then with the labels (Yu and Shi)."""

    def align(targets: Array) -> Array:
        left, _, right = np.linalg.svd(targets)
        return np.asarray(embedding @ (left @ right).T)

    count = embedding.shape[1]
    labels = abs(align(embedding[qr(embedding.T, mode="r", pivoting=True)[1][:count]])).argmax(axis=1)
    directions = unit_rows(embedding)
    for _ in range(rotations):
        indicators = sparse.csr_array(edges(labels[:, None], np.ones(len(labels)), count))
        before = labels
        labels = align(indicators.T @ directions).argmax(axis=1)
        if (before == labels).all():
            break
    return np.asarray(labels)
