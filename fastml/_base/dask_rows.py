"""Dask arrays and data frames as rows. This module is imported only when one arrives.

Work goes to whatever scheduler the user has set up. Tasks are pure, so a lost worker's are simply run again.
"""

import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastml._backend import config, kernels, serial_blas, thread_limit
from fastml._base.features import as_matrix, is_dask
from fastml._base.sweep import Chunked, Merge, Task, in_tree, merge_some
from fastml._typing import Array, Data, Matrix


class MisalignedError(Exception):
    """Chunks of unknown sizes turned out not to match."""


class Policy(NamedTuple):
    """The caller's backend, and its share of the threads for each task."""

    backend: str
    process: tuple[str, int]
    caller: int
    threads: int
    tasks: int

    @classmethod
    def now(cls, tasks: int) -> "Policy":
        return cls(kernels.backend, (platform.node(), os.getpid()), threading.get_ident(), thread_limit(), tasks)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """A scheduler runs a task on each core, so a task takes one thread unless it knows that cores are idle."""
        local = self.process == (platform.node(), os.getpid())
        alone = local and threading.get_ident() == self.caller
        threads = self.threads if alone else max(1, local * self.threads // self.tasks)
        with config(backend=self.backend, n_threads=threads), serial_blas():
            yield


def probe_of(X: Data) -> Data:
    """One made-up row of X's kind, which shows its names and types without computing anything."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, got one of {X.ndim} dimensions. For one column, use X[:, None].")
    if not hasattr(X, "columns"):
        if np.isnan(X.shape[1]):
            raise ValueError("The number of X's columns is not known. Call X.compute_chunk_sizes() first.")
        return np.zeros((1, X.shape[1]), X.dtype)
    import pandas as pd

    kinds = (kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind for kind in X.dtypes)
    return pd.concat([pd.Series([0]).astype(kind) for kind in kinds], axis=1).set_axis(X.columns, axis=1)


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


def aligned(X: Data, companions: tuple[Data, ...], *, trusting: bool) -> list[list[Any]]:
    """For X and each companion, a block for each chunk of X. ``trusting`` pairs blocks whose sizes are unknown."""
    parts = Parts.of(X)
    columns = [parts.blocks]
    for values in companions:
        if values is None or np.isscalar(values):
            columns.append([values] * len(parts.blocks))
            continue
        own = Parts.of(values) if is_dask(values) else None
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


def _summarise(task: Task, policy: Policy, number: int, *blocks: Data) -> Any:
    if len({block.shape[0] for block in blocks if np.ndim(block)}) > 1:
        raise MisalignedError
    with policy.applied():
        return task(number, *blocks)


class DaskRows(Chunked):
    def __init__(self, X: Data, *companions: Data) -> None:
        super().__init__(as_matrix(probe_of(X)))
        self.X, self.companions, self.columns = X, companions, aligned(X, companions, trusting=True)

    def _run(self, task: Task, merge: Merge, features: bool) -> Any:
        job = dask.delayed(partial(_summarise, task, Policy.now(len(self.columns[0]))), traverse=False)
        chunks = enumerate(zip(*self.columns, strict=True))
        leaves = [job(number, X if features or rest[0] is None else None, *rest) for number, (X, *rest) in chunks]
        try:
            with serial_blas():
                return in_tree(leaves, dask.delayed(partial(merge_some, merge))).compute()
        except MisalignedError:
            self.columns[:] = aligned(self.X, self.companions, trusting=False)
            return self._run(task, merge, features)

    def each(self, function: Callable[[Matrix], Array], like: Array) -> Data:
        return lazily(partial(_on_matrix, function), self.X, (), like)


def _on_matrix(function: Callable[[Matrix], Array], X: Data) -> Array:
    return function(as_matrix(X))


def _apply(function: Callable[..., Array], policy: Policy, empty: Array, X: Data, *rest: Data) -> Array:
    with policy.applied():
        return np.asarray(function(X, *rest), empty.dtype) if X.shape[0] else empty


def lazily(function: Callable[..., Array], X: Data, companions: tuple[Data, ...], like: Array) -> Data:
    """A Dask array of ``function`` on each chunk. ``like`` is such a result."""
    columns, empty = aligned(X, companions, trusting=True), np.asarray(like)[:0]
    shared = dask.delayed(function, traverse=False)  # so that a worker is sent the model once
    apply, policy = dask.delayed(_apply), dask.delayed(Policy.now(len(columns[0])), traverse=False)
    sizes = [np.nan] * len(columns[0]) if hasattr(X, "columns") else X.chunks[0]
    results = (apply(shared, policy, empty, *blocks) for blocks in zip(*columns, strict=True))
    arrays = [
        da.from_delayed(one, (size, *empty.shape[1:]), meta=empty) for one, size in zip(results, sizes, strict=True)
    ]
    return da.concatenate(arrays)
