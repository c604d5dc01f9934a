"""A frame or an array, whose columns are read, and hashed, at most once and only when they are wanted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.input.categories import Factors, factorize
from fastml._base.input.features import FLOATS
from fastml._base.input.frames import (
    column_names,
    is_arrow,
    is_frame,
    is_instance,
    is_pandas,
    read_column,
    read_columns,
)
from fastml._types.frames import Chunk, Column, ColumnKind
from fastml._typing import Array, Data

Numbers = Array | list[list[Chunk]]


def is_table(X: Data) -> bool:
    """Whether X has rows and columns that can be read where they lie."""
    return ((type(X) in (np.ndarray, np.memmap) and X.ndim == 2) or is_frame(X)) and 0 not in X.shape


def is_sparse(X: Data) -> bool:
    """A sparse matrix, or a pandas frame of sparse columns."""
    if type(X) is np.ndarray:
        return False
    return bool(sparse.issparse(X) or (is_pandas(X) and X.shape[1] and hasattr(X, "sparse")))


def select_columns(X: Data, positions: Array) -> Data:
    if is_pandas(X):
        return X.iloc[:, positions]
    return X.select(positions.tolist()) if is_arrow(X) else X[:, positions.tolist()]


def _factors_of(column: Column, null: Any) -> Factors:
    """Pandas' NA becomes NaN, which can be compared and sorted last."""
    factors = factorize(column, null)
    for at in np.flatnonzero(factors.missing).tolist():
        if is_instance(factors.values[at], "pandas.api.typing", "NAType"):
            factors.values[at] = np.nan
    return factors


def _decoded(column: Column) -> Column:
    """Categories that are numbers, as those numbers."""
    is_coded = column.categories is not None and column.categories.dtype.kind in "biuf"
    return read_column(column.to_numpy()) if is_coded else column


class Table:
    """Its column j is column ``positions[j]`` of X, or without positions column j."""

    def __init__(self, X: Data, positions: Array | None = None) -> None:
        self.X = X
        self.n: int = X.shape[0]
        self.positions = positions
        self._columns: dict[int, Column] = {}
        self._factors: dict[int, Factors] = {}

    def part(self, sources: Array) -> "Table":
        """Some of the columns. What either table learns about them, the other knows."""
        part = Table(self.X, self.locate(sources))
        part._columns = self._columns
        part._factors = self._factors
        return part

    def locate(self, sources: Any) -> Any:
        return sources if self.positions is None else self.positions[sources]

    def label(self, source: int) -> str:
        position = int(self.locate(source))
        names = column_names(self.X)
        return repr(position if names is None else names[position])

    def columns(self, sources: Array | Sequence[int]) -> list[Column]:
        positions = self.locate(np.asarray(sources, np.intp)).tolist()
        if unread := [position for position in positions if position not in self._columns]:
            self._columns.update(zip(unread, read_columns(self.X, unread), strict=True))
        return [self._columns[position] for position in positions]

    def factors(self, sources: Sequence[int]) -> list[Factors]:
        positions = self.locate(np.asarray(sources, np.intp)).tolist()
        for position, column in zip(positions, self.columns(sources), strict=True):
            if position not in self._factors:
                self._factors[position] = _factors_of(column, np.nan if is_pandas(self.X) else None)
        return [self._factors[position] for position in positions]

    def numbers(self, sources: Array) -> Numbers | None:
        """These columns as the kernels take them, or None if any holds something else."""
        X = self.X
        if isinstance(X, np.ndarray) and X.dtype in FLOATS and X.flags.c_contiguous and X.flags.aligned:
            positions = self.locate(sources)
            if len(positions) == X.shape[1] and (positions == np.arange(len(positions))).all():
                return X
        columns = list(map(_decoded, self.columns(sources)))
        if any(column.kind is not ColumnKind.NUMBERS for column in columns):
            return None
        return [column.chunks for column in columns]

    def dtype(self, sources: Array) -> np.dtype[Any]:
        """The common type of these columns of numbers. It must hold NaN if a gap is marked apart from the values."""
        if isinstance(self.X, np.ndarray):
            native: np.dtype[Any] = self.X.dtype.newbyteorder("=")
            return native
        chunks = [chunk for column in self.columns(sources) for chunk in _decoded(column).chunks]
        dtype: np.dtype[Any] = np.result_type(*{chunk.values.dtype for chunk in chunks})
        if dtype.kind != "f" and any(chunk.missing is not None for chunk in chunks):
            return np.dtype(float)
        return dtype


def table_of(X: Data) -> Table | None:
    return Table(X) if is_table(X) else None
