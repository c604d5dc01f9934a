"""Naive Bayes for columns of categories."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from fastml._base import rules
from fastml._base.chunks.sweep import Chunk
from fastml._base.input.features import array_blocks, require_finite, row_blocks, to_dense
from fastml._typing import Array, Data, Matrix
from fastml.naive_bayes._base import LEAST_LOG, DiscreteNaiveBayes, log_shares, require_non_negative

MOST_COUNTS = 10**8  # classes times categories
Counts = tuple[Array, list[Array]]  # of the classes, and of each column's categories in each class


class CategoricalNB(DiscreteNaiveBayes):
    """Naive Bayes for categories, which are numbered from 0 in each column.

    In prediction, a number that is negative or beyond those fitted is an unseen category, and counts for no class.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count; 1 is Laplace smoothing.
    force_alpha : bool, default=True
        If False, ``alpha`` is at least 1e-10.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Given priors, which override ``fit_prior``.
    min_categories : int or array-like of shape (n_features,), optional
        Categories to allow for, even if the data has fewer.

    Attributes
    ----------
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        One for each column.
    n_categories_ : ndarray of shape (n_features,)
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.naive_bayes import CategoricalNB
    >>> model = CategoricalNB().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0, 7]])
    array([[0.75, 0.25]])
    """

    _rules: ClassVar = DiscreteNaiveBayes._rules | {
        "min_categories": rules.NONE | rules.integer(1) | rules.each(rules.integer(1))
    }
    n_categories_: Array
    category_count_: list[Array]
    _truncates = False  # whether a fraction counts as the whole number below it

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
        min_categories: Data = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _one_hot(self, X: Matrix, sizes: Array) -> Iterator[tuple[slice, Matrix]]:
        """Blocks of rows with a column for each category. An unseen one has a zero."""
        starts = (sizes.cumsum() - sizes).astype(np.int32)
        for rows in row_blocks(X.shape[0], X.shape[1], values=max(2**17, len(self.classes_) * sizes.sum())):
            block = to_dense(X[rows])
            seen = (block >= 0) & (block < sizes)
            numbers = (block if seen.all() else block * seen).astype(np.int32)
            if not self._truncates and ((numbers != block) & seen).any():
                raise ValueError("CategoricalNB takes whole category numbers. For measurements, use GaussianNB.")
            ends = np.arange(0, block.size + 1, len(sizes), dtype=np.int32)
            yield (
                rows,
                csr_array((seen.ravel().astype(float), (numbers + starts).ravel(), ends), (len(block), sizes.sum())),
            )

    def _categories(self, X: Matrix, weights: Array | None) -> Array:
        if np.shape(self.min_categories) not in ((), (X.shape[1],)):
            raise ValueError(f"min_categories must be one number, or one for each of {X.shape[1]} columns.")
        highest = np.zeros(X.shape[1])
        for rows, block in array_blocks(X):
            require_non_negative(block, self)
            present = block if weights is None or weights[rows].all() else block[weights[rows] > 0]
            if present.shape[0]:
                highest = np.maximum(highest, to_dense(present.max(axis=0)).ravel())
        sizes = np.floor(highest) + 1
        sizes = np.maximum(sizes, 1 if self.min_categories is None else self.min_categories)
        if len(self.classes_) * sizes.sum() > MOST_COUNTS:
            raise rules.UnsupportedError(
                f"Column {sizes.argmax()} has a category numbered {sizes.max() - 1:,.0f}, and the model may hold "
                f"at most {MOST_COUNTS:,} counts. Number the categories from 0, as OrdinalEncoder does."
            )
        return np.asarray(sizes, np.int64)

    def _count(self, chunk: Chunk) -> Counts:
        X = chunk.X
        require_finite(X)
        sizes = self._categories(X, chunk.weights)
        counts = np.zeros((len(self.classes_), sizes.sum()))
        for rows, block in self._one_hot(X, sizes):
            self._add_rows(counts, chunk, rows, block)
        return self._class_totals(chunk), np.split(counts, sizes.cumsum()[:-1], axis=1)

    def _counted(self) -> Counts:
        return self.class_count_, self.category_count_

    def _merge(self, a: Counts, b: Counts) -> Counts:
        tables = []
        for pair in zip(a[1], b[1], strict=True):
            narrow, wide = sorted(pair, key=np.size)
            tables.append(wide + np.pad(narrow, ((0, 0), (0, wide.shape[1] - narrow.shape[1]))))
        return a[0] + b[0], tables

    def _set_parameters(self, summary: Counts) -> None:
        totals, tables = summary
        self._set_priors(totals)
        self.n_categories_ = np.array([table.shape[1] for table in tables])
        self.category_count_ = tables
        smoothed = map(np.add, tables, self._smoothing())
        self.feature_log_prob_ = [log_shares(table, table.sum(axis=1, keepdims=True)) for table in smoothed]

    def _joint(self, X: Matrix) -> Array:
        require_finite(X)
        logs = np.ascontiguousarray(np.hstack(self.feature_log_prob_).T.clip(LEAST_LOG))
        return np.concatenate(
            [block @ logs + self.class_log_prior_ for _, block in self._one_hot(X, self.n_categories_)]
        )
