"""``score`` as a sum over chunks, so that on Dask not even the predictions are gathered."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from fastml._base.input.columns import VECTORS, take_columns
from fastml._base.input.lazy import is_dask, refuse_lazy_frames
from fastml._base.input.targets import real_targets, sample_weights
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
        right, weight = summed(partial(_right, self), X, y, sample_weight)
        return float(right / weight)


def _right(model: Classifier, X: Data, y: Data, weights: Data) -> tuple[float, float]:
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
        chunks = summed(partial(_squares, self), X, y, sample_weight)
        weights, means, spreads, misses = map(np.array, zip(*chunks, strict=True))
        spread = spreads.sum(axis=0) + weights @ (means - _mean(means, weights)) ** 2
        missed = misses.sum(axis=0)
        return float(1 - np.divide(missed, spread, out=np.sign(missed), where=spread > 0).mean())


def _mean(Y: Array, weights: Array) -> Array:
    """Exact for a constant column, whose spread would otherwise be rounding, and R squared a huge negative number."""
    origin = Y[weights.argmax()]
    return np.asarray(origin + np.average(Y - origin, 0, weights))


def _squares(model: Regressor, X: Data, y: Data, weights: Data) -> list[tuple[float, Array, Array, Array]]:
    """The weight; and for each target its mean, and its squares about that and about the predictions."""
    n = X.shape[0]
    Y, weights = real_targets(y, n, several=True).reshape(n, -1), _weights(weights, n)
    predicted, mean = model.predict(X).reshape(Y.shape), _mean(Y, weights)
    return [(weights.sum(), mean, weights @ (Y - mean) ** 2, weights @ (Y - predicted) ** 2)]
