"""Polynomial features."""

from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.utils.validation import check_is_fitted

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise
from fastml._base.derived import DerivedTransformer
from fastml._base.estimator import fitting
from fastml._base.input.features import known_features, require_finite
from fastml._base.input.sparsity import as_configured
from fastml._base.memory import require_memory
from fastml._typing import Array, Data, Matrix

CURE = "Lower the degree, or take fewer columns or rows."
DEGREES = rules.Rule(
    "a pair (min_degree, max_degree) of them in order",
    lambda pair: rules.each(rules.integer(0)).allows(pair) and len(pair) == 2 and pair[0] <= pair[1],
)


class PolynomialFeatures(DerivedTransformer, preprocessing.PolynomialFeatures):
    """All products of the columns, up to a degree. Sparse input gives sparse output.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Leave out the products in which a column is repeated.
    include_bias : bool, default=True
        Start with a column of ones.
    order : {"C", "F"}, default="C"
        The memory layout of dense output.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each column in each product.
    n_output_features_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.preprocessing import PolynomialFeatures
    >>> expansion = PolynomialFeatures().fit([[2, 3]])
    >>> expansion.transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    >>> expansion.get_feature_names_out(["a", "b"]).tolist()
    ['1', 'a', 'b', 'a^2', 'a b', 'b^2']
    """

    _rules: ClassVar = {
        "degree": rules.integer(0) | DEGREES,
        "interaction_only": rules.FLAG,
        "include_bias": rules.FLAG,
        "order": rules.one_of("C", "F"),
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Count the columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        lowest, highest = map(int, self.degree if np.ndim(self.degree) else (0, self.degree))
        if highest == 0 and not self.include_bias:
            raise ValueError("A degree of 0 with include_bias=False would result in an empty output array.")
        if (whole := read_rows(self, X).whole) is not None:
            require_finite(whole.X)
        if self.interaction_only:
            highest = min(highest, self.n_features_in_)
        self._degrees = max(lowest, 1), highest
        self.n_output_features_ = self._count_terms(self.n_features_in_)
        if self.n_output_features_ > np.iinfo(np.intp).max:
            raise ValueError(
                f"degree={self.degree} on {self.n_features_in_:,} columns gives more products than an index can "
                "count. Lower the degree, or take fewer columns."
            )
        return self

    def _count_terms(self, variables: int) -> int:
        lowest, highest = self._degrees
        tops = {k: variables if self.interaction_only else variables + k - 1 for k in range(lowest, highest + 1)}
        return int(self.include_bias) + sum(comb(top, k) for k, top in tops.items())

    @property
    def powers_(self) -> Array:
        """The exponent of each column in each product."""
        check_is_fitted(self)
        lowest, highest = self._degrees
        choose = combinations if self.interaction_only else combinations_with_replacement
        degrees = [0] * int(self.include_bias) + list(range(lowest, highest + 1))
        d = self.n_features_in_
        powers = [np.bincount(np.array(term, int), minlength=d) for k in degrees for term in choose(range(d), k)]
        return np.array(powers, int).reshape(-1, d)

    @rowwise
    def transform(self, X: Data) -> Matrix:
        """Form the products.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_output_features_)
            CSC for CSC, and CSR for any other sparse format.
        """
        matrix = known_features(self, X)
        terms = (*self._degrees, self.interaction_only, self.include_bias)
        shape = matrix.shape[0], self.n_output_features_
        if isinstance(matrix, np.ndarray):
            require_memory(shape[0] * shape[1] * matrix.itemsize, "The polynomial expansion", CURE)
            return kernels.polynomial.dense_terms(matrix, *terms, self.order == "F")
        rows_by_length = enumerate(np.bincount(np.diff(matrix.indptr)).tolist())
        stored = sum(rows * self._count_terms(length) for length, rows in rows_by_length if rows)
        require_memory(stored * (matrix.data.itemsize + matrix.indices.itemsize), "The polynomial expansion", CURE)
        products = as_configured(sparse.csr_array(kernels.polynomial.sparse_terms(matrix, *terms), shape))
        return products.tocsc() if sparse.issparse(X) and X.format == "csc" else products
