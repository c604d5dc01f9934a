import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_approximation as peer
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, rbf_kernel

from fastml import Nystroem

SETTINGS = [
    *({"kernel": name} for name in PAIRWISE_KERNEL_FUNCTIONS),
    {"kernel": "poly", "gamma": 0.5, "degree": 2, "coef0": 0},
    {"kernel_params": {"gamma": 2}},
    {"kernel": lambda x, y, scale: scale * np.minimum(x, y).sum(), "kernel_params": {"scale": 2}},
]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_seed_gives_scikit_learns_rows_and_features(settings, storage, rng):
    X = rng.random((40, 9)) * (rng.random((40, 9)) < 0.8)
    model = Nystroem(n_components=6, random_state=3, **settings).fit(storage(X))
    expected = peer.Nystroem(n_components=6, random_state=3, **settings).fit(X)
    assert_array_equal(model.component_indices_, expected.component_indices_)
    assert_allclose(model.transform(storage(X)), expected.transform(X), atol=1e-9)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-3), (np.float64, 1e-8)])
def test_repeated_rows_far_from_the_origin_give_the_kernel_over_many_blocks(dtype, atol, rng):
    distinct = rng.integers(4, size=(12, 2))
    rows = rng.integers(12, size=8000)
    Z = Nystroem(gamma=0.1, n_components=150, random_state=0).fit_transform((distinct[rows] + 1e6).astype(dtype))
    assert Z.dtype == dtype
    assert_allclose(Z @ Z[:9].T, rbf_kernel(distinct[rows], distinct[rows[:9]], gamma=0.1), atol=atol)


def test_a_precomputed_kernel_gives_the_features_of_the_named_one(rng):
    X = rng.normal(size=(30, 3))
    given = Nystroem("precomputed", n_components=5, random_state=0).fit(rbf_kernel(X[:20]))
    named = Nystroem(n_components=5, random_state=0).fit(X[:20])
    assert_allclose(given.transform(rbf_kernel(X[20:], X[:20])), named.transform(X[20:]), atol=1e-12)
    with pytest.raises(ValueError, match="Don't pass gamma"):
        Nystroem("precomputed", gamma=1, n_components=5).fit(rbf_kernel(X))


def test_all_the_rows_give_a_kernel_of_any_size_exactly(rng):
    X = 1e-9 * rng.normal(size=(4, 6))
    with pytest.warns(UserWarning, match="all are used"):
        Z = Nystroem("linear").fit_transform(X)
    assert_allclose(Z @ Z.T, X @ X.T)
