"""Gradient boosting on binned rows: where it starts, and its rounds."""

from collections.abc import Callable

import numpy as np

from fastml._backend import kernels
from fastml._backend.threads import check_cancelled
from fastml._solvers.trees.exact import safe_unit
from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._types.growth import Bins, BoostedTrees, BoostingRules, GrowthRules
from fastml._typing import Array

SINGLE_EXPONENT = 20  # Gradients are float32, so targets and weights further than 2**20 from 1 are rescaled.
HALF_MARGIN = 1e-12  # A weight this close to a quantile's share counts as that share.


def baseline(loss: Loss, y: Array, weights: Array | None, n_classes: int) -> Array:
    """The constant scores that minimise the loss."""
    if loss.family == Family.PINBALL:
        order = y.argsort()
        masses = np.arange(1, len(y) + 1) if weights is None else weights[order].cumsum()
        ends = masses.searchsorted(masses[-1] * (loss.shape + np.array([-HALF_MARGIN, HALF_MARGIN])))
        return np.array([(y[order[ends.clip(max=len(y) - 1)]] / 2).sum()])
    if loss.family == Family.TWEEDIE:
        mean = (
            y[0] + np.average(y - y[0], weights=weights) if loss.link == Link.IDENTITY else np.average(y, None, weights)
        )
        return np.array([np.log(mean) if loss.link == Link.LOG else mean])
    masses = np.bincount(y.astype(np.intp), weights, n_classes)
    logs = np.log(np.maximum(masses / masses.sum(), np.finfo(float).eps))
    return np.diff(logs) if loss.family == Family.BERNOULLI else np.asarray(logs - logs.mean())


class Targets:
    """Targets and positive weights in units that suit the kernel. The methods take and give the user's units."""

    def __init__(self, loss: Loss, y: Array, weights: Array | None) -> None:
        self.loss = loss
        size = np.ptp(y) or abs(y[0]) if loss.link == Link.IDENTITY else y.max()
        self.unit = safe_unit(size, SINGLE_EXPONENT) if loss.family in (Family.TWEEDIE, Family.PINBALL) else 1.0
        self.weight_unit = 1.0 if weights is None else safe_unit(weights.max(), SINGLE_EXPONENT)
        small_codes = loss.link == Link.LOGIT and y.dtype == np.uint8
        self.y = np.ascontiguousarray(y if self.unit == 1 else y / self.unit, np.uint8 if small_codes else float)
        if weights is not None:
            weights = np.ascontiguousarray(weights if self.weight_unit == 1 else weights / self.weight_unit, float)
        self.weights = weights
        self.weight = len(y) if self.weights is None else float(self.weights.sum())
        self.is_poisson = loss.family == Family.TWEEDIE and loss.shape == 1

    def inner_scores(self, scores: Array) -> Array:
        """From (n, width) to the kernel's (width, n)."""
        inner = np.array(scores.T, order="C")
        if self.unit != 1:
            inner = inner - np.log(self.unit) if self.loss.link == Link.LOG else inner / self.unit
        return inner

    def mean_loss(self, total: Array | float) -> Array:
        power = 1 if self.loss.family == Family.PINBALL else 2 - self.loss.shape
        with np.errstate(over="ignore"):
            return np.asarray(total / self.weight * np.float64(self.unit) ** power)

    def loss_at(self, scores: Array) -> float:
        return float(
            self.mean_loss(kernels.boosting.total_loss(self.loss, self.inner_scores(scores), self.y, self.weights))
        )


class Booster:
    """Adds rounds of trees to the (n, width) ``scores`` of the binned rows."""

    def __init__(self, bins: Bins, targets: Targets, scores: Array, rules: GrowthRules, steps: BoostingRules) -> None:
        self.bins, self.targets, self.rules = bins, targets, rules
        self.scores = targets.inner_scores(scores)
        # The Hessians of Poisson's loss are in the target's unit, and all are in the weights'.
        hessian_unit = 1.0 if targets.weights is None else min(1 / targets.weight_unit, float(targets.weights.max()))
        l2 = steps.l2 / targets.weight_unit
        if targets.is_poisson:
            hessian_unit *= min(1 / targets.unit, float(np.average(targets.y, weights=targets.weights)))
            l2 /= targets.unit
        self.steps = steps._replace(l2=l2, hessian_unit=hessian_unit)

    def advance(self, seeds: Array, report: Callable[[int, float], None] | None) -> BoostedTrees:
        """A round for each seed. The losses in the result are means."""
        targets = self.targets

        def after_round(done: int, total: float) -> None:
            check_cancelled()
            if report is not None:
                report(done, float(targets.mean_loss(total)))

        grown = kernels.boosting.boost(
            self.bins, targets.loss, self.scores, targets.y, targets.weights, seeds, self.rules, self.steps, after_round
        )
        if not np.isfinite(grown.losses).all():
            raise ValueError("Boosting diverged: the loss overflowed. Lower learning_rate, or raise l2_regularization.")
        if targets.loss.link == Link.IDENTITY:
            grown.trees.value[:] *= targets.unit
        return grown._replace(losses=targets.mean_loss(grown.losses))
