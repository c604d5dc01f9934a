"""Gaussian discriminant analysis with a covariance for each class."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.estimator import fitting
from fastml._base.factorisations import svd
from fastml._base.models.generative import GaussianClassifier
from fastml._base.stats.gaussians import Gaussians, effective_rows, whiteners_of
from fastml._base.stats.moments import diagonals
from fastml._typing import Array, Data
from fastml.discriminant_analysis._base import Discriminant, Training

FLOOR = 1e-9  # of a column's pooled variance. It is the same for all classes, so a redundant column favours none.
DEPENDENT = 1e-12  # a column with less of its variance left by the others adds nothing to a covariance's rank


class QuadraticDiscriminantAnalysis(Discriminant, GaussianClassifier):
    """Gaussian discriminant analysis with a covariance for each class, and so a quadratic boundary.

    Constant and redundant columns are allowed: each variance is raised by 1e-9 of the column's own. A class that has
    no spread in m directions in which others have some, as with few rows or a column that is constant in it, would
    refuse nearly every new row. Unless shrinkage is asked for, it gets m rows' worth of the pooled covariance.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Has no effect: both take one route, and allow shrinkage.
    shrinkage : float or "auto", optional
        The share by which each covariance moves towards a multiple of the identity. "auto" is Ledoit and Wolf's
        choice, on standardised columns.
    priors : array-like of shape (n_classes,), optional
        By default, the classes' shares of the weight.
    reg_param : float, default=0.0
        The share by which each covariance moves towards the identity itself.
    store_covariance : bool, default=False
    tol : float, default=1e-4
        Has no effect.
    covariance_estimator : estimator, optional
        Fitted to each class for its ``covariance_``, in place of shrinkage.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
    priors_, classes_ : ndarray of shape (n_classes,)
    rotations_, scalings_ : list of ndarray
        The eigenvectors (as columns) and eigenvalues of each covariance, computed when they are read.
    covariance_ : list of ndarray of shape (n_features, n_features)
        If ``store_covariance``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis
    >>> X, y = [[-1], [0], [1], [-9], [0], [9]], ["narrow"] * 3 + ["wide"] * 3
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['wide', 'narrow', 'wide']
    """

    _rules: ClassVar = Discriminant._rules | {"solver": rules.one_of("svd", "eigen"), "reg_param": rules.SHARE}

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Data = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Estimate each class's prior, mean and covariance.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._learn(self._training(self._read(X, y, sample_weight), each=True))
        return self

    def _estimate(self, training: Training) -> None:
        self._varying = training.moments.total_variances() > 0
        with serial_blas():
            covariances = (1 - self.reg_param) * self._class_covariances(training)
            if not (self.shrinkage or self.reg_param or self.covariance_estimator is not None):
                _shrink_deficient(covariances, training)
            diagonals(covariances)[:] += self.reg_param
            if self.store_covariance:
                self.covariance_ = list(covariances.copy())
            diagonals(covariances)[:] += FLOOR * training.moments.units()
            self._whiteners = whiteners_of(covariances, "Set shrinkage or reg_param.")

    def _spectra(self) -> tuple[Array, Array]:
        eigenvectors, singular_values, _ = svd(np.linalg.inv(self._whiteners).swapaxes(1, 2))
        return eigenvectors, singular_values**2

    @property
    def rotations_(self) -> list[Array]:
        return list(self._spectra()[0])

    @property
    def scalings_(self) -> list[Array]:
        return list(self._spectra()[1])

    def _gaussians(self) -> Gaussians:
        whiteners = self._whiteners if self._varying.all() else self._whiteners * self._varying[:, None]
        return Gaussians.of(self.means_, whiteners, self.priors_)


def _rank(covariance: Array) -> int:
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    return len(kernels.lapack.pivoted_cholesky(covariance / scale / scale[:, None], DEPENDENT)[0])


def _shrink_deficient(covariances: Array, training: Training) -> None:
    """Give each class, in place, a row's worth of the pooled covariance for each direction that it lacks."""
    mass = training.moments.mass
    pooled = np.einsum("k,kij->ij", mass / mass.sum(), covariances)
    rank = _rank(pooled)
    rows = effective_rows(mass, training.sizes)
    for covariance, n in zip(covariances, rows, strict=True):
        if (lacking := rank - _rank(covariance)) > 0:
            covariance += lacking / (n + lacking) * (pooled - covariance)
