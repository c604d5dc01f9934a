"""Solving (K + diag(ridge)) A = Y for a kernel matrix K, as accurately as a factorisation in float64 would.

That factorisation is the last resort. Conjugate gradients come first, preconditioned by Nystroem's approximation to K
and, if that proves slow, by a factorisation in float32. All products go through SciPy's BLAS, as the factorisations
do: NumPy's has a thread pool of its own, and the two would compete.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import LinAlgWarning, blas

from fastml._backend import kernels
from fastml._backend.threads import check_cancelled
from fastml._base.caching import cached_property
from fastml._base.driver import warn
from fastml._base.factorisations import eigh, interruptible
from fastml._base.memory import require_memory
from fastml._solvers.conjugate_gradients import conjugate_gradients, inner
from fastml._typing import Array

EPSILON = float(np.finfo(float).eps)
BACKWARD_ERROR = 8 * EPSILON  # the residual over the solution, at a unit diagonal: Cholesky leaves about as much
ROWS_PER_PRODUCT = 50  # a float32 factorisation of n rows takes as long as n / 50 steps of conjugate gradients
FEWEST_STEPS = 8  # for each target; fewer seldom reach the solution, and do not show their rate
ROWS_PER_LANDMARK = 12  # the approximation then costs a tenth of that factorisation, and a third of each step
LEAST_RIDGE = 1e-10  # of the diagonal; with less, the system may be singular, which only a factorisation can tell

Solver = Callable[[Array], Array]


class KernelSystem:
    """K is symmetric, C-ordered float64, and is never changed. What does not depend on the ridge is kept."""

    def __init__(self, K: Array) -> None:
        self.K = K.T  # the same matrix, in BLAS's order

    @cached_property
    def _features(self) -> Array:
        """F of shape (n, rank), with F F' near K."""
        n = len(self.K)
        landmarks = np.random.default_rng(0).choice(n, n // ROWS_PER_LANDMARK, replace=False)
        block = self.K.T[np.ix_(landmarks, landmarks)]
        R, order = kernels.lapack.pivoted_cholesky(block, LEAST_RIDGE * abs(block.diagonal()).max())
        if not len(R):
            return np.zeros((n, 1), order="F")
        columns = self.K.T[landmarks[order[: len(R)]]].T
        return np.asarray(blas.dtrsm(1, R[:, : len(R)], columns, side=1, overwrite_b=True))

    def _low_rank_solver(self, ridge: Array) -> Solver | None:
        """The inverse of F F' plus a diagonal, by Woodbury's identity."""
        F = self._features
        missed = max((self.K.trace() - inner(F.T, F.T)) / len(F), 0)
        roots = 1 / np.sqrt(ridge + missed)
        F = F * roots[:, None]
        core = blas.dsyrk(1, F, trans=1)
        core[np.diag_indices_from(core)] += 1
        if not kernels.lapack.cholesky_in_place(core):
            return None

        def solve(b: Array) -> Array:
            b = b * roots
            shares = _substitute(core, blas.dgemv(1, F, b, trans=1))
            return np.asarray((b - blas.dgemv(1, F, shares)) * roots)

        return solve

    def _system(self, ridge: Array, dtype: type) -> Array:
        size = self.K.size * (8 + np.dtype(dtype).itemsize)
        require_memory(size, f"Factorising the kernel matrix of {len(self.K):,} rows", "Use Nystroem and Ridge.")
        with np.errstate(over="ignore"):
            system: Array = self.K.astype(dtype, order="F")
            system[np.diag_indices_from(system)] += ridge
        return system

    def _rounded_solver(self, ridge: Array) -> Solver | None:
        R = self._system(ridge, np.float32)
        if not interruptible(kernels.lapack.cholesky_in_place)(R):
            return None

        def solve(b: Array) -> Array:
            unit = abs(b).max() or 1  # which keeps it within float32's range
            return np.asarray(unit * _substitute(R, (b / unit).astype(np.float32)).astype(float))

        return solve

    def _iterate(self, ridge: Array, y: Array, solve: Solver, budget: int) -> Array | None:
        """None as soon as the error falls too slowly to be gone within the budget of steps."""
        diagonal = self.K.diagonal() + ridge
        unit = abs(y).max()
        x = np.zeros(len(y))
        if not unit:
            return x
        steps = conjugate_gradients(lambda v: blas.dsymv(1, self.K, v) + ridge * v, solve, x, -y / unit)
        for count, (_, residuals) in enumerate(steps, 1):
            check_cancelled()
            error = np.sqrt(inner(residuals, residuals / diagonal) / inner(x, x * diagonal))
            if error <= BACKWARD_ERROR:
                return np.asarray(x * unit)
            if count >= FEWEST_STEPS and not error < BACKWARD_ERROR ** ((count / budget) ** 1.5):  # the rate grows
                break
        return None

    def _preconditioners(self, ridge: Array, budget: int) -> Iterator[Solver | None]:
        if (
            budget >= FEWEST_STEPS
            and (ridge > LEAST_RIDGE * abs(self.K.diagonal())).all()
            and self.K.diagonal().min() >= 0
        ):
            yield self._low_rank_solver(ridge)
            yield self._rounded_solver(ridge)

    def solve(self, ridge: Array, Y: Array) -> Array:
        """For Y of shape (n, t)."""
        budget = len(Y) // ROWS_PER_PRODUCT // Y.shape[1]
        found: list[Array] = []
        for solve in filter(None, self._preconditioners(ridge, budget)):
            while (x := self._iterate(ridge, Y[:, len(found)], solve, budget)) is not None:
                found.append(x)
                if len(found) == Y.shape[1]:
                    return np.column_stack(found)
        return self._solve_directly(ridge, Y)

    def _solve_directly(self, ridge: Array, Y: Array) -> Array:
        R = self._system(ridge, float)
        lost = len(R) * EPSILON * R.diagonal()  # a smaller pivot is only rounding
        if interruptible(kernels.lapack.cholesky_in_place)(R) and (R.diagonal() ** 2 > lost).all():
            return np.ascontiguousarray(kernels.lapack.cholesky_solve(R, Y))
        del R
        values, vectors = eigh(self._system(ridge, float))
        kept = abs(values) > len(values) * EPSILON * abs(values).max()
        if not kept.all():
            warn("The kernel matrix is singular, so this is its least-squares solution. Raise alpha.", LinAlgWarning)
        return np.asarray(vectors[:, kept] @ (vectors[:, kept].T @ Y / values[kept, None]))


def _substitute(R: Array, b: Array) -> Array:
    """x with R'R x = b, for R in the upper triangle."""
    trsv = blas.get_blas_funcs("trsv", [R])
    return np.asarray(trsv(R, trsv(R, b, trans=1)))
