"""The linear support vector classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend.threads import check_cancelled
from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features
from fastml._base.input.targets import sample_weights, weighted_classes
from fastml._base.models.linear import LinearClassifier, one_against_rest, padded_history
from fastml._base.search.protocol import SharesWork, attempt
from fastml._base.search.sharing import AMPLE_ITERATIONS, adopt, learned, siblings, takes_only_weights
from fastml._solvers.glm.newton import Control
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._solvers.hinge.linear_svm import Solution, row_squares, solve_crammer_singer, solve_svms
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array, Data, Seed


class LinearSVC(SharesWork, LinearClassifier):
    """A linear support vector classifier for many rows, with each class against the rest or all together.

    It minimises C times the summed loss plus ``|w|^2 / 2`` or ``|w|_1``. As in scikit-learn, the intercept over
    ``intercept_scaling`` counts as one of the coefficients.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    tol : float, default=1e-4
        The squared hinge stops as :class:`~fastml.linear_model.LogisticRegression` does; the hinge, when the duality
        gap is this share of the cost. On the dual, the squared hinge stops at a gap of a tenth of that.
    C : float, default=1.0
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        "crammer_singer" fits all classes together: a row's loss is the most by which another class's score comes
        within 1 of its own. ``penalty`` and ``loss`` then have no effect.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        Raise it to free the intercept from the penalty.
    class_weight : dict or "balanced", optional
        Multiplies C for each class's rows; against the rest of several, only in that class's own problem.
    verbose : int, default=0
        Show a progress bar.
    max_iter : int, default=1000
    dual, random_state
        Have no effect: wide sparse data goes to coordinate descent on the dual, and the rest, or what that is slow
        on, to Newton's method on the primal. "crammer_singer" always starts on the dual.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The most for any class.
    history_ : ndarray
        The cost over C, per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> LinearSVC(loss="hinge").fit([[-2], [2]], ["no", "yes"]).coef_.round(3)
    array([[0.5]])
    """

    _rules: ClassVar = {
        "penalty": rules.one_of("l2", "l1"),
        "loss": rules.one_of("squared_hinge", "hinge"),
        "dual": rules.FLAG | rules.one_of("auto"),
        "multi_class": rules.one_of("ovr", "crammer_singer"),
        "fit_intercept": rules.FLAG,
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(1),
        **dict.fromkeys(["tol", "C", "intercept_scaling"], rules.POSITIVE),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    def _problems(self, X: Data, y: Data, sample_weight: Data) -> tuple[list[Objective], Penalty]:
        X = fit_features(self, X, finite=False)
        own = sample_weights(sample_weight, X.shape[0])
        self.classes_, _, codes, weights = weighted_classes(y, X.shape[0], own, self.class_weight)
        loss = Loss(Family.SMOOTH_HINGE, shape=1e-300) if self.loss == "hinge" else Loss(Family.SQUARED_HINGE)
        scaling = self.intercept_scaling if self.fit_intercept else None
        objectives = [
            Objective(X, target, weights, loss, bool(self.fit_intercept), intercept_scaling=scaling)
            for target in one_against_rest(codes, len(self.classes_))
        ]
        if len(objectives) > 1 and weights is not None:
            rest = (weights > 0) * (1.0 if own is None else own)
            objectives = [replace(one, weights=np.where(one.y > 0, weights, rest)) for one in objectives]
        return objectives, self._penalty()

    def _penalty(self) -> Penalty:
        return Penalty(l1=1 / self.C) if self.penalty == "l1" else Penalty(l2=1 / self.C)

    def _problem(self, X: Data, y: Data, sample_weight: Data) -> tuple[Objective, Penalty]:
        if self.multi_class == "crammer_singer":
            raise ValueError("The cost of multi_class='crammer_singer' is not offered as a function. Use 'ovr'.")
        (objective, *others), penalty = self._problems(X, y, sample_weight)
        if others:
            raise ValueError("One against the rest has a cost for each class. Ask for one, with y == label.")
        return objective, penalty

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if self.multi_class == "crammer_singer":
            return self._fit_jointly(X, y, sample_weight)
        objectives, _ = self._problems(X, y, sample_weight)
        self._solve(objectives, row_squares(objectives[0]), None)
        return self

    def _fit_jointly(self, X: Data, y: Data, sample_weight: Data) -> Self:
        X = fit_features(self, X, finite=False)
        own = sample_weights(sample_weight, X.shape[0])
        self.classes_, _, codes, weights = weighted_classes(y, X.shape[0], own, self.class_weight)
        k = len(self.classes_)
        scaling = self.intercept_scaling if self.fit_intercept else None
        hinge = Loss(Family.SMOOTH_HINGE)
        objective = Objective(X, codes.astype(float), weights, hinge, bool(self.fit_intercept), k, None, scaling)
        control = Control("LinearSVC", self.tol, self.max_iter, self.verbose)
        W, history, _ = solve_crammer_singer(objective, float(self.C), control)
        self._keep(W[1:] - W[:1] if k == 2 else W, X.dtype)
        self.history_ = np.array(history)
        self.n_iter_ = len(history)
        return self

    def _solve(self, objectives: list[Objective], squares: Array | None, last: list[Solution] | None) -> list[Solution]:
        """Finish the fit, starting from the solutions for another C if there are any."""
        if (self.penalty, self.loss) == ("l1", "hinge"):
            raise ValueError("penalty='l1' needs loss='squared_hinge'.")
        control = Control("LinearSVC", self.tol, self.max_iter, self.verbose)
        solutions = solve_svms(objectives, self._penalty(), control, squares, last)
        self._keep(
            np.vstack([one.W for one in solutions]), objectives[0].X.dtype
        )  # a penalised intercept has no origin
        self.history_ = padded_history([one.history for one in solutions])
        self.n_iter_ = len(self.history_)
        return solutions

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """Models of one objective go from the smallest C up, each starting at the last one's solution."""
        is_joint = any(model.multi_class == "crammer_singer" for model in models)
        if len(models) == 1 or is_joint or not takes_only_weights(y, params):
            return super()._fit_together(models, X, y, **params)
        errors: dict[int, Exception] = {}
        for path in siblings(models, "penalty", "loss", "fit_intercept", "intercept_scaling", "class_weight"):
            objectives, _ = path[0]._problems(X, y, params.get("sample_weight"))
            squares = row_squares(objectives[0])
            features = learned(path[0])
            last: list[Solution] | None = None
            for model in sorted(path, key=lambda model: model.C):
                check_cancelled()
                adopt(model, features)
                start = last if model.max_iter >= AMPLE_ITERATIONS else None
                solved = attempt(model._solve, objectives, squares, start)
                if isinstance(solved, Exception):
                    errors[id(model)] = solved
                else:  # a fit that max_iter cuts short would pass its head start on
                    last = solved if model.n_iter_ < model.max_iter else None
        return [errors.get(id(model), model) for model in models]
