"""An elastic-net path over more columns than a Gram matrix can hold, by batch screening.

Several penalties are solved over one working set: the support, and the columns with the steepest slopes. One pass over
X then checks the KKT conditions of them all, and the answers up to the first that fails are optima over every column.
"""

from collections.abc import Iterator

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import dense_blocks
from fastml._solvers.glm.directions import FIRST_COLUMNS, MOST_UNKNOWNS
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array

Stretch = tuple[Array, Array, Array]  # the rows [w, b], summed costs and duality gaps of consecutive penalties

FIRST_BATCH = 8  # penalties; later batches are as long as the working sets prove to last
MOST_BATCH = 32  # beyond which a longer batch saves little of a pass, and risks more
MOST_RESIDUALS = 2**22  # of a batch, or its slopes: 32 MiB
MOST_RETRIES = 20  # working sets for one penalty; each may double the support, so few are needed
SLACK = 1e-10  # of the L1 penalty: a slope that exceeds it by less does so by rounding, as a repeated column's may


def by_gram(design: Design, target: int, start: Array, alphas: Array, unit: Penalty) -> Stretch:
    """From the moments alone, for as long as their rounding allows. ``unit`` is the penalty at an alpha of 1."""
    _, mean, _, scatter = design.moments
    d = len(start)
    if unit.factors is not None:  # a constant column has no curvature, so a penalty must hold it at zero
        is_constant = (scatter.diagonal()[:d] <= 0) & (scatter[d + target, :d] == 0)
        unit = unit._replace(factors=np.where(is_constant, 1, unit.factors))
    W, costs, gaps = kernels.active_set.follow_path(scatter, d + target, start, alphas, *unit)
    return with_intercepts(W, mean[:d], mean[d + target]), costs, gaps


def with_intercepts(W: Array, mean: Array, target_mean: float) -> Array:
    return np.concatenate([W, (target_mean - W @ mean)[:, None]], axis=1)


def violations_of(slopes: Array, penalty: Penalty) -> Array:
    """What the L1 strength must outweigh to keep each coefficient zero; 0 for one that is not penalised."""
    pulls = -slopes if penalty.positive else np.asarray(abs(slopes))
    if penalty.factors is None:
        return pulls
    return np.divide(pulls, penalty.factors, out=np.zeros(pulls.shape), where=penalty.factors > 0)


def in_use(w: Array, penalty: Penalty) -> Array:
    """The support, and the columns that are not penalised."""
    return np.asarray(w != 0 if penalty.factors is None else (w != 0) | (penalty.factors == 0))


def working_set(used: Array, violations: Array, most: int = MOST_UNKNOWNS) -> Array:
    size = min(FIRST_COLUMNS + 2 * int(used.sum()), most)
    if size >= len(used):
        return np.arange(len(used))
    return np.sort(np.argpartition(np.where(used, -np.inf, -violations), size)[:size])


def _slopes(objective: Objective, part: Design, W: Array) -> Array:
    """The loss's gradient over all the columns, for each row [w, b] of coefficients for a part of them."""
    errors = kernels.affine.scores(part.X, np.ascontiguousarray(W[:, :-1]), W[:, -1].copy(), False)[0] - part.Y
    if objective.intercept:  # a column's offset would magnify the rounding that is left in their mean
        errors -= np.average(errors, axis=0, weights=objective.weights)
    if objective.weights is not None:
        errors *= objective.weights[:, None]
    if objective.X.dtype == float:
        return np.asarray(errors.T @ objective.X)
    return np.asarray(sum(errors[rows].T @ block for rows, block in dense_blocks(objective.X)))


def by_screening(objective: Objective, w: Array, alphas: Array, unit: Penalty, most_support: int) -> Iterator[Stretch]:
    """It stops when the support exceeds ``most_support`` or outgrows a working set, or where ``by_gram`` does."""
    n, d = objective.X.shape
    violations = violations_of(objective.first_point().gradient[0, :-1], unit)
    design = Design(objective.X, objective.y[:, None], objective.weights, objective.intercept)
    most_support = min(most_support, MOST_UNKNOWNS * 3 // 4)
    longest = min(MOST_BATCH, 1 + MOST_RESIDUALS // max(n, d))
    batch = FIRST_BATCH
    retries = 0
    while len(alphas) and retries < MOST_RETRIES and np.count_nonzero(used := in_use(w, unit)) <= most_support:
        columns = working_set(used, violations)
        part = design.of_columns(columns)
        own = unit if unit.factors is None else unit._replace(factors=unit.factors[columns])
        found, costs, gaps = by_gram(part, 0, w[columns], alphas[: min(batch, longest)], own)
        if not len(found):
            return
        W = np.zeros((len(found), d + 1))
        W[:, np.append(columns, d)] = found
        each = violations_of(_slopes(objective, part, found), unit)
        outside = np.ones(d, bool)
        outside[columns] = False
        holds = each.max(axis=1, where=outside, initial=0) <= (1 + SLACK) * unit.l1 * alphas[: len(found)]
        proved = len(found) if holds.all() else int(holds.argmin())
        yield W[:proved], costs[:proved], gaps[:proved]

        nearest = min(proved, len(found) - 1)  # to the next penalty's optimum
        w, violations = W[nearest, :-1], each[nearest]
        alphas = alphas[proved:]
        batch = 2 * proved if holds.all() else proved + 1
        retries = 0 if proved else retries + 1
