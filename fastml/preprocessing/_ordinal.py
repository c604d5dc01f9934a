"""Categories as numbers."""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing

from fastml._base.input.features import as_matrix, row_blocks
from fastml._base.maps.column_map import ColumnMap, Lookup
from fastml._typing import Array, Data, Matrix
from fastml.preprocessing._encoders import Encoder, category_numbers, either_gap, is_nan

DECODED_VALUES = 2**14  # at a time, so that the temporaries stay in the cache


def _holds(X: Array, marker: float) -> Array:
    return np.asarray(np.isnan(X) if is_nan(marker) else marker == X)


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
        has_gap = np.array([is_nan(values[-1]) for values in self.categories_])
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
        if not (self.dtype is np.float64 and is_nan(self.encoded_missing_value)):
            return False
        if self.handle_unknown == "use_encoded_value":
            return is_nan(self.unknown_value) or (type(self.unknown_value) is int and self.unknown_value < 0)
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
            values[:gap] = category_numbers(frequent[:gap])
            values[gap:-1] = self.encoded_missing_value
            values[-1] = 0 if remedy else self.unknown_value
            slots = np.full(len(values), source)
            lookups.append(Lookup(source, *either_gap(entries, gap), slots, values, remedy, ""))
        return ColumnMap.of_lookups(lookups, len(lookups), self.dtype)
