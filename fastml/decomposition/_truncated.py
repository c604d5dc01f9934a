"""The truncated singular value decomposition."""

from typing import ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features, is_dense, summed_features
from fastml._base.models.projection import Projector, project, reconstruct, require_storable, signs_of
from fastml._base.stats.moments import column_spread
from fastml._solvers.spectral.components import keep_all, principal_components
from fastml._solvers.spectral.subspace import leading_vectors
from fastml._typing import Array, Data, Matrix, Seed

EXACT_SIDE = 3  # times the vectors that would be iterated: a sparse X with no more rows or columns is as quickly solved


class TruncatedSVD(Projector):
    """The best approximation of low rank to X, without centring. On counts of words it is latent semantic analysis.

    Parameters
    ----------
    n_components : int, default=2
        At most n_features. With fewer rows than this, there are as many components as rows.
    algorithm : {"randomized", "arpack"}, default="randomized"
        "randomized" approximates the components of a large sparse X, by shifted subspace iteration. "arpack" finds them
        exactly, as :class:`PCA` does; a dense X always goes that way.
    n_iter : int, default=5
        Power iterations for "randomized". More are more accurate.
    n_oversamples : int, default=10
        Vectors that "randomized" iterates, beyond those wanted.
    random_state : int or RandomState, optional
        For "randomized".
    power_iteration_normalizer, tol
        Have no effect.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The right singular vectors, each with its largest entry positive.
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        Of the transformed rows. They need not fall, since the first component often follows the mean.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.decomposition import TruncatedSVD
    >>> model = TruncatedSVD(1).fit([[9, 12], [12, 16]])
    >>> model.components_, model.singular_values_
    (array([[0.6, 0.8]]), array([25.]))
    """

    _rules: ClassVar = {
        "n_components": rules.integer(1),
        "algorithm": rules.one_of("randomized", "arpack"),
        "n_iter": rules.integer(0),
        "n_oversamples": rules.integer(1),
        "power_iteration_normalizer": rules.one_of("auto", "QR", "LU", "none"),
        "random_state": rules.SEED,
        "tol": rules.NON_NEGATIVE,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        tol: float = 0.0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol

    def _vectors(self, X: Matrix) -> Array:
        """As columns."""
        count = min(self.n_components, X.shape[0])
        if self.algorithm == "arpack" or is_dense(X) or min(X.shape) <= EXACT_SIDE * (count + self.n_oversamples):
            return principal_components(X, None, count, keep_all, center=False).vectors.T
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        return leading_vectors(X, count, self.n_oversamples, self.n_iter + 1, random)

    def _fit(self, X: Data) -> Array:
        X = fit_features(self, X, finite=False, in_place=True)
        n, d = X.shape
        if self.n_components > d:
            raise ValueError(f"n_components={self.n_components} must be at most n_features={d}.")
        total = column_spread(X, None).variance.sum()
        vectors = self._vectors(X)
        # In this order, a sparse row's product reads only its own columns' entries.
        self.components_ = (vectors * signs_of(vectors.T)).astype(X.dtype, order="C", copy=False).T
        scores = project(X, None, self.components_.T)
        _, means, variances = column_spread(scores, None)
        require_storable(variances, X.dtype)
        self.singular_values_ = np.sqrt(n * (variances + means**2)).astype(X.dtype)
        self.explained_variance_ = variances.astype(X.dtype)
        self.explained_variance_ratio_ = (variances / (total or np.inf)).astype(X.dtype)
        return scores

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit(X)
        return self

    @fitting
    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """Fit, and give the rows' coordinates.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self._fit(X)

    @rowwise
    def transform(self, X: Data) -> Array:
        """Each row's coordinates along the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return project(summed_features(self, X), None, self.components_.T)

    @rowwise
    def inverse_transform(self, X: Data) -> Array:
        """The rows that have these coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._require_fitted()
        return reconstruct(self._coordinates(X), self.components_, np.zeros(self.n_features_in_))
