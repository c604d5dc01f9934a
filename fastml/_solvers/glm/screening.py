"""An elastic-net path over more columns than a Gram matrix can hold, by batch screening.

Several penalties are solved over one working set: the support, and the columns with the steepest slopes. One pass over
X then checks the KKT conditions of them all, and the answers up to the first that fails are optima over every column.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.input.features import dense_blocks
from fastml._base.stats.moments import column_spread
from fastml._solvers.conjugate_gradients import inner
from fastml._solvers.glm.directions import FIRST_COLUMNS, MOST_UNKNOWNS
from fastml._solvers.glm.objective import Objective, Penalty
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array, Matrix

Stretch = tuple[Array, Array, Array]  # the rows [w, b], summed costs and duality gaps of consecutive penalties

FIRST_BATCH = 8  # penalties; later batches are as long as the working sets prove to last
MOST_BATCH = 32  # beyond which a longer batch saves little of a pass, and risks more
MOST_RESIDUALS = 2**22  # of a batch, or its slopes: 32 MiB
MOST_RETRIES = 20  # working sets for one penalty; each may double the support, so few are needed
SPARSE_SIDE = 256  # rows and columns of a working set, from which iterating beats factorising a dense Gram matrix
MOST_DENSITY = 0.1  # of such a working set
MOST_PRODUCTS = 2**25  # in a sparse Gram matrix, which then takes as much room as the largest dense one and its factor
MOST_OFFSET = 1000  # of a column's squared mean over its variance: a sparse Gram matrix is not centred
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


def is_large_and_sparse(X: Matrix) -> bool:
    """Whether the columns are many and seldom meet in a row, as words do."""
    n, d = X.shape
    return bool(sparse.issparse(X) and min(n, d) >= SPARSE_SIDE and 0 < X.size <= MOST_DENSITY * n * d)


def suits_iteration(design: Design) -> bool:
    if not is_large_and_sparse(design.X):
        return False
    _, mean, variance = column_spread(design.X, design.weights)
    if not variance.any():  # the weights may leave no entry at all
        return False
    return bool(np.isfinite(variance).all() and (design.intercept * mean**2 <= MOST_OFFSET * variance).all())


def by_iteration(design: Design, start: Array, alphas: Array, unit: Penalty) -> Stretch:
    """As ``by_gram``, for CSR and one target. The intercept is one more column, so that nothing is filled in."""
    n, d = design.X.shape
    order = np.argsort(-np.bincount(design.X.indices, minlength=d), kind="stable")
    Z = sparse.csr_array(design.X, dtype=float)[:, order]
    y = design.Y[:, 0]
    start = start[order]
    factors = np.ones(d) if unit.factors is None else unit.factors[order]
    level = 0.0
    if design.intercept:
        level = float(np.average(y, weights=design.weights))
        start = np.append(-np.average(Z @ start, weights=design.weights), start)
        factors = np.append(0, factors)
        Z = sparse.hstack([sparse.csr_array(np.ones((n, 1))), Z], format="csr")
    roots = design.root_weights(slice(None))[:, 0]
    if design.weights is not None:
        Z = sparse.diags_array(roots) @ Z
    lengths = np.diff(Z.indptr).astype(float)
    capacity = int(min(inner(lengths, lengths) / 2, d * d / 2, MOST_PRODUCTS))
    found, costs, gaps = kernels.sparse_path.follow_path(
        Z, roots * (y - level), start, alphas, *unit[:3], factors, design.intercept, capacity
    )
    W = np.zeros((len(found), d + 1))
    W[:, order] = found[:, -d:]
    if design.intercept:
        W[:, d] = level + found[:, 0]
    return W, costs, gaps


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


def _solve_part(part: Design, start: Array, alphas: Array, unit: Penalty, iterate: bool) -> Stretch:
    if iterate and suits_iteration(part):
        return by_iteration(part, start, alphas, unit)
    if len(start) > MOST_UNKNOWNS:
        return np.empty((0, len(start) + 1)), np.empty(0), np.empty(0)
    return by_gram(part, 0, start, alphas, unit)


def by_screening(
    objective: Objective, w: Array, alphas: Array, unit: Penalty, most_support: int, *, iterate: bool
) -> Iterator[Stretch]:
    """It stops when the support exceeds ``most_support`` or outgrows a working set, or where a set's solver does.

    With ``iterate``, the sets that suit ``by_iteration`` go to it, and may have any size.
    """
    n, d = objective.X.shape
    violations = violations_of(objective.first_point().gradient[0, :-1], unit)
    design = Design(objective.X, objective.y[:, None], objective.weights, objective.intercept)
    if not iterate:
        most_support = min(most_support, MOST_UNKNOWNS * 3 // 4)
    longest = min(MOST_BATCH, 1 + MOST_RESIDUALS // max(n, d))
    batch = FIRST_BATCH
    retries = 0
    while len(alphas) and retries < MOST_RETRIES and np.count_nonzero(used := in_use(w, unit)) <= most_support:
        columns = working_set(used, violations, d if iterate else MOST_UNKNOWNS)
        part = design.of_columns(columns)
        own = unit if unit.factors is None else unit._replace(factors=unit.factors[columns])
        found, costs, gaps = _solve_part(part, w[columns], alphas[: min(batch, longest)], own, iterate)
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
