"""The lasso and the elastic net."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import metadata_routing

from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.input.sparsity import as_configured
from fastml._base.models.linear import PENALTY_FACTOR, TakesPenaltyFactors
from fastml._base.search.sharing import AMPLE_ITERATIONS, fit_each, fit_in_groups
from fastml._solvers.glm.elastic_net import Path, PathPoint, penalty_of, uses_gram
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.tsqr import RFactor
from fastml._typing import Array, Data, Seed
from fastml.linear_model._base import control_of
from fastml.linear_model._lasso_path import enet_path
from fastml.linear_model._sharing import SharesMoments
from fastml.linear_model._warm_start import check_warm_start, warm_start_of

SHARED_RULES = {
    **dict.fromkeys(["fit_intercept", "copy_X", "positive"], rules.FLAG),
    "max_iter": rules.integer(1),
    "tol": rules.NON_NEGATIVE,
    "selection": rules.one_of("cyclic", "random"),
    "penalty_factor": PENALTY_FACTOR,
}


class ElasticNet(TakesPenaltyFactors, SharesMoments):
    """Least squares with L1 and L2 penalties, solved exactly over growing working sets of columns.

    It minimises half the mean squared error plus ``alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    fit_intercept : bool, default=True
    positive : bool, default=False
        Keep the coefficients at or above zero.
    max_iter : int, default=1000
        The most working sets. Each is solved exactly, so a fit needs about ten. One that a compiled method solves
        whole, as with few columns or sparse ones, counts one.
    tol : float, default=1e-4
        Stop when half the squared Newton decrement is below ``tol ** 2`` of the cost.
    precompute, copy_X, selection, random_state
        Have no effect: the route follows from the shape of X, which is never changed.
    warm_start : bool, default=False
        Start from ``coef_``, which may be set by hand.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the cost is above the optimum.
    n_iter_ : int or list of int
    history_ : ndarray
        The cost per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.linear_model import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(6)
    array([1., 0.])
    """

    _rules: ClassVar = SHARED_RULES | {"alpha": rules.NON_NEGATIVE, "l1_ratio": rules.SHARE, "warm_start": rules.FLAG}
    _reads_in_place = True
    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    path = staticmethod(enet_path)
    n_iter_: Any
    dual_gap_: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        warm_start: bool = False,
        penalty_factor: Data = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.warm_start = warm_start
        self.penalty_factor = penalty_factor

    @property
    def sparse_coef_(self) -> Any:
        return as_configured(np.atleast_2d(self.coef_))

    def _problem(self, X: Data, y: Data, sample_weight: Data) -> tuple[Objective, Penalty]:
        objective = self._one_target(X, y, sample_weight)
        return objective, penalty_of(self.l1_ratio, False, self._factors()).times(objective.weight * self.alpha)

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit the model; each of several targets on its own.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
        check_input : bool, default=True
            Has no effect: the checks are part of the first pass over X.

        Returns
        -------
        self
        """
        starts = warm_start_of(self)
        rows, flat = self._rows(X, y, sample_weight, in_place=True)
        design = self._condensed(rows)[0]
        targets = design.Y.shape[1]
        check_warm_start(starts, targets, self.n_features_in_)
        self._keep_points(self._path(design, [self.alpha], 1, starts)[0], design, flat)
        return self

    def _path(
        self, design: Design, alphas: list[float], fits: int, starts: Array | None = None
    ) -> list[tuple[PathPoint, ...]]:
        """For each of these falling penalties, each target's answer. ``fits`` is how many the design will serve."""
        paths = []
        penalty = penalty_of(self.l1_ratio, self.positive, self._factors())
        for target in range(design.Y.shape[1]):
            start = None if starts is None else starts[target]
            path = Path(design, target, np.array(alphas, float), penalty, start)
            paths.append(path.follow(control_of(self), fits))
        return list(zip(*paths, strict=True))

    def _keep_points(self, points: Sequence[PathPoint], design: Design, flat: bool) -> None:
        """Set the fitted attributes, from each target's answer."""
        targets = len(points)
        self._keep(
            design, np.array([point.coefficients for point in points]), flat_coef=targets == 1, flat_intercept=flat
        )
        self._keep_histories([point.history for point in points])
        steps = [len(point.history) for point in points]
        gaps = np.array([point.gap for point in points])
        self.n_iter_, self.dual_gap_ = (steps[0], gaps[0]) if targets == 1 else (steps, gaps)

    @classmethod
    def _use_moments(cls, models: Sequence[Self], columns: int) -> bool:
        return uses_gram(columns, len(models))

    @classmethod
    def _fit_design(
        cls, models: Sequence[Self], reader: Self, design: Design, r_factor: RFactor | None, flat: bool
    ) -> Sequence[Self | Exception]:
        """From the strongest penalty, whose answer is nearest zero."""

        def fit(group: list[Self]) -> Sequence[Self | Exception]:
            @cache
            def shared() -> dict[float, tuple[PathPoint, ...]]:
                alphas = sorted({model.alpha for model in group if model.alpha}, reverse=True)
                return dict(zip(alphas, group[0]._path(design, alphas, len(models)), strict=True))

            def follow(model: Self) -> None:
                is_warm = model.alpha and model.max_iter >= AMPLE_ITERATIONS  # without a penalty, answers may tie
                points = shared()[model.alpha] if is_warm else model._path(design, [model.alpha], 1)[0]
                model._keep_points(points, design, flat)

            return fit_each(group, reader, follow)

        return fit_in_groups(models, ["l1_ratio", "positive", "penalty_factor", "tol", "max_iter"], fit)


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: half the mean squared error plus ``alpha |w|_1``.

    It is :class:`ElasticNet` with ``l1_ratio=1``, and has that class's other parameters and its attributes.

    Parameters
    ----------
    alpha : float, default=1.0

    Examples
    --------
    >>> from fastml.linear_model import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(6)
    array([1.5, 0. ])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        warm_start: bool = False,
        penalty_factor: Data = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.warm_start = warm_start
        self.penalty_factor = penalty_factor
