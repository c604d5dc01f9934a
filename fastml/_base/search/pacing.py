"""Tasks side by side, where that proves faster.

A fit of many short passes spends its time in Python, and on several threads it waits for the GIL. Neither the size of
the data nor the length of the fit tells it from one that gains, so the first tasks are timed. No result depends on it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter, thread_time

from fastml._backend.threads import Item, Result, side_by_side

BRIEF_SECONDS = 0.03  # less work than this cannot repay a trial that fails
LEAST_BUSY = 0.7  # threads that run for less than this share of their time are waiting for the GIL


class Pace:
    """What one search has learnt of its fits. ``folds`` is how often the work within a fold comes round."""

    def __init__(self, folds: int) -> None:
        self.folds = folds
        self.is_contended = False

    def within_fold(self, function: Callable[[Item], Result], items: Sequence[Item], width: int) -> list[Result]:
        return self.run(function, items, width, self.folds)

    def run(
        self, function: Callable[[Item], Result], items: Sequence[Item], width: int, rounds: int = 1
    ) -> list[Result]:
        """``function`` of each item: one alone, with all the threads; then ``width`` at once; then the faster way."""
        start = perf_counter()
        results = [function(item) for item in items[:1]]
        alone = perf_counter() - start
        if width > 1 and not self.is_contended and alone * (len(items) - 1) * rounds > BRIEF_SECONDS:
            trial = items[1 : 1 + width]
            start = perf_counter()
            tried, busy, taken = zip(*side_by_side(partial(_timed, function), trial, width), strict=True)
            results += tried
            if perf_counter() - start < alone * len(trial):
                return results + side_by_side(function, items[len(results) :], width)
            self.is_contended |= sum(busy) < LEAST_BUSY * sum(taken)  # else these items may just have been longer
        return results + [function(item) for item in items[len(results) :]]


def _timed(function: Callable[[Item], Result], item: Item) -> tuple[Result, float, float]:
    """The result, the seconds for which this thread ran, and the seconds that passed."""
    start, cpu_start = perf_counter(), thread_time()
    result = function(item)
    return result, thread_time() - cpu_start, perf_counter() - start
