"""What the naive Bayes classifiers share: a fit is a sum over rows, so a stream gives the same model."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import labelled, read_rows, rowwise, with_codes
from fastml._base.chunks.sweep import Chunk, Rows, add
from fastml._base.estimator import fitting
from fastml._base.input.targets import check_stream, probabilities
from fastml._base.models.generative import BayesClassifier
from fastml._base.search.protocol import SharesWork
from fastml._base.search.sharing import (
    FitFold,
    fit_each,
    fit_in_groups,
    merged_summaries,
    rows_for_folds,
    setting_of,
    take_chunk,
)
from fastml._base.stats.gaussians import log_of
from fastml._base.stats.moments import group_totals, grouped
from fastml._typing import Array, Data, Matrix

LEAST_LOG = float(np.log(np.finfo(float).tiny))  # stands in for log 0, so that a count of 0 times it is 0
LEAST_ALPHA = 1e-10  # unless it is forced lower
COUNTING_PARAMETERS = ("binarize", "min_categories", "kinds")  # no other changes the summary of the rows
PRIOR_RULES = {"fit_prior": rules.FLAG, "class_prior": rules.NONE | rules.each(rules.NON_NEGATIVE)}


class NaiveBayes(SharesWork, BayesClassifier):
    class_count_: Array

    @abstractmethod
    def _count(self, chunk: Chunk) -> Any:
        """A summary of these rows, whose y is codes. X may still hold NaN or infinity, which this must refuse."""

    @abstractmethod
    def _counted(self) -> Any:
        """The summary of the rows so far."""

    @abstractmethod
    def _set_parameters(self, summary: Any) -> None:
        """Set the fitted attributes."""

    def _merge(self, a: Any, b: Any) -> Any:
        return add(a, b)

    def _class_totals(self, chunk: Chunk) -> Array:
        return np.bincount(chunk.y, chunk.weights, len(self.classes_)).astype(float)

    def _rows(self, X: Data, y: Data, sample_weight: Data, *, fresh: bool, in_place: bool) -> Rows:
        return read_rows(self, X, y, sample_weight, fresh=fresh, in_place=in_place)

    def _read(self, X: Data, y: Data, sample_weight: Data = None, *, in_place: bool = True) -> Rows:
        self.classes_, rows = labelled(self._rows(X, y, sample_weight, fresh=True, in_place=in_place), lone=True)
        return rows

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        def fit(group: list[Self]) -> Sequence[Self | Exception]:
            reader = group[0]
            summary = reader._read(X, y, **params).sweep(reader._count, merge=reader._merge)
            return fit_each(group, reader, lambda model: model._set_parameters(summary))

        return fit_in_groups(models, COUNTING_PARAMETERS, fit)

    @classmethod
    def _share_folds(
        cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any
    ) -> FitFold | None:
        if len({setting_of(model, COUNTING_PARAMETERS) for model in models}) > 1:
            return None
        reader = copy(models[0])
        if (whole := rows_for_folds(reader, X, y, trains, **params)) is None:
            return None
        count = len(reader.classes_)
        n, d = whole.X.shape
        summary_of = merged_summaries(
            trains,
            n,
            whole.weights,
            lambda block: reader._count(take_chunk(whole, block)),
            reader._merge,
            count * d * n // max(whole.X.size, 1),
        )
        if summary_of is None:
            return None

        def fit(models: Sequence[Self], index: int) -> Sequence[Self | Exception]:
            summary = summary_of(index)
            return fit_each(models, reader, lambda model: model._set_parameters(summary))

        return fit

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Estimate each class's prior, and each column's distribution within it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._set_parameters(self._read(X, y, sample_weight).sweep(self._count, merge=self._merge))
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None) -> Self:
        """Add rows. The result equals a fit to all the rows so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), optional
            Every class that may appear. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        known = getattr(self, "classes_", None)
        check_stream(known, classes, None)
        rows = self._rows(X, y, sample_weight, fresh=known is None, in_place=True)
        self.classes_ = np.unique(classes) if known is None else known
        summary = rows.map(with_codes, self.classes_).sweep(self._count, merge=self._merge)
        self._set_parameters(summary if known is None else self._merge(self._counted(), summary))
        return self

    @rowwise
    def predict_joint_log_proba(self, X: Data) -> Array:
        """log p(x, class) for each row and class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._joint(self._features(X))


class DiscreteNaiveBayes(NaiveBayes):
    """Each is linear in some counts, which it makes from X."""

    _rules: ClassVar = PRIOR_RULES | {
        "alpha": rules.NON_NEGATIVE | rules.each(rules.NON_NEGATIVE),
        "force_alpha": rules.FLAG,
    }
    alpha: Data
    force_alpha: bool
    fit_prior: bool
    class_prior: Data

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the checks' continuous data
        return tags

    def _smoothing(self) -> Array:
        """For each column."""
        alpha = np.asarray(self.alpha, float)
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(f"alpha must be one number, or one for each of {self.n_features_in_} columns.")
        return np.broadcast_to(alpha.clip(0 if self.force_alpha else LEAST_ALPHA), self.n_features_in_)

    def _add_rows(self, counts: Array, chunk: Chunk, rows: slice, block: Matrix) -> bool:
        """Add a block, which stands for these rows, to its classes' counts. False shows that none is negative."""
        codes = chunk.y[rows]
        weights = None if chunk.weights is None else chunk.weights[rows]
        if not isinstance(block, np.ndarray):
            return kernels.tallies.add_by_class(block, weights, *grouped(codes, len(counts)), counts)
        counts += group_totals(block, weights, np.zeros(block.shape[1], block.dtype), codes, len(counts))[:, :-2]
        return True

    def _counted(self) -> tuple[Array, Any]:
        return self.class_count_, self.feature_count_

    def _set_priors(self, totals: Array) -> None:
        self.class_count_ = totals
        self.class_log_prior_ = log_priors(totals, self.fit_prior, self.class_prior)


def log_priors(totals: Array, fit_prior: bool, class_prior: Data) -> Array:
    shares = totals if fit_prior else np.ones(len(totals))
    shares = shares if class_prior is None else np.asarray(class_prior, float)
    return log_of(probabilities(shares / (shares.sum() or 1), totals.shape, "class_prior"))


def log_shares(counts: Array, totals: Array) -> Array:
    """log(counts / totals), in place. A class without counts makes everything impossible."""
    counts /= np.where(totals > 0, totals, 1)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(counts, out=counts))


def require_non_negative(X: Matrix, model: object) -> None:
    if (X if isinstance(X, np.ndarray) else X.data).min(initial=0) < 0:
        raise ValueError(
            f"Negative values in data passed to {type(model).__name__}, which takes counts or category numbers. "
            "For measurements, use GaussianNB."
        )
