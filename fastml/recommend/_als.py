"""Alternating least squares over the observed ratings. A row of a table is its factors, then its bias."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step
from fastml._base.stats.moments import grouped, weighted_sum
from fastml._typing import Array

HELD_OUT_SHARE = 0.1  # of the ratings, to choose the penalty by
MOST_HELD_OUT = 20_000  # enough to compare penalties; the rest are better spent on the fit
LOWERING = 0.8  # of the penalty, from one trial to the next
MOST_TRIALS = 50  # penalties on the path
PATIENCE = 3.5  # the path ends after more trials than this without a better penalty
SETTLED = 0.995  # held-out errors within this factor count as equal


class Ratings(NamedTuple):
    """By user or by item."""

    starts: Array
    partners: Array
    values: Array
    order: Array  # their places among the ratings as given

    @classmethod
    def by(cls, own: Array, count: int, partners: Array, values: Array) -> "Ratings":
        order, starts = grouped(own, count)
        return cls(starts, partners.astype(np.int32)[order], values[order], order)

    def solve(self, weights: Array | None, fixed: Array, penalties: Array) -> tuple[Array, Array]:
        """This side's table and each row's cost, by a ridge regression on the other side's table."""
        return kernels.ratings.solve_factors(self.starts, self.partners, self.values, weights, fixed, penalties)


class Trial(NamedTuple):
    """A point on the path of penalties."""

    error: float  # on the held-out ratings
    alpha: float
    item_table: Array


class Observed(NamedTuple):
    """One rating for each pair of a user and an item."""

    users: Array
    items: Array
    values: Array
    weights: Array | None
    scatter: float  # of the repeats about their pairs' means: a part of the cost that no model changes


def merge_repeats(users: Array, items: Array, values: Array, weights: Array | None) -> Observed:
    """A pair's ratings become their mean, with their summed weight, so that repeats and weights are one problem."""
    width = int(items.max()) + 1
    pairs = users.astype(np.int64, copy=False) * width + items
    if np.diff(np.sort(pairs)).all():
        return Observed(users, items, values, weights, 0.0)
    pairs, codes = np.unique(pairs, return_inverse=True)
    weights = np.ones(len(values)) if weights is None else weights
    totals = np.bincount(codes, weights)
    means = np.bincount(codes, weights * values) / totals
    return Observed(pairs // width, pairs % width, means, totals, weighted_sum((values - means[codes]) ** 2, weights))


def balancing(user_gram: Array, item_gram: Array) -> tuple[Array, Array, float]:
    """Of all factors with the product P Q', those with the least penalty are P A and Q B, the strongest first.

    Returns A, B and the product's nuclear norm. Alternation alone would get there very slowly.
    """
    roots = []
    for gram in (user_gram, item_gram):
        values, vectors = np.linalg.eigh(gram)
        roots.append(np.sqrt(values.clip(0))[:, None] * vectors.T)
    left, singular, right = np.linalg.svd(roots[0] @ roots[1].T)
    scales = np.where(singular > 1e-14 * singular[0], singular, np.inf) ** -0.5
    return roots[1].T @ right.T * scales, roots[0].T @ left * scales, float(singular.sum())


class Alternation:
    def __init__(self, users: Array, items: Array, values: Array, shape: tuple[int, int], shrinkage: float) -> None:
        self.users = users
        self.items = items
        self.values = values
        self.shrinkage = shrinkage
        self.sides = Ratings.by(users, shape[0], items, values), Ratings.by(items, shape[1], users, values)
        self.P, self.Q = np.zeros((shape[0], 1)), np.zeros((shape[1], 1))
        self.weights: list[Array | None] = [None, None]

    def weigh(self, weights: Array | None) -> None:
        self.weights = [None if weights is None else weights[side.order] for side in self.sides]

    def start(self, factors: int, random: np.random.RandomState) -> float:
        """Fit the biases alone, then add random factors. Returns the mean weighted square that the biases leave."""
        cost = min(self.sweep(0) for _ in range(2))
        spread = np.sqrt(max(cost, 0) / len(self.values))
        self.Q = np.hstack([random.standard_normal((len(self.Q), factors)) * np.sqrt(spread / factors), self.Q])
        return float(spread)

    def sweep(self, alpha: float) -> float:
        """Solve for the users, then for the items, and return the cost."""
        penalties = np.append(np.full(self.Q.shape[1] - 1, alpha), self.shrinkage)
        by_user, by_item = self.sides
        user_weights, item_weights = self.weights
        self.P, _ = by_user.solve(user_weights, self.Q, penalties)
        self.Q, costs = by_item.solve(item_weights, self.P, penalties)
        cost = costs.sum() + self.shrinkage * (self.P[:, -1] ** 2).sum()
        if len(penalties) > 1:
            cost -= alpha * (self.Q[:, :-1] ** 2).sum()
            cost += 2 * alpha * self._balance()
        return float(cost)

    def _balance(self) -> float:
        P, Q = self.P[:, :-1], self.Q[:, :-1]
        of_users, of_items, nuclear_norm = balancing(P.T @ P, Q.T @ Q)
        P[:] = P @ of_users
        Q[:] = Q @ of_items
        return nuclear_norm

    def steps(self, alpha: float, tol: float) -> Iterator[Step]:
        cost = np.inf
        while True:
            before = cost
            cost = self.sweep(alpha)
            yield Step(cost, before - cost <= tol * abs(cost))

    def choose_penalty(self, spread: float, weights: Array | None, random: np.random.RandomState) -> float:
        """Lower it, from where pure noise would give no factors, until some held-out ratings are predicted worse.

        If the weakest factors then do those ratings harm, they are dropped, and it may go lower still.
        """
        n = len(self.values)
        weights = np.ones(len(self.values)) if weights is None else weights
        draws = random.random_sample(len(self.P))[self.users] + random.random_sample(len(self.Q))[self.items]
        draws -= draws >= 1  # uniform, and whatever the order of the ratings
        held = np.flatnonzero(draws <= max(min(HELD_OUT_SHARE, MOST_HELD_OUT / n), draws.min()))
        users = self.users[held]
        items = self.items[held]
        kept = weights.copy()
        kept[held] = 0
        self.weigh(kept)

        def errors_after_sweep() -> Array:
            """With the strongest factor, the strongest two, and so on."""
            self.sweep(alpha)
            left = self.values[held] - self.P[users, -1] - self.Q[items, -1]
            return np.asarray(weights[held] @ (left[:, None] - (self.P[users] * self.Q[items])[:, :-1].cumsum(1)) ** 2)

        raters = (np.count_nonzero(np.diff(side.starts)) for side in self.sides)
        alpha = spread * sum(np.sqrt(weights.sum() / count) for count in raters) or 1.0
        best = Trial(np.inf, alpha, self.Q)
        errors = np.array([np.inf])
        noise = len(held) ** -0.5  # about the relative standard error of a held-out error
        for _ in range(MOST_TRIALS):
            alpha *= LOWERING
            before = errors[-1]
            errors = errors_after_sweep()
            if SETTLED * before > errors[-1]:
                errors = errors_after_sweep()
            # In doubt keep the higher penalty: it protects rarely rated items.
            if errors[-1] < (1 - noise / 2) * best.error:
                best = Trial(errors[-1], alpha, self.Q.copy())
            elif errors.min() < (1 - noise) * errors[-1]:
                self.Q = self.Q[:, [*range(errors.argmin() + 1), -1]].copy()
                alpha /= LOWERING
            elif SETTLED * errors[-1] > best.error or alpha < LOWERING**PATIENCE * best.alpha:
                break
        self.Q = best.item_table
        return float(best.alpha)
