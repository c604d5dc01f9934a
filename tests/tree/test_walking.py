import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastml
from fastml._base.input.features import as_matrix
from fastml._base.walking import Walker
from fastml._solvers.trees.ensemble import join, numeric_trees, select


def stump(threshold, missing_left=True, feature=0):
    return numeric_trees(
        [0, 3], [feature, -1, -1], [1, -1, -1], [threshold, 0, 0], [missing_left, 0, 0], [[0], [0], [1]]
    )


def goes_right(trees, values, dtype=float):
    """It must be the same for a lone row, a block and a sparse matrix."""
    walker, X = Walker(trees._asdict(), 1), np.array(values, dtype)[:, None]
    alone = [walker.sums(row[None]).item() for row in X]
    assert_array_equal(walker.sums(np.tile(X, (50, 1)))[:, 0], alone * 50)
    assert_array_equal(walker.sums(sparse.csr_array(X))[:, 0], alone)
    return alone


def test_no_value_is_rounded():
    assert goes_right(stump(0.1), [np.nextafter(0.1, 0), 0.1, np.nextafter(0.1, 1)]) == [0, 0, 1]
    assert goes_right(stump(0.1), [0.1], np.float32) == [1]  # which is 0.10000000149
    assert goes_right(stump(-0.0), [-5e-324, -0.0, 0.0, 5e-324]) == [0, 0, 0, 1]


def test_missing_values_are_not_infinities():
    values = [-np.inf, np.inf, np.nan, -np.nan]
    assert goes_right(stump(np.inf, missing_left=False), values) == [0, 0, 1, 1]
    assert goes_right(stump(-np.inf, missing_left=True), values) == [0, 1, 0, 0]


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_set_of_categories(missing_left):
    trees = stump(np.nan, missing_left)._replace(
        category_set=np.int32([0, -1, -1]), set_starts=np.intp([0, 2]), set_words=np.uint32([0b101, 1 << 31])
    )
    trees = select(join([trees._replace(set_words=~trees.set_words), stump(0), trees]), 2, 3)
    assert goes_right(trees, [0, 1, 2, 62, 63]) == [0, 1, 0, 1, 0]
    assert goes_right(trees, [64, -1, np.nan, 1e300, np.inf]) == [not missing_left] * 5


def test_a_tree_that_is_200_000_deep():
    n = 400_001
    left = np.where(np.arange(n) % 2, -1, np.arange(n) + 1)
    left[-1] = -1
    steps = np.arange(n) // 2
    walker = Walker(numeric_trees([0, n], np.zeros(n), left, steps, np.zeros(n), steps[:, None])._asdict(), 1)
    assert_array_equal(walker.sums(np.array([[0.0], [77], [1e9]] * 5))[:3, 0], [0, 77, 200_000])
    assert walker.depths().max() == 200_000


def test_a_million_sparse_columns():
    X = sparse.csr_array(([5.0, -5.0, 5.0], [999_999, 999_999, 3], [0, 1, 1, 2, 3]), (4, 10**6))
    assert_array_equal(Walker(stump(1, feature=999_999)._asdict(), 10**6).sums(X)[:, 0], [1, 0, 0, 0])


def test_every_route_gives_the_same_bits(rng):
    X = np.where(rng.random((9000, 8)) < 0.001, np.nan, rng.normal(size=(9000, 8)))
    walker = fastml.RandomForestRegressor(6, random_state=0).fit(X[:500], rng.normal(size=500))._walker
    with fastml.config(backend="reference"):
        expected = walker.sums(X)
    frame = as_matrix(pd.DataFrame(X).astype({0: "Float64"}), finite=False, in_place=True)
    for threads, form in [(1, X), (3, X), (2, frame), (2, sparse.csr_array(X))]:
        with fastml.config(n_threads=threads):
            assert_array_equal(walker.sums(form), expected)
    assert_array_equal(walker.sums(X[:3]), expected[:3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_array_is_read_in_place_with_the_same_answers(rng, dtype):
    X = rng.choice([np.nan, -2.5, -0.0, 0, 1 / 3, 7], (300, 200)).astype(dtype)
    walker = fastml.RandomForestRegressor(2, random_state=0).fit(X[:100], rng.normal(size=100))._walker
    X[-20:] = rng.choice([np.inf, -np.inf], (20, 200))
    with fastml.config(backend="reference"):
        sums, leaves = walker.sums(X), walker.leaves(X)
    assert_array_equal(walker.sums(X), sums)
    assert_array_equal(walker.leaves(X), leaves)


def changed(at, value):
    def change(array):
        array[at] = value
        return array

    return change


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        *(("left", changed(0, child)) for child in (0, 2, -1, -2, 2**31 - 1)),
        ("left", lambda left: np.minimum(left, 3)),
        ("left", lambda left: left.astype(float)),
        *(("feature", changed(0, feature)) for feature in (-1, 3, 2**31 - 1)),
        ("feature", lambda feature: None),
        ("threshold", changed(0, np.nan)),
        *(("starts", changed(at, start)) for at, start in [(0, 1), (1, 0), (1, 3), (1, -(2**63)), (-1, 10**6)]),
        ("starts", lambda starts: starts[:0]),
        *((name, lambda array: array[:-1]) for name in ("value", "threshold", "missing_left", "set_starts")),
        ("value", lambda value: value[:, :0]),
        ("category_set", lambda _: np.zeros(1, np.int32)),
        ("set_starts", lambda _: np.intp([0, 9])),
    ],
)
def test_a_corrupt_stored_tree_is_an_error(name, spoil, rng):
    X = rng.normal(size=(30, 3))
    model = fastml.RandomForestRegressor(3, random_state=0).fit(X, X[:, 0])
    model._trees[name] = spoil(model._trees[name])
    opened = pickle.loads(pickle.dumps(model))
    for use in (lambda: opened.predict(X), lambda: opened.estimators_, lambda: opened.feature_importances_):
        with pytest.raises(ValueError, match="trees are corrupt"):
            use()


@pytest.mark.parametrize("which", [0, -2, 2**31 - 1])
def test_a_set_that_does_not_exist_is_an_error(which):
    with pytest.raises(ValueError, match="set does not exist"):
        goes_right(stump(0)._replace(category_set=np.int32([which, -1, -1])), [0])
