import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, semi_supervised
from sklearn.metrics.pairwise import rbf_kernel

import fastml
from fastml import LabelPropagation, LabelSpreading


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
