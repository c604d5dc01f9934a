"""The columns of boosting: which are categorical, their codes, and the constraints that name them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from fastml._base.input.casting import Frame, as_numbers
from fastml._base.input.categories import factorize
from fastml._base.input.dates import refuse_dates
from fastml._base.input.frames import column_names, is_frame, read_columns
from fastml._base.input.lazy import refuse_dask
from fastml._solvers.trees.binning import NARROW_BINS
from fastml._types.frames import Chunk, Column, ColumnKind
from fastml._typing import Array, Data
from fastml.tree._base import monotonic_signs

FEWEST_ROWS = 10  # No split places a category with fewer, so of very many categories such ones count as missing.


def as_table(X: Data) -> Data:
    """A frame as it is, and anything else as a 2-D array in which numbers stay numbers."""
    refuse_dask(X)
    table = X if is_frame(X) or isinstance(X, np.ndarray) else np.asarray(X, object)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"X must be a table with at least one row and one column; got the shape {table.shape}.")
    return table


def _holds_categories(column: Column) -> bool:
    if column.kind == ColumnKind.OBJECTS:
        return any(isinstance(value, str | bytes) for chunk in column.chunks for value in chunk.values)
    return column.kind != ColumnKind.NUMBERS


def _positions(names: Any, X: Data, parameter: str) -> list[int]:
    known = column_names(X)
    if known is None:
        raise ValueError(f"{parameter} has names of features, but X is not a data frame. Give their positions.")
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{parameter} names {unknown[0]!r}, which is not a column of X.")
    return [known.index(name) for name in names]


def categorical_mask(wanted: Any, X: Data) -> Array | None:
    """Which columns ``categorical_features`` means, or None if it means none."""
    if isinstance(wanted, str):
        mask = np.array([_holds_categories(column) for column in read_columns(X)] if is_frame(X) else [], bool)
    elif wanted is None or not len(wanted):
        return None
    else:
        given, d = np.asarray(wanted), as_table(X).shape[1]
        if given.dtype.kind in "OU":
            given = np.array(_positions(given.tolist(), X, "categorical_features"))
        if given.dtype == bool and given.shape == (d,):
            mask = given.copy()
        elif given.dtype.kind in "iu" and 0 <= given.min() <= given.max() < d:
            mask = np.isin(np.arange(d), given)
        else:
            raise ValueError(
                f"categorical_features must be names, positions from 0 to {d - 1}, or {d} flags; got {wanted!r}."
            )
    return mask if mask.any() else None


def _sorted(values: Array) -> Array:
    """An order that does not depend on the rows or on how the column is stored. Strings may be mixed with numbers."""
    if values.dtype != object:
        return values.argsort()
    keys = [(isinstance(value, str), value) for value in values]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


def encode_table(
    X: Data, mask: Array, known: list[Array] | None, weights: Array | None = None
) -> tuple[Frame, list[Array]]:
    """X with codes for the categories of the masked columns, and those categories. Any other is missing.

    Unless they are ``known``, they are those that the rows of positive weight have.
    """
    X = as_table(X)
    refuse_dates(X, "X")
    columns, labels = read_columns(X), column_names(X) or range(len(mask))
    categories: list[Array] = []
    for j, column in enumerate(columns):
        if not mask[j]:
            columns[j] = as_numbers(column, labels[j], "X")
            continue
        values, missing, codes = factorize(column)
        table = np.full(len(values), -1, np.int32)
        if known is None:
            counts = np.bincount(codes if weights is None else codes[weights > 0], minlength=len(values)) * ~missing
            kept = np.flatnonzero(counts >= (FEWEST_ROWS if np.count_nonzero(counts) > NARROW_BINS else 1))
            kept = kept[_sorted(values[kept])]
            table[kept] = np.arange(len(kept))
            categories.append(values[kept])
        else:
            categories.append(known[len(categories)])
            places = dict(zip(categories[-1].tolist(), range(len(categories[-1])), strict=True))
            table[~missing] = [places.get(value, -1) for value in values[~missing].tolist()]
        codes = table.take(codes)
        columns[j] = Column(ColumnKind.NUMBERS, [Chunk(codes, codes < 0 if (table < 0).any() else None)])
    return Frame(columns), categories


def monotonic_columns(wanted: Any, X: Data, categorical: Array) -> Array | None:
    """The sign of each column, from a list of them or a dict by name."""
    if wanted is None:
        return None
    if isinstance(wanted, Mapping):
        by_position = dict(zip(_positions(wanted, X, "monotonic_cst"), wanted.values(), strict=True))
        wanted = [by_position.get(j, 0) for j in range(len(categorical))]
    signs = monotonic_signs(wanted, len(categorical))
    if signs[categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return signs


def interaction_groups(wanted: Any, d: int) -> Array | None:
    """A row of flags for each group, and one for the features that are in none."""
    if wanted is None or isinstance(wanted, str):
        return None
    groups = np.zeros((len(wanted) + 1, d), np.uint8)
    for flags, group in zip(groups, wanted, strict=False):
        if not np.iterable(group) or not all(isinstance(j, Integral) and 0 <= int(j) < d for j in group):
            raise ValueError(f"interaction_cst must hold groups of positions from 0 to {d - 1}; got {group!r}.")
        flags[list(group)] = True
    groups[-1] = ~groups.any(axis=0)
    return groups
