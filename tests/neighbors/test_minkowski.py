"""The k-d tree and the screened scan give what measuring every pair gives."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml import NearestNeighbors
from fastml._solvers.search import Search


def assert_within(found, distances, radius):
    for lengths, rows, true in zip(*found, distances, strict=True):
        assert_array_equal(rows, true.argsort(kind="stable")[: (true <= radius).sum()])
        assert_allclose(lengths, true[rows])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [7, 50])
@pytest.mark.parametrize(("algorithm", "p"), [("kd_tree", 2), *product(["kd_tree", "brute"], [1, 3, np.inf])])
def test_of_rows_that_tie_the_first_is_the_nearer(algorithm, p, count, dtype, rng):
    X = rng.integers(6, size=(1100, 3)).astype(dtype)
    X[rng.random(1100) < 0.5] = 2
    expected = cdist(X[:70], X, "minkowski", p=p).argsort(axis=1, kind="stable")[:, :count]
    model = NearestNeighbors(n_neighbors=count, algorithm=algorithm, p=p).fit(X)
    assert_array_equal(model.kneighbors(X[:70])[1], expected)
    assert_array_equal(model.kneighbors(X[:2])[1], expected[:2])


@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("radius", [0, 3, np.inf])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_rows_on_the_radius_are_within_it(metric, radius, algorithm, storage, rng):
    X = rng.integers(7, size=(150, 3)).astype(float)
    model = NearestNeighbors(radius=radius, algorithm=algorithm, metric=metric).fit(storage(X))
    found = model.radius_neighbors_graph(X[:20], mode="distance")
    distances = cdist(X[:20], X, metric)
    assert_array_equal(np.diff(found.indptr), (distances <= radius).sum(axis=1))
    assert_allclose(found.toarray(), distances * (distances <= radius))


@pytest.mark.parametrize("unit", [1e-60, 1e-21, 1, 1e19, 1e60])
@pytest.mark.parametrize("p", [1, 1.5, 2, 3, np.inf])
def test_the_screen_loses_no_row_that_float32_cannot_place(p, unit, rng):
    X = (rng.choice([-1e7, 0, 1e7], (200, 1)) + rng.normal(size=(200, 9))) * unit
    distances = cdist(X[:30], X, "minkowski", p=p)
    radius = np.quantile(distances, 0.1001)
    model = NearestNeighbors(radius=radius, p=p, algorithm="brute").fit(X)
    assert_within(model.radius_neighbors(X[:30]), distances, radius)
    assert_array_equal(model.kneighbors(X[:30])[1], distances.argsort(axis=1)[:, :5])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [3, 40])
def test_a_neighbours_distance_is_a_radius_that_holds_it(d, dtype, rng):
    X = rng.normal(size=(1000, d)).astype(dtype)
    model = NearestNeighbors().fit(X)
    for query, distances, rows in zip(X[:20], *model.kneighbors(X[:20]), strict=True):
        assert_array_equal(model.radius_neighbors(query[None], distances[-1])[1][0], rows)


@pytest.mark.parametrize("radius", [0.4, 1.2])
def test_a_cosine_radius_with_rows_of_zeros(radius, rng):
    X = rng.normal(size=(60, 9))
    X[7] = 0
    distances = np.nan_to_num(cdist(X, X, "cosine"), nan=1) + np.diag(np.full(60, np.inf))
    graph = NearestNeighbors(metric="cosine", radius=radius).fit(X).radius_neighbors_graph(mode="distance")
    assert_allclose(graph.toarray(), np.where(distances <= radius, distances, 0))


@pytest.mark.parametrize(("directions", "has_tree"), [(2, True), (12, False)])
def test_in_a_dozen_columns_a_tree_is_kept_only_if_it_prunes(directions, has_tree, rng):
    X = rng.normal(size=(5000, directions)) @ np.linalg.qr(rng.normal(size=(12, 12)))[0][:directions]
    search = Search(X)
    assert (search.tree is not None) == has_tree
    assert_allclose(search.nearest(X[:9], 4)[0], np.sort(cdist(X[:9], X))[:, :4])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "sqeuclidean"])
def test_sparse_rows_beside_a_value_that_swamps_their_differences(metric, storage, rng):
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2)
    X[::2, 4] = 1e17
    X[5] = 0
    model = NearestNeighbors(metric=metric).fit(sparse.csr_array(X))
    assert_allclose(model.kneighbors(storage(X[:21]))[0], np.sort(cdist(X[:21], X, metric))[:, :5])
