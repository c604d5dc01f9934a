import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, naive_bayes
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_score

import fastml
from fastml import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

CALLS = [
    ("GaussianNB", {"var_smoothing": 0.01}),
    ("GaussianNB", {"var_smoothing": 0, "priors": [0.2, 0.3, 0.5]}),
    ("MultinomialNB", {}),
    ("MultinomialNB", {"alpha": np.arange(1, 8) / 4, "fit_prior": False}),
    ("ComplementNB", {}),
    ("ComplementNB", {"alpha": np.arange(1, 8) / 4, "norm": True, "class_prior": [0.2, 0.3, 0.5]}),
    ("BernoulliNB", {"binarize": 1.0, "alpha": 0.5}),
    ("CategoricalNB", {"min_categories": 12, "class_prior": [0.2, 0.3, 0.5]}),
    ("CategoricalNB", {}),
]


@pytest.fixture
def counts(rng):
    y = np.sort(rng.integers(3, size=300))
    return rng.poisson(rng.uniform(0.5, 3, (3, 7))[y]), np.array(["a", "b", "c"])[y], 0.1 + rng.random(300)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("name", "params"), CALLS)
def test_it_agrees_with_scikit_learn(name, params, storage, counts):
    X, y, weights = counts
    weights = None if params.get("var_smoothing") else weights  # its smoothing ignores them
    ours = getattr(fastml, name)(**params).fit(storage(X), y, weights)
    peer = getattr(naive_bayes, name)(**params).fit(X, y, weights)
    assert_allclose(ours.predict_joint_log_proba(storage(X)), peer.predict_joint_log_proba(X))
    assert_allclose(ours.predict_proba(storage(X)), peer.predict_proba(X))


@pytest.mark.parametrize(("name", "params"), [*CALLS, ("GaussianNB", {})])
def test_a_stream_of_batches_that_lack_classes_equals_one_fit(name, params, counts):
    (X, y, weights), model = counts, getattr(fastml, name)(**params)
    for rows in np.array_split(np.arange(300), [20, 21, 150]):
        assert np.isfinite(model.partial_fit(X[rows], y[rows], ["c", "b", "a"], weights[rows]).predict_proba(X)).all()
    assert_allclose(model.predict_log_proba(X), getattr(fastml, name)(**params).fit(*counts).predict_log_proba(X))


def test_gaussian_answers_ignore_units_offsets_and_constant_columns(counts):
    X, y, _ = counts
    changed = np.column_stack([X * np.geomspace(1e-9, 1e9, 7) + 1.7e9 * (np.arange(7) == 3), np.full(300, 0.1)])
    model = GaussianNB().fit(changed, y)
    changed[:, -1] = 1e9
    assert_allclose(model.predict_proba(changed), GaussianNB().fit(X, y).predict_proba(X), atol=1e-5)


def test_an_unseen_category_counts_for_no_class(counts):
    X, y, _ = counts
    expected = CategoricalNB().fit(X[:, 1:], y).predict_proba(X[:, 1:])
    for unseen in (-1, 99, 1e15):
        new = np.column_stack([np.full(300, unseen), X[:, 1:]])
        assert_allclose(CategoricalNB().fit(X, y).predict_proba(new), expected)


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, CategoricalNB])
def test_no_smoothing_gives_certainty_and_never_nan(kind):
    model = kind(alpha=0).fit([[1, 0], [0, 1]], [0, 1])
    assert_allclose(model.predict_proba([[1, 0], [1, 1]]), [[1, 0], [0.5, 0.5]], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (MultinomialNB(), -1, "Negative values.*use GaussianNB"),
        (MultinomialNB(), np.nan, "NaN, first at row 1"),
        (CategoricalNB(), 0.5, "whole category numbers"),
        (CategoricalNB(), 1e10, "Column 0 has a category numbered 10,000,000,000"),
        (BernoulliNB(binarize=None), 2, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(model, value, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[1], [value]], [0, 1])


def test_the_sms_spam_filter(data_folder):
    table = pd.read_csv(data_folder / "real/sms.tsv.gz", sep="\t", header=None, quoting=3)
    words = CountVectorizer().fit(table[1][:4000])
    X, y = words.transform(table[1]), table[0]
    model = MultinomialNB().fit(X[:4000], y[:4000])
    assert round(model.score(X[4000:], y[4000:]), 3) == 0.985
    assert_array_equal(model.classes_, ["ham", "spam"])


def test_rarely_inked_pixels_do_not_veto_a_digit():
    X, y = load_digits(return_X_y=True)
    ours, peer = (cross_val_score(kind(), X, y).mean() for kind in (GaussianNB, naive_bayes.GaussianNB))
    assert ours > peer


def test_weights_that_add_up_to_one_change_nothing():
    X, y = load_digits(return_X_y=True)
    assert_allclose(GaussianNB().fit(X, y, np.full(len(y), 1 / len(y))).var_, GaussianNB().fit(X, y).var_)


@pytest.mark.parametrize("table", ["iris", "wine", "breast_cancer", "digits"])
def test_the_default_floor_is_as_accurate_as_scikit_learns(table):
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    ours, peer = (cross_val_score(model, X, y).mean() for model in (GaussianNB(), naive_bayes.GaussianNB()))
    assert ours > peer - 0.015


@pytest.mark.parametrize("classes", [3, 9, 17, 40])
def test_sparse_whole_counts_of_many_classes(classes, rng):
    X = sparse.csr_matrix(rng.poisson(0.3, (300, 50)))
    y = np.arange(300) % classes
    model = ComplementNB().fit(X, y)
    assert_allclose(model.predict_joint_log_proba(X), naive_bayes.ComplementNB().fit(X, y).predict_joint_log_proba(X))
    assert X.dtype.kind == "i"
    X = X.astype(float)
    X.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN, first at row 299"):
        model.predict(X)


@pytest.mark.parametrize("norm", [False, True])
def test_the_complement_of_two_classes_has_scikit_learns_attributes(norm, counts):
    X, y, _ = counts
    ours, peer = (
        kind(norm=norm).fit(sparse.csr_array(X), y == "a") for kind in (ComplementNB, naive_bayes.ComplementNB)
    )
    for name in ["feature_all_", "feature_count_", "feature_log_prob_", "class_count_", "class_log_prior_"]:
        assert_allclose(getattr(ours, name), getattr(peer, name))
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X))


@pytest.mark.parametrize("norm", [False, True])
def test_the_complement_stays_finite_without_smoothing_or_with_one_column(norm):
    X = np.array([[2, 0], [0, 2]])
    assert_array_equal(ComplementNB(alpha=0, norm=norm).fit(X, [0, 1]).predict(X), [0, 1])
    assert_allclose(ComplementNB(norm=norm).fit(X[:, :1], [0, 1]).predict_proba([[3]]), [[0.5, 0.5]])
