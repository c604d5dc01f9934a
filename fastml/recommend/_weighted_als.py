"""Alternating least squares over all pairs, of which the stored ones should score 1 and the absent ones 0.

A side's factors are kept as rows times a small basis. Each half sweep works in the basis where the absent pairs and the
penalty cost a row its squared length, which preconditions it and leaves only the stored pairs to visit.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._base.driver import Step
from fastml._typing import Array
from fastml.recommend._als import balancing

REDUCTION = 0.2  # of a row's gradient in a half sweep: more is wasted, since the other side then moves
PENALTIES = 0.2 * 1.5 ** np.arange(8)  # to try, as shares of the one at which pure noise would give no factors
USUAL_PENALTY = 0.6  # the same share, where too little can be held out to choose by
LEAST_HELD_OUT = 100  # users: fewer would choose by chance
MOST_HELD_OUT = 5000  # users: enough to compare penalties
HELD_OUT_RANKS = 20  # a held-out item earns credit down to this rank
TRIAL_SWEEPS = 3  # for each penalty, from the factors of the one before
PATIENCE = 2  # the path ends after so many trials without a better penalty
POWER_STEPS = 10  # toward the largest singular value, which the popular items set well apart from the rest


def _gram(rows: Array) -> Array:
    origin = np.zeros(rows.shape[1], rows.dtype)
    return kernels.moments.scatter(rows, np.empty((len(rows), 0)), None, origin, np.empty(0), True)[:-1, :-1]


class Factors:
    """The users' or the items'. They take over ``rows``, and change them in place."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self.basis = np.eye(rows.shape[1])
        self.gram = _gram(rows)

    def table(self) -> Array:
        return np.asarray(self.rows @ self.basis.astype(self.rows.dtype))

    def transform(self, matrix: Array) -> None:
        self.basis = self.basis @ matrix
        self.gram = matrix.T @ self.gram @ matrix

    def refine(self, weights: csr_array, other: "Factors", alpha: float, reduction: float) -> float:
        """Move toward the best factors for the other side's. Returns the cost, without the other side's penalty."""
        values, vectors = np.linalg.eigh(other.gram)
        roots = np.sqrt(values.clip(0) + alpha)
        other_basis = (other.basis @ vectors / roots).astype(self.rows.dtype, order="C")
        own_basis = (self.basis @ vectors * roots).astype(self.rows.dtype, order="C")
        stored = weights.indptr.astype(np.intp), weights.indices.astype(np.int32, copy=False), weights.data
        costs = kernels.ratings.refine_factors(*stored, other.rows, other_basis, self.rows, own_basis, reduction)
        self.basis = (vectors / roots).T
        self.gram = self.basis.T @ _gram(self.rows) @ self.basis
        return float(costs.sum())


class WeightedAlternation:
    def __init__(self, weights: csr_array, item_factors: Array) -> None:
        self.by_user = weights
        self.by_item = weights.T.tocsr()
        self.users = Factors(np.zeros((weights.shape[0], item_factors.shape[1]), weights.dtype))
        self.items = Factors(item_factors.astype(weights.dtype))

    def sweep(self, alpha: float) -> float:
        """Refine the users, then the items, and return the cost."""
        self.users.refine(self.by_user, self.items, alpha, REDUCTION)
        errors = self.items.refine(self.by_item, self.users, alpha, REDUCTION) - alpha * self.items.gram.trace()
        of_users, of_items, nuclear_norm = balancing(self.users.gram, self.items.gram)
        self.users.transform(of_users)
        self.items.transform(of_items)
        return float(errors + 2 * alpha * nuclear_norm)

    def steps(self, alpha: float, tol: float) -> Iterator[Step]:
        cost = np.inf
        while True:
            before = cost
            cost = self.sweep(alpha)
            yield Step(cost, tol > 0 and before - cost <= tol * abs(cost))

    def discounted_gain(self, users: Array, items: Array) -> float:
        """How high each of these items ranks among those that its user has not seen."""
        spans = self.by_user.indptr.astype(np.intp)[users[:, None] + [0, 1]]
        seen = self.by_user.indices.astype(np.int32, copy=False)
        tastes = self.users.rows[users] @ (self.users.basis @ self.items.basis.T).astype(self.by_user.dtype)
        _, best = kernels.topk.largest_products(tastes, self.items.rows, None, HELD_OUT_RANKS, spans, seen)
        _, ranks = np.nonzero(best == items[:, None])
        return float((1 / np.log2(2 + ranks)).sum())


def largest_penalty(weights: csr_array) -> float:
    """About the least at which all factors are zero, and no more. It is the weights' largest singular value."""
    direction = np.ones(weights.shape[1])
    for _ in range(POWER_STEPS):
        direction = weights.T @ (weights @ (direction / np.linalg.norm(direction)))
    return float(np.sqrt(np.linalg.norm(direction)))


def choose_penalty(
    weights: csr_array, typical: float, item_factors: Array, random: np.random.RandomState
) -> tuple[float, Array]:
    """Raise it until items that are held out, one for each of some users, rank lower.

    ``typical`` is the weight of a stored pair. Returns the penalty, and the items' factors to go on from.
    """
    lengths = np.diff(weights.indptr)
    active = np.count_nonzero(lengths), np.count_nonzero(np.bincount(weights.indices))
    noise = typical * sum(np.sqrt(weights.nnz / count) for count in active)
    ceiling = largest_penalty(weights) / 2
    users = random.permutation(np.flatnonzero(lengths > 1))[:MOST_HELD_OUT]
    if len(users) < LEAST_HELD_OUT:
        return float(min(USUAL_PENALTY * noise, ceiling)), item_factors
    held = weights.indptr[users] + random.randint(lengths[users])
    kept = weights.copy()
    kept.data[held] = 0
    kept.eliminate_zeros()
    als = WeightedAlternation(kept, item_factors)
    penalties = np.unique(np.minimum(PENALTIES * noise, ceiling))
    gains: list[float] = []
    for alpha in penalties:
        for _ in range(TRIAL_SWEEPS):
            als.sweep(alpha)
        gains.append(als.discounted_gain(users, weights.indices[held]))
        if gains[-1] == max(gains):
            best = float(alpha), als.items.table()
        elif max(gains[-PATIENCE:]) < max(gains):
            break
    return best
