"""Each workload by fastml, and by scikit-learn where it has the method."""

import numpy as np
import pytest

from bench.workloads import GROUPS, WORKLOADS, data

pytestmark = pytest.mark.filterwarnings("ignore")  # many jobs stop after a set number of steps, and say so


def done_by(library):
    return [
        pytest.param(name, id=f"{group}-{name}")
        for group, workloads in GROUPS.items()
        for name, workload in workloads.items()
        if library in workload.entrants
    ]


def random_images(_):
    rng = np.random.default_rng(0)
    return rng.integers(256, size=(1000, 784), dtype=np.uint8), rng.integers(10, size=1000)


@pytest.fixture
def run(benchmark, size, monkeypatch):
    if size == "tiny":
        monkeypatch.setattr(data, "read_fashion", random_images)

    def run(name, library):
        workload = WORKLOADS[name]
        try:
            given = workload.data(workload.rows_at(size))
        except FileNotFoundError as error:
            pytest.skip(str(error))
        benchmark.group = name
        result = benchmark(workload.entrants[library](given))
        if workload.measure:
            benchmark.extra_info["loss"] = loss = float(workload.measure.loss(result, given))
            assert not np.isnan(loss)

    return run


@pytest.mark.parametrize("name", done_by("fastml"))
def test_fastml(run, name):
    run(name, "fastml")


@pytest.mark.parametrize("name", done_by("sklearn"))
def test_sklearn(run, name):
    run(name, "sklearn")
