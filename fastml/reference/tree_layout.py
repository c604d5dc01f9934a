"""Fitted trees, made ready for the traversal."""

from collections.abc import Iterator

import numpy as np

from fastml._types.trees import LEAF, Trees
from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_depths(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("depths", compiled.result[1], expected.result[1])


@twin(_same_depths)
def pack(trees: Trees, n_features: int) -> tuple[Array, Array]:
    """A layout, which is empty since the twins walk the trees as they are, and the depth of each node."""
    depths = np.zeros(len(trees.left), np.int32)
    roots = trees.starts[:-1].repeat(np.diff(trees.starts))
    level = trees.starts[:-1]
    while len(splits := level[trees.left[level] != LEAF]):
        left = roots[splits] + trees.left[splits]
        level = np.append(left, left + 1)
        depths[level] = depths[splits[0]] + 1
    return np.empty(0, np.int64), depths
