"""The ``summary`` method of the linear models."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.chunks.reading import labelled, read_rows, with_targets
from fastml._base.chunks.sweep import Rows
from fastml._base.input.categories import factorize
from fastml._base.input.columns import take_columns, take_groups
from fastml._base.input.features import to_dense
from fastml._base.stats.inference import (
    FitStatistics,
    NoStatistics,
    Summary,
    parameter_names,
    require_statistics,
    summarise,
    with_pearson_dispersion,
)
from fastml._solvers.glm.chunked_objective import objective_of
from fastml._solvers.glm.objective import SQUARED_ERROR, BaseObjective, Objective
from fastml._solvers.inference.limit import blas_between_passes
from fastml._solvers.inference.sandwich import NOT_THE_DATA, robust_errors
from fastml._solvers.lstsq.fit_statistics import stored_statistics
from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._typing import Array, Data

COV_TYPES = rules.one_of("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
DISPERSIONS = rules.one_of("auto", "pearson")


class Request(NamedTuple):
    """The kind of errors that a summary is to have, with the data for them."""

    cov_type: str
    X: Data
    y: Data
    groups: Data
    sample_weight: Data
    offset: Data = None

    def check(self) -> None:
        COV_TYPES.check("cov_type", self.cov_type)
        if self.cov_type == "cluster" and self.groups is None:
            raise ValueError("cov_type='cluster' needs groups: each row's cluster, or the name of such a column of X.")
        if self.cov_type != "cluster" and self.groups is not None:
            raise ValueError(f"groups are for cov_type='cluster'; got cov_type={self.cov_type!r}.")
        if self.cov_type != "nonrobust" and (self.X is None or self.y is None):
            raise ValueError(f"cov_type={self.cov_type!r} needs the X and y of the fit, since a model keeps no rows.")

    def read(self, model: Any) -> tuple[Rows, Array | None]:
        """The rows, and the number of each one's cluster."""
        vectors = {"y": self.y, "sample_weight": self.sample_weight, "offset": self.offset}
        X, groups = take_groups(model, self.X, self.groups, *vectors.values())
        X, vectors = take_columns(X, **vectors)
        rows = read_rows(model, X, **vectors, fresh=False, unchunked=f"cov_type={self.cov_type!r}")
        assert rows.whole is not None
        return rows, None if groups is None else _cluster_numbers(groups, rows.whole.X.shape[0])


def _cluster_numbers(groups: Data, n: int) -> Array:
    if not hasattr(groups, "shape"):
        groups = np.array(groups, object)  # so that 1 and "1" stay apart, and None stays missing
    if groups.shape == (n, 1):
        groups = np.asarray(groups)[:, 0]
    if groups.shape != (n,):
        raise ValueError(f"groups must have one entry for each of X's {n} rows; got the shape {groups.shape}.")
    factors = factorize(groups)
    if factors.missing.any():
        raise ValueError(f"groups has a missing value in row {factors.missing[factors.codes].argmax()}.")
    return factors.codes.astype(np.intp)


def _summary(
    model: Any, names: list[str], statistics: FitStatistics | NoStatistics, level: float, request: Request, **which: int
) -> Summary:
    title = type(model).__name__
    request.check()
    fit = require_statistics(title, statistics, level)
    if request.cov_type == "nonrobust":
        return summarise(title, names, fit, level)
    rows, clusters = request.read(model)
    objective, W = model._fitted_objective(rows, **which)
    assert isinstance(objective, Objective)
    variance_weights = getattr(model, "weight_type", "frequency") == "variance"
    with blas_between_passes(objective):
        robust = robust_errors(objective, W, fit, request.cov_type, clusters, variance_weights)
    return summarise(title, names, fit, level, robust)


class LeastSquaresSummary:
    coef_: Array
    intercept_: Any
    fit_intercept: bool

    def _statistics_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _fitted_objective(self, rows: Rows, target: int) -> tuple[BaseObjective, Array]:
        """The cost of these rows, and the fitted [coefficients, intercept]."""
        coefficients = np.atleast_2d(to_dense(self.coef_))
        W = np.column_stack([coefficients, np.broadcast_to(self.intercept_, len(coefficients))])
        rows = rows.map(with_targets, True)
        assert rows.whole is not None
        Y = rows.whole.y.reshape(len(rows.whole.y), -1)
        if Y.shape[1] != len(W):
            raise ValueError(f"{NOT_THE_DATA}The fit had {len(W)} targets, but y has {Y.shape[1]}.")
        y = np.ascontiguousarray(Y[:, target])
        return Objective(rows.whole.X, y, rows.whole.weights, SQUARED_ERROR, bool(self.fit_intercept)), W[[target]]

    def summary(
        self,
        level: float = 0.95,
        target: int = 0,
        *,
        cov_type: str = "nonrobust",
        X: Data = None,
        y: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Summary:
        """Standard errors, tests and confidence intervals.

        Parameters
        ----------
        level : float, default=0.95
            Of the confidence intervals.
        target : int, default=0
            Which of several targets.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}, default="nonrobust"
            The "HC" errors hold if the rows' variances differ, and "cluster" also if a group's rows are correlated.
        X, y, sample_weight : optional
            For robust errors, those of the fit. The vectors may be names of columns of X.
        groups : array-like of shape (n_samples,) or str, optional
            For "cluster": each row's cluster, or the name of that column.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        statistics = stored_statistics(self._statistics_state(), target)
        request = Request(cov_type, X, y, groups, sample_weight)
        return _summary(self, parameter_names(self), statistics, level, request, target=target)


class LogisticSummary:
    classes_: Array
    coef_: Array
    intercept_: Any
    class_weight: Any
    fit_intercept: bool
    _evidence: dict[str, Any]

    def _fitted_objective(self, rows: Rows) -> tuple[BaseObjective, Array]:
        """The cost of these rows, and the fitted [coefficients, intercept] of each output."""
        classes, rows = labelled(rows, self.class_weight)
        if not np.array_equal(classes, self.classes_):
            raise ValueError(f"{NOT_THE_DATA}The fit had the classes {self.classes_}, but y has {classes}.")
        outputs = self.coef_.shape[0]
        loss = Loss(Family.BERNOULLI if outputs == 1 else Family.MULTINOMIAL, Link.LOGIT)
        objective = objective_of(rows, loss, bool(self.fit_intercept), outputs)
        return objective, np.column_stack([to_dense(self.coef_), self.intercept_])

    def summary(
        self,
        level: float = 0.95,
        *,
        cov_type: str = "nonrobust",
        X: Data = None,
        y: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Summary:
        """Standard errors, tests and confidence intervals, for a fit with ``C=np.inf``.

        With more than two classes, each is compared with the first.

        Parameters
        ----------
        level : float, default=0.95
            Of the confidence intervals.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}, default="nonrobust"
            The "HC" errors hold if the model is wrong, and "cluster" also if a group's rows are correlated.
        X, y, sample_weight : optional
            For robust errors, those of the fit. The vectors may be names of columns of X.
        groups : array-like of shape (n_samples,) or str, optional
            For "cluster": each row's cluster, or the name of that column.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        names = parameter_names(self)
        if len(self.classes_) > 2:
            names = [f"{label}: {name}" for label in self.classes_[1:] for name in names]
        request = Request(cov_type, X, y, groups, sample_weight)
        return _summary(self, names, FitStatistics.from_state(self._evidence), level, request)


class GeneralizedSummary:
    _evidence: dict[str, Any]

    def summary(
        self,
        level: float = 0.95,
        *,
        cov_type: str = "nonrobust",
        X: Data = None,
        y: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
        offset: Data = None,
        dispersion: str = "auto",
    ) -> Summary:
        """Standard errors, tests and confidence intervals, for a fit with ``alpha=0``.

        Parameters
        ----------
        level : float, default=0.95
            Of the confidence intervals.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}, default="nonrobust"
            The "HC" errors hold if the family's variance is wrong, and "cluster" also if a group's rows are correlated.
        X, y, sample_weight, offset : optional
            For robust errors, those of the fit. The vectors may be names of columns of X.
        groups : array-like of shape (n_samples,) or str, optional
            For "cluster": each row's cluster, or the name of that column.
        dispersion : {"auto", "pearson"}, default="auto"
            "auto" is 1 for the Bernoulli, Poisson and negative binomial families, and otherwise Pearson's estimate.
            "pearson" estimates it for those too, which gives quasi-Poisson and quasi-binomial errors.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        DISPERSIONS.check("dispersion", dispersion)
        statistics = FitStatistics.from_state(self._evidence)
        if dispersion == "pearson":
            statistics = with_pearson_dispersion(require_statistics(type(self).__name__, statistics, level))
        request = Request(cov_type, X, y, groups, sample_weight, offset)
        return _summary(self, parameter_names(self), statistics, level, request)
