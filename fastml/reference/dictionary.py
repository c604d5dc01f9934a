"""Dictionary encoding: a column's distinct values, in order of first appearance, and each row's place among them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_dictionary(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    codes, values, null = compiled.result
    yield Claim("codes", codes, expected.result[0])
    yield Claim("null", null, expected.result[2])
    if values.dtype == object:
        yield Claim("equal strings", values.tolist() == expected.result[1].tolist(), True)
    else:
        yield Claim("bytes of the values", values.view(np.uint8), expected.result[1].view(np.uint8))


def _same_objects(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("codes", compiled.result[0], expected.result[0])
    yield Claim("same objects", list(map(id, compiled.result[1])) == list(map(id, expected.result[1])), True)


def _same_codes(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("codes", compiled.result, expected.result)


def _keys(values: Array, missing: Array | None, text: Array | None) -> list[bytes | None]:
    if text is None:
        keys = [values[row : row + 1].tobytes() for row in range(len(values))]
    else:
        keys = [text[start:stop].tobytes() for start, stop in pairwise(values)]
    return [None if missing is not None and missing[row] else key for row, key in enumerate(keys)]


@twin(_same_dictionary)
def encode_bytes(chunks: Sequence[tuple[Array, Array | None, Array | None]]) -> tuple[Array, Array, int]:
    """Each row's code, the distinct values, and the code of the rows that are marked as missing, or -1.

    A chunk is (values, missing, text). With a text, the values are offsets into its UTF-8.
    """
    known: dict[bytes | None, int] = {}
    codes = np.array([known.setdefault(key, len(known)) for chunk in chunks for key in _keys(*chunk)], np.int32)
    first, _, text = chunks[0]
    if text is None:
        values = np.frombuffer(bytearray().join(key or bytes(first.itemsize) for key in known), first.dtype)
    else:
        values = np.array([None if key is None else key.decode() for key in known], object)
    return codes, values, known.get(None, -1)


@twin(_same_dictionary)
def encode_string_views(column: Any) -> tuple[Array, Array, int]:
    """``encode_bytes`` for a column of Arrow's string views: a polars series or a pyarrow chunked array."""
    known: dict[str | None, int] = {}
    strings = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    codes = np.array([known.setdefault(string, len(known)) for string in strings], np.int32)
    return codes, np.fromiter(known, object), known.get(None, -1)


@twin(_same_objects)
def encode_objects(objects: Array) -> tuple[Array, Array]:
    """Each object's code, and the distinct objects. Every NaN is ``np.nan`` there."""
    known: dict[Any, int] = {}
    keys = (np.nan if isinstance(value, float | np.floating) and np.isnan(value) else value for value in objects)
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int32), np.fromiter(known, object)


@twin(_same_codes)
def renumber(codes: Array, places: Array) -> Array:
    """places[codes]."""
    return np.asarray(places[codes])
