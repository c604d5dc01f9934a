"""The thread and fork policy.

OpenMP itself honours OMP_NUM_THREADS, threadpoolctl and CPU affinity. This adds what it does not know about: CPU
quotas, BLAS's own pool, and forks.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from joblib.externals import loky
from threadpoolctl import ThreadpoolController

from fastml._compiled import runtime

# More threads than a container's CPU quota would spend that quota waiting for each other. joblib's own count is 1
# where its processes are turned off.
if "OMP_NUM_THREADS" not in os.environ and (_allowed := loky.cpu_count()) < runtime.thread_limit():
    runtime.cap_threads(_allowed)

# A forked child inherits OpenMP's record of its threads but not the threads, and would wait for them for ever.
if os.name == "posix":
    os.register_at_fork(after_in_child=lambda: runtime.cap_threads(1))

Item = TypeVar("Item")
Result = TypeVar("Result")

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
    Its thread count belongs to the whole process, so one Python thread at a time sets and restores it. An
    OpenBLAS that is built on OpenMP is limited through OpenMP's own count, so the kernels keep theirs apart meanwhile.
    """
    if not _blas_owner.acquire(blocking=False):
        yield
        return
    previous = runtime.hold_threads(thread_limit())
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        runtime.hold_threads(previous)
        _blas_owner.release()


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``function`` of each item, on as many threads as a kernel may use, the caller's among them.

    The threads are plain ones, since an executor refuses work once the main thread has ended.
    """
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    turns = iter(range(len(items)))

    def work() -> None:
        try:
            for turn in turns:
                if errors:
                    return
                results[turn] = function(items[turn])
        except BaseException as error:
            errors.append(error)

    count = min(thread_limit(), len(items)) - 1
    others = [threading.Thread(target=copy_context().run, args=[work]) for _ in range(count)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
    return [results[turn] for turn in range(len(items))]
