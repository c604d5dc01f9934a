import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances
from sklearn.neighbors import VALID_METRICS, BallTree

from fastml import UnsupportedError
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors

W = np.array([0.5, 0, 3, 1])
V = np.eye(4) + np.outer(W, W)


def assert_searches(model, Q, expected):
    model = pickle.loads(pickle.dumps(model))
    distances, found = model.kneighbors(Q)
    assert_allclose(distances, np.sort(expected)[:, :5], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(expected, found, 1), atol=1e-12)
    radii = np.quantile(expected, 0.3) * np.linspace(0.01, 2.1, len(expected)) + 1e-9
    for radius in (radii[4], radii):
        graph = model.radius_neighbors_graph(Q, radius)
        assert_array_equal(graph.toarray(), expected <= np.reshape(radius, (-1, 1)))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("metric", "params", "name", "keywords"),
    [
        ("minkowski", {"p": 0.5}, "minkowski", {"p": 0.5}),
        ("minkowski", {"p": 0.5, "w": W}, "minkowski", {"p": 0.5, "w": W}),
        ("minkowski", {"w": W}, "minkowski", {"w": W}),
        ("p", {"p": 3, "w": W}, "minkowski", {"p": 3, "w": W}),
        ("infinity", {"w": W}, "chebyshev", {"w": W}),
        ("seuclidean", {"V": W + 1}, "seuclidean", {"V": W + 1}),
        ("mahalanobis", {"VI": V}, "mahalanobis", {"VI": V}),
        ("mahalanobis", {"V": V}, "mahalanobis", {"VI": np.linalg.inv(V)}),
        ("pyfunc", {"func": np.vdot}, np.vdot, {}),
        (DistanceMetric.get_metric("minkowski", p=3), None, "minkowski", {"p": 3}),
    ],
)
def test_metrics_with_parameters(metric, params, name, keywords, store, rng):
    X, Q = rng.random((60, 4)), rng.random((9, 4))
    model = NearestNeighbors(metric=metric, metric_params=params).fit(store(X))
    assert_searches(model, store(Q), cdist(Q, X, name, **keywords))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_variances_are_by_default_those_of_the_fitted_rows(metric, rng):
    X = rng.normal(size=(60, 4)) @ V
    keywords = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X.T))}
    moved = X * [1e-9, 1, 1e9, 1]
    assert_searches(NearestNeighbors(metric=metric).fit(moved), moved[:9], cdist(X[:9], X, metric, **keywords))


@pytest.mark.parametrize("metric", ["rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath"])
def test_boolean_metrics(metric, rng):
    X = rng.normal(size=(60, 20)).clip(0)
    assert_searches(NearestNeighbors(metric=metric).fit(X), X[:9], DistanceMetric.get_metric(metric).pairwise(X[:9], X))


@pytest.mark.parametrize("metric", sorted(set().union(*VALID_METRICS.values()) - {"pyfunc", "precomputed"}))
def test_every_name_of_the_peer_is_taken(metric, rng):
    X = rng.normal(size=(30, 2)).clip(0, np.pi / 2)  # so that a latitude is one
    assert np.isfinite(NearestNeighbors(metric=metric).fit(X).kneighbors()[0]).all()


@pytest.mark.parametrize("algorithm", ["brute", "ball_tree"])
def test_haversine(algorithm, rng):
    X = rng.uniform(-1, 1, (200, 2)) * [np.pi / 2, np.pi]
    model = NearestNeighbors(metric="haversine", algorithm=algorithm).fit(X)
    assert_searches(model, X[:9], haversine_distances(X[:9], X))
    assert_allclose(model.kneighbors()[0], np.sort(haversine_distances(X))[:, 1:6])


def test_missing_values(rng):
    X = rng.integers(1000, size=(60, 9)) / 64
    X[rng.random(X.shape) < 0.2] = np.nan
    model = NearestNeighbors(metric="nan_euclidean").fit(X + 2**30)
    assert_searches(model, X[:9] + 2**30, nan_euclidean_distances(X[:9], X))
    voter = KNeighborsClassifier(metric="nan_euclidean", weights="distance").fit(X, np.arange(60) % 2)
    assert np.isfinite(voter.predict_proba(np.full((1, 9), np.nan))).all()


def test_a_graph_may_omit_its_diagonal(rng):
    search = NearestNeighbors().fit(rng.normal(size=(40, 3)))
    graph = search.kneighbors_graph(mode="distance")
    model = NearestNeighbors(metric="precomputed").fit(graph)
    assert_array_equal(model.kneighbors(), search.kneighbors())
    assert_array_equal(model.radius_neighbors_graph(graph, 1).toarray(), (graph.toarray() > 0) & (graph.toarray() <= 1))


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine", "mahalanobis"])
def test_a_fitted_search_stands_for_its_rows(metric, rng):
    X, y = rng.random((40, 2)), np.arange(40) % 3
    model = KNeighborsClassifier(metric=metric)
    expected = model.fit(X, y).predict_proba(X)
    for search in (NearestNeighbors(metric=metric).fit(X), NearestNeighbors(algorithm="ivf").fit(X), BallTree(X)):
        assert_array_equal(model.fit(search, y).predict_proba(X), expected)
    with pytest.raises(UnsupportedError, match="same metric"):
        model.fit(NearestNeighbors(metric="seuclidean").fit(X), y)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("haversine", None, "2 columns"),
        ("minkowski", {"w": [1]}, "shape"),
        ("minkowski", {"w": -W}, "negative"),
        ("seuclidean", {"V": W}, "positive"),
        ("mahalanobis", None, "positive definite"),
        ("cosine", {"w": W}, "takes no w"),
    ],
)
def test_bad_parameters_are_named(metric, params, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(metric=metric, metric_params=params).fit(np.eye(4))


def test_haversine_takes_the_poles_but_not_degrees():
    poles = np.radians([[90, 0], [-90, 0]]).astype(np.float32)
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(poles)
    assert_allclose(model.kneighbors()[0], np.pi, 1e-6)
    for call in (model.kneighbors, model.fit):
        with pytest.raises(UnsupportedError, match="radians"):
            call([[51.5, -0.1], [48.9, 2.4]])
