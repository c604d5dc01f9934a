"""``score`` as a sum over chunks, so that on Dask not even the predictions are gathered."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.input.categories import factorize
from fastml._base.input.columns import VECTORS, take_columns
from fastml._base.input.features import to_dense
from fastml._base.input.lazy import is_dask, refuse_lazy_frames
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.input.targets import class_labels, encode_labels, real_targets, sample_weights, shape_of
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
        correct, weight = summed(partial(_correct_weight, self), X, y, sample_weight)
        return float(correct / weight)


def _correct_weight(model: Classifier, X: Data, y: Data, weights: Data) -> tuple[float, float]:
    """The weight of the rows that are predicted right, and that of all rows."""
    right = _are_right(model.predict(X), y)
    weights = sample_weights(weights, len(right))
    if weights is None:
        return int(np.count_nonzero(right)), len(right)
    return float((weights * right).sum()), float(weights.sum())


def _are_right(predicted: Array, y: Data) -> Array:
    n = len(predicted)
    shape = shape_of(y)
    if shape[1:] in ((), (1,)):
        if predicted.size != n:
            raise ValueError(f"y has one column, but the model predicts {predicted.shape[1]}.")
        return _same_labels(predicted.ravel(), np.ravel(y) if len(shape) == 2 else y)
    table = to_dense(check_sparse_indices(y)) if sparse.issparse(y) else np.asarray(y)
    if table.shape != predicted.shape:
        raise ValueError(f"y has shape {table.shape}, but the predictions have shape {predicted.shape}.")
    return np.asarray(np.all([_same_labels(*pair) for pair in zip(predicted.T, table.T, strict=True)], axis=0))


def _same_labels(predicted: Array, y: Data) -> Array:
    """Strings are compared by their codes."""
    dtype = getattr(y, "dtype", None)
    if predicted.dtype.kind in "iub" and isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return np.asarray(predicted == class_labels(y, len(predicted)))
    labels, codes = encode_labels(y, len(predicted))
    guesses, _, guess_codes = factorize(predicted)
    if (labels.dtype.kind in "OUS") != (guesses.dtype.kind in "OUS"):
        raise ValueError(
            f"Mix of label input types (string and number): y has labels like {labels.item(0)!r}, but the model's "
            f"are like {guesses.item(0)!r}."
        )
    known = {label: code for code, label in enumerate(labels.tolist())}
    return np.asarray(np.array([known.get(guess, -1) for guess in guesses.tolist()]).take(guess_codes) == codes)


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
        chunks = summed(partial(_sums_of_squares, self), X, y, sample_weight)
        if sum(chunk.rows for chunk in chunks) < 2:
            warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning, stacklevel=2)
            return np.nan
        total = reduce(Moments.merged, (chunk.targets for chunk in chunks)).scatter[0, 0]
        residual = np.sum([chunk.residual for chunk in chunks], axis=0)
        # A constant target scores 1 if it is predicted exactly, and otherwise 0.
        unexplained = np.divide(residual, total, out=np.sign(residual), where=total > 0)
        return float(1 - unexplained.mean())


class _SumsOfSquares(NamedTuple):
    targets: Moments  # as one group, whose scatter is the total sum of squares
    residual: Array  # for each target
    rows: int


def _sums_of_squares(model: Regressor, X: Data, y: Data, weights: Data) -> list[_SumsOfSquares]:
    """One chunk's, in a list, so that the sum over chunks collects them."""
    predicted = model.predict(X)
    n = len(predicted)
    predicted = predicted.reshape(n, -1)
    Y = real_targets(y, n, several=True).reshape(n, -1)
    if Y.shape != predicted.shape:
        raise ValueError(f"y has {Y.shape[1]} columns, but the model predicts {predicted.shape[1]}.")
    weights = sample_weights(weights, n)
    # The mean must be exact for a constant column, or its scatter would be rounding and R squared hugely negative.
    origin = Y[0 if weights is None else weights.argmax()]
    gaps = Y - origin
    shift = np.average(gaps, 0, weights)
    gaps -= shift
    mass = np.array([n if weights is None else weights.sum()], float)
    targets = Moments(mass, (origin + shift)[None], _column_squares(gaps, weights)[None, None])
    return [_SumsOfSquares(targets, _column_squares(np.subtract(Y, predicted, out=gaps), weights), n)]


def _column_squares(values: Array, weights: Array | None) -> Array:
    return np.asarray(np.einsum("ij,ij->j", values, values if weights is None else values * weights[:, None]))
