"""What linear classifiers share."""

import numpy as np

from fastml._base.estimator import Estimator
from fastml._base.features import known_features
from fastml._base.reading import rowwise
from fastml._base.scoring import Classifier
from fastml._typing import Array, Data


class LinearClassifier(Classifier, Estimator):
    classes_: Array
    coef_: Array
    intercept_: Array

    def _keep(self, W: Array, dtype: np.dtype[np.floating]) -> None:
        self.coef_, self.intercept_ = W[:, :-1].astype(dtype), W[:, -1].astype(dtype)

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """A score for each class. With two classes, one score that is positive for the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = np.asarray(known_features(self, X) @ self.coef_.T + self.intercept_)
        return scores[:, 0] if len(self.coef_) == 1 else scores

    @rowwise
    def predict(self, X: Data) -> Array:
        """The class with the highest score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        scores = self.decision_function(X)
        return np.asarray(self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)))


def one_against_rest(codes: Array, classes: int) -> list[Array]:
    """Targets of 0 and 1: for each class, or of two classes for the second."""
    return [(codes == code).astype(float) for code in range(classes == 2, classes)]


def padded_history(histories: list[list[float]]) -> Array:
    """The summed cost of fits made one after another, as if each had waited for the longest."""
    longest = max(map(len, histories))
    return np.asarray(np.sum([history + history[-1:] * (longest - len(history)) for history in histories], axis=0))
