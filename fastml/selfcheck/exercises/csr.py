"""Exercises for the indices of sparse matrices."""

import numpy as np

from fastml._backend import kernels
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises

LONG_ROW = 300  # entries, which are sorted where fewer are ranked


def _shuffled_rows(case: Case) -> tuple[Array, Array]:
    """Columns and pointers. Some rows are empty."""
    lengths = [*case.random.integers(case.d + 1, size=min(case.n, 6)).clip(max=LONG_ROW), LONG_ROW, 0]
    columns = np.concatenate([case.random.permutation(LONG_ROW)[:length] for length in lengths])
    dtype = np.int32 if case.sparse else np.int64
    return columns.astype(dtype), np.cumsum([0, *lengths], dtype=dtype)


@exercises("csr.examine")
def _(case: Case) -> None:
    columns, starts = _shuffled_rows(case)
    rising = np.arange(len(columns), dtype=columns.dtype) - starts[:-1].repeat(np.diff(starts))
    for one in (columns, rising, rising // 2, rising - 1, rising + 1):
        kernels.csr.examine(one, starts, LONG_ROW)
    kernels.csr.examine(rising, np.insert(starts, 1, -1), LONG_ROW)


@exercises("csr.sorted_rows")
def _(case: Case) -> None:
    columns, starts = _shuffled_rows(case)
    values = case.normal(len(columns))
    kernels.csr.sorted_rows(values, columns, starts)
    kernels.csr.sorted_rows(values, columns // 2, starts)
    kernels.csr.sorted_rows(values[: starts[-3]], columns[: starts[-3]] // 100, starts[:-2])


@exercises("csr.scaled_entries")
def _(case: Case) -> None:
    columns = _shuffled_rows(case)[0]
    kernels.csr.scaled_entries(case.normal(len(columns)), columns, case.random.normal(size=LONG_ROW))
