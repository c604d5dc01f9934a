"""Columns as small integers: their ranks for exact trees, their bins for boosting."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, twin


def midpoint(low: float, high: float) -> float:
    """A threshold that parts two neighbouring values."""
    middle = float(low) / 2 + float(high) / 2
    return middle if low <= middle < high else low


def _edges(values: Array, weights: Array, max_bins: int) -> Array:
    present = ~np.isnan(values)
    levels, codes = np.unique(values[present], return_inverse=True)
    if not max_bins:
        return levels
    if len(levels) <= max_bins:
        return np.array([midpoint(low, high) for low, high in pairwise(levels)])
    masses = np.bincount(codes, weights[present]).cumsum()
    edges = []
    for wanted in np.arange(1, max_bins) * masses[-1]:
        at = np.searchsorted(masses * max_bins, wanted)
        if at < len(levels) - 1:
            edges.append(midpoint(levels[at], levels[at + 1]) if masses[at] * max_bins == wanted else levels[at])
    return np.unique(edges)


def _same_edges(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    for column, (found, wanted) in enumerate(zip(compiled.result, expected.result, strict=True)):
        yield Claim(f"column {column}", found, wanted)


@twin(_same_edges)
def find_edges(X: Matrix, rows: Array | None, weights: Array | None, max_bins: int) -> list[Array]:
    """For each column, the edges between at most ``max_bins`` bins of equal weight; for 0, its distinct values."""
    sample = np.asarray(X, float)[slice(None) if rows is None else rows]
    return [_edges(column, np.ones(len(sample)) if weights is None else weights, max_bins) for column in sample.T]


@twin(lambda given, compiled, expected: [Claim("out", compiled.out, expected.out)], writes="out")
def encode(X: Matrix, edges: Array, starts: Array, missing: Array, out: Array) -> None:
    """``out[j, i]`` is how many of column j's edges are less than ``X[i, j]``, or ``missing[j]`` if that is NaN."""
    for j, column in enumerate(np.asarray(X, float).T):
        out[j] = np.where(np.isnan(column), missing[j], np.searchsorted(edges[starts[j] : starts[j + 1]], column))


@twin(lambda given, compiled, expected: [Claim("rows", compiled.result, expected.result)])
def by_rows(codes: Array) -> Array:
    """The transpose, with each row padded by zeros to a multiple of 8 bytes."""
    return np.ascontiguousarray(np.pad(codes.T, [(0, 0), (0, -len(codes) % 8)]))
