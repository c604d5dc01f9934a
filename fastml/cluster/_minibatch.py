"""k-means from small random batches."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import Step, iterate
from fastml._base.estimator import fitting
from fastml._base.input.features import known_features, to_dense
from fastml._base.input.targets import sample_weights
from fastml._base.patience import Patience
from fastml._base.stats.moments import Spread, column_spread, group_totals, require_representable, weighted_sum
from fastml._solvers.underflow import require_measurable
from fastml._typing import Array, Data, Matrix, Seed
from fastml.cluster._base import CenterClusterer, Random
from fastml.metrics.pairwise import euclidean_distances

ROWS_PER_REVIEW = 10  # for each cluster, between looks for starved centres
SPLIT_GAIN = 0.25  # the share of a cluster's inertia that a second centre in it can be expected to save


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
        The rows drawn for each start; by default three batches, and at least three for each cluster. Distant rows
        are drawn more often and weighted less, so that a small, distant cluster is not missed.
    n_init : int or "auto", default="auto"
        Starts, of which only the best on a sample is run. "auto" is 3 for "random" or a callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the heaviest one's weight moves to a random row, unless its few rows are
        so far from every other centre that the move would raise the inertia.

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

    def _begin(self, X: Matrix, weights: Array | None) -> tuple[Matrix, Array]:
        """Take the best of the starts, each made from a sample of rows. Returns the sample that ranked them."""
        spread = column_spread(X, weights)
        require_representable(spread.variance, X.dtype)
        require_measurable(X, X)
        random = check_random_state(self.random_state)
        size = max(self.init_size or 3 * self.batch_size, 3 * self.n_clusters)
        samples = _samples(X, weights, spread, size, random, even=callable(self.init))  # a callable gets no weights
        starts = [self._start(*next(samples), random) for _ in range(self._starts())]
        validation, shares = next(samples)
        self.cluster_centers_ = min(starts, key=lambda start: weighted_sum(self._costs(validation, start), shares))
        # The running means stay in float64, where a late batch's small share of a step is not rounded away.
        self._means = self.cluster_centers_.astype(float)
        self._masses = np.zeros(self.n_clusters)
        self._seed = int(random.randint(2**31))
        self._unreviewed = 0
        self.n_steps_ = 0
        return validation, shares

    def _absorb(self, X: Matrix, weights: Array | None) -> float:
        """Add the rows to their centres' running means. Returns their inertia beforehand."""
        centers = self._means.astype(X.dtype)
        before = self._means
        labels = self._labels(X, centers)
        inertia = weighted_sum(kernels.centers.own_distances(X, centers, labels), weights)
        origin = centers[0] * isinstance(X, np.ndarray)
        totals = group_totals(X, weights, origin, labels, len(centers))
        self._masses = self._masses + totals[:, -2]
        pull = totals[:, :-2] - totals[:, -2:-1] * (before - origin)
        self._means = before + pull / np.where(self._masses > 0, self._masses, 1)[:, None]
        return inertia

    def _learn(self, X: Matrix, weights: Array | None) -> tuple[float, float]:
        """Learn from one batch. Returns its inertia beforehand, and the centres' summed squared moves."""
        before = self._means
        inertia = self._absorb(X, weights)
        self.n_steps_ += 1
        self._unreviewed += X.shape[0] if weights is None else int(np.count_nonzero(weights))
        if self._unreviewed >= ROWS_PER_REVIEW * len(before):
            self._reassign_starved(X, weights, inertia / (X.shape[0] if weights is None else weights.sum()))
        return inertia, float(((self._means - before) ** 2).sum())

    def _reassign_starved(self, X: Matrix, weights: Array | None, mean_cost: float) -> None:
        self._unreviewed = 0
        starved = np.flatnonzero(self._masses < min(self.reassignment_ratio, 1) * self._masses.max())
        if len(starved):
            gaps = euclidean_distances(self._means[starved], self._means, squared=True)
            gaps[np.arange(len(starved)), starved] = np.inf
            losses = self._masses[starved] * gaps.min(axis=1)  # if its rows went to the next centre
            starved = starved[losses <= SPLIT_GAIN * mean_cost * self._masses.mean()]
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

    def _steps(self, X: Matrix, weights: Array | None, size: int, n: int) -> Iterator[Step]:
        random = np.random.default_rng(self._seed)
        ends = None if weights is None else weights.cumsum()
        enough = self.tol and self.tol * column_spread(X, weights).variance.mean()
        least_gain = None if self.max_no_improvement is None else 0
        patience = Patience(self.max_no_improvement or 1, least_gain, adaptive=False, strict=True)
        smoothed = np.nan  # an exponentially weighted average of the batches' mean inertia
        while True:
            places = random.random(size)
            rows = (places * n).astype(np.intp) if ends is None else ends.searchsorted(places * ends[-1], "right")
            inertia, shift = self._learn(X[rows], None)
            # The first batch measures only the start.
            share = 1 if self.n_steps_ <= 2 else min(1, 2 * size / (n + 1))
            smoothed = inertia / size if share == 1 else smoothed + share * (inertia / size - smoothed)
            if self.n_steps_ > 1:
                patience.count(-smoothed)
            yield Step(smoothed, patience.spent or bool(enough and shift <= enough))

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
        n = X.shape[0] if weights is None else int(np.count_nonzero(weights))
        size = min(self.batch_size, n)
        validation, shares = self._begin(X, weights)
        self._absorb(validation, shares * (size / shares.sum()))  # or a rare cluster would starve before a batch met it
        history = iterate(
            self._steps(X, weights, size, n),
            max_iter=self.max_iter * n // size,
            label="MiniBatchKMeans",
            verbose=self.verbose,
            cure=None,  # a stochastic fit is given a budget, and using it all is no fault
        )
        self.history_ = np.array(history)
        self.n_iter_ = -(-self.n_steps_ * size // n)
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
            X = X.astype(np.result_type(X.dtype, self.cluster_centers_.dtype), copy=False)
            weights = sample_weights(sample_weight, X.shape[0])
        else:
            X, weights = self._training_data(X, sample_weight, finite=False)
            self._begin(X, weights)
        self._learn(X, weights)
        self._finish(X, weights)
        return self


def _samples(
    X: Matrix, weights: Array | None, spread: Spread, size: int, random: Random, *, even: bool
) -> Iterator[tuple[Matrix, Array]]:
    """Weighted rows that stand for X: lightweight coresets (Bachem, Lucic and Krause, 2018).

    Half of the draws go by weight, and half by weight times squared distance from the mean; if ``even``, all by weight.
    """
    weights = np.ones(X.shape[0]) if weights is None else weights
    if np.count_nonzero(weights) <= size:
        present = np.flatnonzero(weights)
        yield from repeat((X[present], weights[present]))
    boosts = np.ones(X.shape[0])
    variance = spread.variance.sum()
    if variance and not even:
        boosts += (
            kernels.centers.own_distances(X, spread.mean[None].astype(X.dtype), np.zeros(len(boosts), np.int32))
            / variance
        )
    ends = np.where(weights > 0, weights * boosts, 0).cumsum()
    while True:
        rows = ends.searchsorted(random.random_sample(size) * ends[-1], "right")
        yield X[rows], 1 / boosts[rows]
