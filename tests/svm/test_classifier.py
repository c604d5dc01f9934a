import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm as peer
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

from fastml import SVC
from fastml._solvers import box_qp
from fastml.svm._calibration import couple


def overlapping(rng, n, classes):
    y = rng.permutation(n) % classes
    return rng.normal(size=(classes, 4))[y] + rng.normal(size=(n, 4)), y


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    "params",
    [{}, {"decision_function_shape": "ovo"}, {"break_ties": True}, {"class_weight": {0: 4}}, {"gamma": "auto", "C": 5}],
    ids=str,
)
def test_attributes_are_laid_out_as_in_scikit_learn(params, classes, rng):
    (X, y), new = overlapping(rng, 300, classes), 2 * rng.normal(size=(2000, 4))
    model, expected = SVC(tol=1e-9, **params).fit(X, y), peer.SVC(tol=1e-9, **params).fit(X, y)
    for name in ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "class_weight_"]:
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-3, err_msg=name)
    assert_allclose(model.decision_function(new), expected.decision_function(new), atol=1e-4)
    assert_array_equal(model.predict(new), expected.predict(new))


def test_linear_coefficients_for_each_pair(rng):
    X, y = overlapping(rng, 200, 4)
    model, expected = (module(kernel="linear", tol=1e-8).fit(X + 3, y) for module in (SVC, peer.SVC))
    assert_allclose(model.coef_, expected.coef_, atol=1e-3)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-2)


def test_problems_solved_in_several_batches(rng, monkeypatch):
    X, y = overlapping(rng, 400, 8)
    expected = SVC().fit(X, y).dual_coef_
    monkeypatch.setattr(box_qp, "BATCH_VARIABLES", 10)
    assert_array_equal(SVC().fit(X, y).dual_coef_, expected)


def test_precomputed_and_callable_kernels_equal_the_built_in_one():
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    expected = SVC(gamma=1 / 13, tol=1e-8).fit(X, y).decision_function(X[::7])
    given = SVC(kernel="precomputed", tol=1e-8).fit(rbf_kernel(X), y)
    assert_allclose(given.decision_function(rbf_kernel(X[::7], X)), expected, atol=1e-6)
    assert_allclose(SVC(kernel=rbf_kernel, tol=1e-8).fit(X, y).decision_function(X[::7]), expected, atol=1e-6)
    assert_array_equal(cross_val_predict(given, rbf_kernel(X), y), cross_val_predict(SVC(gamma=1 / 13), X, y))
    with pytest.raises(ValueError, match="square"):
        given.fit(X, y)


def test_a_callable_kernel_on_strings():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["cab", "wyz"]).tolist() == [0, 1]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_weights_equal_repeats_and_a_class_without_weight_is_absent(class_weight, rng):
    X, y = overlapping(rng, 200, 4)
    weights = rng.integers(4, size=200) * (y != 1)
    model = SVC(tol=1e-9, class_weight=class_weight).fit(X, y, weights)
    expected = peer.SVC(tol=1e-9, class_weight=class_weight).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert model.classes_.tolist() == [0, 2, 3]
    assert weights[model.support_].all()
    assert_array_equal(X[model.support_], model.support_vectors_)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)


def test_probabilities_approach_the_true_ones(rng):
    X = rng.normal(size=(4000, 1))
    truth = expit(2 * X[:, 0] - 1)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, rng.random(4000) < truth)
    assert_allclose(model.predict_proba(X)[:, 1], truth, atol=0.03)


def test_calibration_is_not_fooled_by_a_model_that_memorises(rng):
    X, y = rng.normal(size=(400, 20)), rng.integers(2, size=400)
    assert_allclose(SVC(C=100, probability=True, random_state=0).fit(X, y).predict_proba(X), 0.5, atol=0.15)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_prediction_is_the_most_probable_class(classes, rng):
    (X, y), new = overlapping(rng, 200, classes), 2 * rng.normal(size=(3000, 4))
    model = SVC(probability=True, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(new).sum(axis=1), 1)
    assert_array_equal(model.predict(new), model.predict_proba(new).argmax(axis=1))
    assert (model.predict(X) == SVC().fit(X, y).predict(X)).mean() > 0.9
    assert not hasattr(SVC(), "predict_proba")


def test_coupling_recovers_consistent_probabilities(rng):
    p, (i, j) = rng.dirichlet(np.ones(5), 20), np.triu_indices(5, 1)
    assert_allclose(couple(p[:, i] / (p[:, i] + p[:, j]), 5), p)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_calibration_on_tiny_classes_keeps_the_accuracy(rows):
    X, y = load_digits(return_X_y=True)
    few = np.concatenate([np.flatnonzero(y == digit)[:rows] for digit in range(10)])
    expected = peer.SVC().fit(X[few], y[few]).score(X, y)
    assert SVC(probability=True, random_state=0).fit(X[few], y[few]).score(X, y) > expected - 0.05


def test_weights_that_sum_to_one_give_the_same_probabilities(rng):
    (X, y), model = overlapping(rng, 150, 3), SVC(probability=True, tol=1e-8, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.set_params(C=150).fit(X, y, np.full(150, 1 / 150)).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_a_callable_kernel_gets_the_samples_as_they_are(container, rng):
    X, y = overlapping(rng, 60, 2)
    K, places = rbf_kernel(X), container(np.arange(60)[:, None])
    model = SVC(kernel=lambda left, right: K[np.ix_(np.ravel(left), np.ravel(right))]).fit(places, y)
    assert type(model.support_vectors_) is type(places)
    assert_array_equal(model.predict(places), peer.SVC(kernel="precomputed").fit(K, y).predict(K))
