"""A map whose output columns are affine functions of one input column, or look-ups of its category."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastml._base.caching import cached_property
from fastml._types.layout import Layout
from fastml._typing import Array

NO_INDICES = np.empty(0, np.int32)
NO_VALUES = np.empty(0)
NO_AFFINE = np.empty((4, 0))


class Lookup(NamedTuple):
    """Category i puts ``values[i]`` in column ``slots[i]``. The last entry is for a category that was not seen."""

    source: int
    entries: dict[Any, int]
    gap: int  # the entry for NaN
    slots: Array
    values: Array
    remedy: str  # if an unseen category is an error
    warning: str  # if it deserves one

    @property
    def unseen(self) -> int:
        return len(self.values) - 1


class Group(NamedTuple):
    """Input columns whose common type decides the type of their output."""

    sources: Array
    to_float: bool  # integers become float64


class Refill(NamedTuple):
    """An object for the gaps of each column. It gives no numbers until a look-up follows it."""

    fills: list[Any]


@dataclass(frozen=True)
class ColumnMap:
    width: int
    sources: Array  # the input column of each number
    places: Array  # its output column
    affine: Array  # as in Layout
    lookups: tuple[Lookup, ...] = ()
    groups: tuple[Group, ...] = ()
    dtype: np.dtype[Any] | None = None  # of what the look-ups give
    sparse: bool = False
    unchecked: frozenset[int] = frozenset()  # places that may hold infinity

    @classmethod
    def of_numbers(
        cls, d: int, center: Any = 0, scale: Any = 1, shift: Any = 0, fill: Any = np.nan, *, to_float: bool = True
    ) -> "ColumnMap":
        affine = np.empty((4, d))
        affine[0] = center
        affine[1] = scale
        affine[2] = shift
        affine[3] = fill
        columns = np.arange(d, dtype=np.int32)
        return cls(d, columns, columns, affine, groups=(Group(columns, to_float),))

    @classmethod
    def of_lookups(cls, lookups: Sequence[Lookup], width: int, dtype: Any, *, sparse: bool = False) -> "ColumnMap":
        return cls(width, NO_INDICES, NO_INDICES, NO_AFFINE, tuple(lookups), dtype=np.dtype(dtype), sparse=sparse)

    @classmethod
    def identity(cls, d: int) -> "ColumnMap":
        return replace(cls.of_numbers(d, to_float=False), unchecked=frozenset(range(d)))

    @cached_property
    def layout(self) -> Layout:
        if not self.lookups:
            order = self.places.argsort().astype(np.int32)
            return Layout(self.affine, self.places, NO_INDICES, NO_INDICES, NO_VALUES, order, self.width)
        sizes = [len(lookup.values) for lookup in self.lookups]
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        slots = np.concatenate([lookup.slots for lookup in self.lookups], dtype=np.int32)
        values = np.concatenate([lookup.values for lookup in self.lookups], dtype=float)
        order = np.append(self.places, slots[starts]).argsort().astype(np.int32)
        return Layout(self.affine, self.places, starts, slots, values, order, self.width)


def side_by_side(parts: Sequence[tuple[ColumnMap, Array]], *, sparse: bool = False) -> ColumnMap:
    """The outputs of several maps in a row. Each reads the input columns that are paired with it."""
    lookups: list[Lookup] = []
    groups: list[Group] = []
    unchecked: list[int] = []
    places = []
    width = 0
    for part, columns in parts:
        places.append(part.places + width)
        lookups += [one._replace(source=int(columns[one.source]), slots=one.slots + width) for one in part.lookups]
        groups += [group._replace(sources=columns[group.sources]) for group in part.groups]
        unchecked += [place + width for place in part.unchecked]
        width += part.width
    dtypes = [part.dtype for part, _ in parts if part.dtype is not None]
    return ColumnMap(
        width,
        sources=np.concatenate([columns[part.sources] for part, columns in parts]),
        places=np.concatenate(places),
        affine=np.hstack([part.affine for part, _ in parts]),
        lookups=tuple(lookups),
        groups=tuple(groups),
        dtype=np.result_type(*dtypes) if dtypes else None,
        sparse=sparse,
        unchecked=frozenset(unchecked),
    )


def composed(first: ColumnMap | Refill, second: ColumnMap | Refill) -> ColumnMap | None:
    """One map that does the first and then the second, or None if the result is no column map."""
    if isinstance(second, Refill):
        return None
    if isinstance(first, Refill):
        return None if second.groups else _with_gaps_as(second, first.fills)
    if second.lookups:
        if first.lookups or second.groups or not _only_fills(first):
            return None
        fills = first.affine[3].tolist()
        return (
            None
            if any(_was_rounded(one, fills[one.source]) for one in second.lookups)
            else _with_gaps_as(second, fills)
        )
    if first.sparse or not _is_ordinal(first):
        return None
    if not np.array_equal(second.sources, np.arange(first.width)) or second.width != first.width:
        return None
    return _then_affine(first, second)


def _is_ordinal(plan: ColumnMap) -> bool:
    """Whether each look-up has one column to itself, so that a function of that column is one of its values."""
    owned = {int(lookup.slots[0]) for lookup in plan.lookups if not np.ptp(lookup.slots)}
    return len(owned) == len(plan.lookups) == plan.width - len(plan.sources)


def _only_fills(plan: ColumnMap) -> bool:
    in_place = np.array_equal(plan.sources, np.arange(plan.width))
    return in_place and bool((plan.affine[:3].T == (0, 1, 0)).all())


def _was_rounded(lookup: Lookup, fill: float) -> bool:
    """Whether the fit saw the fill only after an imputer had rounded it to float32."""
    with np.errstate(over="ignore"):
        return fill not in lookup.entries and float(np.float32(fill)) in lookup.entries


def _with_gaps_as(plan: ColumnMap, fills: list[Any]) -> ColumnMap:
    lookups = []
    for lookup in plan.lookups:
        fill = fills[lookup.source]
        gap = lookup.entries.get(fill, lookup.unseen) if fill == fill else lookup.gap
        entries = {category: entry if category == category else gap for category, entry in lookup.entries.items()}
        lookups.append(lookup._replace(gap=gap, entries=entries | {None: gap}))
    return replace(plan, lookups=tuple(lookups))


def _evaluate(affine: Array, x: Array) -> Array:
    center, scale, shift, fill = affine
    return np.asarray(np.where(np.isnan(x), fill, (x - center) * scale + shift))


def _then_affine(first: ColumnMap, second: ColumnMap) -> ColumnMap:
    center, scale, shift, fill = first.affine
    outer = second.affine[:, first.places]
    affine = np.array([center, scale * outer[1], _evaluate(outer, shift), _evaluate(outer, fill)])
    # Where the first changes nothing, the second's centre must still be subtracted first, or an offset costs digits.
    unchanged = (center == 0) & (scale == 1) & (shift == 0)
    affine[:3, unchanged] = outer[:3, unchanged]
    lookups = [one._replace(values=_evaluate(second.affine[:, one.slots[0]], one.values)) for one in first.lookups]
    to_float = any(group.to_float for group in second.groups)
    groups = [group._replace(to_float=group.to_float or to_float) for group in first.groups]
    dtype = first.dtype
    if to_float and dtype is not None and dtype.kind != "f":
        dtype = np.dtype(float)
    return replace(
        first, affine=affine, lookups=tuple(lookups), groups=tuple(groups), dtype=dtype, unchecked=frozenset()
    )
