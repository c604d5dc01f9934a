"""Dictionary encoding: a column's distinct values, and each row's code. Only the distinct values are ever sorted."""

from typing import Any, NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.input.frames import is_instance, read_column
from fastml._types.frames import Chunk, Column, ColumnKind
from fastml._typing import Array, Data

EXACT_INTEGERS = 2**53  # from which on float64 takes neighbouring integers for the same
STRING_BLOCK = 2**14  # of NumPy's strings of any length, which only Python's objects can read: so many at a time


class Factors(NamedTuple):
    """``values[codes]`` is the column."""

    values: Array  # those that occur, each once
    missing: Array  # which of the values are. Among objects None, NaN and pandas' NA differ, as in scikit-learn.
    codes: Array  # int32


def factorize(column: Data, null: Any = None) -> Factors:
    """Of a ``Column``, or of a vector of NumPy's, pandas', polars' or Arrow's. The values are in no promised order.

    Rows that the storage marks as missing get the value NaN among numbers. Among objects they get pandas' own marker,
    or else ``null``.
    """
    if not isinstance(column, Column):
        if is_instance(column, "pandas", "Series", "Index"):
            null = getattr(column.dtype, "na_value", np.nan)
        column = read_column(column)
    dtype = column.chunks[0].values.dtype
    if dtype.hasobject:
        return _of_objects(column.chunks)
    codes, values, masked = kernels.dictionary.encode_bytes([(c.values, c.missing, c.text) for c in column.chunks])
    if column.kind == ColumnKind.STRINGS:
        missing = np.arange(len(values)) == masked
        values[missing] = null
        return Factors(values, missing, codes)
    if column.categories is not None:
        return _of_codes(column.categories, values, masked, codes, null)
    if masked >= 0:
        values = _with_gaps(values, np.arange(len(values)) == masked, null)
    if values.dtype.kind in "iuSU":
        return Factors(values, np.zeros(len(values), bool), codes)
    return _merged(values, codes)  # different bytes may be one value: 0.0 and -0.0, or two NaNs


def in_order(factors: Factors) -> Factors:
    """With the values sorted, and the missing ones last: None, and then the others."""
    values, missing, codes = factors
    if values.dtype == object:
        items = values.tolist()  # Python sorts strings several times as fast as NumPy sorts objects
        present = sorted(np.flatnonzero(~missing).tolist(), key=items.__getitem__)
        absent = sorted(np.flatnonzero(missing).tolist(), key=lambda code: items[code] is not None)
        order = np.array(present + absent, np.intp)
    elif missing.any():
        order = np.append(np.flatnonzero(~missing)[values[~missing].argsort()], np.flatnonzero(missing))
    else:
        order = values.argsort()
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return Factors(values[order], missing[order], kernels.dictionary.renumber(codes, places))


def _is_missing(value: Any) -> bool:
    """None, pandas' NA, and what does not equal itself."""
    return value is None or is_instance(value, "pandas.api.typing", "NAType") or bool(value != value)


def _are_missing(objects: Array) -> Array:
    return np.array([type(value) is not str and _is_missing(value) for value in objects.tolist()], bool)


def _merged(values: Array, codes: Array) -> Factors:
    """From values that may repeat."""
    if values.dtype == object:
        places, values = kernels.dictionary.encode_objects(values)
        missing = _are_missing(values)
    else:
        values, places = np.unique(values, return_inverse=True)
        missing = values != values
    return Factors(values, missing, kernels.dictionary.renumber(codes, places.astype(np.int32, copy=False)))


def would_round(values: Array) -> bool:
    """Whether these are integers, such as identifiers, that float64 cannot tell apart."""
    return values.dtype.kind in "iu" and bool(((values >= EXACT_INTEGERS) | (values <= -EXACT_INTEGERS)).any())


def _with_gaps(values: Array, gaps: Array, null: Any) -> Array:
    """A copy, in a dtype that can mark these values as missing."""
    if would_round(values):
        return np.where(gaps, np.nan, values.astype(object))
    kind = values.dtype.kind
    marked = values.astype(float if kind in "biu" else values.dtype if kind in "fmM" else object)
    marked[gaps] = null if marked.dtype == object else None  # NumPy stores None as NaN or NaT
    return marked


def _of_codes(categories: Array, used: Array, masked: int, codes: Array, null: Any) -> Factors:
    """``used`` are the distinct codes of a categorical. Arrow's categories may repeat, or be missing themselves."""
    gaps = used < 0
    if masked >= 0:
        gaps[masked] = True
    values = np.zeros(len(used), categories.dtype)
    values[~gaps] = categories[used[~gaps]]
    return _merged(_with_gaps(values, gaps, null) if gaps.any() else values, codes)


def _of_objects(chunks: list[Chunk]) -> Factors:
    """Missing objects mark themselves, so the masks are not needed."""
    dtype = chunks[0].values.dtype
    blocks = [chunk.values for chunk in chunks]
    if dtype.kind == "T":
        blocks = [part for block in blocks for part in np.array_split(block, len(block) // STRING_BLOCK + 1)]
    parts = [kernels.dictionary.encode_objects(block.astype(object, copy=False)) for block in blocks]
    if len(parts) == 1:
        codes, values = parts[0]
        factors = Factors(values, _are_missing(values), codes)
    else:
        firsts = np.cumsum([0] + [len(values) for _, values in parts[:-1]]).tolist()
        codes = np.concatenate([codes + first for (codes, _), first in zip(parts, firsts, strict=True)])
        factors = _merged(np.concatenate([values for _, values in parts]), codes)
    return factors._replace(values=factors.values.astype(dtype, copy=False))
