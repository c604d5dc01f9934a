"""A Dask collection, or a vector in memory, as blocks of whole rows."""

from typing import Any, NamedTuple

import dask
import numpy as np

from fastml._typing import Array, Data


def is_labelled(values: Data) -> bool:
    """Whether it is a frame or a series, of pandas or of Dask, so that its rows have an index."""
    return hasattr(type(values), "iloc") or hasattr(type(values), "divisions")


def require_rows(expected: float, found: float) -> None:
    if expected != found:
        raise ValueError(f"Found inconsistent numbers of samples: X has {expected:.0f} rows, not {found:.0f}.")


class Parts(NamedTuple):
    """Delayed blocks, and their lengths, NaN where unknown."""

    blocks: list[Any]
    sizes: Array

    @classmethod
    def of(cls, values: Data, *, optimise: bool = True) -> "Parts":
        """Unoptimised, the tasks that two collections have in common stay in common. An array is always left so."""
        if is_labelled(values):
            blocks = values.to_delayed(optimize_graph=optimise)  # which may join small partitions
            return cls(blocks, np.full(len(blocks), np.nan))
        if values.ndim == 2 and values.numblocks[1] > 1:
            values = values.rechunk({1: -1})
        return cls(values.to_delayed(optimize_graph=False).ravel().tolist(), np.array(values.chunks[0], float))

    @classmethod
    def split(cls, values: Data, sizes: Array) -> "Parts":
        """Each worker gets only its own rows of a vector that the caller holds."""
        require_rows(sizes.sum(), len(values))
        ends = sizes.cumsum().astype(int)
        pieces = (_span(start, stop, values) for start, stop in zip([0, *ends[:-1]], ends, strict=True))
        return cls([dask.delayed(piece, traverse=False) for piece in pieces], sizes)

    def measured(self) -> "Parts":
        if not np.isnan(self.sizes).any():
            return self
        return Parts(self.blocks, np.array(dask.compute(*map(dask.delayed(_length), self.blocks))))

    def cut_like(self, sizes: Array) -> "Parts":
        require_rows(sizes.sum(), self.sizes.sum())
        if np.array_equal(sizes, self.sizes):
            return self
        ends = self.sizes.cumsum()
        blocks = []
        for start, stop in zip(sizes.cumsum() - sizes, sizes.cumsum(), strict=True):
            first = min(int(ends.searchsorted(start, "right")), len(ends) - 1)
            last = max(first, ends.searchsorted(stop))
            before = ends[first] - self.sizes[first]
            blocks.append(dask.delayed(_span)(int(start - before), int(stop - before), *self.blocks[first : last + 1]))
        return Parts(blocks, sizes)


def _length(block: Data) -> int:
    return int(block.shape[0])


def _span(start: int, stop: int, *blocks: Data) -> Data:
    """Rows ``start`` to ``stop`` of the blocks end to end, with any index or mask that they have."""
    pieces = []
    for block in blocks:
        pieces.append((block.iloc if is_labelled(block) else block)[max(start, 0) : max(stop, 0)])
        start, stop = start - len(block), stop - len(block)
    if len(pieces) == 1:
        return pieces[0]
    if is_labelled(pieces[0]):
        import pandas as pd

        return pd.concat(pieces)
    join: Any = np.ma.concatenate if any(map(np.ma.is_masked, pieces)) else np.concatenate
    return join(pieces)
