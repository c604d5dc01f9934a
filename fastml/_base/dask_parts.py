"""Matching the chunks of X on Dask with those of y and the weights."""

import re
from typing import Any, NamedTuple

import dask
import numpy as np

from fastml._base.features import is_dask
from fastml._typing import Array, Data


class Parts(NamedTuple):
    """A collection's blocks of whole rows, and their lengths, NaN where unknown."""

    blocks: list[Any]
    sizes: Array

    @classmethod
    def of(cls, values: Data) -> "Parts":
        if hasattr(values, "dtypes"):
            blocks = values.to_delayed()  # which may join small partitions
            return cls(blocks, np.full(len(blocks), np.nan))
        if values.ndim == 2 and values.numblocks[1] > 1:
            values = values.rechunk({1: -1})
        # Unoptimised, the tasks that X and y have in common stay in common.
        return cls(values.to_delayed(optimize_graph=False).ravel().tolist(), np.array(values.chunks[0], float))

    def measured(self) -> "Parts":
        if not np.isnan(self.sizes).any():
            return self
        return Parts(self.blocks, np.array(dask.compute(*map(dask.delayed(_length), self.blocks))))

    def cut_like(self, sizes: Array) -> "Parts":
        if sizes.sum() != self.sizes.sum():
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {sizes.sum():.0f} rows, not {self.sizes.sum():.0f}."
            )
        ends, blocks = self.sizes.cumsum(), []
        for start, stop in zip(sizes.cumsum() - sizes, sizes.cumsum(), strict=True):
            first = min(int(ends.searchsorted(start, "right")), len(ends) - 1)
            sources, before = (
                self.blocks[first : max(first, ends.searchsorted(stop)) + 1],
                ends[first] - self.sizes[first],
            )
            blocks.append(dask.delayed(_span)(int(start - before), int(stop - before), *sources))
        return Parts(blocks, sizes)


def _length(block: Data) -> int:
    return int(block.shape[0])


def _span(start: int, stop: int, *blocks: Data) -> Array:
    pieces = []
    for block in map(np.asarray, blocks):
        pieces.append(block[max(start, 0) : max(stop, 0)])
        start, stop = start - len(block), stop - len(block)
    return np.concatenate(pieces)


def _pack(*blocks: Data) -> list[Data]:
    return list(blocks)


def _parts_of(collections: list[Data]) -> list[Any]:
    """The ``Parts`` of those that are on Dask, and None for the rest.

    Dask optimises each collection by itself. So two columns of one merged or sorted frame would each get a shuffle, and
    its own order of rows. Those that come from X's frame are therefore computed in one expression with X.
    """
    X = collections[0]
    frames = [at for at, one in enumerate(collections) if is_dask(one) and hasattr(one, "dtypes")]
    joint: dict[int, Parts] = {}
    if len(frames) > 1 and frames[0] == 0:
        from dask.dataframe.dask_expr._expr import are_co_aligned

        frames = [at for at in frames if are_co_aligned(X.expr, collections[at].expr)]
        rest = [collections[at] for at in frames[1:]]
        packs = Parts.of(X.map_partitions(_pack, *rest, meta=(None, object), enforce_metadata=False))
        joint = {at: packs._replace(blocks=[pack[i] for pack in packs.blocks]) for i, at in enumerate(frames)}
    found = [joint.get(at) or (Parts.of(one) if is_dask(one) else None) for at, one in enumerate(collections)]
    if len({_shuffles(one) for one in found if one} - {frozenset()}) > 1:
        raise ValueError(
            "X and y were each shuffled on their own, as after a merge or a sort, so their rows may not match. Pass "
            "columns of one Dask frame without converting them to arrays, or persist() that frame first."
        )
    return found


def _shuffles(parts: Parts) -> frozenset[str]:
    """The names of the steps that reorder a frame's rows. An array's own shuffles follow a given order."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in parts.blocks[0].dask}
    return frozenset(filter(re.compile("(task|simple|disk|p2p)shuffle|hashjoinp2p").search, names))


def aligned(X: Data, companions: tuple[Data, ...], *, trusting: bool) -> list[list[Any]]:
    """For X and each companion, a block for each chunk of X. ``trusting`` pairs blocks whose sizes are unknown."""
    parts, *others = _parts_of([X, *companions])
    columns = [parts.blocks]
    for values, own in zip(companions, others, strict=True):
        if values is None or np.isscalar(values):
            columns.append([values] * len(parts.blocks))
            continue
        if own is None or not np.array_equal(own.sizes, parts.sizes, equal_nan=trusting):
            parts = parts.measured()
            own = _split(np.asarray(values), parts.sizes) if own is None else own.measured().cut_like(parts.sizes)
        columns.append(own.blocks)
    return columns


def _split(values: Array, sizes: Array) -> Parts:
    """Each worker gets only its own rows of a vector that the caller holds."""
    if len(values) != sizes.sum():
        raise ValueError(f"Found inconsistent numbers of samples: X has {sizes.sum():.0f} rows, not {len(values)}.")
    return Parts(
        [dask.delayed(part, traverse=False) for part in np.split(values, sizes.cumsum()[:-1].astype(int))], sizes
    )
