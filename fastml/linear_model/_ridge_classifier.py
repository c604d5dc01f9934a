"""Classification by ridge regression on the classes' indicators."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features
from fastml._base.input.targets import (
    class_labels,
    class_weights,
    has_several_columns,
    sample_weights,
    weighted_classes,
)
from fastml._base.models.linear import LinearClassifier, linear_scores
from fastml._base.search.protocol import SharesWork
from fastml._base.search.sharing import adopt, fit_each, fit_in_groups, learned, takes_only_weights
from fastml._solvers.lstsq.normal_equations import Design
from fastml._types.enums import Answer
from fastml._typing import Array, Data, Seed
from fastml.linear_model._least_squares import Ridge

RIDGE_PARAMETERS = "alpha", "fit_intercept", "copy_X", "max_iter", "tol", "solver", "positive", "random_state"


class RidgeClassifier(SharesWork, LinearClassifier):
    """:class:`Ridge` on targets of 1 for a row's class and -1 for the others. All classes share one factorisation.

    Parameters
    ----------
    alpha : float or array-like of shape (n_classes,), default=1.0
        The strength of the penalty, against the sum (not the mean) of the squared errors.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. With several labels, a row's factors are multiplied together, and
        the dict's keys are 0 and 1.
    fit_intercept, copy_X, max_iter, tol, solver, positive, random_state
        As in :class:`Ridge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight; or with several labels for a row, the numbers of y's columns.
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,) or (n_classes,)
        1 on a direct route.
    solver_ : str
        The route that ran.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.linear_model import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    _rules: ClassVar = {name: Ridge._rules[name] for name in RIDGE_PARAMETERS} | {"class_weight": rules.CLASS_WEIGHT}

    def __init__(
        self,
        alpha: float | Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Mapping[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Classes; or zeros and ones, for rows that may have several labels.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._solve(self._design(X, y, sample_weight))
        return self

    def _design(self, X: Data, y: Data, sample_weight: Data = None) -> Design:
        X = fit_features(self, X, finite=False, in_place=True)
        n = X.shape[0]
        weights = sample_weights(sample_weight, n)
        self._single = bool(X.dtype == np.float32)
        self._multilabel = has_several_columns(y)
        if self._multilabel:
            labels = class_labels(y, n, several=True).astype(np.intp)
            self.classes_ = np.arange(labels.shape[1])
            if self.class_weight is not None:
                factors = [class_weights(self.class_weight, np.arange(2), one, weights)[one] for one in labels.T]
                weights = sample_weights(np.prod(factors, axis=0) * (1 if weights is None else weights), n)
            return Design(X, 2.0 * labels - 1, weights, bool(self.fit_intercept))
        self.classes_, _, codes, weights = weighted_classes(y, n, weights, self.class_weight)
        k = len(self.classes_)
        signs = np.where(np.arange(k)[:, None] == np.arange(k == 2, k), 1.0, -1.0)
        return Design(X, signs.take(codes, axis=0), weights, bool(self.fit_intercept))

    def _solve(self, design: Design) -> None:
        ridge = Ridge(**{name: getattr(self, name) for name in RIDGE_PARAMETERS})
        ridge._solve(design, False)
        self.coef_ = ridge.coef_
        self.intercept_ = ridge.intercept_
        self.n_iter_ = ridge.n_iter_
        self.solver_ = ridge.solver_

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """A design keeps its moments, so one pass over the rows serves every penalty."""
        if not takes_only_weights(y, params):
            return super()._fit_together(models, X, y, **params)

        def fit(group: list[Self]) -> Sequence[Self | Exception]:
            design = group[0]._design(X, y, **params)
            for model in group[1:]:
                adopt(model, learned(group[0]))
            return fit_each(group, group[0], lambda model: model._solve(design))

        return fit_in_groups(models, ["fit_intercept", "class_weight"], fit)

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """A score for each class or label. With two classes, one score that is positive for the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return linear_scores(self, X, narrow=True)

    @rowwise
    def predict(self, X: Data) -> Array:
        """The class with the highest score; or 1 for each label whose score is positive.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        self._require_fitted()
        if self._multilabel:
            return (linear_scores(self, X) > 0).astype(int)
        return np.asarray(self.classes_.take(linear_scores(self, X, answer=Answer.BEST)))
