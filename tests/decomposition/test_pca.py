import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition

from fastml import PCA, KernelPCA


def decaying(rng, n, d):
    rank = min(n, d, 40)
    return (
        rng.normal(size=(n, rank)) * 0.8 ** np.arange(rank) @ rng.normal(size=(rank, d)) + rng.normal(size=(n, d)) / 9
    )


def assert_svd(model, X, tolerance):
    _, lengths, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    k = model.n_components_
    assert_allclose(model.singular_values_, lengths[:k], rtol=tolerance)
    assert_allclose(model.explained_variance_ratio_, lengths[:k] ** 2 / (lengths**2).sum(), rtol=2 * tolerance)
    assert_allclose(abs(model.components_ @ axes[:k].T), np.eye(k), atol=100 * tolerance)


@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [(np.float64, 1.7e9, 1e-8), (np.float32, 1e4, 1e-5)])
@pytest.mark.parametrize(("n", "d", "k"), [(9000, 70, 8), (200, 30, 30), (40, 300, 5), (900, 900, 3), (700, 3000, 2)])
def test_every_dense_route_gives_the_svd_beside_an_offset(n, d, k, dtype, offset, tolerance, rng):
    X = (decaying(rng, n, d) + offset).astype(dtype)
    model = PCA(k).fit(X)
    assert_svd(model, X.astype(float) - offset, tolerance)
    assert model.components_.dtype == model.transform(X).dtype == dtype
    assert_allclose(
        model.transform(X).var(axis=0, ddof=1, dtype=float), model.explained_variance_, rtol=100 * tolerance
    )


@pytest.mark.parametrize(("n", "d"), [(500, 40), (40, 500), (900, 800), (800, 900)])
def test_every_sparse_route_gives_the_svd(n, d, rng):
    X = decaying(rng, n, d) * (rng.random((n, d)) < 0.05)
    X[:, 0] = 1e6 + rng.normal(size=n)
    weights = rng.integers(3, size=n)
    model = PCA(3).fit(sparse.csr_array(X), sample_weight=weights)
    assert_svd(model, X.repeat(weights, axis=0), 1e-8)
    assert_allclose(model.transform(sparse.csr_array(X)), model.transform(X), atol=1e-8)


@pytest.mark.parametrize("params", [{"n_components": 4}, {"n_components": 0.9}, {"n_components": "mle"}, {}])
def test_attributes_and_methods_are_scikit_learns(params, rng):
    X = decaying(rng, 300, 6) @ rng.normal(size=(6, 12)) + rng.normal(size=(300, 12))
    ours, peer = PCA(**params).fit(X), decomposition.PCA(**params).fit(X)
    for name in ["components_", "explained_variance_", "singular_values_", "noise_variance_", "n_components_", "mean_"]:
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-9)
    assert_allclose(ours.inverse_transform(ours.transform(X)), peer.inverse_transform(peer.transform(X)), atol=1e-9)
    assert_allclose(ours.score_samples(X), peer.score_samples(X))
    assert_allclose(ours.get_covariance(), peer.get_covariance())
    assert_allclose(ours.get_precision(), peer.get_precision())


@pytest.mark.parametrize("d", [4, 2000])
def test_it_whitens_directions_of_very_different_size(d, rng):
    X = rng.normal(size=(300, 4)) * [1e5, 1, 1e-2, 1e-4] @ np.linalg.qr(rng.normal(size=(d, 4)))[0].T
    model = PCA(4, whiten=True).fit(X)
    assert_allclose(np.cov(model.transform(X).T), np.eye(4), atol=1e-5)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-8)


@pytest.mark.parametrize("n", [4, 60])
def test_a_direction_without_variance_whitens_to_zero(n, rng):
    X = rng.normal(size=(n, 3)) @ rng.normal(size=(3, 5)) + 7
    model = PCA(whiten=True).fit(X)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), [1, 1, 1, 0, 0][: min(n, 5)], atol=1e-9)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(n, 5)), atol=1e-12)
    assert not PCA().fit_transform(np.ones((n, 5))).any()


@pytest.mark.parametrize("count", [2, 0.8, None])
def test_a_stream_equals_one_fit(count, rng):
    X, weights, model = decaying(rng, 300, 8) + 1e6, rng.random(300), PCA(count)
    for rows in np.array_split(np.arange(300), [1, 4, 100]):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    whole = PCA(count).fit(X, sample_weight=weights)
    for name in ["components_", "explained_variance_", "explained_variance_ratio_", "mean_", "noise_variance_"]:
        assert_allclose(getattr(model, name), getattr(whole, name), atol=1e-8)


def test_weights_that_add_up_to_one_give_the_usual_variances(rng):
    X = decaying(rng, 50, 3)
    assert_allclose(PCA().fit(X, sample_weight=1 / 50).explained_variance_, np.linalg.eigvalsh(np.cov(X.T))[::-1])


@pytest.mark.parametrize("n", [80, 700])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "cosine"])
def test_kernel_pca_is_scikit_learns(kernel, n, rng):
    X, new = rng.normal(size=(n, 4)) * [1, 0.8, 0.6, 0.4], rng.normal(size=(9, 4))
    params = {"n_components": 3, "kernel": kernel, "fit_inverse_transform": True, "eigen_solver": "dense"}
    ours, peer = KernelPCA(**params), decomposition.KernelPCA(**params)
    assert_allclose(ours.fit_transform(X), peer.fit_transform(X), atol=1e-6)
    assert_allclose(ours.transform(new), peer.transform(new), atol=1e-6)
    if kernel != "sigmoid":  # whose matrix is not positive definite
        assert_allclose(ours.inverse_transform(new[:, :3]), peer.inverse_transform(new[:, :3]), atol=1e-5)


def test_a_linear_kernel_is_pca_however_it_is_given(rng):
    X = decaying(rng, 30, 3)
    expected = abs(PCA().fit_transform(X))
    for kernel, rows in [("linear", X + 1.7e9), ("precomputed", X @ X.T), (np.dot, X), ("linear", sparse.csr_array(X))]:
        assert_allclose(abs(KernelPCA(kernel=kernel).fit(rows).transform(rows)), expected, atol=1e-5)


def test_float32_kernel_pca_keeps_small_components(rng):
    X = (rng.normal(size=(700, 4)) * [1e3, 10, 1, 0.1]).astype(np.float32)
    assert_allclose(KernelPCA(4).fit(X).eigenvalues_, PCA().fit(X.astype(float)).singular_values_ ** 2, rtol=1e-4)


@pytest.mark.parametrize(("first", "unit"), [(100, 1), (100, 1e6), (5, 1)])
def test_rows_added_after_fit_count_with_all_the_earlier_variance(first, unit, rng):
    X = rng.normal(size=(200, 6)) * [3, 2.5, 2, 1.9, 1.8, 1]
    X[100:] = X[100:, ::-1]
    X[:, 0] *= unit
    assert_svd(PCA(2).fit(X[:first]).partial_fit(X[first:]), X, 1e-8)


def test_rows_are_not_added_to_a_fit_that_kept_too_little(rng):
    X = rng.normal(size=(20, 300))
    with pytest.raises(ValueError, match="partial_fit from the first batch"):
        PCA(2).fit(X[:10]).partial_fit(X[10:])
    assert_allclose(PCA().fit(X[:10]).partial_fit(X[10:]).singular_values_, PCA().fit(X).singular_values_, atol=1e-9)


def test_a_float32_model_keeps_its_mean_beside_an_offset(rng):
    steps = rng.integers(9, size=(200, 3)).astype(float)
    X, exact = 1e7 + steps, PCA().fit(steps)
    model = PCA().fit(X.astype(np.float32))
    assert_allclose(model.score_samples(X), exact.score_samples(steps), atol=1e-4)
    assert_allclose(model.inverse_transform(model.transform(X)) - 1e7, steps, atol=1e-4)


@pytest.mark.parametrize("model", [PCA(2), KernelPCA(2), KernelPCA(2, kernel="rbf")], ids=repr)
def test_float32_rows_do_not_round_a_float64_model(model, rng):
    X = rng.normal(size=(50, 3)).astype(np.float32)
    model.fit(X.astype(float))
    assert_allclose(model.transform(X), model.transform(X.astype(float)), atol=1e-12)


@pytest.mark.parametrize("model", [PCA(2), KernelPCA(2), KernelPCA(2, kernel="rbf")], ids=repr)
@pytest.mark.parametrize("shape", [(50, 3), (5, 30)])
def test_variances_that_float32_cannot_hold_are_refused(model, shape, rng):
    with pytest.raises(ValueError, match=r"(?i)scale"):
        model.fit((1e-25 * rng.normal(size=shape)).astype(np.float32))


def test_kernel_pca_refuses_components_of_negative_variance(rng):
    axes = np.linalg.qr(np.column_stack([np.ones(6), rng.normal(size=(6, 5))]))[0][:, 1:]
    K = axes * [5, 3, -1, -2, -4] @ axes.T
    assert_allclose(KernelPCA(2, kernel="precomputed").fit(K).eigenvalues_, [5, 3])
    for count in (4, None):
        with pytest.raises(ValueError, match=r"not positive semi-definite.*its 2 positive"):
            KernelPCA(count, kernel="precomputed").fit(K)


@pytest.mark.parametrize("count", [5, 7, None])
def test_constant_columns_are_the_last_components_with_no_variance_at_all(count, rng):
    X = rng.normal(size=(60, 8))
    X[:, [1, 4, 5]] = 0.3
    model = PCA(count).fit(X)
    lengths = np.linalg.svd(X[:, [0, 2, 3, 6, 7]] - X[:, [0, 2, 3, 6, 7]].mean(axis=0), compute_uv=False)
    assert_allclose(model.singular_values_, np.pad(lengths, (0, model.n_components_ - 5)))
    assert_allclose(model.components_ @ model.components_.T, np.eye(model.n_components_), atol=1e-14)
    assert_allclose(model.inverse_transform(model.transform(X)), X)
