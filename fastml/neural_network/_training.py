"""Epochs of stochastic training, and the optimiser's state between them."""

from typing import Any, TypedDict

import numpy as np

from fastml._backend import kernels
from fastml._base.patience import Patience
from fastml._types.arguments import Architecture, Optimizer
from fastml._types.enums import Method
from fastml._typing import Array, Matrix


class TrainingState(TypedDict):
    """What ``partial_fit`` resumes from. At run time it is a plain dict, which a stored model can hold."""

    adam: bool
    moments: Array
    steps: int
    stalls: tuple[Any, Any, float]  # the best merit, the epochs waited, and the rate as a share of the first


class Training:
    def __init__(
        self,
        X: Matrix,
        Y: Array,
        weights: Array | None,
        net: Architecture,
        parameters: Array,
        optimizer: Optimizer,
        patience: Patience,
    ) -> None:
        self.patience = patience
        self.first_rate = optimizer.rate
        self.X, self.Y, self.weights = X, Y, weights
        self.net = net
        self.parameters = parameters
        self.optimizer = optimizer
        self.order = np.arange(len(Y)) if weights is None else np.flatnonzero(weights)
        self.moments = np.zeros((2, len(parameters)), parameters.dtype)

    def state(self) -> TrainingState:
        return {
            "adam": self.optimizer.method == Method.ADAM,
            "moments": self.moments,
            "steps": self.optimizer.steps_taken,
            "stalls": (self.patience.best, self.patience.waited, self.optimizer.rate / self.first_rate),
        }

    def resume(self, state: TrainingState) -> None:
        if state["adam"] == (self.optimizer.method == Method.ADAM):
            self.moments[:] = state["moments"]
            self.optimizer = self.optimizer._replace(steps_taken=state["steps"])
            if self.patience.adaptive:
                self.patience.best, self.patience.waited, slowing = state["stalls"]
                self.set_rate(slowing * self.first_rate)

    def set_rate(self, rate: float) -> None:
        self.optimizer = self.optimizer._replace(rate=rate)

    def epoch(self, random: np.random.RandomState, shuffle: bool) -> float:
        """One pass over the rows. Returns the cost per unit of weight."""
        if shuffle:
            random.shuffle(self.order)
        if self.optimizer.dropout:
            self.optimizer = self.optimizer._replace(seed=int(random.randint(2**31)))
        # Rounding grows from update to update, so a kernel can be held to its twin only one update at a time.
        loss = 0.0
        size = self.optimizer.batch_size if kernels.backend == "checked" else len(self.order)
        for start in range(0, len(self.order), size):
            rows = self.order[start : start + size]
            loss += kernels.backprop.train(
                self.X, self.Y, self.weights, rows, self.net, self.parameters, self.moments, self.optimizer
            )
            steps = -(-len(rows) // self.optimizer.batch_size)
            self.optimizer = self.optimizer._replace(steps_taken=self.optimizer.steps_taken + steps)
        if not (np.isfinite(loss) and kernels.columns.all_finite(self.parameters)):
            raise ValueError(
                "Training diverged: the cost is no longer finite. Lower learning_rate_init, or scale the features, "
                "for example with StandardScaler."
            )
        return loss / float(len(self.order) if self.weights is None else self.weights[self.order].sum())
