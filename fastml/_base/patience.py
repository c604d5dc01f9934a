"""When a method whose epochs are noisy stops, or slows down."""

import numpy as np
from sklearn.model_selection import train_test_split

from fastml._typing import Array, Seed

SLOWEST_RATE = 1e-6  # where the adaptive schedule gives up
SLOWING = 5


class Patience:
    """It runs out after ``limit`` epochs in a row that do not beat the best merit by ``tol``; with None, never."""

    def __init__(self, limit: int, tol: float | None, adaptive: bool) -> None:
        self.limit, self.tol, self.adaptive = limit, tol, adaptive
        self.best, self.waited = -np.inf, 0

    @property
    def spent(self) -> bool:
        return self.waited >= self.limit

    def next_rate(self, merit: float, rate: float) -> float:
        """Count an epoch. An adaptive schedule lowers the rate and waits afresh, where another would stop."""
        self.waited = self.waited + 1 if self.tol is not None and merit < self.best + self.tol else 0
        self.best = max(self.best, merit)
        if self.spent and self.adaptive and rate > SLOWEST_RATE:
            self.waited, rate = 0, rate / SLOWING
        return rate


def hold_out(rows: Array, share: float, classes: Array | None, seed: Seed) -> list[Array]:
    """Rows to train on and rows to validate on, stratified if each class can be on both sides."""
    if classes is not None:
        counts = np.unique(classes, return_counts=True)[1]
        classes = classes if counts.min() > 1 and len(rows) * min(share, 1 - share) >= len(counts) else None
    return list(train_test_split(rows, test_size=share, random_state=seed, stratify=classes))
