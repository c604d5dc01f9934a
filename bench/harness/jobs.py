"""A workload's job, as a worker holds it."""

from typing import Any

from bench.workloads import WORKLOADS


class WorkloadJob:
    """One entrant's call, which keeps its data so that the result can be judged."""

    def __init__(self, name: str, entrant: str, rows: int) -> None:
        self.workload = WORKLOADS[name]
        self.data = self.workload.data(rows)
        self.call = self.workload.entrants[entrant](self.data)

    def __call__(self) -> Any:
        return self.call()
