"""From a table as users hold it to a graph's inputs."""

from numbers import Real
from typing import Any

import numpy as np
from onnx import ModelProto, helper
from scipy import sparse

from fastml._base.input.categories import Factors, factorize
from fastml._base.input.frames import column_names, is_frame, read_columns
from fastml._base.input.lazy import refuse_dask
from fastml._base.rules import UnsupportedError
from fastml._typing import Array, Data
from fastml.export._graph import GAP, Column, Graph, Tensor, columns_of

MATRIX = "X"  # The one input for an array of numbers.


def as_table(X: Data) -> Data:
    """Lists become arrays in which numbers stay numbers."""
    refuse_dask(X)
    if is_frame(X) or sparse.issparse(X):
        return X
    array = np.asarray(X)
    if array.ndim == 0:
        raise ValueError(f"X must be a table; got {type(X).__name__}. Give one row as pandas.DataFrame([row]).")
    return array if array.dtype.kind in "biuf" or isinstance(X, np.ndarray) else np.asarray(X, object)


def _is_matrix(X: Data) -> bool:
    return not is_frame(X) and X.dtype.kind in "biuf"


def _named_columns(X: Data) -> dict[str, Any]:
    """A vector is one column."""
    X = X[:, None] if len(X.shape) == 1 else X
    names = column_names(X) or []
    if not names or not all(isinstance(name, str) for name in names):
        names = [f"x{place}" for place in range(X.shape[1])]
    return dict(zip(names, read_columns(X), strict=True))


def _dtype_of(factors: Factors) -> np.dtype[Any] | None:
    """None unless the column holds only strings or only numbers."""
    values, missing, _ = factors
    if values.dtype.kind in "biuf":
        return values.dtype
    present = values[~missing].tolist()
    if values.dtype.kind in "OUT" and all(isinstance(value, str) for value in present):
        return np.dtype(object)
    if values.dtype == object and all(isinstance(value, Real | np.bool_) for value in present):
        return np.dtype(float)
    return None


def _declare(graph: Graph, name: str, dtype: np.dtype[Any], width: int) -> list[Column]:
    given = graph.input(name, dtype.newbyteorder("="), width)
    if dtype.hasobject:
        return columns_of(given, width, "O")
    if dtype.kind == "f":
        return columns_of(given.widened() if dtype == np.float32 else given.cast(float), width)
    return columns_of(given.cast(np.int64), width, "i")


def declare(graph: Graph, X: Data) -> list[Column]:
    """Give the graph inputs for the columns of X."""
    if _is_matrix(X):
        return _declare(graph, MATRIX, X.dtype, X.shape[1] if X.ndim == 2 else 1)
    columns = []
    for name, column in _named_columns(X).items():
        dtype = _dtype_of(factorize(column))
        if dtype is None:
            reason = f"Column {name!r} cannot be exported: it must hold only numbers or only strings."
            columns += columns_of(Tensor(graph, name), 1, reason)
        else:
            columns += _declare(graph, name, dtype, 1)
    return columns


def _as_numbers(values: Array, name: str, dtype: np.dtype[Any]) -> Array:
    with np.errstate(invalid="ignore"):
        numbers = values.astype(dtype)
    if dtype.kind != "f" and (numbers != values).any():
        raise ValueError(
            f"The graph takes {dtype} for {name!r}, which cannot hold these values. Export with floats there."
        )
    return numbers


def _column_input(column: Any, name: str, dtype: np.dtype[Any]) -> Array:
    values, missing, codes = factors = factorize(column)
    held = _dtype_of(factors)
    if not missing.all() and (held is None or held.hasobject != dtype.hasobject):
        raise ValueError(f"The graph takes {'strings' if dtype.hasobject else 'numbers'} for column {name!r}.")
    if dtype.hasobject:
        values = values.astype(object)
        if GAP in values[~missing].tolist():
            raise UnsupportedError(f"Column {name!r} holds the string {GAP!r}, which marks a gap in a graph.")
        return np.where(missing, GAP, values)[codes, None]
    return _as_numbers(np.where(missing, np.nan, values) if missing.any() else values, name, dtype)[codes, None]


def feed(graph: ModelProto, X: Data) -> dict[str, Array]:
    X = as_table(X)
    dtypes = {one.name: helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type) for one in graph.graph.input}
    X = X.toarray() if sparse.issparse(X) else X
    if list(dtypes) == [MATRIX] and MATRIX not in (column_names(X) or ()):
        return {MATRIX: _as_numbers(np.asarray(X).reshape(X.shape[0], -1), MATRIX, dtypes[MATRIX])}
    columns = _named_columns(X)
    if absent := [name for name in dtypes if name not in columns]:
        raise ValueError(f"X lacks these columns, which the graph reads: {absent}.")
    return {name: _column_input(columns[name], name, dtype) for name, dtype in dtypes.items()}
