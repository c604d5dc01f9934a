"""Time the working tree against another commit: ``python -m bench.compare REF [-k EXPR]``.

Both run the working tree's workloads, at their medium size, in alternation. The exit status is 1 for a slowdown that
repeats in fresh processes, and 2 if the comparison could not be made.
"""

import argparse
import contextlib
import io
import sys
import traceback
from collections import defaultdict
from pathlib import Path

import pytest

from bench.harness import paired
from bench.harness.builds import ROOT, built
from bench.harness.jobs import WorkloadJob
from bench.harness.worker import JobError, MissingError, Worker
from bench.workloads import GROUPS, WORKLOADS

TURN_SECONDS = 0.004  # a quicker job is repeated within its turn, since the first call finds the caches cold
WARM_UP_CALLS = 2  # the second call still meets new pages
FIRST_PAIRS = 20  # the most for a workload's first sample
REPEAT_PAIRS = 40  # the most for a suspect's later ones, on which the verdict rests


class Comparison:
    def __init__(self, checkout: Path, limit: float) -> None:
        self.checkout = checkout
        self.limit = limit
        self.samples: dict[str, list[list[float]]] = defaultdict(list)
        self.times: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.skipped: dict[str, str] = {}

    def run(self, names: list[str]) -> None:
        for most_pairs in [FIRST_PAIRS, *[REPEAT_PAIRS] * paired.REPEATS]:
            with Worker(self.checkout) as before, Worker(ROOT) as after:
                for name in names:
                    if self._warm_up(name, before, after):
                        self._sample(name, before, after, most_pairs)
            measured = [name for name in names if name not in self.skipped]
            names = [name for name in measured if paired.is_suspect(self.samples[name][-1], self.limit)]
            if not names:
                break

    def _warm_up(self, name: str, before: Worker, after: Worker) -> bool:
        """Whether both sides can run the workload."""
        for worker in (before, after):
            worker.start_preparing(WorkloadJob, name, "fastml", WORKLOADS[name].rows_at("medium"))
        try:
            before.wait()
            before.best(WARM_UP_CALLS)
        except JobError as error:
            self.skipped[name] = f"REF cannot run it ({error})"
        try:
            after.wait()
            after.best(WARM_UP_CALLS)
        except MissingError as error:
            if name not in self.skipped:
                raise
            self.skipped[name] = str(error)
        return name not in self.skipped

    def _sample(self, name: str, before: Worker, after: Worker, most_pairs: int) -> None:
        ratios: list[float] = []
        while len(ratios) < most_pairs and not paired.is_settled(ratios, self.limit):
            for order in [(before, after), (after, before)]:  # so that neither gains from a drift, or from going first
                seconds = {worker: worker.turn(TURN_SECONDS) for worker in order}
                ratios.append(seconds[after] / seconds[before])
                self.times[name].append((seconds[before], seconds[after]))
        self.samples[name].append(ratios)

    def slower(self) -> list[str]:
        return [name for name, samples in self.samples.items() if paired.is_slower(samples, self.limit)]

    def _verdict(self, name: str) -> str:
        samples = self.samples[name]
        _, low, high = paired.estimate(paired.pooled(samples))
        if paired.is_slower(samples, self.limit):
            return "**slower**"
        if high < 1 / self.limit:
            return "faster"
        if len(samples) > 1 and low <= 1:
            return "did not repeat"
        return "too noisy to tell" if high > self.limit else ""

    def report(self) -> None:
        print("| Name | REF, ms | Now, ms | Now over REF | 95% interval | Pairs | Verdict |\n" + "|---" * 7 + "|")
        for name, samples in self.samples.items():
            before, after = (1000 * min(side) for side in zip(*self.times[name], strict=True))
            ratio, low, high = paired.estimate(paired.pooled(samples))
            pairs = " + ".join(str(len(sample)) for sample in samples)
            figures = f"{before:.3g} | {after:.3g} | {ratio:.2f} | {low:.2f} to {high:.2f} | {pairs}"
            print(f"| `{name}` | {figures} | {self._verdict(name)} |")
        print()
        for name, reason in self.skipped.items():
            print(f"Skipped {name}: {reason}")
        print(f"Slower by over {self.limit - 1:.0%}: {', '.join(self.slower()) or 'none'} of {len(self.samples)}")


def matching(expression: str) -> list[str]:
    """The workloads that ``pytest bench -k expression`` selects."""
    names: list[str] = []

    class Collector:
        def pytest_collection_finish(self, session: pytest.Session) -> None:
            names.extend(item.callspec.params["name"] for item in session.items)

    suite = ROOT / "bench" / "suite" / "test_workloads.py"
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main([f"{suite}::test_fastml", "--collect-only", "-k", expression], [Collector()])
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", metavar="REF", help="a commit, or a folder that holds a built checkout")
    parser.add_argument("-k", metavar="EXPR", help="as pytest's, over names and groups (default: headline)")
    parser.add_argument("--tolerance", type=float, default=10, metavar="PERCENT", help="the slowdown allowed (10)")
    options = parser.parse_args()
    names = list(GROUPS["headline"]) if options.k is None else matching(options.k)
    if not names:
        parser.error(f"no workload matches {options.k!r}; the groups are {', '.join(GROUPS)}")
    try:
        comparison = Comparison(built(options.reference), 1 + options.tolerance / 100)
        comparison.run(names)
    except LookupError as error:
        parser.error(str(error))
    except Exception:  # Python's own status would be 1, which means a slowdown
        traceback.print_exc()
        return 2
    comparison.report()
    return int(bool(comparison.slower())) if comparison.samples else 2


if __name__ == "__main__":
    sys.exit(main())
