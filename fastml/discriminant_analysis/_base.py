"""What the discriminants share: the classes' moments, priors and shrunken covariances."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone

from fastml._base import rules
from fastml._base.features import fit_features, known_features, row_blocks, to_dense
from fastml._base.gaussians import Gaussians, Moments, group_moments, members, scatter_within
from fastml._base.generative import BayesClassifier
from fastml._base.statistics import weighted_sum
from fastml._base.targets import probabilities, sample_weights, weighted_classes
from fastml._typing import Array, Data, Matrix


class Training(NamedTuple):
    X: Matrix
    weights: Array | None
    codes: Array
    moments: Moments  # of independent columns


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

    def _training(self, X: Data, y: Data, sample_weight: Data) -> Training:
        X = fit_features(self, X, finite=False)
        weights = sample_weights(sample_weight, X.shape[0])
        if self.covariance_estimator is not None and (self.shrinkage or weights is not None):
            raise ValueError("covariance_estimator cannot be combined with shrinkage or with sample_weight.")
        self.classes_, _, codes, _ = weighted_classes(y, X.shape[0], weights, None)
        codes = codes.astype(np.int32)
        moments = group_moments(X, weights, codes, len(self.classes_), full=False)
        shares = moments.mass if self.priors is None else np.asarray(self.priors, float)
        self.priors_ = probabilities(shares / (shares.sum() or 1), self.classes_.shape, "priors")
        self.means_ = moments.means
        return Training(X, weights, codes, moments)

    def _class_covariances(self, training: Training) -> Iterator[Array]:
        (X, weights, codes, moments), units = training, training.moments.units()
        for code, rows in enumerate(members(codes, len(self.classes_))):
            if self.covariance_estimator is not None:
                yield np.array(clone(self.covariance_estimator).fit(to_dense(X[rows])).covariance_, float)
                continue
            covariance = scatter_within(X, rows, weights, codes, moments.means) / moments.mass[code]
            if isinstance(self.shrinkage, str):
                scale = np.where(covariance.diagonal() > 0, covariance.diagonal(), units)
                yield shrink(covariance, _ledoit_wolf(training, code, rows, covariance, scale), scale)
            else:
                yield shrink(covariance, self.shrinkage or 0, np.ones(len(covariance)))

    def decision_function(self, X: Data) -> Array:
        """Each class's log-posterior, up to a term for each row. With two classes, the log-odds of the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = self._joint(known_features(self, X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


def shrink(covariance: Array, share: float, scale: Array) -> Array:
    """Move it, in place, towards the multiple of diag(scale) that has the same trace in those units."""
    target = (covariance.diagonal() / scale).mean() * scale
    covariance *= 1 - share
    covariance[np.diag_indices_from(covariance)] += share * target
    return covariance


def _ledoit_wolf(training: Training, code: int, rows: Array, covariance: Array, scale: Array) -> float:
    """The share that minimises the expected squared error of one class's standardised covariance."""
    X, weights, _, moments = training
    standard, fourth = Gaussians.of(moments.means[[code]], scale[None, None] ** -0.5), 0.0
    for block in row_blocks(len(rows), X.shape[1]):
        powers = standard.squared_distances(X[rows[block]])[:, 0] ** 2
        fourth += weighted_sum(powers, None if weights is None else weights[rows[block]])
    correlation, mass = covariance / np.sqrt(scale) / np.sqrt(scale)[:, None], moments.mass[code]
    size = (correlation**2).sum()
    noise, distance = (fourth / mass - size) / mass, size - correlation.trace() ** 2 / len(scale)
    return float(np.clip(noise / distance, 0, 1)) if distance > 0 else 0.0
