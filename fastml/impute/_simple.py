"""One value for all the gaps of a column."""

from copy import deepcopy
from dataclasses import replace
from numbers import Real
from types import NoneType
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import impute

from fastml._base.driver import warn
from fastml._base.estimator import fitting
from fastml._base.input.categories import EXACT_INTEGERS, Factors
from fastml._base.input.columns import features_of
from fastml._base.input.features import FLOATS, as_matrix, as_unsorted
from fastml._base.input.frames import is_frame
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.names import record_names
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.maps.column_map import ColumnMap, Refill, side_by_side
from fastml._base.maps.passes import PLAIN_NUMBERS, apply_map, describe, describe_sparse, refuse_stored_infinity
from fastml._base.maps.steps import MapStep, contents
from fastml._base.maps.table import Numbers, Table, is_sparse, is_table, table_of
from fastml._types.frames import Column
from fastml._typing import Array, Data, Matrix

AVERAGES = ("mean", "median")  # the strategies that make integers float64
CHOICES = ("most_frequent", "constant")  # those that keep X's type, and take strings


def _median(column: Column, complete: bool) -> float:
    values = column.to_numpy()
    observed = values.astype(float) if complete else values[~np.isnan(values)].astype(float, copy=False)
    if not len(observed):
        return np.nan
    middle = len(observed) // 2
    observed.partition(middle)  # NumPy selects one place with vectors, and np.median's several without
    return float(observed[middle] if len(observed) % 2 else (observed[:middle].max() + observed[middle]) / 2)


def _two_rows(statistics: Array, complete: Array, dtype: np.dtype[Any]) -> Array:
    """They have these statistics, and gaps in the columns that are not complete."""
    return np.array([statistics, np.where(complete, statistics, np.nan)], dtype)


def _mode(factors: Factors) -> Any:
    """The least of the most frequent values, or NaN if all are missing."""
    counts = np.where(factors.missing, 0, np.bincount(factors.codes))
    return factors.values[counts == counts.max()].min() if counts.any() else np.nan


def _plain_columns(table: Table, d: int) -> list[Factors] | None:
    """The columns, if each holds only strings or only numbers, besides its gaps."""
    if isinstance(table.X, np.ndarray) and table.X.dtype != object:
        return None
    columns = table.factors(range(d))
    for values, missing, _ in columns:
        if values.dtype.kind not in "biuf":
            types = set(map(type, values[~missing]))
            if values.dtype != object or not (types <= {str} or types <= PLAIN_NUMBERS):
                return None
    return columns


def _as_object(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


class SimpleImputer(MapStep, impute.SimpleImputer):
    """Fill each column's gaps with its mean, median or most frequent value, or with a constant.

    Parameters
    ----------
    missing_values : number, str, np.nan, None or pandas.NA, default=np.nan
        What marks a gap. With np.nan, so do None, pandas.NA and the nulls of polars and Arrow.
    strategy : {"mean", "median", "most_frequent", "constant"} or callable, default="mean"
        "most_frequent", which takes the least of tied values, and "constant" also take strings.
    fill_value : str or number, optional
        For "constant"; by default 0, or "missing_value" for strings.
    copy : bool, default=True
        It has no effect: X is never changed.
    add_indicator : bool, default=False
        Append a column of zeros and ones for each column that had gaps in the fit.
    keep_empty_features : bool, default=False
        Keep a column that had nothing but gaps in the fit, and fill it with 0 or the constant.

    Attributes
    ----------
    statistics_ : ndarray of shape (n_features,)
        What fills each column. A column for which it is NaN is dropped.
    indicator_ : sklearn.impute.MissingIndicator or None
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.impute import SimpleImputer
    >>> SimpleImputer().fit_transform([[1], [float("nan")], [3]]).ravel()
    array([1., 2., 3.])
    """

    _on_objects = False  # whether the fit was to objects, so that the output is objects too

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find what fills each column.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_table(X, table_of(X))
        return self

    def transform(self, X: Data) -> Data:
        """Fill the gaps.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        self._require_fitted()
        refuse_dask(X)
        X = features_of(self, X)
        if isinstance(X, list | tuple) and self._bypassed_parent:
            X = as_matrix(X, finite=False)
        X = self._with_gaps_read(X)
        out = None
        if sparse.issparse(X):
            out = self._filled_entries(X)
        elif is_table(X) and not is_sparse(X) and self._gaps_are_nan():
            self._check_columns(X)
            table = Table(X)
            if isinstance(plan := self._plan(), ColumnMap):
                out = apply_map(plan, table)
            if out is None and self._on_objects and len(self.statistics_) == self.n_features_in_:
                out = self._refilled(table)
            elif out is None:
                self._require_numbers(X)
        return super(SimpleImputer, self._for_parent()).transform(self._expendable(X)) if out is None else out

    def _filled_entries(self, X: Matrix) -> Matrix | None:
        """In CSC, as scikit-learn gives it. None if more is to be done than to fill the NaN among floats."""
        if self.add_indicator or X.dtype not in FLOATS or not isinstance(plan := self._plan(), ColumnMap):
            return None
        matrix = as_unsorted(X)
        self._check_columns(matrix)
        refuse_stored_infinity(matrix)
        out = (sparse.csc_array if isinstance(X, sparse.sparray) else sparse.csc_matrix)(matrix.tocsc())
        if np.isnan(out.data).any():
            out.sum_duplicates()
            gaps = np.flatnonzero(np.isnan(out.data))
            out.data[gaps] = plan.affine[3, out.indptr.searchsorted(gaps, "right") - 1]
        return out

    def _fit_table(self, X: Data, table: Table | None) -> None:
        refuse_dask(X)
        self._forget()
        if table is None:
            X = self._with_gaps_read(X)
            table = table_of(X)
        stand_in = self._sparse_stand_in(X) if table is None else self._stand_in(X, table)
        self._on_objects = stand_in is not None and stand_in.dtype == object
        self._bypassed_parent = stand_in is not None and self._only_fills_averages(stand_in[0])
        if stand_in is None:
            super().fit(self._expendable(X))
            return
        if self._bypassed_parent:
            self.statistics_ = stand_in[0]
            self.indicator_: Any = None
        else:
            super().fit(stand_in)
        record_names(self, X)

    def _only_fills_averages(self, statistics: Array) -> bool:
        """Whether scikit-learn's fit would have nothing to refuse, round, drop or indicate."""
        flags_are_usual = self.add_indicator is False and type(self.copy) is type(self.keep_empty_features) is bool
        are_averages = self.strategy in AVERAGES and statistics.dtype == np.float64
        return flags_are_usual and are_averages and bool(np.isfinite(statistics).all())

    def _fit_parent_to_attributes(self) -> None:
        super().fit(np.zeros((1, self.n_features_in_)))

    def _expendable(self, X: Data) -> Data:
        """What scikit-learn may write to."""
        return check_sparse_indices(X if self.copy else deepcopy(X))

    def _require_numbers(self, X: Data) -> None:
        if self.strategy in AVERAGES and is_frame(X):
            as_matrix(X, finite=False)  # which names a column that is not numbers

    def _gaps_are_nan(self) -> bool:
        return isinstance(self.missing_values, float) and self.missing_values != self.missing_values

    def _with_gaps_read(self, X: Data) -> Data:
        """Lists that hold None as an array, since scikit-learn would take None for a value. Numbers stay numbers."""
        if not (isinstance(X, list | tuple) and self._gaps_are_nan() and self.strategy in CHOICES):
            return X
        objects = np.asarray(X, object)
        types = set(map(type, objects.flat))
        if NoneType not in types:
            return X
        if not types - {NoneType} <= PLAIN_NUMBERS:
            return objects
        numbers = objects.astype(float)
        return objects if int in types and (abs(numbers) >= EXACT_INTEGERS).any() else numbers

    def _stand_in(self, X: Data, table: Table) -> Array | None:
        """Two rows that have the statistics of X, and gaps in the same columns."""
        if not (self._gaps_are_nan() and self.strategy in AVERAGES + CHOICES) or is_sparse(X):
            return None
        sources = np.arange(X.shape[1])
        if (numbers := table.numbers(sources)) is not None:
            dtype = table.dtype(sources)
            if dtype.kind != "f" and self.strategy in CHOICES:
                return None
            statistics, complete = self._summarise(table, numbers)
            dtype = dtype if dtype.kind == "f" else np.dtype(float)
        elif self.strategy in CHOICES and (columns := _plain_columns(table, len(sources))) is not None:
            if not any(factors.values.dtype == object for factors in columns):
                return None
            statistics = np.array([_as_object(_mode(factors)) for factors in columns], object)
            complete = np.array([not factors.missing.any() for factors in columns])
            dtype = np.dtype(object)
        else:
            self._require_numbers(X)
            return None
        return _two_rows(statistics, complete, dtype)

    def _sparse_stand_in(self, X: Data) -> Array | None:
        """The same for a sparse matrix's means, which scikit-learn would take column by column in Python."""
        if not (sparse.issparse(X) and X.dtype == np.float64 and self.strategy == "mean" and self._gaps_are_nan()):
            return None
        found = describe_sparse(as_unsorted(X))
        return _two_rows(found.mean, found.weight == X.shape[0], X.dtype)

    def _summarise(self, table: Table, numbers: Numbers) -> tuple[Array, Array]:
        """Each column's statistic, and whether it has no gaps."""
        found = describe(table, numbers)
        statistics = found.mean
        complete = found.weight == table.n
        sources = range(len(statistics))
        if self.strategy == "median":
            statistics = np.array(list(map(_median, table.columns(sources), complete)))
        elif self.strategy == "most_frequent":
            statistics = np.array([_mode(factors) for factors in table.factors(sources)], float)
        return statistics, complete

    def _settings(self) -> Any:
        indicated = self.indicator_.features_.tolist() if self.add_indicator else None
        statistics = np.asarray(self.statistics_)
        fills = statistics.tolist() if statistics.dtype == object else contents(statistics)
        return self._gaps_are_nan(), self.strategy in CHOICES, fills, indicated

    def _column_map(self) -> ColumnMap | Refill | None:
        fills = np.asarray(self.statistics_).tolist()
        if not self._gaps_are_nan() or len(fills) != self.n_features_in_:
            return None
        if self._on_objects:
            return Refill(fills) if self._fills_objects() and not self.add_indicator else None
        if not all(isinstance(fill, Real) and fill == fill for fill in fills):  # dropping a column takes a warning
            return None
        filled = ColumnMap.of_numbers(len(fills), fill=fills, to_float=self.strategy not in CHOICES)
        if not self.add_indicator:
            return filled
        indicated = self.indicator_.features_
        indicators = replace(ColumnMap.of_numbers(len(indicated), scale=0, fill=1), groups=())
        return side_by_side([(filled, filled.sources), (indicators, indicated)])

    def _fills_objects(self) -> bool:
        """Whether the output is objects, in as many columns as the input."""
        fills = np.asarray(self.statistics_)
        return self._on_objects and len(fills) == self.n_features_in_ and bool((fills == fills).all())

    def _refilled(self, table: Table) -> Array | None:
        columns = _plain_columns(table, self.n_features_in_)
        if columns is None:
            return None
        fills = np.asarray(self.statistics_)
        kept = np.flatnonzero(fills == fills)
        d = len(kept)
        if d < len(fills):
            labels = ", ".join(map(table.label, np.flatnonzero(fills != fills).tolist()))
            warn(f"Skipping features without any observed values in the fit: {labels}.", UserWarning)
        indicated = self.indicator_.features_ if self.add_indicator else ()
        out = np.empty((table.n, d + len(indicated)), object, "F")
        for column, source in zip(out.T[:d], kept, strict=True):
            values, missing, codes = columns[source]
            filled = values.astype(object)
            filled[missing] = fills[source]
            filled.take(codes, out=column, mode="clip")
        for column, source in zip(out.T[d:], indicated, strict=True):
            column[:] = columns[source].missing[columns[source].codes]
        return out
