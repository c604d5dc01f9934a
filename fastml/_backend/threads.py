"""The thread and fork policy.

OpenMP itself honours OMP_NUM_THREADS, threadpoolctl and CPU affinity. This adds what it does not know about: CPU
quotas, BLAS's own pool, and forks.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController

from fastml._compiled import runtime

# More threads than a container's CPU quota would spend that quota waiting for each other.
if "OMP_NUM_THREADS" not in os.environ and (_allowed := joblib.cpu_count()) < runtime.thread_limit():
    runtime.cap_threads(_allowed)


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


class SerialBlas:
    """A context that keeps BLAS on one thread.

    After a threaded call OpenBLAS's idle threads spin for a tenth of a second, on the cores that the next kernel needs.
    Its thread count belongs to the whole process, so the last Python thread to leave restores it.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.limit.enter_context(_blas().limit(limits=1))
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.close()


serial_blas = SerialBlas()


def _after_fork() -> None:
    """A child inherits OpenMP's record of its threads but not the threads, and would wait for them for ever."""
    runtime.cap_threads(1)
    serial_blas.lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
