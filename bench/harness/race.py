"""One workload by fastml and its peers.

Each library has a process of its own, so thread pools never meet. They take turns, so a noisy spell hits them all, and
each one's best time counts.
"""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from bench.harness.jobs import WorkloadJob
from bench.harness.worker import JobError, Worker
from bench.workloads import WORKLOADS

TURN_SECONDS = 0.3  # a quick job is repeated for this long in each turn
OUTCLASSED = 1.5  # a peer that stays this many times slower than another will not be the fastest
START_SECONDS = 2  # what a first call may spend on loading code and starting processes
LONG_SECONDS = 3  # a peer that takes longer is timed twice
VERY_LONG_SECONDS = 8  # and this long, once


class Standing(NamedTuple):
    """What a race found. It is stored as JSON."""

    seconds: dict[str, float]  # of each entrant that finished
    losses: dict[str, float]
    slack: float
    stopped: list[str]  # peers that were outclassed before their first call ended
    absent: dict[str, str]  # peers that could not run, and why
    work: list[float] | None = None

    @property
    def rival(self) -> str:
        """The fastest peer, whatever its answer."""
        return min(self.seconds.keys() - {"fastml"}, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.rival] / self.seconds["fastml"]

    def is_worse(self, entrant: str) -> bool:
        """Whether its answer falls short of the best one."""
        best = min(filter(math.isfinite, self.losses.values()), default=-math.inf)
        return not self.losses[entrant] <= best + self.slack


def _judge(job: WorkloadJob, result: Any) -> float:
    return float(job.workload.measure.loss(result, job.data))


def _work(job: WorkloadJob, result: Any) -> list[float] | None:
    work = job.workload.measure.work
    return [float(amount) for amount in work(result, job.data)] if work else None


def _hold_blas(job: Any, _: Any) -> None:
    job.limits = threadpool_limits(1, "blas")


def _free_blas(job: Any, _: Any) -> None:
    job.limits.restore_original_limits()


class _Race:
    def __init__(self, workers: dict[str, Worker]) -> None:
        self.ours = workers.pop("fastml")
        self.peers = workers
        self.our_best = math.inf
        self.best: dict[str, float] = {}
        self.stopped: list[str] = []
        self.absent: dict[str, str] = {}

    def await_preparations(self) -> None:
        self.ours.wait()
        for peer, worker in self.peers.items():
            try:
                worker.wait()
            except JobError as error:
                self.absent[peer] = str(error)

    def _patience(self) -> float:
        return OUTCLASSED * min(self.best.values(), default=math.inf) + START_SECONDS

    def our_turn(self) -> None:
        self.our_best = min(self.our_best, self.ours.turn(TURN_SECONDS))

    def first_calls(self) -> None:
        for peer in [peer for peer in self.peers if peer not in self.absent]:
            try:
                self.best[peer] = self.peers[peer].turn(patience=self._patience())
            except TimeoutError:
                self.stopped.append(peer)
            except JobError as error:
                self.absent[peer] = str(error)

    def _contenders(self, longest: float) -> list[tuple[str, Worker]]:
        cutoff = min(longest, self._patience())
        return [(peer, self.peers[peer]) for peer, seconds in self.best.items() if seconds < cutoff]

    def turns_with_serial_blas(self) -> None:
        """BLAS's idle threads spin, and can cost a peer's own threads more than they give."""
        for peer, worker in self._contenders(VERY_LONG_SECONDS):
            worker.inspect(_hold_blas)
            self.best[peer] = min(self.best[peer], worker.turn(TURN_SECONDS))
            worker.inspect(_free_blas)

    def turns(self) -> None:
        for peer, worker in self._contenders(LONG_SECONDS):
            self.best[peer] = min(self.best[peer], worker.turn(TURN_SECONDS))


def race(name: str, peers: Iterable[str], size: str) -> Standing:
    """Give the peers that are likely to be fastest first, so that the others can be stopped early.

    Raises ``JobError`` if fastml, or every peer, cannot run.
    """
    workload = WORKLOADS[name]
    with ExitStack() as stack:
        workers = {entrant: stack.enter_context(Worker()) for entrant in ["fastml", *peers]}
        for entrant, worker in workers.items():
            worker.start_preparing(WorkloadJob, name, entrant, workload.rows_at(size))
        heat = _Race(dict(workers))
        heat.await_preparations()
        for peers_turn in (heat.first_calls, heat.turns_with_serial_blas, heat.turns):
            heat.our_turn()
            peers_turn()
        if not heat.best:
            raise JobError(f"no peer ran: {heat.absent}")
        seconds = {"fastml": heat.our_best} | heat.best
        losses = {entrant: workers[entrant].inspect(_judge) for entrant in seconds}
        work = heat.ours.inspect(_work)
    return Standing(seconds, losses, workload.measure.slack, heat.stopped, heat.absent, work)
