"""Silhouettes (Rousseeuw, 1987): how much nearer each row is to its own cluster than to the next."""

from typing import Any

import numpy as np
from sklearn.metrics import silhouette_samples as general_silhouettes
from sklearn.utils import check_random_state, column_or_1d

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.input.categories import factorize
from fastml._base.input.features import as_matrix, have_direction, unit_rows
from fastml._base.stats.moments import grouped, require_representable
from fastml._solvers.underflow import require_measurable
from fastml._typing import Array, Data, Seed

# Whether each compiled metric is a squared distance. That of unit rows is twice their cosine distance.
SQUARED = {"euclidean": False, "l2": False, "sqeuclidean": True, "cosine": True}


def silhouette_samples(X: Data, labels: Data, *, metric: Any = "euclidean", **kwds: Any) -> Array:
    """Each row's silhouette, ``(b - a) / max(a, b)``, from -1 to 1.

    ``a`` is the row's mean distance to the rest of its cluster, and ``b`` its least mean distance to another cluster.
    A row that is alone in its cluster gets 0.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        For a precomputed metric, the (n_samples, n_samples) distances.
    labels : array-like of shape (n_samples,)
        From 2 to n_samples - 1 different ones.
    metric : str or callable, default="euclidean"
        "euclidean", "l2", "sqeuclidean" and "cosine" measure each pair once, in memory that grows only with the rows.
        Any other, and a cosine with rows of zeros, is left to :func:`sklearn.metrics.silhouette_samples`.
    **kwds
        For the metric.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> from fastml.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    if metric not in SQUARED or kwds.keys() - {"n_jobs"}:
        return np.asarray(general_silhouettes(X, labels, metric=metric, **kwds))
    X = as_matrix(X)
    clusters, codes = _clusters(labels, X.shape[0])
    if metric == "cosine":
        if not have_direction(X).all():
            return np.asarray(general_silhouettes(X, codes, metric=metric, **kwds))
        X = unit_rows(X)
    require_measurable(X, X)
    order, starts = grouped(codes, clusters)
    own, nearest = kernels.silhouettes.mean_distances(X, order, starts, SQUARED[metric])
    larger = np.maximum(own, nearest)
    require_representable(larger.max(), X.dtype)
    sizes = np.diff(starts)
    defined = (larger > 0) & (sizes > 1).repeat(sizes)
    silhouettes = np.empty(len(order), X.dtype)
    silhouettes[order] = np.divide(nearest - own, larger, out=np.zeros(len(order)), where=defined)
    return silhouettes


def silhouette_score(
    X: Data,
    labels: Data,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Seed = None,
    **kwds: Any,
) -> float:
    """The mean of :func:`silhouette_samples`. Higher is better.

    Parameters
    ----------
    X, labels, metric, **kwds
        As for :func:`silhouette_samples`.
    sample_size : int, optional
        Use only so many rows, drawn at random.
    random_state : int or RandomState, optional
        Draws those rows.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    (rules.NONE | rules.integer(1)).check("sample_size", sample_size)
    if sample_size is not None:
        X = as_matrix(X, finite=False)
        _, codes = _clusters(labels, X.shape[0])
        rows = check_random_state(random_state).permutation(X.shape[0])[:sample_size]
        X = X[rows][:, rows] if metric == "precomputed" else X[rows]
        labels = codes[rows]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean(dtype=float))


def _clusters(labels: Data, n: int) -> tuple[int, Array]:
    """How many there are, and each row's."""
    names, missing, codes = factorize(column_or_1d(labels))
    if len(codes) != n:
        raise ValueError(f"Found inconsistent numbers of samples: X has {n} rows but labels has {len(codes)}.")
    if missing.any():
        raise rules.UnsupportedError("Some labels are missing (NaN or None). Drop their rows, or give them a cluster.")
    if not 1 < len(names) < n:
        raise ValueError(f"Number of labels is {len(names)}. Valid values are 2 to n_samples - 1 (inclusive).")
    return len(names), codes
