import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, eye_array
from sklearn import datasets, semi_supervised
from sklearn.metrics.pairwise import rbf_kernel

import fastml
from fastml import LabelPropagation, LabelSpreading
from tests.small_tables import small_tables

both = pytest.mark.parametrize("kind", [LabelPropagation, LabelSpreading])


@pytest.mark.parametrize("name", ["LabelPropagation", "LabelSpreading"])
@pytest.mark.parametrize("params", [{"kernel": "knn", "n_neighbors": 12}, {"gamma": 2}, {"kernel": rbf_kernel}])
def test_it_reaches_scikit_learns_fixed_point(name, params, rng):
    X, y = rng.normal(size=(150, 2)), np.where(np.arange(150) < 30, np.arange(150) % 3, -1)
    params = params | {"tol": 1e-12, "max_iter": 10**4}
    ours, peer = (getattr(library, name)(**params).fit(X, y) for library in (fastml, semi_supervised))
    assert_allclose(ours.label_distributions_, peer.label_distributions_, atol=1e-7)
    assert_allclose(ours.predict_proba(X + 0.1), peer.predict_proba(X + 0.1), atol=1e-7)


def test_on_a_path_the_chances_are_the_gamblers_ruin():
    def path(A, B):
        return (abs(A - B.T) == 1).astype(float)

    model = LabelPropagation(path, tol=1e-9).fit(np.arange(101)[:, None], [0] + [-1] * 99 + [1])
    assert_allclose(model.label_distributions_[:, 1], np.linspace(0, 1, 101), atol=1e-7)


@pytest.mark.parametrize("kind", [LabelPropagation, LabelSpreading])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_few_labels_reach_the_far_ends_of_the_moons(kind, unit):
    X, y = datasets.make_moons(5000, noise=0.05, random_state=0)
    assert_array_equal(kind().fit(X * unit, np.where(np.arange(5000) < 6, y, -1)).transduction_, y)


@pytest.mark.parametrize("model", [LabelPropagation(n_neighbors=2), LabelSpreading(gamma=20)], ids=repr)
@pytest.mark.parametrize("dtype", [object, None])
def test_rows_without_a_path_follow_the_nearest_and_names_are_labels(model, dtype):
    X, y = [[0], [0.1], [100], [100.1], [130], [130.1]], np.array(["a", -1, "b", -1, -1, -1], dtype)
    assert_array_equal(model.fit(X, y).transduction_, list("aabbbb"))
    assert_array_equal(model.predict([[-1e4], [1e4]]), ["a", "b"])


def test_no_labels_is_an_error():
    with pytest.raises(ValueError, match="Every label is -1"):
        LabelSpreading().fit([[0], [1]], [-1, -1])


@both
@pytest.mark.parametrize("storage", [np.asarray, csr_array])
def test_copies_change_nothing(kind, storage):
    X, truth = datasets.make_moons(200, noise=0.1, random_state=0)
    y = np.where(np.arange(200) < 10, truth, -1)
    once, often = kind().fit(X, y), kind().fit(storage(X.repeat(8, axis=0)), y.repeat(8))
    assert_allclose(often.label_distributions_[::8], once.label_distributions_, atol=1e-8)
    assert_allclose(often.predict_proba(X + 0.05), once.predict_proba(X + 0.05), atol=1e-8)


@both
def test_labels_hop_between_clumps_of_near_copies(kind, rng):
    X, y = (part.repeat(12, axis=0) for part in datasets.make_moons(200, noise=0.03, random_state=0))
    model = kind().fit(rng.normal(X, 1e-7), np.where(np.arange(2400) < 48, y, -1))
    assert_array_equal(model.transduction_, y)


@both
def test_copies_that_disagree_keep_their_labels_and_outvote_each_other(kind):
    assert_array_equal(kind().fit([[0]] * 4, [0, 1, 1, -1]).transduction_, [0, 1, 1, 1])


@both
def test_fewer_rows_than_neighbours_still_tell_the_classes_apart(kind):
    model = kind().fit([[0], [1], [10], [11], [12], [13]], [0, -1, 1, -1, -1, -1])
    assert_array_equal(model.predict([[0.5], [11.5]]), [0, 1])


def test_a_long_sparse_path_is_solved_exactly():
    def path(A, B):
        return csr_array(sum(eye_array(len(A), k=k) for k in (-1, 1)))

    model = LabelPropagation(path).fit(np.arange(5001)[:, None], [0] + [-1] * 4999 + [1])
    assert_allclose(model.label_distributions_[:, 1], np.linspace(0, 1, 5001), atol=1e-5)


@both
def test_negative_similarities_are_refused(kind):
    model = kind(lambda A, B: A @ B.T).fit([[1], [2]], [0, 1])
    with pytest.raises(ValueError, match="negative"):
        model.predict([[-1]])
    with pytest.raises(ValueError, match="negative"):
        model.fit([[1], [-2]], [0, 1])


@both
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:invalid value")
def test_the_default_is_no_worse_than_scikit_learns_on_real_tables(kind):
    gains = []
    for X, y in small_tables():
        given = np.where(np.arange(len(y)) % 7 == 0, y, -1)
        ours, peer = (one().fit(X, given).transduction_ for one in (kind, getattr(semi_supervised, kind.__name__)))
        gains.append((ours == y).mean() - (peer == y).mean())
    assert min(gains) > -0.03
    assert np.mean(gains) > 0
