"""Anomalies as rows of low density under one Gaussian."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from scipy.special import chdtri, fdtri, ndtr, ndtri
from sklearn.base import OutlierMixin

from fastml._base import rules
from fastml._base.chunks.quantiles import quantiles
from fastml._base.chunks.reading import read_rows, rowwise
from fastml._base.chunks.sweep import Rows
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import known_features
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.targets import class_labels
from fastml._base.stats.gaussians import Gaussians, class_moments, whiteners_of
from fastml._base.stats.moments import diagonals
from fastml._typing import Array, Data, Matrix

FALSE_POSITIVE_RATE = 1e-3  # the share of new Gaussian rows beyond the automatic threshold
FLOOR = 1e-10  # of each column's variance, for columns that others determine
LEAST_SPREAD = 1e-30  # of a column that is always zero
FARTHEST_CUT = 50.0  # in log-density, from a chosen threshold to the validation rows that pass it


class GaussianAnomalyDetector(OutlierMixin, Estimator):
    """Fit one Gaussian to normal rows, and flag rows whose density is below a threshold.

    No column's unit or offset matters. Any change in a column that was constant is an anomaly.

    Parameters
    ----------
    covariance_type : {"diag", "full"}, default="diag"
        "full" also catches unusual combinations of ordinary values, and needs more rows than columns.
    contamination : float or "auto", default="auto"
        The share of the training rows to flag. "auto" flags about one in a thousand new rows if the data is Gaussian,
        and allows for a wider spread of distances if the training rows show one.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features,) or (n_features, n_features)
        The maximum-likelihood variances, or matrix.
    offset_ : float
        The log-density below which a row is an anomaly: the log of the course's epsilon.
    f1_ : float
        On the validation rows, after ``select_threshold``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.anomaly import GaussianAnomalyDetector
    >>> model = GaussianAnomalyDetector().fit(np.random.default_rng(0).normal(size=(1000, 2)))
    >>> model.predict([[0, 1], [0, 3], [0, 6]])
    array([ 1,  1, -1])
    >>> model.select_threshold([[0, 0], [1, 1], [2, 2]], [0, 0, 1]).predict([[0, 3]]), model.f1_
    (array([-1]), 1.0)
    """

    _rules: ClassVar = {
        "covariance_type": rules.one_of("diag", "full"),
        "contamination": rules.one_of("auto") | rules.number("a share in (0, 0.5]", lambda value: 0 < value <= 0.5),
    }

    def __init__(self, covariance_type: str = "diag", *, contamination: float | str = "auto") -> None:
        self.covariance_type = covariance_type
        self.contamination = contamination

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Estimate the Gaussian, and a threshold that needs no labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        data = read_rows(self, X, None, sample_weight, in_place=True)
        full = self.covariance_type == "full"
        moments, sizes = class_moments(data, 1, full=full)
        rows = float(max(sizes[0], moments.mass[0]))
        covariance = moments.covariances()
        if rows < (needed := 2 + full * np.count_nonzero(diagonals(covariance))):
            cure = " Use covariance_type='diag'." * full
            raise ValueError(f"The covariance needs at least {needed} rows; got n_samples={rows:g}.{cure}")
        self.mean_ = moments.means[0]
        self.covariance_ = (covariance[0] if full else covariance[0, 0]).copy()
        rounding = (np.finfo(data.dtype).eps * self.mean_) ** 2 + LEAST_SPREAD**2
        variances = diagonals(covariance)
        variances += FLOOR * variances + rounding * (variances == 0)
        self._whitener = whiteners_of(covariance, "Use covariance_type='diag'.")
        whitened = (np.matmul if full else np.multiply)(self.covariance_, self._whitener) * self._whitener
        rank = max(1, round(whitened.sum()))  # which is the mean squared distance
        self.offset_ = float(self._gaussian().offsets[0] - self._limit(data, rows, rank) / 2)
        return self

    def _limit(self, data: Rows, n: float, d: int) -> float:
        """The squared distance beyond which a row is an anomaly."""
        squares = partial(_squared_distances, self._gaussian())
        if not isinstance(self.contamination, str):
            return float(quantiles(data, squares, [1 - self.contamination])[0])
        if self.covariance_type == "full":  # Hotelling's distribution allows for the error in the estimates
            gaussian = (n + 1) * d / (n - d) * fdtri(d, n - d, 1 - FALSE_POSITIVE_RATE)
        else:
            gaussian = chdtri(d, FALSE_POSITIVE_RATE) * (n + 1) / (n - 1) * fdtri(1, n - 1, 0.99) / chdtri(1, 0.01)
        # Correlated columns widen a sum of squares, but its cube root stays nearly normal (Wilson and Hilferty).
        middle, high = np.cbrt(quantiles(data, squares, [0.5, ndtr(1)]))
        return float(max(gaussian, (middle + (high - middle) * ndtri(1 - FALSE_POSITIVE_RATE)) ** 3))

    def _gaussian(self) -> Gaussians:
        return Gaussians.of(self.mean_[None], self._whitener)

    @rowwise
    def mahalanobis(self, X: Data) -> Array:
        """Each row's squared Mahalanobis distance from the mean.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = known_features(self, X, in_place=True)
        return _squared_distances(self._gaussian(), X)

    @rowwise
    def score_samples(self, X: Data) -> Array:
        """Each row's log-density; lower is more unusual.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = known_features(self, X, in_place=True)
        return self._gaussian().log_densities(X)[:, 0]

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """The log-density less the threshold; negative for an anomaly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    @rowwise
    def predict(self, X: Data) -> Array:
        """-1 for an anomaly and 1 for a normal row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def select_threshold(self, X_val: Data, y_val: Data) -> Self:
        """Set the threshold that has the best F1, of all thresholds, midway between two rows' log-densities.

        Parameters
        ----------
        X_val : {array-like, sparse matrix} of shape (n_samples, n_features)
        y_val : array-like of shape (n_samples,)
            1 or True for an anomaly and 0 for a normal row; or, as ``predict`` gives them, -1 and 1.

        Returns
        -------
        self
        """
        refuse_dask(X_val, "X_val")
        scores = self.score_samples(X_val)
        labels = class_labels(y_val, len(scores))
        if (kinds := np.unique(labels).tolist()) not in ([0, 1], [-1, 1]):
            raise ValueError(
                "y_val needs both anomalies and normal rows, marked 1 and 0, or -1 and 1 as predict marks them; "
                f"got {kinds[:5]}."
            )
        levels, codes = np.unique(scores, return_inverse=True)
        true_positives = np.bincount(codes, labels == (1 if kinds[0] == 0 else -1)).cumsum()
        f1 = 2 * true_positives / (np.bincount(codes).cumsum() + true_positives[-1])
        best = f1.argmax()
        # An anomaly can be astronomically far out, so stay within reach of the first row that passes.
        above = levels[best + 1] if best + 1 < len(levels) else levels[best] + 1
        self.offset_ = float(
            max(levels[best] / 2 + above / 2, above - FARTHEST_CUT, np.nextafter(levels[best], np.inf))
        )
        self.f1_ = float(f1[best])
        return self


def _squared_distances(gaussian: Gaussians, X: Matrix) -> Array:
    return gaussian.squared_distances(X)[:, 0]
