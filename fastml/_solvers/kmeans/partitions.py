"""Quick groupings of the rows by k-means, for a mixture or a hidden Markov model to start from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._backend import kernels
from fastml._base.factorisations import eigh
from fastml._base.input.features import to_dense
from fastml._base.models.projection import project, scaled_columns
from fastml._base.stats.gaussians import group_moments, members
from fastml._base.stats.moments import column_spread
from fastml._solvers.kmeans.lloyd import Lloyd
from fastml._solvers.kmeans.seeding import plus_plus
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix

STEPS = 30  # of Lloyd's algorithm; EM does the rest
ALIKE = 1.2  # k-means halves a Gaussian column, not two tight groups, once its spread is 1.25 times theirs
MOST_WHITENED = 50  # columns; among more, whitening raises so much noise that it hides the groups
LEAST_WHITENED = 1e-10  # a direction with less of the standardised columns' variance is redundant


class Partition(NamedTuple):
    X: Matrix
    weights: Array | None
    labels: Array


def nearest_labels(X: Matrix, centers: Array) -> Array:
    return kernels.assignment.nearest(X, np.ascontiguousarray(centers, X.dtype))


def kmeans_labels(X: Matrix, weights: Array | None, count: int, random: np.random.RandomState) -> Array:
    lloyd = Lloyd(X, weights, 0, spherical=False)
    return lloyd.run(to_dense(X[plus_plus(X, weights, count, random, Formula.SQUARED_DISTANCE)]), STEPS, 0).labels


def kmeans_partitions(
    X: Matrix, weights: Array | None, count: int, random: np.random.RandomState, most_copied: int, *, full: bool
) -> Iterator[Partition]:
    """By the columns as given; then the ``unit_free_partitions`` of at most ``most_copied`` rows, drawn at random."""
    yield Partition(X, weights, kmeans_labels(X, weights, count, random))
    if count == 1:
        return
    if X.shape[0] > most_copied:
        rows = random.choice(X.shape[0], most_copied, p=None if weights is None else weights / weights.sum())
        X, weights = X[rows], None
    yield from unit_free_partitions(X, weights, count, random, full=full)


def unit_free_partitions(
    X: Matrix, weights: Array | None, count: int, random: np.random.RandomState, *, full: bool
) -> Iterator[Partition]:
    """By the standardised columns; and, if the covariances are ``full``, by affine-invariant coordinates."""
    _, mean, variances = column_spread(X, weights)
    live = variances > 0
    factors = np.where(live, variances, np.inf) ** -0.5
    if (variances.max() > ALIKE**2 * variances[live]).any():
        yield Partition(X, weights, kmeans_labels(scaled_columns(X, mean, factors, X.dtype), weights, count, random))
    if full and live.sum() > 1 and len(live) <= MOST_WHITENED:
        for view in _invariant_views(X, weights, mean, factors):
            labels = kmeans_labels(view, weights, count, random)
            if not _is_degenerate(X, members(labels, count), live.sum()):
                yield Partition(X, weights, labels)


def _is_degenerate(X: Matrix, groups: list[Array], rank: int) -> bool:
    """Whether a group is a few outliers, or mostly one value of a rounded column. Kurtosis is drawn to both.

    A Gaussian would collapse onto such a group, and so be likelier than any that describes the data.
    """
    if min(map(len, groups)) <= rank:
        return True
    columns = to_dense(X).T  # there are at most MOST_WHITENED
    for rows in groups:
        values = np.sort(columns[:, rows])
        medians = values[:, len(rows) // 2, None]
        others = np.count_nonzero(values != medians, axis=1) / len(rows)
        tied = np.flatnonzero(others < 0.5)
        if len(tied) and (others[tied] < np.mean(columns[tied] != medians[tied], axis=1) / 2).any():
            return True
    return False


def _invariant_views(X: Matrix, weights: Array | None, mean: Array, factors: Array) -> Iterator[Array]:
    """The whitened rows, and then their coordinates of least and of greatest kurtosis.

    Groups of like size lower the kurtosis along the line that joins them, and a rare group raises it. This is invariant
    coordinate selection (Tyler, Critchley, Dümbgen and Oja, 2009).
    """
    variances, components = eigh(_covariance(X, weights) * factors * factors[:, None])
    kept = variances > LEAST_WHITENED
    white = project(X, mean, factors[:, None] * components[:, kept] / np.sqrt(variances[kept]), X.dtype)
    yield white
    squares = np.einsum("ij,ij->i", white, white, dtype=float)
    _, directions = eigh(_covariance(white, squares if weights is None else weights * squares))
    for direction in (directions[:, :1], directions[:, -1:]):
        yield white @ direction.astype(white.dtype)


def _covariance(X: Matrix, weights: Array | None) -> Array:
    return np.asarray(group_moments(X, weights, np.zeros(X.shape[0], np.int32), 1, full=True).covariances()[0])
