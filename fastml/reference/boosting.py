"""Rounds of gradient boosting. A split's gain comes from the sums of the rows on each side of it."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.special import logsumexp, softmax

from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._types.growth import Bins, BoostedTrees, BoostingRules, GrowthRules
from fastml._types.trees import LEAF
from fastml._typing import Array
from fastml.reference._growth import Node, Split, as_trees, grow_nodes, same_trees, shuffled, sign_of, uniforms
from fastml.reference._twin import Claim, Run, twin
from fastml.reference.glm import terms

TIE = 1e-11  # Scores that differ by less than this share are tied, and the first is taken.
FREE_STEP = 2  # Under a log or logit link, a longer step is limited to log(1 + |Newton's|).
MIN_HESSIAN = 1e-3
SMOOTHING = 10  # Added to a category's Hessian.
SUPPORT = 10  # A category with less Hessian than this many average rows goes right.


def _evaluate(loss: Loss, scores: Array, y: Array, weights: Array) -> tuple[float, Array, Array]:
    if loss.family == Family.MULTINOMIAL:
        shares, own = softmax(scores, axis=0), np.arange(len(scores))[:, None] == y
        values = logsumexp(scores, axis=0) - (own * scores).sum(axis=0)
        slopes, curvatures = shares - own, shares * (1 - shares)
    else:
        values, slopes, curvatures = terms(loss, scores, y.astype(float))
    pulls, hessians = (each.astype(np.float32) * weights for each in (-slopes, curvatures))
    return float((values * weights).sum()), pulls, hessians


class _Tree:
    def __init__(self, bins: Bins, pulls: Array, hessians: Array, rules: GrowthRules, steps: BoostingRules):
        self.bins = bins
        self.pulls, self.hessians = pulls, hessians
        self.rules, self.steps = rules, steps
        self.columns = np.argsort(np.argsort(bins.sizes > 255, kind="stable"))
        self.least = MIN_HESSIAN * steps.hessian_unit

    def step(self, node: Node, pull: Array, hessian: Array) -> Array:
        return np.asarray(np.clip(pull / (np.maximum(hessian, self.least) + self.steps.l2), node.lower, node.upper))

    def describe(self, node: Node) -> None:
        node.value = self.step(node, self.pulls[node.rows].sum(keepdims=True), self.hessians[node.rows].sum())

    def allowed(self, node: Node) -> list[int]:
        groups, used = self.steps.interactions, sorted(set(node.path))
        features = np.arange(len(self.columns))
        if groups is not None:
            features = np.flatnonzero(groups[groups[:, used].all(axis=1)].any(axis=0))
        if len(used) == self.steps.branch_features:
            features = np.array(used)
        drawn = math.ceil(self.steps.feature_share * len(features))
        return sorted(islice(shuffled(features, uniforms(node.seed)), drawn))

    def left_sets(self, j: int, counts: Array, pulls: Array, hessians: Array) -> Array:
        """For each split to try, the bins that go left. The last bin is that of the missing values."""
        size = len(counts) - 1
        if not self.bins.categorical[j]:
            sets = np.tri(size, size + 1, dtype=bool)
            return np.vstack([sets, sets | (np.arange(size + 1) == size)]) if counts[size] else sets
        placed = np.flatnonzero(hessians >= SUPPORT * hessians.sum() / counts.sum() * (1 - 1e-6))
        order = placed[np.argsort(-(pulls / (hessians + SMOOTHING * self.steps.hessian_unit))[placed], kind="stable")]
        half = (len(order) + 1) // 2 if len(order) > 1 else 0
        ends = [order[:count] for count in range(1, half + 1)] + [order[-count:] for count in range(1, half)]
        return np.array([np.isin(np.arange(size + 1), end) for end in ends], bool).reshape(-1, size + 1)

    def cut(self, node: Node, j: int) -> Split | None:
        """Its gain is the children's score: each one's pull times its step."""
        bins, size, column = self.bins, self.bins.sizes[j], self.columns[j]
        codes = (bins.wide[column - len(bins.narrow)] if size > 255 else bins.narrow[column])[node.rows]
        sums = [np.bincount(codes, each, size + 1) for each in (None, self.pulls[node.rows], self.hessians[node.rows])]
        sets = self.left_sets(j, *sums)
        if not len(sets):
            return None
        scores, values = np.zeros(len(sets)), []
        for side in (sets, ~sets):
            count, pull, hessian = (side @ each for each in sums)
            values.append(self.step(node, pull, hessian))
            scores += np.where(
                (count >= self.rules.min_samples_leaf) & (hessian >= self.least), pull * values[-1], -np.inf
            )
        scores[sign_of(self.rules, j) * (values[1] - values[0]) < 0] = -np.inf
        best = (scores >= scores.max() - TIE * abs(scores.max())).argmax()
        members = sets[best, :size]
        split = Split(scores[best], j, 0, sets[best, codes], sets[best, size] if sums[0][size] else None)
        split.middle = (values[0] + values[1])[best] / 2
        if bins.categorical[j]:
            split.members = members
        else:
            split.threshold = np.inf if members.all() else bins.edges[bins.starts[column] + members.sum() - 1]
        return split

    def best_split(self, node: Node) -> Split | None:
        score = own = self.pulls[node.rows].sum() * node.value[0]
        best = None
        for j in self.allowed(node):
            split = self.cut(node, j)
            if split is not None and split.gain - score > TIE * abs(split.gain):
                best, score = split, split.gain
        if best is not None:
            best.gain -= own
        return best


def _refit(nodes: list[Node], residuals: Array, weights: Array, quantile: float, rules: GrowthRules) -> None:
    """Leaves get their residuals' quantile, and a monotonic split's children stay on either side of their mean."""
    for node in reversed(nodes):
        if node.left == LEAF:
            rows = node.rows[residuals[node.rows].argsort()]
            ends = weights[rows].cumsum().searchsorted(weights[rows].sum() * (quantile + np.array([-1e-12, 1e-12])))
            node.value = residuals[rows[ends]].mean(keepdims=True)
        else:
            left, right = nodes[node.left : node.left + 2]
            node.value = (left.value * len(left.rows) + right.value * len(right.rows)) / len(node.rows)
    for node in nodes:
        node.value = node.value.clip(node.lower, node.upper)
        if node.split is not None:
            for child, side in zip(nodes[node.left : node.left + 2], (-1, 1), strict=True):
                sign = side * sign_of(rules, node.split.feature)
                child.lower = node.value[0] if sign > 0 else node.lower
                child.upper = node.value[0] if sign < 0 else node.upper


@twin(lambda given, compiled, expected: [Claim("loss", compiled.result, expected.result, 1e-9 * abs(expected.result))])
def total_loss(loss: Loss, scores: Array, y: Array, weights: Array | None) -> float:
    """The weighted sum of the loss at the (width, n) scores."""
    return _evaluate(loss, scores, y, np.ones(len(y)) if weights is None else weights)[0]


def _same(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    found, wanted = compiled.result, expected.result
    yield from same_trees(found.trees, wanted.trees, 1e-6)
    yield Claim("gain", found.gain, wanted.gain, 1e-6 * wanted.gain.max())
    yield Claim("losses", found.losses, wanted.losses, 1e-6 * wanted.losses.max() + 1e-12)
    yield Claim("scores", compiled.scores, expected.scores, 1e-6 * abs(expected.scores).max())


@twin(_same, writes="scores")
def boost(
    bins: Bins,
    loss: Loss,
    scores: Array,
    y: Array,
    weights: Array | None,
    seeds: Array,
    rules: GrowthRules,
    steps: BoostingRules,
    report: Callable[[int, float], None] | None = None,
) -> BoostedTrees:
    """A round for each seed, which adds to each row of the (width, n) scores a tree of Newton steps."""
    weights = np.ones(len(y)) if weights is None else weights
    value, pulls, hessians = _evaluate(loss, scores, y, weights)
    grown, losses = [], [value]
    for done, seed in enumerate(seeds.tolist(), 1):
        for k in range(len(scores)):
            tree = _Tree(bins, pulls[k], hessians[k], rules, steps)
            nodes = grow_nodes(np.arange(len(y)), seed + k, rules, tree.describe, tree.best_split)
            if loss.family == Family.PINBALL:
                _refit(nodes, y - scores[k], weights, loss.shape, rules)
            for node in nodes:
                is_free = loss.link == Link.IDENTITY or not steps.is_limited
                most = np.inf if is_free else np.maximum(FREE_STEP, np.log1p(abs(node.value)))
                node.value = np.clip(node.value * steps.learning_rate, -most, most)
                scores[k, node.rows] += node.value[0] if node.left == LEAF else 0
            grown.append(nodes)
        value, pulls, hessians = _evaluate(loss, scores, y, weights)
        losses.append(value)
        if report is not None:
            report(done, value)
    gains = [node.split.gain if node.split else 0.0 for nodes in grown for node in nodes]
    return BoostedTrees(as_trees(grown), np.array(gains), np.array(losses))
