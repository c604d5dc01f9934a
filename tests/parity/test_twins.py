"""Every kernel has a twin, and the comparison between them can fail."""

import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest

import fastml
from fastml import _compiled, selfcheck
from fastml._backend.dispatch import COMPILED
from fastml._backend.parity import twins_in
from fastml.selfcheck.exercises import EXERCISES, Case

SUPPORT = {"runtime", "found", "_cyutility"}  # only kernels call them
KERNELS = {
    f"{info.name}.{name}": function
    for info in pkgutil.iter_modules(_compiled.__path__)
    if info.name not in SUPPORT
    for name, function in vars(import_module(f"fastml._compiled.{info.name}")).items()
    if inspect.isroutine(function) and getattr(function, "__module__", "") == f"fastml._compiled.{info.name}"
}


def test_the_kernels_are_exactly_those_that_the_self_check_runs():
    assert set(KERNELS) == set(EXERCISES)
    assert {name.partition(".")[0] for name in KERNELS} == set(COMPILED)


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_has_a_twin_with_its_signature(name):
    module, _, function = name.partition(".")
    twin = twins_in(import_module(f"fastml.reference.{module}"))[function]
    assert list(inspect.signature(KERNELS[name]).parameters) == list(inspect.signature(twin).parameters)


def spoil(value):
    """A wrong answer: off by a hundredth, or for integers by one."""
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(spoil, value))
    if isinstance(value, bool):
        return not value
    if np.asarray(value).dtype.kind in "OUS":  # they come with codes, which are spoilt
        return value
    return value * 1.01 if np.asarray(value).dtype.kind == "f" else np.maximum(value - 1, 0)


def break_kernel(monkeypatch, name):
    module, _, function = name.partition(".")
    twin = getattr(import_module(f"fastml.reference.{module}"), function)

    def wrong(*args):
        result, arguments = KERNELS[name](*args), inspect.signature(twin).bind(*args).arguments
        for key in twin.contract.writes:
            if arguments[key] is not None:
                arguments[key][:] = spoil(arguments[key])
        return None if result is None else spoil(result)

    monkeypatch.setattr(COMPILED[module], function, wrong)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", KERNELS)
def test_the_checked_backend_catches_a_wrong_kernel(name, dtype, monkeypatch, rng):
    break_kernel(monkeypatch, name)
    with fastml.config(backend="checked"), pytest.raises(fastml.ParityError, match=f"{name}: .* a difference of"):
        EXERCISES[name](Case(40, 5, 3, dtype, False, rng))


def test_a_wrong_kernel_stops_a_checked_fit(monkeypatch, rng):
    break_kernel(monkeypatch, "moments.scatter")
    with fastml.config(backend="checked"), pytest.raises(fastml.ParityError, match=r"moments.scatter: scatter\["):
        fastml.Ridge().fit(rng.normal(size=(30, 3)), rng.normal(size=30))


def test_the_self_check_passes(python):
    done = python("-m", "fastml.selfcheck")
    assert done.returncode == 0
    assert f"{len(KERNELS)} of {len(KERNELS)} kernels agree" in done.stdout


def test_the_self_check_fails_on_a_mismatch(monkeypatch, capsys):
    break_kernel(monkeypatch, "pairwise.kernel_matrix")
    monkeypatch.setattr(selfcheck, "SHAPES", [(7, 3, 2)])
    assert selfcheck.main() == 1
    assert "MISMATCH  pairwise.kernel_matrix" in capsys.readouterr().out
