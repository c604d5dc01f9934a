"""Time fastml against every installed peer, at equal quality: ``python -m bench.peers [GROUP|NAME ...]``.

Each library has a process of its own, so thread pools never meet. They take turns, so a noisy spell hits them all, and
each one's best time counts. The exit status is 1 if fastml's answer was worse than a peer's.
"""

import argparse
import multiprocessing
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from bench import limits
from bench.chart import draw
from bench.terms import Work
from bench.workloads import WORKLOADS, select

TURN_SECONDS = 0.6  # a quick job is repeated for this long in each turn
OUTCLASSED = 2.5  # a peer this many times slower than another gets no more turns
IDLE_SECONDS = 0.15  # for the last library's threads to stop spinning

_state: dict[str, Any] = {}  # of a worker process


def _set_up(name: str, entrant: str) -> bool:
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    _state["data"] = data = workload.data(workload.rows)
    if entrant == "faiss" and (data.X.dtype != "float32" or not hasattr(data.X, "flags")):  # all that it takes
        return False
    try:
        _state["job"] = workload.entrants[entrant](data)
    except ModuleNotFoundError:
        return False
    return True


def _take_turn() -> float:
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        _state["result"] = None
        start = time.perf_counter()
        _state["result"] = _state["job"]()
        times.append(time.perf_counter() - start)
    return min(times)


def _judge(name: str, with_work: bool) -> tuple[float, Work | None]:
    loss, _, work = WORKLOADS[name].measure
    arguments = _state["result"], _state["data"]
    return float(loss(*arguments)), work(*arguments) if with_work and work else None


class Standing(NamedTuple):
    name: str
    seconds: float
    rival: str
    rival_seconds: float
    sklearn_seconds: float | None
    as_good: bool
    work: Work | None


def race(name: str, turns: int) -> Standing:
    with ExitStack() as stack:
        workers = {}
        for entrant in WORKLOADS[name].entrants:
            worker = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            if worker.submit(_set_up, name, entrant).result():
                workers[entrant] = worker
        best = dict.fromkeys(workers, float("inf"))
        for turn in range(turns):
            fastest = min(seconds for entrant, seconds in best.items() if entrant != "fastml")
            for entrant, worker in workers.items():
                if turn == 0 or entrant == "fastml" or best[entrant] < min(OUTCLASSED * fastest, 10):
                    time.sleep(IDLE_SECONDS)
                    best[entrant] = min(best[entrant], worker.submit(_take_turn).result())
        verdicts = {entrant: one.submit(_judge, name, entrant == "fastml").result() for entrant, one in workers.items()}

    enough = min(loss for loss, _ in verdicts.values()) + WORKLOADS[name].measure.slack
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
    parser.add_argument("--limits", action="store_true", help="add each job's share of the machine's limit")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this image file")
    options = parser.parse_args()
    chosen, machine = select(options.workloads), limits.measure() if options.limits else None
    heads = ["Name", "Job", "fastml", "Fastest peer", "Ratio", "To scikit-learn", *["Share of limit"] * options.limits]
    print(f"{machine}\n\n" if machine else "", "| ", " | ".join(heads), " |\n", "|---" * len(heads), "|", sep="")
    standings = []
    for name in chosen:
        standings.append(race(name, options.turns))
        print("|", " | ".join(_cells(standings[-1], machine)), "|", flush=True)
    if options.chart:
        draw([(chosen[one.name].about, one.rival, one.rival_seconds / one.seconds) for one in standings], options.chart)
    return int(not all(one.as_good for one in standings))


if __name__ == "__main__":
    raise SystemExit(main())
