import numpy as np
import pytest
from scipy import stats

from bench.harness import paired

LIMIT = 1.1


def sample(rng, ratio, n=20):
    return list(ratio * rng.lognormal(0, 0.05, n))


def test_the_interval_holds_the_ratios_that_the_signed_rank_test_accepts(rng):
    ratios = sample(rng, 1.2, 30)
    _, low, high = paired.estimate(ratios)
    for bound in (low, high):
        assert stats.wilcoxon(np.log(ratios) - np.log(bound)).pvalue == pytest.approx(0.05, abs=0.01)


def test_a_few_stalled_calls_hardly_move_the_estimate(rng):
    assert paired.estimate([*sample(rng, 1), 20, 30]).ratio == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(("ratio", "n", "settled"), [(1, 4, False), (1, 20, True), (1.1, 20, False), (1.2, 20, True)])
def test_sampling_stops_once_the_side_of_the_limit_is_known(rng, ratio, n, settled):
    assert paired.is_settled(sample(rng, ratio, n), LIMIT) == settled


@pytest.mark.parametrize(
    ("ratios", "slower"),
    [([1.2, 1.2, 1.2], True), ([1.5], False), ([1.5, 1], False), ([1.5, 1.5, 1], False), ([1.3, 1.08, 1.08], False)],
)
def test_only_a_slowdown_that_repeats_counts(rng, ratios, slower):
    assert paired.is_slower([sample(rng, ratio, 40) for ratio in ratios], LIMIT) == slower
