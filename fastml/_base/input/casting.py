"""Numbers that are not a C-ordered float array, left where they lie for the kernels to cast a block at a time."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastml._backend import kernels
from fastml._base.input.dates import refuse_dates
from fastml._base.input.frames import (
    SHORT_COLUMN,
    column_names,
    is_instance,
    is_pandas,
    is_polars,
    read_column,
    read_columns,
)
from fastml._types.frames import Column, ColumnKind
from fastml._typing import Array, Data, Matrix

SMALL = 2**16  # values, up to which a library's own conversion costs less than describing the columns does
ENCODE = "Encode it, as OneHotEncoder or OrdinalEncoder in a ColumnTransformer does, or drop it."


def float_type(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[np.floating]:
    """float32 if some column is, and it holds the others exactly; otherwise float64."""
    kinds = set(dtypes)
    single = np.dtype(np.float32) in kinds and np.result_type(*kinds) == np.float32
    return np.dtype(np.float32 if single else np.float64)


class Frame:
    """A dense matrix of ``dtype`` whose ``source`` is columns of numbers, or a 2-D array of any order and real type.

    A kernel that reads through ``view_blocks`` takes it as it takes an array. Indexing its rows gives an array.
    """

    def __init__(self, source: list[Column] | Array) -> None:
        self.source = source
        if isinstance(source, np.ndarray):
            self.shape = source.shape
            self.dtype = float_type([source.dtype])
        else:
            self.shape = source[0].n_rows, len(source)
            self.dtype = float_type(column.chunks[0].values.dtype for column in source)
        self.size = self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice | Array) -> Array:
        """A range of rows, or those with these numbers."""
        if isinstance(rows, slice):
            span = range(len(self))[rows]
            if span.step == 1:
                return self._packed(None, span.start, len(span))
            rows = np.asarray(span)
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.ascontiguousarray(rows, np.intp)
        return self._packed(rows, 0, len(rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def _packed(self, rows: Array | None, first: int, count: int) -> Array:
        out = np.empty((count, self.shape[1]), self.dtype)
        kernels.frames.pack(self, rows, first, out)
        return out


def frame_numbers(X: Data, name: str) -> Matrix:
    """The numbers of a data frame that is not empty, with NaN where one is missing.

    They come as a ``Frame``, an array in any order, or a sparse matrix in any format.
    """
    whole = _pandas_matrix(X) if is_pandas(X) else _polars_array(X) if is_polars(X) else None
    if whole is not None:
        return whole
    columns = read_columns(X)
    if any(column.kind != ColumnKind.NUMBERS for column in columns):
        refuse_dates(X, name)
        labels = column_names(X) or []
        columns = [as_numbers(column, label, name) for column, label in zip(columns, labels, strict=True)]
    return Frame(columns)


def _omits_zeros(dtype: Any) -> bool:
    """A sparse column of numbers is part of a sparse matrix only if what it leaves out is zero."""
    if not (is_instance(dtype, "pandas", "SparseDtype") and dtype.kind in "biuf"):
        return False
    return bool(np.isscalar(dtype.fill_value) and dtype.fill_value == 0)


def _pandas_matrix(X: Data) -> Matrix | None:
    """If the frame is sparse, or small, or is one array already."""
    given = set(X.dtypes.tolist())
    if all(map(_omits_zeros, given)):
        return X.sparse.to_coo()
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in given]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    plain = all(isinstance(dtype, np.dtype) for dtype in given)
    if X.shape[0] * X.shape[1] <= SMALL or (plain and len(given) > 1 and len(X) <= SHORT_COLUMN):
        return np.asarray(X.to_numpy(float_type(dtypes), **({} if plain else {"na_value": np.nan})))
    if not plain or len(given) > 1:
        return None
    head = X.iloc[:1]
    return np.asarray(X.to_numpy()) if np.may_share_memory(head.to_numpy(), head.to_numpy()) else None


def _polars_array(X: Data) -> Array | None:
    """If the frame is small, and of the usual types, which polars promotes as NumPy does."""
    polars = sys.modules["polars"]
    usual = {polars.Float64, polars.Float32, polars.Int64, polars.Int32}
    return np.asarray(X.to_numpy()) if X.height * X.width <= SMALL and usual.issuperset(map(type, X.dtypes)) else None


def as_numbers(column: Column, label: Any, name: str) -> Column:
    """Categories, objects and text pass if they are numbers. Anything else is an error that names the column."""
    if column.kind == ColumnKind.NUMBERS:
        return column
    values = column.to_numpy()
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {label!r} of {name}. Give its two parts as two columns.")
    if values.ndim != 1:
        raise ValueError(f"Column {label!r} of {name} holds several values in each row. Give each its own column.")
    if values.dtype.kind == "O" and "pandas" in sys.modules:
        values = np.where(sys.modules["pandas"].isna(values), np.nan, values)
    try:
        return read_column(values if values.dtype.kind in "biuf" else values.astype(float))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {label!r} of {name} does not hold numbers ({error}). {ENCODE}") from None
