"""Itemsets and rules. Each collection is a few arrays, and makes its Python objects when they are read."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from fastml._base.caching import cached_property
from fastml._typing import Array

Entry = TypeVar("Entry")
SHOWN = 10  # entries in a repr


class Itemset(NamedTuple):
    """Some items, and the share of the baskets that hold them all."""

    items: frozenset[Any]
    support: float


class Rule(NamedTuple):
    """Baskets with the antecedent also have the consequent.

    ``support`` is the share of all baskets that have both, ``confidence`` the share of those with the antecedent, and
    ``lift`` the confidence over the consequent's own support.
    """

    antecedent: frozenset[Any]
    consequent: frozenset[Any]
    support: float
    confidence: float
    lift: float


class Listing(Sequence[Entry]):
    _fields: ClassVar[tuple[str, ...]]
    support: Array

    @abstractmethod
    def _entry(self, index: int) -> Entry: ...

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return list(map(self._entry, chosen)) if isinstance(chosen, range) else self._entry(chosen)

    def __repr__(self) -> str:
        lines = [f"{len(self):,} {type(self).__name__.lower()}", *map(repr, self[:SHOWN])]
        return "\n  ".join(lines + ["..."] * (len(self) > SHOWN))

    def to_frame(self) -> Any:
        """A row for each entry. This needs pandas.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        return pd.DataFrame(list(self), columns=self._fields)


class Itemsets(Listing[Itemset]):
    """A sequence of :class:`Itemset`, the most frequent first, as :func:`frequent_itemsets` gives it.

    Attributes
    ----------
    support, size : ndarray of shape (n_itemsets,)
    n_baskets : int

    Examples
    --------
    >>> from fastml.association import frequent_itemsets
    >>> frequent_itemsets([["tea"], ["tea", "jam"]], 1.0)
    1 itemsets
      Itemset(items=frozenset({'tea'}), support=1.0)
    """

    _fields = Itemset._fields
    _limits: tuple[int, float] = 1, np.inf  # of the search: the fewest baskets and the most items

    def __init__(self, tree: Array, items: list[Any], n_baskets: int, limits: tuple[int, float]) -> None:
        self._limits = limits
        order = np.argsort(-tree[:, 2], kind="stable")  # a set still comes after its parent
        places = np.full(len(tree) + 1, -1)
        places[order] = np.arange(len(tree))
        parents, self._lasts, self._counts = tree[order].T
        self._parents = places[parents]
        self._items = items
        self.n_baskets = n_baskets
        self.support = self._counts / n_baskets

    @cached_property
    def size(self) -> Array:
        sizes = np.ones(len(self), np.intp)
        ancestors = self._parents
        while (inner := ancestors >= 0).any():
            sizes = sizes + inner
            ancestors = np.where(inner, self._parents[ancestors], -1)
        return sizes

    @cached_property
    def _sets(self) -> dict[int, frozenset[Any]]:
        return {-1: frozenset()}

    def _set(self, index: int) -> frozenset[Any]:
        if index not in self._sets:
            self._sets[index] = self._set(int(self._parents[index])) | {self._items[self._lasts[index]]}
        return self._sets[index]

    def _entry(self, index: int) -> Itemset:
        return Itemset(self._set(index), float(self.support[index]))


class Rules(Listing[Rule]):
    """A sequence of :class:`Rule`, the highest lift first, as :func:`association_rules` gives it.

    Attributes
    ----------
    support, confidence, lift : ndarray of shape (n_rules,)

    Examples
    --------
    >>> from fastml.association import association_rules
    >>> association_rules([["tea"], ["tea", "jam"]], 0.5, min_confidence=0.5).confidence
    array([1. , 0.5])
    """

    _fields = Rule._fields

    def __init__(self, itemsets: Itemsets, wholes: Array, antecedents: Array, consequents: Array) -> None:
        confidence = itemsets._counts[wholes] / itemsets._counts[antecedents]
        lift = lifts(itemsets, wholes, antecedents, consequents)
        order = np.lexsort((-confidence, -lift))
        self._itemsets = itemsets
        self._antecedents = antecedents[order]
        self._consequents = consequents[order]
        self.support = itemsets.support[wholes[order]]
        self.confidence = confidence[order]
        self.lift = lift[order]

    def _entry(self, index: int) -> Rule:
        sides = (self._itemsets._set(int(side[index])) for side in (self._antecedents, self._consequents))
        return Rule._make([*sides, *(float(values[index]) for values in (self.support, self.confidence, self.lift))])


def lifts(itemsets: Itemsets, wholes: Array, antecedents: Array, consequents: Array) -> Array:
    """From whole counts, so that independent sides give exactly 1."""
    counts = itemsets._counts
    return np.asarray(counts[wholes] * itemsets.n_baskets / (counts[antecedents] * counts[consequents]))
