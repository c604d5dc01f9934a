"""Forward and backward selection for least squares."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils.validation import check_is_fitted

from fastml._backend import serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator, fitting
from fastml._base.folds import split
from fastml._base.input.features import fit_features
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.input.targets import real_targets
from fastml._typing import Array, Data
from fastml.feature_selection._folds import Folds


class StepwiseSelector(SelectorMixin, Estimator):
    """Add or remove one column at a time, by the cross-validated score of least squares.

    It picks what ``SequentialFeatureSelector(LinearRegression())`` picks, but X is read only for the folds' Gram
    matrices, from which every candidate's score follows. Unlike that class, with ``tol`` it keeps every column if each
    is worth it.

    Parameters
    ----------
    n_features_to_select : int, float or "auto", default="auto"
        A count or a share. "auto" is half, or if ``tol`` is given, as many as that allows.
    tol : float, optional
        With "auto", stop when a step raises the score by less. It may be negative for "backward".
        One column always stays.
    direction : {"forward", "backward"}, default="forward"
    scoring : {"r2", "neg_mean_squared_error"}, default="r2"
        A fold in which y is constant has no R2, and is left out.
    cv : int or splitter, default=5
    fit_intercept : bool, default=True

    Attributes
    ----------
    support_ : ndarray of bool, of shape (n_features,)
    n_features_to_select_ : int
    path_, scores_ : ndarray of shape (n_steps,)
        The column that each step added or removed, and the score after it.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.feature_selection import StepwiseSelector
    >>> StepwiseSelector(3).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    _rules: ClassVar = {
        "n_features_to_select": rules.one_of("auto") | rules.integer(1) | rules.number("a share", lambda x: 0 < x <= 1),
        "tol": rules.NONE | rules.REAL,
        "direction": rules.one_of("forward", "backward"),
        "scoring": rules.one_of("r2", "neg_mean_squared_error"),
        "fit_intercept": rules.FLAG,
    }

    def __init__(
        self,
        n_features_to_select: int | float | str = "auto",
        *,
        tol: float | None = None,
        direction: str = "forward",
        scoring: str = "r2",
        cv: Any = 5,
        fit_intercept: bool = True,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.direction = direction
        self.scoring = scoring
        self.cv = cv
        self.fit_intercept = fit_intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _steps(self, d: int) -> int:
        wanted = self.n_features_to_select
        if wanted == "auto" and self.tol is not None:
            return d if self.direction == "forward" else d - 1
        count = d // 2 if isinstance(wanted, str) else int(wanted if isinstance(wanted, Integral) else d * wanted)
        if not 0 < count <= d:
            raise ValueError(f"n_features_to_select={wanted!r} asks for {count} columns of n_features={d}.")
        return count if self.direction == "forward" else d - count

    @fitting
    def fit(self, X: Data, y: Data, groups: Data = None) -> Self:
        """Choose the columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay in one fold. A splitter that is given as ``cv`` must take them.

        Returns
        -------
        self
        """
        X = fit_features(self, X, finite=False)
        y = real_targets(y, X.shape[0], several=False)
        forward = self.direction == "forward"
        cv = self.cv
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            cv = GroupKFold() if cv is None else GroupKFold(cv)
        folds = Folds(X, y, split(cv, X, y, None, {"groups": groups}), bool(self.fit_intercept), self.scoring == "r2")
        tol = self.tol if self.n_features_to_select == "auto" and self.tol is not None else -np.inf
        support = np.full(X.shape[1], not forward)
        path = list[int]()
        with serial_blas():
            losses = [np.inf if forward else folds.with_all()]
            for _ in range(self._steps(X.shape[1])):
                folds.refine(support, losses[-1])
                found = folds.with_each() if forward else folds.without_each(support)
                best = folds.first_least(np.where(support == forward, np.inf, found))
                if losses[-1] - found[best] < tol:
                    break
                support[best] = forward
                path.append(best)
                losses.append(found[best])
                if forward:
                    folds.add(best)
                else:
                    folds.remove(best)
        self.support_ = support
        self.n_features_to_select_ = int(support.sum())
        self.path_ = np.array(path, int)
        self.scores_ = folds.perfect - np.array(losses[1:])
        return self

    @rowwise
    def transform(self, X: Data) -> Data:
        """The chosen columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_to_select_)
        """
        return super().transform(check_sparse_indices(X))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_
