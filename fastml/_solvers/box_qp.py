"""Solving SVM duals in the cheapest precision that can certify the tolerance.

Kernel values are first computed in float32, with the gradient in float64. The solver tracks how far rounding may have
moved the KKT gap; where that hides the tolerance, it carries on from the same coefficients with float64 values.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import progress
from fastml._base.stats.moments import Spread
from fastml._types.arguments import Kernel, Outcome, Problems, SMOSettings
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix

BATCH_VARIABLES = 2**19  # problems are handed to the threads together until they have this many variables
FLOAT32_RANGE = 1e15  # kernel values and steps within this factor of 1 can be squared or multiplied in float32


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


class BoxQP:
    """The kernel matrix of X less ``origin``, and the settings for duals over its rows."""

    def __init__(
        self, X: Matrix, kernel: Kernel, spread: Spread | None, origin: Array, settings: SMOSettings, verbose: int
    ) -> None:
        self.verbose = verbose
        self.X = X
        self.kernel = kernel
        self.origin = origin.astype(X.dtype)
        self.settings = settings
        # How many roundings' worth a kernel value may be off by, and how large the values are.
        self.roundings = 1.0
        self.size = 1.0
        if spread is not None:
            self.size = float((spread.variance + (spread.mean - self.origin) ** 2).sum())
            self.roundings = 1 + np.sqrt(X.shape[1]) / 8
            if kernel.formula == Formula.RBF:
                exponent = kernel.gamma * self.size
                self.roundings = self.roundings * min(1 + exponent, 16) + np.sqrt(exponent)
            elif kernel.formula == Formula.POLYNOMIAL:
                self.roundings *= 1 + kernel.degree
            elif kernel.formula == Formula.SIGMOID:
                self.roundings *= 1 + kernel.gamma * self.size
        self._copies: dict[type, tuple[Matrix, Array]] = {X.dtype.type: (X, self.origin)}

    def _in_precision(self, dtype: type) -> tuple[Matrix, Array]:
        if dtype not in self._copies:
            X = self.X
            if isinstance(X, np.ndarray):  # centred before it is rounded
                X = np.subtract(X, self.origin, out=np.empty(X.shape, dtype), dtype=float, casting="same_kind")
            self._copies[dtype] = X.astype(dtype, copy=False), np.zeros(X.shape[1], dtype)
        return self._copies[dtype]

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
        with progress("SMO", None, self.verbose, measure="KKT gap") as report:
            beta, gradient, outcomes = kernels.smo.solve(
                *self._in_precision(dtype), self.kernel, problems, settings, report
            )
            report(int(outcomes[:, -1].sum()), outcomes[:, 1].max())
        return beta, gradient, outcomes

    def _solve_batch(self, batch: list[Problem], epsilon: float) -> Iterator[Solved]:
        starts = np.cumsum([0, *(len(problem.rows) for problem in batch)])
        rows, lower, upper, linear, beta = map(np.concatenate, zip(*batch, strict=True))
        problems = Problems(starts, rows, lower, upper, linear, beta, epsilon)
        spent = np.zeros(1)  # pair updates made in float32
        precise = True
        if self._float32_may_do(problems):
            beta, gradient, outcomes = self._run(problems, np.float32, 0)
            _, gaps, _, noise, spent = outcomes.T
            precise = not ((gaps + noise <= self.settings.tol) | (spent >= self.settings.max_updates)).all()
            problems = problems._replace(beta=beta) if np.isfinite(gaps).all() else problems
        if precise:
            beta, gradient, outcomes = self._run(problems, np.float64, int(spent.max()))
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
