import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster as peer
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from fastml import KMeans


def lloyd(X, centers, steps, weights=None, finish=np.asarray):
    for _ in range(steps):
        labels = cdist(X, centers).argmin(axis=1)
        members = (labels == np.arange(len(centers))[:, None]) * (1 if weights is None else weights)
        centers = finish(members @ X / members.sum(axis=1, keepdims=True))
    return centers


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "k"), [(1, 2), (3, 16), (20, 260), (100, 12), (50, 70)])
def test_bounds_never_change_a_step(d, k, storage, rng):
    X, weights = rng.normal(size=(3000, 3)) @ rng.normal(size=(3, d)), rng.uniform(0.1, 3, 3000)
    model = KMeans(k, init=X[:k], max_iter=15, tol=0).fit(storage(X), sample_weight=weights)
    expected = lloyd(X, X[:k], 15, weights)
    distances = cdist(X, expected)
    assert_allclose(model.cluster_centers_, expected, atol=1e-10)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_allclose(model.transform(X), distances, atol=1e-9)
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], weights @ distances.min(axis=1) ** 2)
    assert (np.diff(model.history_) <= 1e-9 * model.inertia_).all()
    assert_allclose(model.history_[-1], model.inertia_, rtol=0.01)


@pytest.mark.parametrize("params", [{}, {"n_init": 4}, {"init": "random"}], ids=str)
def test_a_seed_gives_scikit_learns_clusters(params):
    X, _ = make_blobs(2500, 5, centers=9, cluster_std=2.5, random_state=0)
    model, expected = KMeans(7, random_state=3, **params).fit(X), peer.KMeans(7, random_state=3, **params).fit(X)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert model.n_iter_ == expected.n_iter_


def test_weights_equal_repeated_rows_from_the_same_seed(rng):
    X, weights = rng.normal(size=(1500, 3)), rng.integers(4, size=1500)
    X[weights == 0] = 1e6
    model = KMeans(6, random_state=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, KMeans(6, random_state=0).fit(X.repeat(weights, axis=0)).cluster_centers_)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_near_sites_in_distant_cities_in_float32(storage, rng):
    sites, y = np.array([[40.7, -74], [40.71, -74], [35.7, 139.7], [35.71, 139.7]]), np.arange(400) % 4
    X = (sites[y] + rng.normal(0, 0.001, (400, 2))).astype(np.float32)
    assert adjusted_rand_score(KMeans(4, random_state=0).fit(storage(X)).labels_, y) == 1


def test_a_distant_group_does_not_stop_the_fit_early(rng):
    X = rng.random((4000, 2)) + 1e6 * (np.arange(4000) % 2)[:, None]
    assert KMeans(12, init=X[:12]).fit(X).inertia_ < 1.02 * KMeans(12, init=X[:12], tol=0).fit(X).inertia_


def test_a_huge_outlier_leaves_the_other_centres_exact(rng):
    X = np.append(rng.normal(size=200) + 20 * (np.arange(200) % 2), 1e18)[:, None]
    centers = np.sort(KMeans(3, init=[[0], [20], [-1000]]).fit(X).cluster_centers_.ravel())
    assert_allclose(centers, [X[:200:2].mean(), X[1:200:2].mean(), 1e18])


def test_an_empty_cluster_moves_to_the_worst_served_row():
    model = KMeans(3, init=[[0], [10], [1000]]).fit([[0], [1], [10], [11], [30]])
    assert_allclose(model.cluster_centers_.ravel(), [0.5, 10.5, 30])


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("rows", [60, 3000])
def test_too_few_distinct_rows(rows, init, rng):
    X = rng.normal(size=(3, 2))[rng.integers(3, size=rows)]
    with pytest.warns(ConvergenceWarning, match="Only 3 of n_clusters=5"):
        model = KMeans(5, init=init, random_state=0).fit(X)
    assert model.n_iter_ < 10
    assert_allclose(model.cluster_centers_[model.labels_], X)


def test_a_tie_goes_to_the_first_centre():
    model = KMeans(3, init=[[4], [0], [2]]).fit([[4], [0], [2]])
    assert model.predict([[1], [3]]).tolist() == [1, 0]


def test_running_out_of_steps_warns(rng):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KMeans(10, max_iter=2).fit(rng.normal(size=(500, 2)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_cosine_clusters_directions(storage, rng):
    X = rng.normal(size=(500, 6)) * rng.lognormal(0, 3, (500, 1))
    with_zero = storage(np.vstack([X, np.zeros(6)]))
    model = KMeans(5, init=X[:5], metric="cosine", max_iter=10, tol=0).fit(with_zero)
    expected = lloyd(normalize(X), normalize(X[:5]), 10, finish=normalize)
    distances = np.vstack([cdist(X, expected, "cosine"), np.ones(5)])
    assert_allclose(model.cluster_centers_, expected)
    assert_allclose(model.transform(with_zero), distances, atol=1e-12)
    assert_allclose([model.inertia_, -model.score(with_zero)], distances.min(axis=1).sum())
    assert_array_equal(model.predict(with_zero), model.labels_)


def test_the_history_keeps_its_digits_beside_a_distant_group(rng):
    model = KMeans(8, tol=0, random_state=0).fit(rng.normal(size=(2000, 2)) + 1e9 * (np.arange(2000) < 500)[:, None])
    assert_allclose(model.history_[-1], model.inertia_)


def test_a_seed_starts_as_a_new_generator_would_whatever_was_fitted_before(rng):
    X = rng.normal(size=(60, 3))
    for seed in (0, 1, 0):
        expected = KMeans(5, random_state=np.random.RandomState(seed)).fit(X).cluster_centers_
        assert (KMeans(5, random_state=seed).fit(X).cluster_centers_ == expected).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_sparse_entries_may_be_unsorted_and_repeated_at_predict(offset, dtype, rng):
    """Far from zero, float32 products tell no centres apart, so every row is a near tie."""
    X = (rng.normal(size=(200, 6)) + offset).astype(dtype)
    model = KMeans(5, random_state=0).fit(X)
    columns = rng.permuted(np.tile(np.arange(6), (200, 2)), axis=1)
    halves = np.take_along_axis(X, columns, axis=1) / 2
    shuffled = sparse.csr_array((halves.ravel(), columns.ravel(), 12 * np.arange(201)), X.shape)
    assert_array_equal(model.predict(shuffled), cdist(X, model.cluster_centers_).argmin(axis=1))


def test_steps_are_exact_when_a_far_centre_makes_the_compact_copy_too_coarse(rng):
    X = rng.normal(size=(640, 3))
    X[0] = 1e6
    model = KMeans(5, init=X[:5], max_iter=6, tol=0).fit(X)
    assert_allclose(model.cluster_centers_, lloyd(X, X[:5], 6), atol=1e-9)


@pytest.mark.parametrize(("d", "k"), [(11, 13), (30, 40)])
def test_steps_are_exact_from_the_first_to_those_that_move_few_rows(d, k, rng):
    """On the way, the compact copy hands over to bounds."""
    X = rng.normal(size=(2500, 2)) @ rng.normal(size=(2, d))
    model = KMeans(k, init=X[:k], tol=0).fit(X)
    assert model.n_iter_ > 20
    assert_allclose(model.cluster_centers_, lloyd(X, X[:k], model.n_iter_), atol=1e-10)


def test_fit_transform_takes_weights_by_position():
    distances = KMeans(1).fit_transform([[0.0], [4.0]], None, [3, 1])
    assert_allclose(distances, [[1], [3]])
