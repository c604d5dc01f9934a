"""Starts that suit a chain which the user has set, such as one that runs from left to right.

A clustering numbers its clusters arbitrarily. Baum-Welch cannot renumber them, as it never revives a zero probability.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from fastml._typing import Array

RARE = 1e-3  # added to each probability, so that a clustering's few mistakes do not rule out its best numbering


def count_transitions(labels: Array, bounds: Array, count: int) -> Array:
    """From each state to each state. A further state, the last, precedes every sequence."""
    before = np.roll(labels, 1).astype(np.intp)
    before[bounds[:-1]] = count
    return np.bincount(before * (count + 1) + labels, minlength=(count + 1) ** 2).reshape(count + 1, count + 1)


def _greedy_tour(moves: Array) -> Array:
    """The states in the order of a walk that always takes the commonest move to a new one."""
    tour = [len(moves) - 1]
    left = list(range(len(moves) - 1))
    while left:
        tour.append(left.pop(int(moves[tour[-1], left].argmax())))
    return np.array(tour[1:])


class Ordering:
    def __init__(self, start: Array | None, transitions: Array | None, bounds: Array, count: int) -> None:
        self.bounds = bounds
        self.count = count
        self.is_free = start is None and transitions is None
        self.chain = np.full((count + 1, count + 1), 1 / count)  # laid out as by ``count_transitions``
        if transitions is not None:
            self.chain[:-1, :-1] = transitions
            inflow = transitions.sum(axis=0) - transitions.diagonal()
            self.chain[-1, :-1] = np.exp(-inflow) / count  # a state that no other leads to must come first
        if start is not None:
            self.chain[-1, :-1] = start

    def arranged(self, labelings: Iterable[Array]) -> Iterator[Array]:
        """Each labelling, renumbered to suit the chain; and then each sequence cut evenly among the states."""
        if self.is_free:
            yield from labelings
            return
        lengths = np.diff(self.bounds)
        states = _greedy_tour(self.chain)
        progress = (np.arange(self.bounds[-1]) - self.bounds[:-1].repeat(lengths)) / lengths.repeat(lengths)
        for labels in labelings:
            moves = count_transitions(labels, self.bounds, self.count)
            times = np.bincount(labels, progress, self.count) / moves.sum(axis=0)[:-1].clip(1)
            guesses = (states[order.argsort()] for order in (times.argsort(), _greedy_tour(moves)))
            _, numbers = max((self._improved(guess, moves) for guess in guesses), key=lambda found: found[0])
            yield numbers[labels]
        yield states[(progress * self.count).astype(np.intp)]

    def _improved(self, numbers: Array, moves: Array) -> tuple[float, Array]:
        """The moves' log-likelihood and each group's state, after swapping pairs of states for as long as it gains."""
        logs = np.log(self.chain + RARE)
        numbers = np.append(numbers, self.count)
        sources, targets = moves.nonzero()

        def likelihood(numbers: Array) -> float:
            return float(moves[sources, targets] @ logs[numbers[sources], numbers[targets]])

        before = -np.inf
        best = likelihood(numbers)
        while best > before:
            before = best
            for a, b in combinations(range(self.count), 2):
                swapped = numbers.copy()
                swapped[[a, b]] = numbers[[b, a]]
                if (reached := likelihood(swapped)) > best:
                    best, numbers = reached, swapped
        return best, numbers
