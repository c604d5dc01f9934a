"""The errors of ridge regression on each row when it is left out, in closed form, for many penalties at once."""

from collections.abc import Iterator

import numpy as np

from fastml._base.factorisations import eigh, svd
from fastml._base.input.features import row_blocks
from fastml._solvers.lstsq.least_squares import least_squares
from fastml._solvers.lstsq.normal_equations import EPSILON, Design, factorise, triangular_solve
from fastml._solvers.lstsq.wide import WideDesign
from fastml._typing import Array

LARGEST_COPY = 2**28  # values of a wide X that may be made dense, to tell a tiny penalty from rounding
BLOCK_VALUES = 2**16  # so that a block's temporaries stay in the cache
PENALTY_RANGE = 1e6  # penalties within this factor of each other share a factorisation


def _basis(design: Design, alphas: Array) -> tuple[Array, Array, Array]:
    """V, the factor for each of its columns under each penalty, and the solutions in its terms.

    With V' (S + a I) V = I for the least penalty a and V'V diagonal, every other penalty only rescales V's columns.
    Unlike the eigenvectors of the scatter S, V is accurate whatever the columns' units.
    """
    factor = factorise(design, alphas.min())
    whitener = factor.unscale(triangular_solve(factor.R, np.eye(len(factor.R))))
    sizes, rotation = eigh(whitener.T @ whitener)
    shrinkage = 1 / (1 + np.outer(sizes.clip(0), alphas - alphas.min()))
    return whitener @ rotation, shrinkage, (rotation.T @ factor.projected)[:, :, None] * shrinkage[:, None]


def _tall_errors(design: Design, alphas: Array) -> Iterator[tuple[slice, Array]]:
    """The PRESS residuals: each residual over 1 - leverage."""
    d = design.X.shape[1]
    moments = design.moments
    ranges = np.log(alphas / alphas.min()) // np.log(PENALTY_RANGE)
    bases = [(ranges == index, *_basis(design, alphas[ranges == index])) for index in np.unique(ranges)]
    for rows in row_blocks(len(design.Y), d + design.Y.shape[1] * len(alphas), values=max(BLOCK_VALUES, 256 * d)):
        # The rows lie along the last axis, which is the one that NumPy's loops are quick over.
        targets = design.Y[rows].T - moments.mean[d:, None]
        weights = design.root_weights(rows).T ** 2
        errors = np.empty((len(alphas), *targets.shape))
        for which, V, shrinkage, solutions in bases:
            scores = design.centered_product(rows, V).T
            leverage = weights * (shrinkage.T @ scores**2 + design.intercept / moments.weight)
            residuals = targets - np.tensordot(solutions.T, scores, 1)
            errors[which] = residuals / np.maximum(1 - leverage, EPSILON)[:, None]
        yield rows, errors.T


def _wide_errors(design: Design, alphas: Array) -> Iterator[tuple[slice, Array]]:
    """(G y)[i] / G[i, i] for G = (Z Z' + alpha I)^-1, which does not cancel when every leverage is near 1."""
    wide = WideDesign.of(design) if isinstance(design.X, np.ndarray) else WideDesign(design)
    if EPSILON * wide.gram.trace() < 1e-8 * alphas.min() or np.prod(design.X.shape, dtype=float) > LARGEST_COPY:
        squares, U = wide.eigenpairs
    else:
        U, singular_values, _ = svd(np.column_stack([wide.columns(slice(None)), wide.filler]), full_matrices=False)
        squares, U = singular_values[design.intercept :] ** 2, U[:, design.intercept :]
    inverses = 1 / (squares[:, None] + alphas)
    duals = np.tensordot(U, (U.T @ wide.targets)[:, :, None] * inverses[:, None], 1)
    errors = np.empty((*design.Y.shape, len(alphas)))
    errors[wide.present] = duals / (wide.root_weights[:, None] * (U**2 @ inverses))[:, None]
    if not wide.present.all():  # a row without weight is left out already
        X, Y = design.X[~wide.present], design.Y[~wide.present]
        for index, alpha in enumerate(alphas):
            fit = least_squares(design, np.full(Y.shape[1], alpha)).coefficients
            errors[~wide.present, :, index] = Y - X @ fit[:, :-1].T - fit[:, -1]
    yield slice(None), errors


def leave_one_out(design: Design, alphas: Array) -> Iterator[tuple[slice, Array]]:
    """Blocks of rows, each with target minus held-out prediction, of shape (rows, targets, alphas)."""
    n, d = design.X.shape
    present = n if design.weights is None else np.count_nonzero(design.weights)
    if present < 2:
        raise ValueError("Leave-one-out needs at least 2 rows of positive weight; got 1 sample.")
    return _tall_errors(design, alphas) if present > d + 1 else _wide_errors(design, alphas)
