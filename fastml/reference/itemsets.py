"""Frequent itemsets, by Apriori's rule that only a frequent set can be extended to one."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, twin


def _listed(tree: Array) -> list[tuple[int, ...]]:
    sets: dict[int, tuple[int, ...]] = {}
    for row, (parent, item, _) in enumerate(tree.tolist()):
        sets[row] = (*sets.get(parent, ()), item)
    return sorted((hash(items) % 2**40, count) for items, count in zip(sets.values(), tree[:, 2].tolist(), strict=True))


def _same_sets(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("refusal", compiled.result is None, expected.result is None)
    if expected.result is not None:
        yield Claim("itemsets and counts", _listed(compiled.result), _listed(expected.result))


@twin(_same_sets)
def frequent(table: Matrix, least: int, longest: int, limit: int) -> Array | None:
    """The sets of up to ``longest`` columns that at least ``least`` rows all hold; None if there are over ``limit``.

    Each row of the result is: the row of the set without its last column (or -1), that column, and the count.
    """
    tree: list[tuple[int, int, int]] = []
    pending = [(-1, -1, 0, table.toarray() != 0)]
    while pending and len(tree) <= limit:
        parent, last, length, baskets = pending.pop()
        for item, count in enumerate(baskets.sum(axis=0)):
            if item > last and count >= max(least, 1) and length < longest:
                pending.append((len(tree), item, length + 1, baskets[baskets[:, item]]))
                tree.append((parent, item, count))
    return np.array(tree, np.intp).reshape(-1, 3) if len(tree) <= limit else None
