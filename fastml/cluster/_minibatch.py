"""k-means from small random batches."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import Step, iterate
from fastml._base.estimator import fitting
from fastml._base.features import known_features, to_dense
from fastml._base.statistics import column_spread, group_totals, require_representable, weighted_sum
from fastml._base.targets import sample_weights
from fastml._typing import Array, Data, Matrix, Seed
from fastml.cluster._base import CenterClusterer

ROWS_PER_REVIEW = 10  # for each cluster, between looks for starved centres


class MiniBatchKMeans(CenterClusterer):
    """k-means in which each centre is the running mean of the rows that it has won in random batches.

    It trades a little inertia for time on very large data, and learns from a stream with ``partial_fit``.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like of shape (n_clusters, n_features) or callable, default="k-means++"
        The first centres. A callable takes X, n_clusters and ``random_state``.
    max_iter : int, default=100
        The most passes' worth of batches.
    batch_size : int, default=1024
    verbose : int, default=0
        Show a progress bar.
    compute_labels : bool, default=True
        Set ``labels_`` and the exact ``inertia_`` at the end. Otherwise the inertia is estimated from the batches.
    random_state : int or RandomState, optional
    tol : float, default=0.0
        Stop when the centres' squared moves add up to this share of the columns' mean variance; 0 never does.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row that do not lower the smoothed inertia.
    init_size : int, optional
        The rows drawn for each start; by default three batches, and at least three for each cluster.
    n_init : int or "auto", default="auto"
        Starts, of which only the best on a sample is run. "auto" is 3 for "random" or a callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the heaviest one's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    history_ : ndarray of shape (n_steps_,)
        The smoothed inertia per unit of weight after each batch of ``fit``.
    n_iter_ : int
        Passes' worth of batches begun by ``fit``.
    n_steps_ : int
        Batches seen.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(n_clusters=2, init=[[0], [10]])
    >>> model.partial_fit([[0], [10]]).partial_fit([[2], [14]]).cluster_centers_.ravel()
    array([ 1., 12.])
    """

    _rules: ClassVar = CenterClusterer._rules | {
        "batch_size": rules.integer(1),
        "compute_labels": rules.FLAG,
        "tol": rules.NON_NEGATIVE,
        "max_no_improvement": rules.NONE | rules.integer(0),
        "init_size": rules.NONE | rules.integer(1),
        "reassignment_ratio": rules.NON_NEGATIVE,
    }
    _random_starts: ClassVar = 3

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    def _begin(self, X: Matrix, weights: Array | None) -> None:
        """Take the best of the starts, each made from one sample of rows and judged on another."""
        require_representable(column_spread(X, weights).variance, X.dtype)
        random = check_random_state(self.random_state)
        size = max(self.init_size or 3 * self.batch_size, 3 * self.n_clusters)
        present = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)

        def sample() -> tuple[Matrix, Array | None]:
            rows = present if size >= len(present) else present[random.randint(len(present), size=size)]
            return X[rows], None if weights is None else weights[rows]

        starts, (judges, shares) = [self._start(*sample(), random) for _ in range(self._starts())], sample()
        self.cluster_centers_ = min(starts, key=lambda start: weighted_sum(self._costs(judges, start), shares))
        # The running means stay in float64, where a late batch's small share of a step is not rounded away.
        self._means, self._masses = self.cluster_centers_.astype(float), np.zeros(self.n_clusters)
        self._seed, self._unreviewed, self.n_steps_ = int(random.randint(2**31)), 0, 0

    def _learn(self, X: Matrix, weights: Array | None) -> tuple[float, float]:
        """Learn from one batch. Returns its inertia beforehand, and the centres' summed squared moves."""
        centers, before = self._means.astype(X.dtype), self._means
        labels = self._labels(X, centers)
        inertia = weighted_sum(kernels.centers.own_distances(X, centers, labels), weights)
        origin = centers[0] * isinstance(X, np.ndarray)
        totals = group_totals(X, weights, origin, labels, len(centers))
        self._masses = self._masses + totals[:, -2]
        pull = totals[:, :-2] - totals[:, -2:-1] * (before - origin)
        self._means = before + pull / np.where(self._masses > 0, self._masses, 1)[:, None]
        self.n_steps_ += 1
        self._unreviewed += len(labels)
        if self._unreviewed >= ROWS_PER_REVIEW * len(centers):
            self._reassign_starved(X, weights)
        return inertia, float(((self._means - before) ** 2).sum())

    def _reassign_starved(self, X: Matrix, weights: Array | None) -> None:
        self._unreviewed = 0
        starved = np.flatnonzero(self._masses < min(self.reassignment_ratio, 1) * self._masses.max())
        if len(starved):
            present = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
            starved = starved[self._masses[starved].argsort()[: len(present) // 2]]
            rows = np.random.default_rng([self._seed, self.n_steps_]).choice(present, len(starved), replace=False)
            self._means[starved] = to_dense(X[rows])
            self._masses[starved] = np.delete(self._masses, starved).min()  # or they would be starved again at once

    def _finish(self, X: Matrix, weights: Array | None) -> None:
        self.cluster_centers_ = centers = self._means.astype(X.dtype)
        if self.compute_labels:
            self.labels_ = self._labels(X, centers)
            self.inertia_ = weighted_sum(kernels.centers.own_distances(X, centers, self.labels_), weights)

    def _steps(self, X: Matrix, weights: Array | None, size: int) -> Iterator[Step]:
        random, n = np.random.default_rng(self._seed), X.shape[0]
        ends = None if weights is None else weights.cumsum()
        enough = self.tol and self.tol * column_spread(X, weights).variance.mean()
        smoothed, best, waited = np.nan, np.inf, 0
        while True:
            rows = (
                random.integers(n, size=size)
                if ends is None
                else ends.searchsorted((1 - random.random(size)) * ends[-1])
            )
            inertia, shift = self._learn(X[rows], None)
            # The first batch measures only the start.
            share = 1 if self.n_steps_ <= 2 else min(1, 2 * size / (n + 1))
            smoothed = inertia / size if share == 1 else smoothed + share * (inertia / size - smoothed)
            if self.n_steps_ > 1:
                best, waited = (smoothed, 0) if smoothed < best else (best, waited + 1)
            stalled = self.max_no_improvement is not None and waited >= max(1, self.max_no_improvement)
            yield Step(smoothed, stalled or bool(enough and shift <= enough))

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters. Rows are drawn for the batches in proportion to their weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X, weights = self._training_data(X, sample_weight, finite=False)
        n, size = X.shape[0], min(self.batch_size, X.shape[0])
        self._begin(X, weights)
        history = iterate(
            self._steps(X, weights, size),
            max_iter=self.max_iter * n // size,
            label="MiniBatchKMeans",
            verbose=self.verbose,
            cure=None,  # a stochastic fit is given a budget, and using it all is no fault
        )
        self.history_, self.n_iter_ = np.array(history), -(-self.n_steps_ * size // n)
        self._masses *= (n if weights is None else weights.sum()) / n  # in the units that partial_fit adds
        self.inertia_ = float(history[-1] * (n if weights is None else weights.sum()))
        self._finish(X, weights)
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from X as one batch. The first needs at least ``n_clusters`` rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if hasattr(self, "cluster_centers_"):
            X = known_features(self, X)
            weights = sample_weights(sample_weight, X.shape[0])
        else:
            X, weights = self._training_data(X, sample_weight, finite=False)
            self._begin(X, weights)
        self._learn(X, weights)
        self._finish(X, weights)
        return self
