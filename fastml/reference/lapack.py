"""The factorisations. Triangular factors are upper, and in Fortran order."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin

SINGULAR = 1e-13  # below this reciprocal condition number, rounding decides whether Cholesky succeeds


def _same_square(R: Array, expected: Array) -> Claim:
    """A factor is only as accurate as the matrix is well conditioned, but its square always is."""
    norms = np.sqrt(expected.diagonal())
    return Claim("R'R", R.T @ R, expected, 1e-13 * np.outer(norms, norms))


def _same_factor(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    (R, estimate), exact = compiled.result, expected.result[1]
    if estimate > 0:
        yield _same_square(R, given.A)
    # LAPACK's estimate is never too low, and rarely over ten times too high.
    yield Claim("digits of the condition", np.log10(max(estimate, SINGULAR)), np.log10(max(exact, SINGULAR)), 1.5)


@twin(_same_factor)
def cholesky(A: Array) -> tuple[Array, float]:
    """R with R'R = A, and 1 / cond(A) in the 1-norm, which is 0 if A is not positive definite."""
    try:
        return np.asfortranarray(np.linalg.cholesky(A).T), float(1 / np.linalg.cond(A, 1))
    except np.linalg.LinAlgError:
        return np.zeros_like(A, order="F"), 0.0


def _solves_the_system(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    R, W = given.R, compiled.result
    yield Claim("R'R W", R.T @ (R @ W), given.B, 1e-13 * abs(R.T) @ (abs(R) @ abs(W)))


@twin(_solves_the_system)
def cholesky_solve(R: Array, B: Array) -> Array:
    """W with R'R W = B."""
    return np.linalg.solve(R, np.linalg.solve(R.T, B))


@twin(lambda given, compiled, expected: [_same_square(compiled.R, expected.R.T @ expected.R)], writes="R")
def absorb_rows(R: Array, rows: Array) -> None:
    """Replace R by the triangular factor of the QR factorisation of R stacked on ``rows``."""
    R[:] = np.linalg.qr(np.vstack([R, rows]), mode="r")
