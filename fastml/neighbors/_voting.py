"""Prediction by the nearest rows' targets."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import to_dense
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.input.targets import encode_labels, has_several_columns, real_targets
from fastml._base.models.scoring import Classifier, Regressor
from fastml._solvers.search import edges
from fastml._typing import Array, Data, Matrix, Seed
from fastml.neighbors._base import Neighbors


class Voters(Neighbors):
    _rules: ClassVar = Neighbors._rules | {"weights": rules.NONE | rules.one_of("uniform", "distance") | rules.CALLABLE}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        n_cells: int | None = None,
        n_probes: int = 16,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.n_cells = n_cells
        self.n_probes = n_probes
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _votes(self, X: Data) -> tuple[Array, Array]:
        """Each query's neighbours, and their shares."""
        distances, found = self._neighbours(X)
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), float)
            if weights.shape != found.shape or not (np.isfinite(weights).all() and (weights.sum(axis=1) > 0).all()):
                raise ValueError(
                    "weights must give a finite weight for each distance, and a positive sum for each row."
                )
        elif self.weights == "distance":  # rows that coincide with the query take all of the vote
            weights = np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0)
        else:
            weights = np.ones_like(distances)
        return found, weights / weights.sum(axis=1, keepdims=True)


class KNeighborsClassifier(Classifier, Voters):
    """The class that most of the nearest rows have; a tie goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weights a vote by the inverse distance. A callable maps an array of distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, n_cells, n_probes, random_state
        As for :class:`NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        For a y of several columns, a list of these.
    outputs_2d_ : bool
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> KNeighborsClassifier(4).fit([[0], [1], [2], [3], [9]], list("aaabb")).predict_proba([[1]])
    array([[0.75, 0.25]])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Index the rows, and keep their classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)

        Returns
        -------
        self
        """
        self._index(X)
        self.outputs_2d_ = has_several_columns(y)
        outputs = (
            np.asarray(check_sparse_indices(y).toarray() if hasattr(y, "toarray") else y).T if self.outputs_2d_ else [y]
        )
        columns = [encode_labels(one, self.n_samples_fit_) for one in outputs]
        classes, self._codes = map(list, zip(*columns, strict=True))
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        return self

    def _shares(self, X: Data) -> list[Matrix]:
        found, shares = self._votes(X)
        return [to_dense(edges(codes[found], shares, codes.max() + 1)) for codes in self._codes]

    @rowwise
    def predict_proba(self, X: Data) -> Any:
        """Each class's share of the vote.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            For several outputs, a list of these.
        """
        shares = self._shares(X)
        return shares if self.outputs_2d_ else shares[0]

    @rowwise
    def predict(self, X: Data) -> Array:
        """The class with the largest share of the vote.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        winners = [shares.argmax(axis=1) for shares in self._shares(X)]
        if self.outputs_2d_:
            return np.column_stack([classes[codes] for classes, codes in zip(self.classes_, winners, strict=True)])
        return np.asarray(self.classes_[winners[0]])


class KNeighborsRegressor(Regressor, Voters):
    """The mean target of the nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weights a row by the inverse distance. A callable maps an array of distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, n_cells, n_probes, random_state
        As for :class:`NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Index the rows, and keep their targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)

        Returns
        -------
        self
        """
        self._index(X)
        self._targets = real_targets(y, self.n_samples_fit_, several=True)
        return self

    @rowwise
    def predict(self, X: Data) -> Array:
        """The neighbours' weighted mean target.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        found, shares = self._votes(X)
        return np.asarray(edges(found, shares, self.n_samples_fit_) @ self._targets)
