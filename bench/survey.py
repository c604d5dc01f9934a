"""Time every public method beside scikit-learn's or hmmlearn's on real tables: ``python -m bench.survey [-k EXPR]``.

It prints the worst ratios. Both libraries get the same arguments and the answers are not compared, so a low ratio may
also mean that the peer stops sooner. ``FASTML_TEST_DATA`` adds the larger tables.
"""

import argparse
import inspect
import logging
import re
import sys
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import fastml
from bench.harness.worker import JobError, MissingError, Worker
from bench.workloads.entrants import Job
from bench.workloads.real import table
from bench.workloads.surveyed import SUBJECTS

TURN_SECONDS = 0.002  # a quick call is repeated for this long in each turn
TURNS = 2
LONG_SECONDS = 0.03  # one call this long is measure enough
SAMPLES = 1000
PLUMBING = re.compile(r"_|set_|get_(params|metadata|feature_names)|densify|sparsify")  # no numerics

logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns each time that a model is fitted again


class Timing(NamedTuple):
    ratio: float
    name: str
    seconds: float
    peer_seconds: float


@cache
def _class(library: str, name: str) -> Any:
    ours = getattr(fastml, name)
    if library == "fastml":
        return ours
    family = ours.__module__.removeprefix("fastml.")
    return getattr(import_module("hmmlearn.hmm" if family == "hmm" else f"sklearn.{family}"), name)


def _new(library: str, index: int) -> Any:
    name, _, params = SUBJECTS[index]
    model = _class(library, name)(**params or {})
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def methods(index: int) -> list[str]:
    """Those that both libraries offer with these settings."""
    models = [_new(library, index) for library in ("fastml", "peer")]
    names = [name for name in dir(type(models[0])) if not PLUMBING.match(name)]
    names = [name for name in names if not isinstance(inspect.getattr_static(models[0], name), property)]
    return [name for name in names if all(callable(getattr(model, name, None)) for model in models)]


def _bind(model: Any, method: str, table_name: str) -> Job:
    """The call, with what its signature asks for."""
    X, y = table(table_name)[:2]
    call = getattr(model, method)
    parameters = inspect.signature(call).parameters
    if method == "inverse_transform":
        return partial(call, model.transform(X))
    if method == "sample":
        return partial(call, SAMPLES)
    if method.startswith("staged_"):
        return lambda: list(call(X, y) if "y" in parameters else call(X))
    if method.startswith("get_"):
        return call
    if "classes" in parameters:
        return partial(call, X, y, classes=np.unique(y))
    return partial(call, X, y) if "y" in parameters else partial(call, X)


@lru_cache(1)
def _fitted(library: str, index: int, table_name: str) -> Any:
    return _bind(_new(library, index), "fit", table_name)()


def job(library: str, index: int, table_name: str, method: str) -> Job:
    if not method.startswith(("fit", "partial_fit")):
        return _bind(_fitted(library, index, table_name), method, table_name)
    return _bind(_new(library, index), method, table_name)


def _time(workers: dict[str, Worker], *call: Any) -> list[float]:
    for library, worker in workers.items():
        worker.prepare(job, library, *call)
    best = [worker.turn() for worker in workers.values()]
    for _ in range(TURNS):
        for place, worker in enumerate(workers.values()):
            if best[place] < LONG_SECONDS:
                best[place] = min(best[place], worker.turn(TURN_SECONDS))
    return best


def survey(pattern: str) -> Iterator[Timing]:
    with Worker() as ours, Worker() as theirs:
        for index, subject in enumerate(SUBJECTS):
            for table_name in subject.tables.split():
                for method in methods(index):
                    name = f"{subject.label()}.{method} {table_name}"
                    if not re.search(pattern, name):
                        continue
                    try:
                        seconds, peer_seconds = _time({"fastml": ours, "peer": theirs}, index, table_name, method)
                    except MissingError:
                        continue
                    except JobError as error:
                        print(f"Skipped {name}: {error}".splitlines()[0], file=sys.stderr)
                        continue
                    yield Timing(peer_seconds / seconds, name, seconds, peer_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="EXPR", help="a regular expression, such as 'SGD.*fit iris'")
    parser.add_argument("--worst", type=int, default=20, help="how many calls to show")
    options = parser.parse_args()
    timings = sorted(survey(options.k))
    print("| Call and table | fastml, ms | Peer, ms | Ratio |\n|---|---|---|---|")
    for ratio, name, seconds, peer_seconds in timings[: options.worst]:
        print(f"| `{name}` | {1000 * seconds:.3g} | {1000 * peer_seconds:.3g} | {ratio:.2f} |")
    print(f"\n{sum(timing.ratio < 2 for timing in timings)} of {len(timings)} calls lead by less than 2.")


if __name__ == "__main__":
    main()
