"""The thread and fork policy.

OpenMP itself honours OMP_NUM_THREADS, threadpoolctl and CPU affinity. This adds the two cases that it does not know.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from fastml._compiled import runtime

# More threads than a container's CPU quota would spend that quota waiting for each other.
if "OMP_NUM_THREADS" not in os.environ and (_allowed := joblib.cpu_count()) < runtime.thread_limit():
    runtime.cap_threads(_allowed)

# A forked child inherits OpenMP's record of its threads but not the threads, and would wait for them for ever.
os.register_at_fork(after_in_child=lambda: runtime.cap_threads(1))


@contextmanager
def thread_count(count: int) -> Iterator[None]:
    previous = runtime.request_threads(count)
    try:
        yield
    finally:
        runtime.request_threads(previous)
