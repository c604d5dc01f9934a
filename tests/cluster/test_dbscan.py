import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import load_iris, make_blobs
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from fastml.cluster import DBSCAN, KMeans, KMedians, MiniBatchKMeans, _dbscan


def blobs(n, d):
    return make_blobs(n, d, centers=6, cluster_std=np.linspace(0.5, 2, 6), random_state=0)[0]


def assert_as_peer(X, weights=None, **params):
    found, expected = (kind(**params).fit(X, sample_weight=weights) for kind in (DBSCAN, cluster.DBSCAN))
    assert_array_equal(found.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(found.labels_, expected.labels_)
    assert found.components_.shape == expected.components_.shape
    return found


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(_dbscan, "TILE_QUERIES", 96)
    monkeypatch.setattr(_dbscan, "TILE_ROWS", 160)


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize(("d", "eps"), [(1, 0.03), (2, 0.3), (5, 1.6), (70, 12)])
@pytest.mark.parametrize("weights", [None, [0, 1, 3], [-1, 0.5, 2], [2.0**-5]])
def test_labels_and_core_rows(d, eps, weights, algorithm, small_tiles, rng):
    weights = weights and rng.choice(weights, 1100)
    assert_as_peer(blobs(1100, d), weights, eps=eps, algorithm=algorithm)


@pytest.mark.parametrize("eps", [0.2, 0.3, 0.4, 0.5, 0.6])
def test_rows_on_the_radius(eps):
    assert_as_peer(load_iris().data, eps=eps)


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "manhattan", "eps": 0.05},
        {"metric": "chebyshev", "eps": 0.03},
        {"metric": "minkowski", "p": 3, "eps": 0.04},
        {"metric": "minkowski", "p": 1, "metric_params": {"w": np.array([1.0, 4])}, "eps": 0.1},
        {"metric": "cosine", "eps": 1e-4},
        {"metric": "haversine", "eps": 0.04},
        {"metric": "canberra", "eps": 0.1},
        {"metric": "sqeuclidean", "eps": 0.002},
    ],
    ids=str,
)
def test_metrics(params, small_tiles):
    labels = assert_as_peer(blobs(300, 2) / 15, **params).labels_
    assert labels.min() < 0 < labels.max()


def test_sparse_rows(small_tiles):
    assert_as_peer(sparse.csr_array(blobs(300, 8).clip(0)), eps=2)


def test_rows_of_zeros_are_near_nothing_by_the_cosine():
    X = np.array([[0, 0], [0, 0], [1, 1], [2, 2], [-1, -1]])
    assert_array_equal(DBSCAN(0.9, min_samples=2, metric="cosine").fit_predict(X), [-1, -1, 0, 0, -1])
    assert_array_equal(DBSCAN(1, min_samples=2, metric="cosine").fit_predict(X), 0)


@pytest.mark.current_peer
def test_given_distances(rng):
    X = blobs(300, 2).round(1)
    graphs = radius_neighbors_graph(X, 1, mode="distance"), kneighbors_graph(X, 5, mode="distance")
    for distances in (cdist(X, X), *graphs):
        for weights in (None, rng.integers(3, size=300)):
            assert assert_as_peer(distances, weights, eps=0.6, metric="precomputed").labels_.max() > 0


@pytest.mark.parametrize(("n", "algorithm", "most"), [(50_000, "auto", 1e7), (2500, "brute", 3e6)])
def test_a_dense_cluster_takes_little_memory(n, algorithm, most, small_tiles, rng):
    X = rng.random((n, 2))
    tracemalloc.start()
    labels = DBSCAN(2, algorithm=algorithm).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(labels, 0)
    assert peak < most


@pytest.mark.parametrize("kind", [DBSCAN, KMeans, KMedians, MiniBatchKMeans])
def test_fit_predict_takes_weights_by_position(kind, rng):
    X, weights = blobs(100, 2), rng.integers(9, size=100)
    model = kind() if kind is DBSCAN else kind(random_state=0)
    labels = model.fit_predict(X, None, weights)
    assert_array_equal(labels, model.fit(X, sample_weight=weights).labels_)
    assert (labels != model.fit_predict(X)).any()
