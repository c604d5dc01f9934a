"""A process loads one instruction set, so each of the others is tested in a process of its own."""

from pathlib import Path

import pytest

from fastml._compiled import VARIANT, VARIANTS


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != VARIANT])
def test_every_kernel_on_another_variant(variant, python):
    kernels = Path(__file__).with_name("test_kernels.py")
    done = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", str(kernels), FASTML_ISA=variant)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_environment_forces_a_variant(variant, python):
    done = python("-c", "from fastml._compiled import tile; print(tile.__file__)", FASTML_ISA=variant)
    assert Path(done.stdout.strip()).parent.name == variant


def test_an_unknown_variant_is_refused(python):
    assert "ImportError: FASTML_ISA=sse9 is not built" in python("-c", "import fastml", FASTML_ISA="sse9").stderr
