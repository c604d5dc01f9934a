"""Coordinate descent on the duals of linear SVMs. z[i] is row i of X followed by the constant ``bias``.

With one output, w is the sum of beta[i] z[i], and the dual is

    minimise  |w|^2 / 2 + sum(ridge beta^2) / 2 - sum(targets beta) + epsilon sum(|beta|)   with  lower <= beta <= upper

A classifier's targets are 1 and -1, and each beta has its target's sign. In Crammer and Singer's dual, each row has
shares of the classes that sum to 1. W[c] is the sum of costs[i] ([c is i's label] - shares[i, c]) z[i], and it is

    minimise  |W|^2 / 2 - sum(costs[i] (1 - shares[i, i's label]))   with  shares >= 0
"""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, twin


def _row(X: Matrix, i: int, bias: float) -> tuple[Array, Array]:
    """The columns that z[i] stores, and its values there."""
    if isinstance(X, np.ndarray):
        return np.arange(X.shape[1] + 1), np.append(X[i].astype(float), bias)
    entries = slice(X.indptr[i], X.indptr[i + 1])
    return np.append(X.indices[entries], X.shape[1]), np.append(X.data[entries].astype(float), bias)


def _same_point(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("beta", compiled.beta, expected.beta, 1e-10 * abs(expected.beta).max())
    yield Claim("w", compiled.w, expected.w, 1e-10 * abs(expected.w).max())


@twin(_same_point, writes="beta w")
def descend(
    X: Matrix,
    bias: float,
    targets: Array,
    epsilon: float,
    lower: Array,
    upper: Array,
    ridge: Array,
    rates: Array,
    order: Array,
    beta: Array,
    w: Array,
) -> None:
    """For each i of ``order`` in turn, take a proximal step of rates[i] in beta[i], and move w with it."""
    for i in order:
        columns, z = _row(X, i, bias)
        moved = beta[i] - rates[i] * (z @ w[columns] - targets[i] + ridge[i] * beta[i])
        moved = np.sign(moved) * max(abs(moved) - rates[i] * epsilon, 0)
        moved = min(max(moved, lower[i]), upper[i])
        w[columns] += (moved - beta[i]) * z
        beta[i] = moved


def _same_coast(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("before", compiled.before, expected.before)
    yield Claim("beta", compiled.beta, expected.beta, 1e-14 * abs(expected.beta).max())
    yield Claim("coef", compiled.coef, expected.coef, 1e-10 * abs(expected.coef).max())


@twin(_same_coast, writes="before beta coef")
def coast(
    X: Matrix, share: float, lower: Array, upper: Array, kinked: bool, before: Array, beta: Array, coef: Array
) -> None:
    """Move beta on by this share of its way from ``before``, and coef = beta X with it.

    ``before`` becomes the old beta. A variable stops at its bounds and, if ``kinked``, at zero.
    """
    moved = (beta + share * (beta - before)).clip(lower, upper)
    if kinked:
        moved[moved * beta <= 0] = 0
    coef += (moved - beta) @ X
    before[:] = beta
    beta[:] = moved


def _onto_simplex(points: Array) -> Array:
    """The nearest rows that are not negative and sum to 1."""
    points = points - points.max(axis=-1, keepdims=True)
    thresholds = (-np.sort(-points).cumsum(axis=-1) - 1) / np.arange(1, points.shape[-1] + 1)
    return np.asarray(np.maximum(points - thresholds.max(axis=-1, keepdims=True), 0))


def _same_shares(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("shares", compiled.shares, expected.shares, 1e-9)
    yield Claim("W", compiled.W, expected.W, 1e-9 * abs(expected.W).max())


@twin(_same_shares, writes="shares W")
def descend_classes(
    X: Matrix, bias: float, labels: Array, costs: Array, rates: Array, order: Array, shares: Array, W: Array
) -> None:
    """For each i of ``order`` in turn, take a projected step of rates[i] in shares[i], and move W with it."""
    for i in order:
        columns, z = _row(X, i, bias)
        moved = _onto_simplex(shares[i] + rates[i] * (W[:, columns] @ z + (np.arange(len(W)) != labels[i])))
        W[:, columns] += np.outer(costs[i] * (shares[i] - moved), z)
        shares[i] = moved


def _same_hinges(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    size = 1 + given.margin + abs(given.scores).max(axis=1)
    losses, shares, counts = compiled.result
    yield Claim("losses", losses, expected.result[0], 1e-13 * size)
    yield Claim("shares", shares, expected.result[1], 1e-13 * size[:, None])
    yield Claim("counts", counts, np.count_nonzero(shares, axis=1))  # rounding decides on a share near zero


@twin(_same_hinges)
def smooth_classes(scores: Array, labels: Array, margin: float, centers: Array) -> tuple[Array, Array, Array]:
    """Each row's smoothed multiclass hinge, the shares that attain it, and how many of those are not zero.

    With u the classes' violations of the margin, it is the most that shares @ u - |shares - center|^2 / 2 can be on the
    simplex, less what that is when the row's own class has all.
    """
    own = np.eye(scores.shape[1])[labels]
    violations = scores - (scores * own).sum(axis=1, keepdims=True) + margin * (1 - own)
    shares = _onto_simplex(centers + violations)
    losses = (shares * violations - (shares - centers) ** 2 / 2 + (own - centers) ** 2 / 2).sum(axis=1)
    return losses, shares, np.count_nonzero(shares, axis=1)
