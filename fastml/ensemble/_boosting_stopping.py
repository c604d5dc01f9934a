"""Early stopping of boosting: the rows that are held out, and the rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from fastml._typing import Array, Data, Matrix


class Watched(NamedTuple):
    """Rows that are scored after each round."""

    given: Data  # X as the user holds it, if a scorer needs that.
    X: Matrix
    y: Array  # Numbers, or the classes' codes.
    weights: Array | None


def hold_out(rows: Array, codes: Array | None, size: float, seed: int) -> tuple[Array, Array]:
    """The other rows and the held ones, each in order. Classes are stratified, and one's only row is never held out."""
    eligible = rows if codes is None else rows[np.bincount(codes[rows])[codes[rows]] > 1]
    held = train_test_split(
        eligible, test_size=size, stratify=None if codes is None else codes[eligible], random_state=seed
    )[1]
    return np.setdiff1d(rows, held, assume_unique=True), np.sort(held)


def rounds_to_go(scores: Sequence[float], patience: int, tol: float) -> int:
    """The fewest rounds until the fit could stop: once none of the last ``patience`` beats the one before them."""
    for more in range(patience):
        reference = len(scores) + more - patience - 1
        if reference >= 0 and not max(scores[reference + 1 :]) > scores[reference] + tol:
            return more
    return patience
