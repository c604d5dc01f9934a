"""Stored trees are checked before any row walks through them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml._backend import kernels
from fastml._base.caching import cached_property
from fastml._types.trees import LEAF, NO_SET, Trees
from fastml._typing import Array, Matrix

DTYPES = {
    "starts": np.intp,
    "feature": np.int32,
    "left": np.int32,
    "threshold": np.float64,
    "missing_left": np.uint8,
    "value": np.float64,
    "category_set": np.int32,
    "set_starts": np.intp,
    "set_words": np.uint32,
}
MOST_ENTRIES = 2**31 - 1  # of nodes or of words, whose numbers the traversal holds in 32 bits


def _require(sound: Any, fault: str) -> None:
    if not sound:
        raise ValueError(f"The model's trees are corrupt: {fault}. Fit it again, or load an intact copy.")


def _are_offsets(starts: Array, total: int, least_step: int) -> bool:
    within = len(starts) and starts[0] == 0 and starts[-1] == total and 0 <= starts.min() <= starts.max() <= total
    return bool(within and total <= MOST_ENTRIES and (np.diff(starts) >= least_step).all())


def checked(arrays: Mapping[str, Any], n_features: int) -> Trees:
    """The trees in these arrays, if every walk through them stays in bounds and ends in a leaf."""
    for name, dtype in DTYPES.items():
        array = arrays.get(name)
        sound = isinstance(array, np.ndarray) and array.ndim == 1 + (name == "value")
        _require(sound and np.can_cast(arrays[name].dtype, dtype), f"{name} is not an array of the right type")
    trees = Trees(*(np.require(arrays[name], dtype, ["C", "A", "E"]) for name, dtype in DTYPES.items()))
    n = len(trees.left)
    lengths = {len(trees.feature), len(trees.threshold), len(trees.missing_left), len(trees.value)}
    _require(
        lengths == {n} and len(trees.category_set) in (0, n) and trees.value.shape[1], "their arrays differ in length"
    )
    _require(_are_offsets(trees.starts, n, 1), "the trees do not cover the nodes")
    _require(_are_offsets(trees.set_starts, len(trees.set_words), 0), "the sets do not cover their words")
    splits = np.flatnonzero(trees.left != LEAF)
    counts = np.diff(splits.searchsorted(trees.starts))
    left = trees.starts[:-1].repeat(counts) + trees.left[splits]
    within = (splits < left) & (left + 1 < trees.starts[1:].repeat(counts))
    _require(within.all(), "a child is not among the later nodes of its tree")
    reached = np.zeros(n, bool)
    reached[trees.starts[:-1]] = reached[left] = reached[left + 1] = True
    _require(reached.all() and 2 * len(splits) + len(counts) == n, "a node has two parents, or none")
    features = trees.feature[splits]
    _require(((features >= 0) & (features < n_features)).all(), f"a split is not on one of the {n_features} features")
    sets = trees.category_set[splits] if len(trees.category_set) else np.array(NO_SET)
    _require(((sets >= NO_SET) & (sets < len(trees.set_starts) - 1)).all(), "a split's set does not exist")
    _require(not (np.isnan(trees.threshold[splits]) & (sets == NO_SET)).any(), "a threshold is NaN")
    return trees


class Walker:
    """Walks rows through stored trees, which it checks and lays out when it first needs them."""

    def __init__(self, arrays: Mapping[str, Any], n_features: int) -> None:
        self.arrays = arrays
        self.n_features = n_features
        self._layouts: dict[str, Array] = {}  # by backend
        self.views: dict[str, Any] = {}  # readable forms of these trees, which like the layout are never stored

    @cached_property
    def trees(self) -> Trees:
        return checked(self.arrays, self.n_features)

    def depths(self) -> Array:
        """Of each node."""
        self._layouts[kernels.backend], depths = kernels.tree_layout.pack(self.trees, self.n_features)
        return depths

    def _layout(self) -> Array:
        if kernels.backend not in self._layouts:
            self.depths()
        return self._layouts[kernels.backend]

    def sums(
        self, X: Matrix, n_groups: int = 1, first: int = 0, last: int | None = None, start: Array | None = None
    ) -> Array:
        """For each row, ``start`` plus the values of its leaves. Tree t adds to group t % n_groups of the columns."""
        trees = self.trees
        start = np.zeros(n_groups * trees.value.shape[1]) if start is None else start
        last = len(trees.starts) - 1 if last is None else last
        return kernels.traversal.sums(trees, self._layout(), X, first, last, start)

    def leaves(self, X: Matrix, first: int = 0, last: int | None = None) -> Array:
        """Each row's leaf in each tree, counted from that tree's root."""
        last = len(self.trees.starts) - 1 if last is None else last
        return kernels.traversal.leaves(self.trees, self._layout(), X, first, last)
