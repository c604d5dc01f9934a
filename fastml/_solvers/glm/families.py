"""A generalised linear model's mean, variance and deviance, for its predictions, score and summary."""

import numpy as np
from scipy.special import expit, rel_entr, xlogy

from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._typing import Array

LINK_POWERS = {Link.IDENTITY: 0, Link.LOG: 1, Link.INVERSE: 2}  # the size of the mean's slope is the mean to this power
POISSON = Loss(Family.TWEEDIE, Link.LOG, 1)


def negative_binomial(overdispersion: float) -> Loss:
    """Without overdispersion it is Poisson's loss."""
    if overdispersion:
        return Loss(Family.NEGATIVE_BINOMIAL, Link.LOG, overdispersion)
    return POISSON


def inverse_link(scores: Array, link: Link) -> Array:
    """The mean of y at these values of the linear predictor."""
    if link == Link.IDENTITY:
        return scores
    if link == Link.INVERSE:
        return np.asarray(1 / scores)
    return np.asarray(np.exp(scores) if link == Link.LOG else expit(scores))


def out_of_range(y: Array, loss: Loss) -> Array:
    """Which targets the family cannot have."""
    if loss.family == Family.BERNOULLI:
        return (y < 0) | (y > 1)
    if loss.family == Family.NEGATIVE_BINOMIAL:
        return y < 0
    return y <= 0 if loss.shape >= 2 else (y < 0) & (loss.shape >= 1)


def half_deviance(y: Array, mean: Array, loss: Loss) -> Array:
    """For each row. The kernel's loss will not do, since it takes no mean and keeps Bernoulli's saturated term."""
    if loss.family == Family.BERNOULLI:
        return np.asarray(rel_entr(y, mean) + rel_entr(1 - y, 1 - mean))
    if loss.family == Family.NEGATIVE_BINOMIAL:
        a = loss.shape
        return np.asarray(rel_entr(y, mean) + (y + 1 / a) * (np.log1p(a * mean) - np.log1p(a * y)))
    power = loss.shape
    if power == 0:
        return np.asarray((y - mean) ** 2 / 2)
    if power == 1:
        halves = xlogy(y, y / mean) - y + mean
    elif power == 2:
        halves = np.log(mean / y) + y / mean - 1
    else:
        saturated = y.clip(0) ** (2 - power) / ((1 - power) * (2 - power))
        halves = saturated - y * mean ** (1 - power) / (1 - power) + mean ** (2 - power) / (2 - power)
    return np.where(mean > 0, halves, np.inf)


def variance(mean: Array, loss: Loss) -> Array:
    """Of y, at dispersion 1."""
    if loss.family == Family.BERNOULLI:
        return np.asarray(mean * (1 - mean))
    if loss.family == Family.NEGATIVE_BINOMIAL:
        return np.asarray(mean * (1 + loss.shape * mean))
    return np.asarray(mean**loss.shape)


def is_canonical(loss: Loss) -> bool:
    """Whether the link makes the observed information equal to Fisher's."""
    if loss.family == Family.TWEEDIE:
        return loss.shape == LINK_POWERS[loss.link]
    return loss.family != Family.NEGATIVE_BINOMIAL


def slopes_and_curvatures(y: Array, scores: Array, loss: Loss) -> tuple[Array, Array]:
    """Each row's derivatives in its score, under a link that is not canonical. The kernel's are never concave."""
    mean = inverse_link(scores, loss.link)
    if loss.family == Family.NEGATIVE_BINOMIAL:
        spread = 1 + loss.shape * mean
        return (mean - y) / spread, mean * (1 + loss.shape * y) / spread**2
    link_power = LINK_POWERS[loss.link]
    sign = -1 if loss.link == Link.INVERSE else 1
    excess = link_power - loss.shape
    factor = mean**excess  # the size of the mean's slope, over the variance
    curvatures = factor * (mean**link_power + excess * (mean - y) * mean ** (link_power - 1))
    return sign * (mean - y) * factor, curvatures


def split_weights(weights: Array | None, variance_weights: bool) -> tuple[Array | None, Array | float]:
    """How often each row is repeated, and of how many values its y is the mean."""
    return (None, weights) if variance_weights and weights is not None else (weights, 1.0)


def observation_count(weights: Array | None, rows: int, variance_weights: bool) -> float:
    if weights is None:
        return float(rows)
    return float(np.count_nonzero(weights) if variance_weights else weights.sum())
