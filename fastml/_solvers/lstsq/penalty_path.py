"""Ridge for several penalties, whose refinement shares one pass over the rows.

Rounding in the Gram matrix costs digits in proportion to the size of the terms that cancel in X w. A gradient from the
rows errs only in proportion to the residuals, so one step in float64 often gives all the digits that are wanted. A
solution for which the estimate of the error says otherwise is refined in extra precision, as a lone fit is.
"""

from collections.abc import Sequence

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import row_blocks
from fastml._solvers.lstsq.normal_equations import (
    EPSILON,
    WANTED_ERROR,
    Design,
    Factor,
    cancellation,
    factorise,
    needs_refinement,
    refine,
    solve,
    unrefined,
    with_intercept,
)
from fastml._typing import Array

FEWEST_SHARED = 3  # refinements; fewer cost less than the shared pass
BLOCK_VALUES = 2**16  # of X, which stay in the cache from one product to the next


def solve_path(design: Design, alphas: Sequence[float]) -> dict[float, tuple[Factor, Array]]:
    """Each penalty's factor and its [w, b]. The penalties are positive, X is an array, and there is one target."""
    solved = {}
    rough = []
    for alpha in alphas:
        factor = factorise(design, alpha)
        if factor.rest.size or not factor.reciprocal_condition:
            solved[alpha] = factor, solve(design, factor, alpha, 0, False)
            continue
        coefficients = unrefined(design, factor, 0)
        solved[alpha] = factor, coefficients
        if needs_refinement(design, factor, 0, coefficients):
            rough.append(alpha)
    if len(rough) >= FEWEST_SHARED:
        with np.errstate(over="ignore", invalid="ignore"):  # an overflow fails the test of the error
            gradients, lengths = _gradients(design, np.array([solved[alpha][1][:-1] for alpha in rough]))
            found = zip(rough, gradients, lengths, strict=True)
            rough = [alpha for alpha, *sums in found if not _correct(design, alpha, *solved[alpha], *sums)]
    for alpha in rough:
        factor, coefficients = solved[alpha]
        refine(design, factor, alpha, np.ascontiguousarray(design.Y[:, 0]), coefficients)
    return solved


def _gradients(design: Design, W: Array) -> tuple[Array, Array]:
    """For each row of W, the centred columns' products with the weighted residuals, and the residuals' length."""
    n, d = design.X.shape
    mean = design.moments.mean
    target = design.Y - mean[d]
    zeros = np.zeros(len(W))
    gradients = np.zeros((d, len(W)))
    totals = np.zeros(len(W))
    squares = np.zeros(len(W))
    for rows in row_blocks(n, max(W.shape), BLOCK_VALUES):
        block = np.subtract(design.X[rows], mean[:d], order="C")
        residuals = target[rows] - kernels.affine.scores(block, W, zeros, False)[0]
        weights = np.ones(len(block)) if design.weights is None else design.weights[rows]
        weighted = residuals if design.weights is None else residuals * weights[:, None]
        gradients += block.T @ weighted
        totals += weights @ residuals
        squares += weights @ residuals**2
    return gradients.T - np.outer(totals, design.moments.mean_error[:d]), np.sqrt(squares)


def _correct(design: Design, alpha: float, factor: Factor, coefficients: Array, gradient: Array, length: Array) -> bool:
    """Take a step in place, if that leaves no more than the wanted error. ``length`` is that of the residuals."""
    d = len(gradient)
    scatter = design.moments.scatter
    step = factor.solve((gradient - alpha * coefficients[:-1])[:, None])[:, 0]
    corrected = with_intercept(design, coefficients[:-1] + step, 0)
    sizes = abs(corrected[:-1] * factor.scale)
    gram_norm = ((abs(scatter[:d, :d]) @ (1 / factor.scale) + alpha / factor.scale) / factor.scale).max()
    inverse_norm = 1 / (factor.reciprocal_condition * gram_norm)
    from_products = inverse_norm * length
    from_residuals = np.sqrt(inverse_norm) * (np.sqrt(scatter[d, d]) + sizes.sum())
    from_factor = abs(step * factor.scale).max() / factor.reciprocal_condition
    error = EPSILON * (from_products + from_residuals + from_factor) * cancellation(design, 0, corrected)
    is_enough = bool(error < WANTED_ERROR * sizes.max())
    if is_enough:
        coefficients[:] = corrected
    return is_enough
