"""The check that Euclidean distances can be told from zero."""

from typing import Any

import numpy as np

from fastml._base.input.features import FLOATS
from fastml._base.rules import UnsupportedError
from fastml._typing import Matrix

HEADROOM = 1e3  # near rows are this much closer than the data is wide, and their squares must not underflow either
LEAST_WIDTHS = {dtype: HEADROOM * float(np.finfo(dtype).tiny) ** 0.5 for dtype in FLOATS}


def require_measurable(X: Matrix, Y: Matrix) -> None:
    """Refuse rows that differ, but by so little that every squared distance between X and Y would underflow."""
    dtype = np.promote_types(X.dtype, Y.dtype)
    least = LEAST_WIDTHS[dtype]
    if isinstance(X, np.ndarray) and isinstance(Y, np.ndarray):
        # Two values, or else two rows, spare ordinary data a pass.
        if abs(X.item(0) - Y.item(-Y.shape[1])) > least or abs(X[0] / 2 - Y[-1] / 2).max() > least:
            return
        highs, lows = np.maximum(X.max(axis=0), Y.max(axis=0)), np.minimum(X.min(axis=0), Y.min(axis=0))
        width = (highs / 2 - lows / 2).max()
    else:
        stored = [one if isinstance(one, np.ndarray) else one.data for one in (X, Y)]
        if abs(stored[0].ravel()[:1]).sum() > least:
            return
        width = max(abs(values).max(initial=0) for values in stored)
    require_wide_enough(width, dtype)


def require_wide_enough(width: float, dtype: np.dtype[Any]) -> None:
    """For data whose widest column varies by about ``width``."""
    if 0 < width <= LEAST_WIDTHS[dtype]:
        raise UnsupportedError(
            f"The data's values are too small: their squared distances underflow {dtype}. Scale them up."
        )
