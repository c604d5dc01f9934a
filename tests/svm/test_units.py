"""Neither the size of the decision function nor the precision of a query decides the answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm as peer
from sklearn.metrics.pairwise import rbf_kernel

from fastml import SVC, SVR, OneClassSVM


@pytest.mark.parametrize("params", [{"nu": 1e-6}, {"nu": 0.005, "gamma": 30}, {"nu": 0.1, "gamma": 1e-4}], ids=str)
@pytest.mark.parametrize("precomputed", [False, True])
def test_a_faint_one_class_machine_finds_libsvms_border(params, precomputed, rng):
    X, queries = rng.random((200, 3)), rng.uniform(-0.2, 1.2, (1000, 3))
    expected = peer.OneClassSVM(tol=1e-12, **params).fit(X).predict(queries)
    if precomputed:
        X, queries = (rbf_kernel(rows, X, gamma=params.get("gamma", 1 / (3 * X.var()))) for rows in (X, queries))
    model = OneClassSVM(kernel="precomputed" if precomputed else "rbf", **params).fit(X)
    assert (model.predict(queries) == expected).mean() > 0.99


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_small_c_still_ranks_the_rows(kind, rng):
    y = rng.random(300) < 0.1
    X = rng.normal(size=(300, 3)) + y[:, None]
    ours, theirs = kind(C=1e-6).fit(X, y), getattr(peer, kind.__name__)(C=1e-6, tol=1e-12).fit(X, y)
    method = "decision_function" if kind is SVC else "predict"
    assert np.corrcoef(getattr(ours, method)(X), getattr(theirs, method)(X))[0, 1] > 0.99


@pytest.mark.parametrize("unit", [1e-7, 1e-25])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiny_features_with_a_c_to_match_pose_the_same_problem(unit, dtype, rng):
    X = rng.normal(size=(100, 3))
    y, small = X[:, 0] + rng.normal(size=100), (unit * X).astype(dtype)
    model = SVR(kernel="linear", C=unit**-2, max_iter=20_000).fit(small, y)
    assert_allclose(model.predict(small), peer.SVR(kernel="linear").fit(X, y).predict(X), atol=0.01)


@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
def test_a_float32_query_does_not_round_the_support_vectors(kind, rng):
    X = 1e7 + rng.normal(size=(100, 2))
    model, queries = kind(gamma=1).fit(X, X[:, 0] > 1e7), X.astype(np.float32)
    answer = getattr(model, "decision_function", model.predict)
    assert_allclose(answer(queries), answer(queries.astype(float)), atol=1e-9)
