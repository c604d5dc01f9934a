"""Growing trees with exact splits, a batch at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import check_cancelled, thread_limit, thread_map
from fastml._types.enums import Criterion
from fastml._types.growth import GrownTree, GrowthRules, Ranks
from fastml._typing import Array

BATCH_WEIGHTS = 2**21  # The weights of a batch of trees fill 16 MiB, unless each thread's share would be too few trees.
TREES_PER_THREAD = 8  # With these, little time is lost in waiting for a batch's last tree.
THREADED_ROWS = 10_000  # The weights of fewer are drawn in the time that threads spend waiting for the GIL.
SAFE_EXPONENT = 100  # Products of a few numbers within 2**100 of 1 neither overflow nor underflow.


def safe_unit(largest: float, safe_exponent: int = SAFE_EXPONENT) -> float:
    """A power of two by which to divide numbers of this size, which rounds nothing. It is 1 unless they are extreme."""
    exponent = int(np.frexp(largest)[1])
    return 1.0 if abs(exponent) < safe_exponent else float(np.ldexp(1.0, exponent - 1))


def grow_trees(
    ranks: Ranks,
    y: Array | None,
    rules: GrowthRules,
    seeds: Sequence[int] | Array,
    weights: Callable[[int], Array | None],
    *,
    n_classes: Sequence[int] | Array | None = None,
    columns: Array | None = None,
    report: Callable[[int], object] | None = None,
) -> list[GrownTree]:
    """A tree for each seed. Tree t has the row weights ``weights(t)``, and may use the features ``columns[t]``.

    y is (n, outputs): class codes if ``n_classes`` is given, and otherwise numbers. Without y, no node is pure.
    """
    n = ranks.shape[0]
    targets = np.ascontiguousarray(np.arange(n) if y is None else y, float).reshape(n, -1)
    classes = 0 if n_classes is None else int(max(n_classes))
    unit = 1.0 if classes else safe_unit(max(targets.max(), -targets.min()))
    impurity_unit = unit * unit if rules.criterion == Criterion.SQUARED_ERROR else unit
    if unit != 1:
        targets = targets / unit
        if rules.min_impurity_decrease:
            rules = rules._replace(min_impurity_decrease=rules.min_impurity_decrease / max(impurity_unit, 1e-300))

    threads = thread_limit()
    batch = min(len(seeds), threads * max(TREES_PER_THREAD, BATCH_WEIGHTS // (n * threads)))
    table = np.empty((batch, n))

    def fill(tree: int) -> float:
        return _fill(table[tree % batch], weights(tree))

    trees: list[GrownTree] = []
    for first in range(0, len(seeds), batch):
        check_cancelled()
        chosen = np.array(seeds[first : first + batch], np.uint64)
        weight_units = thread_map(fill, range(first, first + len(chosen)), threads if n >= THREADED_ROWS else 1)
        allowed = None if columns is None else np.ascontiguousarray(columns[first : first + batch], np.int32)
        grown = kernels.exact.grow(ranks, targets, classes, table[: len(chosen)], chosen, allowed, rules)
        for tree, weight_unit in zip(grown, weight_units, strict=True):
            if unit != 1 or weight_unit != 1:
                with np.errstate(over="ignore"):
                    tree.tree.value[:] *= unit
                    tree.impurity[tree.impurity > 0] *= impurity_unit
                    tree.weight[:] *= weight_unit
        trees += grown
        if report is not None:
            report(len(trees))
    return trees


def _fill(row: Array, weights: Array | None) -> float:
    """Write one tree's weights, and return their unit."""
    row[:] = 1 if weights is None else weights
    largest = row.max()
    if not largest > 0:
        raise ValueError("A tree needs a row of positive weight, but the weights of all its rows are zero.")
    unit = safe_unit(largest)
    if unit != 1:
        row /= unit
    return unit
