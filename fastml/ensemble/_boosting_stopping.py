"""Early stopping of boosting: the rows that are held out, and the rule."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastml._base.rules import UnsupportedError
from fastml._typing import Array, Data, Matrix


class Watched(NamedTuple):
    """Rows that are scored after each round."""

    given: Data  # X as the user holds it, if a scorer needs that.
    X: Matrix
    y: Array  # Numbers, or the classes' codes.
    weights: Array | None


def hold_out(rows: Array, codes: Array | None, size: float, seed: int) -> tuple[Array, Array]:
    """The other rows and the held ones, each in order. Classes are stratified, and one's only row is never held out."""
    count = int(size) if isinstance(size, Integral) else math.ceil(size * len(rows))
    order = np.arange(len(rows), dtype=np.int32)
    np.random.RandomState(seed).shuffle(order)
    if codes is not None:
        codes = codes[rows].astype(np.min_scalar_type(codes.max()))
        order = order[(np.bincount(codes) > 1)[codes[order]]]
        order = order[codes[order].argsort(kind="stable")]
    if count >= len(order):
        raise UnsupportedError(
            f"validation_fraction={size} would hold out {count} of the {len(order)} rows that can be spared. Lower it, "
            "or set early_stopping=False."
        )
    held = np.zeros(len(rows), bool)
    held[order[:count] if codes is None else order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]] = True
    return rows[~held].astype(np.int32, copy=False), rows[held]


def rounds_to_go(scores: Sequence[float], patience: int, tol: float) -> int:
    """The fewest rounds until the fit could stop: once none of the last ``patience`` beats the one before them."""
    for more in range(patience):
        reference = len(scores) + more - patience - 1
        if reference >= 0 and not max(scores[reference + 1 :]) > scores[reference] + tol:
            return more
    return patience
