"""Categories as one-hot columns."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import OneToOneFeatureMixin

from fastml._base.input.features import as_matrix
from fastml._base.maps.column_map import ColumnMap, Lookup
from fastml._base.maps.table import Table
from fastml._typing import Array, Data, Matrix
from fastml.preprocessing._encoders import Encoder, category_numbers, either_gap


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
            ranks = np.append(category_numbers(frequent), frequent.sum())
            values = np.ones(len(ranks))
            values[-1] = self.handle_unknown != "ignore" and not frequent.all()
            columns = int(ranks[:-1].max()) + 1
            if self.drop_idx_ is not None and self.drop_idx_[source] is not None:
                dropped = ranks[self.drop_idx_[source]]
                values[ranks == dropped] = 0
                ranks -= ranks > dropped
                columns -= 1
            slots = width + np.where(values > 0, ranks, 0)
            lookups.append(Lookup(source, *either_gap(entries, gap), slots, values, remedy, warning))
            width += columns
        return ColumnMap.of_lookups(lookups, width, self.dtype, sparse=self.sparse_output)
