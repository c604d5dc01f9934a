"""Ridge-penalised least squares: the route is chosen here, by the shape and storage of X."""

from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml._backend import serial_blas
from fastml._backend.threads import blas_for
from fastml._base.input.features import is_dense, packed, to_dense
from fastml._solvers.glm.minimize import TEXTBOOK_SOLVERS, solve
from fastml._solvers.glm.newton import Control
from fastml._solvers.glm.objective import Penalty
from fastml._solvers.lstsq import normal_equations
from fastml._solvers.lstsq.iterative import solve_implicitly, target_objective
from fastml._solvers.lstsq.normal_equations import FREE_REFINEMENT, Design, Factor, factorise
from fastml._solvers.lstsq.penalty_path import solve_path
from fastml._solvers.lstsq.wide import FactoredDesign, WideDesign
from fastml._typing import Array

SMALL_GRAM = 1024  # columns up to which a Gram matrix is cheap, whatever the shape and storage
SERIAL_SIZES = range(32, 2048)  # LAPACK would use threads here, and gain less than their spinning costs
SMALL_MATRIX = 2**20  # values up to which a wide sparse matrix may be made dense
ITERATIVE = ("newton", *TEXTBOOK_SOLVERS)
DEFAULTS = Control("Least squares", 1e-6, 0)


class Solution(NamedTuple):
    coefficients: Array  # (t, d + 1): the intercepts last
    route: str
    rank: int | None = None
    factor: Factor | None = None  # of the last penalty, on the direct routes
    gram: Array | None = None  # of the rows, on the dual route
    histories: list[list[float]] | None = None  # for each target, on the iterative routes


def _solve_tall(design: Design, alphas: Array, positive: bool, factors: Array | None = None) -> Solution:
    coefficients = np.empty((len(alphas), design.X.shape[1] + 1))
    for alpha in set(alphas.tolist()):
        strengths = alpha if factors is None else alpha * factors
        factor = factorise(design, strengths)
        for target in np.flatnonzero(alphas == alpha).tolist():
            coefficients[target] = normal_equations.solve(design, factor, strengths, target, positive)
    return _direct_solution(coefficients, factor)


def _direct_solution(coefficients: Array, factor: Factor) -> Solution:
    return Solution(coefficients, "cholesky" if factor.reciprocal_condition else "qr", len(factor.R), factor)


def solve_ahead(design: Design, alphas: list[float]) -> None:
    """Solve together for positive penalties that ``least_squares`` is about to be given, where that saves passes."""
    n, d = design.X.shape
    is_tall = isinstance(design.X, np.ndarray) and n > d and n * d >= FREE_REFINEMENT
    if is_tall and design.Y.shape[1] == 1 and len(alphas) > 1:
        with serial_blas() if d < SERIAL_SIZES.stop else nullcontext():
            design.solved = solve_path(design, alphas)


def _solve_wide(design: Design, alphas: Array) -> Solution:
    wide = WideDesign.of(design)

    def with_intercepts(W: Array) -> Array:
        return np.column_stack([W.T, wide.target_mean - wide.mean @ W])

    W = np.empty((design.X.shape[1], len(alphas)))
    for alpha in set(alphas.tolist()):
        found = wide.solve_dual(alpha, alphas == alpha)
        if found is None:
            reduced, basis = wide.reduced
            solution = _solve_tall(reduced, alphas, False)
            return solution._replace(coefficients=with_intercepts(basis @ solution.coefficients[:, :-1].T), route="qr")
        W[:, alphas == alpha] = found
    return Solution(with_intercepts(W), "dual", len(wide.root_weights) - design.intercept, gram=wide.gram)


def _solve_wide_with_factors(design: Design, alphas: Array, factors: Array) -> Solution:
    """The penalised columns first. The others then fit what those leave."""
    design = replace(design, X=to_dense(design.X))
    factored = FactoredDesign(design, factors)
    coefficients = np.zeros((len(alphas), len(factors) + 1))
    route = "dual"
    if factored.complement.size:
        penalised = _solve_wide(factored.partialled(), alphas)
        coefficients[:, :-1] = penalised.coefficients[:, :-1] * factored.scale
        route = penalised.route
    left = design.Y - design.X @ coefficients[:, :-1].T
    if len(factored.spared):
        rest = replace(design.of_columns(factored.spared), Y=left)
        coefficients[:, np.append(factored.spared, -1)] = least_squares(rest, np.zeros(len(alphas))).coefficients
    elif design.intercept:
        coefficients[:, -1] = np.average(left, axis=0, weights=design.weights)
    return Solution(coefficients, route)


def _solve_iteratively(
    design: Design, alphas: Array, positive: bool, factors: Array | None, control: Control
) -> Solution:
    rows = []
    histories = []
    route = "sparse_cg"
    design = replace(design, X=packed(design.X))
    for target, alpha in enumerate(alphas):
        objective = target_objective(design, target)
        penalty = Penalty(0, alpha, positive).with_factors(factors)
        if positive or control.solver != "auto":
            fit = solve(objective, penalty, control)
            coefficients = objective.to_raw(fit.W)[0]
            history = fit.history
            route = fit.route
        else:
            coefficients, history = solve_implicitly(objective, penalty, control.tol, control.max_iter)
        rows.append(coefficients)
        histories.append(history)
    return Solution(np.array(rows), route, histories=histories)


def least_squares(
    design: Design, alphas: Array, *, positive: bool = False, factors: Array | None = None, control: Control = DEFAULTS
) -> Solution:
    """Minimise the design's sum of squares plus alphas[t] |w|^2 for each target t. X need not be known to be finite.

    ``factors`` multiply each coefficient's penalty. A ``max_iter`` of 0 leaves the limit to the route.
    """
    n, d = design.X.shape
    if factors is not None and not (factors.any() and alphas.any()):
        return least_squares(design, np.zeros(len(alphas)), positive=positive, control=control)
    dense = is_dense(design.X)
    control = control._replace(max_iter=control.max_iter or max(1000, 10 * min(n, d)))
    if control.solver in ITERATIVE:
        return _solve_iteratively(design, alphas, positive, factors, control)
    if not positive and factors is None and alphas[0] in design.solved:
        factor, coefficients = design.solved[alphas[0]]
        return _direct_solution(coefficients[None].copy(), factor)
    if (n > d and dense) or (d <= SMALL_GRAM and (n > d or positive)):
        with serial_blas() if d in SERIAL_SIZES else nullcontext():
            return _solve_tall(design, alphas, positive, factors)
    if n <= d and not positive and (dense or n * d <= SMALL_MATRIX):
        with blas_for(float(n) * n * d):
            return _solve_wide(design, alphas) if factors is None else _solve_wide_with_factors(design, alphas, factors)
    return _solve_iteratively(design, alphas, positive, factors, control._replace(solver="auto"))
