"""Columns of any real type and stride, cast and transposed."""

from typing import Any

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, twin


@twin(lambda given, compiled, expected: [Claim("out", compiled.out, expected.out)], writes="out")
def pack(X: Any, rows: Array | None, first: int, out: Array) -> None:
    """Fill ``out`` with a frame's rows from ``first`` on; or with the chosen ``rows``, from that position on."""
    span = slice(first, first + len(out))
    chosen = span if rows is None else rows[span]
    if isinstance(X.source, np.ndarray):
        out[:] = X.source[chosen]
        return
    for at, column in enumerate(X.source):
        out[:, at] = column.to_numpy()[chosen]
