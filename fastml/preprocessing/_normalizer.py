"""Mean normalisation."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import as_matrix, fit_features, known_features, to_dense
from fastml._base.input.targets import sample_weights
from fastml._base.stats.moments import column_spread, require_resolved
from fastml._typing import Array, Data

ROUNDING = 2 * np.finfo(float).eps  # of a column's mean: values that differ by less, as 0.1 + 0.2 and 0.3, are equal


class MeanNormalizer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Subtract each column's mean, and divide by its range or its standard deviation. The result is dense.

    Parameters
    ----------
    scale : {"range", "std"}, default="range"
    ddof : float, default=0
        For "std", the squares are divided by the number of rows less this. The course uses 1.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        A constant column has a scale of 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.preprocessing import MeanNormalizer
    >>> MeanNormalizer().fit_transform([[1], [2], [3]]).ravel()
    array([-0.5,  0. ,  0.5])
    >>> MeanNormalizer("std", ddof=1).fit_transform([[1], [2], [3]]).ravel()
    array([-1.,  0.,  1.])
    """

    _rules: ClassVar = {"scale": rules.one_of("range", "std"), "ddof": rules.NON_NEGATIVE}

    def __init__(self, scale: str = "range", *, ddof: float = 0) -> None:
        self.scale = scale
        self.ddof = ddof

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Measure the columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = fit_features(self, X, finite=False)
        weights = sample_weights(sample_weight, X.shape[0])
        weight, self.mean_, variances = column_spread(X, weights)
        if self.scale == "range":
            if self.ddof:
                raise ValueError("ddof belongs to scale='std'.")
            rows = X if weights is None or weights.all() else X[weights > 0]
            scale = to_dense(rows.max(axis=0)).ravel().astype(float) - to_dense(rows.min(axis=0)).ravel()
        elif weight <= self.ddof:
            raise ValueError(f"ddof={self.ddof} needs more rows than that; got n_samples={weight:g}.")
        else:
            require_resolved(X, weights, variances, each=True)
            scale = np.sqrt(variances * weight / (weight - self.ddof))
        self.scale_ = np.where(scale > ROUNDING * abs(self.mean_), scale, 1)
        return self

    @rowwise
    def transform(self, X: Data) -> Array:
        """Normalise the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        X = to_dense(known_features(self, X))
        out = np.subtract(X, self.mean_, out=np.empty_like(X))
        return np.asarray(np.divide(out, self.scale_, out=out))

    @rowwise
    def inverse_transform(self, X: Data) -> Array:
        """Give normalised rows their units back.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = to_dense(as_matrix(X))
        if X.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {X.shape[1]} features, but MeanNormalizer is expecting {self.n_features_in_}.")
        return np.asarray(X * self.scale_ + self.mean_, X.dtype)
