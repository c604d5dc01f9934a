"""Gaussian discriminant analysis with one covariance for all classes."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.chunks.sweep import Chunk
from fastml._base.estimator import fitting
from fastml._base.factorisations import eigh, svd
from fastml._base.input.features import packed
from fastml._base.memory import require_memory
from fastml._base.models.projection import Projector, project, scaled_columns, signs_of
from fastml._base.stats.gaussians import log_of, scatter_within
from fastml._solvers.lstsq.normal_equations import EPSILON
from fastml._solvers.lstsq.wide import WideDesign
from fastml._solvers.spectral.components import centered
from fastml._typing import Array, Data, Matrix
from fastml.discriminant_analysis._base import Discriminant, Training, shrink

SHARP = 100  # a sparse column whose class means are this many deviations from zero is centred before any product


class LinearDiscriminantAnalysis(Discriminant, Projector):
    """Gaussian discriminant analysis with a shared covariance, and Fisher's projection.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        All take one route, and allow shrinkage and ``transform``. With given ``priors``, "svd" pools the classes'
        covariances by their sizes and the others by the priors.
    shrinkage : float or "auto", optional
        The share by which the covariance moves towards a multiple of the identity. "auto" is Ledoit and Wolf's choice
        for each class, on standardised columns.
    priors : array-like of shape (n_classes,), optional
        By default, the classes' shares of the weight.
    n_components : int, optional
        The columns that ``transform`` gives; at most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Keep ``covariance_`` under "svd" too.
    tol : float, default=1e-4
        A direction of the standardised columns with less spread within the classes has none. It is ignored, unless the
        classes differ along it: then it is given this spread, and decides.
    covariance_estimator : estimator, optional
        Fitted to each class for its ``covariance_``, in place of shrinkage.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    means_ : ndarray of shape (n_classes, n_features)
    priors_, classes_ : ndarray of shape (n_classes,)
    xbar_ : ndarray of shape (n_features,)
        The overall mean.
    scalings_ : ndarray of shape (n_features, min(n_classes - 1, n_features))
        Fisher's directions, scaled to unit variance within the classes.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Their shares of the variance between the classes.
    covariance_ : ndarray of shape (n_features, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.discriminant_analysis import LinearDiscriminantAnalysis
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LinearDiscriminantAnalysis().fit(X, y)
    >>> model.score(X, y), model.explained_variance_ratio_.round(4)
    (0.98, array([0.9912, 0.0088]))
    """

    _rules: ClassVar = Discriminant._rules | {"n_components": rules.NONE | rules.integer(1)}

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Data = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Estimate the means, the priors and the shared covariance.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._learn(self._training(self._read(X, y, sample_weight), each=isinstance(self.shrinkage, str)))
        return self

    def _estimate(self, training: Training) -> None:
        most = min(len(self.classes_) - 1, self.n_features_in_)
        if (self.n_components or 0) > most:
            raise ValueError(f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}.")
        with serial_blas():
            self.xbar_ = self.means_[0] + self.priors_ @ (self.means_ - self.means_[0])
            whitening = self._whitening(training)
            centers = (self.means_ - self.xbar_) @ whitening
            _, singular_values, directions = svd(np.sqrt(self.priors_)[:, None] * centers, full_matrices=False)
            scalings = directions[:most] @ whitening.T
            coefficients = centers @ whitening.T
        missing = (0, most - len(scalings))
        signs = signs_of(scalings * np.sqrt(training.moments.units()))
        self.scalings_ = np.pad(scalings.T * signs, ((0, 0), missing))
        shares = np.pad(singular_values[:most] ** 2 / (singular_values @ singular_values or 1), missing)
        self.explained_variance_ratio_ = shares[: self.n_components]
        self._levels = log_of(self.priors_) - (centers**2).sum(axis=1) / 2  # the scores at xbar_
        if len(coefficients) == 2:
            coefficients = np.diff(coefficients, axis=0)
            self._levels = np.diff(self._levels)
        self.coef_, self.intercept_ = coefficients, self._levels - coefficients @ self.xbar_
        self._fitted_intercept = self.intercept_.copy()

    def _keeps_covariance(self) -> bool:
        return self.store_covariance or self.solver != "svd"

    def _spectrum(self, training: Training, scale: Array) -> tuple[Array, Array]:
        """The eigenvalues and eigenvectors of the pooled covariance of the standardised columns."""
        rows, moments, _ = training
        shares = moments.mass / moments.mass.sum() if self.solver == "svd" else self.priors_
        cure = "Use solver='svd' with no shrinkage, or PCA first."
        require_memory(32.0 * rows.d**2, f"A covariance of {rows.d:,} columns", cure)
        if isinstance(self.shrinkage, str) or self.covariance_estimator is not None:
            covariance = np.einsum("k,kij->ij", shares, self._class_covariances(training))
        else:
            if moments.scatter.shape[1] == rows.d:
                covariance = np.einsum("k,kij->ij", shares / moments.mass, moments.scatter)
            else:
                covariance = rows.map(_by_class, shares / moments.mass).sweep(_pooled_scatter, moments.means)
            covariance = shrink(covariance, self.shrinkage or 0, np.ones(len(scale)))
        if self._keeps_covariance():
            self.covariance_ = covariance
        if self.shrinkage or self.covariance_estimator is not None:
            scale[:] = np.where(covariance.diagonal() > 0, np.sqrt(covariance.diagonal()), scale)
        variances, directions = eigh(covariance / scale / scale[:, None])
        return variances, directions

    def _whitening(self, training: Training) -> Array:
        """K with K' covariance K = I, over the directions that vary within the classes or separate them."""
        rows, moments, sizes = training
        scale = np.sqrt(moments.units())
        varying = moments.pooled_variances() > 0
        # With too few rows, most directions lack spread by necessity, and only a constant column shows a real lack.
        wide = (sizes - 1).sum() < varying.sum() and not self.shrinkage and self.covariance_estimator is None
        if wide and rows.whole is not None and not self._keeps_covariance():
            gaps = (self.means_ - self.xbar_) / scale
            whitened = _whiten_by_rows(rows.whole, self.means_, varying / scale, gaps, self.tol)
            null_gaps = gaps * ~varying
        else:
            variances, directions = self._spectrum(training, scale)
            spread = variances > self.tol**2
            gaps = (self.means_ - self.xbar_) / scale
            whitened = directions[:, spread] / np.sqrt(variances[spread])
            null_gaps = gaps * ~varying if wide else gaps @ directions[:, ~spread] @ directions[:, ~spread].T
        # Where the means differ and no class varies, the classes separate perfectly. There, tol is the deviation.
        _, separations, separating = svd(null_gaps, full_matrices=False)
        separating = separating[separations > self.tol * (1 + np.linalg.norm(gaps, axis=1).max())]
        directions = np.hstack([whitened, separating.T / self.tol])
        return np.asarray(directions / scale[:, None] * (moments.total_variances() > 0)[:, None])

    def _joint(self, X: Matrix) -> Array:
        levels = self._levels.clip(-1e300, 1e300)
        edited = self.intercept_ != self._fitted_intercept
        levels[edited] += self.intercept_[edited] - self._fitted_intercept[edited]
        scores = project(X, self.xbar_, self.coef_.T) + levels
        return np.hstack([np.zeros_like(scores), scores]) if len(self.coef_) == 1 else np.ascontiguousarray(scores)

    @rowwise
    def transform(self, X: Data) -> Array:
        """Each row's coordinates along the directions that best separate the classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        X = self._features(X)
        return project(X, self.xbar_, self.scalings_[:, : self._n_features_out], X.dtype)


def _whiten_by_rows(chunk: Chunk, means: Array, factors: Array, gaps: Array, tol: float) -> Array:
    """Directions of unit pooled variance, only as many as tell the classes apart, from the rows' Gram matrix.

    The columns are multiplied by ``factors``, as the ``gaps`` between the class means have been. Sparse X stays sparse.
    """
    X, codes, weights = packed(chunk.X), chunk.y, chunk.weights
    origins = means if isinstance(X, np.ndarray) else csr_array(means * (abs(means) * factors > SHARP))
    X = X - origins[codes]
    wide = WideDesign(centered(scaled_columns(X, np.zeros(len(factors)), factors / np.sqrt(chunk.weight)), weights))
    classes = np.eye(len(means))[codes if weights is None else codes[weights > 0]] * wide.root_weights[:, None]
    classes /= np.linalg.norm(classes, axis=0)
    gram = wide.gram - classes @ (classes.T @ wide.gram)  # which centres each class
    gram -= gram @ classes @ classes.T
    variances, left = eigh(gram)
    spread = variances > max(tol**2, len(gram) * EPSILON * wide.gram.trace())
    left = left[:, spread] / variances[spread]
    left -= classes @ (classes.T @ left)
    whitened_gaps = left.T @ (wide.root_weights[:, None] * project(wide.X, wide.mean, gaps.T))
    return wide.combined_rows(left @ np.linalg.qr(whitened_gaps)[0]).T


def _by_class(chunk: Chunk, factors: Array) -> Chunk:
    return chunk._replace(weights=factors[chunk.y] * (1 if chunk.weights is None else chunk.weights))


def _pooled_scatter(chunk: Chunk, means: Array) -> Array:
    return scatter_within(chunk.X, None, chunk.weights, chunk.y, means)
