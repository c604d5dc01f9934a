"""Which rows of y, the weights and the offset belong to which rows of X on Dask.

A Dask frame has no fixed order of rows, and a default index says nothing about them. So rows are paired on one of three
grounds, and are otherwise refused:

- lineage: both are made from one frame, by steps that keep its rows together;
- labels: both have the same index, and it tells every row from every other;
- position: both are arrays, whose order is part of their meaning.
"""

from collections.abc import Callable
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np

from fastml._base.chunks.dask_lineage import Lineage, UnpairedError
from fastml._base.chunks.dask_parts import Parts, is_labelled
from fastml._base.input.lazy import is_dask
from fastml._typing import Array, Data

Columns = list[list[Any]]  # for X and each companion, a block for each chunk


class Plan(Enum):
    """Ways to pair, the cheapest first. Each is checked as it runs."""

    OPTIMISED = auto()  # by lineage where there is one, in the graph that Dask has optimised
    AS_WRITTEN = auto()  # the optimiser may have given each collection its own copy of a step
    MEASURED = auto()  # without lineage, and without taking chunks of unknown sizes to match


def require_paired(*blocks: Data) -> None:
    """What the blocks of one chunk must show in every pass, since Dask may order a frame differently each time."""
    if len({block.shape[0] for block in blocks if np.ndim(block)}) > 1:
        raise UnpairedError.because("their chunks differ in length")
    indexes = [block.index for block in blocks if is_labelled(block)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise UnpairedError.because("their indexes differ")


def _tables_behind(values: Data) -> set[str]:
    """The sources of an array whose lengths were not known when they were made, which is how a frame becomes one."""
    if not is_dask(values):
        return set()
    graph = values.__dask_graph__()
    sources = {name: layer for name, layer in graph.layers.items() if not graph.dependencies[name]}
    sizes = {name: (layer.collection_annotations or {}).get("chunksize", ()) for name, layer in sources.items()}
    return {name for name, size in sizes.items() if np.isnan(size[:1]).any()}


def _are_in_one_order(X: Data, values: Data) -> bool:
    """Whether both are arrays with an order of their own, or with that of the same array made from a frame."""
    if is_labelled(X) or (is_dask(values) and is_labelled(values)):
        return False
    tables = _tables_behind(X)
    return len(tables) < 2 and tables == _tables_behind(values)


class Labels(NamedTuple):
    """What the index of one partition is like."""

    size: int
    bounds: tuple[Any, Any] | None  # None if it is empty, or has repeated or missing labels
    numbered: bool  # unnamed integers, as a default index has
    counted: bool  # and pandas' plain count at that

    @classmethod
    def of(cls, block: Data) -> "Labels":
        import pandas as pd

        index = block.index
        distinct = len(index) and index.is_unique and not index.to_frame().isna().any(axis=None)
        numbered = index.name is None and index.dtype.kind in "iu"
        counted = numbered and isinstance(index, pd.RangeIndex) and index.step == 1
        return cls(len(index), tuple(index.sort_values()[[0, -1]]) if distinct else None, numbered, counted)


def _survey(parts: Parts) -> tuple[Parts, list[Labels]]:
    """The parts with their sizes, and the labels of those that have rows. It takes a pass."""
    found = dask.compute(*map(dask.delayed(Labels.of), parts.blocks))
    return parts._replace(sizes=np.array([one.size for one in found])), [one for one in found if one.size]


def _require_identifying(labels: list[Labels], *, vouched: bool) -> None:
    """``vouched``: Dask knows the divisions, which it forgets at a merge or at ``reset_index``."""
    bounds = sorted(one.bounds for one in labels if one.bounds is not None)
    if len(bounds) < len(labels) or any(before[1] >= after[0] for before, after in pairwise(bounds)):
        raise UnpairedError.because("the index repeats, or its partitions overlap, so it does not identify the rows")
    is_default = all(one.counted for one in labels) or (len(labels) == 1 and labels[0].numbered)
    if labels and is_default and not vouched:
        raise UnpairedError.because("the index only counts the rows, so it does not identify them")


def _require_positions(labels: list[Labels], array: Data, *, vouched: bool) -> None:
    """A frame goes with an array only if its index is still the count from 0 that it had in memory."""
    ends = np.cumsum([one.size for one in labels])
    counts = all(one.counted and one.bounds == (end - one.size, end - 1) for one, end in zip(labels, ends, strict=True))
    if _tables_behind(array) or not (counts and vouched):
        raise UnpairedError.because("one is a Dask frame, whose rows have no fixed order, and the other has no index")


def _cut(values: Data, sizes: Array) -> Parts:
    if is_dask(values):
        return Parts.of(values).measured().cut_like(sizes)
    return Parts.split(values if is_labelled(values) else np.asanyarray(values), sizes)


def _by_position(parts: Parts, values: Data, plan: Plan) -> tuple[Parts, Parts]:
    if is_dask(values):
        own = Parts.of(values)
        if np.array_equal(own.sizes, parts.sizes, equal_nan=plan != Plan.MEASURED):
            return parts, own
    parts = parts.measured()
    return parts, _cut(values.to_numpy() if is_labelled(values) else values, parts.sizes)


def _by_labels(X: Data, parts: Parts, values: Data) -> tuple[Parts, Parts]:
    """At least one of the two is a Dask frame, or is made from one."""
    frames = [one for one in (X, values) if is_dask(one) and is_labelled(one)]
    if not frames:
        raise UnpairedError.because(
            "an array that is made from a Dask frame, or persisted with unknown lengths, has no fixed order"
        )
    vouched = all(frame.known_divisions for frame in frames)
    if len(parts.blocks) == 1 and is_dask(values) and Lineage.of([X, values]):
        vouched = False  # divisions outlive a function that counts afresh, and one partition cannot show the restart
    if not is_labelled(X):
        own, labels = _survey(Parts.of(values))
        _require_positions(labels, X, vouched=vouched)
        parts = parts.measured()
        return parts, own.cut_like(parts.sizes)
    parts, labels = _survey(parts)
    if is_labelled(values):
        _require_identifying(labels, vouched=vouched)
    else:
        _require_positions(labels, values, vouched=vouched)
    return parts, _cut(values, parts.sizes)


def _lineage(X: Data, companions: tuple[Data, ...], plan: Plan) -> tuple[Lineage | None, list[int]]:
    """That of X and of the companions that share it, and their places, X's being 0."""
    related = {
        at: found
        for at, values in enumerate(companions, 1)
        if is_dask(values) and not _are_in_one_order(X, values) and (found := Lineage.of([X, values]))
    }
    if not related:
        return None, []
    family = [X, *(companions[at - 1] for at in related)]
    lineage = Lineage.optimised(family) if plan == Plan.OPTIMISED and all(map(is_labelled, family)) else None
    return lineage or (Lineage.of(family) if len(related) > 1 else next(iter(related.values()))), [0, *related]


def paired(X: Data, companions: tuple[Data, ...], plan: Plan) -> tuple[Columns, Columns]:
    """The blocks for a first pass, which checks any lineage, and for later ones. All must pass ``require_paired``."""
    lineage, places = (None, []) if plan == Plan.MEASURED else _lineage(X, companions, plan)
    checked: dict[int, list[Any]] = {}
    columns: dict[int, list[Any]] = {}
    if lineage is None:
        parts = Parts.of(X)
        columns[0] = parts.blocks
    else:
        for blocks, packs in ((checked, lineage.packs(check=True)), (columns, lineage.packs(check=False))):
            blocks.update({at: [pack[member] for pack in packs] for member, at in enumerate(places)})
        parts = Parts(checked[0], np.full(len(checked[0]), np.nan))
    for at, values in enumerate(companions, 1):
        if at in columns:
            continue
        if values is None or np.isscalar(values):
            columns[at] = [values] * len(parts.blocks)
            continue
        parts, own = _by_position(parts, values, plan) if _are_in_one_order(X, values) else _by_labels(X, parts, values)
        columns[at] = own.blocks
    order = sorted(columns)
    return [checked.get(at, columns[at]) for at in order], [columns[at] for at in order]


class Pairing:
    """Finds, in the first pass, a plan that holds, and keeps to it."""

    def __init__(self, X: Data, companions: tuple[Data, ...]) -> None:
        self.X = X
        self.companions = companions
        self.plans = list(Plan)
        self.columns: Columns | None = None

    def run(self, compute: Callable[[Columns], Any]) -> Any:
        while True:
            try:
                if self.columns is not None:
                    return compute(self.columns)
                checked, self.columns = paired(self.X, self.companions, self.plans[0])
                return compute(checked)
            except UnpairedError:
                if len(self.plans) == 1:
                    raise
                self.plans = self.plans[1:]
                self.columns = None
