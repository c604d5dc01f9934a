"""SciPy's L-BFGS-B, with the history, progress bar and warning of the iteration driver."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from fastml._backend import serial_blas
from fastml._base.driver import progress, warn
from fastml._typing import Array

OUT_OF_ITERATIONS = 1  # SciPy's status
STEEP = 1e-2  # a slope beyond this cannot be put down to rounding, or to a ReLU's kink


def minimize(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    *,
    tol: float,
    max_iter: int,
    label: str,
    cure: str,
    max_calls: int = 2**31 - 1,
    floor: float | None = None,
    verbose: int = 0,
) -> tuple[Array, list[float]]:
    """The minimiser and the cost after each iteration. It stops when no slope exceeds ``tol``, or none can be used."""
    history: list[float] = []
    with serial_blas(), progress(label, max_iter, verbose) as report:

        def record(intermediate_result: Any) -> None:
            history.append(float(intermediate_result.fun))
            report(len(history), history[-1])

        result = optimize.minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=None if floor is None else optimize.Bounds(floor, np.inf),
            callback=record,
            options={"maxiter": max_iter, "maxfun": max_calls, "gtol": tol, "ftol": min(2e-9, tol**2), "maxls": 40},
        )
    if result.status == OUT_OF_ITERATIONS:
        warn(f"{label} had not converged after {result.nit} iterations and {result.nfev} evaluations. {cure}")
    elif abs(result.jac if floor is None else np.minimum(result.jac, result.x - floor)).max() > max(STEEP, 100 * tol):
        warn(f"{label} stalled after {result.nit} iterations, far from a minimum. {cure}")
    return result.x, history or [float(result.fun)]
