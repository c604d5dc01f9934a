import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm

from fastml.decomposition import PCA, FactorAnalysis, FastICA, KernelPCA


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize(
    "model", [PCA(0), PCA(0, whiten=True), FactorAnalysis(0), FactorAnalysis(0, rotation="varimax")]
)
def test_no_components_leave_only_noise(model, n, store, rng):
    X = rng.normal(size=(n, 4)) * [1, 2, 3, 4] + 5
    variances = np.full(4, X.var(axis=0, ddof=1).sum() / min(n, 4)) if isinstance(model, PCA) else X.var(axis=0)
    assert model.fit_transform(store(X)).shape == (n, 0)
    assert_allclose(model.score_samples(X), norm.logpdf(X, X.mean(axis=0), np.sqrt(variances)).sum(axis=1))
    assert_allclose(model.get_covariance(), np.diag(variances))
    assert_allclose(model.get_precision(), np.diag(1 / variances))


def test_no_components_restore_the_mean(rng):
    X = rng.normal(size=(40, 4))
    model = PCA(0).fit(X[:20]).partial_fit(X[20:])
    assert_allclose(model.inverse_transform(model.transform(X[:1])), [X.mean(axis=0)])


def test_ica_without_whitening_keeps_every_column(rng):
    X = rng.uniform(-(3**0.5), 3**0.5, (500, 3))
    with pytest.warns(UserWarning, match="no effect"):
        model = FastICA(2, whiten=False, random_state=0).fit(X)
    assert_array_equal(model.components_, FastICA(whiten=False, random_state=0).fit(X).components_)
    assert_allclose(model.inverse_transform(model.transform(X, copy=False), copy=False), X)


def test_centring_takes_out_what_is_added_to_a_given_kernels_rows(rng):
    X = rng.normal(size=(12, 3))
    plain, shifted = (KernelPCA(2, kernel="precomputed").fit(X @ X.T + add) for add in (0, rng.random((12, 1))))
    assert_allclose(shifted.eigenvalues_, plain.eigenvalues_)
    assert_allclose(shifted.eigenvectors_, plain.eigenvectors_, atol=1e-12)
