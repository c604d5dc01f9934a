"""The records that the kernels take to grow trees."""

from __future__ import annotations

from typing import NamedTuple

from fastml._types.enums import Criterion
from fastml._types.trees import Trees
from fastml._typing import Array


class GrowthRules(NamedTuple):
    """When a node may be split, and how. The names and meanings are scikit-learn's."""

    criterion: Criterion = Criterion.SQUARED_ERROR
    max_depth: int | None = None
    max_leaf_nodes: int | None = None  # If given, the split that gains most is made first.
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: int | None = None
    random_thresholds: bool = False
    monotonic: Array | None = None  # (d,) of -1, 0 and 1; for classes, on the probability of class 1.


class Ranks(NamedTuple):
    """X with each value replaced by its place among the sorted distinct values. A missing one comes after them all.

    The columns of a sparse X share one list of values, which includes zero.
    """

    shape: tuple[int, int]
    codes: Array  # Unsigned integers: (d, n), or for a sparse X (1, stored values), in CSC order.
    levels: Array  # float64: the distinct values, one column after another.
    starts: Array  # intp: row j of codes has the levels from starts[j] up to starts[j + 1].
    indptr: Array | None = None  # intp, if X is sparse
    indices: Array | None = None  # int32, rising within a column


class GrownTree(NamedTuple):
    tree: Trees
    impurity: Array  # (n_nodes,) float64
    n_rows: Array  # (n_nodes,) int32: the rows of positive weight.
    weight: Array  # (n_nodes,) float64


class Bins(NamedTuple):
    """X with each value replaced by its bin. Feature j has sizes[j] bins, and then one for missing values.

    A feature with at most 255 bins is narrow, and takes a byte. Only a categorical one can be wide.
    """

    sizes: Array  # (d,) intp
    categorical: Array  # (d,) uint8
    narrow: Array  # (narrow features, n) uint8
    by_rows: Array  # (n, narrow features rounded up to a multiple of 8) uint8: the same, transposed.
    wide: Array  # (wide features, n) uint32
    edges: Array  # float64: the upper limit of every bin but the last, one narrow feature after another.
    starts: Array  # (narrow features + 1,) intp: where each one's edges start.


class BoostingRules(NamedTuple):
    learning_rate: float
    l2: float
    hessian_unit: float = 1  # What one row's Hessian may come to. The limits on a leaf and a category are in this unit.
    feature_share: float = 1  # Of the features that a node may use, those that it draws.
    interactions: Array | None = None  # (groups, d) uint8: a branch uses the features of one group.
    branch_features: int | None = None  # The most features that a branch may use.
    is_limited: bool = True  # Whether a long step is shortened, under a log or logit link.


class BoostedTrees(NamedTuple):
    trees: Trees
    gain: Array  # (n_nodes,) float64: what each split gains, and 0 in a leaf.
    losses: Array  # (rounds + 1,) float64: the total loss at the start and after each round.
