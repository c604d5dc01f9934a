"""A k-d tree. Its searches must find what a scan of all its rows does."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference import minkowski
from fastml.reference._twin import Claim, Run, twin

LEAF = 16  # rows
FAN = 8  # children of a node


def _arranged(X: Array, rows: Array) -> Array:
    """Split by the widest column, so that the lower part is a power of two of full leaves."""
    if len(rows) <= LEAF:
        return rows
    lower = 1 << (len(rows) - 1).bit_length() - 1
    rows = rows[np.lexsort((rows, X[rows, np.ptp(X[rows], axis=0).argmax()]))]
    return np.concatenate([_arranged(X, rows[:lower]), _arranged(X, rows[lower:])])


def _across_lanes(table: Array, lanes: int) -> Array:
    padded = np.pad(table, ((0, -len(table) % lanes), (0, 0)), constant_values=np.inf)
    return padded.reshape(-1, lanes, table.shape[1]).transpose(0, 2, 1).copy()


def rows_of(leaves: Array) -> Array:
    """X, as it was given."""
    table = np.hstack(list(leaves)).T
    table = table[np.isfinite(table[:, -1])]
    return np.asarray(table[table[:, -1].argsort(), :-1])


def _same_tree(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """A leaf's rows may be in any order."""
    (leaves, boxes), (expected_leaves, expected_boxes) = compiled.result, expected.result
    yield Claim("leaves' rows", np.sort(leaves[:, -1]), np.sort(expected_leaves[:, -1]))
    yield Claim("rows' values", rows_of(leaves), given.X)
    yield Claim("boxes", boxes, expected_boxes)


@twin(_same_tree)
def build(X: Array) -> tuple[Array, Array]:
    """The leaves, of rows and their numbers; and level by level, each child's bounding box and first row."""
    rows = _arranged(X, np.arange(len(X)))
    table = np.column_stack([X[rows], rows])
    levels: list[Array] = []
    while not levels or len(levels[-1]) > 1:
        starts = np.arange(0, len(X), LEAF * FAN ** len(levels))
        lows, highs = np.minimum.reduceat(table, starts), np.maximum.reduceat(table, starts)
        levels.append(_across_lanes(np.hstack([lows[:, :-1], highs[:, :-1], lows[:, -1:]]), FAN))
    return _across_lanes(table, LEAF), np.concatenate(levels)


def _as_near(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    return minkowski.as_near(given.queries, rows_of(given.leaves), given.power, compiled, expected)


@twin(_as_near)
def nearest(queries: Array, leaves: Array, boxes: Array, power: float, count: int) -> tuple[Array, Array]:
    """The distances to, and the numbers of, each query's nearest rows."""
    return minkowski.nearest(queries, rows_of(leaves), power, count)


def _visited_share(given: Run, slack: float) -> float:
    d = given.queries.shape[1]
    boxes = np.hstack(list(given.boxes)).T[: len(given.leaves)]
    gaps = given.queries[:, None] - given.queries[:, None].clip(boxes[:, :d], boxes[:, d : 2 * d])
    radii = minkowski.nearest(given.queries, rows_of(given.leaves), given.power, given.count)[0][:, -1:]
    return float((np.linalg.norm(gaps, given.power, axis=2) < radii * (1 + slack)).mean())


def _same_share(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """A box within rounding of the last neighbour may be on either side."""
    doubtful = _visited_share(given, 1e-13) - _visited_share(given, -1e-13)
    yield Claim("share", compiled.result, expected.result, doubtful + 1e-15)


@twin(_same_share)
def visited_share(queries: Array, leaves: Array, boxes: Array, power: float, count: int) -> float:
    """The mean share of the leaves whose boxes are nearer to a query than its last neighbour."""
    return _visited_share(Run(queries=queries, leaves=leaves, boxes=boxes, power=power, count=count), 0)


def _same_rows(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    return minkowski.same_rows(given.queries, rows_of(given.leaves), given.power, given.radius, compiled)


@twin(_same_rows)
def within(queries: Array, leaves: Array, boxes: Array, power: float, radius: float) -> tuple[Array, Array, Array]:
    """The distances to, and the numbers of, the rows within the radius; and where each query's start."""
    return minkowski.within(queries, rows_of(leaves), power, radius)
