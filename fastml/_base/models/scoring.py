"""``score`` as a sum over chunks, so that on Dask not even the predictions are gathered."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from fastml._base.input.columns import VECTORS, take_columns
from fastml._base.input.lazy import is_dask, refuse_lazy_frames
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.stats.moments import Moments
from fastml._typing import Array, Data


def summed(function: Callable[..., Any], X: Data, y: Data, weights: Data, *offset: Data) -> Any:
    """``function`` of the data; on Dask, its sum over the chunks that have weight. Vectors may be names of columns."""
    X, vectors = take_columns(X, **dict(zip(VECTORS, (y, weights, *offset), strict=False)))
    if not is_dask(X):
        refuse_lazy_frames(**vectors)
        return function(X, *vectors.values())
    from fastml._base.chunks.dask_rows import DaskRows

    return DaskRows(X, *vectors.values()).total(function)


def _weights(weights: Data, n: int) -> Array:
    return np.ones(n) if (found := sample_weights(weights, n)) is None else found


class Classifier(ClassifierMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy: the weighted share of rows that are predicted right.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if not is_dask(X):
            return float(summed(super().score, X, y, sample_weight))
        correct, weight = summed(partial(_correct_weight, self), X, y, sample_weight)
        return float(correct / weight)


def _correct_weight(model: Classifier, X: Data, y: Data, weights: Data) -> tuple[float, float]:
    weight = _weights(weights, X.shape[0]).sum()
    return weight * ClassifierMixin.score(model, X, y, weights), weight


class Regressor(RegressorMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R squared: the share of y's variance that the predictions explain, averaged over the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if not is_dask(X):
            return float(summed(super().score, X, y, sample_weight))
        chunks = summed(partial(_sums_of_squares, self), X, y, sample_weight)
        total = reduce(Moments.merged, (chunk.targets for chunk in chunks)).scatter[0, 0]
        residual = np.sum([chunk.residual for chunk in chunks], axis=0)
        # A constant target scores 1 if it is predicted exactly, and otherwise 0.
        unexplained = np.divide(residual, total, out=np.sign(residual), where=total > 0)
        return float(1 - unexplained.mean())


class _SumsOfSquares(NamedTuple):
    targets: Moments  # as one group, whose scatter is the total sum of squares
    residual: Array  # for each target


def _sums_of_squares(model: Regressor, X: Data, y: Data, weights: Data) -> list[_SumsOfSquares]:
    """One chunk's, in a list, so that the sum over chunks collects them."""
    n = X.shape[0]
    Y = real_targets(y, n, several=True).reshape(n, -1)
    weights = _weights(weights, n)
    predicted = model.predict(X).reshape(Y.shape)
    # The mean must be exact for a constant column, or its scatter would be rounding and R squared hugely negative.
    origin = Y[weights.argmax()]
    mean = origin + np.average(Y - origin, 0, weights)
    total = weights @ (Y - mean) ** 2
    targets = Moments(np.array([weights.sum()]), mean[None], total[None, None])
    return [_SumsOfSquares(targets, weights @ (Y - predicted) ** 2)]
