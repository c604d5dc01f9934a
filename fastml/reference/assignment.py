"""The nearest centre of every row."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin


def _as_near(given: Run, compiled: Array, expected: Array) -> Claim:
    """A tie may go either way, so compare the distances."""
    distances, rows = cdist(dense(given.X), given.centers), np.arange(len(expected))
    best = distances[rows, expected]
    return Claim("distance to the label", distances[rows, compiled], best, _rounding(given.X) * best)


def _rounding(X: Matrix) -> float:
    return float(epsilon(X) * (16 + np.sqrt(X.shape[1])))


def _same_labels(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    undecided = getattr(given, "unordered", False) & (compiled.result == -1)
    yield _as_near(given, np.where(undecided, expected.result, compiled.result), expected.result)


@twin(_same_labels)
def nearest(X: Matrix, centers: Array, unordered: bool = False) -> Array:
    """argmin over j of |X[i] - centers[j]| for each row i. If ``unordered``, the kernel gives a near tie -1."""
    return np.asarray(cdist(dense(X), centers).argmin(axis=1), np.int32)


@twin(lambda given, compiled, expected: [_as_near(given, compiled.labels, expected.labels)], writes="labels")
def nearest_by_copy(
    X: Array, centers: Array, origin: Array, codes: Array, scales: Array, labels: Array, rounded: bool = False
) -> int:
    """``nearest`` into ``labels``, and how many rows the compact copy left in doubt. The formula needs no copy."""
    labels[:] = nearest(X, centers)
    return 0


def _tightest_bounds(X: Matrix, centers: Array, labels: Array, groups: int) -> tuple[Array, Array]:
    """The distance to the row's own centre, and to the nearest other centre in each run of consecutive centres."""
    size, rows = -(-len(centers) // groups), np.arange(len(labels))
    distances = np.full((len(labels), groups * size), np.inf)
    distances[:, : len(centers)] = cdist(dense(X), centers)
    own = distances[rows, labels]
    distances[rows, labels] = np.inf
    return own, distances.reshape(-1, groups, size).min(axis=2)


def _same_labels_within_bounds(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield _as_near(given, compiled.labels, expected.labels)
    own, others = _tightest_bounds(given.X, given.centers, compiled.labels, given.lower.shape[1])
    yield Claim("upper bound", np.minimum(compiled.upper, own), own, _rounding(given.X) * own)
    yield Claim("lower bound", np.maximum(compiled.lower, others), others, _rounding(given.X) * others)


@twin(_same_labels_within_bounds, writes="labels upper lower")
def reassign(X: Matrix, centers: Array, drift: Array | None, labels: Array, upper: Array, lower: Array) -> None:
    """``nearest`` into ``labels``. The kernel skips rows by the bounds and the drift; the formula needs neither."""
    labels[:] = nearest(X, centers)
    upper[:], lower[:] = _tightest_bounds(X, centers, labels, lower.shape[1])
