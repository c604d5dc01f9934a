"""The rows that each tree of an ensemble draws. A row without weight is as if it were absent."""

from numbers import Integral

import numpy as np

from fastml._solvers.trees.exact import safe_unit
from fastml._typing import Array

MOST_DRAWS_PER_ROW = 16  # beyond which the counts are drawn at once, so that huge weights cost no time
MOST_DRAWS = 2**53  # which a float counts exactly


class Bootstrap:
    """Draws with replacement, with chances in proportion to the weights."""

    def __init__(self, n: int, weights: Array | None, size: float | None) -> None:
        self.n = n
        unit = 1.0 if weights is None else safe_unit(weights.max())
        self.weights = None if weights is None else weights / unit
        self.ends = None if self.weights is None else self.weights.cumsum()
        self.total = n if self.ends is None else float(self.ends[-1])
        if size is None:
            size = n if weights is None else int(np.count_nonzero(weights))
        self.size = int(min(max(size if isinstance(size, Integral) else size * self.total * unit, 1), MOST_DRAWS))

    def counts(self, seed: int) -> Array:
        """How often each row is drawn."""
        random = np.random.default_rng(seed)
        if self.size > MOST_DRAWS_PER_ROW * self.n:
            return random.multinomial(
                self.size, (np.ones(self.n) if self.weights is None else self.weights) / self.total
            )
        points = random.random(self.size)
        points *= self.total
        if self.ends is None:
            return np.bincount(points.astype(np.intp), minlength=self.n)
        points.sort()  # so that the search goes through memory in order
        return np.bincount(self.ends.searchsorted(points, "right"), minlength=self.n)
