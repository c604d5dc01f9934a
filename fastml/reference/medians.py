"""The two steps of k-medians."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin


def _same_distances(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    (labels, found), best = compiled.result, expected.result[1]
    rounding = epsilon(given.X) * (4 + given.X.shape[1])
    reached = abs(given.X.astype(float) - given.centers[labels]).sum(axis=1)
    yield Claim("distances", found, best, rounding * best)
    yield Claim("distance to the label", reached, best, 2 * rounding * best)
    if given.table is not None:
        yield Claim("table", compiled.table, expected.table, rounding * expected.table)


@twin(_same_distances, writes="table")
def nearest_manhattan(X: Array, centers: Array, table: Array | None = None) -> tuple[Array, Array]:
    """Each row's nearest centre by the sum of absolute differences, and that distance. ``table`` gets all (n, k)."""
    distances = cdist(X, centers, "cityblock")
    if table is not None:
        table[:] = distances
    return distances.argmin(axis=1).astype(np.int32), distances.min(axis=1)


def _same_cost(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Where rounding decides whether the weight divides evenly the median is not unique, but its cost is."""
    found, best = (
        given.weights @ abs(given.X - run.centers[given.labels].astype(float)) for run in (compiled, expected)
    )
    yield Claim("cost of each column", found, best, 8 * epsilon(given.X) * (given.weights @ abs(given.X)))
    if (given.weights % 1 == 0).all():
        yield Claim("centers", compiled.centers, expected.centers)


@twin(_same_cost, writes="centers")
def cluster_medians(X: Array, weights: Array, labels: Array, centers: Array) -> None:
    """Set each centre that has rows of positive weight to their weighted median in every column."""
    for cluster in np.unique(labels[weights > 0]):
        members = (labels == cluster) & (weights > 0)
        for column, values in enumerate(X[members].astype(float).T):
            order = values.argsort()
            ends = weights[members][order].cumsum()
            middle = [np.searchsorted(ends, ends[-1] / 2, "left"), np.searchsorted(ends, ends[-1] / 2, "right")]
            centers[cluster, column] = values[order][middle].mean()
