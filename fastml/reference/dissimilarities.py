"""Each query's nearest rows by the Hamming, Bray-Curtis or correlation distance; and chi-squared distances."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin


def _distances(queries: Array, X: Array, metric: str) -> Array:
    if metric == "correlation":
        return np.asarray(np.clip(1 - queries @ X.T, 0, 2))
    return np.asarray(np.nan_to_num(cdist(queries, X.astype(float), metric)))


def _as_near(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding can break a tie, so the rows found are judged by their distances, and must be different rows."""
    (distances, rows), best = compiled.result, expected.result[0]
    tolerance = epsilon(best) * (4 + given.X.shape[1]) * np.maximum(best, 1)
    true = np.take_along_axis(_distances(given.queries, given.X, given.metric), rows, axis=1)
    yield Claim("distances", distances, best, tolerance)
    yield Claim("rows' distances", true, best, tolerance)
    yield Claim("distinct rows", [len(set(some)) for some in rows], [given.count] * len(rows))


@twin(_as_near)
def nearest(queries: Array, X: Array, metric: str, count: int) -> tuple[Array, Array]:
    """The distances to, and the numbers of, each query's nearest rows. For "correlation" all rows are standardised."""
    distances = _distances(queries, X, metric)
    rows = distances.argsort(axis=1, kind="stable")[:, :count].copy()
    return np.take_along_axis(distances, rows, axis=1), rows


def _same_rows(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("rows", compiled.result, expected.result, epsilon(expected.result) * (8 + given.X.shape[1]))


@twin(_same_rows)
def standardised(X: Array) -> Array:
    """Each row centred and of length 1, in float64. A constant row becomes exactly zero."""
    rows = np.ldexp(X.astype(float), -np.frexp(abs(X).max(axis=1, keepdims=True))[1])  # so that squares stay in range
    rows = rows - rows[:, :1]
    rows -= rows.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _same_table(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    tolerance = epsilon(expected.result) * (4 + given.X.shape[1]) * expected.result
    yield Claim("distances", compiled.result, expected.result, tolerance)


@twin(_same_table)
def chi_squared(queries: Array, X: Array) -> Array:
    """For each query and row, the sum of (x - q)^2 / (x + q) over the columns in which x + q is positive."""
    return np.array([((X - q) ** 2 / np.where(X + q > 0, X + q, np.inf)).sum(axis=1) for q in queries])
