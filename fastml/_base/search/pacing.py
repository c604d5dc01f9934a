"""Tasks side by side, where that proves faster.

A fit of many short passes spends its time in Python, and on several threads it waits for the GIL. Neither the size of
the data nor the length of the fit tells it from one that gains, so the first tasks are timed. No result depends on it.
"""

from collections.abc import Callable, Sequence
from time import perf_counter

from fastml._backend.threads import Item, Result, side_by_side

BRIEF_SECONDS = 0.03  # less work than this cannot repay a trial that fails


def paced(function: Callable[[Item], Result], items: Sequence[Item], width: int) -> list[Result]:
    """``function`` of each item: one alone, with all the threads; then ``width`` at once; then in the faster way."""
    start = perf_counter()
    results = [function(item) for item in items[:1]]
    alone = perf_counter() - start
    if width > 1 and alone * (len(items) - 1) > BRIEF_SECONDS:
        trial = items[1 : 1 + width]
        start = perf_counter()
        results += side_by_side(function, trial, width)
        if perf_counter() - start < alone * len(trial):
            return results + side_by_side(function, items[len(results) :], width)
    return results + [function(item) for item in items[len(results) :]]
