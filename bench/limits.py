"""What this machine can do at best. ``python -m bench.limits`` prints it."""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from timeit import repeat
from typing import NamedTuple

import numpy as np

from bench.workloads import Work


class Limits(NamedTuple):
    """Each per second, on all cores."""

    float32_operations: float
    bytes_read: float
    bytes_allocated: float

    def floor(self, work: Work) -> float:
        """Seconds. Reads can hide behind arithmetic; zeroing new pages cannot."""
        arithmetic, reading, allocating = np.divide(work, self)
        return max(arithmetic, reading) + allocating

    def __str__(self) -> str:
        return "{:.0f} GFLOP/s in float32, {:.0f} GB/s read, {:.0f} GB/s of new pages".format(*np.divide(self, 1e9))


def _arithmetic() -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c"), "-o", f"{folder}/limits.so"], check=True)
        rate = ctypes.CDLL(f"{folder}/limits.so").operations_per_second
    rate.restype = ctypes.c_double
    return max(rate(ctypes.c_float(0.5)) for _ in range(100))


def measure() -> Limits:
    size, cores = 2**29, os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:

        def touch_new_pages() -> None:
            list(pool.map(lambda part: part[::4096].fill(1), np.array_split(np.empty(size, np.uint8), cores)))

        allocating = min(repeat(touch_new_pages, number=1, repeat=15))
    arithmetic, matrix, vector = _arithmetic(), np.ones((size // 8192, 1024)), np.ones(1024)
    return Limits(arithmetic, size / min(repeat(lambda: matrix @ vector, number=1, repeat=15)), size / allocating)


if __name__ == "__main__":
    print(measure())
