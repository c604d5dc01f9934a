"""The jobs that are timed. They use only fastml's public API, so that they also run on other commits."""

from bench.workloads.classical import CLASSICAL
from bench.workloads.core import HEADLINE, LINEAR, SPREAD
from bench.workloads.estimators import ESTIMATORS
from bench.workloads.groups import MANY
from bench.workloads.machines import MACHINES
from bench.workloads.probabilistic import PROBABILISTIC
from bench.workloads.reports import REPORTS
from bench.workloads.searches import SEARCHES
from bench.workloads.specialists import SPECIALISTS
from bench.workloads.tables import TABLES
from bench.workloads.terms import Workload

GROUPS = {
    "headline": HEADLINE,
    "linear": LINEAR,
    "probabilistic": PROBABILISTIC,
    "classical": CLASSICAL,
    "machines": MACHINES,
    "specialists": SPECIALISTS,
    "tables": TABLES,
    "reports": REPORTS,
    "searches": SEARCHES,
    "groups": MANY,
    "spread": SPREAD,
    "estimators": ESTIMATORS,
}
WORKLOADS = {name: one for group in GROUPS.values() for name, one in group.items()}


def select(prefixes: list[str]) -> dict[str, Workload]:
    """By their groups, their names or else the start of their names."""
    chosen: dict[str, Workload] = {}
    for prefix in prefixes:
        names = [prefix] if prefix in WORKLOADS else [name for name in WORKLOADS if name.startswith(prefix)]
        found = GROUPS.get(prefix) or {name: WORKLOADS[name] for name in names}
        if not found:
            raise SystemExit(f"No workload starts with {prefix!r}. There are: {', '.join(WORKLOADS)}")
        chosen |= found
    return chosen
