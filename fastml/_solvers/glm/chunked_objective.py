"""A linear model's cost on rows that come in chunks. Nothing is kept for any row between passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastml._base.chunks.sweep import Chunk, Merge, Rows, add
from fastml._base.input.features import require_finite
from fastml._base.stats.gaussians import chunk_spread
from fastml._base.stats.moments import Moments, median_of, sample_rows
from fastml._solvers.glm.newton import can_factorise
from fastml._solvers.glm.objective import BaseObjective, Layout, Objective, Point, Targets
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array


class ChunkSummary(NamedTuple):
    """What the first pass learns of a chunk."""

    layout: Layout
    targets: Targets  # a few, with the weighted means of the chunk's
    median: Array


def _summarise(chunk: Chunk, classes: int) -> list[ChunkSummary]:
    X, y, weights, offset, _ = chunk
    require_finite(X)
    if classes:  # a row for each class, with all its weight
        targets = Targets(np.arange(classes), np.bincount(y, weights, classes), np.zeros(classes))
    else:  # a row with all the weight, and one with none that carries the least offset
        offsets = [0, 0] if offset is None else [np.average(offset, weights=weights), offset.min()]
        targets = Targets(np.full(2, np.average(y, weights=weights)), np.array([chunk.weight, 0]), np.array(offsets))
    return [ChunkSummary(Layout.of(X), targets, median_of(X, sample_rows(len(y), weights)))]


@dataclass(frozen=True)
class ChunkSettings:
    """What a worker needs, beside a chunk, to make that chunk's objective."""

    loss: Loss
    intercept: bool
    outputs: int
    intercept_scaling: float | None
    origin: Array
    label: int | None

    def objective(self, chunk: Chunk) -> Objective:
        y = np.asarray(chunk.y if self.label is None else chunk.y == self.label, float)
        local = Objective(
            chunk.X, y, chunk.weights, self.loss, self.intercept, self.outputs, chunk.offset, self.intercept_scaling
        )
        local.origin = self.origin
        return local


def _on_chunk(chunk: Chunk, settings: ChunkSettings, function: Callable[..., Any], *args: Any) -> Any:
    return function(settings.objective(chunk), *args)


def _evaluate(local: Objective, W: Array, with_hessian: bool) -> tuple[float, Array, Array]:
    point = local.evaluate(W)
    if not with_hessian:
        return point.loss, point.gradient, np.zeros(0)
    hessian = local.hessian(point) if np.isfinite(point.loss) else np.zeros((W.size, W.size))
    return point.loss, point.gradient, hessian


def _hessian(local: Objective, W: Array, columns: Array | None) -> Array:
    return local.hessian(local.evaluate(W), columns)


def _product(local: Objective, W: Array, V: Array) -> Array:
    return local.product(local.evaluate(W), V)


def _curvature_spread(local: Objective, W: Array) -> Moments:
    return chunk_spread(Chunk(local.X, None, local.typical_curvatures(local.evaluate(W)) + 1e-300))


@dataclass
class ChunkedObjective(BaseObjective):
    """Each question costs a pass over the chunks, so a point comes with its Hessian where that is cheap."""

    rows: Rows
    layout: Layout
    targets: Targets
    origin: Array
    loss: Loss
    intercept: bool
    outputs: int
    intercept_scaling: float | None
    label: int | None = None  # if given, a row's target is whether it has this class

    def require_finite_features(self) -> None:
        """The first pass has done so."""

    def against_rest(self, label: int, loss: Loss) -> Self:
        targets = self.targets._replace(y=(self.targets.y == label).astype(float))
        return replace(self, targets=targets, loss=loss, outputs=1, label=label)

    def total(self, function: Callable[..., Any], *args: Any, merge: Merge = add) -> Any:
        settings = ChunkSettings(
            self.loss, self.intercept, self.outputs, self.intercept_scaling, self.origin, self.label
        )
        return self.rows.sweep(_on_chunk, settings, function, *args, merge=merge)

    def evaluate(self, W: Array) -> Point:
        with_hessian = can_factorise(self)
        loss, gradient, hessian = self.total(_evaluate, W, with_hessian)
        return Point(W, loss, gradient, np.empty((0, self.outputs)), hessian if with_hessian else None)

    def largest_move(self, step: Array) -> float:
        return float(self.total(Objective.largest_move, step, merge=max)) if self.is_logarithmic else 0

    def product(self, point: Point, V: Array) -> Array:
        return np.asarray(self.total(_product, point.W, V))

    def hessian(self, point: Point, columns: Array | None = None) -> Array:
        if point.hessian is None:
            return np.asarray(self.total(_hessian, point.W, columns))
        places = np.arange(point.W.size).reshape(point.W.shape)
        kept = (places if columns is None else places[:, np.append(columns, -1)]).ravel()
        return np.asarray(point.hessian[np.ix_(kept, kept)])

    def curvature_spread(self, point: Point) -> tuple[float, Array, Array]:
        moments: Moments = self.total(_curvature_spread, point.W, merge=Moments.merged)
        return moments.spread()


def objective_of(
    rows: Rows, loss: Loss, intercept: bool, outputs: int = 1, intercept_scaling: float | None = None
) -> BaseObjective:
    """For rows whose y is numbers, or the codes of classes."""
    if rows.whole is not None:
        X, y, weights, offset, _ = rows.whole
        return Objective(X, y.astype(float, copy=False), weights, loss, intercept, outputs, offset, intercept_scaling)
    classes = outputs if loss.family == Family.MULTINOMIAL else 0
    chunks: list[ChunkSummary] = rows.sweep(_summarise, classes)
    layout = Layout(
        n=sum(chunk.layout.n for chunk in chunks),
        d=rows.d,
        size=sum(chunk.layout.size for chunk in chunks),
        dtype=rows.dtype,
        dense=any(chunk.layout.dense for chunk in chunks),
    )
    fields = zip(*(chunk.targets for chunk in chunks), strict=True)
    targets = Targets(*(np.concatenate(parts).astype(float) for parts in fields))
    centered = bool(intercept and not intercept_scaling)
    origin = np.sort([chunk.median for chunk in chunks], axis=0)[len(chunks) // 2] * centered
    return ChunkedObjective(rows, layout, targets, origin, loss, intercept, outputs, intercept_scaling)
