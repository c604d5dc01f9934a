"""Half a sweep of alternating least squares, and the scores of pairs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin, weights_or_ones


def _same_factors(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    squares = weights_or_ones(given.weights, given.values) * (given.values - given.table[given.partners, -1]) ** 2
    sizes = np.array([squares[start:stop].sum() for start, stop in pairwise(given.starts)])
    yield Claim("costs", compiled.result[1], expected.result[1], 1e-10 * sizes)
    if given.penalties.all():  # or the minimum need not be unique
        yield Claim("rows", compiled.result[0], expected.result[0], 1e-8 * np.sqrt(sizes[:, None] / given.penalties))


@twin(_same_factors)
def solve_factors(
    starts: Array, partners: Array, values: Array, weights: Array | None, table: Array, penalties: Array
) -> tuple[Array, Array]:
    """For each row, the [p, b] that minimises the sum of w (value - b - c - p.q)^2, plus penalties . [p, b]^2."""
    rows, costs = [], []
    for start, stop in pairwise(starts):
        others, w = table[partners[start:stop]], weights_or_ones(weights, values)[start:stop]
        A, targets = np.column_stack([others[:, :-1], np.ones(len(w))]), values[start:stop] - others[:, -1]
        rows.append(np.linalg.lstsq(A.T * w @ A + np.diag(penalties), A.T * w @ targets)[0])
        costs.append(w @ (targets - A @ rows[-1]) ** 2 + penalties @ rows[-1] ** 2)
    return np.array(rows), np.array(costs)


def _same_products(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    sizes = pair_products(abs(given.P), abs(given.Q), given.users, given.items)
    yield Claim("products", compiled.result, expected.result, 1e-14 * sizes)


@twin(_same_products)
def pair_products(P: Array, Q: Array, users: Array, items: Array) -> Array:
    """P[users[i]] . Q[items[i]] for each i; 0 where either number is out of range."""
    known = (users >= 0) & (users < len(P)) & (items >= 0) & (items < len(Q))
    return np.asarray(known * (P[users * known] * Q[items * known]).sum(axis=1))
