"""Naive Bayes for how often, or whether, each word occurs."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.sweep import Chunk
from fastml._base.input.features import array_blocks, dense_blocks, is_dense, require_finite, summed_features
from fastml._base.models.linear import affine_scores
from fastml._base.stats.moments import require_representable
from fastml._types.enums import Answer
from fastml._typing import Array, Data, Matrix
from fastml.naive_bayes._base import LEAST_LOG, DiscreteNaiveBayes, log_shares, require_non_negative

FEW_CLASSES = 2  # up to which a sparse row is scored for one class at a time


def _layout(classes: int) -> Literal["C", "F"]:
    """The order in which ``_scores`` reads a table of (classes, columns) without a copy, when X is sparse."""
    return "C" if classes <= FEW_CLASSES else "F"


def _scores(X: Matrix, logs: Array, levels: Array, answer: Answer = Answer.SCORES) -> Array:
    """``X @ logs.T + levels`` in float64, or another answer to it in X's type. It refuses NaN and infinity."""
    single = answer != Answer.SCORES and X.dtype == np.float32
    if is_dense(X) or len(logs) <= FEW_CLASSES:
        return affine_scores(X, logs, levels, single=single, answer=answer)
    table = np.ascontiguousarray(logs.T, float)
    found, finite = kernels.tallies.class_scores(X, table, np.ascontiguousarray(levels, float), single, answer)
    if not finite:
        require_finite(X)
    return found


class CountNaiveBayes(DiscreteNaiveBayes):
    """It sums each class's rows of counts, and scores a row by its products with ``feature_log_prob_``."""

    feature_count_: Array
    feature_log_prob_: Array

    def _levels(self) -> Array:
        """Each class's score for a row of zeros."""
        return self.class_log_prior_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _count(self, chunk: Chunk) -> tuple[Array, Array]:
        X = chunk.X
        counts = np.zeros((len(self.classes_), X.shape[1]))
        for rows, block in array_blocks(X):
            may_be_negative = self._add_rows(counts, chunk, rows, block)
            if not np.isfinite(counts.sum()):
                require_finite(X)
                require_representable(counts, np.float64)
            if may_be_negative:
                require_non_negative(block, self)
        return self._class_totals(chunk), counts

    def _features(self, X: Data) -> Matrix:
        return summed_features(self, X)

    def _classify(self, X: Matrix, answer: Answer) -> Array:
        if len(self.classes_) > 2 or not np.asarray(self.alpha).all():
            return _scores(X, self._weights(), self._levels(), answer)
        first, second = self.feature_log_prob_  # two classes need only their log-odds
        levels = self._levels()
        prior_odds = levels[1] - levels[0]
        return _scores(X, (second - first)[None], prior_odds, answer)

    def _weights(self) -> Array:
        return self.feature_log_prob_ if np.asarray(self.alpha).all() else self.feature_log_prob_.clip(LEAST_LOG)

    def _joint(self, X: Matrix) -> Array:
        return _scores(X, self._weights(), self._levels())


class MultinomialNB(CountNaiveBayes):
    """Naive Bayes for counts: each class draws a row's words from its own distribution.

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

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.naive_bayes import MultinomialNB
    >>> MultinomialNB().fit([[2, 0], [0, 2]], ["ham", "spam"]).predict_proba([[0, 1]])
    array([[0.25, 0.75]])
    """

    def __init__(
        self, *, alpha: Data = 1.0, force_alpha: bool = True, fit_prior: bool = True, class_prior: Data = None
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _set_parameters(self, summary: tuple[Array, Array]) -> None:
        totals, self.feature_count_ = summary
        self._set_priors(totals)
        smoothed = np.add(self.feature_count_, self._smoothing(), order=_layout(len(totals)))
        self.feature_log_prob_ = log_shares(smoothed, smoothed.sum(axis=1, keepdims=True))


class ComplementNB(CountNaiveBayes):
    """Naive Bayes for counts that weighs a word by how rare it is in all the other classes (Rennie et al., 2003).

    Every class's weights then rest on about as much text, which suits classes of unequal size.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count; 1 is Laplace smoothing.
    force_alpha : bool, default=True
        If False, ``alpha`` is at least 1e-10.
    fit_prior : bool, default=True
    class_prior : array-like of shape (n_classes,), optional
        These two set ``class_log_prior_``, which as in scikit-learn takes no part in choosing among classes.
    norm : bool, default=False
        Scale each class's weights to a sum of 1.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
    feature_all_ : ndarray of shape (n_features,)
        The counts of all classes together.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: minus the logarithm of each word's share in the other classes.
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.naive_bayes import ComplementNB
    >>> ComplementNB().fit([[1, 0], [1, 0], [0, 2]], ["ham", "ham", "spam"]).predict_proba([[0, 1]])
    array([[0.25, 0.75]])
    """

    _rules: ClassVar = DiscreteNaiveBayes._rules | {"norm": rules.FLAG}

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
        norm: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.norm = norm

    def _set_parameters(self, summary: tuple[Array, Array]) -> None:
        totals, self.feature_count_ = summary
        self._set_priors(totals)
        self.feature_all_ = self.feature_count_.sum(axis=0)
        others = np.subtract(self.feature_all_, self.feature_count_, order=_layout(len(totals)))
        others += self._smoothing()
        weights = log_shares(others, others.sum(axis=1, keepdims=True))
        if not np.asarray(self.alpha).all():
            np.maximum(weights, LEAST_LOG, out=weights)
        sums = weights.sum(axis=1, keepdims=True) if self.norm else np.array(-1.0)
        weights *= 1 / np.where(sums < 0, sums, -1)  # a lone column has the weight 0
        self.feature_log_prob_ = weights

    def _levels(self) -> Array:
        return np.zeros(len(self.classes_))


class BernoulliNB(DiscreteNaiveBayes):
    """Naive Bayes for yes-or-no columns. Unlike :class:`MultinomialNB`, it counts a word's absence as evidence.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to the counts of yes and of no; 1 is Laplace smoothing.
    force_alpha : bool, default=True
        If False, ``alpha`` is at least 1e-10.
    binarize : float or None, default=0.0
        A larger value means yes. With None, X must lie between 0 and 1 already.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Given priors, which override ``fit_prior``.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.naive_bayes import BernoulliNB
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"]).predict_proba([[0, 1]])
    array([[0.2, 0.8]])
    """

    _rules: ClassVar = DiscreteNaiveBayes._rules | {"binarize": rules.NONE | rules.NON_NEGATIVE}
    feature_count_: Array

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _answers(self, X: Matrix) -> Matrix:
        values = X if isinstance(X, np.ndarray) else X.data
        if self.binarize is None:
            if values.min(initial=0) < 0 or values.max(initial=0) > 1:
                raise rules.UnsupportedError("With binarize=None, X must lie between 0 and 1.")
            return X
        answers = (values > self.binarize).astype(np.float32)
        return answers if isinstance(X, np.ndarray) else csr_array((answers, X.indices, X.indptr), X.shape)

    def _count(self, chunk: Chunk) -> tuple[Array, Array]:
        X = chunk.X
        counts = np.zeros((len(self.classes_), X.shape[1]))
        require_finite(X)
        for rows, block in dense_blocks(X):
            self._add_rows(counts, chunk, rows, self._answers(block))
        return self._class_totals(chunk), counts

    def _set_parameters(self, summary: tuple[Array, Array]) -> None:
        totals, counts = summary
        self._set_priors(totals)
        alpha = self._smoothing()
        sizes = self.class_count_[:, None]
        self.feature_count_ = counts
        self.feature_log_prob_ = log_shares(counts + alpha, sizes + 2 * alpha)
        log_no = log_shares((sizes - counts).clip(0) + alpha, sizes + 2 * alpha).clip(LEAST_LOG)
        self._log_odds = np.subtract(self.feature_log_prob_.clip(LEAST_LOG), log_no, order=_layout(len(totals))).T
        self._log_all_no = log_no.sum(axis=1)

    def _joint(self, X: Matrix) -> Array:
        require_finite(X)
        levels = self.class_log_prior_ + self._log_all_no
        return np.concatenate([_scores(self._answers(block), self._log_odds.T, levels) for _, block in dense_blocks(X)])
