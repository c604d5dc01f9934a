"""Some rows of the data, in the container that the user gave."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.input.frames import is_arrow
from fastml._typing import Array, Data

CELL_BYTES = 8


class Room:
    """Memory for one matrix at a time, of up to so many rows. The first write to a fresh array costs page faults."""

    def __init__(self, rows: int) -> None:
        self.values: Array = np.empty((rows, 0))

    def empty(self, shape: tuple[int, int], dtype: Any) -> Array:
        """As ``np.empty``, but the next call may give the same memory."""
        rows, width = shape
        if self.values.shape[1] != width or self.values.dtype != dtype:
            self.values = np.empty((len(self.values), width), dtype)
        return self.values[:rows]


def count_rows(values: Data) -> int | None:
    """None for what has no rows, as a number, a string or a dict."""
    if isinstance(values, str | bytes | Mapping | set | frozenset | type):
        return None
    if hasattr(values, "shape"):
        return int(values.shape[0]) if len(values.shape) else None
    return len(values) if hasattr(values, "__len__") and not hasattr(values, "fit") else None


def count_cells(X: Data) -> int:
    return int(X.nnz if sparse.issparse(X) else np.prod(X.shape) if hasattr(X, "shape") else len(X))


def row_numbers(side: Data) -> Array:
    """One side of a split, which may be a list or a mask."""
    rows = np.asarray(side)
    if rows.dtype == bool:
        return np.flatnonzero(rows)
    return rows.astype(np.intp, casting="same_kind" if rows.size else "unsafe", copy=False)


def take_rows(values: Data, rows: Array) -> Data:
    if values is None:
        return None
    if type(values) is np.ndarray and values.flags.c_contiguous:
        return values.take(rows, axis=0)  # several times as fast as indexing, for short rows
    if hasattr(values, "iloc") or is_arrow(values):
        return values.take(rows)
    if sparse.issparse(values):
        return values.tocsr()[rows]
    if hasattr(values, "shape"):
        return values[rows]
    if hasattr(values, "take"):  # Arrow's vectors
        return values.take(rows)
    return [values[row] for row in rows.tolist()]


def take_block(X: Data, rows: Array, columns: Array) -> Data:
    """Of a precomputed kernel, whose columns stand for training rows."""
    if not hasattr(X, "shape"):
        raise ValueError("A precomputed kernel or affinity matrix must be an array or a sparse matrix.")
    if len(X.shape) != 2 or X.shape[0] != X.shape[1]:
        raise ValueError(f"X should be a square kernel matrix; got shape {X.shape}.")
    return (X if sparse.issparse(X) else np.asarray(X))[np.ix_(rows, columns)]


def metadata_of(metadata: Mapping[str, Any], rows: Array, n: int) -> dict[str, Any]:
    """The metadata of some rows. Whatever has no entry for each of the n rows is passed on whole."""
    return {name: take_rows(one, rows) if count_rows(one) == n else one for name, one in metadata.items()}


def private_copy(values: Data) -> Data:
    """For an estimator that may write to its input, which other candidates have yet to read."""
    if isinstance(values, np.ndarray):
        return values.copy(order="K")
    if isinstance(values, list):
        return [item.copy() if isinstance(item, list | dict) else item for item in values]
    return values.copy() if hasattr(type(values), "copy") else values
