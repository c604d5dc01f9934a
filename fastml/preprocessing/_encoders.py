"""Categories as one-hot columns or as numbers."""

import re
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastml._base.estimator import fitting
from fastml._base.input.categories import EXACT_INTEGERS, Factors, would_round
from fastml._base.input.columns import features_of
from fastml._base.input.features import as_matrix, row_blocks
from fastml._base.input.frames import is_pandas
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.names import record_names
from fastml._base.maps.column_map import ColumnMap, Lookup
from fastml._base.maps.passes import apply_map
from fastml._base.maps.steps import MapStep, contents
from fastml._base.maps.table import Table, is_table, table_of
from fastml._typing import Array, Data, Matrix

SEARCH_BLOCK = 2**12  # rows looked through at a time for a row of each category; the first block usually has all
DECODED_VALUES = 2**14  # at a time, so that the temporaries stay in the cache
FEW_NUMBERS = 1000  # in a column, which scikit-learn sorts in less time than it takes to make a stand-in
HASHED_KINDS = "biufOUST"  # of NumPy's types; dates are left to scikit-learn, since equal ones may differ in unit


def _example_rows(factors: Factors) -> Array:
    """A row for each distinct value."""
    rows = np.full(len(factors.values), -1)
    for block in row_blocks(len(factors.codes), 1, max(SEARCH_BLOCK, len(rows))):
        codes = factors.codes[block]
        rows[codes] = block.start + np.arange(len(codes))
        if rows.min() >= 0:
            break
    return rows


def _stand_in(X: Data, columns: list[Factors], *, whole: bool) -> Data:
    """A table with the distinct values of X's columns, or all its rows, in the types that scikit-learn would read.

    But integers are never rounded, and pandas' NA is NaN.
    """
    dtypes = {factors.values.dtype for factors in columns}
    if is_pandas(X) and dtypes != {np.dtype(object)}:  # only pandas' columns each keep their own type
        rows = slice(None) if whole else np.unique(np.concatenate([_example_rows(factors) for factors in columns]))
        frame = X.iloc[rows].copy(deep=False)
        for at, (values, _, codes) in enumerate(columns):
            if values.dtype == object or would_round(values):
                frame.isetitem(at, type(frame)(values[codes[rows], None], frame.index, dtype=values.dtype))
        return frame
    exact = len(dtypes) > 1 and any(would_round(values) or values.dtype.kind in "mM" for values, _, _ in columns)
    n = len(X) if whole else max(len(factors.values) for factors in columns)
    array = np.empty((n, len(columns)), object if exact else np.result_type(*dtypes), "F")
    for column, (values, _, codes) in zip(array.T, columns, strict=True):
        column[:] = values[codes] if whole else np.resize(values, n)
    return array


def _sorted_values(factors: Factors) -> Array | None:
    """With None and then NaN last. None unless they are finite numbers or strings, besides those."""
    values, missing, _ = factors
    if values.dtype != object:
        is_usual = values.dtype.kind in "biuU" or (values.dtype.kind == "f" and not np.isinf(values).any())
        return np.sort(values) if is_usual and values.dtype.isnative else None
    strings = values[~missing].tolist()
    gaps = {np.nan if _is_nan(gap) else gap for gap in values[missing].tolist()}
    if not (set(map(type, strings)) <= {str} and gaps <= {None, np.nan}):
        return None
    return np.array(sorted(strings) + [gap for gap in (None, np.nan) if gap in gaps], object)


def _usual_categories(X: Data, columns: list[Factors]) -> list[Array] | None:
    """Each column's sorted values, unless scikit-learn might convert or refuse them."""
    dtypes = {factors.values.dtype for factors in columns}
    if len(dtypes) > 1 or (is_pandas(X) and dtypes != {np.dtype(object)}):
        return None
    categories = [values for values in map(_sorted_values, columns) if values is not None]
    return categories if len(categories) == len(columns) else None


def _repays_hashing(X: Array, may_bypass_parent: bool) -> bool:
    if X.dtype.kind in "iuf" and X.dtype.isnative:
        return may_bypass_parent or len(X) > FEW_NUMBERS
    return X.dtype.kind in HASHED_KINDS


def _hot_places(X: Matrix, widths: Array) -> Array | None:
    """(groups, n): where each row's entry is in each group of columns, or -1. None unless X is one-hot."""
    n = X.shape[0]
    if X.shape[1] != widths.sum() or not (X.data > 0).all():
        return None
    groups = np.arange(len(widths)).repeat(widths)
    within = np.arange(X.shape[1]) - (widths.cumsum() - widths)[groups]
    places = np.full(len(widths) * n, -1)
    places[(n * groups).take(X.indices) + np.arange(n).repeat(np.diff(X.indptr))] = within.take(X.indices)
    return places.reshape(-1, n) if np.count_nonzero(places >= 0) == X.nnz else None


def _largest_places(X: Array, widths: Array) -> Array | None:
    """The same for a dense X, which may also hold scores: each group's largest counts, unless they add up to zero."""
    if X.shape[1] != widths.sum():
        return None
    places = np.full((len(widths), len(X)), -1)
    for place, group in zip(places, np.hsplit(X, widths.cumsum()[:-1]), strict=True):
        if group.size:
            place[:] = np.where(group.sum(axis=1) == 0, -1, group.argmax(axis=1))
    return places


def _holds(X: Array, marker: float) -> Array:
    return np.asarray(np.isnan(X) if _is_nan(marker) else marker == X)


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _found_by_hash(categories: Array) -> bool:
    """Huge floats may be rounded integers, which only a comparison that rounds likewise would find."""
    if categories.dtype.kind == "f":
        return not (abs(categories) >= np.float64(EXACT_INTEGERS)).any()
    return categories.dtype.kind in HASHED_KINDS


def _either_gap(entries: dict[Any, int], gap: int) -> tuple[dict[Any, int], int]:
    """The entries and that for NaN, such that None and NaN stand for each other if the fit saw only one of them.

    Which of them marks a gap depends on the library, and in pandas even on the other rows.
    """
    if gap < len(entries):
        return {None: gap} | entries, gap
    return entries, entries.get(None, gap)


def _ranks(frequent: Array) -> Array:
    """Frequent categories are numbered in order, and all the others share the next number."""
    return np.asarray(np.where(frequent, frequent.cumsum() - 1, frequent.sum()))


class Encoder(TransformerMixin, MapStep):
    """scikit-learn fits the distinct values, and the map follows from the categories that it finds."""

    categories_: list[Array]

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find each column's categories.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_table(X, table_of(X))
        return self

    @fitting
    def fit_transform(self, X: Data, y: Data = None) -> Data:
        """Find the categories and encode the rows, hashing each column once.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        table = table_of(X)
        self._fit_table(X, table)
        return self._encoded(X, table)

    def transform(self, X: Data) -> Data:
        """Encode the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        return self._encoded(features_of(self, X))

    def _fit_table(self, X: Data, table: Table | None) -> None:
        refuse_dask(X)
        self._forget()
        self._bypassed_parent = False
        counts_matter = self.min_frequency is not None or self.max_categories is not None
        finds_categories = isinstance(self.categories, str) and self.categories == "auto"
        is_usual = finds_categories and not counts_matter and self._has_usual_settings()
        if table is None or (isinstance(X, np.ndarray) and not _repays_hashing(X, is_usual)):
            self._fit_parent(X, table)
            return
        try:
            columns = table.factors(range(X.shape[1]))
        except TypeError as error:
            raise TypeError(f"Each column of the argument must be all strings or all numbers; found {error}.") from None
        if is_usual and (categories := _usual_categories(X, columns)) is not None:
            self._bypassed_parent = True
            self.categories_ = categories
        else:
            self._fit_parent(_stand_in(X, columns, whole=counts_matter), table)
        record_names(self, X)

    def _has_usual_settings(self) -> bool:
        """Whether the subclass's own parameters are valid whatever the categories, and ask no more of the fit."""
        raise NotImplementedError

    def _fit_parent_to_attributes(self) -> None:
        n = max(map(len, self.categories_))
        super().fit(np.column_stack([np.resize(values, n) for values in self.categories_]))

    def _fit_parent(self, X: Data, table: Table | None) -> None:
        try:
            super().fit(X)
        except ValueError as error:
            unknown = re.fullmatch(r"(Found unknown categories .* in column) (\d+) during fit", str(error), re.DOTALL)
            if unknown is None:
                raise
            label = unknown[2] if table is None else table.label(int(unknown[2]))
            raise ValueError(
                f"{unknown[1]} {label} during fit. Add them to categories, or set handle_unknown."
            ) from None

    def _encoded(self, X: Data, table: Table | None = None) -> Data:
        self._require_fitted()
        refuse_dask(X)
        plan = self._plan()
        readable = np.array(X, object) if isinstance(X, list | tuple) else X
        if not isinstance(plan, ColumnMap) or not is_table(readable):
            return super(Encoder, self._for_parent()).transform(X)
        if plan.sparse and self._output_container() != "default":
            return super(Encoder, self._for_parent()).transform(X)  # which says what to do
        self._check_columns(readable)
        return apply_map(plan, table or Table(readable))

    def _infrequent(self) -> list[Array | None]:
        """Each column's infrequent categories. scikit-learn keeps an earlier fit's where a later one has none."""
        none = [None] * len(self.categories_)
        if self.min_frequency is None and self.max_categories is None:
            return list(none)
        return list(getattr(self, "infrequent_categories_", none))

    def _groups_categories(self) -> bool:
        return any(rare is not None for rare in self._infrequent())

    def _contents(self) -> list[Any]:
        return [contents(values) for values in (*self.categories_, *self._infrequent()) if values is not None]

    def _is_hashed(self) -> bool:
        return all(_found_by_hash(np.asarray(categories)) for categories in self.categories_)

    def _categories(self) -> list[tuple[dict[Any, int], int, Array]]:
        """For each column: the entry of each category, that of NaN, and which entries are frequent."""
        found = []
        for categories, rare in zip(self.categories_, self._infrequent(), strict=True):
            values = np.asarray(categories).tolist()
            entries = dict(zip(values, range(len(values)), strict=True))
            gap = len(values) - 1 if _is_nan(values[-1]) else len(values)
            frequent = np.ones(len(values), bool)
            if rare is not None:
                frequent[[gap if _is_nan(value) else entries[value] for value in rare.tolist()]] = False
            found.append((entries, gap, frequent))
        return found


class OneHotEncoder(Encoder, preprocessing.OneHotEncoder):
    """A column of zeros and ones for each category. NaN and None are categories too.

    Parameters
    ----------
    categories : "auto" or list of array-like, default="auto"
        Each column's categories; by default its distinct values, sorted.
    drop : {"first", "if_binary"} or array-like of shape (n_features,), optional
        A category of each column that gets no output column.
    sparse_output : bool, default=True
        Give a CSR matrix.
    dtype : number type, default=np.float64
    handle_unknown : {"error", "ignore", "infrequent_if_exist", "warn"}, default="error"
        For a category that the fit did not see. "ignore" gives zeros; the last two count it as infrequent.
    min_frequency : int or float, optional
        Categories with fewer rows than this number or share are infrequent, and share one output column.
    max_categories : int, optional
        The most output columns for an input column, with that of the infrequent categories.
    feature_name_combiner : "concat" or callable, default="concat"
        Makes an output column's name from the input column's name and the category.

    Attributes
    ----------
    categories_ : list of ndarray
    drop_idx_ : ndarray of shape (n_features,) or None
        The place in ``categories_`` of each dropped category.
    infrequent_categories_ : list of ndarray
        Only with ``min_frequency`` or ``max_categories``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.preprocessing import OneHotEncoder
    >>> OneHotEncoder().fit_transform([["petrol"], ["diesel"], ["petrol"]]).toarray()
    array([[0., 1.],
           [1., 0.],
           [0., 1.]])
    """

    def inverse_transform(self, X: Data) -> Array:
        """The categories that these rows encode.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_encoded_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Where a feature's columns are all zero, it has the dropped category, or else None.
        """
        self._require_fitted()
        out = None if self._groups_categories() else self._decoded(as_matrix(X))
        return np.asarray(super(Encoder, self._for_parent()).inverse_transform(X)) if out is None else out

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The names of the output's columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            By default ``feature_names_in_``, or else "x0", "x1" and so on.

        Returns
        -------
        ndarray of str
        """
        if not (self._bypassed_parent and self.feature_name_combiner == "concat"):
            return np.asarray(super(Encoder, self._for_parent()).get_feature_names_out(input_features))
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        columns = zip(names, self.categories_, strict=True)
        return np.array([f"{name}_{value!s}" for name, values in columns for value in values], object)

    def _has_usual_settings(self) -> bool:
        unknown_is_valid = self.handle_unknown in ("error", "ignore", "infrequent_if_exist", "warn")
        output_is_usual = type(self.sparse_output) is bool and self.feature_name_combiner == "concat"
        return self.drop is None and unknown_is_valid and output_is_usual

    def _fit_table(self, X: Data, table: Table | None) -> None:
        super()._fit_table(X, table)
        if self._bypassed_parent:
            self.drop_idx_: Any = None

    def _decoded(self, X: Matrix) -> Array | None:
        """None if the rows are not such as ``transform`` gives."""
        dropped = [None] * len(self.categories_) if self.drop_idx_ is None else list(self.drop_idx_)
        has_drop = np.array([at is not None for at in dropped])
        widths = np.array([len(values) for values in self.categories_]) - has_drop
        places = _hot_places(X, widths) if sparse.issparse(X) else _largest_places(X, widths)
        if places is None:
            return None
        unknown = (places < 0) & ~has_drop[:, None]
        if unknown.any() and self.handle_unknown == "error":
            return None
        out = np.empty(places.shape, np.result_type(*(values.dtype for values in self.categories_)))
        for column, values, at, place in zip(out, self.categories_, dropped, places, strict=True):
            dropped_last = values if at is None else np.append(np.delete(values, at), values[at : at + 1])
            column[:] = dropped_last[place]
        if unknown.any():
            out = out.astype(object)
            out[unknown] = None
        return np.ascontiguousarray(out.T)

    def _settings(self) -> Any:
        dropped = None if self.drop_idx_ is None else list(self.drop_idx_)
        return self.handle_unknown, self.drop is None, self.sparse_output, self.dtype, dropped, self._contents()

    def _column_map(self) -> ColumnMap | None:
        if not self._is_hashed():
            return None
        remedy = warning = ""
        if self.handle_unknown == "error":
            remedy = "Set handle_unknown='ignore' to encode them as zeros, or list them in categories."
        elif self.handle_unknown == "warn" or self.drop is not None:
            encoded = "all zeros" if self.handle_unknown == "ignore" else "the infrequent category, if there is one"
            warning = f"These unknown categories will be encoded as {encoded}."
        lookups = []
        width = 0
        for source, (entries, gap, frequent) in enumerate(self._categories()):
            ranks = np.append(_ranks(frequent), frequent.sum())
            values = np.ones(len(ranks))
            values[-1] = self.handle_unknown != "ignore" and not frequent.all()
            columns = int(ranks[:-1].max()) + 1
            if self.drop_idx_ is not None and self.drop_idx_[source] is not None:
                dropped = ranks[self.drop_idx_[source]]
                values[ranks == dropped] = 0
                ranks -= ranks > dropped
                columns -= 1
            slots = width + np.where(values > 0, ranks, 0)
            lookups.append(Lookup(source, *_either_gap(entries, gap), slots, values, remedy, warning))
            width += columns
        return ColumnMap.of_lookups(lookups, width, self.dtype, sparse=self.sparse_output)


class OrdinalEncoder(Encoder, preprocessing.OrdinalEncoder):
    """Number each column's categories from 0.

    Parameters
    ----------
    categories : "auto" or list of array-like, default="auto"
        Each column's categories; by default its distinct values, sorted.
    dtype : number type, default=np.float64
    handle_unknown : {"error", "use_encoded_value"}, default="error"
        For a category that the fit did not see.
    unknown_value : int or np.nan, optional
        The number for such a category, under "use_encoded_value".
    encoded_missing_value : int or np.nan, default=np.nan
        The number for NaN.
    min_frequency : int or float, optional
        Categories with fewer rows than this number or share are infrequent, and share one number.
    max_categories : int, optional
        The most numbers for a column, with that of the infrequent categories.

    Attributes
    ----------
    categories_ : list of ndarray
    infrequent_categories_ : list of ndarray
        Only with ``min_frequency`` or ``max_categories``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.preprocessing import OrdinalEncoder
    >>> OrdinalEncoder().fit_transform([["petrol"], ["diesel"], ["petrol"]]).ravel()
    array([1., 0., 1.])
    """

    def inverse_transform(self, X: Data) -> Array:
        """The categories that these numbers stand for.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            It has None for ``unknown_value``.
        """
        self._require_fitted()
        out = None if self._groups_categories() or sparse.issparse(X) else self._decoded(as_matrix(X, finite=False))
        if out is None:  # from a copy, since scikit-learn writes to it
            return np.asarray(super(Encoder, self._for_parent()).inverse_transform(copy(X)))
        return out

    def _decoded(self, X: Matrix) -> Array | None:
        """None if the rows are not such as ``transform`` gives."""
        sizes = np.array([len(values) for values in self.categories_])
        if sparse.issparse(X) or X.shape[1] != len(sizes):
            return None
        has_gap = np.array([_is_nan(values[-1]) for values in self.categories_])
        allows_unknown = self.handle_unknown == "use_encoded_value"
        values = np.concatenate(self.categories_)
        if allows_unknown:
            values = np.append(values.astype(object), [None])
        out = np.empty(X.shape, values.dtype)
        for rows in row_blocks(len(X), len(sizes), DECODED_VALUES):
            codes = X[rows]
            if has_gap.any():
                codes = np.where(_holds(codes, self.encoded_missing_value) & has_gap, sizes - 1, codes)
            if allows_unknown:
                unknown = _holds(codes, self.unknown_value)
                codes = np.where(unknown, 0, codes)
            if not (codes.min() >= 0 and (sizes.astype(float) > codes).all()):
                return None
            entries = codes.astype(np.intp)
            entries += sizes.cumsum() - sizes
            if allows_unknown:
                entries[unknown] = len(values) - 1
            values.take(entries, out=out[rows], mode="clip")
        return out

    def _has_usual_settings(self) -> bool:
        if not (self.dtype is np.float64 and _is_nan(self.encoded_missing_value)):
            return False
        if self.handle_unknown == "use_encoded_value":
            return _is_nan(self.unknown_value) or (type(self.unknown_value) is int and self.unknown_value < 0)
        return bool(self.handle_unknown == "error" and self.unknown_value is None)

    def _settings(self) -> Any:
        return self.handle_unknown, self.unknown_value, self.encoded_missing_value, self.dtype, self._contents()

    def _column_map(self) -> ColumnMap | None:
        if not self._is_hashed():
            return None
        remedy = ""
        if self.handle_unknown == "error":
            remedy = "Set handle_unknown='use_encoded_value' and an unknown_value, or list them in categories."
        lookups = []
        for source, (entries, gap, frequent) in enumerate(self._categories()):
            values = np.zeros(len(frequent) + 1)
            values[:gap] = _ranks(frequent[:gap])
            values[gap:-1] = self.encoded_missing_value
            values[-1] = 0 if remedy else self.unknown_value
            slots = np.full(len(values), source)
            lookups.append(Lookup(source, *_either_gap(entries, gap), slots, values, remedy, ""))
        return ColumnMap.of_lookups(lookups, len(lookups), self.dtype)
