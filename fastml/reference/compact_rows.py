"""A copy of X in 16 bits, with the rows across the lanes."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin

PANEL = 64  # rows that share a scale
ZERO = 2**15  # the code for the origin
MOST_ROUNDED_COLUMNS = 128


def _same_codes(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """A value half way between two codes may take either."""
    (codes, scales), (expected_codes, expected_scales) = compiled.result, expected.result
    yield Claim("codes", codes.astype(int), expected_codes.astype(int), 1)
    yield Claim("scales", scales, expected_scales, 2 * epsilon(given.X) * expected_scales)


@twin(_same_codes)
def compact(X: Array, origin: Array) -> tuple[Array, Array]:
    """Codes and scales for a dense X: X[64 p + i, j] - origin[j] is about scales[p] * (codes[p, j, i] - 2**15)."""
    padded = np.pad((X - origin).astype(float), ((0, -len(X) % PANEL), (0, 0)))
    panels = padded.reshape(-1, PANEL, X.shape[1]).swapaxes(1, 2)
    scales = np.maximum(abs(panels).max(axis=(1, 2)) / (ZERO - 1), np.finfo(X.dtype).tiny)
    return (np.rint(panels / scales[:, None, None]) + ZERO).astype(np.uint16, order="C"), scales


@twin(lambda given, compiled, expected: [Claim("rounds too many", int(compiled.result > expected.result), 0)])
def can_round(d: int) -> bool:
    """Whether centres of d columns can be rounded to 16 bits too. On most processors the kernel says no."""
    return d <= MOST_ROUNDED_COLUMNS
