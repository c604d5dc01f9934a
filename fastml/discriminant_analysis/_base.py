"""What the discriminants share: the classes' moments, priors and shrunken covariances."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone

from fastml._base import rules
from fastml._base.chunks.reading import labelled, read_rows, rowwise
from fastml._base.chunks.sweep import Chunk, Rows
from fastml._base.input.features import row_blocks, to_dense
from fastml._base.input.targets import probabilities
from fastml._base.models.generative import BayesClassifier
from fastml._base.stats.gaussians import Gaussians, class_moments, members
from fastml._base.stats.moments import Moments, diagonals, weighted_sum
from fastml._typing import Array, Data


class Training(NamedTuple):
    rows: Rows  # whose y is the classes' codes
    moments: Moments
    sizes: Array  # each class's rows of positive weight


class Discriminant(BayesClassifier):
    _rules: ClassVar = {
        "solver": rules.one_of("svd", "lsqr", "eigen"),
        "shrinkage": rules.NONE | rules.one_of("auto") | rules.SHARE,
        "priors": rules.NONE | rules.each(rules.NON_NEGATIVE),
        "store_covariance": rules.FLAG,
        "tol": rules.POSITIVE,
        "covariance_estimator": rules.NONE | rules.Rule("an estimator", lambda value: hasattr(value, "fit")),
    }
    shrinkage: float | str | None
    priors: Data
    covariance_estimator: Any

    def _training(self, X: Data, y: Data, sample_weight: Data, *, each: bool) -> Training:
        """``each`` asks for each class's whole scatter, not only its diagonal."""
        if self.covariance_estimator is not None and (self.shrinkage or sample_weight is not None):
            raise ValueError("covariance_estimator cannot be combined with shrinkage or with sample_weight.")
        unchunked = "covariance_estimator" * (self.covariance_estimator is not None)
        self.classes_, rows = labelled(read_rows(self, X, y, sample_weight, unchunked=unchunked, in_place=True))
        moments, sizes = class_moments(rows, len(self.classes_), full=each and not unchunked)
        shares = moments.mass if self.priors is None else np.asarray(self.priors, float)
        self.priors_ = probabilities(shares / (shares.sum() or 1), self.classes_.shape, "priors")
        self.means_ = moments.means
        return Training(rows, moments, sizes)

    def _class_covariances(self, training: Training) -> Array:
        rows, moments, _ = training
        if rows.whole is not None and self.covariance_estimator is not None:
            classes = (to_dense(rows.whole.X[some]) for some in members(rows.whole.y, len(self.classes_)))
            return np.array([clone(self.covariance_estimator).fit(X).covariance_ for X in classes], float)
        covariances = moments.covariances()
        if not isinstance(self.shrinkage, str):
            return np.array([shrink(one, self.shrinkage or 0, np.ones(rows.d)) for one in covariances])
        scales = np.where(diagonals(covariances) > 0, diagonals(covariances), moments.units())
        fourths = rows.sweep(_fourth_powers, moments.means, scales) / moments.mass
        shares = list(map(_ledoit_wolf, covariances, scales, fourths, moments.mass))
        return np.array(list(map(shrink, covariances, shares, scales)))

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """Each class's log-posterior, up to a term for each row. With two classes, the log-odds of the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = self._joint(self._features(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


def shrink(covariance: Array, share: float, scale: Array) -> Array:
    """Move it, in place, towards the multiple of diag(scale) that has the same trace in those units."""
    target = (covariance.diagonal() / scale).mean() * scale
    covariance *= 1 - share
    covariance[np.diag_indices_from(covariance)] += share * target
    return covariance


def _fourth_powers(chunk: Chunk, means: Array, scales: Array) -> Array:
    """The fourth powers of the standardised rows' lengths, summed in each class."""
    sums = np.zeros(len(means))
    for code, rows in enumerate(members(chunk.y, len(means))):
        standard = Gaussians.of(means[[code]], scales[[code], None] ** -0.5)
        for some in (rows[block] for block in row_blocks(len(rows), means.shape[1])):
            powers = standard.squared_distances(chunk.X[some])[:, 0] ** 2
            sums[code] += weighted_sum(powers, None if chunk.weights is None else chunk.weights[some])
    return sums


def _ledoit_wolf(covariance: Array, scale: Array, fourth: float, mass: float) -> float:
    """The share that minimises the expected squared error of one class's standardised covariance."""
    correlation = covariance / np.sqrt(scale) / np.sqrt(scale)[:, None]
    size = (correlation**2).sum()
    noise = (fourth - size) / mass
    distance = size - correlation.trace() ** 2 / len(scale)
    return float(np.clip(noise / distance, 0, 1)) if distance > 0 else 0.0
