"""What the twins that grow trees share: the order of the splits, and each node's random numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fastml._types.growth import GrowthRules
from fastml._types.trees import LEAF, NO_SET, Trees
from fastml._typing import Array
from fastml.reference._twin import Claim

WORD = 2**64


@dataclass
class Split:
    gain: float
    feature: int
    threshold: float
    goes_left: Array  # For each of the node's rows.
    missing_left: bool | None  # None if the node has no missing value; they then follow most of the rows.
    middle: float = 0  # Between the children's values.
    members: Array | None = None  # For each category, whether it goes left.


@dataclass
class Node:
    rows: Array
    seed: int  # Of its random numbers.
    lower: float = -np.inf
    upper: float = np.inf
    path: tuple[int, ...] = ()  # The features that were split above it.
    left: int = LEAF
    split: Split | None = None
    value: Array = field(default_factory=lambda: np.zeros(1))
    impurity: float = 0


def scramble(state: int) -> int:
    """SplitMix64's output function."""
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % WORD
    state = (state ^ state >> 27) * 0x94D049BB133111EB % WORD
    return state ^ state >> 31


def uniforms(state: int) -> Iterator[float]:
    while True:
        state = (state + 0x9E3779B97F4A7C15) % WORD
        yield (scramble(state) >> 11) / 2**53


def shuffled(items: Array, random: Iterator[float]) -> Iterator[int]:
    remaining = items.tolist()
    for drawn in range(len(remaining)):
        place = drawn + int(next(random) * (len(remaining) - drawn))
        remaining[drawn], remaining[place] = remaining[place], remaining[drawn]
        yield remaining[drawn]


def sign_of(rules: GrowthRules, feature: int) -> int:
    return 0 if rules.monotonic is None else int(rules.monotonic[feature])


def grow_nodes(
    rows: Array,
    seed: int,
    rules: GrowthRules,
    describe: Callable[[Node], None],
    best_split: Callable[[Node], Split | None],
) -> list[Node]:
    """Split the node that gains most if the leaves are limited, and otherwise the one that came last."""
    nodes = [Node(rows, scramble(seed))]
    waiting: list[tuple[int, Split]] = []

    def examine(index: int) -> None:
        node = nodes[index]
        describe(node)
        large = len(node.rows) >= max(rules.min_samples_split, 2 * rules.min_samples_leaf)
        if large and len(node.path) < (rules.max_depth or np.inf) and (split := best_split(node)):
            waiting.append((index, split))

    examine(0)
    while waiting and len(nodes) < 2 * (rules.max_leaf_nodes or np.inf) - 1:
        if rules.max_leaf_nodes:
            waiting.sort(key=lambda entry: (entry[1].gain, -entry[0]))
        index, split = waiting.pop()
        node = nodes[index]
        node.left, node.split = len(nodes), split
        lefts, sign = int(split.goes_left.sum()), sign_of(rules, split.feature)
        if split.missing_left is None:
            split.missing_left = 2 * lefts > len(node.rows)
        for number, side, lesser in ((1, split.goes_left, sign), (2, ~split.goes_left, -sign)):
            bounds = split.middle if lesser < 0 else node.lower, split.middle if lesser > 0 else node.upper
            nodes.append(
                Node(node.rows[side], scramble((node.seed + number) % WORD), *bounds, (*node.path, split.feature))
            )
        examine(node.left + 1)
        examine(node.left)
    return nodes


def as_trees(grown: list[list[Node]]) -> Trees:
    nodes = [node for tree in grown for node in tree]
    splits = [node.split or Split(0, LEAF, 0, node.rows, False) for node in nodes]
    has_set = np.array([split.members is not None for split in splits])
    sets = [np.pad(split.members, (0, -len(split.members) % 32)) for split in splits if split.members is not None]
    return Trees(
        starts=np.cumsum([0, *map(len, grown)], dtype=np.intp),
        feature=np.array([split.feature for split in splits], np.int32),
        left=np.array([node.left for node in nodes], np.int32),
        threshold=np.array([split.threshold for split in splits], float),
        missing_left=np.array([split.missing_left for split in splits], np.uint8),
        value=np.array([node.value for node in nodes]),
        category_set=np.where(has_set, has_set.cumsum() - 1, NO_SET)[: len(nodes) if sets else 0].astype(np.int32),
        set_starts=np.cumsum([0] + [len(members) // 32 for members in sets], dtype=np.intp),
        set_words=np.packbits(np.concatenate([np.empty(0, bool), *sets]), bitorder="little").view("<u4"),
    )


def same_trees(found: Trees, wanted: Trees, precision: float) -> Iterator[Claim]:
    for name, values, expected in zip(Trees._fields, found, wanted, strict=True):
        scale = abs(expected[np.isfinite(expected)]).max(initial=0)
        yield Claim(name, values, expected, precision * scale if name in ("value", "threshold") else 0)
