"""A table's columns as a mixed model reads them: their kinds, their numbers and their levels."""

from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._base import rules
from fastml._base.input.casting import ENCODE, as_numbers, float_type
from fastml._base.input.categories import Factors
from fastml._base.input.dates import refuse_dates
from fastml._base.input.features import as_matrix
from fastml._base.input.frames import column_names, is_frame, is_instance
from fastml._base.input.lazy import refuse_dask, refuse_lazy_polars
from fastml._base.maps.table import Table, is_table
from fastml._types.frames import Column, ColumnKind
from fastml._typing import Array, Data

NUMERIC = "numeric"
CATEGORICAL = "categorical"
BOOLEAN = "boolean"
KIND = rules.one_of(NUMERIC, CATEGORICAL, BOOLEAN)
KINDS = (
    rules.NONE
    | KIND
    | rules.Rule(
        "a dict from columns to those",
        lambda value: isinstance(value, Mapping) and all(map(KIND.allows, value.values())),
    )
)
TRUTH_VALUES = frozenset({False, True})


class Levels(NamedTuple):
    """A column of categories. Row i holds ``values[codes[i]]``."""

    values: Array  # Python's objects, each once; those that are ``missing`` mean nothing
    missing: Array
    codes: Array


def as_table(X: Data) -> Data:
    """A frame, or a 2-D array, that has rows and columns. A list keeps the types of its cells."""
    refuse_dask(X)
    refuse_lazy_polars(X)
    if sparse.issparse(X):
        raise rules.UnsupportedError(
            "MixedNB takes no sparse matrix. Give it the columns before they are encoded, or pass X.toarray()."
        )
    if not (is_frame(X) or np.ma.is_masked(X)):
        X = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    if is_table(X):
        return X
    if len(X.shape) != 2:
        raise ValueError(
            f"Expected a 2D table with rows of one length; got shape {X.shape}. Reshape your data to a row for each "
            "sample, as frame[['name']] or frame.iloc[[0]] does."
        )
    return as_matrix(X if np.ma.is_masked(X) else np.empty(X.shape))  # which refuses it as masked or empty


def _kind_of_type(kind: type) -> str | None:
    if issubclass(kind, Enum):
        return CATEGORICAL
    if issubclass(kind, bool | np.bool_):
        return BOOLEAN
    if issubclass(kind, Real | Decimal):
        return NUMERIC
    return CATEGORICAL if issubclass(kind, str | bytes) else None


def _plain(level: Any) -> Any:
    """An enum's value, and the text of one of pandas' bins, so that a stored model needs neither class."""
    if isinstance(level, Enum):
        return level.value
    return str(level) if is_instance(level, "pandas", "Interval") else level


def is_text(levels: Array) -> bool:
    """Of levels that are not empty. They are all text, or all numbers."""
    return isinstance(levels[0], str | bytes)


class MixedColumns:
    """``shape`` and ``dtype`` are those of the matrix that it stands for."""

    def __init__(self, X: Data) -> None:
        self.table = Table(X)
        self.shape: tuple[int, int] = X.shape
        self.columns = self.table.columns(range(X.shape[1]))
        for at, column in enumerate(self.columns):
            if column.chunks[0].values.ndim != 1:
                raise ValueError(f"Column {self.table.label(at)} of X holds several values in each row. Split it.")
        numbers = (column for column in self.columns if column.kind is ColumnKind.NUMBERS)
        self.dtype = float_type(column.chunks[0].values.dtype for column in numbers)

    def kinds(self, given: Mapping[Any, str] | str | None) -> Array:
        """Each column's: as it is given, or else as its type says."""
        d = self.shape[1]
        if isinstance(given, str):
            return np.full(d, given, object)
        chosen = {self._position(key): kind for key, kind in (given or {}).items()}
        return np.array([chosen.get(at) or self._inferred_kind(at) for at in range(d)], object)

    def _position(self, key: Any) -> int:
        names = column_names(self.table.X) or []
        d = self.shape[1]
        if key in names:
            return names.index(key)
        if isinstance(key, Integral) and -d <= int(key) < d:
            return int(key) % d
        raise ValueError(f"kinds has the key {key!r}, which is neither the name nor the position of a column of X.")

    def _inferred_kind(self, at: int) -> str:
        column = self.columns[at]
        if column.kind is ColumnKind.NUMBERS:
            return BOOLEAN if column.chunks[0].values.dtype == bool else NUMERIC
        if column.kind is not ColumnKind.OBJECTS:
            return CATEGORICAL
        values, missing, _ = self._factors(at)
        kinds = set(map(_kind_of_type, set(map(type, values[~missing]))))
        if not kinds or not kinds <= {NUMERIC, BOOLEAN}:
            return CATEGORICAL
        return NUMERIC if NUMERIC in kinds else BOOLEAN

    def _refuse_dates(self, values: Array, at: int) -> None:
        refuse_dates(values, f"column {self.table.label(at)} of X")

    def numbers(self, positions: Array) -> list[Column]:
        """NaN is a gap. They may hold infinity."""
        return [self._numbers(at) for at in positions.tolist()]

    def _numbers(self, at: int) -> Column:
        column = self.columns[at]
        if column.kind is ColumnKind.NUMBERS:
            return column
        self._refuse_dates(column.chunks[0].values if column.categories is None else column.categories, at)
        names = column_names(self.table.X)
        try:
            return as_numbers(column, at if names is None else names[at], "X")
        except ValueError as error:  # whose remedy is for models that take only numbers
            raise ValueError(str(error).replace(ENCODE, "Make it categorical with kinds, or drop it.")) from None

    def _factors(self, at: int) -> Factors:
        try:
            return self.table.factors([at])[0]
        except TypeError as error:
            raise TypeError(
                f"Each cell of the argument must be a string or a number, but column {self.table.label(at)} of X holds "
                f"something else ({error})."
            ) from None

    def levels(self, at: int, kind: str) -> Levels:
        values, missing, codes = self._factors(at)
        if values.dtype.kind in "mM":
            self._refuse_dates(values, at)
        values = values.astype(object, copy=False)
        present = values[~missing]
        if set(map(type, present)) != {str}:
            values = np.fromiter(map(_plain, values), object)
            present = values[~missing]
            self._require_levels(present, at)
        if kind == BOOLEAN and not TRUTH_VALUES.issuperset(present):
            stray = next(value for value in present if value not in TRUTH_VALUES)
            raise ValueError(
                f"Column {self.table.label(at)} of X is boolean, but holds {stray!r}. Convert it to True and False, or "
                "give it another kind with kinds."
            )
        return Levels(values, missing, codes)

    def _require_levels(self, present: Array, at: int) -> None:
        """They must all be finite numbers or all be text, so that they have an order."""
        label = self.table.label(at)
        types = set(map(type, present))
        kinds = set(map(_kind_of_type, types))
        if any(issubclass(kind, complex) for kind in types):
            raise ValueError(f"Complex data not supported: column {label} of X. Give its two parts as two columns.")
        if None in kinds or (CATEGORICAL in kinds and len(kinds) > 1):
            self._refuse_dates(present, at)
            names = ", ".join(sorted(kind.__name__ for kind in types))
            raise ValueError(
                f"Column {label} of X holds {names}. Make it all numbers or all strings, with None or NaN for a gap."
            )
        if NUMERIC in kinds and np.isinf(present.astype(float)).any():
            raise ValueError(f"Input X contains infinity in column {label}. Replace such values or drop their rows.")
