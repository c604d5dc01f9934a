"""The statistics of paired timings. A sample is a list of ratios, each of two times taken one after the other."""

from typing import NamedTuple

import numpy as np

Z = 1.96  # for 95% intervals
FEWEST_PAIRS = 6  # the fewest for which a signed-rank interval reaches 95%
SUSPICION = 0.7  # a ratio this far towards the limit is measured again, since noise may hide the rest
REPEATS = 2  # in fresh processes: memory layout alone can shift a time for as long as a process lives


class Estimate(NamedTuple):
    ratio: float
    low: float
    high: float


def estimate(ratios: list[float]) -> Estimate:
    """The Hodges-Lehmann estimate and Wilcoxon's signed-rank interval, on logarithms. Outliers move neither far."""
    n = len(ratios)
    walsh_averages = np.sort(np.sqrt(np.outer(ratios, ratios))[np.triu_indices(n)])
    excluded = max(0, int(n * (n + 1) / 4 - Z * np.sqrt(n * (n + 1) * (2 * n + 1) / 24)))
    return Estimate(np.median(walsh_averages), walsh_averages[excluded], walsh_averages[-1 - excluded])


def is_settled(ratios: list[float], limit: float) -> bool:
    """Whether the interval lies to one side of the limit, so that more pairs would tell nothing."""
    if len(ratios) < FEWEST_PAIRS:
        return False
    _, low, high = estimate(ratios)
    return not low <= limit <= high


def is_suspect(ratios: list[float], limit: float) -> bool:
    return estimate(ratios).ratio > limit**SUSPICION


def pooled(samples: list[list[float]]) -> list[float]:
    """The repeats, if there are any. The first sample is then biased, since it was picked out for being slow."""
    return [ratio for sample in samples[1:] or samples for ratio in sample]


def is_slower(samples: list[list[float]], limit: float) -> bool:
    """Whether every pair of processes showed a slowdown, and the repeats together put it over the limit."""
    ratio, low, _ = estimate(pooled(samples))
    repeated = len(samples) > REPEATS and all(is_suspect(sample, limit) for sample in samples)
    return repeated and ratio > limit and low > 1
