import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition

from fastml.decomposition import TruncatedSVD


def counts(rng, n, d):
    words = (d ** rng.random((n, 20))).astype(int) - 1
    return sparse.csr_array((np.ones(words.size), (np.arange(n).repeat(20), words.ravel())), (n, d))


@pytest.mark.parametrize("store", [lambda X: X.toarray(), sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200), (700, 800)])
def test_the_exact_route(shape, store, rng):
    X = store(counts(rng, *shape))
    found, expected = (kind(4, algorithm="arpack") for kind in (TruncatedSVD, decomposition.TruncatedSVD))
    assert_allclose(found.fit_transform(X), expected.fit_transform(X), atol=1e-6)
    for name in ("components_", "singular_values_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)
    assert_allclose(*(model.inverse_transform(model.transform(X)) for model in (found, expected)), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(600, 300), (300, 900)])
@pytest.mark.parametrize("n_iter", [2, 5])
def test_the_randomised_route_misses_less_than_the_peer(shape, dtype, n_iter, rng):
    X = counts(rng, *shape).astype(dtype)
    found, peer = (
        kind(25, n_iter=n_iter, random_state=0).fit(X) for kind in (TruncatedSVD, decomposition.TruncatedSVD)
    )
    assert found.components_.dtype == found.transform(X).dtype == dtype
    assert_allclose(found.components_ @ found.components_.T, np.eye(25), atol=1e-5)
    assert np.linalg.norm(X @ found.components_.T) > np.linalg.norm(X @ peer.components_.T)


@pytest.mark.parametrize("unit", [0, 1e-100, 1, 1e100])
@pytest.mark.parametrize("shape", [(120, 60), (60, 120)])
def test_low_rank_and_graded_values(shape, unit, rng):
    values = unit * np.array([1, 1e-3, 1e-6, 0])
    left, right = (np.linalg.qr(rng.normal(size=(side, 4)))[0] for side in shape)
    model = TruncatedSVD(4, random_state=0).fit(sparse.csr_array(left * values @ right.T))
    assert_allclose(model.singular_values_, values, rtol=1e-6, atol=1e-13 * unit)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-9)


def test_too_many_components(rng):
    X = rng.normal(size=(3, 6))
    model = TruncatedSVD(5)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X)
    with pytest.raises(ValueError, match="at most n_features"):
        model.fit(X.T)
