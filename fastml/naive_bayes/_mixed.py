"""Naive Bayes for a table of measurements, categories and truth values."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.sweep import Chunk, InMemory, Rows
from fastml._base.input.columns import features_of
from fastml._base.input.lazy import refuse_lazy_frames
from fastml._base.input.names import check_names, record_names
from fastml._base.input.targets import sample_weights
from fastml._base.maps.passes import describe
from fastml._base.stats.gaussians import LOG_ROOT_TWO_PI
from fastml._typing import Array, Data, Matrix
from fastml.naive_bayes._base import LEAST_LOG, PRIOR_RULES, NaiveBayes, log_priors, log_shares
from fastml.naive_bayes._columns import KINDS, NUMERIC, MixedColumns, as_table
from fastml.naive_bayes._gaussian import inverse_deviations, smoothed_variances
from fastml.naive_bayes._mixed_counts import ColumnMoments, LevelCounts, MixedCounts, column_moments, level_counts


class MixedNB(NaiveBayes):
    """Naive Bayes for a data frame as it is: numbers, categories and truth values, with gaps.

    A numeric column is modelled as by :class:`GaussianNB`, a categorical one as by :class:`CategoricalNB`, and a
    boolean one as by :class:`BernoulliNB`. A gap (NaN, None or a null) leaves its column out for that row, in fitting
    and in prediction; so does a level that the fit did not see. A class with only gaps in a numeric column gets the
    mean and variance of all classes there.

    Parameters
    ----------
    kinds : {"numeric", "categorical", "boolean"} or dict, optional
        The kind of all columns, or of those that a dict gives by name or position. The others go by their dtype:
        strings, categoricals and enums are categorical, and integers are numeric. Objects go by their values.
    alpha : float, default=1.0
        Added to the count of each level in each class; 1 is Laplace smoothing.
    var_smoothing : float, optional
        As in :class:`GaussianNB`, over the numeric columns.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Given priors, which override ``fit_prior``.

    Attributes
    ----------
    kinds_ : ndarray of str, of shape (n_features,)
        The first call of ``partial_fit`` settles them.
    theta_, var_ : ndarray of shape (n_classes, n_numeric)
        The means and variances of the numeric columns.
    epsilon_ : ndarray of shape (n_numeric,)
        What was added to the variances.
    categories_ : list of ndarray
        The sorted levels of each of the other columns; False and True for a boolean one.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_levels)
        One for each of those columns.
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.naive_bayes import MixedNB
    >>> X = [[1.0, "rent", True], [3.0, "rent", False], [5.0, "own", True], [7.0, "own", None]]
    >>> model = MixedNB().fit(X, ["low", "low", "high", "high"])
    >>> model.kinds_.tolist()
    ['numeric', 'categorical', 'boolean']
    >>> model.predict_proba([[None, "own", None], [4.0, "boat", None]])
    array([[0.75, 0.25],
           [0.5 , 0.5 ]])
    """

    _rules: ClassVar = PRIOR_RULES | {
        "kinds": KINDS,
        "alpha": rules.NON_NEGATIVE,
        "var_smoothing": rules.NONE | rules.NON_NEGATIVE,
    }
    kinds_: Array
    theta_: Array
    categories_: list[Array]
    category_count_: list[Array]
    _mass: Array
    _scatter: Array
    _class_rows: Array

    def __init__(
        self,
        *,
        kinds: Mapping[Any, str] | str | None = None,
        alpha: float = 1.0,
        var_smoothing: float | None = None,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        self.kinds = kinds
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = True
        return tags

    @classmethod
    def _share_folds(cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any) -> None:
        """Each fold reads its own rows, since they may decide the kind of a column of objects."""

    def _features(self, X: Data) -> Matrix:
        self._require_fitted()
        X = as_table(X)
        if type(X) is not np.ndarray or X.shape[1] != self.n_features_in_ or hasattr(self, "feature_names_in_"):
            check_names(self, X)
        return MixedColumns(X)

    def _rows(self, X: Data, y: Data, sample_weight: Data, *, fresh: bool, in_place: bool) -> Rows:
        if fresh:
            X = as_table(X)
            self._forget()
            record_names(self, X)
        columns = MixedColumns(X) if fresh else self._features(features_of(self, X))
        refuse_lazy_frames(y=y, sample_weight=sample_weight)
        return InMemory(Chunk(columns, y, sample_weights(sample_weight, columns.shape[0])))

    def _count(self, chunk: Chunk) -> MixedCounts:
        X: MixedColumns = chunk.X
        count = len(self.classes_)
        kinds = self.kinds_ if hasattr(self, "kinds_") else X.kinds(self.kinds)
        others = np.flatnonzero(kinds != NUMERIC).tolist()
        levels = [level_counts(chunk, at, kinds[at], count) for at in others]
        if hasattr(self, "kinds_"):
            for at, before, new in zip(others, self._levels(), levels, strict=True):
                before.require_alike(new.levels, X.table, at)
                if len(new.levels) and not len(before.levels) and X.kinds(self.kinds)[at] != kinds[at]:
                    raise ValueError(
                        f"Column {X.table.label(at)} of X had only gaps at first, and was taken for categorical. Start "
                        "again, and give its kind with kinds."
                    )
        numbers = column_moments(chunk, np.flatnonzero(kinds == NUMERIC), count)
        return MixedCounts(kinds, self._class_totals(chunk), numbers, levels)

    def _levels(self) -> list[LevelCounts]:
        return list(map(LevelCounts, self.categories_, self.category_count_))

    def _counted(self) -> MixedCounts:
        numbers = ColumnMoments(self._mass, self.theta_, self._scatter, self._class_rows)
        return MixedCounts(self.kinds_, self.class_count_, numbers, self._levels())

    def _merge(self, a: MixedCounts, b: MixedCounts) -> MixedCounts:
        return a.merged(b)

    def _set_parameters(self, summary: MixedCounts) -> None:
        self.kinds_, self.class_count_, numbers, levels = summary
        self.class_log_prior_ = log_priors(self.class_count_, self.fit_prior, self.class_prior)
        self._set_gaussians(numbers)
        self.categories_ = [column.levels for column in levels]
        self.category_count_ = [column.counts for column in levels]
        self.feature_log_prob_ = []
        for counts in self.category_count_:
            smoothed = counts + self.alpha
            smoothed[~smoothed.any(axis=1)] = 1  # a class with only gaps gets what any positive alpha would give it
            self.feature_log_prob_.append(log_shares(smoothed, smoothed.sum(axis=1, keepdims=True)))

    def _set_gaussians(self, numbers: ColumnMoments) -> None:
        self._mass, means, self._scatter, self._class_rows = numbers
        pooled_means, totals = numbers.pooled()
        seen = numbers.mass > 0
        self.theta_ = np.where(seen, means, pooled_means)
        variances = np.where(seen, numbers.scatter / np.where(seen, numbers.mass, 1), totals)
        self.var_, self.epsilon_ = smoothed_variances(variances, totals, numbers.sample_sizes(), self.var_smoothing)

    def _gaussians(self) -> Array:
        """The kernel's means, scales and peaks. A constant column has zeros, and so counts for nothing."""
        scales = inverse_deviations(self.var_, self.class_count_ > 0)
        peaks = np.log(scales, out=np.zeros_like(scales), where=scales > 0) - LOG_ROOT_TWO_PI * (scales > 0)
        return np.array([self.theta_.T, scales.T, peaks.T], float)

    def _joint(self, X: Matrix) -> Array:
        codes = []
        tables = []
        others = np.flatnonzero(self.kinds_ != NUMERIC).tolist()
        for at, fitted, logs in zip(others, self._levels(), self.feature_log_prob_, strict=True):
            values, missing, column = X.levels(at, self.kinds_[at])
            present = np.flatnonzero(~missing)
            fitted.require_alike(values[present], X.table, at)
            known, places = fitted.places(values[present])
            table = np.zeros((len(values), len(self.classes_)))
            table[present[known]] = np.maximum(logs.T[places], LEAST_LOG)
            codes.append(column)
            tables.append(table)
        positions = np.flatnonzero(self.kinds_ == NUMERIC)
        numbers = [column.chunks for column in X.numbers(positions)]
        priors = np.where(self.class_count_ > 0, self.class_log_prior_, -np.inf)
        scores, infinite = kernels.mixed.joint_scores(X.shape[0], numbers, self._gaussians(), codes, tables, priors)
        if infinite:
            describe(X.table.part(positions), numbers)  # which refuses it by its row and column
        return scores
