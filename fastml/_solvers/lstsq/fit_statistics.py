"""The singular values and the summary's statistics of an ordinary least-squares fit.

They cost more than the fit. So it keeps only what it has at hand, and the rest is computed when it is first wanted.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from fastml._base.factorisations import eigvalsh, svdvals
from fastml._base.stats.estimable import Dependence
from fastml._base.stats.inference import (
    DEPENDENT,
    FitStatistics,
    GoodnessOfFit,
    NoStatistics,
    estimable_variances,
    gaussian_goodness,
    intercept_first,
)
from fastml._solvers.lstsq.least_squares import Solution
from fastml._solvers.lstsq.normal_equations import Center, Design, Factor, residual_squares
from fastml._typing import Array

BOUNDED = NoStatistics("the usual tests do not hold for coefficients kept positive.")


class LeastSquaresStatistics(NamedTuple):
    """A model stores ``to_state()``, since stored state holds no class of ours."""

    singular_values: Array | None  # of the centred X; None after an iterative route
    targets: list[FitStatistics] | NoStatistics

    def to_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {} if self.singular_values is None else {"singular": self.singular_values}
        if isinstance(self.targets, NoStatistics):
            return state | self.targets.to_state()
        # The unscaled variances depend on X alone, so the targets share one copy.
        targets = [{"coefficients": fit.coefficients} | fit.goodness._asdict() for fit in self.targets]
        return state | {"targets": targets} | self.targets[0].unscaled._asdict()


def stored_singular_values(state: dict[str, Any]) -> Array:
    return np.asarray(state["singular"])


def stored_statistics(state: dict[str, Any], target: int) -> FitStatistics | NoStatistics:
    return FitStatistics.from_state(state | state["targets"][target] if "targets" in state else state)


class TargetFit(NamedTuple):
    coefficients: Array  # with the intercept first
    goodness: GoodnessOfFit


class PendingFactor(NamedTuple):
    """What a fit by Cholesky or QR has at hand."""

    factor: Factor
    center: Center
    n_singular_values: int  # zeros included
    targets: list[TargetFit] | NoStatistics

    def completed(self) -> LeastSquaresStatistics:
        root = self.factor.root()
        rank, d = root.shape
        singular_values = np.pad(svdvals(root), (0, self.n_singular_values - rank))
        if isinstance(self.targets, NoStatistics):
            return LeastSquaresStatistics(singular_values, self.targets)
        if self.center.intercept:  # the column of ones is orthogonal to the centred columns
            root = block_diag(root, np.sqrt(self.center.weight))
        to_raw = intercept_first(self.center.mean[:d], self.center.intercept)
        unscaled = estimable_variances(Dependence.of_root(root), to_raw)
        if np.isnan(unscaled.variances).all():
            return LeastSquaresStatistics(singular_values, DEPENDENT)
        fits = [FitStatistics(target.coefficients, target.goodness, unscaled) for target in self.targets]
        return LeastSquaresStatistics(singular_values, fits)


class PendingDual(NamedTuple):
    """What a fit by the dual has at hand. With no more rows than columns, there is no summary."""

    gram: Array  # of the centred rows
    rank: int
    n_singular_values: int  # zeros included

    def completed(self) -> LeastSquaresStatistics:
        squares = eigvalsh(self.gram)[::-1][: self.rank]
        singular_values = np.pad(np.sqrt(squares.clip(0)), (0, self.n_singular_values - self.rank))
        return LeastSquaresStatistics(singular_values, DEPENDENT)


class PendingIterative(NamedTuple):
    columns: int

    def completed(self) -> LeastSquaresStatistics:
        cure = f"Use solver='auto', on dense X if it has {self.columns:,} columns."
        return LeastSquaresStatistics(None, NoStatistics(f"an iterative route keeps no factor. {cure}"))


PendingStatistics = PendingFactor | PendingDual | PendingIterative


def pending_statistics(design: Design, solution: Solution, *, bounded: bool) -> PendingStatistics:
    """It holds no reference to the rows."""
    n, d = design.X.shape
    if solution.rank is None:
        return PendingIterative(d)
    if solution.factor is None:
        assert solution.gram is not None
        return PendingDual(solution.gram, solution.rank, min(n, d))
    center = design.center
    targets: list[TargetFit] | NoStatistics
    if bounded:
        targets = BOUNDED
    elif not solution.rank or center.n <= d:
        targets = DEPENDENT
    else:
        targets = _target_fits(design, solution.factor, solution.coefficients)
    return PendingFactor(solution.factor, center, min(center.n, d), targets)


def _target_fits(design: Design, factor: Factor, coefficients: Array) -> list[TargetFit]:
    """The residuals may need a pass over the rows, so they cannot wait."""
    center = design.center
    parameters = len(factor.R) + center.intercept
    fits = []
    for target, row in enumerate(design.with_intercepts(coefficients)):
        squares = residual_squares(design, factor, target, coefficients[target])
        ordered = np.roll(row, 1) if center.intercept else row[:-1].copy()
        fits.append(TargetFit(ordered, gaussian_goodness(squares, center.weight, parameters)))
    return fits
