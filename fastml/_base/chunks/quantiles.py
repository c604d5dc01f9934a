"""Exact weighted quantiles of a value that is computed from each row, wherever the rows are."""

from collections.abc import Callable

import numpy as np

from fastml._base.chunks.sweep import Chunk, Rows
from fastml._typing import Array, Matrix

SHIFTS = (44, 28, 12, 0)  # the low bits that each pass ignores; the first sees the exponent and eight more
Histogram = tuple[Array, Array]


def _histogram(keys: Array, weights: Array | None) -> Histogram:
    distinct, codes = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(codes, weights, len(distinct)).astype(float)


def _count(
    chunk: Chunk, measure: Callable[[Matrix], Array], prefixes: Array, known: int, shift: int
) -> list[Histogram]:
    bits = np.abs(measure(chunk.X), dtype=float).view(np.int64)  # floats that are not negative keep their order
    inside = [bits >> known == prefix for prefix in prefixes]
    return [_histogram(bits[rows] >> shift, None if chunk.weights is None else chunk.weights[rows]) for rows in inside]


def _merge(a: list[Histogram], b: list[Histogram]) -> list[Histogram]:
    return [_histogram(*map(np.concatenate, zip(*pair, strict=True))) for pair in zip(a, b, strict=True)]


def quantiles(rows: Rows, measure: Callable[[Matrix], Array], shares: list[float]) -> Array:
    """The least values with these shares of the weight at or below them. ``measure`` is never negative.

    Radix selection. Chunks send only histograms, and each pass finds some more of each answer's leading bits.
    """
    if rows.whole is not None:
        return np.asarray(np.quantile(measure(rows.whole.X), shares, weights=rows.whole.weights, method="inverted_cdf"))
    prefixes = np.zeros(len(shares), np.int64)
    wanted = np.array(shares)
    known = 63  # the bits from this one up are known: at first, the sign
    for shift in SHIFTS:
        for at, (keys, weights) in enumerate(rows.sweep(_count, measure, prefixes.copy(), known, shift, merge=_merge)):
            ends = weights.cumsum()
            if shift == SHIFTS[0]:  # the first pass gives the total, which turns a share into a weight
                wanted[at] *= ends[-1]
            found = min(ends.searchsorted(wanted[at]), len(ends) - 1)
            prefixes[at] = keys[found]
            wanted[at] -= ends[found] - weights[found]  # the weight in lower buckets
        known = shift
    return prefixes.view(float)
