"""The thread and fork policy.

OpenMP itself honours OMP_NUM_THREADS, threadpoolctl and CPU affinity. This adds what it does not know about: CPU
quotas, BLAS's own pool, and forks.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController

from fastml._compiled import runtime

# More threads than a container's CPU quota would spend that quota waiting for each other.
if "OMP_NUM_THREADS" not in os.environ and (_allowed := joblib.cpu_count()) < runtime.thread_limit():
    runtime.cap_threads(_allowed)

# A forked child inherits OpenMP's record of its threads but not the threads, and would wait for them for ever.
if os.name == "posix":
    os.register_at_fork(after_in_child=lambda: runtime.cap_threads(1))

_blas_owner = threading.Lock()
thread_limit = runtime.thread_limit


@contextmanager
def thread_count(count: int) -> Iterator[None]:
    previous = runtime.request_threads(count)
    try:
        yield
    finally:
        runtime.request_threads(previous)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread.

    After a threaded call OpenBLAS's idle threads spin for a tenth of a second, on the cores that the next kernel needs.
    Its thread count belongs to the whole process, so one Python thread at a time sets and restores it.
    """
    if not _blas_owner.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _blas_owner.release()
