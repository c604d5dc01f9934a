"""The records of a batch: many problems over one X."""

from typing import NamedTuple

from fastml._types.arguments import Loss
from fastml._typing import Array


class Problems(NamedTuple):
    """Problem b has the entries from ``starts[b]`` to ``starts[b + 1]``, and at least one."""

    starts: Array
    rows: Array | None  # each entry's row of X; None if every problem lists the rows from the first on
    counts: Array | None = None  # int32: how often each entry counts; None for once


class LinearCost(NamedTuple):
    """A loss summed over rows, plus l1 |w| + l2 |w|^2 / 2."""

    loss: Loss  # of one score; more than two classes make it the softmax's
    intercept: bool
    l1: float = 0
    l2: float = 0
    per_weight: bool = False  # the penalty is against the mean loss, so it grows with a problem's weight
    positive: bool = False
    closed_form: bool = False  # squared error, with the answer of least norm
    classes: int = 0  # if so, y holds their codes
    balanced: bool = False  # the classes of each problem get the same total weight
    tolerance: float = 0  # of half the squared Newton decrement, as a share of the cost
    max_iter: int = 100
