"""What the neighbour models share: the metric, the index and the queries."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.input.features import fit_features, have_direction, known_features, with_column
from fastml._base.input.sparsity import as_configured
from fastml._solvers.neighbourhoods import selected
from fastml._solvers.search import Cells, Search, distances_of, edges
from fastml._solvers.spaces import METRIC_RULES, Space
from fastml._typing import Array, Data, Matrix, Seed
from fastml.metrics._searching import Searching

MODE = rules.one_of("connectivity", "distance")


class Neighbors(Searching):
    _rules: ClassVar = METRIC_RULES | {
        "n_neighbors": rules.NONE | rules.integer(1),
        "algorithm": rules.one_of("auto", "brute", "kd_tree", "ball_tree", "ivf"),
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
    _axes: tuple[Array, Array] | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _from_format_1(self, state: dict[str, Any]) -> None:
        if "_search" in state:
            state["_axes"] = None

    @property
    def _space(self) -> Space:
        return Space(self.effective_metric_, self.effective_metric_params_, self._axes)

    def _index(self, X: Data) -> None:
        if isinstance(X, Neighbors):
            self._index_again(X)
            return
        if hasattr(X, "kneighbors"):
            raise rules.UnsupportedError(f"The rows of {type(X)} cannot be read. Fit on the rows themselves.")
        gaps = self.metric == "nan_euclidean"
        X = fit_features(self, np.asarray(X.data) if isinstance(X, BallTree | KDTree) else X, finite=not gaps)
        if gaps:
            _refuse_infinity(X)
        space = Space.of(X, self.metric, self.p, self.metric_params)
        self.effective_metric_, self.effective_metric_params_, self._axes = space
        X = space.points(X)
        if self.metric == "cosine":
            zero_rows = ~have_direction(X)
            if zero_rows.any():  # a direction of their own puts them at a right angle to any query
                X = with_column(X, zero_rows)
        self._index_points(X)

    def _index_again(self, other: "Neighbors") -> None:
        """The rows of a fitted search. If its metric has mapped them, they serve only that metric."""
        points = other._fitted_points()
        space = other._space
        columns = {name: vars(other)[name] for name in vars(other).keys() & {"n_features_in_", "feature_names_in_"}}
        if not space.moves_rows:
            self._index(points)
        elif _metric_of(self) == _metric_of(other):
            self._forget()
            self.effective_metric_, self.effective_metric_params_, self._axes = space
            self._index_points(points)
        else:
            raise rules.UnsupportedError(
                f"A search with metric={other.metric!r} keeps its rows only as that metric sees them. Give the same "
                "metric and metric_params, or fit on the rows themselves."
            )
        self.__dict__.update(columns)

    def _index_points(self, X: Matrix) -> None:
        metric, keywords = self._space.measure
        if metric != 2 and self.algorithm == "ivf":
            raise ValueError("algorithm='ivf' takes only the Euclidean and cosine distances.")
        self.n_samples_fit_ = X.shape[0]
        self._cells = None
        if self.algorithm == "ivf":
            count = min(self.n_cells or round(np.sqrt(X.shape[0])), X.shape[0])
            *self._cells, X = Cells.of(X, count, check_random_state(self.random_state))
        tree = None if self.algorithm == "auto" else self.algorithm.endswith("tree") and isinstance(X, np.ndarray)
        # A tree would be nearly all the work of a cosine fit, so it waits until it is needed.
        self._search = Search(X, metric, keywords, tree, lazy=tree is None and self.metric == "cosine")

    @property
    def _rows(self) -> Matrix:
        return self._search.X

    def _inverted_file(self) -> Cells | None:
        """It is stored as a plain list, and without the rows, which the search holds."""
        return None if self._cells is None else Cells._make([*self._cells, self._rows])

    def _fitted_points(self) -> Matrix:
        """The rows as the index measures them, in the order in which they were given."""
        check_is_fitted(self)
        cells = self._inverted_file()
        return self._rows if cells is None else self._rows[cells.numbers.argsort()]

    def _queries(self, X: Data) -> tuple[Matrix, Array | None]:
        """As the index measures them, and which have no direction for a cosine."""
        if X is None:
            X = self._fitted_points()
            if self.effective_metric_ == "cosine" and X.shape[1] > self.n_features_in_:
                X = X[:, :-1].copy()
        elif self.metric == "nan_euclidean":
            X = known_features(self, X, finite=False)
            _refuse_infinity(X)
        else:
            X = known_features(self, X)
            X = self._space.points(X)
        if self.effective_metric_ != "cosine":
            return X, None
        return with_column(X, np.zeros(X.shape[0])) if self._rows.shape[1] > X.shape[1] else X, ~have_direction(X)

    def _nearest_points(self, queries: Matrix, count: int) -> tuple[Array, Array]:
        if (cells := self._inverted_file()) is None:
            return self._search.nearest(queries, count)
        squares, found = cells.scan(queries, count, self.n_probes)
        return distances_of(squares, self._rows), found

    def _nearest(self, queries: Matrix, zero_rows: Array | None, count: int) -> tuple[Array, Array]:
        lengths, found = self._nearest_points(queries, count)
        distances = self._space.distances(lengths)
        return distances if zero_rows is None else np.where(zero_rows[:, None], 1, distances), found

    def _neighbours(self, X: Data, count: int | None = None) -> tuple[Array, Array]:
        queries, zero_rows = self._queries(X)
        count = self.n_neighbors if count is None else count
        rules.integer(1).check("n_neighbors", count)
        if count + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {count} and "
                f"n_samples_fit = {self.n_samples_fit_}."
            )
        if X is None and self.effective_metric_ == "precomputed" and not isinstance(queries, np.ndarray):
            return self._nearest(_without_diagonal(queries), None, count)  # a graph need not store it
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


def _metric_of(model: Neighbors) -> tuple[Any, ...]:
    params = {key: np.asarray(value).tolist() for key, value in (model.metric_params or {}).items()}
    return model.metric, model.p, params


def _refuse_infinity(X: Matrix) -> None:
    if np.isinf(X if isinstance(X, np.ndarray) else X.data).any():
        raise ValueError("Input X contains infinity. Only NaN marks a missing value.")


def _without_diagonal(graph: Matrix) -> Matrix:
    owners = np.arange(graph.shape[0]).repeat(np.diff(graph.indptr))
    return type(graph)(selected(graph.data, graph.indices, graph.indptr, graph.indices != owners), graph.shape)
