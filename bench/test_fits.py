"""Each fit beside scikit-learn's. The large ones use a quarter of their rows; bench.peers runs them whole."""

import pytest

from bench.workloads import WORKLOADS


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("library", ["fastml", "sklearn"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_fit(benchmark, name, library):
    workload = WORKLOADS[name]
    if library not in workload.entrants:
        pytest.skip("scikit-learn has no such method")
    try:
        data = workload.data(workload.rows // 4 if workload.rows > 1000 else workload.rows)
    except FileNotFoundError:
        pytest.skip("Fashion-MNIST is not installed")
    benchmark.group = name
    rounds = 30 if workload.rows == 150 else 7 if library == "fastml" else 1
    benchmark.pedantic(workload.entrants[library](data), rounds=rounds)
