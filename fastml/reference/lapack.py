"""The factorisations. Triangular factors are upper, and in Fortran order."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_triangular

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin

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


def _same_triangle(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Whether a matrix that is singular to within rounding passes is not defined."""
    if compiled.result:
        R = np.triu(compiled.A).astype(float)
        norms = np.sqrt(given.A.diagonal())
        yield Claim("R'R", np.triu(R.T @ R), np.triu(given.A), 500 * epsilon(given.A) * np.outer(norms, norms))
    elif expected.result:
        yield Claim("singular", np.linalg.cond(given.A) * len(given.A) * epsilon(given.A) > 1, True)
    yield Claim("the rest", np.tril(compiled.A, -1), np.tril(given.A, -1))


@twin(_same_triangle, writes="A")
def cholesky_in_place(A: Array) -> bool:
    """Whether A is positive definite. If so, its upper triangle becomes R with R'R = A; the rest is left alone."""
    try:
        A[:] = np.linalg.cholesky(A.T).T + np.tril(A, -1)
    except np.linalg.LinAlgError:
        return False
    return True


def _solves_the_system(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    R, W = np.triu(given.R), compiled.result
    yield Claim("R'R W", R.T @ (R @ W), given.B, 1e-13 * abs(R.T) @ (abs(R) @ abs(W)))


@twin(_solves_the_system)
def cholesky_solve(R: Array, B: Array) -> Array:
    """W with R'R W = B. What lies below R's diagonal is not read."""
    R = np.triu(R)
    return np.linalg.solve(R, np.linalg.solve(R.T, B))


def _same_within_tolerance(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding breaks ties between pivots, so the order is not unique."""
    R, order = compiled.result
    yield Claim("R'R", R.T @ R, given.A[np.ix_(order, order)], given.tolerance + 1e-13 * given.A.max())


@twin(_same_within_tolerance)
def pivoted_cholesky(A: Array, tolerance: float) -> tuple[Array, Array]:
    """R of shape (rank, n), and an order of A's rows and columns in which R'R = A, to within the tolerance."""
    rest, rows, order = A.copy(), [], list[int]()
    while rest.diagonal().max() > tolerance:
        pivot = int(rest.diagonal().argmax())
        order.append(pivot)
        rows.append(rest[pivot] / np.sqrt(rest[pivot, pivot]))
        rest -= np.outer(rows[-1], rows[-1])
        rest[pivot] = rest[:, pivot] = 0
    order += sorted(set(range(len(A))) - set(order))
    return np.reshape(rows, (-1, len(A)))[:, order], np.array(order)


def _solves_the_triangle(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    R, W = np.triu(given.R).T if given.transposed else np.triu(given.R), compiled.result
    yield Claim("R W", R @ W, given.B, 1e-13 * abs(R) @ abs(W))


@twin(_solves_the_triangle)
def triangular_solve(R: Array, B: Array, transposed: bool = False) -> Array:
    """W with R W = B, or with R'W = B."""
    return np.asarray(solve_triangular(R, B, trans=int(transposed), check_finite=False))


@twin(lambda given, compiled, expected: [_same_square(compiled.R, expected.R.T @ expected.R)], writes="R")
def absorb_rows(R: Array, rows: Array) -> None:
    """Replace R by the triangular factor of the QR factorisation of R stacked on ``rows``."""
    R[:] = np.linalg.qr(np.vstack([R, rows]), mode="r")
