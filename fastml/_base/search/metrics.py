"""The common scores, with the targets checked once for all candidates.

Each gives None for anything unusual, which is left to scikit-learn's metric with its warnings and errors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._base.caching import cached_property
from fastml._typing import Array, Data

ROUNDING = 1e-6  # a spread of less than this share of the targets' size may be that of a constant's rounded mean

Answer = Callable[[str], Any]  # a model's answer for the scored rows, by the method's name


def _sums(values: Array) -> Any:
    """Over the rows. Truth values are counted, which is several times as fast."""
    if values.dtype != bool:
        return values.sum(axis=0, dtype=float)
    return np.count_nonzero(values) if values.ndim == 1 else values.sum(axis=0, dtype=np.int32)


def mean_of(values: Array, weights: Array | None) -> Any:
    """Over the rows. Here and below, the arrays are vectors, or have a column for each model with its own weights."""
    if weights is None:
        return _sums(values) / len(values)
    are_counts = values.dtype == weights.dtype == bool
    return (_sums(values & weights) if are_counts else np.einsum("i...,i...->...", values, weights)) / _sums(weights)


def mean_square_of(values: Array, weights: Array | None) -> Any:
    if weights is None:
        return mean_of(np.square(values), None)
    return np.einsum("i...,i...,i...->...", weights, values, values) / _sums(weights)


def variance_of(y: Array, weights: Array | None) -> Any:
    """y is a vector. It is measured from one of its own values, so that a constant leaves exactly 0."""
    gaps = np.subtract.outer(y, y[0 if weights is None else weights.argmax(axis=0)])
    gaps -= mean_of(gaps, weights)
    return mean_square_of(gaps, weights)


def r_squared(squared_error: Any, variance: Any) -> Array:
    """A constant target scores 1 if it is met exactly, and otherwise 0."""
    is_constant = variance == 0
    return np.asarray(1 - np.where(is_constant, np.sign(squared_error), squared_error / (variance + is_constant)))


class Truth:
    """The targets and the weights of the rows that are scored."""

    def __init__(self, y: Data, weights: Data = None) -> None:
        self.y = np.asarray(y)
        self.weights = None if weights is None else np.asarray(weights)
        self.is_usual = self.y.ndim == 1 and len(self.y) > 1 and self._has_usual_weights()

    def _has_usual_weights(self) -> bool:
        weights = self.weights
        if weights is None:
            return True
        if weights.shape != self.y.shape or weights.dtype.kind not in "biuf":
            return False
        self.weights = weights = weights.astype(float, copy=False)
        return bool(weights.min() >= 0 and 0 < weights.sum() < np.inf)

    @cached_property
    def numbers(self) -> Array | None:
        is_real = self.is_usual and self.y.dtype.kind in "iuf" and np.isfinite(self.y).all()
        return self.y.astype(float, copy=False) if is_real else None

    @cached_property
    def variance(self) -> float:
        assert self.numbers is not None
        return float(variance_of(self.numbers, self.weights))

    @cached_property
    def label_kind(self) -> type | None:
        return _label_kind(self.y) if self.is_usual else None

    @cached_property
    def encoded(self) -> tuple[Array, Array]:
        """The classes, and each row's place among them."""
        classes = np.unique(self.y)
        return classes, classes.searchsorted(self.y)

    @cached_property
    def rows_by_class(self) -> list[Array]:
        classes, codes = self.encoded
        return [np.flatnonzero(codes == code) for code in range(len(classes))]

    def has_classes_of(self, model: Any) -> bool:
        classes = getattr(model, "classes_", None)
        is_known = self.label_kind is not None and isinstance(classes, np.ndarray) and classes.size > 1
        return is_known and np.asarray(classes).tolist() == self.encoded[0].tolist()

    def mean(self, values: Array) -> float:
        return float(mean_of(values, self.weights))


def _label_kind(labels: Array) -> type | None:
    """``int`` or ``str``; None if they are not plainly labels."""
    kind = labels.dtype.kind
    if kind in "biu" or (kind == "f" and np.isfinite(labels).all() and (labels == np.trunc(labels)).all()):
        return int
    return str if kind == "U" or (kind == "O" and set(map(type, labels.tolist())) <= {str, np.str_}) else None


def _is_array(answer: Any, shape: tuple[int, ...], kinds: str) -> bool:
    return type(answer) is np.ndarray and answer.shape == shape and answer.dtype.kind in kinds


def accuracy(model: Any, answer: Answer, truth: Truth) -> float | None:
    predicted = answer("predict")
    if not truth.label_kind or not _is_array(predicted, truth.y.shape, "biufUO"):
        return None
    if _label_kind(predicted) is not truth.label_kind:
        return None
    return truth.mean(predicted == truth.y)


def _mean_error(size: np.ufunc, answer: Answer, truth: Truth) -> float | None:
    predicted = answer("predict")
    if truth.numbers is None or not _is_array(predicted, truth.y.shape, "iuf"):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        residuals = truth.numbers - predicted
        error = truth.mean(size(residuals, out=residuals))
    return error if error < np.inf else None


def neg_mean_absolute_error(model: Any, answer: Answer, truth: Truth) -> float | None:
    error = _mean_error(np.absolute, answer, truth)
    return None if error is None else -error


def neg_mean_squared_error(model: Any, answer: Answer, truth: Truth) -> float | None:
    error = _mean_error(np.square, answer, truth)
    return None if error is None else -error


def neg_root_mean_squared_error(model: Any, answer: Answer, truth: Truth) -> float | None:
    error = _mean_error(np.square, answer, truth)
    return None if error is None else -(error**0.5)


def r2(model: Any, answer: Answer, truth: Truth) -> float | None:
    error = _mean_error(np.square, answer, truth)
    if error is None:
        return None
    is_constant = truth.variance <= (ROUNDING * float(truth.y[0])) ** 2
    return None if is_constant else float(r_squared(error, truth.variance))


def neg_log_loss(model: Any, answer: Answer, truth: Truth) -> float | None:
    if not (truth.has_classes_of(model) and hasattr(model, "predict_proba")):
        return None
    classes, codes = truth.encoded
    probabilities = answer("predict_proba")
    if not _is_array(probabilities, (len(codes), len(classes)), "f"):
        return None
    if not (probabilities.min() >= 0 and probabilities.max() <= 1):
        return None
    epsilon = np.finfo(probabilities.dtype).eps
    if len(classes) == 2:
        chosen = np.where(codes, probabilities[:, 1], 1 - probabilities[:, 1])
    elif np.abs(np.einsum("ij->i", probabilities) - 1).max() <= np.sqrt(epsilon):
        chosen = probabilities[np.arange(len(codes)), codes]
    else:
        return None
    return truth.mean(np.log(chosen.clip(epsilon, 1 - epsilon)))


def roc_auc(model: Any, answer: Answer, truth: Truth) -> float | None:
    """The Mann-Whitney statistic: the share of pairs of a positive and a negative in order, with ties as halves."""
    if not truth.has_classes_of(model) or len(model.classes_) != 2:
        return None
    n = len(truth.y)
    if hasattr(model, "decision_function"):
        scores = answer("decision_function")
    elif hasattr(model, "predict_proba") and _is_array(probabilities := answer("predict_proba"), (n, 2), "f"):
        scores = probabilities[:, 1]
    else:
        return None
    if not (_is_array(scores, (n,), "f") and np.isfinite(scores).all()):
        return None
    negative_rows, positive_rows = truth.rows_by_class
    negatives, positives = scores.take(negative_rows), scores.take(positive_rows)
    if truth.weights is None:
        negatives.sort()
        positives.sort()
        below = negatives.searchsorted(positives, "left")
        is_tied = negatives.take(below, mode="clip") == positives
        ties = negatives.searchsorted(positives[is_tied], "right") - below[is_tied]
        return float((below.sum() + ties.sum() / 2) / (len(negatives) * len(positives)))
    order = negatives.argsort()
    mass_below = np.append(0, truth.weights[negative_rows[order]].cumsum())
    beaten = sum(mass_below[negatives[order].searchsorted(positives, side)] for side in ("left", "right")) / 2
    weights = truth.weights[positive_rows]
    pairs = mass_below[-1] * weights.sum()
    return float((weights * beaten).sum() / pairs) if pairs > 0 else None


Metric = Callable[[Any, Answer, Truth], float | None]
METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (
        accuracy,
        neg_log_loss,
        neg_mean_absolute_error,
        neg_mean_squared_error,
        neg_root_mean_squared_error,
        r2,
        roc_auc,
    )
}
