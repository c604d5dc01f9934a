"""Random starts: their generator, and greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._solvers.underflow import require_measurable
from fastml._types.arguments import STRETCH, Kernel
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix, Seed

_idle_generators: SimpleQueue[np.random.RandomState] = SimpleQueue()


@contextmanager
def borrowed_random(seed: Seed) -> Iterator[np.random.RandomState]:
    """``check_random_state``, for use within the block alone.

    Making a generator takes a quarter of a small fit, and seeding an idle one next to nothing.
    """
    if not isinstance(seed, int):
        yield check_random_state(seed)
        return
    try:
        random = _idle_generators.get_nowait()
    except Empty:
        random = np.random.RandomState()
    random.seed(seed)
    yield random
    _idle_generators.put(random)


def plus_plus(X: Matrix, weights: Array | None, count: int, random: np.random.RandomState, cost: Formula) -> Array:
    """Rows for the first centres: each is the best of a few, drawn by weight times cost to the centres so far."""
    require_measurable(X, X)
    n = X.shape[0]
    tries = 2 + int(np.log(count))
    shares = np.ones(n, X.dtype) if weights is None else (weights / weights.max()).astype(X.dtype)
    closest = np.ones(n, X.dtype)
    trials = np.empty((tries, n), X.dtype)
    totals = np.add.reduceat(shares, np.arange(0, n, STRETCH), dtype=float)
    candidates = kernels.seeding.draw_rows(shares, closest, totals, random.random_sample(1))
    closest[:] = np.inf
    chosen = []
    while True:
        potentials = kernels.seeding.try_centers(
            X, shares, closest, candidates, Kernel(cost), trials[: len(candidates)]
        )
        best = potentials.sum(axis=1).argmin()
        chosen.append(candidates[best])
        if len(chosen) == count or not potentials[best].any():  # the rest could only repeat a row
            return np.array(chosen)[np.arange(count) % len(chosen)]
        closest[:] = trials[best]
        candidates = kernels.seeding.draw_rows(shares, closest, potentials[best], random.random_sample(tries))
