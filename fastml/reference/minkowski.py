"""Each query's nearest rows, or those within a radius, by a Minkowski distance."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin


def _tolerance(X: Array) -> float:
    return float(epsilon(X) * (4 + X.shape[1]))


def _distances(queries: Array, X: Array, power: float) -> Array:
    return np.asarray(cdist(queries, X, "minkowski", p=power))


def as_near(queries: Array, X: Array, power: float, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding can break a tie, so the rows found are judged by their distances, and must be different rows."""
    (distances, rows), (best, best_rows) = compiled.result, expected.result
    tolerance = _tolerance(X) * np.nan_to_num(best, posinf=0)
    true = np.take_along_axis(_distances(queries, X, power), rows, axis=1)
    yield Claim("distances", distances, best, tolerance)
    yield Claim("rows' distances", np.where(rows < 0, np.inf, true), best, tolerance)
    yield Claim("distinct rows", [len(set(some)) for some in rows], [len(set(some)) for some in best_rows])


def same_rows(queries: Array, X: Array, power: float, radius: float, compiled: Run) -> Iterator[Claim]:
    """A row within rounding of the radius may be on either side."""
    distances, rows, starts = compiled.result
    true = _distances(queries, X, power)
    yield Claim("ends", starts[[0, -1]], [0, len(rows)])
    owners = np.arange(len(queries)).repeat(np.diff(starts))
    times_found = np.zeros(true.shape)
    np.add.at(times_found, (owners, rows), 1)
    yield Claim("distances", distances, true[owners, rows], _tolerance(X) * true[owners, rows])
    yield Claim("rows", times_found, true <= radius, abs(true - radius) < _tolerance(X) * radius)
    yield Claim("order", np.lexsort((distances, owners)), np.arange(len(rows)))


@twin(lambda given, compiled, expected: as_near(given.queries, given.X, given.power, compiled, expected))
def nearest(queries: Array, X: Array, power: float, count: int) -> tuple[Array, Array]:
    """The distances to, and the numbers of, each query's nearest rows. Of rows that tie, the first is the nearer."""
    distances = np.pad(_distances(queries, X, power), ((0, 0), (0, count)), constant_values=np.inf)
    rows = distances.argsort(axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(distances, rows, axis=1)
    return distances, np.where(np.isfinite(distances), rows, -1)


@twin(lambda given, compiled, _: same_rows(given.queries, given.X, given.power, given.radius, compiled))
def within(queries: Array, X: Array, power: float, radius: float) -> tuple[Array, Array, Array]:
    """The distances to, and the numbers of, the rows within the radius, nearest first; and where each query's start."""
    distances, rows = nearest(queries, X, power, len(X))
    inside = (distances <= radius) & (rows >= 0)
    return distances[inside], rows[inside], np.append(0, inside.sum(axis=1).cumsum())


def _same_members(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    rows, starts = compiled.result
    yield Claim("ends", starts[[0, -1]], [0, len(rows)])
    yield Claim("rows in range", rows, rows.clip(0, len(given.X) - 1))
    owners = np.arange(len(given.queries)).repeat(np.diff(starts))
    distances = _distances(given.queries, given.X, given.power)[owners, rows]
    order = np.lexsort((distances, owners))
    yield Claim("rising rows", np.lexsort((rows, owners)), np.arange(len(rows)))
    nearest_first = Run(result=(distances[order], rows[order], starts))
    yield from same_rows(given.queries, given.X, given.power, given.radius, nearest_first)


@twin(_same_members)
def members(queries: Array, X: Array, power: float, radius: float) -> tuple[Array, Array]:
    """The numbers of the rows within the radius, in their own order; and where each query's start."""
    inside = _distances(queries, X, power) <= radius
    return inside.nonzero()[1].copy(), np.append(0, inside.sum(axis=1).cumsum())
