"""The compiled kernels, loaded from the folder of the best instruction set that this processor runs.

The folder joins this package's search path, so ``fastml._compiled.smo`` names that variant's module and compiled
modules find each other. ``FASTML_ISA`` forces a variant.
"""

import os
import platform
from importlib import import_module
from pathlib import Path
from types import ModuleType

_HOW_TO_BUILD = "Build them with `pip install -e .` in the checkout; that needs GCC or Clang."
# Best first, each with the processor feature that it needs. split64 exists for tests, and comes last.
_NEEDS = {"avx512": "avx512", "avx2": "avx2", "baseline": "baseline", "split64": "avx2"}
# A waiting thread of GCC's OpenMP spins for up to 8 ms. If it shares a core with the thread that it waits for, as it
# does while BLAS's idle threads spin after any NumPy product, each pass takes that long. This is about 0.15 ms.
_SPIN_COUNT = "5000"


def _load_runtime() -> ModuleType:
    """OpenMP reads its settings as it is loaded, so the environment is changed only for that long."""
    ours = {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys() else {"GOMP_SPINCOUNT": _SPIN_COUNT}
    os.environ.update(ours)
    try:
        return import_module(f"{__name__}.runtime")
    finally:
        for name in ours:
            del os.environ[name]


try:
    _features: set[str] = _load_runtime().processor_features()
except ModuleNotFoundError as error:
    raise ImportError(f"fastml's compiled kernels are missing. {_HOW_TO_BUILD}") from error

if platform.machine().lower() not in {"x86_64", "amd64"}:
    _NEEDS["split64"] = "baseline"

_folder = Path(__file__).parent
VARIANTS = [name for name, need in _NEEDS.items() if need in _features and (_folder / name).is_dir()]
"""The variants that are built and that this processor runs, best first."""

if not VARIANTS:
    raise ImportError(f"No variant of fastml's kernels was built for this processor. {_HOW_TO_BUILD}")

VARIANT = os.environ.get("FASTML_ISA") or VARIANTS[0]
if VARIANT not in VARIANTS:
    raise ImportError(f"FASTML_ISA={VARIANT} is not built or does not run here; choose from {', '.join(VARIANTS)}.")

__path__.append(str(_folder / VARIANT))
