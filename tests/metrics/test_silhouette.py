import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as peer

import fastml
from fastml.metrics import silhouette_samples, silhouette_score


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("metric", "clusters"), [("euclidean", 3), ("euclidean", 500), ("sqeuclidean", 9), ("cosine", 4), ("manhattan", 2)]
)
def test_agrees_with_scikit_learn(metric, clusters, storage, rng):
    labels = rng.integers(clusters, size=900)
    X = rng.normal(size=(900, 5)) + rng.normal(size=(clusters, 5))[labels]
    expected = peer.silhouette_samples(X, labels, metric=metric)
    assert_allclose(silhouette_samples(storage(X), labels.astype(str), metric=metric), expected, atol=1e-11)


@pytest.mark.parametrize(("dtype", "offset", "error"), [(np.float64, 1e9, 1e-12), (np.float32, 1e4, 1e-5)])
def test_is_accurate_beside_an_offset(dtype, offset, error, rng):
    labels = rng.integers(4, size=800)
    X = (rng.normal(size=(800, 3)) + offset * (1 + labels[:, None] // 2)).astype(dtype)
    found = silhouette_samples(X, labels)
    assert found.dtype == dtype
    assert_allclose(found, peer.silhouette_samples(cdist(X, X), labels, metric="precomputed"), atol=error)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_draws_the_same_sample(metric, rng):
    X, labels = rng.normal(size=(200, 3)), rng.integers(3, size=200)
    X = cdist(X, X) if metric == "precomputed" else X
    options = {"metric": metric, "sample_size": 50, "random_state": 1}
    assert silhouette_score(X, labels, **options) == pytest.approx(peer.silhouette_score(X, labels, **options))


def test_equal_rows_and_rows_of_zeros():
    assert_array_equal(silhouette_samples(np.ones((4, 2)), [0.5, 0.5, 1.5, 1.5]), 0)
    X, labels = [[0, 0], [0, 0], [1, 2], [2, 1], [1, 1]], [0, 0, 0, 1, 1]
    assert_allclose(silhouette_samples(X, labels, metric="cosine"), peer.silhouette_samples(X, labels, metric="cosine"))


def test_memory_is_linear_and_threads_change_no_bit(rng):
    X, labels = rng.normal(size=(4000, 8)), rng.integers(2000, size=4000)
    tracemalloc.start()
    with fastml.config(n_threads=3):
        found = silhouette_samples(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    with fastml.config(n_threads=1):
        assert_array_equal(silhouette_samples(X, labels), found)


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([[0], [1], [2]], [0, 0, 0], "Number of labels is 1"),
        ([[0], [1], [2]], [0, 1, 2], "Number of labels is 3"),
        ([[0], [1], [2]], [0, 1], "labels"),
        ([[0], [1], [2]], [0, 0, np.nan], "labels"),
        ([[0], [np.nan], [2]], [0, 0, 1], "NaN"),
        ([[0], [1e200], [2]], [0, 0, 1], "too large"),
        ([[0], [1e-200], [2e-200]], [0, 0, 1], "too small"),
    ],
)
def test_names_what_is_wrong(X, labels, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(X, labels)
