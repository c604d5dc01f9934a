"""A generalised linear model's mean and deviance, for its predictions, score and summary."""

import numpy as np
from scipy.special import expit, rel_entr, xlogy

from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._typing import Array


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
    return y <= 0 if loss.shape >= 2 else (y < 0) & (loss.shape >= 1)


def half_deviance(y: Array, mean: Array, loss: Loss) -> Array:
    """For each row. The kernel's loss will not do, since it takes no mean and keeps Bernoulli's saturated term."""
    if loss.family == Family.BERNOULLI:
        return np.asarray(rel_entr(y, mean) + rel_entr(1 - y, 1 - mean))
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
