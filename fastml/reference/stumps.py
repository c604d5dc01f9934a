"""The best cut of each presorted column, by weighted Gini impurity."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin

WEIGHT_FLOOR = 1e-11  # added to a side's weight, so that one whose weight is lost in rounding gains nothing


def _gains(starts: Array, order: Array, codes: Array, weights: Array, shares: Array) -> Iterator[Array]:
    """The fall in impurity for each size of prefix, from 0."""
    for start, stop in pairwise(starts):
        run = order[start:stop]
        rows = np.maximum(run, ~run)
        sides = (weights[rows, None] * np.eye(len(shares))[codes[rows]]).cumsum(axis=0)
        mass = sides.sum(axis=1)
        spread = ((sides - mass[:, None] * shares) ** 2).sum(axis=1)
        yield np.append(0, (run < 0) * spread / (mass * (1 - mass) + WEIGHT_FLOOR))


def _as_good(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    gains = _gains(given.starts, given.order, given.codes, given.weights, given.shares)
    reached = [each[size] for each, size in zip(gains, compiled.result[1], strict=True)]
    yield Claim("gains", compiled.result[0], expected.result[0], 1e-4)
    yield Claim("the cuts' gains", reached, expected.result[0], 1e-4)


@twin(_as_good)
def best_cuts(starts: Array, order: Array, codes: Array, weights: Array, shares: Array) -> tuple[Array, Array]:
    """For each run of rows: the most that a prefix gains, and its size. One may end where the entry is ~row."""
    gains = list(_gains(starts, order, codes, weights, shares))
    sizes = [(each >= each.max() * (1 - 1e-9)).argmax() for each in gains]
    return np.array([each.max() for each in gains]), np.array(sizes, np.intp)
