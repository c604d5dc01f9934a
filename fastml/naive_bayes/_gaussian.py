"""Naive Bayes for measurements."""

from typing import Any, ClassVar

import numpy as np

from fastml._base import rules
from fastml._base.chunks.sweep import Chunk
from fastml._base.input.targets import probabilities
from fastml._base.models.generative import GaussianClassifier
from fastml._base.stats.gaussians import ClassMoments, Gaussians, coded_moments, effective_rows
from fastml._base.stats.moments import Moments
from fastml._typing import Array, Data
from fastml.naive_bayes._base import NaiveBayes

FLOOR = 1e-9  # of each column's own variance


def smoothed_variances(
    variances: Array, totals: Array, rows: Array, var_smoothing: float | None
) -> tuple[Array, Array]:
    """The variances (classes, columns) to use, and what was added to each column's.

    ``totals`` are the variances over all classes. ``rows`` are the sample sizes, in one column or in one for each.
    """
    if var_smoothing is not None:
        floors = np.full_like(totals, var_smoothing * totals.max(initial=0))
        return variances + floors, floors
    floors = FLOOR * totals
    # Or a value that a class merely has not shown yet would rule it out.
    return np.where(variances > 0, variances, totals * (rows + 1) ** -0.5) + floors, floors


def inverse_deviations(variances: Array, seen: Array) -> Array:
    """Zero for a column that is constant in all the classes that were ``seen``."""
    spread = variances > 0
    if not (spread[seen] == spread[seen.argmax()]).all():
        raise rules.UnsupportedError(
            "A column is constant within a class, so its density is infinite. Raise var_smoothing."
        )
    return np.asarray(np.where(spread, variances, np.inf) ** -0.5)


class GaussianNB(NaiveBayes, GaussianClassifier):
    """Naive Bayes with a Gaussian for each class and column.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        By default, the classes' shares of the weight.
    var_smoothing : float, optional
        This share of the largest column's variance is added to all variances. By default each column gets 1e-9 of its
        own, so that units do not matter; a constant column is ignored; and where a column is constant in a class of n
        rows, the class gets the column's variance over the root of n + 1.

    Attributes
    ----------
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means and variances.
    epsilon_ : ndarray of shape (n_features,)
        What was added to the variances.
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[-3], [-1], [1], [3]], ["low", "low", "high", "high"])
    >>> model.predict_proba([[0], [0.5]]).round(3)
    array([[0.5  , 0.5  ],
           [0.881, 0.119]])
    """

    _rules: ClassVar = {
        "priors": rules.NONE | rules.each(rules.SHARE),
        "var_smoothing": rules.NONE | rules.NON_NEGATIVE,
    }
    theta_: Array
    _scatter: Array
    _class_rows: Array

    def __init__(self, *, priors: Data = None, var_smoothing: float | None = None) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _from_format_1(self, state: dict[str, Any]) -> None:
        if "class_count_" in state:
            state["_class_rows"] = state["class_count_"].copy()

    def _count(self, chunk: Chunk) -> ClassMoments:
        return coded_moments(chunk, len(self.classes_), False)

    def _counted(self) -> ClassMoments:
        return ClassMoments(Moments(self.class_count_, self.theta_, self._scatter), self._class_rows)

    def _merge(self, a: ClassMoments, b: ClassMoments) -> ClassMoments:
        return a.merged(b)

    def _set_parameters(self, summary: ClassMoments) -> None:
        moments, self._class_rows = summary
        self.class_count_, self.theta_, self._scatter = moments
        self.var_, self.epsilon_ = smoothed_variances(
            moments.covariances()[:, 0],
            moments.total_variances(),
            effective_rows(moments.mass, self._class_rows)[:, None],
            self.var_smoothing,
        )
        shares = moments.mass / moments.mass.sum() if self.priors is None else self.priors
        self.class_prior_ = probabilities(shares, self.classes_.shape, "priors")

    def _gaussians(self) -> Gaussians:
        seen = self.class_count_ > 0
        whiteners = inverse_deviations(self.var_, seen)[:, None]
        return Gaussians.of(self.theta_, whiteners, self.class_prior_ * seen)
