"""Mean distances to clusters."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin


def _same_means(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    share = epsilon(given.X) * (4 + np.sqrt(given.X.shape[1])) * (16 if given.X.dtype == np.float32 else 128)
    for name, found, exact in zip(("own", "nearest"), compiled.result, expected.result, strict=True):
        yield Claim(name, found, exact, share * np.nan_to_num(exact, posinf=0))


@twin(_same_means)
def mean_distances(X: Matrix, order: Array, starts: Array, squared: bool) -> tuple[Array, Array]:
    """For each row of X[order], its mean distance to the rest of its cluster, and the least to another cluster."""
    points = dense(X[order])
    sizes = np.diff(starts)
    sums = np.add.reduceat(cdist(points, points, "sqeuclidean" if squared else "euclidean"), starts[:-1], axis=1)
    is_own = np.eye(len(sizes), dtype=bool).repeat(sizes, axis=0)
    return sums[is_own] / np.maximum(sizes - 1, 1).repeat(sizes), np.where(is_own, np.inf, sums / sizes).min(axis=1)
