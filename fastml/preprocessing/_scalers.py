"""Scaling by the standard deviation or by the range."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import preprocessing

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise
from fastml._base.chunks.sweep import Chunk, needs_blocks
from fastml._base.estimator import fitting
from fastml._base.input.columns import features_of
from fastml._base.input.features import as_matrix, as_unsorted, to_dense
from fastml._base.input.lazy import is_dask
from fastml._base.input.names import record_names
from fastml._base.input.targets import sample_weights
from fastml._base.maps.column_map import ColumnMap
from fastml._base.maps.passes import Description, apply_map, describe, describe_sparse, refuse_stored_infinity
from fastml._base.maps.steps import MapStep, contents
from fastml._base.maps.table import Numbers, Table, is_sparse, is_table, table_of
from fastml._base.models.callbacks import TakesCallbacks
from fastml._base.stats.moments import LEAST_SQUARE
from fastml._typing import Array, Data
from fastml.preprocessing._normalizer import ROUNDING


def _as_numbers(X: Data, table: Table | None = None) -> tuple[Table, Numbers]:
    """X where it lies if it is a table of numbers, and otherwise converted or refused."""
    table = table or table_of(X)
    if table is not None and (numbers := table.numbers(np.arange(X.shape[1]))) is not None:
        return table, numbers
    matrix = to_dense(as_matrix(X, finite=False))
    return Table(matrix), matrix


def _mapped(plan: ColumnMap, X: Data) -> Array:
    out: Array | None = apply_map(plan, Table(X))
    return apply_map(plan, _as_numbers(X)[0]) if out is None else out


def _describe_chunk(chunk: Chunk) -> tuple[int, Description]:
    return chunk.X.shape[0], describe(*_as_numbers(chunk.X), chunk.weights)


def _merge_chunks(a: tuple[int, Description], b: tuple[int, Description]) -> tuple[int, Description]:
    return a[0] + b[0], a[1].merged(b[1])


class Scaler(MapStep):
    def _update(self, X: Data, sample_weight: Data, table: Table | None = None) -> Self:
        """Add these rows to the fitted attributes, or make those if there are none."""
        raise NotImplementedError

    def _fit_table(self, X: Data, table: Table | None) -> None:
        self._check_parameters()
        self._forget()
        self._update(X, None, table)

    def _measure(self, X: Data, sample_weight: Data, table: Table | None) -> tuple[int, Description]:
        """The number of rows and their description. The first call records the columns, and later ones check them."""
        fresh = not hasattr(self, "n_samples_seen_")
        if is_dask(X) or needs_blocks(X):
            rows = read_rows(self, X, sample_weight=sample_weight, fresh=fresh)
            return rows.sweep(_describe_chunk, merge=_merge_chunks)
        if not fresh:
            X = features_of(self, X)
        if is_sparse(X) and sparse.issparse(matrix := as_unsorted(X)):
            self._note_columns(X, fresh)
            return matrix.shape[0], describe_sparse(matrix, sample_weights(sample_weight, matrix.shape[0]))
        table, numbers = _as_numbers(X, table)
        self._note_columns(X if is_table(X) else table.X, fresh)
        return table.n, describe(table, numbers, sample_weights(sample_weight, table.n))

    def _note_columns(self, X: Data, fresh: bool) -> None:
        if fresh:
            record_names(self, X)
        else:
            self._check_columns(X)

    def _scaled(self, X: Data) -> Array:
        self._require_fitted()
        if not is_table(X):
            X = as_matrix(X, finite=False)
        self._check_columns(X)
        return _mapped(ColumnMap.of_numbers(X.shape[1], *self._coefficients()), X)

    def _unscaled(self, X: Data) -> Array:
        self._require_fitted()
        X = as_matrix(X, finite=False)
        center, scale, shift = self._coefficients()
        self._require_width(X)
        return _mapped(ColumnMap.of_numbers(X.shape[1], shift, 1 / scale, center), X)

    def _require_width(self, X: Data) -> None:
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_}."
            )

    def _coefficients(self) -> tuple[Any, Any, Any]:
        """A value x becomes (x - centre) * scale + shift."""
        raise NotImplementedError


class StandardScaler(Scaler, TakesCallbacks, preprocessing.StandardScaler):
    """Subtract each column's mean and divide by its standard deviation. NaN is left out of both, and stays NaN.

    Parameters
    ----------
    copy : bool, default=True
        It has no effect: X is never changed.
    with_mean : bool, default=True
        It must be False for sparse X, which stays sparse.
    with_std : bool, default=True

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_features,) or None
        A column that is constant, to within float64's rounding, has a scale of 1.
    n_samples_seen_ : int, float or ndarray of shape (n_features,)
        The weight of the values that were not NaN; one number if it is the same for all columns. Without weights or
        ``with_std``, it is an integer.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.preprocessing import StandardScaler
    >>> StandardScaler().fit_transform([[1e15], [1e15 + 4]]).ravel()
    array([-1.,  1.])
    """

    _rules: ClassVar = {"copy": rules.FLAG, "with_mean": rules.FLAG, "with_std": rules.FLAG}
    mean_: Any
    var_: Any
    scale_: Any
    n_samples_seen_: Any

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Measure the columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._forget()
        return self._watched_update(X, y, sample_weight)

    @fitting
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add rows to those that were measured.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._watched_update(X, y, sample_weight)

    def _watched_update(self, X: Data, y: Data, sample_weight: Data) -> Self:
        if not self._has_callbacks:
            return self._update(X, sample_weight)
        self._as_task(lambda _: self._update(X, sample_weight), 0, X, y, sample_weight=sample_weight)
        return self

    def _update(self, X: Data, sample_weight: Data, table: Table | None = None) -> Self:
        if is_sparse(X):
            self._refuse_centering()
        found = self._measure(X, sample_weight, table)[1]
        if self.with_std:
            _require_squares(found)
        if hasattr(self, "n_samples_seen_"):
            found = self._so_far(found).merged(found)
        seen = found.weight
        is_whole = sample_weight is None and (seen == seen.round()).all()  # earlier rows may have had weights
        if is_whole and not self.with_std:  # where scikit-learn gives integers
            seen = seen.astype(np.int64)
        self.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
        self.mean_ = found.mean if self.with_mean or self.with_std else None
        self.var_ = self.scale_ = None
        if self.with_std:
            self.var_ = found.variance
            deviation = np.sqrt(found.variance)
            self.scale_ = np.where(deviation <= ROUNDING * abs(found.mean), 1.0, deviation)
        return self

    def _refuse_centering(self) -> None:
        if self.with_mean:
            raise ValueError("Cannot center sparse matrices, which it would fill in. Pass with_mean=False.")

    def _scaled_entries(self, X: Data, *, inverse: bool) -> Data:
        """A sparse X as CSR, with each row's entries in the order that they had."""
        self._require_fitted()
        self._refuse_centering()
        matrix = as_unsorted(X)
        if not sparse.issparse(matrix):  # a frame whose sparse columns leave out something other than zeros
            return self._unscaled(X) if inverse else self._scaled(X)
        if not inverse:
            self._check_columns(X)
        self._require_width(matrix)
        refuse_stored_infinity(matrix)
        factors = np.full(matrix.shape[1], self.scale_ if self.with_std else 1, float)
        values = kernels.csr.scaled_entries(matrix.data, matrix.indices, factors if inverse else 1 / factors)
        container = sparse.csr_array if isinstance(X, sparse.sparray) else sparse.csr_matrix
        return container((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)

    def _so_far(self, like: Description) -> Description:
        if (self.with_std and self.var_ is None) or (self.with_mean and self.mean_ is None):
            raise ValueError("with_mean or with_std was turned on after the first rows. Call fit to start again.")
        kept = (0 if value is None else value for value in (self.n_samples_seen_, self.mean_, self.var_))
        weight, mean, variance = (np.broadcast_to(value, like.mean.shape).astype(float) for value in kept)
        return like._replace(weight=weight, mean=mean, variance=variance)

    def _coefficients(self) -> tuple[Any, Any, Any]:
        center = np.asarray(self.mean_) + 0.0 if self.with_mean else 0
        return center, 1 / np.asarray(self.scale_) if self.with_std else 1, 0

    def _settings(self) -> Any:
        return self.n_features_in_, self.with_mean, self.with_std, contents(self.mean_), contents(self.scale_)

    def _column_map(self) -> ColumnMap:
        return ColumnMap.of_numbers(self.n_features_in_, *self._coefficients())

    @rowwise
    def transform(self, X: Data, copy: bool | None = None) -> Data:
        """Standardise the rows; lazily, for a Dask collection.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        copy : ignored

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features)
        """
        return self._scaled_entries(X, inverse=False) if is_sparse(X) else self._scaled(X)

    @rowwise
    def inverse_transform(self, X: Data, copy: bool | None = None) -> Data:
        """Give standardised rows their units back.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        copy : ignored

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features)
        """
        return self._scaled_entries(X, inverse=True) if is_sparse(X) else self._unscaled(X)


def _require_squares(found: Description) -> None:
    lost = (found.low < found.high) & ~((found.variance > LEAST_SQUARE) & (found.variance < np.inf))
    if lost.any():
        column = lost.argmax()
        small = found.variance[column] <= LEAST_SQUARE
        size, fault, way = ("small", "underflow", "up") if small else ("large", "overflow", "down")
        raise rules.UnsupportedError(
            f"The data's values are too {size}: the squares of column {column} {fault} float64. Scale them {way}."
        )


class MinMaxScaler(Scaler, preprocessing.MinMaxScaler):
    """Map each column's least and greatest values to the ends of a range. NaN is left out, and stays NaN.

    Parameters
    ----------
    feature_range : tuple of (float, float), default=(0, 1)
    copy : bool, default=True
        It has no effect: X is never changed.
    clip : bool, default=False
        Keep values beyond those of the fit within the range.

    Attributes
    ----------
    scale_, min_ : ndarray of shape (n_features,)
        A value x becomes ``x * scale_ + min_``.
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.preprocessing import MinMaxScaler
    >>> MinMaxScaler().fit_transform([[2], [3], [6]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    _rules: ClassVar = {"copy": rules.FLAG, "clip": rules.FLAG}
    # scikit-learn's takes no weights, so a router that has some for another step must not ask about them.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}
    data_min_: Array
    data_max_: Array
    n_samples_seen_: int

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the ends of the columns.

        Parameters
        ----------
        X : {array-like, Dask collection} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Rows of zero weight are left out.

        Returns
        -------
        self
        """
        self._forget()
        return self._update(X, sample_weight)

    @fitting
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add rows to those that were measured.

        Parameters
        ----------
        X : {array-like, Dask collection} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Rows of zero weight are left out.

        Returns
        -------
        self
        """
        return self._update(X, sample_weight)

    def _update(self, X: Data, sample_weight: Data, table: Table | None = None) -> Self:
        ends = self.feature_range
        if not (isinstance(ends, tuple | list) and len(ends) == 2 and ends[0] < ends[1]):
            raise ValueError(f"feature_range must be a minimum that is smaller than a maximum; got {ends!r}.")
        _refuse_sparse(X)
        n, (_, _, _, low, high) = self._measure(X, sample_weight, table)
        if hasattr(self, "n_samples_seen_"):
            n += self.n_samples_seen_
            low = np.fmin(self.data_min_, low)
            high = np.fmax(self.data_max_, high)
        self.n_samples_seen_ = n
        self.data_min_, self.data_max_ = low, high
        self.data_range_ = high - low
        self.scale_ = (ends[1] - ends[0]) / np.where(self.data_range_ <= ROUNDING * abs(low), 1, self.data_range_)
        self.min_ = ends[0] - low * self.scale_
        return self

    def _coefficients(self) -> tuple[Any, Any, Any]:
        """Subtracting the least value first keeps the digits, wherever ``min_`` is still what the fit made it."""
        start = self.feature_range[0]
        scale = np.asarray(self.scale_)
        as_fitted = self.min_ == start - self.data_min_ * scale
        return np.where(as_fitted, self.data_min_, 0), scale, np.where(as_fitted, start, self.min_)

    def _settings(self) -> Any:
        return self.clip, contents(self.min_), contents(self.scale_)

    def _column_map(self) -> ColumnMap | None:
        return None if self.clip else ColumnMap.of_numbers(self.n_features_in_, *self._coefficients())

    @rowwise
    def transform(self, X: Data) -> Array:
        """Scale the rows; lazily, for a Dask collection.

        Parameters
        ----------
        X : {array-like, Dask collection} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        _refuse_sparse(X)
        out = self._scaled(X)
        return out.clip(*self.feature_range, out=out) if self.clip else out

    @rowwise
    def inverse_transform(self, X: Data) -> Array:
        """Give scaled rows their units back.

        Parameters
        ----------
        X : {array-like, Dask collection} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        _refuse_sparse(X)
        return self._unscaled(X)


def _refuse_sparse(X: Data) -> None:
    if is_sparse(X):
        raise TypeError("MinMaxScaler does not support sparse input, which it would fill in. Use MaxAbsScaler.")
