"""What the classifiers that apply Bayes' rule share."""

from abc import ABCMeta, abstractmethod

import numpy as np

from fastml._backend import kernels
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator
from fastml._base.input.features import known_features, require_finite
from fastml._base.models.scoring import Classifier
from fastml._base.stats.gaussians import Gaussians
from fastml._types.enums import Answer
from fastml._typing import Array, Data, Matrix


class BayesClassifier(Classifier, Estimator, metaclass=ABCMeta):
    classes_: Array

    @abstractmethod
    def _joint(self, X: Matrix) -> Array:
        """log p(x, class), up to a term for each row: a new C-ordered float64 array.

        X may be a frame, and may hold NaN or infinity, which this must refuse.
        """

    def _classify(self, X: Matrix, answer: Answer) -> Array:
        """The probabilities, or the place of the best, of two or more classes."""
        return kernels.answers.of_scores(self._joint(X), answer, X.dtype == np.float32)

    def _features(self, X: Data) -> Matrix:
        return known_features(self, X, finite=False, in_place=True)

    def _answer(self, X: Data, answer: Answer) -> Array:
        X = self._features(X)
        if len(self.classes_) > 1:
            return self._classify(X, answer)
        n = len(self._joint(X))  # which checks X
        return np.zeros(n, np.intp) if answer == Answer.BEST else np.ones((n, 1), X.dtype)

    @rowwise
    def predict(self, X: Data) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self._answer(X, Answer.BEST)
        return np.asarray(self.classes_.take(best))

    @rowwise
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of each class's probability, accurate where the probability underflows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        X = self._features(X)
        scores = self._joint(X)
        kernels.densities.normalize(scores)
        if X.dtype == scores.dtype:
            return scores
        scores[scores > -np.finfo(X.dtype).eps] = 0  # as the probability rounds to 1
        return np.asarray(scores.clip(np.finfo(X.dtype).min), X.dtype)

    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """Each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._answer(X, Answer.PROBABILITIES)


class GaussianClassifier(BayesClassifier):
    """Its classes are Gaussians, so one pass checks X, scores it and answers."""

    @abstractmethod
    def _gaussians(self) -> Gaussians:
        """The classes, weighted by their priors."""

    def _joint(self, X: Matrix) -> Array:
        require_finite(X)
        return self._gaussians().log_densities(X)

    def _classify(self, X: Matrix, answer: Answer) -> Array:
        return self._gaussians().classify(X, answer)
