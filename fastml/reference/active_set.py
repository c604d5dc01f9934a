"""A quadratic with an L1 penalty, solved exactly by an active-set method, for one penalty or along a path."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_cost(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """With dependent columns w is not unique, but the cost is."""

    def cost(w: Array) -> float:
        step = w - given.start
        return float(step @ (given.gradient + given.H @ step / 2) + given.l1 @ abs(w))

    terms = (abs(expected.result) + abs(given.start)) @ np.sqrt(given.H.diagonal())
    yield Claim("cost", cost(compiled.result), cost(expected.result), 1e-12 * terms**2 + 1e3 * given.enough)
    yield Claim("bound", np.maximum(compiled.result, given.floor), compiled.result)


def sweep_coordinates(H: Array, l1: Array, floor: Array, w: Array, gradient: Array, sweeps: int, enough: float) -> None:
    """Minimise over each w[j] >= floor[j] in turn the quadratic with Hessian H and this gradient, plus l1 . |w|."""
    for _ in range(sweeps):
        before = w.copy()
        for j in range(len(w)):
            correlation = H[j, j] * w[j] - gradient[j]
            w[j] = max(np.sign(correlation) * max(abs(correlation) - l1[j], 0) / H[j, j], floor[j])
            gradient += (w[j] - before[j]) * H[j]
        if H.diagonal() @ (w - before) ** 2 <= enough:
            return


def _solve_for_signs(H: Array, gradient: Array, w: Array, l1: Array, kinked: Array) -> None:
    """Go to the optimum over the free coordinates, holding at zero each that gets there."""
    while (free := (w != 0) | ~kinked).any():
        lengths = np.sqrt(H.diagonal()[free])
        system = H[np.ix_(free, free)] / lengths / lengths[:, None] + 1e-13 * np.eye(len(lengths))
        step = np.zeros_like(w)
        step[free] = -np.linalg.solve(system, (gradient + l1 * np.sign(w))[free] / lengths) / lengths
        crossing = kinked & (np.sign(w) * (w + step) < 0)
        shares = np.divide(-w, step, out=np.full(len(w), np.inf), where=crossing)
        if crossing.any():
            step = np.where(shares == shares.min(), -w, shares.min() * step)
        w += step
        gradient += H @ step
        if not crossing.any():
            return


@twin(_same_cost)
def minimise_l1_quadratic(H: Array, gradient: Array, start: Array, l1: Array, floor: Array, enough: float) -> Array:
    """The w >= floor that minimises the quadratic with Hessian H and this gradient at ``start``, plus l1 . |w|."""
    w = start.copy()
    gradient = gradient.copy()
    for _ in range(100 + len(w)):
        sweep_coordinates(H, l1, floor, w, gradient, 3, enough)
        _solve_for_signs(H, gradient, w, l1, (l1 > 0) | (floor == 0))
        excess = np.where(floor == 0, -gradient, abs(gradient)) - l1
        if not ((excess.clip(0) / np.sqrt(H.diagonal())) ** 2)[w == 0].sum() > enough:
            break
    return w


def _same_gap(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    terms = given.smooth + abs(given.w) @ (given.l1 + abs(given.slopes))
    yield Claim("gap", compiled.result, expected.result, 1e-12 * (terms + expected.result))


@twin(_same_gap)
def duality_gap(
    w: Array, slopes: Array, smooth: float, l1: float, l2: float, positive: bool, factors: Array | None = None
) -> float:
    """A bound on how far an elastic net's cost is above its least. The dual point is the residual, shrunk to fit."""
    factors = np.ones(len(w)) if factors is None else factors
    inverses = np.divide(1, factors, out=np.zeros(len(w)), where=factors > 0)
    violations = np.maximum(-slopes, 0) if positive else abs(slopes)
    if not l1:  # the cost is strongly convex
        violations = np.where(w > 0, slopes, violations)
        return float(violations**2 @ inverses / (2 * l2))
    share = l1 / max(l1, (violations * inverses).max())
    return max(0.0, float((1 - share) ** 2 * smooth + l1 * (factors @ abs(w)) + share * (w @ slopes)))


def same_path(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding decides where a path is given up. The coefficients are unique only with an L2 penalty."""
    count = min(len(compiled.result[0]), len(expected.result[0]))
    W, costs, gaps = (part[:count] for part in compiled.result)
    right_W, right_costs, right_gaps = (part[:count] for part in expected.result)
    slack = 1e-7 * right_costs
    yield Claim("whether it sets out", len(compiled.result[0]) > 0, len(expected.result[0]) > 0)
    yield Claim("costs", costs, right_costs, slack)
    yield Claim("gaps", gaps, right_gaps, 10 * slack)
    if given.l2:
        yield Claim("coefficients", W, right_W, 1e-3 * np.sqrt(slack / (given.l2 * given.alphas[:count]))[:, None])


@twin(same_path)
def follow_path(
    scatter: Array,
    target: int,
    start: Array,
    alphas: Array,
    l1: float,
    l2: float,
    positive: bool,
    factors: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Minimise |y - Z w|^2 / 2 + alpha (l1 |w|_1 + l2 |w|^2 / 2) for each alpha, from the products of [Z, targets].

    Returns the coefficients, costs and duality gaps, up to the first alpha that is zero or that rounding defeats.
    """
    d = len(start)
    factors = np.ones(d) if factors is None else factors
    products = scatter[target, :d]
    target_squares = scatter[target, target]
    floor = np.full(d, 0.0 if positive else -np.inf)
    w = np.maximum(start, floor) * (scatter.diagonal()[:d] > 0)
    found = []
    for alpha in takewhile(bool, alphas):
        H = scatter[:d, :d] + alpha * l2 * np.diag(factors)
        squares = H.diagonal().clip(0)
        np.fill_diagonal(H, np.where(squares > 0, squares, 1))
        w = minimise_l1_quadratic(H, H @ w - products, w, alpha * l1 * factors, floor, 1e-24 * target_squares)
        slopes = H @ w - products
        smooth = (target_squares + w @ (slopes - products)) / 2
        cost = smooth + alpha * l1 * (factors @ abs(w))
        if not cost >= max(1e-7 * target_squares, 1e-9 * (abs(w) @ np.sqrt(squares)) ** 2):
            break
        if (squares[w != 0] <= 1e-280).any():
            break
        found.append([*w, cost, duality_gap(w, slopes, smooth, alpha * l1, alpha * l2, positive, factors)])
    table = np.reshape(found, (-1, d + 2))
    return table[:, :d], table[:, d], table[:, d + 1]
