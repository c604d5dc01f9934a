"""AdaBoost."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features, known_features
from fastml._base.input.targets import sample_weights, weighted_classes
from fastml._base.models.scoring import Classifier
from fastml._base.stats.moments import weighted_sum
from fastml._base.walking import Walker
from fastml._solvers.trees.grown import Grown, pruned
from fastml._typing import Array, Data, Matrix, Seed
from fastml.ensemble._stumps import Cut, SortedColumns, as_trees, first_best, stumps_of_format_1
from fastml.tree import DecisionTreeClassifier
from fastml.tree._base import SEEDS, GrownModel, Shared, Targets

LEAST_WEIGHT = float(np.finfo(float).eps)  # a row that fell lower could give one learner an overwhelming vote
MOST_ROWS = 2**31 - 1  # the sorted columns hold row numbers in 32 bits

Learn = Callable[[Array], tuple[Any, Array]]  # from the rows' weights to a fitted learner and its class for each row


def _stored_like(given: Data, X: Matrix) -> Matrix:
    """X in the caller's kind of sparse container, for a learner that is not ours to choose one for.

    ``*`` means one thing for sparse matrices and another for sparse arrays, and a learner that needs CSC would
    otherwise convert X in every round.
    """
    if not sparse.issparse(given):
        return X
    container = sparse.csr_matrix if sparse.isspmatrix(given) else sparse.csr_array
    return container(X).asformat("csc" if given.format == "csc" else "csr")


class AdaBoostClassifier(Classifier, GrownModel):
    """Boosting under the exponential loss (SAMME): each weak learner attends to the rows that the others got wrong.

    Parameters
    ----------
    estimator : classifier, optional
        The weak learner, whose ``fit`` must take ``sample_weight``. By default, a stump:
        ``DecisionTreeClassifier(max_depth=1)``. fastml's trees rank the columns only once, and take missing values.
    n_estimators : int, default=50
        The most learners. One that is perfect, or no better than chance, ends the fit.
    learning_rate : float, default=1.0
        Scales each learner's vote.
    random_state : int or RandomState, optional
        Seeds a given learner. Of equally good default stumps, the first column's is taken, unless values are missing.

    Attributes
    ----------
    estimators_ : list
        The fitted learners.
    estimator_ : classifier
        The unfitted learner.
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            not isinstance(self.estimator, BaseEstimator) or get_tags(self.estimator).input_tags.allow_nan
        )
        return tags

    def _from_format_1(self, state: dict[str, Any]) -> None:
        if "_learners" in state and isinstance(state["_learners"][0], tuple):
            grown = stumps_of_format_1(state["_learners"], state["n_classes_"])
            state |= {"_trees": grown.trees._asdict(), "_statistics": list(grown[1:]), "_learners": []}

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
        given = X
        X = fit_features(self, X, finite=not get_tags(self).input_tags.allow_nan)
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
        if self._grows_trees():
            learn = self._tree_learner(X, codes)
        else:
            learn = self._other_learner(_stored_like(given, X), codes)
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        learners = []
        for turn in range(self.n_estimators):
            weights = (weights / weights.sum()).clip(LEAST_WEIGHT)
            learner, answers = learn(weights)
            wrong = answers != codes
            error = weighted_sum(weights * wrong, None)
            if turn and error >= (1 - 1 / k) * (1 - 1e-12):
                break
            learners.append(learner)
            if not 0 < error < (1 - 1 / k) * (1 - 1e-12):  # a first learner that is useless still gives the majority
                self.estimator_weights_[turn] = 1
                self.estimator_errors_[turn] = error
                break
            vote = self.learning_rate * np.log((1 - error) / error * (k - 1))
            self.estimator_weights_[turn] = vote
            self.estimator_errors_[turn] = error
            weights *= np.where(wrong, 1, np.exp(-min(vote, 700)))
        self._keep_learners(learners)
        return self

    def _unfitted_learner(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else clone(self.estimator)

    def _grows_trees(self) -> bool:
        given = self.estimator
        return given is None or (type(given) is DecisionTreeClassifier and given.class_weight is None)

    def _tree_learner(self, X: Matrix, codes: Array) -> Learn:
        if self.estimator is None and kernels.columns.all_finite(X.ravel() if isinstance(X, np.ndarray) else X.data):
            columns = SortedColumns(X)
            return lambda weights: columns.best(codes, weights, self.n_classes_)
        tree = self._unfitted_learner()
        tree._check_parameters()
        tree.n_features_in_ = X.shape[1]
        tree.n_outputs_ = 1
        ranks = Shared().ranks(X)
        random = check_random_state(self.random_state)

        def learn(weights: Array) -> tuple[Grown, Array]:
            seed = 0 if self.estimator is None else random.randint(SEEDS)
            grown = pruned(
                tree._grow_one(ranks, Targets(codes[:, None], weights, [self.n_classes_]), seed), tree.ccp_alpha
            )
            leaves = Walker(grown.trees._asdict(), X.shape[1]).leaves(X)[:, 0]
            return grown, first_best(grown.trees.value).take(leaves)

        return learn

    def _other_learner(self, X: Matrix, codes: Array) -> Learn:
        random = check_random_state(self.random_state)

        def learn(weights: Array) -> tuple[Any, Array]:
            learner = self._unfitted_learner()
            seeded = sorted(name for name in learner.get_params() if name.rpartition("__")[2] == "random_state")
            learner.set_params(**{name: random.randint(SEEDS) for name in seeded})
            learner.fit(X, self.classes_[codes], sample_weight=weights)
            return learner, self.classes_.searchsorted(learner.predict(X))

        return learn

    def _keep_learners(self, learners: list[Any]) -> None:
        """Trees are joined, so that one walk goes through all; ``_learners`` is then empty."""
        for name in ("_trees", "_statistics", "_walker"):
            self.__dict__.pop(name, None)
        self._learners = [] if self._grows_trees() else learners
        if not self._learners:
            self._keep(as_trees(learners) if isinstance(learners[0], Cut) else Grown.join(learners))

    def _n_learners(self) -> int:
        return len(self._learners) or len(self._all_trees().starts) - 1

    def _read(self, X: Data) -> Matrix:
        if vars(self).get("_learners"):
            return _stored_like(X, known_features(self, X, finite=False, in_place=False))
        return known_features(self, X, finite=False, in_place=True)

    def _members(self) -> list[Any]:
        outputs = ("classes_", "n_classes_")
        learner = self._unfitted_learner() if self._grows_trees() else DecisionTreeClassifier()
        return [clone(learner)._as_member(self, tree, outputs) for tree in self._grown().each()]

    @property
    def estimator_(self) -> Any:
        check_is_fitted(self)
        return self._unfitted_learner()

    @property
    def estimators_(self) -> list[Any]:
        check_is_fitted(self)
        return list(self._learners or self._view("estimators_", self._members))

    @property
    def feature_importances_(self) -> Array:
        learners = self.estimators_
        votes = self.estimator_weights_[: len(learners)] / self.estimator_weights_.sum()
        return np.asarray(votes @ [learner.feature_importances_ for learner in learners])

    def _voter(self) -> Walker:
        """The trees, in which each node gives its tree's vote to its class."""
        trees = self._all_trees()
        votes = self.estimator_weights_[: self._n_learners()].repeat(np.diff(trees.starts))
        value = votes[:, None] * (first_best(trees.value)[:, None] == np.arange(self.n_classes_))
        return Walker(trees._replace(value=value)._asdict(), self.n_features_in_)

    def _tally(self, X: Matrix, first: int, last: int) -> Array:
        """These learners' votes for each class."""
        if not self._learners:
            return np.asarray(self._view("voter", self._voter).sums(X, first=first, last=last))
        one_hot = np.eye(self.n_classes_)
        answers = (self.classes_.searchsorted(learner.predict(X)) for learner in self._learners[first:last])
        pairs = zip(self.estimator_weights_[first:last], answers, strict=True)
        return np.asarray(sum(vote * one_hot[codes] for vote, codes in pairs))

    def _scores(self, tallies: Array) -> Array:
        """A vote counts 1 for its class and -1 / (k - 1) for each other."""
        k = self.n_classes_
        return np.asarray((tallies / tallies.sum(axis=1, keepdims=True) * k - 1) / (k - 1))

    def _final(self, X: Data) -> Array:
        return self._scores(self._tally(self._read(X), 0, self._n_learners()))

    def _staged(self, X: Data) -> Iterator[Array]:
        X = self._read(X)
        tallies = np.zeros(1)
        for turn in range(self._n_learners()):
            yield self._scores(tallies := tallies + self._tally(X, turn, turn + 1))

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
