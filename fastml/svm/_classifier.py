"""Support vector classification, one class against one."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import combinations, islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.targets import sample_weights, weighted_classes
from fastml._base.models.scoring import Classifier
from fastml._solvers.box_qp import BoxQP, Problem, Reuse, Solved
from fastml._typing import Array, Data, Matrix, Seed
from fastml.svm._base import KernelMachine, only_support
from fastml.svm._calibration import couple, fit_sigmoid

FOLDS = 5  # whose held-out decision values calibrate the probabilities


@cache
def pair_tables(classes: int) -> tuple[Array, Any]:
    """For each class, its pair with each other class; and (classes, pairs), 1 for a pair's first and -1 its second."""
    first, second = np.triu_indices(classes, 1)
    pairs = np.arange(len(first))
    own = np.empty((classes, classes - 1), np.intp)
    own[first, second - 1] = own[second, first] = pairs
    places = np.append(first, second), np.tile(pairs, 2)
    return own, sparse.csr_array((np.repeat([1.0, -1.0], len(pairs)), places))


def _pair_problems(members: list[Array], bounds: Array) -> Iterator[Problem]:
    """The first class of a pair is the positive one; but of only two classes, the second is."""
    for first, second in combinations(members, 2):
        rows = np.concatenate([first, second])
        signs = np.full(len(rows), 1.0 if len(members) > 2 else -1.0)
        signs[len(first) :] *= -1
        limits = signs * bounds[rows]
        yield Problem(rows, np.minimum(limits, 0), np.maximum(limits, 0), -signs, np.zeros(len(rows)))


def _has_probabilities(model: "SVC") -> bool:
    if not model.probability:
        raise AttributeError("Probabilities need SVC(probability=True).")
    return True


class SVC(Classifier, KernelMachine):
    """Support vector classification, with a machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit of hinge loss. ``np.inf`` asks for a hard margin, and warns if none is found.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of samples and returns their kernel matrix, which is computed whole.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features * X.var()), with the variance weighted as the rows are; "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    probability : bool, default=False
        Calibrate probabilities by five-fold cross-validation, under the class and sample weights. ``predict`` then
        gives the most probable class.
    tol : float, default=1e-3
        The KKT gap at which to stop. It shrinks with the decision function, where that can vary by less than 1.
    class_weight : dict or "balanced", optional
        Multiplies C for each class. "balanced" gives every class the same total weight.
    shrinking : bool, default=True
        Set aside the variables that look settled, and check them again at the end.
    cache_size : float, default=200
        The most MiB of kernel rows to keep, for all threads together. Cheap kernels are recomputed instead.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most pair updates for each problem. -1 allows 5,000 for each row, and at least ten million.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair of classes.
    break_ties : bool, default=False
        Settle tied votes by the decision values, rather than for the first class.
    random_state : int or RandomState, optional
        Draws the folds for ``probability``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight.
    class_weight_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (n_classes - 1, n_SV)
        Each support vector's coefficient against each other class, laid out as in scikit-learn.
    n_support_ : ndarray of shape (n_classes,)
    probA_, probB_ : ndarray of shape (n_pairs,)
        Platt's sigmoid for each pair; empty without ``probability``.
    support_ : ndarray of shape (n_SV,)
        The support vectors' places among the rows passed to ``fit``.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
    intercept_ : ndarray of shape (n_pairs,)
    coef_ : ndarray of shape (n_pairs, n_features)
        Only for the linear kernel. After a fit on sparse X, it and ``dual_coef_`` also have ``toarray``.
    kkt_gap_ : ndarray of shape (n_pairs,)
        The largest violation of the optimality conditions, which ``tol`` bounds.
    duality_gap_ : ndarray of shape (n_pairs,)
        The primal objective minus the dual: the most by which either can be from the optimum.
    n_iter_ : ndarray of shape (n_pairs,)
        Pair updates.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.svm import SVC
    >>> model = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"])
    >>> model.predict([[0.9, 0.8], [0.1, 0.9]]).tolist()
    ['same', 'differ']
    """

    _rules: ClassVar = KernelMachine._rules | {
        "C": rules.POSITIVE | rules.INFINITY,
        "probability": rules.FLAG,
        "class_weight": rules.CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.FLAG,
        "random_state": rules.SEED,
    }
    _follows_votes = False  # whether ``predict`` ignores the probabilities

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its (n_samples, n_samples) matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's bound. A row of zero weight is left out.

        Returns
        -------
        self
        """
        return self._fit(*self._training_data(X), y, sample_weight, Reuse())

    def _looseness(self) -> float:
        return self.C

    def _fit(self, samples: Any, X: Matrix, y: Data, sample_weight: Data, reuse: Reuse) -> Self:
        weights = sample_weights(sample_weight, X.shape[0])
        self.classes_, self.class_weight_, codes, shares = weighted_classes(y, X.shape[0], weights, self.class_weight)
        shares = np.ones(len(codes)) if shares is None else shares
        members = [np.flatnonzero((codes == code) & (shares > 0)) for code in range(len(self.classes_))]

        mass = 2 * self.C * min(shares[rows].sum() for rows in members)  # a pair's two classes balance each other
        solver = self._solver(X, weights, mass, reuse)
        hard_bound = self._hard_bound(solver, weights) if np.inf == self.C else None
        bounds = self.C * shares if hard_bound is None else np.full(len(shares), hard_bound)
        solved = [only_support(one) for one in solver.resume(_pair_problems(members, bounds))]
        self._keep(samples, solver, solved, *self._gather_support(members, solved, len(codes)), hard_bound)
        self.probA_ = self.probB_ = np.empty(0)
        if self.probability:
            self._calibrate(solver, members, bounds, shares)
        return self

    def _gather_support(self, members: list[Array], solved: list[Solved], n: int) -> tuple[Array, Array]:
        """The support vectors of all pairs, class by class, and their coefficients."""
        used = np.zeros(n, bool)
        used[np.concatenate([one.rows for one in solved])] = True
        groups = [rows[used[rows]] for rows in members]
        support = np.concatenate(groups)
        self.n_support_ = np.array([len(rows) for rows in groups], np.int32)
        place = np.empty(n, np.intp)
        ends = self.n_support_.cumsum()
        place[support] = np.arange(len(support))
        dual_coef = np.zeros((len(members) - 1, len(support)))
        for (first, second), one in zip(combinations(range(len(members)), 2), solved, strict=True):
            columns = place[one.rows]
            dual_coef[np.where(columns < ends[first], second - 1, first), columns] = one.beta
        return support, dual_coef

    def _calibrate(self, solver: BoxQP, members: list[Array], bounds: Array, shares: Array) -> None:
        """A held-out row stays in its problem with both bounds zero, so the solver's gradient predicts it."""
        random = check_random_state(self.random_state)
        fold = np.full(len(bounds), -1)
        for rows in members:
            if len(rows) >= FOLDS:  # a smaller class would lose so much to a fold that its rows look like the others
                fold[random.permutation(rows)] = (np.arange(len(rows)) + random.randint(FOLDS)) % FOLDS
        held_out = solver.solve(
            problem._replace(lower=problem.lower * kept, upper=problem.upper * kept)
            for problem in _pair_problems(members, bounds)
            for kept in (fold[problem.rows] != index for index in range(FOLDS))
        )
        sigmoids = []
        for first, _ in combinations(members, 2):
            folds = list(islice(held_out, FOLDS))
            rows = folds[0].rows
            decisions = np.array([one.fitted for one in folds])[fold[rows], np.arange(len(rows))]
            decisions *= 1 if len(members) > 2 else -1
            sigmoids.append(fit_sigmoid(decisions, np.arange(len(rows)) < len(first), shares[rows]))
        self.probA_, self.probB_ = np.array(sigmoids).T.copy()

    def _layout(self) -> tuple[Array, Array]:
        if len(self.classes_) == 2:
            return super()._layout()
        return np.append(0, self.n_support_.cumsum()), pair_tables(len(self.classes_))[0]

    def _votes(self, decisions: Array) -> Array:
        classes = len(self.classes_)  # class c is the second of c pairs, and wins those unless the first does
        return np.asarray((pair_tables(classes)[1] @ (decisions.T > 0)).T + np.arange(classes))

    def _class_scores(self, decisions: Array) -> Array:
        """The votes, plus less than a third from the summed decision values."""
        sums = (pair_tables(len(self.classes_))[1] @ decisions.T).T
        return np.asarray(self._votes(decisions) + sums / (3 * (abs(sums) + 1)))

    def _probabilities(self, decisions: Array) -> Array:
        if not len(self.probA_):
            raise NotFittedError("This SVC was fitted without probability=True. Fit it again.")
        classes = len(self.classes_)
        return couple(expit(-(self.probA_ * (decisions if classes > 2 else -decisions) + self.probB_)), classes)

    def _winners(self, decisions: Array) -> Array:
        if len(self.probA_) and not self._follows_votes:
            scores = self._probabilities(decisions)
        elif len(self.classes_) == 2:
            return self.classes_.take(decisions.ravel() > 0)
        else:
            scores = self._class_scores(decisions) if self.break_ties else self._votes(decisions)
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    def _shaped(self, decisions: Array) -> Array:
        if len(self.classes_) == 2:
            return decisions[:, 0]
        return self._class_scores(decisions) if self.decision_function_shape == "ovr" else decisions

    def _finish(self, method: str, decisions: Array) -> Array:
        if method == "predict_log_proba":
            return np.asarray(np.log(self._probabilities(decisions)))
        finishes = {"predict": self._winners, "decision_function": self._shaped, "predict_proba": self._probabilities}
        return finishes[method](decisions)

    @rowwise
    def predict(self, X: Data) -> Array:
        """The class with most votes; with ``probability``, the most probable one.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._decisions(X, self._winners)

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """Scores for the classes or their pairs. With two classes, one score that is positive for the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
        """
        return self._decisions(X, self._shaped)

    @available_if(_has_probabilities)
    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._decisions(X, self._probabilities)

    @available_if(_has_probabilities)
    @rowwise
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.asarray(np.log(self.predict_proba(X)))
