"""Ways to a Newton step: by a factorisation over columns or rows, by conjugate gradients, and proximal Newton."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import to_dense
from fastml._base.stats.levels import diagonal_block
from fastml._solvers.conjugate_gradients import conjugate_gradients, inner
from fastml._solvers.glm.families import POISSON
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty, Point, cholesky_solver
from fastml._solvers.glm.preconditioners import (
    Solver,
    class_gram_solver,
    diagonal_solver,
    sampled_scatter,
    shared_gram_solver,
)
from fastml._types.enums import Family
from fastml._typing import Array

ROWS_PER_COLUMN = 200  # so many sampled rows give a Hessian whose step leaves under 1% of the decrement
MOST_EXPLAINED = 0.5  # of the labels' variance: a first step is stretched at most as if it explained this
SHORT_SPARSE_ROW = 24  # stored values; up to here a whole Hessian costs less than sampling and the steps that it adds
SHORT_DENSE_ROW = 16  # likewise, for a fit without a penalty, which must go on to a summary's precision
LEAST_RATIO = 1e-3  # of a level's count to the expected; one with less may have none, and so no finite best step
SAMPLED_PROGRESS = 0.5  # if the decrement falls by less than this factor, the sample is not good enough
DAMPED = 0.1  # a step was damped if the cost fell by all its decrement, and as much remains, each to within this share
NOISE = 1e-14  # of the cost; pursuing a smaller decrement would fit the rounding of dependent columns
WOODBURY_LIMIT = 1e9  # of the Hessian's trace over the penalty: a step through the rows loses so many digits
PRECONDITIONER_COLUMNS = 1024  # up to which a whole Gram matrix repays its cost as a preconditioner
FACTOR_VALUES = 2**23  # that the classes' own preconditioners may take, however small X is
MOST_PRODUCTS = 500  # for one step
TIGHT_TRUNCATION = 1e-3  # the truncation tolerance for a step that may be the last
EXHAUSTED = 1e-18  # of the cost: a proximal step is solved until less is left to gain
FIRST_COLUMNS = 128  # in a working set, which then doubles with the support
MOST_UNKNOWNS = 4096  # in a working set, whose Hessian is held; a larger support is improved a part at a time


class Direction(NamedTuple):
    step: Array
    decrement: float  # the squared Newton decrement: the cost's fall along the step, to first order
    exact: bool  # whether the whole step leaves nothing to remove from the quadratic model


def _newton_step(
    objective: BaseObjective,
    point: Point,
    l2: Array,
    solve: Solver,
    gradient: Array,
    truncation: Callable[[float], float],
) -> tuple[Array, int]:
    """The step by preconditioned conjugate gradients, and the number of products that it took.

    Nash's rule stops them when a product adds less than ``truncation(decrement)`` of the average of those before it.
    """
    step = np.zeros_like(gradient)
    decrement = 0.0
    count = 0
    for fall, _ in conjugate_gradients(lambda V: objective.product(point, V) + l2 * V, solve, step, gradient):
        decrement += 2 * fall
        count += 1
        if count >= MOST_PRODUCTS or 2 * fall * count < truncation(decrement) * decrement:
            break
    return step if step.any() else -solve(gradient), count


def _stretch(explained: float, variance: float) -> float:
    """By how much to lengthen logistic regression's first step, which saves about one more.

    From a constant, that step is the least-squares fit of the labels, and its decrement per row is the share of their
    ``variance`` that is ``explained``. The linear discriminant is that fit over 1 - explained, and is far nearer the
    optimum. With uneven classes the step overshoots for the rarer one, so the stretch fades with the variance.
    """
    return 1 / (1 - min(explained, MOST_EXPLAINED) * (4 * variance) ** 2)


def _level_corrections(H: Array, gradient: Array) -> Array:
    """What makes Poisson's step exact for each level of a long factor, which saves about one more.

    Alone, a level that has 1 + u times its expected count gets the Newton step u, where the best is log(1 + u).
    """
    corrections = np.zeros(len(H))
    if levels := diagonal_block(H):
        expected = H.diagonal()[levels]
        is_indicator = (expected > 0) & np.isclose(H[-1, levels], expected, atol=0)
        u = np.divide(-gradient[levels], expected, out=np.zeros(len(expected)), where=is_indicator)
        u[u < LEAST_RATIO - 1] = 0
        corrections[levels] = np.log1p(u) - u
    return corrections


class Factorised:
    """On tall data the Hessian comes from rows drawn by their curvature, for as long as that serves.

    The gradient always uses every row, so the optimum is the same. Columns so nearly dependent that the Hessian rounds
    their difference away damp the steps; its factor then only preconditions conjugate gradients.
    """

    def __init__(self, objective: BaseObjective, penalty: Penalty) -> None:
        self.objective = objective
        self.l2 = objective.strengths(penalty)[1]
        n, d, size, _, dense = objective.layout
        self.rows = ROWS_PER_COLUMN * max(d, 20)
        is_long = (any(penalty) or d > SHORT_DENSE_ROW) if dense else size > SHORT_SPARSE_ROW * n
        worthwhile = n > 2 * self.rows and is_long
        self.sampling = worthwhile and objective.outputs == 1 and not objective.is_quadratic
        self.decrement = self.cost = np.inf
        self.damped = False
        self.solve: Solver | None = None  # by the last Hessian, if that was of every row

    def __call__(self, point: Point, gradient: Array, cost: float) -> Direction:
        objective = self.objective
        if self.sampling and isinstance(objective, Objective):
            form = partial(sampled_scatter, objective, point.curvatures[:, 0], self.rows)
        else:
            self.sampling = False  # only rows in memory can be sampled
            form = partial(objective.hessian, point)
        H = objective.nearby_hessian(point, form, sampled=self.sampling)
        missed = (H.diagonal() == 0) & (gradient.ravel() != 0)  # a column that only rare rows have
        H[np.diag_indices_from(H)] += np.tile(self.l2, len(gradient))
        factor = cholesky_solver(H)

        def solve(slopes: Array) -> Array:
            return factor(slopes.reshape(1, -1)).reshape(slopes.shape)

        step = -solve(gradient)
        decrement = -inner(gradient, step)
        if self.sampling and (missed.any() or not decrement < min(SAMPLED_PROGRESS * self.decrement, 4 * cost)):
            self.sampling = False
            return self(point, gradient, cost)
        self.solve = None if self.sampling else solve
        from_rows = len(point.curvatures) or point.hessian is not None  # a Gram matrix's products are no more precise
        if np.isfinite(self.decrement) and from_rows and not missed.any():
            self.damped |= (
                max(abs(self.cost - cost - self.decrement), abs(decrement - self.decrement)) < DAMPED * self.decrement
            )
        self.decrement = decrement
        self.cost = cost
        if self.damped and decrement > NOISE * cost:
            step = _newton_step(self.objective, point, self.l2, solve, gradient, lambda decrement: TIGHT_TRUNCATION)[0]
        linear = missed & (H.diagonal() == 0)
        if linear.any():  # the loss is linear along these, so any length will do for the line search to cut
            step.ravel()[linear] -= gradient.ravel()[linear] * (cost / inner(gradient, gradient))
        if self.sampling and objective.loss.family == Family.BERNOULLI and not point.W[0, :-1].any():
            step *= _stretch(decrement / objective.weight, point.curvatures.sum() / objective.weight)
        if objective.loss == POISSON and not (self.sampling or self.l2.any()):
            corrected = step + _level_corrections(H, gradient[0])
            step = corrected if -inner(gradient, corrected) > decrement / 2 else step
        return Direction(step, -inner(gradient, step), not self.sampling)


class ThroughRows:
    """The factorised step for wide X, one output and an L2 penalty, from a system of the rows (Woodbury's identity).

    With S = diag(curvatures)^1/2 (X - origin), (S'S + l2 I)^-1 g = (g - S' (S S' + l2 I)^-1 S g) / l2. The intercept
    is eliminated first. Rows without curvature drop out.
    """

    def __init__(self, objective: Objective, penalty: Penalty) -> None:
        self.intercept = objective.intercept
        self.l2 = objective.strengths(penalty)[1]
        self.rows = np.subtract(to_dense(objective.X), objective.origin, dtype=float)
        with np.errstate(over="ignore", invalid="ignore"):
            self.gram = self.rows @ self.rows.T
        self.through_columns = Factorised(objective, penalty)

    def __call__(self, point: Point, gradient: Array, cost: float) -> Direction:
        l2 = self.l2[0]
        curvatures = point.curvatures[:, 0]
        curved = np.flatnonzero(curvatures)
        is_safe = len(curved) and curvatures.min() >= 0 and np.isfinite(self.gram.trace())
        if not (is_safe and inner(curvatures, self.gram.diagonal()) < WOODBURY_LIMIT * l2):
            return self.through_columns(point, gradient, cost)
        roots = np.sqrt(curvatures[curved])
        system = self.gram[curved][:, curved] * roots * roots[:, None]
        system.flat[:: len(system) + 1] += l2
        slopes = gradient[0, :-1]
        for_slopes, for_ones = cholesky_solver(system)(np.array([roots * (self.rows @ slopes)[curved], roots]))
        shift = 0.0
        if self.intercept:
            shift = (gradient[0, -1] - roots @ for_slopes) / (l2 * roots @ for_ones + self.l2[-1])
        shares = np.zeros(len(curvatures))
        shares[curved] = roots * (for_slopes + l2 * shift * for_ones)
        step = np.append((shares @ self.rows - slopes) / l2, -shift)[None]
        return Direction(step, -inner(gradient, step), True)


class HessianFree:
    """Preconditioned conjugate gradients, stopped sooner the further the optimum is."""

    def __init__(self, objective: BaseObjective, penalty: Penalty, share: float) -> None:
        """A decrement of twice ``share`` of the cost would end the fit, so such a step is solved more closely."""
        self.objective = objective
        self.l2 = objective.strengths(penalty)[1]
        self.share = share
        n, d, size, *_ = objective.layout
        k = objective.outputs
        self.use_gram = d <= min(n, PRECONDITIONER_COLUMNS) and size > n * d / 10
        self.by_class = k > 1 and k * d * d <= max(size / 4, FACTOR_VALUES)
        self.solve: Solver | None = None
        self.products = 0  # since the preconditioner was made

    def _preconditioner(self, point: Point) -> Solver:
        """Gram matrices are kept until the products have cost about as much as new ones would."""
        if not (self.use_gram and isinstance(self.objective, Objective)):
            return diagonal_solver(*self.objective.column_scales(point, self.l2))
        if self.solve is None or self.products > 2 * self.objective.outputs:
            make = class_gram_solver if self.by_class and self.solve else shared_gram_solver
            self.solve = None  # frees the old factors first
            self.solve = make(self.objective, point, self.l2)
            self.products = 0
        return self.solve

    def __call__(self, point: Point, gradient: Array, cost: float) -> Direction:
        def truncation(decrement: float) -> float:
            return (
                TIGHT_TRUNCATION
                if decrement <= 2 * self.share * cost
                else min(0.3, max(0.05, float(np.sqrt(decrement / cost))))
            )

        step, products = _newton_step(self.objective, point, self.l2, self._preconditioner(point), gradient, truncation)
        self.products += products
        return Direction(step, -inner(gradient, step), False)


class Proximal:
    """Proximal Newton, over a working set: the support, and the columns that most violate the KKT conditions."""

    def __init__(self, objective: BaseObjective, penalty: Penalty) -> None:
        self.objective = objective
        self.l1, self.l2 = objective.strengths(penalty)
        self.floor = np.append(np.full(len(self.l1) - 1, 0 if penalty.positive else -np.inf), -np.inf)
        self.spared = penalty.spares_some and (self.l1 + self.l2)[:-1] == 0  # these are in every working set
        self.solved: Array | None = None  # the columns over which a quadratic loss is at its minimum

    def __call__(self, point: Point, gradient: Array, cost: float) -> Direction:
        W = point.W
        k = len(point.W)
        zero_excess = (np.where(self.floor == 0, -gradient, abs(gradient)) - self.l1).clip(0)
        excess = abs(np.where(W == 0, zero_excess, gradient + self.l1 * np.sign(W))[:, :-1])
        violations = ((excess / (excess.max() or 1)) ** 2).sum(axis=0)  # scaled, so that the squares cannot underflow
        if self.solved is not None and not np.delete(violations, self.solved).any():
            return Direction(np.zeros_like(W), 0, True)

        used = W[:, :-1].any(axis=0) | self.spared
        limit = MOST_UNKNOWNS // k
        size = min(max(FIRST_COLUMNS, 2 * used.sum()), max(limit, 1))
        columns = np.flatnonzero(used | (violations > 0))
        whole = len(columns) <= size
        in_parts = used.sum() >= limit * 3 // 4
        if not whole:
            priorities = np.where(used & ~in_parts, np.inf, violations)[columns]
            columns = np.sort(columns[np.argpartition(-priorities, size)[:size]])
            whole = in_parts and violations[columns].sum() > violations.sum() / 10  # its decrement then stands for all

        own = np.append(columns, -1)
        H = self.objective.hessian(point, None if len(columns) == W.shape[1] - 1 else columns)
        H[np.diag_indices_from(H)] += np.tile(self.l2[own], k)
        slopes = gradient[:, own].ravel()
        before = W[:, own].ravel()
        flat = np.flatnonzero(H.diagonal() <= 0)
        H[flat, flat] = (abs(slopes[flat]) + np.tile(self.l1[own], k)[flat]) ** 2 / cost + 1e-300
        after = kernels.active_set.minimise_l1_quadratic(
            H, slopes, before, np.tile(self.l1[own], k), np.tile(self.floor[own], k), EXHAUSTED * cost
        )
        step = np.zeros_like(W)
        step[:, own] = (after - before).reshape(k, -1)
        self.solved = columns if self.objective.is_quadratic else None
        decrement = -inner(gradient, step) - float((self.l1 * (abs(W + step) - abs(W))).sum())
        return Direction(step, decrement, whole)
