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
from fastml._base.alignment import realigned
from fastml._base.chunks.dask_pairing import Columns, Pairing, Plan, paired, require_paired
from fastml._base.chunks.dask_parts import Parts, is_labelled
from fastml._base.chunks.sweep import Chunked, Merge, add, as_declared, in_tree, merge_some
from fastml._base.input.features import as_matrix
from fastml._base.input.targets import require_weight
from fastml._typing import Array, Data, Matrix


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


def _summarise(task: Callable[..., Any], policy: Policy, number: int, *blocks: Data) -> Any:
    require_paired(*blocks)
    with policy.applied():
        return realigned(task)(number, *blocks)


def _merge(merge: Merge, *summaries: Any) -> Any:
    return merge_some(merge, *map(realigned, summaries))


class DaskRows(Chunked):
    def __init__(self, X: Data, *companions: Data) -> None:
        super().__init__(as_matrix(probe_of(X)))
        self.X = X
        self.pairing = Pairing(X, companions)

    def _run(self, task: Any, merge: Merge, features: bool) -> Any:
        def compute(columns: Columns) -> Any:
            job = dask.delayed(partial(_summarise, task, Policy.now(len(columns[0]))), traverse=False)
            chunks = enumerate(zip(*columns, strict=True))
            leaves = [job(number, X if features or rest[0] is None else None, *rest) for number, (X, *rest) in chunks]
            with serial_blas():
                return realigned(in_tree(leaves, dask.delayed(partial(_merge, merge))).compute())

        return self.pairing.run(compute)

    def total(self, function: Callable[..., Any]) -> Any:
        """The sum of ``function`` on each chunk as the user holds it."""
        found = self._run(partial(_if_weighty, function), add, True)
        require_weight(found is not None)
        return found

    def each(self, function: Callable[[Matrix], Array], like: Array) -> Data:
        return lazily(partial(_on_matrix, function), self.X, (), like)


def _if_weighty(function: Callable[..., Any], number: int, X: Data, y: Data, weights: Data, *rest: Data) -> Any:
    return function(X, y, weights, *rest) if X.shape[0] and (weights is None or np.any(weights)) else None


def _on_matrix(function: Callable[[Matrix], Array], X: Data) -> Array:
    return function(as_matrix(X))


def _apply(function: Callable[..., Array], policy: Policy, empty: Array, X: Data, *rest: Data) -> Matrix:
    require_paired(X, *rest)
    with policy.applied():
        return as_declared(np.asarray(realigned(function)(X, *rest)), empty.dtype) if X.shape[0] else empty


def lazily(
    function: Callable[..., Array], X: Data, companions: tuple[Data, ...], like: Array, *, traceable: bool = False
) -> Data:
    """A Dask array of ``function`` on each chunk. ``like`` is such a result.

    A ``traceable`` one keeps the tasks of X's frame as they are, so that a later fit can pair it with that frame's y.
    """
    columns = [Parts.of(X, optimise=False).blocks] if traceable else paired(X, companions, Plan.AS_WRITTEN)[0]
    empty = np.asarray(like)[:0]
    shared = dask.delayed(function, traverse=False)  # so that a worker is sent the model once
    apply = dask.delayed(_apply)
    policy = dask.delayed(Policy.now(len(columns[0])), traverse=False)
    sizes = [np.nan] * len(columns[0]) if hasattr(X, "columns") else X.chunks[0]
    results = (apply(shared, policy, empty, *blocks) for blocks in zip(*columns, strict=True))
    arrays = [
        da.from_delayed(one, (size, *empty.shape[1:]), meta=empty) for one, size in zip(results, sizes, strict=True)
    ]
    joined = da.concatenate(arrays)
    if not is_labelled(X):
        return joined
    # One layer of unknown length, as in Dask's own arrays made from frames: the pairing knows them by that.
    return da.Array(dict(joined.dask), joined.name, joined.chunks, meta=empty)
