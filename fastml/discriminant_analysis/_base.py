"""What the discriminants share: the classes' moments, priors and shrunken covariances."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from fastml._base import rules
from fastml._base.chunks.reading import labelled, read_rows, rowwise
from fastml._base.chunks.sweep import Chunk, InMemory, Rows
from fastml._base.folds import training_weights
from fastml._base.input.features import row_blocks, to_dense
from fastml._base.input.targets import probabilities
from fastml._base.models.generative import BayesClassifier
from fastml._base.search.protocol import SharesWork
from fastml._base.search.sharing import FitFold, fit_each, merged_summaries, rows_for_folds, take_chunk
from fastml._base.stats.gaussians import ClassMoments, Gaussians, class_moments, coded_moments, members
from fastml._base.stats.moments import Moments, diagonals, weighted_sum
from fastml._typing import Array, Data

FEW_SCATTER_VALUES = 2**18  # candidates share the classes' scatters up to this size, however small X is
MOST_SCATTER_VALUES = 2**23  # and never beyond this


class Training(NamedTuple):
    rows: Rows  # whose y is the classes' codes
    moments: Moments
    sizes: Array  # each class's rows of positive weight


class Discriminant(SharesWork, BayesClassifier):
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

    @abstractmethod
    def _estimate(self, training: Training) -> None:
        """Set the fitted attributes, but for the priors and the means."""

    def _read(self, X: Data, y: Data, sample_weight: Data = None, *, in_place: bool = True) -> Rows:
        if self.covariance_estimator is not None and (self.shrinkage or sample_weight is not None):
            raise ValueError("covariance_estimator cannot be combined with shrinkage or with sample_weight.")
        unchunked = "covariance_estimator" * (self.covariance_estimator is not None)
        self.classes_, rows = labelled(read_rows(self, X, y, sample_weight, unchunked=unchunked, in_place=in_place))
        return rows

    def _training(self, rows: Rows, *, each: bool) -> Training:
        """``each`` asks for each class's whole scatter, not only its diagonal."""
        full = each and self.covariance_estimator is None
        return Training(rows, *class_moments(rows, len(self.classes_), full=full))

    def _learn(self, training: Training) -> None:
        moments = training.moments
        shares = moments.mass if self.priors is None else np.asarray(self.priors, float)
        self.priors_ = probabilities(shares / (shares.sum() or 1), self.classes_.shape, "priors")
        self.means_ = moments.means
        self._estimate(training)

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """Each class's scatter serves every shrinkage and prior, if those matrices are not much larger than X."""
        if len(models) == 1 or any(model.covariance_estimator is not None for model in models):
            return super()._fit_together(models, X, y, **params)
        reader = copy(models[0])
        rows = reader._read(X, y, **params)
        size = 0 if rows.whole is None else np.prod(rows.whole.X.shape)
        if len(reader.classes_) * rows.d**2 > max(min(size, MOST_SCATTER_VALUES), FEW_SCATTER_VALUES):
            return super()._fit_together(models, X, y, **params)
        training = reader._training(rows, each=True)
        return fit_each(models, reader, lambda model: model._learn(training))

    @classmethod
    def _share_folds(
        cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any
    ) -> FitFold | None:
        if any(model.covariance_estimator is not None for model in models):
            return None
        reader = copy(models[0])
        if (whole := rows_for_folds(reader, X, y, trains, **params)) is None:
            return None
        count = len(reader.classes_)
        n, d = whole.X.shape
        if count * d**2 > MOST_SCATTER_VALUES or min(map(len, trains)) <= 2 * d:
            return None

        def summarise(block: Array) -> ClassMoments:
            return coded_moments(take_chunk(whole, block), count, True)

        moments_of = merged_summaries(trains, n, whole.weights, summarise, ClassMoments.merged, count * d)
        if moments_of is None:
            return None

        def fit(models: Sequence[Self], index: int) -> Sequence[Self | Exception]:
            rows = InMemory(whole._replace(weights=training_weights(whole.weights, trains[index], n)))
            training = Training(rows, *moments_of(index))
            return fit_each(models, reader, lambda model: model._learn(training))

        return fit

    def _class_covariances(self, training: Training) -> Array:
        rows, moments, _ = training
        if rows.whole is not None and self.covariance_estimator is not None:
            classes = (to_dense(rows.whole.X[some]) for some in members(rows.whole.y, len(self.classes_)))
            return np.array([_estimated(self.covariance_estimator, X) for X in classes], float)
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
        if chunk.weights is not None:
            rows = rows[chunk.weights[rows] > 0]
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


def _estimated(estimator: Any, X: Array) -> Any:
    """The covariance by a copy of the estimator, which needs only a ``fit`` that sets it."""
    fitted = clone(estimator, safe=False)
    fitted.fit(X)
    if not hasattr(fitted, "covariance_"):
        raise ValueError(f"covariance_estimator must set covariance_ in its fit, and {type(fitted).__name__} does not.")
    return fitted.covariance_
