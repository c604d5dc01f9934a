"""AdaBoost."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import fit_features, known_features, row_blocks, to_dense
from fastml._base.input.targets import sample_weights, weighted_classes
from fastml._base.models.scoring import Classifier
from fastml._base.stats.moments import weighted_sum
from fastml._typing import Array, Data, Matrix, Seed
from fastml.ensemble._stumps import SortedColumns, Stump

LEAST_WEIGHT = float(np.finfo(float).eps)  # a row that fell lower could give one learner an overwhelming vote
MOST_ROWS = 2**31 - 1  # the sorted columns hold row numbers in 32 bits


class AdaBoostClassifier(Classifier, Estimator):
    """Boosting under the exponential loss (SAMME): each weak learner attends to the rows that the others got wrong.

    Parameters
    ----------
    estimator : classifier, optional
        The weak learner, whose ``fit`` must take ``sample_weight``. By default, a stump of least Gini impurity.
    n_estimators : int, default=50
        The most learners. One that is perfect, or no better than chance, ends the fit.
    learning_rate : float, default=1.0
        Scales each learner's vote.
    random_state : int or RandomState, optional
        Seeds a given learner. Of equally good stumps, the first column's is taken.

    Attributes
    ----------
    estimators_ : list
        The fitted learners. A stump has ``feature``, ``threshold``, ``below``, ``above`` and ``predict``.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Their votes and weighted errors; 0 and 1 after an early end.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the votes.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 1, 0, 0]
    >>> AdaBoostClassifier(n_estimators=3).fit(X, y).predict(X)
    array([0, 0, 1, 1, 0, 0])
    """

    _rules: ClassVar = {
        "estimator": rules.NONE
        | rules.Rule(
            "a classifier that takes sample_weight",
            lambda one: has_fit_parameter(one, "sample_weight") and is_classifier(one),
        ),
        "n_estimators": rules.integer(1),
        "learning_rate": rules.POSITIVE,
        "random_state": rules.SEED,
    }

    def __init__(
        self, estimator: Any = None, *, n_estimators: int = 50, learning_rate: float = 1.0, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the learners in turn.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = fit_features(self, X)
        if X.shape[0] > MOST_ROWS:
            raise ValueError(f"AdaBoostClassifier takes at most {MOST_ROWS:,} rows.")
        self.classes_, _, codes, weights = weighted_classes(
            y, X.shape[0], sample_weights(sample_weight, X.shape[0]), None
        )
        if weights is not None and not weights.all():
            X, codes, weights = X[weights > 0], codes[weights > 0], weights[weights > 0]
        self.n_classes_ = k = len(self.classes_)
        codes = codes.astype(np.int32)
        weights = np.ones(len(codes)) if weights is None else weights
        columns = SortedColumns(X) if self.estimator is None else None
        random = check_random_state(self.random_state)
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        self._learners: list[Any] = []
        for turn in range(self.n_estimators):
            weights = (weights / weights.sum()).clip(LEAST_WEIGHT)
            learner, answers = columns.best(codes, weights, k) if columns else self._learn(X, codes, weights, random)
            wrong = answers != codes
            error = weighted_sum(weights * wrong, None)
            if turn and error >= (1 - 1 / k) * (1 - 1e-12):
                break
            self._learners.append(tuple(learner) if columns else learner)
            if not 0 < error < (1 - 1 / k) * (1 - 1e-12):  # a first learner that is useless still gives the majority
                self.estimator_weights_[turn] = 1
                self.estimator_errors_[turn] = error
                break
            vote = self.learning_rate * np.log((1 - error) / error * (k - 1))
            self.estimator_weights_[turn] = vote
            self.estimator_errors_[turn] = error
            weights *= np.where(wrong, 1, np.exp(-min(vote, 700)))
        return self

    def _learn(self, X: Matrix, codes: Array, weights: Array, random: np.random.RandomState) -> tuple[Any, Array]:
        learner = clone(self.estimator)
        seeded = sorted(name for name in learner.get_params() if name.rpartition("__")[2] == "random_state")
        learner.set_params(**{name: random.randint(2**31 - 1) for name in seeded})
        learner.fit(X, self.classes_[codes], sample_weight=weights)
        return learner, self.classes_.searchsorted(learner.predict(X))

    @property
    def estimators_(self) -> list[Any]:
        check_is_fitted(self)
        return [
            Stump(*one[:2], *self.classes_[list(one[2:])]) if isinstance(one, tuple) else one for one in self._learners
        ]

    @property
    def feature_importances_(self) -> Array:
        check_is_fitted(self)
        votes = self.estimator_weights_[: len(self._learners)] / self.estimator_weights_.sum()
        if not isinstance(self._learners[0], tuple):
            return np.asarray(votes @ [learner.feature_importances_ for learner in self._learners])
        features, thresholds, _, _ = zip(*self._learners, strict=True)
        return np.bincount(features, votes * np.isfinite(thresholds), self.n_features_in_)

    def _tally(self, X: Matrix, turns: slice) -> Array:
        """These learners' votes for each class."""
        learners = self._learners[turns]
        votes = self.estimator_weights_[: len(self._learners)][turns]
        one_hot = np.eye(self.n_classes_)
        if not isinstance(learners[0], tuple):
            answers = (self.classes_.searchsorted(learner.predict(X)) for learner in learners)
            return np.asarray(sum(vote * one_hot[codes] for vote, codes in zip(votes, answers, strict=True)))
        features, thresholds, below, above = map(np.array, zip(*learners, strict=True))
        vote_changes = votes[:, None] * (one_hot[above] - one_hot[below])
        blocks = row_blocks(X.shape[0], len(votes), 2**17)
        tallies = np.vstack([(to_dense(X[rows][:, features]) > thresholds) @ vote_changes for rows in blocks])
        return np.asarray(tallies + votes @ one_hot[below])

    def _scores(self, tallies: Array) -> Array:
        """A vote counts 1 for its class and -1 / (k - 1) for each other."""
        k = self.n_classes_
        return np.asarray((k * tallies / tallies.sum(axis=1, keepdims=True) - 1) / (k - 1))

    def _final(self, X: Data) -> Array:
        return self._scores(self._tally(known_features(self, X), slice(None)))

    def _staged(self, X: Data) -> Iterator[Array]:
        X = known_features(self, X)
        tallies = np.zeros(1)
        for turn in range(len(self._learners)):
            yield self._scores(tallies := tallies + self._tally(X, slice(turn, turn + 1)))

    def _decisions(self, scores: Array) -> Array:
        return scores[:, 1] - scores[:, 0] if self.n_classes_ == 2 else scores

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """Each class's net share of the votes. With two classes, one score that is positive for the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._decisions(self._final(X))

    @rowwise
    def predict(self, X: Data) -> Array:
        """The class with the most votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self._final(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """The softmax of the scores. It ranks rows well, but is not calibrated.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.asarray(softmax(self._final(X) / (self.n_classes_ - 1), axis=1))

    @rowwise
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.asarray(log_softmax(self._final(X) / (self.n_classes_ - 1), axis=1))

    def staged_decision_function(self, X: Data) -> Iterator[Array]:
        """``decision_function`` after each learner.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        iterator of ndarray
        """
        return map(self._decisions, self._staged(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """``predict`` after each learner.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        iterator of ndarray
        """
        return (self.classes_[scores.argmax(axis=1)] for scores in self._staged(X))

    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """``predict_proba`` after each learner.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        iterator of ndarray
        """
        return (softmax(scores / (self.n_classes_ - 1), axis=1) for scores in self._staged(X))

    def staged_score(self, X: Data, y: Data, sample_weight: Data = None) -> Iterator[float]:
        """The accuracy after each learner.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        iterator of float
        """
        return (accuracy_score(y, labels, sample_weight=sample_weight) for labels in self.staged_predict(X))
