"""Exercises for the passes of imputers, scalers and encoders."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._types.frames import Chunk
from fastml._types.layout import Layout
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises

Numbers = Array | list[list[Chunk]]


def _numbers(case: Case) -> Iterator[Numbers]:
    """With gaps and zeros: as an array, as columns with masks, and with infinity."""
    X = case.normal(case.n, case.d)
    X[case.random.random(X.shape) < 0.2] = np.nan
    X[case.random.random(X.shape) < 0.2] = 0
    X[0, 0] = 1e4  # an origin far from the mean
    yield X
    yield [[Chunk(column, case.random.random(case.n) < 0.1)] for column in X.T]
    X[-1, -1] = np.inf
    yield X


def _maps(case: Case) -> Iterator[tuple[Numbers, list[Array], Layout]]:
    """Numbers alone, and with a look-up of k columns on each side."""
    d, k = case.d, case.k
    for lookups in (0, 2):
        first = k * lookups // 2
        places = first + np.arange(d, dtype=np.int32)
        slots = np.r_[:k, k + d : 2 * k + d].astype(np.int32)
        order = np.array([d, *range(d), d + 1] if lookups else range(d), np.int32)
        affine = case.random.normal(size=(4, d))
        affine[::2, ::2] = 0
        values = case.random.integers(3, size=2 * k).astype(float)
        layout = Layout(affine, places, k * np.arange(lookups, dtype=np.int32), slots, values, order, d + 2 * first)
        for numbers in _numbers(case):
            yield numbers, [case.labels() for _ in range(lookups)], layout


@exercises("summaries.describe")
def _(case: Case) -> None:
    for numbers in _numbers(case):
        for weights in (None, case.weights()):
            kernels.summaries.describe(case.n, numbers, weights)


@exercises("summaries.describe_sparse")
def _(case: Case) -> None:
    X = np.asarray(next(_numbers(case)))
    X[:, -1] += 1e4  # a mean far from zero
    rows = csr_array(X)
    for weights in (None, case.weights()):
        kernels.summaries.describe_sparse(rows.data, rows.indices, rows.indptr, case.d, weights)
    kernels.summaries.describe_sparse(rows.data, rows.indices // 2, rows.indptr, case.d, None)


@exercises("column_maps.write_dense")
def _(case: Case) -> None:
    for numbers, codes, layout in _maps(case):
        kernels.column_maps.write_dense(case.n, numbers, codes, layout, np.zeros((case.n, layout.width), case.dtype))


@exercises("column_maps.write_sparse")
def _(case: Case) -> None:
    for numbers, codes, layout in _maps(case):
        kernels.column_maps.write_sparse(case.n, numbers, codes, layout, case.dtype is np.float32)
