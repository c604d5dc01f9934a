"""Time fastml against the fastest peer, and print Markdown tables: ``python -m bench.peers [GROUP|NAME ...]``.

Without names it runs the manual's jobs, apart from those that ``--save``'s file already holds. Named jobs are always
timed afresh. The exit status is 1 if a job could not be timed, or if fastml's answer was worse than a peer's.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from bench import limits
from bench.chart import Bar, draw
from bench.harness.race import Standing, race
from bench.harness.worker import JobError
from bench.published import CHARTED, NEAR_LIMITS, PEERS, SECTIONS
from bench.workloads import WORKLOADS, select
from bench.workloads.terms import SIZES, Work

WORSE = " †"


def load(path: Path | None) -> dict[str, Standing]:
    saved = json.loads(path.read_text()) if path and path.exists() else {}
    return {name: Standing(**fields) for name, fields in saved.items()}


def save(standings: dict[str, Standing], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({name: standing._asdict() for name, standing in standings.items()}, indent=1))


def _peers(name: str, every: bool) -> list[str]:
    """Those that are likely to be fastest come first. scikit-learn's plain call seldom is."""
    known = PEERS.get(name, "").split()
    others = [peer for peer in WORKLOADS[name].entrants if peer not in ["fastml", *known]]
    return known if known and not every else known + sorted(others, key=lambda peer: peer == "sklearn")


def _figure(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def _ratio(standing: Standing) -> str:
    return f"{standing.ratio:.1f}x" if standing.ratio < 9.95 else f"{_figure(standing.ratio, 2)}x"


def _mark(standing: Standing, entrant: str) -> str:
    return WORSE if standing.is_worse(entrant) else ""


def _time(standing: Standing, entrant: str) -> str:
    seconds = standing.seconds[entrant]
    duration = f"{_figure(seconds, 3)} s" if seconds >= 1 else f"{_figure(1000 * seconds, 3)} ms"
    return duration + _mark(standing, entrant)


def row(name: str, standing: Standing) -> str:
    rival = f"{standing.rival}, {_time(standing, standing.rival)}"
    return f"| `{name}` | {WORKLOADS[name].about} | {_time(standing, 'fastml')} | {rival} | **{_ratio(standing)}** |"


def _print_table(title: str, standings: dict[str, Standing]) -> None:
    print(f"## {title}\n\n| Name | Job | fastml | Fastest peer | Ratio |\n" + "|---" * 5 + "|")
    print(*(row(name, standing) for name, standing in standings.items()), sep="\n", end="\n\n")


def _print_shares(standings: dict[str, Standing]) -> None:
    machine = limits.measure()
    names = [name for name in NEAR_LIMITS if name in standings]
    shares = [machine.floor(Work(*standings[name].work)) / standings[name].seconds["fastml"] for name in names]
    print(f"## Share of the machine's limit\n\nThe limits are {machine}.\n")
    print("|", " | ".join(f"`{name}`" for name in names), "|\n" + "|---" * len(names) + "|")
    print("|", " | ".join(f"{share:.0%}" for share in shares), "|")


def _bar(label: str, standing: Standing) -> Bar:
    remark = f"{_ratio(standing)}{_mark(standing, 'fastml')}  {standing.rival}{_mark(standing, standing.rival)}"
    return Bar(label, standing.ratio, remark)


def _draw(standings: dict[str, Standing], path: Path) -> None:
    panels = {
        title: [_bar(label, standings[name]) for name, label in labels.items() if name in standings]
        for title, labels in CHARTED.items()
    }
    draw({title: bars for title, bars in panels.items() if bars}, path)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--every-peer", action="store_true", help="also those that are known to be far behind")
    parser.add_argument("--save", type=Path, metavar="JSON", help="keep each result here as soon as it is known")
    parser.add_argument("--limits", action="store_true", help="add some jobs' shares of the machine's limit")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="draw the README's chart")
    return parser.parse_args()


def main() -> int:
    options = _options()
    standings = load(options.save)
    if options.workloads:
        due = [name for name, workload in select(options.workloads).items() if len(workload.entrants) > 1]
        sections = {", ".join(options.workloads): due}
    else:
        due = [name for name in PEERS if name not in standings]
        sections = {title: list(jobs) for title, jobs in SECTIONS.items()}

    for name in due:
        start = time.perf_counter()
        standings.pop(name, None)
        try:
            standings[name] = race(name, _peers(name, options.every_peer), options.size)
        except JobError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
        else:
            print(f"{time.perf_counter() - start:3.0f} s", row(name, standings[name]), file=sys.stderr)
        if options.save:
            save(standings, options.save)

    wanted = [name for names in sections.values() for name in names]
    timed = {name: standings[name] for name in wanted if name in standings}
    for title, names in sections.items():
        _print_table(title, {name: timed[name] for name in names if name in timed})
    for name, standing in timed.items():
        for peer, reason in standing.absent.items():
            print(f"{name} lacks {peer}: {reason}", file=sys.stderr)
    if options.limits:
        _print_shares(standings)
    if options.chart:
        _draw(standings, options.chart)
    return int(len(timed) < len(wanted) or any(standing.is_worse("fastml") for standing in timed.values()))


if __name__ == "__main__":
    raise SystemExit(main())
