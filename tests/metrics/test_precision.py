"""Distances keep their digits in every model that measures them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import fastml
from fastml.metrics import euclidean_distances

CLUSTERERS = ["KMeans", "MiniBatchKMeans", "KMedians"]
OTHERS = ["SpectralClustering", "LabelPropagation", "LabelSpreading", "KNeighborsClassifier", "KNeighborsRegressor"]


@pytest.mark.parametrize("queries", [1, 3])
def test_float32_distances_over_very_many_columns(queries):
    X = np.float32([1, 1.0001, 1.3]).repeat(300_000).reshape(3, -1)
    expected = cdist(X[:queries], X)
    assert_allclose(euclidean_distances(X[:queries], X), expected, rtol=2e-6)
    assert_allclose(fastml.NearestNeighbors().fit(X).kneighbors(X[:queries], 3)[0], np.sort(expected), rtol=2e-6)


@pytest.mark.parametrize("name", CLUSTERERS)
@pytest.mark.parametrize(("fitted", "query"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_centres_and_queries_do_not_round_each_other(name, fitted, query):
    X, queries = (1e7 + np.array([[0.4], [1.4]])).astype(fitted), (1e7 + np.array([[0.3], [0.7]])).astype(query)
    model = getattr(fastml, name)(2, random_state=0).fit(X)
    assert_allclose(model.transform(queries), cdist(queries, model.cluster_centers_))


@pytest.mark.parametrize("storage", [np.asarray, csr_array])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ivf"])
def test_float32_rows_do_not_round_a_float64_query(algorithm, storage, rng):
    X, queries = (1e7 + rng.integers(50, size=(200, 3))).astype(np.float32), 1e7 + 50 * rng.random((20, 3))
    distances, found = fastml.NearestNeighbors(algorithm=algorithm).fit(storage(X)).kneighbors(queries)
    assert_allclose(distances, np.sort(cdist(queries, X))[:, :5])
    assert_allclose(distances, np.take_along_axis(cdist(queries, X), found, 1))


def test_float32_rows_are_widened_in_several_blocks(rng):
    X, queries = rng.random((9000, 256), np.float32), rng.random((4, 256))
    assert_array_equal(fastml.NearestNeighbors().fit(X).kneighbors(queries)[1], cdist(queries, X).argsort()[:, :5])


@pytest.mark.parametrize("name", [*CLUSTERERS, *OTHERS, "euclidean_distances"])
@pytest.mark.parametrize("unit", [np.float32(1e-25), np.float64(1e-170)])
def test_squares_that_underflow_are_refused(name, unit, rng):
    X, y = rng.random((30, 2), unit.dtype) * unit, np.arange(30) % 2
    X[:, 1] = 1
    with pytest.raises(ValueError, match="Scale them up"):
        getattr(fastml, name)().fit(X, y).score(X, y) if name[0].isupper() else euclidean_distances(X)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_high_power_that_underflows_is_refused(algorithm, rng):
    X, model = rng.random((30, 2)).repeat(5, axis=0), fastml.NearestNeighbors(p=60, algorithm=algorithm)
    assert not model.fit(X).kneighbors(X)[0].any()
    with pytest.raises(ValueError, match="Scale them up"):
        model.fit(X * 1e-6).kneighbors()


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_correlations_hold_in_any_unit(unit, rng):
    X = rng.random((30, 4))
    distances = fastml.NearestNeighbors(metric="correlation").fit(X * unit).kneighbors()[0]
    assert_allclose(distances, np.sort(1 - np.corrcoef(X))[:, 1:6])
