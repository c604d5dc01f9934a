"""Solving SVM duals in the cheapest precision that can certify the tolerance.

Kernel values are first computed in float32, with the gradient in float64. The solver tracks how far rounding may have
moved the KKT gap; where that hides the tolerance, it carries on from the same coefficients with float64 values, on the
rows near the margin if that is enough.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import tee
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import side_by_side_count
from fastml._base.driver import progress
from fastml._base.stats.moments import Spread
from fastml._types.arguments import Kernel, Outcome, Problems, SMOSettings
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix

BATCH_VARIABLES = 2**19  # problems are handed to the threads together until they have this many variables
FLOAT32_RANGE = 1e15  # kernel values and steps within this factor of 1 can be squared or multiplied in float32
TABLE_BYTES = 2**30  # for the tables of all the searches that run side by side
TABLE_COLUMNS = 12  # with fewer values in a row, computing a kernel value is as quick as reading it
ROWS_PER_SUPPORT_VECTOR = 2  # of the kernel matrix, that a fit computes at the least
CLEARANCE = 8  # times the KKT gap and its noise: a row so far outside the margin is not expected to come in
SUM_ROUNDING = 1e-13  # of a sum of coefficients


class Problem(NamedTuple):
    """One dual; fastml.reference.smo states it."""

    rows: Array
    lower: Array
    upper: Array
    linear: Array
    beta: Array


class Solved(NamedTuple):
    rows: Array
    beta: Array
    fitted: Array  # the decision function at the rows
    outcome: Outcome
    converged: bool
    precise: bool  # whether float32 kernel values were too coarse


def warm_start(problem: Problem, last: Problem, solved: Solved) -> Problem:
    """Start ``problem`` from the solution of ``last``, which differs in its bounds or its sum (alpha seeding).

    A coefficient that was at a bound follows it, unless the bounds widen far and many coefficients were free: most
    then stop short of the new bound. Those that gain most by it go back towards zero, until the sum is right.
    """
    if not (solved.converged and np.array_equal(problem.rows, last.rows)):
        return problem
    beta = solved.beta.clip(problem.lower, problem.upper)
    top = (beta > 0) & (solved.beta >= last.upper)
    bottom = (beta < 0) & (solved.beta <= last.lower)
    support = np.count_nonzero(beta)
    free = support - np.count_nonzero(top | bottom)
    if free * (problem.upper - problem.lower).sum() <= support * (last.upper - last.lower).sum():
        beta[top] = problem.upper[top]
        beta[bottom] = problem.lower[bottom]
    excess = beta.sum() - problem.beta.sum()
    sign = np.sign(excess)
    givers = np.flatnonzero(sign * beta > 0)
    givers = givers[np.argsort(-sign * (solved.fitted + last.linear)[givers], kind="stable")]
    sizes = abs(beta[givers])
    if sizes.sum() < abs(excess):
        return problem
    left = sizes.cumsum() - abs(excess)
    rounding = SUM_ROUNDING * sizes.sum()  # which must not take a coefficient off a bound: it would set the intercept
    beta[givers] = sign * np.where(left > sizes - rounding, sizes, left * (left > rounding))
    return problem._replace(beta=beta)


def _fixes_intercept(problem: Problem, beta: Array) -> bool:
    """Whether a coefficient is clearly free. If none is, a range of intercepts is optimal, and the start picks one."""
    room = np.minimum(abs(beta), np.minimum(beta - problem.lower, problem.upper - beta))
    return bool(room.max() > SUM_ROUNDING * abs(beta).sum())


def _clearances(problems: Problems, beta: Array, gradient: Array, intercepts: Array) -> Array:
    """How far each zero coefficient's slope is from making it move; 0 for the others, and for those that are fixed."""
    slopes = gradient + intercepts.repeat(np.diff(problems.starts))
    rising = np.where(problems.upper > 0, problems.epsilon + slopes, np.inf)
    falling = np.where(problems.lower < 0, problems.epsilon - slopes, np.inf)
    return np.where((beta == 0) & (problems.lower < problems.upper), np.minimum(rising, falling), 0)


class Table(NamedTuple):
    """The rows' squared distances for an RBF kernel, or else their products, in float32.

    Likely support vectors come first, so that the part of it that SMO keeps reading stays in the processor's cache.
    """

    places: Array  # of the rows as they were given
    X: Matrix  # in the table's order
    values: Array


class Reuse:
    """What a fit leaves for those that follow it on the same rows, with the same weights and kind of kernel."""

    def __init__(self) -> None:
        self.fits_left = 0  # after the present one
        self.spread: Spread | None = None
        self.copies: dict[type, tuple[Matrix, Array]] = {}  # X and its origin, by precision
        self.table: Table | None = None
        self.last: list[tuple[Problem, Solved]] = []

    def branch(self) -> "Reuse":
        """For fits that run beside the others: they read the same table, but have no solution to start from."""
        branch = copy(self)
        branch.last = []
        return branch


class BoxQP:
    """The kernel matrix of X less ``origin``, and the settings for duals over its rows."""

    def __init__(
        self, X: Matrix, kernel: Kernel, origin: Array, settings: SMOSettings, verbose: int, reuse: Reuse
    ) -> None:
        self.verbose = verbose
        self.X = X
        self.kernel = kernel
        self.origin = origin.astype(X.dtype)
        self.settings = settings
        # How many roundings' worth a kernel value may be off by, and how large the values are.
        self.roundings = 1.0
        self.size = 1.0
        if (spread := reuse.spread) is not None:
            self.size = float((spread.variance + (spread.mean - self.origin) ** 2).sum())
            self.roundings = 1 + np.sqrt(X.shape[1]) / 8
            if kernel.formula == Formula.RBF:
                exponent = kernel.gamma * self.size
                self.roundings = self.roundings * min(1 + exponent, 16) + np.sqrt(exponent)
            elif kernel.formula == Formula.POLYNOMIAL:
                self.roundings *= 1 + kernel.degree
            elif kernel.formula == Formula.SIGMOID:
                self.roundings *= 1 + kernel.gamma * self.size
        self.reuse = reuse
        self.ran_in_float32 = False
        reuse.copies[X.dtype.type] = X, self.origin

    def _in_precision(self, dtype: type) -> tuple[Matrix, Array]:
        if dtype not in self.reuse.copies:
            X = self.X
            if isinstance(X, np.ndarray):  # centred before it is rounded
                X = np.subtract(X, self.origin, out=np.empty(X.shape, dtype), dtype=float, casting="same_kind")
            self.reuse.copies[dtype] = X.astype(dtype, copy=False), np.zeros(X.shape[1], dtype)
        return self.reuse.copies[dtype]

    def _repays_table(self, support: int) -> bool:
        """Whether fits with so many support vectors would compute more rows than it has, and there is room for it."""
        n = self.X.shape[0]
        costly = self.kernel.formula != Formula.PRECOMPUTED and self.X.size >= TABLE_COLUMNS * n
        repaid = ROWS_PER_SUPPORT_VECTOR * support * self.reuse.fits_left > n
        return bool(self.ran_in_float32 and costly and repaid and 4 * n * n * side_by_side_count() <= TABLE_BYTES)

    def _table(self, order: Array) -> Table:
        X, origin = self._in_precision(np.float32)
        X = X[order]
        formula = Formula.SQUARED_DISTANCE if self.kernel.formula == Formula.RBF else Formula.LINEAR
        points = X - origin if formula == Formula.LINEAR and origin.any() else X
        values = np.empty((len(order), len(order)), np.float32)
        kernels.pairwise.kernel_matrix(points, points, Kernel(formula), values)
        return Table(order.argsort(), X, values)

    def _float32_may_do(self, problems: Problems) -> bool:
        if self.kernel.formula == Formula.PRECOMPUTED:
            return bool(self.X.dtype == np.float32)
        widest = (problems.upper - problems.lower).max()
        in_range = (
            min(self.size, widest, self.settings.tol) > 1 / FLOAT32_RANGE and max(self.size, widest) < FLOAT32_RANGE
        )
        return bool(in_range and self.roundings * np.finfo(np.float32).eps < self.settings.tol / 10)

    def _run(self, problems: Problems, dtype: type, spent: int) -> tuple[Array, Array, Array]:
        resolution = self.roundings * float(np.finfo(dtype).eps)
        settings = self.settings._replace(resolution=resolution, max_updates=self.settings.max_updates - spent)
        X, origin = self._in_precision(dtype)
        values = None
        if dtype == np.float32 and self.reuse.table:
            places, X, values = self.reuse.table
            problems = problems._replace(rows=places[problems.rows])
        with progress("SMO", None, self.verbose, measure="KKT gap") as report:
            beta, gradient, outcomes = kernels.smo.solve(X, origin, self.kernel, problems, settings, report, values)
            report(int(outcomes[:, -1].sum()), outcomes[:, 1].max())
        return beta, gradient, outcomes

    def _polish(self, problems: Problems, gradient: Array, outcomes: Array) -> tuple[Array, Array, Array] | None:
        """Finish a float32 solution in float64 without the rows far outside the margin, if they prove to stay there."""
        intercepts, gaps, _, noise, spent = outcomes.T
        sizes = np.diff(problems.starts)
        near = _clearances(problems, problems.beta, gradient, intercepts) <= CLEARANCE * (gaps + noise).repeat(sizes)
        counts = np.add.reduceat(near, problems.starts[:-1])
        if 2 * counts.sum() > len(near) or counts.min() < 2:
            return None
        arrays = (
            values[near] for values in (problems.rows, problems.lower, problems.upper, problems.linear, problems.beta)
        )
        rows, lower, upper, linear, start = arrays
        fewer = Problems(np.append(0, counts.cumsum()), rows, lower, upper, linear, start, problems.epsilon)
        beta = np.zeros(len(near))
        beta[near], exact, polished = self._run(fewer, np.float64, int(spent.max()))

        _, gradient, checked = self._run(problems._replace(beta=beta), np.float32, self.settings.max_updates)
        gradient[near] = exact
        clear = _clearances(problems, beta, gradient, polished[:, 0]) > 3 * checked[:, 3].repeat(sizes)
        free = (
            (beta != 0) & (problems.lower < beta) & (beta < problems.upper)
        )  # without one, any row may set the intercept
        if (near | clear).all() and np.logical_or.reduceat(free, problems.starts[:-1]).all():
            return beta, gradient, polished
        return None

    def _solve_batch(self, batch: list[Problem], epsilon: float) -> Iterator[Solved]:
        starts = np.cumsum([0, *(len(problem.rows) for problem in batch)])
        rows, lower, upper, linear, beta = map(np.concatenate, zip(*batch, strict=True))
        problems = Problems(starts, rows, lower, upper, linear, beta, epsilon)
        spent = np.zeros(1)  # pair updates made in float32
        precise = True
        polished = None
        if self._float32_may_do(problems):
            self.ran_in_float32 = True
            beta, gradient, outcomes = self._run(problems, np.float32, 0)
            _, gaps, _, noise, spent = outcomes.T
            precise = not ((gaps + noise <= self.settings.tol) | (spent >= self.settings.max_updates)).all()
            if precise and np.isfinite(gaps).all():
                problems = problems._replace(beta=beta)
                polished = self._polish(problems, gradient, outcomes)
        if precise:
            beta, gradient, outcomes = polished or self._run(problems, np.float64, int(spent.max()))
            outcomes[:, -1] += spent
        if not np.isfinite(outcomes).all():
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        # A gap at the level of rounding is as near as float64 can come, unless that level is itself too coarse to use.
        fitted = gradient - linear
        coarsest = 1e-3 * max(1, abs(linear).max())
        for start, stop, row in zip(starts[:-1].tolist(), starts[1:].tolist(), outcomes.tolist(), strict=True):
            own = slice(start, stop)
            outcome = Outcome(*row)
            converged = outcome.kkt_gap <= max(self.settings.tol, min(outcome.noise, coarsest))
            yield Solved(rows[own], beta[own], fitted[own] + outcome.intercept, outcome, converged, precise)

    def solve(self, problems: Iterable[Problem], *, epsilon: float = 0) -> Iterator[Solved]:
        batch: list[Problem] = []
        variables = 0
        for problem in problems:
            batch.append(problem)
            variables += len(problem.rows)
            if variables > BATCH_VARIABLES and len(batch) >= 8:
                yield from self._solve_batch(batch, epsilon)
                batch = []
                variables = 0
        if batch:
            yield from self._solve_batch(batch, epsilon)

    def resume(self, problems: Iterable[Problem], *, epsilon: float = 0) -> Iterator[Solved]:
        """``solve``, starting from the last fit's solutions, and leaving these for the next."""
        reuse = self.reuse
        last = dict(enumerate(reuse.last))
        given, begun = tee(problems)
        starts = (warm_start(problem, *last[at]) if at in last else problem for at, problem in enumerate(begun))
        reuse.last = []
        depths = np.full(self.X.shape[0], -np.inf)  # how far inside the margin each row ends
        variables = support = 0
        for at, (problem, solved) in enumerate(zip(given, self.solve(starts, epsilon=epsilon), strict=True)):
            if at in last and not _fixes_intercept(problem, solved.beta):
                (solved,) = self.solve([problem], epsilon=epsilon)
            variables += len(solved.rows)
            support += int(np.count_nonzero(solved.beta))
            if reuse.fits_left and variables <= BATCH_VARIABLES:
                reuse.last.append((problem, solved))
            if reuse.fits_left and reuse.table is None:
                slopes = abs(solved.fitted + problem.linear)
                np.maximum.at(depths, solved.rows, np.where(solved.beta != 0, slopes, -slopes))
            yield solved
        if reuse.table is None and self._repays_table(support):
            reuse.table = self._table(np.argsort(-depths, kind="stable"))
