"""Finding itemsets and rules."""

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._typing import Array, Data
from fastml.association._baskets import basket_table
from fastml.association._results import Itemsets, Rules, lifts

SUPPORT = rules.number("a share in (0, 1]", lambda value: 0 < value <= 1)
SLACK = 1 - 1e-12  # so that a share such as 0.07 of 100 means 7
BATCH = 2**16  # rules that are extended at a time


def frequent_itemsets(
    baskets: Data, min_support: float = 0.1, *, max_length: int | None = None, max_results: int = 1_000_000
) -> Itemsets:
    """Every set of items that enough baskets hold.

    Parameters
    ----------
    baskets : list of collections, or boolean table of shape (n_baskets, n_items)
        Items are anything hashable. A table may be a data frame, whose column names are the items; an array; a
        sparse matrix; or equally long lists of 0 and 1. Such lists are refused if none repeats a value, since they
        could as well name the items 0 and 1.
    min_support : float, default=0.1
        The least share of the baskets.
    max_length : int, optional
        The most items in a set.
    max_results : int, default=1_000_000
        The search stops with a ValueError as soon as it has found more.

    Returns
    -------
    Itemsets

    Examples
    --------
    >>> from fastml.association import frequent_itemsets
    >>> baskets = [["tea", "milk"], ["tea", "milk", "jam"], ["tea"], ["bread"]]
    >>> [(sorted(items), support) for items, support in frequent_itemsets(baskets, 0.5)]
    [(['tea'], 0.75), (['milk'], 0.5), (['milk', 'tea'], 0.5)]
    """
    SUPPORT.check("min_support", min_support)
    (rules.NONE | rules.integer(1)).check("max_length", max_length)
    rules.integer(1).check("max_results", max_results)
    table, items = basket_table(baskets)
    least = _least_count(min_support, table.shape[0])
    counts = np.bincount(table.indices, minlength=len(items))
    columns = np.argsort(counts, kind="stable")[np.sum(counts < least) :]  # a rare first item makes short bitsets
    tree = kernels.itemsets.frequent(table[:, columns], least, max_length or len(items), max_results)
    if tree is None:
        raise ValueError(
            f"More than max_results={max_results:,} itemsets have min_support={min_support}. Raise min_support, set "
            "max_length, or raise max_results."
        )
    return Itemsets(tree, [items[column] for column in columns], table.shape[0], (least, max_length or np.inf))


def _least_count(support: float, n_baskets: int) -> int:
    return int(np.ceil(_share(support) * n_baskets))


def _share(value: float) -> float:
    """A little under a threshold as it was written: float32's 0.1 is above float64's."""
    return float(str(value) if isinstance(value, np.floating) else value) * SLACK


def association_rules(
    baskets: Data,
    min_support: float | None = None,
    *,
    min_confidence: float = 0.8,
    min_lift: float = 0.0,
    max_length: int | None = None,
    max_results: int = 1_000_000,
) -> Rules:
    """Every rule "baskets with these items also have those" that is frequent and confident enough.

    Parameters
    ----------
    baskets : Itemsets, or baskets as for :func:`frequent_itemsets`
    min_support : float, optional
        The least share of the baskets that hold both sides. By default 0.1, or whatever given itemsets have.
    min_confidence : float, default=0.8
    min_lift : float, default=0
    max_length : int, optional
        The most items on both sides together.
    max_results : int, default=1_000_000
        More itemsets than this, or more confident rules, are a ValueError.

    Returns
    -------
    Rules

    Examples
    --------
    >>> from fastml.association import association_rules
    >>> association_rules([["tea", "milk"], ["tea", "milk", "jam"], ["tea"], ["bread"]], 0.5)[0][:4]
    (frozenset({'milk'}), frozenset({'tea'}), 0.5, 1.0)
    """
    rules.SHARE.check("min_confidence", min_confidence)
    rules.NON_NEGATIVE.check("min_lift", min_lift)
    rules.integer(1).check("max_results", max_results)
    if isinstance(baskets, Itemsets):
        (rules.NONE | SUPPORT).check("min_support", min_support)
        (rules.NONE | rules.integer(1)).check("max_length", max_length)
        sets = baskets
        least, longest = sets._limits
        if (min_support and _least_count(min_support, sets.n_baskets) < least) or (max_length or 0) > longest:
            raise ValueError(
                "These itemsets were found with a higher min_support or a lower max_length, so some rules would be "
                "missing. Pass the baskets themselves."
            )
    else:
        support = 0.1 if min_support is None else min_support
        sets = frequent_itemsets(baskets, support, max_length=max_length, max_results=max_results)
    wanted = (sets.support >= _share(min_support or 0)) & (sets.size <= (max_length or np.inf))
    found = _confident(sets, np.flatnonzero(wanted), _share(min_confidence), max_results)
    return Rules(sets, *found[:, lifts(sets, *found) >= _share(min_lift)])


class _Lattice:
    """The itemsets that have one item more, or one fewer. The empty set is -1."""

    def __init__(self, sets: Itemsets) -> None:
        self.width = len(sets._items)
        keys = (sets._parents + 1) * self.width + sets._lasts
        self.order = keys.argsort()
        self.keys = keys[self.order]
        self.members, self.without = np.full((2, len(sets), sets.size.max(initial=0)), -1, np.int32)
        for size in range(1, self.members.shape[1] + 1):
            rows = np.flatnonzero(sets.size == size)
            parents = sets._parents[rows]
            lasts = sets._lasts[rows]
            self.members[rows, : size - 1] = self.members[parents, : size - 1]
            self.members[rows, size - 1] = lasts
            self.without[rows, : size - 1] = self.extended(self.without[parents, : size - 1], lasts[:, None])
            self.without[rows, size - 1] = parents

    def extended(self, sets: Array, items: Array) -> Array:
        """Each item must come after its set's last."""
        return np.asarray(self.order[self.keys.searchsorted((sets + np.intp(1)) * self.width + items)])


def _confident(sets: Itemsets, wholes: Array, confidence: float, limit: int) -> Array:
    """The rules' wholes, antecedents and consequents.

    Items move from the antecedent to the consequent, in order. Each move can only lower the confidence.
    """
    lattice = _Lattice(sets)
    sizes = sets.size
    found = [np.empty((3, 0), np.intp)]
    total = 0
    pending = [np.array([wholes, wholes, np.full_like(wholes, -1), np.zeros_like(wholes)])]
    while pending:
        batch = pending.pop()
        if batch.shape[1] > BATCH:
            pending += np.array_split(batch, 2, axis=1)
            continue
        moves = np.where(sizes[batch[1]] > 1, sizes[batch[1]] - batch[3], 0)
        wholes, antecedents, consequents, places = batch.repeat(moves, axis=1)
        places += np.arange(len(places)) - (moves.cumsum() - moves).repeat(moves)
        smaller = lattice.without[antecedents, places]
        kept = sets._counts[wholes] >= confidence * sets._counts[smaller]
        larger = lattice.extended(consequents[kept], lattice.members[antecedents[kept], places[kept]])
        if (total := total + len(larger)) > limit:
            raise ValueError(
                f"More than max_results={limit:,} rules are confident enough. Raise min_confidence or min_support, set "
                "max_length, or raise max_results."
            )
        if len(larger):
            pending.append(np.array([wholes[kept], smaller[kept], larger, places[kept]]))
            found.append(pending[-1][:3])
    return np.hstack(found)
