"""A process loads one instruction set, so each of the others is tested in a process of its own."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fastml._compiled import VARIANT, VARIANTS

OTHERS = [name for name in VARIANTS if name != VARIANT]


@pytest.fixture(scope="module")
def parity_runs(python):
    arguments = "-m", "pytest", "-qx", "-n0", "-p", "no:cacheprovider", str(Path(__file__).with_name("test_kernels.py"))
    with ThreadPoolExecutor() as pool:
        return {name: pool.submit(python, *arguments, FASTML_ISA=name) for name in OTHERS}


@pytest.mark.parametrize("variant", OTHERS)
def test_every_kernel_on_another_variant(variant, parity_runs):
    done = parity_runs[variant].result()
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_environment_forces_a_variant(variant, python):
    done = python("-c", "from fastml._compiled import tile; print(tile.__file__)", FASTML_ISA=variant)
    assert Path(done.stdout.strip()).parent.name == variant


def test_an_unknown_variant_is_refused(python):
    assert "ImportError: FASTML_ISA=sse9 is not built" in python("-c", "import fastml", FASTML_ISA="sse9").stderr
