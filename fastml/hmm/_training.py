"""Baum-Welch, for any kind of emissions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.memory import require_memory
from fastml._solvers.kmeans.partitions import kmeans_labels
from fastml._typing import Array, Matrix
from fastml.hmm._ordering import Ordering, count_transitions

WINDOW = 16  # steps that are summarised together, to find states that only a stretch of steps reveals
LABEL_SMOOTHING = 0.02  # the share of a start's labels that is spread evenly, so that no probability begins at zero

Parameters = dict[str, Array]  # by hmmlearn's letters: "s" for the start, "t" for the transitions, and so on


class Emissions(ABC):
    """The observations, and what a kind of model knows about them."""

    n: int

    @abstractmethod
    def log_likelihoods(self, model: Parameters, out: Array) -> Array:
        """Fill ``out`` (n, k). What is missing has a likelihood of 1."""

    @abstractmethod
    def maximise(self, model: Parameters, posteriors: Array, letters: str) -> Parameters:
        """The best emission parameters, of those that have these letters."""

    @abstractmethod
    def guesses(
        self, given: Parameters, ordering: Ordering, random: np.random.RandomState
    ) -> Iterator[tuple[Array, Parameters]]:
        """Ways to start: a state for each step, and emission parameters to match."""


class Priors(NamedTuple):
    """Dirichlet parameters."""

    start: Any
    transitions: Any


def dirichlet_mode(counts: Array, prior: Any, before: Array) -> Array:
    """Each row's mode under a Dirichlet prior. A zero stays zero, and a row without counts stays as it was."""
    if not (isinstance(prior, int | float) and prior == 1):
        counts = np.maximum(counts + (np.asarray(prior) - 1), 0) * (before > 0)
    totals = counts.sum(axis=-1, keepdims=True)
    if np.count_nonzero(totals) == totals.size:
        return np.asarray(counts / totals, order="C")
    return np.asarray(np.divide(counts, totals, out=before.copy(), where=totals > 0))


def window_labels(summaries: Matrix, n: int, count: int, random: np.random.RandomState) -> Array:
    """A state for each step, from a row that summarises each window."""
    return kmeans_labels(summaries, None, count, random).repeat(WINDOW)[:n]


def smoothed_labels(labels: Array, count: int) -> Array:
    """One-hot posteriors, mixed with a little of the uniform distribution."""
    return np.asarray(((1 - LABEL_SMOOTHING) * np.eye(count) + LABEL_SMOOTHING / count)[labels])


def require_possible(likelihoods: Array) -> None:
    if likelihoods[likelihoods.argmin()] == -np.inf:
        raise ValueError(
            f"Sequence {likelihoods.argmin()} is impossible under the model: it needs a start, transition or symbol "
            "whose probability is 0. A prior above 1 keeps fitted probabilities positive."
        )


class BaumWelch:
    def __init__(self, emissions: Emissions, bounds: Array, count: int, priors: Priors, letters: str) -> None:
        self.emissions = emissions
        self.bounds = bounds
        self.count = count
        self.priors = priors
        self.letters = letters
        require_memory(16.0 * emissions.n * count, f"{count:,} states at each step", "Use fewer states or steps.")
        self.likelihoods = np.empty((emissions.n, count))
        self.posteriors = np.empty((emissions.n, count))

    def starts(self, given: Parameters, random: np.random.RandomState) -> Iterator[Parameters]:
        k = self.count
        ordering = Ordering(given.get("s"), given.get("t"), self.bounds, k)
        for labels, emitting in self.emissions.guesses(given, ordering, random):
            moves = 1 + count_transitions(labels, self.bounds, k)[:k, :k]
            transitions = (1 - LABEL_SMOOTHING) * moves / moves.sum(axis=1, keepdims=True) + LABEL_SMOOTHING / k
            yield {"s": np.full(k, 1 / k), "t": transitions} | emitting | given

    def step(self, model: Parameters) -> tuple[float, Parameters]:
        """The log-likelihood, and the next model."""
        self.emissions.log_likelihoods(model, self.likelihoods)
        likelihoods, counts = kernels.chains.forward_backward(
            self.likelihoods, self.bounds, model["s"], model["t"], self.posteriors
        )
        require_possible(likelihoods)
        openings = self.posteriors.take(self.bounds[:-1], axis=0).sum(axis=0)
        better = self.emissions.maximise(model, self.posteriors, self.letters) | {
            "s": dirichlet_mode(openings, self.priors.start, model["s"]),
            "t": dirichlet_mode(counts, self.priors.transitions, model["t"]),
        }
        return float(likelihoods.sum()), model | {key: value for key, value in better.items() if key in self.letters}
