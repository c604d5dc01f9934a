"""What the neighbour models share: the metric, the index and the queries."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.input.features import fit_features, have_direction, known_features, unit_rows
from fastml._base.input.sparsity import as_configured
from fastml._solvers.search import Cells, Search, distances_of, edges
from fastml._typing import Array, Data, Matrix, Seed
from fastml.metrics._searching import Searching

MODE = rules.one_of("connectivity", "distance")
SCIPY_METRICS = "braycurtis", "canberra", "correlation", "dice", "hamming", "jaccard", "sqeuclidean"
POWERS: dict[Any, float] = {
    "euclidean": 2,
    "l2": 2,
    "cosine": 2,
    "manhattan": 1,
    "cityblock": 1,
    "l1": 1,
    "chebyshev": np.inf,
}


class Neighbors(Searching):
    _rules: ClassVar = {
        "n_neighbors": rules.NONE | rules.integer(1),
        "algorithm": rules.one_of("auto", "brute", "kd_tree", "ball_tree", "ivf"),
        "metric": rules.one_of("minkowski", "precomputed", *POWERS, *SCIPY_METRICS) | rules.CALLABLE,
        "p": rules.number("a number >= 1", lambda value: value >= 1) | rules.INFINITY,
        "metric_params": rules.NONE | rules.instance("a dict", Mapping),
        "n_cells": rules.NONE | rules.integer(1),
        "n_probes": rules.integer(1),
        "random_state": rules.SEED,
    }
    n_neighbors: int
    algorithm: str
    metric: Any
    metric_params: Mapping[str, Any] | None
    p: float
    n_cells: int | None
    n_probes: int
    random_state: Seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _index(self, X: Data) -> None:
        X = fit_features(self, X)
        keywords = dict(self.metric_params or {})
        metric = keywords.pop("p", self.p) if self.metric == "minkowski" else POWERS.get(self.metric, self.metric)
        if keywords and isinstance(metric, Real):
            raise ValueError(f"metric={self.metric!r} takes no {', '.join(keywords)}. Scale the columns instead.")
        if metric != 2 and self.algorithm == "ivf":
            raise ValueError("algorithm='ivf' takes only the Euclidean and cosine distances.")
        if metric == "precomputed" and (X.shape[0] != X.shape[1] or X.min() < 0):
            raise ValueError(f"Precomputed distances must be square and not negative; got shape {X.shape}.")
        named = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(metric, "minkowski")
        self.effective_metric_ = named if self.metric == "minkowski" else self.metric
        self.effective_metric_params_ = {"p": metric} if self.effective_metric_ == "minkowski" else keywords
        if self.metric == "cosine":
            X = unit_rows(X)
            zero_rows = ~have_direction(X)
            if zero_rows.any():  # a direction of their own puts them at a right angle to any query
                X = _widened(X, zero_rows)
        self.n_samples_fit_ = X.shape[0]
        self._cells = None
        if self.algorithm == "ivf":
            count = min(self.n_cells or round(np.sqrt(X.shape[0])), X.shape[0])
            *self._cells, X = Cells.of(X, count, check_random_state(self.random_state))
        tree = None if self.algorithm == "auto" else self.algorithm.endswith("tree") and isinstance(X, np.ndarray)
        self._search = Search(X, metric, keywords, tree)

    @property
    def _rows(self) -> Matrix:
        return self._search.X

    def _inverted_file(self) -> Cells | None:
        """It is stored as a plain list, and without the rows, which the search holds."""
        return None if self._cells is None else Cells._make([*self._cells, self._rows])

    def _queries(self, X: Data) -> tuple[Matrix, Array | None]:
        """As the index measures them, and which have no direction for a cosine."""
        if X is None:
            check_is_fitted(self)
            cells = self._inverted_file()
            X = self._rows if cells is None else self._rows[cells.numbers.argsort()]
            X = X if X.shape[1] == self.n_features_in_ else X[:, :-1].copy()
        else:
            X = known_features(self, X)
        if self.effective_metric_ != "cosine":
            return X, None
        X = unit_rows(X)
        return _widened(X, np.zeros(X.shape[0])) if self._rows.shape[1] > X.shape[1] else X, ~have_direction(X)

    def _nearest(self, queries: Matrix, zero_rows: Array | None, count: int) -> tuple[Array, Array]:
        if (cells := self._inverted_file()) is None:
            distances, found = self._search.nearest(queries, count)
        else:
            squares, found = cells.scan(queries, count, self.n_probes)
            distances = distances_of(squares, self._rows)
        return distances if zero_rows is None else np.where(zero_rows[:, None], 1, distances**2 / 2), found

    def _neighbours(self, X: Data, count: int | None = None) -> tuple[Array, Array]:
        queries, zero_rows = self._queries(X)
        count = self.n_neighbors if count is None else count
        rules.integer(1).check("n_neighbors", count)
        if count + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {count} and "
                f"n_samples_fit = {self.n_samples_fit_}."
            )
        distances, found = self._nearest(queries, zero_rows, count + (X is None))
        if X is not None:
            return distances, found
        others = found != np.arange(len(found))[:, None]
        others[others.all(axis=1), -1] = False  # its duplicates crowded the row itself out
        return distances[others].reshape(-1, count), found[others].reshape(-1, count)

    def kneighbors(self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Each query's nearest fitted rows, nearest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), optional
            By default the fitted rows, each without itself.
        n_neighbors : int, optional
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            If ``return_distance``.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        distances, found = self._neighbours(X, n_neighbors)
        return (distances, found) if return_distance else found

    def kneighbors_graph(self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Matrix:
        """The neighbours as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As for ``kneighbors``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1, or the distance.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        MODE.check("mode", mode)
        distances, found = self._neighbours(X, n_neighbors)
        values = distances if mode == "distance" else np.ones(found.shape)
        return as_configured(edges(found, values, self.n_samples_fit_))


def _widened(X: Matrix, column: Array) -> Matrix:
    column = column[:, None].astype(X.dtype)
    return np.hstack([X, column]) if isinstance(X, np.ndarray) else sparse.hstack([X, sparse.csr_array(column)], "csr")
