"""What the classifiers that apply Bayes' rule share."""

from abc import ABCMeta, abstractmethod

import numpy as np

from fastml._backend import kernels
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator
from fastml._base.input.features import known_features
from fastml._base.models.scoring import Classifier
from fastml._typing import Array, Data, Matrix


class BayesClassifier(Classifier, Estimator, metaclass=ABCMeta):
    classes_: Array

    @abstractmethod
    def _joint(self, X: Matrix) -> Array:
        """log p(x, class), up to a term for each row: a new C-ordered float64 array."""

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
        best = self._joint(known_features(self, X)).argmax(axis=1)
        return np.asarray(self.classes_[best])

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
        X = known_features(self, X)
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
        logs = self.predict_log_proba(X)
        return np.asarray(np.exp(logs, out=logs))
