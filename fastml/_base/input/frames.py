"""The names and the columns of a data frame, without copying its numbers.

No frame library is imported here: whoever holds one of its objects has imported it already.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastml._backend import kernels
from fastml._types.frames import Chunk, Column, ColumnKind
from fastml._typing import Array, Data

SHORT_COLUMN = 2**11  # rows, up to which copying a column costs less than pandas takes to hand it over
MANY_COLUMNS = 32  # from which on selecting them by type repays its fixed cost
SHORTEST_HASHED = 256  # rows of polars strings, below which hashing costs more than Python's objects


def is_instance(value: Data, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)  # which another thread may still be importing
    return module is not None and isinstance(value, tuple([getattr(module, name, ()) for name in classes]))


def is_pandas(X: Data) -> bool:
    return is_instance(X, "pandas", "DataFrame")


def is_polars(X: Data) -> bool:
    return is_instance(X, "polars", "DataFrame")


def is_arrow(X: Data) -> bool:
    return is_instance(X, "pyarrow", "Table", "RecordBatch")


def is_frame(X: Data) -> bool:
    return is_pandas(X) or is_polars(X) or is_arrow(X)


def column_names(X: Data) -> list[Any] | None:
    """A frame's labels, which in pandas need not be strings; None for anything else."""
    if is_pandas(X):
        return list(X.columns.tolist())
    if is_polars(X):
        return list(X.columns)
    return list(X.column_names) if is_arrow(X) else None


def read_columns(X: Data, positions: Iterable[int] | None = None) -> list[Column]:
    """Those at these positions, or all, of a frame or a 2-D array."""
    places = range(X.shape[1]) if positions is None else list(map(int, positions))
    if is_pandas(X):
        if len(places) >= MANY_COLUMNS and len(X) <= SHORT_COLUMN:
            return _read_by_type(X, places)
        if 2 * len(places) < X.shape[1]:
            return [read_column(X.iloc[:, at]) for at in places]
        every = [series for _, series in X.items()]  # half the cost of iloc, for each column
        return [read_column(every[at]) for at in places]
    if is_polars(X):
        return [_from_polars(X.to_series(at)) for at in places]
    if is_arrow(X):
        return [_from_arrow(X.column(at)) for at in places]
    return [read_column(X[:, at]) for at in places]


def _read_by_type(X: Data, places: Sequence[int]) -> list[Column]:
    """A pandas frame's columns of NumPy's numbers come as one array for each type, which may be a copy."""
    dtypes = X.dtypes.tolist()
    groups = defaultdict(list)
    for at in places:
        groups[dtypes[at] if isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "biuf" else "other"].append(at)
    others = groups.pop("other", [])
    found = {at: read_column(series) for at, (_, series) in zip(others, X.iloc[:, others].items(), strict=True)}
    for group in groups.values():
        for at, values in zip(group, readable_numbers(X.iloc[:, group].to_numpy()).T, strict=True):
            found[at] = Column(ColumnKind.NUMBERS, [Chunk(values)])
    return [found[at] for at in places]


def read_column(values: Data) -> Column:
    """Of a vector of NumPy's, pandas', polars' or Arrow's."""
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    if is_instance(values, "pandas", "Series", "Index"):
        return _from_numpy(values.values) if isinstance(values.dtype, np.dtype) else _from_extension(values.array)
    if is_instance(values, "polars", "Series"):
        return _from_polars(values)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values)
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        return _from_extension(values)
    return _from_numpy(np.asarray(values))


def readable_numbers(values: Array) -> Array:
    """The array itself, unless the kernels cannot cast its numbers."""
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        return values.astype(float)
    if values.dtype.isnative and values.flags.aligned:
        return values
    return values.astype(values.dtype.newbyteorder("="))


def _from_numpy(values: Array, missing: Array | None = None) -> Column:
    if values.dtype.kind in "biuf":
        return Column(ColumnKind.NUMBERS, [Chunk(readable_numbers(values), missing)])
    return Column(ColumnKind.OBJECTS, [Chunk(values, missing)])


def _from_extension(array: Any) -> Column:
    pandas = sys.modules["pandas"]
    if isinstance(array, pandas.Categorical):
        return Column(ColumnKind.CODES, [Chunk(array.codes)], np.asarray(array.categories))
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return _from_arrow(sys.modules["pyarrow"].array(array))
    missing = np.asarray(array.isna())
    if not missing.any():
        return _from_numpy(np.asarray(array, getattr(array.dtype, "numpy_dtype", None)))
    if isinstance(array, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray | pandas.arrays.BooleanArray):
        return _from_numpy(array.to_numpy(array.dtype.numpy_dtype, na_value=0), missing)
    return _from_numpy(np.asarray(array), missing)


def _from_polars(series: Any) -> Column:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype in (polars.String, polars.Categorical) and len(series) >= SHORTEST_HASHED:
        return _from_string_views(series.cast(polars.String))
    if series.dtype == polars.Enum:
        return Column(ColumnKind.CODES, _polars_chunks(series.to_physical()), series.dtype.categories.to_numpy())
    if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null)):
        return _from_numpy(series.to_numpy())
    if str(dtype).startswith(("Decimal", "Int128", "UInt128", "Float16", "Null")):  # which the kernels do not cast
        series = series.cast(polars.Float64)
    return Column(ColumnKind.NUMBERS, _polars_chunks(series))


def _from_string_views(column: Any) -> Column:
    """They lie in any number of buffers, so they are encoded at once."""
    codes, categories, null = kernels.dictionary.encode_string_views(column)
    return Column(ColumnKind.CODES, [Chunk(codes, codes == null if null >= 0 else None)], categories)


def _polars_chunks(series: Any) -> list[Chunk]:
    return [
        Chunk(part.fill_null(strategy="zero").to_numpy(), part.is_null().to_numpy())
        if part.null_count()
        else Chunk(part.to_numpy())
        for part in (series.get_chunks() if series.n_chunks() > 1 else [series])
    ]


def _is_arrow_number(kind: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return bool(types.is_float64(kind) or types.is_integer(kind) or types.is_float32(kind) or types.is_boolean(kind))


def _from_arrow(array: Any) -> Column:
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    if isinstance(array, arrow.Array):
        array = arrow.chunked_array([array])
    if array.num_chunks == 1 and _is_arrow_number(array.type):  # the usual case, which a wide table repeats often
        return Column(ColumnKind.NUMBERS, [_arrow_numbers(array.chunk(0))])
    if types.is_decimal(array.type) or types.is_null(array.type) or types.is_float16(array.type):
        array = array.cast(arrow.float64())
    elif array.type == "string_view":
        return _from_string_views(array)
    elif types.is_dictionary(array.type):
        array = array.unify_dictionaries()
    parts = [part for part in array.chunks if len(part)] or [arrow.array([], array.type)]
    if types.is_dictionary(array.type):
        categories = parts[0].dictionary.to_numpy(zero_copy_only=False)
        return Column(ColumnKind.CODES, [_arrow_numbers(part.indices) for part in parts], categories)
    if types.is_string(array.type) or types.is_large_string(array.type):
        offsets = np.dtype(np.int32 if types.is_string(array.type) else np.int64)
        return Column(ColumnKind.STRINGS, [_arrow_strings(part, offsets) for part in parts])
    if _is_arrow_number(array.type):
        return Column(ColumnKind.NUMBERS, [_arrow_numbers(part) for part in parts])
    return _from_numpy(array.to_numpy())


def _arrow_missing(part: Any) -> Array | None:
    return _bits(part, 0) == 0 if part.null_count else None


def _bits(part: Any, buffer: int) -> Array:
    """One of an Arrow array's bitmaps, with a byte for each row."""
    first, skipped = divmod(part.offset, 8)
    packed = np.frombuffer(part.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(part), bitorder="little")[skipped:]


def _arrow_numbers(part: Any) -> Chunk:
    if not part.null_count or not len(part):
        return Chunk(readable_numbers(part.to_numpy(zero_copy_only=False)))
    if part.type == "bool":
        return Chunk(_bits(part, 1).view(bool), _arrow_missing(part))
    unmasked = type(part).from_buffers(part.type, len(part), [None, part.buffers()[1]], offset=part.offset)
    return Chunk(readable_numbers(unmasked.to_numpy()), _arrow_missing(part))


def _arrow_strings(part: Any, dtype: np.dtype[Any]) -> Chunk:
    _, offsets, text = part.buffers()
    starts = np.frombuffer(offsets, dtype, len(part) + 1, part.offset * dtype.itemsize)
    return Chunk(readable_numbers(starts), _arrow_missing(part), np.frombuffer(text or b"", np.uint8))
