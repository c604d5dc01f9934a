import inspect

import pytest
from sklearn.base import BaseEstimator

import fastml
from bench.workloads import GROUPS, WORKLOADS

EXPORTED = {
    name: kind
    for name, kind in inspect.getmembers(fastml, inspect.isclass)
    if name in fastml.__all__ and issubclass(kind, BaseEstimator)
}
ANSWERS = ("predict", "transform", "kneighbors", "score_samples")


@pytest.mark.parametrize("size", ["small", "large"])
def test_every_estimator_has_a_workload_for_its_fit_and_its_prediction(size):
    missing = []
    for name, kind in EXPORTED.items():
        answers = [method for method in ANSWERS if hasattr(kind, method)]
        if f"{name}-fit-{size}" not in WORKLOADS:
            missing.append(f"{name}.fit")
        if answers and not any(f"{name}-{method}-{size}" in WORKLOADS for method in answers):
            missing.append(f"{name}.{answers[0]}")
    assert "Ridge" in EXPORTED
    assert not missing, "add them to CASES in bench/workloads/estimators.py"


def test_no_two_groups_share_a_name():
    assert len(WORKLOADS) == sum(map(len, GROUPS.values()))


def test_a_workload_with_peers_can_judge_their_answers():
    assert not [name for name, one in WORKLOADS.items() if len(one.entrants) > 1 and one.measure is None]
