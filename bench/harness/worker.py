"""A process that holds a job and times it with pytest-benchmark on request.

Between requests it is suspended, since the idle threads of OpenMP and OpenBLAS spin and would slow the next worker.
"""

import math
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import pytest

from bench.workloads.entrants import Job

PYTEST_ARGUMENTS = [
    str(Path(__file__).with_name("turn.py")),
    *("-p", "pytest_benchmark.plugin", "-p", "no:cacheprovider", "--assert=plain", "--capture=no", "-W", "ignore"),
]


class JobError(Exception):
    """A request raised in the worker. The note holds the traceback."""


class MissingError(JobError):
    """A library or a data set is not installed, or the library does not take such data."""


class _Server:
    """The worker's side: a pytest plugin that runs its test again for each request."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.job: Any = None
        self.result: Any = None

    def pytest_runtestloop(self, session: pytest.Session) -> None:
        (item,) = session.items
        while True:
            self.request = self.connection.recv()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self.connection.send(self.reply)

    @pytest.fixture
    def answer(self) -> Callable[[Any], None]:
        return self._answer

    def _answer(self, benchmark: Any) -> None:
        method, arguments = self.request
        self.benchmark = benchmark
        try:
            self.reply = method(self, *arguments)
        except Exception as error:
            kind = (
                MissingError
                if isinstance(error, ModuleNotFoundError | FileNotFoundError | NotImplementedError)
                else JobError
            )
            self.reply = kind(f"{type(error).__name__}: {error}")
            self.reply.add_note(traceback.format_exc())

    def prepare(self, make: Callable[..., Job], *arguments: Any) -> None:
        self.job = self.result = None
        self.job = make(*arguments)

    def time(self, rounds: int) -> float:
        self.result = None
        self.result = self.benchmark.pedantic(self.job, rounds=rounds)
        return self.benchmark.stats["min"]

    def inspect(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.job, self.result, *arguments)


def _serve(connection: Connection, checkout: Path | None) -> None:
    os.setpgid(0, 0)  # so that the processes which a job starts can be ended with it
    if checkout:
        # An editable install would supply, from the working tree, the modules that this checkout lacks.
        sys.meta_path[:] = [finder for finder in sys.meta_path if "fastml" not in finder.__module__]
        sys.path.insert(0, str(checkout))
        import_module("fastml")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ["PYTHONWARNINGS"] = "ignore"  # joblib's tracker warns as it cleans up after a worker that was ended
    with open(os.devnull, "w") as sys.stdout:
        pytest.main(PYTEST_ARGUMENTS, [_Server(connection)])


def _choose_best_blas() -> None:
    """For new processes, OpenBLAS is neither held to AVX2 nor left to misjudge a processor newer than itself."""
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    processor = Path("/proc/cpuinfo")
    if processor.exists() and "avx512vl" in processor.read_text():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"


class Worker:
    """A context manager. Its fastml is that of ``checkout``, or else the installed one."""

    def __init__(self, checkout: Path | None = None) -> None:
        _choose_best_blas()
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, checkout))
        self._process.start()
        theirs.close()
        self._latest = math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        self._connection.close()

    def _end(self) -> None:
        if self._process.exitcode is None:
            with suppress(ProcessLookupError):  # it has not yet made its group
                os.killpg(self._process.pid, signal.SIGTERM)
            self._process.kill()
            self._process.join()

    def _send(self, method: Callable[..., Any], *arguments: Any) -> None:
        os.kill(self._process.pid, signal.SIGCONT)
        self._connection.send((method, arguments))

    def wait(self) -> Any:
        """The answer to the last request."""
        reply = self._connection.recv()
        os.kill(self._process.pid, signal.SIGSTOP)
        if isinstance(reply, JobError):
            raise reply
        return reply

    def start_preparing(self, make: Callable[..., Job], *arguments: Any) -> None:
        """As ``prepare``, but ``wait`` must follow, so that several workers can prepare at once."""
        self._latest = math.inf
        self._send(_Server.prepare, make, *arguments)

    def prepare(self, make: Callable[..., Job], *arguments: Any) -> None:
        """Hold the job that ``make(*arguments)`` returns."""
        self.start_preparing(make, *arguments)
        self.wait()

    def turn(self, seconds: float = 0, patience: float = math.inf) -> float:
        """The job's best time in as many calls as fit in ``seconds``. A job's first turn is one call.

        A turn that outlasts ``patience`` ends the worker, and raises ``TimeoutError``.
        """
        self._send(_Server.time, max(1, int(seconds / self._latest)))
        if patience < math.inf and not self._connection.poll(patience):
            self._end()
            raise TimeoutError
        self._latest = self.wait()
        return self._latest

    def best(self, turns: int) -> float:
        return min(self.turn() for _ in range(turns))

    def inspect(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """``function(job, its last result, *arguments)``, untimed."""
        self._send(_Server.inspect, function, *arguments)
        return self.wait()
