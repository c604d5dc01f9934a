import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing

import fastml
from fastml.preprocessing import PolynomialFeatures


def draw(seed):
    rng = np.random.default_rng(seed)
    highest = int(rng.integers(1, 6))
    options = {
        "degree": (int(rng.integers(highest + 1)), highest) if rng.random() < 0.6 else highest,
        "interaction_only": bool(rng.integers(2)),
        "include_bias": bool(rng.integers(2)),
        "order": str(rng.choice(["C", "F"])),
    }
    shape = rng.integers(1, 40), rng.integers(highest if options["interaction_only"] else 1, 25 // highest + 2)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.7)
    return options, X.astype([np.float32, np.float64][rng.integers(2)])


@pytest.mark.parametrize("seed", range(60))
def test_dense_and_sparse_rows_give_scikit_learns_products(seed):
    options, X = draw(seed)
    peer, ours = preprocessing.PolynomialFeatures(**options).fit(X), PolynomialFeatures(**options).fit(X)
    expected, found = peer.transform(X), ours.transform(X)
    assert_array_equal(found, expected, strict=True)
    assert found.flags[options["order"]]
    assert_array_equal(ours.powers_, peer.powers_)
    assert_array_equal(ours.get_feature_names_out(), peer.get_feature_names_out())
    for form, result in [("csr", "csr"), ("csc", "csc"), ("coo", "csr")]:
        found = ours.transform(sparse.csr_array(X).asformat(form))
        assert (found.format, found.nnz) == (result, np.count_nonzero(expected))
        assert_array_equal(found.toarray(), expected, strict=True)


def test_columns_beyond_32_bits():
    d = 3_000_000
    X = sparse.csr_array(([2.0, 3.0], [0, d - 1], [0, 2, 2]), (2, d))
    found = PolynomialFeatures((3, 3), include_bias=False).fit_transform(X)
    squares, width = d * (d + 1) // 2, d * (d + 1) * (d + 2) // 6
    assert found.shape == (2, width)
    assert found.indices.tolist() == [0, d - 1, squares - 1, width - 1]
    assert found.data.tolist() == [8, 12, 18, 27]


def test_high_interactions_do_not_form_the_lower_ones(rng):
    X = rng.uniform(0.5, 2, size=(3, 80))
    expansion = PolynomialFeatures((79, 90), interaction_only=True, include_bias=False)
    whole = X.prod(axis=1, keepdims=True)
    assert_allclose(expansion.fit_transform(X), np.hstack([whole / X[:, ::-1], whole]))
    assert_array_equal(expansion.transform(sparse.csr_array(X)).toarray(), expansion.transform(X))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{"degree": 0}, {"degree": (3, 4), "interaction_only": True}])
def test_the_bias_may_be_all(options, convert):
    found = PolynomialFeatures(**options).fit_transform(convert(np.eye(2)))
    assert sparse.csr_array(found).toarray().tolist() == [[1], [1]]


@pytest.mark.parametrize(("convert", "order"), [(np.asarray, "C"), (np.asarray, "F"), (sparse.csr_array, "C")])
def test_many_parts_on_two_threads(rng, convert, order):
    X = rng.normal(size=(3001, 9)) * (rng.random((3001, 9)) < 0.8)
    with fastml.config(n_threads=2):
        found = PolynomialFeatures(3, order=order).fit_transform(convert(X))
    found = found.toarray() if sparse.issparse(found) else found
    assert_array_equal(found, preprocessing.PolynomialFeatures(3).fit_transform(X))


@pytest.mark.parametrize("degree", [-1, 1.5, (2, 1), (1, 2, 3), (-1, 2), "2", None])
def test_a_bad_degree_is_refused(degree):
    with pytest.raises(ValueError, match="degree must be"):
        PolynomialFeatures(degree).fit(np.eye(2))


def test_what_cannot_be_held_is_refused():
    with pytest.raises(ValueError, match="empty output"):
        PolynomialFeatures(0, include_bias=False).fit(np.eye(2))
    with pytest.raises(ValueError, match="Lower the degree"):
        PolynomialFeatures(20).fit(np.ones((1, 1000)))
    for X in (np.ones((2, 1000)), sparse.csr_array(np.ones((2, 1000)))):
        with pytest.raises(MemoryError, match="GiB"):
            PolynomialFeatures(5).fit_transform(X)


def test_frames_in_and_out():
    frame = pd.DataFrame({"a": [1, 2], "b": [3.0, 4.0]}, index=[7, 9])
    found = PolynomialFeatures().set_output(transform="pandas").fit_transform(frame)
    expected = preprocessing.PolynomialFeatures().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(found, expected)


def test_dask_stays_lazy(rng):
    X = rng.normal(size=(50, 3))
    found = PolynomialFeatures().fit_transform(da.from_array(X, (20, 3)))
    assert_array_equal(found.compute(), preprocessing.PolynomialFeatures().fit_transform(X))
