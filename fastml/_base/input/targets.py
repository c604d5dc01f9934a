"""Targets, labels and weights as users hold them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fastml._base.input.categories import factorize, in_order
from fastml._base.input.dates import refuse_dates
from fastml._base.input.features import require_finite
from fastml._base.input.frames import is_instance
from fastml._base.input.lazy import refuse_lazy_frames
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.rules import UnsupportedError
from fastml._typing import Array, Data

FEW_LABELS = 2**9  # integers, up to which NumPy encodes them sooner than a hash table is set up
SUM_TOLERANCE = 1e-5  # of given probabilities, which may have been rounded to float32


def _one_per_row(values: Data, n: int, name: str) -> Array:
    if values is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_lazy_frames(**{name: values})
    if np.ma.is_masked(values):
        raise UnsupportedError(f"Input {name} has masked values. Fill them in or drop their rows.")
    array = np.asarray(check_sparse_indices(values).toarray() if sparse.issparse(values) else values)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} must have one entry or one row for each row of X; got shape {array.shape}.")
    if len(array) != n:
        raise ValueError(f"Found inconsistent numbers of samples: X has {n} rows but {name} has {len(array)}.")
    return array


def _as_floats(values: Data, n: int, name: str) -> Array:
    array = _one_per_row(values, n, name)
    refuse_dates(values if hasattr(values, "dtype") else array, name)
    if array.dtype.kind not in "fiub":
        source = values if hasattr(values, "iloc") else array  # pandas knows how its missing values become NaN
        array = check_array(source, ensure_2d=False, dtype=float, ensure_all_finite=False, input_name=name)
    array = np.require(array, float, ["C", "A"])
    require_finite(array, name)
    return array


def real_targets(y: Data, n: int, *, several: bool) -> Array:
    """float64 of shape (n,), or (n, t) where ``several`` allows it."""
    targets = _as_floats(y, n, "y")
    return targets if several or targets.ndim == 1 else np.asarray(column_or_1d(targets, warn=True))


def _are_strings(values: Array) -> bool:
    return values.dtype == object and all(isinstance(value, str) for value in values)


def class_labels(y: Data, n: int, *, several: bool = False) -> Array:
    """Labels in their own dtype, of shape (n,); or where ``several`` allows it, (n, t) zeros and ones."""
    labels = _one_per_row(y, n, "y")
    if several and labels.ndim == 2 and labels.shape[1] > 1:
        labels = _as_floats(y, n, "y")
        if not ((labels == 0) | (labels == 1)).all():
            raise ValueError("A y with several columns must hold only 0 and 1: one column for each label.")
        return labels
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy would spell a missing label as "nan"
        given = np.array(y, object)
        labels = labels if all(isinstance(label, str) for label in given.flat) else given
    if labels.dtype.kind == "T":  # NumPy's strings of any length, which may be missing and which scikit-learn refuses
        labels = labels.astype(object)
    if labels.ndim == 2:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "f":
        require_finite(np.require(labels, float, ["C", "A"]), "y")
    elif labels.dtype.kind == "O" and not _are_strings(labels):
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        labels = np.array(labels.tolist())
        if labels.dtype.kind not in "iubf":
            raise ValueError(f"Unknown label type: y holds {kinds}. It has missing labels, or labels of mixed types.")
        return class_labels(labels, n)
    if labels.dtype.kind not in "iubUSO":
        check_classification_targets(labels)
    return labels


def per_row(values: Data, n: int, name: str) -> Array | None:
    """An optional float64 vector of shape (n,); one number stands for all rows."""
    if values is None:
        return None
    vector = _as_floats(np.full(n, values) if np.isscalar(values) else values, n, name)
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {vector.shape}.")
    return vector


def row_weights(sample_weight: Data, n: int) -> Array | None:
    """float64 of shape (n,), or None for equal weights."""
    weights = per_row(sample_weight, n, "sample_weight")
    if weights is not None and weights.min() < 0:
        raise UnsupportedError(f"Negative values in sample_weight, first at row {(weights < 0).argmax()}.")
    return weights


def require_weight(present: bool) -> None:
    if not present:
        raise ValueError("X must have rows, and sample_weight must contain at least one weight that is not zero.")


def sample_weights(sample_weight: Data, n: int) -> Array | None:
    """``row_weights`` of all the rows that there are."""
    weights = row_weights(sample_weight, n)
    require_weight(weights is None or bool(weights.any()))
    return weights


def class_weights(
    class_weight: Mapping[Any, float] | str | None, classes: Array, codes: Array, weights: Array | None
) -> Array:
    """A factor for each class. "balanced" gives every class that is present the same total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(codes, weights, len(classes))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))
    labels = classes.tolist()
    unknown = [label for label, factor in class_weight.items() if factor and label not in labels]
    if unknown and not all(label in class_weight for label in labels):  # a fold may lack a class; a typo leaves one out
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {labels}.")
    factors = np.array([class_weight.get(label, 1) for label in labels], float)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise UnsupportedError(f"class_weight must hold finite numbers >= 0; got {class_weight!r}.")
    return factors


class Encoded(NamedTuple):
    values: Array  # the distinct ones, in order
    codes: Array  # each row's place among them


def encode(values: Array) -> Encoded:
    """What ``np.unique(values, return_inverse=True)`` gives for a vector, without sorting the rows."""
    distinct, _, codes = in_order(factorize(values))
    return Encoded(distinct.astype(values.dtype, copy=False), codes.astype(np.intp))


def _is_vector(y: Data) -> bool:
    """Whether ``factorize`` can read it where it lies."""
    return (
        (type(y) is np.ndarray and y.ndim == 1)
        or is_instance(y, "pandas", "Series", "Index", "Categorical")
        or is_instance(y, "polars", "Series")
        or is_instance(y, "pyarrow", "Array", "ChunkedArray")
    )


def shape_of(y: Data) -> tuple[int, ...]:
    if _is_vector(y):
        return (len(y),)
    return tuple(y.shape if hasattr(y, "shape") else np.asarray(y).shape)


def has_several_columns(y: Data) -> bool:
    shape = shape_of(y)
    return len(shape) == 2 and shape[1] > 1


def _are_plainly_classes(distinct: Array, n: int) -> bool:
    """Floats that are not whole, or that seldom repeat, may be a regression's targets."""
    if distinct.dtype.kind == "f":
        return 2 * len(distinct) <= n and bool(
            ((distinct == distinct.round()) & (abs(distinct) < np.float64(2**53))).all()
        )
    return distinct.dtype.kind in "iubUS" or _are_strings(distinct)


def encode_labels(y: Data, n: int) -> Encoded:
    """``encode(class_labels(y, n))``, but sound labels in a vector never become an array of n objects."""
    if type(y) is np.ndarray and y.dtype.kind in "iub" and y.shape == (n,) and 0 < n <= FEW_LABELS:
        distinct = np.unique(y)
        return Encoded(distinct, distinct.searchsorted(y))
    if _is_vector(y) and len(y) == n > 0:
        with suppress(TypeError):  # from labels that cannot be hashed, which class_labels refuses by name
            factors = factorize(y)
            values = factors.values
            if values.dtype.kind == "T":
                values = values.astype(object)
            if not factors.missing.any() and _are_plainly_classes(values, n):
                if is_instance(y, "polars", "Series"):  # whose strings NumPy sees as of a fixed width
                    values = values.astype(np.asarray(y[:1]).dtype.type)
                values, _, codes = in_order(factors._replace(values=values))
                return Encoded(values, codes.astype(np.intp))
    return encode(class_labels(y, n))


class Classes(NamedTuple):
    labels: Array  # those that have any weight
    factors: Array  # their class weights
    codes: Array  # each row's place among the labels; 0 for a row without weight
    weights: Array | None  # the sample weights times the class weights


def weighted_classes(
    y: Data, n: int, weights: Array | None, class_weight: Mapping[Any, float] | str | None, *, lone: bool = False
) -> Classes:
    """``lone`` allows a single class."""
    labels, codes = encode_labels(y, n)
    factors = class_weights(class_weight, labels, codes, weights)
    if class_weight is not None:
        weights = factors[codes] * (1 if weights is None else weights)
    present = np.ones(len(labels), bool) if weights is None else np.bincount(codes, weights) > 0
    if present.sum() < 2 and not lone:
        raise UnsupportedError(
            f"A classifier needs at least two classes of positive weight; got {present.sum()} class."
        )
    if not present.all():
        codes = ((present.cumsum() - 1) * present)[codes]
    return Classes(labels[present], factors[present], codes, weights)


def probabilities(values: Data, shape: tuple[int, ...], name: str) -> Array:
    """Given probabilities, which must add up to 1 along their last axis."""
    array = np.array(values, float, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    if not (array.min() >= 0 and abs(array.sum(axis=-1) - 1).max() <= SUM_TOLERANCE):
        raise UnsupportedError(
            f"{name} must be non-negative and sum to 1{' in each row' * (len(shape) > 1)}; got {array}."
        )
    return array


def check_stream(known: Array | None, classes: Data, class_weight: object) -> None:
    """What ``partial_fit`` needs of its ``classes``, given those that the model already knows."""
    if isinstance(class_weight, str):
        raise ValueError("partial_fit cannot balance classes that it has not all seen. Give class_weight as a dict.")
    if known is None and classes is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    if known is not None and classes is not None and not np.array_equal(np.unique(classes), np.sort(known)):
        raise ValueError(f"classes={classes!r} is not the same as on the first call: {known!r}.")


def stream_codes(labels: Encoded, classes: Array, weights: Array | None) -> Array:
    """Each label's place among classes that are already fixed. A row without weight may have any label."""
    order = classes.argsort()
    places = order[classes.searchsorted(labels.values, sorter=order) % len(order)]
    unknown = classes[places] != labels.values
    if weights is not None and unknown.any():
        unknown &= np.bincount(labels.codes, weights) > 0
    if unknown.any():
        raise UnsupportedError(f"y has labels that are not in classes_: {labels.values[unknown].tolist()}.")
    return np.asarray(places[labels.codes])
