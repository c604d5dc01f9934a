import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import cluster as peer
from sklearn.datasets import make_blobs

from fastml import MiniBatchKMeans

X, _, CENTERS = make_blobs(20_000, 8, centers=6, cluster_std=1.5, random_state=0, return_centers=True)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_inertia_is_near_that_of_the_full_algorithm(storage):
    model = MiniBatchKMeans(6, n_init=5, random_state=0).fit(storage(X))
    assert model.inertia_ < 1.01 * peer.KMeans(6, init=CENTERS).fit(X).inertia_
    assert_allclose(model.inertia_, ((X - model.cluster_centers_[model.labels_]) ** 2).sum())
    assert model.n_iter_ < 20


def test_a_stream_agrees_with_scikit_learn(rng):
    model, expected = (
        kind(6, init=X[:6], n_init=1, reassignment_ratio=0) for kind in (MiniBatchKMeans, peer.MiniBatchKMeans)
    )
    for batch in np.split(X, 40):
        weights = rng.uniform(0, 2, len(batch))
        model.partial_fit(batch, sample_weight=weights)
        expected.partial_fit(batch, sample_weight=weights)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)


def test_rows_without_weight_are_never_drawn():
    junk = np.vstack([X, np.full((20_000, 8), 1e6)])
    model = MiniBatchKMeans(6, random_state=0).fit(junk, sample_weight=np.arange(40_000) < 20_000)
    assert abs(model.cluster_centers_).max() < 20


def test_a_starved_centre_is_moved_into_the_data():
    model = MiniBatchKMeans(7, init=np.vstack([CENTERS, np.full(8, 1e3)]), random_state=0).fit(X)
    assert np.bincount(model.labels_, minlength=7).min() > 100


def test_a_long_float32_stream_still_moves_its_centres():
    model = MiniBatchKMeans(1).partial_fit(np.float32([[1e4]]), sample_weight=[1e4])
    for _ in range(1000):
        model.partial_fit(np.float32([[1e4 + 1]]))
    assert_allclose(model.cluster_centers_, 1e4 + 1 / 11, atol=1e-3)


@pytest.mark.parametrize(("n", "few"), [(20_000, 100), (50_000, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_a_small_distant_cluster_is_found_and_kept(n, few, seed, rng):
    groups = rng.normal(size=(n, 2)), rng.normal(300, 1, (few, 2))
    least = sum(len(rows) * rows.var(axis=0).sum() for rows in groups)
    assert MiniBatchKMeans(2, random_state=seed).fit(np.vstack(groups)).inertia_ < 1.05 * least


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("weight", [1, 1e-6])
def test_equal_weights_and_rows_without_weight_change_nothing(n, weight):
    expected = MiniBatchKMeans(6, random_state=0).fit(X[:n]).cluster_centers_
    padded, weights = np.vstack([X[:n] + 50, X[:n]]), np.repeat([0, weight], n)
    assert_allclose(MiniBatchKMeans(6, random_state=0).fit(padded, sample_weight=weights).cluster_centers_, expected)


def test_a_float32_batch_does_not_round_float64_centres():
    model = MiniBatchKMeans(1).partial_fit([[1e8 + 1]]).partial_fit(np.float32([[1e8]]))
    assert model.cluster_centers_.item() == 1e8 + 0.5
