"""The rows within a radius of each query, for searches that have no kernel for them."""

from collections.abc import Callable

import numpy as np

from fastml._base.input.features import row_blocks
from fastml._typing import Array, Matrix

FIRST_COUNT = 32  # neighbours that a search within a radius tries first

Neighbourhoods = tuple[Array, Array, Array]  # the distances and row numbers of all queries in turn, and their starts


def by_query(parts: list[tuple[Array, Array, Array]], queries: int) -> Neighbourhoods:
    """From parts of queries' numbers, distances and row numbers. Each query's rows keep their order."""
    owners, distances, found = map(np.concatenate, zip(*parts, strict=True))
    order = owners.argsort(kind="stable")
    return distances[order], found[order], owners[order].searchsorted(np.arange(queries + 1))


def selected(distances: Array, found: Array, starts: Array, kept: Array) -> Neighbourhoods:
    return distances[kept], found[kept], starts - np.flatnonzero(~kept).searchsorted(starts)


def entries_within(table: Matrix, radius: float) -> tuple[Array, Array, Array]:
    """The rows, columns and values of the entries up to the radius. Entries not stored count as infinite."""
    if isinstance(table, np.ndarray):
        entries = np.flatnonzero(table <= radius)
        return *np.divmod(entries, table.shape[1]), table.take(entries)
    kept = table.data <= radius
    owners = np.arange(table.shape[0]).repeat(np.diff(table.indptr))
    return owners[kept], table.indices[kept].astype(np.intp), table.data[kept]


def within_by_counts(
    nearest: Callable[[Matrix, int], tuple[Array, Array]], queries: Matrix, most: int, radius: float
) -> Neighbourhoods:
    """Ask for four times as many neighbours, up to ``most``, for the queries whose last is still within the radius."""
    pending = np.arange(queries.shape[0])
    count = FIRST_COUNT
    settled = []
    while len(pending):
        count = min(count, most)
        unsettled = []
        for rows in (pending[block] for block in row_blocks(len(pending), count, values=2**22)):
            lengths, found = nearest(queries[rows], count)
            again = (lengths[:, -1] <= radius) & (count < most)
            kept = (lengths <= radius) & ~again[:, None]
            settled.append((rows.repeat(kept.sum(axis=1)), lengths[kept], found[kept]))
            unsettled.append(rows[again])
        pending = np.concatenate(unsettled)
        count = 4 * count
    return by_query(settled, queries.shape[0])
