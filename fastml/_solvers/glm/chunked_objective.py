"""A linear model's cost on rows that come in chunks. Nothing is kept for any row between passes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastml._base.chunks.sweep import Chunk, Merge, Rows, add
from fastml._base.input.features import require_finite
from fastml._base.stats.gaussians import Moments, chunk_spread
from fastml._base.stats.moments import median_of, sample_rows
from fastml._solvers.glm.newton import can_factorise
from fastml._solvers.glm.objective import Objective, Point
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array


class Outline(NamedTuple):
    """Stands in for X, to choose a route by."""

    shape: tuple[int, int]
    size: int
    dtype: np.dtype[np.floating]
    dense: bool


class Sketch(NamedTuple):
    """A few weighted targets with the means of a chunk's, for a start; and the chunk's size and origin."""

    y: Array
    weights: Array
    offset: Array
    shape: tuple[int, int, bool]
    origin: Array


def _sketch(chunk: Chunk, classes: int) -> list[Sketch]:
    X, y, weights, offset, _ = chunk
    require_finite(X)
    shape, origin = (X.shape[0], X.size, isinstance(X, np.ndarray)), median_of(X, sample_rows(len(y), weights))
    if classes:
        return [Sketch(np.arange(classes), np.bincount(y, weights, classes), np.zeros(classes), shape, origin)]
    levels = [0, 0] if offset is None else [np.average(offset, weights=weights), offset.min()]
    return [
        Sketch(np.full(2, np.average(y, weights=weights)), np.array([chunk.weight, 0]), np.array(levels), shape, origin)
    ]


def _on_chunk(
    chunk: Chunk, settings: Objective, origin: Array, label: int | None, function: Callable[..., Any], *args: Any
) -> Any:
    y = np.asarray(chunk.y if label is None else chunk.y == label, float)
    local = replace(settings, X=chunk.X, y=y, weights=chunk.weights, offset=chunk.offset)
    local.origin = origin
    return function(local, *args)


def _evaluate(local: Objective, W: Array, curved: bool) -> tuple[float, Array, Array]:
    point = local.evaluate(W)
    finite = curved and np.isfinite(point.loss)
    return point.loss, point.gradient, local.hessian(point) if finite else np.zeros((W.size, W.size) if curved else 0)


def _hessian(local: Objective, W: Array, columns: Array | None) -> Array:
    return local.hessian(local.evaluate(W), columns)


def _product(local: Objective, W: Array, V: Array) -> Array:
    return local.product(local.evaluate(W), V)


def _curved_spread(local: Objective, W: Array) -> Moments:
    return chunk_spread(Chunk(local.X, None, local.typical_curvatures(local.evaluate(W)) + 1e-300))


@dataclass
class ChunkedObjective(Objective):
    """Its own y, weights and offset are a sketch of the rows'. A point's curvatures are its Hessian, if cheap."""

    rows: Rows = field(kw_only=True)
    medians: Array = field(kw_only=True)  # each chunk's
    label: int | None = field(default=None, kw_only=True)  # if given, y is whether a row has this class
    in_memory = False

    def __post_init__(self) -> None:
        centered = self.intercept and not self.intercept_scaling
        self.origin = np.sort(self.medians, axis=0)[len(self.medians) // 2] * bool(centered)

    @property
    def is_dense(self) -> bool:
        return bool(self.X.dense)

    def against_rest(self, label: int, loss: Loss) -> Objective:
        return replace(self, y=(self.y == label).astype(float), loss=loss, outputs=1, label=label)

    def total(self, function: Callable[..., Any], *args: Any, merge: Merge = add) -> Any:
        settings = Objective(
            None, self.y[:0], None, self.loss, self.intercept, self.outputs, None, self.intercept_scaling
        )
        return self.rows.sweep(_on_chunk, settings, self.origin, self.label, function, *args, merge=merge)

    def evaluate(self, W: Array, scores: Array | None = None) -> Point:
        return Point(W, *self.total(_evaluate, W, can_factorise(self)))

    def largest_move(self, step: Array) -> float:
        return float(self.total(Objective.largest_move, step, merge=max)) if self.is_logarithmic else 0

    def product(self, point: Point, V: Array) -> Array:
        return np.asarray(self.total(_product, point.W, V))

    def hessian(self, point: Point, columns: Array | None = None) -> Array:
        if not point.curvatures.size:
            return np.asarray(self.total(_hessian, point.W, columns))
        places = np.arange(point.W.size).reshape(point.W.shape)
        kept = (places if columns is None else places[:, np.append(columns, -1)]).ravel()
        return np.asarray(point.curvatures[np.ix_(kept, kept)])

    def curved_spread(self, point: Point) -> tuple[float, Array, Array]:
        moments: Moments = self.total(_curved_spread, point.W, merge=Moments.merged)
        return moments.spread()


def objective_of(
    rows: Rows, loss: Loss, intercept: bool, outputs: int = 1, intercept_scaling: float | None = None
) -> Objective:
    """For rows whose y is numbers, or the codes of classes."""
    if rows.whole is not None:
        X, y, weights, offset, _ = rows.whole
        return Objective(X, y.astype(float, copy=False), weights, loss, intercept, outputs, offset, intercept_scaling)
    sketches = rows.sweep(_sketch, outputs * (loss.family == Family.MULTINOMIAL))
    *columns, shapes, medians = zip(*sketches, strict=True)
    n, size, dense = np.sum(shapes, axis=0).tolist()
    outline = Outline((n, rows.d), size, rows.dtype, bool(dense))
    y, weights, offset = (np.concatenate(parts).astype(float) for parts in columns)
    settings = loss, intercept, outputs, offset, intercept_scaling
    return ChunkedObjective(outline, y, weights, *settings, rows=rows, medians=np.array(medians))
