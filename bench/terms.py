"""What a timed job consists of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bench.data import Data
from bench.entrants import Entrant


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
    measure: Measure
