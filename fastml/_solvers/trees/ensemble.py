"""Fitted trees: joining, selecting and summing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._backend.threads import thread_map
from fastml._base.walking import DTYPES, Walker
from fastml._types.trees import NO_SET, Trees
from fastml._typing import Array, Matrix

THREADED_BYTES = 2**22  # less is copied sooner than threads start


def numeric_trees(starts: Any, feature: Any, left: Any, threshold: Any, missing_left: Any, value: Any) -> Trees:
    """Trees without sets of categories."""
    given: tuple[Any, ...] = starts, feature, left, threshold, missing_left, value, [], [0], []
    return Trees(*map(np.ascontiguousarray, given, DTYPES.values()))


def end_to_end(parts: Sequence[Sequence[Array]]) -> list[Array]:
    """The parts' first arrays joined, then their second ones, and so on."""
    large = sum(array.nbytes for part in parts for array in part) > THREADED_BYTES
    return thread_map(np.concatenate, list(zip(*parts, strict=True)), None if large else 1)


def join(parts: Sequence[Trees]) -> Trees:
    """All their trees, in order."""
    if len(parts) == 1:
        return parts[0]
    arrays = dict(zip(Trees._fields, end_to_end(parts), strict=True))
    for name in ("starts", "set_starts"):
        sizes = np.concatenate([np.diff(getattr(part, name)) for part in parts])
        arrays[name] = np.append(0, sizes.cumsum())
    if len(arrays["category_set"]):
        earlier = np.cumsum([0] + [len(part.set_starts) - 1 for part in parts[:-1]]).tolist()
        arrays["category_set"] = np.concatenate(list(map(_renumbered_sets, parts, earlier)))
    return Trees(**arrays)


def _renumbered_sets(trees: Trees, earlier: int) -> Array:
    if not len(trees.category_set):
        return np.full(len(trees.left), NO_SET, np.int32)
    return np.where(trees.category_set == NO_SET, trees.category_set, trees.category_set + earlier)


def select(trees: Trees, first: int, last: int) -> Trees:
    """The trees from ``first`` up to ``last``, as views."""
    starts = trees.starts[first : last + 1]
    by_node = ("feature", "left", "threshold", "missing_left", "value", "category_set")
    views = {name: getattr(trees, name)[starts[0] : starts[-1]] for name in by_node}
    return trees._replace(starts=starts - starts[0], **views)


def sums(trees: Trees, X: Matrix, n_groups: int = 1) -> Array:
    """``Walker.sums``, for trees that are walked once."""
    return Walker(trees._asdict(), X.shape[1]).sums(X, n_groups)
