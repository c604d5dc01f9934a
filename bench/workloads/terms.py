"""What a timed job consists of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bench.workloads.data import Data
from bench.workloads.entrants import Entrant

SIZES = ("tiny", "medium", "full")  # to see that a job runs, to track its time, and to race its peers
FEWEST_ROWS = 500  # with which every class and cluster still has some


class Work(NamedTuple):
    """What the textbook method must do at the least."""

    float32_operations: float  # an operation in float64 counts twice
    bytes_read: float = 0
    bytes_allocated: float = 0  # the operating system zeroes these on the same cores


class Measure(NamedTuple):
    loss: Callable[[Any, Data], float]  # lower is better
    slack: float  # within which two losses are the same quality
    work: Callable[[Any, Data], Work] | None = None


class Workload(NamedTuple):
    about: str
    rows: int
    data: Callable[[int], Data]
    entrants: dict[str, Entrant]
    measure: Measure | None = None  # a workload with peers needs one
    medium: int | None = None  # the rows for a call of 10 to 50 ms, if a tenth of them is far from that
    fewest: int = FEWEST_ROWS  # for which the job makes sense

    def rows_at(self, size: str) -> int:
        fewest = min(self.rows, self.fewest)
        medium = self.medium or max(self.rows // 10, fewest)
        return {"tiny": min(max(self.rows // 100, fewest), medium), "medium": medium, "full": self.rows}[size]
