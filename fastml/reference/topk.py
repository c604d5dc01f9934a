"""Each query's nearest rows, or those with which it has the largest products."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin


def _distances(queries: Matrix, X: Matrix, cell_starts: Array, probes: Array) -> Array:
    """Squared; infinite for a row that the query does not probe."""
    cells = np.searchsorted(cell_starts, np.arange(X.shape[0]), "right") - 1
    return np.where([np.isin(cells, some) for some in probes], cdist(dense(queries), dense(X), "sqeuclidean"), np.inf)


def _as_near(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rows can tie, so those found are judged by their distances, and must be different rows."""
    (distances, rows), best = compiled.result, expected.result[0]
    unit = epsilon(given.X) * (4 + np.sqrt(given.X.shape[1])) * np.nan_to_num(best, posinf=0)
    true = np.take_along_axis(_distances(given.queries, given.X, given.cell_starts, given.probes), rows, axis=1)
    yield Claim("distances", distances, best, unit * (16 if given.X.dtype == np.float32 else 128))
    yield Claim("rows' distances", np.where(rows < 0, np.inf, true), distances, 2 * unit)
    yield Claim("distinct rows", [len(set(some[some >= 0])) for some in rows], np.isfinite(best).sum(axis=1))


@twin(_as_near)
def nearest_rows(queries: Matrix, X: Matrix, count: int, cell_starts: Array, probes: Array) -> tuple[Array, Array]:
    """The squared distances to, and the numbers of, each query's nearest rows in the cells that it probes."""
    distances = np.pad(_distances(queries, X, cell_starts, probes), ((0, 0), (0, count)), constant_values=np.inf)
    rows = distances.argsort(axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(distances, rows, axis=1)
    return distances, np.where(np.isfinite(distances), rows, -1)


def _scores(queries: Array, X: Array, offsets: Array | None, spans: Array, barred: Array) -> Array:
    """Minus infinity for a row that the query may not have."""
    scores = dense(queries) @ dense(X).T + (0 if offsets is None else offsets)
    for row, (start, stop) in zip(scores, spans, strict=True):
        row[barred[start:stop]] = -np.inf
    return np.asarray(scores)


def _as_large(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rows can tie, so those found are judged by their scores, and must be different rows."""
    (scores, rows), best = compiled.result, expected.result[0]
    sizes = abs(dense(given.queries)) @ abs(dense(given.X)).T + (0 if given.offsets is None else abs(given.offsets))
    unit = epsilon(given.X) * (4 + np.sqrt(given.X.shape[1])) * sizes.max(axis=1, keepdims=True)
    true = np.take_along_axis(_scores(given.queries, given.X, given.offsets, given.spans, given.barred), rows, axis=1)
    yield Claim("scores", scores, best, unit)
    yield Claim("rows' scores", np.where(rows < 0, -np.inf, true), scores, unit)
    yield Claim("distinct rows", [len(set(some[some >= 0])) for some in rows], np.isfinite(best).sum(axis=1))


@twin(_as_large)
def largest_products(
    queries: Array, X: Array, offsets: Array | None, count: int, spans: Array, barred: Array
) -> tuple[Array, Array]:
    """The scores, and the numbers, of each query's best rows by product plus offset, but for its span of ``barred``."""
    scores = np.pad(_scores(queries, X, offsets, spans, barred), ((0, 0), (0, count)), constant_values=-np.inf)
    rows = (-scores).argsort(axis=1, kind="stable")[:, :count]
    scores = np.take_along_axis(scores, rows, axis=1)
    return scores, np.where(np.isfinite(scores), rows, -1)


def _same_shares(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("shares", compiled.result, expected.result, 1e-13 * (1 + abs(expected.result)))


@twin(_same_shares)
def vote(found: Array, values: Array | None, inverse: bool, codes: Array, classes: int) -> Array:
    """Each class's share of each query's vote, in which a neighbour weighs 1, its value, or that value's inverse."""
    weights = np.ones(found.shape) if values is None else values
    if inverse:  # rows at a distance of zero take all of the vote
        weights = np.divide(weights[:, :1], weights, out=np.ones(found.shape), where=weights > 0)
    tallies = np.zeros((len(found), classes))
    np.add.at(tallies, (np.arange(len(found))[:, None], codes[found]), weights)
    return np.asarray(tallies / weights.sum(axis=1, keepdims=True))
