"""Exercises for neighbours, local fits, ratings, stumps, itemsets and graphs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from fastml._backend import kernels
from fastml._typing import Array, Matrix
from fastml.selfcheck.exercises._case import Case, exercises


def _starts(case: Case, runs: int, total: int) -> Array:
    """Of runs of uneven length, some of them empty."""
    return np.sort([0, total, *case.random.integers(total + 1, size=runs - 1)]).astype(np.intp)


@exercises("topk.nearest_rows")
def _(case: Case) -> None:
    queries = case.matrix(min(2 * case.k + 1, 300), far=True)
    X = case.matrix(far=True)
    for cells, probed in [(1, 1), (7, 3)]:
        probes = case.random.random((queries.shape[0], cells)).argsort(axis=1)[:, :probed].copy()
        kernels.topk.nearest_rows(queries, X, case.k, _starts(case, cells, case.n), probes)


@exercises("topk.largest_products")
def _(case: Case) -> None:
    X = case.normal(case.n, case.d)
    barred = case.random.integers(case.n, size=2 * case.n, dtype=np.int32)
    for queries, offsets in [(2, case.normal(case.n)), (min(2 * case.k + 1, 300), None), (19, case.normal(case.n))]:
        spans = np.sort(case.random.integers(len(barred) + 1, size=(queries, 2), dtype=np.intp))
        kernels.topk.largest_products(case.normal(queries, case.d), X, offsets, case.k, spans, barred)


@exercises("topk.vote")
def _(case: Case) -> None:
    found = case.random.integers(case.n, size=(case.d, 9), dtype=np.intp)[:, :7]
    distances = np.sort(case.random.random(found.shape).round(1), axis=1)
    for values, inverse in [(None, False), (distances + 1, False), (distances, True)]:
        kernels.topk.vote(found, values, inverse, case.labels().astype(np.intp), case.k)


@exercises("local.local_fits")
def _(case: Case) -> None:
    for d in (1, 2 + case.d % 3):
        X = case.random.normal(size=(case.n, d)).round(2)
        queries = case.random.normal(size=(min(case.k, 9), d))
        X = X[X[:, 0].argsort()]
        data = X.T.copy(), np.sin(X.sum(axis=1)) + 2, case.weights() + 0.1, np.ones(d), queries
        distances = cdist(queries, X)
        for degree in range(3):
            for tau, beyond in [(0.4, 4), (0, 1.5)]:
                kernels.local.local_fits(*data, distances.argmin(axis=1), distances.min(axis=1) + beyond, tau, degree)


@exercises("ratings.solve_factors")
def _(case: Case) -> None:
    size = min(case.d, 40)
    normal = case.random.normal
    ratings = _starts(case, 5, case.n), case.labels(), normal(size=case.n)
    for weights in (None, case.weights()):
        kernels.ratings.solve_factors(*ratings, weights, normal(size=(case.k, size)), 0.1 + case.random.random(size))


@exercises("ratings.refine_factors")
def _(case: Case) -> None:
    size = min(case.d, 140)
    weights = (1 + 3 * case.weights()).astype(case.dtype)
    for count, reduction in [(3, 0), (27, 0.1)]:
        bases = case.normal(2, size, size) / size
        feedback = _starts(case, count, case.n), case.labels(), weights
        table, rows = case.normal(case.k, size), case.normal(count, size)
        kernels.ratings.refine_factors(*feedback, table, bases[0], rows, bases[1], reduction)


@exercises("ratings.pair_products")
def _(case: Case) -> None:
    P, Q = case.normal(2, case.k, case.d)
    kernels.ratings.pair_products(P, Q, *case.random.integers(-1, case.k + 1, (2, case.n), np.intp))


@exercises("stumps.best_cuts")
def _(case: Case) -> None:
    runs = [case.random.permutation(case.n)[: case.random.integers(case.n + 1)] for _ in range(min(case.d, 40))]
    order = np.concatenate(runs).astype(np.int32)
    weights = case.weights()
    order = np.where(case.random.random(len(order)) < 0.5, order, ~order)
    starts = np.cumsum([0, *map(len, runs)], dtype=np.intp)
    weights = weights / weights.sum()
    for codes, count in [(case.labels() % 2, 2), (case.labels(), case.k)]:
        kernels.stumps.best_cuts(starts, order, codes, weights, np.bincount(codes, weights, count))


@exercises("itemsets.frequent")
def _(case: Case) -> None:
    table = csr_array(case.random.random((case.n, min(case.d, 12))) < 0.6)
    for longest, limit in [(99, 500), (1 + case.k % 3, 500), (99, 3)]:
        kernels.itemsets.frequent(table, case.n // 6, longest, limit)


def _edges(case: Case, rows: int) -> Matrix:
    return case._replace(dtype=np.float64).matrix(rows)


@exercises("graphs.gather")
def _(case: Case) -> None:
    kernels.graphs.gather(_edges(case, case.n), case.random.normal(size=case.d))


@exercises("graphs.gather_rows")
def _(case: Case) -> None:
    A = case._replace(sparse=True).matrix()
    for B in (case.normal(case.d, case.k), case.random.normal(size=(case.d, 1 + case.n % 70))):
        kernels.graphs.gather_rows(A, B)


@exercises("graphs.backup")
def _(case: Case) -> None:
    rewards = case.random.normal(size=(case.d, case.k))
    values = case.random.normal(size=case.d)
    rewards[:, 1:2] = -np.inf
    kernels.graphs.backup(_edges(case, case.d * case.k), rewards, 0.9, values, np.empty_like(rewards))
