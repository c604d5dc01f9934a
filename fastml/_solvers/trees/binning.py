"""X as small integers: ranks for exact trees, and bins for boosting."""

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.input.casting import Frame
from fastml._base.input.frames import read_columns
from fastml._types.growth import Bins, Ranks
from fastml._typing import Array, Matrix

NARROW_BINS = 255  # With one more for missing values, they fit in a byte.
SAMPLED_ROWS = 200_000  # The quantiles come from this many rows, as in scikit-learn: 800 for each bin.


def _end_to_end(parts: list[Array]) -> tuple[Array, Array]:
    starts = np.cumsum([0, *map(len, parts)], dtype=np.intp)
    return np.concatenate([np.empty(0), *parts]), starts


def _rank(X: Frame) -> tuple[Array, Array, Array]:
    levels, starts = _end_to_end(kernels.binning.find_edges(X, None, None, 0))
    sizes = np.diff(starts)
    codes = np.empty(X.shape[::-1], np.min_scalar_type(sizes.max()))
    kernels.binning.encode(X, levels, starts, sizes, codes)
    return codes, levels, starts


def rank_columns(X: Matrix) -> Ranks:
    """Of an array, a ``Frame`` or a sparse matrix, in which NaN is missing."""
    if not sparse.issparse(X):
        return Ranks(X.shape, *_rank(X if isinstance(X, Frame) else Frame(X)))
    X = sparse.csc_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    stored = np.append(X.data, X.dtype.type(0))
    return Ranks(X.shape, *_rank(Frame(stored[:, None])), X.indptr.astype(np.intp), X.indices.astype(np.int32))


def _some_columns(X: Frame, chosen: Array) -> Frame:
    if chosen.all():
        return X
    columns = read_columns(X.source) if isinstance(X.source, np.ndarray) else X.source
    return Frame([columns[j] for j in np.flatnonzero(chosen)])


def _encode(X: Frame, chosen: Array, edges: Array, starts: Array, rows: Array | None, dtype: type) -> Array:
    codes: Array = np.empty((chosen.sum(), len(X)), dtype)
    if len(codes):
        kernels.binning.encode(_some_columns(X, chosen), edges, starts, np.diff(starts) + 1, codes)
    return codes if rows is None else codes.take(rows, axis=1)


def bin_columns(
    X: Frame, n_categories: Array, rows: Array | None, weights: Array | None, max_bins: int, seed: int
) -> Bins:
    """The bins of these rows of X, which have these weights.

    A column with ``n_categories`` of -1 is cut at its quantiles. Any other holds codes, and each gets a bin.
    """
    categorical = n_categories >= 0
    edges = [np.arange(count - 1.0) for count in n_categories]
    if not categorical.all():
        sample, n = rows, len(X if rows is None else rows)
        if n > SAMPLED_ROWS:
            drawn = np.sort(np.random.default_rng(seed).choice(n, SAMPLED_ROWS, replace=False, shuffle=False))
            sample = drawn if rows is None else rows[drawn]
            weights = None if weights is None else weights[drawn]
        sample = None if sample is None else sample.astype(np.intp)
        found = kernels.binning.find_edges(_some_columns(X, ~categorical), sample, weights, max_bins)
        for j, column in zip(np.flatnonzero(~categorical), found, strict=True):
            edges[j] = column
    sizes = np.array([len(column) + 1 for column in edges], np.intp)
    is_wide = sizes > NARROW_BINS
    narrow_edges, wide_edges = (_end_to_end([edges[j] for j in np.flatnonzero(some)]) for some in (~is_wide, is_wide))
    narrow = _encode(X, ~is_wide, *narrow_edges, rows, np.uint8)
    wide = _encode(X, is_wide, *wide_edges, rows, np.uint32)
    return Bins(sizes, categorical.view(np.uint8), narrow, kernels.binning.by_rows(narrow), wide, *narrow_edges)
