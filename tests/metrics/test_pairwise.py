import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as peer

from fastml.metrics import pairwise


@pytest.mark.parametrize("left", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("right", [np.asarray, sparse.csr_array, lambda Y: None])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in pairwise.__all__),
        ("rbf_kernel", {"gamma": 0}),
        ("polynomial_kernel", {"degree": 2.5, "gamma": 0.2, "coef0": 3}),
        ("sigmoid_kernel", {"gamma": 3, "coef0": -4}),
        ("euclidean_distances", {"squared": True}),
    ],
)
def test_agrees_with_scikit_learn(name, params, left, right, rng):
    X, Y = left(rng.random((70, 9))), right(rng.random((135, 9)))
    assert_allclose(getattr(pairwise, name)(X, Y, **params), getattr(peer, name)(X, Y, **params), atol=1e-12)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset", "rtol"), [(np.float32, 1e4, 2e-5), (np.float64, 1.7e9, 1e-12)])
def test_near_rows_in_two_distant_groups(dtype, offset, rtol, storage, rng):
    X = (rng.normal(size=(200, 3)) + offset * rng.choice([-1, 1], (200, 1))).astype(dtype)
    exact = cdist(X, X)
    assert_allclose(pairwise.euclidean_distances(storage(X)), exact, rtol=rtol)
    assert_allclose(pairwise.rbf_kernel(storage(X), gamma=0.1), np.exp(-0.1 * exact**2), rtol=rtol)


@pytest.mark.parametrize("name", pairwise.__all__)
def test_a_matrix_against_itself_is_exactly_symmetric(name, rng):
    K = getattr(pairwise, name)(rng.normal(size=(333, 150)).astype(np.float32))
    assert_array_equal(K, K.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_over_its_whole_range(dtype):
    x = np.append(np.arange(0, 30, 1 / 64), 1e10)[:, None]
    found, info = pairwise.rbf_kernel(x.astype(dtype), np.zeros((1, 1), dtype), gamma=1), np.finfo(dtype)
    assert (abs(found - np.exp(-(x**2))) <= 2 * info.eps * (1 + x**2) * np.exp(-(x**2)) + 2 * info.tiny).all()


def test_sparse_output_and_mismatched_widths(rng):
    X = sparse.random_array((20, 9), density=0.2, rng=rng)
    assert_allclose(pairwise.linear_kernel(X, dense_output=False).toarray(), (X @ X.T).toarray())
    with pytest.raises(ValueError, match="X has 9 columns but Y has 2"):
        pairwise.rbf_kernel(X, [[1, 2]])
