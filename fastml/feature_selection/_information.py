"""Mutual information as a score for columns."""

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, row_blocks, to_dense
from fastml._base.input.targets import sample_weights, weighted_classes
from fastml._typing import Array, Data

MOST_LEVELS = 65_536
FEW_LEVELS = 32  # with more, a column of fractions is a measurement


def mutual_information(X: Data, y: Data, sample_weight: Data = None) -> Array:
    """How much each discrete column says about the class, in nats. Use it as the ``score_func`` of ``SelectKBest``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Each distinct value is a category; a column may have up to 65,536, or 32 if they are not whole numbers. Put
        measurements into bins first, as ``KBinsDiscretizer`` does.
    y : array-like of shape (n_samples,)
        Class labels.
    sample_weight : array-like of shape (n_samples,), optional

    Returns
    -------
    ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastml.feature_selection import mutual_information
    >>> mutual_information([[0, 0], [0, 1], [1, 0], [1, 1]], ["ham", "ham", "spam", "spam"]).round(3)
    array([0.693, 0.   ])
    """
    X = as_matrix(X)
    _, _, codes, weights = weighted_classes(y, X.shape[0], sample_weights(sample_weight, X.shape[0]), None, lone=True)
    rows = slice(None) if weights is None or weights.all() else weights > 0  # the others' values are no categories
    codes = codes[rows]
    weights = None if weights is None else weights[rows]
    n, d = len(codes), X.shape[1]
    totals = np.bincount(codes, weights).astype(float)
    codes = codes.astype(np.int32)
    scores = np.empty(d)
    dense = isinstance(X, np.ndarray)
    for block in row_blocks(d, n, max(2**20, 8 * n)) if dense else [slice(0, d)]:
        columns = np.ascontiguousarray(X[rows, block].T) if dense else X[rows].T.tocsr()
        scores[block], levels = kernels.information.mutual_information(columns, codes, weights, totals, MOST_LEVELS)
        for at in np.flatnonzero(levels > FEW_LEVELS + 1):
            if levels[at] > MOST_LEVELS or (to_dense(columns[[at]]) % 1).any():
                raise ValueError(
                    f"Column {block.start + at} has {levels[at] - 1:,} or more distinct values, so it is not discrete "
                    "and would seem to decide the class. Put it into bins, or for weighted words pass X > 0."
                )
    return scores
