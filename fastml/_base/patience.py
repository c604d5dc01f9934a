"""When a method whose epochs are noisy stops, or slows down."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from fastml._typing import Array, Seed

SLOWEST_RATE = 1e-6  # where the adaptive schedule gives up
SLOWING = 5


@dataclass
class Patience:
    """It runs out after ``limit`` epochs in a row that do not beat the best merit by ``tol``; with None, never.

    With a merit for each of several outputs, it runs out when that has happened to every one.
    """

    limit: int
    tol: float | None
    adaptive: bool
    best: Any = -np.inf
    waited: Any = 0
    spent: bool = False
    strict: bool = False  # whether a gain of exactly ``tol`` is a stall too

    def count(self, merit: float | Array) -> None:
        """Count an epoch, as a stall or as a new start to the wait."""
        stalled: Any = False
        if self.tol is not None:
            needed = self.best + self.tol
            stalled = merit <= needed if self.strict else merit < needed
        has_stopped = not self.spent and self.waited >= self.limit  # an output that waits for the others
        self.waited = (self.waited + 1) * (stalled | has_stopped)
        self.best = np.maximum(self.best, merit)
        self.spent = bool(np.minimum.reduce(self.waited, axis=None) >= self.limit)

    def next_rate(self, merit: float | Array, rate: float, unfinished: Callable[[], bool] = bool) -> float:
        """Count an epoch. An adaptive schedule lowers the rate and waits afresh, where another would stop.

        Short epochs gain little even far from the optimum, so ``unfinished`` may overrule a stall.
        """
        self.count(merit)
        if self.spent and unfinished():
            self.waited, self.spent = 0, False
        elif self.spent and self.adaptive and rate > SLOWEST_RATE:
            self.waited, self.spent = 0, False
            rate /= SLOWING
        return rate


def hold_out(rows: Array, share: float, classes: Array | None, seed: Seed) -> list[Array]:
    """Rows to train on and rows to validate on, stratified if there is room. A class's only row is trained on."""
    lone = rows[:0]
    if classes is not None:
        _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        divisible = counts[codes] > 1
        if divisible.any():
            lone, rows, classes = rows[~divisible], rows[divisible], classes[divisible]
        if not divisible.any() or len(rows) * min(share, 1 - share) < (counts > 1).sum():
            classes = None
    kept, held = train_test_split(rows, test_size=share, random_state=seed, stratify=classes)
    return [np.concatenate([kept, lone]), held]
