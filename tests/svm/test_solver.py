"""The optimum, judged from the public attributes by an exact kernel matrix."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm as peer
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml import SVC, SVR, OneClassSVM


def noisy(rng, n, d):
    X = rng.normal(size=(n, d))
    return X, X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("d", "params"),
    [
        (3, {"C": 0.1}),
        (3, {"C": 1000}),
        (10, {"C": 30}),
        (10, {"C": 30, "shrinking": False}),
        (10, {"tol": 1e-9}),
        (70, {"C": 10}),
        (70, {"C": 10, "cache_size": 0.5}),
        (70, {"C": 10, "cache_size": 0.01}),
    ],
    ids=str,
)
def test_the_true_kkt_gap_is_within_tol_and_the_duality_gap_is_right(d, params, dtype, rng):
    X, target = noisy(rng, 1500, d)
    X, y = X.astype(dtype), np.sign(target)
    model = SVC(gamma=1 / d, **params).fit(X, y)
    beta = np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    fitted = np.exp(-cdist(X, X, "sqeuclidean") / d) @ beta
    can_rise, can_fall = beta < np.maximum(0, model.C * y), beta > np.minimum(0, model.C * y)
    assert (fitted - y)[can_fall].max() - (fitted - y)[can_rise].min() <= model.tol
    assert abs(beta.sum()) < 1e-9 * model.C
    primal = beta @ fitted / 2 + model.C * np.maximum(0, 1 - y * (fitted + model.intercept_)).sum()
    assert_allclose(model.duality_gap_, primal - (y @ beta - beta @ fitted / 2), rtol=0.05, atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_many_rows_among_which_a_few_lie_far_out(storage, rng):
    X = rng.normal(size=(9000, 3))
    y = np.sign(X[:, 0] + 0.2 * rng.normal(size=len(X)))
    X[::1000] *= 30  # one factor of their RBF values would overflow
    model = SVC(gamma=0.3).fit(storage(X), y)
    beta = np.zeros(len(y))
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    slopes = np.exp(-0.3 * cdist(X, X[model.support_], "sqeuclidean")) @ beta[model.support_] - y
    assert slopes[beta > np.minimum(0, y)].max() - slopes[beta < np.maximum(0, y)].min() <= model.tol


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_agrees_with_libsvm(name, kernel, storage, rng):
    X, y = noisy(rng, 400, 4)
    X, y, weights = X + 0.5, y > 0 if name == "SVC" else y, rng.uniform(0.5, 2, 400)
    params = {"kernel": kernel, "gamma": 0.02 if kernel == "sigmoid" else 0.3, "coef0": 0.1, "tol": 1e-7}
    model, expected = getattr(fastml, name)(**params), getattr(peer, name)(**params).fit(X, y, weights)
    method = "predict" if name == "SVR" else "decision_function"
    assert_allclose(getattr(model.fit(storage(X), y, weights), method)(X), getattr(expected, method)(X), atol=1e-3)


def test_two_points_have_a_closed_form():
    model = SVC(kernel="linear", C=100).fit([[1, 1], [3, 1]], [0, 1])
    assert_allclose([*model.coef_[0], *model.intercept_, *model.dual_coef_[0]], [1, 0, -2, -0.5, 0.5], atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1.7e9)])
def test_an_offset_changes_nothing(kernel, dtype, offset, rng):
    X, y = noisy(rng, 300, 2)
    X, model = np.round(X * 64) / 64, SVC(kernel=kernel, gamma=0.5, tol=1e-5)
    shifted = (X + offset).astype(dtype)
    expected = model.fit(X, y > X[:, 0]).decision_function(X)
    assert_allclose(model.fit(shifted, y > X[:, 0]).decision_function(shifted), expected, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e13])
def test_regression_in_any_unit_of_the_target(unit, rng):
    X, y = noisy(rng, 300, 3)
    found = SVR(C=unit, epsilon=0.1 * unit).fit(X, (y + 1e4) * unit).predict(X) / unit - 1e4
    assert_allclose(found, peer.SVR(tol=1e-6).fit(X, y).predict(X), atol=3e-3)


def test_a_tube_that_holds_every_row_needs_no_support_vector():
    model = SVR(epsilon=5).fit([[0], [1], [2]], [1, 2, 4])
    assert (len(model.support_), model.predict([[7]]).item()) == (0, 2.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nu", [0.02, 0.3])
def test_nu_bounds_the_outliers_and_the_support_vectors(nu, dtype, rng):
    X = rng.normal(size=(1000, 6)).astype(dtype)
    model = OneClassSVM(nu=nu).fit(X)
    assert (model.predict(X) == -1).mean() <= nu <= len(model.support_) / 1000


def test_unscaled_columns_stop_with_advice(rng):
    Z = rng.normal(size=(100, 2))
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        model = SVC(kernel="linear").fit(Z * [10, 2e4], Z.sum(axis=1) + rng.normal(size=100) > 0)
    assert model.fit_status_ == 1


def test_max_iter_counts_pair_updates(rng):
    with pytest.warns(ConvergenceWarning, match="after 7 pair updates"):
        assert SVR(max_iter=7).fit(*noisy(rng, 400, 3)).n_iter_ == 7


def test_a_kernel_that_overflows_is_an_error(rng):
    X, y = noisy(rng, 50, 2)
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="poly", degree=90, gamma=1e5).fit(X, y > 0)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_targets_that_alternate_with_the_rows(noise, rng):
    """The solver samples parts of so many rows, and must not take a part's optimum for that of the whole."""
    X = rng.normal(size=(6400, 2))
    y = np.resize([1.0, -1.0], len(X)) + noise * rng.normal(size=len(X))
    X[:, 0] += 4 * np.sign(y)
    model = SVR(epsilon=0.3).fit(X, y)
    errors = abs(model.predict(X) - y)
    assert np.delete(errors, model.support_).max() <= 0.3 + model.tol
    assert errors[model.support_].min() >= 0.3 - model.tol


def test_rows_cached_ahead_change_no_bit(rng):
    X, y = noisy(rng, 700, 64)
    roomy = SVC(C=10, shrinking=False).fit(X, y > 0)
    tight = SVC(C=10, shrinking=False, cache_size=0.1).fit(X, y > 0)  # too few slots to cache any row ahead
    assert_array_equal(roomy.dual_coef_, tight.dual_coef_)


def test_the_cache_keeps_to_its_size(rng):
    X, y = noisy(rng, 4000, 64)
    X, peaks = X.astype(np.float32), []
    for megabytes in (0.001, 6):
        tracemalloc.start()
        SVC(cache_size=megabytes).fit(X, y > 0)
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    assert 4 < peaks[1] - peaks[0] < 6.2
