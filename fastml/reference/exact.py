"""Trees with exact splits: every threshold of a feature is tried, and each side's impurity is measured anew."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import xlogy

from fastml._types.enums import Criterion
from fastml._types.growth import GrownTree, GrowthRules, Ranks
from fastml._typing import Array
from fastml.reference._growth import WORD, Node, Split, as_trees, grow_nodes, same_trees, shuffled, sign_of, uniforms
from fastml.reference._twin import Claim, Run, twin
from fastml.reference.binning import midpoint

TIE = 1e-11  # Gains that differ by less than this share of the node's impurity are tied, and the first is taken.


def _values(ranks: Ranks) -> Array:
    """X again, as (d, n)."""
    levels = [np.append(ranks.levels[start:stop], np.nan) for start, stop in pairwise(ranks.starts)]
    stored = np.array([each[codes] for each, codes in zip(levels, ranks.codes, strict=True)])
    if ranks.indptr is None or ranks.indices is None:
        return stored
    X = np.zeros(ranks.shape[::-1])
    X[np.arange(len(X)).repeat(np.diff(ranks.indptr)), ranks.indices] = stored[0, : len(ranks.indices)]
    return X


def _medians(y: Array, weights: Array) -> Array:
    order = y.argsort()
    masses = weights[:, order].cumsum(axis=1)
    low, high = (y[order][(masses >= masses[:, -1:] * half).argmax(axis=1)] for half in (0.5 - 1e-12, 0.5 + 1e-12))
    return np.asarray(low / 2 + high / 2)


def _measure(criterion: Criterion, y: Array, weights: Array) -> tuple[Array, Array]:
    """For each row of weights: the value, and weight times impurity, summed over the columns of y."""
    mass = weights.sum(axis=1, keepdims=True)
    if criterion == Criterion.ABSOLUTE_ERROR:
        value = np.column_stack([_medians(column, weights) for column in y.T])
        return value, np.einsum("ci,cik->c", weights, abs(y - value[:, None]))
    value = weights @ y / mass
    if criterion in (Criterion.GINI, Criterion.SQUARED_ERROR):
        return value, np.einsum("ci,cik->c", weights, (y - value[:, None]) ** 2)
    risk = (weights @ xlogy(y, y) - mass * xlogy(value, value)).sum(axis=1)
    return value, risk / np.log(2) if criterion == Criterion.ENTROPY else risk


def _cuts(x: Array, random: Iterator[float] | None) -> list[tuple[float, bool | None]]:
    """The thresholds to try, each with the side of the missing values."""
    levels, gaps = np.unique(x[~np.isnan(x)]), np.isnan(x).any()
    if random is None:
        between = [midpoint(low, high) for low, high in pairwise(levels)]
        if not gaps:
            return [(threshold, None) for threshold in between]
        return [(threshold, left) for left in (False, True) for threshold in (between if left else [*between, np.inf])]
    share = next(random)
    threshold = levels[0] * (1 - share) + levels[-1] * share
    side = next(random) < 0.5 if gaps else None
    if len(levels) == 1:
        return [(np.inf, False)]
    return [(threshold if levels[0] < threshold < levels[-1] else levels[0], side)]


class _Tree:
    def __init__(self, X: Array, y: Array, outputs: int, weights: Array, rules: GrowthRules) -> None:
        self.X, self.y, self.outputs, self.weights, self.rules = X, y, outputs, weights, rules

    def describe(self, node: Node) -> None:
        weights = self.weights[node.rows]
        values, risks = _measure(self.rules.criterion, self.y[node.rows], weights[None])
        node.value = values[0]
        node.impurity = risks[0] / weights.sum() / self.outputs
        if node.lower > -np.inf or node.upper < np.inf:
            last = np.clip(node.value[-1], node.lower, node.upper)
            node.value = np.array([1 - last, last])[-len(node.value) :]

    def cut(self, node: Node, feature: int, random: Iterator[float], margin: float) -> Split:
        rules, x, y, weights = self.rules, self.X[feature, node.rows], self.y[node.rows], self.weights[node.rows]
        cuts = _cuts(x, random if rules.random_thresholds else None)
        lefts = np.array([np.where(np.isnan(x), bool(side), x <= threshold) for threshold, side in cuts])
        gains = np.full(len(cuts), node.impurity * weights.sum() * self.outputs)
        sides = []
        for side in (lefts, ~lefts):
            values, risks = _measure(rules.criterion, y, side * weights)
            allowed = side.sum(axis=1) >= rules.min_samples_leaf
            allowed &= side @ weights >= rules.min_weight_fraction_leaf * self.weights.sum() * (1 - TIE)
            if rules.criterion == Criterion.POISSON:
                allowed &= (values > 0).all(axis=1)
            gains = np.where(allowed, gains - risks, -np.inf)
            sides.append(values[:, -1])
        if sign := sign_of(rules, feature):
            low, high = sides[::sign]
            gains[(low < node.lower - 1e-14) | (high < low - 1e-14) | (node.upper + 1e-14 < high)] = -np.inf
        best = (gains >= gains.max() - margin).argmax()
        return Split(gains[best], feature, cuts[best][0], lefts[best], cuts[best][1], (sides[0] + sides[1])[best] / 2)

    def best_split(self, node: Node, columns: Array) -> Split | None:
        if (self.y[node.rows] == self.y[node.rows[0]]).all():
            return None
        margin = TIE * node.impurity * self.weights[node.rows].sum() * self.outputs
        random, best = uniforms(WORD - 1 - node.seed), None
        for drawn, feature in enumerate(shuffled(columns, uniforms(node.seed)), 1):
            if len(np.unique(self.X[feature, node.rows])) > 1:
                split = self.cut(node, feature, random, margin)
                if best is None or split.gain > best.gain + margin:
                    best = split
            if best is not None and drawn >= (self.rules.max_features or np.inf):
                break
        if best is None or best.gain == -np.inf:
            return None
        best.gain = max(best.gain, 0) / (self.outputs * self.weights.sum())
        return best if best.gain >= self.rules.min_impurity_decrease * (1 - TIE) else None

    def grow(self, seed: int, columns: Array) -> GrownTree:
        rows = np.flatnonzero(self.weights > 0)
        nodes = grow_nodes(rows, seed, self.rules, self.describe, lambda node: self.best_split(node, columns))
        return GrownTree(
            as_trees([nodes]),
            np.array([node.impurity for node in nodes]),
            np.array([len(node.rows) for node in nodes], np.int32),
            np.array([self.weights[node.rows].sum() for node in nodes]),
        )


def _same(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    for found, wanted in zip(compiled.result, expected.result, strict=True):
        yield from same_trees(found.tree, wanted.tree, 1e-12)
        yield Claim("impurity", found.impurity, wanted.impurity, 1e-9 * wanted.impurity.max() + 1e-13)
        yield Claim("n_rows", found.n_rows, wanted.n_rows)
        yield Claim("weight", found.weight, wanted.weight, 1e-12 * wanted.weight)


@twin(_same)
def grow(
    ranks: Ranks, y: Array, classes: int, weights: Array, seeds: Array, columns: Array | None, rules: GrowthRules
) -> list[GrownTree]:
    """A tree for each seed and row of weights, on that row of ``columns`` or on every feature.

    y is (n, outputs): numbers if ``classes`` is 0, and otherwise codes below it, which become indicators.
    """
    X, outputs = _values(ranks), y.shape[1]
    targets = np.eye(classes)[y.astype(int)].reshape(len(y), -1) if classes else y
    allowed = np.tile(np.arange(len(X)), (len(seeds), 1)) if columns is None else columns
    return [_Tree(X, targets, outputs, weights[t], rules).grow(int(seed), allowed[t]) for t, seed in enumerate(seeds)]
