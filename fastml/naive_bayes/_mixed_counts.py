"""What a mixed model keeps of its rows: moments of the numbers and counts of the levels, without their gaps."""

from typing import NamedTuple

import numpy as np

from fastml._base.chunks.sweep import Chunk
from fastml._base.input.casting import Frame
from fastml._base.maps.passes import describe
from fastml._base.maps.table import Table
from fastml._base.stats.gaussians import coded_moments, effective_rows
from fastml._base.stats.moments import Moments
from fastml._typing import Array
from fastml.naive_bayes._columns import BOOLEAN, MixedColumns, is_text


class ColumnMoments(NamedTuple):
    """Each is (classes, columns), since gaps give each column its own rows."""

    mass: Array
    means: Array
    scatter: Array
    sizes: Array  # rows of positive weight

    def _cells(self) -> Moments:
        return Moments(self.mass.ravel(), self.means.reshape(-1, 1), self.scatter.reshape(-1, 1, 1))

    def merged(self, other: "ColumnMoments") -> "ColumnMoments":
        mass, means, scatter = (part.reshape(self.mass.shape) for part in self._cells().merged(other._cells()))
        return ColumnMoments(mass, means, scatter, self.sizes + other.sizes)

    def sample_sizes(self) -> Array:
        rows = np.zeros_like(self.mass)
        for place in np.flatnonzero(self.mass.any(axis=0)).tolist():
            rows[:, place] = effective_rows(self.mass[:, place], self.sizes[:, place])
        return rows

    def pooled(self) -> tuple[Array, Array]:
        """Each column's mean and variance over all classes. The variance of a constant one is exactly zero."""
        totals = self.mass.sum(axis=0)
        totals[totals == 0] = np.inf
        origin = self.means[self.mass.argmax(axis=0), np.arange(len(totals))]
        gaps = np.where(self.mass > 0, self.means - origin, 0)
        shift = (self.mass * gaps).sum(axis=0) / totals
        return origin + shift, (self.scatter + self.mass * (gaps - shift) ** 2).sum(axis=0) / totals


def column_moments(chunk: Chunk, positions: Array, count: int) -> ColumnMoments:
    """The columns without gaps take one pass together; each of the others goes alone, over the rows that it has."""
    X: MixedColumns = chunk.X
    found = ColumnMoments(*(np.zeros((count, len(positions))) for _ in ColumnMoments._fields))
    if not len(positions):
        return found

    def keep(places: Array | slice, rows: Chunk) -> None:
        (mass, means, scatter), sizes = coded_moments(rows, count, False)
        for whole, part in zip(found, (mass[:, None], means, scatter[:, 0], sizes[:, None]), strict=True):
            whole[:, places] = part

    columns = X.numbers(positions)
    sizes = describe(X.table.part(positions), [column.chunks for column in columns]).weight
    complete = np.flatnonzero(sizes == X.shape[0])
    if len(complete):
        frame = Frame([columns[place] for place in complete])
        frame.dtype = np.dtype(np.float64)
        keep(complete, chunk._replace(X=frame))
    for place in np.flatnonzero(sizes < X.shape[0]).tolist():
        values = columns[place].to_numpy().astype(float, copy=False)
        rows = np.flatnonzero(~np.isnan(values))
        weights = None if chunk.weights is None else chunk.weights[rows]
        if len(rows) and (weights is None or weights.any()):
            keep(slice(place, place + 1), Chunk(values[rows, None], chunk.y[rows], weights))
    return found


class LevelCounts(NamedTuple):
    levels: Array  # Python's objects, in order
    counts: Array  # (classes, levels)

    def require_alike(self, levels: Array, table: Table, at: int) -> None:
        """Or every level would pass for an unseen one."""
        if len(self.levels) and len(levels) and is_text(self.levels) != is_text(levels):
            raise ValueError(
                f"Column {table.label(at)} of X has categories like {levels[0]!r}, but the model's are like "
                f"{self.levels[0]!r}. Convert it to the type that it had in the fit."
            )

    def places(self, levels: Array) -> tuple[Array, Array]:
        """Which of these levels are known, and where those are."""
        if not len(self.levels):
            return np.zeros(len(levels), bool), np.empty(0, np.intp)
        places = self.levels.searchsorted(levels)
        known = self.levels.take(places, mode="clip") == levels
        return known, places[known]

    def merged(self, other: "LevelCounts") -> "LevelCounts":
        levels = np.array(sorted({*self.levels, *other.levels}), object)
        counts = np.zeros((len(self.counts), len(levels)))
        for part in (self, other):
            counts[:, levels.searchsorted(part.levels)] += part.counts
        return LevelCounts(levels, counts)


def level_counts(chunk: Chunk, at: int, kind: str, count: int) -> LevelCounts:
    """Of the levels that have any weight. A boolean column always has both."""
    values, missing, codes = chunk.X.levels(at, kind)
    cells = np.multiply(codes, count, dtype=np.intp)
    cells += chunk.y
    counts = np.bincount(cells, chunk.weights, len(values) * count).reshape(-1, count).astype(float, copy=False)
    order = sorted(np.flatnonzero(~missing & counts.any(axis=1)).tolist(), key=values.tolist().__getitem__)
    found = LevelCounts(values[order], np.ascontiguousarray(counts[order].T))
    if kind == BOOLEAN:
        return LevelCounts(np.array([False, True], object), np.zeros((count, 2))).merged(found)
    return found


class MixedCounts(NamedTuple):
    kinds: Array
    totals: Array  # each class's weight
    numbers: ColumnMoments
    levels: list[LevelCounts]

    def merged(self, other: "MixedCounts") -> "MixedCounts":
        levels = list(map(LevelCounts.merged, self.levels, other.levels))
        return MixedCounts(self.kinds, self.totals + other.totals, self.numbers.merged(other.numbers), levels)
