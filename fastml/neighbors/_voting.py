"""Prediction by the nearest rows' targets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import check_cancelled
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.columns import features_of
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.input.targets import encode_labels, has_several_columns, real_targets
from fastml._base.models.scoring import Classifier, Regressor
from fastml._base.search.protocol import SharesWork, attempt
from fastml._base.search.sharing import adopt, learned, siblings
from fastml._solvers.search import NestedSearch, edges
from fastml._typing import Array, Data, Seed
from fastml.neighbors._base import Neighbors

INDEX_PARAMETERS = "algorithm", "metric", "p", "metric_params", "n_cells", "random_state"


class Voters(SharesWork, Neighbors):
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

    def _weights(self, distances: Array) -> Array | None:
        """Those of a callable; the others need no array."""
        if not callable(self.weights):
            return None
        weights = np.asarray(self.weights(distances.copy()), float)
        if weights.shape != distances.shape or not (np.isfinite(weights).all() and (weights.sum(axis=1) > 0).all()):
            raise ValueError("weights must give a finite weight for each distance, and a positive sum for each row.")
        return weights

    def _answer(self, method: str, distances: Array, found: Array) -> Any:
        """What that method makes of each query's neighbours."""
        raise NotImplementedError

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """Models that differ only in how they vote have one index."""
        results: dict[int, Self | Exception] = {}
        for first, *others in siblings(models, *INDEX_PARAMETERS):
            (fitted,) = super()._fit_together([first], X, y, **params)
            results[id(first)] = fitted
            state = learned(first)
            for model in others:
                adopt(model, state)
                results[id(model)] = fitted if isinstance(fitted, Exception) else model
        return [results[id(model)] for model in models]

    def _nested_search(self, X: Data, most: int) -> NestedSearch:
        queries, zero_rows = self._queries(features_of(self, X))

        def nearest(rows: Array | slice, count: int) -> tuple[Array, Array]:
            return self._nearest(queries[rows], None if zero_rows is None else zero_rows[rows], count)

        return NestedSearch(nearest, self._rows, most)

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        """Each exact index is searched once, for the most neighbours that any of its models wants."""
        exact = [one for one in models if one._cells is None and (one.n_neighbors or np.inf) <= one.n_samples_fit_]
        groups = {id(one): group for group in siblings(exact, "_search") if len(group) > 1 for one in group}
        searches: dict[int, NestedSearch] = {}
        for model in models:
            check_cancelled()
            if (group := groups.get(id(model))) is None:
                yield attempt(getattr(model, method), X)
                continue
            if model is group[0]:
                searches[id(group)] = model._nested_search(X, max(one.n_neighbors for one in group))
            search = searches.pop(id(group)) if model is group[-1] else searches[id(group)]
            yield attempt(model._answer, method, *search.first(model.n_neighbors))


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

    def _answer(self, method: str, distances: Array, found: Array) -> Any:
        inverse = self.weights == "distance"
        values = distances if inverse else self._weights(distances)
        labels = self.classes_ if self.outputs_2d_ else [self.classes_]
        answers = []
        for classes, codes in zip(labels, self._codes, strict=True):
            shares = kernels.topk.vote(found, values, inverse, codes.astype(np.intp, copy=False), len(classes))
            answers.append(classes[shares.argmax(axis=1)] if method == "predict" else shares)
        if not self.outputs_2d_:
            return answers[0]
        return np.column_stack(answers) if method == "predict" else answers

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
        return self._answer("predict_proba", *self._neighbours(X))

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
        return np.asarray(self._answer("predict", *self._neighbours(X)))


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
        return self._answer("predict", *self._neighbours(X))

    def _answer(self, method: str, distances: Array, found: Array) -> Array:
        weights = self._weights(distances)
        if self.weights == "distance":  # rows that coincide with the query take all of the vote
            weights = np.divide(distances[:, :1], distances, out=np.ones(found.shape), where=distances > 0)
        elif weights is None:
            weights = np.ones(found.shape)
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.asarray(edges(found, shares, self.n_samples_fit_) @ self._targets)
