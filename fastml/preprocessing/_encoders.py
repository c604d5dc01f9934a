"""What the encoders share: finding each column's categories, and applying the map that follows from them."""

import re
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from fastml._base.estimator import fitting
from fastml._base.input.categories import EXACT_INTEGERS, Factors, would_round
from fastml._base.input.columns import features_of
from fastml._base.input.features import row_blocks
from fastml._base.input.frames import is_pandas
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.names import record_names
from fastml._base.maps.column_map import ColumnMap
from fastml._base.maps.passes import apply_map
from fastml._base.maps.steps import MapStep, contents
from fastml._base.maps.table import Table, is_table, table_of
from fastml._typing import Array, Data

SEARCH_BLOCK = 2**12  # rows looked through at a time for a row of each category; the first block usually has all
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
    gaps = {np.nan if is_nan(gap) else gap for gap in values[missing].tolist()}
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


def is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _found_by_hash(categories: Array) -> bool:
    """Huge floats may be rounded integers, which only a comparison that rounds likewise would find."""
    if categories.dtype.kind == "f":
        return not (abs(categories) >= np.float64(EXACT_INTEGERS)).any()
    return categories.dtype.kind in HASHED_KINDS


def either_gap(entries: dict[Any, int], gap: int) -> tuple[dict[Any, int], int]:
    """The entries and that for NaN, such that None and NaN stand for each other if the fit saw only one of them.

    Which of them marks a gap depends on the library, and in pandas even on the other rows.
    """
    if gap < len(entries):
        return {None: gap} | entries, gap
    return entries, entries.get(None, gap)


def category_numbers(frequent: Array) -> Array:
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
            gap = len(values) - 1 if is_nan(values[-1]) else len(values)
            frequent = np.ones(len(values), bool)
            if rare is not None:
                frequent[[gap if is_nan(value) else entries[value] for value in rare.tolist()]] = False
            found.append((entries, gap, frequent))
        return found
