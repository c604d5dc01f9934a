import pickle
import tracemalloc

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

import fastml
from fastml import NearestNeighbors


def assert_nearest(found, distances, rtol=1e-9):
    assert_allclose(found[0], np.sort(distances, axis=1)[:, : found[0].shape[1]], rtol=rtol, atol=1e-12)
    assert_allclose(found[0], np.take_along_axis(distances, found[1], axis=1), rtol=rtol, atol=1e-12)


@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev", "canberra"])
@pytest.mark.parametrize("queries", [1, 600])
def test_it_equals_brute_force(metric, d, queries, rng):
    X, Q = rng.normal(size=(1500, d)), rng.normal(size=(queries, d))
    model = pickle.loads(pickle.dumps(NearestNeighbors(n_neighbors=9, metric=metric).fit(X)))
    assert_nearest(model.kneighbors(Q), cdist(Q, X, metric))


@pytest.mark.parametrize("d", [2, 12])
def test_float32_coordinates_in_two_distant_places(d, rng):
    X = (rng.choice([-74.0, 139.7], (1200, 1)) + rng.normal(0, 0.001, (1200, d))).astype(np.float32)
    assert_nearest(NearestNeighbors().fit(X).kneighbors(X[:50]), cdist(X[:50], X), 1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_and_rows_of_zeros(metric, rng):
    X = rng.normal(size=(300, 20)) * (rng.random((300, 20)) < 0.1)
    distances = np.nan_to_num(cdist(X, X, metric), nan=1)
    for fitted, asked in [(X, sparse.csr_array(X)), (sparse.csr_array(X), X)]:
        model = NearestNeighbors(n_neighbors=200, metric=metric).fit(fitted)
        assert_nearest(model.kneighbors(asked), distances)
        assert_nearest(model.kneighbors(), distances + np.diag(np.full(300, np.inf)))


def test_graphs_and_radii_are_scikit_learns(rng):
    X = rng.normal(size=(400, 3))
    ours, peer = NearestNeighbors(radius=1.5).fit(X), neighbors.NearestNeighbors(radius=1.5).fit(X)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for queries, mode in [(None, "distance"), (X[:9] + 0.1, "connectivity")]:
            assert_allclose(*(getattr(model, method)(queries, mode=mode).toarray() for model in (ours, peer)))


def test_cells_trade_recall_and_probing_all_is_exact(rng):
    X = rng.normal(size=(4000, 10))
    exact, model = NearestNeighbors().fit(X).kneighbors(), NearestNeighbors(algorithm="ivf", random_state=0).fit(X)

    def recall(probes):
        return (model.set_params(n_probes=probes).kneighbors()[1][:, :, None] == exact[1][:, None]).sum() / 20_000

    assert 0.3 < recall(1) < recall(4) < 0.95 < recall(16) < recall(99) == 1
    assert_nearest(model.set_params(n_probes=1).kneighbors(X[:3], 500), cdist(X[:3], X))  # more than a cell holds


def test_no_matrix_of_queries_by_rows_is_held(rng):
    X = rng.normal(size=(4000, 10))
    tracemalloc.start()
    NearestNeighbors().fit(X).kneighbors(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000 * 8 / 40


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_votes_are_scikit_learns(weights, outputs, rng):
    X, y, Q = rng.normal(size=(200, 4)), rng.integers(3, size=(200, *outputs)), rng.normal(size=(50, 4))
    Q[:5] = X[:5]
    for name, targets, method in [("Classifier", y, "predict_proba"), ("Regressor", y + 0.5, "predict")]:
        models = [getattr(one, f"KNeighbors{name}")(weights=weights).fit(X, targets) for one in (fastml, neighbors)]
        assert_allclose(*(getattr(model, method)(Q) for model in models))
        assert_allclose(*(model.predict(Q) for model in models))


def test_a_row_is_not_its_own_neighbour_among_duplicates():
    found = NearestNeighbors(n_neighbors=2).fit(np.zeros((9, 2))).kneighbors(return_distance=False)
    assert_array_equal(found == np.arange(9)[:, None], False)


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({}, np.eye(3), "n_neighbors = 5"),
        ({"p": 1, "algorithm": "ivf"}, np.eye(9), "only the Euclidean"),
        ({}, 1e200 * np.eye(9), "too large"),
    ],
)
def test_bad_input_is_named(params, X, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**params).fit(X).kneighbors(X)


def test_given_distances_and_functions(rng):
    X, Q = rng.normal(size=(50, 3)), rng.normal(size=(9, 3))
    assert_nearest(NearestNeighbors(metric="precomputed").fit(cdist(X, X)).kneighbors(cdist(Q, X)), cdist(Q, X))
    model = NearestNeighbors(metric=lambda a, b, times: times * abs(a - b).sum(), metric_params={"times": 2})
    assert_nearest(model.fit(X).kneighbors(Q), 2 * cdist(Q, X, "cityblock"))


@pytest.mark.parametrize(
    ("metric", "expected"), [("dice", [[0, 0.2, 1], [1, 1, 0]]), ("jaccard", [[0, 1 / 3, 1], [1, 1, 0]])]
)
def test_set_distances_ask_only_which_counts_are_not_zero(metric, expected):
    X = np.array([[3, 0, 1], [5, 4, 2], [0, 0, 0]])
    graph = NearestNeighbors(n_neighbors=3, metric=metric).fit(X).kneighbors_graph(X[::2], mode="distance")
    assert_allclose(graph.toarray(), expected)


def test_a_constant_row_is_correlated_with_nothing():
    model = NearestNeighbors(n_neighbors=2, metric="correlation").fit([[3, 2, 1], [1, 1, 1]])
    assert_allclose(model.kneighbors([[1, 2, 3]])[0], [[1, 2]])


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_correlation_distance_ignores_each_rows_unit_and_offset(unit, rng):
    X = rng.normal(size=(30, 11))
    model = NearestNeighbors(metric="correlation").fit(unit * (X + rng.normal(size=(30, 1))))
    assert_nearest(model.kneighbors(X[:4] + X[4:8]), cdist(X[:4] + X[4:8], X, "correlation"))


def test_queries_that_are_not_distances_are_refused():
    with pytest.raises(ValueError, match="Negative"):
        NearestNeighbors(metric="precomputed").fit(1 - np.eye(5)).kneighbors(-np.eye(5))
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors(metric=lambda a, b: np.nan).fit(np.eye(5)).kneighbors(np.eye(5))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="needs scikit-learn 1.9")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_graphs_follow_sparse_interface(interface):
    model = NearestNeighbors().fit(np.eye(6))
    with sklearn.config_context(sparse_interface=interface):
        assert isinstance(model.kneighbors_graph(), getattr(sparse, interface))
        assert isinstance(model.radius_neighbors_graph(), getattr(sparse, interface))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["hamming", "braycurtis", "correlation", "jaccard", "dice"])
def test_other_metrics_are_scipys_and_the_first_of_equal_rows_is_nearer(metric, dtype, rng):
    X = np.tile(rng.integers(3, size=(67, 30)).astype(dtype), (2, 1))
    distances, found = NearestNeighbors(metric=metric).fit(X).kneighbors(X[:19], 6)
    points = X != 0 if metric in ("jaccard", "dice") else X
    table = cdist(points[:19], points, metric)
    assert_allclose(distances, np.sort(table)[:, :6], atol=1e-14)
    assert_allclose(distances, np.take_along_axis(table, found, 1), atol=1e-14)
    assert_array_equal(found[:, :2], np.arange(19)[:, None] + [0, 67])


def test_opposite_rows_are_infinitely_far_by_bray_curtis():
    distances, found = NearestNeighbors(metric="braycurtis").fit([[-1, -2], [1, 4]]).kneighbors([[1, 2]], 2)
    assert (distances.tolist(), found.tolist()) == ([[0.25, np.inf]], [[1, 0]])


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 4), ("cityblock", 8)])
def test_a_radius_among_sparse_rows_includes_those_on_it(metric, radius, offset, rng):
    X = rng.integers(4, size=(90, 20)) * (rng.random((90, 20)) < 0.2) + offset * (np.arange(20) == 3)
    table = cdist(X[:11], X, metric)
    assert (table == radius).any()
    model = NearestNeighbors(metric=metric, radius=radius).fit(sparse.csr_array(X))
    for queries in (X[:11], sparse.csr_array(X[:11])):
        for true, distances, found in zip(table, *model.radius_neighbors(queries), strict=True):
            assert_array_equal(found, true.argsort(kind="stable")[: np.sum(true <= radius)])
            assert_allclose(distances, true[found], rtol=1e-15)
