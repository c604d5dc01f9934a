"""What the graph learners share: the graph, the labels, and rows that no label reaches."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csgraph

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import as_matrix, fit_features, known_features, row_blocks
from fastml._base.input.targets import class_labels, encode
from fastml._base.memory import require_memory
from fastml._base.models.scoring import Classifier
from fastml._solvers.search import Search, edges
from fastml._solvers.spectral.graph import closeness, distinct_rows, nearest_by_hops, neighbour_graph
from fastml._typing import Array, Data, Matrix
from fastml.metrics._searching import Searching
from fastml.metrics.pairwise import rbf_kernel

UNLABELLED = (-1, "-1")


class GraphLearner(Classifier, Searching, metaclass=ABCMeta):
    _rules: ClassVar = {
        "kernel": rules.NONE | rules.one_of("knn", "rbf") | rules.CALLABLE,
        "gamma": rules.NONE | rules.NON_NEGATIVE,
        "n_neighbors": rules.integer(1),
        "max_iter": rules.integer(1),
        "tol": rules.NON_NEGATIVE,
    }
    kernel: str | Callable[..., Matrix] | None
    gamma: float | None
    n_neighbors: int

    @abstractmethod
    def _spread(self, W: Matrix, seeds: Array) -> Array:
        """Each class's strength at each row, (n_classes, n), from its share of the row's labels. Sets ``n_iter_``."""

    @property
    def _hold(self) -> float:
        """The strength that a row has from its own label."""
        return 1

    @property
    def _automatic(self) -> bool:
        return self.kernel is None and self.gamma is None

    def _from_format_1(self, state: dict[str, Any]) -> None:
        if "label_distributions_" in state:
            state.update(_distributions=state["label_distributions_"], _bandwidth=np.inf)

    @property
    def _by_neighbours(self) -> bool:
        return self.kernel == "knn" or self._automatic

    def _similarities(self, X: Matrix) -> Matrix:
        """Of these rows to the fitted ones."""
        if callable(self.kernel):
            W = as_matrix(self.kernel(self.X_, X).T, "kernel").astype(float, copy=False)
            if W.shape != (shape := (X.shape[0], self.X_.shape[0])):
                raise ValueError(f"kernel must give a matrix of shape {shape[::-1]}; got {W.shape[::-1]}.")
            if W.min() < 0:
                raise rules.UnsupportedError(
                    "kernel gave negative similarities, which no graph can have. Clip them at 0."
                )
            return W
        return rbf_kernel(X.astype(float, copy=False), self.X_, 20 if self.gamma is None else self.gamma)

    def _labels(self, y: Data, n: int) -> tuple[Array, Array]:
        """Which rows have a label, and its code."""
        labels = np.asarray(y)
        if labels.dtype.kind == "O" and labels.shape == (n,):  # names, beside the number -1
            y = np.array(["-1" if label in UNLABELLED else label for label in labels], object)
            y = y if any(isinstance(label, str) and label != "-1" for label in y) else labels
        labels = class_labels(y, n)
        rows = np.flatnonzero(labels != UNLABELLED[labels.dtype.kind in "UO"])
        if not len(rows):
            raise rules.UnsupportedError("Every label is -1, which marks a row that has none.")
        self.classes_, codes = encode(labels[rows])
        return rows, codes

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Spread the labels over the graph of the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            -1 marks a row without a label.

        Returns
        -------
        self
        """
        self.X_ = X = fit_features(self, X)
        n = X.shape[0]
        rows, codes = self._labels(y, X.shape[0])
        X, nodes = distinct_rows(X) if self._automatic else (X, np.arange(n))  # copies would be all a row's neighbours
        seeds = np.zeros((len(self.classes_), X.shape[0]))
        np.add.at(seeds, (codes, nodes[rows]), 1)
        seeds /= seeds.sum(axis=0).clip(1)
        self._search = Search(X)
        self._bandwidth = np.inf
        if self._automatic:
            W, self._bandwidth = neighbour_graph(X, np.bincount(nodes), self.n_neighbors)
        elif self.kernel == "knn":
            W = self._search.graph(self.n_neighbors)
        else:
            if not callable(self.kernel):
                require_memory(16.0 * n * n, f"A dense graph of {n:,} rows", "Leave kernel and gamma unset.")
            W = as_matrix(self._similarities(X).T) if callable(self.kernel) else self._similarities(X)
        strengths = self._spread(W, seeds).T
        strengths = strengths[self._sources(W, strengths.sum(axis=1) > 0)]
        self._distributions = strengths / strengths.sum(axis=1, keepdims=True)
        strengths = strengths[nodes]
        strengths[rows] = (strengths[rows] - self._hold * seeds.T[nodes[rows]]).clip(0)  # copies' labels may disagree
        strengths[rows, codes] += self._hold
        self.label_distributions_ = strengths / strengths.sum(axis=1, keepdims=True)
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        return self

    def _sources(self, W: Matrix, reached: Array) -> Array:
        """For each row, the nearest that a label has reached: along the graph if there is a path, and else directly."""
        sources = np.where(reached, np.arange(len(reached)), -1)
        if not (reached.all() or isinstance(W, np.ndarray)):
            resistances = W.copy()
            resistances.eliminate_zeros()
            resistances.data = 1 / resistances.data.clip(np.finfo(float).tiny)
            options = {"min_only": True, "return_predecessors": True}
            sources = csgraph.dijkstra(resistances, False, np.flatnonzero(reached), **options)[2]
        if (lost := sources < 0).any():
            X = self._search.X
            gaps, nearest = (found[:, 0] for found in Search(X[~lost]).nearest(X[lost], 1))
            if self._automatic:
                pieces = csgraph.connected_components(W[lost][:, lost], False)[1]
                nearest = nearest[nearest_by_hops(X[lost], pieces, gaps, self.n_neighbors)]
            sources[lost] = sources[~lost][nearest]
        return sources

    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """The mean label distribution of the similar fitted rows, or of the nearest if none is similar.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        X = known_features(self, X)
        known = self._distributions
        if self._by_neighbours:
            distances, found = self._search.nearest(X, min(self.n_neighbors, len(known)))
            sums = edges(found, closeness(distances, self._bandwidth), len(known)) @ known
        else:
            sums = np.vstack(
                [self._similarities(X[rows]) @ known for rows in row_blocks(X.shape[0], len(known), 2**22)]
            )
            if (lost := ~sums.any(axis=1)).any():
                sums[lost] = known[self._search.nearest(X[lost], 1)[1][:, 0]]
        return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    @rowwise
    def predict(self, X: Data) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
