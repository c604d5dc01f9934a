"""The engine that grows exact trees, at sizes that its twin cannot reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from fastml._solvers.trees import ensemble
from fastml._solvers.trees.binning import rank_columns
from fastml._solvers.trees.exact import grow_trees
from fastml._types.enums import Criterion
from fastml._types.growth import GrowthRules


def grow(X, y, n_classes=None, **rules):
    return grow_trees(rank_columns(X), y, GrowthRules(**rules), [0], lambda tree: None, n_classes=n_classes)[0]


@pytest.mark.parametrize("n", [1, 2, 15, 64, 65, 129, 1000, 70_001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_are_those_of_a_sort(n, dtype):
    X = np.random.default_rng(n).normal(size=(n, 1)).astype(dtype)
    levels, codes = np.unique(X[:, 0], return_inverse=True)
    ranks = rank_columns(X)
    assert_array_equal(ranks.levels, levels)
    assert_array_equal(ranks.codes[0], codes)


@pytest.mark.parametrize("min_samples_leaf", [1, 30])
def test_counting_and_both_sorts_find_scikit_learns_splits(min_samples_leaf):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(levels, size=40_000) for levels in (3, 200, 10**6)]).astype(np.float32)
    y = np.sin(X / [1, 20, 10**5]).prod(axis=1) + rng.normal(size=len(X)) / 9
    rules = {"max_depth": 7, "min_samples_leaf": min_samples_leaf}
    found = ensemble.sums(grow(X, y, **rules).tree, X)[:, 0]
    assert_allclose(found, DecisionTreeRegressor(**rules).fit(X, y).predict(X), atol=1e-9)


@pytest.mark.parametrize("criterion", list(Criterion))
def test_a_sparse_matrix_gives_the_dense_ones_tree(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6)) * (rng.random((500, 6)) < np.linspace(0.02, 0.9, 6))
    y = rng.integers(4, size=500)
    classes = [4] if criterion in (Criterion.GINI, Criterion.ENTROPY) else None
    dense, stored = (
        grow(each, y, classes, criterion=criterion, min_samples_leaf=2) for each in (X, sparse.csr_array(X))
    )
    assert_array_equal(stored.tree.feature, dense.tree.feature)
    assert_array_equal(stored.tree.threshold, dense.tree.threshold)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_target_whose_squares_overflow(unit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    plain, scaled = grow(X, y).tree, grow(X, y * unit).tree
    assert_array_equal(scaled.threshold, plain.threshold)
    assert_allclose(scaled.value / unit, plain.value, atol=1e-12)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("missing_target", [-9, 9])
def test_missing_values_under_a_monotonic_constraint_leave_no_node_empty(sign, missing_target):
    X = np.array([[0.0], [1], [2], [np.nan], [np.nan]])
    grown = grow(X, np.array([0, sign, 2 * sign, missing_target, missing_target]), monotonic=np.array([sign]))
    assert grown.n_rows.min() > 0
    assert (sign * np.diff(ensemble.sums(grown.tree, X[:3])[:, 0]) >= 0).all()


def awkward_table(n, d, seed):
    """Fine and coarse columns, and a heavy-tailed target that depends on three of them."""
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.choice([500, 10**6], d), size=(n, d)).astype(np.float32)
    unit = X / X.max(axis=0)
    return X, np.sin(9 * unit[:, 0] * unit[:, 1]) + (unit[:, 2] > 0.999) * 4 + rng.standard_t(2, n) / 3


@pytest.mark.parametrize("share", [None, 0.5, 0.01])
@pytest.mark.parametrize("min_samples_leaf", [1, 7])
def test_screening_by_buckets_loses_no_best_cut(share, min_samples_leaf):
    """An output that is given twice has the same gains, but all its cuts are scored."""
    X, y = awkward_table(4000, 5, 0)
    X[::7, 1] = np.nan
    X[::2, 3] = 0
    if share:
        y = y > np.quantile(y, 1 - share)
    weights = np.random.default_rng(1).lognormal(size=len(y))
    criterion = Criterion.GINI if share else Criterion.SQUARED_ERROR
    rules = GrowthRules(criterion, max_depth=8, min_samples_leaf=min_samples_leaf)

    def tree(X, outputs):
        n_classes = [2] * outputs if share else None
        targets = np.tile(y[:, None], outputs)
        return grow_trees(rank_columns(X), targets, rules, [0], lambda tree: weights, n_classes=n_classes)[0].tree

    expected = tree(X, 2)
    for found in tree(X, 1), tree(sparse.csr_array(X), 1):
        assert_array_equal(found.feature, expected.feature)
        assert_array_equal(found.threshold, expected.threshold)


@pytest.mark.parametrize("outputs", [1, 2])
def test_packing_subtrees_changes_no_split(outputs):
    """These ranks are packed twice over, but never when a tree grows best first. Each thread grows several trees."""
    X, y = awkward_table(22_000, 100, 1)
    ranks, y = rank_columns(X), np.column_stack([y, X[:, 4] / X[:, 4].max()])[:, :outputs]
    answers = []
    for max_leaf_nodes in None, len(X):
        rules = GrowthRules(max_leaf_nodes=max_leaf_nodes, min_samples_split=1000, max_features=17)
        trees = grow_trees(ranks, y, rules, [0, 1, 2], lambda tree: None)
        answers.append([ensemble.sums(grown.tree, X) for grown in trees])
    assert_array_equal(*answers)
