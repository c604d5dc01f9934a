"""Coordinate descent on the dual of a linear SVM.

    minimise  |w|^2 / 2 + sum(ridge alpha^2) / 2 - sum(alpha)   with  0 <= alpha <= upper

where w is the sum of alpha[i] signs[i] z[i], and z[i] is row i of X followed by the constant ``bias``.
"""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, twin


def _same_point(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("alpha", compiled.alpha, expected.alpha, 1e-10 * abs(expected.alpha).max())
    yield Claim("w", compiled.w, expected.w, 1e-10 * abs(expected.w).max())


@twin(_same_point, writes="alpha w")
def descend(
    X: Matrix, bias: float, signs: Array, upper: Array, ridge: Array, rates: Array, order: Array, alpha: Array, w: Array
) -> None:
    """For each i of ``order`` in turn, move alpha[i] by rates[i] times its slope, within its bounds, and w with it."""
    for i in order:
        entries = slice(X.indptr[i], X.indptr[i + 1])
        columns = np.append(X.indices[entries], X.shape[1])
        z = signs[i] * np.append(X.data[entries].astype(float), bias)
        slope = z @ w[columns] - 1 + ridge[i] * alpha[i]
        moved = min(max(alpha[i] - rates[i] * slope, 0), upper[i])
        w[columns] += (moved - alpha[i]) * z
        alpha[i] = moved
