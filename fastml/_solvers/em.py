"""Expectation-maximisation, for any model that can take one step of it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fastml._base.driver import Step, iterate, warn

Model = TypeVar("Model")


class Climb(NamedTuple, Generic[Model]):
    model: Model
    history: list[float]  # the objective before each M-step
    converged: bool


class EM(NamedTuple, Generic[Model]):
    step: Callable[[Model], tuple[float, Model]]  # a model's objective, and a model with a higher one
    tol: float  # a smaller gain is convergence; zero or less asks for every step
    max_iter: int
    label: str
    verbose: int = 0

    def climb(self, model: Model, reached: float = -np.inf) -> Climb[Model]:
        converged = False

        def steps() -> Iterator[Step]:
            nonlocal model, reached, converged
            while True:
                before, (reached, model) = reached, self.step(model)
                converged = abs(reached - before) < self.tol
                yield Step(-reached, converged)

        costs = iterate(steps(), max_iter=self.max_iter, label=self.label, verbose=self.verbose, cure=None)
        return Climb(model, [-cost for cost in costs], converged)

    def most_promising(self, starts: list[Model], steps: int) -> Model:
        """The start that is ahead after a few steps."""
        if len(starts) == 1:
            return starts[0]
        trial = self._replace(max_iter=steps, verbose=0)
        return max(starts, key=lambda start: trial.climb(start).history[-1])

    def best(self, starts: Iterable[Model], cure: str, reached: float = -np.inf) -> Climb[Model]:
        """The highest climb, with a warning if it has not converged."""
        best = max((self.climb(start, reached) for start in starts), key=lambda climb: climb.history[-1:])
        if not best.converged and self.tol > 0 and self.max_iter:
            warn(f"{self.label} had not converged after {self.max_iter} iterations. {cure}")
        return best
