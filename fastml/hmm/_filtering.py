"""Filtering as a stream, and forecasts."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import blas_for
from fastml._base import rules
from fastml._base.caching import cached_property
from fastml._base.memory import require_memory
from fastml._typing import Array, Data
from fastml.hmm._training import Parameters, require_possible

Scorer = Callable[[Array], Array]  # from observations (n, d) to their log-likelihoods in each state (n, k)
STEPS = rules.integer(1)


class GaussianForecast(NamedTuple):
    """What :meth:`GaussianHMM.forecast` gives. Row h is for h + 1 steps ahead.

    An observation is a mixture of the states' Gaussians, weighted by ``states``; these are its exact moments.

    Examples
    --------
    >>> from fastml.hmm import GaussianHMM
    >>> GaussianHMM(1).fit([[1], [3]]).forecast([[2]], 2).means
    array([[2.],
           [2.]])
    """

    states: Array  # (steps, n_components) probabilities
    means: Array  # (steps, n_features)
    covariances: Array  # (steps, n_features, n_features)


class CategoricalForecast(NamedTuple):
    """What :meth:`CategoricalHMM.forecast` gives. Row h is for h + 1 steps ahead.

    Examples
    --------
    >>> from fastml.hmm import CategoricalHMM
    >>> CategoricalHMM(1).fit([[0], [1], [1], [1]]).forecast([[0]]).symbols
    array([[0.25, 0.75]])
    """

    states: Array  # (steps, n_components) probabilities
    symbols: Array  # (steps, n_symbols) probabilities


def require_room(shape: tuple[int, ...]) -> None:
    """For a part of a forecast."""
    require_memory(8 * np.prod(shape, dtype=float), f"A forecast of shape {shape}", "Forecast fewer steps.")


def _normalised(rows: Array) -> Array:
    return np.asarray(rows / rows.sum(axis=-1, keepdims=True))


def states_ahead(log_next: Array, transitions: Array, steps: int) -> Array:
    """Each state's probability, as (..., steps, k), from the logarithms (..., k) of those at the first step.

    Each round doubles the steps that are known. Rows are brought back to a sum of 1, or their rounding would compound.
    """
    shape = (*log_next.shape[:-1], steps, len(transitions))
    require_room(shape)
    states = np.empty(shape)
    states[..., 0, :] = _normalised(np.exp(log_next))
    known = 1
    with blas_for(states.size * len(transitions)):
        while known < steps:
            transitions = _normalised(transitions @ transitions if known > 1 else transitions)
            count = min(known, steps - known)
            states[..., known : known + count, :] = states[..., :count, :] @ transitions
            known += count
    return states


@dataclass(eq=False)
class Stream:
    """One sequence, filtered as it arrives. A model's ``stream()`` makes it.

    Pieces of any length give what ``filter`` gives for the whole. It keeps no observations, and can be pickled or
    copied to resume from.

    Attributes
    ----------
    model : GaussianHMM or CategoricalHMM
        A copy of the model as it was when the stream began. Do not change it.
    log_next : ndarray of shape (n_components,)
        The logarithm of each state's probability at the next step.
    log_likelihood : float
        Of all the rows so far.
    n_steps : int
        The number of those rows.

    Examples
    --------
    >>> from fastml.hmm import CategoricalHMM
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    >>> model.emissionprob_ = [[0.8, 0.2], [0.2, 0.8]]
    >>> stream = model.stream()
    >>> stream.update([[0]])
    array([[0.8, 0.2]])
    >>> stream.forecast().states
    array([[0.74, 0.26]])
    """

    model: Any
    log_next: Array  # in logarithms, since a state that is too unlikely for a float may yet prove to be the true one
    log_likelihood: float = 0.0
    n_steps: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _parameters(self) -> Parameters:
        parameters: Parameters = self.model._model()
        return parameters

    @cached_property
    def _scorer(self) -> Scorer:
        scorer: Scorer = self.model._scorer(self._parameters)
        return scorer

    def update(self, X: Data) -> Array:
        """Take the next rows. If they are refused, the stream stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any number of rows. NaN is a missing observation.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Each state's probability at each of these steps, given the stream up to that step.
        """
        if getattr(X, "shape", ())[:1] == (0,) or (isinstance(X, list | tuple) and not X):
            return np.empty((0, len(self.log_next)))
        emissions = self._scorer(self.model._read(X))
        filtered = np.empty_like(emissions)
        bounds = np.array([0, len(emissions)], np.intp)
        likelihoods, log_next = kernels.chains.forward(
            emissions, bounds, self.log_next, self._parameters["t"], filtered
        )
        require_possible(likelihoods)
        self.log_next = log_next[0]
        self.log_likelihood += likelihoods.item()
        self.n_steps += len(filtered)
        return filtered

    def forecast(self, steps: int = 1) -> Any:
        """The states and the observations that follow the rows so far.

        Parameters
        ----------
        steps : int, default=1

        Returns
        -------
        GaussianForecast or CategoricalForecast
        """
        STEPS.check("steps", steps)
        return self.model._forecast(self._parameters, states_ahead(self.log_next, self._parameters["t"], steps))
