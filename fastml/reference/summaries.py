"""A summary of each column."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fastml._types.frames import Chunk, Column, ColumnKind
from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin

Numbers = Array | list[list[Chunk]]


def numbers_matrix(n: int, numbers: Numbers) -> Array:
    if not isinstance(numbers, list):
        return numbers.astype(float)
    return np.array([Column(ColumnKind.NUMBERS, chunks, None).to_numpy() for chunks in numbers], float).reshape(-1, n).T


def _same_summary(n: int, found: Array, right: Array) -> Iterator[Claim]:
    yield Claim("extremes", found[3:], right[3:])
    rounding = epsilon(right) * (16 + np.sqrt(n))
    yield Claim("weights", found[0], right[0], rounding * right[0])
    finite = np.isfinite(right[2])
    mean, variance = right[1:3, finite]
    slack = rounding * (abs(mean) + 16 * np.sqrt(variance))
    yield Claim("means", found[1, finite], mean, slack)
    yield Claim("variances", found[2, finite], variance, 512 * rounding * variance + slack**2)


@twin(lambda given, compiled, expected: _same_summary(given.n, compiled.result, expected.result))
def describe(n: int, numbers: Numbers, weights: Array | None) -> Array:
    """Each column's weight, mean, variance, minimum and maximum, as (5, d), without gaps and rows of zero weight."""
    X = numbers_matrix(n, numbers)
    weights = np.ones(n) if weights is None else weights
    summary = np.full((5, X.shape[1]), np.nan)
    for j, column in enumerate(X.T):
        counted = ~np.isnan(column) & (weights > 0)
        x, w = column[counted], weights[counted]
        summary[0, j] = w.sum()
        if len(x):
            with np.errstate(invalid="ignore", over="ignore"):
                mean = np.average(x, weights=w).clip(x.min(), x.max())
                summary[1:, j] = mean, np.average((x - mean) ** 2, weights=w), x.min(), x.max()
    return summary


def _same_or_none(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("repeats", compiled.result is None, expected.result is None)
    if compiled.result is not None and expected.result is not None:
        yield from _same_summary(len(given.starts), compiled.result, expected.result)


@twin(_same_or_none)
def describe_sparse(values: Array, columns: Array, starts: Array, d: int, weights: Array | None) -> Array | None:
    """``describe`` for CSR in any order; or None if a row with weight repeats a column."""
    n = len(starts) - 1
    counts = csr_array((np.ones(len(values)), columns, starts), (n, d)).toarray()
    if (counts if weights is None else counts[weights > 0]).max(initial=0) > 1:
        return None
    return describe(n, csr_array((values, columns, starts), (n, d)).toarray(), weights)
