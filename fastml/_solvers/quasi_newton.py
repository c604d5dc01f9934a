"""SciPy's L-BFGS, BFGS and conjugate gradient, with the history, progress bar and warning of the iteration driver."""

from collections.abc import Callable
from typing import Any

from scipy import optimize

from fastml._backend import serial_blas
from fastml._base.driver import progress, warn
from fastml._typing import Array

OUT_OF_ITERATIONS = 1  # SciPy's status
STEEP = 1e-2  # a slope beyond this cannot be put down to rounding, or to a ReLU's kink


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    *,
    tol: float,
    max_iter: int,
    label: str,
    cure: str,
    max_calls: int = 2**31 - 1,
    method: str = "L-BFGS-B",
    verbose: int = 0,
) -> tuple[Any, list[float]]:
    """SciPy's result and the cost after each iteration. It stops when no slope exceeds ``tol``, or none can be used."""
    history: list[float] = []
    with serial_blas(), progress(label, max_iter, verbose) as report:

        def record(intermediate_result: Any) -> None:
            history.append(float(intermediate_result.fun))
            report(len(history), history[-1])

        options = {"maxiter": max_iter, "gtol": tol}
        if method == "L-BFGS-B":
            options |= {"maxfun": max_calls, "ftol": min(2e-9, tol**2), "maxls": 40}
        result = optimize.minimize(objective, start, jac=True, method=method, callback=record, options=options)
    if result.status == OUT_OF_ITERATIONS:
        warn(f"{label} had not converged after {result.nit} iterations and {result.nfev} evaluations. {cure}")
    return result, history or [float(result.fun)]


def minimize(
    objective: Callable[[Array], tuple[float, Array]], start: Array, *, tol: float, label: str, cure: str, **limits: Any
) -> tuple[Array, list[float]]:
    """The minimiser and history of ``descend``, for a caller that has no better test of a minimum than the slope."""
    result, history = descend(objective, start, tol=tol, label=label, cure=cure, **limits)
    if result.status != OUT_OF_ITERATIONS and abs(result.jac).max() > max(STEEP, 100 * tol):
        warn(f"{label} stalled after {result.nit} iterations, far from a minimum. {cure}")
    return result.x, history
