"""The plain arrays of fitted trees."""

from __future__ import annotations

from typing import NamedTuple

from fastml._typing import Array

LEAF = -1  # In ``feature`` and ``left``.
NO_SET = -1  # In ``category_set``.


class Trees(NamedTuple):
    """Any number of binary trees, with their nodes end to end.

    A row goes left if ``x[feature] <= threshold`` or, at a node with a set, if the code ``x[feature]`` is in the set.
    If the value is missing, ``missing_left`` decides. A code counts as missing if it is NaN, negative, or beyond the
    set's last word.
    """

    starts: Array  # (n_trees + 1,) intp: tree t has the nodes from starts[t] up to starts[t + 1], its root first.
    feature: Array  # (n_nodes,) int32
    left: Array  # (n_nodes,) int32, counted from the tree's root. It follows its parent; the right child is next.
    threshold: Array  # (n_nodes,) float64. Infinity parts the missing values from all others.
    missing_left: Array  # (n_nodes,) uint8
    value: Array  # (n_nodes, n_values) float64: what a node answers.
    category_set: Array  # (n_nodes,) int32: a set's number or NO_SET. It is empty if there are no sets.
    set_starts: Array  # (n_sets + 1,) intp: set s has the words from set_starts[s] up to set_starts[s + 1].
    set_words: Array  # uint32: code c is bit c % 32 of the set's word c // 32.
