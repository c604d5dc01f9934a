"""Exercises for the k-d tree, the scans by Minkowski and other distances, and selection from a table of distances."""

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import unit_rows
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises

POWERS = 1, 2, np.inf


def _rows(case: Case, count: int) -> Array:
    """In two distant groups, and with ties if the case is sparse."""
    X: Array = case._replace(sparse=False).matrix(count, far=True)
    return X.round() if case.sparse else X


def _tree_and_queries(case: Case) -> tuple[Array, Array, Array]:
    """The queries, the leaves and the boxes."""
    narrow = case._replace(d=1 + case.d % 7)
    return _rows(narrow, min(case.k, 9)).astype(float), *kernels.kdtree.build(_rows(narrow, case.n))


@exercises("kdtree.build")
def _(case: Case) -> None:
    kernels.kdtree.build(_rows(case._replace(d=min(case.d, 20)), case.n))


@exercises("kdtree.nearest")
def _(case: Case) -> None:
    arguments = _tree_and_queries(case)
    for power in (*POWERS, 3 - case.n % 2 / 2):
        kernels.kdtree.nearest(*arguments, power, case.k)


@exercises("kdtree.visited_share")
def _(case: Case) -> None:
    queries, leaves, boxes = _tree_and_queries(case)
    kernels.kdtree.visited_share(queries + 0.5, leaves, boxes, POWERS[case.n % 2], case.k)


@exercises("kdtree.within")
def _(case: Case) -> None:
    arguments = _tree_and_queries(case)
    for power in POWERS:
        kernels.kdtree.within(*arguments, power, 2)


@exercises("minkowski.nearest")
def _(case: Case) -> None:
    queries, X = _rows(case, min(case.k + 4, 70)), _rows(case, min(case.n, 130))
    for power in (*POWERS, 3 - case.n % 2 / 2)[: 4 if case.d < 20 else 3]:  # the twin's powers are slow
        kernels.minkowski.nearest(queries.astype(float) if case.n % 2 else queries, X, power, case.k)


@exercises("minkowski.within")
def _(case: Case) -> None:
    queries, X = _rows(case, min(case.k + 4, 70)), _rows(case, min(case.n, 130))
    for power in POWERS:
        radius = 1.2 * case.d ** (1 / power) if power < np.inf else 3
        kernels.minkowski.within(queries.astype(float) if case.n % 2 else queries, X, power, radius)


@exercises("sparse_scan.nearest")
def _(case: Case) -> None:
    sparse = case._replace(sparse=True)
    kernels.sparse_scan.nearest(sparse.matrix(min(case.k, 20), far=True), sparse.matrix(far=True), case.k)


@exercises("sparse_scan.within")
def _(case: Case) -> None:
    X = case._replace(sparse=True).matrix(far=True)
    for power in (1, 2):
        kernels.sparse_scan.within(X[:10], X, power, case.d ** (1 / power) / 2)


@exercises("dissimilarities.nearest")
def _(case: Case) -> None:
    X = _rows(case, case.n)
    for metric, rows in {"hamming": X.round(), "braycurtis": X, "correlation": unit_rows(X)}.items():
        kernels.dissimilarities.nearest(rows[:10].astype(float), rows, metric, min(case.k, case.n))


@exercises("dissimilarities.standardised")
def _(case: Case) -> None:
    X = _rows(case, case.n)
    X[0] = X[0, 0]
    kernels.dissimilarities.standardised(X)


@exercises("minkowski.members")
def _(case: Case) -> None:
    X = _rows(case, case.n)
    power = POWERS[case.n % len(POWERS)]
    kernels.minkowski.members(X[:10], X, power, 1.2 * case.d ** (1 / power) + 0.01)


@exercises("dissimilarities.chi_squared")
def _(case: Case) -> None:
    X = abs(_rows(case, case.n))
    kernels.dissimilarities.chi_squared(X[:10].astype(float), X)


@exercises("selection.least_columns")
def _(case: Case) -> None:
    distances = abs(_rows(case, case.n))
    distances[distances > 2] = np.inf
    kernels.selection.least_columns(distances, min(case.k, case.d))


@exercises("density.tree_leaders")
def _(case: Case) -> None:
    n = min(case.n, 200)
    tree = kernels.kdtree.build(case.random.integers(30, size=(n, 1 + case.d % 3)).astype(case.dtype))
    weights = case.weights()[:n] - case.k % 2 / 4
    kernels.density.tree_leaders(*tree, weights, POWERS[case.n % len(POWERS)], 2.5, 3)


def _neighbour_lists(case: Case, rows: int) -> tuple[Array, Array]:
    starts = np.append(0, case.random.integers(4, size=rows).cumsum())
    return starts, case.random.integers(rows, size=starts[-1])


@exercises("density.weigh_pairs")
def _(case: Case) -> None:
    rows = (case.n + 1) // 2
    lists = _neighbour_lists(case, rows)
    kernels.density.weigh_pairs(*lists, case.n - rows, rows // 2, case.weights(), case.weights())


@exercises("density.join_pairs")
def _(case: Case) -> None:
    leaders = np.arange(case.n)
    for pairs in case.random.integers(case.n, size=(2, case.n // 2, 2)):
        kernels.density.join_pairs(pairs, case.weights() > 0, leaders)


@exercises("density.graph_leaders")
def _(case: Case) -> None:
    n = min(case.n, 60)
    kernels.density.graph_leaders(*_neighbour_lists(case, n), case.weights()[:n] > 0)
