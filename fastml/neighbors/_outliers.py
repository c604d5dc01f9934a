"""Outliers by the density around them."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import warn
from fastml._base.estimator import fitting
from fastml._typing import Array, Data
from fastml.neighbors._base import Neighbors

USUAL_OFFSET = -1.5  # of the original paper
LEAST_REACH = 1e-10  # added to a mean reachability distance, so that equal rows have a finite density
SMALL_UNIT = 1e-3  # where all neighbours are nearer than this, what is added shrinks with them
DUPLICATE_FACTOR = 1e7  # a larger factor comes from neighbours that are all equal


def _judges_new_rows(model: "LocalOutlierFactor") -> bool:
    if not model.novelty:
        raise AttributeError("New rows need novelty=True. For the fitted rows, use fit_predict.")
    return True


def _judges_fitted_rows(model: "LocalOutlierFactor") -> bool:
    if model.novelty:
        raise AttributeError("fit_predict needs novelty=False. With novelty=True, fit and then predict new rows.")
    return True


class LocalOutlierFactor(OutlierMixin, Neighbors):
    """How much denser the rows lie around a row's neighbours than around itself (Breunig and others, 2000).

    The factor is about 1 inside a cluster, whatever the cluster's own density, and larger for an outlier.

    Parameters
    ----------
    n_neighbors : int, default=20
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    leaf_size, metric, p, metric_params, n_jobs
        As for :class:`NearestNeighbors`.
    contamination : "auto" or float, default="auto"
        The share of the fitted rows to call outliers, up to 0.5. With "auto", those whose factor is over 1.5.
    novelty : bool, default=False
        Judge new rows, by ``predict``, ``decision_function`` and ``score_samples``; or else the fitted rows, by
        ``fit_predict``.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
    offset_ : float
        The score below which a row is an outlier.
    n_neighbors_ : int
        At most one less than the rows.
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [20]])
    array([ 1,  1,  1,  1, -1])
    """

    _rules: ClassVar = {name: Neighbors._rules[name] for name in ("metric", "p", "metric_params")} | {
        "n_neighbors": rules.integer(1),
        "algorithm": rules.one_of("auto", "brute", "kd_tree", "ball_tree"),
        "contamination": rules.one_of("auto") | rules.number("a share in (0, 0.5]", lambda value: 0 < value <= 0.5),
        "novelty": rules.FLAG,
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        contamination: str | float = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find each row's factor.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._index(X)
        n = self.n_samples_fit_
        if n < 2:
            raise ValueError("A row needs a neighbour to be compared with; got n_samples=1.")
        if self.n_neighbors > n:
            warn(f"n_neighbors={self.n_neighbors} is more than the {n} rows, so {n - 1} are used.", UserWarning)
        self.n_neighbors_ = min(self.n_neighbors, n - 1)
        distances, found = self._neighbours(None, self.n_neighbors_)
        self._radii = distances[:, -1].astype(float)
        self._least_reach = LEAST_REACH * min(1, float(self._radii.max()) / SMALL_UNIT or 1)
        reaches = self._reaches(distances, found)
        self._densities = 1 / reaches
        self.negative_outlier_factor_ = self._scores(reaches, found).astype(self._rows.dtype, copy=False)
        if isinstance(self.contamination, str):
            self.offset_ = USUAL_OFFSET
        else:
            self.offset_ = float(np.percentile(self.negative_outlier_factor_, 100 * self.contamination))
        if self.negative_outlier_factor_.min() < -DUPLICATE_FACTOR and not self.novelty:
            warn("Duplicate rows make their neighbours look like outliers. Raise n_neighbors.", UserWarning)
        return self

    def _reaches(self, distances: Array, found: Array) -> Array:
        """Each query's mean reachability distance, the reciprocal of its density."""
        radii = self._radii.take(found)
        return np.asarray(
            np.einsum("ij->i", np.maximum(radii, distances, out=radii)) / found.shape[1] + self._least_reach
        )

    def _scores(self, reaches: Array, found: Array) -> Array:
        return np.asarray(np.einsum("ij->i", self._densities.take(found)) / -found.shape[1] * reaches)

    @available_if(_judges_fitted_rows)
    def fit_predict(self, X: Data, y: Data = None) -> Array:
        """Fit, and give 1 for each inlier and -1 for each outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @available_if(_judges_new_rows)
    @rowwise
    def score_samples(self, X: Data) -> Array:
        """Minus each new row's factor.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fitted()
        queries, zero_rows = self._queries(X)
        distances, found = self._nearest(queries, zero_rows, self.n_neighbors_)
        scores = self._scores(self._reaches(distances, found), found)
        return scores.astype(np.result_type(queries.dtype, self._rows.dtype), copy=False)

    @available_if(_judges_new_rows)
    def decision_function(self, X: Data) -> Array:
        """Each new row's score less ``offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        scores: Array = self.score_samples(X)
        return scores - self.offset_

    @available_if(_judges_new_rows)
    def predict(self, X: Data = None) -> Array:
        """1 for each inlier and -1 for each outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), optional
            By default the fitted rows, each judged without itself.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fitted()
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)
