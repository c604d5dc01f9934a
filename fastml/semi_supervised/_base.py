"""What the graph learners share: the graph, the labels, and rows that no label reaches."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csgraph

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.features import as_matrix, fit_features, known_features, row_blocks
from fastml._base.memory import require_memory
from fastml._base.reading import rowwise
from fastml._base.scoring import Classifier
from fastml._base.targets import class_labels, encode
from fastml._solvers.search import Search, edges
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
        """Each class's strength at each row, (n_classes, n), from ones at its labelled rows. Sets ``n_iter_``."""

    @property
    def _by_neighbours(self) -> bool:
        return self.kernel == "knn" or (self.kernel is None and self.gamma is None)

    def _similarities(self, X: Matrix) -> Matrix:
        """Of these rows to the fitted ones."""
        if callable(self.kernel):
            return as_matrix(self.kernel(self.X_, X).T, "kernel").astype(float, copy=False)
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
            raise ValueError("Every label is -1, which marks a row that has none.")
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
        n, (rows, codes) = X.shape[0], self._labels(y, X.shape[0])
        self._search = Search(X)
        if self._by_neighbours:
            W = self._search.graph(self.n_neighbors)
            W = W if self.kernel == "knn" else (W + W.T) / 2
        else:
            if not callable(self.kernel):
                require_memory(16.0 * n * n, f"A dense graph of {n:,} rows", "Leave kernel and gamma unset.")
            W = as_matrix(self._similarities(X).T) if callable(self.kernel) else self._similarities(X)
        seeds = np.zeros((len(self.classes_), n))
        seeds[codes, rows] = 1
        strengths = self._spread(W, seeds).T
        strengths = strengths[self._sources(W, strengths.sum(axis=1) > 0)]
        self.label_distributions_ = strengths / strengths.sum(axis=1, keepdims=True)
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        return self

    def _sources(self, W: Matrix, reached: Array) -> Array:
        """For each row, the nearest that a label has reached: along the graph if there is a path, and else directly."""
        sources = np.where(reached, np.arange(len(reached)), -1)
        if not (reached.all() or isinstance(W, np.ndarray)):
            options = {"unweighted": True, "min_only": True, "return_predecessors": True}
            sources = csgraph.dijkstra(W, False, np.flatnonzero(reached), **options)[2]
        if (lost := sources < 0).any():
            sources[lost] = sources[~lost][Search(self.X_[~lost]).nearest(self.X_[lost], 1)[1][:, 0]]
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
        X, known = known_features(self, X), self.label_distributions_
        if self._by_neighbours:
            found = self._search.nearest(X, min(self.n_neighbors, len(known)))[1]
            sums = edges(found, np.ones(found.shape), len(known)) @ known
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
