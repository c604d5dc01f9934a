"""Single paths through a hidden Markov model's states: the likeliest, or one at random."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin
from fastml.reference.chains import log_rounding, logs_of


def _as_likely(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Paths can tie, so the kernel's is judged by its probability."""
    (log_start, log_A), path, firsts = logs_of(given.start, given.transitions), compiled.result[1], given.bounds[:-1]
    moves = log_A[np.roll(path, 1), path]
    moves[firsts] = log_start[path[firsts]]
    reached = np.add.reduceat(moves + given.emissions[np.arange(len(path)), path], firsts)
    yield Claim("log-probabilities", compiled.result[0], expected.result[0], log_rounding(given))
    yield Claim("paths' log-probabilities", reached, expected.result[0], log_rounding(given))


@twin(_as_likely)
def viterbi(emissions: Array, bounds: Array, start: Array, transitions: Array) -> tuple[Array, Array]:
    """The log-probability of each sequence's likeliest path of states, and the paths."""
    (log_start, log_A), scores, path = logs_of(start, transitions), [], np.empty(len(emissions), np.intp)
    for first, stop in pairwise(bounds):
        best, sources = log_start + emissions[first], {}
        for t in range(first + 1, stop):
            arriving = best[:, None] + log_A
            best, sources[t] = arriving.max(axis=0) + emissions[t], arriving.argmax(axis=0)
        scores.append(best.max())
        path[stop - 1] = best.argmax()
        for t in reversed(sources):
            path[t - 1] = sources[t][path[t]]
    return np.array(scores), path


@twin(lambda given, compiled, expected: [Claim("path", compiled.result, expected.result)])
def walk(cumulative: Array, row: int, draws: Array) -> Array:
    """A path of states. Each is the first whose cumulative probability, in the last one's row, exceeds a draw."""
    path = np.empty(len(draws), np.intp)
    for t, draw in enumerate(draws):
        path[t] = row = int(np.count_nonzero(cumulative[row, :-1] <= draw))
    return path
