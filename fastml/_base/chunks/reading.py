"""Where an estimator's input lives, and what follows from that."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from fastml._base.chunks.sweep import Chunk, InMemory, Mapped, Rows, needs_blocks
from fastml._base.estimator import Estimator
from fastml._base.input.columns import features_of, has_names, with_columns
from fastml._base.input.features import fit_features, known_features, packed
from fastml._base.input.frames import is_frame
from fastml._base.input.lazy import is_dask, refuse_lazy_frames, refuse_lazy_polars, unlabelled
from fastml._base.input.targets import (
    encode_labels,
    per_row,
    real_targets,
    sample_weights,
    stream_codes,
    weighted_classes,
)
from fastml._typing import Array, Data

Method = TypeVar("Method", bound=Callable[..., Any])


def read_rows(
    estimator: Estimator,
    X: Data,
    y: Data = None,
    sample_weight: Data = None,
    offset: Data = None,
    *,
    fresh: bool = True,
    unchunked: str = "",
    in_place: bool = False,
) -> Rows:
    """The rows for a fit: a ``fresh`` one, or one that goes on. ``unchunked`` names a setting that needs them all.

    A fit of few passes asks for them ``in_place``. Wide rows are packed even so, since their routes go by columns.
    """
    refuse_lazy_polars(X)
    X, y, sample_weight, offset = map(unlabelled, (X, y, sample_weight, offset))
    X = X if fresh else features_of(estimator, X)
    check = partial(fit_features if fresh else known_features, estimator, finite=False)
    if is_dask(X):
        if unchunked:
            raise ValueError(f"{unchunked} cannot be used with a Dask collection. Leave it out, or pass X.compute().")
        from fastml._base.chunks.dask_rows import DaskRows, probe_of

        check(probe_of(X))
        return DaskRows(X, y, sample_weight, offset)
    refuse_lazy_frames(y=y, sample_weight=sample_weight, offset=offset)
    if needs_blocks(X) and not unchunked:
        check(X[:1])
        return Mapped(X, y, sample_weight, offset)
    X = check(X, in_place=in_place)
    X = X if X.shape[0] > X.shape[1] else packed(X)
    return InMemory(Chunk(X, y, sample_weights(sample_weight, X.shape[0]), per_row(offset, X.shape[0], "offset")))


def with_targets(chunk: Chunk, several: bool) -> Chunk:
    return chunk._replace(y=real_targets(chunk.y, chunk.X.shape[0], several=several))


def with_codes(chunk: Chunk, classes: Array, factors: Array | None = None, known: Array | None = None) -> Chunk:
    """y as places among the classes. The ``known`` classes have these factors on their weights."""
    labels = encode_labels(chunk.y, chunk.X.shape[0])
    weights = chunk.weights
    if factors is not None and known is not None:
        weights = factors[stream_codes(labels, known, weights)] * (1 if weights is None else weights)
    return chunk._replace(y=stream_codes(labels, classes, weights).astype(np.int32), weights=weights)


def _class_totals(chunk: Chunk) -> tuple[Array, Array]:
    labels, codes = encode_labels(chunk.y, chunk.X.shape[0])
    return labels, np.bincount(codes, chunk.weights).astype(float)


def _merge_totals(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    labels, codes = np.unique(np.concatenate([a[0], b[0]]), return_inverse=True)
    return labels, np.bincount(codes, np.concatenate([a[1], b[1]]))


def labelled(
    rows: Rows, class_weight: Mapping[Any, float] | str | None = None, *, lone: bool = False
) -> tuple[Array, Rows]:
    """The classes that have any weight; and the rows with y as int32 codes, and with the class weights applied."""
    if rows.whole is not None:
        X, y, weights, _, _ = rows.whole
        classes, _, codes, weights = weighted_classes(y, X.shape[0], weights, class_weight, lone=lone)
        return classes, InMemory(rows.whole._replace(y=codes.astype(np.int32), weights=weights))
    labels, totals = rows.sweep(_class_totals, merge=_merge_totals, features=False)
    classes, _, _, weighted = weighted_classes(labels, len(labels), totals, class_weight, lone=lone)
    factors = None if class_weight is None else np.asarray(weighted) / np.where(totals > 0, totals, np.inf)
    return classes, rows.map(with_codes, classes, factors, labels)


def rowwise(method: Method) -> Method:
    """For a method that answers each row by itself: on Dask it gives a lazy array, and a memory map goes in blocks.

    Any further argument is a flag, or a vector with an entry for each row, or the name of the column that holds one.
    """

    @wraps(method)
    def answer(self: Estimator, X: Data, *args: Data, **kwargs: Data) -> Any:
        if type(X) is np.ndarray and not args and not kwargs:
            return method(self, X)
        refuse_lazy_polars(X)
        if has_names(args, kwargs):
            call = with_columns(method, self, X, *args, **kwargs)[0]
            X = call.args[1]
            args = call.args[2:]
            kwargs = call.kwargs
        X = features_of(self, X)
        if not is_dask(X):
            if args or kwargs:
                refuse_lazy_frames(offset=(*args, *kwargs.values())[0])
            if not needs_blocks(X):
                return method(self, X, *args, **kwargs)
            mapped = Mapped(X, *args, *kwargs.values())
            return _joined([method(self, *mapped.block(number)) for number in range(len(mapped.blocks))])
        from fastml._base.chunks.dask_rows import lazily, probe_of

        X = unlabelled(X)
        # What set_output asked for shows in the public method, which scikit-learn wraps around this one.
        if method.__name__ == "transform" and is_frame(self.transform(probe_of(X))):
            raise TypeError("A data frame would gather all rows. On Dask, use set_output(transform='default').")
        companions = (*args, *kwargs.values())
        samples = (np.zeros(1) if np.ndim(value) else value for value in companions)
        like = method(self, probe_of(X), *samples)
        frozen = copy(self)  # a later fit must not change the answers
        if not isinstance(like, np.ndarray):
            raise TypeError(f"{method.__name__} gives several arrays here, so it cannot give one Dask array.")
        traceable = method.__name__ == "transform" and not companions
        return lazily(partial(_call, frozen, method.__name__), X, companions, like, traceable=traceable)

    return cast(Method, answer)


def _joined(parts: list[Any]) -> Any:
    """The answers for blocks, each an array, or a list or a tuple of arrays."""
    if isinstance(parts[0], list | tuple):
        return type(parts[0])(map(np.concatenate, zip(*parts, strict=True)))
    return np.concatenate(parts)


def _call(model: Estimator, name: str, *args: Data) -> Array:
    return np.asarray(getattr(model, name)(*args))
