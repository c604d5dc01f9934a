import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import softmax
from sklearn import discriminant_analysis as peer
from sklearn.covariance import OAS
from sklearn.datasets import load_digits, load_wine

from fastml import LinearDiscriminantAnalysis as LDA
from fastml import QuadraticDiscriminantAnalysis as QDA

X, Y = load_wine(return_X_y=True)
SHRUNK = [{"shrinkage": 0.01}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("priors", [False, True])
@pytest.mark.parametrize("params", [{}, {"solver": "lsqr"}, *({"solver": "lsqr"} | one for one in SHRUNK)])
@pytest.mark.current_peer
def test_linear_probabilities_are_scikit_learns(params, priors, classes):
    rows, params = classes > Y, params | {"priors": np.arange(1, classes + 1) / (3 * classes - 3) if priors else None}
    ours, theirs = (kind(**params).fit(X[rows], Y[rows]) for kind in (LDA, peer.LinearDiscriminantAnalysis))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert_allclose(ours.decision_function(X), (X @ ours.coef_.T + ours.intercept_).squeeze(), atol=1e-8)


def test_fishers_projection_is_white_within_classes_and_ordered_between_them():
    model = LDA().fit(X, Y)
    Z = model.transform(X)
    means = np.array([Z[code == Y].mean(axis=0) for code in range(3)])[Y]
    assert_allclose(np.cov((Z - means).T, bias=True), np.eye(2), atol=1e-10)
    between = np.cov(means.T, bias=True)
    assert_allclose(between / between.trace(), np.diag(model.explained_variance_ratio_), atol=1e-10)
    assert_allclose(model.explained_variance_ratio_, [0.6875, 0.3125], atol=1e-4)


@pytest.mark.current_peer
def test_with_more_columns_than_rows_it_is_the_pseudoinverse(rng):
    wide, y = rng.normal(size=(60, 200)), np.arange(60) % 3
    expected = peer.LinearDiscriminantAnalysis().fit(wide[:30], y[:30]).predict_proba(wide)
    for solver in ("svd", "eigen"):
        assert_allclose(LDA(solver).fit(wide[:30], y[:30]).predict_proba(wide), expected, atol=1e-6)


def test_quadratic_probabilities_are_bayes_rule():
    densities = [
        stats.multivariate_normal(X[c == Y].mean(0), np.cov(X[c == Y].T, bias=True)).logpdf(X) for c in range(3)
    ]
    model = QDA(store_covariance=True).fit(X, Y)
    assert_allclose(
        model.predict_proba(X), softmax(np.transpose(densities) + np.log(np.bincount(Y)), axis=1), atol=1e-7
    )
    assert_allclose(model.rotations_[1] * model.scalings_[1] @ model.rotations_[1].T, model.covariance_[1], atol=1e-4)


@pytest.mark.parametrize("params", [{"reg_param": 0.2}, *({"solver": "eigen"} | one for one in SHRUNK)])
@pytest.mark.current_peer
def test_quadratic_regularisation_is_scikit_learns(params):
    expected = peer.QuadraticDiscriminantAnalysis(**params).fit(X, Y).predict_proba(X)
    assert_allclose(QDA(**params).fit(X, Y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("model", [LDA(), QDA(), LDA(shrinkage="auto"), QDA(shrinkage="auto")], ids=repr)
def test_units_offsets_and_storage_do_not_matter(model):
    expected, changed = model.fit(X, Y).predict_proba(X), X * np.geomspace(1e-8, 1e8, 13) + 1.7e9 * (np.arange(13) == 9)
    assert_allclose(model.fit(changed, Y).predict_proba(changed), expected, atol=1e-6)
    assert_allclose(model.fit(sparse.csr_array(X), Y).predict_proba(sparse.csr_array(X)), expected, atol=1e-9)


@pytest.mark.parametrize("model", [LDA(), QDA()], ids=repr)
def test_constant_and_redundant_columns_change_nothing(model):
    padded = np.column_stack([X, X[:, 0] - 3 * X[:, 4], np.full(len(X), 0.1)])
    expected = model.fit(X, Y).predict_proba(X)
    model.fit(padded, Y)
    padded[:, -1] = 1e6
    assert_allclose(model.predict_proba(padded), expected, atol=1e-5)


@pytest.mark.parametrize("columns", [2, 300])
def test_a_direction_without_spread_decides(columns, rng):
    y, noise = np.arange(100) % 2, rng.normal(size=(200, columns))
    noise[:, 0] = 1e-7 * np.tile(y, 2) + (columns == 2) * 1e-6 * noise[:, 1]
    assert_array_equal(LDA().fit(noise[:100], y).predict(noise[100:]), y)


@pytest.mark.parametrize("copies", [1, 10])
def test_a_class_with_fewer_rows_than_columns_is_still_predicted(copies):
    """Class 2 has five rows. Without any spread in the other nine directions, none of its new rows would be found."""
    model = QDA().fit(X[:135].repeat(copies, axis=0), Y[:135].repeat(copies))
    assert (model.predict(X[135:]) == 2).mean() > 0.3
    assert model.score(X[:135], Y[:135]) > 0.98


def test_a_column_that_is_constant_in_a_class_does_not_veto_it():
    pixels, digits = load_digits(return_X_y=True)
    assert QDA().fit(pixels[::2], digits[::2]).score(pixels[1::2], digits[1::2]) > 0.95


@pytest.mark.current_peer
def test_wide_sparse_rows_give_scikit_learns_scores_and_stay_sparse(rng):
    y, rows = np.arange(150) % 3, sparse.random_array((150, 8000), density=0.005, rng=rng)
    rows = sparse.hstack([rows, (1e6 + y + rng.normal(size=150))[:, None]], "csr")
    tracemalloc.start()
    model = LDA().fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 150 * 8000 / 2
    new = rows[:9].toarray() + rng.normal(size=(9, 8001)) / 10
    expected = peer.LinearDiscriminantAnalysis().fit(rows.toarray(), y).decision_function(new)
    assert_allclose(model.decision_function(new), expected, rtol=1e-6)


def test_float32_rows_do_not_round_a_float64_model(rng):
    y, start = np.arange(400) % 2, rng.integers(5000, size=400)
    rows = np.column_stack([start, start + 3 * y + rng.integers(4, size=400)]).astype(float)
    model = LDA().fit(rows, y)
    assert_allclose(model.decision_function(rows.astype(np.float32)), model.decision_function(rows), atol=1e-9)


def test_an_edited_intercept_moves_the_scores():
    model = LDA().fit(X, Y)
    before = model.decision_function(X)
    model.intercept_ += [0, 5, 0]
    assert_allclose(model.decision_function(X), before + np.array([0, 5, 0]))


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_a_covariance_estimator_needs_only_fit(kind, rng):
    class Plain:
        def fit(self, rows):
            self.covariance_ = np.cov(rows.T, bias=True)

    X, y = rng.normal(size=(90, 3)), np.arange(90) % 3
    given = Plain()
    found = kind(solver="eigen", covariance_estimator=given).fit(X, y)
    assert_allclose(found.predict_proba(X), kind(solver="eigen").fit(X, y).predict_proba(X), rtol=1e-6)
    assert not vars(given)
