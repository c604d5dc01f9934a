"""Hard margins, sparse coefficients, and the problem that a script poses under the switch."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as peer
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import fastml
from fastml import SVC, SVR, GridSearchCV, switch


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_hard_margin_lies_midway_in_any_unit(unit):
    X = unit * np.array([[0, 0], [1, 0], [1.001, 0], [3, 1], [5, 0]])
    model = SVC(C=np.inf, kernel="linear", tol=1e-6).fit(X, [0, 0, 1, 1, 0], [1, 1e-20, 2, 1, 0])
    assert_allclose(model.decision_function(X[1:3]), [-1, 1], atol=1e-4)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_an_infinite_cost_agrees_with_libsvm(name, rng):
    X, y = rng.normal(size=(60, 4)), rng.integers(3, size=60)
    model, expected = (getattr(module, name)(C=np.inf, tol=1e-6).fit(X, y) for module in (fastml, peer))
    assert_allclose(model.dual_coef_, expected.dual_coef_, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize(("kernel", "x"), [("linear", [0, 1, 2, 3]), ("rbf", [0, 0, 2, 3])])
def test_an_infinite_cost_ends_with_a_warning_where_some_loss_must_remain(kind, kernel, x, monkeypatch):
    monkeypatch.setattr("fastml.svm._base.LEAST_UPDATE_LIMIT", 0)
    with pytest.warns(ConvergenceWarning, match="Give C a finite value"):
        model = kind(C=np.inf, kernel=kernel).fit(np.c_[x], [0, 1, 0, 1])
    assert model.fit_status_ == 1
    assert np.isfinite(model.predict(np.c_[x])).all()


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_a_sparse_fit_has_sparse_coefficients_under_the_switch(name, rng):
    X, y = sparse.random_array((40, 6), density=0.5, rng=rng).tocsr(), rng.integers(2, size=40)
    model, expected = (getattr(module, name)(kernel="linear", tol=1e-7).fit(X, y) for module in (switch, peer))
    assert type(model.coef_) is type(model.dual_coef_) is type(expected.dual_coef_)
    assert_allclose(model.coef_.toarray(), expected.coef_.toarray(), atol=1e-4)
    assert_allclose((model.dual_coef_ @ model.support_vectors_).toarray(), model.coef_.toarray(), atol=1e-9)


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_a_sparse_fit_has_dense_coefficients_with_toarray(name, rng):
    X, y = sparse.random_array((40, 6), density=0.5, rng=rng).tocsr(), rng.integers(2, size=40)
    model, expected = (getattr(module, name)(kernel="linear", tol=1e-7).fit(X, y) for module in (fastml, peer))
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.coef_[0], expected.coef_.toarray()[0], atol=1e-4)
    assert_allclose(model.dual_coef_.toarray() @ model.support_vectors_, model.coef_.toarray(), atol=1e-9)
    assert type(pickle.loads(pickle.dumps(model.coef_))) is np.ndarray
    assert type(model.fit(X.toarray(), y).coef_) is np.ndarray


def test_a_sparse_search_up_to_a_hard_margin_scores_as_separate_fits(rng):
    X, y = sparse.random_array((60, 6), density=0.8, rng=rng).tocsr(), rng.integers(3, size=60)
    search = GridSearchCV(SVC(), {"C": [1, np.inf]}, cv=[(np.arange(40), np.arange(60))]).fit(X, y)
    expected = [SVC(C=C).fit(X[:40], y[:40]).score(X, y) for C in (1, np.inf)]
    assert_allclose(search.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba"])
def test_probabilities_that_were_never_fitted(method):
    with pytest.raises(NotFittedError, match="without probability=True"):
        getattr(SVC().fit([[0], [1]], [0, 1]).set_params(probability=True), method)([[0]])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
def test_under_the_switch_predict_follows_the_votes(classes, rng):
    X, y = rng.normal(size=(60, 2)), rng.integers(classes, size=60)
    model = switch.SVC(probability=True, random_state=0, tol=1e-6).fit(X, y)
    assert isinstance(model._model, SVC)
    assert_array_equal(model.predict(X), peer.SVC(probability=True, tol=1e-6).fit(X, y).predict(X))
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_under_the_switch_the_scale_ignores_the_weights(name, rng):
    X, y = rng.normal(size=(60, 2)), rng.integers(2, size=60)
    weights = np.exp(-(X**2).sum(axis=1))
    model, expected = (getattr(module, name)(tol=1e-7).fit(X, y, weights) for module in (switch, peer))
    method = "predict" if name == "SVR" else "decision_function"
    assert model._model is not None
    assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-4)
