"""Expectation-maximisation (Dempster, Laird and Rubin, 1977), for any model that can take one step of it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fastml._base.driver import Step, iterate, warn

Model = TypeVar("Model")

SLOW_GAIN = 1e-3  # for each row; while steps gain more, they are still choosing among optima, and are left alone
WINDOW = 5  # accelerated iterations gain unevenly, so this many are judged together
NEGLIGIBLE = 1e-3  # of tol: a gain that needs no others to confirm it


class EMResult(NamedTuple, Generic[Model]):
    model: Model
    history: list[float]  # the objective before each M-step
    converged: bool


class Acceleration(NamedTuple, Generic[Model]):
    step: Callable[[Model], tuple[float, Model]]  # takes over from EM's when that is slow
    has_collapsed: Callable[[Model, Model], bool]  # whether the second model has left the first for a singularity


class EM(NamedTuple, Generic[Model]):
    step: Callable[[Model], tuple[float, Model]]  # a model's objective, and a model with a higher one
    tol: float  # a smaller gain is convergence; zero or less asks for every step
    max_iter: int
    label: str
    verbose: int = 0
    accelerated: Acceleration[Model] | None = None

    def _has_converged(self, gains: list[float]) -> bool:
        if self.accelerated is None:
            return gains[-1] < self.tol
        return gains[-1] < NEGLIGIBLE * self.tol or sum(gains[-WINDOW:]) < self.tol

    def run(self, model: Model, reached: float = -np.inf) -> EMResult[Model]:
        """Iterate from ``model``, with plain EM steps and then, once those are slow, with any accelerated ones."""
        converged = False
        gains: list[float] = []

        def steps() -> Iterator[Step]:
            nonlocal model, reached, converged
            step = self.step
            last_plain = None  # the model at which the accelerated steps took over
            plain_steps = 0
            while True:
                before = reached
                reached, model = step(model)
                gains.append(abs(reached - before))
                converged = self._has_converged(gains)
                if self.accelerated is not None:
                    if last_plain is None and gains[-1] < SLOW_GAIN:
                        step = self.accelerated.step
                        last_plain = model
                        plain_steps = len(gains)
                    elif last_plain is not None and self.accelerated.has_collapsed(last_plain, model):
                        # The likelihood is unbounded that way, so keep what plain EM reached.
                        model = last_plain
                        converged = True
                        del gains[plain_steps:]
                yield Step(-reached, converged)

        costs = iterate(steps(), max_iter=self.max_iter, label=self.label, verbose=self.verbose, cure=None)
        return EMResult(model, [-cost for cost in costs[: len(gains)]], converged)

    def most_promising(self, starts: list[Model], steps: int) -> Model:
        """The start that is ahead after a few steps: the short runs of the emEM strategy."""
        if len(starts) == 1:
            return starts[0]
        trial = self._replace(max_iter=steps, verbose=0, accelerated=None)
        return max(starts, key=lambda start: trial.run(start).history[-1])

    def best(self, starts: Iterable[Model], cure: str, reached: float = -np.inf) -> EMResult[Model]:
        results = (self.run(start, reached) for start in starts)
        return self.checked(max(results, key=lambda result: result.history[-1:]), cure)

    def checked(self, best: EMResult[Model], cure: str) -> EMResult[Model]:
        """The same result, with a warning if it has not converged."""
        if not best.converged and self.tol > 0 and self.max_iter:
            warn(f"{self.label} had not converged after {self.max_iter} iterations. {cure}")
        return best
