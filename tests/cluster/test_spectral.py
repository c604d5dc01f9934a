import threading

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score, pairwise_kernels
from sklearn.neighbors import kneighbors_graph

from fastml import SpectralClustering
from fastml._solvers.spectral.laplacian import spectral_embedding
from tests.small_tables import small_tables


@pytest.mark.parametrize(("n", "d"), [(100, 2), (900, 2), (900, 12)])  # LAPACK, a factorisation, and Lanczos
def test_the_embedding_holds_the_laplacians_lowest_eigenvectors(n, d, rng):
    X = rng.random((n, d)) + 9 * (np.arange(n) % 3 == 0)[:, None]
    W = kneighbors_graph(X, 10)
    laplacian, roots = csgraph.laplacian((W + W.T).toarray(), normed=True, return_diag=True)
    embedding, pieces = spectral_embedding(W + W.T, 5)
    vectors = embedding * roots[:, None]
    assert pieces.max() == 1
    assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-8)
    assert_allclose(laplacian @ vectors, vectors * np.linalg.eigvalsh(laplacian)[:5], atol=1e-6)


@pytest.mark.parametrize("assign", ["kmeans", "cluster_qr", "discretize"])
@pytest.mark.parametrize("params", [{"affinity": "nearest_neighbors"}, {"gamma": 0.5}])
def test_it_finds_scikit_learns_clusters(params, assign):
    X, _ = datasets.make_blobs(400, centers=[[0, 0], [4, 0], [0, 4]], random_state=0)
    params = params | {"n_clusters": 3, "assign_labels": assign, "random_state": 0}
    ours, peer = SpectralClustering(**params).fit(X), cluster.SpectralClustering(**params).fit(X)
    assert abs(ours.affinity_matrix_ - peer.affinity_matrix_).max() < 1e-12
    assert adjusted_rand_score(ours.labels_, peer.labels_) > 0.98


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_default_separates_moons_in_any_unit(unit):
    X, y = datasets.make_moons(3000, noise=0.08, random_state=0)
    assert adjusted_rand_score(SpectralClustering(2, random_state=0).fit_predict(X * unit), y) > 0.99


def test_given_distances_equal_the_rows():
    X, _ = datasets.make_moons(200, noise=0.1, random_state=0)
    expected = SpectralClustering(2, affinity="nearest_neighbors").fit(X).affinity_matrix_.toarray()
    for given in (cdist(X, X), kneighbors_graph(X, 15, mode="distance", include_self=True)):
        model = SpectralClustering(2, affinity="precomputed_nearest_neighbors").fit(given)
        assert_allclose(model.affinity_matrix_.toarray(), expected)


def test_a_shattered_graph_and_a_huge_dense_one_are_named():
    with pytest.warns(UserWarning, match="5 separate pieces"):
        SpectralClustering(2, n_neighbors=3, affinity="nearest_neighbors").fit(
            (np.arange(15) // 3 * 100 + np.arange(15))[:, None]
        )
    with pytest.raises(MemoryError, match="nearest_neighbors"):
        SpectralClustering(affinity="rbf").fit(np.zeros((10**6, 1)))


def test_the_default_takes_rounded_rows_and_joins_near_pieces():
    X, y = datasets.make_blobs(3000, centers=[[0, 0], [15, 0], [100, 0], [115, 0]], random_state=0)
    assert adjusted_rand_score(SpectralClustering(4, random_state=0).fit_predict(X.round()), y) == 1
    assert adjusted_rand_score(SpectralClustering(2).fit_predict(X), y // 2) == 1


@pytest.mark.parametrize(("sizes", "d"), [([4] * 3, 2), ([300, 300, 6], 2), ([1000] * 3, 1), ([5000] * 3, 1)])
def test_the_default_finds_distant_groups_of_any_size(sizes, d, rng):
    y = np.repeat([0, 1, 2], sizes)
    X = rng.normal(8 * y[:, None], 1, (len(y), d))
    assert adjusted_rand_score(SpectralClustering(3, n_init=2, random_state=0).fit_predict(X), y) > 0.99


def test_the_default_graph_of_tied_rows_ignores_their_storage_and_order(rng):
    X = datasets.make_blobs(600, centers=[[0, 0], [8, 0], [0, 8]], cluster_std=1.5, random_state=0)[0].round()
    model, order = SpectralClustering(3, random_state=0), rng.permutation(600)
    labels, W = model.fit_predict(X), model.affinity_matrix_
    assert_array_equal(model.fit_predict(csr_array(X)), labels)
    assert_allclose(model.affinity_matrix_.toarray(), W.toarray())
    assert_allclose(np.sort(model.fit(X[order]).affinity_matrix_.data), np.sort(W.data))


def test_too_few_distinct_rows_are_a_cluster_each():
    with pytest.warns(UserWarning, match="only 2 distinct rows"):
        assert_array_equal(SpectralClustering(3).fit_predict([[0], [5]] * 20), [0, 1] * 20)


def test_float32_rows_keep_their_weak_edges():
    model = SpectralClustering(2, gamma=1).fit(np.float32([[0], [1], [12], [13]]))
    assert_allclose(model.affinity_matrix_[1, 2], np.exp(-121))


@pytest.mark.filterwarnings("ignore:Graph is not fully connected", "ignore:Number of distinct clusters")
@pytest.mark.filterwarnings("ignore:Exited", "ignore:ARPACK has failed")  # the peer's fallback to LOBPCG
def test_the_default_is_no_worse_than_scikit_learns_on_real_tables():
    def score(kind, X, y):
        return adjusted_rand_score(kind(y.max() + 1, n_init=3, random_state=0).fit_predict(X), y)

    gains = [score(SpectralClustering, *table) - score(cluster.SpectralClustering, *table) for table in small_tables()]
    assert min(gains) > -0.05  # three of the wines
    assert np.mean(gains) > 0.1


def test_sparse_factors_are_freed_on_the_thread_that_made_them(monkeypatch, rng):
    """SuperLU leaks them otherwise."""
    splu, threads = scipy.sparse.linalg.splu, []

    class Watched:
        def __init__(self, *args, **options):
            self.factor = splu(*args, **options)
            threads.append(threading.current_thread())

        def solve(self, vector):
            return self.factor.solve(vector)

        def __del__(self):
            threads.append(threading.current_thread())

    monkeypatch.setattr(scipy.sparse.linalg, "splu", Watched)
    SpectralClustering(3, n_init=1, random_state=0).fit(rng.random((6000, 2)))
    made, freed = threads
    assert made is freed is not threading.main_thread()


@pytest.mark.parametrize("affinity", ["laplacian", "chi2"])
def test_kernels_of_other_distances(affinity, rng):
    groups = np.arange(60) % 2
    X = (rng.random((60, 5)) + 3 * np.eye(2, 5)[groups] - 0.3).clip(0)
    model = SpectralClustering(2, affinity=affinity, gamma=0.5, random_state=0).fit(X)
    np.testing.assert_allclose(model.affinity_matrix_, pairwise_kernels(X, metric=affinity, gamma=0.5))
    assert len(set(zip(model.labels_, groups, strict=True))) == 2
