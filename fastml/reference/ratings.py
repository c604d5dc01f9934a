"""Half a sweep of alternating least squares, and the scores of pairs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse.linalg import cg

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, dense, epsilon, twin, weights_or_ones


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


def _quadratics(starts: Array, partners: Array, weights: Array, Z: Array) -> Iterator[tuple[Array, Array, float]]:
    """For each row, the A, b and c of its cost p'A p - 2 b.p + c."""
    for start, stop in pairwise(starts):
        others, w = Z[partners[start:stop]], weights[start:stop].astype(float)
        yield np.eye(Z.shape[1]) + others.T * (w - 1) @ others, w @ others, w.sum()


def _as_refined(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding can move the last step, so a row is judged by its gradient, and must have the cost that is claimed."""
    Z = dense(given.table) @ given.table_basis
    firsts = dense(given.rows) @ given.row_basis
    reaches = np.linalg.norm(abs(dense(given.rows)) @ abs(given.row_basis), axis=1)
    unit = 100 * epsilon(given.table) * (4 + Z.shape[1])
    gradients, limits, costs, sizes = [], [], [], []
    quadratics = _quadratics(given.starts, given.partners, given.weights, Z)
    for (A, b, c), first, reach, p in zip(quadratics, firsts, reaches, dense(compiled.rows), strict=True):
        length = reach + np.linalg.norm(p)
        pull = np.linalg.norm(A) * length + c
        gradients.append(np.linalg.norm(A @ p - b))
        limits.append(given.reduction * np.linalg.norm(A @ first - b) + unit * pull)
        costs.append(p @ A @ p - 2 * b @ p + c)
        sizes.append(pull * (1 + length))
    yield Claim("gradients", gradients, np.zeros(len(gradients)), limits)
    yield Claim("costs", compiled.result, costs, unit * np.array(sizes))


@twin(_as_refined, writes="rows")
def refine_factors(
    starts: Array,
    partners: Array,
    weights: Array,
    table: Array,
    table_basis: Array,
    rows: Array,
    row_basis: Array,
    reduction: float,
) -> Array:
    """For each row, approach the p that minimises |p|^2 plus the sum of w (1 - p.z)^2 - (p.z)^2 over its partners.

    z is a row of ``table @ table_basis``. Conjugate gradients start at ``rows @ row_basis``, and replace ``rows``.
    """
    costs = []
    for row, (A, b, c) in zip(rows, _quadratics(starts, partners, weights, dense(table) @ table_basis), strict=True):
        first = row.astype(float) @ row_basis
        rounding = epsilon(table) * np.linalg.norm(first)
        step, _ = cg(A, b - A @ first, rtol=max(reduction, epsilon(table)), atol=rounding, maxiter=2 * len(b) + 2)
        p = first + step
        row[:] = p
        costs.append(p @ A @ p - 2 * b @ p + c)
    return np.array(costs)


def _same_products(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    sizes = pair_products(abs(given.P), abs(given.Q), given.users, given.items)
    yield Claim("products", compiled.result, expected.result, 50 * epsilon(given.P) * sizes)


@twin(_same_products)
def pair_products(P: Array, Q: Array, users: Array, items: Array) -> Array:
    """P[users[i]] . Q[items[i]] for each i; 0 where either number is out of range."""
    known = (users >= 0) & (users < len(P)) & (items >= 0) & (items < len(Q))
    return np.asarray(known * (P[users * known] * Q[items * known]).sum(axis=1, dtype=float))
