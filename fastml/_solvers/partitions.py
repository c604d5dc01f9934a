"""Quick groupings of the rows by k-means, for a mixture or a hidden Markov model to start from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.features import to_dense
from fastml._base.statistics import column_spread
from fastml._solvers.lloyd import Lloyd
from fastml._solvers.seeding import plus_plus
from fastml._typing import Array, Matrix
from fastml.reference.pairwise import Formula

STEPS = 30  # of Lloyd's algorithm; EM does the rest
ALIKE = 2.0  # columns whose spreads are within this factor are grouped the same way when standardised


class Partition(NamedTuple):
    X: Matrix
    weights: Array | None
    labels: Array


def nearest_labels(X: Matrix, centers: Array) -> Array:
    return kernels.assignment.nearest(X, np.ascontiguousarray(centers, X.dtype))


def kmeans_labels(X: Matrix, weights: Array | None, count: int, random: np.random.RandomState) -> Array:
    lloyd = Lloyd(X, weights, 0, spherical=False)
    return lloyd.run(to_dense(X[plus_plus(X, weights, count, random, Formula.SQUARED_DISTANCE)]), STEPS, 0).labels


def differ_in_spread(variances: Array) -> bool:
    return bool((variances.max() > ALIKE**2 * variances[variances > 0]).any())


def kmeans_partitions(
    X: Matrix, weights: Array | None, count: int, random: np.random.RandomState, most_copied: int
) -> Iterator[Partition]:
    """By the columns as given, and by standardised ones, so that a column's unit cannot hide the groups.

    The second is of at most ``most_copied`` rows, drawn at random.
    """
    yield Partition(X, weights, kmeans_labels(X, weights, count, random))
    _, mean, variances = column_spread(X, weights)
    live = variances > 0
    if count == 1 or not isinstance(X, np.ndarray) or not differ_in_spread(variances):
        return
    if len(X) > most_copied:
        rows = random.choice(len(X), most_copied, p=None if weights is None else weights / weights.sum())
        X, weights = X[rows], None
    standard = (X - mean) / np.sqrt(np.where(live, variances, 1))
    yield Partition(X, weights, kmeans_labels(standard, weights, count, random))
