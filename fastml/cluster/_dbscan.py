"""Density-based clustering."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import fit_features, have_direction, row_blocks, with_column
from fastml._base.input.targets import per_row, require_weight
from fastml._solvers.neighbourhoods import entries_within
from fastml._solvers.search import LARGEST_RADII, TRIAL_COLUMNS, Search
from fastml._solvers.spaces import METRIC_RULES, Space
from fastml._solvers.underflow import require_measurable
from fastml._typing import Array, Data, Matrix
from fastml.cluster._base import Clusterer

TILE_QUERIES, TILE_ROWS = 1024, 1024  # whose pairs are listed at once: some 50 MB, if all are neighbours
KEPT_PAIRS = 32  # for each row, of those that wait for a row to prove core; with more, the rows are scanned again


class DBSCAN(Clusterer, Estimator):
    """Clusters of any shape and number, as regions where the rows lie densely; the other rows are noise.

    A core row has a weight of at least ``min_samples`` within ``eps``. Core rows within ``eps`` of each other are in
    one cluster, and any other row joins the first cluster that has a core row so near. No neighbourhood is kept whole,
    so memory grows with the rows alone, however dense a cluster is.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, in the units of X.
    min_samples : int, default=5
        Counting the row itself.
    metric : str, callable or DistanceMetric, default="euclidean"
        As for :class:`~fastml.neighbors.NearestNeighbors`; it must be symmetric. With "precomputed", X holds the
        distances, and if it is sparse only its stored entries can be neighbours.
    metric_params : dict, optional
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Either "tree" is a k-d tree, which "auto" takes for up to 15 columns; "brute" measures each pair once.
    p : float, optional
        The power for "minkowski"; by default, 2.
    leaf_size, n_jobs
        Have no effect.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered in the order of their first core rows. Noise is -1.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : {ndarray, sparse matrix} of shape (n_core_samples, n_features)
        A copy of the core rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.cluster import DBSCAN
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [2], [7], [8], [30]])
    array([ 0,  0,  0,  1,  1, -1])
    """

    _rules: ClassVar = METRIC_RULES | {
        "eps": rules.POSITIVE | rules.INFINITY,
        "min_samples": rules.integer(1),
        "algorithm": rules.one_of("auto", "brute", "kd_tree", "ball_tree"),
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            What each row counts for in a neighbourhood. A negative weight counts against its neighbours being core. A
            row without weight can still be core, and join two clusters.

        Returns
        -------
        self
        """
        X = fit_features(self, X)
        weights = per_row(sample_weight, X.shape[0], "sample_weight")
        if weights is None:
            weights = np.ones(X.shape[0])
        require_weight(bool(weights.any()))
        space = Space.of(X, self.metric, self.p, self.metric_params)
        if self.metric == "precomputed":
            core, leaders = _from_distances(X, weights, self.eps, self.min_samples)
        else:
            core, leaders = self._from_rows(X, weights, space)
        ranks = (leaders == np.arange(len(leaders))).cumsum() - 1
        self.labels_ = np.where(leaders < 0, -1, ranks[leaders])
        self.core_sample_indices_ = np.flatnonzero(core)
        self.components_ = X[self.core_sample_indices_]
        return self

    def _from_rows(self, X: Matrix, weights: Array, space: Space) -> tuple[Array, Array]:
        """Which rows are core, and the first core row of each row's cluster."""
        points = space.points(X)
        if space.name == "cosine" and (zero_rows := ~have_direction(X)).any():
            # They are at a right angle to every row, each other too. Within a lesser radius, each is put far from all.
            points = with_column(points, zero_rows * (1 if self.eps >= 1 else 2 * zero_rows.cumsum()))
        radius = space.reach(self.eps)
        metric, keywords = space.measure
        narrow = points.shape[1] <= TRIAL_COLUMNS
        wants_tree = narrow if self.algorithm == "auto" else self.algorithm != "brute"
        if wants_tree and isinstance(metric, Real) and isinstance(points, np.ndarray) and radius < LARGEST_RADII[8]:
            require_measurable(points, points)
            tree = kernels.kdtree.build(points)
            return kernels.density.tree_leaders(*tree, weights, float(metric), radius, self.min_samples)

        def neighbours() -> Iterator[tuple[Array, Array, int, int]]:
            for top in range(0, len(weights), TILE_QUERIES):
                queries = points[top : top + TILE_QUERIES]
                for left in range(0, top + queries.shape[0], TILE_ROWS):
                    rows = points[left : min(left + TILE_ROWS, top + TILE_QUERIES)]
                    found, starts = Search(rows, metric, keywords, tree=False).members(queries, radius)
                    yield starts, found, top, left

        return _from_tiles(neighbours, weights, self.min_samples)


def _from_distances(X: Matrix, weights: Array, radius: float, least: float) -> tuple[Array, Array]:
    """A row is its own neighbour, unless X stores a greater distance for it."""
    n = len(weights)
    masses = weights * (X.diagonal() <= radius)
    sizes, lists = [], []
    for rows in row_blocks(n, X.size // n):
        owners, found, _ = entries_within(X[rows], radius)
        count = len(masses[rows])
        masses[rows] += np.bincount(owners, weights[found] * (found != rows.start + owners), count)
        sizes.append(np.bincount(owners, minlength=count))
        lists.append(found)
    core = masses >= least
    return core, kernels.density.graph_leaders(
        np.append(0, np.concatenate(sizes).cumsum()), np.concatenate(lists), core
    )


def _from_tiles(
    neighbours: Callable[[], Iterator[tuple[Array, Array, int, int]]], weights: Array, least: float
) -> tuple[Array, Array]:
    """From lists that hold each pair of neighbours, a tile at a time.

    Without negative weights a row that is core stays so. A pair of such rows is joined and dropped, and few are left.
    """
    n = len(weights)
    masses = weights.copy()
    leaders = np.arange(n)
    enough = least if weights.min() >= 0 else np.inf
    waiting, count = [], 0
    for tile in neighbours():
        pairs = kernels.density.weigh_pairs(*tile, weights, masses)
        pairs = kernels.density.join_pairs(pairs, masses >= enough, leaders)
        count += len(pairs)
        if count <= KEPT_PAIRS * n:
            waiting.append(pairs)
    core = masses >= least

    def left_over() -> Iterator[Array]:
        if count <= KEPT_PAIRS * n:
            return iter([np.concatenate(waiting)])
        return (kernels.density.weigh_pairs(*tile, weights, np.zeros(n)) for tile in neighbours())

    for pairs in left_over():
        kernels.density.join_pairs(pairs, core, leaders)
    leaders[~core] = n
    for pairs in left_over() if not core.all() else []:
        for row, other in (pairs.T, pairs.T[::-1]):
            border = core[other] & ~core[row]
            np.minimum.at(leaders, row[border], leaders[other[border]])
    return core, np.where(leaders < n, leaders, -1)
