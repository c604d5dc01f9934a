"""The entries of a compressed sparse matrix."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _rows(starts: Array) -> Array:
    return np.arange(len(starts) - 1).repeat(np.diff(starts))


@twin(lambda given, compiled, expected: [Claim("answers", compiled.result, expected.result)])
def examine(columns: Array, starts: Array, d: int) -> tuple[bool, bool]:
    """Whether all pointers and columns are in range; and whether, besides, the columns rise within each row."""
    spans = len(starts) and starts[0] == 0 and starts[-1] == len(columns) and (starts[1:] >= starts[:-1]).all()
    if not spans or (columns < 0).any() or (columns >= d).any():
        return False, False
    return True, bool(((np.diff(columns) > 0) | (np.diff(_rows(starts)) > 0)).all())


def _same_rows(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("repeats", compiled.result is None, expected.result is None)
    for name, ours, theirs in zip(("values", "columns"), compiled.result or (), expected.result or (), strict=False):
        yield Claim(name, ours, theirs)


@twin(_same_rows)
def sorted_rows(values: Array, columns: Array, starts: Array) -> tuple[Array, Array] | None:
    """Copies of the values and columns, each row's by rising column; or None if a row repeats a column."""
    rows = _rows(starts)
    order = np.lexsort((columns, rows))
    repeats = (np.diff(columns[order]) == 0) & (np.diff(rows) == 0)
    return None if repeats.any() else (values[order], columns[order])


@twin(lambda given, compiled, expected: [Claim("values", compiled.result, expected.result)])
def scaled_entries(values: Array, columns: Array, factors: Array) -> Array:
    """Each value times its column's factor, rounded once."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values * factors[columns], values.dtype)
