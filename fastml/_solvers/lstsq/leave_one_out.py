"""The errors of ridge regression on each row when it is left out, in closed form, for many penalties at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastml._base.factorisations import eigh, svd
from fastml._base.input.features import row_blocks
from fastml._solvers.lstsq.least_squares import least_squares
from fastml._solvers.lstsq.normal_equations import EPSILON, Design, factorise, triangular_solve
from fastml._solvers.lstsq.wide import FactoredDesign, WideDesign
from fastml._typing import Array

LARGEST_COPY = 2**28  # values of a wide X that may be made dense, to tell a tiny penalty from rounding
BLOCK_VALUES = 2**16  # so that a block's temporaries stay in the cache
PENALTY_RANGE = 1e6  # penalties within this factor of each other share a factorisation
LEAST_FREEDOM = 1e-8  # 1 - leverage; with less, as when a row alone has an unpenalised column, the closed form is 0 / 0


def _basis(design: Design, alphas: Array, factors: Array | None) -> tuple[Array, Array, Array]:
    """V, the factor for each of its columns under each penalty, and the solutions in its terms.

    With V' (S + a F) V = I for the least penalty a and the factors F, and V'F V diagonal, every other penalty only
    rescales V's columns. Unlike the eigenvectors of the scatter S, V is accurate whatever the columns' units.
    """
    factor = factorise(design, alphas.min() if factors is None else alphas.min() * factors)
    whitener = factor.unscale(triangular_solve(factor.R, np.eye(len(factor.R))))
    sizes, rotation = eigh(whitener.T @ (whitener if factors is None else factors[:, None] * whitener))
    shrinkage = 1 / (1 + np.outer(sizes.clip(0), alphas - alphas.min()))
    return whitener @ rotation, shrinkage, (rotation.T @ factor.projected)[:, :, None] * shrinkage[:, None]


def _tall_errors(design: Design, alphas: Array, factors: Array | None) -> Iterator[tuple[slice, Array]]:
    """The PRESS residuals: each residual over 1 - leverage."""
    d = design.X.shape[1]
    moments = design.moments
    ranges = np.log(alphas / alphas.min()) // np.log(PENALTY_RANGE)
    bases = [(ranges == index, *_basis(design, alphas[ranges == index], factors)) for index in np.unique(ranges)]
    for rows in row_blocks(len(design.Y), d + design.Y.shape[1] * len(alphas), values=max(BLOCK_VALUES, 256 * d)):
        # The rows lie along the last axis, which is the one that NumPy's loops are quick over.
        targets = design.Y[rows].T - moments.mean[d:, None]
        weights = design.root_weights(rows).T ** 2
        errors = np.empty((len(alphas), *targets.shape))
        for which, V, shrinkage, solutions in bases:
            scores = design.centered_product(rows, V).T
            leverage = weights * (shrinkage.T @ scores**2 + design.intercept / moments.weight)
            residuals = targets - np.tensordot(solutions.T, scores, 1)
            freedom = np.maximum(1 - leverage, EPSILON)
            if factors is not None:
                freedom[freedom < LEAST_FREEDOM] = np.nan
            errors[which] = residuals / freedom[:, None]
        yield rows, errors.T


def _gram_will_do(wide: WideDesign, alpha: float) -> bool:
    return bool(EPSILON * wide.gram.trace() < 1e-8 * alpha or np.prod(wide.X.shape, dtype=float) > LARGEST_COPY)


def _spectrum(wide: WideDesign, alpha: float) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of Z Z', precise enough for this penalty."""
    if _gram_will_do(wide, alpha):
        return wide.eigenpairs
    U, singular_values, _ = svd(np.column_stack([wide.columns(slice(None)), wide.filler]), full_matrices=False)
    return singular_values[wide.intercept :] ** 2, U[:, wide.intercept :]


def _factored_spectrum(factored: FactoredDesign, alpha: float) -> tuple[Array, Array]:
    """Likewise, with the unpenalised columns partialled out. NaN if they fit every row."""
    rest = factored.complement
    if not rest.size:
        return np.ones(1), np.full((len(rest), 1), np.nan)
    if _gram_will_do(factored.scaled, alpha):
        squares, U = eigh(rest.T @ factored.scaled.gram @ rest)
    else:
        U, singular_values, _ = svd(factored.partialled().X, full_matrices=False)
        squares = singular_values**2
    return squares.clip(0), rest @ U


def _wide_errors(design: Design, alphas: Array, factors: Array | None) -> Iterator[tuple[slice, Array]]:
    """(G y)[i] / G[i, i] for G = (Z Z' + alpha I)^-1, which does not cancel when every leverage is near 1."""
    if factors is None:
        wide = WideDesign.of(design) if isinstance(design.X, np.ndarray) else WideDesign(design)
        squares, U = _spectrum(wide, alphas.min())
    else:
        factored = FactoredDesign(design, factors)
        wide = factored.scaled
        squares, U = _factored_spectrum(factored, alphas.min())
    inverses = 1 / (squares[:, None] + alphas)
    duals = np.tensordot(U, (U.T @ wide.targets)[:, :, None] * inverses[:, None], 1)
    errors = np.empty((*design.Y.shape, len(alphas)))
    diagonals = U**2 @ inverses
    if factors is not None:
        diagonals[(U**2).sum(axis=1) < LEAST_FREEDOM] = np.nan
    errors[wide.present] = duals / (wide.root_weights[:, None] * diagonals)[:, None]
    if not wide.present.all():  # a row without weight is left out already
        errors[~wide.present] = _errors_of_fits(design, alphas, factors, ~wide.present)
    yield slice(None), errors


def _errors_of_fits(design: Design, alphas: Array, factors: Array | None, rows: Array) -> Array:
    X, Y = design.X[rows], design.Y[rows]
    fits = (least_squares(design, np.full(Y.shape[1], alpha), factors=factors).coefficients for alpha in alphas)
    return np.stack([Y - X @ fit[:, :-1].T - fit[:, -1] for fit in fits], axis=-1)


def _with_refits(
    blocks: Iterator[tuple[slice, Array]], design: Design, alphas: Array, factors: Array
) -> Iterator[tuple[slice, Array]]:
    """A row for which the closed form gave NaN is left out in earnest."""
    n = len(design.Y)
    for rows, errors in blocks:
        for place in np.flatnonzero(np.isnan(errors).any(axis=(1, 2))):
            is_out = np.arange(n) == range(n)[rows][place]
            without = replace(design, weights=np.where(is_out, 0.0, 1.0 if design.weights is None else design.weights))
            errors[place] = _errors_of_fits(without, alphas, factors, is_out)[0]
        yield rows, errors


def leave_one_out(design: Design, alphas: Array, factors: Array | None = None) -> Iterator[tuple[slice, Array]]:
    """Blocks of rows, each with target minus held-out prediction, of shape (rows, targets, alphas)."""
    n, d = design.X.shape
    present = n if design.weights is None else np.count_nonzero(design.weights)
    if present < 2:
        raise ValueError("Leave-one-out needs at least 2 rows of positive weight; got 1 sample.")
    blocks = (_tall_errors if present > d + 1 else _wide_errors)(design, alphas, factors)
    return blocks if factors is None else _with_refits(blocks, design, alphas, factors)
