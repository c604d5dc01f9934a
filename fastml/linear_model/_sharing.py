"""How linear models share the work of a search."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from fastml._base.folds import training_weights
from fastml._base.input.features import known_features, row_blocks
from fastml._base.input.targets import sample_weights
from fastml._base.models.linear import affine_scores
from fastml._base.search.protocol import SharesWork
from fastml._base.search.rows import count_cells
from fastml._base.search.sharing import (
    AMPLE_ITERATIONS,
    FitFold,
    fit_each,
    fit_in_groups,
    merged_summaries,
    setting_of,
    take_chunk,
)
from fastml._solvers.glm.batch_of_one import MOST_VALUES
from fastml._solvers.glm.growing import GrowingObjective
from fastml._solvers.glm.minimize import TEXTBOOK_SOLVERS
from fastml._solvers.glm.newton import Fit
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty, Point
from fastml._solvers.lstsq.normal_equations import Design, DesignMoments
from fastml._solvers.lstsq.tsqr import RFactor, design_of
from fastml._typing import Array, Data
from fastml.linear_model._base import LinearRegressor

SCORES_AT_ONCE = 2**21  # of several models, for the same rows: 16 MiB
OVERFITTED = 1.5  # times its own cost: a model that loses more on further rows is no start for their fit
MOST_COPIED = 2**24  # values of X; beyond it, a fold holds rows out by a weight of zero and copies none
SPARED_SEPARATE = (
    "The unpenalised columns separate some rows from the rest, so the cost has no minimum and their coefficients grow "
    "without bound. Give them a penalty_factor above 0."
)


def scores_together(models: Sequence[Any], X: Data, *, narrow: bool) -> Iterator[Array]:
    """Each model's ``linear_scores``, from one pass over X for many models."""
    X = known_features(models[0], X, finite=False, in_place=True)
    single = narrow and models[0]._single and X.dtype == np.float32
    outputs = len(np.atleast_2d(models[0].coef_))
    for some in row_blocks(len(models), max(X.shape) * outputs, SCORES_AT_ONCE):
        batch = models[some]
        intercepts = np.empty((len(batch), outputs))
        for row, model in zip(intercepts, batch, strict=True):
            row[:] = model.intercept_
        scores = affine_scores(X, np.vstack([model.coef_ for model in batch]), intercepts.ravel(), single=single)
        if outputs == 1:
            yield from np.ascontiguousarray(scores.T)
        else:
            yield from np.hsplit(scores, len(batch))


def by_weights(family: Any, X: Data, y: Data, trains: Sequence[Array], **params: Any) -> FitFold | None:
    """For an X too large to copy: every fold reads all of it, and gives no weight to the rows that it holds out."""
    is_matrix = type(X) is np.ndarray or hasattr(X, "nnz")
    if not is_matrix or count_cells(X) <= MOST_COPIED or 2 * min(map(len, trains)) < X.shape[0]:
        return None
    n = X.shape[0]
    weights = sample_weights(params.pop("sample_weight", None), n)
    return lambda models, index: family._fit_together(
        models, X, y, sample_weight=training_weights(weights, trains[index], n), **params
    )


class Progress(NamedTuple):
    """Where a fit on the first rows has ended."""

    objectives: list[GrowingObjective]
    points: list[Point]
    cost: float  # per unit of weight


def _if_suited(starts: list[Point], weight: float, earlier_cost: float) -> list[Point] | None:
    """None unless the earlier coefficients suit these rows about as well as they did their own."""
    loss = sum(start.loss for start in starts) / weight
    is_finite = all(np.isfinite(start.gradient).all() for start in starts)
    return starts if is_finite and loss <= OVERFITTED * earlier_cost else None


class SharesPath(SharesWork, metaclass=ABCMeta):
    """A likelihood. The rows are read once, and each penalty's fit starts from that of the next stronger."""

    solver: str
    max_iter: int
    coef_: Array
    intercept_: Any
    history_: Array
    _data_parameters: ClassVar[Sequence[str]]  # those that decide the objectives

    @abstractmethod
    def _read_objectives(self, X: Data, y: Data, sample_weight: Data = None) -> list[BaseObjective]:
        """One for each problem that a fit solves."""

    @abstractmethod
    def _penalty(self, objective: BaseObjective) -> Penalty: ...

    @abstractmethod
    def _fit_objectives(self, objectives: list[BaseObjective], starts: Sequence[Array | Point] | None) -> list[Fit]:
        """Set the fitted attributes."""

    def _ignores_start(self, penalty: Penalty) -> bool:
        """Whether its fit ends at the one optimum, wherever it starts."""
        is_unique = any(penalty) and not penalty.spares_some
        return is_unique and self.solver not in TEXTBOOK_SOLVERS and self.max_iter >= AMPLE_ITERATIONS

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        paths = ["penalty", "l1_ratio", "penalty_factor"]  # along a path, only the strength changes

        def fit(group: list[Self]) -> Sequence[Self | Exception]:
            objectives = group[0]._read_objectives(X, y, **params)
            return fit_in_groups(group, paths, lambda path: cls._follow(path, group[0], objectives))

        return fit_in_groups(models, cls._data_parameters, fit)

    @classmethod
    def _follow(cls, models: list[Self], reader: Self, objectives: list[BaseObjective]) -> list[Self | Exception]:
        starts: list[Point] | None = None
        strengths: dict[int, float] = {}

        def measure(model: Self) -> None:
            penalty = model._penalty(objectives[0])
            strengths[id(model)] = penalty.l1 + penalty.l2

        def fit(model: Self) -> None:
            nonlocal starts
            is_warm = len(models) > 1 and model._ignores_start(model._penalty(objectives[0]))
            for objective in objectives:
                objective.on_path = is_warm
            fits = model._fit_objectives(objectives, starts if is_warm else None)
            if is_warm:
                starts = [fit.point for fit in fits]

        fit_each(models, reader, measure)  # a penalty needs to know the columns; one that fails does so again below
        return fit_each(models, reader, fit, order=lambda model: -strengths.get(id(model), 0))

    @classmethod
    def _share_folds(
        cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any
    ) -> FitFold | None:
        return by_weights(cls, X, y, trains, **params)

    def _fit_from(self, earlier: Self, X: Data, y: Data, **params: Any) -> Self:
        objectives = self._read_objectives(X, y, **params)
        self._fit_objectives(objectives, self._starts_from(earlier, objectives))
        return self

    def _starts_from(self, earlier: Self, objectives: list[BaseObjective]) -> list[Point] | None:
        first = objectives[0]
        W = np.column_stack([np.atleast_2d(earlier.coef_), np.ravel(earlier.intercept_)])
        if W.shape != (len(objectives) * first.outputs, first.layout.d + 1):
            return None
        if not self._ignores_start(self._penalty(first)):
            return None
        starts = [
            objective.evaluate(objective.from_raw(part))
            for objective, part in zip(objectives, np.split(W, len(objectives)), strict=True)
        ]
        return _if_suited(starts, first.weight, earlier.history_[-1])

    def _fits_further(self, X: Data) -> bool:
        """Small fits and wide ones have routes of their own, which take one penalty for all the columns."""
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float32, np.float64)
        return is_matrix and X.size > MOST_VALUES and X.shape[0] > X.shape[1]

    def _fit_further(
        self, progress: Progress | None, X: Array, y: Data, scale: Array | None, **params: Any
    ) -> Progress | None:
        read = self._read_objectives(X, y, **params)
        first = read[0]
        absorbs_shifts = first.intercept and not first.intercept_scaling
        if not self._ignores_start(self._penalty(first)) or not (scale is None or absorbs_shifts):
            return None
        objectives = [GrowingObjective.of(cast(Objective, one), 1.0 if scale is None else scale) for one in read]
        starts = None
        if progress and (len(progress.points), len(progress.points[0].W)) == (len(objectives), first.outputs):
            starts = list(map(GrowingObjective.resume, objectives, progress.objectives, progress.points))
            starts = _if_suited(starts, first.weight, progress.cost)
        for objective in objectives:
            objective.on_path = starts is not None
        fits = self._fit_objectives(list(objectives), starts)
        return Progress(objectives, [fit.point for fit in fits], self.history_[-1])


class SharesMoments(SharesWork, LinearRegressor, metaclass=ABCMeta):
    """Squared error. One pass over the rows serves every penalty, and every fold."""

    _reads_in_place = False  # whether its solvers can read a frame's own columns

    @classmethod
    @abstractmethod
    def _fit_design(
        cls, models: Sequence[Self], reader: Self, design: Design, r_factor: RFactor | None, flat: bool
    ) -> Sequence[Self | Exception]:
        """Fit the models to the problem that ``reader`` has read."""

    @classmethod
    @abstractmethod
    def _use_moments(cls, models: Sequence[Self], columns: int) -> bool:
        """Whether their fits to tall data would form its moments."""

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        def fit(group: list[Self]) -> Sequence[Self | Exception]:
            reader = group[0]
            rows, flat = reader._rows(X, y, in_place=cls._reads_in_place, **params)
            design, r_factor = reader._condensed(rows)
            return cls._fit_design(group, reader, design, r_factor, flat)

        return fit_in_groups(models, ["fit_intercept", "solver"], fit)

    @classmethod
    def _share_folds(
        cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any
    ) -> FitFold | None:
        if getattr(X, "ndim", 0) != 2 or len({setting_of(model, ["fit_intercept"]) for model in models}) > 1:
            return None
        n, d = X.shape
        if min(map(len, trains)) <= 2 * d or not cls._use_moments(models, d):
            return by_weights(cls, X, y, trains, **params)
        reader = copy(models[0])
        rows, flat = reader._rows(X, y, **params)
        if rows.whole is None:
            return None
        whole = rows.whole
        intercept = bool(reader.fit_intercept)

        def summarise(block: Array) -> DesignMoments:
            return design_of(take_chunk(whole, block), intercept).moments

        moments_of = merged_summaries(trains, n, whole.weights, summarise, DesignMoments.merged, d)
        if moments_of is None:
            return by_weights(cls, X, y, trains, **params)

        def fit(models: Sequence[Self], index: int) -> Sequence[Self | Exception]:
            weights = training_weights(whole.weights, trains[index], n)
            design = design_of(whole._replace(weights=weights), intercept)
            design.moments = moments_of(index)
            return cls._fit_design(models, reader, design, None, flat)

        return fit

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        if len(models) == 1 or models[0].coef_.shape[:-1] == (1,):
            return super()._answer_together(models, method, X)
        return scores_together(models, X, narrow=True)
