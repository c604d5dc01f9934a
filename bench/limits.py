"""What this machine can do at best. ``python -m bench.limits`` prints it."""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.harness.worker import Worker
from bench.workloads.entrants import Job
from bench.workloads.terms import Work

BYTES = 2**29  # far more than the caches hold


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
    return rate(ctypes.c_float(0.5))


def _touching_new_pages() -> Job:
    cores = os.cpu_count() or 1
    pool = ThreadPoolExecutor(cores)
    return lambda: list(pool.map(lambda part: part[::4096].fill(1), np.array_split(np.empty(BYTES, np.uint8), cores)))


def _reading() -> Job:
    return partial(np.matmul, np.ones((BYTES // 8192, 1024)), np.ones(1024))


def measure() -> Limits:
    rates = []
    with Worker() as worker:
        for make in (_reading, _touching_new_pages):
            worker.prepare(make)
            rates.append(BYTES / worker.best(15))
    return Limits(_arithmetic(), *rates)


if __name__ == "__main__":
    print(measure())
