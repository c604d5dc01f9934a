"""The cost that stochastic gradient descent lowers, and how much of it is left to gain."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.metrics import r2_score

from fastml._backend import kernels
from fastml._base.stats.moments import Spread, column_spread
from fastml._types.arguments import OnlineSettings
from fastml._types.enums import Aggression, RowLoss
from fastml._typing import Array, Matrix

CURVATURES = {RowLoss.SQUARED_ERROR: 1.0, RowLoss.SQUARED_HINGE: 2.0, RowLoss.SQUARED_EPSILON_INSENSITIVE: 2.0}
STRIDES = 4.0 ** np.arange(1, 25)  # how far a drift is followed: far enough for a column a million times too small


@dataclass
class OnlineProblem:
    """Each output's cost is its weighted loss, averaged over the rows, plus the penalty."""

    X: Matrix
    y: Array
    weights: Array | None
    boosts: Array | None  # for a classifier, each output's factor on the weights of its positive rows

    @cached_property
    def spread(self) -> Spread:
        return column_spread(self.X, self.weights)

    @cached_property
    def _outputs(self) -> tuple[Array | None, Array]:
        """Each one's positive label, and its boost."""
        if self.boosts is None:
            return None, np.ones(1)
        return np.arange(len(self.boosts), dtype=float) + (len(self.boosts) == 1), self.boosts

    @cached_property
    def _squared_norm(self) -> float:
        return float((self.spread.variance + self.spread.mean**2).sum())

    def mean_weight(self, rows: Array) -> float:
        return 1.0 if self.weights is None else float(self.weights[rows].mean())

    def score_change(self, rows: Array, settings: OnlineSettings, time: float) -> float:
        """How far the step at ``time`` moves a typical row's score, for each unit of its loss's slope."""
        squared_norm = self._squared_norm + settings.intercept
        return float(settings.rate / (settings.delay + time) ** settings.power * self.mean_weight(rows) * squared_norm)

    def is_annealing(self, rows: Array, settings: OnlineSettings, last_step: float, loss: float, gain: float) -> bool:
        """Whether a regressor's steps overshoot, or cost more than ``gain`` in noise that the schedule will halve.

        Steps that go a share s of the way to each row's minimum add about s / 2 of the loss (Widrow's misadjustment).
        """
        if self.boosts is not None or settings.power <= 0 or settings.loss not in CURVATURES:
            return False
        now, later = (
            CURVATURES[settings.loss] * self.score_change(rows, settings, time)
            for time in (settings.time, last_step / 2)
        )
        return now > 1 or (now / 2 * loss > gain and later < now / 2)

    def epoch(self, rows: Array, state: Array, settings: OnlineSettings) -> Array:
        """Change ``state`` by a step for each row, and return each output's mean loss."""
        labels, boosts = self._outputs
        like = np.zeros(1, self.X.dtype)
        losses = kernels.online.epoch(self.X, self.y, self.weights, rows, labels, boosts, state, settings, like)
        return losses / len(rows)

    def losses(self, rows: Array, W: Array, settings: OnlineSettings) -> Array:
        """Each output's mean loss, for fixed coefficients."""
        state = np.zeros((len(W), 3, W.shape[1]))
        state[:, 0] = W
        frozen = settings._replace(rate=0, power=0, l1=0, average_from=np.inf, aggression=Aggression.NONE, curvature=0)
        return self.epoch(rows, state, frozen)

    def scores(self, rows: Array, W: Array) -> Array:
        """Each output's accuracy, or a regressor's R², for fixed coefficients."""
        decisions = self.X[rows] @ W[:, :-1].T + W[:, -1]
        weights = None if self.weights is None else self.weights[rows]
        labels, _ = self._outputs
        if labels is None:
            return np.array([r2_score(self.y[rows], decisions[:, 0], sample_weight=weights)])
        return np.asarray(np.average((decisions > 0) == (self.y[rows, None] == labels), axis=0, weights=weights))

    def drifts(self, trajectory: Array, intercept: bool) -> Iterator[Array]:
        """Where the coefficients are heading, from ``trajectory``, which holds them after successive epochs.

        One that is far from its optimum moves the same way in each epoch, and one that has settled does not.
        """
        before, after = trajectory[:-1], trajectory[1:]
        steady = np.asarray((after > before).all(axis=0) | (after < before).all(axis=0))
        if not steady.any():
            return
        _, mean, variance = self.spread
        drift = (trajectory[-1] - trajectory[0]) * steady
        if intercept:  # one that has settled goes on making up for the columns' means
            drift[:, -1] -= ~steady[:, -1] * (drift[:, :-1] @ mean)
        yield drift
        # The smallest columns have farthest to go, and a large one that moves steadily by chance would hide that.
        sizes = variance if intercept else variance + mean**2
        moving = steady[:, :-1].any(axis=0) & (sizes > 0)
        if moving.any():
            slow = drift[:, :-1] * sizes[moving].min() / np.where(moving, sizes, np.inf)
            yield np.column_stack([slow, -(slow @ mean) * intercept])

    def stride_to_gain(self, gain: float, rows: Array, trajectory: Array, settings: OnlineSettings) -> float | None:
        """The multiple of the drift in ``trajectory`` that lowers the cost by ``gain``, if there is one."""

        def cost(W: Array) -> float:
            return float((self.losses(rows, W, settings) + penalties(W, settings)).sum()) / len(W)

        start = None
        for drift in self.drifts(trajectory, settings.intercept):
            start = lowest = cost(trajectory[-1]) if start is None else start
            for stride in STRIDES:
                reached = cost(trajectory[-1] + stride * drift)
                if reached < start - gain:
                    return float(stride)
                if not reached < lowest:  # the cost is convex
                    break
                lowest = reached
        return None


def penalties(W: Array, settings: OnlineSettings) -> Array:
    w = W[:, :-1]
    ridge = settings.l2 / 2 * np.einsum("ij,ij->i", w, w)
    return np.asarray(ridge + settings.l1 * abs(w).sum(axis=1) if settings.l1 else ridge)
