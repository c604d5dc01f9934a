"""Ordinary and ridge-penalised least squares."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.input.features import row_blocks
from fastml._base.models.linear import PENALTY_FACTOR, TakesPenaltyFactors, target_alphas
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._solvers.lstsq.fit_statistics import (
    PendingStatistics,
    pending_statistics,
    stored_singular_values,
)
from fastml._solvers.lstsq.least_squares import ITERATIVE, Solution, least_squares, solve_ahead
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.tsqr import RFactor
from fastml._typing import Array, Data, Seed
from fastml.linear_model._base import control_of
from fastml.linear_model._streaming import StreamingRegressor
from fastml.linear_model._summary import LeastSquaresSummary

FACTORS_AT_ONCE = 2**22  # values in the factors of the penalties that are solved together: 32 MiB
SHARED_RULES = {
    **dict.fromkeys(["fit_intercept", "copy_X", "positive"], rules.FLAG),
    "tol": rules.NON_NEGATIVE,
    "max_iter": rules.NONE | rules.integer(1),
    "learning_rate": rules.POSITIVE,
}


class LinearRegression(LeastSquaresSummary, StreamingRegressor):
    """Ordinary least squares, accurate whatever the columns' units and offsets.

    One pass forms the normal equations, which Cholesky solves. Where a condition estimate calls for it, the answer is
    refined in extra precision, or found by QR. When columns are dependent, it is the answer of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Has no effect: X is never changed.
    tol : float, default=1e-6
        For sparse X with over 1,024 columns, conjugate gradients stop when the gradient has fallen to this share of
        its first size, or to 1e-9 if that is less. It plays no part in the rank.
    n_jobs : int, optional
        Has no effect: :func:`fastml.config` sets the threads.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    solver : {"auto", "newton", "lbfgs", "bfgs", "cg", "gd"}, default="auto"
        "auto" is the fastest and most accurate. The others iterate until the predicted decrease is about ``tol ** 2``
        of the cost. "gd" is plain batch gradient descent from zero, on the columns as they are.
    learning_rate : float, default=0.01
        For "gd", the factor on the gradient of the mean cost.
    max_iter : int, optional
        The most iterations of an iterative route; by default at least 1,000.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Not set by the iterative routes.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred X, computed when asked for. Not set by the iterative routes.
    n_iter_ : int
        1 on a direct route.
    history_ : ndarray
        The cost per unit of weight after each iteration. Only on the iterative routes.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[1, 1], [1, 2], [2, 2], [2, 3]], [6, 8, 9, 11])
    >>> model.coef_.round(9), model.predict([[3, 5]]).round(9)
    (array([1., 2.]), array([16.]))
    """

    _rules: ClassVar = SHARED_RULES | {"solver": rules.one_of("auto", *ITERATIVE)}
    _findings: PendingStatistics | dict[str, Any]  # the fit statistics, under the name that stored models use

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float = 0.01,
        max_iter: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter

    def _problem(self, X: Data, y: Data, sample_weight: Data) -> tuple[Objective, Penalty]:
        return self._one_target(X, y, sample_weight), Penalty()

    def _solve(self, design: Design, flat: bool) -> Solution:
        alphas = np.zeros(design.Y.shape[1])
        solution = least_squares(design, alphas, positive=self.positive, control=control_of(self))
        self._keep(design, solution.coefficients, flat_coef=flat, flat_intercept=flat)
        self._keep_histories(solution.histories)
        self.n_iter_ = len(self.history_) if solution.histories else 1
        if solution.rank is not None:
            self.rank_ = solution.rank
        self._findings = pending_statistics(design, solution, bounded=bool(self.positive))
        return solution

    def _statistics_state(self) -> dict[str, Any]:
        """The singular values and variances cost more than the fit, so they wait until they are wanted."""
        if not isinstance(self._findings, dict):
            self._findings = self._findings.completed().to_state()
        return self._findings

    @property
    def singular_(self) -> Array:
        if not hasattr(self, "rank_") or "singular" not in self._statistics_state():
            raise AttributeError("singular_ exists only after a fit by a direct route, and not in a batch.")
        return np.asarray(stored_singular_values(self._statistics_state()), np.float32 if self._single else float)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({"_findings": self._statistics_state()} if hasattr(self, "coef_") else {})


class Ridge(TakesPenaltyFactors, StreamingRegressor):
    """Least squares with the penalty ``alpha * |w|^2``. The intercept is not penalised.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty, against the sum (not the mean) of the squared errors.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Has no effect: X is never changed.
    max_iter : int, optional
        The most iterations of an iterative route.
    tol : float, default=1e-4
        An iterative route stops when the gradient has fallen to this share of its first size, or to 1e-9 if that is
        less.
    solver : str, default="auto"
        "auto" follows from X: Cholesky or QR for tall data, the dual for wide data, and conjugate gradients for sparse
        data with over 1,024 columns. scikit-learn's names for routes to the same optimum mean "auto". "newton",
        "lbfgs", "bfgs", "cg" and "gd" are as in :class:`LinearRegression`.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    random_state : int or RandomState, optional
        Has no effect: no route is random.
    learning_rate : float, default=0.01
        For "gd", the factor on the gradient of the mean cost.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        The iterations for each target: 1 on a direct route.
    solver_ : str
        The route that ran, such as "cholesky", "qr", "dual" or "sparse_cg".
    history_ : ndarray
        The cost per unit of weight after each iteration. Only on the iterative routes.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 2, 4]).coef_
    array([1.])
    """

    _rules: ClassVar = SHARED_RULES | {
        "alpha": rules.NON_NEGATIVE | rules.ARRAY,
        "solver": rules.one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", *ITERATIVE),
        "random_state": rules.SEED,
        "penalty_factor": PENALTY_FACTOR,
    }

    def __init__(
        self,
        alpha: float | Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        learning_rate: float = 0.01,
        penalty_factor: Data = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.penalty_factor = penalty_factor

    def _problem(self, X: Data, y: Data, sample_weight: Data) -> tuple[Objective, Penalty]:
        objective = self._one_target(X, y, sample_weight)
        return objective, Penalty(l2=float(self.alpha)).with_factors(self._factors())

    @classmethod
    def _fit_design(
        cls, models: Sequence[Self], reader: Self, design: Design, r_factor: RFactor | None, flat: bool
    ) -> Sequence[Self | Exception]:
        results: list[Self | Exception] = []
        for some in row_blocks(len(models), design.X.shape[1] ** 2, FACTORS_AT_ONCE):
            direct = (model for model in models[some] if not model.positive and model.solver not in ITERATIVE)
            alphas = {
                float(model.alpha) for model in direct if np.ndim(model.alpha) == 0 and model.penalty_factor is None
            }
            solve_ahead(design, [alpha for alpha in sorted(alphas) if 0 < alpha < np.inf])
            results += super()._fit_design(models[some], reader, design, r_factor, flat)
        return results

    def _solve(self, design: Design, flat: bool) -> Solution:
        targets = design.Y.shape[1]
        alphas = target_alphas(self.alpha, targets)
        # scikit-learn's "lbfgs" is its route for bounds, which ours is not.
        control = control_of(self, solver="auto" if self.positive and self.solver == "lbfgs" else None)
        solution = least_squares(design, alphas, positive=self.positive, factors=self._factors(), control=control)
        self._keep(design, solution.coefficients, flat_coef=targets == 1, flat_intercept=flat)
        self.solver_ = solution.route
        self._keep_histories(solution.histories)
        self.n_iter_ = np.array([len(history) for history in solution.histories or [[0]] * targets])
        return solution
