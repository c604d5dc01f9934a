"""Rows that are read a chunk at a time: all at once, from a memory map, or on Dask.

A pass maps each chunk to a small summary, and merges those in a fixed tree. A model that is written as such passes fits
all three alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastml._base.input.features import FLOATS, as_matrix, row_blocks
from fastml._base.input.targets import per_row, require_weight, row_weights
from fastml._typing import Array, Data, Matrix

Summary = TypeVar("Summary")
Merge = Callable[[Any, Any], Any]
FAN_IN = 8  # summaries that are merged together at each node of the tree
BLOCK_VALUES = 2**22  # of a memory map, converted at a time


class Chunk(NamedTuple):
    X: Matrix  # not yet known to be finite
    y: Data  # as the user gave it, until a step has converted it
    weights: Array | None
    offset: Array | None = None
    number: int = 0

    @property
    def weight(self) -> float:
        return float(self.X.shape[0] if self.weights is None else self.weights.sum())


def add(a: Any, b: Any) -> Any:
    """Numbers, arrays and lists, or tuples of them."""
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b


def merge_some(merge: Merge, *summaries: Any) -> Any:
    """A chunk with no rows, or no weight, has the summary None."""
    present = [summary for summary in summaries if summary is not None]
    return reduce(merge, present) if present else None


def in_tree(nodes: list[Any], join: Callable[..., Any]) -> Any:
    while len(nodes) > 1:
        nodes = [join(*nodes[at : at + FAN_IN]) for at in range(0, len(nodes), FAN_IN)]
    return nodes[0]


class Rows(ABC):
    d: int
    dtype: np.dtype[np.floating]
    whole: Chunk | None = None  # if they are in memory

    @abstractmethod
    def map(self, step: Callable[..., Chunk], *args: Any) -> "Rows":
        """These rows after ``step(chunk, *args)``."""

    @abstractmethod
    def sweep(self, function: Callable[..., Summary], *args: Any, merge: Merge = add, features: bool = True) -> Summary:
        """The merged ``function(chunk, *args)``. Without ``features``, X need not be read."""

    @abstractmethod
    def each(self, function: Callable[[Matrix], Array], like: Array) -> Data:
        """A value for each row of X, weighted or not; lazily on Dask. ``like`` is such a result."""


class InMemory(Rows):
    whole: Chunk

    def __init__(self, chunk: Chunk) -> None:
        self.whole = chunk
        self.d = chunk.X.shape[1]
        self.dtype = chunk.X.dtype

    def map(self, step: Callable[..., Chunk], *args: Any) -> Rows:
        return InMemory(step(self.whole, *args))

    def sweep(self, function: Callable[..., Summary], *args: Any, merge: Merge = add, features: bool = True) -> Summary:
        return function(self.whole, *args)

    def each(self, function: Callable[[Matrix], Array], like: Array) -> Data:
        return function(self.whole.X)


def as_declared(values: Matrix, dtype: np.dtype[Any]) -> Matrix:
    """A chunk, or the answer for one, in the type that was settled before any chunk was computed."""
    if values.dtype == np.float64 and dtype == np.float32:
        raise ValueError(
            "X is declared as float32, but a chunk of it holds wider numbers, which would be rounded. Pass "
            "X.astype('float64'), or correct the dtype or meta of the step that made X."
        )
    return values.astype(dtype, copy=False)


class Task(NamedTuple):
    """What is done to each chunk as the user holds it."""

    dtype: np.dtype[np.floating]
    steps: tuple[tuple[Callable[..., Any], tuple[Any, ...]], ...]

    def __call__(self, number: int, X: Data, y: Data, weights: Data, offset: Data) -> Any:
        if not (n := (y if X is None else X).shape[0]):
            return None
        try:
            weights = row_weights(weights, n)
            offset = per_row(offset, n, "offset")
            X = np.empty((n, 0)) if X is None else as_declared(as_matrix(X, finite=False), self.dtype)
            found: Any = Chunk(X, y, weights, offset, number)
            for step, args in self.steps:
                if found.weights is not None and not found.weights.any():
                    return None
                found = step(found, *args)
        except ValueError as error:
            if " row " not in str(error):
                raise
            raise ValueError(f"{error} Rows are counted within chunk {number}.") from None
        return found


class Chunked(Rows):
    def __init__(self, probe: Matrix) -> None:
        self.d, self.dtype = probe.shape[1], probe.dtype
        self.steps: tuple[tuple[Callable[..., Any], tuple[Any, ...]], ...] = ()

    @abstractmethod
    def _run(self, task: Task, merge: Merge, features: bool) -> Any: ...

    def map(self, step: Callable[..., Chunk], *args: Any) -> Rows:
        mapped = copy(self)
        mapped.steps = (*self.steps, (step, args))
        return mapped

    def sweep(self, function: Callable[..., Summary], *args: Any, merge: Merge = add, features: bool = True) -> Summary:
        summary: Summary = self._run(Task(self.dtype, (*self.steps, (function, args))), merge, features)
        require_weight(summary is not None)
        return summary


class Mapped(Chunked):
    """A memory map that would otherwise be converted whole."""

    def __init__(self, X: Array, *companions: Data) -> None:
        super().__init__(as_matrix(X[:1], finite=False))
        self.columns = X, *(np.asanyarray(one) if np.ndim(one) else one for one in companions)
        for one in self.columns:
            if np.ndim(one) and len(one) != len(X):
                raise ValueError(f"Found inconsistent numbers of samples: X has {len(X)} rows, not {len(one)}.")
        self.blocks = row_blocks(len(X), self.d, max(BLOCK_VALUES, 4 * self.d**2))

    def block(self, number: int) -> list[Data]:
        return [one[self.blocks[number]] if np.ndim(one) else one for one in self.columns]

    def _run(self, task: Task, merge: Merge, features: bool) -> Any:
        def run(number: int) -> Any:
            X, *rest = self.block(number)
            return task(number, X if features or rest[0] is None else None, *rest)

        def join(*nodes: Callable[[], Any]) -> Callable[[], Any]:  # lazily, so that few summaries exist at a time
            return lambda: merge_some(merge, *(node() for node in nodes))

        return in_tree([partial(run, number) for number in range(len(self.blocks))], join)()

    def each(self, function: Callable[[Matrix], Array], like: Array) -> Data:
        return np.concatenate([function(as_matrix(self.columns[0][rows])) for rows in self.blocks])


def needs_blocks(X: Data) -> bool:
    """Whether X is a large and tall memory map that the kernels cannot read where it lies."""
    if not (isinstance(X, np.memmap) and X.ndim == 2 and X.size > BLOCK_VALUES and len(X) > 4 * X.shape[1]):
        return False
    return not (X.dtype in FLOATS and X.flags.c_contiguous and X.flags.aligned)
