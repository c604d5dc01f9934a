"""X as small integers: ranks for exact trees, and bins for boosting."""

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.input.casting import Frame
from fastml._types.growth import Ranks
from fastml._typing import Array, Matrix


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
