"""The two passes of greedy k-means++."""

from collections.abc import Iterator

import numpy as np

from fastml._types.arguments import STRETCH, Kernel
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, epsilon, twin
from fastml.reference.pairwise import value_errors, values


def stretch_sums(terms: Array) -> Array:
    return np.add.reduceat(terms.astype(float), np.arange(0, terms.shape[-1], STRETCH), axis=-1)


def _same_trials(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    errors = value_errors(given.X[given.candidates], given.X, given.kernel)
    yield Claim("trials", compiled.trials, expected.trials, errors)
    yield Claim("potentials", compiled.result, expected.result, stretch_sums(errors * given.weights))


@twin(_same_trials, writes="trials")
def try_centers(X: Matrix, weights: Array, closest: Array, candidates: Array, kernel: Kernel, trials: Array) -> Array:
    """trials[t, i] = min(closest[i], k(X[i], X[candidates[t]])). Returns weights * trials summed over each stretch."""
    trials[:] = np.minimum(closest, values(X[candidates], X, kernel))
    return stretch_sums(trials * weights)


def _same_draws(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """A draw within rounding of the border between two rows may take either."""
    shares = given.weights.astype(float) * given.closest
    ends, rows = shares.cumsum(), compiled.result
    drawn = given.uniforms * ends[-1]
    nearest_inside = drawn.clip(ends[rows] - shares[rows], ends[rows])
    yield Claim(
        "place of the draw", nearest_inside, drawn, 16 * epsilon(given.closest) * ends[-1] * np.log2(len(ends) + 1)
    )


@twin(_same_draws)
def draw_rows(weights: Array, closest: Array, potentials: Array, uniforms: Array) -> Array:
    """For each number in [0, 1), a row drawn with probability proportional to weights * closest."""
    ends = (weights.astype(float) * closest).cumsum()
    return np.asarray(np.searchsorted(ends, uniforms * ends[-1], side="right") % len(ends))
