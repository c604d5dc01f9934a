"""The one loop that iterates until convergence, with its history, progress bar and warning.

Every pass of a kernel is short or polls for signals, so Ctrl-C reaches the loop as an ordinary KeyboardInterrupt.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from fastml._backend.threads import check_cancelled


class Step(NamedTuple):
    cost: float
    converged: bool


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastml."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def progress(
    label: str, total: int | None, verbose: int, measure: str = "cost"
) -> Iterator[Callable[[int, float], None]]:
    """Gives ``report(iterations so far, value)``, which draws a bar on standard error if ``verbose``."""
    if not verbose:
        yield lambda done, value: check_cancelled()
        return
    with tqdm(desc=label, total=total) as bar:

        def report(done: int, value: float) -> None:
            check_cancelled()
            bar.set_postfix_str(f"{measure}={value:.6g}", refresh=False)
            bar.update(done - bar.n)

        yield report


def iterate(steps: Iterator[Step], *, max_iter: int, label: str, verbose: int, cure: str | None) -> list[float]:
    """Take steps until one has converged, and return their costs.

    Running out of steps gives a ConvergenceWarning that ends with ``cure``, unless that is None.
    """
    history: list[float] = []
    with progress(label, max_iter, verbose) as report:
        for cost, converged in islice(steps, max_iter):
            history.append(cost)
            report(len(history), cost)
            if converged:
                return history
    if cure is not None:
        warn(f"{label} had not converged after max_iter={max_iter} iterations. {cure}")
    return history
