"""The thread and fork policy.

OpenMP itself honours OMP_NUM_THREADS, threadpoolctl and CPU affinity. This adds what it does not know about: CPU
quotas, BLAS's own pool, and forks.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from time import monotonic
from typing import TypeVar

from joblib.externals import loky
from sklearn import config_context, get_config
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

GRACE_SECONDS = 0.3  # how long a failed or interrupted call waits for its other threads to notice
# Below the first, BLAS wakes no threads. Below the second, they save less than their spinning costs the next call.
FEWEST_SHARED_PRODUCTS = 3e4
FEWEST_REPAYING_PRODUCTS = 2e8

inherited: list[threading.local] = []  # settings that are local to a thread, and that its workers start with
_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())  # of each enclosing map
_abreast = ContextVar("abreast", default=1)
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


def blas_for(products: float) -> AbstractContextManager[None]:
    """``serial_blas`` for work of about so many multiply-adds, unless threads would repay it or would not wake."""
    return serial_blas() if FEWEST_SHARED_PRODUCTS < products < FEWEST_REPAYING_PRODUCTS else nullcontext()


class Cancelled(BaseException):
    """Ends work whose result nobody waits for."""


def check_cancelled() -> None:
    """Raise if this thread works for a ``thread_map`` that has failed or been interrupted."""
    if any(_failures.get()):
        raise Cancelled


runtime.set_cancellation(check_cancelled)


def side_by_side_count() -> int:
    """How many tasks run at once, this one among them. They share any budget of memory."""
    return _abreast.get()


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], count: int | None = None) -> list[Result]:
    """``function`` of each item, on ``count`` threads or as many as a kernel may use, the caller's among them.

    The threads are plain ones, since an executor refuses work once the main thread has ended.
    """
    count = min(count or thread_limit(), len(items))
    if count <= 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    turns = iter(range(len(items)))
    settings = [(local, vars(local).copy()) for local in inherited]
    configuration = get_config()

    def work() -> None:
        _failures.set((*_failures.get(), errors))
        try:
            for turn in turns:
                check_cancelled()
                results[turn] = function(items[turn])
        except BaseException as error:
            errors.append(error)

    def assist() -> None:
        for local, values in settings:
            vars(local).update(values)
        with config_context(**configuration):
            work()

    others = [threading.Thread(target=copy_context().run, args=[assist]) for _ in range(count - 1)]
    try:
        for thread in others:
            thread.start()
        copy_context().run(work)
        for thread in others:
            while thread.is_alive() and not errors:
                thread.join(GRACE_SECONDS)
    except BaseException as error:
        errors.append(error)
    if errors:
        deadline = monotonic() + GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, others):
            thread.join(max(deadline - monotonic(), 0))
        raise next((error for error in errors if not isinstance(error, Exception | Cancelled)), errors[0])
    return [results[turn] for turn in range(len(items))]


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item], most: int | None = None) -> list[Result]:
    """``function`` of each item, ``most`` at a time or fewer, with the threads shared out among them.

    The items that would leave threads idle in a last round go first instead, with more threads each.
    """
    threads = thread_limit()
    width = min(threads, most or threads)

    def run(part: Sequence[Item]) -> list[Result]:
        count = min(width, len(part))
        if count <= 1:
            return [function(item) for item in part]
        abreast = side_by_side_count() * count

        def task(item: Item) -> Result:
            _abreast.set(abreast)
            with thread_count(threads // count):
                return function(item)

        with serial_blas():
            return thread_map(task, part, count)

    left_over = len(items) % width
    if 2 * left_over > threads:  # they would get no more threads than the others
        left_over = 0
    return run(items[:left_over]) + run(items[left_over:])
