"""A data frame's columns as they lie in memory, in terms that belong to no frame library."""

from enum import Enum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastml._typing import Array


class ColumnKind(Enum):
    NUMBERS = 0  # booleans, integers, float32 or float64, aligned and in the machine's byte order
    STRINGS = 1  # Arrow's layout: offsets into UTF-8 text
    CODES = 2  # places among the column's categories; a negative one is missing
    OBJECTS = 3  # any other NumPy array


class Chunk(NamedTuple):
    """Consecutive rows of a column."""

    values: Array  # with any stride; for strings, one more offset than there are rows
    missing: Array | None = None  # True where the value means nothing. NaN, None and negative codes are not marked
    text: Array | None = None


class Column(NamedTuple):
    kind: ColumnKind
    chunks: list[Chunk]  # at least one, and all of one dtype
    categories: Array | None = None

    @property
    def n_rows(self) -> int:
        return sum(len(chunk.values) - (chunk.text is not None) for chunk in self.chunks)

    def to_numpy(self) -> Array:
        """One array, with NaN for a missing number and None for anything else that is missing."""
        parts = [self._decoded(chunk) for chunk in self.chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _decoded(self, chunk: Chunk) -> Array:
        values, missing, text = chunk
        if text is not None:
            values = np.array([text[start:stop].tobytes().decode() for start, stop in pairwise(values)], object)
        elif self.categories is not None:
            missing = values < 0 if missing is None else missing | (values < 0)
            known = self.categories if len(self.categories) else np.array([None])
            values = known[np.where(missing, 0, values)]
        if missing is None or not missing.any():
            return values
        if values.dtype.kind in "biuf":
            return np.where(missing, np.nan, values)
        values = values.astype(object)
        values[missing] = None
        return values
