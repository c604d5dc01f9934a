"""Each kernel beside its twin, on the same arguments."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

from fastml._backend import kernels
from fastml._backend.dispatch import backend_module
from fastml.selfcheck.exercises import EXERCISES, Case


def recorded_calls(name, dtype, size, monkeypatch):
    module, _, function = name.partition(".")
    kernel, calls = getattr(getattr(kernels, module), function), []

    def record(*args):
        calls.append(copy.deepcopy(args))
        return kernel(*args)

    monkeypatch.setitem(vars(kernels), module, SimpleNamespace(**vars(getattr(kernels, module)) | {function: record}))
    rows = 200 if size == "tiny" else 1000 if module == "smo" else 10_000
    EXERCISES[name](Case(rows, 100, 50, np.dtype(dtype).type, False, np.random.default_rng(0)))
    return calls


@pytest.mark.parametrize("backend", ["compiled", "reference"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", EXERCISES)
def test_kernel(benchmark, name, dtype, backend, size, monkeypatch):
    module, _, function = name.partition(".")
    kernel = getattr(backend_module(backend, module), function)
    calls = recorded_calls(name, dtype, size, monkeypatch)
    benchmark.group = f"{name} {dtype}"
    # Some kernels write to their arguments, so each round gets fresh copies.
    benchmark.pedantic(
        lambda fresh: [kernel(*args) for args in fresh],
        setup=lambda: ((copy.deepcopy(calls),), {}),
        rounds=15 if backend == "compiled" else 2,
    )
