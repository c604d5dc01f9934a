"""Time fastml against every installed peer, at equal quality: ``python -m bench.peers [GROUP|NAME ...]``.

Each library has a process of its own, so thread pools never meet. They take turns, so a noisy spell hits them all, and
each one's best time counts. The exit status is 1 if fastml's answer was worse than a peer's.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from bench import limits
from bench.chart import draw
from bench.harness.jobs import WorkloadJob
from bench.harness.worker import MissingError, Worker
from bench.workloads import WORKLOADS, select
from bench.workloads.terms import SIZES, Work

TURN_SECONDS = 0.6  # a quick job is repeated for this long in each turn
OUTCLASSED = 2.5  # a peer this many times slower than another gets no more turns
PATIENCE_SECONDS = 10  # nor does one that takes this long
FIRST_CALL_SECONDS = 30  # a first call this long is not explained by compiling


def _judge(job: WorkloadJob, result: Any, with_work: bool) -> tuple[float, Work | None]:
    loss, _, work = job.workload.measure
    return float(loss(result, job.data)), work(result, job.data) if with_work and work else None


class Standing(NamedTuple):
    name: str
    seconds: float
    rival: str
    rival_seconds: float
    sklearn_seconds: float | None
    as_good: bool
    work: Work | None


def race(name: str, turns: int, size: str) -> Standing | None:
    """None if the data, or every peer, is missing."""
    workload = WORKLOADS[name]
    with ExitStack() as stack:
        workers = {}
        for entrant in workload.entrants:
            worker = stack.enter_context(Worker())
            try:
                worker.prepare(WorkloadJob, name, entrant, workload.rows_at(size))
            except MissingError:
                continue
            workers[entrant] = worker
        if len(workers) < 2:
            return None
        best = {entrant: worker.turn() for entrant, worker in workers.items()}
        for turn in range(turns):
            fastest = min(seconds for entrant, seconds in best.items() if entrant != "fastml")
            # A first call may load or compile code, so it cannot show that a peer is outclassed.
            cutoff = min(OUTCLASSED * fastest, PATIENCE_SECONDS) if turn else FIRST_CALL_SECONDS
            for entrant, worker in workers.items():
                if entrant == "fastml" or best[entrant] < cutoff:
                    best[entrant] = min(best[entrant], worker.turn(TURN_SECONDS))
        verdicts = {entrant: worker.inspect(_judge, entrant == "fastml") for entrant, worker in workers.items()}

    enough = min(loss for loss, _ in verdicts.values()) + workload.measure.slack
    seconds, (loss, work) = best.pop("fastml"), verdicts["fastml"]
    rival = min(best, key=lambda entrant: (verdicts[entrant][0] > enough, best[entrant]))
    return Standing(name, seconds, rival, best[rival], best.get("sklearn"), loss <= enough, work)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _cells(standing: Standing, machine: limits.Limits | None) -> Iterator[str]:
    yield f"`{standing.name}`"
    yield WORKLOADS[standing.name].about
    yield _duration(standing.seconds) + ("" if standing.as_good else " (worse answer)")
    yield f"{standing.rival}, {_duration(standing.rival_seconds)}"
    yield f"**{standing.rival_seconds / standing.seconds:.1f}x**"
    yield f"{standing.sklearn_seconds / standing.seconds:.1f}x" if standing.sklearn_seconds else ""
    if machine:
        yield f"{machine.floor(standing.work) / standing.seconds:.0%}" if standing.work else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--limits", action="store_true", help="add each job's share of the machine's limit")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this image file")
    options = parser.parse_args()
    chosen, machine = select(options.workloads), limits.measure() if options.limits else None
    heads = ["Name", "Job", "fastml", "Fastest peer", "Ratio", "To scikit-learn", *["Share of limit"] * options.limits]
    print(f"{machine}\n\n" if machine else "", "| ", " | ".join(heads), " |\n", "|---" * len(heads), "|", sep="")
    standings = []
    for name in chosen:
        if standing := race(name, options.turns, options.size):
            standings.append(standing)
            print("|", " | ".join(_cells(standing, machine)), "|", flush=True)
        else:
            print(f"Skipped {name}: its data or its peers are missing", file=sys.stderr)
    if options.chart:
        draw([(chosen[one.name].about, one.rival, one.rival_seconds / one.seconds) for one in standings], options.chart)
    return int(not all(one.as_good for one in standings))


if __name__ == "__main__":
    raise SystemExit(main())
