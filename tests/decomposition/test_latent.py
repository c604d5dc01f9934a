"""FastICA and factor analysis."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import datasets, decomposition
from sklearn.exceptions import ConvergenceWarning

from fastml import PCA, FactorAnalysis, FastICA, KernelPCA


def signals(rng, n=4000):
    sources = np.column_stack([rng.uniform(-1, 1, n), rng.laplace(size=n), np.sign(np.sin(np.arange(n) / 7))])
    return sources, sources @ rng.normal(size=(3, 3))


def worst_match(sources, found):
    return abs(np.corrcoef(sources.T, found.T)[: sources.shape[1], sources.shape[1] :]).max(axis=1).min()


def cube(x):
    return x**3, (3 * x**2).mean(axis=-1)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube", cube])
@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance"])
def test_ica_reaches_scikit_learns_fixed_point(whiten, fun, algorithm, rng):
    sources, X = signals(rng)
    params = {"algorithm": algorithm, "fun": fun, "whiten": whiten, "random_state": 0, "tol": 1e-12}
    ours, peer = FastICA(**params).fit(X), decomposition.FastICA(**params).fit(X)
    assert worst_match(sources, ours.transform(X)) > 0.99
    assert_allclose(abs(ours.components_ @ peer.mixing_).max(axis=1), 1, atol=1e-3)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ica_ignores_units_and_constant_or_redundant_channels(dtype, rng):
    sources, X = signals(rng)
    X = np.column_stack([X * [1e-9, 1, 1e9] + [0, 100, 0], np.ones(len(X)), 2 * X[:, 0]]).astype(dtype)
    found = FastICA(random_state=0).fit_transform(X)
    assert_allclose(np.cov(found.T, bias=True), np.eye(3), atol=1e-4)
    assert worst_match(sources, found) > 0.99
    with pytest.warns(UserWarning, match="only 3 independent directions"):
        FastICA(4, random_state=0).fit(X)


def test_ica_says_why_it_may_not_converge(rng):
    with pytest.warns(ConvergenceWarning, match="nearly Gaussian"):
        FastICA(max_iter=2, random_state=0).fit(rng.normal(size=(200, 5)))


def factors(rng, n=500, d=9, k=2):
    return rng.normal(size=(n, k)) @ rng.normal(size=(k, d)) + rng.normal(size=(n, d)) * rng.uniform(0.5, 1.5, d)


@pytest.mark.parametrize(("n", "d"), [(500, 9), (30, 60)])
def test_factors_reach_scikit_learns_optimum(n, d, rng):
    X = factors(rng, n, d)
    ours = FactorAnalysis(2, tol=1e-10).fit(X)
    peer = decomposition.FactorAnalysis(2, tol=1e-11, svd_method="lapack", max_iter=10**4).fit(X)
    assert_allclose(ours.get_covariance(), peer.get_covariance(), atol=1e-4)
    assert_allclose(abs(ours.transform(X)), abs(peer.transform(X)), atol=1e-4)
    densities = stats.multivariate_normal.logpdf(X, X.mean(axis=0), ours.get_covariance())
    assert_allclose(ours.score_samples(X), densities)
    assert_allclose(ours.loglike_[-1], densities.sum())
    assert_allclose(ours.get_precision() @ ours.get_covariance(), np.eye(d), atol=1e-10)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(4, 12), st.integers(1, 4), st.integers(0, 999))
def test_factor_iterations_never_lower_the_likelihood(d, k, seed):
    assert np.diff(FactorAnalysis(k).fit(factors(np.random.default_rng(seed), 200, d)).loglike_).min() > -1e-6


def test_factors_follow_units_and_ignore_a_constant_column(rng):
    X, units = factors(rng), np.geomspace(1e-9, 1e9, 9)
    changed = np.column_stack([X * units + 1.7e9 * (np.arange(9) == 5), np.full(500, 3)])
    assert_allclose(FactorAnalysis(2).fit_transform(changed), FactorAnalysis(2).fit_transform(X), atol=1e-5)


@pytest.mark.parametrize("rotation", ["varimax", "quartimax"])
def test_a_rotation_finds_simple_structure_and_keeps_the_model(rotation, rng):
    loadings = np.kron(np.eye(3), np.ones(4))
    X = rng.normal(size=(20_000, 3)) @ loadings + rng.normal(size=(20_000, 12))
    model = FactorAnalysis(3, rotation=rotation).fit(X)
    assert_allclose(model.components_[np.argsort(model.components_.argmax(axis=1))], loadings, atol=0.05)
    assert_allclose(model.score(X), FactorAnalysis(3).fit(X).score(X))


@pytest.mark.parametrize(
    ("table", "count"), [("breast_cancer", 6), ("breast_cancer", 10), ("wine", 4), ("diabetes", 1)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_factors_of_real_tables_are_as_likely_as_scikit_learns(table, count):
    X = stats.zscore(getattr(datasets, f"load_{table}")().data)
    peer = decomposition.FactorAnalysis(count, svd_method="lapack", max_iter=100).fit(X)
    assert len(X) * (FactorAnalysis(count).fit(X).score(X) - peer.score(X)) > -1


def test_weights_that_add_up_to_one_do_not_stop_the_factors_early(rng):
    X = factors(rng)
    weighted = FactorAnalysis(2).fit(X, sample_weight=np.full(500, 1 / 500))
    assert_allclose(weighted.noise_variance_, FactorAnalysis(2).fit(X).noise_variance_)


@pytest.mark.parametrize("model", [PCA(2), FactorAnalysis(2), FastICA(2, random_state=0)], ids=repr)
@pytest.mark.parametrize("unit", [1, 1e6])
def test_wide_sparse_rows_give_the_dense_fit_and_stay_sparse(model, unit, rng):
    topics = np.arange(60) % 3
    words = sparse.random_array((3, 40_000), density=0.001, rng=rng, format="csr")[topics]
    noise = sparse.random_array(words.shape, density=0.0005, rng=rng)
    words.data *= rng.uniform(0.5, 1.5, words.nnz)
    X = sparse.hstack([words + noise, unit * (1e4 + rng.random((60, 1)))], "csr")
    tracemalloc.start()
    found = model.fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 60 * 40_000
    expected = model.fit_transform(X.toarray())
    assert_allclose(abs(found) / abs(expected).max(axis=0), abs(expected) / abs(expected).max(axis=0), atol=1e-5)


def test_wide_rows_are_whitened_as_in_scikit_learn(rng):
    X = rng.laplace(size=(40, 3)) @ rng.normal(size=(3, 90)) + rng.normal(size=(40, 90))
    ours, theirs = (model(3, random_state=0).fit(X) for model in (FastICA, decomposition.FastICA))
    assert_allclose(ours.whitening_, theirs.whitening_, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [None, 2, 5])
def test_a_linear_kernel_of_tall_rows_gives_what_its_matrix_gives(count, dtype, rng):
    X, queries = np.split(rng.integers(9, size=(60, 4)) @ np.eye(4, 5), [50])
    expected = KernelPCA(count, kernel="precomputed").fit(X @ X.T)
    found = KernelPCA(count).fit((X + 1000).astype(dtype))
    tolerance = 1e-3 if dtype == np.float32 else 1e-9
    assert_allclose(found.eigenvalues_, expected.eigenvalues_, rtol=tolerance)
    assert_allclose(found.transform(queries + 1000), expected.transform(queries @ X.T), atol=tolerance)


@pytest.mark.parametrize("rank", [2, 30])
def test_a_few_components_of_a_linear_kernel_are_orthonormal_whatever_the_rank(rank, rng):
    X = rng.normal(size=(80, rank)) * 0.1 ** np.arange(rank) @ rng.normal(size=(rank, 30)) + 100
    found = KernelPCA(6).fit(X)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:6] ** 2
    assert_allclose(found.eigenvalues_, expected, rtol=1e-6, atol=1e-18)
    assert_allclose(found.eigenvectors_.T @ found.eigenvectors_, np.eye(6), atol=1e-12)


def test_the_precision_of_factors_inverts_their_covariance():
    model = FactorAnalysis(2).fit(datasets.load_iris().data)
    assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(4), atol=1e-6)
