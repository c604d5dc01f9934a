"""From features as users hold them to what the kernels take: a C-ordered float array, canonical CSR or a frame."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fastml._backend import kernels
from fastml._base.estimator import Estimator
from fastml._base.input import casting
from fastml._base.input.casting import Frame, as_numbers, float_type, frame_numbers
from fastml._base.input.dates import refuse_dates
from fastml._base.input.frames import is_arrow, is_frame, read_columns, readable_numbers
from fastml._base.input.lazy import is_dask, refuse_dask, refuse_lazy_polars
from fastml._base.input.names import check_names, has_fitted_columns, record_names
from fastml._base.input.sparsity import check_sparse_indices, checked_csr, in_canonical_order
from fastml._base.rules import UnsupportedError
from fastml._typing import Array, Data, Matrix

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
MOST_SPARSE_COLUMNS = 2**31 - 1  # the kernels hold column numbers in 32 bits
BLOCK_VALUES = 2**17  # of a dense block, which then stays in the second-level cache
FEWEST_BLOCK_ROWS = 128  # however wide they are, or what is done once for each column would dominate
SHORTEST_LENGTH = 1e-145  # of a row whose squares do not underflow


def _is_plain(X: Data) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in FLOATS


def _is_plain_csr(X: Data) -> bool:
    if type(X) not in (sparse.csr_array, sparse.csr_matrix):
        return False
    return X.ndim == 2 and 0 not in X.shape and (X.dtype in FLOATS or X.dtype.kind in "biu")


def _float_csr(X: Any) -> Matrix:
    """``checked_csr``, with whole numbers as float64. The matrix's own ``astype`` would sort the rows."""
    X = checked_csr(X)
    if X.dtype not in FLOATS:
        X.data = X.data.astype(float)
    return X


def _canonical(X: Any) -> Matrix:
    if X.shape[1] > MOST_SPARSE_COLUMNS:
        raise UnsupportedError(f"A sparse matrix may have at most {MOST_SPARSE_COLUMNS:,} columns; got {X.shape[1]:,}.")
    return in_canonical_order(_float_csr(X))


def _is_real_array(X: Data) -> bool:
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _numbers(X: Data, name: str) -> Matrix:
    """A 2-D array of real numbers in any order, a frame of them, or canonical CSR."""
    if _is_plain_csr(X):
        return _canonical(X)
    if is_frame(X) and min(X.shape):
        X = frame_numbers(X, name)
        if is_dense(X):
            return X
    refuse_dask(X, name)
    refuse_lazy_polars(X, name)
    if np.ma.is_masked(X):
        raise UnsupportedError(f"Input {name} has masked values. Fill them in or drop their rows.")
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if _is_real_array(X):
        return np.asarray(X)
    refuse_dates(X, name)
    check_sparse_indices(X)
    if isinstance(X, np.ndarray) and not X.dtype.isnative:
        X = X.astype(X.dtype.newbyteorder("="))
    try:
        X = check_array(X, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False, input_name=name)
    except ValueError:
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OSU":
            for at, column in enumerate(read_columns(X)):  # to name the one at fault
                as_numbers(column, at, name)
        raise
    return _canonical(X) if sparse.issparse(X) else X


def _for_kernels(X: Array) -> Array | Frame:
    if X.dtype in FLOATS and X.flags.c_contiguous and X.flags.aligned:
        return X
    X = readable_numbers(X)
    return Frame(X) if X.size > casting.SMALL else np.array(X, float_type([X.dtype]), order="C")


def as_matrix(X: Data, name: str = "X", *, finite: bool = True, in_place: bool = False) -> Matrix:
    """float32 stays float32 and all else becomes float64, without a copy where none is needed.

    With ``in_place``, numbers that would need a copy come as a ``Frame``, for a caller that makes few passes.
    """
    if not (_is_plain(X) and X.flags.c_contiguous and X.flags.aligned):
        X = _numbers(X, name)
        X = _for_kernels(X) if isinstance(X, np.ndarray) else X
        if not (in_place and X.size > casting.SMALL):
            X = packed(X)
    if finite:
        require_finite(X, name)
    return X


def as_unsorted(X: Data) -> Matrix:
    """``as_matrix`` for a pass that checks the values itself, and takes sparse entries in any order and repeated."""
    return _float_csr(X) if _is_plain_csr(X) else as_matrix(X, finite=False)


def packed(X: Matrix) -> Matrix:
    """A frame as a C-ordered array; anything else as it is."""
    return X[:] if isinstance(X, Frame) else X


def is_dense(X: Matrix) -> bool:
    return isinstance(X, np.ndarray | Frame)


def dense_blocks(X: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Arrays of a few rows, so that a dense X is never converted whole; or all of a sparse X."""
    if not is_dense(X):
        yield slice(None), X
        return
    for rows in row_blocks(X.shape[0], X.shape[1], max(BLOCK_VALUES, FEWEST_BLOCK_ROWS * X.shape[1])):
        yield rows, X[rows]


def array_blocks(X: Matrix) -> Iterable[tuple[slice, Matrix]]:
    """For code that takes no frame: its ``dense_blocks``, or any other X whole."""
    return dense_blocks(X) if isinstance(X, Frame) else [(slice(0, None), X)]


def require_finite(X: Matrix, name: str = "X") -> None:
    for rows, block in array_blocks(X):
        _require_finite_rows(block, name, rows.start)


def _require_finite_rows(X: Matrix, name: str, top: int) -> None:
    values = X.ravel() if isinstance(X, np.ndarray) else X.data
    if kernels.columns.all_finite(values) or get_config()["assume_finite"]:
        return
    at = int(np.isfinite(values).argmin())
    if isinstance(X, np.ndarray):
        place = np.unravel_index(at + top * X[:1].size, (top + len(X), *X.shape[1:]))
    else:
        place = (X.indptr.searchsorted(at, "right") - 1, X.indices[at])
    where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
    raise ValueError(
        f"Input {name} contains {'NaN' if np.isnan(values[at]) else 'infinity'}, first at {where}. "
        "Fill in such values or drop their rows."
    )


def fit_features(estimator: Estimator, X: Data, *, finite: bool = True, in_place: bool = False) -> Matrix:
    """Start a fresh fit: forget the last one, and record the number and names of the columns."""
    if is_dask(X):
        raise UnsupportedError(
            f"{type(estimator).__name__} needs all rows at once, so it does not fit a Dask collection. Use "
            f"{estimator._on_dask}, or pass X.compute() or a sample that fits in memory."
        )
    estimator._forget()
    matrix = as_matrix(X, finite=finite, in_place=in_place)
    if not isinstance(X, np.ndarray):
        record_names(estimator, X)
    estimator.n_features_in_ = matrix.shape[1]
    return matrix


def _has_fitted_width(estimator: Estimator, X: Data) -> bool:
    """Whether X, which has no names, needs no other check against the fit."""
    state = vars(estimator)
    return X.shape[1] == state.get("n_features_in_") and "feature_names_in_" not in state


def summed_features(estimator: Estimator, X: Data) -> Matrix:
    """For one pass that sums each row's products and checks them, and so takes sparse entries in any order."""
    if _is_plain_csr(X) and _has_fitted_width(estimator, X):
        return _float_csr(X)
    return known_features(estimator, X, finite=False, in_place=True)


def known_features(estimator: Estimator, X: Data, *, finite: bool = True, in_place: bool = False) -> Matrix:
    """Features for a fitted estimator. An array of the fitted width, or a frame of its names, takes a short path."""
    if (_is_plain(X) or _is_real_array(X) or _is_plain_csr(X)) and _has_fitted_width(estimator, X):
        return as_matrix(X, finite=finite, in_place=in_place)
    if has_fitted_columns(estimator, X):
        return as_matrix(X, finite=finite, in_place=in_place)
    check_is_fitted(estimator)
    refuse_lazy_polars(X)
    if hasattr(X, "columns") and not is_dask(X):  # a frame with the wrong names often has NaN because of them
        check_names(estimator, X)
        return as_matrix(X, finite=finite, in_place=in_place)
    matrix = as_matrix(X, finite=finite, in_place=in_place)
    validate_data(estimator, matrix[:1] if isinstance(matrix, Frame) else matrix, reset=False, skip_check_array=True)
    return matrix


def to_dense(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else np.asarray(X if is_dense(X) else X.toarray())


def to_csr(X: Matrix) -> Matrix:
    """SciPy's own conversion of an array goes through COO, which takes several times as long."""
    if not isinstance(X, np.ndarray):
        return sparse.csr_array(X)
    n, d = X.shape
    entries = np.flatnonzero(X != 0)
    edges = np.arange(n + 1) * d
    starts = entries.searchsorted(edges)
    return sparse.csr_array((X.take(entries), entries - edges[:-1].repeat(np.diff(starts)), starts), X.shape)


def have_direction(X: Matrix) -> Array:
    return np.asarray(X.any(axis=1) if isinstance(X, np.ndarray) else abs(X).sum(axis=1) > 0)


def unit_rows(X: Matrix) -> Matrix:
    """A copy with each row scaled to length 1; a row of zeros stays as it is."""
    with np.errstate(over="ignore"):
        dense = isinstance(X, np.ndarray)
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=float) if dense else X.power(2, dtype=float).sum(axis=1))
    extreme = np.flatnonzero((lengths < SHORTEST_LENGTH) | (lengths == np.inf))
    for row in extreme[have_direction(X[extreme])]:
        lengths[row] = np.hypot.reduce(X[row] if dense else X[[row]].data, initial=0.0, dtype=float)
    lengths[lengths == 0] = 1
    if dense:
        return np.divide(X, lengths[:, None], out=np.empty_like(X), casting="same_kind")
    X = X.copy()
    X.data /= lengths.repeat(np.diff(X.indptr))
    return X


def with_column(X: Matrix, column: Array) -> Matrix:
    column = column[:, None].astype(X.dtype)
    return np.hstack([X, column]) if isinstance(X, np.ndarray) else sparse.hstack([X, sparse.csr_array(column)], "csr")


def take_rows(samples: Data, rows: Array) -> Data:
    """Of samples as the user holds them, which need not be numbers."""
    if not hasattr(samples, "shape"):
        return [samples[row] for row in rows]
    if hasattr(samples, "iloc"):
        return samples.iloc[rows]
    if is_arrow(samples):
        return samples.take(np.arange(len(samples))[rows])
    return (check_sparse_indices(samples).tocsr() if sparse.issparse(samples) else samples)[rows]


def row_blocks(n: int, width: int, values: int = 2**20) -> list[slice]:
    """Slices of ``n`` rows, so that a temporary ``width`` columns wide holds about ``values`` values."""
    step = max(1, values // max(1, width))
    return [slice(start, start + step) for start in range(0, n, step)]


def same_storage(X: Matrix, Y: Matrix, dtype: Any) -> tuple[Matrix, Matrix]:
    """Both in ``dtype``, and both dense or both sparse. The one with fewer rows changes its storage."""
    if isinstance(X, np.ndarray) != isinstance(Y, np.ndarray):
        convert = to_dense if isinstance(X if X.shape[0] >= Y.shape[0] else Y, np.ndarray) else to_csr
        X, Y = convert(X), convert(Y)
    return X.astype(dtype, copy=False), Y.astype(dtype, copy=False)
