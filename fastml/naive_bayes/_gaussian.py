"""Naive Bayes for measurements."""

from typing import ClassVar

import numpy as np

from fastml._base import rules
from fastml._base.gaussians import Gaussians, Moments, group_moments
from fastml._base.sweep import Chunk
from fastml._base.targets import probabilities
from fastml._typing import Array, Data, Matrix
from fastml.naive_bayes._base import NaiveBayes

FLOOR = 1e-9  # of each column's own variance


class GaussianNB(NaiveBayes):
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

    def __init__(self, *, priors: Data = None, var_smoothing: float | None = None) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _count(self, chunk: Chunk) -> Moments:
        return group_moments(chunk.X, chunk.weights, chunk.y, len(self.classes_), full=False)

    def _counted(self) -> Moments:
        return Moments(self.class_count_, self.theta_, self._scatter)

    def _merge(self, a: Moments, b: Moments) -> Moments:
        return a.merged(b)

    def _adopt(self, moments: Moments) -> None:
        self.class_count_, self.theta_, self._scatter = moments
        totals = moments.total_variances()
        floors = FLOOR * totals if self.var_smoothing is None else self.var_smoothing * totals.max()
        self.epsilon_ = floors + np.zeros_like(totals)
        variances = moments.covariances()[:, 0]
        if self.var_smoothing is None:  # or a value that a class merely has not shown yet would rule it out
            variances = np.where(variances > 0, variances, totals * (moments.mass[:, None] + 1) ** -0.5)
        self.var_ = variances + self.epsilon_
        shares = moments.mass / moments.mass.sum() if self.priors is None else self.priors
        self.class_prior_ = probabilities(shares, self.classes_.shape, "priors")

    def _joint(self, X: Matrix) -> Array:
        seen, spread = self.class_count_ > 0, self.var_ > 0
        if not (spread[seen] == spread[seen.argmax()]).all():
            raise ValueError("A column is constant within a class, so its density is infinite. Raise var_smoothing.")
        whiteners = np.where(spread, self.var_, np.inf)[:, None] ** -0.5
        return Gaussians.of(self.theta_, whiteners, self.class_prior_ * seen).log_densities(X)
