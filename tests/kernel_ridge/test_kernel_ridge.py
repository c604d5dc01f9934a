import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn import kernel_ridge as peer
from sklearn import model_selection
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, rbf_kernel

from fastml import GridSearchCV, KernelRidge
from fastml._solvers.lstsq.kernel_system import KernelSystem


def overlap(x, y, scale):
    return scale * np.minimum(x, y).sum()


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [*PAIRWISE_KERNEL_FUNCTIONS, overlap])
def test_every_kernel_agrees_with_scikit_learn(kernel, storage, rng):
    X = rng.random((50, 5)) * (rng.random((50, 5)) < 0.7)
    Y, weights = rng.normal(size=(40, 2)), rng.integers(4, size=40)
    settings = {"kernel": kernel, "gamma": 0.7, "degree": 2, "coef0": 0.5, "kernel_params": {"scale": 2}}
    model = KernelRidge(0.3, **settings).fit(storage(X[:40]), Y, weights)
    expected = peer.KernelRidge(0.3, **settings).fit(X[:40].repeat(weights, axis=0), Y.repeat(weights, axis=0))
    assert_allclose(model.predict(storage(X[40:])), expected.predict(X[40:]), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_each_target_may_have_its_own_alpha(kernel, rng):
    X, Y, weights = rng.normal(size=(30, 3)), rng.normal(size=(30, 3)), rng.uniform(0.5, 2, 30)
    X = rbf_kernel(X) if kernel == "precomputed" else X
    X.flags.writeable = False
    model, expected = (kind([1, 0.1, 1], kernel=kernel).fit(X, Y, weights) for kind in (KernelRidge, peer.KernelRidge))
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-10)
    assert_allclose(model.predict(X[:4]), expected.predict(X[:4]), atol=1e-10)


@pytest.mark.parametrize(
    ("alpha", "gamma", "factorised"), [(1, 0.01, []), (1e-3, 0.5, [np.float32]), (1e-11, 0.5, [float])]
)
def test_each_route_leaves_the_residual_of_a_float64_factorisation(alpha, gamma, factorised, rng, monkeypatch):
    X, y = rng.normal(size=(900, 4)), 1e30 * rng.normal(size=900)
    copies = []
    system = KernelSystem._system
    monkeypatch.setattr(KernelSystem, "_system", lambda *args: copies.append(args[-1]) or system(*args))
    dual = KernelRidge(alpha, kernel="rbf", gamma=gamma).fit(X, y).dual_coef_
    A = rbf_kernel(X, gamma=gamma) + alpha * np.eye(900)
    assert copies == factorised
    assert linalg.norm(A @ dual - y) < 1e-15 * linalg.norm(A) * linalg.norm(dual)


def test_a_singular_kernel_gives_least_squares_and_says_so(rng):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    with pytest.warns(linalg.LinAlgWarning, match="singular"):
        model = KernelRidge(0).fit(X, y)
    assert_allclose(model.predict(X), X @ linalg.lstsq(X, y)[0], atol=1e-10)


def test_a_tall_linear_fit_needs_no_kernel_matrix(rng):
    X = rng.normal(size=(300_000, 2))
    assert_allclose(KernelRidge(1e-9).fit(X, X @ [2, 3]).predict([[1, 1]]), 5)


def test_a_search_shares_each_kernel_matrix(rng, monkeypatch):
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    grid = {"alpha": [0.1, 1, 10], "gamma": [0.1, 1]}
    made = []
    monkeypatch.setattr(KernelSystem, "__init__", lambda self, K: made.append(vars(self).update(K=K.T)))
    found = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=2, refit=False).fit(X, y)
    expected = model_selection.GridSearchCV(peer.KernelRidge(kernel="rbf"), grid, cv=2).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert len(made) == 4


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"kernel": "precomputed"}, "square"), ({"alpha": [1, 2]}, "one for each"), ({"kernel": "chi2"}, "Negative")],
)
def test_bad_input_is_named(settings, cause, rng):
    with pytest.raises(ValueError, match=cause):
        KernelRidge(**settings).fit(rng.normal(size=(9, 2)), np.arange(9))


def test_long_rows_fill_the_kernel_matrix_from_its_half(rng):
    X, y = rng.normal(size=(600, 200)), rng.normal(size=600)
    model, expected = (kind(kernel="rbf").fit(X, y) for kind in (KernelRidge, peer.KernelRidge))
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-10)
